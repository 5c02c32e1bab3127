"""One or more time series: their rows, their time steps and their lagged columns."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from pymc_smoothmix.array_types import Bools, Floats, Ints
from pymc_smoothmix.data.coded_response import CodedResponse, ResponseCoding
from pymc_smoothmix.data.formulas.expressions import Expression, LaggedExpression
from pymc_smoothmix.data.formulas.variables import Variable
from pymc_smoothmix.data.frames import select_columns
from pymc_smoothmix.data.time_index import TimeIndexSpec
from pymc_smoothmix.kernels.hmm.filtering import CONTINUES
from pymc_smoothmix.messages import format_rows

# The number of rows that must match earlier ones to count as duplicates, if the index starts at 0.
_MIN_DUPLICATE_ROW_COUNT = 10


class SequenceIndex(NamedTuple):
    """The map from rows to time steps, with the steps of all series concatenated.

    A time step whose row was dropped remains in the sequence, as a step without an observation.

    Attributes
    ----------
    row_steps : (row,)
        The time step of each retained row.
    series_starts : (step,)
        The index of the series that starts at each step, or `CONTINUES` if none does.
    """

    row_steps: Ints
    series_starts: Ints

    @classmethod
    def from_labels(cls, series_labels: pd.Series, is_observed: Bools) -> Self:
        """Build the index from each step's series label. The series may be interleaved.

        `is_observed` (step,) selects the steps that have a retained row.
        """
        codes, _ = pd.factorize(series_labels)
        order = np.argsort(codes, kind="stable")
        series_starts = np.where(np.diff(codes[order], prepend=-1) > 0, codes[order], CONTINUES)
        return cls(np.argsort(order)[is_observed], series_starts)

    def is_valid_for(self, row_count: int) -> bool:
        """Return whether `row_count` rows map to distinct, valid steps, as the kernels assume."""
        is_in_range = np.isin(self.row_steps, np.arange(len(self.series_starts))).all()
        distinct_count = len(np.unique(self.row_steps))
        return bool(is_in_range and distinct_count == len(self.row_steps) == row_count)

    @property
    def last_steps(self) -> Ints:
        """The last step of each series."""
        first_steps = np.flatnonzero(self.series_starts != CONTINUES)
        return np.append(first_steps[1:], len(self.series_starts)) - 1


@dataclass(frozen=True, eq=False)
class TimeSeriesData:
    """All input rows of one or more series, including the rows with missing values.

    Attributes
    ----------
    time_index
        The columns that identify the series and the time.
    lagged
        The lagged expressions in the formulas.
    data
        The columns that the formulas and `time_index` refer to.
    series_labels : (row,)
        Each row's series. It is missing for an empty row outside all series, which is not a step.
    sources
        The values (row,) of each expression that is lagged, with NaN where an input is missing.
    """

    time_index: TimeIndexSpec
    lagged: tuple[LaggedExpression, ...]
    data: pd.DataFrame = field(repr=False)
    series_labels: pd.Series = field(repr=False)
    sources: dict[Expression, Floats] = field(repr=False)
    _variables: Mapping[Expression, Variable] = field(repr=False)

    @classmethod
    def fit(
        cls,
        time_index: TimeIndexSpec,
        lagged: Collection[LaggedExpression],
        data: pd.DataFrame,
        formula_columns: Collection[str],
        allow_missing: bool,
        response: Expression,
        coding: ResponseCoding,
    ) -> TimeSeriesData:
        """Fit the sources of the `lagged` expressions, and load the training `data`.

        `coding` applies to the `response`, and `allow_missing` is passed to `restart`.
        """
        time_index = time_index.resolve_time(data)
        variables = {
            source: _fit_source(source, data, coding if source == response else None)
            for source in dict.fromkeys(term.source for term in lagged)
        }
        required = {*formula_columns, time_index.series, time_index.time}
        names = [name for name in data.columns if name in required]
        empty = cls(time_index, tuple(lagged), data[names].iloc[:0], pd.Series(), {}, variables)
        return empty.restart(data, allow_missing)

    def restart(self, data: pd.DataFrame, allow_missing: bool) -> TimeSeriesData:
        """Load `data` as new series, with no earlier rows.

        Leading and trailing empty rows are padding. Trailing ones are time steps, however, if they
        have a time, or if `allow_missing` is true and `data` has only one column.
        """
        labels, times = self.time_index.get_series_labels(data), self.time_index.get_times(data)
        has_values = data.notna().any(axis="columns").to_numpy()
        is_step_if_empty = (
            allow_missing and data.shape[1] <= 1 if times is None else times.notna().to_numpy()
        )
        has_started = np.maximum.accumulate(has_values | (allow_missing and not has_values.any()))
        has_not_ended = np.maximum.accumulate((has_values | is_step_if_empty)[::-1])[::-1]
        series = self._replace_rows(data, labels.where(has_started & has_not_ended))
        if times is not None:
            self.time_index.validate_order(times, series.series_labels)
        return series

    def extend(self, data: pd.DataFrame) -> TimeSeriesData:
        """Return a copy with the later rows `data` appended. A new label starts a new series."""
        appended = self._replace_rows(data, self.time_index.get_series_labels(data))
        labels = pd.concat([self.series_labels, appended.series_labels], ignore_index=True)
        time_index = self.time_index
        old_times, new_times = time_index.get_times(self.data), time_index.get_times(appended.data)
        if (
            old_times is None
            or new_times is None
            or (old_times.dtype.kind in "iuf") != (new_times.dtype.kind in "iuf")
        ):
            # The new rows have no times, or their index was reset, so the order cannot be checked.
            time_index = replace(time_index, time=None)
        else:
            try:
                time_index.validate_order(pd.concat([old_times, new_times]), labels)
            except ValueError as error:
                raise ValueError(f"New rows must come after those already seen. {error}") from None
        if len(data) and self.data.index.dtype.kind == data.index.dtype.kind == "i":
            self._validate_integer_index(appended.data)
        sources = {
            source: np.append(values, appended.sources[source])
            for source, values in self.sources.items()
        }
        return replace(
            self,
            time_index=time_index,
            data=pd.concat([self.data, appended.data]),
            series_labels=labels,
            sources=sources,
        )

    def compute_lagged_columns(self) -> dict[str, Floats]:
        """Return the values (row,) of each lagged expression, keyed by its label."""
        if not self.lagged:
            return {}
        columns = {term.label: np.full(len(self.series_labels), np.nan) for term in self.lagged}
        for rows in self.series_labels.groupby(self.series_labels).indices.values():
            for term in self.lagged:
                source_values = self.sources[term.source][rows]
                columns[term.label][rows] = term.transform.evaluate_series(source_values)
        return columns

    def compute_step_mask(self) -> Bools:
        """Return a mask (row,) of the time steps.

        It excludes the presample rows at the start of each series, which only supply lagged values.
        """
        max_lag = max((term.transform.lag for term in self.lagged), default=0)
        return (self.series_labels.groupby(self.series_labels).cumcount() >= max_lag).to_numpy()

    def get_started_series(self) -> list[Any]:
        """Return the labels of the series that have at least one time step."""
        return list(self.series_labels[self.compute_step_mask()].unique())

    def evaluate_source(self, term: LaggedExpression, data: Any) -> Floats:
        """Evaluate the unlagged source of `term` on `data`, with NaN where an input is missing."""
        return self._variables[term.source].evaluate_or_nan(data)

    def _replace_rows(self, data: pd.DataFrame, series_labels: pd.Series) -> TimeSeriesData:
        sources = {
            source: variable.evaluate_or_nan(data) for source, variable in self._variables.items()
        }
        selected = data[[name for name in self.data.columns if name in data]].copy()
        return replace(self, data=selected, series_labels=series_labels, sources=sources)

    def _validate_integer_index(self, new_rows: pd.DataFrame) -> None:
        """Raise if the index of `new_rows` shows that they skip rows or repeat existing ones."""
        old_rows = self.data[self.series_labels.notna().to_numpy()]
        is_consecutive = self.time_index.series is None and (np.diff(old_rows.index) == 1).all()
        if is_consecutive and new_rows.index[0] > self.data.index[-1] + 1:
            raise ValueError(
                f"The series ends at row {old_rows.index[-1]}, but the new rows begin at "
                f"{new_rows.index[0]}. Include the rows in between, or pass them to `fit.extend` "
                "first. If there are none, reset the index."
            )
        is_repeated = new_rows.index.isin(old_rows.index)
        if not (is_repeated.any() and old_rows.index.is_unique):
            return
        overlap = new_rows[is_repeated]
        # An index that starts at 0 may have been reset, and then a few rows can match by chance.
        is_conclusive = new_rows.index[0] != 0 or (
            len(overlap) >= _MIN_DUPLICATE_ROW_COUNT and overlap.nunique().max() > 1
        )
        if (
            is_conclusive
            and overlap.shape[1]
            and overlap.equals(old_rows.loc[overlap.index, overlap.columns])
        ):
            raise ValueError(
                f"The model has already seen {format_rows(new_rows.index, is_repeated)}. Pass only "
                "later rows, whose lags are taken from the stored series, or omit the data to use "
                "the training rows."
            )


def _fit_source(source: Expression, data: pd.DataFrame, coding: ResponseCoding) -> Variable:
    """Fit the argument of a lag transform to the rows where its inputs are not missing."""
    complete_rows = select_columns(data, source.columns).dropna()
    if complete_rows.empty:
        raise ValueError(f"{source.label} cannot be lagged, because all its values are missing.")
    variable = CodedResponse.encode(Variable.fit(source, complete_rows), complete_rows, coding)
    if not variable.is_numeric_column:
        raise ValueError(
            f"Only one column of numbers can be lagged, and {source.label} is a factor or has "
            "several columns. Convert it, or add the lagged column to the data."
        )
    return variable
