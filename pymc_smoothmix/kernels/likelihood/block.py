"""The log-likelihood of one block of coefficients, with its gradient and curvature.

The curvature is the negative Hessian or an approximation to it. For one row, let ℓ_k, g_k and w_k
be the log density of component k and its score and curvature with respect to the block's linear
predictor. Let S be the sharing matrix. The row contributes to coefficient sets o and p

                        score                  observed curvature
    given allocations   S_so·g_s               S_so·S_sp·w_s
    marginalised        m_o = Σ S_ko·r_k·g_k   Σ S_ko·S_kp·r_k·(w_k − g_k²) + m_o·m_p

where s is its allocation and r its responsibilities. A logit gate is the marginalised case with η_k
as ℓ_k, minus the same expression for the softmax normaliser. The expected curvature is the
complete-data Fisher information weighted by r, and the outer-product curvature is the outer product
of the scores. To remain positive semidefinite, both omit rows of negative weight, which represent
the normaliser of a truncated distribution.

For a probit gate, let G_ko be the derivative of log ω_k with respect to the linear predictor of set
o. The score is m_o = Σ r_k·G_ko. The "observed" curvature is the information in the allocation
minus the missing information given y,

    Σ (ω_k − r_k)·G_ko·G_kp + m_o·m_p,

which would be exact for a logit gate.

A *local component* k is a component's index relative to the block's `first_component`.
"""

from typing import NamedTuple

import numpy as np

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.kernels.jit.decorators import jit_no_alloc, jitable
from pymc_smoothmix.kernels.likelihood.mixture import (
    ExpertState,
    FamilyKernels,
    KernelData,
    compute_log_mixture_without,
    count_tile_fields,
    evaluate_family_kernel,
    is_probit,
    load_inputs,
    refresh_log_density,
)
from pymc_smoothmix.kernels.likelihood.probit import (
    allocate_probit_workspace,
    fill_probit_log_weights,
)
from pymc_smoothmix.kernels.linalg.normal_equations import symmetrize
from pymc_smoothmix.kernels.linalg.tiles import (
    EXPECTED_INFORMATION,
    FIRST_INPUT,
    OBSERVED_INFORMATION,
    SCORE,
    TILE_SIZE,
    VALUE,
    add_gram,
    add_linear_combination,
    add_product,
    add_scaled,
    call_family_kernel,
    copy,
    dot,
    fill,
    gather,
    multiply,
    scale,
    sum_log_sum_exp,
)

OUTER_PRODUCT = SCORE
HESSIAN_KINDS = {
    "observed": OBSERVED_INFORMATION,
    "expected": EXPECTED_INFORMATION,
    "outer": OUTER_PRODUCT,
}

# Fields of `BlockLikelihood.row_buffers`.
_WEIGHT, _SCRATCH = 0, 1


class BlockLayout(NamedTuple):
    """The coefficients of a block that one update involves, sorted by coefficient set."""

    predictor: int
    first_component: int  # the block affects consecutive components, starting with this one
    sharing_matrix: Floats  # (local component, set)
    set_offsets: Ints  # (set + 1,): the index of each set's first coefficient
    column: Ints  # (coefficient,): the design column within the predictor


class BlockLikelihood(NamedTuple):
    """The likelihood of a block given all other parameters, with its work arrays.

    It reads `state.scratch`, which `build_block_likelihood` fills. The arrays from `x` to
    `probit_jacobian` hold one tile of rows.
    """

    data: KernelData
    state: ExpertState
    layout: BlockLayout
    address: int  # of the family kernel; 0 for the gate
    uses_all_rows: bool  # whether each component uses all rows, or only those allocated to it
    component_change: Floats  # (coefficient,): the change in each, as it affects one component
    x: Floats  # (coefficient, row)
    weighted_x: Floats  # (coefficient, row)
    expert_tiles: Floats  # (local component, field, row)
    weighted_score: Floats  # (local component + 1, row): r, later overwritten by r·g
    weighted_curvature: Floats  # (local component, row): the factor of S_ko·S_kp in the curvature
    gate_probability: Floats  # (local component, row): ω
    mean_score: Floats  # (set, row): m
    gate_score: Floats  # (set, row): the score of the softmax normaliser
    row_buffers: Floats  # (3, row): the row weights, then two scratch fields
    # (local component, local component + set, row): the derivatives of log ω with respect to each η
    # and then each set; empty unless the block is a probit gate
    probit_jacobian: Floats
    workspace: Floats  # for `fill_probit_log_weights`


