"""The Newton step between coefficient subsets, and the multivariate t proposal based on it.

The method is that of Villani, Kohn and Nott (2012). These functions depend on the likelihood only
through its gradient and its curvature, which is the negative Hessian or an approximation to it.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.kernels.jit.decorators import jitable
from pymc_smoothmix.kernels.linalg.cholesky import factorize, solve_lower, solve_upper
from pymc_smoothmix.kernels.linalg.tiles import add_scaled, dot
from pymc_smoothmix.kernels.selection.heredity import (
    HeredityPrior,
    build_indicator_mask,
    compute_log_heredity,
)

HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)


class SlabPrior(NamedTuple):
    """The prior β_S ~ N(mean_S, (precision_SS)⁻¹) on the included subset S.

    Only coefficients that are always included may have a non-zero mean.
    """

    mean: Floats  # (coefficient,)
    precision: Floats  # (coefficient, coefficient)
    indicator_index: Ints  # (coefficient,): those with one indicator are included together
    log_odds: Floats  # (coefficient,): an indicator's log odds, stored at its first coefficient
    # (coefficient,): d in precision = diag(d)·G·diag(d), set by the scale hyperparameters
    root_scale: Floats
    heredity: HeredityPrior


class EvaluatedPoint(NamedTuple):
    """A subset S and its coefficients, with the log posterior and derivatives at that point."""

    included: Ints  # indices of the coefficients in S
    value: Floats  # (coefficient,): zero outside S
    log_likelihood: float
    log_posterior: float
    gradient: Floats  # (coefficient,): of the log-likelihood
    curvature: Floats  # (coefficient, coefficient): A = H + Q, of the log-likelihood plus the slab


type Evaluate = Callable[[Any, Ints, Floats], EvaluatedPoint]


class GaussianApproximation(NamedTuple):
    """The approximation N(start + step, (LL′)⁻¹) to the posterior on the subset `included`."""

    included: Ints
    start: Floats  # (coefficient,)
    step: Floats  # (included coefficient,)
    factor: Floats  # (included coefficient, included coefficient): L
    log_det: float  # log|L|; not finite if the step failed


@jitable
def compute_log_prior(slab: SlabPrior, included: Ints, value: Floats) -> float:
    """Return log p(β_S, S), including every constant that depends on S."""
    return factorize(slab.precision, included)[1] + compute_log_prior_without_det(
        slab, included, value
    )


@jitable
def compute_log_prior_without_det(slab: SlabPrior, included: Ints, value: Floats) -> float:
    """Return `compute_log_prior` without the term ½·log|precision_SS|."""
    total = compute_log_heredity(
        slab.heredity, build_indicator_mask(slab.heredity, slab.indicator_index, included)
    )
    deviation = _subtract_prior_mean(slab, included, value)
    for a in included:
        total += slab.log_odds[a] - HALF_LOG_2PI
        total -= 0.5 * deviation[a] * dot(slab.precision[a], deviation, len(deviation))
    return total


@jitable
def _subtract_prior_mean(slab: SlabPrior, included: Ints, value: Floats) -> Floats:
    """Return value − slab.mean (coefficient,), with zeros outside `included`."""
    deviation = np.zeros(len(value))
    for a in included:
        deviation[a] = value[a] - slab.mean[a]
    return deviation


@jitable
def compute_newton_step(
    slab: SlabPrior, point: EvaluatedPoint, included: Ints
) -> GaussianApproximation:
    """Maximise the log slab plus the quadratic expansion of the log-likelihood at `point`.

    The maximum is over the coefficients in S = `included`. This is equation (4.4) of Villani, Kohn
    and Nott (2012), β̂ = A_SS⁻¹(g + Hβ + Qm)_S. It is computed as an increment from β restricted to
    S, so that large coefficients cause no loss of precision.
    """
    dropped, gradient = point.value.copy(), point.gradient.copy()
    for a in included:
        dropped[a] = 0.0
    for b in range(len(dropped)):
        add_scaled(dropped[b], point.curvature[b], gradient, len(gradient))
        add_scaled(-dropped[b], slab.precision[b], gradient, len(gradient))
    step = compute_posterior_gradient(slab, included, point.value, gradient)
    factor, log_det = factorize(point.curvature, included)
    solve_lower(factor, step)
    solve_upper(factor, step)
    has_failed = not math.isfinite(dot(step, step, len(step)))
    return GaussianApproximation(
        included, point.value, step, factor, np.nan if has_failed else log_det
    )


@jitable
def compute_posterior_gradient(
    slab: SlabPrior, included: Ints, value: Floats, gradient: Floats
) -> Floats:
    """Return the log posterior's gradient in the `included` coefficients.

    `gradient` (coefficient,) is that of the log-likelihood.
    """
    total, deviation = np.empty(len(included)), _subtract_prior_mean(slab, included, value)
    for i, a in enumerate(included):
        total[i] = gradient[a] - dot(slab.precision[a], deviation, len(deviation))
    return total


@jitable
def apply_step(approximation: GaussianApproximation, step_fraction: float) -> Floats:
    """Return start + step_fraction·step (coefficient,), with zeros for excluded coefficients."""
    value = np.zeros(len(approximation.start))
    for i, index in enumerate(approximation.included):
        value[index] = approximation.start[index] + step_fraction * approximation.step[i]
    return value


class ProposalShape(NamedTuple):
    """A t proposal with mean start + step_fraction·step and covariance scale²·A⁻¹."""

    step_fraction: float
    scale: float
    degrees_of_freedom: float


@jitable
def build_proposal_shape(
    step_fraction: float, degrees_of_freedom: float, coefficient_count: int
) -> ProposalShape:
    """Return the shape whose Gaussian limit leaves the Gaussian approximation invariant.

    This holds for any `step_fraction`. If `degrees_of_freedom` is 0, it is chosen from
    `coefficient_count`.
    """
    # With fixed degrees of freedom, a t distribution diverges from the Gaussian as the dimension
    # grows.
    return ProposalShape(
        step_fraction,
        math.sqrt(step_fraction * (2.0 - step_fraction)),
        degrees_of_freedom or 10.0 + 3.0 * coefficient_count,
    )


@jitable
def draw_t_proposal(
    rng: np.random.Generator, approximation: GaussianApproximation, shape: ProposalShape
) -> Floats:
    """Draw coefficients (coefficient,) from the t proposal, with zeros for excluded ones."""
    nu = shape.degrees_of_freedom
    noise = np.empty(len(approximation.included))
    for i in range(len(noise)):
        noise[i] = rng.standard_normal()
    solve_upper(approximation.factor, noise)
    radius = shape.scale * math.sqrt((nu - 2.0) / (2.0 * rng.standard_gamma(0.5 * nu)))
    value = apply_step(approximation, shape.step_fraction)
    for i in range(len(noise)):
        value[approximation.included[i]] += radius * noise[i]
    return value


@jitable
def compute_t_log_density(
    approximation: GaussianApproximation, shape: ProposalShape, value: Floats
) -> float:
    """Return the log density with which `draw_t_proposal` proposes `value`.

    It includes every normalising constant, because the dimension changes between subsets.
    """
    nu, size = shape.degrees_of_freedom, len(approximation.included)
    squared_distance = 0.0
    for b in range(size):
        whitened = 0.0
        for a in range(b, size):
            index = approximation.included[a]
            deviation = (
                value[index]
                - approximation.start[index]
                - shape.step_fraction * approximation.step[a]
            )
            whitened += approximation.factor[a, b] * deviation
        squared_distance += whitened * whitened
    scale = (nu - 2.0) * shape.scale * shape.scale
    return (
        math.lgamma(0.5 * (nu + size))
        - math.lgamma(0.5 * nu)
        - 0.5 * size * math.log(scale * math.pi)
        + approximation.log_det
        - 0.5 * (nu + size) * math.log1p(squared_distance / scale)
    )
