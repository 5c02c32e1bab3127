"""The total log-likelihood of each draw, and the pointwise terms that the diagnostics need."""

from typing import NamedTuple

import numpy as np

from pymc_smoothmix.array_types import Bools, Floats, Ints
from pymc_smoothmix.prediction.mixtures.base import PredictiveMixture
from pymc_smoothmix.prediction.thinning import select_evenly_spaced

MONITORED_ROW_COUNT = 20
_MODE_CHECK_ROW_COUNT = 200


class RowLogLikelihoods(NamedTuple):
    """The total log-likelihood, and the log-likelihoods of a subset of the rows."""

    total: Floats  # (draw,)
    rows: Ints  # (retained row,)
    terms: Floats  # (draw, retained row)
    is_monitored: Bools  # (retained row,); the other rows serve only to distinguish modes


def scan_log_likelihoods(mixture: PredictiveMixture, y: Floats) -> RowLogLikelihoods:
    """Evaluate every row under every draw in one pass, without storing draws × rows values.

    The monitored rows are 20 evenly spaced ones and the 20 whose log-likelihood has the largest
    posterior variance. Another 200 rows, evenly spaced in the order of `y`, are also retained.
    """
    row_count = len(y)
    spaced_rows = select_evenly_spaced(row_count, MONITORED_ROW_COUNT)
    mode_check_ranks = select_evenly_spaced(row_count, _MODE_CHECK_ROW_COUNT)
    is_preselected = np.zeros(row_count, dtype=bool)
    is_preselected[spaced_rows] = True
    is_preselected[np.argsort(y, kind="stable")[mode_check_ranks]] = True

    total, variance = np.zeros(mixture.draw_count), np.empty(row_count)
    weights = mixture.row_weights
    top_rows = np.zeros(0, dtype=np.int64)  # those with the largest variance so far
    retained: dict[int, Floats] = {}
    is_retained = is_preselected.copy()
    for rows, terms in mixture.iter_log_densities(mixture.rows, y):
        total += weights[rows] @ terms
        with np.errstate(invalid="ignore"):
            variance[rows] = terms.var(axis=1)
        candidates = np.concatenate([top_rows, rows])
        ranked = candidates[np.argsort(-variance[candidates], kind="stable")]
        top_rows, evicted = ranked[:MONITORED_ROW_COUNT], ranked[MONITORED_ROW_COUNT:]
        is_retained[top_rows], is_retained[evicted] = True, is_preselected[evicted]
        for row in evicted[~is_retained[evicted]].tolist():
            retained.pop(row, None)
        for index in np.flatnonzero(is_retained[rows]):
            retained[rows[index]] = terms[index].copy()
    rows = np.array(sorted(retained))
    terms = np.array([retained[row] for row in rows]).T
    return RowLogLikelihoods(total, rows, terms, np.isin(rows, np.append(spaced_rows, top_rows)))
