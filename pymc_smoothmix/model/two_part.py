"""The two-part model: a binary regression for y > 0, and a mixture for log y on the positive rows.

The parts share no parameter, so each has its own `ModelSpec` and is sampled separately.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any

import numpy as np

from pymc_smoothmix.array_types import Bools, Floats
from pymc_smoothmix.data.model_data import ModelData
from pymc_smoothmix.data.observation_data import ObservationSpec
from pymc_smoothmix.families.registry import get_family
from pymc_smoothmix.model.atom_regression import (
    AtomRegressionSpec,
    PartData,
    read_independent_rows,
    resolve_atom_regression,
)
from pymc_smoothmix.model.config import AMOUNT, GATE, PARTICIPATION, ModelConfig
from pymc_smoothmix.model.parameters import Parameters
from pymc_smoothmix.model.priors.dirichlet_process import Atoms
from pymc_smoothmix.model.priors.distributions import Prior
from pymc_smoothmix.model.priors.presets import PriorPreset
from pymc_smoothmix.model.response import validate_support
from pymc_smoothmix.model.spec import ModelSpec, resolve_config
from pymc_smoothmix.model.terms.lasso import convert_to_lasso


@dataclass(frozen=True, eq=False)
class TwoPartSpec(ModelSpec):
    """Both parts as one mixture for y. Its predictors are amount, sigma, participation and gate."""

    participation: ModelSpec
    amount: ModelSpec
    requested_component_count: int  # 0 if the data chose the number of atoms

    @property
    def original_config(self) -> ModelConfig:
        return replace(self.config, component_count=self.requested_component_count)

    @property
    def parts(self) -> tuple[ModelSpec, ...]:
        return self.participation, self.amount

    @property
    def priors(self) -> list[Prior]:
        return [*self.participation.priors, *self.amount.priors]

    @property
    def offset_predictor_index(self) -> int:
        return self.get_predictor_index(PARTICIPATION)

    @property
    def atoms(self) -> Atoms | None:
        return self.amount.atoms if isinstance(self.amount, AtomRegressionSpec) else None

    def compute_parameters(self, values: Mapping[str, Any], xp: ModuleType = np) -> Parameters:
        amount = self.amount.compute_parameters(values, xp)
        mean, log_sigma, *gate = amount.coefficients
        binary = self.participation.compute_parameters(values, xp)
        participation = binary.coefficients[0] * np.ones((self.component_count, 1))
        return amount._replace(
            coefficients=[mean, log_sigma, participation, *gate],
            groups={**amount.groups, **binary.groups},
        )

    def split_parts(self, y: Floats, matrices: list[Floats]) -> tuple[PartData, PartData]:
        """Return the response and matrices of the participation, then of the amount."""
        mean, log_sigma, participation, *gate = matrices[: len(self.predictors)]
        participation_data, amount_data = (
            self.observation_spec.extract_matrices(matrices, part.observation_spec)
            for part in self.parts
        )
        _validate_parts(self.data.response, y)
        is_positive = y > 0
        amount_matrices = [matrix[is_positive] for matrix in (mean, log_sigma, *gate, *amount_data)]
        return (
            (is_positive.astype(float), [participation, *participation_data]),
            (np.log(y[is_positive]), amount_matrices),
        )

    def rebuild(self, data: Any, reference: ModelData | None = None) -> TwoPartSpec:
        return build_two_part_spec(self.original_config, data, reference)


def build_two_part_spec(
    config: ModelConfig, data: Any, reference: ModelData | None = None
) -> TwoPartSpec:
    """Read and validate the user's `data`, and resolve both parts on them."""
    model_data = read_independent_rows("two_part", config, data, reference)
    validate_support(config.family, model_data.response, model_data.y, model_data.frame.index)
    _validate_parts(model_data.response, model_data.y)

    is_positive = model_data.y > 0
    participation = _build_participation(config, model_data, is_positive)
    amount_data = _build_amount_data(model_data, is_positive)
    if config.gate_link:
        amount_config = _build_part_config(config, "log_amount", config.component_count)
        amount = resolve_config(amount_config, amount_data)
    else:
        normal_config = _build_part_config(config, "log_amount", 1)
        amount = resolve_atom_regression(config, normal_config, amount_data)
    return join_parts(config, model_data, participation, amount)


