"""Geweke's (2004) joint-distribution test for the models of `tests.geweke_cases`.

A move under test is a function of a `Chain` that returns its acceptance rates.
"""

import numpy as np
from scipy.special import softmax

import pymc_smoothmix as smx
from pymc_smoothmix.distributions.inspection import view_mixture
from pymc_smoothmix.inference.modes.laplace import Mode
from pymc_smoothmix.kernels.likelihood.buffered import compute_mixture_likelihood
from pymc_smoothmix.kernels.moves.allocations import update_state_path
from pymc_smoothmix.kernels.moves.gibbs import update_conjugate_allocations
from tests import geweke_reference as reference
from tests.geweke_cases import CASES, draw_prior_points, make_case_frame
from tests.inference.gibbs.bound_moves import find_move
from tests.monte_carlo import compute_joint_distribution_z_score
from tests.reference import compute_log_density

_MIN_ACCEPTANCE = 0.05
_CURVATURE = 3.0


def create_chain(model, rng):
    if view_mixture(model).spec.conjugate_prior:
        return smx.ConjugateGibbs(model=model, rng=rng, sweeps=1).chain
    return smx.NewtonSelection(model=model, rng=rng).chain


def get_markov_chain(sampler):
    function = update_conjugate_allocations if sampler.spec.conjugate_prior else update_state_path
    return find_move(sampler.sweep, function).context.markov_chain


def apply_sweep(chain):
    (sampler,) = chain.samplers
    for move in (*sampler.leading_moves, sampler.sweep):
        move()
    return [value[0] for name, value in sampler.statistics.items() if name.startswith("accept_")]


def write_modes(chain, settings=((0.0, 1.0, 0.0),)):
    """Write a mode for each (shift from the prior mean in sds, curvature factor, log mass)."""
    slab, modes = chain.samplers[0].joint.slab, []
    size = len(slab.mean)
    direction = np.resize([1, -1, -1], size) / np.sqrt(np.diag(slab.precision))
    for shift, factor, log_mass in settings:
        value, curvature = slab.mean + shift * direction, factor * _CURVATURE * np.eye(size)
        included, gradient = np.ones(size, dtype=bool), np.zeros(size)
        modes.append(Mode(included, value, gradient, curvature, log_mass, is_fitted_to_bulk=True))
    chain.schedules[0].mode_table.write(modes)


def _build_response_setter(sampler):
    """Return a function that stores y (row,) in every array from which a move reads it."""
    spec, time_index = sampler.spec, sampler.rows.time_index
    # The field of y follows those of any bound on the dispersion.
    field = len(spec.components.sampler_family.data_names)
    if not spec.conjugate_prior:
        data = find_move(sampler.sweep, update_state_path).context.experts.data
        return lambda y: np.copyto(data.response[:, field], y)
    mixture = find_move(sampler.sweep, update_conjugate_allocations).context
    rows = slice(None) if time_index is None else time_index

    def set_response(y):
        mixture.rows[rows, -1] = y - mixture.regression.prior.intercept_mean
        mixture.columns[...] = mixture.rows.T
        if sampler.joint:
            move = find_move(sampler.joint.likelihood.function, compute_mixture_likelihood)
            move.context[0].data.response[:, field] = y

    return set_response


def compute_geweke_z(case, apply_move, draw_count, row_count=16, configure_chain=None, **options):
    """Return the maximum |z| of `apply_move(chain)`.

    `configure_chain(chain)` runs once beforehand. `options` override those of the case's factory.
    """
    rng = np.random.default_rng(7)
    frame = make_case_frame(case, row_count).assign(g=np.arange(row_count) % 6)
    factory, case_options = CASES[case]
    model = factory(data=frame, **{"formula": "y ~ x"} | case_options | options)
    chain, sequence_index = create_chain(model, rng), view_mixture(model).get_sequence_index()
    (sampler,) = chain.samplers
    spec, (y, matrices, time_index) = sampler.spec, sampler.rows
    sequence_index = sequence_index and sequence_index._replace(row_steps=time_index)
    y, set_response = y.copy(), _build_response_setter(sampler)
    path = get_markov_chain(sampler).path
    if configure_chain:
        configure_chain(chain)

    def simulate_response(point):
        y[...] = reference.simulate_response(spec, point, matrices, sequence_index, rng)
        set_response(y)

    def compute_fit_statistic(point):
        """Return a bounded approximation of the sum of the rows' marginal log densities."""
        *family_etas, gate = reference.compute_linear_predictors(spec, point, matrices)
        state_probabilities = np.ones(1)
        if sequence_index:
            state_probabilities = reference.compute_stationary_distribution(point["transition"])
        weight = (state_probabilities[:, None] * point.get("weight", 1)).reshape(-1, 1)
        density = np.exp(compute_log_density(spec.family.name, y, *family_etas))
        return np.log((weight * softmax(gate, axis=0) * density).sum(axis=0) + 1e-3).sum()

    def compute_initial_state_statistic(point):
        """Return a statistic of mean zero if the first states follow the initial distribution."""
        probabilities = reference.get_initial_probabilities(point)
        initial_states = path[sequence_index.series_starts >= 0]
        return probabilities[initial_states].mean() - probabilities @ probabilities

    acceptance = []
    z = compute_joint_distribution_z_score(
        sampler.state,
        draw_prior_points(model, draw_count // 4),
        simulate_response,
        lambda: acceptance.append(apply_move(chain)),
        compute_fit_statistic,
        sequence_index and compute_initial_state_statistic,
    )
    mean_acceptance = np.mean(acceptance, axis=0)
    print(f"z = {z:.1f}, acceptance = {mean_acceptance}")
    assert not np.any(mean_acceptance < _MIN_ACCEPTANCE), "too few acceptances to test the move"
    return z
