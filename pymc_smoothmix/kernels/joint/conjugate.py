"""A conjugate mixture of independent rows, reparameterised for the joint moves.

The joint moves hold the overall precision h fixed. Their coefficients are the offsets α, the common
coefficients β, each component's log σ, and the contrasts of the gate or of the log weights. They
need a normal prior, so a wider normal replaces the gamma and Dirichlet priors, and the log ratio of
the true prior to it is added to the log-likelihood.
"""

import math
from typing import NamedTuple

import numpy as np

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.kernels.chain import NO_CACHE
from pymc_smoothmix.kernels.conjugate.regression import COMPONENT_LEVEL, ConjugateRegression
from pymc_smoothmix.kernels.jit.decorators import jit_no_alloc, jitable
from pymc_smoothmix.kernels.jit.native import Pointer, call_native, native
from pymc_smoothmix.kernels.likelihood.buffered import BufferedLikelihood
from pymc_smoothmix.kernels.linalg.cholesky import factorize, solve_upper
from pymc_smoothmix.kernels.linalg.tiles import copy, dot
from pymc_smoothmix.kernels.selection.newton import SlabPrior

_MIN_LOG_WEIGHT = -700.0  # PyMC's simplex transform cannot represent a weight that underflows


class ConjugateCoordinates(NamedTuple):
    rng: np.random.Generator
    regression: ConjugateRegression
    weight: Floats  # (component,)
    concentration: Floats  # (component,): of the weights' prior
    sharing_matrix: Floats  # (component, contrast): orthonormal
    gate_contrasts: Floats  # flattened; empty under constant weights
    gate_precision_factor: Floats  # (1,): g
    value: Floats  # (coefficient,)
    slab: SlabPrior  # the normal prior
    unit_precision: Floats  # `slab.precision` at h = g = 1
    has_relative_offsets: bool  # whether the precision of α is proportional to h
    log_sigma_mean: float  # the mean of log σ at h = 1
    valid_cache: Ints  # (1,)


@jit_no_alloc
def _get_boundaries(model: ConjugateCoordinates) -> tuple[int, int, int]:
    """Return the first index of β, of log σ and of the contrasts."""
    stop = len(model.regression.coefficients)
    return stop - len(model.regression.prior.common_columns), stop, stop + len(model.weight)


@jit_no_alloc
def _scale_precision(model: ConjugateCoordinates, first: int, stop: int, factor: float) -> None:
    for a in range(first, stop):
        for b in range(first, stop):
            model.slab.precision[a, b] = factor * model.unit_precision[a, b]


@jitable
def _compute_log_weights(model: ConjugateCoordinates, contrasts: Floats) -> Floats:
    logs, maximum, total = np.empty(len(model.weight)), -np.inf, 0.0
    for k in range(len(logs)):
        logs[k] = dot(model.sharing_matrix[k], contrasts, len(contrasts))
        maximum = max(maximum, logs[k])
    for k in range(len(logs)):
        total += math.exp(logs[k] - maximum)
    for k in range(len(logs)):
        logs[k] -= maximum + math.log(total)
    return logs


@native
def load_coordinates(pointer: Pointer[ConjugateCoordinates], phase: int) -> float:
    """Set `value` and the normal prior from the Gibbs sampler's parameters."""
    model = pointer[0]
    regression, value, h = model.regression, model.value, model.regression.precision[0]
    first_common, first_sigma, first_contrast = _get_boundaries(model)
    common_count = first_sigma - first_common
    copy(regression.coefficients[common_count:], value, first_common)
    copy(regression.coefficients, value[first_common:], common_count)
    for k in range(len(model.weight)):
        value[first_sigma + k] = -0.5 * math.log(h * regression.component_precision[0, k])
        model.slab.mean[first_sigma + k] = model.log_sigma_mean - 0.5 * math.log(h)
    copy(model.gate_contrasts, value[first_contrast:], len(model.gate_contrasts))
    for contrast in range(0 if len(model.gate_contrasts) else len(model.weight) - 1):
        value[first_contrast + contrast] = 0.0
        for k, weight in enumerate(model.weight):
            value[first_contrast + contrast] += model.sharing_matrix[k, contrast] * math.log(weight)
    _scale_precision(model, 0, first_common, h if model.has_relative_offsets else 1.0)
    _scale_precision(model, first_contrast, len(value), model.gate_precision_factor[0])
    model.valid_cache[0] = NO_CACHE
    return np.nan


