"""Stationary moments and autocorrelation with lags of y, compared with theory and simulation."""

import numpy as np
import pandas as pd
import pytest
from statsmodels.tsa.arima_process import arma_acovf

import pymc_smoothmix as smx
from pymc_smoothmix.posterior.series import simulated_process
from tests.cases import sample_fit
from tests.fixed_draws import build_fit, build_point
from tests.geweke_cases import make_fit_from_points
from tests.monte_carlo import MAX_Z_SCORE

TRANSITION = np.array([[0.9, 0.1], [0.2, 0.8]])


def build_model(formula, family="gaussian", **options):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"y": rng.poisson(5, 50), "x": np.resize([1.0, 2.0, 6.0], 50)})
    priors = {"preset": "unit_information"} | (
        {"sigma": {"resolution": 0}} if family == "gaussian" else {}
    )
    options |= {"priors": priors, "sharing": "separate", "select": False}
    return smx.markov_mixture(formula, frame, family=family, **options)


def collect_reports(fit):
    tables = fit.moments(), fit.autocorrelation(2), fit.autocorrelation(2, squared=True)
    return pd.concat(tables)["median"].to_numpy()


def simulate_reports(sample_next, path_count=2000, step_count=600):
    """Return the statistics of `collect_reports` for 20 batches of independent paths."""
    rng, state = np.random.default_rng(1), np.zeros(path_count, int)
    y = np.ones((step_count, path_count))
    for step in range(2, step_count):
        state = (rng.random(path_count) < TRANSITION[state, 1]).astype(int)
        y[step] = sample_next(rng, state, y[step - 1], y[step - 2])
    batches = []
    for batch in np.split(y[100:], 20, axis=1):
        z = (batch - batch.mean()) / batch.std()
        moments = [batch.mean(), batch.std(), (z**3).mean(), (z**4).mean()]
        pairs = [(v[h:].ravel(), v[:-h].ravel()) for v in (z, z**2) for h in (1, 2)]
        batches.append(moments + [np.corrcoef(*pair)[0, 1] for pair in pairs])
    return np.array(batches)


def test_identical_states_give_moments_of_autoregression():
    model = build_model("y ~ lag(y) + lag(y, 3) + x")
    fit = build_fit(model, transition=TRANSITION, mu=[1, 0.7, 0.26, 2])
    covariance = arma_acovf([1, -0.7, 0, -0.26], [1], 3)
    correlation, x = covariance[1:] / covariance[0], fit.spec.data.frame.x
    expected = [
        (1 + 2 * x.mean()) / 0.04,
        covariance[0] ** 0.5,
        0,
        3,
        *correlation,
        *correlation**2,
    ]
    np.testing.assert_allclose(collect_reports(fit), expected, atol=1e-8)


def test_interaction_with_lag_holds_covariate_at_median():
    fit = build_fit(build_model("y ~ lag(y) * x"), transition=TRANSITION, mu=[1, 0.1, 0.5, 0.2])
    assert fit.autocorrelation(1)["median"].item() == pytest.approx(0.5)
    assert fit.moments()["median"]["mean"] == pytest.approx(4)


def test_switching_autoregression_matches_simulation():
    mu, sd = np.array([[1, 0.8, -0.2], [-2, 0.2, 0.4]]), np.array([0.5, 1.5])
    model = build_model("y ~ lag(y) + lag(y, 2)")
    fit = build_fit(model, transition=TRANSITION, mu=mu, sigma=np.log(sd)[:, None])
    batches = simulate_reports(
        lambda rng, s, y1, y2: rng.normal(mu[s, 0] + mu[s, 1] * y1 + mu[s, 2] * y2, sd[s])
    )
    standard_error = batches.std(axis=0, ddof=1) / np.sqrt(len(batches))
    errors = collect_reports(fit) - batches.mean(axis=0)
    assert (np.abs(errors) < MAX_Z_SCORE * standard_error).all()


