"""A `ModelConfig` resolved on training data: the complete definition of one model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from types import ModuleType
from typing import Any, Self

import numpy as np
import pandas as pd

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.data.model_data import ModelData
from pymc_smoothmix.data.model_data_builder import build_model_data
from pymc_smoothmix.data.observation_data import ObservationData, ObservationSpec
from pymc_smoothmix.families.dispersion import DispersionBound
from pymc_smoothmix.families.numerics.bounded_evaluator import BoundedFamilyEvaluator
from pymc_smoothmix.families.numerics.evaluator import FamilyEvaluator
from pymc_smoothmix.families.spec import BINARY, FamilySpec
from pymc_smoothmix.model.combinations import validate_combinations
from pymc_smoothmix.model.components import ComponentGroup
from pymc_smoothmix.model.config import AUTOREGRESSION, GATE, ModelConfig
from pymc_smoothmix.model.mixing.base import Mixing
from pymc_smoothmix.model.mixing.factory import build_mixing, build_probability_priors
from pymc_smoothmix.model.parameters import Parameters, add_group_effects
from pymc_smoothmix.model.predictors import Predictor
from pymc_smoothmix.model.priors.conjugate import ConjugatePrior
from pymc_smoothmix.model.priors.distributions import DirichletPrior, Prior
from pymc_smoothmix.model.priors.rounding import find_dispersion_bound
from pymc_smoothmix.model.priors.spike_and_slab import build_slab_terms, validate_term_arguments
from pymc_smoothmix.model.response import validate_response, validate_response_variation
from pymc_smoothmix.model.scaling import orthogonalize_designs
from pymc_smoothmix.model.terms.base import Term
from pymc_smoothmix.model.terms.conjugate import ConjugateEffects, build_conjugate_terms
from pymc_smoothmix.model.terms.group import GroupEffects
from pymc_smoothmix.model.terms.group_builder import build_group_terms
from pymc_smoothmix.model.terms.knots import KnotPrior, build_knot_priors
from pymc_smoothmix.model.terms.lasso import LassoEffects
from pymc_smoothmix.model.terms.overrides import Override, build_overrides
from pymc_smoothmix.model.terms.slab import SlabEffects


@dataclass(frozen=True, eq=False)
class ModelSpec:
    """Components and a mixing distribution, with the arguments and the data that produced them.

    It is stored on the observed variable's Op, which `copy`, `pm.do` and `pm.observe` preserve.
    """

    config: ModelConfig
    data: ModelData
    components: ComponentGroup
    mixing: Mixing

    @property
    def original_config(self) -> ModelConfig:
        """The arguments as given, before the data determined any of them."""
        return self.config

    @property
    def parts(self) -> tuple[ModelSpec, ...]:
        """The submodels that share no parameter."""
        return (self,)

    @property
    def family(self) -> FamilySpec:
        return self.components.family

    @property
    def component_count(self) -> int:
        return self.components.count

    @property
    def state_count(self) -> int:
        return self.mixing.state_count

    @property
    def history_count(self) -> int:
        """The number of sequences of earlier states for each component; see `Mixing.order`."""
        return self.state_count**self.mixing.order

    @property
    def observation_spec(self) -> ObservationSpec:
        return self.data.observation_spec

    @property
    def offset_predictor_index(self) -> int:
        """The index of the predictor to which `offset` and the log of `exposure` are added."""
        return 0

    @property
    def has_weighted_units(self) -> bool:
        """Whether a holdout unit may represent several observations."""
        return self.observation_spec.has_any("weights") and self.mixing.unit_name == "row"

    @property
    def evaluator(self) -> FamilyEvaluator:
        is_bounded = self.observation_spec.is_bounded
        return (BoundedFamilyEvaluator if is_bounded else FamilyEvaluator)(self.family)

    @property
    def predictors(self) -> tuple[Predictor, ...]:
        """The predictors of the family's parameters, then those of the mixing."""
        return self.components.predictors + self.mixing.predictors

    @property
    def constant_predictor_names(self) -> set[str]:
        """The predictors whose η is the same in all rows: an intercept, without any offset."""
        names = {p.name for p in self.predictors if not (p.design.columns or p.group_terms)}
        if self.observation_spec.has_any("offset", "exposure"):
            names.discard(self.predictors[self.offset_predictor_index].name)
        return names.difference(self.config.tensor_offsets)

    @property
    def terms(self) -> list[Term]:
        return [term for predictor in self.predictors for term in predictor.terms]

    @property
    def group_terms(self) -> list[GroupEffects]:
        return [term for predictor in self.predictors for term in predictor.group_terms]

    @property
    def overrides(self) -> list[tuple[Predictor, Override]]:
        """The coefficients that variables of the user's own replace."""
        return [(p, entry) for p in self.predictors if p.overrides for entry in p.overrides.entries]

    @property
    def slab_terms(self) -> list[SlabEffects]:
        """The terms under the spike and slab or the lasso."""
        return [term for term in self.terms if isinstance(term, SlabEffects)]

    @property
    def spike_slab_terms(self) -> list[SlabEffects]:
        """The terms whose free variables are not among `priors`."""
        return [term for term in self.slab_terms if not isinstance(term, LassoEffects)]

    @cached_property
    def knot_priors(self) -> list[KnotPrior]:
        return list(build_knot_priors(self.config, self.slab_terms, self.data.frame))

    @property
    def conjugate_prior(self) -> ConjugatePrior | None:
        """The joint prior of all terms, in a model with conjugate priors."""
        effects = self.components.predictors[0].fixed_effects
        return effects.prior if isinstance(effects, ConjugateEffects) else None

    @property
    def priors(self) -> list[Prior]:
        """The priors of all free variables outside `spike_slab_terms`, parents first."""
        return [*self.mixing.priors, *self._term_priors]

    @property
    def _term_priors(self) -> list[Prior]:
        priors = [prior for term in self.terms for prior in term.priors]
        priors += [prior for term in self.group_terms for prior in term.priors]
        return list(dict.fromkeys(priors))

    @property
    def column_scales(self) -> dict[tuple[str, str], float]:
        """The sd that standardises each design column, by predictor name and column name."""
        return {
            (predictor.name, column): scale
            for predictor in self.predictors
            for column, scale in zip(predictor.design.columns, predictor.design.scale, strict=True)
        }

    @property
    def variable_names(self) -> list[str]:
        """The names of all free variables, then of the `overrides`."""
        names = [name for term in self.spike_slab_terms for name in term.variable_names.values()]
        names += [prior.name for prior in self.priors]
        return names + [override.name for _, override in self.overrides]

    def get_predictor_index(self, name: str) -> int:
        return [predictor.name for predictor in self.predictors].index(name)

    def get_last_design(self, matrices: Sequence[Floats]) -> Floats:
        """Return the basis of the last predictor, which is any gate or the transitions.

        `matrices` come from `build_matrices`.
        """
        return matrices[len(self.predictors) - 1]

    def compute_parameters(self, values: Mapping[str, Any], xp: ModuleType = np) -> Parameters:
        """Map the free variables, by name, to the likelihood's parameters.

        `values` holds arrays, or tensors if `xp` is `pytensor.tensor`.
        """
        coefficients = [predictor.compute_coefficients(values, xp) for predictor in self.predictors]
        if self.conjugate_prior:  # Its σ is defined as the bounded value, as in its Gibbs sampler.
            coefficients = self.components.bound_constant_dispersion(
                coefficients, self.constant_predictor_names, xp
            )
        groups = {term.key: term.compute_values(values, xp) for term in self.group_terms}
        return Parameters(coefficients, *self.mixing.compute_probabilities(values, xp), groups)

    def compute_linear_predictors(self, parameters: Parameters, matrices: list[Floats]) -> Floats:
        """Return η (field, component, row, draw), with the fields of `complete_fields`."""
        eta = self.compute_linear_fields(parameters, matrices)
        return self.complete_fields(eta, parameters, ObservationData())

    def compute_linear_fields(self, parameters: Parameters, matrices: list[Floats]) -> Floats:
        """Return the part of η that is linear in `matrices`: x′β, z′u and other row data."""
        designs, observation_data = self.observation_spec.split_matrices(matrices)
        eta = self.allocate_fields(observation_data, parameters, len(designs[0]))
        for index, design in enumerate(designs[: self.field_predictor_count]):
            if design.any():  # The derivative of a design is often zero.
                field = eta[self.get_field_index(index)]
                _multiply_design(parameters.coefficients[index], design, out=field)
        for key, matrix in observation_data.level_matrices.items():
            field = eta[self.get_field_index(self.get_predictor_index(key[0]))]
            if np.isnan(matrix[:, 0]).any():
                raise ValueError(
                    f"The offset of {key[0]!r} is a tensor, which is unknown at these rows. "
                    "For independent rows, pass it as in `fit.predict(data, offset=...)`; "
                    "otherwise use `smx.set_data` and `pm.sample_posterior_predictive`."
                )
            if key in parameters.groups:  # A sampler's own values lack any tensor offset.
                add_group_effects(parameters.groups[key], matrix, field)
        self._add_observation_data(eta, observation_data)
        return self.expand_histories(eta, parameters, designs, observation_data, _multiply_design)

    def expand_histories(self, eta: Floats, *arguments: Any) -> Floats:
        """Return η with a component for each history. `arguments` go to `Mixing`'s method."""
        if (shift := self.mixing.expand_histories(*arguments)) is None:
            return eta
        eta = eta.repeat(self.history_count, axis=1)
        eta[0] += shift
        return eta

    @property
    def field_predictor_count(self) -> int:
        """The number of leading `predictors` that have a field of η."""
        return len(self.components.predictors + self.mixing.weight_predictors)

    def get_field_index(self, predictor_index: int) -> int:
        """Return the field of η that holds a predictor."""
        return predictor_index if predictor_index < len(self.family.parameters) else -1

    @property
    def _first_row_field(self) -> int:
        return len(self.family.parameters) + len(self.components.member_fields)

    def _add_observation_data(self, eta: Floats, observation_data: ObservationData) -> None:
        if observation_data.offset is not None:
            eta[self.offset_predictor_index] += observation_data.offset[:, None]
        for index, values in enumerate(observation_data.kernel_fields, self._first_row_field):
            eta[index] = values[:, None]

    def allocate_fields(
        self, observation_data: ObservationData, parameters: Parameters, row_count: int
    ) -> Floats:
        """Return zeros (field, component, row, draw) for `complete_fields`."""
        draw_count, component_count, _ = parameters.coefficients[0].shape
        field_count = self._first_row_field + len(observation_data.kernel_fields) + 1
        return np.zeros((field_count, component_count, row_count, draw_count))

    def complete_fields(
        self, eta: Floats, parameters: Parameters, observation_data: ObservationData
    ) -> Floats:
        """Complete η (field, component, row, draw) in place, and return it.

        On entry the first fields hold x′β for each parameter, and the last holds the gate's x′β.
        On return all but the last are the input of a `FamilyEvaluator`. The last is each
        component's log weight within its state, conditional on the row not being truncated, up to
        an additive constant.
        """
        self._add_observation_data(eta, observation_data)
        for values in self.components.member_fields:
            eta[len(self.family.parameters)] = self.components.broadcast(values, eta[0])
        self.components.apply_dispersion_bound(eta)
        self.components.clip_scales(eta)
        self.mixing.fill_log_weights(eta[-1], parameters)
        if self.observation_spec.is_truncated and self.component_count > 1:
            eta[-1] += self.evaluator.compute_log_truncation_mass(eta[:-1])
        return eta

    def build_matrices(self, frame: pd.DataFrame, latent: bool = False) -> list[Floats]:
        """Return each predictor's basis (row, 1 + column), then any observation-level data.

        `frame` comes from `data.prepare_frame`. Predictors with one design share one matrix.
        """
        terms = {id(predictor.design): predictor.fixed_effects for predictor in self.predictors}
        bases = {key: term.build_basis(frame) for key, term in terms.items()}
        matrices = [bases[id(predictor.design)] for predictor in self.predictors]
        return matrices + self.observation_spec.build_matrices(frame, latent)

    def read_response(self, frame: pd.DataFrame) -> Floats | None:
        """Return the validated y (row,) of a prepared `frame`, or None if it has no response."""
        y = self.data.evaluate_response(frame)
        if y is not None:
            validate_response(self.family, self.data, y, frame)
        return y

    def rebuild(self, data: Any, reference: ModelData | None = None) -> ModelSpec:
        """Resolve the same arguments on other `data`, with the levels and knots of `reference`."""
        return build_spec(self.config, data, reference)

    def replace_priors(
        self,
        predictors: Sequence[Predictor],
        probability_priors: dict[str, DirichletPrior],
        dispersion_bound: DispersionBound | None,
    ) -> ModelSpec:
        """Return a model of the same structure and data with other priors."""
        return _assemble_spec(
            self.config, self.data, predictors, probability_priors, dispersion_bound
        )

    def drop_overrides(self) -> ModelSpec:
        """Return the model in which all coefficients are given by the default variables."""
        predictors = [replace(predictor, overrides=None) for predictor in self.predictors]
        bound = self.components.dispersion_bound
        return self.replace_priors(predictors, self.mixing.probability_priors, bound)

    def drop_dispersion_bound(self) -> Self:
        """Return a copy whose linear predictors are not bounded."""
        return replace(self, components=replace(self.components, dispersion_bound=None))


