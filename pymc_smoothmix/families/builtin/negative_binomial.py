"""y ~ NegativeBinomial(mu, alpha), with variance mu·(1 + mu/alpha)."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy import special

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.families.builtin.poisson import (
    COUNT_MEAN,
    clip_dispersion,
    clip_log_dispersion,
    compute_variance_ratio,
    draw_poisson,
)
from pymc_smoothmix.families.links import LOG
from pymc_smoothmix.families.moments import build_moment_estimator, get_first_parameter
from pymc_smoothmix.families.spec import COUNTS, FamilySpec, Parameter
from pymc_smoothmix.families.stable_functions import (
    LogTails,
    build_beta_log_tails,
    log_rising_factorial,
)


def _build_log_density(
    y: TensorVariable, log_mu: TensorVariable, log_alpha: TensorVariable
) -> TensorVariable:
    log_alpha = clip_log_dispersion(log_alpha)
    alpha, log_odds = pt.exp(log_alpha), log_mu - log_alpha
    return (
        log_rising_factorial(alpha, y)
        - pt.gammaln(y + 1)
        + y * log_odds
        - (alpha + y) * pt.softplus(log_odds)
    )


def _build_information(
    log_mu: TensorVariable, log_alpha: TensorVariable
) -> tuple[TensorVariable, None]:
    log_alpha = clip_log_dispersion(log_alpha)
    return pt.exp(log_alpha) * pt.sigmoid(log_mu - log_alpha), None


def _draw_response(log_mu: TensorVariable, log_alpha: TensorVariable, rng: Any) -> Any:
    alpha = pt.exp(clip_log_dispersion(log_alpha))
    rng, frailty = pm.Gamma.dist(alpha, alpha, rng=rng, return_next_rng=True)
    return draw_poisson(pt.exp(log_mu + pt.log(frailty)), rng)


def _build_log_tails(
    y: TensorVariable, log_mu: TensorVariable, log_alpha: TensorVariable
) -> LogTails:
    log_alpha = clip_log_dispersion(log_alpha)
    return build_beta_log_tails(pt.exp(log_alpha), y + 1, log_alpha - log_mu)


def _compute_cumulants(mu: Floats, alpha: Floats) -> tuple[Floats, ...]:
    odds = mu / clip_dispersion(alpha)
    variance = mu * (1 + odds)
    return mu, variance, variance * (1 + 2 * odds), variance * (1 + 6 * odds * (1 + odds))


def _compute_partial_mean(y: Floats, mu: Floats, alpha: Floats) -> Floats:
    """Use that y·f(y)/mu is the mass at y − 1 of a negative binomial with shape alpha + 1."""
    alpha = clip_dispersion(alpha)
    return mu * special.betaincc(np.maximum(y, 1), alpha + 1, mu / (mu + alpha)) * (y >= 1)


NEGATIVE_BINOMIAL = FamilySpec(
    name="negative_binomial",
    parameters=(COUNT_MEAN, Parameter("alpha", LOG, link_sd=1.5, published_sd=10.0)),
    support=COUNTS,
    log_density=_build_log_density,
    log_tails=_build_log_tails,
    information=_build_information,
    random=_draw_response,
    mean=get_first_parameter,
    cumulants=_compute_cumulants,
    partial_mean=_compute_partial_mean,
    estimate_parameters=build_moment_estimator(
        lambda mean, variance: (mean, mean / (compute_variance_ratio(mean, variance) - 1))
    ),
)
