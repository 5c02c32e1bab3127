"""The predictive mixture for conditionally independent rows, from draws of the parameters."""

import copy
from collections.abc import Mapping
from typing import Self

import numpy as np

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.data.observation_data import GroupKey, ObservationData
from pymc_smoothmix.model.parameters import GroupValues, Parameters
from pymc_smoothmix.model.spec import ModelSpec
from pymc_smoothmix.prediction.filtering import Conditioning
from pymc_smoothmix.prediction.group_effects import draw_level_effects, take_group_draws
from pymc_smoothmix.prediction.heavy_tails import compute_outlier_threshold
from pymc_smoothmix.prediction.mixtures.base import PredictiveMixture


def take_draws(parameters: Parameters, draws: Ints) -> Parameters:
    """Index the leading axis of every array in `parameters` by `draws`."""
    coefficients, *probabilities, groups = parameters
    transition, weight, initial = (None if p is None else p[draws] for p in probabilities)
    groups = {key: take_group_draws(values, draws) for key, values in groups.items()}
    return Parameters([c[draws] for c in coefficients], transition, weight, initial, groups)


class PosteriorMixture(PredictiveMixture):
    """A mixture whose η is computed on demand from the parameters and the design matrices.

    `parameters` have a leading axis of draws, and `matrices` are from `spec.build_matrices`. Any
    Markov states have equal weights here; `MarkovMixture` adds their probabilities.
    """

    def __init__(self, spec: ModelSpec, parameters: Parameters, matrices: list[Floats]) -> None:
        # The products with the design matrices are fastest if the draws are contiguous in memory.
        coefficients = [
            np.ascontiguousarray(values.transpose(1, 2, 0)).transpose(2, 0, 1)
            for values in parameters.coefficients
        ]
        self.parameters = parameters._replace(coefficients=coefficients)
        self.spec, self.evaluator, self.matrices = spec, spec.evaluator, matrices
        _, self.observation_data = spec.observation_spec.split_matrices(matrices)
        self.observation_weights = self.observation_data.weight
        self.outlier_threshold = compute_outlier_threshold(self.family, spec.data.y)
        self.has_labels = spec.mixing.has_identified_components
        self.draw_count, label_count, _ = parameters.coefficients[0].shape
        self.history_count = spec.history_count
        self.component_count = label_count * self.history_count
        self.rows = np.arange(len(matrices[0]))
        self.evaluation_order = spec.mixing.compute_evaluation_order(spec.get_last_design(matrices))
        if self.evaluation_order is not None or self.history_count > 1:
            # Rows share a probit gate's weights, or the histories' coefficients, within a chunk.
            self.chunk_size *= 8

    def compute_eta(self, rows: Ints) -> Floats:
        eta = self.compute_linear_fields(rows)
        return self.spec.complete_fields(eta, self.parameters, ObservationData())

    def compute_linear_fields(self, rows: Ints | slice) -> Floats:
        """Return the input of `ModelSpec.complete_fields`."""
        return self.spec.compute_linear_fields(self.parameters, [x[rows] for x in self.matrices])

    def differentiate_fields(self, rows: slice, derivatives: list[Floats]) -> Floats:
        """Return the derivative of `compute_linear_fields`, given those of all the `matrices`."""
        return self.spec.compute_linear_fields(self.parameters, [x[rows] for x in derivatives])

    @property
    def has_expensive_cdf(self) -> bool:
        return super().has_expensive_cdf or self.spec.mixing.base.has_expensive_weights

    @property
    def has_interval_rows(self) -> bool:
        bounds = self.observation_data.bounds
        return bounds is not None and bool(bounds.is_interval.any())

    def drop_intervals(self) -> Self:
        if not self.spec.observation_spec.has_intervals:
            return self
        mixture = copy.copy(self)
        mixture.matrices = self.spec.observation_spec.remove_bounds(self.matrices, count=2)
        return mixture

    def select_draws(self, draws: Ints) -> PosteriorMixture:
        return PosteriorMixture(self.spec, take_draws(self.parameters, draws), self.matrices)

    @property
    def row_units(self) -> Ints:
        """For each row of `matrices`, the row of this mixture that contains it."""
        return self.rows

    def replace_groups(self, groups: Mapping[GroupKey, GroupValues]) -> Self:
        """Return a copy with other effects of the group-level terms."""
        mixture = copy.copy(self)
        mixture.parameters = self.parameters._replace(groups=groups)
        return mixture

    def draw_new_levels(self, rng: np.random.Generator) -> Self:
        groups, draws = dict(self.parameters.groups), np.arange(self.draw_count)
        if not self.spec.group_terms:
            return self
        matrix, observation_spec = self.matrices[-1].copy(), self.spec.observation_spec
        for key, design in observation_spec.group_designs.items():
            column = observation_spec.level_columns[key].start
            groups[key], matrix[:, column] = draw_level_effects(
                groups[key], matrix[:, column], len(design.levels), draws, rng
            )
        mixture = self.replace_groups(groups)
        mixture.matrices = [*self.matrices[:-1], matrix]
        return mixture

    def condition_on_new_levels(self, rng: np.random.Generator) -> Self:
        """Return `draw_new_levels`, with any filter also conditional on the drawn effects."""
        return self.draw_new_levels(rng)

    def compute_emissions(self, y: Floats, rows: Ints) -> Floats:
        """Return p(y[rows] | history) (history, row, draw), up to a factor by row and draw."""
        responsibilities = self.compute_responsibilities(rows, y[rows])
        shape = self.spec.state_count, self.spec.mixing.components_per_state
        if shape[1] == 1:  # The sum would only copy the array.
            return responsibilities
        return responsibilities.reshape(*shape, *responsibilities.shape[1:]).sum(axis=1)

    def condition_on(self, conditioning: Conditioning) -> Self:
        """Return the mixture given the y of other rows, which has no effect on independent rows."""
        return self

    def get_holdout_units(self, y: Floats) -> tuple[PosteriorMixture, Floats]:
        """Return the mixture and response of the units that cross-validation holds out."""
        return self, y
