"""Interval-censored responses."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import pymc_smoothmix as smx
from pymc_smoothmix.posterior.export.replicates import sample_replicates
from tests import reference
from tests.cases import PRIORS, get_block_sweep, get_spec, sample_fit
from tests.fixed_draws import build_fit, build_point
from tests.inference.newton_geweke import draw_prior_point, sweep_blocks
from tests.inference.nuts_comparison import compare_fits, sample_with_nuts
from tests.monte_carlo import MAX_Z_SCORE, compute_joint_distribution_z_score

FRAME = pd.DataFrame(
    {
        "y": [1, 2, 3, 5, 4, 1],
        "lower": [-np.inf, 1, 3, 5, 2, 1],
        "upper": [1, 3, 3, np.inf, 4, 2],
        "x": [0.1, 0.5, 0.9, 1.4, 1.2, 0.0],
    }
)
INTERVAL = {"interval": ("lower", "upper")}


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_rows_score_their_intervals_and_predictions_ignore_them(family):
    model = smx.smooth_mixture(
        "y ~ x", FRAME, family=family, select=False, priors="fixed", **INTERVAL
    )
    fit, eta = build_fit(model, mu=[0.5, 1]), 0.5 + FRAME.x
    latent = stats.norm(eta) if family == "gaussian" else stats.poisson(np.exp(eta))
    density = latent.pdf if family == "gaussian" else latent.pmf
    mass = latent.cdf(FRAME.upper) - latent.cdf(FRAME.lower - (family == "poisson"))
    expected = np.log(np.where(FRAME.lower < FRAME.upper, mass, density(FRAME.y)))
    point = {rv.name: build_point(model, mu=[0.5, 1])[rv.name] for rv in model.free_RVs}
    response = pm.do(model, point)["y"]
    np.testing.assert_allclose(
        pm.logp(response, FRAME.y.values).eval(mode="FAST_COMPILE"), expected
    )
    for predictive in fit.predict(), fit.predict(FRAME):
        np.testing.assert_allclose(predictive.logpdf(), expected)
        np.testing.assert_allclose(predictive.pdf(2), density(2))
        np.testing.assert_allclose(predictive.quantile(0.9), latent.ppf(0.9))
    np.testing.assert_allclose(fit.predict(FRAME[["x"]]).mean(), latent.mean())
    draws = pm.draw(response, 300, random_seed=0, mode="FAST_COMPILE")
    assert (abs(draws.mean(axis=0) - latent.mean()) < MAX_Z_SCORE * stats.sem(draws)).all()


def test_response_column_may_be_absent():
    data = FRAME.drop(columns="y")
    incomplete = pd.concat([data, data[:1].assign(upper=np.nan)])
    models = (
        smx.smooth_mixture("y ~ x", frame, select=False, missing="drop", **INTERVAL)
        for frame in (FRAME, incomplete)
    )
    expected, actual = (build_fit(model, mu=[0.5, 1]) for model in models)
    for predictive in actual.predict(), actual.predict(data):
        np.testing.assert_allclose(predictive.logpdf(), expected.predict().logpdf())


@pytest.mark.parametrize(
    ("options", "ends", "expected"),
    [
        ({"family": "beta"}, (0.8, 1), 0.9),
        ({"family": "weibull"}, (0, np.inf), 0.5),
        ({"truncated": (None, 0.9)}, (0.8, 1), 0.85),
        ({}, (-np.inf, np.inf), 0.5),
    ],
)
def test_absent_response_is_filled_within_the_support(options, ends, expected):
    data = pd.DataFrame([ends, (0.1, 0.3), (0.4, 0.4)], columns=["lower", "upper"])
    spec = get_spec(smx.smooth_mixture("y ~ 1", data, **options, **INTERVAL))
    np.testing.assert_allclose(spec.data.y, [expected, 0.2, 0.4])


@pytest.mark.filterwarnings("ignore::pymc_smoothmix.ConvergenceWarning")
def test_point_of_an_interval_is_not_scored_as_exact():
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 400))
    upper = 2 * np.ceil((x + noise) / 2)
    data = pd.DataFrame({"y": upper, "lower": upper - 2, "upper": upper, "x": x})
    model = smx.smooth_mixture("y ~ x", data, select=False, priors="fixed", **INTERVAL)
    fit = build_fit(model, mu=[0, 1])
    predictive = fit.predict()
    for method in predictive.cdf, predictive.exceedance, predictive.crps:
        with pytest.raises(ValueError, match="known only by its `interval`"):
            method()
    assert smx.compare({"a": fit, "b": fit}, data)["crps"].isna().all()
    y = sample_replicates(fit.draws)["observed_data"]["y"].values
    assert stats.kstest(y - x, "norm").pvalue > 0.001


def round_response(latent):
    """Return bins of width 1.5, of which the outer ones are open."""
    y = 1.5 * np.round(latent / 1.5).clip(-1, 1)
    return y, np.where(y < -1, -np.inf, y - 0.75), np.where(y > 1, np.inf, y + 0.75)


def build_binned_model(row_count):
    x, noise = np.random.default_rng(0).normal(size=(2, row_count))
    data = dict(zip(["y", "lower", "upper"], round_response(x + noise), strict=True)) | {"x": x}
    priors = PRIORS["gaussian"] | {"gate": {"sd": 1}}
    return smx.smooth_mixture("y ~ x", data, components=2, priors=priors, **INTERVAL)


@pytest.mark.parametrize("ignores_intervals", [False, True])
def test_joint_distribution_is_preserved_unless_the_intervals_are_ignored(ignores_intervals):
    rng = np.random.default_rng(7)
    chain = smx.NewtonSelection(model=build_binned_model(20), rng=rng).chain
    (sampler,) = chain.samplers
    spec, fields = sampler.spec, get_block_sweep(sampler).context.experts.data.response[0]
    matrices = spec.observation_spec.remove_bounds(sampler.rows.matrices)

    def simulate_response(point):
        fields[[2, 0, 1]] = round_response(reference.simulate_response(spec, point, matrices, rng))
        if ignores_intervals:
            fields[:2] = 0

    def compute_fit_statistic(point):
        return reference.compute_log_likelihood(spec, point, fields[2], matrices).sum()

    points = [draw_prior_point(spec, rng) for _ in range(400)]
    z = compute_joint_distribution_z_score(
        sampler.state, points, simulate_response, lambda: sweep_blocks(chain), compute_fit_statistic
    )
    print(f"z = {z:.1f}")
    assert (z > MAX_Z_SCORE) == ignores_intervals


@pytest.mark.slow
def test_mixture_matches_nuts(tmp_path):
    fit = sample_fit(model := build_binned_model(40), 3000)
    fit.save(tmp_path / "fit.nc")
    fits = smx.load(tmp_path / "fit.nc"), sample_with_nuts(model, fit)
    assert compare_fits(*fits, lambda fit: fit.idata.log_likelihood["y"].values) < MAX_Z_SCORE


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"interval": ("upper", "lower")}, "lower end of at most"),
        ({"interval": ("lower + 1", "upper + 1")}, "beyond its `interval`"),
        ({"interval": ("x", "x")}, "differs from the equal ends"),
        (INTERVAL | {"censored": (None, 5)}, "not both"),
        (INTERVAL | {"family": "generalized_poisson"}, "needs a CDF"),
        (INTERVAL | {"family": "ordered_beta"}, "ordered_beta family cannot take `interval`"),
    ],
)
def test_invalid_interval_is_rejected(options, message):
    with pytest.raises(ValueError, match=message):
        smx.smooth_mixture("y ~ x", FRAME, **options)