@jitable
def build_block_likelihood(
    kernels: FamilyKernels,
    data: KernelData,
    state: ExpertState,
    layout: BlockLayout,
    is_marginalized: bool,
) -> BlockLikelihood:
    """Precompute the terms that are constant during a block's update, and allocate work arrays.

    The last field of `state.scratch` receives the log of the sum over the components outside the
    block.
    """
    component_count = len(state.log_density)
    local_count, set_count = layout.sharing_matrix.shape
    is_gate = layout.predictor == len(state.eta) - 1
    for component in range(layout.first_component, layout.first_component + local_count):
        if is_gate or is_marginalized:
            write_fixed_terms(kernels, data, state, layout.predictor, component, is_marginalized)
    if is_marginalized and local_count < component_count:
        compute_log_mixture_without(
            kernels, data, state, layout.first_component, state.scratch[component_count]
        )
    return BlockLikelihood(
        data,
        state,
        layout,
        0 if is_gate else kernels.varying[layout.predictor],
        is_gate or is_marginalized,
        np.empty(len(layout.column)),
        np.empty((len(layout.column), TILE_SIZE)),
        np.empty((len(layout.column), TILE_SIZE)),
        np.empty((local_count, count_tile_fields(data, state), TILE_SIZE)),
        np.empty((local_count + 1, TILE_SIZE)),
        np.empty((local_count, TILE_SIZE)),
        np.empty((local_count, TILE_SIZE)),
        np.empty((set_count, TILE_SIZE)),
        np.empty((set_count, TILE_SIZE)),
        np.empty((3, TILE_SIZE)),
        np.empty(
            (local_count if is_gate and is_probit(data) else 0, local_count + set_count, TILE_SIZE)
        ),
        allocate_probit_workspace(data.quadrature, component_count),
    )


@jitable
def write_fixed_terms(
    kernels: FamilyKernels,
    data: KernelData,
    state: ExpertState,
    predictor: int,
    component: int,
    is_marginalized: bool,
) -> None:
    """Write to `state.scratch[component]` what is added to ℓ_k in the log of its mixture term.

    Given the allocations, that is 0 for the component's rows and −∞ for the others.
    """
    fixed_terms = state.scratch[component]
    if not is_marginalized:
        fill(-np.inf, fixed_terms, len(fixed_terms))
        for row in _get_allocated_rows(state, component):
            fixed_terms[row] = 0.0
    elif predictor == len(state.eta) - 1:
        refresh_log_density(kernels, data, state, component)
        copy(state.log_density[component], fixed_terms, len(fixed_terms))
    else:
        evaluate_family_kernel(kernels.fixed[predictor], data, state, component, fixed_terms)
        add_scaled(1.0, state.log_weight[component], fixed_terms, len(fixed_terms))


@jitable
def _get_allocated_rows(state: ExpertState, component: int) -> Ints:
    return state.sorted_rows[
        state.component_offsets[component] : state.component_offsets[component + 1]
    ]


@jitable
def evaluate_block_likelihood(
    block: BlockLikelihood, change: Floats, hessian_kind: int
) -> tuple[float, Floats, Floats]:
    """Return the log-likelihood up to a constant, its gradient and its curvature.

    `change` (coefficient,) is the difference from the coefficients at which `block.state.eta` was
    computed. The gradient is (coefficient,) and the curvature is (coefficient, coefficient).
    """
    coefficient_count, local_count = len(change), len(block.expert_tiles)
    total, gradient, curvature = (
        0.0,
        np.zeros(coefficient_count),
        np.zeros((coefficient_count, coefficient_count)),
    )
    for first in range(1 if block.uses_all_rows else local_count):
        stop = local_count if block.uses_all_rows else first + 1
        component = block.layout.first_component + first
        rows = (
            block.state.all_rows
            if block.uses_all_rows
            else _get_allocated_rows(block.state, component)
        )
        for start in range(0, len(rows), TILE_SIZE):
            tile_rows = rows[start : start + TILE_SIZE]
            _load_tile(block, change, first, stop, tile_rows)
            if block.address == 0:
                total += _compute_gate_terms(block, hessian_kind, start, len(tile_rows))
            elif block.uses_all_rows:
                total += _compute_mixture_terms(block, hessian_kind, start, len(tile_rows))
            else:
                total += _compute_component_terms(block, hessian_kind, first, len(tile_rows))
            _accumulate_derivatives(
                block, hessian_kind, first, stop, len(tile_rows), gradient, curvature
            )
    symmetrize(curvature)
    return total, gradient, curvature


