"""The weights of a Dirichlet process that is truncated at K atoms.

    π_k = V_k·Π_{l<k} (1 − V_l),    V_k ~ Beta(1, c),    V_K = 1,    c ~ Gamma

The free variables are the sticks −log(1 − V_k) ~ Exponential(c), because V_k itself rounds to 1
when the concentration c is small.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np

from pymc_smoothmix.model.mixing.base import Mixing
from pymc_smoothmix.model.priors.distributions import GammaPrior, Prior

_MIN_WEIGHT = 1e-300  # keeps the gradient of every log weight finite


@dataclass(frozen=True, eq=False)
class StickBreaking(Mixing):
    """Stick-breaking weights, with a gamma prior on the concentration."""

    concentration_shape: float
    concentration_rate: float

    has_identified_components = False

    @cached_property
    def priors(self) -> list[Prior]:
        if self.component_count == 1:
            return []
        stick_coords: dict[str, Any] = {"stick_atom": range(self.component_count - 1)}
        return [
            GammaPrior("concentration", {}, self.concentration_shape, self.concentration_rate),
            GammaPrior("stick", stick_coords, 1.0, 1.0, rate_factor="concentration"),
        ]

    def compute_probabilities(
        self, values: Mapping[str, Any], xp: ModuleType = np
    ) -> tuple[Any, Any, Any]:
        if self.component_count == 1:
            return None, None, None
        sticks = values["stick"]
        zero = xp.zeros_like(sticks[..., :1])
        remainder = xp.exp(-xp.concatenate([zero, xp.cumsum(sticks, axis=-1)], axis=-1))
        weights = remainder * xp.concatenate([-xp.expm1(-sticks), zero + 1], axis=-1) + _MIN_WEIGHT
        return None, weights[..., None, :], None
