"""Cholesky factorisation of small matrices, for which LAPACK's call overhead would dominate."""

import math
from typing import NamedTuple

import numpy as np

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.kernels.jit.decorators import jit_no_alloc, jit_reduction, jitable
from pymc_smoothmix.kernels.linalg.tiles import copy, dot


@jit_reduction
def _partial_dot(matrix: Floats, a: int, b: int, first_column: int) -> float:
    """Return the dot product of rows `a` and `b` over the columns `first_column:b`."""
    total = 0.0
    # Unsigned indices avoid the check for negative-index wraparound.
    for c in range(np.uint64(first_column), np.uint64(b)):
        total += matrix[a, c] * matrix[b, c]
    return total


@jitable
def factorize(matrix: Floats, index: Ints) -> tuple[Floats, float]:
    """Return the lower Cholesky factor L of the submatrix at `index`, and log|L|.

    log|L| is not finite unless the submatrix is positive definite. The upper triangle of L is
    uninitialised. Leading zeros of a row are skipped, so a block-diagonal matrix costs only as much
    as its blocks.
    """
    factor = np.empty((len(index), len(index)))
    log_det, diagonal_product = 0.0, 1.0
    for a in range(len(index)):
        first_column = 0
        while first_column < a and matrix[index[a], index[first_column]] == 0.0:
            factor[a, first_column] = 0.0
            first_column += 1
        for b in range(first_column, a):
            remainder = matrix[index[a], index[b]] - _partial_dot(factor, a, b, first_column)
            factor[a, b] = remainder / factor[b, b]
        factor[a, a] = math.sqrt(
            matrix[index[a], index[a]] - _partial_dot(factor, a, a, first_column)
        )
        diagonal_product *= factor[a, a]
        if not 1e-100 < diagonal_product < 1e100:
            log_det, diagonal_product = log_det + math.log(diagonal_product), 1.0
    return factor, log_det + math.log(diagonal_product)


class CholeskyCache(NamedTuple):
    """The most recently factorised matrix and its factor, in the top left of full-size arrays."""

    matrix: Floats
    factor: Floats
    size_and_log_det: Floats  # (2,): the size of the cached matrix, and log|L|


def create_cholesky_cache(size: int) -> CholeskyCache:
    return CholeskyCache(np.zeros((size, size)), np.zeros((size, size)), np.zeros(2))


@jitable
def factorize_cached(cache: CholeskyCache, matrix: Floats, index: Ints) -> tuple[Floats, float]:
    """Return the result of `factorize`, reusing the cached factor if the submatrix is unchanged.

    The returned factor is the cache's own array, and is valid until the next call.
    """
    is_cached = cache.size_and_log_det[0] == len(index)
    for a in range(len(index)):
        row, cached_row = matrix[index[a]], cache.matrix[a]
        for b in range(a + 1):
            is_cached &= cached_row[b] == row[index[b]]
            cached_row[b] = row[index[b]]
    if not is_cached:
        factor, log_det = factorize(matrix, index)
        cache.size_and_log_det[0], cache.size_and_log_det[1] = len(index), log_det
        for a in range(len(index)):
            copy(factor[a], cache.factor[a], a + 1)
    return cache.factor, cache.size_and_log_det[1]


@jit_no_alloc
def solve_lower(factor: Floats, vector: Floats) -> None:
    """Overwrite `vector` with L⁻¹·vector, where L is the lower triangle of `factor`."""
    for a in range(len(vector)):
        vector[a] = (vector[a] - dot(factor[a], vector, a)) / factor[a, a]


@jit_no_alloc
def solve_upper(factor: Floats, vector: Floats) -> None:
    """Overwrite `vector` with L′⁻¹·vector, where L is the lower triangle of `factor`."""
    for a in range(len(vector) - 1, -1, -1):
        vector[a] /= factor[a, a]
        solved, row = vector[a], factor[a]
        for b in range(a):
            vector[b] -= row[b] * solved
