"""The ordered beta distribution (Kubinec, 2023), for shares that include exact zeros and ones.

    odds(Y > 0) = odds(mu)/odds(lower),    odds(Y = 1) = odds(mu)/(odds(lower) + odds(upper))

Otherwise y ~ Beta(mu·kappa, (1 − mu)·kappa). The density is with respect to the sum of unit masses
at 0 and 1 and Lebesgue measure. The sum keeps the two cutpoints in order, and barely couples them:
data without zeros still identify `upper`.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy.special import expit, logit

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.families.builtin.beta import BETA
from pymc_smoothmix.families.builtin.binomial import estimate_success_probability
from pymc_smoothmix.families.graphs import split_terms
from pymc_smoothmix.families.links import LOGIT
from pymc_smoothmix.families.moments import convert_to_cumulants, convert_to_raw_moments
from pymc_smoothmix.families.spec import SHARES, FamilySpec, Parameter
from pymc_smoothmix.families.stable_functions import LogTails, log_add_exp

_BETA: Any = BETA


def _is_interior(y: Any) -> Any:
    return (y > 0) & (y < 1)


def _restrict_to_interior(y: Any, xp: Any = pt) -> Any:
    return xp.where(_is_interior(y), y, 0.5)


def _build_log_odds(eta: Sequence[Any]) -> tuple[TensorVariable, ...]:
    """Return the log odds of Y > 0 and of Y = 1, and their difference."""
    logit_mu, _, logit_lower, logit_upper = eta
    width = pt.softplus(pt.maximum(logit_upper - logit_lower, -30.0))
    return logit_mu - logit_lower, logit_mu - logit_lower - width, width


def _build_log_masses(eta: Sequence[Any]) -> tuple[TensorVariable, ...]:
    """Return log P(Y = 0), log P(0 < Y < 1) and log P(Y = 1)."""
    a, b, width = _build_log_odds(eta)
    return -pt.softplus(a), pt.log1mexp(-width) - pt.softplus(-a) - pt.softplus(b), -pt.softplus(-b)


def _build_log_density(y: TensorVariable, *eta: TensorVariable) -> TensorVariable:
    (a, b, width), is_interior = _build_log_odds(eta), _is_interior(y)
    # Mask each term separately, so that a parameter's kernel can still omit the other terms.
    terms = [*split_terms(_BETA.log_density(_restrict_to_interior(y), *eta[:2]))]
    terms.append(pt.log1mexp(-width))
    return (
        pt.add(*(pt.switch(is_interior, term, 0.0) for term in terms))
        - pt.switch(y < 1, pt.softplus(pt.switch(y > 0, -a, a)), 0.0)
        - pt.switch(y > 0, pt.softplus(pt.switch(y < 1, b, -b)), 0.0)
    )


def _build_log_tails(y: TensorVariable, *eta: TensorVariable) -> LogTails:
    log_zero, log_interior, log_one = _build_log_masses(eta)
    log_cdf, log_sf = _BETA.log_tails(_restrict_to_interior(y), *eta[:2])
    log_cdf = log_add_exp(log_zero, log_interior + pt.switch(y > 0, log_cdf, -np.inf))
    log_sf = log_add_exp(log_one, log_interior + pt.switch(y > 0, log_sf, 0.0))
    return pt.switch(y < 1, log_cdf, 0.0), pt.switch(y < 1, log_sf, -np.inf)


def _build_information(*eta: TensorVariable) -> tuple[TensorVariable, ...]:
    (a, b, width), share = _build_log_odds(eta), pt.sigmoid(eta[3] - eta[2])
    zero, interior, one = map(pt.exp, _build_log_masses(eta))

    def build_class_information(da: Any, db: Any) -> TensorVariable:
        """Return that of the three classes of y, about a parameter with these slopes of a and b."""
        score = pt.sigmoid(-a) * da - pt.sigmoid(b) * db + (da - db) / pt.expm1(width)
        at_ends = zero * pt.sqr(pt.sigmoid(a) * da) + one * pt.sqr(pt.sigmoid(-b) * db)
        return at_ends + interior * pt.sqr(score)

    of_mu, of_kappa = (interior * information for information in _BETA.information(*eta[:2]))
    of_cutpoints = build_class_information(1, 1 - share), build_class_information(0, share)
    return of_mu + build_class_information(1, 1), of_kappa, *of_cutpoints


def _draw_response(*eta: TensorVariable, rng: Any) -> Any:
    a, b, _ = _build_log_odds(eta)
    rng, y = _BETA.random(*eta[:2], rng=rng)
    rng, noise = pm.Logistic.dist(pt.zeros_like(a), rng=rng, return_next_rng=True)
    return rng, pt.switch(noise > a, 0.0, pt.switch(noise < b, 1.0, y))


def _combine_expectations(interior_value: Floats, value_at_one: Any, *theta: Floats) -> Floats:
    """Return the expectation of a function that is 0 at y = 0, from that under the beta."""
    mu, _, lower, upper = map(logit, theta)
    one = expit(mu - np.logaddexp(lower, upper))
    return (expit(mu - lower) - one) * interior_value + one * value_at_one


def _compute_cumulants(*theta: Floats) -> Sequence[Floats]:
    moments = convert_to_raw_moments(*_BETA.cumulants(*theta[:2]))
    return convert_to_cumulants(*(_combine_expectations(m, 1.0, *theta) for m in moments))


def _compute_partial_mean(y: Floats, *theta: Floats) -> Floats:
    return _combine_expectations(_BETA.partial_mean(y, *theta[:2]), y >= 1, *theta)


def _estimate_parameters(y: Floats, weight: Floats) -> Sequence[float]:
    mu, kappa = _BETA.estimate_parameters(y[_is_interior(y)], weight[_is_interior(y)])
    a, b = (
        logit(estimate_success_probability(event.astype(float), weight))
        for event in (y > 0, y == 1)
    )
    return mu, kappa, expit(logit(mu) - a), expit(logit(mu) - b + np.log1p(-np.exp(b - a)))


ORDERED_BETA = FamilySpec(
    name="ordered_beta",
    parameters=(
        *BETA.parameters,
        *(Parameter(name, LOGIT, link_sd=2.5, min_information=0.25) for name in ("lower", "upper")),
    ),
    support=SHARES,
    log_density=_build_log_density,
    log_tails=_build_log_tails,
    information=_build_information,
    random=_draw_response,
    mean=lambda *theta: _combine_expectations(theta[0], 1.0, *theta),
    cumulants=_compute_cumulants,
    partial_mean=_compute_partial_mean,
    estimate_parameters=_estimate_parameters,
    dispersion=BETA.dispersion,
)
