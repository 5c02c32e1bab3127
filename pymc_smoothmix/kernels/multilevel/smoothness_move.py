"""Metropolis updates of a smooth's scale τ, which carry its coefficients β.

Given β, the many coefficients that the data hardly inform pin τ. Under the `Surrogate`'s quadratic
b′β − ½β′Hβ, β is N(m, (LL′)⁻¹) with LL′ = H + Q/τ², where Q/τ² is the prior precision. This move
holds L′(β − m) fixed. As in `covariance_move.py`, τ makes several steps under the quadratic alone,
and one evaluation of the likelihood accepts or rejects them all.
"""

import math
from typing import NamedTuple

import numpy as np

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.kernels.chain import TUNE
from pymc_smoothmix.kernels.jit.decorators import jitable
from pymc_smoothmix.kernels.jit.native import BoundFunction, Pointer, call_native, native
from pymc_smoothmix.kernels.linalg.cholesky import factorize, solve_lower, solve_upper
from pymc_smoothmix.kernels.linalg.tiles import add_scaled, copy, dot, fill
from pymc_smoothmix.kernels.moves.scales import ScaledModel, compute_log_scale_prior
from pymc_smoothmix.kernels.multilevel.hyperparameters import adapt_step_size, draw_bactrian_step
from pymc_smoothmix.kernels.multilevel.rows import TOTAL_ONLY, RowLikelihood
from pymc_smoothmix.kernels.multilevel.surrogate import (
    FixedEffects,
    Surrogate,
    compute_averaging_rate,
)
from pymc_smoothmix.kernels.multilevel.term import combine_components
from pymc_smoothmix.kernels.random.discrete import accept_proposal

_STEP_COUNT = 6  # in each round


class SmoothnessMove(NamedTuple):
    rng: np.random.Generator
    model: ScaledModel
    predictor: int
    rows: RowLikelihood
    update_surrogate: BoundFunction
    surrogate: Surrogate
    fixed_effects: FixedEffects
    mean_value: Floats  # (coefficient,): of the predictor, averaged like the surrogate
    linear_term: Floats  # (coefficient,): the surrogate's gradient at β = 0
    round_count: int  # evaluations of the likelihood for each smooth
    coefficient_index: Ints  # (set, column): into the surrogate's arrays
    scale_indices: Ints  # (smooth,): the scales of one predictor's smooths
    step_sizes: Floats  # (smooth,)


class _Block(NamedTuple):
    """The included coefficients of one scale."""

    indices: Ints  # (coefficient, 3): predictor, coefficient set and column
    value: Floats
    curvature: Floats  # H
    linear_term: Floats  # b, given the predictor's other coefficients
    precision: Floats  # Q/τ²


@native
def update_smoothness(pointer: Pointer[SmoothnessMove], phase: int) -> float:
    """The caller must then update the priors from the scales, and the linear predictors."""
    move = pointer[0]
    rng, scales, change = move.rng, move.model.scales, move.rows.buffers.change
    if phase == TUNE:
        _update_quadratic(move)
    log_likelihood = call_native(move.rows.function, TOTAL_ONLY)
    accepted_count = proposal_count = 0
    for smooth, index in enumerate(move.scale_indices):
        block = _gather_block(move, index)
        if not len(block.value):
            continue
        value, log_factor, size = block.value, 0.0, len(block.value)
        log_marginal, factor, log_det, mean = _integrate_block(move, block, index, 0.0)
        whitened = np.zeros(size)
        add_scaled(-1.0, mean, whitened, size)
        for a in range(size):
            add_scaled(value[a], factor[a], whitened, a + 1)
        # The part of the log posterior that the quadratic's marginal leaves out.
        remainder = _compute_log_prior(move, block, index, value, 0.0) - log_det - log_marginal
        for _ in range(move.round_count):
            new_factor = _walk_on_quadratic(move, block, smooth, log_factor, phase)
            log_marginal, factor, log_det, new_value = _integrate_block(
                move, block, index, new_factor
            )
            add_scaled(1.0, whitened, new_value, size)
            solve_upper(factor, new_value)
            saved_change = change.copy()
            _add_change(move, block, value, new_value)
            new_likelihood = call_native(move.rows.function, TOTAL_ONLY)
            new_remainder = _compute_log_prior(move, block, index, new_value, new_factor)
            new_remainder -= log_det + log_marginal
            log_ratio = new_likelihood + new_remainder - log_likelihood - remainder
            is_accepted = log_ratio < np.inf and accept_proposal(rng, log_ratio)
            if is_accepted:
                log_likelihood, remainder = new_likelihood, new_remainder
                value, log_factor = new_value, new_factor
            for k in range(0 if is_accepted else len(change)):
                copy(saved_change[k], change[k], change.shape[1])
            accepted_count, proposal_count = accepted_count + is_accepted, proposal_count + 1
        scales.value[index] *= math.exp(log_factor)
        for a, (j, set_index, column) in enumerate(block.indices):
            move.model.value[j, set_index, column] = value[a]
    for k in range(len(change)):
        fill(0.0, change[k], change.shape[1])
    return accepted_count / proposal_count if proposal_count else np.nan


