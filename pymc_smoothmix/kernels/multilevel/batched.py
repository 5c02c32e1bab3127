"""Linear algebra on one small vector or matrix for each level. Levels are the last axis."""

import math

import numpy as np

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.kernels.jit.decorators import jit_no_alloc, jitable
from pymc_smoothmix.kernels.linalg.tiles import add_product, add_scaled, dot, fill
from pymc_smoothmix.kernels.special.elementary import log


@jit_no_alloc
def multiply_levels(matrix: Floats, vectors: Floats, out: Floats, transpose: bool) -> None:
    """Set `out` (a, level) to one `matrix`, or its transpose, times `vectors` (b, level)."""
    for a in range(len(out)):
        fill(0.0, out[a], out.shape[1])
        for b in range(len(vectors)):
            entry = matrix[b, a] if transpose else matrix[a, b]
            add_scaled(entry, vectors[b], out[a], out.shape[1])


@jitable
def factorize_levels(factor: Floats, curvature: Floats) -> Floats:
    """Return the lower Cholesky factors (a, b, level) of I + Λ′HΛ.

    Λ is the lower triangular `factor`, and H is `curvature` (a, b, level).
    """
    size, _, level_count = curvature.shape
    result = np.zeros((size, size, level_count))
    for a in range(size):
        fill(1.0, result[a, a], level_count)
        for b in range(a + 1):
            entry = result[a, b]
            for c in range(a, size):
                for e in range(b, size if factor[c, a] != 0.0 else 0):
                    add_scaled(factor[c, a] * factor[e, b], curvature[c, e], entry, level_count)
            for c in range(b):
                add_product(-1.0, result[a, c], result[b, c], entry, level_count)
            if b < a:
                _divide(entry, result[b, b])
        diagonal = result[a, a]
        for level in range(level_count):
            diagonal[level] = math.sqrt(diagonal[level])
    return result


@jit_no_alloc
def _divide(values: Floats, divisors: Floats) -> None:
    for level in range(len(values)):
        values[level] /= divisors[level]


@jit_no_alloc
def solve_lower_levels(cholesky: Floats, vectors: Floats) -> None:
    """Overwrite `vectors` (a, level) with L⁻¹·vectors."""
    for a in range(len(vectors)):
        for b in range(a):
            add_product(-1.0, cholesky[a, b], vectors[b], vectors[a], vectors.shape[1])
        _divide(vectors[a], cholesky[a, a])


@jit_no_alloc
def solve_upper_levels(cholesky: Floats, vectors: Floats) -> None:
    """Overwrite `vectors` (a, level) with L′⁻¹·vectors."""
    for a in range(len(vectors) - 1, -1, -1):
        for b in range(a + 1, len(vectors)):
            add_product(-1.0, cholesky[b, a], vectors[b], vectors[a], vectors.shape[1])
        _divide(vectors[a], cholesky[a, a])


@jit_no_alloc
def add_upper_product(factor: float, cholesky: Floats, vectors: Floats, out: Floats) -> None:
    """Add factor·L′·vectors to `out` (a, level)."""
    for a in range(len(vectors)):
        for b in range(a, len(vectors)):
            add_product(factor, cholesky[b, a], vectors[b], out[a], out.shape[1])


@jit_no_alloc
def add_log_determinants(factor: float, cholesky: Floats, out: Floats) -> None:
    """Add factor·log|L| to `out` (level,)."""
    for a in range(len(cholesky)):
        diagonal = cholesky[a, a]
        for level in range(len(out)):
            out[level] += factor * log(diagonal[level])


@jit_no_alloc
def add_levels(factor: float, vectors: Floats, out: Floats) -> None:
    """Add factor·vectors to `out` (a, level)."""
    for a in range(len(out)):
        add_scaled(factor, vectors[a], out[a], out.shape[1])


@jit_no_alloc
def copy_levels(vectors: Floats, out: Floats) -> None:
    for a in range(len(out)):
        for level in range(out.shape[1]):
            out[a, level] = vectors[a, level]


@jit_no_alloc
def dot_levels(left: Floats, right: Floats) -> float:
    """Return the sum over the levels of the dot products of two arrays (a, level)."""
    total = 0.0
    for a in range(len(left)):
        total += dot(left[a], right[a], left.shape[1])
    return total
