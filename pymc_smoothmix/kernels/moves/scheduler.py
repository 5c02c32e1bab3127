"""Chooses the moves of each draw, and adapts that choice during warm-up.

After warm-up the choice does not depend on the chain's state. A draw makes a Hamiltonian
trajectory, which is short if large steps are accepted, since the posterior is then nearly Gaussian.
Under variable selection it makes two joint Newton moves instead, if those are mostly accepted, and
otherwise adds a scan of term jumps; some draws also flip a group of terms together. A mixture can
be Gaussian in the region that warm-up explored and not elsewhere, so some draws also sweep the
blocks, and some use a much smaller step size. If several modes are known, each draw first proposes
jumps between them.
"""

import math
from typing import NamedTuple

import numpy as np

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.kernels.chain import TUNE
from pymc_smoothmix.kernels.jit.decorators import jitable
from pymc_smoothmix.kernels.jit.native import Pointer, native
from pymc_smoothmix.kernels.moves.hamiltonian import Trajectory
from pymc_smoothmix.kernels.moves.rescaling import MIN_RESCALING_ACCEPTANCE

# Rows of the `MoveTable` that the scheduler controls.
SWEEP, MODE_JUMP, RESCALING, GROUP_JUMP, TERM_JUMPS, JOINT_NEWTON, HAMILTONIAN = range(7)

# Elements of `Scheduler.tuning`. The acceptance rates are moving averages.
STEP_SIZE, NEWTON_ACCEPTANCE, JUMP_ACCEPTANCE, TUNED_DRAWS, PLANNED_DRAWS, IS_SMALL_STEP = range(6)

_GAUSSIAN_ACCEPTANCE = 0.65  # of the joint Newton move
_GAUSSIAN_STEP_SIZE = 0.9
_TARGET_ACCEPTANCE = 0.8  # of a trajectory
_MIN_STEP_SIZE, _MAX_STEP_SIZE = 1e-3, 1.5
_MAX_LEAPFROG_STEPS = 40
# Integration times. A Gaussian decorrelates after π/2, but along a ridge the posterior is wider
# than its curvature implies.
_SHORT_TIMES, _LONG_TIMES = (1.4, 1.9), (1.75, 5.25)
_SMALL_STEP_PROBABILITY = 0.15
_MAX_JUMP_PROPOSALS = 3
_GROUP_JUMP_PROBABILITY = 0.5


class Scheduler(NamedTuple):
    rng: np.random.Generator
    repeat_counts: Ints  # of the controlled `MoveTable`
    acceptance: Floats  # of the same
    trajectory: Trajectory
    tuning: Floats
    mode_counts: Ints  # `ModeTable.counts`; zero before warm-up has started
    rescaling_acceptance: Floats  # `Rescaling.mean_acceptance`
    has_selection: bool
    trajectory_count: int  # in each draw after warm-up
    min_sweep_probability: float
    selection_sweep_probability: float  # the minimum beside term jumps
    fallback_probability: float  # of a sweep and of a small step, if the posterior seems Gaussian


def create_tuning_state() -> Floats:
    tuning = np.zeros(IS_SMALL_STEP + 1)
    tuning[[STEP_SIZE, NEWTON_ACCEPTANCE, JUMP_ACCEPTANCE]] = 0.5, _GAUSSIAN_ACCEPTANCE, 0.1
    return tuning


