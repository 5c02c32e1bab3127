"""Metropolis updates of a group-level term's covariance given its effects u.

The likelihood does not change, and the conditional depends on u only through Σuu′, so many steps
cost less than a pass over the rows. They mix well if the levels' effects are well determined.
"""

import math

import numpy as np

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.kernels.jit.decorators import jitable
from pymc_smoothmix.kernels.jit.native import Pointer, native
from pymc_smoothmix.kernels.linalg.cholesky import solve_lower
from pymc_smoothmix.kernels.linalg.tiles import dot
from pymc_smoothmix.kernels.multilevel.batched import multiply_levels
from pymc_smoothmix.kernels.multilevel.hyperparameters import propose_hyperparameter
from pymc_smoothmix.kernels.multilevel.term import (
    GroupTerm,
    build_covariance_factor,
    build_factor,
    compute_effects,
)
from pymc_smoothmix.kernels.random.discrete import accept_proposal

_SCAN_COUNT = 4
_LOG_SCALE_UNIT = 1e-100  # with which asinh(σ/unit) is log σ plus a constant


@native
def update_centered_covariance(
    pointer: Pointer[tuple[np.random.Generator, GroupTerm]], phase: int
) -> float:
    rng, term = pointer[0]
    if not term.included[0]:
        return np.nan
    effects, effect_count = compute_effects(term), len(term.basis)
    for v, values in enumerate(term.hyperparameters):
        scatter, count = np.zeros((effect_count, effect_count)), 0
        for s in range(len(term.covariance_index)):
            if term.covariance_index[s] == v:
                block, count = effects[s * effect_count :], count + effects.shape[1]
                for a in range(effect_count):
                    for b in range(effect_count):
                        scatter[a, b] += dot(block[a], block[b], effects.shape[1])
        log_density = _compute_log_density(values, scatter, count)
        for step in range(_SCAN_COUNT * len(values)):
            index = step % len(values)
            old, size = values[index], (1.6 if index < effect_count else 2.3) / math.sqrt(count)
            log_ratio = propose_hyperparameter(rng, term, values, index, size, _LOG_SCALE_UNIT)
            proposed = _compute_log_density(values, scatter, count)
            if proposed < np.inf and accept_proposal(rng, log_ratio + proposed - log_density):
                log_density = proposed
            else:
                values[index] = old
    multiply_levels(invert_transposed(build_factor(term)), effects, term.standardized, True)
    return np.nan


@jitable
def invert_transposed(factor: Floats) -> Floats:
    """Return the transposed inverse of the lower triangular `factor`."""
    result = np.zeros(factor.shape)
    for a in range(len(factor)):
        result[a, a] = 1.0
        solve_lower(factor, result[a])
    return result


@jitable
def _compute_log_density(hyperparameters: Floats, scatter: Floats, count: int) -> float:
    """Return the normal log density of `count` vectors with Σuu′ = `scatter`, up to a constant."""
    factor, total = build_covariance_factor(hyperparameters, len(scatter)), 0.0
    inverse = invert_transposed(factor)
    for a in range(len(scatter)):
        total -= count * np.log(factor[a, a])
        for b in range(len(scatter)):
            total -= 0.5 * scatter[a, b] * dot(inverse[a], inverse[b], len(scatter))
    return total
