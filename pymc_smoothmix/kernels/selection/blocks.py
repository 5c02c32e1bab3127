"""Blocks of coefficients that are updated together, and their full conditional distribution."""

import math
from typing import NamedTuple

import numpy as np

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.kernels.jit.decorators import jitable
from pymc_smoothmix.kernels.likelihood.block import (
    BlockLayout,
    BlockLikelihood,
    evaluate_block_likelihood,
)
from pymc_smoothmix.kernels.likelihood.mixture import (
    ABSENT,
    CoefficientPrior,
    ExpertState,
    KernelData,
    update_eta,
)
from pymc_smoothmix.kernels.linalg.cholesky import factorize
from pymc_smoothmix.kernels.linalg.tiles import EXPECTED_INFORMATION, OBSERVED_INFORMATION
from pymc_smoothmix.kernels.selection.newton import EvaluatedPoint, SlabPrior, compute_log_prior
from pymc_smoothmix.kernels.selection.subsets import set_indicators


class Block(NamedTuple):
    """Half-open ranges within one predictor. A block affects one component or all of them."""

    predictor: int
    first_set: int  # coefficient sets
    stop_set: int
    first_component: int
    stop_component: int
    first_indicator: int  # the indicators that it may flip
    stop_indicator: int


class ActiveCoefficients(NamedTuple):
    """The coefficients of a block that are included, or that this update may include."""

    layout: BlockLayout
    slab: SlabPrior
    set_index: Ints  # (coefficient,)
    value: Floats  # (coefficient,): zero if excluded


class BlockTarget(NamedTuple):
    likelihood: BlockLikelihood
    slab: SlabPrior
    origin: Floats  # (coefficient,): the likelihood is a function of the change from here
    hessian: int  # a value of `HESSIAN_KINDS`
    newton_steps: int


@jitable
def gather_coefficients(
    prior: CoefficientPrior, state: ExpertState, block: Block, candidates: Ints
) -> ActiveCoefficients:
    """Gather the block's included coefficients and those of the indicators `candidates`."""
    j, set_count = block.predictor, block.stop_set - block.first_set
    is_active, indicator_index = state.included.copy(), prior.indicator_index[j]
    for candidate in candidates:
        is_active[candidate] = True
    max_size, size = set_count * indicator_index.shape[1], 0
    sets, columns = np.empty(max_size, dtype=np.int64), np.empty(max_size, dtype=np.int64)
    set_offsets = np.empty(set_count + 1, dtype=np.int64)
    set_offsets[0] = 0
    for set_index in range(block.first_set, block.stop_set):
        for column in range(indicator_index.shape[1]):
            indicator = indicator_index[set_index, column]
            if indicator != ABSENT and is_active[indicator]:
                sets[size], columns[size] = set_index, column
                size += 1
        set_offsets[set_index - block.first_set + 1] = size

    indicators, value, root_scale = np.empty(size, dtype=np.int64), np.zeros(size), np.empty(size)
    mean, precision, log_odds = np.empty(size), np.zeros((size, size)), np.zeros(size)
    for a in range(size):
        indicators[a] = indicator_index[sets[a], columns[a]]
        if state.included[indicators[a]]:
            value[a] = state.value[j, sets[a], columns[a]]
        mean[a], root_scale[a] = prior.mean[j, columns[a]], prior.root_scale[j, sets[a], columns[a]]
        for b in range(a + 1):
            if sets[a] == sets[b]:
                entry = root_scale[a] * root_scale[b] * prior.precision[j, columns[a], columns[b]]
                precision[a, b] = precision[b, a] = entry
    for candidate in candidates:
        for a in range(size):
            if indicators[a] == candidate:
                log_odds[a] = prior.log_odds[candidate]
                break

    sharing_matrix = np.empty((block.stop_component - block.first_component, set_count))
    for k in range(len(sharing_matrix)):
        row = prior.sharing_matrix[j, block.first_component + k]
        for set_index in range(set_count):
            sharing_matrix[k, set_index] = row[block.first_set + set_index]
    layout = BlockLayout(j, block.first_component, sharing_matrix, set_offsets, columns[:size])
    slab = SlabPrior(mean, precision, indicators, log_odds, root_scale, prior.heredity)
    return ActiveCoefficients(layout, slab, sets[:size], value)


@jitable
def scatter_coefficients(
    data: KernelData,
    prior: CoefficientPrior,
    state: ExpertState,
    active: ActiveCoefficients,
    point: EvaluatedPoint,
) -> None:
    """Write a point's coefficients and indicators to `state`, and update its linear predictors."""
    layout = active.layout
    set_indicators(active.slab, point.included, state.included)
    for a in point.included:
        state.value[layout.predictor, active.set_index[a], layout.column[a]] = point.value[a]
    for k in range(len(layout.sharing_matrix)):
        update_eta(data, prior, state, layout.predictor, layout.first_component + k)


@jitable
def evaluate_block(target: BlockTarget, included: Ints, value: Floats) -> EvaluatedPoint:
    """Evaluate the conditional. An indefinite observed Hessian is replaced by the expected one."""
    size, hessian = len(value), target.hessian
    change, all_indices = np.empty(size), np.empty(size, dtype=np.int64)
    for a in range(size):
        change[a], all_indices[a] = value[a] - target.origin[a], a
    while True:
        total, gradient, curvature = evaluate_block_likelihood(target.likelihood, change, hessian)
        for a in range(size):
            for b in range(size):
                curvature[a, b] += target.slab.precision[a, b]
        if hessian != OBSERVED_INFORMATION or math.isfinite(factorize(curvature, all_indices)[1]):
            break
        hessian = EXPECTED_INFORMATION
    log_posterior = total + compute_log_prior(target.slab, included, value)
    return EvaluatedPoint(included, value, total, log_posterior, gradient, curvature)
