"""Tests of the bridge and of its proposal, on densities with known integrals."""

from itertools import product

import numpy as np
import pytest
from scipy import signal, stats

from pymc_smoothmix.posterior.evidence.bridge import solve_bridge
from pymc_smoothmix.posterior.evidence.proposal import AutoregressiveProposal
from tests.cases import mark_slow_except
from tests.monte_carlo import MAX_Z_SCORE

MASSES, MEANS = np.array([1.0, 4.0, 0.5]), np.array([-0.5, 0.5, 0.0])
REPLICATION_COUNT = 300


def compute_log_ratios(x):
    """Return log(p_k/q) for three normal strata and a shifted, wider proposal."""
    log_targets = np.log(MASSES) + stats.norm.logpdf(x[..., None], MEANS)
    return log_targets - stats.norm.logpdf(x, 1.5, 1.5)[..., None]


@pytest.mark.parametrize(
    ("chain_strata", "autocorrelation"),
    mark_slow_except(product([(0, 0, 0, 0), (0, 0, 0, 1)], [0, 0.9]), ((0, 0, 0, 0), 0.9)),
)
def test_z_scores_are_standard_normal_over_replications(chain_strata, autocorrelation):
    """The chains visit the strata in the wrong proportions, and never visit the last one."""
    rng, z_scores = np.random.default_rng(0), []
    strata = np.array(chain_strata)[:, None].repeat(500, axis=1)
    for _ in range(REPLICATION_COUNT):
        noise = np.sqrt(1 - autocorrelation**2) * rng.normal(size=(4, 600))
        chains = signal.lfilter([1], [1, -autocorrelation], noise)[:, 100:] + MEANS[strata]
        proposals = rng.normal(1.5, 1.5, 2000)
        estimate = solve_bridge(compute_log_ratios(chains), strata, compute_log_ratios(proposals))
        z_scores.append((estimate.value - np.log(MASSES.sum())) / estimate.se)
    assert abs(np.mean(z_scores)) < MAX_Z_SCORE / np.sqrt(REPLICATION_COUNT)
    assert abs(np.std(z_scores) - 1) < MAX_Z_SCORE / np.sqrt(2 * REPLICATION_COUNT)


def test_proposal_density_is_that_of_its_draws_and_follows_a_funnel():
    """The target has an indicator, a skewed log scale, and a coefficient that depends on both."""
    rng = np.random.default_rng(0)

    def find_active(points):
        return np.column_stack([np.ones((len(points), 2), dtype=bool), points[:, 0] > 0])

    def get_coefficient_distribution(included, log_scale):
        return stats.norm(3 * included, np.where(included, np.exp(log_scale), 0.2))

    included, log_scale = rng.random(4000) < 0.3, stats.loggamma(4).rvs(4000, random_state=rng)
    coefficient = get_coefficient_distribution(included, log_scale).rvs(random_state=rng)
    training_points = np.column_stack([included, log_scale, coefficient])
    proposal = AutoregressiveProposal(training_points, 1, 1, find_active)

    points = proposal.draw(20_000, rng)
    included, log_scale, coefficient = points.T
    log_target = stats.bernoulli.logpmf(included, 0.3) + stats.loggamma.logpdf(log_scale, 4)
    log_target += get_coefficient_distribution(included, log_scale).logpdf(coefficient)
    ratios = np.exp(log_target - proposal.compute_log_density(points))
    assert abs(ratios.mean() - 1) < MAX_Z_SCORE * stats.sem(ratios)
    assert ratios.std() < 0.3
