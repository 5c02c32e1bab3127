"""A branch-free standard normal CDF that is accurate far into the tails, and truncated draws."""

import math
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev
from scipy.special import erfcx

from pymc_smoothmix.kernels.jit.decorators import jit_force_inline, jitable
from pymc_smoothmix.kernels.special.elementary import evaluate_polynomial, exp

_TAIL_MAP_CENTER = 5.0
_INVERSE_SQRT_2PI = 1 / math.sqrt(2 * math.pi)


def _compute_interpolation_target(t: Any) -> Any:
    """Return (z + c)·Φ(−z)·e^(z²/2), which is nearly a polynomial in t = (z − c)/(z + c)."""
    z = _TAIL_MAP_CENTER * (1 + t) / (1 - t)
    return (z + _TAIL_MAP_CENTER) * erfcx(z / math.sqrt(2)) / 2


_TAIL_SERIES = tuple(
    map(float, chebyshev.cheb2poly(chebyshev.chebinterpolate(_compute_interpolation_target, 19)))
)


@jit_force_inline
def _compute_scaled_tail(x: float) -> float:
    """Return Φ(−|x|)·e^(x²/2)."""
    inverse = 1.0 / (abs(x) + _TAIL_MAP_CENTER)
    return inverse * evaluate_polynomial((abs(x) - _TAIL_MAP_CENTER) * inverse, _TAIL_SERIES)


@jit_force_inline
def compute_cdf_factors(x: float) -> tuple[float, float, float]:
    """Return `factor` and `exponent` with Φ(x) = factor·e^exponent, and the ratio φ(x)/Φ(x).

    The last is the inverse Mills ratio. The factorisation avoids underflow in the lower tail.
    """
    tail, exponent = _compute_scaled_tail(x), -0.5 * x * x
    gaussian = exp(exponent)
    factor = tail if x < 0.0 else 1.0 - tail * gaussian
    return (
        factor,
        exponent if x < 0.0 else 0.0,
        _INVERSE_SQRT_2PI * (1.0 if x < 0.0 else gaussian) / factor,
    )


@jit_force_inline
def normal_cdf(x: float) -> float:
    tail = _compute_scaled_tail(x) * exp(-0.5 * x * x)
    return tail if x < 0.0 else 1.0 - tail


@jitable
def draw_truncated_normal(rng: np.random.Generator, upper: float) -> float:
    """Draw x ~ N(0, 1) given x ≤ `upper`, by rejection.

    In the lower tail the envelope is the shifted exponential of Robert (1995).
    """
    if not upper < -0.3:
        draw = rng.standard_normal()
        while draw > upper:
            draw = rng.standard_normal()
        return draw
    rate = 0.5 * (math.sqrt(upper * upper + 4.0) - upper)
    while True:
        magnitude = rng.standard_exponential() / rate - upper
        if not rng.standard_exponential() < 0.5 * (magnitude - rate) ** 2:
            return -magnitude
