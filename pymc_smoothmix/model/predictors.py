"""A linear predictor, as a sum of terms."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.data.formulas.design_matrix import Design
from pymc_smoothmix.model.terms.base import Term
from pymc_smoothmix.model.terms.group import GroupEffects
from pymc_smoothmix.model.terms.overrides import CoefficientOverrides


@dataclass(frozen=True, eq=False)
class Predictor:
    """η_k = α_k + x′β_k + Σ z′u_k in component k, for one parameter of the family or the gate.

    The first of `terms` holds the fixed effects, and the others add to coefficients in its basis.
    """

    name: str
    terms: tuple[Term, ...]
    group_terms: tuple[GroupEffects, ...] = ()
    overrides: CoefficientOverrides | None = None

    @property
    def fixed_effects(self) -> Term:
        return self.terms[0]

    @property
    def design(self) -> Design:
        return self.fixed_effects.design

    @property
    def labels(self) -> tuple[str, ...]:
        """The names of a component's coefficients."""
        return self.fixed_effects.labels

    @property
    def label_dim(self) -> str:
        return f"{self.name}_label"

    @property
    def term_labels(self) -> tuple[str, ...]:
        """The names of the formula's terms, the group-level ones last."""
        return (*self.design.terms, *(term.label for term in self.group_terms))

    @property
    def selectable_terms(self) -> tuple[str, ...]:
        """The formula terms that have an inclusion indicator."""
        return self.fixed_effects.selectable_terms

    def compute_coefficients(self, values: Mapping[str, Any], xp: ModuleType = np) -> Any:
        """Return the sum of the terms' coefficients (…, component, 1 + column)."""
        first, *others = (term.compute_coefficients(values, xp) for term in self.terms)
        total = sum(others, start=first)
        return self.overrides.apply(total, values, xp) if self.overrides else total

    @property
    def unit_conversion(self) -> Floats:
        """The matrix (1 + column, 1 + column) that converts coefficients to the data's units."""
        return self.to_data_units(np.eye(len(self.labels))[None])[0].T

    def to_data_units(self, coefficients: Floats) -> Floats:
        """Convert `coefficients` (draw, component, 1 + column) from standardised covariates."""
        slopes = self.design.to_data_units(coefficients[..., 1:])
        return np.dstack([coefficients[..., 0] - slopes @ self.design.center, slopes])

    def from_data_units(self, coefficients: Floats) -> Floats:
        """Convert `coefficients` (…, 1 + column) to standardised covariates."""
        slopes = coefficients[..., 1:]
        intercepts = coefficients[..., 0] + slopes @ self.design.center
        return np.concatenate([intercepts[..., None], self.design.from_data_units(slopes)], axis=-1)
