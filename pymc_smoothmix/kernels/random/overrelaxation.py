"""Overrelaxation (Adler, 1981) for a variable whose conditional distribution is gamma.

When the allocations hold most of the information, successive Gibbs draws are close together and the
chain behaves as a random walk. A proposal on the opposite side of the conditional mean nearly
doubles the distance moved in an iteration.
"""

import math

import numpy as np

from pymc_smoothmix.kernels.jit.decorators import jitable
from pymc_smoothmix.kernels.random.discrete import accept_proposal

_CORRELATION = -0.9
_INDEPENDENT_DRAW_PROBABILITY = 0.05
_MIN_SHAPE = 1.5


@jitable
def overrelax_gamma(rng: np.random.Generator, value: float, shape: float) -> float:
    """Return the result of a move from `value` that is reversible with respect to Ga(shape, 1).

    The cube root of a gamma variable is nearly normal. The proposal overrelaxes that normal
    approximation, and a Metropolis–Hastings test corrects its error.
    """
    if shape < _MIN_SHAPE or rng.random() < _INDEPENDENT_DRAW_PROBABILITY:
        return rng.standard_gamma(shape)
    shape_root = shape ** (1 / 3)
    mean, sd = shape_root * (1 - 1 / (9 * shape)), shape_root / math.sqrt(9 * shape)
    current_root = value ** (1 / 3)
    current_z = (current_root - mean) / sd
    proposed_z = _CORRELATION * current_z + math.sqrt(1 - _CORRELATION**2) * rng.standard_normal()
    proposed_root = mean + sd * proposed_z
    if not proposed_root > 0.0:
        return value
    log_ratio = (3 * shape - 1) * math.log(proposed_root / current_root) - (
        proposed_root**3 - value
    )
    log_ratio += (proposed_z * proposed_z - current_z * current_z) / 2
    return proposed_root**3 if accept_proposal(rng, log_ratio) else value
