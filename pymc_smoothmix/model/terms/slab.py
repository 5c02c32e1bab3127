"""Fixed effects with normal intercepts and a spike-and-slab prior on the slopes."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np

from pymc_smoothmix.array_types import Ints
from pymc_smoothmix.model.coefficient_sets import CoefficientSets
from pymc_smoothmix.model.priors.elicitation import CoefficientPrior
from pymc_smoothmix.model.terms.base import SelectableEffects


@dataclass(frozen=True, eq=False)
class SlabEffects(SelectableEffects):
    """The slopes are the slab's values times the inclusion indicators of their formula terms.

    The free variables are listed in `variable_names`. They have their own PyMC distributions, so
    they are not among `priors`.
    """

    coefficient_sets: CoefficientSets
    prior: CoefficientPrior

    @cached_property
    def variable_names(self) -> dict[str, str]:
        """The names of the free variables, by role."""
        return self._build_variable_names()

    @property
    def penalty_name(self) -> str:
        """The name that the penalty variable has if the slopes are under the lasso."""
        return f"{self.name}_penalty"

    def _build_variable_names(self) -> dict[str, str]:
        sets = self.coefficient_sets
        is_present = {
            "scale": self.prior.scales,
            "intercept": sets.labels[sets.intercept_sets],
            "inclusion": self.selectable_terms and self.prior.inclusion_beta,
            "included": self.selectable_terms,
            "slab": self.design.columns,
        }
        return {role: f"{self.name}_{role}" for role in is_present if is_present[role]}

    @property
    def heredity(self) -> Ints:
        return self.prior.heredity

    def compute_column_mask(self, included: Any) -> Any:
        """Return the mask (…, set or 1, column), or None if every slope is always included."""
        sets = self.coefficient_sets
        if included is None:
            return sets.column_mask
        mask = super().compute_column_mask(included)
        mask = mask[..., None, :] if sets.shares_indicators else mask
        return mask if sets.column_mask is None else mask * sets.column_mask

    def compute_coefficients(self, values: Mapping[str, Any], xp: ModuleType = np) -> Any:
        sets = self.coefficient_sets
        by_role = {role: values[name] for role, name in self.variable_names.items()}
        intercept, included, slab = map(by_role.get, ("intercept", "included", "slab"))
        if intercept is None:  # another term of the predictor supplies it
            intercept = np.zeros(0) if slab is None else xp.zeros_like(slab[..., 0, :0])
        intercept_sharing = sets.sharing_matrix[:, sets.intercept_sets]
        intercepts = (intercept_sharing * intercept[..., None, :]).sum(axis=-1)[..., None]
        if slab is None:
            return intercepts
        slopes = slab if (mask := self.compute_column_mask(included)) is None else slab * mask
        slopes = xp.matmul(sets.sharing_matrix[:, sets.slope_sets], slopes)
        return xp.concatenate([intercepts, slopes], axis=-1)
