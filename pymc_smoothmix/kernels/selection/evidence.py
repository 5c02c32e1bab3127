"""Laplace approximations to the evidence of coefficient subsets, updated one indicator at a time.

Expand the log-likelihood to second order at a point. Let A be its curvature plus the slab precision
Q, and b the gradient of that expansion of the log posterior at zero. For an
included subset S,

    log Z(S) = ½·b_S′·(A_SS)⁻¹·b_S − ½·log|A_SS| + ½·log|Q_SS| + log odds(S) + constant.

After the sweep operator is applied to the coefficients in S, as in stepwise regression, the change
in log Z from adding or removing a coefficient follows from its diagonal entries.
"""

import math
from typing import NamedTuple

import numpy as np

from pymc_smoothmix.array_types import Bools, Floats, Ints
from pymc_smoothmix.kernels.jit.decorators import jit_no_alloc, jitable
from pymc_smoothmix.kernels.linalg.tiles import add_scaled, dot
from pymc_smoothmix.kernels.selection.masks import build_mask
from pymc_smoothmix.kernels.selection.newton import EvaluatedPoint, SlabPrior


class EvidenceTables(NamedTuple):
    """The matrices [A, b] and Q, swept on the coefficients in S."""

    coefficient_index: Ints  # (entry,): the coefficients that are included or are candidates
    is_swept: Bools  # (entry,): whether the coefficient is in S
    posterior: Floats  # (entry, entry + 1): A, then b
    prior: Floats  # (entry, entry): Q


@jitable
def tabulate_evidence(
    slab: SlabPrior, point: EvaluatedPoint, candidate_indicators: Ints
) -> EvidenceTables:
    """Build the tables with S = `point.included`, for flips of `candidate_indicators`."""
    is_tabulated = build_mask(point.included, len(slab.indicator_index))
    indices, entry_count = np.empty(len(slab.indicator_index), dtype=np.int64), 0
    for index in range(len(indices)):
        for indicator in candidate_indicators:
            is_tabulated[index] |= slab.indicator_index[index] == indicator
        if is_tabulated[index]:
            indices[entry_count] = index
            entry_count += 1

    tables = _allocate_tables(indices[:entry_count])
    for i in range(entry_count):
        for j in range(entry_count):
            a, b = indices[i], indices[j]
            tables.posterior[i, j], tables.prior[i, j] = point.curvature[a, b], slab.precision[a, b]
    update_tables(slab, tables, point)
    return tables


@jitable
def _allocate_tables(coefficient_index: Ints) -> EvidenceTables:
    size = len(coefficient_index)
    matrices = np.zeros((size, size + 1)), np.zeros((size, size))
    return EvidenceTables(coefficient_index, np.zeros(size, np.bool_), matrices[0], matrices[1])


@jitable
def update_tables(slab: SlabPrior, tables: EvidenceTables, point: EvaluatedPoint) -> None:
    """Set S and b to those of `point`, whose curvature must be that of the tables."""
    indices, size = tables.coefficient_index, len(tables.coefficient_index)
    is_included = build_mask(point.included, len(point.value))
    # Expanding at β rather than at 0 avoids cancellation: only a step from β is solved for.
    gradient, swept_gradient = np.empty(size), np.zeros(size)
    for i in range(size):
        if tables.is_swept[i] != is_included[indices[i]]:
            _toggle_entry(tables, i)
        gradient[i] = point.gradient[indices[i]]
        for b in point.included:
            gradient[i] -= slab.precision[indices[i], b] * (point.value[b] - slab.mean[b])
        swept_gradient[i] = gradient[i] if tables.is_swept[i] else 0.0
    for i in range(size):
        offset = point.value[indices[i]] if tables.is_swept[i] else gradient[i]
        tables.posterior[i, size] = offset - dot(tables.posterior[i], swept_gradient, size)


@jitable
def copy_tables(tables: EvidenceTables) -> EvidenceTables:
    indices, is_swept, posterior, prior = tables
    return EvidenceTables(indices, is_swept.copy(), posterior.copy(), prior.copy())


@jitable
def extract_tables(slab: SlabPrior, tables: EvidenceTables, indicators: Ints) -> EvidenceTables:
    """Return a copy of the rows and columns of `indicators`, which suffice for their flips."""
    entries, size = np.empty(len(tables.is_swept), dtype=np.int64), 0
    for entry, index in enumerate(tables.coefficient_index):
        for indicator in indicators:
            if slab.indicator_index[index] == indicator:
                entries[size] = entry
                size += 1
    subtables = _allocate_tables(np.empty(size, dtype=np.int64))
    for i in range(size):
        row = entries[i]
        subtables.coefficient_index[i] = tables.coefficient_index[row]
        subtables.is_swept[i], subtables.posterior[i, size] = (
            tables.is_swept[row],
            tables.posterior[row, -1],
        )
        for j in range(size):
            subtables.posterior[i, j] = tables.posterior[row, entries[j]]
            subtables.prior[i, j] = tables.prior[row, entries[j]]
    return subtables


@jit_no_alloc
def _apply_sweep_operator(table: Floats, k: int, sign: float) -> None:
    """Sweep `table` on pivot `k` in place if `sign` is 1, or undo that sweep if it is −1."""
    inverse = 1.0 / table[k, k]
    for i in range(len(table)):
        factor = table[i, k] * inverse
        if i != k and factor != 0.0:
            add_scaled(-factor, table[k], table[i], table.shape[1])
            table[i, k] = sign * factor
    for j in range(table.shape[1]):
        table[k, j] *= sign * inverse
    table[k, k] = -inverse


@jit_no_alloc
def _toggle_entry(tables: EvidenceTables, entry: int) -> None:
    sign = -1.0 if tables.is_swept[entry] else 1.0
    _apply_sweep_operator(tables.posterior, entry, sign)
    _apply_sweep_operator(tables.prior, entry, sign)
    tables.is_swept[entry] = not tables.is_swept[entry]


@jit_no_alloc
def compute_flip_log_odds(slab: SlabPrior, tables: EvidenceTables, indicator: int) -> float:
    """Return log Z(S with `indicator` flipped) − log Z(S), leaving S unchanged.

    An indicator with a single coefficient requires no sweep.
    """
    total, last_entry = 0.0, -1
    for entry, index in enumerate(tables.coefficient_index):
        if slab.indicator_index[index] == indicator:
            if last_entry >= 0:
                _toggle_entry(tables, last_entry)
            pivot, last_entry = tables.posterior[entry, entry], entry
            total += 0.5 * tables.posterior[entry, -1] ** 2 / pivot
            total += 0.5 * math.log(tables.prior[entry, entry] / pivot)
            total += -slab.log_odds[index] if tables.is_swept[entry] else slab.log_odds[index]
    for entry in range(last_entry):
        if slab.indicator_index[tables.coefficient_index[entry]] == indicator:
            _toggle_entry(tables, entry)
    return total


@jit_no_alloc
def flip_indicator(slab: SlabPrior, tables: EvidenceTables, indicator: int) -> None:
    """Add the coefficients of `indicator` to S, or remove them if they are in S."""
    for entry, index in enumerate(tables.coefficient_index):
        if slab.indicator_index[index] == indicator:
            _toggle_entry(tables, entry)


@jitable
def get_swept_coefficients(tables: EvidenceTables) -> Ints:
    """Return the indices of the coefficients in S."""
    indices, count = np.empty(len(tables.coefficient_index), dtype=np.int64), 0
    for entry, index in enumerate(tables.coefficient_index):
        if tables.is_swept[entry]:
            indices[count] = index
            count += 1
    return indices[:count]
