"""The moves of one draw, and the parts of warm-up that run in Python."""

from typing import Protocol

import numpy as np

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.inference.modes.mode_table import ModeTableWriter
from pymc_smoothmix.inference.modes.permutations import build_family_swaps
from pymc_smoothmix.inference.modes.search import ModeSearch
from pymc_smoothmix.inference.modes.short_runs import initialize_by_short_runs
from pymc_smoothmix.inference.samplers.joint_posterior import JointPosterior
from pymc_smoothmix.inference.samplers.sampler import Sampler
from pymc_smoothmix.inference.samplers.state import Values
from pymc_smoothmix.kernels.chain import compose_moves
from pymc_smoothmix.kernels.jit.native import BoundFunction
from pymc_smoothmix.kernels.linalg.cholesky import create_cholesky_cache
from pymc_smoothmix.kernels.moves.family_swap import swap_families
from pymc_smoothmix.kernels.moves.hamiltonian import (
    DIVERGENCES,
    ENERGY,
    Hamiltonian,
    Trajectory,
    update_by_hamiltonian,
)
from pymc_smoothmix.kernels.moves.joint_newton import JointNewton, update_by_joint_newton
from pymc_smoothmix.kernels.moves.mode_jump import ModeJump, jump_between_modes
from pymc_smoothmix.kernels.moves.rescaling import Rescaling, rescale_predictors
from pymc_smoothmix.kernels.moves.scheduler import (
    GROUP_JUMP,
    HAMILTONIAN,
    JOINT_NEWTON,
    MODE_JUMP,
    PLANNED_DRAWS,
    SWEEP,
    TERM_JUMPS,
    Scheduler,
    adapt_schedule,
    choose_moves,
    create_tuning_state,
)
from pymc_smoothmix.kernels.moves.term_jumps import TermJumps, jump_between_terms
from pymc_smoothmix.kernels.selection.term_groups import NO_GROUP, label_indicator_groups

_DRAWS_PER_HESSIAN = 20
_MIN_HESSIANS, _MAX_HESSIANS = 5, 12
_MAX_HESSIAN_GRADIENTS = 600  # in all of warm-up; a Hessian takes one for each coefficient
_FALLBACK_PROBABILITY = 0.05
_SELECTION_SWEEP_PROBABILITY = 0.4
_SMALL_DENSITY_COUNT = 1000  # rows × components


class Schedule(Protocol):
    move: BoundFunction  # one draw
    statistics: dict[str, Floats]
    functions: list[BoundFunction]  # the further ones that warm-up calls
    adaptation_draws: set[int]  # the draws of warm-up before which to call `adapt`

    def start(self, tune_count: int, earlier_draws: Values | None) -> None:
        """Move the chain to its initial state, and plan a warm-up of `tune_count` draws."""

    def adapt(self) -> None: ...

    def use_earlier_draws(self, draws: Values) -> None:
        """Add any move that proposes from `draws` (draw, …) and needs no warm-up."""


def build_schedule(sampler: Sampler) -> Schedule:
    return JointSchedule(sampler, sampler.joint) if sampler.joint else SweepSchedule(sampler)


def _count_trajectories(sampler: Sampler, joint: JointPosterior) -> int:
    """Return the number of Hamiltonian trajectories in each draw.

    It exceeds 1 where the term jumps, or the diagnostics of a small mixture, dominate the cost.
    """
    if joint.has_selection:
        return 3
    is_small = len(sampler.rows.y) * sampler.spec.component_count <= _SMALL_DENSITY_COUNT
    return 2 if is_small and sampler.has_multiple_modes else 1


class SweepSchedule:
    """Each draw makes a sweep, after any independence move."""

    def __init__(self, sampler: Sampler) -> None:
        self._sampler, self._independence_move = sampler, compose_moves()
        self._index = len(sampler.leading_moves)
        self.move = compose_moves(
            *sampler.leading_moves,
            self._independence_move,
            sampler.sweep,
            *sampler.state.final_moves,
        )
        self.statistics, self.functions = dict(sampler.statistics), list(sampler.search_functions)
        self.adaptation_draws: set[int] = set()
        if sampler.build_independence_move:
            self.statistics["accept_leap"] = self.move.context.acceptance[self._index, None]

    def start(self, tune_count: int, earlier_draws: Values | None) -> None:
        initialize_by_short_runs(self._sampler)
        if earlier_draws:
            self.use_earlier_draws(earlier_draws)

    def adapt(self) -> None:
        """Do nothing: the sweeps adapt their own step fractions."""

    def use_earlier_draws(self, draws: Values) -> None:
        if self._sampler.build_independence_move:
            self._independence_move = self._sampler.build_independence_move(draws)
            self._independence_move.link()
            self.move.context.addresses[self._index] = self._independence_move.address


