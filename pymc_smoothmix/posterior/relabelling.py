"""Undo label switching by matching the components' responsibilities (Stephens, 2000)."""

from functools import partial

import numpy as np
from scipy.optimize import linear_sum_assignment

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.prediction.mixtures.posterior import PosteriorMixture
from pymc_smoothmix.prediction.thinning import select_evenly_spaced

_MAX_ROW_COUNT = 300
_MAX_ITERATIONS = 20


def find_label_permutations(mixture: PosteriorMixture, y: Floats, reference_draw: int) -> Ints:
    """Return the sampler's label (draw, component) of each component, in order of mean y.

    States are matched first, then the components within each state. The matching uses a subset of
    rows that is evenly spaced in the order of `y`, and starts from draw `reference_draw`. With a
    list of families, only the components of one family exchange labels.
    """
    rows = np.argsort(y, kind="stable")[select_evenly_spaced(len(y), _MAX_ROW_COUNT)]
    mixing, draw_count = mixture.spec.mixing, mixture.draw_count
    responsibilities = (
        mixture.sum_histories(
            mixture.condition_on("others").compute_responsibilities(rows, y[rows])
        )
        .transpose(2, 0, 1)
        .reshape(draw_count, mixing.state_count, mixing.components_per_state, len(rows))
    )
    match_labels = partial(
        _match_labels, y=y[rows], weights=mixture.row_weights[rows], reference_draw=reference_draw
    )
    if len(groups := mixture.spec.components.label_groups) > 1:
        by_component = responsibilities.reshape(draw_count, -1, len(rows))
        matched = [g[match_labels(by_component[:, g])] for g in groups]
        return np.hstack(matched)[:, np.argsort(np.concatenate(groups))]
    labels = []
    for state in match_labels(responsibilities.sum(axis=2)).T:
        state_responsibilities = responsibilities[np.arange(draw_count), state]
        local_labels = match_labels(state_responsibilities)
        labels.append(state[:, None] * mixing.components_per_state + local_labels)
    return np.hstack(labels)


def _match_labels(
    responsibilities: Floats, y: Floats, weights: Floats, reference_draw: int
) -> Ints:
    """Return a permutation (draw, label) from `responsibilities` (draw, label, row).

    Each draw is permuted to minimise its Kullback–Leibler divergence from the mean over draws, and
    the mean is updated, until no permutation changes.
    """
    draw_count, label_count, _ = responsibilities.shape
    labels = np.tile(np.arange(label_count), (draw_count, 1))
    reference, flat = responsibilities[reference_draw], responsibilities.reshape(labels.size, -1)
    for iteration in range(_MAX_ITERATIONS if label_count > 1 else 0):
        scores = (flat @ np.log(reference + 1e-6).T).reshape(draw_count, label_count, -1).mT
        matched = np.array([linear_sum_assignment(score, maximize=True)[1] for score in scores])
        if iteration and np.array_equal(matched, labels):
            break
        labels = matched
        selection = np.eye(label_count)[labels.T].reshape(label_count, -1)
        reference = selection @ flat / draw_count
    mean_y = reference @ (weights * y) / np.maximum(reference @ weights, 1e-300)
    return labels[:, np.argsort(mean_y)]
