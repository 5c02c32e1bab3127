"""The jump between modes (after Pompe, Holmes and Łatuszyński, 2020), and Laplace's method.

The expansion of the log-likelihood at a mode proposes indicators, by a scan of flips from its own,
and then coefficients from a t distribution around its Newton step into that set. Neither depends on
the chain's state. A jump from labelled mode c to c′, which is drawn with probability w(c′), has the
further factor w(c)·ρ(c′ | β′)/(w(c′)·ρ(c | β)); see `joint/modes.py`.
"""

import math
from typing import NamedTuple

import numpy as np

from pymc_smoothmix.array_types import Bools, Floats, Ints
from pymc_smoothmix.kernels.jit.decorators import jitable
from pymc_smoothmix.kernels.jit.native import Pointer, native
from pymc_smoothmix.kernels.joint.modes import (
    KnownModes,
    accept_given_mode,
    draw_labelled_mode,
    multiply_by_relabelling,
    relabel_indicators,
    write_curvature,
)
from pymc_smoothmix.kernels.joint.target import (
    JointState,
    JointTarget,
    evaluate_joint,
    load_point,
    store_point,
)
from pymc_smoothmix.kernels.linalg.tiles import copy, fill
from pymc_smoothmix.kernels.random.discrete import select_category
from pymc_smoothmix.kernels.selection.newton import (
    HALF_LOG_2PI,
    EvaluatedPoint,
    SlabPrior,
    apply_step,
    build_proposal_shape,
    compute_newton_step,
    compute_t_log_density,
    draw_t_proposal,
)
from pymc_smoothmix.kernels.selection.subsets import (
    find_included_coefficients,
    scan_indicators,
    set_indicators,
)
from pymc_smoothmix.kernels.selection.transitions import accept_or_reject


class ModeJump(NamedTuple):
    rng: np.random.Generator
    target: JointTarget
    state: JointState
    modes: KnownModes
    unvisited_mass: Floats  # (1,): a sampler statistic


@native
def jump_between_modes(pointer: Pointer[ModeJump], phase: int) -> float:
    """Return 1 if the jump was accepted, and otherwise 0."""
    rng, target, state, modes, unvisited_mass = pointer[0]
    slab, current, table = target.slab, load_point(target, state), modes.table
    source, source_probability = draw_labelled_mode(rng, modes, current.value)
    unvisited_mass[0] = 0.0
    for mode in range(table.counts[0]):
        unvisited_mass[0] += table.unvisited_masses[mode]
    permutation_count = len(modes.permutations.orders)
    mode = select_category(rng.random(), table.proposal_probabilities[: table.counts[0]])
    destination = mode * permutation_count + int(rng.random() * permutation_count)

    source_point = _build_expansion(modes, source, slab, len(state.included))
    destination_point = _build_expansion(modes, destination, slab, len(state.included))
    uniforms = np.empty(len(state.included) - 1)
    for index in range(len(uniforms)):
        uniforms[index] = rng.random()
    included, log_forward = _scan_all_indicators(slab, destination_point, uniforms)
    forward = compute_newton_step(slab, destination_point, included)
    reverse = compute_newton_step(slab, source_point, current.included)
    point = current
    if math.isfinite(forward.log_det + reverse.log_det):
        shape = build_proposal_shape(1.0, 0.0, len(slab.mean) // 4)
        proposed = evaluate_joint(target, included, draw_t_proposal(rng, forward, shape))
        log_forward += compute_t_log_density(forward, shape, proposed.value)
        log_reverse = _compute_log_scan_probability(slab, source_point, state.included)
        log_reverse += compute_t_log_density(reverse, shape, current.value)
        log_reverse += _compute_log_choice_ratio(modes, source // permutation_count, mode)
        point, _ = accept_or_reject(rng, current, proposed, log_reverse - log_forward)
    is_accepted = accept_given_mode(rng, modes, current, point, destination, source_probability)
    store_point(target, state, point if is_accepted else current)
    return 1.0 if is_accepted else 0.0


@jitable
def _compute_log_choice_ratio(modes: KnownModes, source: int, destination: int) -> float:
    """Return log w(c)/w(c′) for two modes."""
    probabilities = modes.table.proposal_probabilities
    return math.log(probabilities[source] / probabilities[destination])


@jitable
def _build_expansion(
    modes: KnownModes, index: int, slab: SlabPrior, indicator_count: int
) -> EvaluatedPoint:
    """Return the expansion at labelled mode `index`, without values of the log density."""
    table, permutations, size = modes.table, modes.permutations, len(slab.mean)
    mode, permutation = divmod(index, len(permutations.orders))
    value, gradient, curvature = np.empty(size), np.empty(size), np.empty((size, size))
    inverse = permutations.inverse[permutation]
    multiply_by_relabelling(permutations, permutation, table.value[mode], value, 0)
    multiply_by_relabelling(permutations, inverse, table.gradient[mode], gradient, 1)
    write_curvature(modes, index, slab.precision, curvature)
    indicators = relabel_indicators(
        permutations, permutation, slab, table.included[mode], indicator_count
    )
    included = find_included_coefficients(slab, indicators)
    return EvaluatedPoint(included, value, 0.0, 0.0, gradient, curvature)


@jitable
def _scan_all_indicators(
    slab: SlabPrior, point: EvaluatedPoint, uniforms: Floats
) -> tuple[Ints, float]:
    """Run `scan_indicators` with one flip of each indicator but the forced one, in order."""
    proposals = np.empty((len(uniforms), 2), dtype=np.int64)
    for index in range(len(uniforms)):
        proposals[index, 0] = proposals[index, 1] = index + 1
    return scan_indicators(slab, point, proposals, uniforms, True)


@jitable
def _compute_log_scan_probability(slab: SlabPrior, point: EvaluatedPoint, included: Bools) -> float:
    """Return the log probability that a scan from `point` ends at the indicators `included`."""
    initial, is_unchanged = included.copy(), np.empty(len(included) - 1)
    set_indicators(slab, point.included, initial)
    for index in range(len(is_unchanged)):
        is_unchanged[index] = initial[index + 1] == included[index + 1]
    return _scan_all_indicators(slab, point, is_unchanged)[1]


class LaplaceEstimate(NamedTuple):
    target: JointTarget
    state: JointState
    best_included: Bools  # (indicator,): the output of a greedy scan from the state
    best_value: Floats  # (coefficient,): the Newton step into that set


@native
def estimate_log_mass(pointer: Pointer[LaplaceEstimate], _: int) -> float:
    """Return Laplace's log mass of the mode at the state, summed over nearby sets of terms."""
    target, state, best_included, best_value = pointer[0]
    slab, point, thresholds = (
        target.slab,
        load_point(target, state),
        np.empty(len(best_included) - 1),
    )
    fill(0.5, thresholds, len(thresholds))
    included = _scan_all_indicators(slab, point, thresholds)[0]
    set_indicators(slab, included, best_included)
    copy(apply_step(compute_newton_step(slab, point, included), 1.0), best_value, len(best_value))
    log_mass = point.log_posterior + HALF_LOG_2PI * len(point.included)
    log_mass -= compute_newton_step(slab, point, point.included).log_det
    if included is point.included:
        log_mass -= _compute_log_scan_probability(slab, point, best_included)
    return log_mass
