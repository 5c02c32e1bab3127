"""The log-likelihood of a smooth mixture with the allocations marginalised, and its gradient.

With responsibilities r and gate probabilities ω, a row's score for parameter j of component k is
r_k·g_jk, where g_jk is the score of that component's log density. Its score for the gate's η_l is
Σ_k r_k·∂log ω_k/∂η_l, which is r_l − ω_l for a logit gate. For panel data, a first pass over the
rows computes the responsibilities of each group.
"""

from typing import NamedTuple

import numpy as np

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.kernels.jit.decorators import jit_force_inline, jitable
from pymc_smoothmix.kernels.likelihood.mixture import (
    KernelData,
    add_to_groups,
    compute_linear_predictor,
    count_groups,
    get_response_index,
    is_probit,
)
from pymc_smoothmix.kernels.likelihood.probit import (
    allocate_probit_workspace,
    fill_probit_log_weights,
)
from pymc_smoothmix.kernels.linalg.tiles import (
    FIRST_INPUT,
    SCORE,
    TILE_SIZE,
    VALUE,
    add_dot_products,
    add_product,
    add_scaled,
    call_family_kernel,
    copy,
    dot,
    fill,
    log_sum_exp,
    sum_log_sum_exp,
)


class JointLikelihood(NamedTuple):
    """The likelihood as a function of a flat vector of all coefficients."""

    data: KernelData
    address: int  # of the family's gradient kernel
    sharing_matrix: Floats  # (predictor, component, set)
    coefficient_indices: Ints  # (coefficient, [predictor, set, column]), in lexicographic order


@jitable
def evaluate_joint_likelihood(
    likelihood: JointLikelihood, value: Floats, gradient_indices: Ints
) -> tuple[float, Floats]:
    """Return the log-likelihood and its gradient (coefficient,) at `value` (coefficient,).

    Only the entries of the gradient at `gradient_indices` are computed; the others are zero.
    """
    predictor_count, component_count, _ = likelihood.sharing_matrix.shape
    component_coefficients = expand_coefficients(
        likelihood.sharing_matrix,
        likelihood.coefficient_indices,
        value,
        len(likelihood.data.design),
    )
    # The gate depends only on differences, and zero coefficients are skipped in the product.
    for k in range(component_count - 1, -1, -1):
        for column in range(component_coefficients.shape[2]):
            component_coefficients[-1, k, column] -= component_coefficients[-1, 0, column]
    ranges = _find_contiguous_ranges(likelihood.coefficient_indices, gradient_indices)
    expert_tiles = np.empty(
        (
            component_count,
            FIRST_INPUT + predictor_count - 1 + likelihood.data.response.shape[1],
            TILE_SIZE,
        )
    )
    gate_tiles, scratch = np.empty((2, component_count, TILE_SIZE)), np.empty((2, TILE_SIZE))
    probit_jacobian = np.empty(
        (component_count, component_count, TILE_SIZE * is_probit(likelihood.data))
    )
    workspace = allocate_probit_workspace(likelihood.data.quadrature, component_count)
    total, gradient, row_count = 0.0, np.zeros(len(value)), len(likelihood.data.weight)
    group_terms = np.zeros((component_count + 2, count_groups(likelihood.data)))
    if group_terms.shape[1]:
        for start in range(0, row_count, TILE_SIZE):
            count = min(TILE_SIZE, row_count - start)
            _evaluate_rows(
                likelihood,
                component_coefficients,
                start,
                count,
                expert_tiles,
                gate_tiles,
                probit_jacobian,
                workspace,
            )
            for k in range(component_count):
                add_to_groups(
                    likelihood.data,
                    expert_tiles[k, VALUE],
                    gate_tiles[0, k],
                    start,
                    count,
                    group_terms[k],
                )
        log_sum_exp(group_terms[:-2], group_terms[-2], group_terms[-1], group_terms.shape[1])
        for log_density in group_terms[-2]:
            total += log_density
    for start in range(0, row_count, TILE_SIZE):
        count = min(TILE_SIZE, row_count - start)
        _evaluate_rows(
            likelihood,
            component_coefficients,
            start,
            count,
            expert_tiles,
            gate_tiles,
            probit_jacobian,
            workspace,
        )
        total += _compute_row_scores(
            likelihood,
            group_terms,
            start,
            count,
            expert_tiles,
            gate_tiles,
            scratch,
            probit_jacobian,
        )
        _accumulate_gradient(
            likelihood, ranges, start, count, expert_tiles, gate_tiles[0], scratch[0], gradient
        )
    return total, gradient


@jitable
def expand_coefficients(
    sharing_matrix: Floats, coefficient_indices: Ints, value: Floats, column_count: int
) -> Floats:
    """Return the coefficients (predictor, component, column) that `value` (coefficient,) gives."""
    coefficients = np.zeros((len(sharing_matrix), sharing_matrix.shape[1], column_count))
    for index in range(len(value)):
        j, set_index, column = coefficient_indices[index]
        for k in range(sharing_matrix.shape[1]):
            coefficients[j, k, column] += sharing_matrix[j, k, set_index] * value[index]
    return coefficients