@jit_no_alloc
def _load_tile(block: BlockLikelihood, change: Floats, first: int, stop: int, rows: Ints) -> None:
    """Load the design for `rows`, and compute ℓ and its derivatives for components `first:stop`.

    The component indices are local. For the gate, ℓ is η and no derivatives are computed.
    """
    data, state, layout = block.data, block.state, block.layout
    gather(
        data.gate_weight if block.address == 0 else data.weight, rows, block.row_buffers[_WEIGHT]
    )
    for index in range(len(change)):
        column = data.first_column[layout.predictor] + layout.column[index]
        gather(data.design[column], rows, block.x[index])
    for local_component in range(first, stop):
        expert_tile = block.expert_tiles[local_component]
        eta = expert_tile[VALUE if block.address == 0 else FIRST_INPUT + layout.predictor]
        if block.address == 0:
            gather(state.eta[-1, local_component], rows, eta)
        else:
            load_inputs(data, state, layout.first_component + local_component, rows, expert_tile)
        for set_index in range(len(block.mean_score)):
            for index in range(layout.set_offsets[set_index], layout.set_offsets[set_index + 1]):
                block.component_change[index] = (
                    layout.sharing_matrix[local_component, set_index] * change[index]
                )
        add_linear_combination(block.component_change, block.x, 0, eta, len(rows))
        if block.address != 0:
            call_family_kernel(block.address, expert_tile, len(rows))


@jit_no_alloc
def _compute_component_terms(
    block: BlockLikelihood, hessian_kind: int, local_component: int, count: int
) -> float:
    """Store one component's score and curvature, and return its weighted log-likelihood."""
    expert_tile = block.expert_tiles[local_component]
    copy(expert_tile[SCORE], block.weighted_score[local_component], count)
    copy(expert_tile[hessian_kind], block.weighted_curvature[local_component], count)
    return dot(expert_tile[VALUE], block.row_buffers[_WEIGHT], count)


@jit_no_alloc
def _compute_responsibilities(block: BlockLikelihood, start: int, count: int) -> float:
    """Write r to `block.weighted_score`, and return the weighted sum of log mixture densities."""
    scratch, local_count = block.state.scratch, len(block.expert_tiles)
    for k in range(local_count):
        copy(scratch[block.layout.first_component + k, start:], block.weighted_score[k], count)
        add_scaled(1.0, block.expert_tiles[k, VALUE], block.weighted_score[k], count)
    term_count = local_count
    if local_count < len(scratch) - 1:
        copy(scratch[-1, start:], block.weighted_score[local_count], count)
        term_count += 1
    return sum_log_sum_exp(
        block.weighted_score[:term_count],
        block.row_buffers[_WEIGHT],
        block.row_buffers[_SCRATCH:],
        count,
    )


@jit_no_alloc
def _compute_mixture_terms(
    block: BlockLikelihood, hessian_kind: int, start: int, count: int
) -> float:
    """Store the scores and curvatures weighted by r, and return the marginal log-likelihood."""
    total = _compute_responsibilities(block, start, count)
    missing_information_factor = 1.0 if hessian_kind == OBSERVED_INFORMATION else 0.0
    for k in range(len(block.expert_tiles)):
        weighted_score, weighted_curvature = block.weighted_score[k], block.weighted_curvature[k]
        score, curvature = block.expert_tiles[k, SCORE], block.expert_tiles[k, hessian_kind]
        for i in range(count):
            # A component with zero responsibility for a row may have infinite derivatives there.
            r, g, w = weighted_score[i], score[i], curvature[i]
            weighted_score[i] = r * g if r > 0.0 else 0.0
            weighted_curvature[i] = (
                r * w - missing_information_factor * r * g * g if r > 0.0 else 0.0
            )
    return total


@jit_no_alloc
def _compute_probit_terms(block: BlockLikelihood, count: int) -> None:
    """Replace each component's η by log ω, and write G to the end of `block.probit_jacobian`."""
    jacobian, sharing_matrix = block.probit_jacobian, block.layout.sharing_matrix
    local_count, set_count = sharing_matrix.shape
    for k in range(local_count):
        copy(block.expert_tiles[k, VALUE], block.gate_probability[k], count)
    fill_probit_log_weights(
        block.data.quadrature,
        block.gate_probability,
        block.weighted_curvature,
        jacobian,
        block.workspace,
        count,
    )
    for k in range(local_count):
        copy(block.weighted_curvature[k], block.expert_tiles[k, VALUE], count)
        for set_index in range(set_count):
            fill(0.0, jacobian[k, local_count + set_index], count)
            for other in range(local_count):
                add_scaled(
                    sharing_matrix[other, set_index],
                    jacobian[k, other],
                    jacobian[k, local_count + set_index],
                    count,
                )


