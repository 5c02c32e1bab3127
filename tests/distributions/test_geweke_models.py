"""Densities and random draws of Geweke's models, against independent implementations."""

import arviz as az
import numpy as np
import pymc as pm
import pytensor
import pytest
from hmmlearn.hmm import GMMHMM
from pymc.model.transform.conditioning import remove_value_transforms
from statsmodels.tsa.regime_switching.markov_regression import MarkovRegression

import pymc_smoothmix as smx
from pymc_smoothmix.distributions.inspection import view_mixture
from tests import geweke_reference as reference
from tests.geweke_cases import (
    CASES,
    build_geweke_model,
    draw_prior_points,
    make_case_frame,
    make_fit_from_points,
    make_two_state_point,
)
from tests.monte_carlo import MAX_Z_SCORE, compute_max_abs_z, compute_two_sample_z

PYTHON_MODE = {"mode": "FAST_COMPILE"}
RETURNS = smx.datasets.sp500().iloc[:500]


def evaluate_logp(model, point, observed_only=False):
    model = remove_value_transforms(model)
    point = {variable.name: point[variable.name] for variable in model.free_RVs}
    return model.compile_logp(model.observed_RVs if observed_only else None, **PYTHON_MODE)(point)


@pytest.mark.parametrize("case", CASES)
def test_logp_and_fit_log_likelihood_match_reference(case):
    model = build_geweke_model(case)
    view, (point,) = view_mixture(model), draw_prior_points(model, 1)
    data = view.get_response(), view.get_matrices(), view.get_sequence_index()
    log_likelihood = reference.compute_log_likelihood(view.spec, point, *data)
    log_prior = reference.compute_log_prior(view.spec, point)
    assert evaluate_logp(model, point) == pytest.approx(log_likelihood + log_prior, abs=1e-6)
    assert make_fit_from_points(model, point).log_likelihood.item() == pytest.approx(
        log_likelihood, abs=1e-6
    )


@pytest.mark.parametrize("case", ["compound", "probit 3"])
def test_logp_gradient_matches_finite_differences(case):
    model, rng = build_geweke_model(case), np.random.default_rng(0)
    point = {name: v + rng.normal(0, 0.5, v.shape) for name, v in model.initial_point().items()}
    logp = model.compile_logp(**PYTHON_MODE)
    gradient = model.compile_fn(pytensor.grad(model.logp(), model.value_vars), **PYTHON_MODE)(point)
    for variable, derivative in zip(model.value_vars, gradient, strict=True):
        name, perturbation = variable.name, 1e-5 * rng.normal(size=derivative.shape)
        above, below = (
            logp(point | {name: point[name] + d}) for d in (perturbation, -perturbation)
        )
        assert (above - below) / 2 == pytest.approx(np.sum(derivative * perturbation), rel=1e-4), (
            name
        )


@pytest.mark.parametrize("case", ["normal", "compound", "probit 3", "markov counts"])
def test_forward_draws_match_reference(case):
    model, rng = build_geweke_model(case), np.random.default_rng(0)
    view = view_mixture(model)

    def compute_statistics(y, values):
        lag_products = np.tanh(y[:4]) * np.tanh(y[3:7])  # Rows i and i + 3 share a series.
        return np.concatenate([np.tanh(y), lag_products, *(np.tanh(v).ravel() for v in values)])

    forward_draws = pm.draw(
        [view.observed, *view.variables.values()], 600, random_seed=1, **PYTHON_MODE
    )
    actual = [compute_statistics(y, values) for y, *values in zip(*forward_draws, strict=True)]
    expected = [
        compute_statistics(
            reference.simulate_response(
                view.spec, point, view.get_matrices(), view.get_sequence_index(), rng
            ),
            [point[name] for name in view.variables],
        )
        for point in draw_prior_points(model, 600)
    ]
    assert compute_max_abs_z(compute_two_sample_z([actual], [expected])) < MAX_Z_SCORE


