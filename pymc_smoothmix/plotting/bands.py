"""Bands of the predictive distribution: between quantiles, or of highest density."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.plotting.colors import get_band_style
from pymc_smoothmix.posterior.draws import PosteriorDraws
from pymc_smoothmix.prediction.predictive import Predictive

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# A region evaluates draws × components densities at several hundred points for each row.
_MAX_REGION_TERMS, _REGION_DRAW_RANGE = 600, (50, 250)


def plot_quantile_bands(ax: Axes, x: Any, predictive: Predictive, probs: Sequence[float]) -> None:
    """Plot the median and an equal-tailed band for each probability in `probs`."""
    descending, band_count = np.sort(probs)[::-1], len(probs)
    levels = [*(1 - descending) / 2, *(1 + descending) / 2, 0.5]
    quantiles = predictive.quantile(levels).to_numpy().T
    for index, prob in enumerate(descending):
        lower, upper = quantiles[index], quantiles[band_count + index]
        ax.fill_between(x, lower, upper, **get_band_style(index, band_count, prob))
    ax.plot(x, quantiles[-1], color="C0", label="median")


def plot_density_regions(
    ax: Axes, x: Any, draws: PosteriorDraws, rows: pd.DataFrame, probs: Sequence[float]
) -> None:
    """Plot one patch for each of `probs`, which joins the highest-density regions of `rows`."""
    from matplotlib.patches import PathPatch
    from matplotlib.path import Path

    matrices = draws.spec.build_matrices(draws.spec.data.prepare_frame(rows), latent=True)
    mixture = draws.prediction_draws.build_long_run_mixture(matrices)
    draw_count = np.clip(_MAX_REGION_TERMS // mixture.component_count, *_REGION_DRAW_RANGE)
    predictive = Predictive(mixture.thin_draws(draw_count), rows.index, None)
    ax.xaxis.update_units(x)
    x = ax.convert_xunits(x)
    # A single count gets a height of 1.
    padding = np.array([-0.5, 0.5]) * mixture.support.is_discrete
    for index, prob in enumerate(sorted(probs, reverse=True)):
        bounds = predictive.highest_density(prob)[["lower", "upper"]] + padding
        regions = [intervals.to_numpy() for _, intervals in bounds.groupby(level=0)]
        polygons = [
            [(x0, left[0]), (x1, right[0]), (x1, right[1]), (x0, left[1])]
            for (x0, x1), neighbors in zip(pairwise(x), pairwise(regions), strict=True)
            for left, right in match_intervals(*neighbors)
        ]
        # One path has no seams between its polygons. Its edge makes a point mass visible.
        path = Path.make_compound_path_from_polys(np.array(polygons))
        style = get_band_style(index, len(probs), prob) | {"linewidth": 0.8, "joinstyle": "round"}
        ax.add_patch(PathPatch(path, **style))


def match_intervals(left: Floats, right: Floats) -> Iterator[tuple[Floats, Floats]]:
    """Yield the pairs to join among the sorted intervals (interval, 2) of two adjacent regions.

    Equally many are joined in order. Otherwise those that overlap are joined, and any other
    interval tapers to its midpoint.
    """
    if len(left) == len(right):
        yield from zip(left, right, strict=True)
        return
    overlaps = (left[:, :1] <= right[:, 1]) & (left[:, 1:] >= right[:, 0])
    yield from ((left[i], right[j]) for i, j in np.argwhere(overlaps))
    yield from ((ends, np.full(2, ends.mean())) for ends in left[~overlaps.any(axis=1)])
    yield from ((np.full(2, ends.mean()), ends) for ends in right[~overlaps.any(axis=0)])
