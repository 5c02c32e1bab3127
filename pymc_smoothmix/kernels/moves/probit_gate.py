"""The Gibbs draw of a probit gate by data augmentation (Albert and Chib, 1993).

The utilities are w ~ N(S·Γ·z, I), with S orthonormal contrasts and each row of Γ ~ N(0, (g·H)⁻¹).
Given w, every row has the precision g·H + Z′Z, in which the excluded columns of Z are zero.
"""

from typing import NamedTuple

import numpy as np

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.kernels.conjugate.selection import (
    Selection,
    is_column_included,
    update_indicators,
)
from pymc_smoothmix.kernels.jit.decorators import jitable
from pymc_smoothmix.kernels.jit.native import Pointer, native
from pymc_smoothmix.kernels.likelihood.probit import (
    ProbitQuadrature,
    allocate_probit_workspace,
    draw_utilities,
    fill_probit_log_weights,
)
from pymc_smoothmix.kernels.linalg.cholesky import factorize, solve_lower, solve_upper
from pymc_smoothmix.kernels.linalg.tiles import add_scaled, dot, fill


class ConjugateGate(NamedTuple):
    rng: np.random.Generator
    z: Floats  # (column, row)
    sharing_matrix: Floats  # (component, contrast): S
    contrasts: Floats  # (contrast, column): Γ
    prior_precision: Floats  # H
    precision_factor: Floats  # (1,): g
    gamma_parameters: Floats  # the shape and rate of the prior of g; empty if g is fixed
    gram: Floats  # (column, column): Z′Z of all columns
    selection: Selection
    quadrature: ProbitQuadrature
    log_weights: Floats  # (component, row)
    allocation: Ints  # (row,)


@jitable
def _compute_mean_utilities(gate: ConjugateGate) -> Floats:
    utilities = np.zeros(gate.log_weights.shape)
    for k in range(len(utilities)):
        for column in range(len(gate.z)):
            coefficient = 0.0
            for contrast in range(len(gate.contrasts)):
                coefficient += gate.sharing_matrix[k, contrast] * gate.contrasts[contrast, column]
            coefficient *= is_column_included(gate.selection, column)
            add_scaled(coefficient, gate.z[column], utilities[k], utilities.shape[1])
    return utilities


@native
def refresh_gate_weights(pointer: Pointer[ConjugateGate], phase: int) -> float:
    """Compute the log weights, which a draw of the allocations reads."""
    gate = pointer[0]
    component_count, row_count = gate.log_weights.shape
    workspace = allocate_probit_workspace(gate.quadrature, component_count)
    utilities, no_jacobian = _compute_mean_utilities(gate), np.empty((0, 0, 0))
    fill_probit_log_weights(
        gate.quadrature, utilities, gate.log_weights, no_jacobian, workspace, row_count
    )
    return np.nan


@jitable
def compute_precision_conditional(gate: ConjugateGate) -> tuple[float, float]:
    """Return the shape and rate of g given Γ."""
    (shape, rate), column_count = gate.gamma_parameters, len(gate.z)
    for row in gate.contrasts:
        for column in range(column_count):
            rate += 0.5 * row[column] * dot(gate.prior_precision[column], row, column_count)
    return shape + gate.contrasts.size / 2, rate


@jitable
def _factorize_posterior(gate: ConjugateGate, projections: Floats) -> tuple[Floats, float, Floats]:
    """Return L, log|L| and L⁻¹Z′w (contrast, column), where LL′ is the precision of a row of Γ."""
    size = len(gate.z)
    precision, whitened = np.empty((size, size)), projections.copy()
    for a in range(size):
        is_included = is_column_included(gate.selection, a)
        for b in range(a + 1):
            precision[a, b] = gate.precision_factor[0] * gate.prior_precision[a, b]
            if is_included and is_column_included(gate.selection, b):
                precision[a, b] += gate.gram[a, b]
        for row in whitened:
            row[a] *= is_included
    factor, log_det = factorize(precision, np.arange(size))
    for contrast in range(len(whitened)):
        solve_lower(factor, whitened[contrast])
    return factor, log_det, whitened


@jitable
def _compute_log_evidence(context: tuple[ConjugateGate, Floats]) -> float:
    _, log_det, whitened = _factorize_posterior(*context)
    return 0.5 * dot(whitened.ravel(), whitened.ravel(), whitened.size) - len(whitened) * log_det


@native
def update_probit_gate(pointer: Pointer[ConjugateGate], phase: int) -> float:
    """Draw g given Γ, the utilities given the allocations, and any indicators and Γ given both."""
    gate = pointer[0]
    rng, (column_count, row_count) = gate.rng, gate.z.shape
    if len(gate.gamma_parameters):
        shape, rate = compute_precision_conditional(gate)
        gate.precision_factor[0] = rng.standard_gamma(shape) / rate
    utilities = draw_utilities(rng, _compute_mean_utilities(gate), gate.allocation)
    response, projections = np.empty(row_count), np.empty(gate.contrasts.shape)
    for contrast in range(len(gate.contrasts)):
        fill(0.0, response, row_count)
        for k in range(len(utilities)):
            add_scaled(gate.sharing_matrix[k, contrast], utilities[k], response, row_count)
        for column in range(column_count):
            projections[contrast, column] = dot(gate.z[column], response, row_count)
    update_indicators(rng, gate.selection, _compute_log_evidence, (gate, projections))
    factor, _, whitened = _factorize_posterior(gate, projections)
    for contrast in range(len(gate.contrasts)):
        for column in range(column_count):
            gate.contrasts[contrast, column] = whitened[contrast, column] + rng.standard_normal()
        solve_upper(factor, gate.contrasts[contrast])
    return np.nan
