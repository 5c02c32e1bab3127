"""Newton moves on a log-likelihood that only Python can evaluate, as in a user's own model."""

import math
from typing import NamedTuple

import numpy as np

from pymc_smoothmix.array_types import Bools, Floats, Ints
from pymc_smoothmix.kernels.jit.decorators import jit_cached, jitable
from pymc_smoothmix.kernels.linalg.tiles import call_family_kernel, copy
from pymc_smoothmix.kernels.selection.newton import EvaluatedPoint, SlabPrior, compute_log_prior
from pymc_smoothmix.kernels.selection.subsets import (
    draw_indicator_proposals,
    find_included_coefficients,
    set_indicators,
)
from pymc_smoothmix.kernels.selection.transitions import take_damped_newton_step, update_block

# Rows of the buffer (2 + coefficient, coefficient). The callback reads its argument from the first.
GRADIENT, LOG_LIKELIHOOD, CURVATURE = 0, 1, 2

_NEWTON_STEP_COUNT = 10


class _CallbackTarget(NamedTuple):
    slab: SlabPrior
    address: int
    buffer: Floats
    newton_steps: int


@jitable
def _evaluate_callback(target: _CallbackTarget, included: Ints, value: Floats) -> EvaluatedPoint:
    buffer = target.buffer
    copy(value, buffer[GRADIENT], len(value))
    call_family_kernel(target.address, buffer, len(value))
    log_likelihood = buffer[LOG_LIKELIHOOD, 0]
    log_posterior = log_likelihood + compute_log_prior(target.slab, included, value)
    gradient, curvature = buffer[GRADIENT].copy(), buffer[CURVATURE:].copy()
    return EvaluatedPoint(included, value, log_likelihood, log_posterior, gradient, curvature)


@jit_cached
def propose_indicators(rng: np.random.Generator, swap_candidates: Ints, max_count: int) -> Ints:
    """Call `draw_indicator_proposals` on all indicators but the forced one."""
    return draw_indicator_proposals(rng, swap_candidates, 1, len(swap_candidates), max_count)


@jit_cached
def update_by_callback(
    rng: np.random.Generator,
    slab: SlabPrior,
    address: int,
    buffer: Floats,
    value: Floats,
    included: Bools,
    proposals: Ints,
    step_fraction: float,
    optimize_first: bool,
    acceptance: Floats,
) -> bool:
    """Update `value` (coefficient,), which is zero where excluded, and `included` (indicator,).

    The callback at `address` fills `buffer` with the log-likelihood, its gradient, and a positive
    definite curvature that includes the slab's. Return False if the initial density is not finite.
    """
    target = _CallbackTarget(slab, address, buffer, 1)
    point = _evaluate_callback(target, find_included_coefficients(slab, included), value.copy())
    if not math.isfinite(point.log_posterior):
        return False
    for _ in range(_NEWTON_STEP_COUNT * optimize_first):
        point = take_damped_newton_step(_evaluate_callback, target, point)
    point = update_block(
        rng, _evaluate_callback, target, point, proposals, step_fraction, 0.0, acceptance
    )
    set_indicators(slab, point.included, included)
    copy(point.value, value, len(value))
    return True
