"""Gibbs draws of the allocations, and of the transition matrix, for experts of any family."""

from typing import NamedTuple

import numpy as np

from pymc_smoothmix.array_types import Ints
from pymc_smoothmix.kernels.hmm.markov_chain import (
    HiddenMarkovChain,
    compute_log_initial_probability,
    draw_state_path,
    draw_transition,
)
from pymc_smoothmix.kernels.jit.native import Pointer, native
from pymc_smoothmix.kernels.likelihood.mixture import (
    draw_allocations,
    refresh_log_density,
    sort_rows_by_allocation,
)
from pymc_smoothmix.kernels.linalg.tiles import TILE_SIZE, copy, exponentiate_relative_to_max
from pymc_smoothmix.kernels.moves.block_sweep import Experts, refresh_predictors


@native
def update_allocations(pointer: Pointer[tuple[np.random.Generator, Experts]], phase: int) -> float:
    """Draw the component of each row, or of each group of a panel."""
    rng, experts = pointer[0]
    refresh_predictors(experts)
    draw_allocations(rng, experts.family_kernels, experts.data, experts.state)
    return np.nan


class StatePath(NamedTuple):
    rng: np.random.Generator
    experts: Experts
    markov_chain: HiddenMarkovChain
    time_index: Ints  # (row,)
    log_likelihood: np.ndarray  # (1,): the output, with the states summed out, up to a constant


@native
def update_state_path(pointer: Pointer[StatePath], phase: int) -> float:
    """Draw the hidden states by forward filtering and backward sampling (Chib, 1996)."""
    rng, experts, markov_chain, time_index, log_likelihood = pointer[0]
    state = experts.state
    state_count, row_count = state.log_density.shape
    refresh_predictors(experts)
    for k in range(state_count):
        refresh_log_density(experts.family_kernels, experts.data, state, k)
    logs, densities = np.empty((state_count + 1, TILE_SIZE)), np.empty((state_count, TILE_SIZE))
    log_scale = 0.0
    for start in range(0, row_count, TILE_SIZE):
        count = min(TILE_SIZE, row_count - start)
        for k in range(state_count):
            copy(state.log_density[k, start:], logs[k], count)
        log_scale += exponentiate_relative_to_max(logs, densities, 0, count)
        for k in range(state_count):
            for i in range(count):
                markov_chain.emission[k, time_index[start + i]] = densities[k, i]
    log_likelihood[0] = log_scale + draw_state_path(rng, markov_chain)
    allocation = np.empty(row_count, dtype=np.int64)
    for row in range(row_count):
        allocation[row] = markov_chain.path[time_index[row]]
    sort_rows_by_allocation(allocation, state)
    return np.nan


@native
def update_transition(
    pointer: Pointer[tuple[np.random.Generator, HiddenMarkovChain]], phase: int
) -> float:
    """Update the transition matrix given the states, and return the fraction of rows accepted."""
    rng, markov_chain = pointer[0]
    return draw_transition(rng, markov_chain, compute_log_initial_probability, markov_chain)
