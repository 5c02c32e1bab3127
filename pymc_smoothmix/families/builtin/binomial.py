"""The Bernoulli, binomial and beta-binomial families.

The beta-binomial draws each row's success probability from Beta(mu·kappa, (1 − mu)·kappa).
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy import special, stats

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.families.builtin.beta import BETA, build_beta_shapes
from pymc_smoothmix.families.builtin.poisson import clip_dispersion, clip_log_dispersion
from pymc_smoothmix.families.links import LOG, LOGIT
from pymc_smoothmix.families.moments import convert_to_cumulants, get_first_parameter
from pymc_smoothmix.families.spec import BINARY, COUNTS, FamilySpec, Parameter
from pymc_smoothmix.families.stable_functions import (
    LogTails,
    build_beta_log_tails,
    log_rising_factorial,
)

_PROBABILITY = Parameter("p", LOGIT, link_sd=2.5, min_information=0.25)


def estimate_success_probability(y: Floats, weight: Floats, trials: Any = 1.0) -> float:
    """Return the weighted fraction of successes, at least half a trial away from 0 and 1."""
    total_trials = np.sum(weight * trials)
    return float(np.clip(weight @ y, 0.5, total_trials - 0.5) / total_trials)


def _build_bernoulli_variance(log_odds: TensorVariable) -> TensorVariable:
    return pt.sigmoid(log_odds) * pt.sigmoid(-log_odds)


def _compute_binomial_cumulants(p: Floats, trials: Any = 1.0) -> tuple[Floats, ...]:
    variance = trials * p * (1 - p)
    return trials * p, variance, variance * (1 - 2 * p), variance * (1 - 6 * p * (1 - p))


def _build_bernoulli_log_tails(y: TensorVariable, eta: TensorVariable) -> LogTails:
    return pt.switch(y < 1, -pt.softplus(eta), 0.0), pt.switch(y < 1, -pt.softplus(-eta), -np.inf)


BERNOULLI = FamilySpec(
    name="bernoulli",
    parameters=(_PROBABILITY,),
    support=BINARY,
    log_density=lambda y, eta: -pt.softplus(pt.switch(y > 0, -eta, eta)),
    log_tails=_build_bernoulli_log_tails,
    information=lambda eta: (_build_bernoulli_variance(eta),),
    random=lambda eta, rng: pm.Bernoulli.dist(pt.sigmoid(eta), rng=rng, return_next_rng=True),
    mean=get_first_parameter,
    cumulants=_compute_binomial_cumulants,
    partial_mean=lambda y, p: p * (y >= 1),
    estimate_parameters=lambda y, weight: (estimate_success_probability(y, weight),),
)


def _build_log_binomial_coefficient(y: TensorVariable, trials: TensorVariable) -> TensorVariable:
    failures = pt.maximum(trials - y, 0)
    log_coefficient = pt.gammaln(trials + 1) - pt.gammaln(y + 1) - pt.gammaln(failures + 1)
    return pt.switch(y > trials, -np.inf, log_coefficient)


def _build_binomial_log_density(
    y: TensorVariable, eta: TensorVariable, trials: Any
) -> TensorVariable:
    # Count the less probable outcome, which avoids cancellation when p is near 0 or 1.
    signed_rare_count = pt.switch(eta > 0, y - trials, y)
    return (
        _build_log_binomial_coefficient(y, trials)
        + signed_rare_count * eta
        - trials * pt.softplus(pt.switch(eta > 0, -eta, eta))
    )


def _build_binomial_log_tails(
    y: TensorVariable, eta: TensorVariable, trials: TensorVariable
) -> LogTails:
    log_cdf, log_sf = build_beta_log_tails(pt.maximum(trials - y, 1), y + 1, -eta)
    return pt.switch(y < trials, log_cdf, 0.0), pt.switch(y < trials, log_sf, -np.inf)


def _draw_binomial(p: TensorVariable, trials: TensorVariable, rng: Any) -> Any:
    return pm.Binomial.dist(trials.astype("int64"), p, rng=rng, return_next_rng=True)


def _compute_binomial_partial_mean(y: Floats, p: Floats, trials: Floats) -> Floats:
    return trials * p * stats.binom.cdf(y - 1, np.maximum(trials - 1, 0), p)


BINOMIAL = FamilySpec(
    name="binomial",
    parameters=(_PROBABILITY,),
    support=COUNTS,
    log_density=_build_binomial_log_density,
    log_tails=_build_binomial_log_tails,
    information=lambda eta, trials: (trials * _build_bernoulli_variance(eta),),
    random=lambda eta, trials, rng: _draw_binomial(pt.sigmoid(eta), trials, rng),
    mean=lambda p, trials: trials * p,
    cumulants=_compute_binomial_cumulants,
    partial_mean=_compute_binomial_partial_mean,
    estimate_parameters=lambda y, weight, trials: (
        estimate_success_probability(y, weight, trials),
    ),
    data_names=("trials",),
)


def _build_beta_binomial_log_density(
    y: Any, logit_mu: Any, log_kappa: Any, trials: Any
) -> TensorVariable:
    a, b, kappa = build_beta_shapes(logit_mu, clip_log_dispersion(log_kappa))
    return (
        _build_log_binomial_coefficient(y, trials)
        + log_rising_factorial(a, y)
        + log_rising_factorial(b, trials - y)
        - log_rising_factorial(kappa, trials)
    )


def _draw_beta_binomial(logit_mu: Any, log_kappa: Any, trials: Any, rng: Any) -> Any:
    assert BETA.random
    rng, p = BETA.random(logit_mu, clip_log_dispersion(log_kappa), rng=rng)
    return _draw_binomial(p, trials, rng)


def _compute_beta_binomial_cumulants(
    mu: Floats, kappa: Floats, trials: Floats
) -> tuple[Floats, ...]:
    """Convert the factorial moments E[y(y − 1)…] with Stirling numbers of the second kind."""
    kappa = clip_dispersion(kappa)
    factors = [(trials - j) * (mu * kappa + j) / (kappa + j) for j in range(4)]
    factorial_moments = np.cumprod(np.broadcast_arrays(*factors), axis=0)
    stirling_numbers = special.stirling2(*np.ogrid[1:5, 1:5])
    return convert_to_cumulants(*np.tensordot(stirling_numbers, factorial_moments, 1))


def _estimate_beta_binomial_parameters(
    y: Floats, weight: Floats, trials: Floats
) -> tuple[float, float]:
    """Match the correlation between two trials of a row, which is 1/(1 + kappa)."""
    mu = estimate_success_probability(y, weight, trials)
    excess_variance = weight @ ((y - trials * mu) ** 2 / (mu * (1 - mu)) - trials)
    correlation = excess_variance / np.maximum(weight @ (trials * (trials - 1)), 1)
    min_correlation = 0.05 / np.average(trials + 1, weights=weight)
    return mu, 1 / float(np.clip(correlation, min_correlation, 0.9)) - 1


BETA_BINOMIAL = FamilySpec(
    name="beta_binomial",
    parameters=(replace(_PROBABILITY, name="mu"), Parameter("kappa", LOG, link_sd=1.5)),
    support=COUNTS,
    log_density=_build_beta_binomial_log_density,
    random=_draw_beta_binomial,
    mean=lambda mu, kappa, trials: trials * mu,
    cumulants=_compute_beta_binomial_cumulants,
    estimate_parameters=_estimate_beta_binomial_parameters,
    data_names=("trials",),
)
