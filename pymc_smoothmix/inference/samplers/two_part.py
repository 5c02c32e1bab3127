"""Samplers for the parts of the two-part model, of which one is the Dirichlet-process mixture."""

import math
from dataclasses import replace
from functools import partial, singledispatch

import numpy as np

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.inference.samplers.clustering import draw_partition
from pymc_smoothmix.inference.samplers.expert_blocks import (
    ExpertBlocks,
    NewtonOptions,
    build_experts,
)
from pymc_smoothmix.inference.samplers.experts import build_expert_sampler
from pymc_smoothmix.inference.samplers.group_moves import GroupMoves, add_offset_loader
from pymc_smoothmix.inference.samplers.layout import FORCED, PriorLayout
from pymc_smoothmix.inference.samplers.predictor_rows import PredictorRows
from pymc_smoothmix.inference.samplers.sampler import Sampler, TrainingRows
from pymc_smoothmix.inference.samplers.slab_variables import SlabVariables
from pymc_smoothmix.inference.samplers.smooth_moves import bind_smoothness_moves
from pymc_smoothmix.inference.samplers.state import ChainState
from pymc_smoothmix.kernels.chain import OPTIMIZE, compose_moves
from pymc_smoothmix.kernels.conjugate.atom_allocations import (
    ResidualRows,
    assign_whole_rows,
    create_allocations,
)
from pymc_smoothmix.kernels.conjugate.dirichlet_process import MOMENT_COUNT, DirichletProcessState
from pymc_smoothmix.kernels.conjugate.scale_regression import ScaleRegression, update_scale_slopes
from pymc_smoothmix.kernels.jit.native import BoundFunction
from pymc_smoothmix.kernels.moves.dirichlet_process import (
    AtomRegression,
    update_atoms,
    update_lasso_slopes,
    update_spike_slab_slopes,
)
from pymc_smoothmix.kernels.moves.lasso import Lasso, multiply_lasso_scales, update_lasso_prior
from pymc_smoothmix.kernels.moves.rescaling import PriorScaling
from pymc_smoothmix.kernels.multilevel.atoms import AtomExperts, load_atoms, store_atoms
from pymc_smoothmix.kernels.selection.transitions import UPDATE
from pymc_smoothmix.model.atom_regression import AtomRegressionSpec
from pymc_smoothmix.model.spec import ModelSpec
from pymc_smoothmix.model.terms.lasso import LassoEffects
from pymc_smoothmix.model.terms.slab import SlabEffects

_MAX_CYCLE_LENGTH = 5  # sweeps over the atoms between two updates of the slopes
_MAX_INITIAL_ATOMS = 6
_INITIAL_NEWTON_STEP_COUNT = 10


@singledispatch
def build_part_sampler(
    spec: ModelSpec, rows: TrainingRows, sweep_count: int, rng: np.random.Generator
) -> Sampler:
    """Return the sampler of one part. `sweep_count` applies to the atoms of a Dirichlet process."""
    blocks = ExpertBlocks(spec, rows, NewtonOptions(), rng)
    return _add_prior_moves(
        spec.slab_terms[0], blocks, build_expert_sampler(spec.mixing, blocks, None)
    )


@singledispatch
def _add_prior_moves(term: SlabEffects, blocks: ExpertBlocks, sampler: Sampler) -> Sampler:
    return sampler


@_add_prior_moves.register
def _add_lasso_moves(term: LassoEffects, blocks: ExpertBlocks, sampler: Sampler) -> Sampler:
    if not term.design.columns:
        return sampler
    layout = blocks.variables.layout
    lasso = Lasso(
        rng=sampler.rng,
        value=blocks.variables.value[0, 0],
        penalty=np.ones(len(term.design.columns)),
        penalty_shape=float(term.penalty_shape),
        penalty_rate=float(term.penalty_rate),
        intercept_mean=float(term.prior.intercept_mean),
        intercept_sd=float(term.prior.intercept_sd),
        intercept_precision=np.ones(int(term.has_cauchy_intercept)),
        block_precision=layout.prior.precision[0],
        joint_precision=layout.slab.precision,
    )
    # The slopes are independent under the lasso, whose moves write only the diagonal.
    for precision in lasso.block_precision, lasso.joint_precision:
        precision *= np.eye(len(precision))
    arrays = {term.penalty_name: lasso.penalty}
    arrays[term.intercept_precision_name] = lasso.intercept_precision
    sampler.state.add_variables(sampler.spec.priors, arrays)
    if joint := sampler.joint:
        # If the rows are separated, the likelihood does not cut off the prior's long tails.
        # The scheduler detects that case by the rescaling move, and without it must always sweep.
        joint.has_heavy_tails = True
        joint.min_sweep_probability = 0.2 if term.has_cauchy_intercept else 1.0
        if term.has_cauchy_intercept:
            factor, predictors = np.ones(1), np.zeros(1, dtype=np.int64)
            function = multiply_lasso_scales.bind((lasso, factor))
            is_rescaled = np.zeros(len(joint.flat_index), dtype=bool)
            joint.scaling = PriorScaling(function, factor, is_rescaled, predictors)
    return replace(sampler, prior_moves=[update_lasso_prior.bind(lasso)])


