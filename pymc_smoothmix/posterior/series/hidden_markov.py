"""Exact stationary moments of a Markov mixture without lags of y.

Given the states, the observations are independent. Unlike those of a switching autoregression, the
moments therefore need no linear system and are available for every family.
"""

import numpy as np

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.model.mixing.stationary import compute_stationary_distribution
from pymc_smoothmix.model.parameters import Parameters
from pymc_smoothmix.model.spec import ModelSpec
from pymc_smoothmix.posterior.series.moments import compute_component_cumulants, standardize_moments


class HiddenMarkovProcess:
    """A `StationaryProcess` with every design column at its training mean."""

    @np.errstate(over="ignore", invalid="ignore")
    def __init__(self, spec: ModelSpec, parameters: Parameters) -> None:
        intercepts = [values[..., 0] for values in parameters.coefficients]
        means, k2, k3, k4 = compute_component_cumulants(spec, intercepts)
        weights = 1.0 if parameters.weight is None else parameters.weight
        self._transition = parameters.transition
        self._stationary = compute_stationary_distribution(parameters.transition, spec.state_count)
        self._mean = self._average_over_states((weights * means).sum(axis=-1))
        deviation = means - self._mean[:, None, None]
        component_moments = (
            deviation,
            deviation**2 + k2,
            deviation**3 + 3 * deviation * k2 + k3,
            deviation**4 + 6 * deviation**2 * k2 + 4 * deviation * k3 + 3 * k2**2 + k4,
        )
        # For each power n: E[(y − E y)^n | state] (draw, state).
        self._state_moments = {
            power: (weights * moment).sum(axis=-1)
            for power, moment in enumerate(component_moments, 1)
        }

    @np.errstate(over="ignore", invalid="ignore")
    def compute_moments(self) -> Floats:
        central = (self._average_over_states(self._state_moments[power]) for power in (2, 3, 4))
        return standardize_moments(self._mean, *central)

    @np.errstate(over="ignore", invalid="ignore")
    def compute_autocorrelation(self, lag_count: int, power: int) -> Floats:
        """Use the autocovariance g′·diag(π)·Pʰ·g, with g the centred E[(y − E y)^power | state]."""
        mean = self._average_over_states(self._state_moments[power])
        centered = propagated = self._state_moments[power] - mean[:, None]
        covariances = []
        for _ in range(lag_count):
            propagated = (self._transition @ propagated[..., None])[..., 0]
            covariances.append(self._average_over_states(centered * propagated))
        variance = self._average_over_states(self._state_moments[2 * power]) - mean**2
        return (np.array(covariances) / variance).T

    def _average_over_states(self, values: Floats) -> Floats:
        return (self._stationary * values).sum(axis=-1)
