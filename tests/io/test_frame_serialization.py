"""A frame is unchanged by saving and loading, or saving raises an error."""

from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from uuid import UUID

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import pymc_smoothmix as smx
from pymc_smoothmix.io.frame_serialization import read_frame, write_frame
from tests.cases import make_small_frame, sample_fit

LEVELS = {
    "tuple": [("a", 1), ("a", 2), ("b", 1)],
    "nested tuple": [("a", (1, date(2020, 1, 1))), ("b",), ("c", None)],
    "uuid": [UUID(int=k) for k in range(3)],
    "time": [time(8), time(12, 30), time(23, 59, 59, 5)],
    "decimal": [Decimal("0.1"), Decimal("0.25"), Decimal(3)],
    "mixed": ["2020-01-01", date(2020, 1, 2), 3],
    "datetime": [datetime(2020, 1, 1, 8), timedelta(days=2, seconds=1), "never"],
}


def test_supported_column_and_index_dtypes_round_trip(tmp_path):
    days = pd.date_range("2020-03-28", periods=3, tz="Europe/Paris")
    frame = pd.DataFrame(
        {
            "a/b": [0.1, np.inf, np.nan],
            "flag": [True, False, True],
            "nullable": pd.array([1, None, 3], "Int64"),
            "text": ["é", None, "1"],
            "ordered": pd.Categorical([3, 1, 3], [3, 1], ordered=True),
            "cut": pd.cut([1, 5, 9], [0, 4.5, 10]),
            "left": pd.cut([1, 5, 9], [0, 4.5, 10], right=False),
            "date": days.date,
            "timestamp": days,
            "month": days.tz_localize(None).to_period("M"),
            "duration": days - days[0],
        }
    ).set_axis(pd.MultiIndex.from_arrays([["p", "p", "q"], days], names=[None, "day"]))
    write_frame(frame).to_netcdf(tmp_path / "frame.nc")
    pd.testing.assert_frame_equal(read_frame(xr.load_dataset(tmp_path / "frame.nc")), frame)


@pytest.mark.parametrize("value_type", LEVELS)
def test_object_values_round_trip_in_columns_categoricals_and_index(value_type):
    values = pd.Series(LEVELS[value_type], dtype=object)
    frame = pd.DataFrame({"object": values, "factor": values.astype("category")})
    frame.index = pd.Index(values, name=("index", 1))
    pd.testing.assert_frame_equal(read_frame(write_frame(frame)), frame)


@pytest.mark.parametrize("value_type", ["tuple", "uuid", "time"])
def test_loaded_fit_predicts_at_object_levels(value_type, tmp_path):
    frame = make_small_frame("gaussian", 30).assign(g=pd.Categorical(LEVELS[value_type] * 10))
    fit = sample_fit(smx.normal_mixture("y ~ g", frame, components=1), 5)
    fit.save(tmp_path / "fit.nc")
    loaded = smx.load(tmp_path / "fit.nc")
    pd.testing.assert_series_equal(loaded.predict(frame).mean(), fit.predict(frame).mean())


@pytest.mark.parametrize("values", [list(Enum("Color", "red blue")), [[1], [2]], [b"a", b"b"]])
def test_unsupported_values_raise_when_saving(values):
    with pytest.raises(ValueError, match="Cannot save the column 'g'"):
        write_frame(pd.DataFrame({"g": pd.Series(values, dtype=object)}))


def test_date_column_of_version_0_3_is_decoded():
    dataset = write_frame(pd.DataFrame({"day": [0]}))
    dataset["column_0"].attrs["record"] = (
        '{"name": "day", "dtype": "object", "values": ["2020-03-28"], "factor": false, '
        '"closed": null, "dates": true, "ordered": false}'
    )
    assert read_frame(dataset)["day"].tolist() == [date(2020, 3, 28)]
