"""The Gibbs sampler of Geweke's mixtures: the allocations, then the parameters given them.

The mixing distribution is a Markov chain with transition matrix P, constant weights R within each
state, or both; or it is a probit gate. In the compound model the means are restricted to π′φ = 0
and r_i′ψ_i = 0 by

    φ = C(π)·φ̃,    ψ_i = C(r_i)·ψ̃_i,

where C(p) is an orthonormal complement of p. The means then depend on P and R, so their rows are
accepted by the likelihood with the coefficients integrated out, and the coefficients are drawn
next.
"""

import math
from typing import NamedTuple

import numpy as np

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.kernels.conjugate.regression import (
    ConjugateRegression,
    accumulate_gram_matrices,
    compute_component_precision,
    compute_log_evidence,
    compute_residual_weights,
    draw_coefficients,
    draw_precisions,
    redistribute_precisions,
)
from pymc_smoothmix.kernels.conjugate.selection import update_indicators
from pymc_smoothmix.kernels.hmm.filtering import compute_stationary_distribution
from pymc_smoothmix.kernels.hmm.markov_chain import (
    HiddenMarkovChain,
    compute_log_initial_probability,
    draw_state_path,
    draw_transition,
    update_probability_rows,
)
from pymc_smoothmix.kernels.jit.decorators import jit_no_alloc, jitable
from pymc_smoothmix.kernels.jit.native import Pointer, native
from pymc_smoothmix.kernels.linalg.tiles import (
    TILE_SIZE,
    add_linear_combination,
    add_scaled,
    copy,
    dot,
    exponentiate_relative_to_max,
    fill,
)
from pymc_smoothmix.kernels.random.discrete import select_category

# Elements of `ConjugateMixture.acceptance`.
TRANSITION_ROWS, WEIGHT_ROWS = 0, 1


class ConjugateMixture(NamedTuple):
    rng: np.random.Generator
    rows: Floats  # (time, column + 1): the design, then y; zeros at a time without y
    columns: Floats  # the transpose
    regression: ConjugateRegression
    markov_chain: HiddenMarkovChain
    concentration: Floats  # (state, component within it): of the prior of R
    weight: Floats  # R
    log_gate: Floats  # (component, time): replaces log R, unless it is empty
    has_zero_mean_offsets: bool
    joint_density: Floats  # (component, time): weight times density, relative to the maximum
    allocation: Ints  # (time,)
    log_likelihood: Floats  # (1,): with the allocations summed out, when they were last drawn
    acceptance: Floats  # (2,): the fractions of the rows of P and of R that were accepted


