"""Discrete random choices that the moves share."""

import numpy as np

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.kernels.jit.decorators import jit_force_inline, jitable


@jitable
def accept_proposal(rng: np.random.Generator, log_ratio: float) -> bool:
    """Return True with probability min(1, exp `log_ratio`), or False if it is NaN."""
    return -rng.standard_exponential() < log_ratio


@jit_force_inline
def select_category(level: float, weights: Floats) -> int:
    """Invert the cumulative `weights` (category,) at `level`, uniform between 0 and their sum."""
    category = 0
    for index in range(len(weights) - 1):
        level -= weights[index]
        category += level >= 0.0
    return category