class JointSchedule:
    """A mixture of sweeps and joint moves; see `kernels/moves/scheduler.py`.

    Until `start` has found the modes, each draw makes a sweep only.
    """

    def __init__(self, sampler: Sampler, joint: JointPosterior) -> None:
        rng, size = sampler.rng, len(joint.flat_index)
        self._coefficient_count, self.search = size, ModeSearch(sampler, joint)
        self.mode_table = ModeTableWriter(sampler, joint)
        self.adaptation_draws: set[int] = set()
        self.functions = [*sampler.search_functions, *self.search.functions]

        # A move that the model cannot use is an empty placeholder, and is not compiled.
        self.mode_jump = self.rescaling = self.family_swap = compose_moves()
        self.group_jump = self.term_jumps = self.joint_newton = compose_moves()
        shared = rng, joint.target, joint.state, self.mode_table.known_modes
        trajectory = Trajectory(np.ones(1, dtype=np.int64), np.ones(1))
        unvisited_mass, trajectory_statistics = np.full(1, np.nan), np.full(2, np.nan)
        rescaling_acceptance = np.zeros(len(joint.scaling.predictors) if joint.scaling else 0)
        self.hamiltonian = update_by_hamiltonian.bind(
            Hamiltonian(*shared, trajectory, create_cholesky_cache(size), trajectory_statistics)
        )
        if self.mode_table.supports_jumps:
            self.mode_jump = jump_between_modes.bind(ModeJump(*shared, unvisited_mass))
        # Under the published priors, a swap would mix coefficients that have separate indicators.
        is_swappable = sampler.spec.family.members and not sampler.spec.config.preset.is_published
        if is_swappable and self.mode_table.supports_jumps:
            swaps = build_family_swaps(
                sampler.spec, joint.coefficient_indices, joint.sharing_matrix
            )
            self.family_swap = swap_families.bind((*shared[:3], swaps))
        # Only a term jump flips a smooth together with its linear term. Newton moves, joint or in a
        # sweep, cost several times as much on a smooth's many columns.
        uses_newton = not any(term.design.find_smooth_terms().any() for term in sampler.spec.terms)
        if joint.has_selection:
            if uses_newton:
                context = JointNewton(*shared, joint.swap_candidates)
                self.joint_newton = update_by_joint_newton.bind(context)
            labels = label_indicator_groups(joint.slab.indicator_index, joint.coefficient_indices)
            jumps = TermJumps(*shared, np.ones(size), joint.swap_candidates, labels[:0])
            self.term_jumps = jump_between_terms.bind(jumps)
            if (labels != NO_GROUP).any():
                self.group_jump = jump_between_terms.bind(jumps._replace(group_labels=labels))
        if joint.scaling:
            tuning = rescaling_acceptance, np.zeros(size), np.zeros(1, dtype=np.int64)
            rescaling = Rescaling(*shared[:3], joint.scaling, joint.coefficient_indices, *tuning)
            self.rescaling = rescale_predictors.bind(rescaling)

        moves = sampler.sweep, self.mode_jump, self.rescaling, self.group_jump, self.term_jumps
        scheduled = compose_moves(*moves, self.joint_newton, self.hamiltonian, repeat_count=0)
        _, repeat_counts, acceptance = scheduled.context
        repeat_counts[SWEEP] = 1
        self._scheduler = Scheduler(
            rng=rng,
            repeat_counts=repeat_counts,
            acceptance=acceptance,
            trajectory=trajectory,
            tuning=create_tuning_state(),
            mode_counts=self.mode_table.known_modes.table.counts,
            rescaling_acceptance=rescaling_acceptance,
            has_selection=joint.has_selection,
            trajectory_count=_count_trajectories(sampler, joint),
            min_sweep_probability=joint.min_sweep_probability,
            selection_sweep_probability=_SELECTION_SWEEP_PROBABILITY * uses_newton,
            fallback_probability=_FALLBACK_PROBABILITY * joint.has_heavy_tails,
        )
        self.move = compose_moves(
            *sampler.leading_moves,
            self.family_swap,
            choose_moves.bind(self._scheduler),
            scheduled,
            adapt_schedule.bind(self._scheduler),
            *sampler.state.final_moves,
        )
        self.statistics = sampler.statistics | {
            "accept_joint": acceptance[JOINT_NEWTON, None],
            "accept_hamiltonian": acceptance[HAMILTONIAN, None],
            # Not NUTS's names: PyMC would advise raising a `target_accept` that does not exist.
            "hamiltonian_divergences": trajectory_statistics[DIVERGENCES, None],
            "hamiltonian_energy": trajectory_statistics[ENERGY, None],
        }
        if joint.has_selection:
            self.statistics["accept_term_jump"] = acceptance[TERM_JUMPS, None]
            self.statistics["accept_group_jump"] = acceptance[GROUP_JUMP, None]
        if sampler.spec.component_count > 1:
            self.statistics["accept_leap"] = acceptance[MODE_JUMP, None]
            self.statistics["unvisited_mass"] = unvisited_mass

    def start(self, tune_count: int, earlier_draws: Values | None) -> None:
        self.search.run(earlier_draws)
        self.mode_table.write(self.search.modes)
        self._scheduler.tuning[PLANNED_DRAWS] = tune_count
        affordable_count = max(_MAX_HESSIAN_GRADIENTS // self._coefficient_count, _MIN_HESSIANS)
        hessian_count = min(1 + tune_count // _DRAWS_PER_HESSIAN, _MAX_HESSIANS, affordable_count)
        draws = np.linspace(0, 0.7 * tune_count, hessian_count)[1:]
        self.adaptation_draws = set(draws.astype(int).tolist())

    def adapt(self) -> None:
        self.search.add_nearby_mode()
        self.mode_table.write(self.search.modes)
        self.mode_table.update_curvature()

    def use_earlier_draws(self, draws: Values) -> None:
        """Do nothing: new modes would change the proposals that warm-up has tuned."""
