"""y ~ Beta(mu·kappa, (1 − mu)·kappa), with variance mu·(1 − mu)/(1 + kappa)."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy import stats

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.families.links import LOG, LOGIT
from pymc_smoothmix.families.moments import build_moment_estimator, get_first_parameter
from pymc_smoothmix.families.spec import PROPORTIONS, Dispersion, FamilySpec, Parameter
from pymc_smoothmix.families.stable_functions import LogTails, build_beta_log_tails

# For a larger `log_kappa` the log-gamma terms cancel, and rounding error creates spurious maxima.
_MAX_LOG_KAPPA = 30.0


def build_beta_shapes(
    logit_mu: TensorVariable, log_kappa: TensorVariable
) -> tuple[TensorVariable, ...]:
    """Return the shapes a and b of the beta distribution, and their sum kappa."""
    kappa = pt.exp(pt.minimum(log_kappa, _MAX_LOG_KAPPA))
    return pt.sigmoid(logit_mu) * kappa, pt.sigmoid(-logit_mu) * kappa, kappa


def _build_log_density(
    y: TensorVariable, logit_mu: TensorVariable, log_kappa: TensorVariable
) -> TensorVariable:
    a, b, kappa = build_beta_shapes(logit_mu, log_kappa)
    return (
        pt.gammaln(kappa)
        - pt.gammaln(a)
        - pt.gammaln(b)
        + (a - 1) * pt.log(y)
        + (b - 1) * pt.log1p(-y)
    )


def _build_information(
    logit_mu: TensorVariable, log_kappa: TensorVariable
) -> tuple[TensorVariable, ...]:
    a, b, kappa = build_beta_shapes(logit_mu, log_kappa)
    trigamma_a, trigamma_b = pt.tri_gamma(a), pt.tri_gamma(b)
    return (
        pt.sqr(a * b / kappa) * (trigamma_a + trigamma_b),
        pt.sqr(a) * trigamma_a + pt.sqr(b) * trigamma_b - pt.sqr(kappa) * pt.tri_gamma(kappa),
    )


def _build_log_tails(y: TensorVariable, *eta: TensorVariable) -> LogTails:
    a, b, _ = build_beta_shapes(*eta)
    return build_beta_log_tails(a, b, pt.log(y) - pt.log1p(-y))


def _draw_response(logit_mu: TensorVariable, log_kappa: TensorVariable, rng: Any) -> Any:
    a, b, _ = build_beta_shapes(logit_mu, log_kappa)
    a, b = pt.maximum(a, 1e-300), pt.maximum(b, 1e-300)  # A vague prior can make them underflow.
    rng, y = pm.Beta.dist(a, b, rng=rng, return_next_rng=True)
    # With small a or b, draws can round to 0 or 1, which are outside the support.
    return rng, pt.clip(y, 1e-300, 1 - 2.0**-53)


def _compute_cumulants(mu: Floats, kappa: Floats) -> tuple[Floats, ...]:
    a, b = mu * kappa, (1 - mu) * kappa
    _, variance, skewness, excess_kurtosis = stats.beta.stats(a, b, moments="mvsk")
    return mu, variance, skewness * variance**1.5, excess_kurtosis * variance**2


BETA = FamilySpec(
    name="beta",
    parameters=(
        Parameter("mu", LOGIT, link_sd=1.5, published_sd=0.2),
        Parameter("kappa", LOG, link_sd=1.5, published_sd=10.0),
    ),
    support=PROPORTIONS,
    log_density=_build_log_density,
    log_tails=_build_log_tails,
    information=_build_information,
    random=_draw_response,
    dispersion=Dispersion(lambda y: 2 * np.arcsin(np.sqrt(y)), exponent=-2.0),
    mean=get_first_parameter,
    cumulants=_compute_cumulants,
    partial_mean=lambda y, mu, kappa: mu * stats.beta.cdf(y, mu * kappa + 1, (1 - mu) * kappa),
    estimate_parameters=build_moment_estimator(
        lambda mean, variance: (mean, mean * (1 - mean) / variance - 1)
    ),
)
