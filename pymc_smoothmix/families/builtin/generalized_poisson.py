"""y ~ GeneralizedPoisson(mu, phi), with variance mu·(1 + phi·mu)² (Famoye and Singh, 2006).

    p(y) = θ^y·(1 + phi·y)^(y − 1)·exp(−θ(1 + phi·y))/y!,    θ = mu/(1 + phi·mu)

This is the total progeny of a branching process with Poisson(θ) ancestors and Poisson(phi·θ)
offspring per individual.
"""

from typing import Any

import numba
import numpy as np
import pytensor.tensor as pt
from pytensor.link.numba.dispatch.random import numba_core_rv_funcify
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.op import RandomVariable

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.families.builtin.poisson import (
    COUNT_MEAN,
    clip_dispersion,
    clip_log_dispersion,
    compute_variance_ratio,
)
from pymc_smoothmix.families.links import LOG
from pymc_smoothmix.families.moments import build_moment_estimator, get_first_parameter
from pymc_smoothmix.families.spec import COUNTS, FamilySpec, Parameter
from pymc_smoothmix.kernels.random.branching import draw_generalized_poisson, draw_total_progeny


def _build_log_density(
    y: TensorVariable, log_mu: TensorVariable, log_phi: TensorVariable
) -> TensorVariable:
    log_phi = clip_log_dispersion(log_phi)
    phi, log_odds = pt.exp(log_phi), log_mu + log_phi
    return (
        y * (log_mu - pt.softplus(log_odds))
        + (y - 1) * pt.log1p(phi * y)
        - pt.sigmoid(log_odds) * (1 / phi + y)
        - pt.gammaln(y + 1)
    )


def _build_information(
    log_mu: TensorVariable, log_phi: TensorVariable
) -> tuple[TensorVariable, ...]:
    log_phi = clip_log_dispersion(log_phi)
    phi, offspring_rate = pt.exp(log_phi), pt.sigmoid(log_mu + log_phi)
    return offspring_rate * (1 - offspring_rate) / phi, 2 * pt.sqr(offspring_rate) / (1 + 2 * phi)


class _GeneralizedPoissonRV(RandomVariable):
    name = "generalized_poisson"
    signature = "(),()->()"
    dtype = "int64"

    @classmethod
    def rng_fn(cls, rng: np.random.Generator, mu: Floats, phi: Floats, size: Any) -> Any:
        mu, phi = np.broadcast_arrays(mu if size is None else np.broadcast_to(mu, size), phi)
        return draw_generalized_poisson(rng, mu.flatten(), phi.flatten()).reshape(mu.shape)


@numba_core_rv_funcify.register(_GeneralizedPoissonRV)
def _compile_draw(op: RandomVariable, node: Any) -> Any:
    return numba.njit(draw_total_progeny)


def _draw_response(log_mu: TensorVariable, log_phi: TensorVariable, rng: Any) -> Any:
    mu, phi = pt.exp(log_mu), pt.exp(clip_log_dispersion(log_phi))
    return _GeneralizedPoissonRV()(mu, phi, rng=rng, return_next_rng=True)


def _compute_cumulants(mu: Floats, phi: Floats) -> tuple[Floats, ...]:
    c = 1 + clip_dispersion(phi) * mu
    return mu, mu * c**2, mu * c**3 * (3 * c - 2), mu * c**4 * (15 * c**2 - 20 * c + 6)


def _match_moments(mean: float, variance: float) -> tuple[float, float]:
    return mean, (np.sqrt(compute_variance_ratio(mean, variance)) - 1) / mean


GENERALIZED_POISSON = FamilySpec(
    name="generalized_poisson",
    parameters=(COUNT_MEAN, Parameter("phi", LOG, link_sd=1.5, published_sd=1.0)),
    support=COUNTS,
    log_density=_build_log_density,
    information=_build_information,
    random=_draw_response,
    mean=get_first_parameter,
    cumulants=_compute_cumulants,
    estimate_parameters=build_moment_estimator(_match_moments),
)
