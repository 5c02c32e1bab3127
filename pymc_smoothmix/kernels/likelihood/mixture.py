"""The array representation of a smooth mixture, and the sampler's state for it.

    p(y_i) = Σ_k ω_k(η_gate,i)·f(y_i | η_1ki, …, η_Jki)
    η_jki = offset_jki + x_ji′ Σ_o S_jko·β_jo

The weights ω are a softmax or a multinomial probit, and S is the sharing matrix. A *predictor* j is
a parameter of the family or, at the last index, the gate. A *coefficient set* o is one vector of
coefficients: those of a component, the slopes that components share, or a contrast of the gate.
Column 0 of every predictor is the intercept. Axes are padded to the size of the largest predictor.

In panel data all rows of a *group* have the same component, and the gate probability enters the
likelihood once per group.
"""

from typing import NamedTuple

import numpy as np

from pymc_smoothmix.array_types import Bools, Floats, Ints
from pymc_smoothmix.kernels.jit.decorators import (
    jit_force_inline,
    jit_no_alloc,
    jitable,
)
from pymc_smoothmix.kernels.likelihood.probit import (
    ProbitQuadrature,
    allocate_probit_workspace,
    fill_probit_log_weights,
)
from pymc_smoothmix.kernels.linalg.tiles import (
    FIRST_INPUT,
    TILE_SIZE,
    VALUE,
    add_linear_combination,
    add_scaled,
    call_family_kernel,
    copy,
    gather,
    log_sum_exp,
    softmax,
)
from pymc_smoothmix.kernels.random.discrete import select_category
from pymc_smoothmix.kernels.selection.heredity import HeredityPrior

ABSENT = -1
"""The indicator index of a padding entry, which is not a coefficient of the model."""


class KernelData(NamedTuple):
    """The training data, with rows on the last axis."""

    design: Floats  # (column of any predictor, row)
    first_column: Ints  # (predictor,): the index in `design` of each predictor's first column
    response: Floats  # (component or 1, field, row): the family kernels' other inputs
    offset: Floats  # (predictor, component or 1, row): includes any group-level terms
    weight: Floats  # (row,): the exponent of each row's likelihood
    gate_weight: Floats  # (row,): the exponent of its gate probability; 1/(group size) in a panel
    group_index: Ints  # (row,): zero-based; empty unless the data are a panel
    quadrature: ProbitQuadrature  # has no nodes for a logit gate


class CoefficientPrior(NamedTuple):
    """The spike-and-slab prior of all coefficients.

    Within each coefficient set, the included coefficients have the distribution
    N(mean, precision⁻¹) conditioned on the excluded ones being zero.
    """

    sharing_matrix: Floats  # (predictor, component, set)
    indicator_index: Ints  # (predictor, set, column): coefficients may share an indicator
    log_odds: Floats  # (indicator,): prior log odds of inclusion; infinite if always included
    mean: Floats  # (predictor, column)
    precision: Floats  # (predictor, column, column)
    root_scale: Floats  # (predictor, set, column): d in the scaled precision diag(d)·Q·diag(d)
    # (indicator, candidate): correlated terms; the indicator itself if it has none
    swap_candidates: Ints
    heredity: HeredityPrior


class FamilyKernels(NamedTuple):
    """The addresses of a family's compiled kernels. They may omit terms of y alone."""

    density: int  # the log density
    gradient: int  # the log density and the score of every parameter
    varying: Ints  # (parameter,): the terms that depend on the parameter, with their derivatives
    fixed: Ints  # (parameter,): the terms that do not depend on the parameter


class ExpertState(NamedTuple):
    """The coefficients, indicators and allocations of one chain, with cached per-row values."""

    value: Floats  # (predictor, set, column): the coefficient is this value if included, else 0
    included: Bools  # (indicator,)
    eta: Floats  # (predictor, component, row)
    log_weight: Floats  # (component, row): log ω up to a constant; a view of `eta` for a logit gate
    log_density: Floats  # (component, row)
    is_stale: Bools  # (component,): whether `eta` has changed since `log_density` was computed
    sorted_rows: Ints  # (row,): row indices, sorted by allocation
    component_offsets: Ints  # (component + 1,): where each component starts in `sorted_rows`
    all_rows: Ints  # (row,): 0, 1, 2, …
    scratch: Floats  # (component + 1, row)


@jit_force_inline
def is_probit(data: KernelData) -> bool:
    return data.quadrature.nodes.shape[1] > 0


