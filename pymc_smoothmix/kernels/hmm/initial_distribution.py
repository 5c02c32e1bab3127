"""The Gibbs update of a free initial distribution, when the other moves sum the states out."""

from typing import NamedTuple

import numpy as np

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.kernels.chain import NO_CACHE
from pymc_smoothmix.kernels.hmm.markov_chain import draw_dirichlet
from pymc_smoothmix.kernels.jit.native import Pointer, native
from pymc_smoothmix.kernels.joint.target import JointState
from pymc_smoothmix.kernels.likelihood.buffered import BufferedLikelihood, evaluate_likelihood
from pymc_smoothmix.kernels.random.discrete import select_category


class InitialDistribution(NamedTuple):
    rng: np.random.Generator
    likelihood: BufferedLikelihood
    state: JointState
    indicator_index: np.ndarray  # (coefficient,)
    posterior: Floats  # (series, state): of each earliest state, which `likelihood` writes
    concentration: Floats  # (state,)
    probabilities: Floats  # (state,)


@native
def update_initial_distribution(pointer: Pointer[InitialDistribution], phase: int) -> float:
    """Draw the earliest state of each series, and then the distribution given those states."""
    rng, likelihood, state, indicator_index, posterior, concentration, probabilities = pointer[0]
    value, counts = np.empty(len(indicator_index)), np.zeros(len(probabilities))
    for a, indicator in enumerate(indicator_index):
        value[a] = state.value[state.flat_index[a]] if state.included[indicator] else 0.0
    evaluate_likelihood(likelihood, value, indicator_index[:0])
    for series in range(len(posterior)):
        counts[select_category(rng.random(), posterior[series])] += 1.0
    draw_dirichlet(rng, concentration, counts, probabilities)
    state.valid_cache[0] = NO_CACHE
    return np.nan
