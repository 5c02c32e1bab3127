"""The Pareto distribution of the second kind (Lomax), with median mu and tail index alpha.

    P(Y > y) = (1 + y/λ)^(−alpha),    λ = mu/(2^(1/alpha) − 1)

Moments of order alpha and above are infinite. Unlike λ, the median stays finite as alpha grows and
the distribution becomes exponential, so the two parameters are nearly orthogonal.
"""

import math
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy import special

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.families.builtin.positive import (
    LOCATION_AND_SHAPE,
    build_hazard_log_tails,
    exponentiate_draw,
)
from pymc_smoothmix.families.moments import convert_to_cumulants
from pymc_smoothmix.families.spec import POSITIVES, FamilySpec
from pymc_smoothmix.families.stable_functions import LogTails

_LOG_ALPHA_BOUNDS = -5.0, 30.0
_LOG_2 = math.log(2)


def _build_shape_and_scale(log_mu: Any, log_alpha: Any) -> tuple[TensorVariable, TensorVariable]:
    """Return log alpha and log λ."""
    log_alpha = pt.clip(log_alpha, *_LOG_ALPHA_BOUNDS)
    return log_alpha, log_mu - pt.log(pt.expm1(_LOG_2 * pt.exp(-log_alpha)))


def _build_log_density(y: TensorVariable, *eta: TensorVariable) -> TensorVariable:
    log_alpha, log_scale = _build_shape_and_scale(*eta)
    return log_alpha - log_scale - (pt.exp(log_alpha) + 1) * pt.softplus(pt.log(y) - log_scale)


def _build_log_tails(y: TensorVariable, *eta: TensorVariable) -> LogTails:
    log_alpha, log_scale = _build_shape_and_scale(*eta)
    log_ratio = pt.maximum(pt.log(y) - log_scale, -700.0)
    return build_hazard_log_tails(log_alpha + pt.log(pt.softplus(log_ratio)))


def _draw_response(*eta: TensorVariable, rng: Any) -> Any:
    log_alpha, log_scale = _build_shape_and_scale(*eta)
    rng, hazard = pm.Exponential.dist(pt.ones_like(log_scale), rng=rng, return_next_rng=True)
    return exponentiate_draw(rng, log_scale + pt.log(pt.expm1(hazard * pt.exp(-log_alpha))))


def _compute_shape_and_scale(mu: Any, alpha: Floats) -> tuple[Floats, Floats]:
    alpha = np.clip(alpha, *np.exp(_LOG_ALPHA_BOUNDS))
    return alpha, mu / np.expm1(_LOG_2 / alpha)


def _compute_moment(power: int, *theta: Floats) -> Floats:
    alpha, scale = _compute_shape_and_scale(*theta)
    factors = (order * scale / np.maximum(alpha - order, 1e-16) for order in range(1, power + 1))
    return np.where(alpha > power, math.prod(factors), np.inf)


def _compute_partial_mean(y: Floats, *theta: Floats) -> Floats:
    """Integrate by parts: the integral of the survival function, minus y times that function."""
    alpha, scale = _compute_shape_and_scale(*theta)
    log_ratio = np.log1p(y / scale)
    limited_mean = scale * log_ratio * special.exprel((1 - alpha) * log_ratio)
    return limited_mean - y * np.exp(-alpha * log_ratio)


def _estimate_parameters(y: Floats, weight: Floats) -> tuple[float, float]:
    """Take the median, and the maximum-likelihood alpha at that median within [½, 8]."""
    median = np.quantile(y, 0.5, weights=weight, method="inverted_cdf")
    alphas, scales = _compute_shape_and_scale(median, np.geomspace(0.5, 8, 25))
    log_likelihoods = [
        np.log(alpha / scale) - (alpha + 1) * np.average(np.log1p(y / scale), weights=weight)
        for alpha, scale in zip(alphas, scales, strict=True)
    ]
    return float(median), float(alphas[np.argmax(log_likelihoods)])


PARETO = FamilySpec(
    name="pareto",
    parameters=LOCATION_AND_SHAPE,
    support=POSITIVES,
    log_density=_build_log_density,
    log_tails=_build_log_tails,
    information=lambda log_mu, log_alpha: (pt.sigmoid(log_alpha - _LOG_2), None),
    random=_draw_response,
    mean=lambda *theta: _compute_moment(1, *theta),
    cumulants=lambda *theta: convert_to_cumulants(
        *(_compute_moment(power, *theta) for power in range(1, 5))
    ),
    partial_mean=_compute_partial_mean,
    estimate_parameters=_estimate_parameters,
    is_heavy_tailed=True,
)
