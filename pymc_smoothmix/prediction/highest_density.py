"""Highest-density regions of a predictive distribution, as unions of intervals."""

import numpy as np
from scipy.optimize import brentq

from pymc_smoothmix.array_types import Bools, Floats, Ints
from pymc_smoothmix.prediction.mixtures.interface import RowDistribution
from pymc_smoothmix.prediction.quantiles import compute_quantiles

type _Interval = tuple[float, float, float]
"""The lower bound, the upper bound and the probability."""

_GRID_SIZE = 150
_ATOM_OFFSETS = np.geomspace(1e-9, 1e-2, 30)  # from a point mass, as fractions of the search range
_MAX_DISCRETE_GRID_SIZE = 2000
_MAX_RANGE_RATIO = 100  # of the search range to the width of the bulk, for a uniform grid
_MAX_ABS_BOUND = 1e300
_MIN_LOG_DENSITY = -700


def find_highest_density_regions(
    mixture: RowDistribution, prob: float
) -> list[tuple[int, float, float, float]]:
    """Return (row, lower, upper, probability) for each interval, sorted by row and then by y.

    The density is evaluated on a uniform grid and at draws of y, which resolve narrow modes.
    """
    search_ranges = _find_search_range(mixture, prob).clip(-_MAX_ABS_BOUND, _MAX_ABS_BOUND)
    support_bounds = mixture.get_support_bounds(mixture.rows).T
    rng, records = np.random.default_rng(0), []
    for row, (low, high), bounds in zip(mixture.rows, search_ranges, support_bounds, strict=True):
        draws = mixture.sample(np.array([row]), _GRID_SIZE, rng)[0]
        bulk_grid = _build_heavy_tail_grid(draws, low, high)
        if mixture.support.is_discrete:
            uniform = np.linspace(low, high, min(_MAX_DISCRETE_GRID_SIZE, int(high - low) + 1))
            grid = np.union1d(uniform.round(), bulk_grid.round())
            intervals = _find_discrete_region(mixture, row, grid, prob)
        else:
            atoms = bounds[np.isfinite(bounds)]
            near_atoms = atoms[:, None] + (high - low) * np.outer([-1, 1], _ATOM_OFFSETS).ravel()
            uniform = np.linspace(low, high, _GRID_SIZE)
            grid = np.concatenate([uniform, draws, near_atoms, bulk_grid], axis=None)
            grid = np.unique(grid.clip(low, high))
            intervals = _find_continuous_region(mixture, row, grid, atoms, prob)
        records += [(int(row), *interval) for interval in intervals]
    return records


def _find_search_range(mixture: RowDistribution, prob: float) -> Floats:
    """Return the bounds (row, 2) of an interval that contains the region."""
    tail_probability = min(1e-3, (1 - prob) / 100)
    if not mixture.has_summed_cdf:
        return compute_quantiles(mixture, np.array([tail_probability, 1 - tail_probability]))
    # This CDF sums the mass function, so an extreme quantile of an outlying draw is too expensive.
    low, high = compute_quantiles(mixture, np.array([tail_probability, 1 - (1 - prob) / 2])).T
    return np.column_stack([low, high + 3 * (high - low + 1)])


def _build_heavy_tail_grid(draws: Floats, low: float, high: float) -> Floats:
    """Return points that resolve the bulk of y if outlying draws make [low, high] very wide."""
    start, median, stop = np.quantile(draws.clip(low, high), [0.05, 0.5, 0.95], method="nearest")
    width = min(filter(None, (stop - median, median - start)), default=1.0)
    if high - low <= _MAX_RANGE_RATIO * width:
        return np.empty(0)
    linear = np.linspace(0, 10 * width, _GRID_SIZE)
    geometric = np.geomspace(10 * width, high - low, _GRID_SIZE)
    return (median + np.outer([-1, 1], np.append(linear, geometric)).ravel()).clip(low, high)


def _find_runs(mask: Bools) -> Ints:
    """Return the first and last index (run, 2) of each run of True."""
    changes = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return np.column_stack([changes[::2], changes[1::2] - 1])


def _find_discrete_region(
    mixture: RowDistribution, row: int, grid: Floats, prob: float
) -> list[_Interval]:
    """Add counts in decreasing order of probability until their total is at least `prob`.

    Each grid point represents the bin of counts above the previous grid point.
    """
    bin_starts = np.append(grid[0], grid[:-1] + 1)
    mass = np.diff(mixture.cdf(np.full(len(grid) + 1, row), np.append(grid[0] - 1, grid)))
    order = np.argsort(-mass / (grid - bin_starts + 1), kind="stable")
    in_region = np.zeros(len(grid), dtype=bool)
    in_region[order] = mass[order].cumsum() - mass[order] < prob
    return [
        (bin_starts[first], grid[last], mass[first : last + 1].sum())
        for first, last in _find_runs(in_region)
    ]


def _find_continuous_region(
    mixture: RowDistribution, row: int, grid: Floats, atoms: Floats, prob: float
) -> list[_Interval]:
    """Solve for the density threshold. Point masses at `atoms` always belong to the region."""
    masses = np.exp(mixture.logpdf(np.full(len(atoms), row), atoms))
    points = [(atom, atom, mass) for atom, mass in zip(atoms, masses, strict=True) if mass > 0]
    grid = grid[~np.isin(grid, atoms)]
    if (remaining_prob := prob - masses.sum()) <= 0 or len(grid) < 2:
        return points
    rows = np.full(len(grid), row)
    log_density = np.maximum(mixture.logpdf(rows, grid), _MIN_LOG_DENSITY)
    cdf = mixture.cdf(rows, grid)

    def interpolate_boundary(inside: int, outside: int, threshold: float) -> float:
        if not 0 <= outside < len(grid):
            return grid[inside]
        return float(np.interp(threshold, log_density[[outside, inside]], grid[[outside, inside]]))

    def find_intervals(threshold: float) -> list[_Interval]:
        intervals = []
        for first, last in _find_runs(log_density > threshold):
            lower = interpolate_boundary(first, first - 1, threshold)
            upper = interpolate_boundary(last, last + 1, threshold)
            mass = float(np.diff(np.interp([lower, upper], grid, cdf))[0])
            intervals.append((lower, upper, mass))
        return intervals

    def compute_excess_mass(threshold: float) -> float:
        return sum(mass for *_, mass in find_intervals(threshold)) - remaining_prob

    threshold = log_density.min() - 1
    if compute_excess_mass(threshold) > 0:
        threshold = brentq(compute_excess_mass, threshold, log_density.max())
    return sorted(points + find_intervals(threshold))
