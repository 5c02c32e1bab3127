"""The arrays and Gibbs moves of a conjugate mixture, under any mixing distribution."""

import numpy as np

from pymc_smoothmix.array_types import Ints
from pymc_smoothmix.families.dispersion import DispersionBound
from pymc_smoothmix.inference.samplers.conjugate.indicators import add_indicators
from pymc_smoothmix.inference.samplers.kernel_data import get_quadrature
from pymc_smoothmix.inference.samplers.markov.hidden_chain import add_markov_chain
from pymc_smoothmix.inference.samplers.sampler import TrainingRows
from pymc_smoothmix.inference.samplers.state import ChainState
from pymc_smoothmix.kernels.chain import compose_moves
from pymc_smoothmix.kernels.conjugate.regression import ConjugateRegression, RegressionPrior
from pymc_smoothmix.kernels.conjugate.selection import Selection
from pymc_smoothmix.kernels.jit.native import BoundFunction
from pymc_smoothmix.kernels.moves.gibbs import (
    ConjugateMixture,
    update_conjugate_allocations,
    update_conjugate_parameters,
)
from pymc_smoothmix.kernels.moves.probit_gate import (
    ConjugateGate,
    refresh_gate_weights,
    update_probit_gate,
)
from pymc_smoothmix.model.config import GATE
from pymc_smoothmix.model.priors.conjugate import ConjugatePrior
from pymc_smoothmix.model.spec import ModelSpec

_INITIAL_UPDATE_COUNT = 3


class GibbsMoves:
    """`sweep` applies `update_allocations` and then `update_parameters`, `sweep_count` times."""

    def __init__(
        self,
        spec: ModelSpec,
        rows: TrainingRows,
        series_start: Ints,
        sweep_count: int,
        rng: np.random.Generator,
    ) -> None:
        assert spec.conjugate_prior
        self.spec, self.rows, self.rng, self.state = spec, rows, rng, ChainState()
        self.prior: ConjugatePrior = spec.conjugate_prior
        self._time_index = slice(None) if rows.time_index is None else rows.time_index
        self.selections, self._store_indicators = add_indicators(self.state, spec, rng)
        self.mixture = mixture = self._create_mixture(series_start)
        self.update_allocations = update_conjugate_allocations.bind(mixture)
        self.update_parameters = update_conjugate_parameters.bind(mixture)
        self.gate = gate = self._create_gate()
        if gate:
            refresh, update = refresh_gate_weights.bind(gate), update_probit_gate.bind(gate)
            self.update_allocations = compose_moves(refresh, self.update_allocations)
            self.update_parameters = compose_moves(update, self.update_parameters)
        cycle = compose_moves(self.update_allocations, self.update_parameters)
        self.sweep: BoundFunction = compose_moves(cycle, repeat_count=sweep_count)

    def _create_mixture(self, series_start: Ints) -> ConjugateMixture:
        spec, prior, time_count = self.spec, self.prior, len(series_start)
        shape = _, components_per_state = prior.state_count, prior.components_per_state
        # y is centered at its prior mean, which avoids cancellation in the sums of squares.
        rows = np.zeros((time_count, prior.column_count + 1))
        centered_y = self.rows.y - prior.common.mean[0]
        rows[self._time_index] = np.column_stack([self.rows.matrices[0], centered_y])
        markov_chain = add_markov_chain(self.state, spec, series_start)
        weight_prior = spec.mixing.probability_priors.get("weight")
        regression = _create_regression(
            prior, spec.components.dispersion_bound, self.selections["mu"]
        )
        density = np.empty((spec.component_count, time_count))
        mixture = ConjugateMixture(
            rng=self.rng,
            rows=rows,
            columns=rows.T.copy(),
            regression=regression,
            markov_chain=markov_chain,
            concentration=weight_prior.concentration if weight_prior else np.ones(shape),
            weight=np.ones(shape),
            log_gate=np.zeros((components_per_state if prior.gate else 0, time_count)),
            has_zero_mean_offsets=prior.has_zero_mean_offsets,
            joint_density=markov_chain.emission if components_per_state == 1 else density,
            allocation=markov_chain.path if components_per_state == 1 else markov_chain.path.copy(),
            log_likelihood=np.zeros(1),
            acceptance=np.full(2, np.nan),
        )
        common, offsets = np.split(regression.coefficients, [len(prior.common_columns)])
        names = "precision_rate", "precision", "state_precision", "component_precision"
        arrays = {name: getattr(regression, name) for name in names}
        arrays |= {"weight": mixture.weight, "mu_common": common, "mu_offset": offsets}
        self.state.add_variables(spec.priors, arrays)
        return mixture

    def _create_gate(self) -> ConjugateGate | None:
        prior, hyperprior = self.prior.gate, self.prior.gate_precision
        if not prior:
            return None
        z = self.rows.matrices[-1].T.copy()
        gate = ConjugateGate(
            rng=self.rng,
            z=z,
            sharing_matrix=np.ascontiguousarray(self.prior.gate_sharing_matrix),
            contrasts=np.zeros(prior.shape),
            prior_precision=np.ascontiguousarray(prior.precision),
            precision_factor=np.ones(1),
            gamma_parameters=np.array([hyperprior.alpha, hyperprior.rate] if hyperprior else []),
            gram=np.einsum("ai,bi->ab", z, z),  # BLAS would round differently for each thread count
            selection=self.selections[GATE],
            quadrature=get_quadrature(self.spec.mixing),
            log_weights=self.mixture.log_gate,
            allocation=self.mixture.allocation,
        )
        arrays = {"gate_precision": gate.precision_factor, prior.name: gate.contrasts}
        self.state.add_variables(self.spec.priors, arrays)
        return gate

    def condition_on_allocation(self, allocation: Ints) -> None:
        """Draw the parameters a few times given `allocation` (row,)."""
        self.mixture.allocation[self._time_index] = allocation
        states = allocation // self.prior.components_per_state
        self.mixture.markov_chain.path[self._time_index] = states
        for _ in range(_INITIAL_UPDATE_COUNT):
            self.update_parameters()
        # Not `state.finalize`, which would overwrite the parameters from any joint coordinates.
        self._store_indicators()
        self.state.reload()

    def compute_log_likelihood(self) -> float:
        """Redraw the allocations, and return the log-likelihood with them summed out."""
        self.update_allocations()
        return float(self.mixture.log_likelihood[0])