def test_poisson_autoregression_matches_simulation(monkeypatch):
    monkeypatch.setattr(simulated_process, "_PATHS_PER_DRAW", 250)
    monkeypatch.setattr(simulated_process, "_RETAINED_STEPS", 200)
    monkeypatch.setattr(simulated_process, "_BURN_IN_STEPS", 50)
    mu = np.array([[0.2, 0.7], [1.0, 0.5]])
    fit = build_fit(build_model("y ~ log(1 + lag(y))", "poisson"), transition=TRANSITION, mu=mu)
    batches = simulate_reports(
        lambda rng, s, y1, y2: rng.poisson(np.exp(mu[s, 0] + mu[s, 1] * np.log1p(y1)))
    )
    # The fit simulates as many values as one batch contains.
    standard_error = batches.std(axis=0, ddof=1)
    errors = collect_reports(fit) - batches.mean(axis=0)
    assert (np.abs(errors) < MAX_Z_SCORE * standard_error).all()


def test_weighted_abs_term_matches_direct_recursion(monkeypatch):
    monkeypatch.setattr(simulated_process, "_PATHS_PER_DRAW", 1000)
    monkeypatch.setattr(simulated_process, "_RETAINED_STEPS", 50)
    monkeypatch.setattr(simulated_process, "_BURN_IN_STEPS", 50)
    mu, average = np.array([[0.0, 0.7], [1.0, -0.5]]), np.zeros(2000)
    model = build_model("y ~ weighted_abs(y, decay=0.6)")

    def sample_next(rng, state, y1, y2):
        average[:] = 0.6 * average + 0.4 * np.abs(y2)
        return rng.normal(mu[state, 0] + mu[state, 1] * average)

    batches = simulate_reports(sample_next)
    errors = collect_reports(build_fit(model, transition=TRANSITION, mu=mu)) - batches.mean(axis=0)
    assert (np.abs(errors) < MAX_Z_SCORE * batches.std(axis=0, ddof=1)).all()


def test_default_markov_mixture_reproduces_sample_moments():
    rng, y = np.random.default_rng(0), np.zeros(1000)
    for step in range(1, len(y)):
        y[step] = 0.9 * y[step - 1] + rng.normal(0, 0.6 if step % 100 < 50 else 1.3)
    fit = sample_fit(smx.markov_mixture("y ~ lag(y)", {"y": y}), 100, chains=1, tune=100)
    lower, upper = fit.moments().loc["sd"].iloc[-2:]
    assert lower < y.std() < upper
    lower, upper = fit.autocorrelation(1).iloc[0, -2:]
    assert lower < pd.Series(y).autocorr() < upper


@pytest.mark.parametrize(
    ("formula", "family", "mu"),
    [
        ("y ~ lag(y)", "gaussian", [0, 1.01]),
        ("y ~ lag(y)", "poisson", [1, 0.3]),
        ("y ~ I(1 * lag(y))", "gaussian", [0, 1]),
    ],
    ids=["closed_form", "simulated_explosion", "simulated_random_walk"],
)
def test_nonstationary_model_raises(formula, family, mu, monkeypatch):
    monkeypatch.setattr(simulated_process, "_PATHS_PER_DRAW", 250)
    monkeypatch.setattr(simulated_process, "_RETAINED_STEPS", 80)
    monkeypatch.setattr(simulated_process, "_BURN_IN_STEPS", 20)
    fit = build_fit(build_model(formula, family), transition=TRANSITION, mu=mu)
    with pytest.raises(ValueError, match="'y' is not stationary under 100%"):
        fit.moments()


def test_rare_nonstationary_draws_are_omitted():
    model = build_model("y ~ lag(y)")
    stable, explosive = (build_point(model, TRANSITION, mu=[0, slope]) for slope in (0.6, 1.5))
    assert make_fit_from_points(model, *[stable] * 30, explosive).moments()["mean"][
        "sd"
    ] == pytest.approx(1.25)


def test_nonexistent_fourth_moment_gives_infinite_kurtosis():
    # The spectral radius of P·diag(φ^n) is 0.8·1.08^n, which exceeds 1 from n = 3.
    fit = build_fit(build_model("y ~ lag(y)"), transition=TRANSITION, mu=[[0, 0], [0, 1.08]])
    moments = fit.moments()
    assert np.isfinite(moments["median"]["sd"])
    assert moments["median"]["kurtosis"] == np.inf
    assert np.isnan(moments["mean"]["kurtosis"])
    assert fit.autocorrelation(1, squared=True).isna().all(axis=None)
