"""Ranking of the points that a mode search finds."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from pymc_smoothmix.inference.modes.row_fit import RowFit
from pymc_smoothmix.inference.samplers.state import Values


class Candidate(NamedTuple):
    values: Values
    fit: RowFit
    score: float  # an estimate of its mode's log mass, up to a constant
    mode: Any = None  # its `Mode`, if it has an expansion


def select_distinct(candidates: Sequence[Candidate], min_distance: float) -> list[Candidate]:
    """Return the candidates in decreasing order of score, without those near a better one.

    Candidates with a collapsed component are returned only if there are no others.
    """
    regular = [candidate for candidate in candidates if not candidate.fit.is_collapsed]
    selected: list[Candidate] = []
    for candidate in sorted(regular or candidates, key=lambda candidate: -candidate.score):
        if all(candidate.fit.compute_distance(other.fit) > min_distance for other in selected):
            selected.append(candidate)
    return selected
