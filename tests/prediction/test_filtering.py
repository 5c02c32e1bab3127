"""Filtered, smoothed and leave-one-out probabilities, compared with enumeration of all paths."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp, softmax

import pymc_smoothmix as smx
from pymc_smoothmix.distributions.inspection import view_mixture
from pymc_smoothmix.prediction import filtering
from tests import geweke_reference as reference
from tests.geweke_cases import (
    MARKOV_CASE_IDS,
    build_geweke_model,
    draw_prior_points,
    make_case_frame,
    make_fit_from_points,
    make_two_state_point,
)
from tests.monte_carlo import MAX_Z_SCORE


class PathEnumeration:
    def __init__(self, model, point):
        self.view, self.point = view_mixture(model), point
        self.row_steps = self.view.get_sequence_index().row_steps

    def compute_log_joint(self, observed):
        view = self.view
        rows = view.get_response(), view.get_matrices(), view.get_sequence_index()
        return reference.compute_path_log_joint(view.spec, self.point, *rows, observed)

    def compute_log_evidence(self, observed):
        return logsumexp(self.compute_log_joint(observed)[1])

    def compute_state_probabilities(self, step, kind):
        last_observed_step = {"predicted": step - 1, "filtered": step, "smoothed": np.inf}[kind]
        paths, log_joint = self.compute_log_joint(self.row_steps <= last_observed_step)
        return np.bincount(paths[:, step], softmax(log_joint))


def assert_matches_enumeration(model, point, row_steps):
    fit, enumeration = make_fit_from_points(model, point), PathEnumeration(model, point)
    raw_labels = np.argsort(np.argsort(fit.stationary()["mean"].to_numpy()))
    raw_labels = np.argsort(reference.compute_stationary_distribution(point["transition"]))[
        raw_labels
    ]  # The raw label of each reported state.
    for kind in ("predicted", "filtered", "smoothed"):
        expected = [
            enumeration.compute_state_probabilities(step, kind)[raw_labels] for step in row_steps
        ]
        np.testing.assert_allclose(fit.states(kind), expected, atol=1e-10)
    paths, log_joint = enumeration.compute_log_joint(slice(None))
    np.testing.assert_array_equal(
        raw_labels[fit.states("viterbi")], paths[log_joint.argmax(), row_steps]
    )
    loo = [
        logsumexp(log_joint) - enumeration.compute_log_evidence(enumeration.row_steps != step)
        for step in enumeration.row_steps
    ]
    np.testing.assert_allclose(fit.idata["log_likelihood"]["y"].values.ravel(), loo)
    one_step = [
        enumeration.compute_log_evidence(enumeration.row_steps <= t)
        - enumeration.compute_log_evidence(enumeration.row_steps < t)
        for t in enumeration.row_steps
    ]
    np.testing.assert_allclose(fit.predict().logpdf(), one_step)


@pytest.mark.parametrize("element_count", [1, 2**20])
@pytest.mark.parametrize("case", MARKOV_CASE_IDS)
def test_interleaved_series_with_missing_step_match_enumeration(case, element_count, monkeypatch):
    monkeypatch.setattr(filtering, "_BLOCK_ELEMENT_COUNT", element_count)
    model = build_geweke_model(case)
    assert_matches_enumeration(model, draw_prior_points(model, 1)[0], [0, 3, 6, 1, 4, 7, 2, 5])


def test_outlier_of_60_sd_matches_enumeration():
    model = smx.markov_mixture("y ~ 1", {"y": [0.3, 1.2, -2.0, 120.0, 0.9, 1.1, -0.5]})
    assert_matches_enumeration(model, make_two_state_point(), range(7))


def test_reports_are_invariant_to_label_switching():
    model = smx.markov_mixture("y ~ 1", make_case_frame("normal", 40))
    swapped = make_two_state_point(means=(1, -1), sds=(0.5, 2), transition=((0.9, 0.1), (0.2, 0.8)))
    unswitched, switched = (
        make_fit_from_points(model, *[make_two_state_point()] * 4),
        make_fit_from_points(model, *[make_two_state_point(), swapped] * 2),
    )
    for report in (smx.Fit.summary, smx.Fit.states, smx.Fit.durations):
        pd.testing.assert_frame_equal(report(unswitched), report(switched), atol=1e-12)


def test_compound_summary_is_invariant_to_label_switching():
    model = build_geweke_model("compound uncorrelated", make_case_frame("compound", 60))
    point = draw_prior_points(model, 1)[0]
    point["mu_offset"] *= 0  # The basis of the offsets depends on the labels.
    swapped = point | {
        "transition": point["transition"][::-1, ::-1],
        "state_precision": point["state_precision"][::-1],
        "weight": point["weight"][::-1, [2, 0, 1]],
        "component_precision": point["component_precision"][::-1, [2, 0, 1]],
    }
    assert make_fit_from_points(model, point, swapped).summary()["sd"].max() < 1e-12


def test_stationary_moments_match_long_simulation():
    model = build_geweke_model("compound", make_case_frame("compound", 40).assign(g="a"))
    point = draw_prior_points(model, 1, seed=3)[0] | {
        "transition": np.array([[0.7, 0.3], [0.1, 0.9]])
    }
    fit, view = make_fit_from_points(model, point), view_mixture(model)
    step_count = 400_000
    sequence_index = view.get_sequence_index()._make(
        [np.arange(step_count), np.append(0, np.full(step_count - 1, -1))]
    )
    matrices = [np.tile([1.0, 0.0], (step_count, 1)), np.ones((step_count, 1))]
    y = reference.simulate_response(
        view.spec, point, matrices, sequence_index, np.random.default_rng(0)
    )

    def compute_statistics(y):
        deviation = y - y.mean()
        z, squares = deviation / y.std(), pd.Series(deviation**2)
        moments = [y.mean(), y.std(), np.mean(z**3), np.mean(z**4)]
        return moments + [s.autocorr(lag) for s in (pd.Series(y), squares) for lag in (1, 2)]

    batches = np.array([compute_statistics(batch) for batch in np.split(y, 40)])
    tables = fit.moments(), fit.autocorrelation(2), fit.autocorrelation(2, squared=True)
    errors = pd.concat(tables)["mean"].to_numpy() - compute_statistics(y)
    assert np.abs(errors / (batches.std(axis=0) / np.sqrt(40))).max() < MAX_Z_SCORE


def test_uncorrelated_model_has_zero_autocorrelation():
    model = build_geweke_model("compound uncorrelated")
    fit = make_fit_from_points(model, *draw_prior_points(model, 5))
    assert fit.autocorrelation(3).abs().to_numpy().max() < 1e-12
    assert fit.autocorrelation(3, squared=True)["mean"].abs().min() > 1e-4


@pytest.mark.slow
def test_million_steps_with_outlier_stay_finite():
    y = np.random.default_rng(0).normal(size=1_000_000)
    y[500_000] = 100.0  # This is 50 sd from the mean of the wider state.
    model = smx.markov_mixture("y ~ 1", {"y": y})
    fit = make_fit_from_points(model, make_two_state_point())
    assert np.isfinite(fit.idata["log_likelihood"]["y"]).all()
    np.testing.assert_allclose(fit.states().sum(axis=1), 1)
    chain = smx.ConjugateGibbs(model=model, rng=1).chain
    chain.set_values(make_two_state_point())
    assert chain.samplers[0].compute_log_likelihood() == pytest.approx(fit.log_likelihood.item())
    chain.step(is_tuning=False)
    assert all(np.isfinite(value).all() for value in chain.values.values())


def test_states_raises_without_markov_states():
    model = build_geweke_model("normal")
    with pytest.raises(ValueError, match="no Markov states"):
        make_fit_from_points(model, *draw_prior_points(model, 1)).states()
