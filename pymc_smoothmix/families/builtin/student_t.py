"""y = mu + sigma·T, where T has a Student t distribution with nu degrees of freedom.

The split t (Li, Villani and Kohn, 2010) has scale sigma below its mode and skew·sigma above it.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy import special, stats

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.families.builtin.gaussian import GAUSSIAN
from pymc_smoothmix.families.links import LOG
from pymc_smoothmix.families.moments import build_moment_estimator, convert_to_cumulants
from pymc_smoothmix.families.spec import REALS, FamilySpec, Parameter
from pymc_smoothmix.families.stable_functions import LogTails

_DEFAULT_NU = 10.0
_NO_SKEW = pt.constant(0.0, dtype="float64")


def _build_nu(log_nu: TensorVariable) -> TensorVariable:
    """Return nu, clipped: for larger nu, y is normal and the log-gamma terms cancel."""
    return pt.exp(pt.clip(log_nu, -10.0, 15.0))


def _build_squared_z(y: Any, mu: Any, log_sigma: Any, log_skew: Any) -> TensorVariable:
    z = (y - mu) * pt.exp(-log_sigma)
    return pt.sqr(z if log_skew is _NO_SKEW else pt.switch(y > mu, pt.exp(-log_skew), 1) * z)


def _build_log_density(
    y: TensorVariable, mu: Any, log_sigma: Any, log_nu: Any, log_skew: Any = _NO_SKEW
) -> TensorVariable:
    nu = _build_nu(log_nu)
    return (
        pt.gammaln((nu + 1) / 2)
        - pt.gammaln(nu / 2)
        - 0.5 * pt.log(np.pi / 4 * nu)
        - log_sigma
        - pt.softplus(log_skew)
        - (nu + 1) / 2 * pt.log1p(_build_squared_z(y, mu, log_sigma, log_skew) / nu)
    )


def _build_log_tails(
    y: Any, mu: Any, log_sigma: Any, log_nu: Any, log_skew: Any = _NO_SKEW
) -> LogTails:
    nu = _build_nu(log_nu)
    squared_z = pt.maximum(_build_squared_z(y, mu, log_sigma, log_skew), 1e-30)
    # Close to the mode, the usual argument nu/(nu + z²) would round to 1.
    is_near_mode = squared_z < 1
    a, b = pt.switch(is_near_mode, 0.5, nu / 2), pt.switch(is_near_mode, nu / 2, 0.5)
    beta_cdf = pt.betainc(a, b, pt.switch(is_near_mode, squared_z, nu) / (nu + squared_z))
    side_mass = pt.sigmoid(pt.switch(y > mu, log_skew, -log_skew))
    tail = side_mass * pt.switch(is_near_mode, 1 - beta_cdf, beta_cdf)
    log_tail, log_complement = pt.log(tail), pt.log1p(-tail)
    return pt.switch(y > mu, log_complement, log_tail), pt.switch(y > mu, log_tail, log_complement)


def _build_information(mu: Any, log_sigma: Any, log_nu: Any, *log_skew: Any) -> list[Any]:
    nu = _build_nu(log_nu)
    mu_information = (nu + 1) / (nu + 3) * pt.exp(-2 * log_sigma - sum(log_skew))
    return [mu_information, 2 * nu / (nu + 3), None, *(None for _ in log_skew)]


def _draw_response(
    mu: Any, log_sigma: Any, log_nu: Any, log_skew: Any = _NO_SKEW, *, rng: Any
) -> Any:
    nu, options = _build_nu(log_nu), {"return_next_rng": True}
    rng, precision = pm.Gamma.dist(nu / 2, nu / 2, rng=rng, **options)
    rng, noise = pm.Normal.dist(0 * mu, rng=rng, **options)
    rng, is_above_mode = pm.Bernoulli.dist(pt.sigmoid(log_skew + 0 * mu), rng=rng, **options)
    distance = pt.exp(log_sigma) * pt.abs(noise) / pt.sqrt(pt.maximum(precision, 1e-300))
    return rng, mu + pt.switch(is_above_mode, pt.exp(log_skew), -1) * distance


def _compute_moment_about_mode(power: int, sigma: Floats, nu: Floats, skew: Any) -> Floats:
    """Return E[(Y − mu)^power]. If `power` ≥ nu, it is infinite if even and NaN if odd."""
    safe_nu = np.where(nu > power, nu, power + 1)
    absolute_moment = safe_nu ** (power / 2) * special.gamma((power + 1) / 2) / np.sqrt(np.pi)
    absolute_moment /= special.poch((safe_nu - power) / 2, power / 2)
    moment = sigma**power * absolute_moment * (skew ** (power + 1) + (-1) ** power) / (1 + skew)
    return np.where(nu > power, moment, np.nan if power % 2 else np.inf)


def _compute_mean(mu: Floats, sigma: Floats, nu: Floats, skew: Any = 1.0) -> Floats:
    return mu + _compute_moment_about_mode(1, sigma, nu, skew)


def _compute_cumulants(
    mu: Floats, sigma: Floats, nu: Floats, skew: Any = 1.0
) -> tuple[Floats, ...]:
    mean_offset, *higher_cumulants = convert_to_cumulants(
        *(_compute_moment_about_mode(power, sigma, nu, skew) for power in range(1, 5))
    )
    return mu + mean_offset, *higher_cumulants


def _compute_partial_mean(
    y: Floats, mu: Floats, sigma: Floats, nu: Floats, skew: Any = 1.0
) -> Floats:
    """Return E[Y·1{Y ≤ y}] from the expectation of Y over the tail beyond `y`."""
    scale_factor = np.where(y > mu, skew, 1.0)
    z, side_weight = np.abs(y - mu) / (sigma * scale_factor), 2 * scale_factor / (1 + skew)
    tail_deviation = (
        sigma * scale_factor * (nu + z**2) / np.where(nu > 1, nu - 1, 1) * stats.t.pdf(z, nu)
    )
    tail = side_weight * (
        mu * special.stdtr(nu, -z) + np.where(y > mu, tail_deviation, -tail_deviation)
    )
    return np.where(
        nu > 1, np.where(y > mu, _compute_mean(mu, sigma, nu, skew) - tail, tail), -np.inf
    )


def _match_moments(mean: float, variance: float) -> tuple[float, float, float]:
    return mean, np.sqrt(variance * (1 - 2 / _DEFAULT_NU)), _DEFAULT_NU


STUDENT_T = FamilySpec(
    name="student_t",
    parameters=(*GAUSSIAN.parameters, Parameter("nu", LOG, link_sd=1.0, is_shape=True)),
    support=REALS,
    dispersion=GAUSSIAN.dispersion,
    log_density=_build_log_density,
    log_tails=_build_log_tails,
    information=_build_information,
    random=_draw_response,
    mean=_compute_mean,
    cumulants=_compute_cumulants,
    partial_mean=_compute_partial_mean,
    estimate_parameters=build_moment_estimator(_match_moments),
    is_heavy_tailed=True,
)

SPLIT_T = replace(
    STUDENT_T,
    name="split_t",
    parameters=(*STUDENT_T.parameters, Parameter("skew", LOG, link_sd=1.0, is_shape=True)),
    estimate_parameters=build_moment_estimator(
        lambda mean, variance: (*_match_moments(mean, variance), 1.0)
    ),
)
