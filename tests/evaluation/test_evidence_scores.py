"""Tests of the evidence in `compare`, and in the joint score of `cross_validate`."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import pymc_smoothmix as smx
from pymc_smoothmix.evaluation.joint_score import estimate_average_error
from pymc_smoothmix.posterior.predictions import build_prediction_inputs
from tests.cases import add_observation_columns, make_small_frame, sample_fit
from tests.known_mixture import QUIET_OPTIONS
from tests.monte_carlo import MAX_Z_SCORE

ETA = np.linspace(-2, 5, 7001)


def compute_poisson_evidence(y, prior_mean, prior_sd):
    log_likelihood = stats.poisson.logpmf(y[:, None], np.exp(ETA)).sum(axis=0)
    log_prior = stats.norm.logpdf(ETA, prior_mean, prior_sd)
    return special.logsumexp(log_likelihood + log_prior) + np.log(ETA[1] - ETA[0])


def test_joint_score_of_a_distant_fold_uses_the_training_prior():
    """The test rows have five times the mean, so the draws miss them and the prior would move."""
    rng = np.random.default_rng(0)
    y = np.append(rng.poisson(2, 20), rng.poisson(10, 40))
    model, folds = (
        smx.smooth_mixture("y ~ 1", {"y": y}, family="poisson"),
        [(range(20), range(20, 60))],
    )
    result = smx.cross_validate(model, folds, **QUIET_OPTIONS)
    fold, prior = result.folds.iloc[0], (np.log(y[:20].mean()), 2)
    training_evidence = compute_poisson_evidence(y[:20], *prior)
    exact = compute_poisson_evidence(y, *prior) - training_evidence
    with_rebuilt_prior = compute_poisson_evidence(y, np.log(y.mean()), 2) - training_evidence
    assert abs(result.lps_joint - exact) < 3 * fold.joint_se < abs(with_rebuilt_prior - exact) / 5
    assert fold.joint_average < exact - 10
    assert result.joint_reliable
    assert "by evidence in 1 of 1 folds" in repr(result)

    average = smx.cross_validate(model, folds, joint="average", **QUIET_OPTIONS)
    assert average.lps_joint == fold.joint_average
    assert average.pointwise.equals(result.pointwise)


def build_series_model():
    return smx.markov_mixture("ret ~ lag(ret)", smx.datasets.sp500()[:104])


def build_panel_model():
    frame = add_observation_columns(make_small_frame("poisson", 60))
    return smx.smooth_mixture(
        "y ~ x", frame, family="poisson", components=2, gate="~ 1", groups="id", weights="f"
    )


@pytest.mark.parametrize(
    ("build_model", "test_rows"),
    [
        (build_series_model, np.arange(104) >= 100),
        pytest.param(build_panel_model, np.arange(60) % 20 == 3, marks=pytest.mark.slow),
    ],
)
def test_ratio_of_evidences_matches_a_reliable_average(build_model, test_rows):
    result = smx.cross_validate(
        build_model(), [(~test_rows, test_rows)], joint="evidence", **QUIET_OPTIONS
    )
    fold = result.folds.iloc[0]
    # The relative variance of the likelihood over the draws, divided by their effective number.
    average_variance = (4 * fold.draws / fold.joint_ess - 1) / fold.ess
    se = np.sqrt(fold.joint_se**2 + average_variance)
    assert fold.joint_method == "evidence"
    assert abs(fold.joint - fold.joint_average) < MAX_Z_SCORE * se < 0.5


def test_fold_with_new_levels_keeps_the_average():
    model = smx.smooth_mixture("y ~ 1 + (1 | g)", make_small_frame("gaussian", 30))
    is_test = np.arange(30) % 3 == 0
    result = smx.cross_validate(model, [(~is_test, is_test)], joint="evidence", **QUIET_OPTIONS)
    assert result.folds.joint_method.tolist() == ["average"]


def test_unknown_joint_estimator_is_rejected():
    with pytest.raises(ValueError, match="Unknown `joint`"):
        smx.cross_validate(build_series_model(), joint="bridge")


def test_compare_ranks_by_evidence():
    y = np.random.default_rng(0).poisson(3, 30)
    fits, exact = {}, {}
    for name, mean in {"far": 8, "near": 3}.items():
        priors = {"mu": {"mean": mean, "sd": mean / 2}}
        model = smx.smooth_mixture("y ~ 1", {"y": y}, family="poisson", priors=priors)
        fits[name], variance = smx.fit(model, **QUIET_OPTIONS), np.log(1.25)
        exact[name] = compute_poisson_evidence(y, np.log(mean) - variance / 2, np.sqrt(variance))
    table, exact = smx.compare(fits, score="evidence", random_seed=1), pd.Series(exact)
    assert table.index.tolist() == ["near", "far"]
    assert ((table.log_evidence - exact).abs()[table.index] < 3 * table.se).all()
    assert (
        abs(table.log_bayes_factor["far"] - (exact["far"] - exact["near"])) < 3 * table.dse["far"]
    )
    odds = table.probability["far"] / table.probability["near"]
    assert np.log(odds) == pytest.approx(table.log_bayes_factor["far"])

    with pytest.raises(TypeError, match=r"models\['scores'\] is not one"):
        smx.compare(fits | {"scores": np.zeros(30)}, score="evidence")
    with pytest.raises(TypeError, match="nothing is refitted"):
        smx.compare(fits, score="evidence", draws=10)
    shorter = smx.fit(smx.smooth_mixture("y ~ 1", {"y": y[1:]}, family="poisson"), **QUIET_OPTIONS)
    with pytest.raises(ValueError, match="different rows"):
        smx.compare(fits | {"shorter": shorter}, score="evidence")


def test_filter_of_a_new_series_conditions_on_its_drawn_effect():
    """The joint density must equal the forward algorithm on the densities given that effect."""
    frame = make_small_frame("gaussian", 60)
    model = smx.markov_mixture(
        "y ~ 1 + (1 | g)", frame[frame.g != frame.g[0]], series="g", priors="unit_information"
    )
    draws = sample_fit(model, 3, chains=1).draws
    mixture, _, y = build_prediction_inputs(draws, frame[frame.g == frame.g[0]])
    joint = mixture.condition_on_new_levels(np.random.default_rng(0))
    _, actual = joint.compute_log_scores(joint.rows, y)

    eta = mixture.draw_new_levels(np.random.default_rng(0)).compute_linear_fields(mixture.rows)
    densities = stats.norm.pdf(y[:, None], eta[0], np.exp(eta[1])).transpose(1, 2, 0)
    forward, transitions = mixture.initial[:, 0], mixture.compute_transitions(slice(1))[:, 0]
    for density in densities:
        forward = np.vecmat(forward * density, transitions)
    np.testing.assert_allclose(actual, np.log(forward.sum(axis=1)))


def test_standard_error_of_the_average_matches_its_sd_over_runs():
    rng = np.random.default_rng(0)
    runs = rng.normal(size=(400, 100)).repeat(10, axis=1)  # Autocorrelated: each draw ten times.
    expected_sd = np.std(special.logsumexp(runs, axis=1))
    standard_errors = np.array([estimate_average_error(run) for run in runs])
    assert np.sqrt(np.mean(standard_errors**2)) == pytest.approx(expected_sd, rel=0.2)