@jit_no_alloc
def _compute_gate_terms(block: BlockLikelihood, hessian_kind: int, start: int, count: int) -> float:
    """Store r, ω and the curvature factors of the gate, and return its log-likelihood."""
    if len(block.probit_jacobian):
        _compute_probit_terms(block, count)
    total = _compute_responsibilities(block, start, count)
    for k in range(len(block.expert_tiles)):
        copy(block.expert_tiles[k, VALUE], block.gate_probability[k], count)
    log_normalizer = sum_log_sum_exp(
        block.gate_probability, block.row_buffers[_WEIGHT], block.row_buffers[_SCRATCH:], count
    )
    total -= 0.0 if len(block.probit_jacobian) else log_normalizer
    for k in range(len(block.expert_tiles)):
        copy(block.gate_probability[k], block.weighted_curvature[k], count)
        add_scaled(
            -1.0 if hessian_kind == OBSERVED_INFORMATION else 0.0,
            block.weighted_score[k],
            block.weighted_curvature[k],
            count,
        )
    return total


@jit_no_alloc
def _accumulate_derivatives(
    block: BlockLikelihood,
    hessian_kind: int,
    first: int,
    stop: int,
    count: int,
    gradient: Floats,
    curvature: Floats,
) -> None:
    """Add one tile's contribution to `gradient` and to the lower triangle of `curvature`.

    The chain rule maps derivatives from components to coefficient sets by the sharing matrix, and
    from sets to coefficients by the design.
    """
    sharing_matrix, offsets = block.layout.sharing_matrix, block.layout.set_offsets
    mean_score, gate_score = block.mean_score, block.gate_score
    weight, buffer = block.row_buffers[_WEIGHT], block.row_buffers[_SCRATCH]
    is_probit_gate = len(block.probit_jacobian) > 0
    is_logit_gate = block.address == 0 and not is_probit_gate
    for o in range(len(mean_score)):
        if not block.uses_all_rows and sharing_matrix[first, o] == 0.0:
            continue
        fill(0.0, mean_score[o], count)
        for k in range(first, stop):
            if is_probit_gate:
                add_product(
                    1.0,
                    block.probit_jacobian[k, stop + o],
                    block.weighted_score[k],
                    mean_score[o],
                    count,
                )
            else:
                add_scaled(sharing_matrix[k, o], block.weighted_score[k], mean_score[o], count)
        copy(mean_score[o], buffer, count)
        if is_logit_gate:
            fill(0.0, gate_score[o], count)
            for k in range(first, stop):
                add_scaled(sharing_matrix[k, o], block.gate_probability[k], gate_score[o], count)
            add_scaled(-1.0, gate_score[o], buffer, count)
            if hessian_kind == OUTER_PRODUCT:
                copy(buffer, mean_score[o], count)
        scale(weight, buffer, count)
        for index in range(offsets[o], offsets[o + 1]):
            gradient[index] += dot(block.x[index], buffer, count)

        for p in range(o + 1):
            if not block.uses_all_rows and sharing_matrix[first, p] == 0.0:
                continue
            fill(0.0, buffer, count)
            if hessian_kind == OUTER_PRODUCT or (
                hessian_kind == OBSERVED_INFORMATION and block.uses_all_rows
            ):
                add_product(1.0, mean_score[o], mean_score[p], buffer, count)
            if hessian_kind != OUTER_PRODUCT:
                for k in range(first, stop):
                    if is_probit_gate:
                        multiply(
                            block.weighted_curvature[k],
                            block.probit_jacobian[k, stop + o],
                            gate_score[o],
                            count,
                        )
                        add_product(
                            1.0, gate_score[o], block.probit_jacobian[k, stop + p], buffer, count
                        )
                    else:
                        add_scaled(
                            sharing_matrix[k, o] * sharing_matrix[k, p],
                            block.weighted_curvature[k],
                            buffer,
                            count,
                        )
                if is_logit_gate:
                    add_product(-1.0, gate_score[o], gate_score[p], buffer, count)
            for i in range(count):
                buffer[i] *= (
                    weight[i] if weight[i] > 0.0 or hessian_kind == OBSERVED_INFORMATION else 0.0
                )
            for index in range(offsets[p], offsets[p + 1]):
                multiply(block.x[index], buffer, block.weighted_x[index], count)
            add_gram(
                block.x[offsets[o] : offsets[o + 1]],
                block.weighted_x[offsets[p] : offsets[p + 1]],
                curvature[offsets[o] :, offsets[p] :],
                o == p,
                count,
            )
