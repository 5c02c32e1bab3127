"""Detection of a continuous component that has collapsed onto tied responses.

The density of m equal values grows as 1/σ^m, which outweighs any normal prior on log σ. Such a
component describes how y was recorded, and its likelihood is not comparable with any other.
"""

import numpy as np

from pymc_smoothmix.array_types import Bools, Floats
from pymc_smoothmix.data.observation_data import ObservationData
from pymc_smoothmix.families.spec import FamilySpec

MIN_TIE_COUNT = 4
_MIN_COLLAPSED_FRACTION = 0.9  # of a component's total responsibility


def has_density(family: FamilySpec, y: Floats, observation_data: ObservationData) -> Bools:
    """Return whether each y (row,) contributes a density, and not a probability, which is ≤ 1."""
    is_continuous = ~np.isin(y, family.support.atoms) & (not family.support.is_discrete)
    if bounds := observation_data.bounds:
        is_continuous &= (y > bounds.censored_lower) & (y < bounds.censored_upper)
    return is_continuous


def find_collapsed_value(
    family: FamilySpec, y: Floats, observation_data: ObservationData, responsibilities: Floats
) -> float | None:
    """Return a value of y that has nearly all of a component's `responsibilities`, or None.

    `y` is (row,) and `responsibilities` is (component, row).
    """
    is_continuous = has_density(family, y, observation_data)
    if not is_continuous.any() or len(responsibilities) == 1:
        return None
    if observation_data.weight is not None:
        responsibilities = responsibilities * observation_data.weight
    values, value_indices = np.unique(y[is_continuous], return_inverse=True)
    for responsibility in responsibilities[:, is_continuous]:
        totals = np.bincount(value_indices, responsibility)
        if totals.max() > _MIN_COLLAPSED_FRACTION * max(responsibility.sum(), MIN_TIE_COUNT):
            return float(values[totals.argmax()])
    return None
