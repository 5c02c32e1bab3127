"""One chain's arrays for a model's group-level terms, with their moves bound to them."""

from collections.abc import Callable, Iterator
from itertools import permutations

import numpy as np
from scipy.special import logit

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.inference.samplers.layout import PriorLayout
from pymc_smoothmix.inference.samplers.predictor_rows import PredictorRows
from pymc_smoothmix.inference.samplers.state import ChainState
from pymc_smoothmix.kernels.chain import OPTIMIZE, compose_moves
from pymc_smoothmix.kernels.jit.native import BoundFunction
from pymc_smoothmix.kernels.moves.block_sweep import Experts
from pymc_smoothmix.kernels.multilevel.centered_move import update_centered_covariance
from pymc_smoothmix.kernels.multilevel.covariance_move import (
    CovarianceMove,
    LevelLikelihood,
    update_covariance,
)
from pymc_smoothmix.kernels.multilevel.level_move import LevelMove, update_levels
from pymc_smoothmix.kernels.multilevel.nested_move import (
    NestedMove,
    evaluate_quadratic,
    update_nested_terms,
)
from pymc_smoothmix.kernels.multilevel.shift_move import ShiftMove, shift_fixed_effects
from pymc_smoothmix.kernels.multilevel.term import GroupTerm, build_factor
from pymc_smoothmix.kernels.selection.blocks import Block
from pymc_smoothmix.model.config import GATE
from pymc_smoothmix.model.spec import ModelSpec
from pymc_smoothmix.model.terms.group import GroupEffects

_OPTIMIZATION_STEP_COUNT = 6
_LARGE_GROUP_ROWS = 10
_SCAN_COUNT = 5


class TermMoves:
    """The moves of one term, which run between `rows.detach` and `rows.attach`."""

    def __init__(
        self, rng: np.random.Generator, experts: Experts, rows: PredictorRows, block: Block
    ) -> None:
        term, (function, buffers), self.rows = rows.term, rows.likelihood, rows
        likelihood = LevelLikelihood(
            function, buffers.effects, rows.surrogate.curvature, rows.linear_term
        )
        damping, shared = np.ones(term.standardized.shape[1]), (term, rows.likelihood)
        self.levels = update_levels.bind(LevelMove(rng, *shared, damping))
        self.centered = update_centered_covariance.bind((rng, term))
        self.covariance = compose_moves(
            rows.update_surrogate, _bind_covariance_move(rng, term, likelihood)
        )
        arrays = rows.fixed_effects, rows.surrogate, block, rows.coefficient_index, np.ones(1)
        self.shift = shift_fixed_effects.bind(ShiftMove._make((rng, experts, *shared, *arrays)))
        self.move = compose_moves(
            rows.detach, self.levels, self.centered, self.covariance, self.shift, rows.attach
        )

    def compute_log_evidence_correction(self) -> float:
        """Return what Laplace's method adds to the log-likelihood to integrate the effects out."""
        factor = build_factor(self.rows.term)
        precision = np.eye(len(factor)) + factor.T @ self.rows.surrogate.curvature.T @ factor
        log_determinant = np.linalg.slogdet(precision).logabsdet.sum()
        return -float(log_determinant + np.sum(self.rows.term.standardized**2)) / 2


def add_offset_loader(experts: Experts, state: ChainState) -> Floats:
    """Return the offsets without group-level terms, to which a reload first resets them."""
    base_offset = experts.data.offset.copy()
    state.loaders.append(lambda: np.copyto(experts.data.offset, base_offset))
    return base_offset


