"""A random partition of rows."""

import numpy as np

from pymc_smoothmix.array_types import Floats, Ints


def draw_partition(rng: np.random.Generator, features: Floats, cluster_count: int) -> Ints:
    """Allocate each row of `features` (row, feature) to the nearest of some k-means++ seeds."""
    allocation, distances = np.zeros(len(features), dtype=np.int64), np.full(len(features), np.inf)
    for cluster in range(cluster_count if cluster_count > 1 else 0):
        total = distances.sum()
        seed = rng.choice(len(features), p=distances / total if 0 < total < np.inf else None)
        to_seed = ((features - features[seed]) ** 2).sum(axis=1)
        allocation[to_seed < distances] = cluster
        distances = np.minimum(distances, to_seed)
    return allocation
