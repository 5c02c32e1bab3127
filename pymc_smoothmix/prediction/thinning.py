"""Deterministic thinning of draws or rows."""

import numpy as np

from pymc_smoothmix.array_types import Floats, Ints

MAX_THINNED_DRAWS = 1000


def select_evenly_spaced(count: int, max_count: int = MAX_THINNED_DRAWS) -> Ints:
    """Return at most `max_count` evenly spaced indices from `range(count)`, in increasing order."""
    return np.unique(np.linspace(0, count - 1, max_count).astype(np.int64))


def resample_by_weight(weights: Floats, lengths: Ints) -> Ints:
    """Return indices into concatenated sets of draws of these `lengths`, in shares of `weights`."""
    counts = np.round(weights / (weights / lengths).max()).astype(int)
    sets = zip(lengths.cumsum() - lengths, lengths, counts, strict=True)
    return np.concatenate([start + select_evenly_spaced(n, count) for start, n, count in sets])
