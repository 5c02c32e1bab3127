"""One sweep of the Newton selection sampler (Villani, Kohn and Nott) over all blocks."""

from typing import NamedTuple

import numpy as np

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.kernels.chain import OPTIMIZE, PREDICTOR_CACHE, TUNE
from pymc_smoothmix.kernels.jit.decorators import jitable
from pymc_smoothmix.kernels.jit.native import Pointer, native
from pymc_smoothmix.kernels.likelihood.block import build_block_likelihood
from pymc_smoothmix.kernels.likelihood.mixture import (
    CoefficientPrior,
    ExpertState,
    FamilyKernels,
    KernelData,
    update_all_eta,
)
from pymc_smoothmix.kernels.selection.blocks import (
    Block,
    BlockTarget,
    evaluate_block,
    gather_coefficients,
    scatter_coefficients,
)
from pymc_smoothmix.kernels.selection.subsets import (
    draw_indicator_proposals,
    find_included_coefficients,
)
from pymc_smoothmix.kernels.selection.transitions import (
    UPDATE,
    adapt_step_fraction,
    take_damped_newton_step,
    update_block,
)


class Experts(NamedTuple):
    """A mixture of experts with the spike and slab, and one chain's state on it."""

    data: KernelData
    prior: CoefficientPrior
    family_kernels: FamilyKernels
    state: ExpertState
    valid_cache: Ints  # (1,): see `PREDICTOR_CACHE`


class SweepConfig(NamedTuple):
    hessian: int  # a value of `HESSIAN_KINDS`
    newton_steps: int
    degrees_of_freedom: float  # 0 lets it grow with the block
    max_flips: int  # indicators proposed for a flip in one block update


class BlockSweep(NamedTuple):
    rng: np.random.Generator
    experts: Experts
    config: SweepConfig
    blocks: Ints  # (block, field of `Block`)
    is_summed_out: bool  # whether the allocations are summed out, or else conditioned on
    step_fractions: Floats  # (block,): the fraction of the Newton step that an update takes
    acceptance: Floats  # (block, [update, jump]): NaN if no jump was proposed


@jitable
def refresh_predictors(experts: Experts) -> None:
    """Recompute the linear predictors if another move has changed the coefficients."""
    if experts.valid_cache[0] != PREDICTOR_CACHE:
        update_all_eta(experts.data, experts.prior, experts.state)
        experts.valid_cache[0] = PREDICTOR_CACHE


@native
def sweep_blocks(pointer: Pointer[BlockSweep], phase: int) -> float:
    """Update each block in turn. Under OPTIMIZE, take a Newton step given the allocations."""
    rng, experts, config, blocks, is_summed_out, step_fractions, acceptance = pointer[0]
    data, prior, family_kernels, state, _ = experts
    refresh_predictors(experts)
    total_acceptance = 0.0
    for index in range(len(blocks)):
        row = blocks[index]
        block = Block(row[0], row[1], row[2], row[3], row[4], row[5], row[6])
        proposals = draw_indicator_proposals(
            rng,
            prior.swap_candidates,
            block.first_indicator,
            block.stop_indicator,
            config.max_flips,
        )
        active = gather_coefficients(prior, state, block, proposals.ravel())
        likelihood = build_block_likelihood(
            family_kernels, data, state, active.layout, is_summed_out and phase != OPTIMIZE
        )
        target = BlockTarget(
            likelihood, active.slab, active.value, config.hessian, config.newton_steps
        )
        included = find_included_coefficients(active.slab, state.included)
        point = evaluate_block(target, included, active.value)
        fraction, df = step_fractions[index], config.degrees_of_freedom
        if phase == OPTIMIZE:
            point = take_damped_newton_step(evaluate_block, target, point)
        else:
            point = update_block(
                rng, evaluate_block, target, point, proposals, fraction, df, acceptance[index]
            )
        if phase == TUNE:
            step_fractions[index] = adapt_step_fraction(fraction, acceptance[index, UPDATE])
        if point.value is not active.value:
            scatter_coefficients(data, prior, state, active, point)
        total_acceptance += acceptance[index, UPDATE]
    return total_acceptance / len(blocks)
