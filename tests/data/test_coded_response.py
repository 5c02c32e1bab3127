"""A Bernoulli response of two text levels gives the same results as its 0/1 coding."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal, assert_series_equal

import pymc_smoothmix as smx
from tests.cases import get_spec, make_small_frame, sample_fit

CODED = make_small_frame("bernoulli", 40)
TEXT = CODED.assign(y=np.where(CODED.y, "yes", "no"))


def build_model(data, formula="y ~ x"):
    return smx.smooth_mixture(formula, data, family="bernoulli")


def test_second_level_is_coded_as_one():
    assert "coded as 1 for 'yes' and 0 for 'no'" in repr(build_model(TEXT))
    reordered = build_model(TEXT.assign(y=pd.Categorical(TEXT.y, ["yes", "no"])))
    assert_array_equal(get_spec(reordered).data.y, 1 - CODED.y)


def test_predictions_and_saved_fit_match_coded_response(tmp_path):
    fit, expected = (sample_fit(build_model(data), 10, tune=10) for data in (TEXT, CODED))
    fit.save(tmp_path / "fit.nc")
    is_success = CODED.y == 1  # New rows with one level must keep the training codes.
    for actual in (fit, smx.load(tmp_path / "fit.nc")):
        assert_frame_equal(actual.summary(), expected.summary())
        for data in (TEXT, CODED):
            assert_series_equal(
                actual.predict(data[is_success]).logpdf(),
                expected.predict(CODED[is_success]).logpdf(),
            )
    with pytest.raises(ValueError, match="unknown level 'maybe'"):
        fit.predict(TEXT.assign(y="maybe"))


@pytest.mark.filterwarnings("ignore::pymc_smoothmix.ConvergenceWarning")
def test_cross_validation_matches_coded_response():
    options = {"draws": 10, "tune": 10, "chains": 1, "cores": 1, "random_seed": 1}
    actual, expected = (
        smx.cross_validate(build_model(data), 2, **options) for data in (TEXT, CODED)
    )
    assert_series_equal(actual.pointwise, expected.pointwise)


@pytest.mark.parametrize("term", ["lag(y)", "lag(y == 'yes')"])
def test_lagged_response_forecast_matches_coded_response(term):
    actual, expected = (
        sample_fit(build_model(data[:35], f"y ~ {rhs}"), 10, tune=10)
        .extend(data[35:])
        .forecast(3, paths=100, random_seed=1)
        for data, rhs in ((TEXT, term), (CODED, "lag(y)"))
    )
    assert_array_equal(actual.paths, expected.paths)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["yes", "no", "?", "no"], "two levels, not 3"),
        (["yes"], "two levels, not 1"),
        (["yes", "Yes"], "differ only in case"),
        (["1", "2"], "looks like numbers"),
    ],
)
def test_invalid_text_response_raises(values, message):
    with pytest.raises(ValueError, match=message):
        build_model(TEXT.assign(y=np.resize(values, 40)))


def test_other_families_reject_two_text_levels():
    with pytest.raises(ValueError, match="must be numbers"):
        smx.smooth_mixture("y ~ x", TEXT, family="poisson")
