"""The evaluators' CDFs, moments, quantiles and draws, against quadrature of SciPy's density."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from pymc_smoothmix import Predictive
from pymc_smoothmix.families.numerics.bounded_evaluator import BoundedFamilyEvaluator
from pymc_smoothmix.families.numerics.evaluator import FamilyEvaluator
from pymc_smoothmix.families.registry import FAMILIES
from pymc_smoothmix.prediction.mixtures.stored import StoredMixture
from tests.cases import mark_slow_except
from tests.families.family_cases import CASE_NAMES, ORDINAL_NAMES, FamilyCase


@pytest.mark.parametrize("name", mark_slow_except(CASE_NAMES, *FAMILIES, ORDINAL_NAMES[0]))
def test_cdf_quantiles_moments_and_draws_match_density(name):
    case = FamilyCase(name)
    evaluator, y, mass = case.evaluator, case.y, case.mass
    cdf, partial_mean = case.integrate_cumulatively(mass), case.integrate_cumulatively(mass * y)
    eta = np.broadcast_to(case.eta, (len(case.eta), len(y)))
    np.testing.assert_allclose(evaluator.compute_cdf(y, eta), cdf, atol=1e-6)
    np.testing.assert_allclose(evaluator.compute_partial_mean(y, eta), partial_mean, atol=1e-6)
    m2, m3, m4 = (mass @ (y - mass @ y) ** power for power in (2, 3, 4))
    assert evaluator.compute_mean(case.eta) == pytest.approx(mass @ y)
    cumulants = np.ravel(np.broadcast_arrays(*evaluator.compute_cumulants(case.eta)))
    np.testing.assert_allclose(cumulants, [mass @ y, m2, m3, m4 - 3 * m2**2], 1e-6, 1e-7)

    levels = np.array([0.1, 0.3, 0.5, 0.7, 0.9, 0.99])
    indices, repeated_eta = np.searchsorted(cdf, levels), case.eta.repeat(20_000, axis=1)
    quantiles = evaluator.compute_quantile(levels, repeated_eta[:, :6])
    np.testing.assert_allclose(quantiles, y[indices], 2e-3, 2e-3)
    bin_edges = np.unique(indices[indices < len(y) - 1])
    draws = evaluator.draw_response(repeated_eta, np.random.default_rng(0))
    observed = np.bincount(np.searchsorted(y[bin_edges], draws))
    assert stats.chisquare(observed, 20_000 * np.diff([0, *cdf[bin_edges], 1])).pvalue > 1e-4


@pytest.mark.parametrize(
    ("name", "eta", "y", "expected"),
    [
        ("gaussian", [0, 0], 30, stats.norm.sf(30)),
        ("poisson", [0], 40.5, stats.poisson.sf(40, 1)),
        ("pareto", [0, 0], 1e20, 1e-20),
        ("inverse_gaussian", [0, 0], 200, stats.invgauss.sf(200, 1)),
    ],
)
def test_exceedance_is_accurate_in_far_tail(name, eta, y, expected):
    def compute_exceedance(evaluator, fields):
        mixture = StoredMixture(evaluator, np.reshape([*fields, 0.0], (-1, 1, 1, 1)))
        return Predictive(mixture, pd.RangeIndex(1), None).exceedance([[-1, y, np.inf]]).iloc[0]

    actual = compute_exceedance(FamilyEvaluator(FAMILIES[name]), eta)
    np.testing.assert_allclose(actual[1:], [expected, 0], rtol=1e-9)
    if name == "gaussian":
        bounded = compute_exceedance(
            BoundedFamilyEvaluator(FAMILIES[name]), [*eta, -np.inf, 50, 0, np.inf]
        )
        np.testing.assert_allclose(bounded, [1, 2 * expected, 0], rtol=1e-9)


def test_mean_is_accurate_when_truncated_to_far_tail():
    mu, zero, inf = np.array([-6.0, -8, -12, -60]), np.zeros(4), np.full(4, np.inf)
    evaluator = BoundedFamilyEvaluator(FAMILIES["gaussian"])
    expected = stats.truncnorm.mean(-mu, np.inf, mu)
    upper_tail_eta = np.array([mu, zero, -inf, inf, zero, inf])
    lower_tail_eta = np.array([-mu, zero, -inf, inf, -inf, zero])
    np.testing.assert_allclose(evaluator.compute_mean(upper_tail_eta), expected, 1e-4)
    np.testing.assert_allclose(evaluator.compute_mean(lower_tail_eta), -expected, 1e-4)
    zero_truncated_eta = np.array([[-40.0, -np.inf, np.inf, 1, np.inf]]).T
    poisson_evaluator = BoundedFamilyEvaluator(FAMILIES["poisson"])
    assert poisson_evaluator.compute_mean(zero_truncated_eta) == pytest.approx(1)


@pytest.mark.parametrize("name", ["beta", "ordered_beta"])
def test_draws_are_within_support_where_a_beta_shape_underflows(name):
    family = FAMILIES[name]
    eta = np.zeros((len(family.parameters), 2))
    eta[0] = -800, 800
    low, high = FamilyEvaluator(family).draw_response(eta, np.random.default_rng(0))
    assert 0 <= low < 1e-9 < 1 - 1e-9 < high <= 1
