"""Small Poisson models, with their evidence by enumeration and quadrature in SciPy."""

from functools import cache
from itertools import product

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import comb, log_expit, logsumexp

import pymc_smoothmix as smx
from tests.cases import get_spec

X = np.array([-1.5, -0.4, 0.3, 0.9, 1.6, -1.1, -0.6, 0.2, 0.8, 1.2])
COUNTS = {
    "overlapping": [1, 0, 3, 2, 6, 4, 2, 9, 5, 11],
    "separated": [0, 1, 1, 3, 5, 38, 45, 35, 41, 44],
}
INCLUSION, GATE_SD = 0.4, 1.5


def build_normal_rule(mean, sd, node_count=321):
    """Return the nodes and log weights of the trapezoid rule for an expectation under a normal."""
    z = np.linspace(-6.5, 6.5, node_count)
    return mean + sd * z, stats.norm.logpdf(z) + np.log(z[1] - z[0])


def compute_subset_evidences(y, x, prior, slope_sd):
    """Return the log evidence of a Poisson regression with selection, on each subset of the rows.

    Entry i is for the rows in the binary digits of i, so reversing the result gives complements.
    """
    intercepts, intercept_weights = build_normal_rule(prior.intercept_mean, prior.intercept_sd)
    slopes, slope_weights = build_normal_rule(0, slope_sd)
    slopes = np.append(slopes, 0)
    slope_weights = np.append(slope_weights + np.log(INCLUSION), np.log(1 - INCLUSION))
    rates = np.exp(intercepts[:, None] + x[:, None, None] * slopes).reshape(len(y), -1)
    log_weights = (intercept_weights[:, None] + slope_weights).ravel()
    log_likelihood = stats.poisson.logpmf(y[:, None], rates)
    # A subset is a pair of subsets of the two halves, so all integrals are one matrix product.
    subsets = np.array(list(product([0, 1], repeat=len(y) // 2)))
    first, second = (np.exp(subsets @ half) for half in np.split(log_likelihood, 2))
    return np.log((first * np.exp(log_weights)) @ second.T).ravel()


@cache
def build_gated_mixture(counts, shrinkages):
    """Return two regressions with selection, and the log evidence over all 1,024 allocations.

    Unequal `shrinkages` make the prior non-exchangeable.
    """
    y, x = np.array(COUNTS[counts]), (X - X.mean()) / X.std()
    priors = {
        "mu": {"mean": 10, "sd": 20, "shrinkage": list(shrinkages), "inclusion": INCLUSION},
        "gate": {"sd": GATE_SD},
    }
    model = smx.smooth_mixture(
        "y ~ x", {"x": x, "y": y}, family="poisson", components=2, gate="~ 1", priors=priors
    )
    prior = get_spec(model).terms[0].prior
    slope_sds = prior.precision[0, 0] ** -0.5 / np.broadcast_to(prior.root_scale, (2, 1))[:, 0]
    first, second = (compute_subset_evidences(y, x, prior, sd) for sd in slope_sds)
    log_odds, log_weights = build_normal_rule(0, GATE_SD)
    sizes = np.bitwise_count(np.arange(2 ** len(y)))[:, None].astype(int)
    gate = sizes * log_expit(log_odds) + (len(y) - sizes) * log_expit(-log_odds)
    return model, logsumexp(first + second[::-1] + logsumexp(gate + log_weights, axis=1))


@cache
def build_markov_mixture():
    """Return a stationary chain of two Poisson states, and the log evidence over all its paths."""
    y = np.array(COUNTS["overlapping"])
    model = smx.markov_mixture("y ~ 1", {"y": y}, family="poisson")
    prior = get_spec(model).terms[0].prior
    intercepts, log_weights = build_normal_rule(prior.intercept_mean, prior.intercept_sd)
    paths = np.array(list(product([0, 1], repeat=len(y))))
    log_likelihood = stats.poisson.logpmf(y[:, None], np.exp(intercepts))
    emissions = logsumexp(paths @ log_likelihood + log_weights, axis=1)

    # The two switching probabilities are uniform a priori.
    nodes, weights = np.polynomial.legendre.leggauss(60)
    up, down = (grid.ravel() for grid in np.meshgrid((nodes + 1) / 2, (nodes + 1) / 2))
    log_transition = np.log([[1 - up, up], [down, 1 - down]])
    log_paths = np.log([down, up] / (up + down))[paths[:, 0]]
    log_paths += log_transition[paths[:, :-1], paths[:, 1:]].sum(axis=1)
    path_priors = logsumexp(log_paths, b=np.outer(weights, weights).ravel() / 4, axis=1)
    return model, logsumexp(emissions + emissions[::-1] + path_priors)


@cache
def build_conjugate_mixture():
    """Return two normals under Geweke's prior, and the log evidence over all allocations.

    Given the allocations and the precisions, y is multivariate normal. The three precisions are
    integrated on a grid of their logarithms.
    """
    y = np.array([-1.9, -1.2, -0.8, 0.4, 2.1, 2.9])
    priors = {
        "mu": {"mean": 0.5, "sd": 1, "component_spread": 1.2},
        "sigma": {"scale": 1.2, "df": 8, "component_df": 6},
    }
    model = smx.normal_mixture("y ~ 1", pd.DataFrame({"y": y}), components=2, priors=priors)

    def build_gamma_rule(shape, rate):
        logs = np.linspace(-4.5, 2.5, 22)
        density = stats.gamma.logpdf(np.exp(logs), shape, scale=1 / rate) + logs
        return np.exp(logs), density + np.log(logs[1] - logs[0])

    rules = build_gamma_rule(4, 4 * 1.2**2), build_gamma_rule(3, 3), build_gamma_rule(3, 3)
    precision, *factors = (grid.ravel() for grid in np.meshgrid(*(rule[0] for rule in rules)))
    log_weights = sum(np.meshgrid(*(rule[1] for rule in rules))).ravel()
    terms = []
    for allocation in map(np.array, product([0, 1], repeat=len(y))):
        noise = np.eye(len(y)) / np.array(factors)[allocation].T[:, None]
        offsets = 1.2**2 * np.equal.outer(allocation, allocation)
        covariance = 1 + (offsets + noise) / precision[:, None, None]
        quadratic = np.linalg.solve(covariance, y - 0.5) @ (y - 0.5)
        log_density = -0.5 * (quadratic + np.linalg.slogdet(2 * np.pi * covariance)[1])
        # Under uniform weights, the size of component 1 is uniform.
        log_prior = stats.betabinom.logpmf(allocation.sum(), len(y), 1, 1)
        log_prior -= np.log(comb(len(y), allocation.sum()))
        terms.append(log_prior + logsumexp(log_density + log_weights))
    return model, logsumexp(terms)
