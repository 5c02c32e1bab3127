"""Representative values at which a report holds the inputs that it does not vary."""

from typing import Any

import numpy as np
import pandas as pd

from pymc_smoothmix.data.frames import is_numeric
from pymc_smoothmix.data.observation_data import ObservationData
from pymc_smoothmix.model.priors.intercept_centers import compute_typical_offset
from pymc_smoothmix.model.spec import ModelSpec


def get_typical_value(column: pd.Series) -> Any:
    """Return the lower median of a numeric column, or the most frequent value of any other."""
    if is_numeric(column) and column.dtype != bool:
        return column.quantile(0.5, "lower")
    return column.mode()[0]


def build_typical_observation(spec: ModelSpec) -> ObservationData:
    """Return one row with the typical offset and the rounded mean of any trials."""
    observations = spec.data.get_observation_data()
    return ObservationData(
        np.array([compute_typical_offset(spec.family, spec.data.weight, observations)]),
        tuple(np.array([values.mean().round()]) for values in observations.family_data),
    )
