"""Plots with a row for each term or level: coefficients, group-level effects and inclusion."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pymc_smoothmix.model.config import TRANSITION
from pymc_smoothmix.model.spec import ModelSpec
from pymc_smoothmix.plotting.axes import (
    add_legend,
    escape_mathtext,
    format_label,
    format_predictor,
    prepare_axes,
    reserve_margins,
)
from pymc_smoothmix.plotting.colors import (
    NEUTRAL_COLOR,
    format_component_names,
    get_component_color,
    get_value_colors,
)
from pymc_smoothmix.posterior.multilevel.smooths import is_shareable
from pymc_smoothmix.prediction.intervals import get_interval_column_names
from pymc_smoothmix.validation import validate_names

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHARED = -1  # in place of a component's index
_MAX_LABELED_LEVELS = 60
_MIN_FONT_SIZE = 5
_NUMERIC_TICK_WIDTH = 0.3  # inches, which a grid of subplots already leaves free


def plot_coefficients(
    spec: ModelSpec,
    summary: pd.DataFrame,
    parameter: str | None,
    terms: Sequence[str] | None,
    standardize: bool,
    ci_prob: float,
    ax: Axes | None,
) -> Axes:
    """Plot the rows of `summary`, from `Fit.summary`. See `Plots.coefficients`."""
    table = _read_estimates(summary, ci_prob)
    if parameter is not None:
        table = _select_rows(table, "parameter", [parameter])
    keys = pd.MultiIndex.from_frame(table[["parameter", "term"]])
    if standardize:
        scales = spec.column_scales
        table[["mean", "lower", "upper"]] *= np.array([[scales.get(key, 1.0)] for key in keys])
    is_slope = keys.isin([(p.name, label) for p in spec.predictors for label in p.labels[1:]])
    if terms is not None:
        table = _select_rows(table, "term", [terms] if isinstance(terms, str) else terms)
    elif is_slope.any():
        table = table[is_slope]
    elif parameter is None:
        table = table[table["parameter"] == table["parameter"].iloc[0]]

    labels = table["term"].astype(str)
    # Some rows belong to a state or a pair of states, which has no component's colour.
    is_of_state = (table["parameter"] == TRANSITION) | ~table["component"].isin(
        spec.mixing.component_labels
    )
    labels = labels.mask(is_of_state, "(" + table["component"].astype(str) + ") " + labels)
    table = table.assign(component=table["component"].astype(object).mask(is_of_state))
    x_label = "standardised coefficient" if standardize else "coefficient"
    if table["parameter"].nunique() > 1:
        labels = table["parameter"] + ": " + labels
    else:
        x_label += f" in {format_predictor(spec, table['parameter'].iloc[0])}"
    rows, row_labels = labels.factorize()
    table = _merge_shared_estimates(spec, table.assign(row=rows))
    ax = prepare_axes(ax, x_label, "", len(row_labels) * max(1, table["index"].nunique() / 2))
    for row in table.groupby("parameter", sort=False)["row"].min().iloc[1:]:
        ax.axhline(row - 0.5, color="0.85", linewidth=0.8)
    _label_rows(ax, row_labels)
    _plot_intervals(ax, spec, table, is_dense=False)
    return ax


def plot_group_effects(
    spec: ModelSpec,
    effects: pd.DataFrame,
    factor: str | None,
    term: str | None,
    parameter: str | None,
    ci_prob: float,
    ax: Axes | None,
) -> Axes:
    """Plot one term's `effects`, from `Fit.group_effects`, in decreasing order of their mean."""
    table = _read_estimates(effects, ci_prob)
    for name, value in ("parameter", parameter), ("term", term):
        table = table if value is None else _select_rows(table, name, [value])
    parameter, term = table[["parameter", "term"]].iloc[0]
    table = table[(table["parameter"] == parameter) & (table["term"] == term)]
    levels = table.groupby("level", sort=False)["mean"].mean().sort_values(ascending=False).index
    table = _merge_shared_estimates(spec, table.assign(row=levels.get_indexer(table["level"])))
    factor = factor or spec.group_terms[0].design.formula.factor_label
    is_dense = len(levels) > (
        _MAX_LABELED_LEVELS if ax is None else _get_height(ax) / _MIN_FONT_SIZE
    )
    y_label = f"{factor} ({len(levels):,} levels)" if is_dense else factor
    ax = prepare_axes(
        ax,
        f"deviation of {term} in {format_predictor(spec, parameter)}",
        y_label,
        len(levels) * (not is_dense),
    )
    if is_dense:
        ax.set(yticks=[], ylim=(1.02 * len(levels), -0.02 * len(levels)))
    else:
        _label_rows(ax, levels)
    _plot_intervals(ax, spec, table, is_dense)
    return ax


