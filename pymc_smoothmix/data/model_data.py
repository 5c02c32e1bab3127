"""A model's validated training data, and the preparation of new rows to match it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.data.coded_response import CodedResponse
from pymc_smoothmix.data.formulas.design_matrix import Design
from pymc_smoothmix.data.formulas.expressions import Expression, LaggedExpression
from pymc_smoothmix.data.formulas.parsing import get_term_columns
from pymc_smoothmix.data.formulas.variables import Variable
from pymc_smoothmix.data.frames import (
    cast_like,
    describe_column,
    select_columns,
    to_frame,
    validate_complete,
)
from pymc_smoothmix.data.observation_data import (
    ROW_POSITION_COLUMN,
    TENSOR_OFFSET,
    ObservationData,
    ObservationSpec,
)
from pymc_smoothmix.data.row_selection import find_complete_steps
from pymc_smoothmix.data.time_series import SequenceIndex, TimeSeriesData

STEP_MARKER_COLUMN = "_step"
"""A constant column, never a covariate, that preserves the empty time steps of a saved series."""


@dataclass(frozen=True, eq=False)
class ModelData:
    """The validated training rows, with the fitted transforms that apply to new rows.

    Attributes
    ----------
    response
        The left-hand side of the formula as written, or the unquoted name of its column.
    frame
        A normalised copy of the training rows, with the input's column names and index. It holds
        the lagged columns and every column that the formulas mention, so the same formulas can be
        applied to any subset of its rows.
    row_indices : (row,)
        The position of each training row in the input data.
    input_row_count
        The number of rows in the input data.
    designs
        The design of each predictor. Predictors with the same terms share one object.
    y : (row,)
        The response values, all finite.
    covariates
        The columns required for prediction: those of the terms, lagged ones included, and those of
        the offset, the exposure and the trials.
    observation_spec
        The sources of offsets, trials, bounds, weights and groups, and the group-level terms.
    weight : (row,)
        The frequency weights, all at least 1, or the survey weights, whose mean is 1.
    time_series
        All input rows if the data are a time series, else None.
    unused_columns
        The other input columns of the training rows, by which results can be grouped.
    """

    response: str
    frame: pd.DataFrame = field(repr=False)
    row_indices: Ints
    input_row_count: int
    designs: dict[str, Design]
    y: Floats
    covariates: tuple[str, ...]
    observation_spec: ObservationSpec
    weight: Floats
    time_series: TimeSeriesData | None
    _response: Variable = field(repr=False)
    unused_columns: pd.DataFrame = field(repr=False)

    @property
    def observation_count(self) -> float:
        """The sum of the frequency weights."""
        return float(self.frequency.sum())

    @property
    def frequency(self) -> Floats:
        """The number of times (row,) that each row was observed."""
        return np.ones(len(self.weight)) if self.observation_spec.is_survey else self.weight

    @property
    def response_labels(self) -> pd.Index | None:
        """The level that each code 0, 1, … of y represents, if the response is text."""
        return self._response.labels if isinstance(self._response, CodedResponse) else None

    @property
    def response_expression(self) -> Expression:
        return self._response.expression

    @property
    def response_columns(self) -> tuple[str, ...]:
        """The columns that the response expression uses."""
        return self.response_expression.columns

    @property
    def response_only_columns(self) -> list[str]:
        """The response columns that no term and no observation-level argument uses."""
        other_columns = {*self.covariates, *self.observation_spec.source_columns}
        return [name for name in self.response_columns if name not in other_columns]

    @property
    def has_lagged_response(self) -> bool:
        """Whether earlier values of the response are covariates."""
        lagged = self.time_series.lagged if self.time_series else ()
        return any(map(self.depends_on_response, lagged))

    def depends_on_response(self, term: LaggedExpression) -> bool:
        """Return whether `term` uses a response column that is not also a covariate."""
        endogenous_columns = set(self.response_columns).difference(self.covariates)
        return not endogenous_columns.isdisjoint(term.source.columns)

    def compute_source_from_response(self, term: LaggedExpression, y: Floats) -> Floats:
        """Evaluate the unlagged source of `term` (row,) from the response values `y` alone."""
        response = self.response_expression
        if term.source == response:
            return y
        if not response.is_column or set(term.source.columns) != set(response.columns):
            raise ValueError(
                f"{term.label} cannot be simulated from the response {response.label} alone. "
                "Make the response a column of the data, and lag that column."
            )
        assert self.time_series
        values = self._response.decode(y) if isinstance(self._response, CodedResponse) else y
        return self.time_series.evaluate_source(term, pd.DataFrame({response.columns[0]: values}))

    def declare_tensor_offsets(self, predictors: Sequence[str]) -> Self:
        """Return a copy in which these predictors have a tensor offset at the training rows."""
        keys = tuple((name, TENSOR_OFFSET) for name in predictors)
        observation_spec = replace(self.observation_spec, offset_keys=keys)
        return replace(self, frame=number_rows(self.frame), observation_spec=observation_spec)

    def get_training_columns(self, names: Sequence[str]) -> pd.DataFrame:
        """Return the training rows, with those of the columns `names` that no formula uses."""
        names = [name for name in names if name not in self.frame]
        if missing_names := [name for name in names if name not in self.unused_columns]:
            raise ValueError(
                f"The training rows lack the columns {missing_names}. A saved fit keeps only the "
                "columns that its formulas use."
            )
        columns = select_columns(self.unused_columns, names)
        return self.frame.assign(**{name: columns[name].array for name in names})

    def get_observation_data(self) -> ObservationData:
        """Return the observation-level data of the training rows."""
        matrices = self.observation_spec.build_matrices(self.frame)
        return self.observation_spec.split_matrices(matrices)[1]

    def build_sequence_index(self) -> SequenceIndex:
        """Map the training rows to their time steps."""
        assert self.time_series
        is_step = self.time_series.compute_step_mask()
        is_observed = np.isin(np.flatnonzero(is_step), self.row_indices)
        return SequenceIndex.from_labels(self.time_series.series_labels[is_step], is_observed)

    def prepare_frame(self, data: Any) -> pd.DataFrame:
        """Validate new rows, and cast their covariates to the training dtypes.

        The response, the grouping factors and observation-level arguments are kept if present.
        """
        data = self.observation_spec.fill_response(to_frame(data), self.response)
        frame = self._cast_to_training_dtypes(data, self.covariates)
        for name in [*self.response_columns, *self.observation_spec.source_columns]:
            if name in data and name not in frame:
                frame[name] = select_columns(data, [name])[name].array
        return frame

    def prepare_columns(self, data: Any, design: Design) -> pd.DataFrame:
        """Do the same for only the columns that `design` reads."""
        names = tuple(sorted(get_term_columns(design.formula_terms)))
        return self._cast_to_training_dtypes(to_frame(data), names)

    def prepare_series(self, data: Any, drop_missing: bool) -> tuple[pd.DataFrame, SequenceIndex]:
        """Prepare `data` as new series with no earlier rows, and map its rows to time steps."""
        assert self.time_series
        data = to_frame(data)
        has_response = self._has_response(data)
        series = self.time_series.restart(data, allow_missing=drop_missing or not has_response)
        data, is_step = data.assign(**series.compute_lagged_columns()), series.compute_step_mask()
        names = self.covariates + (self.response_columns if has_response else ())
        used = select_columns(data, names)
        is_complete = find_complete_steps(used, is_step, drop_missing=drop_missing)
        frame = self.prepare_frame(data[is_complete])
        return frame, SequenceIndex.from_labels(series.series_labels[is_step], is_complete[is_step])

    def evaluate_response(self, frame: pd.DataFrame) -> Floats | None:
        """Return the response (row,) of a prepared frame; None if it is absent or all missing."""
        if not self._has_response(frame):
            return None
        if isinstance(self._response, CodedResponse):  # It accepts codes as well as labels.
            columns = _select_complete_columns(frame, self.response_columns)
        else:
            columns = self._cast_to_training_dtypes(frame, self.response_columns)
        return np.array(self._response.evaluate(columns), dtype=np.float64)

    def evaluate_response_or_nan(self, data: pd.DataFrame) -> Floats:
        """Return the response (row,), with NaN where it is missing."""
        return self._response.evaluate_or_nan(data)

    def describe(self) -> str:
        """Describe each used column and each observation-level argument on one line."""
        names = dict.fromkeys(self.response_columns + self.covariates)
        width = max(map(len, names))
        lines = [f"{name:<{width}}  {describe_column(self.frame[name])}" for name in names]
        if isinstance(self._response, CodedResponse):
            codes = [f"{code} for {label!r}" for code, label in enumerate(self._response.labels)]
            lines[0] += f", coded as {', '.join(codes[:0:-1])} and {codes[0]}"
        lines += [
            f"{re.sub('_(lower|upper)', r', \1', argument)}: "
            f"{self.observation_spec.format_source(argument)}"
            for argument in self.observation_spec.sources
        ]
        return "\n".join(lines)

    def _has_response(self, frame: pd.DataFrame) -> bool:
        return all(name in frame and frame[name].notna().any() for name in self.response_columns)

    def _cast_to_training_dtypes(self, data: pd.DataFrame, names: tuple[str, ...]) -> pd.DataFrame:
        frame = _select_complete_columns(data, names)
        columns = {name: cast_like(frame[name], self.frame[name]).array for name in names}
        return pd.DataFrame(columns, index=frame.index)


def number_rows(frame: pd.DataFrame) -> pd.DataFrame:
    """Return `frame` with each row's position, for tensor offsets that have a value for each."""
    return frame.assign(**{ROW_POSITION_COLUMN: np.arange(len(frame), dtype=float)})


def _select_complete_columns(data: pd.DataFrame, names: tuple[str, ...]) -> pd.DataFrame:
    frame = select_columns(data, names)
    validate_complete(frame, "Impute them, or remove these rows.")
    return frame
