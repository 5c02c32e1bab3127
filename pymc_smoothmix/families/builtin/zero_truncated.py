"""The Poisson and negative binomial distributions given y > 0: the bases of the hurdle counts.

Both are the value at time 1 of a compound Poisson process, all of whose parameters grow in
proportion to time. Given y > 0, the process makes a first jump and runs for the remaining time.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.families.builtin.negative_binomial import NEGATIVE_BINOMIAL
from pymc_smoothmix.families.builtin.poisson import POISSON, clip_dispersion, clip_log_dispersion
from pymc_smoothmix.families.moments import (
    compute_mean_and_variance,
    convert_to_cumulants,
    convert_to_raw_moments,
)
from pymc_smoothmix.families.spec import FamilySpec, Support
from pymc_smoothmix.families.stable_functions import LogTails
from pymc_smoothmix.kernels.random.branching import MAX_POISSON_RATE

_POSITIVE_COUNTS = Support("positive integers", 0, np.inf, is_discrete=True)
_MIN_ESTIMATE = 0.05
_MIN_RATE = 1e-150
_MAX_RATE = 100.0  # At higher rates P(Y > 0) is 1, and its second derivative would overflow.


def _clip_log_mean(eta: Sequence[TensorVariable]) -> tuple[TensorVariable, ...]:
    """Keep the jump rate from underflowing. That far down, y is 1 to working precision."""
    return pt.maximum(eta[0], np.log(_MIN_RATE)), *eta[1:]


@dataclass(frozen=True)
class _TruncatedFunctions:
    """The functions of the `FamilySpec`, which take the parameters of `base`."""

    base: Any
    compute_jump_rate: Callable[..., Floats]  # (θ_1, …) → −log P(Y = 0)
    # The same of (η_1, …) in PyTensor. The density of `base` at 0 lacks the relative accuracy.
    build_jump_rate: Callable[..., TensorVariable]
    draw_jump: Callable[..., Any]  # like `FamilySpec.random`

    def _build_log_positive_probability(self, *eta: TensorVariable) -> TensorVariable:
        return pt.log1mexp(-pt.minimum(self.build_jump_rate(*eta), _MAX_RATE))

    def build_log_density(self, y: TensorVariable, *eta: TensorVariable) -> TensorVariable:
        eta = _clip_log_mean(eta)
        return self.base.log_density(y, *eta) - self._build_log_positive_probability(*eta)

    def build_log_tails(self, y: TensorVariable, *eta: TensorVariable) -> LogTails:
        eta = _clip_log_mean(eta)
        log_sf = self.base.log_tails(y, *eta)[1] - self._build_log_positive_probability(*eta)
        return pt.log1mexp(pt.minimum(log_sf, -1e-16)), log_sf

    def draw_response(self, *eta: TensorVariable, rng: Any) -> Any:
        rate = self.build_jump_rate(*_clip_log_mean(eta))
        rng, uniform = pm.Uniform.dist(pt.zeros_like(rate), rng=rng, return_next_rng=True)
        log_remaining_time = pt.log1p(pt.log1p(uniform * pt.expm1(-rate)) / rate)
        rng, jump = self.draw_jump(*eta, rng=rng)
        rng, remainder = self.base.random(*(x + log_remaining_time for x in eta), rng=rng)
        return rng, jump + remainder

    def _condition(self, expectation: Floats, theta: Sequence[Floats]) -> Floats:
        return expectation / -np.expm1(-np.maximum(self.compute_jump_rate(*theta), _MIN_RATE))

    def compute_mean(self, *theta: Floats) -> Floats:
        return self._condition(self.base.mean(*theta), theta)

    def compute_cumulants(self, *theta: Floats) -> Sequence[Floats]:
        moments = convert_to_raw_moments(*self.base.cumulants(*theta))
        return convert_to_cumulants(*(self._condition(moment, theta) for moment in moments))

    def compute_partial_mean(self, y: Floats, *theta: Floats) -> Floats:
        return self._condition(self.base.partial_mean(y, *theta), theta)

    def build_family(self, estimate_parameters: Callable[..., Sequence[float]]) -> FamilySpec:
        return FamilySpec(
            name=self.base.name,
            parameters=self.base.parameters,
            support=_POSITIVE_COUNTS,
            log_density=self.build_log_density,
            log_tails=self.build_log_tails,
            random=self.draw_response,
            mean=self.compute_mean,
            cumulants=self.compute_cumulants,
            partial_mean=self.compute_partial_mean,
            estimate_parameters=estimate_parameters,
        )


def _build_logarithmic_jump_rate(log_mu: Any, log_alpha: Any) -> TensorVariable:
    log_alpha = clip_log_dispersion(log_alpha)
    return pt.exp(log_alpha) * pt.softplus(log_mu - log_alpha)


def _draw_logarithmic_jump(log_mu: Any, log_alpha: Any, rng: Any) -> Any:
    """Draw from the logarithmic series, a mixture of geometric distributions (Kemp, 1981)."""
    jump_intensity = pt.softplus(log_mu - clip_log_dispersion(log_alpha))
    rng, uniform = pm.Uniform.dist(pt.zeros_like(log_mu), rng=rng, return_next_rng=True)
    rng, exponential = pm.Exponential.dist(pt.ones_like(log_mu), rng=rng, return_next_rng=True)
    failure_count = exponential / abs(pt.log1mexp(-uniform * jump_intensity))
    return rng, 1 + pt.minimum(failure_count, MAX_POISSON_RATE).astype("int64")


def _estimate_poisson_mean(y: Floats, weight: Floats) -> tuple[float]:
    """Use that y·f(y) sums to mu·P(Y > 0) over y > 1 (Plackett, 1953)."""
    return (max(np.average(y * (y > 1), weights=weight), _MIN_ESTIMATE),)


def _estimate_negative_binomial_parameters(y: Floats, weight: Floats) -> tuple[float, float]:
    """Match the mean, the variance and the fraction of ones (Brass, 1958)."""
    mean, variance = compute_mean_and_variance(y, weight)
    one_fraction = np.average(y == 1, weights=weight)
    probability = min(mean * (1 - one_fraction) / variance, 0.95)
    alpha = max((probability * mean - one_fraction) / (1 - probability), 4 * _MIN_ESTIMATE)
    return alpha * (1 - probability) / probability, alpha


POSITIVE_POISSON = _TruncatedFunctions(
    POISSON, lambda mu: mu, pt.exp, lambda log_mu, rng: (rng, 1)
).build_family(_estimate_poisson_mean)

POSITIVE_NEGATIVE_BINOMIAL = _TruncatedFunctions(
    NEGATIVE_BINOMIAL,
    lambda mu, alpha: clip_dispersion(alpha) * np.log1p(mu / clip_dispersion(alpha)),
    _build_logarithmic_jump_rate,
    _draw_logarithmic_jump,
).build_family(_estimate_negative_binomial_parameters)
