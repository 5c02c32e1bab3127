"""The components over a covariate: their regression lines and their weights."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.plotting.axes import add_legend, prepare_axes
from pymc_smoothmix.plotting.colors import format_component_names, get_component_color
from pymc_smoothmix.plotting.covariates import Grid
from pymc_smoothmix.plotting.curves import plot_curves, plot_rug
from pymc_smoothmix.plotting.response import (
    label_response_levels,
    plot_observations,
    resolve_log_scale,
    select_scatter_rows,
    set_amount_scale,
)
from pymc_smoothmix.posterior.draws import PosteriorDraws
from pymc_smoothmix.prediction.predictive import Predictive
from pymc_smoothmix.prediction.thinning import select_evenly_spaced

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MEMBERSHIP_DRAW_COUNT = 100
_MIN_WEIGHT, _MIN_RELATIVE_WEIGHT = 0.01, 0.1


def plot_component_means(
    draws: PosteriorDraws,
    grid: Grid,
    predict: Callable[..., Predictive],
    ci_prob: float,
    log: bool | None,
    ax: Axes | None,
) -> Axes:
    """Plot E[y | x, component] with the observations. `predict(component=)` predicts at `grid`."""
    from matplotlib.patheffects import withStroke

    data, labels = draws.spec.data, format_component_names(draws.spec.mixing)
    _validate_labels(draws, "components", grid)
    if not draws.has_original_data:
        raise ValueError(
            "These draws were fitted after `set_data`, which does not record the covariates. Build "
            "a new model on those rows."
        )
    log = resolve_log_scale(data, draws.spec.family.support, log)
    means = np.array([predict(component=k).mean_interval(ci_prob) for k in range(len(labels))])
    weights = predict().membership().to_numpy().T
    threshold = (_MIN_RELATIVE_WEIGHT * weights.max(axis=1, keepdims=True)).clip(_MIN_WEIGHT)
    colors = np.array([get_component_color(k) for k in range(len(labels))])
    ax = prepare_axes(ax, grid.name, data.response)
    if log:
        set_amount_scale(ax, data)
    visible = np.where((weights >= threshold)[..., None], means, np.nan)
    # The outline separates a line from the points of its own colour.
    style = {"linewidth": 2, "path_effects": [withStroke(linewidth=3.5, foreground="white")]}
    lines = plot_curves(ax, grid, visible, [{"color": color, **style} for color in colors])
    allocations = _compute_memberships(draws)[select_scatter_rows(data)].argmax(axis=1)
    plot_observations(ax, data, grid, colors[allocations], visible[..., 0])
    label_response_levels(ax, data)
    if len(labels) > 1:
        add_legend(ax, lines, labels)
    return ax


def plot_component_weights(
    draws: PosteriorDraws, grid: Grid, predictive: Predictive, ci_prob: float, ax: Axes | None
) -> Axes:
    """Plot the weight of each component in the rows of `predictive`, which follow `grid`."""
    labels = format_component_names(draws.spec.mixing)
    _validate_labels(draws, "gate", grid)
    membership = predictive.membership(ci_prob=ci_prob).to_numpy()
    weights = membership.reshape(len(membership), 3, len(labels)).transpose(2, 0, 1)
    ax = prepare_axes(ax, grid.name, "weight")
    styles = [{"color": get_component_color(k)} for k in range(len(labels))]
    lines = plot_curves(ax, grid, weights, styles)
    plot_rug(ax, grid)
    ax.set(ylim=(-0.04, 1.02), yticks=np.linspace(0, 1, 6))
    add_legend(ax, lines, labels)
    return ax


def _validate_labels(draws: PosteriorDraws, method: str, grid: Grid) -> None:
    if not draws.spec.mixing.has_identified_components:
        raise ValueError(
            f"`plot.{method}` requires labelled components, but this model's errors are atoms "
            f"without labels. Use `fit.plot.mean({grid.name!r})` or `fit.plot.error_density()`."
        )


def _compute_memberships(draws: PosteriorDraws) -> Floats:
    """Return P(component | all y) (row, component), which is smoothed under a Markov chain."""
    indices = draws.prediction_indices
    indices = indices[select_evenly_spaced(len(indices), _MEMBERSHIP_DRAW_COUNT)]
    mixture = draws.training_mixture.select_draws(indices).condition_on("others")
    predictive = Predictive(
        mixture, draws.row_index, draws.y, lambda: draws.component_labels[indices]
    )
    return predictive.membership(True).to_numpy()
