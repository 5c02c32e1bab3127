"""The linear map from independent sets of coefficients to each component's coefficients."""

from dataclasses import dataclass, replace
from itertools import permutations
from typing import Self

import numpy as np
from scipy.linalg import helmert

from pymc_smoothmix.array_types import Bools, Floats
from pymc_smoothmix.model.config import HIERARCHICAL


@dataclass(frozen=True, eq=False)
class CoefficientSets:
    """Coefficient vectors β_s that are independent a priori.

    The coefficients of component k are Σ_s sharing_matrix[k, s]·β_s.
    """

    labels: tuple[str, ...]
    sharing_matrix: Floats  # (component, set)
    intercept_sets: slice  # the sets that have an intercept
    slope_sets: slice  # the sets that have slopes
    shares_indicators: bool = False  # whether a term is included in all sets or in none
    column_mask: Floats | None = None  # (set with slopes, column): 0 if the set lacks the column

    def restrict(self, is_used: Bools) -> Self:
        """Return these sets as those of the components that are marked in `is_used`."""
        sharing_matrix = np.zeros((len(is_used), len(self.labels)))
        sharing_matrix[is_used], components = self.sharing_matrix, np.flatnonzero(is_used)
        labels = tuple(str(components[int(x)]) if x.isdigit() else x for x in self.labels)
        return replace(self, labels=labels, sharing_matrix=sharing_matrix)


def build_expert_sets(component_count: int, sharing: str, is_symmetric: bool) -> CoefficientSets:
    """Give each component its own intercept, and slopes that follow `sharing`.

    The slopes are their mean plus orthogonal contrasts ("hierarchical"), separate ("separate"),
    shared ("proportional"), or the sum of shared slopes and a deviation ("reference"). In the last
    case, component 0 has no deviation unless `is_symmetric`.
    """
    labels, component_sets = tuple(map(str, range(component_count))), slice(0, component_count)
    if sharing == "separate" or component_count == 1:
        return CoefficientSets(labels, np.eye(component_count), component_sets, component_sets)
    labels = *labels, "shared"
    sharing_matrix = np.column_stack([np.eye(component_count), np.ones(component_count)])
    if sharing == HIERARCHICAL:
        contrasts = _build_contrasts(component_count)
        return CoefficientSets(
            (*labels, *contrasts.labels),
            np.column_stack([sharing_matrix, contrasts.sharing_matrix]),
            component_sets,
            slice(component_count, 2 * component_count),
            shares_indicators=True,
        )
    first_slope_set = component_count if sharing == "proportional" else 0 if is_symmetric else 1
    slope_sets = slice(first_slope_set, component_count + 1)
    return CoefficientSets(labels, sharing_matrix, component_sets, slope_sets)


def build_switching_sets(state_count: int, is_switching: Bools) -> CoefficientSets:
    """Give each state its own coefficient where `is_switching` (1 + column,), else a shared one.

    The intercept must switch if any slope does.
    """
    if not is_switching.any() or state_count == 1:
        return CoefficientSets(("shared",), np.ones((state_count, 1)), slice(0, 1), slice(0, 1))
    if is_switching.all():
        return build_expert_sets(state_count, "separate", is_symmetric=True)
    sets = build_expert_sets(state_count, "proportional", is_symmetric=True)
    slopes = is_switching[1:]
    if not slopes.any():
        return sets
    column_mask = np.array([*[slopes] * state_count, ~slopes], dtype=float)
    all_sets = slice(0, state_count + 1)
    return replace(sets, slope_sets=all_sets, shares_indicators=True, column_mask=column_mask)


def build_transition_sets(state_count: int) -> CoefficientSets:
    """Return the log odds of each change of state against staying. The rows are all pairs."""
    labels = tuple(f"{i} to {j}" for i, j in permutations(range(state_count), 2))
    is_change, all_sets = ~np.eye(state_count, dtype=bool).ravel(), slice(0, len(labels))
    return CoefficientSets(labels, np.eye(state_count**2)[:, is_change], all_sets, all_sets)


def build_gate_sets(component_count: int, is_symmetric: bool) -> CoefficientSets:
    """Return log odds against component 0 or, if `is_symmetric`, orthogonal contrasts."""
    if is_symmetric:
        return _build_contrasts(component_count)
    labels, all_sets = tuple(map(str, range(1, component_count))), slice(0, component_count - 1)
    return CoefficientSets(labels, np.eye(component_count)[:, 1:], all_sets, all_sets)


def _build_contrasts(component_count: int) -> CoefficientSets:
    """Return contrasts under which any two components differ with the variance of one set.

    The prior is then invariant to a permutation of the components.
    """
    labels = tuple(f"contrast {k}" for k in range(1, component_count))
    contrasts, all_sets = -helmert(component_count).T / np.sqrt(2), slice(0, len(labels))
    return CoefficientSets(labels, contrasts, all_sets, all_sets, shares_indicators=True)
