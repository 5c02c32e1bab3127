"""The response in a plot: the scale and ticks of its axis, and the scatter of the training rows."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.data.model_data import ModelData
from pymc_smoothmix.families.spec import Support
from pymc_smoothmix.plotting.axes import (
    format_date_ticks,
    format_label,
    prepare_axes,
    set_level_ticks,
)
from pymc_smoothmix.plotting.colors import NEUTRAL_COLOR
from pymc_smoothmix.plotting.covariates import Grid
from pymc_smoothmix.validation import validate_boolean

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_SCATTER_POINTS = 3000
_MAX_TAIL_RATIO = 6  # An exponential distribution has 5.7, and a lognormal exp(2.33·σ).


def resolve_log_scale(data: ModelData, support: Support, log: bool | None) -> bool:
    """Return whether to show y on a log axis. By default, do so for a skewed positive amount.

    It is skewed if its 99% quantile is over 6 times as far from the median as its 1% quantile.
    """
    is_interior = ~np.isin(data.y, support.atoms)
    is_possible = not support.is_discrete and is_interior.any() and data.y[is_interior].min() > 0
    if log is not None:
        if validate_boolean(log, "log") and not is_possible:
            raise ValueError(
                f"`log=True` requires a positive continuous response, which {data.response} is not."
            )
        return bool(log)
    if not is_possible or support.lower < -1 or np.isfinite(support.upper):
        return False
    low, median, high = np.quantile(
        data.y[is_interior],
        [0.01, 0.5, 0.99],
        weights=data.weight[is_interior],
        method="inverted_cdf",
    )
    return bool(high - median > _MAX_TAIL_RATIO * (median - low))


def prepare_density_axes(ax: Axes | None, data: ModelData, support: Support, log: bool) -> Axes:
    """Return axes with y on the horizontal axis, and its density or probability on the other."""
    y_label = f"density of log({data.response})" if log else "density"
    ax = prepare_axes(ax, data.response, "probability" if support.is_discrete else y_label)
    if log:
        ax.set_xscale("log")
    elif (levels := data.response_labels) is not None:
        set_level_ticks(ax, range(len(levels)), levels)
    elif support.is_discrete:
        ax.locator_params("x", integer=True)
    return ax


def label_response_levels(ax: Axes, data: ModelData) -> None:
    """Label the vertical axis with the levels of a text response."""
    if (levels := data.response_labels) is not None:
        ax.set_yticks(range(len(levels)), list(map(format_label, levels)))


def select_scatter_rows(data: ModelData) -> Ints:
    """Return at most 3,000 training rows, in a fixed random order."""
    return np.random.default_rng(0).permutation(len(data.y))[:_MAX_SCATTER_POINTS]


def set_amount_scale(ax: Axes, data: ModelData) -> None:
    """Make the y axis logarithmic, with a linear part at the bottom if y has zeros."""
    if data.y.min() > 0:
        ax.set_yscale("log")
    else:
        threshold = 10 ** np.floor(np.log10(np.quantile(data.y[data.y > 0], 0.05)))
        ax.set_yscale("symlog", linthresh=threshold, linscale=0.5)


def plot_observations(
    ax: Axes, data: ModelData, grid: Grid, colors: Any = None, estimates: Floats | None = None
) -> None:
    """Scatter y against the covariate of `grid`, and set the y limits.

    `colors` has one colour for each of `select_scatter_rows`. The limits include `estimates`, by
    default everything drawn so far.
    """
    rows = select_scatter_rows(data)
    x = grid.column.iloc[rows].to_numpy()
    if grid.is_categorical:
        jitter = np.random.default_rng(0).uniform(-0.3, 0.3, len(rows))
        x = grid.values.get_indexer(pd.Index(x)) + jitter
    # So that outliers do not set the scale, the axis spans at most three times this range.
    scale = ax.yaxis.get_transform()
    bulk = np.quantile(data.y, [0.01, 0.99], weights=data.weight, method="inverted_cdf")
    bulk = np.append(bulk, ax.dataLim.intervaly if estimates is None else estimates)
    bulk = scale.transform(bulk[np.isfinite(bulk)])
    low, high = bulk.min(), bulk.max()
    alpha = min(0.8, (12 if colors is None else 20) / np.sqrt(len(rows)))
    color = NEUTRAL_COLOR if colors is None else colors
    size = 10 if len(rows) < 500 else 6
    ax.scatter(x, data.y[rows], size, color=color, alpha=alpha, linewidth=0, zorder=1.5)
    limits = scale.transform(ax.dataLim.intervaly).clip(2 * low - high, 2 * high - low)
    ax.set_ylim(*scale.inverted().transform(limits + np.ptp(limits) * np.array([-0.04, 0.04])))
    format_date_ticks(ax.xaxis)
