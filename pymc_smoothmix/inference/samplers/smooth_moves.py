"""Binds the moves of the smooths' scales."""

from collections.abc import Callable
from itertools import compress

import numpy as np

from pymc_smoothmix.inference.samplers.predictor_rows import PredictorRows, create_empty_term
from pymc_smoothmix.inference.samplers.slab_variables import SlabVariables
from pymc_smoothmix.kernels.chain import compose_moves
from pymc_smoothmix.kernels.jit.native import BoundFunction
from pymc_smoothmix.kernels.moves.block_sweep import Experts
from pymc_smoothmix.kernels.multilevel.smoothness_move import SmoothnessMove, update_smoothness
from pymc_smoothmix.kernels.multilevel.term import GroupTerm

_LARGE_ROW_COUNT = 1000  # from which the quadratic is accurate, and a pass over the rows costly


def bind_smoothness_moves(
    rng: np.random.Generator,
    experts: Experts,
    variables: SlabVariables,
    build_rows: Callable[[GroupTerm], PredictorRows],
) -> list[BoundFunction]:
    """Return a move for each predictor that has smooths."""
    moves, layout = [], variables.layout
    for j, term in enumerate(layout.terms):
        smooths = set(compress(term.design.terms, term.design.find_smooth_terms()))
        labels = term.prior.scales.labels if term.prior.scales else ()
        indices = layout.scale_ranges[j, 0] + np.flatnonzero([label in smooths for label in labels])
        if not len(indices):
            continue
        rows = build_rows(create_empty_term(experts, j))
        context = SmoothnessMove(
            rng=rng,
            model=variables.scaled_model,
            predictor=j,
            rows=rows.likelihood,
            update_surrogate=rows.update_surrogate,
            surrogate=rows.surrogate,
            fixed_effects=rows.fixed_effects,
            mean_value=np.zeros(len(rows.surrogate.gram)),
            linear_term=np.zeros(len(rows.surrogate.gram)),
            round_count=1 if len(rows.term.level) >= _LARGE_ROW_COUNT else 2,
            coefficient_index=rows.coefficient_index,
            scale_indices=indices,
            step_sizes=np.ones(len(indices)),
        )
        move = update_smoothness.bind(context)
        moves.append(compose_moves(rows.detach, move, rows.attach, variables.apply_scales))
    return moves
