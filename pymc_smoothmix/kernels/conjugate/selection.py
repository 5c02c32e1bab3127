"""Inclusion indicators of a conjugate model, each with prior probability ½ under heredity.

An excluded coefficient is multiplied by 0 and keeps its prior (Kuo and Mallick, 1998), which must
be independent between terms. Indicator 0 is that of the columns that are always included.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pymc_smoothmix.array_types import Bools, Floats, Ints
from pymc_smoothmix.kernels.jit.decorators import jit_no_alloc, jitable
from pymc_smoothmix.kernels.jit.native import Pointer, native
from pymc_smoothmix.kernels.random.discrete import accept_proposal
from pymc_smoothmix.kernels.selection.heredity import HeredityPrior, compute_log_heredity

# Below 1, since a flip that is always accepted would make the chain periodic.
_PROPOSAL_PROBABILITY = 0.9


class Selection(NamedTuple):
    """The indicators of the whole model, and those of one predictor's columns."""

    included: Bools  # (indicator,): respects heredity
    heredity: HeredityPrior
    column_indicators: Ints  # (column,)
    own_indicators: Ints  # (selectable term,)


@jit_no_alloc
def is_column_included(selection: Selection, column: int) -> bool:
    return selection.included[selection.column_indicators[column]]


@jitable
def update_indicators(
    rng: np.random.Generator,
    selection: Selection,
    compute_log_evidence: Callable[[Any], float],
    context: Any,
) -> None:
    """Propose to flip each indicator, with the coefficients integrated out. Draw those next."""
    included, heredity = selection.included, selection.heredity
    current = np.nan
    for index in selection.own_indicators:
        if np.isnan(current):
            current = compute_log_evidence(context) + compute_log_heredity(heredity, included)
        if rng.random() < _PROPOSAL_PROBABILITY:
            included[index] = not included[index]
            proposed = compute_log_evidence(context) + compute_log_heredity(heredity, included)
            if accept_proposal(rng, proposed - current):
                current = proposed
            else:
                included[index] = not included[index]


@native
def store_indicators(
    pointer: Pointer[tuple[np.random.Generator, Bools, HeredityPrior, Floats]], _: int
) -> float:
    """Write the free variables (indicator,), in which an ineligible term's is a prior draw."""
    rng, included, heredity, values = pointer[0]
    for index in range(len(values)):
        values[index] = included[index]
    for index in range(len(heredity.pairs)):
        if not included[heredity.pairs[index, 1]]:
            values[heredity.pairs[index, 0]] = rng.random() < 0.5
    return np.nan
