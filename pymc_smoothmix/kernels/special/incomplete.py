"""Branch-free regularised incomplete beta and gamma functions.

Both evaluate a fixed number of terms of a continued fraction (DLMF 8.17.22), so that loops over
them vectorise. The result is NaN where those terms leave a relative error above about 1e-10.
"""

import numpy as np

from pymc_smoothmix.kernels.jit.decorators import jit_force_inline
from pymc_smoothmix.kernels.special.elementary import exp, gammaln, log, log1p

type _Convergents = tuple[float, float, float, float]
"""The numerator and denominator of the previous convergent, then those of the current one."""

type _FractionArguments = tuple[float, float, float, bool]

_TOLERANCE = 1e-12
_MAX_SHAPE = 2e3  # Above this, the log-gamma terms lose too many digits to cancellation.
_MIN_FRACTION = 1e-4  # Below this, the terms of the continued fraction lose too many digits.
_UPPER_GAMMA_MARGIN = 4.0  # For x > a + margin, the upper gamma's fraction converges faster.


@jit_force_inline
def _advance_eight_terms(
    convergents: _Convergents, first_index: int, arguments: _FractionArguments
) -> _Convergents:
    (p0, q0, p1, q1), (a, x, bx, is_upper) = convergents, arguments
    for m in range(first_index, first_index + 4):
        center = a + 2.0 * m
        inverse = 1.0 / ((center - 1.0) * center * (center + 1.0))
        even = m * (bx - m * x) * (center + 1.0) * inverse
        odd = -(a + m) * ((a + m) * x + bx) * (center - 1.0) * inverse
        even, odd = (m * (1.0 / bx), (m + 1.0 - a) * (1.0 / bx)) if is_upper else (even, odd)
        p0, q0 = p1 + even * p0, q1 + even * q0
        p1, q1 = p0 + odd * p1, q0 + odd * q1
    return p0, q0, p1, q1


@jit_force_inline
def _evaluate_continued_fraction(a: float, x: float, bx: float, is_upper: bool) -> float:
    """Return the continued fraction 1 + d₁/(1 + d₂/(1 + …)) of I_x(a, b), or NaN if inaccurate.

    The fraction of the lower incomplete gamma function is its limit for x → 0 at fixed z = b·x. If
    `is_upper`, the terms are those of the upper incomplete gamma function: (1 − a)/z, 1/z,
    (2 − a)/z, 2/z, … (DLMF 8.9.2).
    """
    first_term = (1.0 - a) / bx if is_upper else -(a * x + bx) / (a + 1.0)
    convergents, arguments = (1.0, 1.0, 1.0 + first_term, 1.0), (a, x, bx, is_upper)
    # Unrolled in the source, because the compiler unrolls only short loops and vectorises only
    # innermost ones.
    convergents = _advance_eight_terms(
        _advance_eight_terms(convergents, 1, arguments), 5, arguments
    )
    convergents = _advance_eight_terms(
        _advance_eight_terms(convergents, 9, arguments), 13, arguments
    )
    p0, q0, p1, q1 = _advance_eight_terms(
        _advance_eight_terms(convergents, 17, arguments), 21, arguments
    )
    value = p1 / q1
    has_converged = abs(p0 * q1 - p1 * q0) < _TOLERANCE * abs(p1 * q0)
    return value if has_converged & (value > _MIN_FRACTION) else np.nan


@jit_force_inline
def betainc(a: float, b: float, x: float) -> float:
    """Return the regularised incomplete beta function I_x(a, b), or NaN if inaccurate."""
    log_prefactor = gammaln(a + b) - gammaln(a) - gammaln(b) + a * log(x) + b * log1p(-x)
    is_lower_tail = x * (a + b + 2.0) < a + 1.0
    tail_a, tail_b, tail_x = (a, b, x) if is_lower_tail else (b, a, 1.0 - x)
    tail = exp(log_prefactor) / (
        tail_a * _evaluate_continued_fraction(tail_a, tail_x, tail_b * tail_x, False)
    )
    is_accurate = (a + b < _MAX_SHAPE) & (min(a, b, x) > 1e-300) & (is_lower_tail | (tail < 0.99))
    return (tail if is_lower_tail else 1.0 - tail) if is_accurate else np.nan


@jit_force_inline
def gammainc(a: float, x: float) -> float:
    """Return the regularised lower incomplete gamma function P(a, x), or NaN if inaccurate."""
    is_upper = x > a + _UPPER_GAMMA_MARGIN
    prefactor = exp(a * log(x) - x - gammaln(a + 1.0)) * (a / x if is_upper else 1.0)
    tail = prefactor / _evaluate_continued_fraction(a, 0.0, x, is_upper)
    return (1.0 - tail if is_upper else tail) if (a < _MAX_SHAPE) & (x > 1e-300) else np.nan
