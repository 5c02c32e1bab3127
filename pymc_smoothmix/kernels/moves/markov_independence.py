"""An independence sampler (Tierney, 1994) for a Gaussian Markov mixture, with states summed out.

Given the states, a chain rarely moves between segmentations of the series. This move proposes all
parameters from a mixture of t distributions that was fitted to earlier draws. Its coordinates are
the cube roots of the probabilities of leaving each state and of the initial probabilities, the logs
of the precisions, and the coefficients; all are nearly normal. The states are sorted by precision
or by intercept, and get their labels back afterwards, which the exchangeable prior permits.
"""

import math
from typing import NamedTuple

import numpy as np

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.kernels.conjugate.regression import (
    NO_PRECISION,
    OVERALL_LEVEL,
    STATE_LEVEL,
    ConjugateRegression,
)
from pymc_smoothmix.kernels.hmm.markov_chain import HiddenMarkovChain
from pymc_smoothmix.kernels.jit.decorators import jit_no_alloc, jitable
from pymc_smoothmix.kernels.jit.native import BoundFunction, Pointer, call_native, native
from pymc_smoothmix.kernels.linalg.tiles import copy, dot
from pymc_smoothmix.kernels.random.discrete import accept_proposal, select_category

_DEGREES_OF_FREEDOM = 20.0
_PROPOSAL_COUNT = 4


class TMixture(NamedTuple):
    weights: Floats  # (cluster,)
    means: Floats  # (cluster, coordinate)
    factors: Floats  # (cluster, coordinate, coordinate): lower Cholesky factors of the scales
    inverse_factors: Floats
    log_normalizers: Floats  # (cluster,): log weight less log|factor|


class MarkovParameters(NamedTuple):
    regression: ConjugateRegression
    markov_chain: HiddenMarkovChain
    sort_keys: Floats  # (state,): a view of the precisions or of the intercepts


class MarkovIndependence(NamedTuple):
    rng: np.random.Generator
    parameters: MarkovParameters
    proposal: TMixture
    filter_states: BoundFunction  # sets `log_likelihood`
    log_likelihood: Floats  # (1,)


@native
def update_by_independence_proposal(pointer: Pointer[MarkovIndependence], phase: int) -> float:
    """Make a few proposals, and return the fraction accepted."""
    move = pointer[0]
    parameters, accepted_count = move.parameters, 0
    order = sort_states(parameters)
    current = to_coordinates(parameters, order)
    log_weight, saved = _compute_log_weight(move, current), _save_parameters(parameters)
    for _ in range(_PROPOSAL_COUNT):
        proposed = _draw_t_mixture(move.rng, move.proposal)
        if _set_coordinates(parameters, proposed, order):
            proposed_log_weight = _compute_log_weight(move, proposed)
            log_ratio = proposed_log_weight - log_weight
            if log_ratio < np.inf and accept_proposal(move.rng, log_ratio):
                log_weight, saved = proposed_log_weight, _save_parameters(parameters)
                accepted_count += 1
    for index, array in enumerate(_list_arrays(parameters)):
        copy(saved[index], array, len(array))
    return accepted_count / _PROPOSAL_COUNT


@jitable
def _list_arrays(parameters: MarkovParameters) -> tuple[Floats, ...]:
    regression, markov_chain, _ = parameters
    return (
        markov_chain.transition.ravel(),
        markov_chain.initial[0],
        regression.precision_rate,
        regression.precision,
        regression.state_precision,
        regression.coefficients,
    )


@jitable
def _save_parameters(parameters: MarkovParameters) -> list[Floats]:
    return [array.copy() for array in _list_arrays(parameters)]


@jitable
def sort_states(parameters: MarkovParameters) -> Ints:
    """Return the states in increasing order of their keys."""
    keys = parameters.sort_keys
    order = np.empty(len(keys), dtype=np.int64)
    for state in range(len(keys)):
        rank = 0
        for other in range(len(keys)):
            rank += keys[other] < keys[state] or (keys[other] == keys[state] and other < state)
        order[rank] = state
    return order


@jit_no_alloc
def _count_coordinates(parameters: MarkovParameters) -> tuple[int, int]:
    """Return the numbers of cube roots and of logs, which come first."""
    regression, markov_chain, keys = parameters
    row_count = len(keys) + (len(markov_chain.initial_concentration) > 0)
    return row_count * (len(keys) - 1), int(regression.prior.has_rate_hyperprior) + 1 + len(keys)


@jitable
def to_coordinates(parameters: MarkovParameters, order: Ints) -> Floats:
    regression, markov_chain, _ = parameters
    root_count, log_count = _count_coordinates(parameters)
    point = np.empty(root_count + log_count + len(regression.coefficients))
    for index in range(root_count):
        i, j = divmod(index, len(order) - 1)
        if i < len(order):
            point[index] = markov_chain.transition[order[i], order[j + (j >= i)]] ** (1 / 3)
        else:
            point[index] = markov_chain.initial[0, order[j + 1]] ** (1 / 3)
    first = root_count + log_count
    point[root_count] = math.log(regression.precision_rate[0])  # overwritten if it is fixed
    point[first - len(order) - 1] = math.log(regression.precision[0])
    for rank, state in enumerate(order):
        point[first - len(order) + rank] = math.log(regression.state_precision[state])
    for index in range(len(regression.coefficients)):
        point[first + index] = regression.coefficients[_locate(regression, order, index)]
    return point