@jit_force_inline
def get_response_index(data: KernelData, component: int) -> int:
    return min(component, len(data.response) - 1)


def create_expert_state(data: KernelData, prior: CoefficientPrior) -> ExpertState:
    """Allocate the state of a chain, with every row assigned to the first component."""
    predictor_count, component_count, _ = prior.sharing_matrix.shape
    row_count = len(data.weight)
    eta = np.zeros((predictor_count, component_count, row_count))
    return ExpertState(
        value=np.zeros(prior.indicator_index.shape),
        included=np.ones(len(prior.log_odds), dtype=bool),
        eta=eta,
        log_weight=eta[-1].copy() if is_probit(data) else eta[-1],
        log_density=np.zeros((component_count, row_count)),
        is_stale=np.ones(component_count, dtype=bool),
        sorted_rows=np.arange(row_count),
        component_offsets=np.array([0] + [row_count] * component_count),
        all_rows=np.arange(row_count),
        scratch=np.zeros((component_count + 1, row_count)),
    )


@jitable
def update_eta(
    data: KernelData, prior: CoefficientPrior, state: ExpertState, predictor: int, component: int
) -> None:
    """Recompute one linear predictor from the coefficients."""
    _, set_count, column_count = prior.indicator_index.shape
    coefficients = np.zeros(column_count)
    for set_index in range(set_count):
        for column in range(column_count):
            indicator = prior.indicator_index[predictor, set_index, column]
            if indicator != ABSENT and state.included[indicator]:
                multiplier = prior.sharing_matrix[predictor, component, set_index]
                coefficients[column] += multiplier * state.value[predictor, set_index, column]
    eta = state.eta[predictor, component]
    for start in range(0, len(eta), 8 * TILE_SIZE):
        count = min(8 * TILE_SIZE, len(eta) - start)
        compute_linear_predictor(
            data, predictor, component, coefficients, start, eta[start:], count
        )
    if predictor < len(state.eta) - 1:
        state.is_stale[component] = True
    # The gate's components are always updated together, so recompute ω after the last.
    elif is_probit(data) and component == len(state.is_stale) - 1:
        workspace, no_jacobian = (
            allocate_probit_workspace(data.quadrature, component + 1),
            np.empty((0, 0, 0)),
        )
        fill_probit_log_weights(
            data.quadrature, state.eta[-1], state.log_weight, no_jacobian, workspace, len(eta)
        )


@jitable
def update_all_eta(data: KernelData, prior: CoefficientPrior, state: ExpertState) -> None:
    for predictor in range(len(state.eta)):
        for component in range(len(state.is_stale)):
            update_eta(data, prior, state, predictor, component)


@jit_force_inline
def compute_linear_predictor(
    data: KernelData,
    predictor: int,
    component: int,
    coefficients: Floats,
    start: int,
    out: Floats,
    count: int,
) -> None:
    """Write offset + x′·coefficients to `out`, for `count` rows from `start`."""
    copy(data.offset[predictor, min(component, data.offset.shape[1] - 1), start:], out, count)
    add_linear_combination(
        coefficients, data.design[data.first_column[predictor] :], start, out, count
    )


@jit_no_alloc
def count_tile_fields(data: KernelData, state: ExpertState) -> int:
    """Return the number of fields in a tile for this model's family kernels."""
    return FIRST_INPUT + len(state.eta) - 1 + data.response.shape[1]


@jit_no_alloc
def load_inputs(
    data: KernelData, state: ExpertState, component: int, rows: Ints, tile: Floats
) -> None:
    """Copy a component's linear predictors and the row data to the input fields of `tile`."""
    parameter_count = len(state.eta) - 1
    for parameter in range(parameter_count):
        gather(state.eta[parameter, component], rows, tile[FIRST_INPUT + parameter])
    response = data.response[get_response_index(data, component)]
    for field in range(len(response)):
        gather(response[field], rows, tile[FIRST_INPUT + parameter_count + field])


@jitable
def evaluate_family_kernel(
    address: int, data: KernelData, state: ExpertState, component: int, out: Floats
) -> None:
    """Write the value of the family kernel at `address` to `out` (row,), for one component."""
    tile = np.empty((count_tile_fields(data, state), TILE_SIZE))
    for start in range(0, len(out), TILE_SIZE):
        rows = state.all_rows[start : start + TILE_SIZE]
        load_inputs(data, state, component, rows, tile)
        call_family_kernel(address, tile, len(rows))
        copy(tile[VALUE], out[start:], len(rows))


