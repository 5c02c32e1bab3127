"""Predictions for later rows of a series, multi-step forecasts and backtests."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import pymc_smoothmix as smx
from pymc_smoothmix.data.formulas.lag_transforms import LagTransform
from tests.cases import make_small_frame
from tests.geweke_cases import (
    build_geweke_model,
    draw_prior_points,
    make_case_frame,
    make_fit_from_points,
    make_two_state_point,
)
from tests.monte_carlo import MAX_Z_SCORE

DATA = make_small_frame("gaussian", 60)
TRAIN, NEW_ROWS = DATA.iloc[:40], DATA.iloc[40:]


@pytest.fixture(scope="module")
def lagged_fit():
    model = smx.markov_mixture("y ~ x + lag(y) + weighted_abs(y, 0.8) + lag(w, 2)", TRAIN)
    slopes = [[0.2, 0.3, -0.2, 0.1], [0.1, 0.4, 0.2, -0.3]]
    return make_fit_from_points(model, *(make_two_state_point(slopes=values) for values in slopes))


def test_new_rows_continue_filter_and_lags(lagged_fit):
    """Compare with a model of the full series, after converting to its standardisation."""
    full_model = smx.markov_mixture("y ~ x + lag(y) + weighted_abs(y, 0.8) + lag(w, 2)", DATA)
    design = (
        make_fit_from_points(full_model, make_two_state_point(slopes=[0] * 4))
        .spec.predictors[0]
        .design
    )
    sds = np.exp(lagged_fit.coefficients["sigma_coefficients"].values[0, :, :, 0])
    points = [
        make_two_state_point(
            mu[:, 0] + mu[0, 1:] @ design.center, sd, transition, mu[0, 1:] * design.scale
        )
        for mu, sd, transition in zip(
            lagged_fit.coefficients["mu_coefficients"].values[0],
            sds,
            lagged_fit.coefficients["transition_matrix"].values[0],
            strict=True,
        )
    ]
    expected = make_fit_from_points(full_model, *points).predict().logpdf().loc[NEW_ROWS.index]
    pd.testing.assert_series_equal(lagged_fit.predict(NEW_ROWS).logpdf(), expected)


def test_predictions_do_not_depend_on_later_rows(lagged_fit):
    altered = NEW_ROWS.assign(**{n: NEW_ROWS[n].where(NEW_ROWS.index < 50, 9.0) for n in "yxw"})
    for compute_report in (
        lambda d: lagged_fit.predict(d).mean(),
        lambda d: lagged_fit.states("filtered", d),
    ):
        assert compute_report(altered).loc[:49].equals(compute_report(NEW_ROWS).loc[:49])
        assert not compute_report(altered).equals(compute_report(NEW_ROWS))
    altered_y = NEW_ROWS.assign(y=altered.y)
    assert lagged_fit.predict(altered_y).mean()[50] == lagged_fit.predict(NEW_ROWS).mean()[50]


def test_extending_row_by_row_matches_batch_prediction(lagged_fit):
    fit, single_row_results = lagged_fit, []
    for row in range(4):
        single_row_results.append(fit.predict(NEW_ROWS.iloc[[row]]).logpdf())
        fit = fit.extend(NEW_ROWS.iloc[[row]])
    pd.testing.assert_series_equal(
        pd.concat(single_row_results), lagged_fit.predict(NEW_ROWS.iloc[:4]).logpdf()
    )


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (NEW_ROWS.iloc[3:], "ends at row 39.*begin at 43"),
        (DATA, "already seen rows 0, 1"),
        (DATA.iloc[38:], "already seen rows 38, 39"),
        (NEW_ROWS.drop(columns="y"), "'y' has 19 missing.*forecast"),
        (NEW_ROWS.drop(columns="x"), "lack the column 'x'"),
    ],
)
def test_predict_rejects_rows_that_do_not_continue_series(lagged_fit, rows, message):
    with pytest.raises(ValueError, match=message):
        lagged_fit.predict(rows)


def test_predict_requires_dates_after_training_rows():
    data = DATA.set_axis(pd.date_range("2020-01-01", periods=60))
    fit = make_fit_from_points(smx.markov_mixture("y ~ 1", data.iloc[:40]), make_two_state_point())
    assert fit.predict(data.iloc[40:]).mean().index.equals(data.index[40:])
    with pytest.raises(ValueError, match="must come after"):
        fit.predict(data.iloc[39:])
    undated = fit.extend({"y": [DATA.y[40]]}).predict({"y": [DATA.y[41]]})
    assert undated.mean().item() == pytest.approx(fit.predict(data.iloc[40:]).mean().iloc[1])


def test_each_series_continues_from_its_last_step():
    data = make_case_frame("compound", 30)
    model = build_geweke_model("compound", data.iloc[:20])
    fit = make_fit_from_points(model, *draw_prior_points(model, 3))
    later = data.iloc[20:].assign(g=lambda d: d.g.where(d.index < 28, "new"))
    batch_logpdf = fit.predict(later).logpdf()
    for label, rows in later.groupby("g"):
        pd.testing.assert_series_equal(fit.predict(rows).logpdf(), batch_logpdf[rows.index])
        if label != "new":
            first_logpdf = fit.forecast(1, later, series=label).logpdf(rows.y.iloc[0])
            assert first_logpdf[1] == pytest.approx(batch_logpdf[rows.index[0]])
    with pytest.raises(ValueError, match=r"series=.*'a', 'b', 'c'"):
        fit.forecast(1, later)


def test_multiple_series_with_lags_missing_rows_and_new_series():
    data = DATA.assign(x=DATA.x.where(DATA.index != 45), g=DATA.g.where(DATA.index < 55, "new"))
    model = smx.markov_mixture("y ~ x + lag(y)", data.iloc[:40], series="g", missing="drop")
    fit = make_fit_from_points(model, make_two_state_point(slopes=[0.5, 0.5]))
    assert list(NEW_ROWS.index.difference(fit.predict(data.iloc[40:]).mean().index)) == [45, 55]
    with pytest.raises(ValueError, match="already seen"):
        fit.predict(data.iloc[:40])
    mean_from_index_level = fit.forecast(2, NEW_ROWS.set_index("g"), series="c", paths=1).mean()
    assert (
        mean_from_index_level[1]
        == fit.forecast(2, NEW_ROWS[NEW_ROWS.g == "c"], series="c", paths=1).mean()[1]
    )


def test_backtest_rejects_refit_that_rescales_response():
    fit = make_fit_from_points(smx.markov_mixture("scale(y) ~ 1", TRAIN), make_two_state_point())
    with pytest.raises(ValueError, match="different units"):
        smx.backtest(fit, NEW_ROWS, refit_every=5)


def test_first_horizon_equals_one_step_prediction(lagged_fit):
    forecast, one_step = (
        lagged_fit.forecast(3, NEW_ROWS, paths=10),
        lagged_fit.predict(NEW_ROWS.iloc[:1]),
    )
    assert forecast.quantile(0.1)[1] == pytest.approx(one_step.quantile(0.1).item())
    assert forecast.cumulative.cdf(0.5)[1] == pytest.approx(one_step.cdf(0.5).item())


def test_second_horizon_matches_quadrature_over_first():
    fit = make_fit_from_points(
        smx.markov_mixture("y ~ lag(y)", TRAIN), make_two_state_point(slopes=[0.8])
    )
    grid, spacing = np.linspace(-11, 11, 67, retstep=True)
    conditionals = [fit.predict({"y": [y, np.nan]}) for y in grid]
    weights = (
        np.array([predictive.pdf(y)[0] for predictive, y in zip(conditionals, grid, strict=True)])
        * spacing
    )
    forecast = fit.forecast(2, paths=100_000, random_seed=1)
    tolerance = MAX_Z_SCORE * 0.5 / np.sqrt(100_000)
    assert forecast.cdf(0.3)[2] == pytest.approx(
        weights @ [predictive.cdf(0.3)[1] for predictive in conditionals], abs=tolerance
    )
    expected_sum_cdf = weights @ [
        predictive.cdf(0.3 - y)[1] for predictive, y in zip(conditionals, grid, strict=True)
    ]
    assert forecast.cumulative.cdf(0.3)[2] == pytest.approx(expected_sum_cdf, abs=tolerance)
    assert (forecast.paths.sum() <= 0.3).mean() == pytest.approx(expected_sum_cdf, abs=tolerance)


@pytest.mark.parametrize("case", ["compound", "markov counts"])
def test_every_horizon_is_exact_without_lags(case):
    data = make_case_frame(case, 30).assign(g="a")
    model = build_geweke_model(case, data.iloc[:25])
    fit, future = (
        make_fit_from_points(model, *draw_prior_points(model, 3)),
        data.iloc[25:].drop(columns="y"),
    )
    forecast = fit.forecast(5, future, paths=60_000, random_seed=1)
    np.testing.assert_allclose(forecast.cdf(1), fit.predict(future).cdf(1))
    sums = forecast.paths.sum()
    tolerance = MAX_Z_SCORE * sums.std() / np.sqrt(len(sums))
    assert forecast.cumulative.mean()[5] == pytest.approx(forecast.mean().sum(), abs=tolerance)
    upper_tail = np.sort(sums)[-6000:]
    shortfall = forecast.cumulative.expected_shortfall(0.9, tail="upper")[5]
    assert shortfall == pytest.approx(
        upper_tail.mean(), abs=MAX_Z_SCORE * np.ptp(upper_tail) / np.sqrt(6000) / 4
    )


@pytest.mark.parametrize(
    "transform",
    [LagTransform(1), LagTransform(3), LagTransform(2, 0.8, 1.5), LagTransform(1, 0.5)],
    ids=str,
)
def test_simulated_lags_match_formula_transform(transform):
    x = DATA.y.where(DATA.index != 5).to_numpy()
    for step in range(5):
        assert transform.evaluate_next(x[:20], x[None, 20 : 20 + step]) == pytest.approx(
            transform.evaluate_series(x)[20 + step]
        )


@pytest.mark.parametrize(
    ("future", "message"),
    [
        (None, "future values of 'x', 'w'.*5 rows"),
        (NEW_ROWS.iloc[:4], "future values of 'x'.*5 rows.*has 4 rows"),
    ],
)
def test_forecast_error_names_missing_future_covariates(lagged_fit, future, message):
    with pytest.raises(ValueError, match=message):
        lagged_fit.forecast(5, future)


def test_value_at_risk_and_expected_shortfall_respect_tail_and_sign(lagged_fit):
    predictive = lagged_fit.predict(NEW_ROWS.iloc[:1])
    for tail, (lower, upper) in {"lower": (-40, None), "upper": (None, 40)}.items():
        value_at_risk = predictive.value_at_risk(0.95, tail=tail).item()
        assert predictive.cdf(value_at_risk).item() == pytest.approx(
            0.05 if tail == "lower" else 0.95
        )
        grid = np.linspace(lower or value_at_risk, upper or value_at_risk, 20_001)
        expected = integrate.simpson(grid * predictive.pdf([grid]).values[0], x=grid) / 0.05
        assert predictive.expected_shortfall(0.95, tail=tail).item() == pytest.approx(expected)
        loss = predictive.expected_shortfall(0.95, tail=tail, as_loss=True).item()
        assert loss == pytest.approx(-expected if tail == "lower" else expected)
    with pytest.raises(ValueError, match=r"pass 0.99"):
        predictive.value_at_risk(0.01, tail="lower")


def test_backtest_accepts_true_model_and_rejects_misspecified_model():
    rng, transition = np.random.default_rng(0), ((0.98, 0.02), (0.02, 0.98))
    state = (rng.random(4000) < 0.02).cumsum() % 2
    data = pd.DataFrame({"y": rng.normal(0, np.where(state, 3, 1))})
    model = smx.markov_mixture("y ~ 1", data.iloc[:100])
    correct, misspecified = (
        smx.backtest(
            make_fit_from_points(model, make_two_state_point((0, 0), sds, transition)),
            data.iloc[100:],
            levels=[0.95],
        )
        for sds in [(1, 3), (1.5, 1.5)]
    )
    assert correct.log_score > misspecified.log_score + 100
    assert min(correct.pit_p_value, *correct.coverage.filter(like="p_").loc[0.95]) > 1e-3
    assert max(misspecified.pit_p_value, *misspecified.coverage.filter(like="p_").loc[0.95]) < 1e-3
    pointwise, coverage = misspecified.pointwise, misspecified.coverage.loc[0.95]
    is_violation = (pointwise["y"] < pointwise["value_at_risk_0.95"]).to_numpy()
    assert is_violation.sum() == coverage["observed"]
    expected = np.array([0.95, 0.05]) * len(is_violation)
    kupiec = stats.power_divergence(np.bincount(is_violation), expected, lambda_="log-likelihood")
    assert coverage["p_rate"] == pytest.approx(kupiec.pvalue, rel=1e-6, abs=0)
    transition_counts = pd.crosstab(is_violation[:-1], is_violation[1:])
    clustering = stats.chi2_contingency(
        transition_counts, correction=False, lambda_="log-likelihood"
    )
    assert coverage["p_independence"] == pytest.approx(clustering.pvalue, rel=1e-6, abs=0)


@pytest.mark.filterwarnings("ignore::pymc_smoothmix.ConvergenceWarning")
def test_refits_and_folds_train_only_on_earlier_rows():
    data = DATA.assign(y=DATA.y + 10 * (DATA.index >= 40))
    model, quiet = (
        smx.markov_mixture("y ~ lag(y)", data.iloc[:40]),
        {"progressbar": False, "cores": 1},
    )
    options = {"draws": 300, "chains": 1, "random_seed": 1} | quiet
    fit = smx.fit(model, **options)
    fixed = smx.backtest(fit, data.iloc[40:]).pointwise["log_score"]
    refitted = smx.backtest(fit, data.iloc[40:], refit_every=10, **options).pointwise["log_score"]
    pd.testing.assert_series_equal(refitted.iloc[:10], fixed.iloc[:10])
    assert refitted.iloc[10:].sum() > fixed.iloc[10:].sum() + 5

    full_model = smx.markov_mixture("y ~ lag(y)", data)
    held_out = smx.cross_validate(full_model, [(range(50), range(50, 60))], **options)
    assert held_out.pointwise.index.equals(data.index[50:])
    assert held_out.elpd == pytest.approx(refitted.iloc[10:].sum(), abs=1.5)
    for folds in (4, [(range(30, 60), range(30))], [(range(30), range(40, 60))]):
        with pytest.raises(ValueError, match="train on the future"):
            smx.cross_validate(full_model, folds)