@jitable
def _find_contiguous_ranges(coefficient_indices: Ints, selected: Ints) -> Ints:
    """Return the ranges (range, [start, stop]) of `selected` with adjacent columns in one set."""
    ranges, range_count = np.empty((len(selected), 2), dtype=np.int64), 0
    for index in selected:
        extends_range = range_count > 0 and ranges[range_count - 1, 1] == index
        for axis in range(3):
            extends_range &= coefficient_indices[index, axis] == coefficient_indices[
                index - 1, axis
            ] + (axis == 2)
        if not extends_range:
            ranges[range_count, 0] = index
            range_count += 1
        ranges[range_count - 1, 1] = index + 1
    return ranges[:range_count]


@jit_force_inline
def _evaluate_rows(
    likelihood: JointLikelihood,
    component_coefficients: Floats,
    start: int,
    count: int,
    expert_tiles: Floats,
    gate_tiles: Floats,
    probit_jacobian: Floats,
    workspace: Floats,
) -> None:
    """Evaluate the family kernel of each expert, and the gate, on one tile of rows.

    `gate_tiles[0]` receives log ω up to a constant, and `gate_tiles[1]` the gate's η.
    """
    data, parameter_count = likelihood.data, len(component_coefficients) - 1
    for k in range(len(expert_tiles)):
        for j in range(parameter_count):
            compute_linear_predictor(
                data,
                j,
                k,
                component_coefficients[j, k],
                start,
                expert_tiles[k, FIRST_INPUT + j],
                count,
            )
        for field in range(data.response.shape[1]):
            copy(
                data.response[get_response_index(data, k), field, start:],
                expert_tiles[k, FIRST_INPUT + parameter_count + field],
                count,
            )
        call_family_kernel(likelihood.address, expert_tiles[k], count)
    if len(expert_tiles) == 1:
        return
    for k in range(len(expert_tiles)):
        compute_linear_predictor(
            data,
            parameter_count,
            k,
            component_coefficients[parameter_count, k],
            start,
            gate_tiles[1, k],
            count,
        )
        copy(gate_tiles[1, k], gate_tiles[0, k], count)
    if is_probit(data):
        fill_probit_log_weights(
            data.quadrature, gate_tiles[1], gate_tiles[0], probit_jacobian, workspace, count
        )


@jit_force_inline
def _compute_row_scores(
    likelihood: JointLikelihood,
    group_terms: Floats,
    start: int,
    count: int,
    expert_tiles: Floats,
    gate_tiles: Floats,
    scratch: Floats,
    probit_jacobian: Floats,
) -> float:
    """Compute the scores of one tile of rows, and return its contribution to the log-likelihood.

    The score fields of `expert_tiles` receive r·g, and `gate_tiles[0]` the gate's scores. For panel
    data, r is read from `group_terms` (component, group), and the return value contains only the
    gate's normaliser.
    """
    data, parameter_count, total = likelihood.data, len(likelihood.sharing_matrix) - 1, 0.0
    joint, gate, weight = gate_tiles[0], gate_tiles[1], data.weight[start:]
    if len(expert_tiles) == 1:
        return dot(expert_tiles[0, VALUE], weight, count)
    if len(data.group_index):
        for k in range(len(expert_tiles)):
            for i in range(count):
                joint[k, i] = group_terms[k, data.group_index[start + i]]
    else:
        for k in range(len(expert_tiles)):
            add_scaled(1.0, expert_tiles[k, VALUE], joint[k], count)
        total = sum_log_sum_exp(joint, weight, scratch, count)
    for k in range(len(expert_tiles)):
        for j in range(parameter_count):
            score, r = expert_tiles[k, SCORE + j], joint[k]
            for i in range(count):
                # A component with zero responsibility for a row may have an infinite score there.
                score[i] = r[i] * score[i] if r[i] > 0.0 else 0.0
    if is_probit(data):
        for k in range(len(expert_tiles)):
            copy(joint[k], gate[k], count)
            fill(0.0, joint[k], count)
        for k in range(len(expert_tiles)):
            for other in range(len(expert_tiles)):
                add_product(1.0, gate[k], probit_jacobian[k, other], joint[other], count)
        return total
    total -= sum_log_sum_exp(gate, data.gate_weight[start:], scratch, count)
    for k in range(len(expert_tiles)):
        add_scaled(-1.0, gate[k], joint[k], count)
    return total


@jit_force_inline
def _accumulate_gradient(
    likelihood: JointLikelihood,
    ranges: Ints,
    start: int,
    count: int,
    expert_tiles: Floats,
    gate_score: Floats,
    set_score: Floats,
    gradient: Floats,
) -> None:
    """Add one tile's scores to `gradient`, through the sharing matrix and the design."""
    data, cached_predictor, cached_set = likelihood.data, -1, -1
    for range_index in range(len(ranges)):
        first, stop = ranges[range_index]
        j, set_index, column = likelihood.coefficient_indices[first]
        if j != cached_predictor or set_index != cached_set:
            cached_predictor, cached_set = j, set_index
            is_gate = j == len(likelihood.sharing_matrix) - 1
            weights = data.gate_weight if is_gate else data.weight
            fill(0.0, set_score, count)
            for k in range(len(expert_tiles)):
                score = gate_score[k] if is_gate else expert_tiles[k, SCORE + j]
                multiplier = likelihood.sharing_matrix[j, k, set_index]
                if multiplier != 0.0:
                    add_product(multiplier, score, weights[start:], set_score, count)
        columns = data.design[data.first_column[j] + column :]
        add_dot_products(columns, start, set_score, gradient[first:stop], count)
