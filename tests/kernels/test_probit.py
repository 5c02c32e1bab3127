"""Multinomial probit probabilities, their derivatives, and draws of the latent utilities."""

import numpy as np
import pytest
from scipy import special, stats

from pymc_smoothmix.kernels.likelihood.probit import (
    build_probit_quadrature,
    compute_probit_log_weights,
    draw_utilities,
)
from tests import reference


def draw_linear_predictors(component_count):
    """Return eta (component, row) with differences from 0 to about 100, where P < 1e-1000."""
    rng = np.random.default_rng(component_count)
    return rng.normal(size=(component_count, 60)) * np.geomspace(0.01, 30, 60)


@pytest.mark.parametrize("component_count", [2, 3, 4, 5, 10, 20])
def test_log_weights_and_jacobian_match_reference(component_count):
    eta, quadrature = (
        draw_linear_predictors(component_count),
        build_probit_quadrature(component_count),
    )
    log_weight, jacobian = compute_probit_log_weights(quadrature, eta, True)
    np.testing.assert_allclose(
        log_weight, reference.compute_probit_log_weights(eta), rtol=0, atol=1e-7
    )
    for component, step in enumerate(1e-4 * np.eye(component_count)[:3, :, None]):
        above, below = (
            compute_probit_log_weights(quadrature, eta + d, False)[0] for d in (step, -step)
        )
        np.testing.assert_allclose(jacobian[:, component], (above - below) / 2e-4, atol=1e-4)


@pytest.mark.parametrize("component_count", [2, 3, 4])
def test_log_weights_are_accurate_for_extreme_and_repeated_predictors(component_count):
    eta = np.zeros((component_count, 3))
    eta[0] = [1e4, 1e4, -1e4]
    log_weight, jacobian = compute_probit_log_weights(
        build_probit_quadrature(component_count), eta, True
    )
    assert np.isfinite(jacobian).all()
    np.testing.assert_allclose(special.logsumexp(log_weight, axis=0), 0, atol=1e-7)
    np.testing.assert_allclose(log_weight[1, :2], special.log_ndtr(-1e4 / np.sqrt(2)), rtol=1e-9)


@pytest.mark.parametrize("allocation", [0, 2])
def test_utilities_match_rejection_sampling(allocation):
    rng, eta = np.random.default_rng(1), np.array([[1.0], [0.0], [-1.5]])
    unconstrained = eta + rng.normal(size=(3, 1_000_000))
    expected = unconstrained[:, unconstrained.argmax(axis=0) == allocation]
    actual = draw_utilities(rng, eta.repeat(20_000, axis=1), np.full(20_000, allocation))
    assert (actual.argmax(axis=0) == allocation).all()
    assert min(stats.ks_2samp(a, b).pvalue for a, b in zip(actual, expected, strict=True)) > 1e-4
