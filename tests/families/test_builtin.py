"""The built-in families' densities, estimators, draws and limiting cases, against SciPy."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

from pymc_smoothmix.families.numerics.evaluator import FamilyEvaluator
from pymc_smoothmix.families.registry import FAMILIES
from tests.cases import mark_slow_except
from tests.families.family_cases import CASE_NAMES, FamilyCase
from tests.monte_carlo import MAX_Z_SCORE


@pytest.mark.parametrize(
    "name", mark_slow_except(CASE_NAMES, *FAMILIES, "poisson softplus", "bernoulli probit")
)
def test_density_matches_scipy_and_integrates_to_one(name):
    case = FamilyCase(name)
    actual = case.evaluator.compute_log_density(case.y, case.eta)
    np.testing.assert_allclose(actual, case.log_density, rtol=1e-10, atol=1e-11)
    assert case.mass.sum() == pytest.approx(1)


@pytest.mark.parametrize("name", FAMILIES)
def test_parameter_estimates_are_within_half_a_prior_sd_of_true_values(name):
    case = FamilyCase(name)
    has_mass = case.mass > 0
    data = (np.full(has_mass.sum(), value) for value in case.data)
    estimates = case.family.estimate_parameters(case.y[has_mass], 1e6 * case.mass[has_mass], *data)
    for parameter, estimate, eta in zip(case.family.parameters, estimates, case.eta, strict=False):
        if not parameter.is_shape:
            assert abs(parameter.link.forward(estimate) - eta) < parameter.link_sd / 2


@pytest.mark.slow
@pytest.mark.parametrize("name", FAMILIES)
def test_draws_compiled_by_pymc_have_correct_mean(name):
    case = FamilyCase(name)
    fields = map(pt.constant, case.eta.repeat(20_000, axis=1))
    _, y = case.family.random(*fields, rng=pt.random.shared_rng(seed=0))
    draws = pm.draw(y, random_seed=0)
    assert abs(draws.mean() - case.mass @ case.y) < MAX_Z_SCORE * stats.sem(draws)


def test_undefined_student_t_cumulants_are_not_finite():
    eta = np.array([[1.0] * 3, [0.0] * 3, np.log([0.9, 1.5, 3.5])])
    mean, variance, third, fourth = FamilyEvaluator(FAMILIES["student_t"]).compute_cumulants(eta)
    np.testing.assert_allclose(mean, [np.nan, 1, 1])
    np.testing.assert_allclose(variance, [np.inf, np.inf, 3.5 / 1.5])
    np.testing.assert_allclose([*third, *fourth], [np.nan, np.nan, 0, *[np.inf] * 3])


@pytest.mark.parametrize(
    ("y", "mu", "alpha", "expected"),
    [(200, 1, 1, -139.323), (1000, 1000, 5, -7.041), (1e6, 1e6, 5, -13.946)],
)
def test_negative_binomial_density_is_accurate_for_large_counts(y, mu, alpha, expected):
    evaluator = FamilyEvaluator(FAMILIES["negative_binomial"])
    actual = evaluator.compute_log_density(y, np.log([mu, alpha]))
    assert actual == pytest.approx(stats.nbinom.logpmf(y, alpha, alpha / (alpha + mu)), abs=1e-7)
    assert actual == pytest.approx(expected, abs=5e-4)


@pytest.mark.parametrize("log_dispersion", [np.log(1e12), 50, 1000])
@pytest.mark.parametrize(("name", "sign"), [("negative_binomial", 1), ("generalized_poisson", -1)])
def test_overdispersed_counts_are_accurate_in_poisson_limit(name, sign, log_dispersion):
    evaluator = FamilyEvaluator(FAMILIES[name])
    y, eta = np.arange(40.0), np.array([[np.log(7)] * 40, [sign * log_dispersion] * 40])
    log_density = evaluator.compute_log_density(y, eta)
    np.testing.assert_allclose(log_density, stats.poisson.logpmf(y, 7), atol=1e-8)
    np.testing.assert_allclose(evaluator.compute_cdf(y, eta), stats.poisson.cdf(y, 7), atol=1e-8)
