"""Independent SciPy implementations of the families.

Each function takes the linear predictors under the default links, followed by any trials.
"""

from collections.abc import Callable
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from scipy import special, stats
from scipy.special import expit


class ReferenceDistribution(NamedTuple):
    log_density: Callable  # (y, η…)
    cdf: Callable  # (y, η…)
    draw: Callable  # (rng, η…)


def wrap_scipy_distribution(distribution, get_arguments, draw_bounds=None):
    log_density = distribution.logpdf if hasattr(distribution, "logpdf") else distribution.logpmf

    def draw(rng, *eta):
        y = distribution.rvs(*get_arguments(*eta), size=np.broadcast(*eta).shape, random_state=rng)
        return np.clip(y, *draw_bounds) if draw_bounds else y

    return ReferenceDistribution(
        lambda y, *eta: log_density(y, *get_arguments(*eta)),
        lambda y, *eta: distribution.cdf(y, *get_arguments(*eta)),
        draw,
    )


def _compute_generalized_poisson_log_mass(y, log_mu, log_phi):
    mu, phi = np.exp(log_mu), np.exp(log_phi)
    theta = mu / (1 + phi * mu)
    return (
        y * np.log(theta)
        + (y - 1) * np.log1p(phi * y)
        - theta * (1 + phi * y)
        - special.gammaln(y + 1)
    )


def _draw_generalized_poisson(rng, *eta):
    """Draw by CDF inversion, which is independent of the library's branching-process sampler."""
    mass = np.exp(_compute_generalized_poisson_log_mass(np.arange(600)[:, None], *eta))
    return (mass.cumsum(axis=0) < rng.random(len(eta[0]))).sum(axis=0)


def _compute_split_t_log_density(y, mu, log_sigma, log_nu, log_skew):
    log_scale = log_sigma + log_skew * (y > mu)
    return (
        stats.t.logpdf((y - mu) / np.exp(log_scale), np.exp(log_nu))
        + np.log(2 / (1 + np.exp(log_skew)))
        - log_sigma
    )


def _compute_split_t_cdf(y, mu, log_sigma, log_nu, log_skew):
    z, nu = (y - mu) / np.exp(log_sigma), np.exp(log_nu)
    upper_cdf = 1 - 2 * expit(log_skew) * stats.t.sf(z / np.exp(log_skew), nu)
    return np.where(z > 0, upper_cdf, 2 * expit(-log_skew) * stats.t.cdf(z, nu))


def _draw_split_t(rng, mu, log_sigma, log_nu, log_skew):
    signed_scale = np.where(rng.random(len(mu)) < expit(log_skew), np.exp(log_skew), -1)
    return mu + signed_scale * np.exp(log_sigma) * abs(rng.standard_t(np.exp(log_nu)))


def add_zero_mass(base, is_discrete):
    def log_density(y, *eta):
        base_log_density = base.log_density(y if is_discrete else np.where(y > 0, y, 1), *eta[:-1])
        log_zero_mass = np.log(
            expit(-eta[-1]) + (expit(eta[-1]) * np.exp(base_log_density) if is_discrete else 0)
        )
        return np.where(y > 0, special.log_expit(eta[-1]) + base_log_density, log_zero_mass)

    return ReferenceDistribution(
        log_density,
        lambda y, *eta: (y >= 0) * (expit(-eta[-1]) + expit(eta[-1]) * base.cdf(y, *eta[:-1])),
        lambda rng, *eta: base.draw(rng, *eta[:-1]) * (rng.random(len(eta[0])) < expit(eta[-1])),
    )


def truncate_at_zero(distribution, get_arguments):
    def draw(rng, *eta):
        frozen = distribution(*get_arguments(*eta))
        y = frozen.isf(frozen.sf(0) * (1 - rng.random(len(eta[0]))))
        # `isf` fails for a tiny probability, where a positive count is almost surely 1.
        return np.where(frozen.sf(0) < 1e-12, 1, np.maximum(y, 1))

    def log_density(y, *eta):
        return distribution.logpmf(y, *get_arguments(*eta)) - distribution.logsf(
            0, *get_arguments(*eta)
        )

    def cdf(y, *eta):
        return 1 - distribution.sf(y, *get_arguments(*eta)) / distribution.sf(
            0, *get_arguments(*eta)
        )

    return ReferenceDistribution(log_density, cdf, draw)