def plot_inclusion(inclusion: pd.DataFrame, top: int, ax: Axes | None) -> Axes:
    """Plot the `top` terms of `inclusion`, from `Fit.inclusion`, with a bar for each parameter."""
    table = inclusion["probability"].unstack("parameter", sort=False)
    if table.empty:
        raise ValueError("`plot.inclusion` requires terms, but this model has only intercepts.")
    table = table[table.index.isin(table.max(axis="columns").nlargest(top).index)]
    ax = prepare_axes(ax, "probability of inclusion", "", len(table))
    height, colors = 0.8 / table.shape[1], get_value_colors(table.shape[1], is_ordered=False)
    bars = [
        ax.barh(
            np.arange(len(table)) - 0.4 + (index + 0.5) * height, table[name], height, color=color
        )
        for index, (name, color) in enumerate(zip(table, colors, strict=True))
    ]
    _label_rows(ax, table.index)
    ax.set_xlim(0, 1)
    add_legend(ax, bars, list(map(escape_mathtext, table)))
    return ax


def _read_estimates(summary: pd.DataFrame, ci_prob: float) -> pd.DataFrame:
    """Return the index levels of `summary` as columns, with "mean", "lower" and "upper"."""
    table = summary[["mean", *get_interval_column_names(ci_prob)]]
    return table.set_axis(["mean", "lower", "upper"], axis="columns").reset_index()


def _select_rows(table: pd.DataFrame, column: str, names: Sequence[str]) -> pd.DataFrame:
    validate_names(names, table[column].unique().tolist(), column)
    return table[table[column].isin(names)]


def _merge_shared_estimates(spec: ModelSpec, table: pd.DataFrame) -> pd.DataFrame:
    """Add each component's "index", and keep one estimate for a row that all components share."""
    indices = {label: index for index, label in enumerate(spec.mixing.component_labels)}
    estimates = table.groupby("row")[["mean", "lower", "upper"]]
    is_equal = np.isclose(estimates.transform("min"), estimates.transform("max"), 1e-9, 0)
    is_shared = is_equal.all(axis=1) & table["parameter"].map(partial(is_shareable, spec))
    index = table["component"].map(indices).mask(is_shared).fillna(_SHARED).astype(int)
    return table.assign(index=index).drop_duplicates(["row", "index"])


def _get_height(ax: Axes) -> float:
    """Return the height in points that is available to tick labels."""
    return 0.8 * ax.bbox.height * 72 / ax.figure.dpi


def _label_rows(ax: Axes, labels: Iterable[Any]) -> None:
    """Label the rows from the top, in a font that is small enough for the height of `ax`."""
    from matplotlib import rcParams
    from matplotlib.font_manager import FontProperties

    texts = list(map(format_label, labels))
    default_size = FontProperties(size=rcParams["ytick.labelsize"]).get_size_in_points()
    row_height = _get_height(ax) / len(texts)
    if row_height < default_size * max(text.count("\n") + 1 for text in texts):
        texts = [text.replace("\n", " ") for text in texts]
    size = np.clip(row_height, _MIN_FONT_SIZE, default_size)
    ticks = ax.set_yticks(range(len(texts)), texts, fontsize=size)
    width = max(tick.label1.get_window_extent().width for tick in ticks) / ax.figure.dpi
    reserve_margins(ax, left=width - _NUMERIC_TICK_WIDTH)
    ax.set_ylim(len(texts) - 0.5, -0.5)


def _plot_intervals(ax: Axes, spec: ModelSpec, table: pd.DataFrame, is_dense: bool) -> None:
    """Plot each estimate's mean and interval at its "row", coloured by its component's "index"."""
    by_row, labels = table.groupby("row")["row"], format_component_names(spec.mixing)
    counts = by_row.transform("size")
    table = table.assign(
        y=table["row"] + (by_row.cumcount() - (counts - 1) / 2) * 0.7 / counts.max()
    )
    for index, part in table.groupby("index"):
        number: Any = index
        is_shared = number == _SHARED
        color = NEUTRAL_COLOR if is_shared else get_component_color(number)
        label = "all components" if is_shared else labels[number]
        width, alpha, size = (0.6, 0.5, 1.5) if is_dense else (1.5, 1, 4)
        ax.hlines(part["y"], part["lower"], part["upper"], color, linewidth=width, alpha=alpha)
        ax.plot(part["mean"], part["y"], "o", color=color, markersize=size, label=label)
    ax.locator_params("x", nbins=5)
    ax.ticklabel_format(axis="x", scilimits=(-3, 6))
    # Zero would squeeze the intercepts of a response that is far from it.
    if (table["term"] != "Intercept").any() or table["lower"].min() <= 0 <= table["upper"].max():
        ax.vlines(0, *ax.get_ylim(), color="0.7", linewidth=0.8, zorder=0)
    if (table["index"] != _SHARED).any():
        add_legend(ax)
