"""Operations on tiles: blocks of data rows that are small enough to stay in the CPU cache.

A tile is an array (field, TILE_SIZE). Each field holds one quantity for every data row, and the
first `count` rows are in use. A family kernel reads its linear predictors, followed by its row
data, from the fields that start at FIRST_INPUT, and writes its results to the preceding fields.
"""

import math
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.kernels.jit.decorators import jit_no_alloc, jit_reduction
from pymc_smoothmix.kernels.special.elementary import exp_unchecked, log

# A multiple of every SIMD width, but not a power of two, which would cause cache conflicts between
# fields.
TILE_SIZE = 160

VALUE = 0  # ℓ, the log density
SCORE = 1  # ∂ℓ/∂η
OBSERVED_INFORMATION = 2  # −∂²ℓ/∂η²
EXPECTED_INFORMATION = 3  # E[−∂²ℓ/∂η²], the expectation over y
FIRST_INPUT = 12  # The gradient kernel writes one score per parameter, starting at SCORE.

FAMILY_KERNEL_SIGNATURE = types.void(types.CPointer(types.float64), types.int64)


@intrinsic
def call_family_kernel(_: Any, address: Any, tile: Any, count: Any) -> Any:
    """Call the family kernel at `address` on the first `count` rows of `tile`.

    The indirect call lets one cached compilation of the caller serve every family.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = context.make_array(signature.args[1])(context, builder, args[1]).data
        function = ir.FunctionType(ir.VoidType(), [pointer.type, args[2].type])
        builder.call(builder.inttoptr(args[0], function.as_pointer()), [pointer, args[2]])

    return types.void(types.int64, types.float64[:, ::1], types.int64), generate


@jit_no_alloc
def copy(source: Floats, out: Floats, count: int) -> None:
    for i in range(count):
        out[i] = source[i]


@jit_no_alloc
def fill(value: float, out: Floats, count: int) -> None:
    for i in range(count):
        out[i] = value


@jit_no_alloc
def add_scaled(factor: float, source: Floats, out: Floats, count: int) -> None:
    """Add factor·source to `out`."""
    if factor != 0.0:
        for i in range(count):
            out[i] += factor * source[i]


@jit_no_alloc
def add_product(factor: float, left: Floats, right: Floats, out: Floats, count: int) -> None:
    """Add the elementwise product factor·left·right to `out`."""
    for i in range(count):
        out[i] += factor * left[i] * right[i]


@jit_no_alloc
def multiply(left: Floats, right: Floats, out: Floats, count: int) -> None:
    for i in range(count):
        out[i] = left[i] * right[i]


@jit_no_alloc
def scale(factors: Floats, out: Floats, count: int) -> None:
    """Multiply `out` elementwise by `factors`."""
    for i in range(count):
        out[i] *= factors[i]


@jit_no_alloc
def gather(source: Floats, rows: Ints, out: Floats) -> None:
    """Copy `source[rows]` to `out`. `rows` must be non-empty and strictly increasing."""
    count = len(rows)
    if rows[count - 1] - rows[0] == count - 1:
        copy(source[rows[0] :], out, count)
    else:
        for i in range(count):
            out[i] = source[rows[i]]


@jit_reduction
def dot(left: Floats, right: Floats, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += left[i] * right[i]
    return total


@jit_reduction
def add_dot_products(design: Floats, start: int, vector: Floats, out: Floats, count: int) -> None:
    """Add design[:, start:]·vector to `out`, processing three design columns per pass."""
    unrolled_stop = len(out) - len(out) % 3
    for c in range(0, unrolled_stop, 3):
        x0, x1, x2 = design[c, start:], design[c + 1, start:], design[c + 2, start:]
        s0 = s1 = s2 = 0.0
        for i in range(count):
            s0 += x0[i] * vector[i]
            s1 += x1[i] * vector[i]
            s2 += x2[i] * vector[i]
        out[c] += s0
        out[c + 1] += s1
        out[c + 2] += s2
    for c in range(unrolled_stop, len(out)):
        out[c] += dot(design[c, start:], vector, count)


@jit_no_alloc
def add_linear_combination(
    coefficients: Floats, design: Floats, start: int, out: Floats, count: int
) -> None:
    """Add coefficients·design[:, start:] to `out`, six non-zero coefficients per pass."""
    c0 = c1 = c2 = c3 = c4 = pending_count = 0
    for c in range(min(len(coefficients), len(design))):
        if coefficients[c] == 0.0:
            continue
        if pending_count < 5:
            c0, c1, c2, c3, c4, pending_count = c, c0, c1, c2, c3, pending_count + 1
            continue
        b0, b1, b2 = coefficients[c0], coefficients[c1], coefficients[c2]
        b3, b4, b5 = coefficients[c3], coefficients[c4], coefficients[c]
        x0, x1, x2 = design[c0, start:], design[c1, start:], design[c2, start:]
        x3, x4, x5 = design[c3, start:], design[c4, start:], design[c, start:]
        for i in range(count):
            total = out[i] + b0 * x0[i] + b1 * x1[i] + b2 * x2[i]
            out[i] = total + b3 * x3[i] + b4 * x4[i] + b5 * x5[i]
        pending_count = 0
    for _ in range(pending_count):
        add_scaled(coefficients[c0], design[c0, start:], out, count)
        c0, c1, c2, c3 = c1, c2, c3, c4


@jit_no_alloc
def _compute_row_maxima(terms: Floats, out: Floats, count: int) -> None:
    copy(terms[0], out, count)
    for k in range(1, len(terms)):
        term = terms[k]
        for i in range(count):
            # Adding zero prevents the compiler from emitting a masked store, which is five times
            # slower.
            out[i] = (term[i] if term[i] > out[i] else out[i]) + 0.0


@jit_no_alloc
def softmax(terms: Floats, maximum: Floats, max_probability: Floats, count: int) -> None:
    """Overwrite the log weights `terms` (term, row) with probabilities that sum to 1 in each row.

    `maximum` receives each row's largest log weight and `max_probability` its probability, so the
    log normaliser is maximum − log(max_probability).
    """
    # The exponentials have separate loops, in which the CPU pipelines more rows.
    if len(terms) == 2:
        first, second = terms[0], terms[1]
        for i in range(count):
            max_probability[i] = exp_unchecked(-abs(second[i] - first[i]))
        for i in range(count):
            a, b, ratio = first[i], second[i], max_probability[i]
            probability = max_probability[i] = 1.0 / (1.0 + ratio)
            maximum[i] = b if b > a else a
            first[i] = ratio * probability if b > a else probability
            second[i] = probability if b > a else ratio * probability
        return
    _compute_row_maxima(terms, maximum, count)
    fill(0.0, max_probability, count)
    for k in range(len(terms)):
        term = terms[k]
        for i in range(count):
            term[i] = exp_unchecked(term[i] - maximum[i])
        add_scaled(1.0, term, max_probability, count)
    for i in range(count):
        max_probability[i] = 1.0 / max_probability[i]
    for k in range(len(terms)):
        scale(max_probability, terms[k], count)


@jit_no_alloc
def exponentiate_relative_to_max(terms: Floats, out: Floats, start: int, count: int) -> float:
    """Write exp(terms − row maximum) to `out[:, start:]`, and return the sum of the maxima.

    `terms` is (term + 1, row); its last field is scratch space.
    """
    maximum = terms[-1]
    _compute_row_maxima(terms[:-1], maximum, count)
    for k in range(len(terms) - 1):
        term, result = terms[k], out[k, start:]
        for i in range(count):
            result[i] = exp_unchecked(term[i] - maximum[i])
    return _sum_values(maximum, count)


@jit_reduction
def _sum_values(values: Floats, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += values[i]
    return total


@jit_no_alloc
def log_sum_exp(terms: Floats, out: Floats, scratch: Floats, count: int) -> None:
    """Apply `softmax` to `terms` in place, and write each row's log normaliser to `out`."""
    softmax(terms, out, scratch, count)
    for i in range(count):
        # If every term is −inf, the probability is NaN and the result must remain −inf.
        out[i] -= 0.0 if out[i] < -1e308 else log(scratch[i])


