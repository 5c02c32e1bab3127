"""The log-likelihood of a Markov mixture with logit transitions, and its gradient.

The states are summed out; see `model/mixing/logit_markov.py`. By Fisher's identity the gradient is
the expectation of the complete-data score under the smoothed probabilities of the histories.

The predictors are the family's parameters, any autoregression, and the transitions. The rows are in
the order of their steps.
"""

from typing import NamedTuple

import numpy as np

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.kernels.hmm.filtering import (
    CONTINUES,
    MIN_PROBABILITY,
    compute_stationary_distribution,
)
from pymc_smoothmix.kernels.hmm.smoothing import differentiate_filter
from pymc_smoothmix.kernels.jit.decorators import jitable
from pymc_smoothmix.kernels.jit.native import Pointer, native
from pymc_smoothmix.kernels.likelihood.joint import expand_coefficients
from pymc_smoothmix.kernels.likelihood.mixture import (
    KernelData,
    compute_linear_predictor,
    get_response_index,
)
from pymc_smoothmix.kernels.linalg.tiles import (
    FIRST_INPUT,
    SCORE,
    TILE_SIZE,
    VALUE,
    add_dot_products,
    add_linear_combination,
    add_scaled,
    call_family_kernel,
    copy,
    dot,
    exponentiate_relative_to_max,
    fill,
    softmax,
)


class MarkovLikelihood(NamedTuple):
    """The likelihood as a function of a flat vector of all coefficients, with its work arrays."""

    data: KernelData
    address: int  # of the family's gradient kernel
    sharing_matrix: Floats  # (predictor, state or pair of states, set)
    coefficient_indices: Ints  # (coefficient, [predictor, set, column])
    column_counts: Ints  # (predictor,)
    lagged_design: Floats  # (lag, column of the first predictor, row)
    history_states: Ints  # (history, 1 + lag)
    row_steps: Ints  # (row,)
    series_start: Ints  # (step,)
    initial: Floats  # (state,): the free initial distribution; empty if it is stationary
    log_state_weights: Floats  # (state, row): 0, except to impose allocations in the mode search
    scores: Floats  # (parameter, history, row)
    deviations: Floats  # (lag, state, row): y − μ at that lag
    emission: Floats  # (history, step): 1 at a step without a row
    initial_posterior: Floats  # (series, state): an output, the distribution of the earliest state


@native
def compute_markov_likelihood(
    pointer: Pointer[tuple[MarkovLikelihood, Floats, Floats]], requested_count: int
) -> float:
    """A function of a `BufferedLikelihood`, which always computes the whole gradient."""
    model, value, gradient = pointer[0]
    coefficients = expand_coefficients(
        model.sharing_matrix, model.coefficient_indices, value, int(model.column_counts.max())
    )
    log_scale = _compute_emissions(model, coefficients)
    transition = _compute_transitions(model, coefficients[-1])
    log_likelihood, smoothed, counts, _ = differentiate_filter(
        model.emission, model.series_start, transition, _compute_initial(model, transition)
    )
    _add_initial_gradient(model, transition, smoothed, counts)
    expanded_gradient = np.zeros(coefficients.shape)
    _add_emission_gradient(model, coefficients, smoothed, expanded_gradient)
    _add_transition_gradient(model, transition, counts, expanded_gradient[-1])
    for index in range(len(value)):
        j, set_index, column = model.coefficient_indices[index]
        gradient[index] = 0.0
        for k in range(coefficients.shape[1]):
            multiplier = model.sharing_matrix[j, k, set_index]
            gradient[index] += multiplier * expanded_gradient[j, k, column]
    return log_scale + log_likelihood


