"""The rows' log-likelihood as a function of one group-level term's effects.

The term's moves run between `detach_term` and `attach_term`. Meanwhile the offsets and the linear
predictors of the `ExpertState` exclude the term.
"""

from typing import NamedTuple

import numpy as np

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.kernels.chain import OPTIMIZE
from pymc_smoothmix.kernels.jit.decorators import jit_force_inline
from pymc_smoothmix.kernels.jit.native import BoundFunction, Pointer, native
from pymc_smoothmix.kernels.likelihood.block import write_fixed_terms
from pymc_smoothmix.kernels.likelihood.mixture import (
    count_tile_fields,
    is_probit,
    load_inputs,
    update_eta,
)
from pymc_smoothmix.kernels.likelihood.probit import (
    allocate_probit_workspace,
    fill_probit_log_weights,
)
from pymc_smoothmix.kernels.linalg.tiles import (
    EXPECTED_INFORMATION,
    FIRST_INPUT,
    SCORE,
    TILE_SIZE,
    VALUE,
    add_linear_combination,
    add_product,
    add_scaled,
    call_family_kernel,
    copy,
    dot,
    fill,
    log_sum_exp,
    multiply,
)
from pymc_smoothmix.kernels.moves.block_sweep import Experts, refresh_predictors
from pymc_smoothmix.kernels.multilevel.term import GroupTerm, add_effects, compute_effects

# The argument of `evaluate_rows`.
TOTAL_ONLY, WITH_DERIVATIVES = 0, 1


class RowBuffers(NamedTuple):
    """The inputs of `evaluate_rows`, and its outputs under WITH_DERIVATIVES."""

    effects: Floats  # (set × effect, level): u
    change: Floats  # (component, column): added to the fixed effects; zero between moves
    log_likelihood: Floats  # (row,): up to a constant
    score: Floats  # (component, row)
    information: Floats  # (component, row): a in `term.py`, which is never negative


class RowLikelihood(NamedTuple):
    function: BoundFunction  # `evaluate_rows`
    buffers: RowBuffers


@native
def detach_term(pointer: Pointer[tuple[Experts, GroupTerm, bool]], phase: int) -> float:
    """Remove the term from its predictor. Under OPTIMIZE the allocations are not summed out."""
    experts, term, is_summed_out = pointer[0]
    data, _, kernels, state, _ = experts
    refresh_predictors(experts)
    effects, component_count = compute_effects(term), len(state.is_stale)
    for k in range(component_count if component_count > 1 else 0):
        write_fixed_terms(
            kernels, data, state, term.predictor, k, is_summed_out and phase != OPTIMIZE
        )
    for k in range(component_count if term.included[0] else 0):
        add_effects(term, -1.0, effects, k, 0, data.offset[term.predictor, k])
        add_effects(term, -1.0, effects, k, 0, state.eta[term.predictor, k])
    return np.nan


@native
def attach_term(pointer: Pointer[tuple[Experts, GroupTerm]], phase: int) -> float:
    """Add the term's current effects to the offsets, and recompute the linear predictors."""
    (data, prior, _, state, _), term = pointer[0]
    effects = compute_effects(term)
    for k in range(len(state.is_stale)):
        add_effects(term, 1.0, effects, k, 0, data.offset[term.predictor, k])
        update_eta(data, prior, state, term.predictor, k)
    return np.nan


