"""y ~ N(mu, sigma²)."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy import stats

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.families.links import IDENTITY, LOG
from pymc_smoothmix.families.moments import build_moment_estimator, get_first_parameter
from pymc_smoothmix.families.spec import REALS, Dispersion, FamilySpec, Parameter
from pymc_smoothmix.families.stable_functions import LogTails, log_normal_cdf


def _build_log_density(
    y: TensorVariable, mu: TensorVariable, log_sigma: TensorVariable
) -> TensorVariable:
    return -0.5 * pt.sqr((y - mu) * pt.exp(-log_sigma)) - log_sigma - 0.5 * np.log(2 * np.pi)


def _build_log_tails(y: TensorVariable, mu: TensorVariable, log_sigma: TensorVariable) -> LogTails:
    z = (y - mu) * pt.exp(-log_sigma)
    return log_normal_cdf(z), log_normal_cdf(-z)


def _compute_partial_mean(y: Floats, mu: Floats, sigma: Floats) -> Floats:
    z = (y - mu) / sigma
    return mu * stats.norm.cdf(z) - sigma * stats.norm.pdf(z)


GAUSSIAN = FamilySpec(
    name="gaussian",
    parameters=(Parameter("mu", IDENTITY, link_sd=2.0), Parameter("sigma", LOG, link_sd=1.5)),
    support=REALS,
    log_density=_build_log_density,
    log_tails=_build_log_tails,
    information=lambda mu, log_sigma: (pt.sqr(pt.exp(-log_sigma)), pt.constant(2.0)),
    random=lambda mu, log_sigma, rng: pm.Normal.dist(
        mu, pt.exp(log_sigma), rng=rng, return_next_rng=True
    ),
    mean=get_first_parameter,
    cumulants=lambda mu, sigma: (mu, sigma**2, 0.0, 0.0),
    partial_mean=_compute_partial_mean,
    dispersion=Dispersion(np.asarray),
    estimate_parameters=build_moment_estimator(lambda mean, variance: (mean, np.sqrt(variance))),
)
