"""A Markov chain with logit transitions, and optionally Hamilton's (1989) autoregression.

    P(s_t = j | s_{t−1} = i) ∝ exp(z_t′γ_ij),    γ_ii = 0
    location_t = μ_t(s_t) + Σ_l φ_l(s_t)·(y_{t−l} − μ_{t−l}(s_{t−l})),    μ_t(k) = x_t′β_k

With p lags the density of y_t depends on the *history* (s_t, …, s_{t−p}). The transitions before
the first step of a series have that step's probabilities, and s_{1−p} has the initial distribution.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any, cast

import numpy as np

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.data.observation_data import ObservationData
from pymc_smoothmix.data.time_series import SequenceIndex
from pymc_smoothmix.model.mixing.markov import MarkovMixing
from pymc_smoothmix.model.parameters import Parameters
from pymc_smoothmix.model.predictors import Predictor
from pymc_smoothmix.model.terms.slab import SlabEffects


def _normalize_rows(logits: Any, xp: ModuleType) -> Any:
    odds = xp.exp(logits - logits.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)


@dataclass(frozen=True, eq=False)
class LogitMarkovMixing(MarkovMixing):
    """`Parameters.transition` is the matrix at the training means of the columns z."""

    location: Predictor  # the components' first, which gives β
    transition: Predictor  # γ, with a row i·K + j in place of each component
    autoregression: Predictor | None = None  # φ, on the unscaled lags of y

    @property
    def state_count(self) -> int:
        return self.component_count

    @property
    def order(self) -> int:
        return len(self.autoregression.design.columns) if self.autoregression else 0

    @property
    def has_constant_transitions(self) -> bool:
        return not self.transition.design.columns

    @property
    def predictors(self) -> tuple[Predictor, ...]:
        """The transitions come last, as a gate does."""
        return *filter(None, [self.autoregression]), self.transition

    @property
    def weight_predictors(self) -> tuple[Predictor, ...]:
        return ()

    @property
    def _pair_rows(self) -> Ints:
        """The row (state, next state) of each transition among the coefficients."""
        return np.arange(self.state_count**2).reshape(self.state_count, -1)

    def validate_sequence_index(self, sequence_index: SequenceIndex) -> None:
        gap_count = len(sequence_index.series_starts) - len(sequence_index.row_steps)
        if gap_count and not self.has_constant_transitions:
            raise ValueError(
                f"With covariates in `transition`, every time step needs its row, but "
                f"{gap_count:,} were dropped for missing values. Impute those, or use `series=` to "
                "start a new series after each gap."
            )

    def compute_probabilities(
        self, values: Mapping[str, Any], xp: ModuleType = np
    ) -> tuple[Any, Any, Any]:
        intercepts = self.transition.compute_coefficients(values, xp)[..., 0]
        return _normalize_rows(intercepts[..., self._pair_rows], xp), None, values.get("initial")

    def compute_transitions(self, parameters: Parameters, design: Any, xp: ModuleType = np) -> Any:
        if self.has_constant_transitions:
            return super().compute_transitions(parameters, design, xp)
        logits = xp.matmul(design, parameters.coefficients[-1].mT)
        return _normalize_rows(logits[..., self._pair_rows], xp)

    def expand_histories(
        self,
        parameters: Parameters,
        designs: Sequence[Any],
        observations: ObservationData,
        multiply: Callable[[Any, Any], Any],
        xp: ModuleType = np,
    ) -> Any:
        if not self.autoregression:
            return None
        current, *earlier = self.history_states.T
        phi = parameters.coefficients[-2][..., current, :]
        beta = parameters.coefficients[0] @ self.location.unit_conversion.T
        means = [-phi[..., lag, None] * beta[..., s, :] for lag, s in enumerate(earlier, 1)]
        lagged_means = multiply(xp.concatenate(means, axis=-1), observations.lagged_design)
        return multiply(phi, designs[-2]) + lagged_means

    def permute_labels(self, parameters: Parameters, labels: Ints) -> Parameters:
        *others, logits = parameters.coefficients
        permuted = super().permute_labels(parameters._replace(coefficients=others), labels)
        rows = self.permute_pairs(labels)[..., None]
        return permuted._replace(
            coefficients=[*permuted.coefficients, np.take_along_axis(logits, rows, axis=1)]
        )

    def permute_pairs(self, labels: Ints) -> Ints:
        """Return the order (…, state × next state) of γ's rows that `labels` (…, state) imply."""
        rows = self._pair_rows[labels[..., :, None], labels[..., None, :]]
        return rows.reshape(*labels.shape[:-1], -1)

    def select_changes(self, logits: Floats) -> tuple[Floats, list[str]]:
        """Return γ_ij (…, pair, column) for i ≠ j, and the labels of those pairs."""
        sets = cast(SlabEffects, self.transition.fixed_effects).coefficient_sets
        return sets.sharing_matrix.T @ logits, list(sets.labels)