@jit_reduction
def sum_log_sum_exp(terms: Floats, weight: Floats, scratch: Floats, count: int) -> float:
    """Apply `softmax` to `terms` in place, and return the weighted sum of the log normalisers.

    `scratch` must have two fields.
    """
    maximum, max_probability = scratch[0], scratch[1]
    softmax(terms, maximum, max_probability, count)
    product, weight_deviation = 1.0, 0.0
    for i in range(count):
        # Each factor is at least 1/51, and 51^−TILE_SIZE does not underflow.
        product *= max_probability[i]
        weight_deviation += abs(weight[i] - 1.0)
    if weight_deviation == 0.0:
        return dot(maximum, weight, count) - math.log(product)
    _subtract_log(max_probability, maximum, count)
    return dot(maximum, weight, count)


@jit_no_alloc
def _subtract_log(values: Floats, out: Floats, count: int) -> None:
    """Subtract log(values) from `out`.

    This is separate from its `jit_reduction` caller, because reassociation would cancel the
    rounding operations in `log`.
    """
    for i in range(count):
        out[i] -= log(values[i])


@jit_reduction
def add_gram(left: Floats, right: Floats, out: Floats, lower_only: bool, count: int) -> None:
    """Add left·right′ to `out`, for tiles (field, row).

    If `lower_only`, entries above the diagonal may be skipped. Eight sums are accumulated together,
    so that each loaded value is used several times.
    """
    last_a, last_b = len(left) - 1, len(right) - 1
    for a0 in range(0, last_a + 1, 2):
        a1 = min(a0 + 1, last_a)
        for b0 in range(0, (a1 if lower_only else last_b) + 1, 4):
            b1, b2, b3 = min(b0 + 1, last_b), min(b0 + 2, last_b), min(b0 + 3, last_b)
            s00 = s01 = s02 = s03 = s10 = s11 = s12 = s13 = 0.0
            for i in range(count):
                s00 += left[a0, i] * right[b0, i]
                s01 += left[a0, i] * right[b1, i]
                s02 += left[a0, i] * right[b2, i]
                s03 += left[a0, i] * right[b3, i]
                s10 += left[a1, i] * right[b0, i]
                s11 += left[a1, i] * right[b1, i]
                s12 += left[a1, i] * right[b2, i]
                s13 += left[a1, i] * right[b3, i]
            sums = ((s00, s01, s02, s03), (s10, s11, s12, s13))
            for a in range(a1 - a0 + 1):
                for b in range(b3 - b0 + 1):
                    out[a0 + a, b0 + b] += sums[a][b]
