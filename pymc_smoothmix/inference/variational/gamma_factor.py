"""A gamma factor of a mean-field approximation, optionally truncated above."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import digamma, gammainc, gammaln, hyp1f1


class GammaFactor(NamedTuple):
    """q(h) ∝ h^(shape − 1)·exp(−rate·h) for h ≤ upper; `shape` and `rate` may be arrays."""

    shape: Any
    rate: Any
    upper: float = np.inf

    def _compute_log_mass(self, shift: float = 0.0) -> Any:
        """Return log P(h ≤ upper) under the untruncated Ga(shape + shift, rate)."""
        if self.upper == np.inf:
            return 0.0
        shape, x = self.shape + shift, self.rate * self.upper
        mass = gammainc(shape, x)
        # Where `gammainc` underflows, use Kummer's series on the log scale.
        x = np.minimum(x, shape)
        series = shape * np.log(x) - x - gammaln(shape + 1) + np.log(hyp1f1(1, shape + 1, x))
        return np.where(mass > 1e-250, np.log(np.maximum(mass, 1e-250)), series)

    def compute_mean(self) -> Any:
        return (
            self.shape / self.rate * np.exp(self._compute_log_mass(1.0) - self._compute_log_mass())
        )

    def compute_mean_log(self) -> Any:
        """Return E[log h], the derivative of the log normaliser with respect to `shape`."""
        step = 1e-4 * np.minimum(self.shape, np.sqrt(self.shape))
        log_mass_derivative = (self._compute_log_mass(step) - self._compute_log_mass(-step)) / (
            2 * step
        )
        return digamma(self.shape) - np.log(self.rate) + log_mass_derivative

    def _compute_log_normalizer(self) -> Any:
        return gammaln(self.shape) - self.shape * np.log(self.rate) + self._compute_log_mass()

    def compute_divergence(self, prior_shape: float, prior_rate: float) -> Any:
        """Return KL[q ‖ Ga(prior_shape, prior_rate)], for a prior with the same truncation."""
        prior = GammaFactor(prior_shape, prior_rate, self.upper)
        return (
            (self.shape - prior_shape) * self.compute_mean_log()
            - (self.rate - prior_rate) * self.compute_mean()
            + prior._compute_log_normalizer()
            - self._compute_log_normalizer()
        )
