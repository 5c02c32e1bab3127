"""Groups of indicators, and the probabilities of attempting each joint flip within a group.

A *pattern* is an integer whose bit i says whether the group's indicator i flips. Let r be Laplace's
estimate of its odds. A single indicator has the weight min(1, √r), with a lower limit, since r can
be far too low. In a larger group, patterns that flip two or more have the weight min(1, r). Weights
that sum to more than 1 are normalised; otherwise the remainder is the probability of no attempt.
"""

import math

import numpy as np

from pymc_smoothmix.array_types import Bools, Floats, Ints
from pymc_smoothmix.kernels.jit.decorators import jit_no_alloc, jitable
from pymc_smoothmix.kernels.selection.evidence import (
    EvidenceTables,
    compute_flip_log_odds,
    extract_tables,
    flip_indicator,
)
from pymc_smoothmix.kernels.selection.heredity import VIOLATION_PENALTY, compute_log_heredity
from pymc_smoothmix.kernels.selection.newton import SlabPrior
from pymc_smoothmix.kernels.selection.subsets import draw_permutation

NO_GROUP = -1

_MAX_GROUP_SIZE = 8
_MAX_GROUPED_COEFFICIENTS = 2  # of one indicator
_MIN_FLIP_PROBABILITY = 0.02


def label_indicator_groups(indicator_index: Ints, coefficient_indices: Ints) -> Ints:
    """Return a label (indicator,) that the indicators of one coefficient set have in common.

    The label is `NO_GROUP` for the forced indicator, for singleton groups, and for indicators of
    over `_MAX_GROUPED_COEFFICIENTS` coefficients, whose flips are too slow to enumerate.
    """
    _, first_coefficient, counts = np.unique(indicator_index, return_index=True, return_counts=True)
    labels, indicators = (
        np.full(len(first_coefficient), NO_GROUP),
        np.flatnonzero(counts[1:] <= _MAX_GROUPED_COEFFICIENTS) + 1,
    )
    sets = coefficient_indices[first_coefficient[indicators], :2]
    _, inverse, sizes = np.unique(sets, axis=0, return_inverse=True, return_counts=True)
    labels[indicators] = np.where(sizes[inverse] > 1, inverse, NO_GROUP)
    return labels


@jitable
def draw_group(rng: np.random.Generator, group_labels: Ints) -> Ints:
    """Draw at most `_MAX_GROUP_SIZE` indicators with equal `group_labels` (indicator,)."""
    group, size = np.empty(_MAX_GROUP_SIZE, dtype=np.int64), 0
    for indicator in draw_permutation(rng, len(group_labels)):
        label = group_labels[indicator]
        if label != NO_GROUP and (size == 0 or label == group_labels[group[0]]):
            group[size] = indicator
            size += 1
            if size == _MAX_GROUP_SIZE:
                break
    return group[:size]


@jit_no_alloc
def apply_pattern(group: Ints, pattern: int, mask: Bools) -> None:
    """Flip the entries of `mask` (indicator,) that `pattern` selects."""
    for bit in range(len(group)):
        mask[group[bit]] ^= (pattern >> bit) & 1 == 1


@jitable
def compute_pattern_probabilities(
    slab: SlabPrior, tables: EvidenceTables, mask: Bools, group: Ints
) -> Floats:
    """Return the probability (pattern,) of each attempt from `mask`. Pattern 0 is no attempt.

    The patterns are visited in Gray-code order, so that each takes one flip of the tables.
    """
    tables, mask = extract_tables(slab, tables, group), mask.copy()
    weights, pattern, total = np.zeros(1 << len(group)), 0, 0.0
    log_evidence, initial_log_heredity = 0.0, compute_log_heredity(slab.heredity, mask)
    for step in range(1, len(weights)):
        bit = 0
        while not (step >> bit) & 1:
            bit += 1
        log_evidence += compute_flip_log_odds(slab, tables, group[bit])
        flip_indicator(slab, tables, group[bit])
        pattern, mask[group[bit]] = pattern ^ (1 << bit), not mask[group[bit]]
        log_odds = log_evidence + compute_log_heredity(slab.heredity, mask) - initial_log_heredity
        odds = 0.0 if math.isnan(log_odds) else math.exp(min(log_odds, 0.0))
        if len(group) == 1 and not log_odds < -VIOLATION_PENALTY / 2:
            weights[pattern] = max(math.sqrt(odds), _MIN_FLIP_PROBABILITY)
        elif pattern & (pattern - 1):
            weights[pattern] = odds
        total += weights[pattern]
    weights[0] = max(1.0 - total, 0.0)
    for pattern in range(len(weights)):
        weights[pattern] /= max(total, 1.0)
    return weights
