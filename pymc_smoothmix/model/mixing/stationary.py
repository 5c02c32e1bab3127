"""The stationary distribution of a Markov chain."""

from types import ModuleType
from typing import Any

import numpy as np

from pymc_smoothmix.kernels.hmm.filtering import compute_stationary_distributions


def compute_stationary_distribution(transition: Any, state_count: int, xp: ModuleType = np) -> Any:
    """Return π (…, state), which solves (I − P + 11′)′π = 1 for P = `transition`."""
    if xp is not np:
        return xp.linalg.solve((np.eye(state_count) + 1 - transition).mT, np.ones(state_count))
    # That system is singular in floating point if two states are nearly absorbing.
    matrices = np.array(transition, dtype=float, order="C").reshape(-1, state_count, state_count)
    return compute_stationary_distributions(matrices).reshape(transition.shape[:-1])
