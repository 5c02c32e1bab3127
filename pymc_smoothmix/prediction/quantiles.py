"""Quantiles of the predictive distribution, by inverting the CDF averaged over draws."""

from typing import Any

import numpy as np
from scipy.optimize.elementwise import find_root

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.prediction.mixtures.interface import RowDistribution

_THINNED_DRAW_COUNT = 80
_PILOT_SAMPLE_SIZE = 32
_ROWS_PER_BATCH = 2**15
_MAX_NEWTON_STEPS = 6
_MAX_COARSE_ITERATIONS = 20  # Only a discontinuity of the CDF needs more.
# Errors in probability, relative to min(level, 1 − level).
_TOLERANCE, _COARSE_TOLERANCE = 1e-10, 1e-3
_MERGED_FRACTION = 0.02  # of the smallest tail probability
_MAX_SMALL_PROBLEM_SIZE = 2**22  # quantiles × draws × components
_MAX_CHEAP_COMPONENT_COUNT = 3
_MAX_ABS_GUESS = 1e300
_MAX_GUESS_DISTANCE = 200  # from the median of the pilot sample, in step sizes


def validate_quantile_levels(q: Any) -> Floats:
    """Return `q` as a 1-D array, or raise ValueError if a level is outside (0, 1)."""
    levels = np.atleast_1d(np.asarray(q, dtype=float))
    if levels.ndim > 1 or not np.all((levels > 0) & (levels < 1)):
        raise ValueError(
            f"Quantile levels must be a number or a 1-D sequence, strictly between 0 and 1; "
            f"got {q!r}."
        )
    return levels


def compute_quantiles(mixture: RowDistribution, levels: Floats) -> Floats:
    """Return the smallest y with F(y) ≥ level (row, level).

    The quantiles under thinned draws are the initial guesses, which saves passes over all draws. A
    large problem with an expensive CDF uses the coarse tolerance and usually takes one such pass;
    its error is far below the Monte Carlo error of the draws.
    """
    problem_size = len(mixture.rows) * len(levels) * mixture.draw_count * mixture.component_count
    coarse = problem_size > _MAX_SMALL_PROBLEM_SIZE and (
        mixture.component_count > _MAX_CHEAP_COMPONENT_COUNT or mixture.has_expensive_cdf
    )
    if coarse:
        mixture = mixture.merge_light_components(
            _MERGED_FRACTION * np.minimum(levels, 1 - levels).min()
        )
    thinned = mixture
    if is_thinned := mixture.draw_count > 2 * _THINNED_DRAW_COUNT:
        thinned = mixture.thin_draws(_THINNED_DRAW_COUNT)
    result = np.empty((len(mixture.rows), len(levels)))
    for start in range(0, len(mixture.rows), _ROWS_PER_BATCH):
        batch = mixture.rows[start : start + _ROWS_PER_BATCH]

        # A level within a point mass at a bound of the support has that bound as its quantile.
        lower, upper = mixture.get_support_bounds(batch)
        cdf_at_lower, cdf_below_upper = np.zeros(len(batch)), np.ones(len(batch))
        if np.isfinite(lower).any():
            cdf_at_lower = mixture.cdf(batch, lower)
        if np.isfinite(upper).any():
            cdf_below_upper = mixture.cdf(batch, np.nextafter(upper, -np.inf))
        is_above_lower = cdf_at_lower[:, None] < levels
        result[batch] = np.where(is_above_lower, upper[:, None], lower[:, None])
        batch_index, level_index = np.nonzero(is_above_lower & (levels <= cdf_below_upper[:, None]))
        if not len(batch_index):
            continue

        sample_size = min(_PILOT_SAMPLE_SIZE, 8 * thinned.draw_count)
        pilot = thinned.sample(batch, sample_size, np.random.default_rng(0))
        guess, step_size = _choose_initial_guess(pilot, levels, mixture.support.is_discrete)
        guess, step_size = guess[level_index, batch_index], step_size[batch_index]
        rows, level = batch[batch_index], levels[level_index]
        y = _invert_cdf(thinned, rows, level, guess, step_size, coarse=is_thinned)
        if is_thinned:
            y = _refine_quantiles(mixture, thinned, rows, level, y, step_size / 10, coarse)
        result[rows, level_index] = y
    return result


