"""The lags and filter state at the end of the observed series, from which predictions continue."""

from dataclasses import dataclass
from functools import cached_property, singledispatch
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

from pymc_smoothmix.array_types import Bools, Floats
from pymc_smoothmix.data.frames import select_columns, to_frame, validate_complete
from pymc_smoothmix.data.time_series import SequenceIndex, TimeSeriesData
from pymc_smoothmix.messages import format_values
from pymc_smoothmix.model.mixing.base import Mixing
from pymc_smoothmix.model.mixing.markov import MarkovMixing
from pymc_smoothmix.model.response import validate_support
from pymc_smoothmix.prediction.mixtures.markov import MarkovMixture
from pymc_smoothmix.prediction.mixtures.posterior import PosteriorMixture


class Continuation(NamedTuple):
    """The one-step-ahead predictions for new rows, and the state after them."""

    mixture: PosteriorMixture  # for each row, given the earlier rows
    row_index: pd.Index
    y: Floats  # (row,): NaN where it is missing
    series_labels: pd.Series  # (row,)
    forecast_state: ForecastState


@dataclass(frozen=True, eq=False)
class ForecastState:
    """The state of all series after the rows observed so far.

    Attributes
    ----------
    time_series
        All rows observed so far.
    mixture
        The mixture for the most recently added rows.
    series_labels
        The series that have a time step among those rows.
    previous
        The state before those rows; None if they are the training rows.
    """

    time_series: TimeSeriesData
    mixture: PosteriorMixture
    series_labels: list[Any]
    previous: ForecastState | None = None

    @cached_property
    def filtered_histories(self) -> dict[Any, Floats]:
        """The distribution (draw, history) at the last step of each series that has one."""
        earlier = self.previous.filtered_histories if self.previous else {}
        if not self.series_labels:
            return earlier
        latest = cast(MarkovMixture, self.mixture).filter_last_steps()
        return earlier | dict(zip(self.series_labels, latest, strict=True))

    def resolve_series_label(self, series: Any) -> Any:
        """Validate the user's `series` and return its label; None selects the only series."""
        labels = self.time_series.series_labels.dropna().unique().tolist()
        if series is None and len(labels) == 1:
            return labels[0]
        if self.time_series.time_index.series is None:
            raise ValueError(f"Got series={series!r}, but the model has one series. Omit `series`.")
        if series not in labels:
            raise ValueError(
                f"Got series={series!r}; `series` must be one of {format_values(labels, 20)}."
            )
        return series

    def advance(self, data: Any) -> Continuation:
        """Append the rows of `data`, continuing the lags and the filter.

        As in training, the first rows of a new series only initialise its lags, and under
        missing="drop" a row with a missing covariate is a time step without a prediction.
        """
        spec, data = self.mixture.spec, to_frame(data)
        model_data, start = spec.data, len(self.time_series.series_labels)
        time_series = self.time_series.extend(data)
        labels = time_series.series_labels.iloc[start:]
        is_step = time_series.compute_step_mask()[start:]
        drop_missing = spec.config.missing == "drop"
        _validate_lag_sources(time_series, data, drop_missing)
        lagged = time_series.compute_lagged_columns()
        data = data.assign(**{name: column[start:] for name, column in lagged.items()})
        is_used = is_step.copy()
        if drop_missing:
            covariates = select_columns(data, model_data.covariates)
            is_used &= covariates.notna().all(axis="columns").to_numpy()
        frame = model_data.prepare_frame(data[is_used])
        y = model_data.evaluate_response_or_nan(data[is_used])
        mixture = PosteriorMixture(spec, self.mixture.parameters, spec.build_matrices(frame))
        if series_labels := list(labels[is_step].unique()):
            mixture = _continue_filter(
                spec.mixing, self, mixture, y, frame.index, labels[is_step], is_used[is_step]
            )
        state = ForecastState(time_series, mixture, series_labels, self)
        return Continuation(mixture, frame.index, y, labels[is_used], state)


@singledispatch
def _continue_filter(
    mixing: Mixing,
    state: ForecastState,
    mixture: PosteriorMixture,
    y: Floats,
    row_index: pd.Index,
    step_labels: pd.Series,
    has_row: Bools,
) -> PosteriorMixture:
    """Condition the weights of `mixture` on all earlier y; independent allocations need nothing.

    `step_labels` (step,) is the series of each new time step, and `has_row` (step,) marks the steps
    that are rows of `mixture`.
    """
    return mixture


@_continue_filter.register
def _continue_markov_filter(
    mixing: MarkovMixing,
    state: ForecastState,
    mixture: PosteriorMixture,
    y: Floats,
    row_index: pd.Index,
    step_labels: pd.Series,
    has_row: Bools,
) -> PosteriorMixture:
    spec, is_observed = mixture.spec, ~np.isnan(y)
    validate_support(spec.family, spec.data.response, y[is_observed], row_index[is_observed])
    filtered = list(map(state.filtered_histories.get, step_labels.unique()))
    sequence_index = SequenceIndex.from_labels(step_labels, has_row)
    return MarkovMixture(mixture, y, sequence_index, filtered)


def _validate_lag_sources(
    time_series: TimeSeriesData, new_rows: pd.DataFrame, drop_missing: bool
) -> None:
    """Raise if a lagged term's source is missing in a new row other than a series' last `lag`."""
    start = len(time_series.series_labels) - len(new_rows)
    labels = time_series.series_labels.iloc[start:]
    remaining_steps = labels.groupby(labels).cumcount(ascending=False).to_numpy()
    for term in time_series.lagged:
        source = time_series.sources[term.source][start:]
        values = pd.DataFrame({term.source.label: source}, new_rows.index)
        if not drop_missing or values.isna().all(axis=None):
            validate_complete(
                values[remaining_steps >= term.transform.lag],
                f"{term.label} requires these values. To predict more than one step ahead, use "
                "`fit.forecast`.",
            )