@jitable
def _compute_emissions(model: MarkovLikelihood, coefficients: Floats) -> float:
    """Fill `emission`, `scores` and `deviations`, and return the log of the emissions' scale."""
    data, (parameter_count, history_count, row_count) = model.data, model.scores.shape
    order, state_count, _ = model.deviations.shape
    tile = np.empty((FIRST_INPUT + parameter_count + data.response.shape[1], TILE_SIZE))
    logs, densities = np.empty((history_count + 1, TILE_SIZE)), np.empty((history_count, TILE_SIZE))
    location, stride, log_scale = np.empty(TILE_SIZE), history_count // state_count, 0.0
    for start in range(0, row_count, TILE_SIZE):
        count = min(TILE_SIZE, row_count - start)
        for lag in range(order):
            for k in range(state_count):
                deviation = model.deviations[lag, k, start:]
                fill(0.0, location, count)
                beta = coefficients[0, k, : model.column_counts[0]]
                add_linear_combination(beta, model.lagged_design[lag], start, location, count)
                copy(data.design[data.first_column[-2] + 1 + lag, start:], deviation, count)
                add_scaled(-1.0, location, deviation, count)
        for k in range(state_count):
            for j in range(parameter_count):
                eta = tile[FIRST_INPUT + j] if j else location
                compute_linear_predictor(data, j, k, coefficients[j, k], start, eta, count)
            for field, values in enumerate(data.response[get_response_index(data, k)]):
                copy(values[start:], tile[FIRST_INPUT + parameter_count + field], count)
            for h in range(k * stride, (k + 1) * stride):
                copy(location, tile[FIRST_INPUT], count)
                for lag in range(order):
                    deviation = model.deviations[lag, model.history_states[h, 1 + lag], start:]
                    add_scaled(coefficients[-2, k, 1 + lag], deviation, tile[FIRST_INPUT], count)
                call_family_kernel(model.address, tile, count)
                copy(tile[VALUE], logs[h], count)
                add_scaled(1.0, model.log_state_weights[k, start:], logs[h], count)
                for j in range(parameter_count):
                    copy(tile[SCORE + j], model.scores[j, h, start:], count)
        log_scale += exponentiate_relative_to_max(logs, densities, 0, count)
        for h in range(history_count):
            if row_count == len(model.series_start):
                copy(densities[h], model.emission[h, start:], count)
            else:
                for i in range(count):
                    model.emission[h, model.row_steps[start + i]] = densities[h, i]
    return log_scale


@jitable
def _compute_transitions(model: MarkovLikelihood, coefficients: Floats) -> Floats:
    """Return the matrices (step or 1, state, next state). With covariates each step has a row."""
    state_count, predictor = model.deviations.shape[1], len(model.column_counts) - 1
    step_count = len(model.row_steps) if model.column_counts[-1] > 1 else 1
    transition = np.empty((step_count, state_count, state_count))
    logits = np.empty((state_count + 2, TILE_SIZE))
    for start in range(0, step_count, TILE_SIZE):
        count = min(TILE_SIZE, step_count - start)
        for i in range(state_count):
            for j in range(state_count):
                gamma = coefficients[i * state_count + j]
                compute_linear_predictor(model.data, predictor, 0, gamma, start, logits[j], count)
            softmax(logits[:-2], logits[-2], logits[-1], count)
            for t in range(count):
                for j in range(state_count):
                    transition[start + t, i, j] = logits[j, t]
    return transition


@jitable
def _compute_initial(model: MarkovLikelihood, transition: Floats) -> Floats:
    """Return the distribution (series, history) at the first step of each series."""
    initial = np.empty((len(model.initial_posterior), len(model.history_states)))
    for t, series in enumerate(model.series_start):
        if series != CONTINUES:
            matrix = transition[min(t, len(transition) - 1)]
            earliest = (
                model.initial if len(model.initial) else compute_stationary_distribution(matrix)
            )
            for h, states in enumerate(model.history_states):
                initial[series, h] = earliest[states[-1]]
                for lag in range(1, len(states)):
                    initial[series, h] *= matrix[states[lag], states[lag - 1]]
    return initial


@jitable
def _add_initial_gradient(
    model: MarkovLikelihood, transition: Floats, smoothed: Floats, gradient: Floats
) -> None:
    """Add to the `gradient` in `transition` what passes through `_compute_initial`."""
    for t, series in enumerate(model.series_start):
        if series == CONTINUES:
            continue
        step, posterior = min(t, len(transition) - 1), model.initial_posterior[series]
        fill(0.0, posterior, len(posterior))
        for h, states in enumerate(model.history_states):
            posterior[states[-1]] += smoothed[h, t]
            for lag in range(1, len(states)):
                i, j = states[lag], states[lag - 1]
                probability = max(transition[step, i, j], MIN_PROBABILITY)
                gradient[step, i, j] += smoothed[h, t] / probability
        if not len(model.initial):
            _add_stationary_gradient(transition[step], posterior, gradient[step])


