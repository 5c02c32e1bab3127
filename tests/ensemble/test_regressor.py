"""`SmoothMixtureRegressor` on known distributions, and within scikit-learn."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from sklearn.datasets import make_regression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    check_estimator,
)

import pymc_smoothmix as smx
from pymc_smoothmix.ensemble.families import choose_families


def build_small_estimator(**options):
    defaults = {"families": "gaussian", "max_fits": 1, "draws": 50, "random_state": 0}
    return smx.SmoothMixtureRegressor(**defaults | options)


def simulate_rows(row_count, seed):
    """Return covariates whose names need quoting, a bimodal y, and its mean and log density."""
    rng = np.random.default_rng(seed)
    a, b, noise = rng.uniform(-1, 1, (3, row_count))
    group = rng.choice(["p", "q"], row_count)
    mean = np.sin(4 * a) + 2 * b * (group == "q")
    y = mean + rng.choice([-1, 1], row_count) + 0.25 * rng.normal(size=row_count)
    density = (stats.norm.pdf(y, mean - 1, 0.25) + stats.norm.pdf(y, mean + 1, 0.25)) / 2
    frame = pd.DataFrame({"net pay": a, "y": b, "class": group, "a`b": noise, "constant": 1})
    return frame, y, mean, np.log(density)


def test_search_finds_the_smooth_the_interaction_and_both_modes():
    estimator = smx.SmoothMixtureRegressor(random_state=0).fit(*simulate_rows(600, 0)[:2])
    frame, y, mean, log_density = simulate_rows(1000, 1)
    # A single normal at the true mean loses 0.72.
    assert estimator.log_score(frame, y) > log_density.mean() - 0.15
    assert np.sqrt(np.mean((estimator.predict(frame) - mean) ** 2)) < 0.2
    lower, upper = estimator.predict_quantiles(frame, [0.05, 0.95]).T
    assert np.mean((lower < y) & (y < upper)) == pytest.approx(0.9, abs=0.04)
    np.testing.assert_allclose(
        estimator.predict(frame[:9]), estimator.predict_distribution(frame[:9]).mean()
    )
    assert estimator.summary_.index.tolist() == list(estimator.fits_)


def test_fits_that_interpolate_rows_are_discarded():
    """With few rows for each coefficient, a short chain can remain in a degenerate mode."""
    x, y = make_regression(200, 10, n_informative=1, noise=20, random_state=42)
    for seed in range(3):
        estimator = smx.SmoothMixtureRegressor(random_state=seed).fit(x, y)
        assert estimator.predict_distribution(x).logpdf(y).max() < stats.norm.logpdf(0, 0, 20) + 8


def test_budget_limits_the_search():
    frame, y, *_ = simulate_rows(200, 0)

    def list_component_counts(**options):
        fits = build_small_estimator(**options).fit(frame, y).fits_
        return [fit.spec.component_count for fit in fits.values()]

    assert list_component_counts(max_fits=3) == [1, 1, 3]
    assert list_component_counts(max_fits=9, max_components=2) == [1, 1, 2]
    assert list_component_counts(max_fits=9, max_seconds=0) == [1]


@pytest.mark.parametrize(
    ("y", "expected"),
    [
        ([-1, 2.5, 3], "student_t"),
        ([0, 2.5, 3], "student_t"),
        ([0.5, 2.5, 3], "lognormal"),
        ([18, 40, 41, 77], "lognormal"),
        ([0, 0, 2.5, 3], "hurdle_lognormal"),
        ([0, 0, 2500, 30_000], "hurdle_lognormal"),
        ([0.1, 0.3, 0.5], "beta"),
        ([0.1, 0.5, 1, 1], "ordered_beta"),
        ([0, 0, 0.1, 0.9], "ordered_beta"),
        ([0, 0, 100], "student_t"),
        ([0, 1, 1], "bernoulli"),
        ([1, 2, 3, 4, 5], "ordinal"),
        ([0, 1, 1, 7, 40], "negative_binomial"),
    ],
)
def test_families_follow_the_support(y, expected):
    assert choose_families(np.array(y, dtype=float))[0] == expected


@pytest.mark.parametrize(("family", "message"), [("poisson", "point masses"), ("gama", "gama")])
def test_invalid_second_family_is_rejected(family, message):
    estimator = build_small_estimator(families=["gaussian", family], max_fits=2)
    with pytest.raises(ValueError, match=message):
        estimator.fit(np.arange(30.0)[:, None], np.arange(30) % 7)


def test_pipeline_search_uses_the_log_score():
    frame, y, mean, _ = simulate_rows(200, 0)
    pipeline = make_pipeline(StandardScaler(), build_small_estimator(scoring="log", max_fits=3))
    grid = {"smoothmixtureregressor__max_components": [1, 2]}
    x, y = frame[["y"]].to_numpy(), y - mean
    search = GridSearchCV(pipeline, grid, cv=2, refit=False, error_score="raise").fit(x, y)
    single, mixture = search.cv_results_["mean_test_score"]
    assert single == pytest.approx(stats.norm.logpdf(y, 0, y.std()).mean(), abs=0.1)
    assert mixture > single + 0.4


def test_prediction_is_invariant_to_frame_type_and_index():
    frame, y, *_ = simulate_rows(60, 0)
    expected = build_small_estimator().fit(frame, y).predict(frame)
    shuffled_index = frame.set_axis(np.arange(60)[::-1] // 2)
    for data, response in [(pl.from_pandas(frame), pl.Series(y)), (shuffled_index, pd.Series(y))]:
        actual = build_small_estimator().fit(data, response).predict(data)
        np.testing.assert_array_equal(actual, expected)


def test_new_level_uses_the_group_prior_or_the_most_frequent_level():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"town": np.arange(300) % 30, "kind": rng.choice(list("aab"), 300)})
    y = 3 * np.sin(frame.town) + (frame.kind == "b") + 0.2 * rng.normal(size=300)
    frame = frame.astype({"town": "category"}).assign(name=[f"n{i}" for i in range(300)])
    estimator = build_small_estimator().fit(frame, y)
    rows = pd.DataFrame({"town": [1, 1, 99], "kind": ["a", "c", "a"], "name": "new"})
    with pytest.warns(UserWarning, match="most frequent level, 'a'"):
        variance = estimator.predict_distribution(rows).variance()
    assert variance[0] == variance[1] < 0.1 < 2 < variance[2]
    with pytest.raises(ValueError, match="unknown level 'A'"):
        estimator.predict(rows.assign(kind="A"))


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([np.nan, *range(29)], "imputer"),
        ([np.inf, *range(29)], "infinite"),
        (pd.date_range("2020-01-01", periods=30), "dates to days"),
        (["1,5", *map(str, range(29))], "1,5"),
    ],
)
def test_unusable_columns_are_rejected(column, message):
    with pytest.raises(ValueError, match=message):
        build_small_estimator().fit(pd.DataFrame({"x": column}), np.sin(np.arange(30)))


def test_mean_ignores_a_fit_whose_extrapolated_mean_diverges():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 1))
    estimator = build_small_estimator(families=["lognormal", "gaussian", "student_t"], max_fits=3)
    estimator.fit(x, rng.lognormal(0, 0.2 * np.exp(x[:, 0] / 2)))
    assert estimator.predict_distribution([[9.0]]).mean()[0] > 1e6
    assert abs(estimator.predict([[9.0]])[0]) < 10


def test_scikit_learn_is_optional():
    program = (
        "import sys; sys.modules['sklearn'] = None\n"
        "from pymc_smoothmix import *; import pymc_smoothmix as smx; print('imported')\n"
        "smx.SmoothMixtureRegressor"
    )
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.stdout == "imported\n", result.stderr
    assert "needs the extra `sklearn`" in result.stderr


@pytest.mark.slow
def test_default_estimator_passes_scikit_learn_checks():
    check_estimator(smx.SmoothMixtureRegressor())
    check_dataframe_column_names_consistency("SmoothMixtureRegressor", build_small_estimator())
