"""Compare the reproductions with the published results. `-s` prints our values."""

import health_reform
import health_reform_posterior
import kullback_leibler
import numpy as np
import pytest
import returns
import two_part_study
from result_cache import ResultCache

import pymc_smoothmix as smx

pytestmark = pytest.mark.filterwarnings("ignore::pymc_smoothmix.ConvergenceWarning")
QUIET_OPTIONS = {"random_seed": 1, "progressbar": False}


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return ResultCache(tmp_path_factory.mktemp("cache"), chains=1, draws=4000)


def test_result_cache_resumes_interrupted_run(tmp_path):
    def raise_interrupt():
        raise KeyboardInterrupt

    cache = ResultCache(tmp_path, chains=1, draws=10)
    cache.get_or_compute("done", lambda: {"values": np.arange(2)})
    with pytest.raises(KeyboardInterrupt):
        cache.get_or_compute("open", raise_interrupt)
    resumed_cache = ResultCache(tmp_path, chains=1, draws=10)
    assert resumed_cache.get_or_compute("done", pytest.fail)["values"] == [0, 1]
    assert resumed_cache.get_or_compute("open", lambda: {"value": 2})["value"] == 2
    longer_run_cache = ResultCache(tmp_path, chains=1, draws=20)
    assert longer_run_cache.get_or_compute("done", lambda: {"values": []})["values"] == []


@pytest.mark.parametrize(
    ("row", "components", "published"),
    [
        pytest.param(row, k, lps, marks=[pytest.mark.slow] * (k > 1), id=f"{' '.join(row)} {k}")
        for row, scores in health_reform.TABLE_2.items()
        for k, lps in enumerate(scores[:3], 1)
        if lps
    ],
)
def test_log_predictive_score_matches_published_table(row, components, published):
    result = smx.cross_validate(
        health_reform.build_model(components, *row), folds=4, **QUIET_OPTIONS
    )
    print(f"\n{result}\npublished  {published}")
    if components == 1:
        assert result.lps_joint == pytest.approx(published, abs=2.5)
    else:
        assert result.lps_joint > published - 3


@pytest.mark.parametrize(
    ("family", "parameter", "terms"),
    [("poisson", "mu", health_reform.TERMS), ("generalized_poisson", "phi", ["badh", "educ3"])],
)
def test_inclusion_probabilities_match_published_table(family, parameter, terms):
    indices = [1 + health_reform.TERMS.index(term) for term in terms]
    estimates = health_reform_posterior.summarize_coefficients(
        health_reform.build_model(1, family), QUIET_OPTIONS | {"draws": 2000, "cores": 1}
    )[parameter]
    published = health_reform_posterior.TABLE_4[family, parameter]
    actual, expected = (np.take(table["inclusion"], indices) for table in (estimates, published))
    np.testing.assert_allclose(actual, expected, atol=0.1)


def test_divergence_matches_direct_summation():
    x = kullback_leibler.draw_covariates(1, 300, np.random.default_rng(0))
    data = x.assign(y=kullback_leibler.get_true_distribution(x).rvs(random_state=0))
    fit = smx.fit(
        smx.smooth_mixture("y ~ 1", data, family="poisson"), draws=50, cores=1, **QUIET_OPTIONS
    )
    counts = np.arange(1000)
    p = kullback_leibler.get_true_distribution(x[:3]).pmf(counts[:, None]).T + 1e-300
    expected = (p * (np.log(p) - fit.predict(x[:3]).logpdf([counts]))).sum(axis=1).mean()
    assert kullback_leibler.compute_divergences(fit, x[:3])[0] == pytest.approx(expected, rel=1e-3)


@pytest.mark.slow
def test_compound_markov_mixture_nearly_matches_t_garch():
    actual = returns.score_markov(
        "Compound Markov", returns.RETURNS, QUIET_OPTIONS | {"draws": 3000}
    )
    assert actual["log-likelihood"] > -2973
    assert actual["log score"] > returns.score_garch("t-GARCH", returns.RETURNS)["log score"] - 5


@pytest.mark.slow
def test_smoothly_mixing_regression_fits_better_than_egarch(tmp_path):
    actual = returns.score_smoothly_mixing(QUIET_OPTIONS, tmp_path / "quantiles.png")
    assert (
        actual["log-likelihood"] > returns.score_garch("EGARCH", returns.RETURNS)["log-likelihood"]
    )


@pytest.mark.slow
@pytest.mark.parametrize(("scenario", "row_count"), two_part_study.STUDY_CASES)
def test_dirichlet_process_errors_are_accurate_and_calibrated(scenario, row_count, cache):
    normal_accuracy, process_accuracy = (
        two_part_study.compute_accuracy(cache, scenario, row_count, errors)
        for errors in two_part_study.ERROR_MODELS
    )
    assert process_accuracy["coverage"].mean() >= 0.92
    max_rms_ratio = 0.65 if scenario in ("II", "III") or "outliers" in scenario else 1.02
    assert (
        process_accuracy.loc["amount", "rms"]
        <= max_rms_ratio * normal_accuracy.loc["amount", "rms"]
    )


@pytest.mark.slow
@pytest.mark.parametrize("row_count", two_part_study.TABLE_1)
def test_selection_counts_match_published_table(row_count, cache):
    actual, published = (
        two_part_study.count_correct_selections(cache, row_count, correct=False),
        two_part_study.TABLE_1[row_count],
    )
    trial_count = 2 * two_part_study.REPLICATION_COUNT
    pooled_rate = (actual + published + 1) / (trial_count + 2)
    standard_error = np.sqrt(trial_count * pooled_rate * (1 - pooled_rate))  # of the difference
    assert (np.abs(actual - published) < 3.5 * standard_error).all()
