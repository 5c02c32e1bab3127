"""Metropolis updates of a group-level term's covariance and indicator, which carry the effects.

Under the quadratic log-likelihood b′u − ½u′Hu, each level's ε is N(m, (LL′)⁻¹) given the
hyperparameters. The move holds L′(ε − m) fixed (Christensen, Roberts and Sköld, 2006). That is the
centred parameterisation for a level with many rows, and the non-centred one for a small variance.
If the log-likelihood is that quadratic, the effects are integrated out exactly.

Several steps are made under the quadratic alone, at a cost that does not grow with the rows, and
one evaluation of the likelihood accepts or rejects them all (Liu, 2001, §9.4.3).
"""

from typing import NamedTuple

import numpy as np

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.kernels.chain import TUNE
from pymc_smoothmix.kernels.jit.decorators import jitable
from pymc_smoothmix.kernels.jit.native import BoundFunction, Pointer, call_native, native
from pymc_smoothmix.kernels.multilevel.batched import (
    add_levels,
    add_log_determinants,
    add_upper_product,
    copy_levels,
    dot_levels,
    factorize_levels,
    multiply_levels,
    solve_lower_levels,
    solve_upper_levels,
)
from pymc_smoothmix.kernels.multilevel.hyperparameters import (
    adapt_step_size,
    compute_half_t_log_density,
    draw_from_prior,
    draw_half_t,
    propose_hyperparameter,
)
from pymc_smoothmix.kernels.multilevel.term import GroupTerm, build_factor
from pymc_smoothmix.kernels.random.discrete import accept_proposal


class LevelLikelihood(NamedTuple):
    """`function(0)` returns the log-likelihood at `effects`, which the quadratic approximates."""

    function: BoundFunction
    effects: Floats  # (set × effect, level): u
    curvature: Floats  # (set × effect, set × effect, level): H
    linear_term: Floats  # (set × effect, level): b


class CovarianceMove(NamedTuple):
    rng: np.random.Generator
    term: GroupTerm
    likelihood: LevelLikelihood
    step_sizes: Floats  # (covariance, hyperparameter)
    round_count: int  # evaluations of the likelihood
    step_count: int  # in each round


@native
def update_covariance(pointer: Pointer[CovarianceMove], phase: int) -> float:
    """Propose to flip any indicator, and then to change the hyperparameters."""
    move = pointer[0]
    rng, term, likelihood = move.rng, move.term, move.likelihood
    _, cholesky, mean = _approximate_levels(term, likelihood)
    whitened, units = np.zeros(mean.shape), _compute_units(term, likelihood.curvature)
    add_upper_product(1.0, cholesky, term.standardized, whitened)
    add_levels(-1.0, mean, whitened)
    log_density = _evaluate_whitened(term, likelihood, whitened)[0]

    if term.log_odds < np.inf:
        saved = term.hyperparameters.copy()
        log_ratio = _propose_flip(rng, term, units)
        proposed, value = _evaluate_whitened(term, likelihood, whitened)
        if proposed < np.inf and accept_proposal(rng, log_ratio + proposed - log_density):
            log_density = proposed
            copy_levels(value, term.standardized)
        else:
            term.included[0] = 1.0 - term.included[0]
            copy_levels(saved, term.hyperparameters)
    if not term.included[0]:
        draw_from_prior(rng, term)
        return np.nan

    accepted_count, log_marginal = 0, _compute_log_marginal(term, likelihood)
    for _ in range(move.round_count):
        saved = term.hyperparameters.copy()
        new_marginal, has_moved = _walk_on_quadratic(move, units, log_marginal, phase)
        if not has_moved:
            continue
        proposed, value = _evaluate_whitened(term, likelihood, whitened)
        log_ratio = proposed - new_marginal - (log_density - log_marginal)
        if proposed < np.inf and accept_proposal(rng, log_ratio):
            log_density, log_marginal, accepted_count = proposed, new_marginal, accepted_count + 1
            copy_levels(value, term.standardized)
        else:
            copy_levels(saved, term.hyperparameters)
    return accepted_count / move.round_count


