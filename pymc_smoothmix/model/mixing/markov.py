"""Allocations that follow a hidden Markov chain."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from types import ModuleType
from typing import Any

import numpy as np

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.data.model_data import ModelData
from pymc_smoothmix.data.time_series import SequenceIndex
from pymc_smoothmix.model.mixing.base import Mixing
from pymc_smoothmix.model.mixing.stationary import compute_stationary_distribution
from pymc_smoothmix.model.parameters import Parameters


def advance_histories(probabilities: Floats, transition: Floats) -> Floats:
    """Return the distribution (…, history) one `transition` (…, state, next state) later."""
    state_count, history_count = transition.shape[-1], probabilities.shape[-1]
    origins = np.arange(history_count) // (history_count // state_count)
    joint = probabilities[..., None, :] * transition[..., origins, :].mT
    return joint.reshape(*joint.shape[:-2], history_count, state_count).sum(axis=-1)


@dataclass(frozen=True, eq=False)
class MarkovMixing(Mixing):
    """A homogeneous Markov chain of two or more states, with one component in each."""

    has_independent_rows = False
    is_sequential = True

    @property
    def state_count(self) -> int:
        return self.probability_priors["transition"].shape[0]

    @property
    def probability_shapes(self) -> dict[str, tuple[int, int]]:
        shapes = {"transition": (self.state_count, self.state_count)}
        if "initial" in self.probability_priors:
            shapes["initial"] = (1, self.state_count)
        return shapes | super().probability_shapes

    def build_sequence_index(self, data: ModelData) -> SequenceIndex:
        self.validate_sequence_index(sequence_index := data.build_sequence_index())
        return sequence_index

    def validate_sequence_index(self, sequence_index: SequenceIndex) -> None:
        """Raise ValueError if the transition into some step is unknown."""

    @property
    def has_constant_transitions(self) -> bool:
        return True

    def compute_transitions(self, parameters: Parameters, design: Any, xp: ModuleType = np) -> Any:
        """Return the matrix (…, row or 1, state, next state) of the transition into each row.

        `design` (…, row, 1 + column) is that of the model's last predictor.
        """
        return parameters.transition[..., None, :, :]

    def compute_initial_histories(self, initial: Any, transition: Any, xp: ModuleType = np) -> Any:
        """Return the distribution (…, history) at the first step of a series.

        `initial` (…, state) is the free initial distribution, or None for the stationary one of
        that step's `transition` (…, state, next state).
        """
        if initial is None:
            initial = compute_stationary_distribution(transition, self.state_count, xp)
        if not self.order:
            return initial * xp.ones_like(transition[..., 0])
        states = self.history_states.T
        steps = (transition[..., earlier, later] for later, earlier in pairwise(states))
        return math.prod(steps, start=initial[..., states[-1]])

    def permute_labels(self, parameters: Parameters, labels: Ints) -> Parameters:
        """Permute the states too. `labels` must keep the components of each state together."""
        draw_index = np.arange(len(labels))[:, None]
        states = labels[:, :: self.components_per_state] // self.components_per_state
        transition = parameters.transition[
            draw_index[..., None], states[:, :, None], states[:, None, :]
        ]
        initial = None if parameters.initial is None else parameters.initial[draw_index, states]
        permuted = super().permute_labels(parameters, labels)
        return permuted._replace(transition=transition, initial=initial)


@dataclass(frozen=True, eq=False)
class CompoundMarkovMixing(MarkovMixing):
    """A Markov chain in which each state emits from a mixture with constant weights."""

    @property
    def component_labels(self) -> Sequence[Any]:
        """The labels "i.j", for component j of state i."""
        return [f"{i}.{j}" for i, j in np.ndindex(self.state_count, self.components_per_state)]