@jitable
def _add_stationary_gradient(transition: Floats, weights: Floats, gradient: Floats) -> None:
    """Add the gradient π_i·v_j of Σ weights·log π(P), where (I − P)·v = weights/π − 1 and v_0 = 0.

    Without state 0, I − P is diagonally dominant, so the elimination needs no pivoting.
    """
    stationary, size = compute_stationary_distribution(transition), len(transition)
    system = np.zeros((size, size + 1))
    for i in range(1, size):
        for j in range(size):
            if j != i:
                system[i, j] = -transition[i, j]
                system[i, i] += max(transition[i, j], MIN_PROBABILITY)
        system[i, size] = weights[i] / stationary[i] - 1
    for pivot in range(1, size):
        for i in range(1, size):
            if i != pivot:
                add_scaled(
                    -system[i, pivot] / system[pivot, pivot], system[pivot], system[i], size + 1
                )
    for j in range(1, size):
        for i in range(size):
            gradient[i, j] += stationary[i] * system[j, size] / system[j, j]


@jitable
def _add_emission_gradient(
    model: MarkovLikelihood, coefficients: Floats, smoothed: Floats, gradient: Floats
) -> None:
    """Add to `gradient` (predictor, state, column) the expected scores of the emissions."""
    data, (parameter_count, history_count, row_count) = model.data, model.scores.shape
    order, state_count, _ = model.deviations.shape
    # Summed over the histories of one current state: in all, and by the state at each lag.
    totals = np.empty((parameter_count, TILE_SIZE))
    lag_totals, stride = np.empty((order, state_count, TILE_SIZE)), history_count // state_count
    probability, weighted = np.empty(TILE_SIZE), np.empty(TILE_SIZE)
    for start in range(0, row_count, TILE_SIZE):
        count = min(TILE_SIZE, row_count - start)
        for k in range(state_count):
            totals.fill(0.0)
            lag_totals.fill(0.0)
            for h in range(k * stride, (k + 1) * stride):
                if row_count == len(model.series_start):
                    copy(smoothed[h, start:], probability, count)
                else:
                    for i in range(count):
                        probability[i] = smoothed[h, model.row_steps[start + i]]
                for j in range(parameter_count - 1, -1, -1):
                    score = model.scores[j, h, start:]
                    for i in range(count):
                        # A history of probability 0 may have an infinite score.
                        weighted[i] = probability[i] * score[i] if probability[i] > 0.0 else 0.0
                    add_scaled(1.0, weighted, totals[j], count)
                for lag in range(order):
                    earlier = model.history_states[h, 1 + lag]
                    add_scaled(1.0, weighted, lag_totals[lag, earlier], count)
            for j in range(parameter_count):
                out = gradient[j, k, : model.column_counts[j]]
                add_dot_products(data.design[data.first_column[j] :], start, totals[j], out, count)
            for lag in range(order):
                for earlier in range(state_count):
                    total, deviation = lag_totals[lag, earlier], model.deviations[lag, earlier]
                    gradient[-2, k, 1 + lag] += dot(total, deviation[start:], count)
                    for column in range(model.column_counts[0]):
                        product = dot(total, model.lagged_design[lag, column, start:], count)
                        gradient[0, earlier, column] -= coefficients[-2, k, 1 + lag] * product


@jitable
def _add_transition_gradient(
    model: MarkovLikelihood, transition: Floats, transition_gradient: Floats, gradient: Floats
) -> None:
    """Apply the chain rule through the softmax, and add to `gradient` (pair of states, column)."""
    step_count, state_count, _ = transition.shape
    design, scores = (
        model.data.design[model.data.first_column[-1] :],
        np.empty((state_count, step_count)),
    )
    for i in range(state_count):
        for t in range(step_count):
            mean = 0.0
            for j in range(state_count):
                mean += transition[t, i, j] * transition_gradient[t, i, j]
            for j in range(state_count):
                scores[j, t] = transition[t, i, j] * (transition_gradient[t, i, j] - mean)
        for j in range(state_count):
            out = gradient[i * state_count + j, : model.column_counts[-1]]
            add_dot_products(design, 0, scores[j], out, step_count)
