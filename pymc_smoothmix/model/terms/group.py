"""A group-level term: normal effects for each level of a factor, with a learnt covariance.

    η_k += z′ Σ_s M_ks·u_sl,    u_sl = γ·diag(σ_s)·C_s·ε_sl,    ε_sl ~ N(0, I)

Here l is the row's level, M the sharing matrix of the coefficient sets s, γ the inclusion
indicator, and C_s the Cholesky factor of a correlation matrix. The free variables are γ, σ, the
partial correlations and the standardised effects ε.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.data.group_design import GroupDesign
from pymc_smoothmix.model.parameters import GroupValues
from pymc_smoothmix.model.priors.distributions import BernoulliPrior, Prior
from pymc_smoothmix.model.priors.group_level import (
    HalfStudentTPrior,
    PartialCorrelationPrior,
    StandardNormalPrior,
)


@dataclass(frozen=True, eq=False)
class GroupEffects:
    """One group-level term of one predictor, with its prior."""

    name: str  # the prefix of its variables
    predictor_name: str
    design: GroupDesign
    sharing_matrix: Floats  # (component or 1, set): M
    covariance_index: Ints  # (set,): sets with an equal index share σ and C
    scale: float  # of the half-t prior of σ
    inclusion: float  # the prior probability of γ = 1; if it is 1, γ is not a variable

    @property
    def key(self) -> tuple[str, str]:
        """The key of its level matrix in `ObservationData`, and of its values in `Parameters`."""
        return self.predictor_name, self.label

    @property
    def label(self) -> str:
        return self.design.formula.label

    @property
    def shape(self) -> tuple[int, int, int]:
        """The shape (set, effect, level) of ε."""
        return len(self.covariance_index), len(self.design.labels), len(self.design.levels)

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """The indices (a, b), with a > b, of the effects whose correlation is learnt."""
        count = len(self.design.labels) * self.design.formula.is_correlated
        return [(a, b) for a in range(count) for b in range(a)]

    @property
    def hyperparameter_labels(self) -> list[str]:
        """The names of the standard deviations, then of the correlations."""
        labels, factor = self.design.labels, self.design.formula.factor_label
        return [
            *(f"sd({label} | {factor})" for label in labels),
            *(f"cor({labels[b]}, {labels[a]} | {factor})" for a, b in self.pairs),
        ]

    @cached_property
    def priors_by_role(self) -> dict[str, Prior]:
        name, labels = self.name, self.design.labels
        covariances: dict[str, Any] = {f"{name}_covariance": range(self.covariance_index[-1] + 1)}
        effects: dict[str, Any] = {f"{name}_effect": labels}
        priors: dict[str, Prior] = {
            "sd": HalfStudentTPrior(f"{name}_sd", covariances | effects, self.scale)
        }
        if self.pairs:
            pairs = {f"{name}_pair": [f"{labels[b]}, {labels[a]}" for a, b in self.pairs]}
            priors["correlation"] = PartialCorrelationPrior(
                f"{name}_correlation", covariances | pairs, len(labels)
            )
        if self.inclusion < 1:
            priors["included"] = BernoulliPrior(f"{name}_included", {}, self.inclusion)
        sets: dict[str, Any] = {f"{name}_set": range(len(self.covariance_index))}
        levels = {f"{name}_level": list(map(str, self.design.levels))}
        priors["standardized"] = StandardNormalPrior(
            f"{name}_standardized", sets | effects | levels
        )
        return priors

    @property
    def priors(self) -> list[Prior]:
        return list(self.priors_by_role.values())

    def compute_values(self, values: Mapping[str, Any], xp: ModuleType = np) -> GroupValues:
        """Map the free variables, which are arrays or tensors, to the effects' factors."""
        by_role = {role: values[prior.name] for role, prior in self.priors_by_role.items()}
        set_count, effect_count, _ = self.shape
        factor = by_role["sd"][..., None] * self._compute_correlation_factor(by_role, xp)
        if "included" in by_role:
            factor = factor * by_role["included"][..., None, None, None]
        loadings = [
            self.sharing_matrix[:, s, None, None] * factor[..., None, index, :, :]
            for s, index in enumerate(self.covariance_index.tolist())
        ]
        standardized = by_role["standardized"]
        shape = *standardized.shape[:-3], set_count * effect_count, len(self.design.levels)
        return GroupValues(xp.concatenate(loadings, axis=-1), standardized.reshape(shape))

    def _compute_correlation_factor(self, by_role: Mapping[str, Any], xp: ModuleType) -> Any:
        """Return C (…, covariance, effect, effect), where C_ab = c_ab·Π_{m<b} √(1 − c_am²)."""
        identity = np.eye(len(self.design.labels))
        if not self.pairs:
            return identity
        positions = np.array([np.outer(identity[a], identity[b]) for a, b in self.pairs])
        partial = (by_role["correlation"][..., None, None] * positions).sum(axis=-3)
        log_products = xp.log1p(-(partial**2)) @ np.triu(1 - identity)
        return (partial + identity) * xp.exp(log_products / 2)

    def compute_hyperparameters(self, loadings: Floats) -> Floats:
        """Return the values (…, hyperparameter) in the data's units, from `GroupValues.loadings`.

        The correlations of an excluded term are 0.
        """
        factor = self.design.to_data_units @ loadings
        covariance = factor @ factor.mT
        sd = np.sqrt(np.diagonal(covariance, axis1=-2, axis2=-1))
        rows, columns = np.array(self.pairs, dtype=np.int64).reshape(-1, 2).T
        products = sd[..., rows] * sd[..., columns]
        correlation = covariance[..., rows, columns] / np.where(products > 0, products, 1.0)
        return np.concatenate([sd, correlation], axis=-1)
