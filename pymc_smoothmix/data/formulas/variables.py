"""Fit an expression to the training rows, so that it is evaluated identically on new rows."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from formulaic.materializers.types import FactorValues
from formulaic.materializers.types.factor_values import FactorValuesMetadata
from formulaic.utils.cast import as_columns

from pymc_smoothmix.array_types import Bools, Floats
from pymc_smoothmix.data.formulas.expressions import ROW_WISE_HINT, Expression
from pymc_smoothmix.data.frames import (
    is_factor,
    is_numeric,
    normalize_column,
    select_columns,
    to_categorical,
)
from pymc_smoothmix.data.text_columns import find_non_numeric_levels
from pymc_smoothmix.messages import format_rows, format_values

_MAX_REPLICATED_ROW_COUNT = 5_000_000

type _Columns = dict[Hashable, pd.Series]
"""The normalised output columns of an expression. A single column has the empty string as key."""


@dataclass(frozen=True, eq=False)
class Variable:
    """An expression with the parameters that were fitted to the training rows.

    Attributes
    ----------
    state
        The parameters of its stateful transforms, such as centres and knots.
    levels
        The levels of a factor, or None for a numeric variable.
    width
        The number of output columns, or of levels for a factor.
    spans_intercept
        Whether the columns sum to one, so that the encoding drops one of them for the intercept.
    """

    expression: Expression
    state: dict[str, Any]
    levels: pd.Index | None
    width: int
    spans_intercept: bool

    @classmethod
    def fit(cls, expression: Expression, frame: pd.DataFrame, weight: Floats | None = None) -> Self:
        """Fit `expression` to `frame` under the frequency weights `weight`, and validate it."""
        state: dict[str, Any] = {}
        _validate_finite_inputs(expression, frame)
        try:
            columns, metadata = _evaluate_columns(expression, frame, state)
            if weight is not None and any(state.values()):
                state = _fit_weighted_state(expression, frame, weight)
                columns, metadata = _evaluate_columns(expression, frame, state)
        except Exception as error:
            raise ValueError(f"Cannot evaluate {expression.label}: {error}") from error
        _validate_dtypes(expression, columns)
        _validate_row_wise(expression, frame, state, columns)
        _validate_finite(expression, frame, columns.values())
        first_column, *_ = columns.values()
        if not is_factor(first_column):
            return cls(expression, state, None, len(columns), metadata.spans_intercept)
        levels = _cast_integer_levels(expression, first_column.cat.categories)
        return cls(expression, state, levels, len(levels), spans_intercept=True)

    @property
    def is_numeric_column(self) -> bool:
        """Whether the variable is a single column of numbers."""
        return self.levels is None and self.width == 1

    def evaluate(self, frame: pd.DataFrame) -> FactorValues:
        """Return the values for formulaic to encode. They must be finite, or known levels."""
        expression = self.expression
        _validate_finite_inputs(expression, frame)
        try:
            columns, metadata = _evaluate_columns(expression, frame, self.state)
        except Exception as error:
            row = _format_inputs(expression, self._find_failing_row(frame), np.array([True]))
            raise ValueError(f"Cannot evaluate {expression.label} in {row}: {error}") from error
        _validate_finite(expression, frame, columns.values())
        if self.levels is not None:
            (column,) = columns.values()
            column = column.set_axis(frame.index).rename(expression.label)
            factor = to_categorical(column, self.levels)
            return FactorValues(factor.reset_index(drop=True), metadata=metadata)
        arrays = {name: column.to_numpy(np.float64) for name, column in columns.items()}
        return FactorValues(arrays.get("", arrays), metadata=metadata)

    def evaluate_or_nan(self, data: pd.DataFrame) -> Floats:
        """Evaluate a numeric column (row,) on raw `data`, with NaN where an input is missing."""
        names, values = list(dict.fromkeys(self.expression.columns)), np.full(len(data), np.nan)
        if all(name in data for name in names):
            is_complete = select_columns(data, names).notna().all(axis="columns").to_numpy()
            if is_complete.any():
                frame = select_columns(data[is_complete], names)
                values[is_complete] = self._evaluate_numeric(frame)
        return values

    def _evaluate_numeric(self, frame: pd.DataFrame) -> Floats:
        _validate_not_text(self.expression, frame)
        return np.asarray(self.evaluate(frame))

    def _find_failing_row(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Bisect for a row on which the expression raises, since transforms do not report it."""
        while len(frame) > 1:
            middle = len(frame) // 2
            try:
                self.expression.evaluate(frame.iloc[:middle], self.state)
                frame = frame.iloc[middle:]
            except Exception:
                frame = frame.iloc[:middle]
        return frame


