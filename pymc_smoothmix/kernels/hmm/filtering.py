"""Filtering and path sampling for a hidden Markov chain, given emission densities.

A *history* is the state at a step, followed by any earlier states on which y depends. Histories are
numbered in lexicographic order, so with K states and R histories for each, h has the state h // R,
and a move to state j leads to j·R + h // K. Usually R is 1.

`emission` (history, step) holds p(y_t | h), scaled at each step so that its maximum is near 1. It
is 1 at a step without an observation. `transition` (step or 1, state, next state) holds the matrix
that leads into each step. At the first step of a series, `series_start` (step,) is the index of the
row of `initial` (start, history) that holds the distribution there. At all others it is CONTINUES.
"""

import math

import numpy as np

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.kernels.jit.decorators import (
    jit_cached,
    jit_force_inline,
    jitable,
)
from pymc_smoothmix.kernels.random.discrete import select_category

CONTINUES = -1

MIN_PROBABILITY = 1e-100
"""The lower limit of state probabilities, which prevents underflow of the filter at an outlier."""


@jitable
def compute_stationary_distribution(transition: Floats) -> Floats:
    """Return the distribution π with π′P = π′.

    The elimination algorithm of Grassmann, Taksar and Heyman has no subtractions, and therefore no
    cancellation.
    """
    state_count, reduced = len(transition), clip_probabilities(transition)
    for last in range(state_count - 1, 0, -1):
        exit_probability = 0.0
        for j in range(last):
            exit_probability += reduced[last, j]
        for i in range(last):
            reduced[i, last] /= exit_probability
            for j in range(last):
                reduced[i, j] += reduced[i, last] * reduced[last, j]
    stationary, total = np.ones(state_count), 1.0
    for j in range(1, state_count):
        stationary[j] = 0.0
        for i in range(j):
            stationary[j] += stationary[i] * reduced[i, j]
        total += stationary[j]
    for j in range(state_count):
        stationary[j] /= total
    return stationary


@jit_cached
def compute_stationary_distributions(transitions: Floats) -> Floats:
    """Return π (matrix, state) for each of `transitions`."""
    result = np.empty(transitions.shape[:2])
    for index, transition in enumerate(transitions):
        for state, probability in enumerate(compute_stationary_distribution(transition)):
            result[index, state] = probability
    return result


@jitable
def clip_probabilities(probabilities: Floats) -> Floats:
    """Return a copy of the matrix `probabilities`, with entries of at least MIN_PROBABILITY."""
    out = np.empty(probabilities.shape)
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = max(probabilities[i, j], MIN_PROBABILITY)
    return out


@jitable
def clip_transitions(transition: Floats) -> Floats:
    return clip_probabilities(transition.reshape(len(transition), -1)).reshape(transition.shape)