@jitable
def _walk_on_quadratic(
    move: CovarianceMove, units: Floats, log_marginal: float, phase: int
) -> tuple[float, bool]:
    """Make Metropolis steps in place. Return `_compute_log_marginal`, and whether any was accepted.

    The scan starts anywhere and runs in either direction, which makes it reversible.
    """
    rng, term, step_sizes = move.rng, move.term, move.step_sizes
    position, stride = int(rng.random() * step_sizes.size), 1 if rng.random() < 0.5 else -1
    has_moved = False
    for step in range(move.step_count):
        v, index = divmod((position + stride * step) % step_sizes.size, step_sizes.shape[1])
        values, size = term.hyperparameters[v], step_sizes[v, index]
        old = values[index]
        log_ratio = propose_hyperparameter(rng, term, values, index, size, units[v, index])
        proposed = _compute_log_marginal(term, move.likelihood)
        is_accepted = proposed < np.inf and accept_proposal(
            rng, log_ratio + proposed - log_marginal
        )
        if is_accepted:
            log_marginal, has_moved = proposed, True
        else:
            values[index] = old
        if phase == TUNE:
            step_sizes[v, index] = adapt_step_size(size, is_accepted)
    return log_marginal, has_moved


@jitable
def _compute_log_marginal(term: GroupTerm, likelihood: LevelLikelihood) -> float:
    """Return the quadratic log-likelihood with the effects integrated out."""
    _, cholesky, mean = _approximate_levels(term, likelihood)
    return 0.5 * dot_levels(mean, mean) + _compute_log_jacobian(cholesky)


@jitable
def _approximate_levels(
    term: GroupTerm, likelihood: LevelLikelihood
) -> tuple[Floats, Floats, Floats]:
    """Return Λ, L and L′m."""
    factor, mean = build_factor(term), np.empty(term.standardized.shape)
    cholesky = factorize_levels(factor, likelihood.curvature)
    multiply_levels(factor, likelihood.linear_term, mean, True)
    solve_lower_levels(cholesky, mean)
    return factor, cholesky, mean


@jitable
def _evaluate_whitened(
    term: GroupTerm, likelihood: LevelLikelihood, whitened: Floats
) -> tuple[float, Floats]:
    """Return the log density of y and `whitened` given the hyperparameters, and ε."""
    factor, cholesky, value = _approximate_levels(term, likelihood)
    add_levels(1.0, whitened, value)
    solve_upper_levels(cholesky, value)
    multiply_levels(factor, value, likelihood.effects, False)
    log_density = call_native(likelihood.function, 0) - 0.5 * dot_levels(value, value)
    return log_density + _compute_log_jacobian(cholesky), value


@jitable
def _compute_log_jacobian(cholesky: Floats) -> float:
    terms, total = np.zeros(cholesky.shape[2]), 0.0
    add_log_determinants(-1.0, cholesky, terms)
    for term in terms:
        total += term
    return total


@jitable
def _compute_units(term: GroupTerm, curvature: Floats) -> Floats:
    """Return for each sd the standard error of a typical level's effect, within the prior's."""
    units, effect_count = np.zeros(term.hyperparameters.shape), len(term.basis)
    for index in range(len(curvature)):
        total, v = 0.0, term.covariance_index[index // effect_count]
        for information in curvature[index, index]:
            total += information
        precision = total / curvature.shape[2] + term.prior_scale**-2
        units[v, index % effect_count] = precision**-0.5
    return units


@jitable
def _propose_flip(rng: np.random.Generator, term: GroupTerm, units: Floats) -> float:
    """Flip the indicator in place, and return the log ratio of the priors and the proposals.

    An indicator is uncertain only if the sds are near the smallest that the data can detect, so an
    entering term draws them at that scale. A leaving term draws them from the prior.
    """
    is_entering, log_ratio = not term.included[0], term.log_odds
    for v, values in enumerate(term.hyperparameters):
        for a in range(len(term.basis)):
            scale = 2.0 * units[v, a] * term.standardized.shape[1] ** -0.25
            if is_entering:
                values[a] = draw_half_t(rng, scale)
            log_ratio += compute_half_t_log_density(values[a], term.prior_scale)
            log_ratio -= compute_half_t_log_density(values[a], scale)
            if not is_entering:
                values[a] = draw_half_t(rng, term.prior_scale)
    term.included[0] = is_entering
    return log_ratio if is_entering else -log_ratio
