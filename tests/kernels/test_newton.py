"""The Newton step and its proposal, run as plain Python on a quadratic log-likelihood."""

import numpy as np
import pytest
from scipy import stats

from pymc_smoothmix.kernels.selection.evidence import (
    compute_flip_log_odds,
    flip_indicator,
    get_swept_coefficients,
    tabulate_evidence,
)
from pymc_smoothmix.kernels.selection.heredity import NO_HEREDITY
from pymc_smoothmix.kernels.selection.newton import (
    EvaluatedPoint,
    ProposalShape,
    SlabPrior,
    apply_step,
    compute_newton_step,
    compute_t_log_density,
    draw_t_proposal,
)

RNG = np.random.default_rng(0)
X = np.column_stack([np.ones(30), RNG.normal(size=(30, 3)) @ RNG.normal(size=(3, 3))])
Y = RNG.normal(size=30)
PRECISION = np.block([[0.3, np.zeros(3)], [np.zeros((3, 1)), X[:, 1:].T @ X[:, 1:] / 30]])
SLAB = SlabPrior(
    np.array([0.5, 0, 0, 0]),
    PRECISION,
    np.arange(4),
    np.array([0, -0.4, -0.4, -0.4]),
    np.ones(4),
    NO_HEREDITY,
)
VALUE = np.array([0.2, 1.0, 0.0, -0.7])
POINT = EvaluatedPoint(
    included=np.array([0, 1, 3]),
    value=VALUE,
    log_likelihood=stats.norm.logpdf(Y - X @ VALUE).sum(),
    log_posterior=np.nan,
    gradient=X.T @ (Y - X @ VALUE),
    curvature=X.T @ X + PRECISION,
)


def solve_linear_model(included):
    """Return the posterior mode given `included`, and its log evidence plus log prior odds."""
    x, precision, mean = X[:, included], PRECISION[np.ix_(included, included)], SLAB.mean[included]
    mode = np.linalg.solve(x.T @ x + precision, x.T @ Y + precision @ mean)
    covariance = np.eye(30) + x @ np.linalg.solve(precision, x.T)
    log_evidence = stats.multivariate_normal.logpdf(Y, x @ mean, covariance)
    return mode, log_evidence + SLAB.log_odds[included].sum()


@pytest.mark.parametrize("included", [[0], [0, 2], [0, 1, 3], [0, 1, 2, 3]])
def test_one_newton_step_reaches_mode_of_any_subset(included):
    newton_step = compute_newton_step(SLAB, POINT, np.array(included))
    np.testing.assert_allclose(
        apply_step(newton_step, 1.0)[included], solve_linear_model(included)[0]
    )


@pytest.mark.parametrize(
    "indicator_index", [[0, 1, 2, 3], [0, 1, 2, 1]], ids=["single columns", "factor"]
)
def test_flip_log_odds_match_evidence_ratio(indicator_index):
    slab = SLAB._replace(indicator_index=np.array(indicator_index))
    evidence = tabulate_evidence(slab, POINT, np.array([2, 1]))
    for flipped in [1, 2, 1, 1, 2, 1]:
        log_odds = compute_flip_log_odds(slab, evidence, flipped)
        before = get_swept_coefficients(evidence)
        flip_indicator(slab, evidence, flipped)
        after = get_swept_coefficients(evidence)
        assert set(before) ^ set(after) == set(np.flatnonzero(slab.indicator_index == flipped))
        assert log_odds == pytest.approx(
            solve_linear_model(after)[1] - solve_linear_model(before)[1]
        )


def test_proposal_is_multivariate_t_with_inverse_curvature_as_covariance():
    included = np.array([0, 2, 3])
    shape = ProposalShape(step_fraction=0.6, scale=0.8, degrees_of_freedom=7.0)
    newton_step = compute_newton_step(SLAB, POINT, included)
    covariance = 0.8**2 * np.linalg.inv(POINT.curvature[np.ix_(included, included)])
    center = apply_step(newton_step, 0.6)[included]
    distribution = stats.multivariate_t(center, covariance * 5 / 7, df=7)

    rng = np.random.default_rng(1)
    draws = np.array([draw_t_proposal(rng, newton_step, shape) for _ in range(3000)])
    assert compute_t_log_density(newton_step, shape, draws[0]) == pytest.approx(
        distribution.logpdf(draws[0, included])
    )
    deviations = draws[:, included] - center
    distances = np.sum(deviations @ np.linalg.inv(distribution.shape) * deviations, axis=1)
    assert stats.kstest(distances / 3, stats.f(3, 7).cdf).pvalue > 1e-4
