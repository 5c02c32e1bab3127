"""Density curves: of y at several values of a covariate, and of a regression's errors."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.families.spec import Support
from pymc_smoothmix.plotting.axes import add_legend, format_label, prepare_axes
from pymc_smoothmix.plotting.colors import get_band_style
from pymc_smoothmix.plotting.covariates import Grid
from pymc_smoothmix.prediction.predictive import Predictive

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_MARKER_COUNT = 60
_POINT_COUNT = 300
_TAIL_LEVELS = np.array([0.002, 0.995])


def build_response_grid(low: float, high: float, support: Support, log: bool) -> Floats:
    """Return evenly spaced values of y in [`low`, `high`] that have a density or are counts."""
    points = (np.geomspace if log else np.linspace)(low, high, _POINT_COUNT)
    points = np.unique(points.round()) if support.is_discrete else points
    return points[support.contains(points) & ~np.isin(points, support.atoms)]


def plot_densities(
    ax: Axes, grid: Grid, predictive: Predictive, support: Support, log: bool
) -> None:
    """Plot the density of each row of `predictive`, or that of log y, labelled by `grid`."""
    labels = list(map(format_label, grid.values))
    atom_masses = {atom: predictive.pdf(atom).to_numpy() for atom in support.atoms}
    for atom, masses in atom_masses.items():
        pairs = zip(labels, masses, strict=True)
        labels = [f"{label}; P({atom:g}) = {mass:.2f}" for label, mass in pairs]
    # The range is that of the continuous part, which lies above any mass at the minimum.
    # On a log axis, any negative values are left out too.
    below = (
        predictive.cdf(0).to_numpy() if log or support.atom is not None else np.zeros(len(labels))
    )
    levels = (below[:, None] + np.outer(1 - below, _TAIL_LEVELS)).clip(max=1 - 1e-9)
    table = predictive.quantile(levels.ravel()).to_numpy().reshape(len(labels), -1, 2)
    quantiles = table.diagonal()  # each row's quantiles at its own levels
    y = build_response_grid(quantiles.min(), quantiles.max(), support, log)
    densities = predictive.pdf([y]).to_numpy() * (y if log else 1)
    marker = "o" if len(y) < MAX_MARKER_COUNT else ""
    lines = [
        ax.plot(y, density, color=color, marker=marker, markersize=3)[0]
        for density, color in zip(densities, grid.colors, strict=True)
    ]
    ax.set_ylim(bottom=0)
    add_legend(ax, lines, labels, title=grid.legend_title)


def plot_error_density(table: pd.DataFrame, response: str, ci_prob: float, ax: Axes | None) -> Axes:
    """Plot the mean and interval in `table`, from `Fit.error_density`."""
    ax = prepare_axes(ax, f"error of {response}", "density")
    ax.fill_between(table.index, *table.to_numpy().T[-2:], **get_band_style(0, 1, ci_prob))
    ax.plot(table["mean"], color="C0", label="mean")
    add_legend(ax)
    return ax
