"""Special functions without branches or library calls, so that loops over them vectorise.

Each is accurate to a few units in the last place, except for the gamma functions, which require
positive arguments and have an absolute error near 1e-13.
"""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.polynomial import Chebyshev, Polynomial

from pymc_smoothmix.kernels.jit.decorators import jit_force_inline

_LOG2_HIGH = 0.6931471803691238  # The low bits are zero, so integer multiples are exact.
_LOG2_LOW = 1.9082149292705877e-10
_ROUNDING_SHIFT = 1.5 * 2.0**52  # Adding it leaves the nearest integer in the low bits.
_ROUNDING_SHIFT_BITS = np.float64(_ROUNDING_SHIFT).view(np.uint64)
_SQRT_HALF_BITS = np.float64(math.sqrt(0.5)).view(np.uint64)
_ONE_BITS = np.float64(1.0).view(np.uint64)
_MANTISSA_MASK = np.uint64(2**52 - 1)
_MANTISSA_WIDTH = np.uint64(52)

# Series of (e^x − 1 − x)/x² for |x| ≤ ½·log 2. Ten Chebyshev terms are as accurate as twelve Taylor
# terms.
_EXP_TAYLOR = Polynomial([1 / math.factorial(k) for k in range(2, 16)])
_EXP_CHEBYSHEV = _EXP_TAYLOR.convert((-0.35, 0.35), Chebyshev).truncate(10)
_EXP_SERIES = tuple(_EXP_CHEBYSHEV.convert(kind=Polynomial).coef.tolist())
_ATANH_SERIES = tuple(1 / (2 * k + 1) for k in range(1, 11))
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730)
_GAMMALN_SERIES = tuple(b / (2 * k * (2 * k - 1)) for k, b in enumerate(_BERNOULLI, 1))
_DIGAMMA_SERIES = tuple(b / (2 * k) for k, b in enumerate(_BERNOULLI, 1))

GAMMA_SHIFT = 8
"""The gamma functions add this to smaller arguments, so that their asymptotic series apply."""


@intrinsic
def _float_to_bits(_: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(types.uint64))

    return types.uint64(types.float64), generate


@intrinsic
def _bits_to_float(_: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(types.float64))

    return types.float64(types.uint64), generate


@jit_force_inline
def evaluate_polynomial(x: Any, coefficients: tuple[float, ...]) -> Any:
    """Return Σ_k coefficients[k]·x^k, for an even number of coefficients.

    Separate Horner recurrences for the even and the odd powers halve the latency.
    """
    square = x * x
    even, odd = coefficients[-2], coefficients[-1]
    for k in range(len(coefficients) - 4, -1, -2):
        even = even * square + coefficients[k]
        odd = odd * square + coefficients[k + 1]
    return even + odd * x


@jit_force_inline
def exp_unchecked(x: float) -> float:
    """Return e^x for x ≤ 709, without an overflow check. Results below e^−708 become zero."""
    rounded = x * (1 / math.log(2.0)) + _ROUNDING_SHIFT
    exponent = rounded - _ROUNDING_SHIFT
    remainder = (x - exponent * _LOG2_HIGH) - exponent * _LOG2_LOW
    series = (1.0 + remainder) + remainder * remainder * evaluate_polynomial(remainder, _EXP_SERIES)
    value = series * _bits_to_float((_float_to_bits(rounded) << _MANTISSA_WIDTH) + _ONE_BITS)
    return 0.0 if x < -708.0 else value


@jit_force_inline
def exp(x: float) -> float:
    value = exp_unchecked(x)
    return np.inf if x > 709.0 else value


@jit_force_inline
def expm1(x: float) -> float:
    series = x + x * x * evaluate_polynomial(x, _EXP_SERIES)
    return series if abs(x) < 0.34 else exp(x) - 1.0


@jit_force_inline
def _twice_atanh(x: float) -> float:
    """Return 2·atanh x = log((1 + x)/(1 − x)), for |x| ≤ 3 − 2√2."""
    square = x * x
    return 2.0 * x * (1.0 + square * evaluate_polynomial(square, _ATANH_SERIES))


@jit_force_inline
def log(x: float) -> float:
    """Return log x = e·log 2 + 2·atanh((m − 1)/(m + 1)), where x = m·2^e is not subnormal."""
    bits = _float_to_bits(x) + (_ONE_BITS - _SQRT_HALF_BITS)
    exponent = _bits_to_float((bits >> _MANTISSA_WIDTH) + _ROUNDING_SHIFT_BITS) - (
        _ROUNDING_SHIFT + 1023.0
    )
    mantissa = _bits_to_float((bits & _MANTISSA_MASK) + _SQRT_HALF_BITS)
    value = exponent * math.log(2.0) + _twice_atanh((mantissa - 1.0) / (mantissa + 1.0))
    value = value if x < np.inf else x
    value = -np.inf if x == 0.0 else value
    return np.nan if x < 0.0 else value


