"""The training rows in the layout of the kernels.

A censored row is an interval. Under truncation each row has a second one of the opposite weight,
whose interval is the truncation's: that divides the likelihood by the normalising constant. Rows
with the same covariates and bounds share that second row.
"""

from functools import singledispatch

import numpy as np

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.data.observation_data import ObservationData
from pymc_smoothmix.families.codegen.family_kernels import compute_response_fields
from pymc_smoothmix.families.spec import Support
from pymc_smoothmix.kernels.likelihood.mixture import KernelData
from pymc_smoothmix.kernels.likelihood.probit import (
    NO_QUADRATURE,
    ProbitQuadrature,
    build_probit_quadrature,
)
from pymc_smoothmix.model.mixing.base import Mixing
from pymc_smoothmix.model.mixing.gate import ProbitGate
from pymc_smoothmix.model.spec import ModelSpec


def build_kernel_data(
    spec: ModelSpec, y: Floats, matrices: list[Floats]
) -> tuple[KernelData, Ints]:
    """Return the kernels' data, and the training row (kernel row,) that each row derives from."""
    designs, observations = spec.observation_spec.split_matrices(matrices)
    source_rows, weight, interval = _build_kernel_rows(
        spec.family.support, y, designs, observations
    )
    group_index, gate_weight = np.empty(0, dtype=np.int64), weight
    if observations.group_index is not None and spec.component_count > 1:
        _, group_index, sizes = np.unique(
            observations.group_index, return_inverse=True, return_counts=True
        )
        gate_weight = 1 / sizes[group_index]
    design, first_column = _stack_designs(
        designs, max(len(spec.family.parameters) + 1, len(designs))
    )
    offset_count = spec.component_count if observations.level_matrices else 1
    offset = np.zeros((len(first_column), offset_count, len(source_rows)))
    if observations.offset is not None:
        offset[0] = observations.offset[source_rows]
    components, trials = spec.components, [x[source_rows] for x in observations.family_data]
    constants = [*components.member_fields, *(components.dispersion_bound or ())]
    by_component = np.transpose(constants) if spec.family.members else [constants]
    fields = [(*trials, *values, *interval, y[source_rows]) for values in by_component]
    data = KernelData(
        design=design if len(source_rows) == len(y) else design.take(source_rows, axis=1),
        first_column=first_column,
        response=np.array([compute_response_fields(components.sampler_family, *x) for x in fields]),
        offset=offset,
        weight=weight,
        gate_weight=gate_weight,
        group_index=group_index,
        quadrature=get_quadrature(spec.mixing.base),
    )
    return data, source_rows


@singledispatch
def get_quadrature(mixing: Mixing) -> ProbitQuadrature:
    return NO_QUADRATURE


@get_quadrature.register
def _get_probit_quadrature(mixing: ProbitGate) -> ProbitQuadrature:
    return build_probit_quadrature(mixing.component_count)


def _build_kernel_rows(
    support: Support, y: Floats, designs: list[Floats], observations: ObservationData
) -> tuple[Ints, Floats, list[Floats]]:
    """Return each kernel row's training row and weight, and the two ends of any intervals."""
    rows, bounds = np.arange(len(y)), observations.bounds
    weight = np.ones(len(y)) if observations.weight is None else observations.weight.copy()
    if bounds is None:
        return rows, weight, []
    truncation = np.array(bounds.compute_truncation_interval(support))
    truncated_rows = np.flatnonzero(np.isfinite(truncation).any(axis=0))
    offsets = [] if observations.offset is None else [observations.offset]
    matrices = [*designs, *observations.level_matrices.values()]
    inputs = np.column_stack([*truncation, *matrices, *offsets, *observations.family_data])
    _, first, inverse = np.unique(
        inputs[truncated_rows], axis=0, return_index=True, return_inverse=True
    )
    distinct_rows, total_weight = (
        truncated_rows[first],
        np.bincount(inverse, weight[truncated_rows]),
    )
    ends = np.hstack([bounds.compute_censoring_interval(support, y), truncation[:, distinct_rows]])
    return np.append(rows, distinct_rows), np.append(weight, -total_weight), list(ends)


def _stack_designs(designs: list[Floats], predictor_count: int) -> tuple[Floats, Ints]:
    """Return all columns (column, row) and each predictor's first. Equal designs share theirs."""
    distinct: list[Floats] = []
    first_column = np.zeros(predictor_count, dtype=np.int64)
    for j, design in enumerate(designs):
        for other in distinct:
            if np.array_equal(design, other[:, : design.shape[1]]):
                break
            first_column[j] += other.shape[1]
        else:
            distinct.append(design)
    return np.ascontiguousarray(np.vstack([design.T for design in distinct])), first_column