def _multiply_design(coefficients: Floats, design: Floats, out: Floats | None = None) -> Floats:
    """Return x′β (component, row, draw), for `coefficients` (draw, component, column)."""
    return np.matmul(design, coefficients.transpose(1, 2, 0), out=out)


def read_model_data(
    config: ModelConfig, data: Any, reference: ModelData | None = None
) -> ModelData:
    """Read the columns of the user's `data` that `config` uses."""
    family, has_autoregression = config.family, AUTOREGRESSION in config.right_hand_sides
    return build_model_data(
        config.formula,
        config.right_hand_sides,
        data,
        missing=config.missing,
        time_index=config.time_index,
        observation_sources=config.observation_sources,
        group_level_predictors=[GATE],
        formula_version=config.formula_version,
        reference=reference,
        support=family.support,
        coding="ordinal" if family.cutpoints else "binary" if family.support == BINARY else None,
        autoregression=(family.parameter_names[0], AUTOREGRESSION) if has_autoregression else None,
    )


def build_spec(config: ModelConfig, data: Any, reference: ModelData | None = None) -> ModelSpec:
    """Read and validate the user's `data`, and resolve `config` on them."""
    model_data = read_model_data(config, data, reference)
    validate_term_arguments(config, model_data)
    validate_combinations(config, model_data)
    if config.tensor_offsets:
        model_data = model_data.declare_tensor_offsets(config.tensor_offsets)
    return resolve_config(config, model_data)


