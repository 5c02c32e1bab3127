"""A jump between two subsets of terms that draws only the entering coefficients.

A proposal for all coefficients is almost never accepted if they include a large non-Gaussian block,
such as a factor with few events per level. Let C be the coefficients in both subsets, F those in
only one, and G a matrix that does not depend on the coefficients. This jump holds fixed

    u = β_C + (G_CC)⁻¹·G_CF·β_F.

The map is a shear, so its Jacobian determinant is 1. In a block, G is the unscaled prior precision,
which is proportional to X′X, so u is the projection of the linear predictor on the common columns.
The joint Newton move uses the same G; term jumps use the frozen curvature of all coefficients.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.kernels.jit.decorators import jitable
from pymc_smoothmix.kernels.linalg.cholesky import factorize, solve_lower, solve_upper
from pymc_smoothmix.kernels.linalg.tiles import add_scaled, dot
from pymc_smoothmix.kernels.selection.masks import filter_by_membership
from pymc_smoothmix.kernels.selection.newton import (
    Evaluate,
    EvaluatedPoint,
    GaussianApproximation,
    ProposalShape,
    SlabPrior,
    compute_t_log_density,
    draw_t_proposal,
)

MIN_COMMON_COEFFICIENTS = 25


class Metric(NamedTuple):
    """The matrix G, as `matrix` = diag(d)·G·diag(d). It must be the same in both directions."""

    matrix: Floats  # (coefficient, coefficient)
    root_scale: Floats  # (coefficient,): d


class JumpSubspace(NamedTuple):
    """The affine subspace origin + w′·directions that a jump can reach, where w = β[entering]."""

    entering: Ints
    origin: Floats  # (coefficient,)
    directions: Floats  # (entering coefficient, coefficient)
    approximation: GaussianApproximation  # of the posterior of w


@jitable
def propose_local_jump(
    rng: np.random.Generator,
    evaluate: Evaluate,
    target: Any,
    metric: Metric,
    current: EvaluatedPoint,
    included: Ints,
    shape: ProposalShape,
) -> tuple[EvaluatedPoint, float]:
    """Return a point in the subset `included` and log q(reverse)/q(forward), or NaN on failure."""
    forward = build_subspace(target.slab, metric, current, included)
    if not math.isfinite(forward.approximation.log_det):
        return current, np.nan
    proposed = evaluate(target, included, draw_in_subspace(rng, forward, shape))
    reverse = build_subspace(target.slab, metric, proposed, current.included)
    log_ratio = compute_log_proposal(reverse, shape, current.value)
    return proposed, log_ratio - compute_log_proposal(forward, shape, proposed.value)


@jitable
def _compute_directions(metric: Metric, common: Ints, factor: Floats, changed: Ints) -> Floats:
    """Return the change in β per unit increase of each `changed` coefficient, at fixed u.

    The result is (changed coefficient, coefficient).
    """
    directions, slopes = np.zeros((len(changed), len(metric.matrix))), np.empty(len(common))
    for index, coefficient in enumerate(changed):
        for a, other in enumerate(common):
            slopes[a] = metric.matrix[other, coefficient] / metric.root_scale[coefficient]
        solve_lower(factor, slopes)
        solve_upper(factor, slopes)
        for a, other in enumerate(common):
            directions[index, other] = -metric.root_scale[other] * slopes[a]
        directions[index, coefficient] = 1.0
    return directions


@jitable
def build_subspace(
    slab: SlabPrior, metric: Metric, point: EvaluatedPoint, included: Ints
) -> JumpSubspace:
    """Take a Newton step from `point` into the subset `included`, at fixed u."""
    coefficient_count = len(point.value)
    common = filter_by_membership(included, point.included, coefficient_count, np.bool_(True))
    entering = filter_by_membership(included, point.included, coefficient_count, np.bool_(False))
    leaving = filter_by_membership(point.included, included, coefficient_count, np.bool_(False))
    factor, origin = factorize(metric.matrix, common)[0], point.value.copy()
    leaving_directions = _compute_directions(metric, common, factor, leaving)
    for index, coefficient in enumerate(leaving):
        add_scaled(-point.value[coefficient], leaving_directions[index], origin, coefficient_count)

    # The log posterior's gradient at `origin`, from the expansion at `point`.
    gradient = point.gradient.copy()
    for coefficient in range(coefficient_count):
        add_scaled(
            point.value[coefficient] - origin[coefficient],
            point.curvature[coefficient],
            gradient,
            coefficient_count,
        )
        add_scaled(
            slab.mean[coefficient] - point.value[coefficient],
            slab.precision[coefficient],
            gradient,
            coefficient_count,
        )

    directions, entering_count = (
        _compute_directions(metric, common, factor, entering),
        len(entering),
    )
    step, curvature, product = (
        np.empty(entering_count),
        np.empty((entering_count, entering_count)),
        np.empty(coefficient_count),
    )
    all_indices = np.empty(entering_count, dtype=np.int64)
    for a in range(entering_count):
        step[a], all_indices[a] = dot(directions[a], gradient, coefficient_count), a
        for coefficient in range(coefficient_count):
            product[coefficient] = dot(
                point.curvature[coefficient], directions[a], coefficient_count
            )
        for b in range(a + 1):
            curvature[a, b] = dot(directions[b], product, coefficient_count)
    factor, log_det = factorize(curvature, all_indices)
    solve_lower(factor, step)
    solve_upper(factor, step)
    log_det = log_det if math.isfinite(dot(step, step, entering_count)) else np.nan
    approximation = GaussianApproximation(
        all_indices, np.zeros(entering_count), step, factor, log_det
    )
    return JumpSubspace(entering, origin, directions, approximation)


@jitable
def draw_in_subspace(
    rng: np.random.Generator, subspace: JumpSubspace, shape: ProposalShape
) -> Floats:
    """Draw proposed coefficients (coefficient,) from the t distribution on `subspace`."""
    value, entering = subspace.origin.copy(), draw_t_proposal(rng, subspace.approximation, shape)
    for index in range(len(entering)):
        add_scaled(entering[index], subspace.directions[index], value, len(value))
    return value


@jitable
def compute_log_proposal(subspace: JumpSubspace, shape: ProposalShape, value: Floats) -> float:
    """Return the log density with which `draw_in_subspace` proposes `value` (coefficient,)."""
    entering = np.empty(len(subspace.entering))
    for index, coefficient in enumerate(subspace.entering):
        entering[index] = value[coefficient]
    return compute_t_log_density(subspace.approximation, shape, entering)
