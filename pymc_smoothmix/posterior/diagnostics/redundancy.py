"""Detect redundant components, and the components that they leave unidentified."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from pymc_smoothmix.array_types import Bools, Floats, Ints
from pymc_smoothmix.prediction.mixtures.posterior import PosteriorMixture
from pymc_smoothmix.prediction.thinning import select_evenly_spaced

_MIN_LOG_LIKELIHOOD_LOSS = 3.0  # on removing a component that the data need
_LOSS_QUANTILE = 0.05  # low, because the other components are not refitted
_MAX_EMPTY_FRACTION = 0.02
_MAX_OVERLAP = 0.1
_DRAW_COUNT = 100


class Redundancy(NamedTuple):
    """Boolean masks (component,), in the order of the summary."""

    is_redundant: Bools
    is_empty: Bools
    is_identified: Bools


def assess_redundancy(unit_mixture: PosteriorMixture, y: Floats, labels: Ints) -> Redundancy:
    """Classify the components, given `labels` (draw, component) from `find_label_permutations`.

    A component is redundant if the log-likelihood barely falls when its weight is redistributed
    to the others. It is identified unless it is redundant, or redundant components have over a
    tenth of the responsibility for its rows.
    """
    component_count = labels.shape[1]
    if component_count == 1:
        return Redundancy(np.zeros(1, bool), np.zeros(1, bool), np.ones(1, bool))
    draws = select_evenly_spaced(unit_mixture.draw_count, _DRAW_COUNT)
    mixture, labels = unit_mixture.select_draws(draws).condition_on("others"), labels[draws]
    weights, off_diagonal = mixture.row_weights, 1 - np.eye(component_count)
    loss = np.zeros((component_count, len(draws)))
    overlap = np.zeros((len(draws), component_count, component_count))  # Σ_i w_i·r_ik·r_il
    for rows, _, by_history in mixture.iter_responsibilities(mixture.rows, y):
        # Removing component k multiplies a row's density by (1 − r_k)/(1 − π_k).
        mixing_weight = mixture.sum_histories(softmax(mixture.compute_eta(rows)[-1], axis=0))
        responsibility = mixture.sum_histories(by_history)
        log_other_weight, log_other_responsibility = (
            np.log(np.tensordot(off_diagonal, probabilities, 1) + 1e-300)
            for probabilities in (mixing_weight, responsibility)
        )
        loss += weights[rows] @ (log_other_weight - log_other_responsibility)
        relabeled = responsibility[labels, :, np.arange(len(draws))[:, None]]
        overlap += (relabeled * weights[rows]) @ relabeled.mT

    row_counts = np.median(overlap.sum(axis=2), axis=0)
    loss = np.quantile(np.take_along_axis(loss.T, labels, 1), _LOSS_QUANTILE, axis=0)
    is_largest = np.arange(component_count) == row_counts.argmax()
    is_redundant = (loss < _MIN_LOG_LIKELIHOOD_LOSS) & ~is_largest
    mean_overlap = overlap.mean(axis=0)
    overlaps_redundant = mean_overlap @ is_redundant > _MAX_OVERLAP * mean_overlap.sum(axis=1)
    is_empty = row_counts < _MAX_EMPTY_FRACTION * weights.sum()
    return Redundancy(is_redundant, is_empty, ~is_redundant & ~overlaps_redundant)
