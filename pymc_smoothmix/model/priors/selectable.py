"""Which terms of a formula have an inclusion indicator."""

from collections.abc import Iterable, Sequence

import numpy as np

from pymc_smoothmix.array_types import Bools, Ints
from pymc_smoothmix.data.formulas.design_matrix import Design
from pymc_smoothmix.model.terms.group_builder import is_named_group_term
from pymc_smoothmix.validation import validate_names


def find_selectable_terms(
    design: Design, is_kept: Bools, is_lower_order: Bools
) -> tuple[tuple[str, ...], Ints]:
    """Return the terms that are neither kept nor required by a kept one, and their heredity pairs.

    `is_lower_order` (term, term) says whether the first term requires the second.
    """
    is_selectable = ~(is_kept | is_lower_order[is_kept].any(axis=0))
    heredity = np.argwhere(is_lower_order[np.ix_(is_selectable, is_selectable)])
    return tuple(design.terms[index] for index in np.flatnonzero(is_selectable)), heredity


def validate_term_names(
    designs: Iterable[Design], names: Iterable[str], argument: str, group_labels: Sequence[str] = ()
) -> None:
    terms = dict.fromkeys(term for design in designs for term in design.parent_terms)
    known_keys = set(map(_parse_factors, terms))
    unknown_names = (
        name
        for name in names
        if _parse_factors(name) not in known_keys and not is_named_group_term(name, group_labels)
    )
    validate_names(unknown_names, terms | dict.fromkeys(group_labels), f"term in {argument}")


def find_named_terms(design: Design, names: Iterable[str]) -> Bools:
    """Return whether each term (term,) is in `names`, or was split from one that is."""
    keys = set(map(_parse_factors, names))
    return np.array([_parse_factors(term) in keys for term in design.parent_terms], dtype=bool)


def _parse_factors(term: str) -> frozenset[str]:
    """Return a key for `term` that ignores spaces, backticks and the order of its factors."""
    return frozenset(str(term).replace(" ", "").replace("`", "").split(":"))