@jit_no_alloc
def _locate(regression: ConjugateRegression, order: Ints, index: int) -> int:
    """Return the index in `regression.coefficients` of a coefficient of the sorted states."""
    common_count = len(regression.prior.common_columns)
    width = len(regression.prior.varying_columns)
    if index < common_count:
        return index
    rank, column = divmod(index - common_count, width)
    return common_count + order[rank] * width + column


@jitable
def _set_coordinates(parameters: MarkovParameters, point: Floats, order: Ints) -> bool:
    """Invert `to_coordinates`. Return whether the result is valid and sorted by `order`."""
    regression, markov_chain, keys = parameters
    (root_count, log_count), is_valid = _count_coordinates(parameters), True
    for i in range(root_count // (len(order) - 1)):
        row = markov_chain.transition[order[i]] if i < len(order) else markov_chain.initial[0]
        dependent = i if i < len(order) else 0
        row[order[dependent]] = 1.0
        for j in range(len(order) - 1):
            probability = point[i * (len(order) - 1) + j] ** 3
            row[order[j + (j >= dependent)]] = probability
            row[order[dependent]] -= probability
            is_valid &= probability > 0 and row[order[dependent]] > 0
    first = root_count + log_count
    if regression.prior.has_rate_hyperprior:
        regression.precision_rate[0] = math.exp(point[root_count])
    regression.precision[0] = math.exp(point[first - len(order) - 1])
    for rank, state in enumerate(order):
        regression.state_precision[state] = math.exp(point[first - len(order) + rank])
    for index in range(len(regression.coefficients)):
        regression.coefficients[_locate(regression, order, index)] = point[first + index]
    for rank in range(1, len(order)):
        is_valid &= keys[order[rank - 1]] < keys[order[rank]]
    return is_valid


@jitable
def _compute_log_weight(move: MarkovIndependence, point: Floats) -> float:
    """Return log(posterior/proposal) at the current parameters, whose coordinates are `point`."""
    call_native(move.filter_states, 0)
    log_prior = compute_log_prior(move.parameters) + _compute_log_jacobian(move.parameters, point)
    return move.log_likelihood[0] + log_prior - _compute_t_mixture_log_density(move.proposal, point)


@jitable
def _compute_log_jacobian(parameters: MarkovParameters, point: Floats) -> float:
    (root_count, log_count), total = _count_coordinates(parameters), 0.0
    for index in range(root_count + log_count):
        total += 2 * math.log(point[index]) if index < root_count else point[index]
    return total


@jitable
def compute_log_prior(parameters: MarkovParameters) -> float:
    """Return the log prior density of the untransformed parameters, up to a constant."""
    regression, markov_chain, keys = parameters
    prior, h, total = regression.prior, regression.precision[0], 0.0
    for i in range(len(keys)):
        for j in range(len(keys)):
            total += (markov_chain.concentration[i, j] - 1) * math.log(
                markov_chain.transition[i, j]
            )
    for i, concentration in enumerate(markov_chain.initial_concentration):
        total += (concentration - 1) * math.log(markov_chain.initial[0, i])
    (shape, rate), factor = prior.gamma_parameters[OVERALL_LEVEL], regression.precision_rate[0]
    total += shape * math.log(factor) + (shape - 1) * math.log(h) - rate * factor * h
    total -= 0.5 * (math.log(factor) + factor)  # constant unless the factor is learnt
    shape, rate = prior.gamma_parameters[STATE_LEVEL]
    for precision in regression.state_precision:
        total += (shape - 1) * math.log(precision) - rate * precision

    common_count, width = len(prior.common_columns), len(prior.varying_columns)
    deviations = regression.coefficients.copy()
    deviations[0] -= prior.intercept_mean
    total -= 0.5 * _compute_quadratic_form(prior.common_precision, deviations)
    for state in range(len(keys)):
        scale = prior.set_precision_factor[state]
        scale *= 1.0 if prior.set_state_index[state] == NO_PRECISION else h
        offsets = deviations[common_count + state * width :]
        square = _compute_quadratic_form(prior.varying_precision, offsets)
        total += 0.5 * (width * math.log(scale) - scale * square)
    return total


@jit_no_alloc
def _compute_quadratic_form(matrix: Floats, vector: Floats) -> float:
    total = 0.0
    for a in range(len(matrix)):
        total += vector[a] * dot(matrix[a], vector, len(matrix))
    return total


@jitable
def _draw_t_mixture(rng: np.random.Generator, mixture: TMixture) -> Floats:
    cluster, size = select_category(rng.random(), mixture.weights), mixture.means.shape[1]
    radius = math.sqrt(0.5 * _DEGREES_OF_FREEDOM / rng.standard_gamma(0.5 * _DEGREES_OF_FREEDOM))
    noise, point = np.empty(size), np.empty(size)
    for a in range(size):
        noise[a] = radius * rng.standard_normal()
        point[a] = mixture.means[cluster, a] + dot(mixture.factors[cluster, a], noise, a + 1)
    return point


@jitable
def _compute_t_mixture_log_density(mixture: TMixture, point: Floats) -> float:
    """Return the log density up to a constant."""
    total, deviation = -np.inf, np.empty(len(point))
    for cluster in range(len(mixture.weights)):
        distance = 0.0
        for a in range(len(point)):
            deviation[a] = point[a] - mixture.means[cluster, a]
            distance += dot(mixture.inverse_factors[cluster, a], deviation, a + 1) ** 2
        exponent = 0.5 * (_DEGREES_OF_FREEDOM + len(point))
        log_kernel = -exponent * math.log1p(distance / _DEGREES_OF_FREEDOM)
        total = np.logaddexp(total, mixture.log_normalizers[cluster] + log_kernel)
    return total