def _compute_ordered_beta_masses(mu, _, lower, upper):
    """Return the probabilities of 0, of the interior and of 1."""
    above_zero, one = expit(mu - lower), 1 / (1 + np.exp(lower - mu) + np.exp(upper - mu))
    return expit(lower - mu), above_zero - one, one


def _compute_ordered_beta_log_density(y, *eta):
    zero, interior, one = np.log(_compute_ordered_beta_masses(*eta))
    inside = stats.beta.logpdf(np.where(y % 1 == 0, 0.5, y), *_compute_beta_shapes(*eta[:2]))
    return np.select([y == 0, y == 1], [zero, one], interior + inside)


def _compute_ordered_beta_cdf(y, *eta):
    zero, interior, one = _compute_ordered_beta_masses(*eta)
    inside = stats.beta.cdf(y, *_compute_beta_shapes(*eta[:2]))
    return zero * (y >= 0) + interior * inside + one * (y >= 1)


def _draw_ordered_beta(rng, *eta):
    (zero, _, one), uniform = _compute_ordered_beta_masses(*eta), rng.random(len(eta[0]))
    inside = rng.beta(*_compute_beta_shapes(*eta[:2])).clip(1e-300, 1 - 1e-16)
    return np.select([uniform < zero, uniform > 1 - one], [0, 1], inside)


def make_ordinal_distribution(first, noise):
    def cdf(y, eta, *log_gaps):
        cutpoints = accumulate(map(np.exp, log_gaps), initial=-eta)
        by_level = [0.0, *map(noise.cdf, cutpoints), 1.0]
        return np.choose(np.clip(y - first + 1, 0, len(by_level) - 1).astype(int), by_level)

    def draw(rng, *eta):
        uniform = rng.random(len(eta[0]))
        return first + sum(cdf(first + j, *eta) < uniform for j in range(len(eta)))

    return ReferenceDistribution(lambda y, *eta: np.log(cdf(y, *eta) - cdf(y - 1, *eta)), cdf, draw)


def mix_distributions(members):
    """`members` lists each component's family and the indices of its parameters.

    The functions take the component's index as their last argument.
    """

    def mix_functions(function_name):
        def evaluate(first_argument, *fields):
            values = [
                getattr(DISTRIBUTIONS[name], function_name)(
                    first_argument, *(fields[j] for j in indices)
                )
                for name, indices in members
            ]
            return np.choose(fields[-1], values)

        return evaluate

    return ReferenceDistribution(*map(mix_functions, ReferenceDistribution._fields))


def _compute_beta_shapes(logit_mu, log_kappa):
    return expit(logit_mu) * np.exp(log_kappa), expit(-logit_mu) * np.exp(log_kappa)


def _cast_to_int(trials):
    return np.asarray(trials).astype(int)


