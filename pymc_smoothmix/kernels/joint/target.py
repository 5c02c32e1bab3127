"""The posterior of all coefficients, with the allocations summed out and a fixed curvature.

Block updates mix slowly along ridges that run across the components and the gate. With a curvature
that warm-up has estimated, a move on all coefficients costs one gradient for each evaluation.
"""

from typing import NamedTuple

import numpy as np

from pymc_smoothmix.array_types import Bools, Floats, Ints
from pymc_smoothmix.kernels.chain import GRADIENT_CACHE
from pymc_smoothmix.kernels.jit.decorators import jitable
from pymc_smoothmix.kernels.likelihood.buffered import BufferedLikelihood, evaluate_likelihood
from pymc_smoothmix.kernels.linalg.cholesky import CholeskyCache, factorize_cached
from pymc_smoothmix.kernels.linalg.tiles import copy
from pymc_smoothmix.kernels.selection.newton import (
    EvaluatedPoint,
    SlabPrior,
    compute_log_prior_without_det,
)
from pymc_smoothmix.kernels.selection.subsets import find_included_coefficients, set_indicators


class JointTarget(NamedTuple):
    likelihood: BufferedLikelihood
    slab: SlabPrior
    curvature: Floats  # (coefficient, coefficient): of the log-likelihood plus the log slab
    all_coefficients: Ints  # (coefficient,): 0, 1, 2, …
    newton_steps: int
    slab_cholesky: CholeskyCache


class JointState(NamedTuple):
    value: Floats  # the chain's coefficient array, flattened
    flat_index: Ints  # (coefficient,): into `value`
    included: Bools  # (indicator,)
    cached_likelihood: Floats  # (coefficient + 1,): the gradient, then the log-likelihood
    valid_cache: Ints  # (1,): see `GRADIENT_CACHE`


@jitable
def evaluate_joint(target: JointTarget, included: Ints, value: Floats) -> EvaluatedPoint:
    """Evaluate the posterior at `value` (coefficient,), which is zero outside `included`."""
    total, gradient = evaluate_likelihood(target.likelihood, value, target.all_coefficients)
    return build_point(target, included, value, total, gradient)


@jitable
def build_point(
    target: JointTarget, included: Ints, value: Floats, log_likelihood: float, gradient: Floats
) -> EvaluatedPoint:
    """Add the log prior to a log-likelihood that is already known."""
    log_det = factorize_cached(target.slab_cholesky, target.slab.precision, included)[1]
    log_posterior = log_likelihood + log_det
    log_posterior += compute_log_prior_without_det(target.slab, included, value)
    return EvaluatedPoint(
        included, value, log_likelihood, log_posterior, gradient, target.curvature
    )


@jitable
def load_point(target: JointTarget, state: JointState) -> EvaluatedPoint:
    """Evaluate the posterior at the chain's state, reusing the cached likelihood if it is valid."""
    included = find_included_coefficients(target.slab, state.included)
    value, cached = np.zeros(len(state.flat_index)), state.cached_likelihood
    for index in included:
        value[index] = state.value[state.flat_index[index]]
    if state.valid_cache[0] == GRADIENT_CACHE:
        return build_point(target, included, value, cached[-1], cached[:-1])
    return evaluate_joint(target, included, value)


@jitable
def store_point(target: JointTarget, state: JointState, point: EvaluatedPoint) -> None:
    """Write the coefficients and indicators of `point` to the state, and cache its likelihood."""
    set_indicators(target.slab, point.included, state.included)
    for index in point.included:
        state.value[state.flat_index[index]] = point.value[index]
    copy(point.gradient, state.cached_likelihood, len(point.gradient))
    state.cached_likelihood[-1] = point.log_likelihood
    state.valid_cache[0] = GRADIENT_CACHE