@jit_force_inline
def log1p(x: float) -> float:
    total = 1.0 + x
    rounding_correction = (x - (total - 1.0)) / total
    return log(total) + (rounding_correction if abs(rounding_correction) < 1.0 else 0.0)


@jit_force_inline
def log1mexp(x: float) -> float:
    """Return log(1 − e^x), for x ≤ 0."""
    value_near_zero = log(-expm1(x))
    return value_near_zero if x > -0.7 else log1p(-exp(x))


@jit_force_inline
def power(x: float, exponent: float) -> float:
    magnitude = exp(exponent * log(abs(x)))
    half_exponent = 0.5 * exponent
    sign = (
        1.0
        if half_exponent == np.floor(half_exponent)
        else -1.0
        if exponent == np.floor(exponent)
        else np.nan
    )
    return 1.0 if exponent == 0.0 else sign * magnitude if x < 0.0 else magnitude


@jit_force_inline
def softplus(x: float) -> float:
    """Return log(1 + e^x) = max(x, 0) + log(1 + e^−|x|).

    The argument of the last logarithm lies in [1, 2], so range reduction halves it at most once.
    """
    exponential = exp_unchecked(-abs(x))
    halved = 1.0 if exponential > math.sqrt(2.0) - 1.0 else 0.0
    log_term = halved * math.log(2.0) + _twice_atanh(
        (exponential - halved) / (exponential + 2.0 + halved)
    )
    return (x if x > 0.0 else 0.0) + log_term


@jit_force_inline
def sigmoid(x: float) -> float:
    """Return 1/(1 + e^−x), from the same exponential as `softplus` so that the two share it."""
    exponential = exp_unchecked(-abs(x))
    return (1.0 if x > 0.0 else exponential) / (1.0 + exponential)


@jit_force_inline
def stirling_remainder(x: Any) -> Any:
    """Return log Γ(x) − (x − ½)·log x + x − ½·log 2π, for x ≥ GAMMA_SHIFT; x may be symbolic."""
    inverse = 1.0 / x
    return inverse * evaluate_polynomial(inverse * inverse, _GAMMALN_SERIES)


@jit_force_inline
def _compute_shift_product(x: float) -> float:
    """Return Γ(x + GAMMA_SHIFT)/Γ(x) = x(x + 1)…(x + 7), pairing factors j and 7 − j."""
    pair = x * (x + 7.0)
    return (pair * (pair + 6.0)) * ((pair + 10.0) * (pair + 12.0))


@jit_force_inline
def gammaln(x: float) -> float:
    is_shifted = x < GAMMA_SHIFT
    z = x + GAMMA_SHIFT if is_shifted else x
    stirling = (z - 0.5) * log(z) - z + 0.5 * math.log(2 * math.pi) + stirling_remainder(z)
    return stirling - log(_compute_shift_product(x) if is_shifted else 1.0)


@jit_force_inline
def _compute_shift_sums(x: float) -> tuple[float, float]:
    """Return Σ 1/(x + j) and Σ 1/(x + j)² over j < GAMMA_SHIFT, pairing terms j and 7 − j."""
    pair = x * (x + 7.0)
    inverse_sum = inverse_square_sum = 0.0
    for offset in (0.0, 6.0, 10.0, 12.0):
        inverse = 1.0 / (pair + offset)
        inverse_sum += inverse
        inverse_square_sum += inverse * inverse
    pair_derivative = 2.0 * x + 7.0
    return (
        pair_derivative * inverse_sum,
        pair_derivative * pair_derivative * inverse_square_sum - 2.0 * inverse_sum,
    )


@jit_force_inline
def digamma(x: float) -> float:
    is_shifted = x < GAMMA_SHIFT
    z = x + GAMMA_SHIFT if is_shifted else x
    inverse = 1.0 / z
    square = inverse * inverse
    value = log(z) - 0.5 * inverse - square * evaluate_polynomial(square, _DIGAMMA_SERIES)
    correction = _compute_shift_sums(x)[0]
    return value - (correction if is_shifted else 0.0)


@jit_force_inline
def trigamma(x: float) -> float:
    is_shifted = x < GAMMA_SHIFT
    inverse = 1.0 / (x + GAMMA_SHIFT if is_shifted else x)
    square = inverse * inverse
    value = inverse + square * (0.5 + inverse * evaluate_polynomial(square, _BERNOULLI))
    correction = _compute_shift_sums(x)[1]
    return value + (correction if is_shifted else 0.0)