@build_part_sampler.register
def _build_atom_sampler(
    spec: AtomRegressionSpec,
    rows: TrainingRows,
    sweep_count: int,
    rng: np.random.Generator,
) -> Sampler:
    """A sweep makes `sweep_count` sweeps over the atoms, in cycles that end with the slopes."""
    (term, *scale_terms), atom_count, state = spec.slab_terms, spec.component_count, ChainState()
    designs, observations = spec.observation_spec.split_matrices(rows.matrices)
    y = rows.y if observations.offset is None else rows.y - observations.offset
    weight = np.ones(len(y)) if observations.weight is None else observations.weight.copy()
    frequency = weight.astype(np.int64)
    # Further terms treat the model as a normal regression, with log σ and an empty gate.
    variables = SlabVariables(rng, PriorLayout([term], 3, 1), state)
    atoms = DirichletProcessState(
        prior=spec.atoms.prior,
        rows=ResidualRows(y.copy(), np.ones(len(y)), frequency),
        mean=np.zeros(atom_count),
        precision=np.ones(atom_count),
        stick=np.ones(atom_count - 1),
        concentration=np.ones(1),
        allocations=create_allocations(frequency, atom_count),
        moments=np.zeros((atom_count, MOMENT_COUNT)),
    )
    x, slopes = designs[0].T[1:].copy(), variables.value[0, 0, 1:]
    has_term_moves = bool(spec.group_terms) or term.design.find_smooth_terms().any()
    adjusted_y = y.copy() if has_term_moves else y
    model = AtomRegression(
        rng, x, adjusted_y, slopes, variables.layout.slab, variables.included, atoms
    )
    penalty, occupied_count = np.ones(len(x)), np.zeros(1)
    arrays = {"atom_mean": atoms.mean, "atom_precision": atoms.precision, "stick": atoms.stick}
    arrays |= {"concentration": atoms.concentration, term.penalty_name: penalty}
    state.add_variables(spec.priors, arrays)
    cycle_count = math.ceil(sweep_count / _MAX_CYCLE_LENGTH)
    cycle_length = math.ceil(sweep_count / cycle_count)
    atom_move = update_atoms.bind((model, cycle_length, occupied_count))
    slope_moves = [_bind_slope_move(term, model, variables.layout, penalty)] if len(x) else []
    all_variables, scale_moves, statistics = [variables], [], {"occupied_atoms": occupied_count}
    for scale_term in scale_terms:
        all_variables.append(SlabVariables(rng, PriorLayout([scale_term], 1, 1), state))
        scale_move = _bind_scale_move(all_variables[1], model, designs[1], weight, state)
        scale_moves.append(scale_move)
        statistics["accept_sigma"] = scale_move.context.acceptance[UPDATE, None]

    def initialize(_: Ints) -> None:
        """Start from ridge regression, with its residuals split into a few atoms."""
        if sampler.has_initial_values:
            return
        for term_variables in all_variables:
            term_variables.included[...] = True
        weighted_x, centered_y = x * weight, y - np.average(y, weights=weight)
        slopes[...] = np.linalg.solve(weighted_x @ x.T + np.eye(len(x)), weighted_x @ centered_y)
        cluster_count = min(int(rng.integers(2, _MAX_INITIAL_ATOMS + 1)), atom_count)
        clusters = draw_partition(rng, (y - slopes @ x)[:, None], cluster_count)
        assign_whole_rows(atoms.allocations, frequency, clusters)
        atom_move(OPTIMIZE)
        for move in scale_moves * _INITIAL_NEWTON_STEP_COUNT:
            move(OPTIMIZE)

    cycle = compose_moves(atom_move, *scale_moves, *slope_moves)
    sampler = Sampler(
        spec=spec,
        rows=rows,
        rng=rng,
        state=state,
        sweep=compose_moves(cycle, repeat_count=cycle_count),
        tune_count=100 if atom_count == 1 else 300,
        prior_moves=[move for v in all_variables for move in v.prior_moves],
        statistics=statistics,
        initialize=initialize,
        compute_log_likelihood=None,
        location_names=["atom_mean", *(n for v in all_variables for n in v.coefficient_names)],
        search_functions=[function for v in all_variables for function in v.search_functions],
    )
    return _add_atom_term_moves(sampler, variables, model, penalty) if has_term_moves else sampler