def _choose_initial_guess(
    pilot: Floats, levels: Floats, is_discrete: bool
) -> tuple[Floats, Floats]:
    """Return initial guesses (level, row) and step sizes (row,) from draws of y (row, draw).

    Both resist outliers, because the cost of a CDF that sums a probability mass function grows
    with y.
    """
    pilot = pilot.astype(float).clip(-_MAX_ABS_GUESS, _MAX_ABS_GUESS)
    lower, median, upper = np.quantile(pilot, [0.25, 0.5, 0.75], axis=1)
    fallback = 1.0 if is_discrete else np.maximum(np.ptp(pilot, axis=1) / 100, 1e-6)
    step_size = np.where(upper > lower, (upper - lower) / 4, fallback)
    guess = np.quantile(pilot, levels, axis=1, method="inverted_cdf")
    max_distance = _MAX_GUESS_DISTANCE * step_size
    guess = guess.clip(median - max_distance, median + max_distance)
    return np.floor(guess) if is_discrete else guess, step_size


def _refine_quantiles(
    mixture: RowDistribution,
    thinned: RowDistribution,
    rows: Ints,
    level: Floats,
    guess: Floats,
    step_size: Floats,
    coarse: bool,
) -> Floats:
    """Return the quantiles of `mixture`, starting from those of `thinned` in `guess`."""
    guess = guess.clip(-_MAX_ABS_GUESS, _MAX_ABS_GUESS)
    if mixture.support.is_discrete:
        result = _search_adjacent_counts(mixture, rows, level, guess)
    else:
        result = _solve_by_newton(mixture, thinned, rows, level, guess, step_size, coarse)
    if (failed := np.isnan(result)).any():
        result[failed] = _invert_cdf(
            mixture, rows[failed], level[failed], guess[failed], step_size[failed]
        )
    return result


def _search_adjacent_counts(
    mixture: RowDistribution, rows: Ints, level: Floats, guess: Floats
) -> Floats:
    """Return a discrete quantile if it is within 1 of `guess`, else NaN.

    The CDF at adjacent counts costs little more than at one.
    """
    counts = guess[:, None] + np.arange(-2, 2)
    is_below = mixture.cdf(rows.repeat(4), counts.ravel()).reshape(-1, 4) < level[:, None]
    return np.where(is_below[:, 0] & ~is_below[:, -1], counts[:, 0] + is_below.sum(axis=1), np.nan)


def _solve_by_newton(
    mixture: RowDistribution,
    thinned: RowDistribution,
    rows: Ints,
    level: Floats,
    guess: Floats,
    step_size: Floats,
    coarse: bool,
) -> Floats:
    """Solve F(y) = level by quasi-Newton steps; return NaN where they do not converge quickly.

    The slope is that of the thinned CDF plus a secant of the small difference between the two CDFs.
    An initial residual m, relative to the tail probability, is therefore followed by m² and m⁴.
    """
    result, active, y = np.full(len(rows), np.nan), np.arange(len(rows)), guess
    tail, previous_residual = np.minimum(level, 1 - level), np.full(len(rows), np.inf)
    previous_y = previous_difference = np.zeros(len(rows))
    for iteration in range(_MAX_NEWTON_STEPS):
        stencil = y + np.outer([-1e-3, 1e-3], step_size[active])
        below, above = thinned.cdf(np.tile(rows[active], 2), stencil.ravel()).reshape(2, -1)
        cdf = mixture.cdf(rows[active], y)
        residual, difference = (cdf - level[active]) / tail[active], cdf - (below + above) / 2
        with np.errstate(all="ignore"):  # The stencil's width can round to 0 at a huge y.
            slope = (above - below) / (stencil[1] - stencil[0])
            slope += (difference - previous_difference) / (y - previous_y) if iteration else 0
            next_y = np.where(residual == 0, y, y - residual * tail[active] / slope)
        stencil_mass = (above - below) / tail[active]
        slope_error = stencil_mass**2 + (previous_residual**2 if iteration else 0.01)
        is_contracting = np.abs(residual) < np.abs(previous_residual) / 2
        is_contracting &= np.abs(next_y - y) < 50 * step_size[active]
        error = np.abs(residual) * (np.abs(residual) + slope_error)
        converged = is_contracting & (error < (_COARSE_TOLERANCE if coarse else 10 * _TOLERANCE))
        if coarse:  # A long step can cross a region of high curvature, as between two components.
            next_cdf = thinned.cdf(rows[active], np.where(converged, next_y, y)) + difference
            next_error = next_cdf - level[active]
            converged &= np.abs(next_error) < _COARSE_TOLERANCE * tail[active]
            next_y[converged] -= 0 if iteration else next_error[converged] / slope[converged]
        result[active[converged]] = next_y[converged]
        continues = is_contracting & ~converged
        active, y, previous_y = active[continues], next_y[continues], y[continues]
        previous_residual, previous_difference = residual[continues], difference[continues]
        if not len(active):
            break
    return result


