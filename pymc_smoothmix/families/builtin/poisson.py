"""y ~ Poisson(mu), and the parts that the overdispersed count families share with it."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy import stats

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.families.links import LOG
from pymc_smoothmix.families.moments import build_moment_estimator, get_first_parameter
from pymc_smoothmix.families.spec import COUNTS, FamilySpec, Parameter
from pymc_smoothmix.families.stable_functions import build_gamma_log_tails
from pymc_smoothmix.kernels.random.branching import MAX_POISSON_RATE

COUNT_MEAN = Parameter("mu", LOG, link_sd=2.0, published_sd=10.0)

MAX_ABS_LOG_DISPERSION = 60.0
"""Beyond this bound, an overdispersed count is Poisson, or always zero, to machine precision."""


def draw_poisson(rate: TensorVariable, rng: Any) -> tuple[Any, TensorVariable]:
    return pm.Poisson.dist(pt.minimum(rate, MAX_POISSON_RATE), rng=rng, return_next_rng=True)


def clip_log_dispersion(log_dispersion: TensorVariable) -> TensorVariable:
    """Clip a symbolic log dispersion to ±`MAX_ABS_LOG_DISPERSION`."""
    return pt.clip(log_dispersion, -MAX_ABS_LOG_DISPERSION, MAX_ABS_LOG_DISPERSION)


def clip_dispersion(dispersion: Floats) -> Floats:
    """Apply the same bounds to a numeric dispersion on its natural scale."""
    return np.clip(dispersion, np.exp(-MAX_ABS_LOG_DISPERSION), np.exp(MAX_ABS_LOG_DISPERSION))


def compute_variance_ratio(mean: float, variance: float) -> float:
    """Return variance/mean, floored above 1 so that underdispersed y has a finite estimate."""
    return max(variance / mean, 1.05)


POISSON = FamilySpec(
    name="poisson",
    parameters=(COUNT_MEAN,),
    support=COUNTS,
    log_density=lambda y, log_mu: y * log_mu - pt.exp(log_mu) - pt.gammaln(y + 1),
    log_tails=lambda y, log_mu: build_gamma_log_tails(y + 1, pt.exp(log_mu))[::-1],
    information=lambda log_mu: (pt.exp(log_mu),),
    random=lambda log_mu, rng: draw_poisson(pt.exp(log_mu), rng),
    mean=get_first_parameter,
    cumulants=lambda mu: (mu,) * 4,
    partial_mean=lambda y, mu: mu * stats.poisson.cdf(y - 1, mu),
    estimate_parameters=build_moment_estimator(lambda mean, variance: (mean,)),
)
