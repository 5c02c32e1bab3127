"""The units that LOO and cross-validation hold out: the groups of a panel, or single rows."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.data.model_data import ModelData
from pymc_smoothmix.data.observation_data import ObservationData


class HoldoutUnits(NamedTuple):
    """The holdout unit of each training row."""

    indices: Ints  # (row,)
    labels: pd.Index  # (row,)
    weights: Floats  # (row,): the number of observations that the unit represents


def get_holdout_units(data: ModelData) -> HoldoutUnits:
    """Return the holdout units of a model's training data."""
    observation_data = data.get_observation_data()
    indices = get_unit_indices(observation_data, len(data.y))
    if observation_data.group_index is None:
        return HoldoutUnits(indices, data.frame.index, data.weight)
    labels = data.observation_spec.evaluate_groups(data.frame)
    return HoldoutUnits(indices, labels, np.ones(len(indices)))


def get_unit_indices(observation_data: ObservationData, row_count: int) -> Ints:
    """Return the index (row,) of each row's group, or of the row itself if there are no groups."""
    if observation_data.group_index is None:
        return np.arange(row_count)
    return observation_data.group_index.astype(np.int64)


def find_first_rows(unit_indices: Ints) -> Ints:
    """Return the first row (unit,) of each unit, in increasing order of the unit index."""
    return np.unique(unit_indices, return_index=True)[1]