@np.errstate(over="ignore", invalid="ignore")
def _invert_cdf(
    mixture: RowDistribution,
    rows: Ints,
    level: Floats,
    guess: Floats,
    step_size: Floats,
    coarse: bool = False,
) -> Floats:
    """Bracket each quantile, then find it by root finding or, for counts, by bisection."""
    is_discrete = mixture.support.is_discrete
    step_size = np.maximum(np.floor(step_size), 1) if is_discrete else step_size
    step_size = np.maximum(step_size, np.abs(np.spacing(guess)))
    lower, upper = _find_bracket(mixture, rows, level, guess, step_size)
    if not is_discrete:
        root = find_root(
            lambda y, row, q: (mixture.cdf(row.astype(np.int64), y) - q) / np.minimum(q, 1 - q),
            (lower, upper),
            args=(rows, level),
            tolerances={"fatol": _COARSE_TOLERANCE if coarse else _TOLERANCE},
            maxiter=_MAX_COARSE_ITERATIONS if coarse else None,
        ).x
        return np.where(np.isinf(upper), upper, np.where(np.isinf(lower), lower, root))
    while True:
        midpoint = np.floor(lower / 2 + upper / 2)
        active = np.flatnonzero((lower < midpoint) & (midpoint < upper))
        if not len(active):
            return upper
        reaches_level = mixture.cdf(rows[active], midpoint[active]) >= level[active]
        upper[active[reaches_level]] = midpoint[active[reaches_level]]
        lower[active[~reaches_level]] = midpoint[active[~reaches_level]]


def _find_bracket(
    mixture: RowDistribution, rows: Ints, level: Floats, guess: Floats, step_size: Floats
) -> tuple[Floats, Floats]:
    """Return bounds with F(lower) < level ≤ F(upper), by exponential search from `guess`.

    A bound is infinite if the quantile is outside the range of float64.
    """
    lower, upper, active = guess - step_size, guess.copy(), np.arange(len(rows))
    growth_factor = 2.0
    while len(active):
        cdf = mixture.cdf(np.tile(rows[active], 2), np.append(lower[active], upper[active]))
        lower_reaches, upper_reaches = cdf.reshape(2, -1) >= level[active]
        down, up = active[lower_reaches], active[~upper_reaches & ~lower_reaches]
        width = growth_factor * (upper - lower)
        lower[down], upper[down] = lower[down] - width[down], lower[down]
        lower[up], upper[up] = upper[up], upper[up] + width[up]
        active = active[(lower_reaches | ~upper_reaches) & np.isfinite(width[active])]
        # Doubling alone would take 1,000 passes over the draws to reach an overflowed mean.
        if (np.abs(upper - guess) + np.abs(lower - guess) > 2**30 * step_size)[active].all():
            growth_factor = 2.0**16
    return lower, upper
