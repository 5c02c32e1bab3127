"""A histogram of y, with the weighted density of each component."""

from typing import TYPE_CHECKING, Any

import numpy as np

from pymc_smoothmix.array_types import Bools, Floats
from pymc_smoothmix.families.spec import Support
from pymc_smoothmix.plotting.axes import add_legend
from pymc_smoothmix.plotting.colors import (
    NEUTRAL_COLOR,
    format_component_names,
    get_component_color,
)
from pymc_smoothmix.plotting.densities import MAX_MARKER_COUNT, build_response_grid
from pymc_smoothmix.plotting.marginal import Marginal
from pymc_smoothmix.plotting.response import prepare_density_axes, resolve_log_scale
from pymc_smoothmix.posterior.draws import PosteriorDraws
from pymc_smoothmix.validation import validate_positive_integer

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BIN_COUNT_RANGE = 12, 60
_MAX_STEPS_PER_BIN = 20  # With more rounding steps in a bin, aliasing is invisible.


def plot_histogram(draws: PosteriorDraws, bins: Any, log: bool | None, ax: Axes | None) -> Axes:
    """Plot the histogram and the curves of `Marginal`, as densities of log y if `log`."""
    data, support, marginal = draws.spec.data, draws.spec.family.support, Marginal(draws)
    log = resolve_log_scale(data, support, log)
    is_atom = np.isin(marginal.y, marginal.atoms) & ~marginal.is_incomplete
    edges = _resolve_edges(marginal, is_atom, support, bins, log)
    ax = prepare_density_axes(ax, data, support, log)

    is_exact, widths = ~is_atom & ~marginal.is_incomplete, np.diff(np.log(edges) if log else edges)
    heights = np.histogram(marginal.y[is_exact], edges, weights=marginal.weights[is_exact])[0]
    heights = heights / widths
    style: dict[str, Any] = {"align": "edge", "edgecolor": "white", "linewidth": 0.4}
    if is_exact.any():
        ax.bar(edges[:-1], heights, np.diff(edges), color="0.8", **style)
    if marginal.is_incomplete.any():
        imputed = marginal.impute_bin_masses(edges) / widths
        ax.bar(edges[:-1], imputed, np.diff(edges), heights, color="0.9", label="imputed", **style)
        heights = heights + imputed

    points = _build_points(marginal, edges, support, log)
    densities = marginal.compute_densities(np.append(points, marginal.atoms))
    curves, masses = np.hsplit(densities, [len(points)])
    curves = curves * points if log else curves
    style = {"marker": "o" if len(points) < MAX_MARKER_COUNT else "", "markersize": 3}
    if len(curves) > 1:
        for component, label in enumerate(format_component_names(draws.spec.mixing)):
            color = get_component_color(component)
            ax.plot(points, curves[component], color=color, label=label, **style)
        style |= {"linewidth": 1, "linestyle": "--"}  # It often coincides with a component.
    elif data.response_labels is not None:
        style = {"marker": "o", "linestyle": ""}
    total = curves.sum(axis=0)
    ax.plot(
        points, total, color=NEUTRAL_COLOR, label="total" if len(curves) > 1 else "fitted", **style
    )
    # A density may be unbounded at an end of the support.
    ax.set_ylim(0, 1.03 * np.clip(total.max(), heights.max(), 4 * heights.max() or np.inf))
    observed = [marginal.weights @ (is_atom & (marginal.y == atom)) for atom in marginal.atoms]
    notes = [
        f"P({atom:g}) = {mass:.2f}, observed {fraction:.2f}"
        for atom, mass, fraction in zip(marginal.atoms, masses.sum(axis=0), observed, strict=True)
    ]
    add_legend(ax, title="\n".join(notes) or None)
    return ax


def _resolve_edges(
    marginal: Marginal, is_atom: Bools, support: Support, bins: Any, log: bool
) -> Floats:
    """Return the edges of the bins, from `bins` as edges, their number or None."""
    if np.ndim(bins):
        edges = np.asarray(bins, dtype=float)
        if (
            edges.ndim > 1
            or len(edges) < 2
            or (np.diff(edges) <= 0).any()
            or (log and edges[0] <= 0)
        ):
            raise ValueError(
                "`bins` must be a number of bins or increasing edges. On a log axis the edges "
                "must be positive; pass `log=False` for a linear axis."
            )
        return edges
    ends = marginal.intervals[:, marginal.is_incomplete]
    values = np.append(marginal.y, ends)
    weights = np.append(marginal.weights, [marginal.weights[marginal.is_incomplete]] * 2)
    is_shown = np.isfinite(values) & ((values > 0) | (not log))
    values = np.log(values[is_shown]) if log else values[is_shown]
    low, high = np.quantile(values, [0.01, 0.99], weights=weights[is_shown], method="inverted_cdf")
    margin = (high - low) / 2 or np.inf  # Outliers beyond it would squeeze the other rows.
    low, high = max(values.min(), low - margin), min(values.max(), high + margin)
    count = validate_positive_integer("bins", bins, optional=True)
    if count is None and support.is_discrete:
        count = MAX_MARKER_COUNT
    elif count is None:
        # Rules that use the interquartile range merge the modes of a mixture.
        count = int(np.clip(3 * marginal.weights.size ** (1 / 3), *_BIN_COUNT_RANGE))
    width = (high - low) / count or 1.0
    exact = np.unique(marginal.y[~is_atom & ~marginal.is_incomplete])
    step = 1.0 if support.is_discrete else np.diff(exact).min(initial=np.inf)
    is_rounded = not log and np.isfinite(step) and np.allclose((exact / step + 0.5) % 1, 0.5)
    if support.is_discrete or (is_rounded and width < _MAX_STEPS_PER_BIN * step):
        # Each bin holds equally many of the possible values.
        width = max(round(width / step), 1) * step
        return np.arange((round(low / step) - 0.5) * step, high + width, width)
    edges = np.linspace(low, max(high, low + width), count + 1)
    # The margin keeps the extreme rows inside despite rounding errors.
    return np.exp(edges + 1e-12 * np.linspace(-1, 1, count + 1)) if log else edges


def _build_points(marginal: Marginal, edges: Floats, support: Support, log: bool) -> Floats:
    """Return the values of y for the curves, with quantiles of y that resolve narrow components."""
    if support.is_discrete:
        return build_response_grid(np.ceil(edges[0]), np.floor(edges[-1]), support, log)
    ends = np.log(edges[[0, -1]]) if log else edges[[0, -1]]
    ends = ends + np.ptp(ends) * np.array([-0.05, 0.05])
    low, high = np.exp(ends) if log else ends
    quantiles = np.quantile(marginal.y, np.linspace(0, 1, 50))
    quantiles = quantiles[(quantiles > low) & (quantiles < high)]
    points = np.union1d(build_response_grid(low, high, support, log), quantiles)
    return np.setdiff1d(points, marginal.atoms)