class GroupMoves:
    """Adds the terms' variables to `state`, and keeps their effects in the offsets of `experts`.

    `matrices` ends in the observation matrix of the kernels' rows, and `state` must have a loader
    from `add_offset_loader`. `move` updates all the terms.
    """

    def __init__(
        self,
        spec: ModelSpec,
        matrices: list[Floats],
        experts: Experts,
        layout: PriorLayout,
        state: ChainState,
        rng: np.random.Generator,
        build_rows: Callable[[GroupTerm], PredictorRows],
    ) -> None:
        level_matrices = spec.observation_spec.split_matrices(matrices)[1].level_matrices
        component_count, set_count = experts.prior.sharing_matrix.shape[1:]
        self.terms: list[TermMoves] = []
        self.statistics: dict[str, Floats] = {}
        for effects in spec.group_terms:
            j = spec.get_predictor_index(effects.predictor_name)
            term = _create_term(effects, j, level_matrices[effects.key], state)
            rows = build_rows(term)
            block = Block(j, 0, set_count, 0, component_count, *layout.indicator_ranges[j])
            self.terms.append(moves := TermMoves(rng, experts, rows, block))
            for name, index in {"levels": 1, "covariance": 3, "shift": 4}.items():
                acceptance = moves.move.context.acceptance[index, None]
                self.statistics[f"accept_{effects.name}_{name}"] = acceptance
        self.nested_moves = list(_bind_nested_moves(rng, [moves.rows.term for moves in self.terms]))
        self.move = compose_moves(*(moves.move for moves in self.terms), *self.nested_moves)
        state.loaders += [moves.rows.attach for moves in self.terms]

    def initialize(self) -> None:
        """Forget the surrogates, and move the first predictor's effects towards their mode."""
        for moves in self.terms:
            moves.rows.surrogate.draw_count[0], moves.levels.context.damping[...] = 0, 1.0
            if moves.rows.term.predictor == 0:
                for move in (
                    moves.rows.detach,
                    *[moves.levels] * _OPTIMIZATION_STEP_COUNT,
                    moves.rows.attach,
                ):
                    move(OPTIMIZE)


def _create_term(
    effects: GroupEffects, predictor: int, level_matrix: Floats, state: ChainState
) -> GroupTerm:
    (set_count, effect_count, level_count), priors = effects.shape, effects.priors_by_role
    term = GroupTerm(
        predictor=predictor,
        is_gate=effects.predictor_name == GATE,
        level=level_matrix[:, 0].astype(np.uint32),
        basis=level_matrix[:, 1:].T.copy(),
        multipliers=effects.sharing_matrix.T.copy(),
        covariance_index=effects.covariance_index,
        hyperparameters=np.zeros((priors["sd"].shape[0], effect_count + len(effects.pairs))),
        included=np.ones(1),
        standardized=np.zeros((set_count * effect_count, level_count)),
        prior_scale=effects.scale,
        log_odds=float(logit(effects.inclusion)),
    )
    arrays = {
        "sd": term.hyperparameters[:, :effect_count],
        "correlation": term.hyperparameters[:, effect_count:],
        "included": term.included,
        "standardized": term.standardized,
    }
    state.add_variables(
        effects.priors, {prior.name: arrays[role] for role, prior in priors.items()}
    )
    return term


def _bind_covariance_move(
    rng: np.random.Generator, term: GroupTerm, likelihood: LevelLikelihood
) -> BoundFunction:
    step_sizes = np.full(term.hyperparameters.shape, 2 / np.sqrt(term.standardized.shape[1]))
    # In large groups the quadratic is accurate, and far cheaper than a pass over the rows.
    is_large = len(term.level) >= _LARGE_GROUP_ROWS * term.standardized.shape[1]
    counts = (1, _SCAN_COUNT * step_sizes.size) if is_large else (step_sizes.size + 1, 2)
    return update_covariance.bind(CovarianceMove(rng, term, likelihood, step_sizes, *counts))


def _bind_nested_moves(rng: np.random.Generator, terms: list[GroupTerm]) -> Iterator[BoundFunction]:
    """Yield a move for each pair of terms in which the levels of one contain those of the other."""
    for outer, inner in permutations(terms, 2):
        outer_level = np.zeros(inner.standardized.shape[1], dtype=np.int64)
        outer_level[inner.level] = outer.level
        if outer.predictor != inner.predictor or (outer_level[inner.level] != outer.level).any():
            continue
        conversion = np.linalg.lstsq(inner.basis.T, outer.basis.T)[0].T
        is_spanned = np.abs(conversion @ inner.basis - outer.basis).max(axis=1) < 1e-10
        if not is_spanned.any():
            continue
        size, level_count = shape = outer.standardized.shape
        arrays = np.zeros(shape), np.zeros((size, size, level_count)), np.zeros(shape)
        likelihood = LevelLikelihood(evaluate_quadratic.bind(arrays), *arrays)
        yield update_nested_terms.bind(
            NestedMove(
                rng,
                outer,
                inner,
                outer_level,
                np.bincount(outer_level, minlength=level_count).astype(float),
                np.kron(np.eye(len(outer.multipliers)), conversion * is_spanned[:, None]).astype(
                    float, "C"
                ),
                likelihood,
                _bind_covariance_move(rng, outer, likelihood)
                if is_spanned.all()
                else compose_moves(),
            )
        )