@jitable
def filter_forward(
    emission: Floats, series_start: Ints, transition: Floats, initial: Floats, predicted: Floats
) -> float:
    """Run the forward filter, and return log p(y). `transition` must already be clipped.

    `predicted` (step + 1, history) receives p(h_t | y_1, …, y_{t−1}), up to a factor for each step.
    """
    arguments = emission, series_start, transition, clip_probabilities(initial), predicted
    state_count = transition.shape[1]
    # Constant counts let the compiler unroll the loops over states.
    if len(emission) == 2:
        return _filter_forward(2, 1, *arguments)
    if len(emission) == 3:
        return _filter_forward(3, 1, *arguments)
    if state_count == 2:
        return _filter_forward(2, max(len(emission) // 2, 2), *arguments)
    return _filter_forward(state_count, len(emission) // state_count, *arguments)


@jit_force_inline
def _filter_forward(
    state_count: int,
    stride: int,
    emission: Floats,
    series_start: Ints,
    transition: Floats,
    initial: Floats,
    predicted: Floats,
) -> float:
    log_likelihood, mass = 0.0, 1.0
    for t in range(len(series_start)):
        if series_start[t] != CONTINUES:
            log_likelihood += math.log(mass)
            for h in range(state_count * stride):
                predicted[t, h] = initial[series_start[t], h]
        mass, step = 0.0, min(t + 1, len(transition) - 1)
        if stride == 1:
            for j in range(state_count):
                total = 0.0
                for i in range(state_count):
                    total += predicted[t, i] * (emission[i, t] * transition[step, i, j])
                predicted[t + 1, j] = total
                mass += total
        else:  # Sum the oldest state out first.
            size = stride // state_count
            for i in range(state_count):
                for remainder in range(i * size, (i + 1) * size):
                    total = 0.0
                    for oldest in range(state_count):
                        # An unsigned index needs no test for negative values.
                        source = np.uint64(remainder * state_count + oldest)
                        total += predicted[t, source] * emission[source, t]
                    for j in range(state_count):
                        successor = np.uint64(j * stride + remainder)
                        predicted[t + 1, successor] = total * transition[step, i, j]
                    mass += total
        if not 1e-50 < mass < 1e50:
            for h in range(state_count * stride):
                predicted[t + 1, h] /= mass
            log_likelihood, mass = log_likelihood + math.log(mass), 1.0
    return log_likelihood + math.log(mass)


@jitable
def sample_backward(
    rng: np.random.Generator,
    emission: Floats,
    series_start: Ints,
    transition: Floats,
    predicted: Floats,
    path: Ints,
) -> None:
    """Draw `path` (step,) given all y, from the output of `filter_forward` (Chib, 1996).

    The histories must be single states, with one matrix `transition` (state, next state).
    """
    state_count = len(transition)
    # The last row applies at the end of a series.
    reverse_transition = np.ones((state_count + 1, state_count))
    for i in range(state_count):
        for j in range(state_count):
            reverse_transition[j, i] = max(transition[i, j], MIN_PROBABILITY)
    if state_count == 2:
        _sample_backward(2, rng, emission, series_start, reverse_transition, predicted, path)
    elif state_count == 3:
        _sample_backward(3, rng, emission, series_start, reverse_transition, predicted, path)
    else:
        _sample_backward(
            state_count, rng, emission, series_start, reverse_transition, predicted, path
        )


@jit_force_inline
def _sample_backward(
    state_count: int,
    rng: np.random.Generator,
    emission: Floats,
    series_start: Ints,
    reverse_transition: Floats,
    predicted: Floats,
    path: Ints,
) -> None:
    """Sample the path with one uniform variate for the duration of each sojourn.

    A sojourn ends when its survival probability falls below that variate.
    """
    state, survival, uniform = state_count, 0.0, 0.0
    for t in range(len(series_start) - 1, -1, -1):
        total = 0.0
        for i in range(state_count):
            total += predicted[t, i] * emission[i, t] * reverse_transition[state, i]
        if state < state_count:
            survival *= (
                predicted[t, state] * emission[state, t] * reverse_transition[state, state] / total
            )
        if state == state_count or survival <= uniform:
            state = _draw_other_state(
                rng, emission[:, t], predicted[t], reverse_transition[state], state
            )
            survival, uniform = 1.0, rng.random()
        path[t] = state
        if series_start[t] != CONTINUES:
            state = state_count


@jit_force_inline
def _draw_other_state(
    rng: np.random.Generator,
    emission: Floats,
    predicted: Floats,
    reverse_transition: Floats,
    excluded_state: int,
) -> int:
    """Draw a state other than `excluded_state`, with probability ∝ the product of the vectors."""
    total = 0.0
    for i in range(len(reverse_transition)):
        total += predicted[i] * emission[i] * reverse_transition[i] if i != excluded_state else 0.0
    remaining, chosen = total * rng.random(), excluded_state
    for i in range(len(reverse_transition)):
        weight = predicted[i] * emission[i] * reverse_transition[i] if i != excluded_state else 0.0
        if weight > 0.0 and remaining >= 0.0:
            remaining, chosen = remaining - weight, i
    return min(chosen, len(reverse_transition) - 1)


@jit_cached
def simulate_path(
    uniforms: Floats, series_start: Ints, transition: Floats, initial: Floats
) -> Ints:
    """Return histories (step,) from the prior, by inverting the CDF at each of `uniforms`."""
    path, state_count = np.zeros(len(series_start), dtype=np.int64), transition.shape[1]
    stride = initial.shape[1] // state_count
    for t, start in enumerate(series_start):
        if start == CONTINUES:
            probabilities = transition[min(t, len(transition) - 1), path[t - 1] // stride]
            state = select_category(uniforms[t], probabilities)
            path[t] = state * stride + path[t - 1] // state_count
        else:
            path[t] = select_category(uniforms[t], initial[start])
    return path
