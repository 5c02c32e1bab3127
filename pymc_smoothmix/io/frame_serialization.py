"""Serialize a data frame to numeric arrays with JSON attributes, without pickle."""

import json
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd
import xarray as xr

# Types of the values in an object column: tag to (type, parser of `str(value)`).
# `datetime` precedes its base class `date`.
_TAGGED_TYPES: dict[str, tuple[type, Callable[[str], Any]]] = {
    "datetime": (datetime, pd.Timestamp),
    "date": (date, date.fromisoformat),
    "time": (time, time.fromisoformat),
    "timedelta": (timedelta, pd.Timedelta),
    "decimal": (Decimal, Decimal),
    "uuid": (UUID, UUID),
}


def write_frame(frame: pd.DataFrame) -> xr.Dataset:
    """Return a dataset with one variable per column and per index level."""
    levels = [frame.index.get_level_values(k).to_series() for k in range(frame.index.nlevels)]
    series_by_kind = {"index": levels, "column": [column for _, column in frame.items()]}
    return xr.Dataset(
        {
            f"{kind}_{k}": _write_column(column, kind)
            for kind, columns in series_by_kind.items()
            for k, column in enumerate(columns)
        }
    )


def read_frame(dataset: xr.Dataset) -> pd.DataFrame:
    """Return the frame that `write_frame` serialized to `dataset`."""

    def read_columns(kind: str) -> list[pd.Series]:
        column_count = sum(str(name).startswith(kind) for name in dataset)
        return [_decode_column(dataset[f"{kind}_{k}"]) for k in range(column_count)]

    levels = read_columns("index")
    index = pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else pd.Index(levels[0])
    return pd.concat(read_columns("column"), axis="columns").set_axis(index)


def _write_column(column: pd.Series, kind: str) -> xr.DataArray:
    """Encode `column`, or raise ValueError if decoding would not restore its values."""
    try:
        array = _encode_column(column)
        if not _decode_column(array).dropna().array.equals(column.dropna().array):
            raise ValueError("its values change in a round trip")
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"Cannot save the {kind} {column.name!r} of dtype {column.dtype}: {error}. Convert it "
            "to strings, numbers, or datetimes with a named time zone, and build the model again."
        ) from error
    return array


def _encode_column(column: pd.Series) -> xr.DataArray:
    record: dict[str, Any] = {"name": _encode_value(column.name), "dtype": str(column.dtype)}
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiub":
        values = column.to_numpy()
    else:
        is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
        values, levels = (
            (column.cat.codes.to_numpy(), column.cat.categories)
            if is_categorical
            else column.factorize()
        )
        record |= {
            "values": _encode_levels(pd.Index(levels)),
            "dtype": str(levels.dtype),
            "factor": is_categorical,
            "closed": getattr(levels, "closed", None),
            "ordered": is_categorical and column.cat.ordered,
        }
    return xr.DataArray(values, dims="given_row", attrs={"record": json.dumps(record)})


def _decode_column(array: xr.DataArray) -> pd.Series:
    record = json.loads(array.attrs["record"])
    name = _decode_value(record["name"])
    if "values" not in record:
        return pd.Series(array.values, name=name).astype(record["dtype"])
    values = list(map(_decode_value, record["values"]))
    if record.get("dates"):  # Version 0.3.0 flags the column instead of tagging each value.
        values = list(map(date.fromisoformat, values))
    levels: pd.Index
    if record["dtype"].startswith("interval"):
        levels = pd.IntervalIndex.from_tuples(values, record["closed"], dtype=record["dtype"])
    else:
        levels = pd.Index(values, dtype=object, tupleize_cols=False).astype(record["dtype"])
    categorical = pd.Categorical.from_codes(array.values, levels, ordered=record["ordered"])
    column = pd.Series(categorical, name=name)
    return column if record["factor"] else column.astype(levels.dtype)


def _encode_levels(levels: pd.Index) -> list[Any]:
    if isinstance(levels, pd.IntervalIndex):
        return [_encode_value((level.left, level.right)) for level in levels]
    if isinstance(levels, pd.DatetimeIndex | pd.TimedeltaIndex | pd.PeriodIndex):
        return list(map(str, levels))  # The dtype determines the parser.
    return list(map(_encode_value, levels))


def _encode_value(value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, tuple):
        return list(map(_encode_value, value))
    for tag, (value_type, _) in _TAGGED_TYPES.items():
        if isinstance(value, value_type):
            return {"type": tag, "value": str(value)}
    raise TypeError(f"{value!r} has the unsupported type {type(value).__name__}")


def _decode_value(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_decode_value, value))
    if isinstance(value, dict):
        return _TAGGED_TYPES[value["type"]][1](value["value"])
    return value
