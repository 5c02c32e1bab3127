"""Random allocations of the rows to components, from which optimisation reaches different modes."""

from collections.abc import Iterator
from itertools import count

import numpy as np
import pandas as pd
from scipy.ndimage import uniform_filter1d

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.data.observation_data import ObservationData
from pymc_smoothmix.families.spec import REALS, FamilySpec
from pymc_smoothmix.inference.samplers.clustering import draw_partition
from pymc_smoothmix.inference.samplers.sampler import Sampler

_WINDOW_LENGTH = 15  # of the moving average that reveals persistent states


def generate_allocations(sampler: Sampler) -> Iterator[Ints]:
    """Yield allocations (row,) indefinitely: first to states, then to components within them."""
    spec, rng, (y, matrices, time_index) = sampler.spec, sampler.rng, sampler.rows
    designs, observations = spec.observation_spec.split_matrices(matrices)
    response = _adjust_response(spec.family, y, observations)
    features = state_features = _list_features(response, designs[0], designs[-1])
    for matrix in (observations.level_matrices[term.key] for term in spec.group_terms):
        # The components may differ within the levels, or between them.
        means = pd.Series(response).groupby(matrix[:, 0]).transform("mean").to_numpy()
        features += [*_list_features(response - means, designs[0], designs[-1]), means[:, None]]
    if (groups := observations.group_index) is not None:
        features = [pd.DataFrame(f).groupby(groups).transform("mean").to_numpy() for f in features]
    if time_index is not None:
        order = np.argsort(time_index)
        averages = (uniform_filter1d(f[order], _WINDOW_LENGTH, axis=0) for f in features)
        state_features = [*(average[np.argsort(order)] for average in averages), *features]
    state_count, size = spec.mixing.state_count, spec.mixing.components_per_state
    for attempt in count():
        states = draw_partition(rng, state_features[attempt % len(state_features)], state_count)
        yield states * size + draw_partition(rng, features[attempt % len(features)], size)


def merge_and_split(rng: np.random.Generator, responsibility: Floats, partition: Ints) -> Ints:
    """Merge one component into the others, and reuse its label to split another by `partition`."""
    merged, split = rng.permutation(len(responsibility))[:2]
    scores = np.log(responsibility + 1e-300) + rng.gumbel(size=responsibility.shape)
    scores[merged] = -np.inf
    allocation = scores.argmax(axis=0)
    if len(rows := np.flatnonzero(allocation == split)):
        allocation[rows[partition[rows] == partition[rng.choice(rows)]]] = merged
    return allocation


def _adjust_response(family: FamilySpec, y: Floats, observations: ObservationData) -> Floats:
    """Return y with its trials and its offset roughly removed, and amounts on the log scale."""
    offset = 0.0 if observations.offset is None else observations.offset
    if observations.family_data:
        return y / np.maximum(observations.family_data[0], 1)
    if family.support is REALS:
        return y - offset
    if family.support.is_discrete or family.support.upper < np.inf:
        return y * np.exp(np.clip(np.mean(offset) - offset, -30, 30))
    return np.log(np.maximum(y, y[y > 0].min(initial=1))) - offset


def _list_features(y: Floats, design: Floats, gate: Floats) -> list[Floats]:
    """Return feature matrices (row, feature) in which the components may appear as clusters."""
    rank = np.argsort(np.argsort(y, kind="stable")) / len(y)
    y = (y - y.mean()) / (y.std() or 1.0)
    residual = y - design @ np.linalg.lstsq(design, y)[0]
    return [
        y[:, None],
        rank[:, None],
        residual[:, None],
        np.column_stack([y, gate[:, 1:]]),
        np.abs(residual)[:, None],
        np.column_stack([residual, residual[:, None] * design[:, 1:]]),
        _compute_slope_contrast(residual, design)[:, None],
    ]


def _compute_slope_contrast(residual: Floats, design: Floats) -> Floats:
    """Return about ±1 (row,), by the side of the pooled fit on which crossing regressions lie.

    For two regressions that differ by w, the squared residual grows as (x′w)², so w is the leading
    eigenvector of Σ residual²·xx′ in whitened coordinates (Yi, Caramanis and Sanghavi, 2014).
    """
    whitened = np.linalg.qr(design).Q
    direction = np.linalg.eigh((whitened.T * residual**2) @ whitened).eigenvectors[:, -1]
    product = residual * (whitened @ direction)
    return np.tanh(10 * product / (np.median(np.abs(product)) or 1.0))
