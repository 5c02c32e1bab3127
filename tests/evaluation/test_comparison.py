"""Tests of `compare` and `sweep`: comparability checks, and exact refits for a high Pareto k."""

import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import pymc_smoothmix as smx
from tests import known_mixture
from tests.cases import make_small_frame, sample_fit

pytestmark = pytest.mark.filterwarnings("ignore::pymc_smoothmix.ConvergenceWarning")
SHORT_RUN_OPTIONS = known_mixture.QUIET_OPTIONS | {"draws": 100, "chains": 2}


def fit_regression(frame, formula="y ~ x", **options):
    return sample_fit(smx.smooth_mixture(formula, frame, **options), 100)


def test_compare_combines_loo_and_external_scores():
    frame, mixture_fit = known_mixture.simulate_data(), known_mixture.get_sampled_fit()
    external_scores = pd.Series(
        stats.norm.logpdf(frame.y, frame.y.mean(), frame.y.std()), frame.index
    )
    table = smx.compare(
        {"one": fit_regression(frame), "two": mixture_fit, "external": external_scores}
    )
    assert table.index.tolist() == ["two", "one", "external"]
    assert table.elpd["two"] == pytest.approx(mixture_fit.loo().elpd)
    assert table.dse["external"] == pytest.approx(
        20 * (mixture_fit.loo().elpd_i.values - external_scores).std(), rel=0.01
    )
    for invalid_scores, message in [
        (external_scores[1:], "each of the 400"),
        (external_scores[::-1], "index of 'external' differs"),
    ]:
        with pytest.raises(ValueError, match=message):
            smx.compare({"two": mixture_fit, "external": invalid_scores})


def test_compare_reports_log_score_and_crps_on_held_out_data():
    frame, fit = known_mixture.simulate_data(), known_mixture.get_fit_at_true_values()
    table = smx.compare({"true": fit, "one": fit_regression(frame)}, frame[:50])
    assert table.elpd["true"] == pytest.approx(fit.predict(frame[:50]).logpdf().sum())
    assert table.crps["true"] == fit.predict(frame[:50]).crps().mean() < table.crps["one"]


def test_compare_refits_high_leverage_row():
    frame = make_small_frame("gaussian", 30)
    frame.loc[0, ["x", "y"]] = 40, -5
    priors = {"mu": {"mean": 0, "sd": 1e3, "shrinkage": 1e9}, "sigma": {"mean": 2, "sd": 1e-4}}
    # The true Pareto k is the leverage, nearly 1. A short run can estimate it below the threshold.
    fit = sample_fit(smx.smooth_mixture("y ~ x", frame, select=False, priors=priors), 10_000)
    table = smx.compare(
        {"regression": fit, "external": np.full(30, -5.0)},
        **known_mixture.QUIET_OPTIONS,
        draws=4000,
    )

    x = np.column_stack([np.ones(30), frame.x])
    leverage = np.diag(x @ np.linalg.pinv(x))
    residual = frame.y - x @ np.linalg.lstsq(x, frame.y)[0]
    exact = stats.norm.logpdf(residual / (1 - leverage), 0, 2 / np.sqrt(1 - leverage)).sum()
    assert table.refits["regression"] >= 1
    assert table.high_k["regression"] == 0
    assert abs(table.elpd["regression"] - exact) < 0.3 < abs(az.loo(fit.idata).elpd - exact)


