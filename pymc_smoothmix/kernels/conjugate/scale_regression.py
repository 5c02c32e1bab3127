"""Newton moves of the slopes δ of log σ, given the atoms of a mixture and the allocations.

Row i has w_i observations, whose standardised squared residuals sum to S_i when δ = 0. Then

    log L(δ) = −Σ_i (w_i·z_i′δ + ½·S_i·exp(−2·z_i′δ)),

which is concave. The Metropolis–Hastings step is that of `kernels/selection/transitions.py`.
"""

from typing import NamedTuple

import numpy as np

from pymc_smoothmix.array_types import Bools, Floats, Ints
from pymc_smoothmix.kernels.chain import OPTIMIZE, TUNE
from pymc_smoothmix.kernels.conjugate.dirichlet_process import (
    DirichletProcessState,
    compute_row_squares,
)
from pymc_smoothmix.kernels.conjugate.weighted_regression import draw_lasso_precisions
from pymc_smoothmix.kernels.jit.decorators import jit_no_alloc, jitable
from pymc_smoothmix.kernels.jit.native import Pointer, native
from pymc_smoothmix.kernels.linalg.normal_equations import add_normal_equations, symmetrize
from pymc_smoothmix.kernels.linalg.tiles import (
    TILE_SIZE,
    add_linear_combination,
    add_scaled,
    copy,
    dot,
    fill,
)
from pymc_smoothmix.kernels.selection.newton import EvaluatedPoint, SlabPrior, compute_log_prior
from pymc_smoothmix.kernels.selection.subsets import (
    draw_indicator_proposals,
    find_included_coefficients,
    set_indicators,
)
from pymc_smoothmix.kernels.selection.transitions import (
    UPDATE,
    adapt_step_fraction,
    take_damped_newton_step,
    update_block,
)
from pymc_smoothmix.kernels.special.elementary import exp

_MAX_FLIPS = 10


class ScaleRegression(NamedTuple):
    rng: np.random.Generator
    z: Floats  # (column, row)
    frequency: Floats  # (row,): w
    slopes: Floats  # (column,): δ where included
    slab: SlabPrior  # under the lasso, the move writes its diagonal precision
    included: Bools  # (indicator,)
    swap_candidates: Ints
    atoms: DirichletProcessState
    penalty: Floats  # (column,): of the lasso; empty under the spike and slab
    penalty_shape: float
    penalty_rate: float
    step_fraction: Floats  # (1,)
    acceptance: Floats  # ([UPDATE, JUMP],)


class _ScaleTarget(NamedTuple):
    slab: SlabPrior
    newton_steps: int
    z: Floats
    frequency: Floats
    squares: Floats  # (row,): S


@native
def update_scale_slopes(pointer: Pointer[ScaleRegression], phase: int) -> float:
    """Update δ and its indicators, and then the rows' precision factors exp(−2·z′δ).

    It reads the residuals that `update_atoms` has written. Under OPTIMIZE it ascends the posterior.
    """
    move = pointer[0]
    rng, slab, slopes, included = move.rng, move.slab, move.slopes, move.included
    for column in range(len(slopes)):
        slopes[column] *= included[slab.indicator_index[column]]
    precisions = draw_lasso_precisions(
        rng, slopes[: len(move.penalty)], move.penalty, move.penalty_shape, move.penalty_rate
    )
    for column in range(len(precisions)):
        slab.precision[column, column] = precisions[column]

    target = _ScaleTarget(slab, 1, move.z, move.frequency, compute_row_squares(move.atoms))
    point = _evaluate_scale(target, find_included_coefficients(slab, included), slopes.copy())
    if phase == OPTIMIZE:
        point = take_damped_newton_step(_evaluate_scale, target, point)
    else:
        flips = draw_indicator_proposals(rng, move.swap_candidates, 1, len(included), _MAX_FLIPS)
        point = update_block(
            rng, _evaluate_scale, target, point, flips, move.step_fraction[0], 0.0, move.acceptance
        )
    if phase == TUNE:
        move.step_fraction[0] = adapt_step_fraction(move.step_fraction[0], move.acceptance[UPDATE])
    set_indicators(slab, point.included, included)
    copy(point.value, slopes, len(slopes))
    factor = move.atoms.rows.precision_factor
    _fill_scales(move.z, slopes, 0, np.empty(len(factor)), factor)
    return move.acceptance[UPDATE]


@jit_no_alloc
def _fill_scales(z: Floats, slopes: Floats, start: int, log_scale: Floats, factor: Floats) -> None:
    """Write z′δ and exp(−2·z′δ) for len(`factor`) rows from `start`."""
    fill(0.0, log_scale, len(factor))
    add_linear_combination(slopes, z, start, log_scale, len(factor))
    for i in range(len(factor)):
        factor[i] = exp(-2.0 * log_scale[i])


@jitable
def _evaluate_scale(target: _ScaleTarget, included: Ints, value: Floats) -> EvaluatedPoint:
    """The curvature is the observed information, 2·Z′·diag(S·exp(−2·Zδ))·Z, plus the slab's."""
    z, size, log_likelihood = target.z, len(value), 0.0
    curvature, gradient = np.zeros((size, size)), np.zeros(size)
    buffers, scratch = np.empty((4, TILE_SIZE)), np.empty((2, size, TILE_SIZE))
    log_scale, factor, information, score = buffers[0], buffers[1], buffers[2], buffers[3]
    for start in range(0, len(target.squares), TILE_SIZE):
        count = min(TILE_SIZE, len(target.squares) - start)
        squares, frequency = target.squares[start:], target.frequency[start:]
        _fill_scales(z, value, start, log_scale, factor[:count])
        log_likelihood -= dot(frequency, log_scale, count) + 0.5 * dot(squares, factor, count)
        for i in range(count):
            information[i] = 2.0 * squares[i] * factor[i]
            score[i] = squares[i] * factor[i] - frequency[i]
        add_normal_equations(z, start, information, score, scratch, curvature, gradient, count)
    symmetrize(curvature)
    for a in range(size):
        add_scaled(1.0, target.slab.precision[a], curvature[a], size)
    log_posterior = log_likelihood + compute_log_prior(target.slab, included, value)
    return EvaluatedPoint(included, value, log_likelihood, log_posterior, gradient, curvature)