def join_parts(
    config: ModelConfig, data: ModelData, participation: ModelSpec, amount: ModelSpec
) -> TwoPartSpec:
    """Combine the resolved parts. `config` holds the arguments as the user gave them."""
    predictors = amount.components.predictors + participation.predictors
    return TwoPartSpec(
        replace(config, component_count=amount.component_count),
        data,
        replace(amount.components, family=config.family, predictors=predictors),
        amount.mixing,
        participation,
        amount,
        config.component_count,
    )


def _validate_parts(response: str, y: Floats) -> None:
    is_positive = y > 0
    if is_positive.all():
        raise ValueError(
            f"{response!r} has no zeros, so there is no participation to model. Fit its log "
            "with `dirichlet_process_mixture` or `smooth_mixture`."
        )
    if not is_positive.any():
        raise ValueError(f"{response!r} has no positive values, so there is no amount to model.")
    if np.ptp(y[is_positive]) == 0:
        raise ValueError(
            f"Every positive value of {response!r} is {y.max():g} "
            f"(in {is_positive.sum():,} rows), so the amount has no distribution to fit."
        )


def _select_predictors(data: ModelData, *names: str) -> ModelData:
    return replace(
        data,
        designs={name: data.designs[name] for name in names if name in data.designs},
        observation_spec=data.observation_spec.select_predictors(names),
    )


def _build_part_config(config: ModelConfig, family_name: str, component_count: int) -> ModelConfig:
    """Return the arguments that describe one part as a smooth mixture."""
    return replace(
        config,
        family=get_family(family_name, include_internal=True),
        component_count=component_count,
        # The published priors of a smooth mixture are not those of the two-part model.
        preset=PriorPreset.FIXED if config.preset.is_published else config.preset,
        select=() if config.slope_prior == "lasso" else config.select,
    )


def _build_participation(config: ModelConfig, data: ModelData, is_positive: Bools) -> ModelSpec:
    family_name = config.family.name.replace("two_part", PARTICIPATION)
    data = replace(_select_predictors(data, PARTICIPATION), y=is_positive.astype(float))
    spec = resolve_config(_build_part_config(config, family_name, 1), data)
    if config.slope_prior != "lasso":
        return spec
    predictor = replace(spec.predictors[0], terms=(convert_to_lasso(spec.slab_terms[0], config),))
    return replace(spec, components=replace(spec.components, predictors=(predictor,)))


def _build_amount_data(data: ModelData, is_positive: Bools) -> ModelData:
    """Return the positive rows, with log y as the response and without the exposure.

    The covariates are centred on these rows, which decorrelates the slopes from the intercepts.
    """
    data = _select_predictors(data, AMOUNT, "sigma", GATE)
    frame, weight, designs = data.frame[is_positive], data.weight[is_positive], dict(data.designs)
    for name, design in designs.items():
        column_means = np.average(design.build_matrix(frame), axis=0, weights=weight)
        designs[name] = replace(design, center=design.center + design.scale * column_means)
    return replace(
        data,
        response=f"log({data.response})",
        frame=frame,
        row_indices=data.row_indices[is_positive],
        y=np.log(data.y[is_positive]),
        weight=weight,
        observation_spec=_drop_exposure(data.observation_spec),
        designs=designs,
    )


def _drop_exposure(spec: ObservationSpec) -> ObservationSpec:
    sources, variables = dict(spec.sources), dict(spec.variables)
    sources.pop("exposure", None)
    variables.pop("exposure", None)
    return replace(spec, sources=sources, variables=variables)