@native
def evaluate_rows(pointer: Pointer[tuple[Experts, GroupTerm, RowBuffers]], outputs: int) -> float:
    """Return the log-likelihood at `RowBuffers.effects`, up to a constant."""
    (data, _, kernels, state, _), term, buffers = pointer[0]
    (component_count, row_count), j = state.log_density.shape, term.predictor
    tiles = np.empty((component_count, count_tile_fields(data, state), TILE_SIZE))
    log_terms, gate = np.empty((component_count, TILE_SIZE)), np.empty((component_count, TILE_SIZE))
    log_density, scratch = np.empty(TILE_SIZE), np.empty((2, TILE_SIZE))
    jacobian = np.empty((component_count, component_count, TILE_SIZE * is_probit(data)))
    workspace = allocate_probit_workspace(data.quadrature, component_count)
    weights, total = data.gate_weight if term.is_gate else data.weight, 0.0
    for start in range(0, row_count, TILE_SIZE):
        rows, count = state.all_rows[start : start + TILE_SIZE], min(TILE_SIZE, row_count - start)
        for k in range(component_count):
            eta = gate[k, :count] if term.is_gate else tiles[k, FIRST_INPUT + j, :count]
            if term.is_gate:
                copy(state.eta[j, k, start:], eta, count)
            else:
                load_inputs(data, state, k, rows, tiles[k])
            add_effects(term, 1.0, buffers.effects, k, start, eta)
            design = data.design[data.first_column[j] :]
            add_linear_combination(buffers.change[k], design, start, eta, count)
            if not term.is_gate:
                call_family_kernel(kernels.varying[j], tiles[k], count)
            copy(eta if term.is_gate else tiles[k, VALUE], log_terms[k], count)
        if term.is_gate and is_probit(data):
            fill_probit_log_weights(data.quadrature, gate, log_terms, jacobian, workspace, count)
        if component_count == 1:
            copy(log_terms[0], log_density, count)
            fill(1.0, log_terms[0], count)
        else:
            for k in range(component_count):
                add_scaled(1.0, state.scratch[k, start:], log_terms[k], count)
            log_sum_exp(log_terms, log_density, scratch[0], count)
        if term.is_gate and not is_probit(data):
            log_sum_exp(gate, scratch[1], scratch[0], count)
            add_scaled(-1.0, scratch[1], log_density, count)
        weight = weights[start : start + count]
        total += dot(log_density, weight, count)
        if outputs == WITH_DERIVATIVES:
            multiply(log_density, weight, buffers.log_likelihood[start:], count)
            if term.is_gate:
                _write_gate_derivatives(buffers, start, weight, log_terms, gate, jacobian)
            else:
                _write_expert_derivatives(buffers, start, weight, log_terms, tiles)
    return total


@jit_force_inline
def _write_expert_derivatives(
    buffers: RowBuffers, start: int, weight: Floats, responsibility: Floats, tiles: Floats
) -> None:
    """The information is r² times the family's, as a mixture's is below the complete data's."""
    for k in range(len(tiles)):
        score, information = buffers.score[k, start:], buffers.information[k, start:]
        for i in range(len(weight)):
            # A component with zero responsibility for a row may have infinite derivatives there.
            r, g, w = responsibility[k, i], tiles[k, SCORE, i], tiles[k, EXPECTED_INFORMATION, i]
            score[i] = weight[i] * r * g if r > 0.0 else 0.0
            information[i] = weight[i] * r * r * w if weight[i] * r > 0.0 else 0.0


@jit_force_inline
def _write_gate_derivatives(
    buffers: RowBuffers,
    start: int,
    weight: Floats,
    responsibility: Floats,
    probability: Floats,
    probit_jacobian: Floats,
) -> None:
    """The information is the squared score, scaled so that it is exact for two components."""
    component_count, count = len(responsibility), len(weight)
    for k in range(component_count):
        score, information = buffers.score[k, start:], buffers.information[k, start:]
        fill(0.0, score, count)
        if probit_jacobian.shape[2]:
            for other in range(component_count):
                add_product(1.0, responsibility[other], probit_jacobian[other, k], score, count)
        else:
            add_scaled(1.0, responsibility[k], score, count)
            add_scaled(-1.0, probability[k], score, count)
        factor = component_count / (component_count - 1)
        for i in range(count):
            information[i] = factor * max(weight[i], 0.0) * score[i] * score[i]
            score[i] *= weight[i]
