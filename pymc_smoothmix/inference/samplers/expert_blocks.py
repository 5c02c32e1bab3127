"""The arrays and block updates of a mixture of experts, and their initialisation."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.families.codegen.family_kernels import compile_sampler_kernels
from pymc_smoothmix.inference.samplers.blocks import count_block_coefficients, list_blocks
from pymc_smoothmix.inference.samplers.coupling import Coupling
from pymc_smoothmix.inference.samplers.group_moves import GroupMoves, add_offset_loader
from pymc_smoothmix.inference.samplers.kernel_data import build_kernel_data
from pymc_smoothmix.inference.samplers.layout import build_expert_layout
from pymc_smoothmix.inference.samplers.predictor_rows import PredictorRows
from pymc_smoothmix.inference.samplers.sampler import TrainingRows
from pymc_smoothmix.inference.samplers.slab_variables import SlabVariables
from pymc_smoothmix.inference.samplers.smooth_moves import bind_smoothness_moves
from pymc_smoothmix.inference.samplers.state import ChainState
from pymc_smoothmix.kernels.chain import OPTIMIZE, TUNE
from pymc_smoothmix.kernels.jit.native import BoundFunction
from pymc_smoothmix.kernels.likelihood.block import HESSIAN_KINDS
from pymc_smoothmix.kernels.likelihood.mixture import create_expert_state
from pymc_smoothmix.kernels.moves.block_sweep import BlockSweep, Experts, SweepConfig, sweep_blocks
from pymc_smoothmix.kernels.moves.inclusion import count_included
from pymc_smoothmix.kernels.selection.transitions import JUMP, UPDATE
from pymc_smoothmix.model.spec import ModelSpec

SCHEMES = {
    "summed_out": [True],
    "given_allocations": [False],
    "both": [False, True],
    "adaptive": [True],
}
"""Whether each pass over the blocks sums the allocations out."""

# For the initialisation.
_NEWTON_SWEEP_COUNT = 4
_SELECTION_SWEEP_COUNT = 8
_MAX_DENSE_INDICATORS = 100
_HIGH_DIMENSIONAL_RATIO = 0.8  # columns for each row
_WIDE_SCALE = 100.0


class NewtonOptions(NamedTuple):
    """See `NewtonSelection`."""

    scheme: str = "adaptive"
    hessian: str = "observed"
    newton_steps: int = 1
    degrees_of_freedom: float | None = None
    flips: int | None = None


def build_experts(
    spec: ModelSpec, rows: TrainingRows, variables: SlabVariables, chain_state: ChainState
) -> tuple[Experts, Ints]:
    """Return the kernels' view of the model, and the training row of each of the kernels' rows."""
    (data, source_rows), prior = build_kernel_data(spec, *rows[:2]), variables.layout.prior
    kernels = compile_sampler_kernels(
        spec.components.sampler_family, spec.observation_spec.is_bounded
    )
    state = create_expert_state(data, prior)
    state = state._replace(value=variables.value, included=variables.included)
    return Experts(data, prior, kernels, state, chain_state.valid_cache), source_rows


class ExpertBlocks:
    """One chain's arrays for a mixture of experts, with the block updates bound to them."""

    def __init__(
        self,
        spec: ModelSpec,
        rows: TrainingRows,
        options: NewtonOptions,
        rng: np.random.Generator,
        coupling: Coupling | None = None,
    ) -> None:
        # In order of y, most tiles hold small counts only and take the family's fast path.
        self.rows = rows.reorder(np.argsort(rows.y, kind="stable"))
        self.spec, self.options, self.rng, self.state = spec, options, rng, ChainState()
        layout = build_expert_layout(spec)
        self.variables = variables = SlabVariables(rng, layout, self.state)
        self.experts, self._source_rows = build_experts(spec, self.rows, variables, self.state)

        self._blocks = list_blocks(layout)
        self._acceptance = np.full((len(self._blocks), 2), np.nan)
        self._sizes = np.zeros(len(self._blocks))
        block_sizes = count_block_coefficients(layout, self._blocks)
        self.state.final_moves.append(
            count_included.bind((variables.included, block_sizes, self._sizes))
        )
        self.passes = [self._bind_pass(flag) for flag in _list_passes(spec, options.scheme)]
        self.is_summed_out = is_summed_out = self.passes[-1].context.is_summed_out
        self.coupling, self._static_offset = coupling, self.experts.data.offset.copy()
        matrices = [matrix[self._source_rows] for matrix in self.rows.matrices[-1:]]
        self._level_matrices = spec.observation_spec.split_matrices(matrices)[1].level_matrices
        if self._level_matrices:
            self._base_offset = add_offset_loader(self.experts, self.state)
        build_rows = partial(PredictorRows, self.experts, variables, is_summed_out, coupling)
        # Those moves read the coefficients without the constraints.
        has_constraints = coupling and len(coupling.constraints.values)
        self.smoothness_moves = (
            []
            if has_constraints
            else bind_smoothness_moves(rng, self.experts, variables, build_rows)
        )
        self.groups: GroupMoves | None = None
        if spec.group_terms:
            self.groups = GroupMoves(
                spec, matrices, self.experts, layout, self.state, rng, build_rows
            )

    def set_offsets(self, offsets: list[Floats]) -> None:
        """Set the tensor offsets (component or 1, training row). Reload the state afterwards."""
        for key, offset in zip(self.spec.observation_spec.offset_keys, offsets, strict=True):
            j, rows = self.spec.get_predictor_index(key[0]), self._level_matrices[key][:, 0]
            self._base_offset[j] = self._static_offset[j] + offset[:, rows.astype(np.int64)]

    def _bind_pass(self, is_summed_out: bool) -> BoundFunction:
        options, blocks = self.options, self._blocks.values()
        indicator_count = max(block.stop_indicator - block.first_indicator for block in blocks)
        config = SweepConfig(
            HESSIAN_KINDS[options.hessian],
            options.newton_steps,
            float(options.degrees_of_freedom or 0),
            int(options.flips or max(10, indicator_count // 4)),
        )
        arrays = np.array(list(blocks)), is_summed_out, np.ones(len(blocks)), self._acceptance
        return sweep_blocks.bind(BlockSweep(self.rng, self.experts, config, *arrays))

    def list_statistics(self) -> dict[str, Floats]:
        statistics = {}
        for acceptance, (name, block) in zip(self._acceptance, self._blocks.items(), strict=True):
            statistics[f"accept_{name}"] = acceptance[UPDATE, None]
            if block.first_indicator < block.stop_indicator:
                statistics[f"accept_jump_{name}"] = acceptance[JUMP, None]
        names = (f"size_{name}" for name in self._blocks)
        return statistics | dict(zip(names, self._sizes[:, None], strict=True))

    def initialize(
        self, allocation: Ints, sweep: BoundFunction, refine: Callable[[], None]
    ) -> None:
        """Take Newton steps given `allocation` (row,), and then `refine` a mixture."""
        variables, row_count = self.variables, len(self.rows.y)
        is_mixture = self.spec.component_count > 1
        # If the columns can fit every row, the mode is a spike that no chain would leave.
        is_high_dimensional = self.rows.matrices[0].shape[1] > _HIGH_DIMENSIONAL_RATIO * row_count
        # With many candidate terms the full mixture overfits, so it starts from none.
        has_many_terms = is_mixture and len(variables.included) > _MAX_DENSE_INDICATORS
        starts_empty = is_high_dimensional or has_many_terms
        if starts_empty or is_mixture:
            variables.included[1:] = not starts_empty
            self.state.invalidate_cache()
        self._set_allocation(allocation[self._source_rows])
        if not is_high_dimensional:
            self._optimize_mixture() if is_mixture else self._optimize_single_component()
        if self.groups:
            self.groups.initialize()
            self.passes[0](OPTIMIZE)
        for _ in range(_SELECTION_SWEEP_COUNT * starts_empty):
            sweep(TUNE)
        if is_mixture and not is_high_dimensional:
            refine()

    def _set_allocation(self, allocation: Ints) -> None:
        state = self.experts.state
        state.sorted_rows[...] = np.argsort(allocation, kind="stable")
        state.component_offsets[1:] = np.bincount(allocation, None, len(state.is_stale)).cumsum()

    def _optimize_single_component(self) -> None:
        self.variables.set_scales(_WIDE_SCALE)  # heavy tails can leave a minor mode at a slope of 0
        if self.spec.family.has_plateau:
            self._start_from_least_squares()
        for iteration in range(6 * _NEWTON_SWEEP_COUNT):
            self.state.check_interrupt()
            self.passes[0](OPTIMIZE)
            if iteration >= 3 * _NEWTON_SWEEP_COUNT:
                self.variables.fit_scales()

    def _start_from_least_squares(self) -> None:
        """Set the first parameter's coefficients to those of the regression of link(y)."""
        (design, *_), observations = self.spec.observation_spec.split_matrices(self.rows.matrices)
        target = self.spec.family.parameters[0].link.forward(self.rows.y)
        if observations.offset is not None:
            target = target - observations.offset
        if not np.isfinite(target).all():  # y lies beyond the range of a bounded link
            return
        self.variables.value[0, 0, : design.shape[1]] = np.linalg.lstsq(design, target)[0]
        self.variables.included[...] = True
        self.state.invalidate_cache()

    def _optimize_mixture(self) -> None:
        # Given the allocations, a truncation's normalising constant would cancel the gate.
        normalizer_weights = self.experts.data.weight[len(self.rows.y) :]
        saved = normalizer_weights.copy()
        normalizer_weights[...] = 0
        for _ in range(_NEWTON_SWEEP_COUNT):
            self.state.check_interrupt()
            self.passes[0](OPTIMIZE)
            self.variables.fit_scales()
        normalizer_weights[...] = saved


def _list_passes(spec: ModelSpec, scheme: str) -> list[bool]:
    """Return whether each pass over the blocks sums the allocations out."""
    passes, observation_spec = SCHEMES[scheme], spec.observation_spec
    if spec.component_count == 1:
        return [False] * len(passes)
    if not spec.mixing.has_independent_rows:
        if scheme in ("summed_out", "both"):
            raise ValueError(
                f"scheme={scheme!r} needs independent rows: Markov states and a panel's classes "
                'cannot be summed out of a block. Use "adaptive" or "given_allocations".'
            )
        return [False]
    if not all(passes) and (observation_spec.is_weighted or observation_spec.is_truncated):
        raise ValueError(
            f"scheme={scheme!r} needs one allocation for each row, which a model with `weights` or "
            '`truncated` does not have. Use "adaptive" or "summed_out".'
        )
    return passes
