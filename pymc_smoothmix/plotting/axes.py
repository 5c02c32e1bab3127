"""Axes, text labels and legends shared by the plots."""

import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pymc_smoothmix.model.spec import ModelSpec

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

_LEGEND_STYLE: dict[str, Any] = {
    "frameon": False,
    "loc": "upper center",
    "borderaxespad": 0.2,
    "handlelength": 1.5,
    "handletextpad": 0.5,
    "columnspacing": 1.2,
}
_LABEL_WIDTH, _MIN_WRAPPED_WIDTH = 30, 12  # characters in a line
_CHARACTER_WIDTH = 0.08  # inches
_LEGEND_FONT_SIZES = "small", "x-small", "xx-small"
_PREFERRED_LEGEND_HEIGHT, _MAX_LEGEND_HEIGHT = 0.3, 0.6  # as fractions of the axes
_ROW_HEIGHT = 0.22  # inches


def escape_mathtext(label: Any) -> str:
    """Escape dollar signs, between which Matplotlib would parse a formula."""
    return str(label).replace("$", r"\$")


def format_label(value: Any, width: int = _LABEL_WIDTH) -> str:
    """Return a number, a date or a level as plain text, shortened and wrapped at `width`."""
    if isinstance(value, float):
        return np.format_float_positional(value, 4 if abs(value) < 1e4 else 15, True, False, "-")
    if isinstance(value, pd.Timestamp):
        return str(value).removesuffix(" 00:00:00")
    text = str(value)
    if len(text) > 2 * _LABEL_WIDTH:  # Long labels often differ only at their ends.
        text = f"{text[: _LABEL_WIDTH - 5]}…{text[5 - _LABEL_WIDTH :]}"
    return escape_mathtext(textwrap.fill(text, width, break_on_hyphens=False))


def format_predictor(spec: ModelSpec, name: str) -> str:
    """Return a parameter on the scale of its linear predictor, such as "log(mu)"."""
    links = {parameter.name: parameter.link.name for parameter in spec.family.parameters}
    return name if links.get(name, "identity") == "identity" else f"{links[name]}({name})"


def prepare_axes(ax: Axes | None, x_label: Any, y_label: Any, row_count: float = 0) -> Axes:
    """Label and return `ax` or, if it is None, a new figure's axes that fit `row_count` ticks."""
    import matplotlib.pyplot as plt

    if ax is None:
        width, height = plt.rcParams["figure.figsize"]
        size = width, max(height, 1 + _ROW_HEIGHT * row_count)
        ax = plt.subplots(figsize=size, layout="constrained")[1]
    ax.set(xlabel=escape_mathtext(x_label), ylabel=escape_mathtext(y_label))
    return ax


def reserve_margins(ax: Axes, left: float = 0, right: float = 0) -> None:
    """Narrow `ax` by these inches, for labels that no layout engine keeps off its neighbours."""
    figure, box = ax.get_figure(root=True), ax.get_position()
    if figure and not figure.get_layout_engine():
        fractions = np.array([left, right]) * figure.dpi / ax.bbox.width
        left, right = box.width * fractions.clip(0, 0.5)
        ax.set_position((box.x0 + left, box.y0, box.width - left - right, box.height))
        ax.set_in_layout(True)  # `set_position` clears it, which would disable `tight_layout`.


def set_level_ticks(ax: Axes, positions: Any, levels: pd.Index) -> None:
    """Label `positions` on the x axis with `levels`, wrapped or rotated if they would overlap."""
    width = int(ax.bbox.width / ax.figure.dpi / len(levels) / _CHARACTER_WIDTH)
    can_wrap = width >= _MIN_WRAPPED_WIDTH
    labels = [format_label(level, width if can_wrap else _LABEL_WIDTH) for level in levels]
    ax.set_xticks(positions, labels)
    if not can_wrap and max(map(len, labels)) >= width:
        angle, size = (45, "small") if width > 2 else (90, "x-small")
        ax.tick_params("x", labelrotation=angle, labelrotation_mode="xtick", labelsize=size)
    elif any("\n" in label for label in labels):
        ax.tick_params("x", labelsize="small")


def format_date_ticks(axis: Axis) -> None:
    """Shorten the tick labels of `axis`, if it shows dates."""
    from matplotlib import dates

    if isinstance(axis.get_major_locator(), dates.AutoDateLocator):
        axis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=7))
        axis.set_major_formatter(dates.ConciseDateFormatter(locator))


def add_legend(ax: Axes, *handles_and_labels: Any, title: str | None = None) -> None:
    """Add a legend at the top of `ax`, and extend the y axis so that it covers no data.

    A legend outside the axes would collide with a title or with the next subplot.
    """
    handles, labels = handles_and_labels or ax.get_legend_handles_labels()
    for size in _LEGEND_FONT_SIZES:
        style: dict[str, Any] = _LEGEND_STYLE | {
            "title": title,
            "fontsize": size,
            "title_fontsize": size,
        }
        for row_count in range(1, len(labels) + 1):
            legend = ax.legend(handles, labels, ncols=-(-len(labels) // row_count), **style)
            if (extent := legend.get_window_extent()).width < 0.9 * ax.bbox.width:
                break
        if extent.height < _PREFERRED_LEGEND_HEIGHT * ax.bbox.height:
            break
    legend.set_in_layout(False)
    fraction = min(1.15 * extent.height / ax.bbox.height, _MAX_LEGEND_HEIGHT)
    scale = ax.yaxis.get_transform()
    bottom, top = scale.transform(np.array(ax.get_ylim()))
    limits = np.array([bottom, bottom + (top - bottom) / (1 - fraction)])
    ax.set_ylim(*scale.inverted().transform(limits))
