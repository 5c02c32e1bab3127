"""The observations that a log score refers to, which decide whether two scores are comparable."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from pymc_smoothmix.array_types import Bools, Floats, Ints
from pymc_smoothmix.data.observation_data import ObservationData
from pymc_smoothmix.evaluation.holdout_units import get_unit_indices
from pymc_smoothmix.families.spec import FamilySpec
from pymc_smoothmix.model.degeneracy import has_density
from pymc_smoothmix.prediction.mixtures.base import PredictiveMixture
from pymc_smoothmix.prediction.predictive import Predictive


@dataclass(frozen=True)
class ScoredObservations:
    """The rows on which a model is scored. Every array has shape (row,)."""

    y: Floats
    is_continuous: Bools  # False if y has a probability mass: a count, a zero or a censored value
    weight: Floats
    unit_indices: Ints  # the holdout units, numbered in order of first appearance

    @classmethod
    def from_response(
        cls, family: FamilySpec, observation_data: ObservationData, y: Floats
    ) -> Self:
        """Collect the rows in which `y` (row,) is not NaN."""
        is_observed = ~np.isnan(y)
        weight = np.ones(len(y)) if observation_data.weight is None else observation_data.weight
        unit_indices = get_unit_indices(observation_data, int(is_observed.sum()))
        return cls(
            y[is_observed],
            has_density(family, y, observation_data)[is_observed],
            weight[is_observed],
            pd.factorize(unit_indices)[0],
        )

    def select_rows(self, is_selected: Bools) -> Self:
        """Return the observations in the mask `is_selected` (row,)."""
        y, is_continuous, weight = self.y, self.is_continuous, self.weight
        units = pd.factorize(self.unit_indices[is_selected])[0]
        return type(self)(y[is_selected], is_continuous[is_selected], weight[is_selected], units)

    def compute_mean_crps(self, mixture: PredictiveMixture, y: Floats) -> float:
        """Return the weighted mean CRPS of `mixture` over the rows in which `y` is not NaN.

        It is NaN if any row is interval-censored.
        """
        if mixture.has_interval_rows:
            return np.nan
        scores = Predictive(mixture, pd.RangeIndex(len(y)), np.nan_to_num(y)).crps()
        return float(np.average(scores[~np.isnan(y)], weights=self.weight))

    def describe_mismatch(self, other: ScoredObservations, is_log_score: bool = True) -> str | None:
        """Return why scores on `self` and `other` are not comparable, or None if they are."""
        if len(self.y) != len(other.y) or not np.array_equal(self.weight, other.weight):
            counts = f"{self.weight.sum():,.0f} and {other.weight.sum():,.0f}"
            return f"they score different rows: {counts} observations. Fit both to the same rows"
        if not np.allclose(self.y, other.y, rtol=1e-12, atol=0):
            return "their responses differ in values, order or scale. Fit both to the same column"
        if not np.array_equal(self.unit_indices, other.unit_indices):
            return (
                "they hold out different groups. Build both by `smooth_mixture` or `sagm` with the "
                "same `groups`, or both without `groups`"
            )
        if is_log_score and (is_mismatched := self.is_continuous != other.is_continuous).any():
            return (
                f"one assigns a probability to values such as {self.y[is_mismatched][0]:g}, and "
                "the other a density. Compare families with the same point masses, or use the CRPS"
            )
        return None


def apply_weights(scores: pd.Series, weights: Floats) -> pd.Series:
    """Repeat each unit's score by its frequency weight, or multiply it by its survey weight."""
    if (weights % 1).any():
        return scores * weights
    return scores.take(np.arange(len(scores)).repeat(weights.astype(int)))
