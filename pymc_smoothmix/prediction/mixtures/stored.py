"""Predictive mixtures with precomputed linear predictors."""

from typing import Self

import numpy as np

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.families.numerics.evaluator import FamilyEvaluator
from pymc_smoothmix.prediction.mixtures.base import PredictiveMixture


class StoredMixture(PredictiveMixture):
    """A mixture whose `eta` (field, component, row, draw) is held in memory."""

    def __init__(
        self,
        evaluator: FamilyEvaluator,
        eta: Floats,
        shift: Floats | None = None,
        outlier_threshold: float = np.inf,
    ) -> None:
        self.evaluator, self._eta, self.shift = evaluator, eta, shift
        self.outlier_threshold = outlier_threshold
        _, self.component_count, row_count, self.draw_count = eta.shape
        self.rows = np.arange(row_count)

    def compute_eta(self, rows: Ints) -> Floats:
        return self._eta.take(rows, axis=2)

    def select_draws(self, draws: Ints) -> Self:
        shift = None if self.shift is None else self.shift[:, draws]
        return type(self)(self.evaluator, self._eta[..., draws], shift, self.outlier_threshold)
