"""The curve or surface of a smooth term, on the scale of its linear predictor."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from pymc_smoothmix.model.mixing.base import Mixing
from pymc_smoothmix.plotting import covariates, curves
from pymc_smoothmix.plotting.axes import add_legend, format_label, format_predictor, prepare_axes
from pymc_smoothmix.plotting.colors import (
    NEUTRAL_COLOR,
    format_component_names,
    get_component_color,
)
from pymc_smoothmix.posterior.draws import PosteriorDraws
from pymc_smoothmix.posterior.multilevel.smooths import find_smooth, summarize_smooth

if TYPE_CHECKING:
    from matplotlib.axes import Axes

type _Style = dict[str, Any]

_LINE_STYLES = "-", "--", ":", "-."


def plot_smooth(
    draws: PosteriorDraws,
    term: str | None,
    parameter: str | None,
    component: Any,
    at: Mapping[str, Any] | None,
    ci_prob: float,
    ax: Axes | None,
) -> Axes:
    """Plot the result of `summarize_smooth`. See `Plots.smooth`."""
    from matplotlib.lines import Line2D

    data, smooth = draws.spec.data, find_smooth(draws.spec, term, parameter)
    label = f"effect on {format_predictor(draws.spec, smooth.predictor.name)}"
    is_surface, strata = len(smooth.covariates) > 1, None
    if is_surface:
        names = smooth.covariates[1::-1]
        grids = [covariates.build_numeric_grid(data, n, covariates.COARSE_GRID_SIZE) for n in names]
    else:
        grids = [covariates.build_numeric_grid(data, smooth.covariates[0])]
        if by := [name for name in smooth.by_columns if name not in (at or {})]:
            grids.insert(0, strata := covariates.select_values(data, by[0], None))
    rows = covariates.build_rows(data, grids, at)
    estimates = summarize_smooth(draws, smooth, rows, component, ci_prob)
    if is_surface:
        if len(estimates) > 1:
            raise ValueError(
                f"The surface of {smooth.label} differs between components. Pass `component`, "
                f"which is one of {list(estimates)}."
            )
        (table,) = estimates.values()
        return curves.plot_surface(ax, grids[1], grids[0], table[:, 0], label, is_centered=True)

    styles, legend = _style_curves(draws.spec.mixing, list(estimates), strata)
    ax = prepare_axes(ax, grids[-1].name, label)
    values = np.reshape(list(estimates.values()), (len(styles), -1, 3))
    curves.plot_curves(ax, grids[-1], values, styles)
    ax.axhline(0, color="0.7", linewidth=0.8, zorder=0)
    curves.plot_rug(ax, grids[-1])
    if legend:
        handles = [Line2D([], [], **style) for _, style in legend]
        title = strata.legend_title if strata else None
        add_legend(ax, handles, [name for name, _ in legend], title=title)
    return ax


def _style_curves(
    mixing: Mixing, components: list[Any], strata: covariates.Grid | None
) -> tuple[list[_Style], list[tuple[str, _Style]]]:
    """Return the keywords of each (component, level), and the legend's labels and keywords.

    `components` is [None] if all share the curve.
    """
    levels = list(map(format_label, strata.values)) if strata else []
    if strata and len(components) == 1:
        styles: list[_Style] = [{"color": color} for color in strata.colors]
        return styles, list(zip(levels, styles, strict=True))
    if components == [None]:
        return [{"color": NEUTRAL_COLOR}], []
    if strata and len(levels) > len(_LINE_STYLES):
        raise ValueError(
            f"There are too many curves: {len(components)} components for each level of "
            f"{strata.name!r}. Pass `component`, or one level in `at`."
        )
    names = enumerate(format_component_names(mixing))
    known = dict(zip(mixing.component_labels, names, strict=True))
    # A transition's log odds belong to a pair of states, and not to one component.
    entries = [known.get(key, (position, str(key))) for position, key in enumerate(components)]
    colors = [(name, {"color": get_component_color(index)}) for index, name in entries]
    dashes = [{"color": NEUTRAL_COLOR, "linestyle": style} for style in _LINE_STYLES[: len(levels)]]
    styles = [dash | color for _, color in colors for dash in dashes or [{}]]
    return styles, [*zip(levels, dashes, strict=True), *colors]
