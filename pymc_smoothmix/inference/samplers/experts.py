"""Samplers whose experts take Newton moves, under a gate, in a panel or under a Markov chain."""

from dataclasses import replace
from functools import singledispatch

import numpy as np

from pymc_smoothmix.array_types import Ints
from pymc_smoothmix.data.time_series import SequenceIndex
from pymc_smoothmix.inference.samplers.coupling import Coupling
from pymc_smoothmix.inference.samplers.expert_blocks import ExpertBlocks
from pymc_smoothmix.inference.samplers.joint_posterior import JointPosterior
from pymc_smoothmix.inference.samplers.markov.hidden_chain import add_markov_chain
from pymc_smoothmix.inference.samplers.sampler import MAX_JOINT_COEFFICIENTS, Sampler
from pymc_smoothmix.kernels.chain import TUNE, compose_moves
from pymc_smoothmix.kernels.jit.native import BoundFunction
from pymc_smoothmix.kernels.likelihood.buffered import bind_likelihood
from pymc_smoothmix.kernels.likelihood.joint import JointLikelihood
from pymc_smoothmix.kernels.moves.allocations import (
    StatePath,
    update_allocations,
    update_state_path,
    update_transition,
)
from pymc_smoothmix.model.mixing.base import Mixing
from pymc_smoothmix.model.mixing.markov import MarkovMixing

_MARKOV_SWEEP_COUNT = 3  # in each draw
_REFINEMENT_SWEEP_COUNT = 4
_GROUP_SWEEP_COUNT = 10  # in each initialisation


@singledispatch
def build_expert_sampler(
    mixing: Mixing, blocks: ExpertBlocks, sequence_index: SequenceIndex | None
) -> Sampler:
    """Return the sampler of experts under `mixing`. By default it has a joint posterior."""
    spec, variables, joint = blocks.spec, blocks.variables, _build_joint_posterior(blocks)
    moves, allocation_move = [], update_allocations.bind((blocks.rng, blocks.experts))
    for block_pass in blocks.passes:
        if spec.component_count > 1 and not block_pass.context.is_summed_out:
            moves.append(allocation_move)
        moves.append(block_pass)
    sweep = compose_moves(*moves)
    sampler = Sampler(
        spec=spec,
        rows=blocks.rows,
        rng=blocks.rng,
        state=blocks.state,
        sweep=sweep,
        tune_count=100 if spec.component_count == 1 else 300,
        prior_moves=variables.prior_moves,
        statistics=blocks.list_statistics(),
        initialize=lambda allocation: blocks.initialize(allocation, sweep, joint.maximize),
        compute_log_likelihood=lambda: joint.evaluate_likelihood(joint.get_coefficients())[0],
        location_names=variables.coefficient_names,
        search_functions=[*variables.search_functions, joint.likelihood.function],
    )
    if blocks.options.scheme == "adaptive" and len(joint.flat_index) <= MAX_JOINT_COEFFICIENTS:
        sampler = replace(sampler, joint=joint)
    if blocks.coupling:
        sampler = _restrict_to_joint_moves(sampler, blocks, joint, blocks.coupling)
    is_conditional = spec.component_count > 1 and not blocks.is_summed_out
    return _add_term_moves(sampler, blocks, *[allocation_move] * is_conditional)


def _restrict_to_joint_moves(
    sampler: Sampler, blocks: ExpertBlocks, joint: JointPosterior, coupling: Coupling
) -> Sampler:
    """The sweeps ignore `coupling`, so they serve only to initialise the chain."""

    def initialize(allocation: Ints) -> None:
        origin = joint.get_coefficients()
        blocks.initialize(allocation, sampler.sweep, lambda: None)
        joint.move_into_support(origin)
        joint.maximize()

    return replace(
        sampler,
        sweep=compose_moves(),
        tune_count=300,
        statistics={k: v for k, v in sampler.statistics.items() if not k.startswith("accept")},
        initialize=initialize,
        search_functions=[*sampler.search_functions, sampler.sweep],
        errors=coupling.errors,
        has_exchangeable_likelihood=False,
    )


def _add_term_moves(sampler: Sampler, blocks: ExpertBlocks, *setup: BoundFunction) -> Sampler:
    """Add the moves of any smooths and group-level terms, after `setup` draws the allocations."""
    if blocks.smoothness_moves:
        moves = [*sampler.prior_moves, *setup, *blocks.smoothness_moves]
        sampler = replace(sampler, prior_moves=moves)
    if (groups := blocks.groups) is None:
        return sampler
    move = compose_moves(*setup, groups.move)
    trial_sweep = compose_moves(move, sampler.sweep)

    def initialize(allocation: Ints) -> None:
        sampler.initialize(allocation)
        for _ in range(_GROUP_SWEEP_COUNT):
            sampler.state.check_interrupt()
            trial_sweep(TUNE)

    def compute_log_likelihood() -> float:
        assert sampler.compute_log_likelihood
        corrections = (term.compute_log_evidence_correction() for term in groups.terms)
        return sampler.compute_log_likelihood() + sum(corrections)

    return replace(
        sampler,
        offset_move=move,
        tune_count=300,
        statistics=sampler.statistics | groups.statistics,
        initialize=initialize,
        compute_log_likelihood=compute_log_likelihood,
    )


def _build_joint_posterior(blocks: ExpertBlocks) -> JointPosterior:
    variables, layout = blocks.variables, blocks.variables.layout
    data, prior, kernels, *_ = blocks.experts
    likelihood = JointLikelihood(
        data, kernels.gradient, prior.sharing_matrix, layout.coefficient_indices
    )
    buffered = bind_likelihood(likelihood)
    if blocks.coupling:
        buffered = blocks.coupling.wrap_likelihood(buffered)
    return variables.build_joint_posterior(blocks.spec, blocks.state, buffered)


@build_expert_sampler.register
def _build_markov_sampler(
    mixing: MarkovMixing, blocks: ExpertBlocks, sequence_index: SequenceIndex
) -> Sampler:
    """The blocks are updated given the hidden states, and there are no joint moves."""
    rng, variables, log_likelihood = blocks.rng, blocks.variables, np.zeros(1)
    markov_chain = add_markov_chain(blocks.state, blocks.spec, sequence_index.series_starts)
    assert blocks.rows.time_index is not None
    update_path = update_state_path.bind(
        StatePath(rng, blocks.experts, markov_chain, blocks.rows.time_index, log_likelihood)
    )
    cycle = compose_moves(update_path, update_transition.bind((rng, markov_chain)), *blocks.passes)
    sweep = compose_moves(cycle, repeat_count=_MARKOV_SWEEP_COUNT)

    def refine() -> None:
        for _ in range(_REFINEMENT_SWEEP_COUNT):
            sweep(TUNE)
            variables.fit_scales()

    def compute_log_likelihood() -> float:
        update_path()
        return float(log_likelihood[0])

    sampler = Sampler(
        spec=blocks.spec,
        rows=blocks.rows,
        rng=rng,
        state=blocks.state,
        sweep=sweep,
        tune_count=300,
        prior_moves=variables.prior_moves,
        statistics=blocks.list_statistics() | {"accept_transition": cycle.context.acceptance[1:2]},
        initialize=lambda allocation: blocks.initialize(allocation, sweep, refine),
        compute_log_likelihood=compute_log_likelihood,
        location_names=variables.coefficient_names,
        search_functions=variables.search_functions,
    )
    return _add_term_moves(sampler, blocks, update_path)
