"""Set operations on arrays of coefficient indices."""

import numpy as np

from pymc_smoothmix.array_types import Bools, Ints
from pymc_smoothmix.kernels.jit.decorators import jitable


@jitable
def build_mask(indices: Ints, coefficient_count: int) -> Bools:
    """Return a mask (coefficient,) that is True at `indices`."""
    mask = np.zeros(coefficient_count, np.bool_)
    for index in indices:
        mask[index] = True
    return mask


@jitable
def filter_by_membership(
    indices: Ints, others: Ints, coefficient_count: int, keep_members: bool | np.bool_
) -> Ints:
    """Return the `indices` that are in `others` if `keep_members`, otherwise those that are not."""
    is_member = build_mask(others, coefficient_count)
    selected, count = np.empty(len(indices), dtype=np.int64), 0
    for index in indices:
        if is_member[index] == keep_members:
            selected[count] = index
            count += 1
    return selected[:count]
