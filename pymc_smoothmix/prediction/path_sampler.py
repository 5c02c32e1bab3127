"""Sequential sampling of the response along many paths at once."""

from typing import Any

import numpy as np

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.families.numerics.evaluator import FamilyEvaluator
from pymc_smoothmix.model.mixing.markov import MarkovMixing, advance_histories
from pymc_smoothmix.model.parameters import Parameters
from pymc_smoothmix.prediction.mixtures.base import sample_response
from pymc_smoothmix.prediction.mixtures.markov import add_state_log_probabilities


class PathSampler:
    """A sampler whose components are independent across time steps."""

    def __init__(self, evaluator: FamilyEvaluator) -> None:
        self._evaluator = evaluator

    def sample_step(
        self, eta: Floats, design: Floats, rng: np.random.Generator
    ) -> tuple[Any, Ints]:
        """Return the next y and its component (path,), given η (field, component, path).

        `design` (path or 1, 1 + column) is that of the model's last predictor.
        """
        return sample_response(self._evaluator, eta, rng.gumbel(size=eta[-1].shape), rng)


class MarkovPathSampler(PathSampler):
    """A sampler that tracks the history of each path, under that path's `parameters`.

    `filtered` (path, history) is the distribution before the first step, or None for a new series.
    """

    def __init__(
        self,
        evaluator: FamilyEvaluator,
        mixing: MarkovMixing,
        parameters: Parameters,
        filtered: Floats | None,
    ) -> None:
        super().__init__(evaluator)
        self._mixing, self._parameters, self._filtered = mixing, parameters, filtered

    def predict_histories(self, filtered: Floats | None, design: Floats) -> Floats:
        """Return the distribution (path, history) one step after `filtered`."""
        mixing, parameters = self._mixing, self._parameters
        transition = mixing.compute_transitions(parameters, design[:, None])[:, 0]
        if filtered is None:
            return mixing.compute_initial_histories(parameters.initial, transition)
        return advance_histories(filtered, transition)

    def sample_step(
        self, eta: Floats, design: Floats, rng: np.random.Generator
    ) -> tuple[Any, Ints]:
        """Add the histories' log probabilities to `eta[-1]` in place, sample, and advance."""
        probabilities = self.predict_histories(self._filtered, design)
        add_state_log_probabilities(eta[-1], probabilities.T)
        y, components = super().sample_step(eta, design, rng)
        self._filtered = np.eye(probabilities.shape[1])[
            components // self._mixing.components_per_state
        ]
        return y, components
