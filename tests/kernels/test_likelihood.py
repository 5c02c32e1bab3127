"""Values and derivatives of the kernels' likelihoods, with row weights and offsets."""

import numpy as np
import pytest
from scipy import special

import pymc_smoothmix as smx
from pymc_smoothmix.kernels.likelihood.block import (
    HESSIAN_KINDS,
    build_block_likelihood,
    evaluate_block_likelihood,
)
from pymc_smoothmix.kernels.likelihood.mixture import sort_rows_by_allocation, update_all_eta
from pymc_smoothmix.kernels.likelihood.probit import (
    build_probit_quadrature,
    compute_probit_log_weights,
)
from pymc_smoothmix.kernels.selection.blocks import Block, gather_coefficients
from pymc_smoothmix.model.mixing.gate import ProbitGate
from tests import reference
from tests.cases import CASES, build_case_model, get_block_sweep
from tests.kernels.interpreter import interpret_moves


class ChainAtPriorDraw:
    """A chain at a draw from the prior, with a reference implementation of its likelihood."""

    def __init__(self, case, row_count):
        rng = np.random.default_rng(2)
        sampler = smx.NewtonSelection(model=build_case_model(case, row_count)).chain.samplers[0]
        self.spec, self.rows, self.joint = sampler.spec, sampler.rows, sampler.joint
        block_sweep = sampler.sweep._callees[-1].context
        self.data, self.prior, self.family_kernels, self.state, _ = block_sweep.experts
        self.blocks = [Block(*row) for row in block_sweep.blocks]
        sampler.state.set_values(reference.draw_prior(self.spec, rng))
        self.data.weight[row_count // 2 :] = rng.uniform(0.5, 3, row_count - row_count // 2)
        self.data.offset[...] = rng.normal(0, 0.2, self.data.offset.shape)
        self.allocation = rng.integers(self.spec.component_count, size=row_count)
        sort_rows_by_allocation(self.allocation, self.state)

    def compute_reference(self, coefficients, is_summed_out=True):
        """Return the log-likelihood (row,), with the allocations summed out or conditioned on."""
        value = np.zeros_like(self.state.value)
        value[*self.joint.coefficient_indices.T] = coefficients
        eta = self.data.offset + np.zeros_like(self.state.eta)
        for j, matrix in enumerate(self.rows.matrices):
            eta[j] += self.prior.sharing_matrix[j] @ value[j, :, : matrix.shape[1]] @ matrix.T
        log_weights = special.log_softmax(eta[-1], axis=0)
        if isinstance(self.spec.mixing.base, ProbitGate):
            quadrature = build_probit_quadrature(len(log_weights))
            log_weights, _ = compute_probit_log_weights(quadrature, eta[-1], False)
        log_density = reference.compute_log_density(self.spec.family.name, self.rows.y, *eta[:-1])
        if is_summed_out:
            return special.logsumexp(log_weights + log_density, axis=0)
        return np.choose(self.allocation, log_weights + log_density)


def compute_central_differences(function, size, step=1e-4):
    return np.array([function(h) - function(-h) for h in step * np.eye(size)]) / (2 * step)


@pytest.mark.parametrize("case", CASES)
def test_joint_likelihood_and_gradient_match_reference(case):
    # Several tiles, with and without weights and large counts.
    chain = ChainAtPriorDraw(case, row_count=700)
    start, weight = chain.joint.get_coefficients(), chain.data.weight
    log_likelihood, gradient = chain.joint.evaluate_likelihood(start)
    expected = compute_central_differences(
        lambda h: chain.compute_reference(start + h) @ weight, len(start)
    )
    np.testing.assert_allclose(gradient, expected, rtol=1e-5, atol=1e-4)
    difference = chain.joint.evaluate_likelihood(start + 0.1)[0] - log_likelihood
    row_differences = chain.compute_reference(start + 0.1) - chain.compute_reference(start)
    assert difference == pytest.approx(row_differences @ weight, abs=1e-8)


@pytest.mark.parametrize("is_summed_out", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_block_likelihood_and_derivatives_match_reference(case, is_summed_out, monkeypatch):
    chain = ChainAtPriorDraw(case, row_count=12)
    interpret_moves(monkeypatch)
    update_all_eta(chain.data, chain.prior, chain.state)
    for block in chain.blocks:
        assert_block_matches_reference(
            chain, block, is_summed_out and chain.spec.component_count > 1
        )


def assert_block_matches_reference(chain, block, is_summed_out):
    data, state, weight = chain.data, chain.state, chain.data.weight
    candidates = np.arange(block.first_indicator, block.stop_indicator)
    active = gather_coefficients(chain.prior, state, block, candidates)
    likelihood = build_block_likelihood(
        chain.family_kernels, data, state, active.layout, is_summed_out
    )
    all_indices = chain.joint.coefficient_indices.tolist()
    indices = [
        all_indices.index([block.predictor, set_index, column])
        for set_index, column in zip(active.set_index, active.layout.column, strict=True)
    ]
    embedding, size = np.eye(len(all_indices))[:, indices], len(indices)
    change = np.linspace(-0.2, 0.3, size)

    def compute_reference(step):
        coefficients = chain.joint.get_coefficients() + embedding @ (change + step)
        return chain.compute_reference(coefficients, is_summed_out)

    def evaluate(point, hessian="observed"):
        return evaluate_block_likelihood(likelihood, point, HESSIAN_KINDS[hessian])

    log_likelihood, gradient, curvature = evaluate(change)
    scores = compute_central_differences(compute_reference, size)
    expected_difference = (compute_reference(0) - compute_reference(-change)) @ weight
    assert log_likelihood - evaluate(0 * change)[0] == pytest.approx(expected_difference)
    tolerances = {"rtol": 1e-4, "atol": 1e-5}
    np.testing.assert_allclose(gradient, scores @ weight, **tolerances)
    if not len(likelihood.probit_jacobian):  # the curvature of a probit gate is approximate
        hessian = compute_central_differences(lambda h: evaluate(change + h)[1], size)
        np.testing.assert_allclose(curvature, -hessian, **tolerances)
    np.testing.assert_allclose(
        evaluate(change, "outer")[2], scores * weight @ scores.T, **tolerances
    )
    assert np.linalg.eigvalsh(evaluate(change, "expected")[2]).min() > -1e-9


def test_rows_with_equal_covariates_and_bounds_share_a_truncation_constant():
    frame = {"y": [3, 4, 5, 6, 7, 8.0], "x": [0, 0, 0, 0, 1, 1], "lower": [1, 1, 1, 2, 1, -np.inf]}
    frame |= {"shift": [0, 0, 1, 0, 0, 0], "count": [1, 2, 3, 4, 5, 6]}
    options = {"truncated": ("lower", None), "offset": "shift", "weights": "count"}
    model = smx.smooth_mixture("y ~ x", frame, components=2, select=False, **options)
    sampler, rng = smx.NewtonSelection(model=model).chain.samplers[0], np.random.default_rng(0)
    weights = get_block_sweep(sampler).context.experts.data.weight
    assert sorted(weights[weights < 0]) == [-5, -4, -3, -3]
    differences = []
    for _ in range(3):
        point = {name: rng.uniform(0.5, 2, v.shape) for name, v in sampler.state.values.items()}
        sampler.state.set_values(point)
        expected = reference.compute_log_likelihood(sampler.spec, point, *sampler.rows[:2]).sum()
        differences.append(sampler.compute_log_likelihood() - expected)
    assert np.ptp(differences) < 1e-8
