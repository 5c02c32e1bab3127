"""Generalized Poisson draws, as the total progeny of a Poisson branching process."""

import numpy as np

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.kernels.jit.decorators import jit_cached, jitable

MAX_POISSON_RATE = 1e18
"""Caps the draws, to prevent integer overflow. Only vague priors reach it."""


@jitable
def draw_total_progeny(rng: np.random.Generator, mu: float, phi: float) -> int:
    """Draw one generalized Poisson variate with mean `mu` and dispersion `phi`."""
    initial_rate = 1 / (1 / mu + phi) if mu > 0 else 0.0
    total = generation_size = rng.poisson(min(initial_rate, MAX_POISSON_RATE))
    while generation_size > 0 and total < MAX_POISSON_RATE:
        generation_size = rng.poisson(phi * initial_rate * generation_size)
        total += generation_size
    return total


@jit_cached
def draw_generalized_poisson(rng: np.random.Generator, mu: Floats, phi: Floats) -> Ints:
    """Draw one variate for each element of `mu` and `phi`, which are vectors of equal length."""
    draws = np.empty(len(mu), dtype=np.int64)
    for index in range(len(mu)):
        draws[index] = draw_total_progeny(rng, mu[index], phi[index])
    return draws
