"""Metropolis–Hastings steps with Newton proposals, within or between coefficient subsets.

The method is that of Villani, Kohn and Nott (2012). Every proposal distribution is a deterministic
function of the current point and the destination subset, and the same function gives the reverse
proposal. The step is rejected if that function fails in either direction.

A `target` has the fields `slab` and `newton_steps`, and `evaluate(target, included, value)` returns
an `EvaluatedPoint`.
"""

import math
from typing import Any

import numpy as np

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.kernels.jit.decorators import jitable
from pymc_smoothmix.kernels.random.discrete import accept_proposal
from pymc_smoothmix.kernels.selection.local_jump import (
    MIN_COMMON_COEFFICIENTS,
    Metric,
    propose_local_jump,
)
from pymc_smoothmix.kernels.selection.masks import filter_by_membership
from pymc_smoothmix.kernels.selection.newton import (
    Evaluate,
    EvaluatedPoint,
    GaussianApproximation,
    ProposalShape,
    apply_step,
    build_proposal_shape,
    compute_newton_step,
    compute_t_log_density,
    draw_t_proposal,
)
from pymc_smoothmix.kernels.selection.subsets import scan_indicators

# Indices into the `acceptance_probabilities` of `update_block`.
UPDATE, JUMP = 0, 1

_MAX_STEP_HALVINGS = 40
_RANDOM_WALK_PROBABILITY = 0.1
_MIN_STEP_FRACTION = 0.02
_TARGET_ACCEPTANCE = 0.5
_LEARNING_RATE = 0.1


@jitable
def _approximate_posterior(
    evaluate: Evaluate, target: Any, point: EvaluatedPoint, included: Ints, shape: ProposalShape
) -> GaussianApproximation:
    """Return the Gaussian approximation after Newton steps from `point` into the subset `included`.

    Its precision is the curvature used in the last step.
    """
    approximation = compute_newton_step(target.slab, point, included)
    for _ in range(target.newton_steps - 1 if shape.step_fraction == 1.0 else 0):
        approximation = compute_newton_step(
            target.slab, evaluate(target, included, apply_step(approximation, 1.0)), included
        )
    return approximation


@jitable
def take_metropolis_step(
    rng: np.random.Generator,
    evaluate: Evaluate,
    target: Any,
    current: EvaluatedPoint,
    indicator_proposals: Ints,
    require_jump: bool,
    shape: ProposalShape,
) -> tuple[EvaluatedPoint, float]:
    """Propose a subset by `scan_indicators`, then coefficients within it, and accept or reject.

    The acceptance probability is min(1, p(new)·q(current | new) / (p(current)·q(new | current))).
    Return the next point and that probability. If `require_jump` and the scan accepts none of
    `indicator_proposals`, return `current` and NaN.
    """
    uniforms = np.empty(len(indicator_proposals))
    for i in range(len(indicator_proposals)):
        uniforms[i] = rng.random()
    included, log_forward = scan_indicators(
        target.slab, current, indicator_proposals, uniforms, True
    )
    if require_jump and included is current.included:
        return current, np.nan

    if included is not current.included and _chooses_local_jump(rng, current, included):
        metric = Metric(target.slab.precision, target.slab.root_scale)
        proposed, log_ratio = propose_local_jump(
            rng, evaluate, target, metric, current, included, shape
        )
    else:
        forward = _approximate_posterior(evaluate, target, current, included, shape)
        if not math.isfinite(forward.log_det):
            return current, 0.0
        proposed = evaluate(target, included, draw_t_proposal(rng, forward, shape))
        reverse = _approximate_posterior(evaluate, target, proposed, current.included, shape)
        log_ratio = compute_t_log_density(reverse, shape, current.value)
        log_ratio -= compute_t_log_density(forward, shape, proposed.value)
    if not math.isfinite(log_ratio):
        return current, 0.0
    log_ratio += scan_indicators(target.slab, proposed, indicator_proposals, uniforms, False)[1]
    return accept_or_reject(rng, current, proposed, log_ratio - log_forward)


