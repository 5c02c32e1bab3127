"""The generated kernels: their split of the log density, and the probabilities of intervals."""

import numpy as np
import pytest
from scipy import special, stats

from pymc_smoothmix.families.codegen.family_kernels import (
    compile_density_kernel,
    compile_sampler_kernels,
    compute_response_fields,
    evaluate_kernel,
)
from pymc_smoothmix.families.registry import FAMILIES
from pymc_smoothmix.kernels.linalg.tiles import SCORE, VALUE
from pymc_smoothmix.kernels.predictive.density import apply_family_kernel
from tests.cases import mark_slow_except
from tests.families.family_cases import CASE_NAMES, FamilyCase

FAMILIES_WITH_LOG_TAILS = [
    name for name in FAMILIES if FAMILIES[name].log_tails and name != "ordered_beta"
]


@pytest.mark.parametrize("name", mark_slow_except(CASE_NAMES, "beta"))
def test_sampler_kernels_sum_to_log_density_up_to_terms_in_y(name):
    case = FamilyCase(name)
    kernels, omitted_terms = compile_sampler_kernels(case.family), []
    for _ in range(2):
        density, gradient = map(case.evaluate_sampler_kernel, (kernels.density, kernels.gradient))
        np.testing.assert_allclose(gradient[VALUE], density[VALUE], atol=1e-10)
        for index, addresses in enumerate(zip(kernels.varying, kernels.fixed, strict=True)):
            varying, fixed = map(case.evaluate_sampler_kernel, addresses)
            np.testing.assert_allclose(varying[VALUE] + fixed[VALUE], density[VALUE], atol=1e-10)
            np.testing.assert_allclose(varying[SCORE], gradient[SCORE + index], atol=1e-10)
        difference = case.evaluator.compute_log_density(case.y, case.eta) - density[VALUE]
        omitted_terms.append(difference[case.mass > 1e-200])
        case.eta[: len(kernels.fixed)] -= 0.3
    np.testing.assert_allclose(*omitted_terms, atol=1e-9)


@pytest.mark.parametrize("name", mark_slow_except(FAMILIES_WITH_LOG_TAILS, "gaussian", "poisson"))
def test_interval_probabilities_match_scipy(name):
    case = FamilyCase(name)
    cdf = case.integrate_cumulatively(case.mass)
    quantiles = np.unique(case.y[np.searchsorted(cdf, [0.05, 0.4, 0.6, 0.97])])
    start, end = np.array(np.meshgrid([-np.inf, *quantiles], [*quantiles, np.inf])).reshape(2, -1)
    start, end = start[start < end], end[start < end]
    actual = evaluate_kernel(compile_density_kernel(case.family, True), *case.eta, start, end, 0.5)
    start_cdf, end_cdf = (case.reference.cdf(y, *case.reference_arguments) for y in (start, end))
    np.testing.assert_allclose(np.exp(actual), end_cdf - start_cdf, rtol=1e-9, atol=1e-14)


@pytest.mark.parametrize(
    ("name", "eta", "interval", "expected"),
    [
        ("gaussian", [0, 0], (60, np.inf), special.log_ndtr(-60)),
        (
            "poisson",
            [1],
            (499, np.inf),
            special.logsumexp(stats.poisson.logpmf(range(500, 600), np.e)),
        ),
        (
            "poisson",
            [8],
            (-np.inf, 900),
            special.logsumexp(stats.poisson.logpmf(range(901), np.e**8)),
        ),
        pytest.param(
            "gamma", [0, np.log(2)], (900, np.inf), np.log(1801) - 1800, marks=pytest.mark.slow
        ),
    ],
)
def test_log_probability_is_accurate_where_tail_underflows(name, eta, interval, expected):
    actual = evaluate_kernel(compile_density_kernel(FAMILIES[name], True), *eta, *interval, 0.5)
    assert actual == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("is_upper_tail", [False, True])
@pytest.mark.parametrize(
    "name", mark_slow_except(["lognormal", "gaussian", "weibull", "hurdle_lognormal"], "lognormal")
)
def test_vectorized_intervals_match_the_row_by_row_kernel(name, is_upper_tail):
    """The fraction of exactly observed rows in a tile selects one of three loops."""
    family, bounds = FAMILIES[name], np.geomspace(1e-4, 50, 30)
    infinite = np.full(len(bounds), np.inf)
    ends = (bounds, infinite) if is_upper_tail else (-infinite, bounds)

    def compute_outputs(stride):
        """Follow each half-line by `stride` − 1 exact rows."""
        start, end = np.zeros((2, stride * len(bounds)))
        start[::stride], end[::stride] = ends
        fields = compute_response_fields(family, start, end, 1.0)
        inputs = np.vstack([np.full((len(family.parameters), len(start)), 0.3), fields])
        address = compile_sampler_kernels(family, True).gradient
        return apply_family_kernel(address, inputs, 1 + len(family.parameters))[:, ::stride]

    general = compute_outputs(10)
    for vectorized in compute_outputs(1), compute_outputs(2):
        np.testing.assert_allclose(vectorized[VALUE], general[VALUE], rtol=1e-12)
        # The general scores are central differences, so they agree, but not exactly.
        np.testing.assert_allclose(vectorized[SCORE:], general[SCORE:], rtol=1e-5, atol=1e-9)
        assert not np.array_equal(vectorized[SCORE:], general[SCORE:])


def test_beta_density_has_no_spurious_maxima():
    """At its mean, a narrow beta density is that of a normal distribution."""
    y, log_kappa = np.meshgrid(np.linspace(0.01, 0.99, 50), np.linspace(10, 300, 50))
    actual = evaluate_kernel(
        compile_density_kernel(FAMILIES["beta"]), special.logit(y), log_kappa, y
    )
    assert (actual < stats.norm.logpdf(0, scale=np.sqrt(y * (1 - y) / np.exp(log_kappa))) + 1).all()


@pytest.mark.parametrize("name", ["hurdle_poisson", "hurdle_negative_binomial"])
def test_positive_count_is_one_when_the_mean_is_tiny(name):
    family = FAMILIES[name]
    address, other_eta = compile_density_kernel(family), np.zeros(len(family.parameters) - 1)
    for log_mu in -25, -36, -160, -1000:
        assert evaluate_kernel(address, log_mu, *other_eta, 1.0) == pytest.approx(np.log(0.5))
