"""The Newton selection move on a predictor's fixed effects, with a group-level term following.

Given the effects u, a covariate that varies mostly between large groups is pinned, and so is its
indicator. This move changes β with ε + Aβ fixed, where −A is the slope of ε's conditional mean on β
under the `Surrogate` (Gelfand, Sahu and Carlin, 1995). That shear has unit Jacobian. With LL′ the
conditional precision of ε and V = L⁻¹Λ′Z′WX, A is L′⁻¹V and the curvature in β is X′WX − V′V.
"""

from typing import NamedTuple

import numpy as np

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.kernels.chain import TUNE
from pymc_smoothmix.kernels.jit.decorators import jitable
from pymc_smoothmix.kernels.jit.native import Pointer, call_native, native
from pymc_smoothmix.kernels.linalg.tiles import dot, fill
from pymc_smoothmix.kernels.moves.block_sweep import Experts
from pymc_smoothmix.kernels.multilevel.batched import (
    add_levels,
    copy_levels,
    dot_levels,
    factorize_levels,
    multiply_levels,
    solve_lower_levels,
    solve_upper_levels,
)
from pymc_smoothmix.kernels.multilevel.rows import WITH_DERIVATIVES, RowLikelihood
from pymc_smoothmix.kernels.multilevel.surrogate import FixedEffects, Surrogate
from pymc_smoothmix.kernels.multilevel.term import (
    GroupTerm,
    build_factor,
    combine_components,
    sum_scores,
)
from pymc_smoothmix.kernels.selection.blocks import (
    ActiveCoefficients,
    Block,
    gather_coefficients,
    scatter_coefficients,
)
from pymc_smoothmix.kernels.selection.newton import EvaluatedPoint, SlabPrior, compute_log_prior
from pymc_smoothmix.kernels.selection.subsets import (
    draw_indicator_proposals,
    find_included_coefficients,
)
from pymc_smoothmix.kernels.selection.transitions import UPDATE, adapt_step_fraction, update_block

_MAX_FLIPS = 10


class ShiftMove(NamedTuple):
    rng: np.random.Generator
    experts: Experts
    term: GroupTerm
    rows: RowLikelihood
    fixed_effects: FixedEffects
    surrogate: Surrogate
    block: Block  # all sets of the predictor
    coefficient_index: Ints  # (set, column): into the arrays of `surrogate`
    step_fraction: Floats  # (1,)


class _ShearedTarget(NamedTuple):
    slab: SlabPrior
    newton_steps: int
    term: GroupTerm
    rows: RowLikelihood
    fixed_effects: FixedEffects
    active: ActiveCoefficients
    factor: Floats  # Λ
    cholesky: Floats  # L
    slopes: Floats  # (coefficient, set × effect, level): V
    curvature: Floats  # (coefficient, coefficient): including the slab's


@native
def shift_fixed_effects(pointer: Pointer[ShiftMove], phase: int) -> float:
    move = pointer[0]
    (data, prior, _, state, _), block, rng = move.experts, move.block, move.rng
    if not move.term.included[0]:
        return np.nan
    proposals = draw_indicator_proposals(
        rng, prior.swap_candidates, block.first_indicator, block.stop_indicator, _MAX_FLIPS
    )
    active = gather_coefficients(prior, state, block, proposals.ravel())
    target, acceptance = _build_target(move, active), np.empty(2)
    included, fraction = find_included_coefficients(active.slab, state.included), move.step_fraction
    point = _evaluate_sheared(target, included, active.value)
    point = update_block(
        rng, _evaluate_sheared, target, point, proposals, fraction[0], 0.0, acceptance
    )
    if phase == TUNE:
        fraction[0] = adapt_step_fraction(fraction[0], acceptance[UPDATE])
    if point.value is not active.value:
        copy_levels(_compute_standardized(target, point.value), move.term.standardized)
        scatter_coefficients(data, prior, state, active, point)
    return acceptance[UPDATE]


@jitable
def _build_target(move: ShiftMove, active: ActiveCoefficients) -> _ShearedTarget:
    term, surrogate, count = move.term, move.surrogate, len(active.value)
    factor, (size, level_count) = build_factor(term), term.standardized.shape
    cholesky, indices = factorize_levels(factor, surrogate.curvature), np.empty(count, np.int64)
    slopes, curvature = np.empty((count, size, level_count)), active.slab.precision.copy()
    for a in range(count):
        indices[a] = move.coefficient_index[active.set_index[a], active.layout.column[a]]
        multiply_levels(factor, surrogate.cross_curvature[indices[a]], slopes[a], True)
        solve_lower_levels(cholesky, slopes[a])
        for b in range(a + 1):
            entry = surrogate.gram[indices[a], indices[b]] - dot_levels(slopes[a], slopes[b])
            curvature[a, b] = curvature[b, a] = curvature[a, b] + entry
    return _ShearedTarget(
        active.slab,
        1,
        term,
        move.rows,
        move.fixed_effects,
        active,
        factor,
        cholesky,
        slopes,
        curvature,
    )


@jitable
def _compute_standardized(target: _ShearedTarget, value: Floats) -> Floats:
    """Return ε at the coefficients `value`."""
    result = np.zeros(target.term.standardized.shape)
    for a in range(len(value)):
        add_levels(target.active.value[a] - value[a], target.slopes[a], result)
    solve_upper_levels(target.cholesky, result)
    add_levels(1.0, target.term.standardized, result)
    return result


@jitable
def _evaluate_sheared(target: _ShearedTarget, included: Ints, value: Floats) -> EvaluatedPoint:
    """The point's log-likelihood includes the prior of ε."""
    (function, buffers), fixed, active = target.rows, target.fixed_effects, target.active
    standardized, columns = _compute_standardized(target, value), active.layout.column
    multiply_levels(target.factor, standardized, buffers.effects, False)
    for a in range(len(value)):
        for k, multiplier in enumerate(fixed.multipliers[active.set_index[a]]):
            buffers.change[k, columns[a]] += multiplier * (value[a] - active.value[a])
    total = call_native(function, WITH_DERIVATIVES) - 0.5 * dot_levels(standardized, standardized)
    for change in buffers.change:
        fill(0.0, change, len(change))

    level_gradient = np.empty(standardized.shape)
    multiply_levels(target.factor, sum_scores(target.term, buffers.score), level_gradient, True)
    add_levels(-1.0, standardized, level_gradient)
    solve_lower_levels(target.cholesky, level_gradient)
    gradient, set_score = np.empty(len(value)), np.empty(len(buffers.log_likelihood))
    for a in range(len(value)):
        if a == 0 or active.set_index[a] != active.set_index[a - 1]:
            combine_components(fixed.multipliers[active.set_index[a]], buffers.score, set_score)
        gradient[a] = dot(fixed.design[columns[a]], set_score, len(set_score))
        gradient[a] -= dot_levels(target.slopes[a], level_gradient)
    log_posterior = total + compute_log_prior(target.slab, included, value)
    return EvaluatedPoint(included, value, total, log_posterior, gradient, target.curvature)
