"""Tests of `cross_validate` and of the accepted forms of `folds`."""

import warnings

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import special, stats
from sklearn.model_selection import KFold, LeaveOneGroupOut, StratifiedKFold, TimeSeriesSplit

import pymc_smoothmix as smx
from pymc_smoothmix.evaluation.fold_jobs import FoldJobs
from pymc_smoothmix.evaluation.folds import split_model_data, split_rows
from tests.cases import get_spec, make_small_frame
from tests.known_mixture import QUIET_OPTIONS
from tests.monte_carlo import MAX_Z_SCORE


def test_pointwise_and_joint_scores_match_quadrature():
    y = np.random.default_rng(0).poisson(3, 40)
    model = smx.smooth_mixture("y ~ 1", {"y": y}, family="poisson")
    result = smx.cross_validate(model, folds=4, **QUIET_OPTIONS)

    eta, fold = np.linspace(-1, 3, 2001), np.arange(40) % 4
    log_likelihood = stats.poisson.logpmf(y[:, None], np.exp(eta))
    pointwise, joint = np.empty(40), []
    for test in (fold == index for index in range(4)):
        prior = stats.norm.logpdf(eta, np.log(y[~test].mean()), 2)
        posterior = special.log_softmax(prior + log_likelihood[~test].sum(axis=0))
        pointwise[test] = special.logsumexp(posterior + log_likelihood[test], axis=1)
        joint.append(special.logsumexp(posterior + log_likelihood[test].sum(axis=0)))
    # The log of a mean of w has the standard error √(1/ESS − 1/draws), if draws are independent.
    standard_error = np.sqrt(2 * (1 / result.folds["joint_ess"] - 1 / 4000))
    assert (abs(result.folds["joint"] - joint) < MAX_Z_SCORE * standard_error).all()
    assert result.lps_joint == pytest.approx(
        np.mean(joint), abs=MAX_Z_SCORE * standard_error.mean() / 2
    )
    np.testing.assert_allclose(result.pointwise, pointwise, atol=0.04)
    assert result.elpd == pytest.approx(pointwise.sum(), abs=0.1)
    assert result.joint_reliable


def test_joint_score_with_low_ess_is_flagged():
    model = smx.smooth_mixture("y ~ x * w + g", make_small_frame("gaussian", 2000), select=False)
    folds = [(np.arange(30), np.arange(30, 2000))]
    result = smx.cross_validate(model, folds, joint="average", **QUIET_OPTIONS)
    assert result.joint_ess < 20
    assert not result.joint_reliable
    assert "biased low" in repr(result)


def test_parallel_folds_match_serial_folds_and_show_progress(capsys):
    frame = make_small_frame("gaussian", 60).set_axis(range(100, 160))
    model = smx.smooth_mixture("y ~ x", frame, formulas={"sigma": "~ w"})
    serial = smx.cross_validate(model, frame.g, draws=200, **QUIET_OPTIONS)
    parallel = smx.cross_validate(model, frame.g, draws=200, random_seed=1, cores=2)
    pd.testing.assert_frame_equal(serial.folds, parallel.folds, check_exact=True)
    assert serial.folds.index.tolist() == ["a", "b", "c"]
    assert serial.pointwise.index.equals(frame.index)
    assert "100%" in capsys.readouterr().out


def test_held_out_rows_do_not_affect_training():
    frame, splits = make_small_frame("gaussian", 40), [(np.arange(30), np.arange(30, 40))]
    perturbed = frame.copy()
    perturbed.loc[39, ["x", "y"]] = 1000
    original_scores, perturbed_scores = (
        smx.cross_validate(
            smx.smooth_mixture("y ~ x", data), splits, draws=200, **QUIET_OPTIONS
        ).pointwise
        for data in (frame, perturbed)
    )
    np.testing.assert_array_equal(original_scores[:-1], perturbed_scores[:-1])


def test_folds_refer_to_input_positions_when_rows_are_dropped():
    retained_positions, mask = np.array([0, 2, 3, 5]), np.array([True, False, True, False])
    assert split_rows([(~mask, mask)], retained_positions, 7)[0][1].tolist() == [0, 2]
    assert split_rows(list("aabbabb"), retained_positions, 7)["b"][1].tolist() == [1, 2, 3]
    assert [
        rows.tolist() for rows in split_rows([([0, 1, 2], [3, 4, 5])], retained_positions, 7)[0]
    ] == [
        [0, 1],
        [2, 3],
    ]


