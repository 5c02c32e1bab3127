"""The covariates of each forecast step: the user's future values, and lags along each path."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.data.frames import select_columns, to_frame, validate_complete
from pymc_smoothmix.data.model_data import ModelData
from pymc_smoothmix.messages import format_values
from pymc_smoothmix.prediction.forecast_state import ForecastState

_MAX_LAG_RATIO = 1e30  # of a simulated lag to the largest training |y|


@dataclass(frozen=True, eq=False)
class ForecastInputs:
    """The data from which the rows of one series' future steps are built."""

    model_data: ModelData
    future: pd.DataFrame
    observed_sources: list[Floats]  # for each lagged term, its source's values in this series

    @classmethod
    def from_future(cls, state: ForecastState, label: Any, future: Any, step_count: int) -> Self:
        """Validate that `future` has all that `step_count` steps of the series `label` require."""
        model_data, time_series = state.mixture.spec.data, state.time_series
        lag_labels = {term.label for term in time_series.lagged}
        required_rows = {
            name: step_count for name in model_data.covariates if name not in lag_labels
        }
        for term in time_series.lagged:
            row_count = step_count - term.transform.lag
            if row_count > 0 and not model_data.depends_on_response(term):
                for name in term.source.columns:
                    required_rows[name] = max(row_count, required_rows.get(name, 0))
        if future is None:
            future = pd.DataFrame()
        else:
            future = time_series.time_index.select_series(to_frame(future), label)
        for design in model_data.observation_spec.group_designs.values():
            required_rows |= dict.fromkeys(design.formula.factors, step_count)
        if (series_column := time_series.time_index.series) in required_rows:
            future = future if len(future.columns) else pd.DataFrame(index=range(step_count))
            future = future.assign(**{str(series_column): label})
        if missing := [
            name
            for name, row_count in required_rows.items()
            if name not in future or len(future) < row_count
        ]:
            raise ValueError(
                f"A forecast with steps={step_count} requires future values of "
                f"{format_values(missing, 20)}: pass `future` with "
                f"{max(required_rows[name] for name in missing)} rows, one for each step. "
                f"`future` has {len(future)} rows and the columns {list(future.columns)}."
            )
        for name, row_count in required_rows.items():
            values = select_columns(future.iloc[:row_count], [name])
            validate_complete(values, "A forecast requires these values in `future`.")
        in_series = (time_series.series_labels == label).to_numpy()
        sources = [time_series.sources[term.source][in_series] for term in time_series.lagged]
        return cls(model_data, future, sources)

    def build_next_rows(self, y: Floats) -> pd.DataFrame:
        """Return the covariates of the step after the simulated `y` (step, path).

        There is one row for each path, or a single row if no term depends on y.
        """
        step, lagged = len(y), self._compute_lagged_terms(y)
        if invalid := [name for name, values in lagged.items() if not np.isfinite(values).all()]:
            raise ValueError(
                f"{format_values(invalid)} is not finite at horizon {step + 1}: the series ends in "
                "a missing value, or some simulated paths diverge. Lower `steps`, or use lagged "
                "terms that grow more slowly."
            )
        row_count = max(map(len, lagged.values()), default=1)
        if unlagged := [name for name in self.model_data.covariates if name not in lagged]:
            frame = self.future[unlagged].iloc[[step] * row_count]
        else:
            frame = pd.DataFrame(index=range(row_count))
        columns = {name: np.broadcast_to(values, row_count) for name, values in lagged.items()}
        return self.model_data.prepare_frame(frame.assign(**columns))

    def _compute_lagged_terms(self, y: Floats) -> dict[str, Floats]:
        """Return the value (path or 1,) of each lagged term at the step after `y` (step, path)."""
        model_data, time_series = self.model_data, self.model_data.time_series
        assert time_series
        step, path_count = y.shape
        # A divergent path remains an outlier, but an overflow would make the whole forecast fail.
        limit = _MAX_LAG_RATIO * np.abs(model_data.y).max()
        y, lagged = y.astype(float).clip(-limit, limit), {}
        for term, observed in zip(time_series.lagged, self.observed_sources, strict=True):
            if model_data.depends_on_response(term):
                source = model_data.compute_source_from_response(term, y.ravel())
                source = source.reshape(step, path_count).T
            else:
                source = np.zeros((1, step))  # The term never reads the steps that stay 0.
                required_rows = self.future.iloc[: max(step + 1 - term.transform.lag, 0)]
                values = time_series.evaluate_source(term, required_rows)
                source[0, : len(values)] = values
            lagged[term.label] = term.transform.evaluate_next(observed, source)
        return lagged