def resolve_config(config: ModelConfig, data: ModelData) -> ModelSpec:
    """Validate the response, then determine the scaling, the priors and the indicators."""
    validate_response(config.family, data, data.y, data.frame)
    validate_response_variation(config, data)
    dispersion_bound = find_dispersion_bound(config, data)
    if config.preset.is_adaptive:
        data = orthogonalize_designs(config, data)
    if lags := data.designs.get(AUTOREGRESSION):
        data = replace(data, designs=data.designs | {AUTOREGRESSION: lags.remove_scaling()})
    build_terms = build_conjugate_terms if config.slope_prior == "conjugate" else build_slab_terms
    terms, group_terms = build_terms(config, data), build_group_terms(config, data)
    predictors = [
        Predictor(
            term.name, (term,), tuple(t for t in group_terms if t.predictor_name == term.name)
        )
        for term in terms
    ]
    for index, predictor in enumerate(predictors):
        if (
            isinstance(effects := predictor.fixed_effects, SlabEffects)
            and config.coefficient_priors
        ):
            overrides = build_overrides(config, effects, predictor.unit_conversion)
            predictors[index] = replace(predictor, overrides=overrides)
    probability_priors = build_probability_priors(config, data)
    return _assemble_spec(config, data, predictors, probability_priors, dispersion_bound)


def _assemble_spec(
    config: ModelConfig,
    data: ModelData,
    predictors: Sequence[Predictor],
    probability_priors: dict[str, DirichletPrior],
    dispersion_bound: DispersionBound | None,
) -> ModelSpec:
    parameter_count = len(config.family.parameters)
    components = ComponentGroup(
        config.family, config.component_count, tuple(predictors[:parameter_count]), dispersion_bound
    )
    mixing = build_mixing(config, probability_priors, predictors)
    return ModelSpec(config, data, components, mixing)
