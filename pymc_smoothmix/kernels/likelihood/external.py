"""Likelihoods with the further factors and constraints of a user's model.

A Python callback evaluates the factors on the flat vector of all coefficients. If some coefficients
are fixed, an affine map first imposes their values, and the mixture ignores the ones it replaces.
"""

from typing import NamedTuple

import numpy as np

from pymc_smoothmix.array_types import Bools, Floats, Ints
from pymc_smoothmix.kernels.jit.decorators import jitable
from pymc_smoothmix.kernels.jit.native import BoundFunction, Pointer, call_native, native
from pymc_smoothmix.kernels.likelihood.buffered import BufferedLikelihood, evaluate_likelihood
from pymc_smoothmix.kernels.linalg.tiles import add_scaled, call_family_kernel, copy, dot

# Rows of `ExternalFactor.buffer`.
ARGUMENT, GRADIENT, LOG_DENSITY = 0, 1, 2


class ExternalFactor(NamedTuple):
    address: int  # of the callback, which has a family kernel's signature; 0 if there is none
    buffer: Floats  # (3, coefficient)


class Constraints(NamedTuple):
    """The map β + directions′·(values − readouts·β)."""

    readouts: Floats  # (constraint, coefficient)
    directions: Floats  # (constraint, coefficient)
    values: Floats  # (constraint,)


class CoupledLikelihood(NamedTuple):
    mixture: BufferedLikelihood
    factor: ExternalFactor
    constraints: Constraints
    value: Floats  # (coefficient,): the input
    gradient: Floats  # (coefficient,): the output


@jitable
def apply_constraints(constraints: Constraints, value: Floats) -> Floats:
    result, size = value.copy(), len(value)
    for index, readout in enumerate(constraints.readouts):
        difference = constraints.values[index] - dot(readout, value, size)
        add_scaled(difference, constraints.directions[index], result, size)
    return result


@native
def compute_coupled_likelihood(pointer: Pointer[CoupledLikelihood], _: int) -> float:
    """A function of a `BufferedLikelihood`, which always computes the whole gradient."""
    mixture, factor, constraints, value, output = pointer[0]
    constrained, size = apply_constraints(constraints, value), len(value)
    total, gradient = evaluate_likelihood(mixture, constrained, np.arange(size))
    if factor.address:
        copy(constrained, factor.buffer[ARGUMENT], size)
        call_family_kernel(factor.address, factor.buffer, size)
        total += factor.buffer[LOG_DENSITY, 0]
        add_scaled(1.0, factor.buffer[GRADIENT], gradient, size)
    copy(gradient, output, size)
    for index, direction in enumerate(constraints.directions):
        add_scaled(-dot(direction, gradient, size), constraints.readouts[index], output, size)
    return total


class CoupledRows(NamedTuple):
    function: BoundFunction  # `evaluate_rows`
    factor: ExternalFactor
    value: Floats  # the chain's coefficient array, flattened
    flat_index: Ints  # (coefficient,): into `value`
    indicator_index: Ints  # (coefficient,)
    included: Bools  # (indicator,)
    change: Floats  # `RowBuffers.change`, flattened
    to_sets: Floats  # (coefficient, element of `change`)


@native
def evaluate_coupled_rows(pointer: Pointer[CoupledRows], outputs: int) -> float:
    """Add the factors to the total of `evaluate_rows`. Its derivatives omit them."""
    function, factor, value, flat_index, indicator_index, included, change, to_sets = pointer[0]
    for a, index in enumerate(flat_index):
        current = value[index] if included[indicator_index[a]] else 0.0
        factor.buffer[ARGUMENT, a] = current + dot(to_sets[a], change, len(change))
    call_family_kernel(factor.address, factor.buffer, len(flat_index))
    return factor.buffer[LOG_DENSITY, 0] + call_native(function, outputs)
