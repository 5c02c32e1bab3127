"""Initial values, and the rejection of degenerate modes by the mode search."""

import numpy as np

import pymc_smoothmix as smx
from pymc_smoothmix.inference.modes.laplace import (
    bind_laplace_estimate,
    make_positive_definite,
    refine_mode,
)
from pymc_smoothmix.inference.modes.row_fit import compute_row_fit
from tests.benchmarks.simulated import make_model_builder
from tests.cases import build_three_cluster_model, sample_fit

NOISE = np.random.default_rng(0).normal(size=300)


def test_chains_stay_in_mode_of_initial_values():
    initial_values = {"mu_intercept": [-8, 4], "sigma_intercept": [0, 1.4]}
    fit = sample_fit(build_three_cluster_model(), 100, chains=8, tune=20, initvals=initial_values)
    np.testing.assert_allclose(fit.idata.posterior["mu_intercept"].mean("draw")[:, 0], -8, atol=0.6)


def test_components_do_not_collapse_on_rounded_response():
    y = np.round(np.resize([0, 30], 300) + 5 * NOISE)
    fit = sample_fit(smx.smooth_mixture("y ~ 1", {"y": y}, components=2), chains=4)
    assert fit.convergence.ok
    np.testing.assert_allclose(np.exp(fit.summary().loc["sigma", "mean"]), 5, rtol=0.2)


def test_mode_with_interpolating_component_is_rejected():
    model = make_model_builder("gaussian", 400, 20, 2)()
    sampler = smx.NewtonSelection(model=model, rng=0).chain.samplers[0]
    values, rows = sampler.state.values, sampler.rows
    coefficients = np.linalg.solve(rows.matrices[0][::19][:21], rows.y[::19][:21])
    values["mu_intercept"][1], values["mu_slab"][1] = coefficients[0], coefficients[1:]
    values["sigma_intercept"][1] = -20
    sampler.state.reload()
    assert compute_row_fit(sampler).log_density.max() > 15
    assert refine_mode(sampler.joint, bind_laplace_estimate(sampler.joint)) is None


def test_component_collapsed_onto_ties_is_reported():
    y = np.where(np.arange(300) < 120, 0.5, NOISE)
    fit = sample_fit(smx.smooth_mixture("y ~ 1", {"y": y}, components=2))
    assert not fit.convergence.ok
    assert "collapsed onto the tied value 0.5" in repr(fit)


def test_curvature_with_one_huge_eigenvalue_is_made_positive_definite():
    for direction in np.random.default_rng(0).normal(size=(20, 8)):
        curvature = make_positive_definite(1e21 * np.outer(direction, direction), np.ones(8))
        assert np.isfinite(np.linalg.cholesky(curvature + np.eye(8))).all()
