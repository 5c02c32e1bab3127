"""The effect of permuting the component labels on the vector of coefficients."""

from functools import singledispatch
from itertools import combinations

import numpy as np

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.families.mixed import index_members
from pymc_smoothmix.kernels.joint.modes import Permutations
from pymc_smoothmix.model.mixing.base import Mixing
from pymc_smoothmix.model.mixing.logit_markov import LogitMarkovMixing
from pymc_smoothmix.model.spec import ModelSpec

MAX_PERMUTED_COMPONENTS = 6
"""With more components there are too many permutations, and the chain makes no mode jumps."""


def build_permutations(
    spec: ModelSpec, coefficient_indices: Ints, sharing_matrix: Floats
) -> Permutations:
    """Return each permutation's matrix R: under R·β, component k is what `order[k]` is under β.

    The first permutation is the identity, and is the only one beyond `MAX_PERMUTED_COMPONENTS`.
    """
    size, component_count = len(coefficient_indices), spec.component_count
    if not 1 < component_count <= MAX_PERMUTED_COMPONENTS:
        identity, diagonal = np.arange(component_count)[None], np.arange(size)[:, None].repeat(2, 1)
        entries = np.array([0, size]), diagonal, np.ones(size)
        return Permutations(identity, np.zeros(1, dtype=np.int64), *entries, np.empty((0, 0, size)))
    orders = spec.components.generate_permutations()
    return _build_matrices(spec, coefficient_indices, sharing_matrix, list(orders))


def build_family_swaps(
    spec: ModelSpec, coefficient_indices: Ints, sharing_matrix: Floats
) -> Permutations:
    """Return the identity, and then each exchange of two components of different families."""
    members, orders = index_members(spec.family), [tuple(range(spec.component_count))]
    for a, b in combinations(orders[0], 2):
        if members[a] != members[b]:
            orders.append(tuple({a: b, b: a}.get(k, k) for k in orders[0]))
    return _build_matrices(spec, coefficient_indices, sharing_matrix, orders)


def _build_matrices(
    spec: ModelSpec,
    coefficient_indices: Ints,
    sharing_matrix: Floats,
    orders: list[tuple[int, ...]],
) -> Permutations:
    size = len(coefficient_indices)

    def map_to_components(order: tuple[int, ...]) -> Floats:
        permuted = _permute_rows(spec.mixing, sharing_matrix, np.array(order))
        for j, name in enumerate(spec.family.parameter_names):
            is_used = spec.family.find_components(name, len(order))
            if (is_used != is_used[list(order)]).any():  # A parameter stays with its family.
                permuted[j] = sharing_matrix[j]
        return _map_to_components(coefficient_indices, permuted)

    original = map_to_components(orders[0])
    from_components = np.linalg.pinv(original.reshape(-1, size))
    indices, values = [], []
    for order in orders:
        change = (map_to_components(order) - original).reshape(-1, size)
        matrix = np.eye(size) + from_components @ change
        is_nonzero = np.abs(matrix) > 1e-9
        indices.append(np.argwhere(is_nonzero))
        values.append(matrix[is_nonzero])
    index_of_order = {order: index for index, order in enumerate(orders)}
    return Permutations(
        orders=np.array(orders),
        inverse=np.array([index_of_order[tuple(order)] for order in np.argsort(orders).tolist()]),
        entry_offsets=np.cumsum([0, *map(len, values)]),
        entry_indices=np.ascontiguousarray(np.concatenate(indices)),
        entry_values=np.concatenate(values),
        to_components=_select_own_rows(spec.mixing, original),
    )


@singledispatch
def _permute_rows(mixing: Mixing, sharing_matrix: Floats, order: Ints) -> Floats:
    """Relabel `sharing_matrix` (predictor, component, set), and centre the gate's components."""
    permuted = sharing_matrix[:, order]
    permuted[-1] -= sharing_matrix[-1].mean(axis=0)
    return permuted


@_permute_rows.register
def _permute_pair_rows(mixing: LogitMarkovMixing, sharing_matrix: Floats, order: Ints) -> Floats:
    permuted = sharing_matrix.copy()
    permuted[:-1, : len(order)] = sharing_matrix[:-1, order]
    permuted[-1] = sharing_matrix[-1, mixing.permute_pairs(order)]
    return permuted


def _select_own_rows(mixing: Mixing, to_components: Floats) -> Floats:
    """Omit any rows beyond the components', and the columns that have them: the transitions'."""
    count = mixing.component_count
    return np.ascontiguousarray(to_components[:count, ~to_components[count:].any(axis=(0, 2))])


def _map_to_components(coefficient_indices: Ints, sharing_matrix: Floats) -> Floats:
    """Return the map (component, column of any predictor, coefficient)."""
    predictors, sets, columns = coefficient_indices.T
    _, column_index = np.unique(predictors * (columns.max() + 1) + columns, return_inverse=True)
    is_in_column = column_index == np.arange(column_index.max() + 1)[:, None]
    return sharing_matrix[predictors, :, sets].T[:, None] * is_in_column


def get_relabelling_matrix(permutations: Permutations, index: int) -> Floats:
    """Return R (coefficient, coefficient) for permutation `index`."""
    size = permutations.to_components.shape[2]
    matrix, entries = np.zeros((size, size)), slice(*permutations.entry_offsets[index : index + 2])
    matrix[*permutations.entry_indices[entries].T] = permutations.entry_values[entries]
    return matrix
