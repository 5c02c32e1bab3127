"""Coefficients, in the data's units, that are given by variables of the user's own.

Each such coefficient is a linear function r′β of the standardised ones. One of those is changed
so that r′β equals the user's variable, and the value that it had is ignored.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.model.config import GATE, ModelConfig
from pymc_smoothmix.model.terms.slab import SlabEffects
from pymc_smoothmix.validation import validate_names


class Override(NamedTuple):
    name: str  # of the variable
    component: int  # the index into the user's list of priors
    set_index: int
    column: int
    readout: Floats  # (component, 1 + column): r
    direction: Floats  # (component, 1 + column): the change for a unit of the replaced coefficient


@dataclass(frozen=True, eq=False)
class CoefficientOverrides:
    """The overridden coefficients of one predictor."""

    entries: Sequence[Override]

    def apply(self, coefficients: Any, values: Mapping[str, Any], xp: ModuleType = np) -> Any:
        """Return `coefficients` (…, component, 1 + column) with the variables in `values`."""
        readouts = np.array([entry.readout for entry in self.entries])
        directions = np.array([entry.direction for entry in self.entries])
        inverse = np.linalg.inv(np.tensordot(directions, readouts, ([1, 2], [1, 2])))
        result = coefficients
        for entry, direction in zip(
            self.entries, np.tensordot(inverse, directions, 1), strict=True
        ):
            difference = values[entry.name] - (coefficients * entry.readout).sum(axis=(-2, -1))
            result = result + difference[..., None, None] * direction
        return result


def build_overrides(
    config: ModelConfig, effects: SlabEffects, to_data_units: Floats
) -> CoefficientOverrides | None:
    """`to_data_units` (1 + column, 1 + column) maps standardised coefficients to the data's."""
    name, sets, count = effects.name, effects.coefficient_sets, config.component_count
    entries, argument = [], f"priors[{name!r}]['coefficients']"
    for label, is_given in config.coefficient_priors.get(name, {}).items():
        validate_names([label], effects.labels, f"coefficient in {argument}")
        column = effects.labels.index(label)
        set_indices = range(len(sets.labels))[sets.slope_sets if column else sets.intercept_sets]
        is_gate_difference = name == GATE and count == 2
        sharing = sets.sharing_matrix[:, set_indices]
        if not is_gate_difference and (name == GATE or (np.abs(sharing).sum(axis=1) != 1).any()):
            raise ValueError(
                f"{argument} cannot set {label!r}, because no one coefficient determines it. It "
                'needs sharing="separate" or "proportional", and a gate needs two components.'
            )
        if is_given is not None and len(is_given) != len(set_indices):
            raise ValueError(
                f"{argument}[{label!r}] must be one prior, or a list of {len(set_indices)}."
            )
        for k, set_index in enumerate(set_indices):
            if is_given is None or is_given[k]:
                weights = np.array([-1.0, 1.0]) if is_gate_difference else np.eye(count)[k]
                suffix = f"_{k}" if len(set_indices) > 1 else ""
                variable_name = f"{name}[{label}]{suffix}".replace("/", "÷").replace("::", ":")
                direction = np.outer(sharing[:, k], np.eye(len(effects.labels))[column])
                readout = np.outer(weights, to_data_units[column])
                entries.append(Override(variable_name, k, set_index, column, readout, direction))
    return CoefficientOverrides(entries) if entries else None
