"""A quadratic approximation of the log-likelihood in one predictor, which warm-up averages.

Its gradient at η is s̄ − W̄(η − η̄). It only reparameterises the effects in the moves of the
covariance and of the fixed effects, so a poor approximation slows the chain but does not bias it.
"""

import math
from typing import NamedTuple

import numpy as np

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.kernels.chain import TUNE
from pymc_smoothmix.kernels.jit.decorators import jitable
from pymc_smoothmix.kernels.jit.native import Pointer, call_native, native
from pymc_smoothmix.kernels.linalg.tiles import add_product, dot, fill, multiply
from pymc_smoothmix.kernels.multilevel.batched import add_levels, copy_levels
from pymc_smoothmix.kernels.multilevel.rows import WITH_DERIVATIVES, RowLikelihood
from pymc_smoothmix.kernels.multilevel.term import (
    GroupTerm,
    add_by_level,
    add_effects,
    compute_effects,
    sum_information,
    sum_scores,
    write_pair_weights,
)

_REFRESH_INTERVAL = 10  # draws between updates of the level statistics, after the first as many


class FixedEffects(NamedTuple):
    """The fixed effects of the term's predictor, in order of their coefficient sets."""

    design: Floats  # (column, row)
    multipliers: Floats  # (set, component): the transposed sharing matrix
    set_offsets: Ints  # (set + 1,): the index of each set's first coefficient
    column: Ints  # (coefficient,)


class Surrogate(NamedTuple):
    eta: Floats  # (component, row): η̄
    score: Floats  # (component, row): s̄
    information: Floats  # (component, row): of W̄
    curvature: Floats  # (set × effect, set × effect, level): Z′W̄Z
    cross_curvature: Floats  # (coefficient, set × effect, level): Z′W̄X
    gram: Floats  # (coefficient, coefficient): X′W̄X
    draw_count: Ints  # (1,)


class SurrogateUpdate(NamedTuple):
    term: GroupTerm
    rows: RowLikelihood
    fixed_effects: FixedEffects
    surrogate: Surrogate
    remainder: Floats  # (component, row): η without the term
    linear_term: Floats  # (set × effect, level): the output, the gradient at u = 0


@native
def update_surrogate(pointer: Pointer[SurrogateUpdate], phase: int) -> float:
    """Write the linear term given the other terms. Under TUNE, first add the state to the means."""
    context = pointer[0]
    if phase == TUNE:
        _add_current_state(context)
    term, surrogate = context.term, context.surrogate
    score, deviation = surrogate.score.copy(), context.remainder.copy()
    add_levels(-1.0, surrogate.eta, deviation)
    for i in range(deviation.shape[1] if term.is_gate else 0):
        total, weighted_sum = 1e-300, 0.0
        for k in range(len(score)):
            total += surrogate.information[k, i]
            weighted_sum += surrogate.information[k, i] * deviation[k, i]
        for k in range(len(score)):
            deviation[k, i] -= weighted_sum / total
    for k in range(len(score)):
        add_product(-1.0, surrogate.information[k], deviation[k], score[k], score.shape[1])
    copy_levels(sum_scores(term, score), context.linear_term)
    return np.nan


@jitable
def compute_averaging_rate(surrogate: Surrogate) -> float:
    """The weight of draw t is then about t², which forgets the start."""
    return 3.0 / (surrogate.draw_count[0] + 3.0)


@jitable
def _add_current_state(context: SurrogateUpdate) -> None:
    term, (function, buffers), fixed_effects, surrogate, remainder, _ = context
    copy_levels(compute_effects(term), buffers.effects)
    if not math.isfinite(call_native(function, WITH_DERIVATIVES)):
        return
    eta, count = remainder.copy(), surrogate.draw_count[0]
    for k in range(len(eta)):
        add_effects(term, 1.0, buffers.effects, k, 0, eta[k])
    rate = compute_averaging_rate(surrogate)
    for mean, value in (
        (surrogate.eta, eta),
        (surrogate.score, buffers.score),
        (surrogate.information, buffers.information),
    ):
        for k in range(len(mean)):
            for i in range(mean.shape[1]):
                mean[k, i] = (1.0 - rate) * mean[k, i] + rate * value[k, i]
    surrogate.draw_count[0] += 1
    if count < _REFRESH_INTERVAL or count % _REFRESH_INTERVAL == 0:
        curvature = sum_information(term, surrogate.information)
        for a in range(len(curvature)):
            copy_levels(curvature[a], surrogate.curvature[a])
        _write_fixed_curvatures(term, fixed_effects, surrogate)


@jitable
def _write_fixed_curvatures(term: GroupTerm, fixed: FixedEffects, surrogate: Surrogate) -> None:
    (effect_count, row_count), offsets = term.basis.shape, fixed.set_offsets
    weight, weighted_x = np.empty(row_count), np.empty(row_count)
    for o in range(len(fixed.multipliers)):
        for s in range(len(term.multipliers)):
            is_nonzero = write_pair_weights(
                surrogate.information,
                term.is_gate,
                fixed.multipliers[o],
                term.multipliers[s],
                weight,
            )
            for a in range(offsets[o], offsets[o + 1] if is_nonzero else 0):
                multiply(weight, fixed.design[fixed.column[a]], weighted_x, row_count)
                for effect in range(effect_count):
                    out = surrogate.cross_curvature[a, s * effect_count + effect]
                    fill(0.0, out, len(out))
                    add_by_level(term, weighted_x, term.basis[effect], out)
        for p in range(o + 1):
            is_nonzero = write_pair_weights(
                surrogate.information,
                term.is_gate,
                fixed.multipliers[o],
                fixed.multipliers[p],
                weight,
            )
            for a in range(offsets[o], offsets[o + 1] if is_nonzero else 0):
                multiply(weight, fixed.design[fixed.column[a]], weighted_x, row_count)
                for b in range(offsets[p], min(offsets[p + 1], a + 1)):
                    entry = dot(weighted_x, fixed.design[fixed.column[b]], row_count)
                    surrogate.gram[a, b] = surrogate.gram[b, a] = entry