@jitable
def _draw_excluded_coefficients(model: ConjugateCoordinates) -> None:
    """The joint moves sum these out, and the Gibbs sampler conditions on them."""
    indices, count = np.empty(len(model.value), np.int64), 0
    for index, indicator in enumerate(model.slab.indicator_index):
        indices[count] = index
        count += not model.regression.selection.included[indicator]
    noise = np.empty(count)
    for position in range(count):
        noise[position] = model.rng.standard_normal()
    solve_upper(factorize(model.slab.precision, indices[:count])[0], noise)
    for position in range(count):
        model.value[indices[position]] = noise[position]


@native
def store_coordinates(pointer: Pointer[ConjugateCoordinates], phase: int) -> float:
    """Set the Gibbs sampler's parameters from `value`."""
    model = pointer[0]
    _draw_excluded_coefficients(model)
    regression, value, h = model.regression, model.value, model.regression.precision[0]
    first_common, first_sigma, first_contrast = _get_boundaries(model)
    common_count = first_sigma - first_common
    copy(value, regression.coefficients[common_count:], first_common)
    copy(value[first_common:], regression.coefficients, common_count)
    for k in range(len(model.weight)):
        regression.component_precision[0, k] = math.exp(-2 * value[first_sigma + k]) / h
    copy(value[first_contrast:], model.gate_contrasts, len(model.gate_contrasts))
    if not len(model.gate_contrasts):
        for k, log_weight in enumerate(_compute_log_weights(model, value[first_contrast:])):
            model.weight[k] = math.exp(log_weight)
    return np.nan


@native
def compute_corrected_likelihood(
    pointer: Pointer[tuple[ConjugateCoordinates, BufferedLikelihood]], requested_count: int
) -> float:
    """Add the log prior ratio and its gradient to the result of a `BufferedLikelihood`."""
    model, likelihood = pointer[0]
    total = call_native(likelihood.function, requested_count)
    return total + _add_log_prior_ratio(model, likelihood.value, likelihood.gradient)


@jitable
def _add_log_prior_ratio(model: ConjugateCoordinates, value: Floats, gradient: Floats) -> float:
    """Return the log ratio up to a constant, and add its gradient to `gradient`."""
    _, first_sigma, first_contrast = _get_boundaries(model)
    has_gate, total = len(model.gate_contrasts) > 0, 0.0
    for a in range(first_sigma, first_contrast if has_gate else len(value)):
        deviation = value[a] - model.slab.mean[a]
        total += 0.5 * model.slab.precision[a, a] * deviation**2
        gradient[a] += model.slab.precision[a, a] * deviation
    shape, rate = model.regression.prior.gamma_parameters[COMPONENT_LEVEL]
    for a in range(first_sigma, first_contrast):
        log_precision = -2 * value[a] - math.log(model.regression.precision[0])
        total += shape * log_precision - rate * math.exp(log_precision)
        gradient[a] -= 2 * (shape - rate * math.exp(log_precision))
    if has_gate:
        return total
    log_weights, total_concentration = _compute_log_weights(model, value[first_contrast:]), 0.0
    for concentration in model.concentration:
        total_concentration += concentration
    for k, log_weight in enumerate(log_weights):
        if log_weight < _MIN_LOG_WEIGHT:
            return -np.inf
        total += model.concentration[k] * log_weight
        score = model.concentration[k] - total_concentration * math.exp(log_weight)
        for contrast in range(len(log_weights) - 1):
            gradient[first_contrast + contrast] += model.sharing_matrix[k, contrast] * score
    return total


@native
def multiply_gate_scale(
    pointer: Pointer[tuple[ConjugateCoordinates, Floats, Floats]], _: int
) -> float:
    """See `PriorScaling`. The context ends in the factor, and the shape and rate of g's prior."""
    model, factor, gamma_parameters = pointer[0]
    ratio, previous = 1 / factor[0] ** 2, model.gate_precision_factor[0]
    model.gate_precision_factor[0] *= ratio
    _scale_precision(model, _get_boundaries(model)[2], len(model.value), previous * ratio)
    return gamma_parameters[0] * math.log(ratio) - gamma_parameters[1] * previous * (ratio - 1)
