"""Plots over time: state probabilities and forecasts."""

from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pymc_smoothmix.model.spec import ModelSpec
from pymc_smoothmix.plotting.axes import (
    add_legend,
    format_date_ticks,
    prepare_axes,
    reserve_margins,
)
from pymc_smoothmix.plotting.bands import plot_quantile_bands
from pymc_smoothmix.plotting.colors import NEUTRAL_COLOR, get_component_color
from pymc_smoothmix.plotting.response import label_response_levels
from pymc_smoothmix.prediction.forecast import SimulatedForecast
from pymc_smoothmix.prediction.predictive import Predictive

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SECOND_AXIS_WIDTH = 0.55  # inches


def plot_state_probabilities(
    spec: ModelSpec, probabilities: pd.DataFrame, label: Any, ax: Axes | None
) -> Axes:
    """Plot y of the series `label` over the stacked `probabilities` (step, state) of all series."""
    data, time_series = spec.data, spec.data.time_series
    assert time_series
    is_step = time_series.compute_step_mask()
    in_series = (time_series.series_labels[is_step] == label).to_numpy()
    frame = time_series.data[is_step][in_series]
    times = time_series.time_index.get_times(frame)
    x = np.flatnonzero(is_step)[in_series] if times is None else times
    x = x.dt.to_timestamp() if isinstance(x.dtype, pd.PeriodDtype) else x
    ax = prepare_axes(ax, time_series.time_index.time or "step", data.response)
    y = data.evaluate_response_or_nan(frame)
    margin = 0.05 * np.nanstd(y)
    bottom, height = np.nanmin(y) - margin, np.nanmax(y) - np.nanmin(y) + 2 * margin
    cumulative = probabilities[in_series].to_numpy().cumsum(axis=1).T
    for state, (lower, upper) in enumerate(pairwise([0.0, *cumulative])):
        # A state with several components has the colour of its first.
        color = get_component_color(state * spec.mixing.components_per_state)
        style: dict[str, Any] = {
            "color": color,
            "alpha": 0.35,
            "linewidth": 0,
            "label": f"state {state}",
        }
        ax.fill_between(x, bottom + height * lower, bottom + height * upper, **style)
    ax.plot(x, y, color=NEUTRAL_COLOR, linewidth=0.5)
    ax.set_ylim(bottom, bottom + height)
    ax.margins(x=0)
    conversions = (lambda y: (y - bottom) / height), (lambda p: bottom + height * p)
    probability_axis = ax.secondary_yaxis("right", conversions)
    probability_axis.set_ticks([0, 0.5, 1], ["0", "0.5", "1"])
    probability_axis.set_ylabel("probability, stacked")
    reserve_margins(ax, right=_SECOND_AXIS_WIDTH)
    label_response_levels(ax, data)
    format_date_ticks(ax.xaxis)
    add_legend(ax)
    return ax


def plot_forecast(forecast: SimulatedForecast, probs: Sequence[float], ax: Axes | None) -> Axes:
    """Plot the median and quantile bands of y over the horizons."""
    horizons, threshold = forecast.paths.index, forecast.marginal.outlier_threshold
    ax = prepare_axes(ax, "steps ahead", forecast.response_name)
    plot_quantile_bands(ax, horizons, Predictive(forecast.marginal, horizons, None), probs)
    if np.abs(ax.dataLim.intervaly).max() > threshold:
        # A band that contains divergent paths would make all the others invisibly thin.
        paths = forecast.paths.to_numpy()
        if (inliers := paths[np.abs(paths) <= threshold]).size > paths.size / 2:
            ax.set_ylim(*np.quantile(inliers, [0.001, 0.999]))
    ax.locator_params("x", integer=True)
    add_legend(ax)
    return ax