@native
def choose_moves(pointer: Pointer[Scheduler], phase: int) -> float:
    """Set the repeat counts and the trajectory of this draw."""
    scheduler = pointer[0]
    rng, counts, tuning = scheduler.rng, scheduler.repeat_counts, scheduler.tuning
    if scheduler.mode_counts[0] == 0:
        return np.nan
    has_jumps = scheduler.mode_counts[1] > 1
    prefers_newton = tuning[NEWTON_ACCEPTANCE] > _GAUSSIAN_ACCEPTANCE
    is_gaussian = prefers_newton or (tuning[STEP_SIZE] > _GAUSSIAN_STEP_SIZE and not has_jumps)

    sweep_probability = max(scheduler.fallback_probability, 0.02) if is_gaussian else 0.1
    if scheduler.has_selection and not prefers_newton:
        sweep_probability = max(sweep_probability, scheduler.selection_sweep_probability)
    for acceptance in scheduler.rescaling_acceptance:
        if acceptance > MIN_RESCALING_ACCEPTANCE:
            sweep_probability = 1.0
    counts[SWEEP] = rng.random() < max(sweep_probability, scheduler.min_sweep_probability)
    # Several proposals pay only if the acceptance rate is low but not negligible.
    jump_count = _MAX_JUMP_PROPOSALS if 0.02 < tuning[JUMP_ACCEPTANCE] < 0.25 else 1
    counts[MODE_JUMP], counts[RESCALING] = jump_count * has_jumps, 1

    counts[GROUP_JUMP] = scheduler.has_selection and rng.random() < _GROUP_JUMP_PROBABILITY
    counts[TERM_JUMPS] = scheduler.has_selection and not prefers_newton

    probability = scheduler.fallback_probability if is_gaussian else _SMALL_STEP_PROBABILITY
    tuning[IS_SMALL_STEP] = rng.random() < probability
    if prefers_newton and not tuning[IS_SMALL_STEP]:
        counts[JOINT_NEWTON], counts[HAMILTONIAN] = 2, 0
    else:
        counts[JOINT_NEWTON] = phase == TUNE and scheduler.has_selection
        counts[HAMILTONIAN] = 1 if phase == TUNE else scheduler.trajectory_count
        _draw_trajectory(rng, tuning, is_gaussian, scheduler.trajectory)
    return np.nan


@jitable
def _draw_trajectory(
    rng: np.random.Generator, tuning: Floats, is_gaussian: bool, trajectory: Trajectory
) -> None:
    shortest, longest = _SHORT_TIMES if is_gaussian and not tuning[IS_SMALL_STEP] else _LONG_TIMES
    time = shortest + (longest - shortest) * rng.random()
    step_size = tuning[STEP_SIZE] * (0.5 + 0.7 * rng.random())
    step_count = min(math.ceil(time / min(step_size, _MAX_STEP_SIZE)), _MAX_LEAPFROG_STEPS)
    step_size = min(step_size, time / step_count)
    if tuning[IS_SMALL_STEP]:
        step_size *= 0.15 + 0.45 * rng.random()
    trajectory.step_count[0], trajectory.step_size[0] = step_count, step_size


@native
def adapt_schedule(pointer: Pointer[Scheduler], phase: int) -> float:
    """After a draw of warm-up, update the moving averages and the step size."""
    tuning, acceptance = pointer[0].tuning, pointer[0].acceptance
    if phase != TUNE:
        return np.nan
    tuning[TUNED_DRAWS] += 1
    if not math.isnan(acceptance[MODE_JUMP]):
        tuning[JUMP_ACCEPTANCE] += 0.01 * (acceptance[MODE_JUMP] - tuning[JUMP_ACCEPTANCE])
    if not math.isnan(acceptance[JOINT_NEWTON]):
        tuning[NEWTON_ACCEPTANCE] += 0.03 * (acceptance[JOINT_NEWTON] - tuning[NEWTON_ACCEPTANCE])
    if not (math.isnan(acceptance[HAMILTONIAN]) or tuning[IS_SMALL_STEP]):
        rate = 0.3 if tuning[TUNED_DRAWS] < 0.75 * tuning[PLANNED_DRAWS] else 0.07
        factor = math.exp(rate * (acceptance[HAMILTONIAN] - _TARGET_ACCEPTANCE))
        tuning[STEP_SIZE] = min(max(tuning[STEP_SIZE] * factor, _MIN_STEP_SIZE), _MAX_STEP_SIZE)
    return np.nan
