"""Tests of `compare` by leave-future-out, against closed forms and exact refits."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pymc_smoothmix as smx
from pymc_smoothmix.evaluation.leave_future_out import align_future_rows, score_future_rows
from tests.monte_carlo import MAX_Z_SCORE

OPTIONS = {"cores": 1, "progressbar": False}
# A known σ = 1 and flat priors, under which the predictive distribution has a closed form.
FLAT_PRIORS = {"mu": {"mean": 0, "sd": 1e3, "shrinkage": 1e9}, "sigma": {"mean": 1, "sd": 1e-4}}

# Leave-future-out reads only the model of a `Fit`, so these tests give it few draws.
pytestmark = pytest.mark.filterwarnings("ignore::pymc_smoothmix.ConvergenceWarning")


def simulate_series(length, seed=0):
    y = np.random.default_rng(seed).normal(size=length)
    for step in range(1, length):
        y[step] += 0.6 * y[step - 1]
    return pd.DataFrame({"y": y, "t": np.arange(length)})


def fit_autoregression(formula, frame, **arguments):
    model = smx.smooth_mixture(formula, frame, select=False, priors=FLAT_PRIORS, **arguments)
    return smx.fit(model, draws=10, tune=10, chains=1, random_seed=1, **OPTIONS)


def compute_exact_scores(x, y, start):
    """Return log p(y_t | earlier rows) for t ≥ `start`, in the regression with `FLAT_PRIORS`."""
    scores = []
    for t in range(start, len(y)):
        covariance = np.linalg.inv(x[:t].T @ x[:t])
        mean, variance = x[t] @ covariance @ x[:t].T @ y[:t], 1 + x[t] @ covariance @ x[t]
        scores.append(stats.norm.logpdf(y[t], mean, np.sqrt(variance)))
    return np.array(scores)


def build_lag_matrix(y, lags, first_step):
    return np.column_stack([np.ones(len(y) - first_step), *(y[first_step - k : -k] for k in lags)])


def replicate_scores(fit, initial_rows, seed_count):
    """Return the scores (replication, scored row) and the fit counts under `seed_count` seeds."""
    rows = align_future_rows({"model": fit}, initial_rows)["model"]
    results = [
        score_future_rows(rows, True, np.random.default_rng(seed), OPTIONS)
        for seed in range(seed_count)
    ]
    return np.array([r.pointwise for r in results]), [r.fit_count for r in results]


def assert_matches_in_mean(totals, expected):
    """Compare by a t test at the level of `MAX_Z_SCORE`, and require a small standard error."""
    assert stats.ttest_1samp(totals, expected).pvalue > 2 * stats.norm.sf(MAX_Z_SCORE)
    assert stats.sem(totals) < 0.05


def test_scores_match_closed_form():
    frame = simulate_series(81)
    y = frame.y.to_numpy()
    scores, fit_counts = replicate_scores(fit_autoregression("y ~ lag(y)", frame), 10, 8)
    exact = compute_exact_scores(build_lag_matrix(y, [1], 1), y[1:], 10)
    assert_matches_in_mean(scores.sum(axis=1), exact.sum())
    assert np.corrcoef(scores.mean(axis=0), exact)[0, 1] > 0.999
    assert max(fit_counts) < 10


def test_level_shift_causes_refits_or_is_counted():
    frame = simulate_series(60)
    frame.loc[40:, "y"] += 4
    models = {"mean": fit_autoregression("y ~ 1", frame, time="t"), "flat": np.full(30, -9.0)}
    with_refits, without_refits = (
        smx.compare(models, score="lfo", refit=refit, random_seed=1, **OPTIONS).loc["mean"]
        for refit in (True, False)
    )
    exact = compute_exact_scores(np.ones((60, 1)), frame.y.to_numpy(), 30).sum()
    assert (with_refits.high_k, without_refits.refits) == (0, 1)
    assert with_refits.refits > 1 < without_refits.high_k
    assert abs(with_refits.elpd - exact) < abs(without_refits.elpd - exact) / 5


def test_models_with_different_lags_are_scored_on_the_same_steps():
    frame = simulate_series(60)
    fits = {
        "none": fit_autoregression("y ~ 1", frame),
        "one": fit_autoregression("y ~ lag(y)", frame[1:].reset_index(drop=True)),
        "three": fit_autoregression("y ~ lag(y) + lag(y, 3)", frame),
    }
    for rows in align_future_rows(fits, 17).values():
        np.testing.assert_array_equal(rows.spec.data.y[rows.is_scored], frame.y[20:])
    table = smx.compare(fits, initial_rows=17, random_seed=1, **OPTIONS)
    assert table.rows.tolist() == [40] * 3
    y = frame.y.to_numpy()
    exact = {
        "none": compute_exact_scores(np.ones((60, 1)), y, 20).sum(),
        "one": compute_exact_scores(build_lag_matrix(y, [1], 2), y[2:], 18).sum(),
        "three": compute_exact_scores(build_lag_matrix(y, [1, 3], 3), y[3:], 17).sum(),
    }
    assert table.index.tolist() == sorted(exact, key=exact.get, reverse=True)


def test_stacked_series_are_scored_in_order_of_time():
    first, second = simulate_series(31, 1), simulate_series(21, 2)
    frame = pd.concat(
        [first.assign(id="a"), second.assign(id="b", t=second.t + 10)], ignore_index=True
    )
    fit = fit_autoregression("y ~ lag(y)", frame, series="id", time="t")
    scores, _ = replicate_scores(fit, 8, 8)
    rows = frame.assign(x=frame.groupby("id").y.shift()).dropna().sort_values("t", kind="stable")
    exact = compute_exact_scores(np.column_stack([np.ones(50), rows.x]), rows.y.to_numpy(), 8)
    assert_matches_in_mean(scores.sum(axis=1), exact.sum())
    assert np.corrcoef(scores.mean(axis=0), exact[np.argsort(rows.index[8:])])[0, 1] > 0.999


def test_first_row_of_each_new_level_causes_a_refit():
    frame = simulate_series(40).assign(g=np.repeat(list("abcde"), [10, 10, 10, 5, 5]))
    model = smx.smooth_mixture("y ~ lag(y) + (1 | g)", frame)
    fit = smx.fit(model, draws=10, tune=10, chains=1, **OPTIONS)
    rows = align_future_rows({"model": fit}, 27)["model"]
    options = OPTIONS | {"draws": 50, "tune": 50}
    assert score_future_rows(rows, False, np.random.default_rng(1), options).fit_count == 3


@pytest.mark.slow
def test_markov_scores_match_backtest_with_a_refit_at_every_step():
    """The priors are stated, because the backtest rebuilds the default ones at every step."""
    frame = smx.datasets.sp500()[:130].assign(ret=lambda f: f.ret.where(f.index != 115))
    priors = {"mu": {"mean": 0, "sd": 1, "state_spread": 1}, "sigma": {"scale": 1, "df": 4}}

    def fit_markov_mixture(rows):
        model = smx.markov_mixture("ret ~ 1", rows, priors=priors, missing="drop")
        return smx.fit(model, random_seed=1, **OPTIONS)

    scores, fit_counts = replicate_scores(fit_markov_mixture(frame), 100, 5)
    exact = [
        smx.backtest(
            fit_markov_mixture(frame[:100]), frame[100:], refit_every=1, random_seed=seed, **OPTIONS
        )
        for seed in range(3)
    ]
    totals, exact_totals = scores.sum(axis=1), [result.log_score for result in exact]
    print(f"\n{totals} in {fit_counts} fits; exact {exact_totals}")
    assert stats.ttest_ind(totals, exact_totals).pvalue > 2 * stats.norm.sf(3)
    assert max(fit_counts) < 5


@pytest.mark.parametrize(
    ("formula", "arguments", "options", "message"),
    [
        ("y ~ lag(y)", {}, {"score": "loo"}, "Leave-one-out is undefined"),
        ("y ~ lag(y)", {}, {"initial_rows": 28}, "must leave at least 2 of the 29"),
        ("y ~ lag(y)", {}, {"initial_rows": 0.5}, "positive integer"),
        ("y ~ lag(y)", {}, {"initial_rows": 1}, "cannot fit the first 1 rows"),
        ("y ~ lag(y)", {}, {"score": "waic"}, "Unknown `score`"),
        ("y ~ 1", {}, {"score": "lfo"}, "rows are a series"),
        ("y ~ 1", {"weights": "t"}, {"score": "lfo"}, "has `weights`"),
        ("y ~ 1", {}, {"initial_rows": 5}, "applies only to"),
        ("y ~ 1", {}, {"score": "lfo", "data": {"y": [1.0]}}, "only the training rows"),
    ],
)
def test_invalid_request_is_rejected(formula, arguments, options, message):
    fit = fit_autoregression(formula, simulate_series(30).assign(t=lambda f: f.t + 1), **arguments)
    with pytest.raises(ValueError, match=message):
        smx.compare({"a": fit, "b": fit}, **options)


def test_series_with_different_values_are_rejected():
    fits = {seed: fit_autoregression("y ~ lag(y)", simulate_series(30, seed)) for seed in (1, 2)}
    with pytest.raises(ValueError, match="responses differ"):
        smx.compare(fits)
