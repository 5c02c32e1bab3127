"""The predictive distribution of y given its component."""

from typing import Self

import numpy as np

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.prediction.mixtures.base import PredictiveMixture

_MIN_LOG_WEIGHT = -1e4  # A component whose weight is 0 still has a distribution.


class ComponentMixture(PredictiveMixture):
    """The average over draws s of f(y | θ_k(x; s)), where k is `labels[s]` of `base_mixture`.

    Under an autoregression, the histories that end in state k keep their relative weights.
    """

    has_labels = False

    def __init__(self, base_mixture: PredictiveMixture, labels: Ints) -> None:
        self._base_mixture, self._labels = base_mixture, labels
        self.evaluator, self.rows = base_mixture.evaluator, base_mixture.rows
        self.component_count, self.draw_count = base_mixture.history_count, len(labels)
        self.outlier_threshold = base_mixture.outlier_threshold
        self.evaluation_order = base_mixture.evaluation_order
        self.observation_weights = base_mixture.observation_weights
        # Each chunk evaluates all components of `base_mixture`.
        self.chunk_size = (
            base_mixture.chunk_size * self.component_count // base_mixture.component_count
        )

    def compute_eta(self, rows: Ints) -> Floats:
        histories = self._labels * self.component_count + np.arange(self.component_count)[:, None]
        eta = np.take_along_axis(self._base_mixture.compute_eta(rows), histories[None, :, None], 1)
        eta[-1] = eta[-1].clip(_MIN_LOG_WEIGHT)
        return eta

    def select_draws(self, draws: Ints) -> Self:
        return type(self)(self._base_mixture.select_draws(draws), self._labels[draws])

    @property
    def has_interval_rows(self) -> bool:
        return self._base_mixture.has_interval_rows

    def drop_intervals(self) -> Self:
        return type(self)(self._base_mixture.drop_intervals(), self._labels)

    def draw_new_levels(self, rng: np.random.Generator) -> Self:
        return type(self)(self._base_mixture.draw_new_levels(rng), self._labels)