@jitable
def _chooses_local_jump(rng: np.random.Generator, current: EvaluatedPoint, included: Ints) -> bool:
    """Choose at random whether to use the local jump.

    The probability depends only on the coefficients common to both subsets, so it is equal in both
    directions.
    """
    common = filter_by_membership(included, current.included, len(current.value), np.bool_(True))
    return len(common) >= MIN_COMMON_COEFFICIENTS and rng.random() < 0.5


@jitable
def accept_or_reject(
    rng: np.random.Generator,
    current: EvaluatedPoint,
    proposed: EvaluatedPoint,
    log_correction: float,
) -> tuple[EvaluatedPoint, float]:
    """Apply the Metropolis–Hastings test; return the next point and the acceptance probability."""
    log_ratio = proposed.log_posterior - current.log_posterior + log_correction
    if not math.isfinite(proposed.log_posterior) or math.isnan(log_ratio):
        return current, 0.0
    point = proposed if accept_proposal(rng, log_ratio) else current
    return point, math.exp(min(log_ratio, 0.0))


@jitable
def update_block(
    rng: np.random.Generator,
    evaluate: Evaluate,
    target: Any,
    point: EvaluatedPoint,
    indicator_proposals: Ints,
    step_fraction: float,
    degrees_of_freedom: float,
    acceptance_probabilities: Floats,
) -> EvaluatedPoint:
    """Attempt a jump to another subset of terms, then update the included coefficients.

    The update takes `step_fraction` of the Newton step, and is occasionally followed by a
    random-walk step. The entries JUMP and UPDATE of `acceptance_probabilities` are overwritten.
    """
    coefficient_count, no_proposals = len(point.value), indicator_proposals[:0]
    jump_shape = build_proposal_shape(1.0, degrees_of_freedom, coefficient_count)
    point, acceptance_probabilities[JUMP] = take_metropolis_step(
        rng, evaluate, target, point, indicator_proposals, True, jump_shape
    )
    shape = build_proposal_shape(step_fraction, degrees_of_freedom, coefficient_count)
    point, acceptance_probabilities[UPDATE] = take_metropolis_step(
        rng, evaluate, target, point, no_proposals, False, shape
    )
    if rng.random() < _RANDOM_WALK_PROBABILITY:
        # Far in a tail the Newton step overshoots, and only a random-walk step of suitable length
        # is accepted.
        scale = math.exp(1.5 - 4.0 * rng.random()) / math.sqrt(max(len(point.included), 1))
        random_walk_shape = ProposalShape(0.0, scale, jump_shape.degrees_of_freedom)
        point, _ = take_metropolis_step(
            rng, evaluate, target, point, no_proposals, False, random_walk_shape
        )
    return point


@jitable
def adapt_step_fraction(step_fraction: float, acceptance_probability: float) -> float:
    """Return `step_fraction`, adjusted on the log scale towards the target acceptance rate."""
    step_fraction *= math.exp(_LEARNING_RATE * (acceptance_probability - _TARGET_ACCEPTANCE))
    return min(max(step_fraction, _MIN_STEP_FRACTION), 1.0)


@jitable
def take_damped_newton_step(
    evaluate: Evaluate, target: Any, current: EvaluatedPoint
) -> EvaluatedPoint:
    """Take a Newton step, halving it until the log posterior does not decrease.

    This does not preserve the posterior distribution, so it is valid only during warm-up.
    """
    approximation = compute_newton_step(target.slab, current, current.included)
    step_fraction = 1.0
    for _ in range(_MAX_STEP_HALVINGS):
        candidate = evaluate(target, current.included, apply_step(approximation, step_fraction))
        if current.log_posterior - 1e-6 <= candidate.log_posterior < np.inf:
            return candidate
        step_fraction *= 0.5
    return current
