"""Updates of a term whose levels contain those of another, with the sum of their effects fixed.

If the inner levels have many rows, only that sum is well determined. It is all that the likelihood
sees, so the inner term's prior takes the likelihood's place. A change Δ of the outer effects
changes the inner ε by −QΔ, with Q = Λ⁻¹R, so that prior is exactly quadratic in the outer effects.
"""

import math
from typing import NamedTuple

import numpy as np

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.kernels.jit.decorators import jitable
from pymc_smoothmix.kernels.jit.native import BoundFunction, Pointer, call_native, native
from pymc_smoothmix.kernels.linalg.tiles import add_product, add_scaled, dot, fill
from pymc_smoothmix.kernels.multilevel.batched import add_levels, dot_levels, multiply_levels
from pymc_smoothmix.kernels.multilevel.centered_move import invert_transposed
from pymc_smoothmix.kernels.multilevel.covariance_move import LevelLikelihood
from pymc_smoothmix.kernels.multilevel.term import GroupTerm, build_factor, compute_effects


class NestedMove(NamedTuple):
    rng: np.random.Generator
    outer: GroupTerm
    inner: GroupTerm
    outer_level: Ints  # (inner level,)
    inner_counts: Floats  # (outer level,)
    # (outer set × effect, inner set × effect): R′; zero for an effect outside the inner basis
    conversion: Floats
    likelihood: LevelLikelihood  # of the outer term
    covariance_move: BoundFunction  # on `likelihood`; empty if `conversion` has a zero row


@native
def evaluate_quadratic(pointer: Pointer[tuple[Floats, Floats, Floats]], _: int) -> float:
    """Return b′u − ½u′Hu for the context (u, H, b)."""
    effects, curvature, linear_term = pointer[0]
    return dot_levels(effects, _subtract_product(0.5, curvature, effects, linear_term))


@jitable
def _subtract_product(factor: float, curvature: Floats, effects: Floats, start: Floats) -> Floats:
    """Return start − factor·Hu."""
    result = start.copy()
    for a in range(len(effects)):
        for b in range(len(effects)):
            add_product(-factor, curvature[a, b], effects[b], result[a], effects.shape[1])
    return result


@native
def update_nested_terms(pointer: Pointer[NestedMove], phase: int) -> float:
    move = pointer[0]
    outer, inner = move.outer, move.inner
    if not inner.included[0]:
        return np.nan
    response = np.empty(move.conversion.shape)  # Q′
    multiply_levels(move.conversion, invert_transposed(build_factor(inner)), response, False)
    change = compute_effects(outer)
    _write_quadratic(move, response, change)
    if outer.included[0]:
        _draw_outer_effects(move)
    acceptance = call_native(move.covariance_move, phase)

    add_levels(-1.0, compute_effects(outer), change)
    inner_change = np.empty((len(inner.standardized), change.shape[1]))
    multiply_levels(response, change, inner_change, True)
    for a, values in enumerate(inner.standardized):
        for level in range(len(values)):
            values[level] += inner_change[a, move.outer_level[level]]
    return acceptance


@jitable
def _write_quadratic(move: NestedMove, response: Floats, effects: Floats) -> None:
    """Write H and b, given Q′ and the current outer `effects`."""
    (_, _, curvature, linear_term), level_count = move.likelihood, len(move.inner_counts)
    sums = np.zeros((len(move.inner.standardized), level_count))
    for a, values in enumerate(move.inner.standardized):
        for level in range(len(values)):
            sums[a, move.outer_level[level]] += values[level]
    multiply_levels(response, sums, linear_term, False)
    for a in range(len(response)):
        for b in range(len(response)):
            fill(0.0, curvature[a, b], level_count)
            entry = dot(response[a], response[b], len(sums))
            add_scaled(entry, move.inner_counts, curvature[a, b], level_count)
            add_product(1.0, curvature[a, b], effects[b], linear_term[a], level_count)


@jitable
def _draw_outer_effects(move: NestedMove) -> None:
    """Draw in turn each effect that the inner basis spans from its normal conditional."""
    (_, _, curvature, linear_term), value = move.likelihood, move.outer.standardized
    directions = invert_transposed(build_factor(move.outer))  # of ε, for each effect
    for a, direction in enumerate(directions):
        gradient = _subtract_product(1.0, curvature, compute_effects(move.outer), linear_term)[a]
        prior_precision = dot(direction, direction, len(direction))
        is_spanned = dot(move.conversion[a], move.conversion[a], move.conversion.shape[1]) > 0.0
        for level in range(value.shape[1] if is_spanned else 0):
            precision = curvature[a, a, level] + prior_precision
            for b in range(len(value)):
                gradient[level] -= direction[b] * value[b, level]
            step = gradient[level] / precision + move.rng.standard_normal() / math.sqrt(precision)
            for b in range(len(value)):
                value[b, level] += step * direction[b]
