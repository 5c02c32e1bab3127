"""Smooths and group-level terms under Dirichlet-process errors.

Given the allocations, the model is one normal regression whose offsets hold each row's mean and sd.
The terms' moves run on that regression between `load_atoms` and `store_atoms`. Its intercept is a
common shift of all atoms' means, with the prior that their base measure implies.
"""

import math
from typing import NamedTuple

import numpy as np

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.kernels.chain import NO_CACHE
from pymc_smoothmix.kernels.conjugate.dirichlet_process import (
    DirichletProcessState,
    compute_row_normals,
)
from pymc_smoothmix.kernels.conjugate.weighted_regression import draw_lasso_precisions
from pymc_smoothmix.kernels.jit.native import Pointer, native
from pymc_smoothmix.kernels.moves.block_sweep import Experts


class AtomExperts(NamedTuple):
    rng: np.random.Generator
    experts: Experts
    atoms: DirichletProcessState
    y: Floats  # (row,)
    adjusted_y: Floats  # (row,): `AtomRegression.y`, which the other moves read
    penalty: Floats  # (column,): of the lasso; empty under the spike and slab
    penalty_shape: float
    penalty_rate: float


@native
def load_atoms(pointer: Pointer[AtomExperts], phase: int) -> float:
    """Write the offsets and the normal prior of the coefficients."""
    rng, (data, prior, _, state, valid_cache), atoms, _, _, penalty, shape, rate = pointer[0]
    total_precision, weighted_sum = 0.0, 0.0
    for k in range(len(atoms.mean)):
        total_precision += atoms.precision[k]
        weighted_sum += atoms.precision[k] * (atoms.prior.mean - atoms.mean[k])
    row_mean, row_precision = compute_row_normals(atoms)
    for row in range(len(row_mean)):
        data.offset[0, 0, row] += row_mean[row]
        # The regression raises each row's likelihood to the power of its frequency.
        if data.weight[row]:
            data.offset[1, 0, row] = -0.5 * math.log(row_precision[row] / data.weight[row])
    prior.mean[0, 0] = weighted_sum / total_precision
    prior.precision[0, 0, 0] = total_precision / atoms.prior.variance_ratio
    state.value[0, 0, 0], valid_cache[0] = 0.0, NO_CACHE
    slopes = state.value[0, 0, 1 : 1 + len(penalty)]
    for column, precision in enumerate(draw_lasso_precisions(rng, slopes, penalty, shape, rate)):
        prior.precision[0, 1 + column, 1 + column] = precision
    return np.nan


@native
def store_atoms(pointer: Pointer[AtomExperts], phase: int) -> float:
    """Remove the atoms from the offsets, and shift their means by the intercept."""
    _, (data, _, _, state, _), atoms, y, adjusted_y, _, _, _ = pointer[0]
    for row, row_mean in enumerate(compute_row_normals(atoms)[0]):
        data.offset[0, 0, row] -= row_mean
        adjusted_y[row] = y[row] - data.offset[0, 0, row]
    for k in range(len(atoms.mean)):
        atoms.mean[k] += state.value[0, 0, 0]
    return np.nan