def _bind_scale_move(
    variables: SlabVariables,
    model: AtomRegression,
    design: Floats,
    weight: Floats,
    state: ChainState,
) -> BoundFunction:
    """Return the move of the slopes of log σ, whose `design` is (row, 1 + column)."""
    (term,), slab = variables.layout.terms, variables.layout.slab
    z, slopes, penalty = (
        design.T[1:].copy(),
        variables.value[0, 0, 1:],
        np.ones(design.shape[1] - 1),
    )
    state.add_variables(term.priors, {term.penalty_name: penalty})
    if isinstance(term, LassoEffects):
        slab.precision[...] = 0

    def load_precision_factor() -> None:
        log_scale = (slopes * variables.included[slab.indicator_index]) @ z
        model.atoms.rows.precision_factor[...] = np.exp(-2 * log_scale)

    state.loaders.append(load_precision_factor)
    return update_scale_slopes.bind(
        ScaleRegression(
            model.rng,
            z,
            weight,
            slopes,
            slab,
            variables.included,
            variables.layout.prior.swap_candidates,
            model.atoms,
            *_get_lasso_settings(term, penalty),
            step_fraction=np.ones(1),
            acceptance=np.full(2, np.nan),
        )
    )


def _get_lasso_settings(term: SlabEffects, penalty: Floats) -> tuple[Floats, float, float]:
    """Return `penalty` and its prior's shape and rate. Under the spike and slab it is empty."""
    if isinstance(term, LassoEffects):
        return penalty, float(term.penalty_shape), float(term.penalty_rate)
    return penalty[:0], 1.0, 1.0


def _add_atom_term_moves(
    sampler: Sampler,
    variables: SlabVariables,
    model: AtomRegression,
    penalty: Floats,
) -> Sampler:
    """Add the moves of the smooths and group-level terms, given the allocations to the atoms."""
    spec, (y, matrices, _), state, rng = sampler.spec, sampler.rows, sampler.state, sampler.rng
    regression = replace(spec, components=replace(spec.components, count=1, dispersion_bound=None))
    experts, _ = build_experts(regression, sampler.rows, variables, state)
    experts.prior.indicator_index[0, 0, 0] = FORCED
    if isinstance(term := spec.slab_terms[0], LassoEffects):
        experts.prior.precision[...] = 0
    context = AtomExperts(
        rng, experts, model.atoms, y, model.y, *_get_lasso_settings(term, penalty)
    )
    build_rows = partial(PredictorRows, experts, variables, False, None)
    add_offset_loader(experts, state)
    groups = GroupMoves(spec, matrices, experts, variables.layout, state, rng, build_rows)
    state.loaders.append(lambda: np.subtract(y, experts.data.offset[0, 0], out=model.y))
    moves = [groups.move, *bind_smoothness_moves(rng, experts, variables, build_rows)]
    load, store = load_atoms.bind(context), store_atoms.bind(context)
    # The allocations are not among the variables, so the moves that need them follow the sweep.
    return replace(
        sampler,
        sweep=compose_moves(sampler.sweep, load, *moves, store),
        tune_count=300,
        statistics=sampler.statistics | groups.statistics,
    )


@singledispatch
def _bind_slope_move(
    term: SlabEffects, model: AtomRegression, layout: PriorLayout, penalty: Floats
) -> BoundFunction:
    return update_spike_slab_slopes.bind((model, layout.prior.swap_candidates))


@_bind_slope_move.register
def _bind_lasso_slope_move(
    term: LassoEffects, model: AtomRegression, layout: PriorLayout, penalty: Floats
) -> BoundFunction:
    shape, rate = float(term.penalty_shape), float(term.penalty_rate)
    return update_lasso_slopes.bind((model, penalty, shape, rate))
