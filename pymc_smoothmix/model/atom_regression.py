"""A regression whose errors are a truncated Dirichlet-process mixture of normals.

    y | atom k ~ N(offset + x′ψ + γ_k, (σ_k·exp(z′δ))²),    P(atom k) = π_k

It is the model of `dirichlet_process_mixture`, and the amount part of `two_part`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.data.model_data import ModelData
from pymc_smoothmix.data.model_data_builder import build_model_data
from pymc_smoothmix.model.coefficient_sets import CoefficientSets
from pymc_smoothmix.model.components import ComponentGroup
from pymc_smoothmix.model.config import ModelConfig
from pymc_smoothmix.model.mixing.stick_breaking import StickBreaking
from pymc_smoothmix.model.predictors import Predictor
from pymc_smoothmix.model.priors.dirichlet_process import Atoms, build_atoms
from pymc_smoothmix.model.priors.distributions import Prior
from pymc_smoothmix.model.priors.spike_and_slab import validate_term_arguments
from pymc_smoothmix.model.spec import ModelSpec, resolve_config
from pymc_smoothmix.model.terms.atoms import AtomLogSigma, AtomMean
from pymc_smoothmix.model.terms.lasso import convert_to_lasso
from pymc_smoothmix.model.terms.slab import SlabEffects

type PartData = tuple[Floats, list[Floats]]
"""The response (row,) of one of `ModelSpec.parts`, and its `build_matrices`."""

_SLOPES_ONLY = CoefficientSets(("0",), np.ones((1, 1)), slice(0, 0), slice(0, 1))


@dataclass(frozen=True, eq=False)
class AtomRegressionSpec(ModelSpec):
    """The `atoms` supply the intercepts of the mean and of log σ, and share all slopes.

    `slab_terms` holds the slopes of the mean, and then those of log σ if it has any.
    """

    atoms: Atoms
    requested_atom_count: int  # 0 if the data chose the number of atoms

    @property
    def original_config(self) -> ModelConfig:
        return replace(self.config, component_count=self.requested_atom_count)

    @property
    def priors(self) -> list[Prior]:
        return [*self._term_priors, *self.mixing.priors]

    def split_parts(self, y: Floats, matrices: list[Floats]) -> tuple[PartData]:
        """Return the data of the model's only part."""
        return ((y, matrices),)

    def rebuild(self, data: Any, reference: ModelData | None = None) -> AtomRegressionSpec:
        return build_atom_regression_spec(self.original_config, data, reference)


def build_atom_regression_spec(
    config: ModelConfig, data: Any, reference: ModelData | None = None
) -> AtomRegressionSpec:
    """Read and validate the user's `data`, and resolve `config` on them."""
    model_data = read_independent_rows("dirichlet_process_mixture", config, data, reference)
    return resolve_atom_regression(config, replace(config, component_count=1), model_data)


def read_independent_rows(
    factory_name: str, config: ModelConfig, data: Any, reference: ModelData | None
) -> ModelData:
    """Return the user's validated `data`, for a factory that does not model time series."""
    model_data = build_model_data(
        config.formula,
        config.right_hand_sides,
        data,
        missing=config.missing,
        observation_sources=config.observation_sources,
        formula_version=config.formula_version,
        reference=reference,
    )
    if model_data.time_series:
        raise ValueError(
            f"`{factory_name}` does not support lagged terms. Add the lags to `data` as columns."
        )
    validate_term_arguments(config, model_data)
    return model_data


def resolve_atom_regression(
    config: ModelConfig, normal_config: ModelConfig, data: ModelData
) -> AtomRegressionSpec:
    """Derive the slopes' priors from the normal regression `normal_config`, then add the atoms.

    `config` holds the factory's arguments.
    """
    regression = resolve_config(normal_config, data)
    if group_terms := regression.predictors[1].group_terms:
        # Its effects are not centred, so the atoms' minimum sd would not bound the likelihood.
        raise ValueError(
            f"formulas['sigma'] cannot have the group-level term {group_terms[0].label} under "
            "Dirichlet-process or normal errors. Use its grouping factor as an ordinary term, or "
            "a smooth mixture."
        )
    predictors = [
        replace(predictor, terms=(_drop_intercept(effects, config),))
        for predictor, effects in zip(regression.predictors, regression.slab_terms, strict=True)
    ]
    atoms = build_atoms(replace(config, family=regression.family), data, predictors[0].design)
    atom_config = replace(normal_config, component_count=config.component_count)
    return attach_atoms(atom_config, data, predictors, atoms)


def _drop_intercept(effects: SlabEffects, config: ModelConfig) -> SlabEffects:
    """Return the slopes of `effects`, under the prior that `config` selects."""
    slopes = replace(effects, coefficient_sets=_SLOPES_ONLY)
    if scales := slopes.prior.scales:
        slopes = replace(slopes, prior=replace(slopes.prior, scales=scales.drop_intercept()))
    return convert_to_lasso(slopes, config) if config.slope_prior == "lasso" else slopes


def attach_atoms(
    config: ModelConfig, data: ModelData, predictors: Sequence[Predictor], atoms: Atoms
) -> AtomRegressionSpec:
    """Return the regression with errors from `atoms`, and the slopes of `predictors`."""
    mean, log_sigma = predictors
    mean = replace(mean, terms=(mean.fixed_effects, AtomMean(mean.name, mean.design, atoms)))
    scale_slopes = (log_sigma.fixed_effects,) if log_sigma.design.columns else ()
    intercepts = AtomLogSigma(log_sigma.name, log_sigma.design, atoms)
    log_sigma = replace(log_sigma, terms=(*scale_slopes, intercepts))
    return AtomRegressionSpec(
        replace(config, component_count=atoms.count),
        data,
        ComponentGroup(config.family, atoms.count, (mean, log_sigma)),
        StickBreaking(atoms.count, atoms.prior.concentration_shape, atoms.prior.concentration_rate),
        atoms,
        config.component_count,
    )
