"""The kernels' arrays for a model's hidden Markov chain."""

import numpy as np

from pymc_smoothmix.array_types import Ints
from pymc_smoothmix.inference.samplers.state import ChainState
from pymc_smoothmix.kernels.hmm.markov_chain import HiddenMarkovChain, create_hidden_markov_chain
from pymc_smoothmix.model.spec import ModelSpec


def add_markov_chain(state: ChainState, spec: ModelSpec, series_start: Ints) -> HiddenMarkovChain:
    """Return the arrays of the hidden chain, whose free variables are added to `state`.

    `series_start` (time,) marks where each series begins. Independent rows have a single state.
    """
    transition, initial = map(spec.mixing.probability_priors.get, ("transition", "initial"))
    persistence = transition.persistence if transition else None
    markov_chain = create_hidden_markov_chain(
        series_start,
        transition.concentration if transition else np.ones((1, 1)),
        np.array([persistence.alpha, persistence.rate] if persistence else []),
        initial.concentration if initial else np.empty(0),
    )
    names = "persistence", "transition", "initial"
    state.add_variables(spec.priors, {name: getattr(markov_chain, name) for name in names})
    return markov_chain
