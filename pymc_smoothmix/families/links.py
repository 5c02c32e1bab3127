"""Link functions between a parameter θ and its linear predictor η."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy import optimize, special

from pymc_smoothmix.families.stable_functions import log_normal_cdf


@dataclass(frozen=True)
class Link:
    """A link η = `forward`(θ), for a parameter θ in the open interval `bounds`.

    Attributes
    ----------
    forward, inverse
        θ → η and η → θ in NumPy.
    match_moments
        (mean, sd) → the mean and sd of the normal distribution of η under which θ has that mean
        and that sd.
    log_inverse
        η → log θ in PyTensor, if θ is positive.
    log_odds
        η → logit θ in PyTensor, if θ is a probability.
    """

    name: str
    bounds: tuple[float, float]
    forward: Callable[[Any], Any]
    inverse: Callable[[Any], Any]
    match_moments: Callable[[float, float], tuple[float, float]]
    log_inverse: Callable[[TensorVariable], TensorVariable] | None = None
    log_odds: Callable[[TensorVariable], TensorVariable] | None = None

    def build_inverse(self, eta: TensorVariable) -> TensorVariable:
        """Return θ in PyTensor."""
        if self.log_odds:
            return pt.sigmoid(self.log_odds(eta))
        return pt.exp(self.log_inverse(eta)) if self.log_inverse else eta

    def __reduce__(self) -> str:
        # Links are compared by identity, so each is pickled as the name of its module constant.
        return self.name.upper()


def _identity(value: Any) -> Any:
    return value


def _match_normal_moments(mean: float, sd: float) -> tuple[float, float]:
    return mean, sd


def _match_lognormal_moments(mean: float, sd: float) -> tuple[float, float]:
    variance = np.log1p((sd / mean) ** 2)
    return np.log(mean) - variance / 2, np.sqrt(variance)


def _match_moments_numerically(
    inverse: Callable[[Any], Any], mean: float, sd: float, eta_magnitude: float = 1.0
) -> tuple[float, float]:
    """Implement `Link.match_moments` by quadrature. `eta_magnitude` scales the root brackets."""
    nodes = np.linspace(-8, 8, 4001)
    weights = special.softmax(-(nodes**2) / 2)

    def solve_location(scale: float) -> float:
        bracket = -1000 * eta_magnitude, 1000 * eta_magnitude
        return optimize.brentq(lambda m: weights @ inverse(m + scale * nodes) - mean, *bracket)

    def compute_variance_error(log_scale: float) -> float:
        scale = np.exp(log_scale)
        return weights @ (inverse(solve_location(scale) + scale * nodes) - mean) ** 2 - sd**2

    max_log_scale = np.log(50 * eta_magnitude)
    if (variance_error := compute_variance_error(max_log_scale)) <= 0:
        raise ValueError(
            f"The prior sd {sd:.3g} is unattainable for a parameter with mean {mean:.3g} under its "
            f"link. Set an sd well below {np.sqrt(variance_error + sd**2):.3g} in `priors`."
        )
    scale = np.exp(optimize.brentq(compute_variance_error, np.log(sd / 2), max_log_scale))
    return solve_location(scale), scale


def _cloglog(p: Any) -> Any:
    return np.log(-np.log1p(-p))


def _inverse_cloglog(eta: Any) -> Any:
    return -np.expm1(-np.exp(np.minimum(eta, 700)))


def _log_inverse_cloglog(eta: TensorVariable) -> TensorVariable:
    """Return log(1 − exp(−e^η)). For η < −13 that form loses precision, so use η − e^η/2."""
    direct = pt.log1p(-pt.exp(-pt.exp(pt.clip(eta, -13.0, 6.0))))
    return pt.switch(eta < -13.0, eta - pt.exp(pt.minimum(eta, 0.0)) / 2, direct)


def _softplus(eta: Any) -> Any:
    return np.logaddexp(0, eta)


def _log_softplus(eta: TensorVariable) -> TensorVariable:
    return pt.switch(eta < -36.0, eta, pt.log(pt.softplus(pt.maximum(eta, -36.0))))


def _match_softplus_moments(mean: float, sd: float) -> tuple[float, float]:
    return _match_moments_numerically(_softplus, mean, sd, max(mean, sd, 1.0))


IDENTITY = Link(
    name="identity",
    bounds=(-np.inf, np.inf),
    forward=_identity,
    inverse=_identity,
    match_moments=_match_normal_moments,
)
LOG = Link(
    name="log",
    bounds=(0, np.inf),
    forward=np.log,
    inverse=np.exp,
    match_moments=_match_lognormal_moments,
    log_inverse=_identity,
)
SOFTPLUS = Link(
    name="softplus",
    bounds=(0, np.inf),
    forward=lambda theta: theta + np.log(-np.expm1(-theta)),
    inverse=_softplus,
    match_moments=_match_softplus_moments,
    log_inverse=_log_softplus,
)
LOGIT = Link(
    name="logit",
    bounds=(0, 1),
    forward=special.logit,
    inverse=special.expit,
    match_moments=partial(_match_moments_numerically, special.expit),
    log_inverse=lambda eta: -pt.softplus(-eta),
    log_odds=_identity,
)
PROBIT = Link(
    name="probit",
    bounds=(0, 1),
    forward=special.ndtri,
    inverse=special.ndtr,
    match_moments=partial(_match_moments_numerically, special.ndtr),
    log_inverse=log_normal_cdf,
    log_odds=lambda eta: log_normal_cdf(eta) - log_normal_cdf(-eta),
)
CLOGLOG = Link(
    name="cloglog",
    bounds=(0, 1),
    forward=_cloglog,
    inverse=_inverse_cloglog,
    match_moments=partial(_match_moments_numerically, _inverse_cloglog),
    log_inverse=_log_inverse_cloglog,
    log_odds=lambda eta: _log_inverse_cloglog(eta) + pt.exp(pt.minimum(eta, 300.0)),
)

LINKS = {link.name: link for link in (IDENTITY, LOG, SOFTPLUS, LOGIT, PROBIT, CLOGLOG)}

CANONICAL_LINKS = {link.bounds: link for link in (IDENTITY, LOG, LOGIT)}
"""For each parameter range, the link on whose scale densities and default priors are defined."""


def get_link(name: Any) -> Link:
    """Return the link called `name`, or raise a ValueError that lists the valid names."""
    if not isinstance(name, str) or name not in LINKS:
        raise ValueError(f"Unknown link: {name!r}. Choose from {list(LINKS)}.")
    return LINKS[name]
