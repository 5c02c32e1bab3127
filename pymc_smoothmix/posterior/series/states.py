"""Decoding of the Markov state sequence: state probabilities and the Viterbi path."""

import numpy as np

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.kernels.hmm.filtering import MIN_PROBABILITY
from pymc_smoothmix.kernels.hmm.smoothing import find_viterbi_path
from pymc_smoothmix.model.parameters import Parameters
from pymc_smoothmix.prediction.filtering import Conditioning
from pymc_smoothmix.prediction.group_effects import average_group_draws
from pymc_smoothmix.prediction.mixtures.markov import MarkovMixture
from pymc_smoothmix.prediction.mixtures.posterior import PosteriorMixture


def compute_state_probabilities(mixture: MarkovMixture, conditioning: Conditioning) -> Floats:
    """Return P(s_t | y) (step, state), averaged over the draws of a relabelled `mixture`."""
    state_filter = mixture.state_filter
    steps = np.arange(len(mixture.sequence_index.series_starts))
    block_size = state_filter.block_size
    blocks = (steps[start : start + block_size] for start in range(0, len(steps), block_size))
    means = [state_filter.compute_probabilities(x, conditioning).mean(axis=-1) for x in blocks]
    return mixture.sum_histories(np.hstack(means)).T


def decode_states(mixture: MarkovMixture) -> Ints:
    """Return the most probable states (step,) at the posterior mean of a relabelled `mixture`."""
    coefficients, transition, weight, _, groups = mixture.parameters
    mean = Parameters(
        [values.mean(axis=0, keepdims=True) for values in coefficients],
        transition.mean(axis=0, keepdims=True),
        None if weight is None else weight.mean(axis=0, keepdims=True),
        groups={key: average_group_draws(values) for key, values in groups.items()},
    )
    plug_in = PosteriorMixture(mixture.spec, mean, mixture.matrices)
    rows, sequence_index = np.flatnonzero(~np.isnan(mixture.y)), mixture.sequence_index
    emissions = np.ones((mixture.initial.shape[2], len(sequence_index.series_starts)))
    observed_steps = sequence_index.row_steps[rows]
    emissions[:, observed_steps] = plug_in.compute_emissions(mixture.y, rows)[..., 0]
    transitions = MarkovMixture(plug_in, mixture.y, sequence_index).compute_transitions(slice(None))
    transition = np.maximum(transitions[0], MIN_PROBABILITY, order="C")
    initial = np.maximum(mixture.initial.mean(axis=0), MIN_PROBABILITY)
    with np.errstate(divide="ignore"):
        log_emissions = np.log(emissions)
        path = find_viterbi_path(log_emissions, sequence_index.series_starts, transition, initial)
    return path // mixture.history_count
