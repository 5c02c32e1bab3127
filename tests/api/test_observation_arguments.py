"""Offsets, trials, weights, bounds and groups are applied in prediction, LOO and folds."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import pymc_smoothmix as smx
from pymc_smoothmix.distributions.inspection import view_mixture
from tests import reference
from tests.cases import (
    FEATURE_CASES,
    WEIGHTED_CASES,
    add_observation_columns,
    build_case_model,
    make_small_frame,
    mark_slow_except,
    sample_fit,
)
from tests.monte_carlo import MAX_Z_SCORE, compute_location_and_scale_z, compute_max_abs_z

pytestmark = pytest.mark.filterwarnings(
    "ignore:Estimated shape parameter", "ignore:The fit of fold"
)
SHORT_RUN_OPTIONS = {
    "cores": 1,
    "progressbar": False,
    "random_seed": 1,
    "draws": 100,
    "tune": 50,
    "chains": 2,
}


def get_posterior_points(fit):
    posterior = (
        fit.idata.posterior.to_dataset().stack(sample=("chain", "draw")).transpose("sample", ...)
    )
    values = {rv.name: posterior[rv.name].values for rv in fit.model.free_RVs}
    return [dict(zip(values, draw, strict=True)) for draw in zip(*values.values(), strict=True)]


@pytest.mark.parametrize(
    "case",
    mark_slow_except(
        FEATURE_CASES | WEIGHTED_CASES, "censored", "weighted", "weighted panel", "probit panel"
    ),
)
def test_log_likelihood_matches_reference(case):
    model = build_case_model(case, rows=24)
    view, fit = view_mixture(model), sample_fit(model, 10, tune=0)
    expected = [
        reference.compute_log_likelihood(
            view.spec, point, view.get_response(), view.get_matrices()
        ).sum()
        for point in get_posterior_points(fit)
    ]
    np.testing.assert_allclose(fit.log_likelihood.values.ravel(), expected, rtol=1e-7)


@pytest.mark.parametrize(
    "case",
    mark_slow_except(
        ["censored", "truncated", "censored and truncated", "binomial", "hurdle_gamma"],
        "censored",
        "truncated",
    ),
)
def test_predictions_describe_the_censored_or_truncated_response(case):
    model, rng = build_case_model(case, rows=12), np.random.default_rng(0)
    view, fit = view_mixture(model), sample_fit(model, 10, tune=20)
    matrices = [matrix[:4].repeat(1000, axis=0) for matrix in view.get_matrices()]
    simulated = [
        reference.simulate_response(view.spec, point, matrices, rng)
        for point in get_posterior_points(fit)
    ]
    y = np.hstack([draws.reshape(4, -1) for draws in simulated])
    predictive = fit.predict(view.spec.data.frame[:4])

    def matches_sample_mean(actual, values):
        return (
            abs(actual - values.mean(axis=1)) <= MAX_Z_SCORE * stats.sem(values, axis=1) + 1e-12
        ).all()

    assert matches_sample_mean(predictive.mean(), y)
    for level in (0.05, 0.5, 0.95):
        quantile = predictive.quantile(level)
        assert matches_sample_mean(predictive.cdf(quantile), y <= quantile.values[:, None])
        assert (predictive.cdf(quantile) > level - 1e-8).all()
        assert (predictive.cdf(quantile - 1e-6) < level).all()
    value_at_risk = predictive.value_at_risk(0.7, tail="upper").values[:, None]
    assert matches_sample_mean(
        predictive.expected_shortfall(0.7, tail="upper"),
        value_at_risk + (y - value_at_risk).clip(0) / 0.3,
    )
    assert matches_sample_mean(predictive.mean(), predictive.sample(5000, random_seed=0).values)


def test_latent_predictions_do_not_require_bound_columns():
    fit = sample_fit(build_case_model("censored", rows=30), 30)
    frame = fit.spec.data.frame
    latent = fit.predict(frame[["x", "w", "z"]], latent=True)
    pd.testing.assert_series_equal(latent.mean(), fit.predict(latent=True).mean())
    pd.testing.assert_series_equal(latent.mean(), fit.predict(frame.assign(t=np.inf)).mean())
    np.testing.assert_allclose(fit.predict().pdf(frame.t), latent.exceedance(frame.t))
    np.testing.assert_allclose(
        fit.predict().quantile(0.8), latent.quantile(0.8).clip(-frame.t, frame.t)
    )
    with pytest.raises(ValueError, match=r"'t', which bounds y.*latent=True"):
        fit.predict(frame[["x", "w", "z"]])


def test_mean_and_forecast_are_proportional_to_exposure():
    frame = add_observation_columns(make_small_frame("poisson", 30))
    fit = sample_fit(smx.markov_mixture("y ~ x", frame, family="poisson", exposure="t"), 30)
    new_data = frame[:3].drop(columns="y")
    for compute_mean in (
        lambda rows: fit.predict(rows).mean(),
        lambda rows: fit.forecast(3, rows, paths=60).mean(),
    ):
        np.testing.assert_allclose(
            compute_mean(new_data.assign(t=3 * new_data.t)), 3 * compute_mean(new_data)
        )
    with pytest.raises(ValueError, match="lack the column 't'"):
        fit.predict(new_data.drop(columns="t"))


def test_frequency_weights_equal_repeated_rows_in_truncated_mixture():
    weighted_model = build_case_model("weighted", rows=30)
    frame = view_mixture(weighted_model).spec.data.frame
    expanded_model = build_case_model(
        "truncated", data=frame.loc[frame.index.repeat(frame.f.astype(int))]
    )
    fit, expanded_fit = sample_fit(weighted_model, 1500), sample_fit(expanded_model, 1500)
    draws = (result.log_likelihood.values[..., None] for result in (fit, expanded_fit))
    assert compute_max_abs_z(compute_location_and_scale_z(*draws)) < MAX_Z_SCORE

    # Given identical draws, both models must return identical results.
    idata = expanded_fit.idata.copy()
    idata["posterior"] = fit.idata.posterior.to_dataset()
    same_draws_fit = smx.Fit(expanded_model, idata)
    np.testing.assert_allclose(fit.log_likelihood, same_draws_fit.log_likelihood)
    actual, expected = fit.loo(reff=1), same_draws_fit.loo(reff=1)
    for name in ("elpd", "se", "p", "n_data_points", "elpd_i", "pareto_k"):
        np.testing.assert_allclose(getattr(actual, name), getattr(expected, name), rtol=1e-6)
    pd.testing.assert_series_equal(fit.predict().average(), same_draws_fit.predict().average())
    assert "log_likelihood" not in fit.idata.children


def test_cross_validation_of_weighted_rows_matches_repeated_rows():
    frame = add_observation_columns(make_small_frame("poisson", 30))
    expanded_frame = frame.loc[frame.index.repeat(frame.f)]
    weighted, expanded = (
        smx.cross_validate(
            smx.smooth_mixture("y ~ x", data, family="poisson", weights=weights),
            3,
            **SHORT_RUN_OPTIONS,
        )
        for data, weights in ((frame, "f"), (expanded_frame, None))
    )
    for name in ("elpd", "se", "lps_joint"):
        assert getattr(weighted, name) == pytest.approx(getattr(expanded, name), abs=0.6)


def test_set_data_requires_weight_column():
    model = build_case_model("weighted", rows=12)
    with pytest.raises(ValueError, match="lack the column 'f'"):
        smx.set_data(model, view_mixture(model).spec.data.frame.drop(columns="f"))


@pytest.fixture(scope="module")
def panel():
    rng = np.random.default_rng(0)
    is_high_rate, person = np.arange(40) % 4 == 0, rng.permutation(np.arange(200) % 40)
    frame = pd.DataFrame({"id": [f"p{i}" for i in person], "x": rng.normal(size=200)})
    frame["y"] = rng.poisson(np.exp(2 * is_high_rate[person] + 0.2 * frame.x))
    model = smx.smooth_mixture("y ~ x", frame, family="poisson", components=2, groups="id")
    return frame, sample_fit(model, 200)


def test_known_group_uses_posterior_membership_and_new_group_uses_gate(panel):
    frame, fit = panel
    assert fit.classes().loc[["p0", "p1"], 1].tolist() == pytest.approx([1, 0], abs=1e-3)
    predictive = fit.predict({"id": ["p0", "p1", "new", "new"], "x": [0] * 4})
    np.testing.assert_allclose(predictive.mean(), [np.e**2, 1, 2.6, 2.6], rtol=0.2)
    np.testing.assert_allclose(fit.predict({"x": [0]}).mean(), predictive.mean()[2])
    assert predictive.sample(2000, random_seed=0).T.corr().loc[2, 3] > 0.6
    pd.testing.assert_series_equal(fit.predict(frame[:7]).logpdf(), fit.predict().logpdf()[:7])
    with pytest.raises(ValueError, match="known groups are recognised"):
        fit.predict({"id": [0], "x": [0]})


def test_loo_and_cross_validation_hold_out_whole_groups(panel):
    frame, fit = panel
    view, loo = view_mixture(fit.model), fit.loo()
    log_likelihoods = [
        reference.compute_log_likelihood(view.spec, point, view.get_response(), view.get_matrices())
        for point in get_posterior_points(fit)
    ]
    np.testing.assert_allclose(
        fit.idata.log_likelihood["y"].values.reshape(400, 40), log_likelihoods
    )
    assert list(loo.elpd_i.group) == list(frame.id.unique())
    cv = smx.cross_validate(fit.model, 4, **SHORT_RUN_OPTIONS)
    assert list(cv.pointwise.index) == list(frame.id.unique())
    assert cv.elpd == pytest.approx(loo.elpd, abs=4)
    assert cv.elpd < (special.logsumexp(log_likelihoods, axis=0) - np.log(400)).sum()
    with pytest.raises(ValueError, match="splits the group 'p"):
        smx.cross_validate(fit.model, frame.index % 2)


def test_memberships_and_held_out_scores_count_each_row_once(panel):
    frame, fit = panel
    np.testing.assert_allclose(fit.predict().membership(True), fit.classes().loc[frame.id])
    first_visits = frame.drop_duplicates("id")
    table = smx.compare({"panel": fit, "flat": np.full(40, -9.0)}, first_visits)
    assert table.elpd["panel"] == pytest.approx(fit.predict(first_visits).logpdf().sum())


def test_panel_effects_do_not_condition_on_group_membership():
    fit = sample_fit(build_case_model("panel", rows=30), 20)
    rows = fit.spec.data.frame
    pd.testing.assert_frame_equal(fit.effects("z"), fit.effects("z", rows.drop(columns="id")))
