"""Fits the proposal of `kernels/moves/markov_independence.py` to earlier draws."""

import numpy as np
from scipy.special import softmax

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.inference.samplers.clustering import draw_partition
from pymc_smoothmix.inference.samplers.conjugate.gibbs import GibbsMoves
from pymc_smoothmix.inference.samplers.state import Values
from pymc_smoothmix.kernels.jit.native import BoundFunction
from pymc_smoothmix.kernels.moves.markov_independence import (
    MarkovIndependence,
    MarkovParameters,
    TMixture,
    sort_states,
    to_coordinates,
    update_by_independence_proposal,
)

_CLUSTER_COUNT = 6
_EM_ITERATIONS = 15


def build_independence_move(gibbs: GibbsMoves, draws: Values) -> BoundFunction:
    """Return the move for a Markov mixture with one component in each state."""
    mixture, state = gibbs.mixture, gibbs.state
    precision_separation = _measure_separation(np.log(draws["state_precision"]))
    if precision_separation > _measure_separation(draws["mu_offset"][..., 0]):
        sort_keys = state.values["state_precision"]
    else:
        sort_keys = state.values["mu_offset"][:, 0]
    parameters = MarkovParameters(mixture.regression, mixture.markov_chain, sort_keys)
    current, points = state.copy_values(), []
    for draw in range(len(draws["precision"])):
        state.set_values({name: values[draw] for name, values in draws.items()})
        points.append(to_coordinates(parameters, sort_states(parameters)))
    state.set_values(current)
    proposal = _fit_t_mixture(gibbs.rng, np.array(points))
    return update_by_independence_proposal.bind(
        MarkovIndependence(
            gibbs.rng, parameters, proposal, gibbs.update_allocations, mixture.log_likelihood
        )
    )


def _measure_separation(values: Floats) -> float:
    """Return the smallest difference between sorted `values` (draw, state), in its own sds."""
    differences = np.diff(np.sort(values, axis=1), axis=1)
    return float(np.min(differences.mean(axis=0) / (differences.std(axis=0) + 1e-300)))


def _fit_t_mixture(rng: np.random.Generator, points: Floats) -> TMixture:
    """Fit a mixture to `points` (point, coordinate) by EM, as if its components were normal."""
    dimension, sd = points.shape[1], points.std(axis=0) + 1e-300
    responsibilities = np.eye(_CLUSTER_COUNT)[:, draw_partition(rng, points / sd, _CLUSTER_COUNT)]
    for _ in range(_EM_ITERATIONS):
        counts = responsibilities.sum(axis=1)
        is_kept = counts > min(2 * dimension, counts.max() / 2)
        responsibilities, counts = responsibilities[is_kept], counts[is_kept]
        means = responsibilities @ points / counts[:, None]
        deviations = points - means[:, None]
        scatter = (responsibilities[..., None] * deviations).mT @ deviations + np.diag(sd**2) / 10
        factors = np.linalg.cholesky(scatter / counts[:, None, None])
        inverse_factors = np.linalg.inv(factors)
        # Earlier chains may have visited a mode too rarely, so small clusters get extra weight.
        weights = softmax(np.log(counts) / 2)
        log_normalizers = np.log(weights) + np.linalg.slogdet(inverse_factors)[1]
        distances = np.sum((deviations @ inverse_factors.mT) ** 2, axis=-1)
        responsibilities = softmax(log_normalizers[:, None] - distances / 2, axis=0)
    return TMixture(weights, means, factors, inverse_factors, log_normalizers)
