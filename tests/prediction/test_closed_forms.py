"""Predictive quantities and effects, compared with closed forms."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, optimize, stats

import pymc_smoothmix as smx
from tests.cases import build_case_model, make_small_frame, mark_slow_except, sample_fit
from tests.known_mixture import compute_true_cdf, get_fit_at_true_values, get_true_parameters
from tests.monte_carlo import MAX_Z_SCORE

X = np.array([-1.0, 0.5, 2.0])
NEW_ROWS = pd.DataFrame({"x": X, "g": "a"}, index=list("pqr"))
WEIGHT, MEAN, SD = TRUE_PARAMETERS = get_true_parameters(X)


def compute_true_density(y):
    return (WEIGHT * stats.norm.pdf(y, MEAN, SD)).sum(axis=0)


def test_variance_limited_mean_crps_and_membership_match_closed_forms():
    predictive = get_fit_at_true_values().predict(NEW_ROWS)
    np.testing.assert_allclose(
        predictive.variance(), (WEIGHT * (SD**2 + MEAN**2)).sum(0) - predictive.mean() ** 2
    )
    limited_mean = integrate.quad_vec(
        lambda y: min(y, 1.5) * compute_true_density(y), -20, 20, points=[1.5]
    )[0]
    np.testing.assert_allclose(predictive.limited_expected_value(1.5), limited_mean)
    crps = integrate.quad_vec(
        lambda y: (compute_true_cdf(y, *TRUE_PARAMETERS) - (y > 1)) ** 2, -20, 20, points=[1]
    )[0]
    np.testing.assert_allclose(
        predictive.crps(1), crps, atol=0.12
    )  # The standard error of 2,000 draws is 0.03.
    np.testing.assert_allclose(predictive.membership(), WEIGHT.T)
    np.testing.assert_allclose(
        predictive.membership(0.3),
        (WEIGHT * stats.norm.pdf(0.3, MEAN, SD) / compute_true_density(0.3)).T,
    )
    np.testing.assert_allclose(predictive.membership(ci_prob=0.9)["eti90_ub"], WEIGHT.T)


def test_bimodal_region_has_two_intervals_with_equal_density_at_their_bounds():
    table = get_fit_at_true_values().predict(NEW_ROWS).highest_density(0.9)
    assert table.index.tolist() == [(row, k) for row in "pqr" for k in (0, 1)]
    lower, upper = (table[bound].unstack().to_numpy().T for bound in ("lower", "upper"))
    coverage = sum(
        compute_true_cdf(b, *TRUE_PARAMETERS) - compute_true_cdf(a, *TRUE_PARAMETERS)
        for a, b in zip(lower, upper, strict=True)
    )
    np.testing.assert_allclose(coverage, 0.9, atol=2e-3)
    densities = np.array([compute_true_density(bound) for bound in [*lower, *upper]])
    np.testing.assert_allclose(densities / densities[0], 1, rtol=0.02)


def test_discrete_region_contains_most_probable_counts():
    predictive = sample_fit(build_case_model("poisson regression", rows=40), 50).predict(
        make_small_frame("poisson", 1)
    )
    (lower, upper, coverage), mass = (
        predictive.highest_density(0.8).iloc[0],
        predictive.pdf([range(40)]).iloc[0],
    )
    region_mass = mass.loc[lower:upper]
    assert region_mass.sum() == pytest.approx(coverage)
    assert coverage - region_mass.min() < 0.8 <= coverage
    assert region_mass.min() > mass.drop(region_mass.index).max()


@pytest.mark.parametrize(
    "case", mark_slow_except(["censored", "truncated", "hurdle_gamma"], "censored")
)
def test_variance_and_region_match_samples_with_bounds_and_zeros(case):
    fit = sample_fit(build_case_model(case, rows=12), 10)
    predictive = fit.predict(fit.spec.data.frame[:3])
    y = predictive.sample(20_000, random_seed=0)
    squares = y.sub(predictive.mean(), axis="index") ** 2
    assert (
        abs(predictive.variance() - squares.mean(axis=1)) < MAX_Z_SCORE * squares.sem(axis=1)
    ).all()
    for (row, _), (lower, upper, coverage) in predictive.highest_density(0.9).iterrows():
        assert y.loc[row].between(lower, upper).mean() == pytest.approx(coverage, abs=0.02)


@pytest.mark.slow
def test_nonexistent_variance_is_infinite():
    y = stats.t.rvs(1.5, size=1500, random_state=0)
    predictive = sample_fit(smx.smooth_mixture("y ~ 1", {"y": y}, family="student_t"), 100).predict(
        {"y": [0]}
    )
    assert predictive.variance()[0] == np.inf
    assert abs(predictive.mean()[0]) < 0.2


def test_interval_matches_quantiles_of_per_draw_values():
    fit = sample_fit(
        smx.smooth_mixture("y ~ x", make_small_frame("gaussian", 30), select=False), 200
    )
    mu, sigma = (
        fit.coefficients["mu_coefficients"].values.reshape(-1, 2),
        np.exp(fit.coefficients["sigma_coefficients"].values.ravel()),
    )
    predictive, distribution = (
        fit.predict(NEW_ROWS),
        stats.norm(mu[:, :1] + mu[:, 1:] * X, sigma[:, None]),
    )
    for arguments, draws in {
        ("quantile", 0.9): distribution.ppf(0.9),
        ("exceedance", 1): distribution.sf(1),
        ("variance",): distribution.var(),
    }.items():
        table = predictive.interval(*arguments, ci_prob=0.8)
        np.testing.assert_allclose(
            table[["eti80_lb", "eti80_ub"]].T, np.quantile(draws, [0.1, 0.9], 0)
        )
        pd.testing.assert_series_equal(
            table.iloc[:, 0], getattr(predictive, arguments[0])(*arguments[1:]), check_names=False
        )


def test_slope_decomposes_into_gate_and_experts():
    table = get_fit_at_true_values().effects("x", NEW_ROWS, average=False)["mean"].unstack()
    np.testing.assert_allclose(table["experts"], [1, 2] @ WEIGHT, rtol=1e-5)
    np.testing.assert_allclose(table["gate"], 0.5 * WEIGHT.prod(0) * (MEAN[1] - MEAN[0]), rtol=1e-5)
    average = get_fit_at_true_values().effects("x", NEW_ROWS)["mean"]
    assert average["x: slope", "all", "total"] == pytest.approx(table["total"].mean())


def test_quantile_and_exceedance_contrasts_match_closed_forms():
    fit, rows = get_fit_at_true_values(), NEW_ROWS.assign(side=X > 0)

    def compute_true_quantile(x, b):
        return optimize.brentq(
            lambda y: compute_true_cdf(y, *get_true_parameters(x, b)) - 0.7, -20, 20
        )

    joint_contrast = fit.effects({"x": (0, 1), "g": ("a", "b")}, NEW_ROWS[:1], quantile=0.7)["mean"]
    assert joint_contrast["x: 0 → 1, g: a → b", "all", "total"] == pytest.approx(
        compute_true_quantile(1, 1) - compute_true_quantile(0, 0)
    )
    table = fit.effects("g", rows, exceeds=4, by="side")["mean"].unstack()
    differences = compute_true_cdf(4, *TRUE_PARAMETERS) - compute_true_cdf(
        4, *get_true_parameters(X, 1)
    )
    np.testing.assert_allclose(table["experts"], [differences[0], differences[1:].mean()])
    np.testing.assert_allclose(table["gate"], 0, atol=1e-12)


def test_two_part_effect_decomposes_into_participation_and_amount():
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, 500))
    frame = pd.DataFrame(
        {"x": x, "z": z, "y": (x > rng.logistic(size=500)) * rng.lognormal(z / 2, 0.5)}
    )
    fit = sample_fit(smx.two_part("y ~ x + z", frame, errors="normal"), 100)
    slopes, predictive = fit.summary()["mean"].droplevel("component"), fit.predict()
    for term in "xz":
        parts, mean = fit.effects(term)["mean"].droplevel([0, 1]), predictive.mean()
        participation_effect = slopes["participation", term] * (mean * predictive.cdf(0)).mean()
        assert parts["participation"] == pytest.approx(participation_effect, abs=0.005)
        assert parts["amount"] == pytest.approx(slopes["amount", term] * mean.mean(), abs=0.005)


def test_markov_effect_weights_states_by_stationary_distribution():
    rng = np.random.default_rng(0)
    x, is_second_state = rng.normal(size=400), np.arange(400) % 40 < 8
    frame = pd.DataFrame(
        {"x": x, "y": np.where(is_second_state, 9 + 2 * x, x) + 0.2 * rng.normal(size=400)}
    )
    fit = sample_fit(smx.markov_mixture("y ~ x", frame, sharing="separate"), 100)
    assert fit.effects("x", frame[:5])["mean"].item() == pytest.approx(
        1 + fit.stationary()["mean"][1], abs=0.05
    )


@pytest.mark.parametrize(
    ("term", "options", "message"),
    [
        ("w", {}, "Unknown covariate"),
        ({"x": 1}, {}, "pair"),
        ({"g": ("a", "c")}, {}, "unknown level"),
        ("x", {"quantile": 0.5, "exceeds": 1}, "not both"),
    ],
)
def test_effects_rejects_invalid_arguments(term, options, message):
    with pytest.raises(ValueError, match=message):
        get_fit_at_true_values().effects(term, **options)


def test_slope_is_accurate_for_log_term_and_raises_for_step_term():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.lognormal(0, 2.5, 100), "z": rng.normal(size=100)})
    frame["y"] = np.log(frame.x) + rng.normal(size=100)
    fit = sample_fit(smx.smooth_mixture("y ~ log(x) + I(z > 0)", frame), 50)
    slope = fit.summary()["mean"]["mu", 0, "log(x)"]
    assert fit.effects("x")["mean"].item() == pytest.approx((slope / frame.x).mean(), rel=0.01)
    with pytest.raises(ValueError, match="step function of 'z'"):
        fit.effects("z")
