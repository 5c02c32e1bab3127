"""A Metropolis–Hastings update of every level's effects, with Newton proposals (Gamerman, 1997).

Given all else the levels are independent, so two passes over the rows serve all of them, and each
is accepted on its own. For a normal mean, the full Newton step is an exact Gibbs draw.
"""

import math
from typing import NamedTuple

import numpy as np

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.kernels.chain import OPTIMIZE
from pymc_smoothmix.kernels.jit.decorators import jitable
from pymc_smoothmix.kernels.jit.native import Pointer, call_native, native
from pymc_smoothmix.kernels.linalg.tiles import add_product, add_scaled, fill
from pymc_smoothmix.kernels.multilevel.batched import (
    add_levels,
    add_log_determinants,
    add_upper_product,
    factorize_levels,
    multiply_levels,
    solve_lower_levels,
    solve_upper_levels,
)
from pymc_smoothmix.kernels.multilevel.rows import WITH_DERIVATIVES, RowLikelihood
from pymc_smoothmix.kernels.multilevel.term import (
    GroupTerm,
    build_factor,
    sum_information,
    sum_scores,
)
from pymc_smoothmix.kernels.random.discrete import accept_proposal

# In a tail the Newton step overshoots, so some levels take a part of it, or a random-walk step.
_PARTIAL_STEP_PROBABILITY, _RANDOM_WALK_PROBABILITY = 0.1, 0.05
_PARTIAL_STEP_FRACTION = 0.3


class LevelMove(NamedTuple):
    rng: np.random.Generator
    term: GroupTerm
    rows: RowLikelihood
    damping: Floats  # (level,): the fraction of the Newton step that OPTIMIZE takes


class _Expansion(NamedTuple):
    log_density: Floats  # (level,)
    cholesky: Floats  # (a, b, level): L, of the curvature with respect to ε
    step: Floats  # (a, level): L⁻¹ times the gradient


@native
def update_levels(pointer: Pointer[LevelMove], phase: int) -> float:
    """Return the fraction of the levels that moved."""
    rng, term, rows, damping = pointer[0]
    value, (size, level_count) = term.standardized, term.standardized.shape
    noise = np.zeros((size, level_count))
    for a in range(0 if phase == OPTIMIZE else size):
        for level in range(level_count):
            noise[a, level] = rng.standard_normal()
    if not term.included[0]:
        for a in range(size):
            for level in range(level_count):
                value[a, level] = noise[a, level]
        return np.nan

    factor = build_factor(term)
    current = _expand(term, rows, factor, value)
    fraction, scale = damping.copy(), np.ones(level_count)
    if phase != OPTIMIZE:
        _draw_step_shapes(rng, fraction, scale)
    change = np.zeros((size, level_count))
    for a in range(size):
        add_product(1.0, fraction, current.step[a], change[a], level_count)
        add_product(1.0, scale, noise[a], change[a], level_count)
    solve_upper_levels(current.cholesky, change)
    proposed_value = value.copy()
    add_levels(1.0, change, proposed_value)
    proposed = _expand(term, rows, factor, proposed_value)

    log_ratio, accepted_count = proposed.log_density, 0
    add_scaled(-1.0, current.log_density, log_ratio, level_count)
    if phase != OPTIMIZE:
        _add_log_proposal_ratio(current, proposed, change, noise, fraction, scale, log_ratio)
    for level in range(level_count):
        if phase == OPTIMIZE:
            is_accepted = log_ratio[level] >= 0.0
            damping[level] = min(damping[level] * (2.0 if is_accepted else 0.2), 1.0)
        else:
            is_accepted = accept_proposal(rng, log_ratio[level])
        is_accepted &= log_ratio[level] < np.inf
        accepted_count += is_accepted
        for a in range(size if is_accepted else 0):
            value[a, level] = proposed_value[a, level]
    return accepted_count / level_count


@jitable
def _draw_step_shapes(rng: np.random.Generator, fraction: Floats, scale: Floats) -> None:
    """Draw each level's fraction of the Newton step, and the scale of its noise."""
    partial_scale = math.sqrt(_PARTIAL_STEP_FRACTION * (2.0 - _PARTIAL_STEP_FRACTION))
    fill(1.0, fraction, len(fraction))
    for level in range(len(fraction)):
        uniform = rng.random()
        if uniform < _RANDOM_WALK_PROBABILITY:
            fraction[level] = 0.0
        elif uniform < _RANDOM_WALK_PROBABILITY + _PARTIAL_STEP_PROBABILITY:
            fraction[level], scale[level] = _PARTIAL_STEP_FRACTION, partial_scale


@jitable
def _expand(term: GroupTerm, rows: RowLikelihood, factor: Floats, value: Floats) -> _Expansion:
    buffers, level_count = rows.buffers, value.shape[1]
    multiply_levels(factor, value, buffers.effects, False)
    call_native(rows.function, WITH_DERIVATIVES)
    log_density, step = np.zeros(level_count), np.empty(value.shape)
    for i in range(len(term.level)):
        log_density[term.level[i]] += buffers.log_likelihood[i]
    for a in range(len(value)):
        add_product(-0.5, value[a], value[a], log_density, level_count)
    cholesky = factorize_levels(factor, sum_information(term, buffers.information))
    multiply_levels(factor, sum_scores(term, buffers.score), step, True)
    add_levels(-1.0, value, step)
    solve_lower_levels(cholesky, step)
    return _Expansion(log_density, cholesky, step)


@jitable
def _add_log_proposal_ratio(
    current: _Expansion,
    proposed: _Expansion,
    change: Floats,
    noise: Floats,
    fraction: Floats,
    scale: Floats,
    out: Floats,
) -> None:
    """Add log q(current | proposed) − log q(proposed | current) to `out` (level,)."""
    reverse = np.zeros(change.shape)
    add_upper_product(-1.0, proposed.cholesky, change, reverse)
    for a in range(len(change)):
        for level in range(len(out)):
            deviation = reverse[a, level] - fraction[level] * proposed.step[a, level]
            out[level] += 0.5 * (noise[a, level] ** 2 - (deviation / scale[level]) ** 2)
    add_log_determinants(1.0, proposed.cholesky, out)
    add_log_determinants(-1.0, current.cholesky, out)
