"""Families for a positive response.

lognormal    log y ~ N(mu, sigma²)
gamma        mean mu and shape alpha: the variance is mu²/alpha
weibull      mean mu and shape alpha: P(Y > y) = exp(−(y·Γ(1 + 1/alpha)/mu)^alpha)
"""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy import special

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.families.builtin.gaussian import GAUSSIAN
from pymc_smoothmix.families.links import LOG
from pymc_smoothmix.families.moments import (
    build_moment_estimator,
    compute_mean_and_variance,
    convert_to_cumulants,
    get_first_parameter,
)
from pymc_smoothmix.families.spec import POSITIVES, Dispersion, FamilySpec, Parameter
from pymc_smoothmix.families.stable_functions import LogTails, build_gamma_log_tails

LOCATION_AND_SHAPE = Parameter("mu", LOG, link_sd=2.0), Parameter("alpha", LOG, link_sd=1.5)


def exponentiate_draw(rng: Any, log_y: TensorVariable) -> tuple[Any, TensorVariable]:
    """Return `rng` and y, clipped because draws under vague priors can underflow or overflow."""
    return rng, pt.exp(pt.clip(log_y, -700.0, 700.0))


def _compute_lognormal_moment(
    power: int, mu: Floats, sigma: Floats, log_fraction: Any = 0.0
) -> Floats:
    return np.exp(power * mu + (power * sigma) ** 2 / 2 + log_fraction)


def _compute_lognormal_partial_mean(y: Floats, mu: Floats, sigma: Floats) -> Floats:
    return _compute_lognormal_moment(
        1, mu, sigma, special.log_ndtr((np.log(y) - mu) / sigma - sigma)
    )


def _apply_to_log_response(function: Any) -> Any:
    return lambda y, *eta: function(pt.log(y), *eta)


def _estimate_lognormal_parameters(y: Floats, weight: Floats) -> tuple[float, float]:
    mean, variance = compute_mean_and_variance(np.log(y), weight)
    return mean, np.sqrt(variance)


def _draw_lognormal(*eta: TensorVariable, rng: Any) -> Any:
    assert GAUSSIAN.random
    return exponentiate_draw(*GAUSSIAN.random(*eta, rng=rng))


LOGNORMAL = FamilySpec(
    name="lognormal",
    parameters=GAUSSIAN.parameters,
    support=POSITIVES,
    log_density=lambda y, *eta: GAUSSIAN.log_density(pt.log(y), *eta) - pt.log(y),
    log_tails=_apply_to_log_response(GAUSSIAN.log_tails),
    information=GAUSSIAN.information,
    random=_draw_lognormal,
    mean=lambda mu, sigma: _compute_lognormal_moment(1, mu, sigma),
    cumulants=lambda *theta: convert_to_cumulants(
        *(_compute_lognormal_moment(n, *theta) for n in range(1, 5))
    ),
    partial_mean=_compute_lognormal_partial_mean,
    estimate_parameters=_estimate_lognormal_parameters,
    dispersion=Dispersion(np.log),
    is_heavy_tailed=True,
)


def _build_gamma_shape(log_alpha: TensorVariable) -> tuple[TensorVariable, TensorVariable]:
    """Return alpha and its log, clipped because the density's terms cancel for larger alpha."""
    log_alpha = pt.clip(log_alpha, -60.0, 20.0)
    return pt.exp(log_alpha), log_alpha


def _build_gamma_log_density(y: TensorVariable, log_mu: Any, log_alpha: Any) -> TensorVariable:
    (alpha, log_alpha), log_ratio = _build_gamma_shape(log_alpha), pt.log(y) - log_mu
    log_normalizer = alpha * log_alpha - pt.gammaln(alpha)
    return log_normalizer + alpha * (log_ratio - pt.exp(log_ratio)) - pt.log(y)


def _build_gamma_response_log_tails(y: TensorVariable, log_mu: Any, log_alpha: Any) -> LogTails:
    alpha, log_alpha = _build_gamma_shape(log_alpha)
    return build_gamma_log_tails(alpha, y * pt.exp(log_alpha - log_mu))


def _build_gamma_information(log_mu: Any, log_alpha: Any) -> tuple[TensorVariable, TensorVariable]:
    alpha, _ = _build_gamma_shape(log_alpha)
    return alpha, alpha * (alpha * pt.tri_gamma(alpha) - 1)


