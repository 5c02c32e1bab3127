"""The interface and the shared steps of the methods for the stationary moments of y."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.model.spec import ModelSpec
from pymc_smoothmix.posterior.typical_values import build_typical_observation


class StationaryProcess(Protocol):
    """The stationary distribution of y under each of several draws of the parameters."""

    def compute_moments(self) -> Floats:
        """Return the mean, sd, skewness and kurtosis (draw, 4)."""

    def compute_autocorrelation(self, lag_count: int, power: int) -> Floats:
        """Return the autocorrelation of (y − E y)^`power` (draw, lag), from lag 1."""


def compute_component_cumulants(spec: ModelSpec, predictors: Sequence[Floats]) -> list[Floats]:
    """Return the first four cumulants of y (draw, state, component within the state).

    `predictors` holds x′β (draw, component) for each parameter of the family. The offset and any
    trials have their typical values.
    """
    observation = build_typical_observation(spec)
    shape = (len(predictors[0]), spec.state_count, spec.mixing.components_per_state)
    eta = [values.T for values in predictors[: len(spec.family.parameters)]]
    eta[0] = eta[0] + observation.offset
    spec.components.apply_dispersion_bound(eta)
    eta += [
        values[:, None] for values in (*spec.components.member_fields, *observation.family_data)
    ]
    cumulants = spec.evaluator.compute_cumulants(np.array(np.broadcast_arrays(*eta)))
    return [np.broadcast_to(cumulant, eta[0].shape).T.reshape(shape) for cumulant in cumulants]


def standardize_moments(mean: Floats, variance: Floats, third: Floats, fourth: Floats) -> Floats:
    """Return the mean, sd, skewness and kurtosis (draw, 4) from the mean and central moments."""
    return np.column_stack([mean, np.sqrt(variance), third / variance**1.5, fourth / variance**2])
