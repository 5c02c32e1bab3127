"""The prior on subsets of terms under strong heredity (Chipman, 1996).

A term is *eligible* if all its lower-order terms are included. An eligible term is included with
probability π, and any other term is excluded, so

    log p(S) = Σ_{t in S} logit π + Σ_{eligible t} log(1 − π).

The moves add the first sum. This module computes the part of the second sum that depends on S.
"""

import math
from typing import NamedTuple

import numpy as np

from pymc_smoothmix.array_types import Bools, Floats, Ints
from pymc_smoothmix.kernels.jit.decorators import jit_no_alloc, jitable

VIOLATION_PENALTY = 1e100
"""Finite, so that differences of penalties are defined. A penalised subset is never accepted."""


class HeredityPrior(NamedTuple):
    """The heredity constraints between indicators, and their prior inclusion odds."""

    pairs: Ints  # (pair, [term, lower-order term]): indicator indices, sorted by the first column
    log_odds: Floats  # (indicator,): logit π


NO_HEREDITY = HeredityPrior(np.zeros((0, 2), dtype=np.int64), np.zeros(0))


def apply_heredity(heredity: HeredityPrior, indicators: Floats, out: Bools) -> None:
    """Set `out` (indicator,) to the free variables `indicators`, without the ineligible terms."""
    terms, required = heredity.pairs.T
    out[...] = indicators
    out[terms[indicators[required] == 0]] = False


@jitable
def build_indicator_mask(
    heredity: HeredityPrior, indicator_index: Ints, coefficient_indices: Ints
) -> Bools:
    """Return a mask (indicator,) of the indicators of `coefficient_indices`.

    The mask is empty if there are no heredity constraints.
    """
    included = np.zeros(len(heredity.log_odds) if len(heredity.pairs) else 0, np.bool_)
    if len(included):
        for index in coefficient_indices:
            included[indicator_index[index]] = True
    return included


@jit_no_alloc
def compute_log_heredity(heredity: HeredityPrior, included: Bools) -> float:
    """Return Σ log(1 − π) over eligible higher-order terms, minus a penalty for each violation."""
    pairs, total, is_eligible = heredity.pairs, 0.0, True
    for index in range(len(pairs)):
        child = pairs[index, 0]
        is_eligible &= included[pairs[index, 1]]
        if index + 1 == len(pairs) or pairs[index + 1, 0] != child:
            if is_eligible:
                total -= math.log1p(math.exp(heredity.log_odds[child]))
            elif included[child]:
                total -= VIOLATION_PENALTY
            is_eligible = True
    return total
