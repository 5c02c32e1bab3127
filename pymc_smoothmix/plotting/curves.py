"""Posterior estimates over covariates: curves with credible bands, and surfaces."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.spatial import KDTree

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.plotting.axes import (
    escape_mathtext,
    format_date_ticks,
    prepare_axes,
    set_level_ticks,
)
from pymc_smoothmix.plotting.colors import NEUTRAL_COLOR
from pymc_smoothmix.plotting.covariates import Grid
from pymc_smoothmix.prediction.thinning import select_evenly_spaced

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_RUG_POINTS, _MAX_SURFACE_POINTS = 500, 2000
_POINT_STYLE: dict[str, Any] = {
    "linestyle": "",
    "marker": "o",
    "markeredgecolor": NEUTRAL_COLOR,
    "markeredgewidth": 0.7,
}
_MAX_DATA_DISTANCE = 0.15  # in the unit square; mgcv's `too.far`


def plot_curves(
    ax: Axes, grid: Grid, curves: Floats, styles: Sequence[dict[str, Any]]
) -> list[Any]:
    """Plot `curves` (curve, point, 3), each an estimate and two bounds, and return their lines.

    Over a categorical `grid` they are points with intervals. `styles` has each curve's keywords.
    """
    lines = []
    for index, (curve, style) in enumerate(zip(curves, styles, strict=True)):
        estimate, lower, upper = np.where(np.isfinite(curve), curve, np.nan).T
        if grid.is_categorical:
            x = grid.positions + 0.6 * ((index + 0.5) / len(curves) - 0.5)
            ax.vlines(x, lower, upper, **style)
            lines += ax.plot(x, estimate, **style | _POINT_STYLE)
        else:
            x = grid.positions
            ax.fill_between(x, lower, upper, color=style["color"], alpha=0.2, linewidth=0)
            lines += ax.plot(x, estimate, **style)
    if grid.is_categorical:
        set_level_ticks(ax, grid.positions, grid.values)
        ax.set_xlim(-0.5, len(grid.values) - 0.5)
    format_date_ticks(ax.xaxis)
    return lines


def plot_rug(ax: Axes, grid: Grid) -> None:
    """Mark at most 500 quantiles of the covariate along the bottom of `ax`."""
    if not grid.is_categorical:
        x = grid.column.sort_values().iloc[select_evenly_spaced(len(grid.column), _MAX_RUG_POINTS)]
        style: dict[str, Any] = {"color": NEUTRAL_COLOR, "alpha": 0.4, "linewidth": 0.5}
        ax.vlines(x.unique(), 0, 0.02, transform=ax.get_xaxis_transform(), **style)


def plot_surface(
    ax: Axes | None, x: Grid, z: Grid, values: Floats, label: str, is_centered: bool = False
) -> Axes:
    """Plot contours of `values` (z × x,) near the training rows, with a colour bar."""
    from matplotlib.colors import CenteredNorm

    ax = prepare_axes(ax, x.name, z.name)
    for axis, grid in (ax.xaxis, x), (ax.yaxis, z):
        axis.update_units(grid.positions)
    observed = np.column_stack(
        [ax.convert_xunits(x.column.to_numpy()), ax.convert_yunits(z.column.to_numpy())]
    )
    mesh = np.dstack(np.meshgrid(ax.convert_xunits(x.positions), ax.convert_yunits(z.positions)))
    extent = np.ptp(observed, axis=0)
    observed = np.unique(observed, axis=0)
    distances = KDTree(observed / extent).query(mesh / extent)[0]
    surface = np.ma.masked_where(distances > _MAX_DATA_DISTANCE, values.reshape(distances.shape))
    style: dict[str, Any] = {"cmap": "RdBu_r", "norm": CenteredNorm()} if is_centered else {}
    contours = ax.contourf(mesh[..., 0], mesh[..., 1], surface, 12, **style)
    points = observed[select_evenly_spaced(len(observed), _MAX_SURFACE_POINTS)]
    ax.scatter(points[:, 0], points[:, 1], s=2, color=NEUTRAL_COLOR, alpha=0.3, linewidth=0)
    # Without a layout engine, the fraction must also hold the bar's labels.
    ax.figure.colorbar(contours, ax=ax, fraction=0.22, label=escape_mathtext(label))
    format_date_ticks(ax.xaxis)
    return ax
