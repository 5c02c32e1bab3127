"""Reversible jumps (Green, 1995) that flip one indicator, or a few related ones, at a time.

A jump draws only the entering coefficients. All others, of every predictor and component, shift by
regression under the joint curvature; see `selection/local_jump.py`. They keep their deviation from
the conditional mode, so a posterior that is not Gaussian in them causes few rejections.

`selection/term_groups.py` gives the probability a with which a jump is attempted, so unlikely jumps
cost no pass over the data. The acceptance ratio has the further factor a(reverse)/a(forward).
"""

import math
from typing import NamedTuple

import numpy as np

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.kernels.jit.decorators import jitable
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
from pymc_smoothmix.kernels.random.discrete import select_category
from pymc_smoothmix.kernels.selection.evidence import copy_tables, tabulate_evidence, update_tables
from pymc_smoothmix.kernels.selection.local_jump import (
    Metric,
    propose_local_jump,
)
from pymc_smoothmix.kernels.selection.newton import ProposalShape
from pymc_smoothmix.kernels.selection.subsets import (
    draw_indicator_proposals,
    find_included_coefficients,
)
from pymc_smoothmix.kernels.selection.term_groups import (
    apply_pattern,
    compute_pattern_probabilities,
    draw_group,
)
from pymc_smoothmix.kernels.selection.transitions import accept_or_reject

_MAX_FLIPS = 40
# The scale exceeds 1 and the tails are heavy, since the frozen curvature may be too large.
_SHAPE = ProposalShape(step_fraction=1.0, scale=1.3, degrees_of_freedom=5.0)


class TermJumps(NamedTuple):
    rng: np.random.Generator
    target: JointTarget
    state: JointState
    modes: KnownModes
    unit_scale: Floats  # (coefficient,): ones
    swap_candidates: Ints  # (indicator, candidate)
    # (indicator,): see `draw_group`. If it is empty, the move scans single indicators and pairs.
    group_labels: Ints


@native
def jump_between_terms(pointer: Pointer[TermJumps], phase: int) -> float:
    """Return the mean acceptance probability of the attempted jumps, or NaN if there were none."""
    rng, target, state, modes, unit_scale, swap_candidates, group_labels = pointer[0]
    slab, mask, metric = target.slab, state.included.copy(), Metric(target.curvature, unit_scale)
    initial = current = load_point(target, state)
    index, mode_probability = draw_labelled_mode(rng, modes, current.value)
    write_curvature(modes, index, slab.precision, target.curvature)
    if len(group_labels):
        indicators = draw_group(rng, group_labels)
        group_size = len(indicators)
    else:
        pairs = draw_indicator_proposals(rng, swap_candidates, 1, len(mask), _MAX_FLIPS)
        indicators, group_size = pairs.ravel(), 2
    tables = tabulate_evidence(slab, current, indicators)
    total_acceptance, attempt_count = 0.0, 0
    for start in range(0, len(indicators), group_size):
        is_single = indicators[start] == indicators[start + group_size - 1]
        group = indicators[start : start + (1 if is_single else group_size)]
        forward = compute_pattern_probabilities(slab, tables, mask, group)
        pattern = select_category(rng.random(), forward)
        if pattern == 0:
            continue
        apply_pattern(group, pattern, mask)
        included = find_included_coefficients(slab, mask)
        proposed, log_ratio = propose_local_jump(
            rng, evaluate_joint, target, metric, current, included, _SHAPE
        )
        proposed_tables = copy_tables(tables)
        update_tables(slab, proposed_tables, proposed)
        reverse = compute_pattern_probabilities(slab, proposed_tables, mask, group)
        log_ratio += _compute_log_attempt_ratio(reverse, forward, pattern)
        point, acceptance = accept_or_reject(rng, current, proposed, log_ratio)
        if point.value is current.value:
            apply_pattern(group, pattern, mask)
        else:
            current, tables = proposed, proposed_tables
        total_acceptance, attempt_count = total_acceptance + acceptance, attempt_count + 1
    # The groups are as probable in reverse order, so the whole scan is reversible.
    is_accepted = accept_given_mode(rng, modes, initial, current, index, mode_probability)
    store_point(target, state, current if is_accepted else initial)
    return total_acceptance / attempt_count if attempt_count else np.nan


@jitable
def _compute_log_attempt_ratio(reverse: Floats, forward: Floats, pattern: int) -> float:
    return np.log(reverse[pattern]) - math.log(forward[pattern])