def _create_regression(
    prior: ConjugatePrior, bound: DispersionBound | None, selection: Selection
) -> ConjugateRegression:
    offset, component_count = prior.offset, prior.state_count * prior.components_per_state
    set_count, varying_count = offset.shape if offset else (0, 1)
    gammas = [(gamma.alpha, gamma.rate) if gamma else (1, 1) for gamma in prior.precisions]
    arrays = RegressionPrior(
        common_columns=prior.common_columns,
        varying_columns=prior.varying_columns,
        intercept_mean=float(prior.common.mean[0]),
        common_precision=prior.common.precision,
        varying_precision=offset.precision if offset else np.ones((1, 1)),
        set_precision_factor=offset.scale**-2 if offset else np.empty(0),
        set_state_index=offset.state if offset else np.empty(0, dtype=np.int64),
        gamma_parameters=np.array(gammas),
        has_rate_hyperprior=prior.precision_rate is not None,
        max_precision=np.exp(-2 * bound.limit) if bound else np.inf,
    )
    return ConjugateRegression(
        prior=arrays,
        coefficients=np.zeros(len(prior.common_columns) + set_count * varying_count),
        precision=np.ones(1),
        precision_rate=np.ones(1),
        state_precision=np.ones(prior.state_count),
        component_precision=np.ones((prior.state_count, prior.components_per_state)),
        sharing_matrix=np.eye(component_count, set_count) * (not prior.has_zero_mean_offsets),
        gram=np.zeros((component_count, prior.column_count + 1, prior.column_count + 1)),
        selection=selection,
    )