@pytest.mark.parametrize(
    ("transform", "options", "message"),
    [
        (lambda data: data[1:], {"family": "poisson"}, "different rows"),
        (lambda data: data.assign(y=data.y + 1), {"family": "poisson"}, "responses differ"),
        (lambda data: data, {"family": "gaussian"}, "a probability to values such as"),
        (
            lambda data: data.assign(id=data.index // 2),
            {"family": "poisson", "groups": "id"},
            "different groups",
        ),
    ],
)
def test_compare_rejects_incomparable_models(transform, options, message):
    frame = make_small_frame("poisson", 30)
    with pytest.raises(ValueError, match=message):
        smx.compare(
            {
                "a": fit_regression(frame, family="poisson"),
                "b": fit_regression(transform(frame), **options),
            }
        )


def test_compare_rejects_point_mass_against_continuous_density():
    frame = make_small_frame("hurdle_lognormal", 60)
    hurdle = sample_fit(smx.two_part("y ~ x", frame, errors="normal"), 100)
    with pytest.raises(ValueError, match="probability to values such as 0,"):
        smx.compare({"hurdle": hurdle, "normal": fit_regression(frame)})


@pytest.mark.slow
def test_sweep_matches_individual_cross_validations():
    frame, sharings = (
        make_small_frame("negative_binomial", 60),
        ["separate", {"alpha": "proportional"}],
    )
    options = {
        "formulas": {"alpha": "~ x"},
        "sharings": sharings,
        "folds": 2,
        "sampling": SHORT_RUN_OPTIONS,
    }
    table = smx.sweep(
        "y ~ x", frame, components=[1, 2], families=["poisson", "negative_binomial"], **options
    )
    assert table.index.get_level_values("sharing").tolist() == [
        "separate",
        "separate",
        "alpha proportional",
    ]
    assert table.isna().to_numpy().tolist() == [[False, False], [False, False], [True, False]]
    cv = smx.cross_validate(
        smx.smooth_mixture("y ~ x", frame, family="poisson"), 2, **SHORT_RUN_OPTIONS
    )
    assert table.loc[("poisson", "separate"), 1] == cv.elpd
    single_model_table = smx.sweep(
        "y ~ x", frame, components=1, families="poisson", folds=2, sampling=SHORT_RUN_OPTIONS
    )
    assert single_model_table.squeeze() == cv.elpd
    row = smx.compare({"cv": cv, "flat": np.full(60, -special.gammaln(5))}).loc["cv"]
    assert (row.elpd, row.lps_joint, row.crps) == pytest.approx((cv.elpd, cv.lps_joint, cv.crps))


def test_compare_rejects_markov_loo_against_one_step_scores():
    fit = sample_fit(smx.markov_mixture("ret ~ 1", smx.datasets.sp500()[:100]), 20)
    with pytest.raises(ValueError, match="conditions on later rows"):
        smx.compare({"markov": fit, "external": fit.predict().logpdf()})


def test_compare_refits_only_row_of_a_factor_level():
    frame = make_small_frame("gaussian", 60).assign(g=["only", *["a"] * 59])
    frame.loc[0, "y"] = 9
    # The Pareto k of row 0 is near 1, and a few hundred draws can severely underestimate it.
    fit = sample_fit(smx.smooth_mixture("y ~ g", frame, select=False), 2000)
    table = smx.compare({"g": fit, "flat": np.full(60, -9.0)}, **SHORT_RUN_OPTIONS)
    assert (table.high_k["g"], table.refits["g"]) == (0, 1)
    assert np.isfinite(table.elpd["g"])


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"ic": "waic"}, TypeError, "no option.*ic"),
        ({"method": "stacking"}, ValueError, "Unknown `method`"),
        ({"n_draws": 10}, TypeError, "Unknown option.*n_draws"),
        ({"draws": 10, "refit": False}, TypeError, "nothing is refitted"),
        ({"draws": 10, "data": known_mixture.simulate_data}, TypeError, "nothing is refitted"),
        ({"refit": "False"}, TypeError, "True or False"),
    ],
)
def test_compare_rejects_invalid_or_unused_option(options, error, message):
    options = {name: value() if callable(value) else value for name, value in options.items()}
    with pytest.raises(error, match=message):
        smx.compare(
            {"a": known_mixture.get_sampled_fit(), "b": known_mixture.get_fit_at_true_values()},
            **options,
        )


def test_compare_rejects_data_when_no_model_is_a_fit():
    with pytest.raises(ValueError, match="has none"):
        smx.compare({"a": np.zeros(3), "b": np.ones(3)}, known_mixture.simulate_data())


def test_refits_match_arviz_without_storing_full_log_likelihood(monkeypatch):
    frame = make_small_frame("gaussian", 30)
    frame.loc[0, ["x", "y"]] = 40, -5
    fit = fit_regression(frame, select=False)
    with pytest.warns(UserWarning, match="Estimated shape"):
        loo = fit.loo()
    expected = az.reloo(smx.SamplingWrapper(fit, **SHORT_RUN_OPTIONS), loo)

    monkeypatch.setattr("pymc_smoothmix.posterior.loo.LOO_CHUNK_SIZE", 2000)
    monkeypatch.delattr(smx.Fit, "idata")
    fit = smx.Fit(fit.model, fit.draws.raw_idata)
    row = smx.compare({"regression": fit, "flat": np.full(30, -5.0)}, **SHORT_RUN_OPTIONS).loc[
        "regression"
    ]
    assert row.refits >= 1
    assert (row.elpd, row.se, row.p) == pytest.approx((expected.elpd, expected.se, expected.p))
