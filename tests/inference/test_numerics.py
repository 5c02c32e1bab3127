"""Inputs on which a naive Newton sampler overflows or rejects every proposal."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import pymc_smoothmix as smx
from tests.cases import get_spec, make_small_frame, sample_fit
from tests.monte_carlo import (
    MAX_Z_SCORE,
    compute_location_and_scale_z,
    compute_max_abs_z,
    compute_one_sample_z,
)

parametrize_schemes = pytest.mark.parametrize("scheme", ["adaptive", "given_allocations"])


def get_mu_coefficients(fit, component=0):
    return fit.coefficients["mu_coefficients"].values[:, :, component]


@parametrize_schemes
@pytest.mark.parametrize("mean_count", [1e3, 1e6])
def test_mixture_of_large_counts_matches_separate_fits(mean_count, scheme):
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    frame = pd.DataFrame(
        {"x": x, "y": rng.poisson(np.repeat([mean_count, 3 * mean_count], 100) * np.exp(0.1 * x))}
    )
    options = {"family": "poisson", "select": False}
    model = smx.smooth_mixture("y ~ x", frame, components=2, **options)
    mixture_fit = sample_fit(model, newton_selection={"scheme": scheme})
    assert mixture_fit.convergence.r_hat < 1.05
    for component, rows in enumerate([frame[:100], frame[100:]]):
        group_fit = sample_fit(smx.smooth_mixture("y ~ x", rows, **options))
        assert (
            compute_max_abs_z(
                compute_location_and_scale_z(
                    get_mu_coefficients(mixture_fit, component), get_mu_coefficients(group_fit)
                )
            )
            < MAX_Z_SCORE
        )


@pytest.mark.parametrize("family", ["negative_binomial", "generalized_poisson"])
@pytest.mark.parametrize("priors", ["default", "published"])
def test_mean_of_underdispersed_counts_matches_poisson_fit(family, priors):
    rng = np.random.default_rng(1)
    x = rng.normal(size=400)
    frame = pd.DataFrame({"x": x, "y": rng.binomial(6, special.expit(0.2 * x))})
    assert frame.y.var() < frame.y.mean()
    fit, poisson = (
        sample_fit(
            smx.smooth_mixture("y ~ x", frame, family=name, select=False, priors=priors), 1000
        )
        for name in (family, "poisson")
    )
    assert np.isfinite(fit.summary()).all(axis=None)
    assert fit.convergence.r_hat < 1.05
    difference = get_mu_coefficients(fit).mean(axis=(0, 1)) - get_mu_coefficients(poisson).mean(
        axis=(0, 1)
    )
    assert (abs(difference) < 0.2 * get_mu_coefficients(poisson).std(axis=(0, 1))).all()


@pytest.mark.parametrize(
    ("scheme", "tune"), [("adaptive", None), ("summed_out", None), ("summed_out", 0)]
)
def test_chain_converges_when_newton_step_overshoots(scheme, tune):
    rng = np.random.default_rng(2)
    x = rng.lognormal(size=200)
    frame = pd.DataFrame({"x": x, "y": rng.poisson(np.exp(1 + 0.4 * x))})
    model = smx.smooth_mixture("y ~ x", frame, family="poisson", select=False)
    # Without warm-up, only the random-walk step can leave the tail.
    burn_in_count = 0 if tune is None else 3000
    fit = sample_fit(model, burn_in_count + 3000, tune=tune, newton_selection={"scheme": scheme})
    draws = get_mu_coefficients(fit)[:, burn_in_count:]

    prior = get_spec(model).slab_terms[0].prior
    a, b = np.meshgrid(np.linspace(0.7, 1.3, 151), np.linspace(0.35, 0.45, 301))
    log_posterior = stats.poisson.logpmf(frame.y, np.exp(a[..., None] + b[..., None] * x)).sum(
        axis=-1
    )
    log_posterior += stats.norm.logpdf(a + b * x.mean(), prior.intercept_mean, prior.intercept_sd)
    log_posterior -= 0.5 * prior.precision[0, 0] * (b * x.std()) ** 2
    weight, grid = special.softmax(log_posterior).ravel(), np.column_stack([a.ravel(), b.ravel()])
    mean = weight @ grid
    assert compute_max_abs_z(compute_one_sample_z(draws, mean)) < MAX_Z_SCORE
    assert (
        compute_max_abs_z(compute_one_sample_z((draws - mean) ** 2, weight @ (grid - mean) ** 2))
        < MAX_Z_SCORE
    )


@parametrize_schemes
def test_outlying_count_is_allocated_to_separate_component(scheme):
    rng = np.random.default_rng(3)
    x = rng.normal(size=200)
    clean = pd.DataFrame({"x": x, "y": rng.poisson(3 * np.exp(0.2 * x))})
    frame = pd.concat([clean, pd.DataFrame({"x": [0.0], "y": [5000]})], ignore_index=True)
    options = {"family": "poisson", "select": False}
    model = smx.smooth_mixture("y ~ x", frame, components=2, gate="~ 1", **options)
    fit = sample_fit(model, 1000, chains=4, newton_selection={"scheme": scheme})

    expected = get_mu_coefficients(sample_fit(smx.smooth_mixture("y ~ x", clean, **options), 2000))
    # The two priors differ, since the outlier moves the mean of y.
    assert (
        abs(get_mu_coefficients(fit).mean(axis=1) - expected.mean(axis=(0, 1)))
        < 0.3 * expected.std(axis=(0, 1))
    ).all()
    np.testing.assert_allclose(
        get_mu_coefficients(fit).std(axis=(0, 1)), expected.std(axis=(0, 1)), rtol=0.1
    )
    outlier = np.exp(get_mu_coefficients(fit, 1)[..., 0])
    np.testing.assert_allclose(outlier.mean(axis=1), 5000, rtol=0.01)
    assert outlier.std() == pytest.approx(np.sqrt(5000), rel=0.15)


@pytest.mark.parametrize(("y_unit", "x_unit"), [(1e8, 1), (1e-8, 1e8), (1, 1e-8)])
def test_posterior_is_invariant_to_units(y_unit, x_unit):
    frame = make_small_frame("gaussian", 150)
    frame["y"] += np.resize([0, 15], 150)

    def sample_in_original_units(y_unit, x_unit):
        data = frame.assign(y=frame.y * y_unit, x=frame.x * x_unit)
        fit = sample_fit(
            smx.smooth_mixture("y ~ x", data, components=2, formulas={"sigma": "~ x"}), 2000
        )
        mu, sigma, gate = (array.values * [1, x_unit] for array in fit.coefficients.values())
        parts = mu / y_unit, sigma - [np.log(y_unit), 0], gate
        return np.concatenate(parts, axis=2).reshape(2, 2000, -1)

    assert (
        compute_max_abs_z(
            compute_location_and_scale_z(
                sample_in_original_units(y_unit, x_unit), sample_in_original_units(1, 1)
            )
        )
        < MAX_Z_SCORE
    )
