"""The PyTensor graph of a mixture's linear predictors and component densities."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_smoothmix.families.intervals import build_interval_log_probability
from pymc_smoothmix.model.parameters import GroupValues
from pymc_smoothmix.model.spec import ModelSpec


class MixtureInputs(NamedTuple):
    """The parameters of a `MixtureRV`, in order."""

    matrix_variables: list[TensorVariable]  # designs (row, 1 + column), then any observation data
    sequence_variables: list[TensorVariable]  # the fields of a Markov chain's `SequenceIndex`
    offset_variables: list[TensorVariable]  # (component or 1, row), for `config.tensor_offsets`
    variables: dict[str, TensorVariable]  # the free variables by name

    @classmethod
    def split(cls, spec: ModelSpec, inputs: Sequence[TensorVariable]) -> MixtureInputs:
        """Partition the flat `inputs` of a `MixtureRV` that was built from `spec`."""
        matrix_count = len(spec.predictors) + bool(spec.observation_spec.column_names)
        variables_start = len(inputs) - len(spec.variable_names)
        offsets_start = variables_start - len(spec.config.tensor_offsets)
        return cls(
            list(inputs[:matrix_count]),
            list(inputs[matrix_count:offsets_start]),
            list(inputs[offsets_start:variables_start]),
            dict(zip(spec.variable_names, inputs[variables_start:], strict=True)),
        )


class MixtureGraph:
    """The symbolic quantities that the logp and the random draw of a mixture share.

    Attributes
    ----------
    parameters : Parameters
        The coefficients and probabilities, as tensors.
    observations : ObservationData
        The offsets, bounds, weights and groups of the rows.
    family_inputs : list of TensorVariable
        The linear predictor of each family parameter, then the family's data (component, row).
        Under an autoregression the first axis is the history.
    last_design : TensorVariable
        The design of the model's last predictor.
    gate_eta : TensorVariable or None
        The linear predictor of the gate (component, row), if there is one.
    rng : TensorVariable or None
        The next state of the generator that was passed.
    """

    def __init__(self, spec: ModelSpec, inputs: Sequence[TensorVariable], rng: Any = None) -> None:
        """With a generator `rng`, new levels get random effects. Otherwise theirs are NaN."""
        self.rng = rng
        self.spec = spec
        matrices, self.sequence_variables, offsets, variables = MixtureInputs.split(spec, inputs)
        designs, self.observations = spec.observation_spec.split_matrices(matrices)
        self.parameters = spec.compute_parameters(variables, pt)
        eta = [
            coefficients @ design.T
            for coefficients, design in zip(self.parameters.coefficients, designs, strict=True)
        ]
        for key, values in self.parameters.groups.items():
            effects = self._build_group_effects(values, self.observations.level_matrices[key])
            eta[spec.get_predictor_index(key[0])] += effects
        for name, offset in zip(spec.config.tensor_offsets, offsets, strict=True):
            eta[spec.get_predictor_index(name)] += offset
        if self.observations.offset is not None:
            eta[spec.offset_predictor_index] += self.observations.offset
        spec.components.apply_dispersion_bound(eta, pt)
        parameter_count, self.last_design = len(spec.family.parameters), designs[-1]
        self.gate_eta = eta[parameter_count] if spec.mixing.weight_predictors else None
        columns = [values[:, None] for values in spec.components.member_fields]
        columns += self.observations.family_data
        fields = eta[:parameter_count] + [pt.zeros_like(eta[0]) + column for column in columns]
        shift = spec.mixing.expand_histories(
            self.parameters, designs, self.observations, lambda beta, x: beta @ x.T, pt
        )
        if shift is not None:
            fields = [field[spec.mixing.history_states[:, 0]] for field in fields]
            fields[0] += shift
        self.family_inputs = fields

    def _build_group_effects(self, values: GroupValues, matrix: TensorVariable) -> TensorVariable:
        """Return z′u (component, row) for a level matrix."""
        level, (size, level_count) = matrix[:, 0].astype("int64"), values.standardized.shape
        if self.rng is None:
            new_effects, level = pt.full((size, 1), np.nan), pt.minimum(level, level_count)
        else:
            shape = size, pt.maximum(level.max() + 1 - level_count, 0)
            self.rng, new_effects = pm.Normal.dist(shape=shape, rng=self.rng, return_next_rng=True)
        standardized = pt.concatenate([values.standardized, new_effects], axis=1)[:, level]
        return (pt.tensordot(values.loadings, standardized, 1) * matrix[:, 1:].T).sum(axis=1)

    @property
    def row_count(self) -> TensorVariable:
        return self.family_inputs[0].shape[1]

    def build_log_density(self, y: TensorVariable) -> TensorVariable:
        """Return log f_k(y_i) (component, row). A censored row has its log probability instead."""
        family, bounds = self.spec.family, self.observations.bounds
        log_density = family.log_density(y, *self.family_inputs)
        if not self.spec.observation_spec.is_censored:
            return log_density
        assert bounds
        lower, upper = bounds.compute_censoring_interval(family.support, y, pt)
        (censored_rows,) = pt.nonzero(lower < upper)
        log_probability = build_interval_log_probability(
            family,
            (lower[censored_rows], upper[censored_rows]),
            *(field[:, censored_rows] for field in self.family_inputs),
        )
        return log_density[:, censored_rows].set(log_probability)

    def build_truncation_log_mass(self) -> TensorVariable:
        """Return the log probability (component, row) that y is within the truncation bounds."""
        family, bounds = self.spec.family, self.observations.bounds
        assert bounds
        interval = bounds.compute_truncation_interval(family.support, pt)
        return build_interval_log_probability(family, interval, *self.family_inputs)

    def apply_row_weights(self, log_terms: TensorVariable) -> TensorVariable:
        """Multiply `log_terms` (…, row) by the frequency weights, if there are any."""
        weight = self.observations.weight
        return log_terms if weight is None else weight * log_terms
