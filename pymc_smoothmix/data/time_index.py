"""Assign rows to series, and check that each series is in chronological order."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from pymc_smoothmix.data.frames import normalize_column, validate_complete
from pymc_smoothmix.messages import format_rows, format_values

_ISO_DATE = r"\d{4}-\d\d(?:-\d\d.*)?"


@dataclass(frozen=True)
class TimeIndexSpec:
    """The names of the columns or index levels that identify each row's series and time.

    Each row is one time step, whatever the spacing of the times.
    """

    series: str | None = None
    time: str | None = None

    @classmethod
    def from_arguments(cls, series: str | None, time: str | None) -> Self | None:
        """Return the specification, or None if both arguments are None."""
        return None if series is None and time is None else cls(series, time)

    def resolve_time(self, data: pd.DataFrame) -> Self:
        """Check that `time` exists in `data`, or infer it if it is None.

        The candidates are the index levels that hold dates, else the columns that hold dates, else
        a named numeric index. `time` stays None unless there is exactly one candidate.
        """
        if self.time is not None:
            _get_column_or_level(data, self.time, "time")
            return self
        levels = _get_index_levels(data)
        candidates = [name for name, level in levels.items() if _holds_dates(level)]
        candidates = candidates or [name for name, column in data.items() if _holds_dates(column)]
        if not candidates and data.index.name is not None and data.index.dtype.kind in "iuf":
            candidates = list(levels)
        candidates = [name for name in candidates if name != self.series]
        return type(self)(self.series, candidates[0]) if len(candidates) == 1 else self

    def get_series_labels(self, data: pd.DataFrame) -> pd.Series:
        """Return each row's series label, with a positional index.

        An empty row between two rows of one series belongs to that series.
        """
        if self.series is None:
            return pd.Series(np.zeros(len(data)))
        labels = normalize_column(_get_column_or_level(data, self.series, "series")).astype(object)
        is_empty = data.isna().all(axis="columns").to_numpy()
        validate_complete(
            labels[~is_empty].to_frame(self.series), "Every row needs a series label."
        )
        labels = labels.reset_index(drop=True)
        return labels.ffill().where(labels.ffill() == labels.bfill())

    def select_series(self, data: pd.DataFrame, label: Any) -> pd.DataFrame:
        """Return the rows of the series `label`, and check their order.

        If `data` has no series labels, all rows are selected.
        """
        if self.series is not None and _has_column_or_level(data, self.series):
            data = data[(self.get_series_labels(data) == label).to_numpy()]
        if (times := self.get_times(data)) is not None:
            self.validate_order(times, pd.Series(np.zeros(len(data))))
        return data

    def get_times(self, data: pd.DataFrame) -> pd.Series | None:
        """Return each row's time, with the index of `data`, or None if `data` has no times."""
        if self.time is None or not _has_column_or_level(data, self.time):
            return None
        times = _get_column_or_level(data, self.time, "time")
        if _holds_dates(times) and times.dtype.kind in "OU" and times.dtype.name[:6] != "period":
            times = pd.to_datetime(times, format="ISO8601", utc=True).dt.tz_localize(None)
        if times.dtype.kind not in "iufmM" and not isinstance(times.dtype, pd.PeriodDtype):
            raise ValueError(
                f"The time {self.time!r} holds {format_values(times.iloc[:3])}, which have no "
                "known order. Convert it to numbers, or to dates with pandas.to_datetime."
            )
        return times

    def validate_order(self, times: pd.Series, series_labels: pd.Series) -> None:
        """Raise unless the non-missing `times` increase strictly within each series."""
        has_time = times.notna().to_numpy()
        times = times[has_time]
        previous_times = times.groupby(series_labels[has_time].to_numpy()).shift()
        if (is_invalid := (times <= previous_times).fillna(False).to_numpy(bool)).any():
            raise ValueError(
                f"The time {self.time!r} repeats or decreases in "
                f"{format_rows(times.index, is_invalid)}. Sort the rows by it, oldest first. If "
                "the data hold several series, pass their column as `series=`; if another column "
                "holds the time, pass it as `time=`."
            )


def _get_index_levels(data: pd.DataFrame) -> dict[Any, pd.Series]:
    index = data.index
    return {
        "index" if name is None else str(name): pd.Series(index.get_level_values(level), index)
        for level, name in enumerate(index.names)
    }


def _has_column_or_level(data: pd.DataFrame, name: str) -> bool:
    return name in data or name in _get_index_levels(data)


def _get_column_or_level(data: pd.DataFrame, name: str, argument: str) -> pd.Series:
    if name in data:
        return data[name]
    if name not in (levels := _get_index_levels(data)):
        raise ValueError(
            f"The {argument} {name!r} is neither a column of the data nor a level of its index. "
            f"The available columns are: {format_values(data.columns, 50)}."
        )
    return levels[name]


def _holds_dates(values: pd.Series) -> bool:
    """Return whether `values` are datetimes, periods or ISO 8601 strings."""
    if values.dtype.kind == "M" or isinstance(values.dtype, pd.PeriodDtype):
        return True
    if values.dtype.kind not in "OU" or not len(observed := values.dropna()):
        return False
    # Testing the first value alone rejects most text columns without a full scan.
    samples = (observed.iloc[:1], observed)
    return all(sample.astype(str).str.fullmatch(_ISO_DATE).all() for sample in samples)
