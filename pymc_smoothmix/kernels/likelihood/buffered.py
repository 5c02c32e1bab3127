"""A log-likelihood behind a function pointer, whose argument and gradient lie in shared buffers."""

from typing import NamedTuple

import numpy as np

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.kernels.jit.decorators import jitable
from pymc_smoothmix.kernels.jit.native import BoundFunction, Pointer, call_native, native
from pymc_smoothmix.kernels.likelihood.joint import JointLikelihood, evaluate_joint_likelihood
from pymc_smoothmix.kernels.linalg.tiles import copy


class BufferedLikelihood(NamedTuple):
    """`function(count)` returns the log-likelihood at `value`, up to a constant.

    It writes the `gradient` for the coefficients in `requested[:count]`, and zero for the others.
    """

    function: BoundFunction
    value: Floats  # (coefficient,)
    gradient: Floats  # (coefficient,)
    requested: Ints  # (coefficient,)


@jitable
def evaluate_likelihood(
    likelihood: BufferedLikelihood, value: Floats, requested: Ints
) -> tuple[float, Floats]:
    """Return the log-likelihood at `value`, and its gradient for the `requested` coefficients."""
    copy(value, likelihood.value, len(value))
    for index in range(len(requested)):
        likelihood.requested[index] = requested[index]
    return call_native(likelihood.function, len(requested)), likelihood.gradient.copy()


@native
def compute_mixture_likelihood(
    pointer: Pointer[tuple[JointLikelihood, Floats, Floats, Ints]], requested_count: int
) -> float:
    likelihood, value, gradient, requested = pointer[0]
    total, result = evaluate_joint_likelihood(likelihood, value, requested[:requested_count])
    copy(result, gradient, len(gradient))
    return total


def bind_likelihood(likelihood: JointLikelihood) -> BufferedLikelihood:
    count = len(likelihood.coefficient_indices)
    buffers = np.zeros(count), np.zeros(count), np.arange(count)
    return BufferedLikelihood(compute_mixture_likelihood.bind((likelihood, *buffers)), *buffers)