@pytest.mark.parametrize(
    ("folds", "message"),
    [
        (1, "from 2 to 30"),
        ([0, 1], "2 labels"),
        (["a"] * 30, "two or more"),
        ([([0, 1, 2], [2, 3])], "non-empty and disjoint"),
        ([([0, 1, 2], [-1])], "position from 0"),
        ([([0, 1, 2], [30])], "position from 0 to 29"),
        ([([0], [1])], r"(?s)Fold 0.*no distribution to fit"),
    ],
)
def test_invalid_folds_are_rejected(folds, message):
    with pytest.raises(ValueError, match=message):
        smx.cross_validate(smx.smooth_mixture("y ~ g", make_small_frame("gaussian", 30)), folds)


def test_edited_model_is_rejected():
    frame = make_small_frame("gaussian", 30)
    with smx.smooth_mixture("y ~ x", frame) as model:
        pm.Potential("penalty", model["mu_intercept"].sum())
    with pytest.raises(ValueError, match="penalty"):
        smx.cross_validate(model)
    model = smx.smooth_mixture("y ~ x", frame)
    smx.set_data(model, frame[:20])
    with pytest.raises(ValueError, match="data were replaced"):
        smx.cross_validate(model)


def test_data_dependent_response_transform_is_rejected():
    with pytest.raises(ValueError, match="different units"):
        smx.cross_validate(smx.smooth_mixture("scale(y) ~ x", make_small_frame("gaussian", 30)))


@pytest.mark.filterwarnings("ignore::pymc_smoothmix.ConvergenceWarning")
def test_splitter_gives_the_same_scores_as_its_pairs():
    frame = make_small_frame("gaussian", 30)
    model, options = smx.smooth_mixture("y ~ x", frame), QUIET_OPTIONS | {"draws": 20, "chains": 2}
    expected = smx.cross_validate(model, KFold(3).split(frame), **options)
    assert smx.cross_validate(model, KFold(3), **options).pointwise.equals(expected.pointwise)


def test_splitter_receives_response_of_retained_rows():
    frame = pd.DataFrame({"x": [np.nan, *range(12)], "y": [0] * 10 + [1] * 3})
    model = smx.smooth_mixture("y ~ x", frame, family="bernoulli", missing="drop")
    model_data = get_spec(model).data
    splits = split_model_data(StratifiedKFold(3), model_data)
    assert [sorted(model_data.y[test]) for _, test in splits.values()] == [[0, 0, 0, 1]] * 3


def test_splitter_receives_the_groups_of_a_panel():
    frame = make_small_frame("gaussian", 30).assign(id=np.arange(30) % 5)
    model_data = get_spec(smx.smooth_mixture("y ~ x", frame, groups="id", components=2)).data
    splits = split_model_data(LeaveOneGroupOut(), model_data)
    assert [set(frame.id[test]) for _, test in splits.values()] == [{g} for g in range(5)]
    with pytest.raises(ValueError, match="splits the group"):
        split_model_data(KFold(3), model_data)


def test_time_series_splitter_is_accepted_for_a_series():
    model = smx.smooth_mixture("y ~ lag(y)", make_small_frame("gaussian", 31))
    assert len(FoldJobs(model, TimeSeriesSplit(2)).jobs) == 2


def test_splitter_without_required_groups_raises_error_with_hint():
    with pytest.raises(ValueError, match=r"splitter\.split\(data"):
        smx.cross_validate(
            smx.smooth_mixture("y ~ x", make_small_frame("gaussian", 30)), LeaveOneGroupOut()
        )


@pytest.mark.parametrize(
    "formula", ["y ~ x + g", "y ~ x + C(rare)", "y ~ bs(x, df=4)", "y ~ x * rare"]
)
@pytest.mark.parametrize("factory", ["smooth_mixture", "normal_mixture", "two_part"])
def test_rows_with_unseen_levels_or_spline_ranges_get_finite_scores(factory, formula):
    """Row 0 is the only row with g = "a", the reference level, and the only one with `rare`."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=40), "g": ["a", *"bc" * 19, "b"]})
    data["rare"] = np.arange(40) % 20 == 0 if "*" in formula else data.index == 0
    data["y"] = np.exp(0.3 * data.x + 0.5 * rng.normal(size=40)) * (data.index % 5 < 4)
    model = getattr(smx, factory)(formula, data)
    with warnings.catch_warnings(action="ignore", category=smx.ConvergenceWarning):
        result = smx.cross_validate(model, 2, draws=100, chains=1, **QUIET_OPTIONS)
    assert "error" not in result.folds
    assert len(result.pointwise) == 40
    assert np.isfinite(result.pointwise).all()
    assert result.pointwise[0] > -6
