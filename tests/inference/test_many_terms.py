"""Variable selection with many terms, nearly collinear terms, or more terms than rows."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import pymc_smoothmix as smx
from pymc_smoothmix.model.priors import spike_and_slab
from tests.cases import get_spec, sample_fit
from tests.inference.enumerated_regression import KNOWN_SIGMA, enumerate_models, get_indicators
from tests.monte_carlo import MAX_Z_SCORE, compute_max_abs_z, compute_one_sample_z


def test_wide_design_with_duplicate_column_and_beta_prior_matches_enumeration():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(6, 7))).add_prefix("x").assign(copy=lambda d: d.x0)
    frame["y"] = 3 * frame.x0 + rng.normal(size=6)
    priors = KNOWN_SIGMA | {"mu": KNOWN_SIGMA["mu"] | {"inclusion": (1, 3), "shrinkage": 30}}
    model = smx.smooth_mixture("y ~ .", frame, priors=priors)
    models, probabilities = enumerate_models(
        model, lambda size: special.betaln(1 + size, 11 - size)
    )
    fit = sample_fit(model, 5000)
    inclusion_draws = fit.idata.posterior["mu_inclusion"].values[..., None]
    expected = [*probabilities @ models, probabilities @ (1 + models.sum(axis=1)) / 12]
    assert (
        compute_max_abs_z(
            compute_one_sample_z(np.dstack([get_indicators(fit), inclusion_draws]), expected)
        )
        < MAX_Z_SCORE
    )

    probability_by_formula = {
        " + ".join(frame.columns[:8][included]) or "1": p
        for included, p in zip(models, probabilities, strict=True)
    }
    top_models = fit.models(5)
    assert top_models.probability.is_monotonic_decreasing
    assert (
        compute_max_abs_z(
            (top_models.probability - top_models.mu.map(probability_by_formula)) / top_models.mcse
        )
        < MAX_Z_SCORE
    )


def test_swaps_improve_mixing_between_nearly_collinear_columns(monkeypatch):
    rng = np.random.default_rng(1)
    a, noise, error = rng.normal(size=(3, 200))
    frame = pd.DataFrame({"a": a, "b": a + 0.05 * noise, "y": a + error})
    priors = KNOWN_SIGMA | {"mu": KNOWN_SIGMA["mu"] | {"inclusion": 0.01}}
    model = smx.smooth_mixture("y ~ a + b", frame, priors=priors)
    models, probabilities = enumerate_models(model, lambda size: size * special.logit(0.01))
    with_swaps = get_indicators(sample_fit(model, 2000))
    assert compute_max_abs_z(compute_one_sample_z(with_swaps, probabilities @ models)) < MAX_Z_SCORE

    monkeypatch.setattr(spike_and_slab, "_MIN_SWAP_CORRELATION", 2)
    without_swaps = get_indicators(
        sample_fit(smx.smooth_mixture("y ~ a + b", frame, priors=priors), 2000)
    )
    independent_switch_rate = (
        2 * (probabilities @ models[:, 0]) * (1 - probabilities @ models[:, 0])
    )
    switch_rates = [abs(np.diff(draws[..., 0])).mean() for draws in (with_swaps, without_swaps)]
    print(independent_switch_rate, switch_rates)
    assert switch_rates[0] > 0.8 * independent_switch_rate > switch_rates[1]


def test_sigma_matches_quadrature_on_wide_design_without_selection():
    frame, rng = make_correlated_frame(10, 15, 0)
    model = smx.smooth_mixture(
        "y ~ .", frame.assign(y=frame.x0 + rng.normal(size=10)), select=False
    )
    spec = get_spec(model)
    (mu, sigma), y = spec.slab_terms, spec.data.y
    x, grid = spec.build_matrices(spec.data.frame)[0][:, 1:], np.linspace(-8, 4, 400)
    covariance = mu.prior.intercept_sd**2 + x @ np.linalg.solve(mu.prior.precision, x.T)
    log_posterior = stats.norm.logpdf(
        grid, sigma.prior.intercept_mean, sigma.prior.intercept_sd
    ) + [
        stats.multivariate_normal.logpdf(
            y - mu.prior.intercept_mean, cov=covariance + np.exp(2 * s) * np.eye(10)
        )
        for s in grid
    ]
    draws = sample_fit(model, 3000).idata.posterior["sigma_intercept"].values
    assert (
        compute_max_abs_z(compute_one_sample_z(draws, special.softmax(log_posterior) @ grid))
        < MAX_Z_SCORE
    )


def make_correlated_frame(row_count, term_count, seed):
    """Return a frame whose adjacent columns have correlation 0.5, and its generator."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(row_count, term_count))
    for j in range(1, term_count):
        x[:, j] = 0.5 * x[:, j - 1] + np.sqrt(0.75) * x[:, j]
    return pd.DataFrame(x).add_prefix("x"), rng


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{}, {"size": 5}, {"inclusion": (1, 1)}], ids=str)
def test_selects_3_of_150_terms_from_60_rows(settings):
    frame, rng = make_correlated_frame(60, 150, 0)
    frame["y"] = 2 * frame.x3 - 2 * frame.x50 + 2 * frame.x120 + rng.normal(size=60)
    model = smx.smooth_mixture("y ~ .", frame, priors={"mu": settings})
    fit = smx.fit(model, cores=1, random_seed=1, progressbar=False)
    assert fit.convergence.ok
    assert fit.inclusion().loc["mu"].query("probability > 0.5").index.tolist() == [
        "x3",
        "x50",
        "x120",
    ]


@pytest.mark.slow
def test_selects_5_of_200_terms_in_two_components():
    frame, rng = make_correlated_frame(2000, 200, 0)
    is_second_component = rng.random(2000) < special.expit(1.5 * frame.x190)
    mean = np.where(
        is_second_component,
        2 + 0.6 * frame.x10 - 0.5 * frame.x99,
        0.5 * frame.x50 - 0.4 * frame.x150,
    )
    frame["y"] = mean + 0.7 * rng.normal(size=2000)
    fit = sample_fit(smx.smooth_mixture("y ~ .", frame, components=2), 1000, chains=4)
    probability = fit.inclusion().probability
    print(fit.convergence, probability.nlargest(8))
    assert fit.convergence.ok
    true_terms = [("mu", "x10"), ("mu", "x50"), ("mu", "x99"), ("mu", "x150"), ("gate", "x190")]
    assert probability[true_terms].min() > 0.99
    assert probability.drop(true_terms).max() < 0.5
