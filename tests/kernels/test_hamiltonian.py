"""The leapfrog integrator, run as plain Python on a Gaussian posterior."""

import numpy as np
import pytest

import pymc_smoothmix as smx
from pymc_smoothmix.kernels.joint.target import JointTarget, evaluate_joint
from pymc_smoothmix.kernels.likelihood.buffered import BufferedLikelihood
from pymc_smoothmix.kernels.linalg.cholesky import create_cholesky_cache, factorize_cached
from pymc_smoothmix.kernels.moves.hamiltonian import DIVERGENCES, Trajectory, _integrate_trajectory
from pymc_smoothmix.kernels.selection.heredity import NO_HEREDITY
from pymc_smoothmix.kernels.selection.newton import SlabPrior
from tests.cases import build_case_model

INDICES = np.arange(4)


def draw_precision(rng):
    root = rng.normal(size=(9, len(INDICES)))
    return root.T @ root


def build_quadratic_likelihood(precision):
    value, gradient = np.zeros((2, len(precision)))

    def evaluate(requested_count):
        gradient[...] = -precision @ value
        return value @ gradient / 2

    return BufferedLikelihood(evaluate, value, gradient, INDICES.copy())


@pytest.mark.parametrize(("mass_factor", "is_exact"), [(1.0, True), (1.2, False)])
def test_energy_is_conserved_if_mass_matrix_equals_gaussian_precision(mass_factor, is_exact):
    rng = np.random.default_rng(0)
    precision, prior_precision = draw_precision(rng), draw_precision(rng)
    slab = SlabPrior(np.ones(4), prior_precision, 0 * INDICES, np.zeros(4), np.ones(4), NO_HEREDITY)
    likelihood, mass = (
        build_quadratic_likelihood(precision),
        mass_factor * (precision + prior_precision),
    )
    target = JointTarget(likelihood, slab, mass, INDICES, 1, create_cholesky_cache(4))
    factor, _ = factorize_cached(create_cholesky_cache(4), mass, INDICES)
    trajectory = Trajectory(step_count=np.array([3]), step_size=np.array([1.4]))
    point, acceptances = evaluate_joint(target, INDICES, rng.normal(size=4)), []
    for _ in range(20):
        point, acceptance, _, error = _integrate_trajectory(rng, target, point, factor, trajectory)
        assert acceptance == pytest.approx(min(1, np.exp(-error)))
        acceptances.append(acceptance)
    assert (min(acceptances) > 1 - 1e-9) == is_exact


def test_cached_cholesky_factor_is_updated_when_matrix_or_indices_change():
    matrix, cache = draw_precision(np.random.default_rng(0)), create_cholesky_cache(4)
    cases = [(INDICES, 0), (INDICES, 0), (INDICES, 1), (INDICES[:2], 0), (INDICES[2:], 0)]
    for indices, change in cases:
        matrix[3, 3] += change
        factor, log_det = factorize_cached(cache, matrix, indices)
        expected = np.linalg.cholesky(matrix[np.ix_(indices, indices)])
        np.testing.assert_allclose(np.tril(factor[: len(indices), : len(indices)]), expected)
        assert log_det == pytest.approx(np.log(expected.diagonal()).sum())


def test_divergences_are_counted_within_each_draw():
    model = build_case_model("poisson regression", rows=50, select=False)
    chain = smx.NewtonSelection(model=model, rng=np.random.default_rng(0)).chain
    chain.plan_warm_up(50)
    chain.allocate_trace(200)
    chain.run()
    statistics = chain.split_trace(chain.trace)[1]
    assert not statistics["hamiltonian_divergences"].any()
    # The energy of d coefficients is χ²_2d/2 plus a constant, if the posterior is Gaussian.
    assert statistics["hamiltonian_energy"].var() == pytest.approx(5, rel=0.6)

    move = chain.schedules[0].hamiltonian
    move.context.trajectory.step_count[0], move.context.trajectory.step_size[0] = 20, 3.1
    assert move() == move() == 0
    assert move.context.statistics[DIVERGENCES] == 2
