"""The conditional mean or quantiles of y, over one or two covariates."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from pymc_smoothmix.data.model_data import ModelData
from pymc_smoothmix.plotting import covariates, curves
from pymc_smoothmix.plotting.axes import add_legend, format_label, prepare_axes
from pymc_smoothmix.plotting.colors import get_value_colors
from pymc_smoothmix.plotting.response import label_response_levels, plot_observations
from pymc_smoothmix.prediction.predictive import Predictive

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class ConditionalOptions(NamedTuple):
    """The keywords that `Plots.mean` and `Plots.quantile` share."""

    values: Sequence[Any] | None
    at: Mapping[str, Any] | None
    ci_prob: float
    surface: bool
    observations: bool | None


def plot_conditional(
    data: ModelData,
    predict: Callable[[pd.DataFrame], Predictive],
    levels: Sequence[float] | None,
    x: str,
    z: str | None,
    options: ConditionalOptions,
    ax: Axes | None,
) -> Axes:
    """Plot the quantiles at `levels`, or the mean if that is None. See `Plots.mean`."""
    values, at, ci_prob, surface, observations = options
    if z is None and (surface or values is not None):
        raise ValueError("`surface` and `values` require a second covariate `z`.")
    if z is not None and levels is not None and len(levels) > 1:
        raise ValueError(f"With a second covariate `z`, `q` must be one level, not {list(levels)}.")
    y_label = _format_quantity(data, levels)
    if z is not None and surface:
        grids = [
            covariates.build_numeric_grid(data, n, covariates.COARSE_GRID_SIZE) for n in (z, x)
        ]
        predictive = predict(covariates.build_rows(data, grids, at))
        estimate = predictive.mean() if levels is None else predictive.quantile(levels[0])
        return curves.plot_surface(ax, grids[1], grids[0], estimate.to_numpy(), y_label)

    is_costly = levels is not None and z is not None
    grid = covariates.build_grid(
        data, x, covariates.COARSE_GRID_SIZE if is_costly else covariates.GRID_SIZE
    )
    strata = None if z is None else covariates.select_values(data, z, values)
    predictive = predict(covariates.build_rows(data, [strata, grid] if strata else [grid], at))
    if levels is None:
        tables = [predictive.mean_interval(ci_prob)]
    else:
        tables = [predictive.interval("quantile", level, ci_prob=ci_prob) for level in levels]
    colors: list[Any]
    if strata:
        colors, title = strata.colors, strata.legend_title
        labels = list(map(format_label, strata.values))
    elif levels is not None and len(levels) > 1:
        colors, title = get_value_colors(len(levels), is_ordered=True), "quantile"
        labels = [f"{100 * level:g}%" for level in levels]
    else:
        colors, title, labels = ["C0"], None, [""]

    ax = prepare_axes(ax, x, y_label)
    estimates = np.reshape(tables, (len(labels), -1, 3))
    lines = curves.plot_curves(ax, grid, estimates, [{"color": color} for color in colors])
    if set(data.covariates) <= {x, z} if observations is None else observations:
        plot_observations(ax, data, grid)
    else:
        curves.plot_rug(ax, grid)
    if levels is not None:
        label_response_levels(ax, data)
    if title:
        add_legend(ax, lines, labels, title=title)
    return ax


def _format_quantity(data: ModelData, levels: Sequence[float] | None) -> str:
    """Return the axis label of the mean of y, or of its quantiles at `levels`."""
    response, labels = data.response, data.response_labels
    if levels is not None:
        return response if len(levels) > 1 else f"{100 * levels[0]:g}% quantile of {response}"
    if labels is None:
        return f"mean of {response}"
    if len(labels) == 2:
        return f"P({response} = {labels[1]})"
    return f"mean of {response}, coded 0 to {len(labels) - 1}"
