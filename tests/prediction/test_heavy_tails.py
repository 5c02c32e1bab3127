"""Reports stay finite and close to the regular draws' values when a rare draw has a huge mean."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pymc_smoothmix as smx
from pymc_smoothmix.posterior.export.replicates import sample_replicates
from pymc_smoothmix.prediction.heavy_tails import find_undefined_means
from tests.cases import mark_slow_except
from tests.fixed_draws import build_fit, build_point
from tests.geweke_cases import make_fit_from_points

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

ROWS = {"x": [0.9, 1.0]}
FAMILIES = [
    *("poisson", "gamma", "negative_binomial", "generalized_poisson"),
    *("zero_inflated_poisson", "weibull", "hurdle_gamma"),
]


def build_frame(family="poisson"):
    y = 1 + np.arange(40) % 12
    return pd.DataFrame({"x": np.linspace(0, 1, 40), "y": y * (y > 1) if "_" in family else y})


def build_fits(family, outlying_slope):
    """Return a fit of 200 equal draws, and the same with one draw's second slope replaced."""
    options = {"components": 2, "gate": "~ 1", "sharing": "separate", "select": False}
    model = smx.smooth_mixture("y ~ x", build_frame(family), family=family, **options)
    regular, outlier = (
        build_point(model, mu=[[1, 0.5], [1.5, slope]], alpha=1, phi=-3, psi=2)
        for slope in (0.2, outlying_slope)
    )
    return make_fit_from_points(model, *[regular] * 200), make_fit_from_points(
        model, *[regular] * 199, outlier
    )


@pytest.mark.parametrize("outlying_slope", [230, 2000], ids=["1e100", "inf"])
@pytest.mark.parametrize("family", mark_slow_except(FAMILIES, "poisson"))
def test_predictions_are_robust_to_outlying_draw(family, outlying_slope):
    regular_fit, fit = build_fits(family, outlying_slope)
    expected, actual = regular_fit.predict(ROWS), fit.predict(ROWS)
    for name in ("mean", "variance", "average", "mean_interval"):
        np.testing.assert_allclose(getattr(actual, name)(), getattr(expected, name)(), err_msg=name)
    # The outlying draw moves 1/400 of the probability, so the tail of 0.1 shifts by up to 2.5%.
    for compute_report in (
        lambda p: p.expected_shortfall(0.9, tail="upper"),
        lambda p: p.expected_shortfall(0.9, tail="lower"),
        lambda p: p.limited_expected_value(8),
        lambda p: p.interval("variance"),
    ):
        np.testing.assert_allclose(compute_report(actual), compute_report(expected), rtol=0.025)
    quantile = actual.quantile(0.9)
    assert (actual.cdf(quantile) > 0.9 - 1e-8).all()
    assert (actual.cdf(quantile - 1e-4) < 0.9).all()
    assert (actual.sample(2000, random_seed=0) >= 0).all(axis=None)
    # Two estimates from 2,000 draws each, whose standard errors are near 3%.
    np.testing.assert_allclose(actual.crps(4), expected.crps(4), rtol=0.2)
    upper_bounds = [
        p.highest_density(0.8).groupby(level=0)["upper"].max() for p in (actual, expected)
    ]
    np.testing.assert_allclose(*upper_bounds, atol=1)

    for term in ("x", {"x": (0, 1)}):
        table, reference = (
            f.effects(term, ROWS).xs("total", level="part") for f in (fit, regular_fit)
        )
        np.testing.assert_allclose(table.iloc[:, [0, 3, 4]], reference.iloc[:, [0, 3, 4]])
        assert table[["mean", "sd"]].isna().all(axis=None)
        assert reference.notna().all(axis=None)


@pytest.mark.parametrize("family", mark_slow_except(["poisson", "gamma"], "poisson"))
def test_quantile_within_outlying_draw_is_returned(family):
    assert (build_fits(family, 230)[1].predict(ROWS).quantile(0.999) > 1e80).all()
    assert (build_fits(family, 2000)[1].predict(ROWS).quantile(0.999) > 1e300).all()


@pytest.mark.parametrize("family", mark_slow_except(["poisson", "gamma"], "poisson"))
def test_divergent_forecast_is_reported_on_scale_of_data(family):
    model = smx.smooth_mixture("y ~ lag(y)", build_frame(), family=family, select=False)
    fit = build_fit(model, mu=[1, 0.12], alpha=2)
    forecast = fit.forecast(30, paths=2000, random_seed=0)
    assert 0.01 < (forecast.paths.loc[30] > 1e15).mean() < 0.4
    assert forecast.mean().between(3, 12).all()
    assert forecast.variance().between(1, 30).all()
    assert (forecast.cumulative.mean() / forecast.index).between(3, 12).all()
    assert (forecast.cumulative.sample(500, random_seed=0) >= 0).all(axis=None)
    assert forecast.plot(probs=[0.99]).get_ylim()[1] <= 120
    plt.close()


@pytest.mark.parametrize("family", mark_slow_except(["poisson", "generalized_poisson"], "poisson"))
def test_plots_are_robust_to_outlying_draw(family):
    fit = build_fits(family, 2000)[1]
    assert sample_replicates(fit.draws)["posterior_predictive"]["y"].max() == 120
    assert fit.plot.fan("x").get_ylim()[1] < 20
    plt.close()
    assert fit.predict(ROWS).highest_density(0.95)["upper"].max() < 20


def test_rare_state_contributes_to_cumulative_mean():
    frame = build_frame().assign(y=lambda f: f.y.where(f.index != 9, 1000))
    model = smx.markov_mixture("y ~ 1", frame, family="poisson", select=False)
    fit = build_fit(model, transition=[[0.995, 0.005], [0.99, 0.01]], mu=[[0], [np.log(1000)]])
    forecast = fit.forecast(2, paths=100_000, random_seed=0)
    # The sum has an sd of 100, so its mean over the paths has a standard error of 0.32.
    assert forecast.cumulative.mean()[2] == pytest.approx(forecast.mean().sum(), abs=1.5)


def test_moments_have_nan_mean_under_outlying_draw():
    model = smx.markov_mixture("y ~ 1", build_frame(), family="poisson", select=False)
    regular, outlier = (build_point(model, np.full((2, 2), 0.5), mu=[[1], [m]]) for m in (1, 230))
    table = make_fit_from_points(model, *[regular] * 199, outlier).moments()
    np.testing.assert_allclose(table["median"][:2], [np.e, np.e**0.5])
    assert table[["mean", "sd"]][:2].isna().all(axis=None)


def test_only_dominant_outliers_make_mean_undefined():
    levels = (np.arange(1000) + 0.5) / 1000
    draws = {
        "normal": (100 * stats.norm.ppf(levels), False),
        "lognormal": (stats.lognorm.ppf(levels, 1.5), False),
        "rarely included": (100.0 * (levels > 0.995), False),
        "below threshold": (np.where(levels > 0.999, 1, 1e-9), False),
        "one outlier": (np.where(levels > 0.999, -1e5, 1), True),
        "one outlier with a third of the sum": (
            np.where(levels == levels.max(), len(levels) / 2, 0.9 + levels / 5),
            True,
        ),
        "constant": (np.full(len(levels), 100.1), False),
        "many equal outliers": (np.where(levels > 0.9, 1e18, 1), True),
        "overflow": (np.where(levels > 0.999, np.inf, 1), True),
    }
    values, expected = zip(*draws.values(), strict=True)
    assert find_undefined_means(np.array(values), 10).tolist() == list(expected)
