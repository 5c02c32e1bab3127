"""A stack's predictions against those of its fits."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import integrate

import pymc_smoothmix as smx
from tests.cases import make_small_frame, sample_fit

pytestmark = pytest.mark.filterwarnings("ignore::pymc_smoothmix.ConvergenceWarning")
WEIGHTS = np.array([0.7, 0.3])
ROWS = pd.DataFrame({"x": [-1.0, 0.0, 2.0], "y": [0.5, 2.0, 30.0]}, ["c", "a", "b"])


@pytest.fixture(scope="module")
def fits():
    """Half of the rows are normal and half lognormal, so that each fit is useful."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    y = np.where(np.arange(300) % 2, rng.normal(8 + x, 0.7), rng.lognormal(1.5 + x / 5, 0.6))
    data = pd.DataFrame({"x": x, "y": y})
    return {
        family: sample_fit(smx.smooth_mixture("y ~ x", data, family=family), draw_count)
        for family, draw_count in [("gaussian", 200), ("lognormal", 300)]
    }


@pytest.mark.parametrize(
    ("method", "arguments"),
    [
        *((name, ()) for name in ("pdf", "cdf", "exceedance", "mean")),
        ("limited_expected_value", (5,)),
    ],
)
def test_linear_quantities_are_weighted_averages(fits, method, arguments):
    actual = getattr(smx.stack(fits, weights=[7, 3]).predict(ROWS), method)(*arguments)
    expected = WEIGHTS @ [getattr(fit.predict(ROWS), method)(*arguments) for fit in fits.values()]
    assert actual.index.equals(ROWS.index)
    np.testing.assert_allclose(actual, expected)


def test_quantiles_regions_variance_and_samples_match_the_density(fits):
    predictive = smx.stack(fits, weights=WEIGHTS).predict(ROWS)
    levels = [1e-4, 0.3, 0.99]
    quantiles = predictive.quantile(levels)
    assert quantiles.min(axis=None) < 0  # which only the Gaussian fit allows
    np.testing.assert_allclose(predictive.cdf(quantiles), [levels] * 3, rtol=1e-6)
    region = predictive.highest_density(0.8)
    np.testing.assert_allclose(region.probability.groupby(level=0).sum(), 0.8, atol=1e-3)
    grid = np.linspace(-20, 150, 3000)
    squares = (grid - predictive.mean().to_numpy()[:, None]) ** 2
    variance = integrate.trapezoid(predictive.pdf([grid]) * squares, grid)
    # A lognormal's variance is a posterior median, and not the mean that the integral gives.
    np.testing.assert_allclose(predictive.variance(), variance, rtol=0.03)
    is_below = predictive.sample(20_000, random_seed=1).le(quantiles[0.3], axis="index")
    np.testing.assert_allclose(is_below.mean(axis=1), 0.3, atol=4 * np.sqrt(0.21 / 20_000))


@pytest.mark.parametrize("weight", [0.04, 0.07])
def test_credible_intervals_pool_draws_by_weight(fits, weight):
    """P(y ≤ 0) is 0 in just the lognormal's draws, which reach the lower bound above 5.5%."""
    predictive = smx.stack(fits, weights=[1 - weight, weight]).predict(ROWS[:1])
    _, lower, upper = predictive.interval("cdf", 0).iloc[0]
    assert (lower == 0 < upper) == (weight > 0.055)
    np.testing.assert_allclose(predictive.mean_interval(), predictive.interval("mean"), rtol=0.01)


def test_weights_maximize_the_loo_score(fits):
    densities = np.exp([fit.loo().elpd_i.values for fit in fits.values()])
    grid = np.linspace(0, 1, 1001)
    best = grid[np.log(np.column_stack([grid, 1 - grid]) @ densities).sum(axis=1).argmax()]
    assert 0.05 < best < 0.95
    stack = pickle.loads(pickle.dumps(smx.stack(fits)))
    np.testing.assert_allclose(stack.weights[list(fits)], [best, 1 - best], atol=2e-3)


def test_a_fit_of_weight_zero_has_no_effect(fits):
    predictive = smx.stack(fits, weights={"lognormal": 1, "gaussian": 0}).predict(ROWS)
    expected = fits["lognormal"].predict(ROWS)
    np.testing.assert_allclose(predictive.quantile(0.01), expected.quantile(0.01))
    assert (predictive.logpdf(-1) == -np.inf).all()


@pytest.mark.parametrize("family", ["poisson", "hurdle_lognormal"])
def test_quantiles_respect_point_masses(family):
    data = make_small_frame(family, 60)
    models = [smx.smooth_mixture("y ~ x", data, family=family)]
    models.append(
        smx.smooth_mixture("y ~ 1", data, family="negative_binomial")
        if family == "poisson"
        else smx.two_part("y ~ x", data)
    )
    predictive = smx.stack([sample_fit(m, 30) for m in models], weights=[1, 1]).predict(data[:4])
    assert (predictive.quantile(0.999 * predictive.pdf(0).min()) == 0).all()
    quantile = predictive.quantile(0.9)
    assert (predictive.cdf(quantile) >= 0.9 - 1e-8).all()
    assert (predictive.cdf(quantile - 1e-3) < 0.9).all()
    assert np.isfinite(predictive.interval("exceedance", 1)).all(axis=None)


def test_invalid_arguments_name_their_cause(fits):
    data = make_small_frame("poisson", 30).query("y > 0")
    counts = sample_fit(smx.smooth_mixture("y ~ 1", data, family="poisson"), 10)
    logs = sample_fit(smx.smooth_mixture("log(y) ~ 1", data), 10)
    for arguments, options, message in [
        (fits | {"counts": counts}, {}, "same point masses"),
        (fits | {"logs": logs}, {}, "same response"),
        (fits, {"weights": [1, -1]}, "non-negative"),
        (fits, {"weights": {"gaussian": 1}}, "must have the keys"),
        (fits, {"score": "evidence"}, "pointwise"),
    ]:
        with pytest.raises(ValueError, match=message):
            smx.stack(arguments, **options)
    with pytest.raises(ValueError, match="stack"):
        smx.stack(fits, weights=WEIGHTS).predict(ROWS).membership()
