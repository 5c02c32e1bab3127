"""Fixed effects under Geweke's conditionally conjugate prior; see `priors.conjugate`."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, compress
from types import ModuleType
from typing import Any

import numpy as np

from pymc_smoothmix.array_types import Ints
from pymc_smoothmix.data.formulas.hierarchy import find_lower_order_terms
from pymc_smoothmix.data.model_data import ModelData
from pymc_smoothmix.model.config import GATE, ModelConfig
from pymc_smoothmix.model.mixing.stationary import compute_stationary_distribution
from pymc_smoothmix.model.priors.conjugate import ConjugatePrior, build_conjugate_prior
from pymc_smoothmix.model.priors.distributions import BernoulliPrior, Prior
from pymc_smoothmix.model.priors.selectable import find_named_terms, find_selectable_terms
from pymc_smoothmix.model.terms.base import SelectableEffects, Term


@dataclass(frozen=True, eq=False)
class ConjugateEffects(SelectableEffects):
    """The terms of mu, sigma and the gate share one joint `prior`."""

    prior: ConjugatePrior
    heredity_pairs: Ints

    @property
    def heredity(self) -> Ints:
        return self.heredity_pairs

    @cached_property
    def indicator_prior(self) -> BernoulliPrior | None:
        coords: dict[str, Any] = {f"{self.name}_term": self.selectable_terms}
        return (
            BernoulliPrior(f"{self.name}_included", coords, 0.5) if self.selectable_terms else None
        )

    def _mask_columns(self, coefficients: Any, values: Mapping[str, Any]) -> Any:
        """Set the columns of excluded terms to 0 in `coefficients` (…, component, 1 + column)."""
        if not self.indicator_prior:
            return coefficients
        identity = np.eye(len(self.labels))
        mask = self.compute_column_mask(values[self.indicator_prior.name]) @ identity[1:]
        return coefficients * (identity[0] + mask)[..., None, :]


@dataclass(frozen=True, eq=False)
class ConjugateMean(ConjugateEffects):
    """The common coefficients β plus each component's offsets α."""

    @property
    def priors(self) -> list[Prior]:
        # The prior of the offsets may be conditional on the precisions.
        others = filter(None, [self.prior.offset, self.indicator_prior])
        return [*self.prior.precision_priors, self.prior.common, *others]

    def compute_coefficients(self, values: Mapping[str, Any], xp: ModuleType = np) -> Any:
        prior, identity = self.prior, np.eye(self.prior.column_count)
        mean = values["mu_common"][..., None, :] @ identity[prior.common_columns]
        if prior.offset and prior.has_zero_mean_offsets:
            mean = mean + self._compute_zero_mean_offsets(values, xp)[..., None] * identity[0]
        elif prior.offset:
            mean = mean + values["mu_offset"] @ identity[prior.varying_columns]
        return self._mask_columns(mean * np.ones((prior.component_count, 1)), values)

    def _compute_zero_mean_offsets(self, values: Mapping[str, Any], xp: ModuleType) -> Any:
        """Return φ_i + ψ_ij (…, component), where π′φ = 0 and r_i′ψ_i = 0.

        π is the stationary distribution, and r_i holds the component weights of state i.
        """
        assert self.prior.offset
        state_count, per_state = self.prior.state_count, self.prior.components_per_state
        state, index_in_state = np.divmod(np.arange(self.prior.component_count), per_state)
        contrasts, offsets = values["mu_offset"][..., 0], 0.0
        contrast_indices = np.arange(len(self.prior.offset.state))
        between_count = len(contrast_indices) - state_count * (per_state - 1)
        if between_count:
            stationary = compute_stationary_distribution(values["transition"], state_count, xp)
            between = contrasts[..., contrast_indices[:between_count]]
            offsets = _map_to_complement(stationary, between, state_count, xp)[..., state]
        if per_state > 1:
            within = contrasts[..., contrast_indices[between_count:].reshape(state_count, -1)]
            psi = _map_to_complement(values["weight"], within, per_state, xp)
            offsets = offsets + psi[..., state, index_in_state]
        return offsets


@dataclass(frozen=True, eq=False)
class ConjugateLogSigma(ConjugateEffects):
    """The intercept log σ_ij = −½·log(h·h_i·h_ij)."""

    @property
    def priors(self) -> list[Prior]:
        return self.prior.precision_priors

    def compute_coefficients(self, values: Mapping[str, Any], xp: ModuleType = np) -> Any:
        prior = self.prior
        components = np.arange(prior.component_count)
        state, index_in_state = np.divmod(components, prior.components_per_state)
        precision = values["precision"][..., None] * np.ones(prior.component_count)
        if prior.state_count > 1:
            precision = precision * values["state_precision"][..., state]
        if prior.components_per_state > 1:
            precision = precision * values["component_precision"][..., state, index_in_state]
        return -0.5 * xp.log(precision)[..., None]


@dataclass(frozen=True, eq=False)
class ConjugateGate(ConjugateEffects):
    """The coefficients of a probit gate, which sum to zero over the components."""

    @property
    def priors(self) -> list[Prior]:
        priors = self.prior.gate_precision, self.prior.gate, self.indicator_prior
        return [prior for prior in priors if prior]

    def compute_coefficients(self, values: Mapping[str, Any], xp: ModuleType = np) -> Any:
        coefficients = xp.matmul(self.prior.gate_sharing_matrix, values["gate_contrast"])
        return self._mask_columns(coefficients, values)


def build_conjugate_terms(config: ModelConfig, data: ModelData) -> list[Term]:
    """Return the fixed effects of mu, sigma and any gate."""
    smooths = (compress(d.terms, d.find_smooth_terms()) for d in data.designs.values())
    for label in chain((label for _, label in data.observation_spec.group_designs), *smooths):
        raise ValueError(
            f"The conjugate priors of this model do not support the term {label}. Use "
            '`smooth_mixture`, with sharing="proportional" for common slopes and gate="~ 1" for '
            'constant weights, or `markov_mixture` with priors="unit_information".'
        )
    term_types: dict[str, type[ConjugateEffects]] = {
        "mu": ConjugateMean,
        "sigma": ConjugateLogSigma,
        GATE: ConjugateGate,
    }
    designs = {name: data.designs[name] for name in term_types if name in data.designs}
    selections = {}
    for name, design in designs.items():
        is_kept = find_named_terms(design, config.keep) | (name not in config.select)
        is_lower_order = find_lower_order_terms(design.formula_terms) & config.preset.is_adaptive
        selections[name] = find_selectable_terms(design, is_kept, is_lower_order)
    prior = build_conjugate_prior(config, data, {name: s[0] for name, s in selections.items()})
    return [
        term_types[name](name, designs[name], prior, heredity, selectable_terms=terms)
        for name, (terms, heredity) in selections.items()
    ]


def _map_to_complement(p: Any, contrasts: Any, size: int, xp: ModuleType) -> Any:
    """Map `contrasts` (…, size − 1) isometrically to the orthogonal complement of p (…, size).

    This applies to (0, contrasts) the Householder reflection that takes the first axis to −p/‖p‖.
    """
    u = p / xp.sqrt((p * p).sum(axis=-1, keepdims=True)) + np.eye(size)[0]
    padded = contrasts @ np.eye(size)[1:]
    return padded - u * (u * padded).sum(axis=-1, keepdims=True) / u[..., :1]
