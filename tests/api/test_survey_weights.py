"""Survey weights, and the correction of the posterior for the design."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

import pymc_smoothmix as smx
from pymc_smoothmix.posterior.export.replicates import sample_replicates
from tests.cases import sample_fit
from tests.known_mixture import QUIET_OPTIONS


def draw_survey(rng, cluster_count=200, cluster_size=4):
    """Draw an informative cluster sample from a population with y = 1 + 2x + effect + noise.

    The clusters' effects are standard normal, and are drawn with probability ∝ exp(0.8·effect).
    """
    effect = rng.normal(0.8, 1, cluster_count).repeat(cluster_size)
    x, noise = rng.normal(size=(2, len(effect)))
    cluster = np.arange(len(effect)) // cluster_size
    columns = {"y": 1 + 2 * x + effect + noise, "x": x, "w": 1000 * np.exp(-0.8 * effect)}
    return pd.DataFrame(columns | {"cluster": cluster, "stratum": cluster % 4})


SURVEY = draw_survey(np.random.default_rng(0))
DESIGN = {"survey_weights": "w", "survey_clusters": "cluster"}


@pytest.fixture(scope="module")
def fit():
    return sample_fit(smx.smooth_mixture("y ~ x", SURVEY, **DESIGN), 2000)


def test_posterior_matches_cluster_robust_weighted_least_squares(fit):
    statsmodels_model = sm.WLS(SURVEY.y, sm.add_constant(SURVEY.x), SURVEY.w)
    result = statsmodels_model.fit(cov_type="cluster", cov_kwds={"groups": SURVEY.cluster})
    table = fit.summary().loc["mu"]
    np.testing.assert_allclose((table["mean"].values - result.params) / result.bse, 0, atol=0.15)
    np.testing.assert_allclose(table["sd"], result.bse, rtol=0.05)
    assert table["sd"].iloc[0] > 2 * fit.idata.posterior["mu_intercept"].std()


def test_large_design_effect_is_not_diagnosed_as_a_transient():
    data = draw_survey(np.random.default_rng(0), cluster_count=30, cluster_size=60)
    model = smx.smooth_mixture("y ~ x", data, **DESIGN)
    fit = smx.fit(model, **QUIET_OPTIONS)
    assert fit.convergence.ok
    assert fit.log_likelihood.sizes["draw"] == 1000

    idata = fit.draws.raw_idata.copy(deep=True)
    idata["posterior"]["mu_intercept"][0, :5] += 3
    assert "transient" in smx.Fit(model, idata).diagnosis.kinds


def test_saved_fit_is_corrected_once(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(smx.load(tmp_path / "fit.nc").summary(), fit.summary())


def test_loo_matches_weighted_least_squares_without_each_row(fit):
    """With 800 rows, plugging in the estimates costs far less than the effect of omitting a row."""
    x, y, w = sm.add_constant(SURVEY.x.values), SURVEY.y.values, SURVEY.w.values / SURVEY.w.mean()
    scores = []
    for weights in w * (1 - np.eye(len(y))):
        residuals = y - sm.WLS(y, x, weights).fit().fittedvalues
        scores.append(
            stats.norm.logpdf(residuals, 0, np.average(residuals**2, weights=weights) ** 0.5)
        )
    loo = fit.loo()
    assert abs(loo.elpd - w @ np.diag(scores)) < 0.1 * loo.p


def test_comparisons_weight_the_scores(fit):
    fits = {
        "slope": fit,
        "constant": sample_fit(smx.smooth_mixture("y ~ 1", SURVEY, **DESIGN), 200),
    }
    assert smx.compare(fits).loc["slope", "elpd"] == pytest.approx(fit.loo().elpd)
    expected = fit.predict().logpdf() @ SURVEY.w / SURVEY.w.mean()
    assert smx.compare(fits, SURVEY).loc["slope", "elpd"] == pytest.approx(expected)
    options = {
        "groups": "cluster",
        "draws": 200,
        "cores": 1,
        "progressbar": False,
        "random_seed": 0,
    }
    results = {name: smx.cross_validate(x.model, 2, **options) for name, x in fits.items()}
    np.testing.assert_allclose(results["slope"].weights, SURVEY.w / SURVEY.w.mean())
    assert smx.compare(results).loc["slope", "elpd"] == pytest.approx(results["slope"].elpd)
    with pytest.raises(ValueError, match="survey_weights"):
        fit.estimate_log_evidence()


def test_calibration_plots_resample_rows_by_weight(fit):
    y = sample_replicates(fit.draws)["observed_data"]["y"].values
    assert len(y) == len(SURVEY)
    assert y.mean() == pytest.approx(np.average(SURVEY.y, weights=SURVEY.w), abs=0.1)


def test_posterior_is_invariant_to_the_scale_of_the_weights():
    models = (
        smx.smooth_mixture("y ~ x", SURVEY.assign(w=SURVEY.w / k), **DESIGN) for k in (1, 2**14)
    )
    first, second = (sample_fit(model, 50).summary()["sd"] for model in models)
    np.testing.assert_allclose(first, second)


def test_strata_remove_the_between_stratum_variance():
    data = SURVEY.assign(y=SURVEY.y + 3 * SURVEY.stratum, w=1.0)
    model = smx.smooth_mixture("y ~ 1", data, survey_strata="stratum", **DESIGN)
    within_variance = data.groupby(["stratum", "cluster"]).y.mean().groupby("stratum").var().mean()
    actual = sample_fit(model, 2000).summary().loc["mu", "sd"].item()
    assert actual == pytest.approx(np.sqrt(within_variance / 200), rel=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("component_count", [1, 2])
def test_intervals_cover_under_unequal_probabilities(component_count):
    rng, replication_count, is_covered = np.random.default_rng(1), 200, []
    for seed in range(replication_count):
        data = draw_survey(rng)
        data["y"] += 12 * rng.integers(component_count, size=len(data))
        model = smx.smooth_mixture("y ~ x", data, components=component_count, gate="~ 1", **DESIGN)
        fit = smx.fit(model, draws=500, tune=100, chains=1, random_seed=seed, progressbar=False)
        lower, upper = fit.summary().loc["mu", 0][["eti89_lb", "eti89_ub"]].values.T
        is_covered.append((lower < [1, 2]) & (upper > [1, 2]))
    print(np.mean(is_covered, axis=0))
    lower, upper = stats.binom.interval(0.999, replication_count, 0.89)
    assert all(lower <= count <= upper for count in np.sum(is_covered, axis=0))


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x", DESIGN | {"select": True}, "cannot take `select`"),
        ("y ~ (1 | cluster)", DESIGN, r"\(1 \| cluster\).*survey_clusters"),
        ("y ~ x", DESIGN | {"weights": "stratum"}, "cannot be combined with `weights`"),
        ("y ~ x", {"survey_clusters": "cluster"}, "needs `survey_weights`"),
        ("y ~ 1", {"survey_weights": "x"}, "non-negative numbers"),
        ("y ~ x", DESIGN | {"survey_strata": "cluster"}, "one cluster only"),
        ("y ~ lag(x)", DESIGN, "series cannot take `survey_weights`"),
    ],
)
def test_unsupported_combination_is_rejected(formula, options, message):
    with pytest.raises(ValueError, match=message):
        smx.smooth_mixture(formula, SURVEY, **options)
