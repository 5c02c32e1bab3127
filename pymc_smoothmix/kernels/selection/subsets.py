"""Subsets of included coefficients, and proposals that add, delete or swap indicators."""

import math

import numpy as np

from pymc_smoothmix.array_types import Bools, Floats, Ints
from pymc_smoothmix.kernels.jit.decorators import jit_no_alloc, jitable
from pymc_smoothmix.kernels.selection.evidence import (
    EvidenceTables,
    compute_flip_log_odds,
    flip_indicator,
    get_swept_coefficients,
    tabulate_evidence,
)
from pymc_smoothmix.kernels.selection.heredity import build_indicator_mask, compute_log_heredity
from pymc_smoothmix.kernels.selection.newton import EvaluatedPoint, SlabPrior

# Lower limit of the expected flips per scan, regardless of the evidence.
_MIN_EXPECTED_FLIPS = 0.02


@jitable
def find_included_coefficients(slab: SlabPrior, included: Bools) -> Ints:
    """Return the indices of the coefficients whose indicators are set in the mask `included`."""
    indices, count = np.empty(len(slab.indicator_index), dtype=np.int64), 0
    for index in range(len(indices)):
        if included[slab.indicator_index[index]]:
            indices[count] = index
            count += 1
    return indices[:count]


@jitable
def set_indicators(slab: SlabPrior, indices: Ints, included: Bools) -> None:
    """Set the slab's entries of the mask `included` so that they select exactly `indices`."""
    for indicator in slab.indicator_index:
        included[indicator] = False
    for index in indices:
        included[slab.indicator_index[index]] = True


@jitable
def draw_indicator_proposals(
    rng: np.random.Generator, swap_candidates: Ints, first: int, stop: int, max_count: int
) -> Ints:
    """Draw flips and swaps (proposal, 2) for at most `max_count` of the indicators `first:stop`.

    A row that repeats one indicator is a flip. A row with an indicator and one of its
    `swap_candidates` is a swap. The proposals are independent of the chain's state, and their order
    is random, so a sequence and its reverse are equally probable.
    """
    indicators = draw_permutation(rng, stop - first)[:max_count]
    pairs, proposal_count = np.empty((2 * len(indicators), 2), dtype=np.int64), 0
    for offset in indicators:
        indicator = first + offset
        other = swap_candidates[indicator, int(rng.random() * swap_candidates.shape[1])]
        pairs[proposal_count, 0] = pairs[proposal_count, 1] = pairs[proposal_count + 1, 0] = (
            indicator
        )
        pairs[proposal_count + 1, 1] = other
        proposal_count += 1 if other == indicator else 2
    indicator_proposals = np.empty((proposal_count, 2), dtype=np.int64)
    for i, pair_index in enumerate(draw_permutation(rng, proposal_count)):
        indicator_proposals[i, 0], indicator_proposals[i, 1] = (
            pairs[pair_index, 0],
            pairs[pair_index, 1],
        )
    return indicator_proposals


@jitable
def draw_permutation(rng: np.random.Generator, count: int) -> Ints:
    order = np.empty(count, dtype=np.int64)
    for i in range(count):
        j = int(rng.random() * (i + 1))
        order[i] = order[j]
        order[j] = i
    return order


@jitable
def scan_indicators(
    slab: SlabPrior,
    point: EvaluatedPoint,
    indicator_proposals: Ints,
    uniforms: Floats,
    is_forward: bool,
) -> tuple[Ints, float]:
    """Accept or reject each indicator proposal by a Gibbs step on the Laplace evidence.

    The evidence estimates require no pass over the data. A proposal is accepted if its entry of
    `uniforms` is below its probability. That entry is then overwritten with 0 if accepted and 1 if
    not, so that a scan with `is_forward=False` retraces the same decisions in reverse. A swap is
    considered only if exactly one of its two indicators is set.

    Return the final subset and the log probability of the decisions. The subset is the same object
    as `point.included` if no proposal was accepted.
    """
    if len(indicator_proposals) == 0:
        return point.included, 0.0
    tables = tabulate_evidence(slab, point, indicator_proposals.ravel())
    min_probability, log_probability, has_changed = (
        _MIN_EXPECTED_FLIPS / len(indicator_proposals),
        0.0,
        False,
    )
    indicator_mask = build_indicator_mask(slab.heredity, slab.indicator_index, point.included)
    log_heredity = compute_log_heredity(slab.heredity, indicator_mask)
    for position in range(len(indicator_proposals)):
        i = position if is_forward else len(indicator_proposals) - 1 - position
        indicator, other = indicator_proposals[i, 0], indicator_proposals[i, 1]
        if indicator == other:
            log_odds = compute_flip_log_odds(slab, tables, indicator)
        elif _is_included(slab, tables, indicator) == _is_included(slab, tables, other):
            continue
        else:
            if _is_included(slab, tables, other):
                indicator, other = other, indicator
            log_odds = compute_flip_log_odds(slab, tables, indicator)
            flip_indicator(slab, tables, indicator)
            log_odds += compute_flip_log_odds(slab, tables, other)
        _toggle_indicators(indicator_mask, indicator, other)
        flipped_log_heredity = compute_log_heredity(slab.heredity, indicator_mask)
        log_odds += flipped_log_heredity - log_heredity
        probability = 1.0 / (1.0 + np.exp(-log_odds))
        probability = (
            min(probability, 1.0 - min_probability)
            if probability > min_probability
            else min_probability
        )
        is_accepted = uniforms[i] < probability
        uniforms[i] = 0.0 if is_accepted else 1.0
        log_probability += math.log(probability if is_accepted else 1.0 - probability)
        has_changed |= is_accepted
        if is_accepted:
            log_heredity = flipped_log_heredity
        else:
            _toggle_indicators(indicator_mask, indicator, other)
        # For a swap, the first indicator has already been flipped.
        if is_accepted or indicator != other:
            flip_indicator(slab, tables, other if is_accepted else indicator)
    return (get_swept_coefficients(tables) if has_changed else point.included), log_probability


@jit_no_alloc
def _toggle_indicators(indicator_mask: Bools, indicator: int, other: int) -> None:
    if len(indicator_mask):
        indicator_mask[indicator] = not indicator_mask[indicator]
        if other != indicator:
            indicator_mask[other] = not indicator_mask[other]


@jit_no_alloc
def _is_included(slab: SlabPrior, tables: EvidenceTables, indicator: int) -> bool:
    for entry, index in enumerate(tables.coefficient_index):
        if slab.indicator_index[index] == indicator:
            return tables.is_swept[entry]
    return False
