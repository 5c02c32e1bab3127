"""Logit transitions and Hamilton's autoregression, against the enumeration of all state paths."""

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats
from scipy.optimize import approx_fprime

import pymc_smoothmix as smx
from pymc_smoothmix.inference.modes.permutations import get_relabelling_matrix
from pymc_smoothmix.prediction import filtering
from tests.cases import get_spec
from tests.geweke_cases import make_fit_from_points
from tests.markov_reference import (
    CASES,
    build_case_model,
    build_series_models,
    compute_log_likelihood,
    draw_prior_points,
    make_frame,
)
from tests.monte_carlo import MAX_Z_SCORE

FRAME = make_frame(14)
TRAINING = FRAME[:10]


@pytest.fixture(scope="module", params=CASES)
def model(request):
    return build_case_model(request.param, TRAINING)


def test_logp_matches_enumeration(model):
    function = model.compile_fn(
        pm.logp(model["y"], model["observed_response"]),
        inputs=model.free_RVs,
        mode="FAST_COMPILE",
        on_unused_input="ignore",
    )
    for point in draw_prior_points(model, 3):
        expected = compute_log_likelihood(get_spec(model), point, TRAINING)
        assert function(point) == pytest.approx(expected)


def test_sampler_likelihood_matches_enumeration_and_its_gradient_is_exact(model):
    chain, differences = smx.NewtonSelection(model=model).chain, []
    joint = chain.samplers[0].joint
    for point in draw_prior_points(model, 3):
        chain.set_values(point)
        actual, gradient = joint.evaluate_likelihood(value := joint.get_coefficients())
        differences.append(actual - compute_log_likelihood(get_spec(model), point, TRAINING))
        expected = approx_fprime(value, lambda x: joint.evaluate_likelihood(x)[0], 1e-7)
        np.testing.assert_allclose(gradient, expected, rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(differences, differences[0])


def test_permuting_the_states_preserves_the_likelihood(model):
    chain = smx.NewtonSelection(model=model).chain
    joint = chain.samplers[0].joint
    permutations = chain.schedules[0].mode_table.known_modes.permutations
    value = np.random.default_rng(0).normal(0, 0.5, len(joint.flat_index))
    for index in range(1, len(permutations.orders)):
        permuted = get_relabelling_matrix(permutations, index) @ value
        assert not np.allclose(permuted, value)
        assert joint.evaluate_likelihood(permuted)[0] == pytest.approx(
            joint.evaluate_likelihood(value)[0]
        )


@pytest.mark.parametrize("block_size", [1, 2**20])
def test_predictions_and_states_match_enumeration(model, block_size, monkeypatch):
    monkeypatch.setattr(filtering, "_BLOCK_ELEMENT_COUNT", block_size)
    (point, _), spec = draw_prior_points(model, 2), get_spec(model)
    fit = make_fit_from_points(model, point)
    labels, y = fit.draws.component_labels[0], FRAME.y.to_numpy()
    log_scores = np.append(np.full(len(TRAINING), np.nan), fit.predict(FRAME[10:]).logpdf())
    log_scores[fit.predict().index] = fit.predict().logpdf()
    for rows, series in build_series_models(spec, point, FRAME):
        paths, log_joint = series.enumerate_paths(y[rows])
        expected = np.diff(special.logsumexp(log_joint, axis=0), prepend=0)
        np.testing.assert_allclose(log_scores[rows][series.order :], expected[series.order :])
        is_in_state = paths[..., None] == labels
        filtered = (special.softmax(log_joint, axis=0)[..., None] * is_in_state).sum(axis=0)
        actual = fit.states("filtered", FRAME[10:]).loc[rows[rows >= 10]]
        np.testing.assert_allclose(actual, filtered[rows >= 10])
    for rows, series in build_series_models(spec, point, TRAINING):
        paths, log_joint = series.enumerate_paths(y[rows])
        paths, rows = paths[:, series.order :], rows[series.order :]
        smoothed = np.tensordot(special.softmax(log_joint[:, -1]), paths[..., None] == labels, 1)
        np.testing.assert_allclose(fit.states().loc[rows], smoothed)
        viterbi = labels[fit.states("viterbi").loc[rows]]
        np.testing.assert_array_equal(viterbi, paths[log_joint[:, -1].argmax()])


def test_forecast_mean_matches_enumeration(model):
    """The mean given a path follows the recursion of y, with the noise omitted."""
    (point, _), spec = draw_prior_points(model, 2), get_spec(model)
    rows, series = next(build_series_models(spec, point, FRAME))
    paths, log_joint = series.enumerate_paths(np.where(rows < 10, FRAME.y[rows], np.nan))
    means = np.tile(FRAME.y[rows].to_numpy()[:, None], len(paths))
    for t in np.flatnonzero(rows >= 10):
        means[t] = series.compute_location(means, paths, t)
    expected = means[rows >= 10] @ special.softmax(log_joint[:, -1])
    label = 0 if spec.config.time_index.series else None
    future = FRAME[10:].drop(columns="y")
    forecast = make_fit_from_points(model, point).forecast(
        len(expected), future, series=label, random_seed=0
    )
    assert forecast.mean()[1] == pytest.approx(expected[0])
    for actual in forecast.mean(), forecast.paths.mean(axis=1):
        assert (abs(actual - expected) < MAX_Z_SCORE * stats.sem(forecast.paths, axis=1)).all()


@pytest.mark.parametrize("case", ["transition", "everything"])
def test_predictive_draws_have_the_enumerated_mean(case):
    """PyMC keeps the lags at their observed values."""
    model = build_case_model(case, TRAINING)
    (point, _), spec = draw_prior_points(model, 2), get_spec(model)
    draws = pm.draw(pm.do(model, point)["y"], 1000, random_seed=0, mode="FAST_COMPILE")
    for rows, series in build_series_models(spec, point, TRAINING):
        paths, log_prior = series.enumerate_paths(np.full(len(rows), np.nan))
        for t in range(series.order, len(rows)):
            expected = series.compute_location(TRAINING.y[rows].values, paths, t)
            actual = draws[:, spec.data.row_indices.tolist().index(rows[t])]
            error = actual.mean() - expected @ np.exp(log_prior[:, 0])
            assert abs(error) < MAX_Z_SCORE * stats.sem(actual)


def test_durations_and_stationary_distribution_hold_the_covariates_fixed():
    model = build_case_model("transition", TRAINING)
    (point, _), rows = draw_prior_points(model, 2), FRAME[10:]
    fit = make_fit_from_points(model, point)
    labels = fit.draws.component_labels[0]
    matrices = next(build_series_models(get_spec(model), point, rows))[1].transition
    matrices = matrices[:, labels][..., labels]
    np.testing.assert_allclose(fit.transitions(data=rows)["median"], matrices.ravel())
    exits = matrices[:, [0, 1], [1, 0]]
    np.testing.assert_allclose(fit.durations(data=rows)["median"], 1 / exits.ravel())
    stationary = exits[:, ::-1] / exits.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(fit.stationary(data=rows)["median"], stationary.ravel())
    at_means = fit.stationary(data=TRAINING[["z", "w"]].mean().to_dict())
    np.testing.assert_allclose(fit.stationary()["median"], at_means["median"])


def test_slope_through_transitions_matches_a_small_contrast():
    model = build_case_model("three states", TRAINING)
    fit, rows = make_fit_from_points(model, *draw_prior_points(model, 2)), FRAME[10:].assign(z=0.5)
    slopes, contrasts = (fit.effects(x, rows)["median"] for x in ("z", {"z": (0.4999, 0.5001)}))
    assert abs(slopes.iloc[-1]) > 1e-3
    np.testing.assert_allclose(slopes, contrasts / 2e-4, rtol=1e-5, atol=1e-9)