def _evaluate_columns(
    expression: Expression, frame: pd.DataFrame, state: dict[str, Any]
) -> tuple[_Columns, FactorValuesMetadata]:
    """Return the output columns of `expression`, and formulaic's metadata for encoding them."""
    result = FactorValues(as_columns(expression.evaluate(frame, state)))
    metadata, outputs = result.__formulaic_metadata__, result.__wrapped__
    if not isinstance(outputs, dict):
        outputs = {"": outputs}
    if not outputs or any(np.shape(output) != (len(frame),) for output in outputs.values()):
        raise ValueError("it must return one value for each row.")
    columns = {
        name: normalize_column(pd.Series(output, copy=False)) for name, output in outputs.items()
    }
    if expression.is_explicit_factor:
        columns = {name: column.astype("category") for name, column in columns.items()}
    return columns, metadata


def _fit_weighted_state(expression: Expression, frame: pd.DataFrame, weight: Floats) -> dict:
    """Fit the stateful transforms to replicated rows, since they do not accept weights.

    The weights are scaled down proportionally if their sum exceeds `_MAX_REPLICATED_ROW_COUNT`.
    """
    repeats = np.ceil(weight * min(1, _MAX_REPLICATED_ROW_COUNT / weight.sum())).astype(np.int64)
    replicated = frame[list(set(expression.columns))].take(np.arange(len(frame)).repeat(repeats))
    state: dict[str, Any] = {}
    expression.evaluate(replicated, state)
    return state


def _cast_integer_levels(expression: Expression, levels: pd.Index) -> pd.Index:
    """Cast integer-valued float levels to int64, so that a level is named 2 and not 2.0."""
    if levels.dtype.kind != "f" or not all(level.is_integer() for level in levels):
        return levels
    if np.abs(levels).max() >= 2**53:
        raise ValueError(
            f"The levels of {expression.label} have too many digits to be distinct in float64. "
            "Convert the column to text or a categorical."
        )
    return levels.astype(np.int64)


def _format_inputs(expression: Expression, frame: pd.DataFrame, mask: Bools) -> str:
    """Format the rows in `mask` with their inputs, as in "rows 3, 8 (x = 0.0, -1.0)"."""
    names = dict.fromkeys(expression.columns)
    inputs = [f"{name} = {format_values(frame[name][mask])}" for name in names]
    return f"{format_rows(frame.index, mask)} ({'; '.join(inputs)})"


def _validate_finite_inputs(expression: Expression, frame: pd.DataFrame) -> None:
    # A transform could hide an infinite input, or propagate it to all rows.
    if not expression.is_column:
        _validate_finite(expression, frame, (frame[name] for name in expression.columns))


def _validate_finite(
    expression: Expression, frame: pd.DataFrame, columns: Iterable[pd.Series]
) -> None:
    for column in columns:
        mask = ~np.isfinite(column.to_numpy()) if is_numeric(column) else column.isna().to_numpy()
        if mask.any():
            raise ValueError(
                f"{expression.label} is not finite in {_format_inputs(expression, frame, mask)}. "
                "Correct or remove these rows, or use a transform that is defined for them."
            )


def _validate_not_text(expression: Expression, frame: pd.DataFrame) -> None:
    if expression.is_column and is_factor(column := frame[expression.columns[0]]):
        invalid_levels = find_non_numeric_levels(column.cat.categories)
        raise ValueError(
            f"The column {column.name!r} holds {format_values(invalid_levels)} in "
            f"{format_rows(frame.index, column.isin(invalid_levels))}. Convert it to numbers."
        )


def _validate_dtypes(expression: Expression, columns: _Columns) -> None:
    for column in columns.values():
        if not (is_numeric(column) or (is_factor(column) and len(columns) == 1)):
            raise ValueError(
                f"{expression.label} holds values such as {column.iloc[0]}, which are neither "
                "numbers nor levels. Convert them, for example dates or durations to days."
            )


def _validate_row_wise(
    expression: Expression, frame: pd.DataFrame, state: dict[str, Any], columns: _Columns
) -> None:
    """Raise unless a sample of rows, each evaluated in isolation, reproduces `columns`.

    The sample includes the extremes, which may be the only rows that a cap or a threshold changes.
    """
    if expression.is_column:
        return
    first_column, *_ = columns.values()
    keys = (first_column.cat.codes if is_factor(first_column) else first_column).to_numpy()
    for row in map(int, {keys.argmin(), keys.argmax(), *np.linspace(0, len(frame) - 1, 5)}):
        try:
            isolated, _ = _evaluate_columns(expression, frame.iloc[row : row + 1], state)
            is_reproduced = _are_close(_get_row(isolated, 0), _get_row(columns, row))
        except Exception:
            is_reproduced = False
        if not is_reproduced:
            raise ValueError(f"The term {expression.label} depends on other rows. {ROW_WISE_HINT}")


def _get_row(columns: _Columns, index: int) -> list[Any]:
    return [column.iloc[index] for column in columns.values()]


def _are_close(actual: list[Any], expected: list[Any]) -> bool:
    """Return whether two rows of values (column,) are equal up to rounding error."""
    if not isinstance(expected[0], float):
        return actual == expected
    tolerance = 1e-9 * max((abs(value) for value in expected if np.isfinite(value)), default=0)
    return np.allclose(actual, expected, rtol=0, atol=tolerance, equal_nan=True)