_POSITIVE_BOUNDS = 1e-300, 1e300
_BUILTIN_DISTRIBUTIONS = {
    "gaussian": wrap_scipy_distribution(stats.norm, lambda m, s: (m, np.exp(s))),
    "student_t": wrap_scipy_distribution(stats.t, lambda m, s, n: (np.exp(n), m, np.exp(s))),
    "split_t": ReferenceDistribution(
        _compute_split_t_log_density, _compute_split_t_cdf, _draw_split_t
    ),
    "lognormal": wrap_scipy_distribution(
        stats.lognorm, lambda m, s: (np.exp(s), 0, np.exp(m)), _POSITIVE_BOUNDS
    ),
    "gamma": wrap_scipy_distribution(
        stats.gamma, lambda m, a: (np.exp(a), 0, np.exp(m - a)), _POSITIVE_BOUNDS
    ),
    "weibull": wrap_scipy_distribution(
        stats.weibull_min,
        lambda m, a: (np.exp(a), 0, np.exp(m) / special.gamma(1 + np.exp(-a))),
        _POSITIVE_BOUNDS,
    ),
    "beta": wrap_scipy_distribution(stats.beta, _compute_beta_shapes, (1e-300, 1 - 1e-16)),
    "pareto": wrap_scipy_distribution(
        stats.lomax,
        lambda m, a: (np.exp(a), 0, np.exp(m) / stats.lomax.median(np.exp(a))),
        _POSITIVE_BOUNDS,
    ),
    "inverse_gaussian": wrap_scipy_distribution(
        stats.invgauss, lambda m, lam: (np.exp(m - lam), 0, np.exp(lam)), _POSITIVE_BOUNDS
    ),
    "ordered_beta": ReferenceDistribution(
        _compute_ordered_beta_log_density, _compute_ordered_beta_cdf, _draw_ordered_beta
    ),
    "ordinal(1 to 4)": make_ordinal_distribution(1, stats.logistic),
    "ordinal(0 to 2)": make_ordinal_distribution(0, stats.norm),  # under the probit link
    "gaussian+student_t": mix_distributions([("gaussian", [0, 1]), ("student_t", [0, 1, 2])]),
    "gamma+inverse_gaussian+gamma": mix_distributions(
        [("gamma", [0, 1]), ("inverse_gaussian", [0, 2]), ("gamma", [0, 1])]
    ),
    "poisson": wrap_scipy_distribution(stats.poisson, lambda m: (np.exp(m),)),
    "negative_binomial": wrap_scipy_distribution(
        stats.nbinom, lambda m, a: (np.exp(a), expit(a - m))
    ),
    "generalized_poisson": ReferenceDistribution(
        _compute_generalized_poisson_log_mass, None, _draw_generalized_poisson
    ),
    "bernoulli": wrap_scipy_distribution(stats.bernoulli, lambda p: (expit(p),))._replace(
        log_density=lambda y, p: special.log_expit((2 * y - 1) * p)  # SciPy's p can round to 1
    ),
    "binomial": wrap_scipy_distribution(stats.binom, lambda p, n: (_cast_to_int(n), expit(p))),
    "beta_binomial": wrap_scipy_distribution(
        stats.betabinom, lambda m, k, n: (_cast_to_int(n), *_compute_beta_shapes(m, k))
    ),
}
_BUILTIN_DISTRIBUTIONS |= {
    f"zero_inflated_{name}": add_zero_mass(_BUILTIN_DISTRIBUTIONS[name], is_discrete=True)
    for name in ("poisson", "negative_binomial")
}
_BUILTIN_DISTRIBUTIONS |= {
    f"hurdle_{name}": add_zero_mass(_BUILTIN_DISTRIBUTIONS[name], is_discrete=False)
    for name in ("gamma", "lognormal")
}
_POSITIVE_COUNTS = {
    "poisson": truncate_at_zero(stats.poisson, lambda m: (np.exp(m),)),
    "negative_binomial": truncate_at_zero(stats.nbinom, lambda m, a: (np.exp(a), expit(a - m))),
}
_BUILTIN_DISTRIBUTIONS |= {
    f"hurdle_{name}": add_zero_mass(base, is_discrete=False)
    for name, base in _POSITIVE_COUNTS.items()
}

# The Gumbel is not built in: the tests define it as a custom family.
DISTRIBUTIONS = _BUILTIN_DISTRIBUTIONS | {
    "Gumbel": wrap_scipy_distribution(stats.gumbel_r, lambda m, b: (m, np.exp(b)))
}

INVERSE_LINKS = {
    "identity": lambda eta: eta,
    "log": np.exp,
    "softplus": lambda eta: np.log1p(np.exp(eta)),
    "logit": expit,
    "probit": stats.norm.cdf,
    "cloglog": lambda eta: -np.expm1(-np.exp(eta)),
}
_FORWARD_LINKS = {"identity": lambda theta: theta, "log": np.log, "logit": special.logit}


def convert_to_default_links(family, eta):
    """Convert `eta` from the links of `family` to the default links that `DISTRIBUTIONS` use."""
    return [
        field
        if p.canonical in (None, p.link)
        else _FORWARD_LINKS[p.canonical.name](INVERSE_LINKS[p.link.name](field))
        for p, field in zip(family.parameters, eta, strict=True)
    ]
