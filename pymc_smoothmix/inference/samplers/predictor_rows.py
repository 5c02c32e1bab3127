"""The rows' likelihood in one predictor, on which the moves of its further terms are built."""

import numpy as np

from pymc_smoothmix.inference.samplers.coupling import Coupling
from pymc_smoothmix.inference.samplers.slab_variables import SlabVariables
from pymc_smoothmix.kernels.jit.native import BoundFunction
from pymc_smoothmix.kernels.likelihood.mixture import ABSENT
from pymc_smoothmix.kernels.moves.block_sweep import Experts
from pymc_smoothmix.kernels.multilevel.rows import (
    RowBuffers,
    RowLikelihood,
    attach_term,
    detach_term,
    evaluate_rows,
)
from pymc_smoothmix.kernels.multilevel.surrogate import (
    FixedEffects,
    Surrogate,
    SurrogateUpdate,
    update_surrogate,
)
from pymc_smoothmix.kernels.multilevel.term import GroupTerm
from pymc_smoothmix.memory import check_memory


class PredictorRows:
    """The likelihood as a function of a group-level `term` and of its predictor's fixed effects.

    `likelihood` is valid between the moves `detach` and `attach`.
    """

    def __init__(
        self,
        experts: Experts,
        variables: SlabVariables,
        is_summed_out: bool,
        coupling: Coupling | None,
        term: GroupTerm,
    ) -> None:
        data, prior, j = experts.data, experts.prior, term.predictor
        is_present = prior.indicator_index[j] != ABSENT
        self.term, shape, row_shape = term, term.standardized.shape, experts.state.log_density.shape
        self.coefficient_index = is_present.cumsum().reshape(is_present.shape) - 1  # (set, column)
        self.fixed_effects = FixedEffects(
            design=data.design[data.first_column[j] :],
            multipliers=prior.sharing_matrix[j].T.copy(),
            set_offsets=np.append(0, is_present.sum(axis=1).cumsum()),
            column=is_present.nonzero()[1].copy(),
        )
        self.surrogate = _allocate_surrogate(term, int(is_present.sum()))
        self.linear_term = np.zeros(shape)
        change = np.zeros((row_shape[0], is_present.shape[1]))
        outputs = np.zeros(row_shape[1]), np.zeros(row_shape), np.zeros(row_shape)
        buffers = RowBuffers(np.zeros(shape), change, *outputs)
        function = evaluate_rows.bind((experts, term, buffers))
        function = coupling.wrap_rows(function, variables, j, change) if coupling else function
        self.likelihood = RowLikelihood(function, buffers)
        self.detach = detach_term.bind((experts, term, is_summed_out))
        self.attach = attach_term.bind((experts, term))
        arrays = self.surrogate, experts.state.eta[j], self.linear_term
        self.update_surrogate: BoundFunction = update_surrogate.bind(
            SurrogateUpdate(term, self.likelihood, self.fixed_effects, *arrays)
        )


def create_empty_term(experts: Experts, predictor: int) -> GroupTerm:
    """Return a term without effects, for a move of the fixed effects alone."""
    component_count, row_count = experts.state.log_density.shape
    return GroupTerm(
        predictor=predictor,
        is_gate=predictor == len(experts.state.eta) - 1,
        level=np.zeros(row_count, dtype=np.uint32),
        basis=np.zeros((0, row_count)),
        multipliers=np.zeros((0, component_count)),
        covariance_index=np.zeros(0, dtype=np.int64),
        hyperparameters=np.zeros((0, 0)),
        included=np.zeros(1),
        standardized=np.zeros((0, 1)),
        prior_scale=1.0,
        log_odds=0.0,
    )


def _allocate_surrogate(term: GroupTerm, coefficient_count: int) -> Surrogate:
    size, level_count = term.standardized.shape
    check_memory(
        (2 * coefficient_count + 5 * size) * size * level_count,
        f"A group-level term of {level_count:,} levels beside {coefficient_count:,} coefficients",
        "Use fewer components, effects or fixed terms.",
    )
    row_shape = term.multipliers.shape[1], len(term.level)
    return Surrogate(
        eta=np.zeros(row_shape),
        score=np.zeros(row_shape),
        information=np.zeros(row_shape),
        curvature=np.zeros((size, size, level_count)),
        cross_curvature=np.zeros((coefficient_count, size, level_count)),
        gram=np.zeros((coefficient_count, coefficient_count)),
        draw_count=np.zeros(1, dtype=np.int64),
    )
