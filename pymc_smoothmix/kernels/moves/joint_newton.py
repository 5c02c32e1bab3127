"""The Newton move of Villani, Kohn and Nott on all coefficients and indicators at once."""

from typing import NamedTuple

import numpy as np

from pymc_smoothmix.array_types import Ints
from pymc_smoothmix.kernels.jit.native import Pointer, native
from pymc_smoothmix.kernels.joint.modes import (
    KnownModes,
    accept_given_mode,
    draw_labelled_mode,
    write_curvature,
)
from pymc_smoothmix.kernels.joint.target import (
    JointState,
    JointTarget,
    evaluate_joint,
    load_point,
    store_point,
)
from pymc_smoothmix.kernels.selection.newton import build_proposal_shape
from pymc_smoothmix.kernels.selection.subsets import draw_indicator_proposals
from pymc_smoothmix.kernels.selection.transitions import take_metropolis_step

_MAX_FLIPS = 20


class JointNewton(NamedTuple):
    rng: np.random.Generator
    target: JointTarget
    state: JointState
    modes: KnownModes
    swap_candidates: Ints  # (indicator, candidate)


@native
def update_by_joint_newton(pointer: Pointer[JointNewton], phase: int) -> float:
    rng, target, state, modes, swap_candidates = pointer[0]
    current = load_point(target, state)
    index, probability = draw_labelled_mode(rng, modes, current.value)
    write_curvature(modes, index, target.slab.precision, target.curvature)
    proposals = draw_indicator_proposals(rng, swap_candidates, 1, len(state.included), _MAX_FLIPS)
    shape = build_proposal_shape(1.0, 0.0, 2 * len(current.value))
    point, acceptance = take_metropolis_step(
        rng, evaluate_joint, target, current, proposals, False, shape
    )
    is_accepted = accept_given_mode(rng, modes, current, point, index, probability)
    store_point(target, state, point if is_accepted else current)
    return acceptance
