"""Draws from a gamma distribution that is truncated above."""

import math

import numpy as np

from pymc_smoothmix.kernels.jit.decorators import jit_cached, jitable


@jitable
def draw_truncated_gamma(rng: np.random.Generator, shape: float, upper: float) -> float:
    """Draw x ~ Ga(shape, 1) given x ≤ `upper`, by rejection with bounded expected cost.

    If `upper` lies in the lower tail, u = log(upper/x) has a log-concave, decreasing density, and
    the tangent to its logarithm at 0 gives an exponential envelope.
    """
    if upper >= shape - 0.5 * math.sqrt(shape) and upper >= 0.5 * shape:
        while True:
            value = rng.standard_gamma(shape)
            if value <= upper:
                return value
    while math.isfinite(shape - upper):
        log_ratio = rng.standard_exponential() / (shape - upper)
        if rng.standard_exponential() >= upper * (math.expm1(-log_ratio) + log_ratio):
            return upper * math.exp(-log_ratio)
    return np.nan


@jit_cached
def draw_truncated_gammas(
    rng: np.random.Generator, shape: np.ndarray, upper: np.ndarray, draw_count: int
) -> np.ndarray:
    """Return draws (draw, variable) for each `shape` and `upper` (variable,)."""
    values = np.empty((draw_count, len(shape)))
    for draw in range(draw_count):
        for index in range(len(shape)):
            values[draw, index] = draw_truncated_gamma(rng, shape[index], upper[index])
    return values
