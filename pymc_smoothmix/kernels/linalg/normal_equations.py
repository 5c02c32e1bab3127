"""Accumulation of X′WX and X′u for a weighted regression, one tile of rows at a time."""

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.kernels.jit.decorators import jit_no_alloc
from pymc_smoothmix.kernels.linalg.tiles import add_gram, copy, dot, multiply


@jit_no_alloc
def add_normal_equations(
    x: Floats,
    start: int,
    weight: Floats,
    weighted_response: Floats,
    scratch: Floats,
    gram: Floats,
    linear_term: Floats,
    count: int,
) -> None:
    """Add one tile's contribution to X′WX in `gram` and to X′u in `linear_term`.

    The tile is `count` rows of `x` (column, row), from `start`. `weight` is the diagonal of W,
    `weighted_response` is u, and `scratch` is (2, column, row). Only the lower triangle of `gram`
    is valid afterwards.
    """
    for column in range(len(x)):
        copy(x[column, start:], scratch[0, column], count)
        multiply(scratch[0, column], weight, scratch[1, column], count)
        linear_term[column] += dot(scratch[0, column], weighted_response, count)
    add_gram(scratch[0], scratch[1], gram, True, count)


@jit_no_alloc
def symmetrize(matrix: Floats) -> None:
    """Copy the lower triangle of `matrix` to its upper triangle."""
    for a in range(len(matrix)):
        for b in range(a):
            matrix[b, a] = matrix[a, b]
