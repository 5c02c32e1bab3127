"""Gibbs draws of the inclusion probabilities, and of the values that the other moves sum out.

Those values are the coefficients of excluded terms, which have a pseudo-prior (Carlin and Chib,
1995), and the indicators of terms that heredity makes ineligible, which the moves hold at 0.
"""

import math
from typing import NamedTuple

import numpy as np

from pymc_smoothmix.array_types import Bools, Floats, Ints
from pymc_smoothmix.kernels.jit.decorators import jitable
from pymc_smoothmix.kernels.jit.native import Pointer, native
from pymc_smoothmix.kernels.selection.newton import SlabPrior


class InclusionProbabilities(NamedTuple):
    rng: np.random.Generator
    slab: SlabPrior  # of all coefficients
    included: Bools  # (indicator,)
    first_coefficient: Ints  # (indicator,): where `slab.log_odds` holds its log odds
    indicator_ranges: Ints  # (predictor, 2): empty unless its probability is learnt
    beta_parameters: Floats  # (predictor, 2)
    value: Floats  # (predictor,)


@native
def update_inclusion_probabilities(pointer: Pointer[InclusionProbabilities], phase: int) -> float:
    """Draw each from its Beta conditional given the eligible terms' indicators."""
    rng, slab, included, first_coefficient, ranges, beta_parameters, value = pointer[0]
    is_eligible = _find_eligible(slab, included)
    for j in range(len(ranges)):
        first, stop = ranges[j]
        if first == stop:
            continue
        a, b = beta_parameters[j]
        for indicator in range(first, stop):
            a += is_eligible[indicator] and included[indicator]
            b += is_eligible[indicator] and not included[indicator]
        value[j] = min(max(rng.beta(a, b), 1e-300), 1 - 1e-16)
        log_odds = math.log(value[j] / (1 - value[j]))
        for indicator in range(first, stop):
            slab.heredity.log_odds[indicator] = log_odds
            slab.log_odds[first_coefficient[indicator]] = log_odds
    return np.nan


class ExcludedTerms(NamedTuple):
    rng: np.random.Generator
    slab: SlabPrior  # of all coefficients
    included: Bools  # (indicator,)
    value: Floats  # the chain's coefficient array, flattened
    flat_index: Ints  # (coefficient,): into `value`
    pseudo_sd: Floats  # (coefficient,)
    indicators: Floats  # (indicator,): the output, which is the model's variable


@native
def update_excluded_terms(pointer: Pointer[ExcludedTerms], phase: int) -> float:
    """Draw the excluded coefficients and the ineligible indicators from their priors."""
    rng, slab, included, value, flat_index, pseudo_sd, indicators = pointer[0]
    for a in range(len(flat_index)):
        if not included[slab.indicator_index[a]]:
            value[flat_index[a]] = pseudo_sd[a] * rng.standard_normal()
    is_eligible = _find_eligible(slab, included)
    for indicator in range(len(included)):
        if is_eligible[indicator]:
            indicators[indicator] = included[indicator]
        else:
            odds_against = math.exp(-slab.heredity.log_odds[indicator])
            indicators[indicator] = rng.random() * (1 + odds_against) < 1
    return np.nan


@native
def draw_unused_values(
    pointer: Pointer[tuple[np.random.Generator, Floats, Ints, Floats]], phase: int
) -> float:
    """Draw the slab's entries that `CoefficientSets.column_mask` omits, from their pseudo-prior."""
    rng, value, flat_index, pseudo_sd = pointer[0]
    for a in range(len(flat_index)):
        value[flat_index[a]] = pseudo_sd[a] * rng.standard_normal()
    return np.nan


@native
def count_included(pointer: Pointer[tuple[Bools, Floats, Floats]], phase: int) -> float:
    """Set each block's number of included coefficients, from its sizes (block, indicator)."""
    included, sizes, counts = pointer[0]
    for block in range(len(counts)):
        counts[block] = 0.0
        for indicator in range(len(included)):
            counts[block] += sizes[block, indicator] * included[indicator]
    return np.nan


@jitable
def _find_eligible(slab: SlabPrior, included: Bools) -> Bools:
    """Return whether all lower-order terms of each indicator's term are included."""
    pairs, is_eligible = slab.heredity.pairs, np.empty(len(included), np.bool_)
    for indicator in range(len(included)):
        is_eligible[indicator] = True
    for pair in range(len(pairs)):
        is_eligible[pairs[pair, 0]] &= included[pairs[pair, 1]]
    return is_eligible