@jitable
def _walk_on_quadratic(
    move: SmoothnessMove, block: _Block, smooth: int, log_factor: float, phase: int
) -> float:
    """Make Metropolis steps from `log_factor`, and return where they end."""
    index, step_sizes = move.scale_indices[smooth], move.step_sizes
    current = _integrate_block(move, block, index, log_factor)[0]
    for _ in range(_STEP_COUNT):
        new_factor = log_factor + step_sizes[smooth] * draw_bactrian_step(move.rng)
        proposed = _integrate_block(move, block, index, new_factor)[0]
        is_accepted = proposed < np.inf and accept_proposal(move.rng, proposed - current)
        if is_accepted:
            current, log_factor = proposed, new_factor
        if phase == TUNE:
            step_sizes[smooth] = adapt_step_size(step_sizes[smooth], is_accepted)
    return log_factor


@jitable
def _gather_values(move: SmoothnessMove) -> Floats:
    """Return the predictor's coefficients, with 0 for the excluded ones."""
    scales, _, slab, values, included = move.model
    result = np.zeros(len(move.mean_value))
    for a, (j, set_index, column) in enumerate(scales.coefficient_indices):
        if j == move.predictor and included[slab.indicator_index[a]]:
            result[move.coefficient_index[set_index, column]] = values[j, set_index, column]
    return result


@jitable
def _update_quadratic(move: SmoothnessMove) -> None:
    surrogate, fixed, mean = move.surrogate, move.fixed_effects, move.mean_value
    rate = compute_averaging_rate(surrogate)
    call_native(move.update_surrogate, TUNE)
    for a, value in enumerate(_gather_values(move)):
        mean[a] += rate * (value - mean[a])
    score = np.empty(surrogate.score.shape[1])
    for set_index, multipliers in enumerate(fixed.multipliers):
        combine_components(multipliers, surrogate.score, score)
        for a in range(fixed.set_offsets[set_index], fixed.set_offsets[set_index + 1]):
            gradient = dot(fixed.design[fixed.column[a]], score, len(score))
            move.linear_term[a] = gradient + dot(surrogate.gram[a], mean, len(mean))


@jitable
def _gather_block(move: SmoothnessMove, scale_index: int) -> _Block:
    scales, _, slab, values, included = move.model
    members, size = np.empty(len(slab.mean), dtype=np.int64), 0
    for a in range(len(members)):
        if scales.scale_index[a] == scale_index and included[slab.indicator_index[a]]:
            members[size], size = a, size + 1
    indices, value = np.empty((size, 3), dtype=np.int64), np.empty(size)
    curvature, precision = np.empty((size, size)), np.empty((size, size))
    positions = np.empty(size, dtype=np.int64)
    for a in range(size):
        j, set_index, column = scales.coefficient_indices[members[a]]
        indices[a, 0], indices[a, 1], indices[a, 2] = j, set_index, column
        value[a], positions[a] = (
            values[j, set_index, column],
            move.coefficient_index[set_index, column],
        )
    others, linear_term, gram = _gather_values(move), np.empty(size), move.surrogate.gram
    for position in positions:
        others[position] = 0.0
    for a in range(size):
        linear_term[a] = move.linear_term[positions[a]] - dot(gram[positions[a]], others, len(gram))
        for b in range(size):
            curvature[a, b] = gram[positions[a], positions[b]]
            precision[a, b] = slab.precision[members[a], members[b]]
    return _Block(indices, value, curvature, linear_term, precision)


@jitable
def _integrate_block(
    move: SmoothnessMove, block: _Block, index: int, log_factor: float
) -> tuple[float, Floats, float, Floats]:
    """Return the quadratic's log marginal of log τ, L, log|L| and L′m, at τ·exp(`log_factor`)."""
    matrix, mean, size = block.curvature.copy(), block.linear_term.copy(), len(block.value)
    for a in range(size):
        add_scaled(math.exp(-2.0 * log_factor), block.precision[a], matrix[a], size)
    factor, log_det = factorize(matrix, np.arange(size))
    solve_lower(factor, mean)
    log_prior = _compute_log_prior(move, block, index, np.zeros(size), log_factor)
    return log_prior - log_det + 0.5 * dot(mean, mean, size), factor, log_det, mean


@jitable
def _compute_log_prior(
    move: SmoothnessMove, block: _Block, index: int, value: Floats, log_factor: float
) -> float:
    """Return the log density of log τ and the coefficients `value`, up to a constant."""
    scales, square = move.model.scales, 0.0
    for a in range(len(value)):
        square += value[a] * dot(block.precision[a], value, len(value))
    total = compute_log_scale_prior(scales, index, scales.value[index] * math.exp(log_factor))
    return total - len(value) * log_factor - 0.5 * square * math.exp(-2.0 * log_factor)


@jitable
def _add_change(move: SmoothnessMove, block: _Block, old: Floats, new: Floats) -> None:
    change = move.rows.buffers.change
    for a, (j, set_index, column) in enumerate(block.indices):
        for k in range(len(change)):
            change[k, column] += move.model.prior.sharing_matrix[j, k, set_index] * (
                new[a] - old[a]
            )
