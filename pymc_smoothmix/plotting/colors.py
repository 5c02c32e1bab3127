"""The colours and names of components, and the colours of a covariate's values and of bands."""

from typing import Any

import numpy as np

from pymc_smoothmix.model.mixing.base import Mixing

NEUTRAL_COLOR = "0.15"
"""The colour of the observations, and of whatever belongs to all components."""


def get_component_color(component: int) -> str:
    """Return the colour of a relabelled component in every plot, from the user's colour cycle."""
    return f"C{component}"


def format_component_names(mixing: Mixing) -> list[str]:
    """Return each component's name in a legend."""
    is_state = mixing.state_count > 1 and mixing.components_per_state == 1
    return [f"{'state' if is_state else 'component'} {label}" for label in mixing.component_labels]


def get_value_colors(count: int, is_ordered: bool) -> list[Any]:
    """Return colours for `count` values of a covariate, which differ from the components'."""
    from matplotlib import colormaps

    palette = [*colormaps["Dark2"](range(8)), *colormaps["Set1"](range(2))]
    if is_ordered or count > len(palette):
        return list(colormaps["viridis"](np.linspace(0, 0.8, count)))
    return palette[:count]


def get_band_style(index: int, band_count: int, prob: float) -> dict[str, Any]:
    """Return the Matplotlib keywords for one of several nested bands; index 0 is the widest."""
    from matplotlib import colormaps

    color = colormaps["Blues"](0.15 + 0.35 * index / max(band_count - 1, 1))
    return {"color": color, "linewidth": 0, "label": f"{100 * prob:g}%"}
