"""The arrays of one group-level term, and the linear maps between its levels and the rows.

A level's *effects* u = Λε stack those of all coefficient sets, so Λ is block diagonal. Z is the map
from the effects to the linear predictor (component, row). `model/terms/group.py` has the model.

The rows' information about the linear predictor is W = diag(a) for a parameter of the family. The
gate depends only on differences between components, so there W = diag(a) − aa′/Σa.
"""

import math
from typing import NamedTuple

import numpy as np

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.kernels.jit.decorators import jit_no_alloc, jitable
from pymc_smoothmix.kernels.linalg.tiles import add_scaled, copy, fill, multiply
from pymc_smoothmix.kernels.multilevel.batched import multiply_levels


class GroupTerm(NamedTuple):
    predictor: int
    is_gate: bool
    level: Ints  # (row,): unsigned, which avoids the check for negative indices
    basis: Floats  # (effect, row): z
    multipliers: Floats  # (set, component): the transposed sharing matrix
    covariance_index: Ints  # (set,)
    hyperparameters: Floats  # (covariance, effect + pair): σ, then the partial correlations
    included: Floats  # (1,): γ
    standardized: Floats  # (set × effect, level): ε
    prior_scale: float  # of the half-t prior of σ
    log_odds: float  # of γ = 1; infinite if the term is always included


@jitable
def build_covariance_factor(hyperparameters: Floats, effect_count: int) -> Floats:
    """Return diag(σ)·C (effect, effect) for one row of `GroupTerm.hyperparameters`."""
    factor, index = np.zeros((effect_count, effect_count)), effect_count
    for a in range(effect_count):
        remainder = hyperparameters[a]
        for b in range(a if len(hyperparameters) > effect_count else 0):
            factor[a, b] = remainder * hyperparameters[index]
            remainder *= math.sqrt(1.0 - hyperparameters[index] ** 2)
            index += 1
        factor[a, a] = remainder
    return factor


@jitable
def build_factor(term: GroupTerm) -> Floats:
    """Return Λ, which is zero if the term is excluded."""
    size, effect_count = len(term.standardized), len(term.basis)
    factor = np.zeros((size, size))
    for s in range(len(term.covariance_index) if term.included[0] else 0):
        hyperparameters, first = term.hyperparameters[term.covariance_index[s]], s * effect_count
        block = build_covariance_factor(hyperparameters, effect_count)
        for a in range(effect_count):
            copy(block[a], factor[first + a, first:], effect_count)
    return factor


@jitable
def compute_effects(term: GroupTerm) -> Floats:
    """Return u (set × effect, level)."""
    effects = np.empty(term.standardized.shape)
    multiply_levels(build_factor(term), term.standardized, effects, False)
    return effects


@jit_no_alloc
def add_effects(
    term: GroupTerm, factor: float, effects: Floats, component: int, start: int, out: Floats
) -> None:
    """Add factor·Zu for one component to `out`, whose first element is row `start`."""
    level, effect_count = term.level[start:], len(term.basis)
    for index in range(len(effects)):
        multiplier = factor * term.multipliers[index // effect_count, component]
        z, values = term.basis[index % effect_count, start:], effects[index]
        for i in range(len(out) if multiplier != 0.0 else 0):
            out[i] += multiplier * z[i] * values[level[i]]


@jit_no_alloc
def add_by_level(term: GroupTerm, values: Floats, weight: Floats, out: Floats) -> None:
    """Add the sum of values·weight (row,) over each level's rows to `out` (level,)."""
    level = term.level
    for i in range(len(level)):
        out[level[i]] += values[i] * weight[i]


@jit_no_alloc
def combine_components(multipliers: Floats, values: Floats, out: Floats) -> None:
    """Set `out` (row,) to `multipliers` (component,) times `values` (component, row)."""
    fill(0.0, out, len(out))
    for k in range(len(values)):
        add_scaled(multipliers[k], values[k], out, len(out))


@jitable
def sum_scores(term: GroupTerm, score: Floats) -> Floats:
    """Return Z′·score (set × effect, level), for `score` (component, row)."""
    result, effect_count = np.zeros(term.standardized.shape), len(term.basis)
    set_score = np.empty(len(term.level))
    for s in range(len(term.multipliers)):
        combine_components(term.multipliers[s], score, set_score)
        for a in range(effect_count):
            add_by_level(term, set_score, term.basis[a], result[s * effect_count + a])
    return result


@jit_no_alloc
def write_pair_weights(
    information: Floats, is_gate: bool, left: Floats, right: Floats, out: Floats
) -> bool:
    """Set `out` (row,) to left′·W·right, for vectors (component,). Return False if it is zero."""
    is_nonzero = is_gate
    for k in range(len(information)):
        is_nonzero |= left[k] * right[k] != 0.0
    fill(0.0, out, len(out) if is_nonzero else 0)
    for k in range(len(information)):
        add_scaled(left[k] * right[k], information[k], out, len(out))
    for i in range(len(out) if is_gate else 0):
        total, left_sum, right_sum = 1e-300, 0.0, 0.0
        for k in range(len(information)):
            total += information[k, i]
            left_sum += left[k] * information[k, i]
            right_sum += right[k] * information[k, i]
        out[i] -= left_sum * right_sum / total
    return is_nonzero


@jitable
def sum_information(term: GroupTerm, information: Floats) -> Floats:
    """Return H = Z′WZ (set × effect, set × effect, level), for a = `information`."""
    (size, level_count), (effect_count, row_count) = term.standardized.shape, term.basis.shape
    result = np.zeros((size, size, level_count))
    weight, weighted_z = np.empty(row_count), np.empty(row_count)
    for s in range(len(term.multipliers)):
        for t in range(s + 1):
            left, right = term.multipliers[s], term.multipliers[t]
            is_nonzero = write_pair_weights(information, term.is_gate, left, right, weight)
            for a in range(effect_count if is_nonzero else 0):
                multiply(weight, term.basis[a], weighted_z, row_count)
                for b in range(a + 1 if s == t else effect_count):
                    row, column = s * effect_count + a, t * effect_count + b
                    add_by_level(term, weighted_z, term.basis[b], result[row, column])
                    copy(result[row, column], result[column, row], level_count)
    return result