def _draw_gamma(log_mu: Any, log_alpha: Any, rng: Any) -> Any:
    alpha, _ = _build_gamma_shape(log_alpha)
    rng, ratio = pm.Gamma.dist(alpha, alpha, rng=rng, return_next_rng=True)
    return exponentiate_draw(rng, log_mu + pt.log(ratio))


GAMMA = FamilySpec(
    name="gamma",
    parameters=LOCATION_AND_SHAPE,
    support=POSITIVES,
    log_density=_build_gamma_log_density,
    log_tails=_build_gamma_response_log_tails,
    information=_build_gamma_information,
    random=_draw_gamma,
    dispersion=Dispersion(np.log, exponent=-2.0),
    mean=get_first_parameter,
    cumulants=lambda mu, alpha: (mu, mu**2 / alpha, 2 * mu**3 / alpha**2, 6 * mu**4 / alpha**3),
    partial_mean=lambda y, mu, alpha: mu * special.gammainc(alpha + 1, alpha * y / mu),
    estimate_parameters=build_moment_estimator(lambda mean, variance: (mean, mean**2 / variance)),
)


def _build_weibull_log_hazard(y: TensorVariable, log_mu: Any, log_alpha: Any) -> TensorVariable:
    """Return log H(y), where H(y) = −log P(Y > y) is the cumulative hazard."""
    return pt.exp(log_alpha) * (pt.log(y) - log_mu + pt.gammaln(1 + pt.exp(-log_alpha)))


def _build_weibull_log_density(y: TensorVariable, log_mu: Any, log_alpha: Any) -> TensorVariable:
    log_hazard = _build_weibull_log_hazard(y, log_mu, log_alpha)
    return log_alpha + log_hazard - pt.exp(log_hazard) - pt.log(y)


def build_hazard_log_tails(log_hazard: TensorVariable) -> LogTails:
    """Return the log tails at a point with this log cumulative hazard."""
    log_cdf = pt.log1mexp(-pt.exp(pt.clip(log_hazard, -40.0, 6.0)))
    return pt.switch(log_hazard < -40, log_hazard, log_cdf), -pt.exp(log_hazard)


def _build_weibull_information(
    log_mu: Any, log_alpha: Any
) -> tuple[TensorVariable, TensorVariable]:
    digamma_difference = 1 - np.euler_gamma - pt.psi(1 + pt.exp(-log_alpha))
    return pt.exp(2 * log_alpha), np.pi**2 / 6 + pt.sqr(digamma_difference)


def _draw_weibull(log_mu: Any, log_alpha: Any, rng: Any) -> Any:
    rng, hazard = pm.Exponential.dist(pt.ones_like(log_mu), rng=rng, return_next_rng=True)
    inverse_alpha = pt.exp(-log_alpha)
    return exponentiate_draw(
        rng, log_mu + inverse_alpha * pt.log(hazard) - pt.gammaln(1 + inverse_alpha)
    )


def _compute_weibull_moment(power: int, mu: Floats, alpha: Floats) -> Floats:
    log_scale = np.log(mu) - special.gammaln(1 + 1 / alpha)
    return np.exp(power * log_scale + special.gammaln(1 + power / alpha))


def _compute_weibull_partial_mean(y: Floats, mu: Floats, alpha: Floats) -> Floats:
    hazard = np.exp(alpha * (np.log(y / mu) + special.gammaln(1 + 1 / alpha)))
    return mu * special.gammainc(1 + 1 / alpha, hazard)


def _estimate_weibull_parameters(y: Floats, weight: Floats) -> tuple[float, float]:
    """Match the mean of y and the variance of log y, which is π²/(6·alpha²)."""
    log_y_sd = _estimate_lognormal_parameters(y, weight)[1]
    return compute_mean_and_variance(y, weight)[0], np.pi / np.sqrt(6) / log_y_sd


WEIBULL = FamilySpec(
    name="weibull",
    parameters=LOCATION_AND_SHAPE,
    support=POSITIVES,
    log_density=_build_weibull_log_density,
    log_tails=lambda y, *eta: build_hazard_log_tails(_build_weibull_log_hazard(y, *eta)),
    information=_build_weibull_information,
    random=_draw_weibull,
    mean=get_first_parameter,
    cumulants=lambda *theta: convert_to_cumulants(
        *(_compute_weibull_moment(n, *theta) for n in range(1, 5))
    ),
    partial_mean=_compute_weibull_partial_mean,
    estimate_parameters=_estimate_weibull_parameters,
    dispersion=Dispersion(np.log, exponent=-1.0, factor=np.pi / np.sqrt(6)),
)
