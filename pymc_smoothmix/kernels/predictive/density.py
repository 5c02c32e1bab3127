"""Vectorised evaluation of family kernels: densities, mixture CDFs and partial moments."""

import numpy as np

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.kernels.jit.decorators import jit_cached, jit_no_alloc
from pymc_smoothmix.kernels.linalg.tiles import (
    FIRST_INPUT,
    TILE_SIZE,
    VALUE,
    add_scaled,
    call_family_kernel,
    copy,
    dot,
    fill,
    log_sum_exp,
    softmax,
)
from pymc_smoothmix.kernels.special.elementary import exp

# Summing this many PMF terms costs less than one incomplete beta or gamma function.
_MAX_PMF_TERMS = 20


@jit_cached
def apply_family_kernel(address: int, inputs: Floats, output_count: int) -> Floats:
    """Evaluate the family kernel at `address` on `inputs` (field, case).

    Return its first `output_count` output fields (field, case).
    """
    input_count, case_count = inputs.shape
    outputs, tile = (
        np.empty((output_count, case_count)),
        np.zeros((FIRST_INPUT + input_count, TILE_SIZE)),
    )
    for start in range(0, case_count, TILE_SIZE):
        count = min(TILE_SIZE, case_count - start)
        for field in range(input_count):
            copy(inputs[field, start:], tile[FIRST_INPUT + field], count)
        call_family_kernel(address, tile, count)
        for field in range(output_count):
            copy(tile[field], outputs[field, start:], count)
    return outputs


@jit_cached
def compute_mixture_log_density(address: int, eta: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Return log Σ_k ω_k·f(y | η_k) (case,) and the responsibilities (component, case).

    `eta` is (field, component, case). Its fields are the parameters, any row data, and log ω up to
    an additive constant. `address` is that of the family kernel for log f.
    """
    predictor_count, component_count, case_count = eta.shape
    log_density, responsibility = np.empty(case_count), np.empty((component_count, case_count))
    tile = np.empty((FIRST_INPUT + predictor_count, TILE_SIZE))
    joint, gate = np.empty((component_count, TILE_SIZE)), np.empty((component_count, TILE_SIZE))
    for start in range(0, case_count, TILE_SIZE):
        count = min(TILE_SIZE, case_count - start)
        copy(y[start:], tile[-1], count)
        for k in range(component_count):
            for parameter in range(predictor_count - 1):
                copy(eta[parameter, k, start:], tile[FIRST_INPUT + parameter], count)
            call_family_kernel(address, tile, count)
            copy(eta[-1, k, start:], gate[k], count)
            copy(gate[k], joint[k], count)
            add_scaled(1.0, tile[VALUE], joint[k], count)
        log_sum_exp(joint, log_density[start:], tile[0], count)
        log_sum_exp(gate, tile[1], tile[0], count)
        add_scaled(-1.0, tile[1], log_density[start:], count)
        for k in range(component_count):
            copy(joint[k], responsibility[k, start:], count)
    return log_density, responsibility


@jit_cached
def compute_mixture_cdf(
    log_pmf_address: int, cdf_address: int, eta: Floats, y: Floats, case_counts: Ints
) -> Floats:
    """Return the mean over draws of Σ_k ω_k·F(y | η_k) (case,).

    `eta` is (field, component, row, draw). Each row has `case_counts[row]` consecutive values in
    `y`, in increasing order except for NaNs, which are skipped. If there is a PMF kernel, the CDF
    at a value close to the previous one is computed by adding PMF terms. A missing kernel has
    address 0.
    """
    field_count, component_count, row_count, draw_count = eta.shape
    total, first_case = np.zeros(len(y)), 0
    tile, weight = (
        np.empty((FIRST_INPUT + field_count, TILE_SIZE)),
        np.empty((component_count, TILE_SIZE)),
    )
    for row in range(row_count):
        row_y, row_total = (
            y[first_case : first_case + case_counts[row]],
            total[first_case : first_case + case_counts[row]],
        )
        first_case += case_counts[row]
        for start in range(0, draw_count, TILE_SIZE):
            count = min(TILE_SIZE, draw_count - start)
            for k in range(component_count):
                copy(eta[-1, k, row, start:], weight[k], count)
            softmax(weight, tile[0], tile[1], count)
            for k in range(component_count):
                for field in range(field_count - 1):
                    copy(eta[field, k, row, start:], tile[FIRST_INPUT + field], count)
                last_y, cumulative = -1.0, 0.0
                for case, value in enumerate(row_y):
                    if value != value:
                        continue
                    if log_pmf_address and (value - last_y <= _MAX_PMF_TERMS or not cdf_address):
                        while last_y < value:
                            last_y += 1.0
                            cumulative += _compute_weighted_sum(
                                log_pmf_address, True, last_y, tile, weight[k], count
                            )
                    else:
                        last_y = value
                        cumulative = _compute_weighted_sum(
                            cdf_address, False, value, tile, weight[k], count
                        )
                    row_total[case] += cumulative / draw_count
    return total


@jit_no_alloc
def _compute_weighted_sum(
    address: int, is_log: bool, y: float, tile: Floats, weight: Floats, count: int
) -> float:
    """Return the weighted sum over the tile of a family kernel's value at `y`.

    If `is_log`, the values are exponentiated first.
    """
    fill(y, tile[-1], count)
    call_family_kernel(address, tile, count)
    values = tile[VALUE]
    for i in range(count if is_log else 0):
        values[i] = exp(values[i])
    for i in range(count):
        # Far from the data, a component of weight 0 may evaluate to NaN.
        values[i] = values[i] if weight[i] > 0.0 else 0.0
    return dot(values, weight, count)


@jit_cached
def compute_partial_moments(address: int, eta: Floats, y: Floats, power: int) -> Floats:
    """Return Σ_{j=0}^{y} j^power·f(j | η) (case,), for `eta` (parameter, case)."""
    parameter_count, case_count = eta.shape
    total = np.zeros(case_count)
    tile = np.empty((FIRST_INPUT + parameter_count + 1, TILE_SIZE))
    for start in range(0, case_count, TILE_SIZE):
        count = min(TILE_SIZE, case_count - start)
        for parameter in range(parameter_count):
            copy(eta[parameter, start:], tile[FIRST_INPUT + parameter], count)
        upper, partial_sum = y[start : start + count], total[start : start + count]
        for j in range(int(upper.max()) + 1):
            fill(float(j), tile[-1], count)
            call_family_kernel(address, tile, count)
            factor = float(j) ** power
            for i in range(count):
                partial_sum[i] += factor * exp(tile[VALUE, i]) if j <= upper[i] else 0.0
    return total
