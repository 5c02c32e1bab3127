"""Lagged terms, missing time steps and the validation of time order."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import pymc_smoothmix as smx
from pymc_smoothmix.distributions.inspection import view_mixture
from tests.cases import make_small_frame

DATA = make_small_frame("gaussian", 30)
DAYS = pd.date_range("2020-01-01", periods=30)


def build_arrays(formula, data, **options):
    view = view_mixture(smx.markov_mixture(formula, data, **options))
    return view.get_response(), view.get_matrices()[0], *view.get_sequence_index()


def assert_arrays_close(actual, expected):
    for actual_array, expected_array in zip(actual, expected, strict=True):
        np.testing.assert_allclose(actual_array, expected_array, atol=1e-12)


@pytest.mark.parametrize(
    ("term", "column", "presample_count"),
    [
        ("lag(y)", DATA.y.shift(), 1),
        ("lag(y, 3)", DATA.y.shift(3), 3),
        ("I(lag(y, lag=2) ** 2)", DATA.y.shift(2) ** 2, 2),
        ("lag(x * y)", (DATA.x * DATA.y).shift(), 1),
        ("weighted_abs(y, 0.9, power=2)", (DATA.y**2).ewm(alpha=0.1).mean().shift(2), 2),
    ],
)
def test_lagged_term_equals_precomputed_column(term, column, presample_count):
    assert_arrays_close(
        build_arrays(f"y ~ {term}", DATA),
        build_arrays("y ~ c", DATA.assign(c=column).iloc[presample_count:]),
    )


def test_lags_do_not_cross_series():
    precomputed = DATA.assign(c=DATA.groupby("g").y.shift()).iloc[3:]
    assert_arrays_close(
        build_arrays("y ~ lag(y)", DATA, series="g"), build_arrays("y ~ c", precomputed, series="g")
    )


@pytest.mark.parametrize("missing_columns", [["y"], ["x"], ["y", "x", "w", "g"]])
def test_incomplete_row_raises_or_remains_time_step(missing_columns):
    data = DATA.copy()
    data.loc[4, missing_columns] = np.nan
    with pytest.raises(ValueError, match=r"1 missing .row 4.*remains a time step"):
        build_arrays("y ~ x", data)
    *_, row_steps, series_starts = build_arrays("y ~ x", data, missing="drop")
    assert (list(row_steps[3:5]), len(series_starts)) == ([3, 5], 30)


@pytest.mark.parametrize(
    "convert",
    [
        lambda data: data.reindex(range(33)),
        lambda data: data.set_axis(DAYS),
        lambda data: data.set_axis(DAYS.to_period()),
        lambda data: data.set_axis(data.index[::-1]),
        lambda data: data.assign(day=DAYS.strftime("%Y-%m-%d")),
        lambda data: pl.from_pandas(data.assign(day=DAYS.date)),
        lambda data: data.convert_dtypes(),
    ],
)
def test_series_is_invariant_to_data_representation(convert):
    assert_arrays_close(
        build_arrays("y ~ x + lag(y)", convert(DATA)), build_arrays("y ~ x + lag(y)", DATA)
    )


def test_trailing_empty_row_with_date_is_time_step():
    with pytest.raises(ValueError, match="'y' has 1 missing"):
        build_arrays("y ~ 1", DATA[["y"]].iloc[:-1].reindex(range(30)).set_axis(DAYS))


def test_series_and_time_may_be_index_levels():
    panel = DATA.assign(day=DAYS[np.arange(30) // 3]).set_index(["g", "day"])
    assert_arrays_close(
        build_arrays("y ~ lag(y)", panel, series="g"), build_arrays("y ~ lag(y)", DATA, series="g")
    )


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (DATA.set_axis(DAYS[::-1]), {}, "repeats or decreases"),
        (DATA.assign(day=DAYS[::-1].strftime("%Y-%m-%d")), {}, "'day' repeats or decreases"),
        (DATA.set_axis(DAYS[np.arange(30) // 3]), {}, "several series.*`series=`"),
        (DATA.set_axis(pd.Index(np.arange(30, 0, -1), name="year")), {}, "'year' repeats or"),
        (DATA.assign(t=np.arange(30) // 6), {"time": "t", "series": "g"}, "'t' repeats.*rows 3, 4"),
        (DATA.assign(t=DAYS.strftime("%d/%m/%Y")), {"time": "t"}, "no known order"),
        (DATA, {"time": "t"}, "time 't' is neither"),
        (DATA, {"series": "firm"}, "series 'firm' is neither"),
        (DATA.assign(g=DATA.g.where(DATA.index != 2)), {"series": "g"}, "'g' has 1 missing"),
    ],
)
def test_invalid_time_index_raises(data, options, message):
    with pytest.raises(ValueError, match=message):
        build_arrays("y ~ x", data, **options)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ lag(y, 0)", "cannot look ahead"),
        ("y ~ lag(x, -1)", "cannot look ahead"),
        ("y ~ weighted_abs(y, lag=0)", "cannot look ahead"),
        ("y ~ weighted_abs(y, decay=1)", "between 0 and 1"),
        ("y ~ lag(y, x)", "numeric literals"),
        ("y ~ lag(y - y.mean())", "depends on other rows"),
        ("y ~ lag(lag(y))", "unlagged"),
        ("y ~ lag(g)", "numbers can be lagged"),
        ("y ~ lag(y, 30)", "None of the 30 rows"),
        ("I(y - lag(y)) ~ x", "cannot contain a lag"),
    ],
)
def test_invalid_lag_raises(formula, message):
    with pytest.raises(ValueError, match=message):
        build_arrays(formula, DATA)


def test_set_data_starts_new_series():
    model = smx.markov_mixture("y ~ lag(y)", DATA, missing="drop")
    smx.set_data(model, DATA.iloc[10:16].assign(y=lambda data: data.y.where(data.index != 12)))
    view = view_mixture(model)
    assert_arrays_close(
        [view.get_response(), *view.get_sequence_index()],
        [DATA.y[[11, 14, 15]], [0, 3, 4], [0, -1, -1, -1, -1]],
    )
