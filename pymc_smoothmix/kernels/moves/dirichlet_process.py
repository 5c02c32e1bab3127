"""Blocked Gibbs sampling (Ishwaran and James, 2001) under Dirichlet-process errors."""

from typing import NamedTuple

import numpy as np

from pymc_smoothmix.array_types import Bools, Floats, Ints
from pymc_smoothmix.kernels.chain import OPTIMIZE
from pymc_smoothmix.kernels.conjugate.dirichlet_process import (
    COUNT,
    DirichletProcessState,
    compute_row_normals,
    sweep_atoms,
)
from pymc_smoothmix.kernels.conjugate.weighted_regression import (
    compute_normal_equations,
    draw_canonical_normal,
    draw_lasso_precisions,
    update_selected_slopes,
)
from pymc_smoothmix.kernels.jit.native import Pointer, native
from pymc_smoothmix.kernels.linalg.tiles import add_scaled, copy
from pymc_smoothmix.kernels.selection.newton import SlabPrior


class AtomRegression(NamedTuple):
    rng: np.random.Generator
    x: Floats  # (column, row)
    y: Floats  # (row,): minus any offset and group-level terms
    slopes: Floats  # (column,)
    slab: SlabPrior
    included: Bools  # (indicator,)
    atoms: DirichletProcessState


@native
def update_atoms(pointer: Pointer[tuple[AtomRegression, int, Floats]], phase: int) -> float:
    """Sweep the atoms given the slopes, and record how many are occupied.

    Under OPTIMIZE the first sweep keeps the allocations that the state holds.
    """
    (rng, x, y, slopes, slab, included, atoms), sweep_count, occupied_count = pointer[0]
    copy(y, atoms.rows.residual, len(y))
    for column in range(len(slopes)):
        if included[slab.indicator_index[column]]:
            add_scaled(-slopes[column], x[column], atoms.rows.residual, len(y))
    sweep_atoms(rng, atoms, sweep_count, phase != OPTIMIZE)
    occupied_count[0] = 0.0
    for atom in range(len(atoms.moments)):
        occupied_count[0] += atoms.moments[atom, COUNT] > 0
    return np.nan


@native
def update_lasso_slopes(
    pointer: Pointer[tuple[AtomRegression, Floats, float, float]], phase: int
) -> float:
    """Draw the lasso's variances and penalties, and then the slopes from their normal."""
    (rng, x, y, slopes, _, _, atoms), penalty, penalty_shape, penalty_rate = pointer[0]
    row_mean, row_precision = compute_row_normals(atoms)
    gram, shift = compute_normal_equations(x, y, row_mean, row_precision)
    precisions = draw_lasso_precisions(rng, slopes, penalty, penalty_shape, penalty_rate)
    noise = np.empty(len(slopes))
    for column in range(len(slopes)):
        noise[column] = rng.standard_normal()
        gram[column, column] += precisions[column]
    copy(draw_canonical_normal(noise, gram, shift), slopes, len(slopes))
    return np.nan


@native
def update_spike_slab_slopes(pointer: Pointer[tuple[AtomRegression, Ints]], phase: int) -> float:
    """Update the slopes and their indicators by Newton moves."""
    (rng, x, y, slopes, slab, included, atoms), swap_candidates = pointer[0]
    row_mean, row_precision = compute_row_normals(atoms)
    gram, shift = compute_normal_equations(x, y, row_mean, row_precision)
    for column in range(len(slopes)):
        slopes[column] *= included[slab.indicator_index[column]]
    update_selected_slopes(rng, slab, swap_candidates, gram, shift, slopes, included)
    return np.nan