@native
def update_conjugate_allocations(pointer: Pointer[ConjugateMixture], phase: int) -> float:
    """Draw the states by forward filtering and backward sampling, then the components."""
    mixture = pointer[0]
    markov_chain, density = mixture.markov_chain, mixture.joint_density
    size, time_count = mixture.weight.shape[1], len(markov_chain.path)
    if mixture.has_zero_mean_offsets:
        write_restriction(mixture)
    log_scale = _write_joint_density(mixture)
    for k in range(len(density) if size > 1 else 0):
        if k % size == 0:
            copy(density[k], markov_chain.emission[k // size], time_count)
        else:
            add_scaled(1.0, density[k], markov_chain.emission[k // size], time_count)
    mixture.log_likelihood[0] = log_scale + draw_state_path(mixture.rng, markov_chain)
    if size > 1:
        _draw_components(mixture)
    return np.nan


@jit_no_alloc
def _draw_components(mixture: ConjugateMixture) -> None:
    size, markov_chain = mixture.weight.shape[1], mixture.markov_chain
    for t, state in enumerate(markov_chain.path):
        level, first = mixture.rng.random() * markov_chain.emission[state, t], state * size
        weights = mixture.joint_density[first : first + size, t]
        mixture.allocation[t] = first + select_category(level, weights)


@jitable
def _write_joint_density(mixture: ConjugateMixture) -> float:
    """Fill `mixture.joint_density`, and return the sum over time of the log of the maximum."""
    component_count, time_count = mixture.joint_density.shape
    residual_weights = np.empty((component_count, len(mixture.columns)))
    log_normalizers, log_weights = np.empty(component_count), np.empty(component_count)
    for k in range(component_count):
        precision = compute_component_precision(mixture.regression, k)
        weights = compute_residual_weights(mixture.regression, k)
        for column in range(len(weights)):
            residual_weights[k, column] = weights[column] * math.sqrt(0.5 * precision)
        log_normalizers[k] = 0.5 * math.log(precision / (2 * math.pi))
        log_weights[k] = math.log(mixture.weight[divmod(k, mixture.weight.shape[1])])
    logs, total = np.empty((component_count + 1, TILE_SIZE)), 0.0
    for start in range(0, time_count, TILE_SIZE):
        count = min(TILE_SIZE, time_count - start)
        for k in range(component_count):
            constants = log_normalizers[k], log_weights[k]
            _write_log_density(
                mixture.columns, residual_weights[k], constants, start, logs[k], count
            )
            if len(mixture.log_gate):
                add_scaled(1.0, mixture.log_gate[k, start:], logs[k], count)
        total += exponentiate_relative_to_max(logs, mixture.joint_density, start, count)
    return total


@jit_no_alloc
def _write_log_density(
    columns: Floats,
    residual_weights: Floats,
    constants: tuple[float, float],
    start: int,
    out: Floats,
    count: int,
) -> None:
    fill(0.0, out, count)
    add_linear_combination(residual_weights, columns, start, out, count)
    is_observed, (log_normalizer, log_weight) = columns[0, start:], constants
    for i in range(count):
        out[i] = log_weight + log_normalizer * is_observed[i] - out[i] * out[i]


@native
def update_conjugate_parameters(pointer: Pointer[ConjugateMixture], phase: int) -> float:
    """Draw all parameters but a gate's, given the allocations."""
    mixture = pointer[0]
    rng, regression, weight = mixture.rng, mixture.regression, mixture.weight
    state_count, size = weight.shape
    accumulate_gram_matrices(mixture.rows, mixture.allocation, regression.gram)
    if state_count > 1:
        mixture.acceptance[TRANSITION_ROWS] = draw_transition(
            rng, mixture.markov_chain, _compute_log_factor, mixture
        )
    if size > 1 and not len(mixture.log_gate):
        counts = np.empty((state_count, size))
        for k in range(state_count * size):
            counts[k // size, k % size] = regression.gram[k, 0, 0]
        mixture.acceptance[WEIGHT_ROWS] = update_probability_rows(
            rng, weight, mixture.concentration, counts, _compute_log_factor, mixture
        )
    if mixture.has_zero_mean_offsets:
        write_restriction(mixture)
    update_indicators(rng, regression.selection, compute_log_evidence, regression)
    draw_coefficients(rng, regression)
    draw_precisions(rng, regression)
    return np.nan


@native
def update_overall_precision(pointer: Pointer[ConjugateMixture], phase: int) -> float:
    """Update the precision h, which the likelihood does not identify and the joint moves fix."""
    redistribute_precisions(pointer[0].rng, pointer[0].regression)
    return np.nan


@jitable
def _compute_log_factor(mixture: ConjugateMixture) -> float:
    """Return the terms of the log conditional of P and R other than the Dirichlet's."""
    total = compute_log_initial_probability(mixture.markov_chain)
    if mixture.has_zero_mean_offsets:
        write_restriction(mixture)
        total += compute_log_evidence(mixture.regression)
    return total


@jitable
def write_restriction(mixture: ConjugateMixture) -> None:
    """Set the sharing matrix from P and R. Its columns are any φ̃ and then each ψ̃_i."""
    sharing_matrix = mixture.regression.sharing_matrix
    state_count, size = mixture.weight.shape
    first = sharing_matrix.shape[1] - state_count * (size - 1)
    if first > 0:
        stationary = compute_stationary_distribution(mixture.markov_chain.transition)
        _write_complement(stationary, sharing_matrix, 0, 0, size)
    for i in range(state_count):
        _write_complement(mixture.weight[i], sharing_matrix, i * size, first + i * (size - 1), 1)


@jit_no_alloc
def _write_complement(p: Floats, out: Floats, top: int, left: int, repeat_count: int) -> None:
    """Write C(p) to `out[top:, left:]`, each row `repeat_count` times.

    C(p) is I − 2uu′/u′u without its first column, where u = p/‖p‖ + e_1, so that u′u = 2u_1.
    """
    norm = math.sqrt(dot(p, p, len(p)))
    for a in range(len(p)):
        for b in range(1, len(p)):
            entry = (a == b) - (p[a] / norm + (a == 0)) * p[b] / (p[0] + norm)
            for row in range(top + a * repeat_count, top + (a + 1) * repeat_count):
                out[row, left + b - 1] = entry
