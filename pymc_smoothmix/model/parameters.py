"""The likelihood's parameters, which are functions of the model's free variables."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.data.observation_data import GroupKey
from pymc_smoothmix.kernels.predictive.group_effects import add_level_effects


class GroupValues(NamedTuple):
    """The effects of a group-level term in each component: `loadings` @ `standardized`."""

    loadings: Any  # (…, component or 1, effect, set × effect)
    # (…, set × effect, level). In a `Fit`, one further level represents all new levels.
    standardized: Any


class Parameters(NamedTuple):
    """Coefficients and mixing probabilities, numeric or symbolic, with any leading axes."""

    coefficients: list[Any]  # for each predictor: (…, component, 1 + column)
    transition: Any  # (…, state, next state); None without a Markov chain
    weight: Any  # (…, state, component in the state); None under a gate or for one per state
    initial: Any = None  # (…, state); None unless the initial distribution is a free variable
    groups: Mapping[GroupKey, GroupValues] = {}


def add_group_effects(values: GroupValues, level_matrix: Floats, out: Floats) -> None:
    """Add z′u to `out` (component, row, draw), for `values` with a leading axis of draws.

    It copies `values.standardized` unless the draws are contiguous in memory.
    """
    loadings = np.broadcast_to(
        values.loadings, (out.shape[2], len(out), *values.loadings.shape[2:])
    )
    add_level_effects(
        np.moveaxis(loadings, 0, -1).copy(),
        np.require(np.moveaxis(values.standardized, 0, -1), requirements=["C", "W"]),
        level_matrix.copy(),
        out,
    )
