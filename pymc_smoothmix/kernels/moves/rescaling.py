"""A Metropolis move that multiplies a predictor's coefficients and their prior scales together.

Where covariates separate the outcomes, the likelihood hardly changes along that ray, and the
posterior has the prior's heavy tail. Moves given the scales explore it very slowly. This one is
the non-centred update of the scales (Yu and Meng, 2011). Warm-up enables it for each predictor that
has a steep slope and at which it is accepted often enough.

Half of the proposals multiply only the intercepts and the slopes that warm-up found steep. The
other slopes do not cause the separation, and their priors would penalise a large factor.
"""

import math
from typing import NamedTuple

import numpy as np

from pymc_smoothmix.array_types import Bools, Floats, Ints
from pymc_smoothmix.kernels.chain import TUNE
from pymc_smoothmix.kernels.jit.decorators import jitable
from pymc_smoothmix.kernels.jit.native import BoundFunction, Pointer, call_native, native
from pymc_smoothmix.kernels.joint.target import (
    JointState,
    JointTarget,
    evaluate_joint,
    load_point,
    store_point,
)
from pymc_smoothmix.kernels.random.discrete import accept_proposal

MIN_RESCALING_ACCEPTANCE = 0.05

_PROPOSAL_COUNT = 3  # for all coefficients, and as many for the steep ones
_MIN_LOG_STEP, _MAX_LOG_STEP = 0.2, 1.5
_STEEP_SLOPE = 4.0  # on the link scale, for a standardised column
_TRIAL_INTERVAL = 3  # draws of warm-up


class PriorScaling(NamedTuple):
    """`function()` multiplies the learnt scales of the coefficients `is_rescaled` by `factor`.

    It updates the slab, and returns the change in the log prior density of the scales' logs. The
    move stays valid if it multiplies further scales of the predictor, and ignores `is_rescaled`.
    """

    function: BoundFunction
    factor: Floats  # (1,)
    is_rescaled: Bools  # (coefficient,)
    predictors: Ints  # those that have learnt scales


class Rescaling(NamedTuple):
    rng: np.random.Generator
    target: JointTarget
    state: JointState
    scaling: PriorScaling
    coefficient_indices: Ints  # (coefficient, 3): predictor, coefficient set and column
    mean_acceptance: Floats  # (scaled predictor,): a moving average over warm-up
    steep_frequency: Floats  # (coefficient,): a moving average of whether it is a steep slope
    tuning_draw_count: Ints  # (1,)


@native
def rescale_predictors(pointer: Pointer[Rescaling], phase: int) -> float:
    move, acceptance = pointer[0], np.nan
    is_trial = phase == TUNE and move.tuning_draw_count[0] % _TRIAL_INTERVAL == 0
    move.tuning_draw_count[0] += phase == TUNE
    for index in range(len(move.mean_acceptance)):
        predictor, mean = move.scaling.predictors[index], move.mean_acceptance[index]
        is_steep = is_trial and _record_steep_slopes(move, predictor)
        if is_steep or mean > MIN_RESCALING_ACCEPTANCE:
            acceptance = _rescale_predictor(move, predictor)
        if is_trial:
            move.mean_acceptance[index] += 0.1 * ((acceptance if is_steep else 0.0) - mean)
    return acceptance


@jitable
def _record_steep_slopes(move: Rescaling, predictor: int) -> bool:
    """Update the predictor's `steep_frequency`, and return whether any slope is steep."""
    state, indices, has_steep_slope = move.state, move.coefficient_indices, False
    for index in range(len(indices)):
        if indices[index, 0] == predictor and indices[index, 2] > 0:
            is_steep = state.included[move.target.slab.indicator_index[index]]
            is_steep &= abs(state.value[state.flat_index[index]]) > _STEEP_SLOPE
            move.steep_frequency[index] += 0.03 * (is_steep - move.steep_frequency[index])
            has_steep_slope |= is_steep
    return has_steep_slope


@jitable
def _rescale_predictor(move: Rescaling, predictor: int) -> float:
    """Make a few proposals, and return the fraction accepted."""
    rng, current, accepted_count = move.rng, load_point(move.target, move.state), 0
    indices, is_rescaled = move.coefficient_indices, move.scaling.is_rescaled
    for proposal in range(2 * _PROPOSAL_COUNT):
        for index in range(len(indices)):
            is_in_subset = indices[index, 2] == 0 or move.steep_frequency[index] > 0.5
            is_rescaled[index] = indices[index, 0] == predictor and (
                is_in_subset or proposal % 2 == 0
            )
        step_size = _MIN_LOG_STEP + (_MAX_LOG_STEP - _MIN_LOG_STEP) * rng.random()
        log_factor = step_size * rng.standard_normal()
        factor, value = math.exp(log_factor), current.value.copy()
        log_ratio = _multiply_prior_scales(move.scaling, factor)
        for index in current.included:
            if is_rescaled[index]:
                value[index] *= factor
                log_ratio += log_factor  # the Jacobian
        proposed = evaluate_joint(move.target, current.included, value)
        log_ratio += proposed.log_posterior - current.log_posterior
        if log_ratio < np.inf and accept_proposal(rng, log_ratio):
            current, accepted_count = proposed, accepted_count + 1
        else:
            _multiply_prior_scales(move.scaling, 1 / factor)
    store_point(move.target, move.state, current)
    return accepted_count / (2 * _PROPOSAL_COUNT)


@jitable
def _multiply_prior_scales(scaling: PriorScaling, factor: float) -> float:
    scaling.factor[0] = factor
    return call_native(scaling.function, 0)
