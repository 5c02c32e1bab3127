"""Convert input data to a pandas frame of normalised columns: floats, booleans and categoricals."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from pymc_smoothmix.data.text_columns import find_non_numeric_levels
from pymc_smoothmix.messages import format_rows, format_values

_PYTHON_TYPE_BY_DTYPE_KIND = {"b": bool, "i": int, "u": int, "f": float}


def to_frame(data: Any) -> pd.DataFrame:
    """Convert a pandas or polars frame, or a dict of columns, to pandas with string names."""
    if isinstance(data, Mapping):
        is_single_row = len(data) > 0 and all(map(pd.api.types.is_scalar, data.values()))
        data = pd.DataFrame(dict(data), index=[0] if is_single_row else None)
    if isinstance(data, pd.DataFrame):
        return data.set_axis([str(name) for name in data.columns], axis="columns")
    wrapped = nw.from_native(data, eager_only=True, pass_through=True)
    if not isinstance(wrapped, nw.DataFrame):
        raise TypeError(
            "`data` must be a pandas or polars DataFrame or a dict of columns, "
            f"not {type(data).__name__}."
        )
    return pd.DataFrame({column.name: _import_column(column) for column in wrapped.iter_columns()})


def _import_column(column: nw.Series) -> Any:
    # Convert through NumPy, because polars needs pyarrow to convert directly to pandas.
    if isinstance(column.dtype, nw.Enum):
        return pd.Categorical(column.to_numpy(), list(column.dtype.categories), ordered=True)
    if column.dtype == nw.Categorical:
        return pd.Categorical(column.to_list())
    return column.to_numpy() if column.dtype.is_numeric() else column.to_list()


def select_columns(frame: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """Return the columns `names`, normalised. Each must occur exactly once in `frame`."""
    names = list(dict.fromkeys(names))
    if absent := [name for name in names if name not in frame]:
        raise ValueError(
            f"The data lack the column {format_values(absent)}, which the model uses. "
            f"The available columns are: {format_values(frame.columns, 50)}."
        )
    if duplicates := sorted(set(frame.columns[frame.columns.duplicated()]).intersection(names)):
        raise ValueError(
            f"Several columns are named {format_values(duplicates)}. Rename or drop the duplicates."
        )
    columns = {name: normalize_column(frame[name]).array for name in names}
    return pd.DataFrame(columns, index=frame.index)


def normalize_column(column: pd.Series) -> pd.Series:
    """Convert numbers to float64, booleans to bool, and text to a categorical of observed levels.

    Blank text becomes a missing value. Booleans with missing values are returned unchanged. So are
    other types, such as dates, which an expression may still convert to numbers.
    """
    if is_factor(column):
        return column.cat.remove_unused_categories()
    if column.dtype.kind in "OU":  # The dtype does not distinguish objects, text and decimals.
        value_types = set(map(type, column.dropna().tolist()))
    else:
        value_types = {_PYTHON_TYPE_BY_DTYPE_KIND.get(column.dtype.kind, object)}
    if value_types and value_types <= {bool, np.bool_}:
        return column if column.hasnans else column.astype(bool)
    if all(issubclass(value_type, Real | Decimal) for value_type in value_types):
        numbers = column.to_numpy(np.float64, na_value=np.nan)
        return pd.Series(numbers, index=column.index, name=column.name, copy=False)
    if any(issubclass(value_type, str) for value_type in value_types):
        codes, unique_values = pd.factorize(column.to_numpy(object))
        levels = sorted((level for level in unique_values if str(level).strip()), key=str)
        factor = pd.Categorical.from_codes(codes, pd.Index(unique_values)).set_categories(levels)
        return pd.Series(factor, index=column.index, name=column.name)
    return column


def is_factor(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype)


def is_numeric(column: pd.Series) -> bool:
    """Return whether a normalised column holds numbers or booleans."""
    return column.dtype in (np.float64, np.bool_)


def validate_complete(frame: pd.DataFrame, hint: str) -> None:
    """Raise if `frame` has missing values. The message lists their rows and ends with `hint`."""
    reports = [
        f"{name!r} has {is_missing.sum():,} missing ({format_rows(frame.index, is_missing)})"
        for name, is_missing in frame.isna().items()
        if is_missing.any()
    ]
    if reports:
        raise ValueError(f"The data have missing values: {'; '.join(reports)}. {hint}")


def to_categorical(column: pd.Series, levels: pd.Index) -> pd.Series:
    """Convert `column` to a categorical with exactly these `levels`. Raise on any other value."""
    codes, unique_values = pd.factorize(column, use_na_sentinel=False)
    codes = levels.astype(object).get_indexer(pd.Index(unique_values, dtype=object))[codes]
    if (is_unknown := codes < 0).any():
        raise ValueError(
            f"{column.name!r} has the unknown level {format_values(column[is_unknown].unique())} "
            f"in {format_rows(column.index, is_unknown)}. "
            f"Use one of its levels: {format_values(levels, 20)}."
        )
    factor = pd.Categorical.from_codes(codes, levels)
    return pd.Series(factor, index=column.index, name=column.name)


def cast_like(column: pd.Series, training_column: pd.Series) -> pd.Series:
    """Cast a normalised `column` without missing values to the dtype of `training_column`."""
    if is_factor(training_column):
        return to_categorical(column, training_column.cat.categories).astype(training_column.dtype)
    if not is_numeric(training_column):
        return column
    if is_factor(column):
        column = normalize_column(column.astype(object))
    expected_type = "booleans" if training_column.dtype == bool else "numbers"
    if is_factor(column):
        is_invalid = column.isin(find_non_numeric_levels(column.cat.categories))
    elif expected_type == "booleans":
        is_invalid = ~column.isin([0, 1])
    else:
        is_invalid = pd.Series(not is_numeric(column), index=column.index)
    if is_invalid.any():
        raise ValueError(
            f"The column {column.name!r} held {expected_type} when the model was built, but now "
            f"holds {format_values(column[is_invalid].unique())} in "
            f"{format_rows(column.index, is_invalid)}. Convert it to {expected_type}."
        )
    return column.astype(training_column.dtype)


def describe_column(column: pd.Series) -> str:
    """Describe the type of a normalised column, and its range or levels."""
    if is_factor(column):
        levels = column.cat.categories
        return f"factor of {len(levels):,} levels: {format_values(levels, 8)}"
    if column.dtype == bool:
        return f"boolean, true in {column.sum():,} of {len(column):,} rows"
    if is_numeric(column):
        return f"numbers from {column.min():.6g} to {column.max():.6g}"
    return f"{pd.api.types.infer_dtype(column)} from {column.min()} to {column.max()}"