def test_markov_likelihood_and_states_match_statsmodels():
    model = smx.markov_mixture("ret ~ lag(ret)", RETURNS)
    point = make_two_state_point(means=(-0.1, 0.1), sds=(1.3, 0.6), slopes=[0.2])
    fit = make_fit_from_points(model, point)
    mu = fit.coefficients["mu_coefficients"].values[0, 0]
    variance = np.exp(2 * fit.coefficients["sigma_coefficients"].values.ravel())
    transition = fit.coefficients["transition_matrix"].values[0, 0]
    y = RETURNS.ret.to_numpy()
    statsmodels_model = MarkovRegression(
        y[1:], 2, exog=y[:-1], switching_exog=False, switching_variance=True
    )
    result = statsmodels_model.smooth([*transition[:, 0], *mu[:, 0], mu[0, 1], *variance])
    assert evaluate_logp(model, point, observed_only=True) == pytest.approx(result.llf)
    for kind in ("predicted", "filtered", "smoothed"):
        expected = getattr(result, f"{kind}_marginal_probabilities")
        np.testing.assert_allclose(fit.states(kind), expected, atol=1e-10)
    np.testing.assert_allclose(fit.durations()["mean"], result.expected_durations)


def test_compound_likelihood_and_path_match_hmmlearn():
    priors = {"mu": {"sd": 0.1, "state_spread": 0.3}, "sigma": {"scale": 1, "df": 50}}
    model = smx.compound_markov_mixture("ret ~ 1", RETURNS, states=3, priors=priors)
    (point,) = draw_prior_points(model, 1)
    draws = (fit := make_fit_from_points(model, point)).coefficients.isel(chain=0, draw=0)
    hmmlearn_model = GMMHMM(3, 2)
    hmmlearn_model.transmat_ = draws["transition_matrix"].values
    hmmlearn_model.startprob_ = reference.compute_stationary_distribution(hmmlearn_model.transmat_)
    hmmlearn_model.weights_ = draws["component_weights"].values.reshape(3, 2)
    hmmlearn_model.means_ = draws["mu_coefficients"].values.reshape(3, 2, 1)
    hmmlearn_model.covars_ = np.exp(2 * draws["sigma_coefficients"].values).reshape(3, 2, 1)
    assert evaluate_logp(model, point, observed_only=True) == pytest.approx(
        hmmlearn_model.score(RETURNS.values)
    )
    np.testing.assert_allclose(
        fit.states(), hmmlearn_model.predict_proba(RETURNS.values), atol=1e-10
    )
    np.testing.assert_array_equal(fit.states("viterbi"), hmmlearn_model.predict(RETURNS.values))


@pytest.mark.parametrize("case", ["compound", "compound uncorrelated"])
def test_compound_offsets_satisfy_zero_mean_constraints(case):
    model = build_geweke_model(case)
    fit = make_fit_from_points(model, point := draw_prior_points(model, 1)[0])
    draws = fit.coefficients.isel(chain=0, draw=0)
    component_means = draws["mu_coefficients"].values @ [1, make_case_frame(case).dropna().x.mean()]
    state_means = (component_means * draws["component_weights"].values).reshape(2, -1).sum(axis=1)
    state_probabilities = reference.compute_stationary_distribution(
        draws["transition_matrix"].values
    )
    assert state_probabilities @ state_means == pytest.approx(point["mu_common"][0])
    assert np.allclose(state_means, state_means[0]) == (case == "compound uncorrelated")


@pytest.mark.parametrize(
    ("factory", "formula"),
    [(smx.markov_mixture, "ret ~ 1"), (smx.smoothly_mixing_regression, "ret ~ lag(ret)")],
)
def test_loo_never_uses_one_step_ahead_log_likelihoods(factory, formula):
    fit = make_fit_from_points(model := factory(formula, RETURNS), *draw_prior_points(model, 30))
    idata = fit.idata.drop_nodes("log_likelihood", errors="ignore")
    pm.compute_log_likelihood(idata, model=model, progressbar=False, compile_kwargs=PYTHON_MODE)
    np.testing.assert_allclose(idata["log_likelihood"]["ret"], fit.log_likelihood)
    if "lag" in formula:
        assert "log_likelihood" not in smx.Fit(model, idata).idata.children
        with pytest.raises(ValueError, match="backtest"):
            fit.loo()
    else:
        assert az.loo(smx.Fit(model, idata).idata).n_data_points == len(RETURNS)
