"""What `smx.fit` needs from a way of running chains."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import xarray as xr

from pymc_smoothmix.inference.samplers.state import Values


class Run(NamedTuple):
    idata: xr.DataTree
    is_interrupted: bool


class ExtensionPlan(NamedTuple):
    """How to extend a run. Each chain continues from its own last draw, and stays independent."""

    last_values: Sequence[Values]  # by chain
    earlier_draws: Values  # (draw, …) of all chains, from which to search for modes
    rng: np.random.Generator
    needs_warm_up: bool  # False if the chains agree, and only lack effective draws
    ess: float  # of the draws so far, for the progress bar


class Backend(Protocol):
    """Both methods raise KeyboardInterrupt if an interrupt left no draws, or inside a job."""

    def sample(self, draw_count: int, random_seed: Any) -> Run: ...

    def extend(self, draw_count: int, plan: ExtensionPlan) -> Run: ...


def select_longest_chains(draw_counts: np.ndarray) -> tuple[np.ndarray, int]:
    """Return the chains and the common length that keep the most draws, as PyMC chooses them."""
    length = max(draw_counts, key=lambda count: count * (draw_counts >= count).sum())
    return np.flatnonzero(draw_counts >= length), int(length)