@jitable
def refresh_log_density(
    kernels: FamilyKernels, data: KernelData, state: ExpertState, component: int
) -> None:
    if state.is_stale[component]:
        evaluate_family_kernel(
            kernels.density, data, state, component, state.log_density[component]
        )
        state.is_stale[component] = False


@jitable
def compute_log_mixture_without(
    kernels: FamilyKernels,
    data: KernelData,
    state: ExpertState,
    excluded_component: int,
    out: Floats,
) -> None:
    """Write log Σ_k ω_k·f_k to `out` (row,), summing over all k except `excluded_component`."""
    component_count = len(state.is_stale)
    for component in range(component_count):
        if component != excluded_component:
            refresh_log_density(kernels, data, state, component)
    terms = np.empty((component_count + 1, TILE_SIZE))
    for start in range(0, len(out), TILE_SIZE):
        count = min(TILE_SIZE, len(out) - start)
        term_count = _load_log_joint(state, excluded_component, start, count, terms)
        if term_count == 1:
            copy(terms[0], out[start:], count)
        else:
            log_sum_exp(terms[:term_count], out[start:], terms[component_count], count)


@jit_no_alloc
def _load_log_joint(
    state: ExpertState, excluded_component: int, start: int, count: int, terms: Floats
) -> int:
    """Write log ω_k·f_k for each k except `excluded_component` to `terms`; return their number."""
    term_count = 0
    for component in range(len(state.is_stale)):
        if component != excluded_component:
            copy(state.log_density[component, start:], terms[term_count], count)
            add_scaled(1.0, state.log_weight[component, start:], terms[term_count], count)
            term_count += 1
    return term_count


@jitable
def draw_allocations(
    rng: np.random.Generator, kernels: FamilyKernels, data: KernelData, state: ExpertState
) -> None:
    """Draw each row's or group's component with probability ∝ ω_k·f_k, and sort the rows by it."""
    component_count, row_count = state.log_density.shape
    for component in range(component_count):
        refresh_log_density(kernels, data, state, component)
    allocation = np.empty(row_count, dtype=np.int64)
    if len(data.group_index):
        terms = np.zeros((component_count + 2, count_groups(data)))
        for k in range(component_count):
            add_to_groups(data, state.log_density[k], state.log_weight[k], 0, row_count, terms[k])
        group_allocation = np.empty(terms.shape[1], dtype=np.int64)
        _draw_components(rng, terms, group_allocation, len(group_allocation))
        for row in range(row_count):
            allocation[row] = group_allocation[data.group_index[row]]
    else:
        terms = np.empty((component_count + 2, TILE_SIZE))
        for start in range(0, row_count, TILE_SIZE):
            count = min(TILE_SIZE, row_count - start)
            _load_log_joint(state, component_count, start, count, terms)
            _draw_components(rng, terms, allocation[start:], count)
    sort_rows_by_allocation(allocation, state)


@jitable
def _draw_components(rng: np.random.Generator, terms: Floats, out: Ints, count: int) -> None:
    """Draw `count` categorical variates into `out`, from unnormalised log probabilities.

    `terms` (component + 2, case) is overwritten; its last two fields are scratch space.
    """
    softmax(terms[:-2], terms[-2], terms[-1], count)
    for i in range(count):
        out[i] = select_category(rng.random(), terms[:-2, i])


@jit_no_alloc
def count_groups(data: KernelData) -> int:
    max_index = -1
    for group in data.group_index:
        max_index = max(max_index, group)
    return max_index + 1


@jit_no_alloc
def add_to_groups(
    data: KernelData, log_density: Floats, log_weight: Floats, start: int, count: int, out: Floats
) -> None:
    """Add one component's terms for `count` rows from `start` to log(ω·Π f) in `out` (group,)."""
    for i in range(count):
        row = start + i
        out[data.group_index[row]] += data.weight[row] * log_density[i]
        out[data.group_index[row]] += data.gate_weight[row] * log_weight[i]


@jitable
def sort_rows_by_allocation(allocation: Ints, state: ExpertState) -> None:
    """Update `sorted_rows` and `component_offsets` by a stable counting sort of `allocation`."""
    offsets = state.component_offsets
    for component in range(len(offsets)):
        offsets[component] = 0
    for component in allocation:
        offsets[component] += 1
    for component in range(1, len(offsets)):
        offsets[component] += offsets[component - 1]
    for row in range(len(allocation) - 1, -1, -1):
        offsets[allocation[row]] -= 1
        state.sorted_rows[offsets[allocation[row]]] = row
