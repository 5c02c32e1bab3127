"""The inverse Gaussian distribution, with mean mu and variance mu³/lam.

P(Y ≤ y) = Φ(a) + exp(2·lam/mu)·Φ(−b),    a, b = √(lam/y)·(y/mu ∓ 1)
"""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy import special

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.families.builtin.positive import LOCATION_AND_SHAPE, exponentiate_draw
from pymc_smoothmix.families.links import LOG
from pymc_smoothmix.families.moments import get_first_parameter
from pymc_smoothmix.families.spec import POSITIVES, Dispersion, FamilySpec, Parameter
from pymc_smoothmix.families.stable_functions import LogTails, log_add_exp, log_normal_cdf


def _build_log_density(y: TensorVariable, log_mu: Any, log_lam: Any) -> TensorVariable:
    deviance = pt.exp(log_lam) * pt.sqr(y * pt.exp(-log_mu) - 1) / y
    return 0.5 * log_lam - 0.5 * deviance - 0.5 * (np.log(2 * np.pi) + 3 * pt.log(y))


def _build_log_tails(y: TensorVariable, log_mu: Any, log_lam: Any) -> LogTails:
    """Write the second term as ½·erfcx(b/√2)·exp(−a²/2), in which nothing overflows."""
    root, ratio = pt.exp((log_lam - pt.log(y)) / 2), y * pt.exp(-log_mu)
    a, b = root * (ratio - 1), root * (ratio + 1)
    log_term = pt.log(pt.erfcx(b * np.sqrt(0.5)) / 2) - a * a / 2
    log_upper = log_normal_cdf(-a)
    log_sf = log_upper + pt.log1mexp(pt.minimum(log_term - log_upper, -1e-16))
    return log_add_exp(log_normal_cdf(a), log_term), log_sf


def _draw_response(log_mu: Any, log_lam: Any, rng: Any) -> Any:
    """Choose between the two roots of a chi-squared variate (Michael, Schucany and Haas, 1976)."""
    rng, noise = pm.Normal.dist(pt.zeros_like(log_mu), rng=rng, return_next_rng=True)
    rng, uniform = pm.Uniform.dist(pt.zeros_like(log_mu), rng=rng, return_next_rng=True)
    log_root = pt.arccosh(1 + pt.sqr(noise) * pt.exp(log_mu - log_lam) / 2)
    is_lower_root = uniform < pt.sigmoid(log_root)
    return exponentiate_draw(rng, log_mu + pt.switch(is_lower_root, -log_root, log_root))


def _compute_cumulants(mu: Floats, lam: Floats) -> tuple[Floats, ...]:
    ratio = mu**2 / lam
    return mu, mu * ratio, 3 * mu * ratio**2, 15 * mu * ratio**3


def _compute_partial_mean(y: Floats, mu: Floats, lam: Floats) -> Floats:
    a, b = (np.sqrt(lam / y) * (y / mu + sign) for sign in (-1, 1))
    return mu * (special.ndtr(a) - special.erfcx(b * np.sqrt(0.5)) * np.exp(-a * a / 2) / 2)


def _estimate_parameters(y: Floats, weight: Floats) -> tuple[float, float]:
    mean = np.average(y, weights=weight)
    return mean, 1 / np.average((y / mean - 1) ** 2 / y, weights=weight)


INVERSE_GAUSSIAN = FamilySpec(
    name="inverse_gaussian",
    parameters=(LOCATION_AND_SHAPE[0], Parameter("lam", LOG, link_sd=1.5)),
    support=POSITIVES,
    log_density=_build_log_density,
    log_tails=_build_log_tails,
    information=lambda log_mu, log_lam: (pt.exp(log_lam - log_mu), pt.constant(0.5)),
    random=_draw_response,
    mean=get_first_parameter,
    cumulants=_compute_cumulants,
    partial_mean=_compute_partial_mean,
    estimate_parameters=_estimate_parameters,
    has_plateau=True,
    dispersion=Dispersion(np.log, exponent=-2.0, is_proportional_to_mean=True),
)
