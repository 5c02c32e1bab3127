"""Mutual consistency of the predictive density, CDF, mean, quantiles and samples."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import pymc_smoothmix as smx
from pymc_smoothmix.distributions.inspection import view_mixture
from pymc_smoothmix.families.numerics.evaluator import FamilyEvaluator
from pymc_smoothmix.families.registry import FAMILIES
from pymc_smoothmix.prediction.mixtures.stored import StoredMixture
from pymc_smoothmix.prediction.quantiles import compute_quantiles
from tests import reference
from tests.cases import CASES, build_case_model, make_small_frame, sample_fit


@pytest.fixture(scope="module", params=CASES)
def fit(request):
    return sample_fit(build_case_model(request.param, rows=40), 40, tune=0)


@pytest.fixture
def new_rows(fit):
    return make_small_frame(fit.spec.family.name, 40)[:3].set_axis(["c", "a", "b"])


def test_density_is_average_of_likelihood_over_draws(fit, new_rows):
    view, posterior = view_mixture(fit.model), fit.idata.posterior
    draws = [
        reference.compute_log_likelihood(
            view.spec,
            {rv.name: posterior[rv.name].values[index] for rv in view.variables.values()},
            view.get_response(),
            view.get_matrices(),
        )[:3]
        for index in np.ndindex(2, 40)
    ]
    logpdf = fit.predict(new_rows).logpdf()
    assert logpdf.index.equals(new_rows.index)
    np.testing.assert_allclose(logpdf, special.logsumexp(draws, axis=0) - np.log(80))
    pd.testing.assert_series_equal(
        fit.predict(new_rows.drop(columns="y")).logpdf(new_rows.y.sort_index()), logpdf
    )


def test_cdf_and_mean_match_integrals_of_density(fit, new_rows):
    predictive, support = fit.predict(new_rows), fit.spec.family.support
    if support.is_discrete:
        y = np.arange(600.0)
        mass = predictive.pdf([y]).to_numpy()
        cumulative, mean = mass.cumsum(axis=1), mass @ y
    else:
        y = (
            special.expit(np.linspace(-25, 25, 5001))
            if support.upper == 1
            else np.sinh(np.linspace(-7, 7, 5001))
        )
        density = predictive.pdf([y]).to_numpy()
        cumulative = (
            integrate.cumulative_simpson(density, x=y, initial=0)
            + predictive.cdf([y[:1]]).to_numpy()
        )
        mean = integrate.simpson(density * y, x=y) + 1 - cumulative[:, -1]
    np.testing.assert_allclose(predictive.cdf([y[::50]]), cumulative[:, ::50], atol=1e-5)
    np.testing.assert_allclose(predictive.mean(), mean, atol=1e-4)
    assert predictive.cdf([[-np.inf, np.inf]]).to_numpy().tolist() == [[0, 1]] * 3


def test_quantiles_invert_cdf(fit, new_rows):
    predictive, levels = fit.predict(new_rows), np.array([1e-4, 0.3, 0.5, 0.9999])
    quantiles = predictive.quantile(levels)
    if fit.spec.family.support.is_discrete:
        assert (predictive.cdf(quantiles - 1) < levels).all(axis=None)
        assert (predictive.cdf(quantiles) >= levels).all(axis=None)
    else:
        np.testing.assert_allclose(predictive.cdf(quantiles), np.tile(levels, (3, 1)), rtol=1e-7)
    np.testing.assert_allclose(predictive.quantile(0.3), quantiles[0.3])


def test_quantile_converges_when_draws_span_many_orders_of_magnitude():
    eta = np.zeros((3, 1, 5, 200))
    eta[1] = np.random.default_rng(0).normal(0, 20, (5, 200))
    mixture = StoredMixture(FamilyEvaluator(FAMILIES["gaussian"]), eta)
    quantiles = compute_quantiles(mixture, np.array([0.01]))
    np.testing.assert_allclose(mixture.cdf(mixture.rows, quantiles[:, 0]), 0.01)


@pytest.mark.parametrize(("family", "row_count"), [("gaussian", 120), ("gamma", 3), ("gamma", 120)])
def test_quantile_error_is_negligible_or_below_monte_carlo_error(family, row_count):
    rng, levels = np.random.default_rng(0), np.array([0.001, 0.05, 0.25, 0.5, 0.95])
    eta = rng.normal(0, 0.3, (3, 2, row_count, 1)) + rng.normal(0, 0.1, (3, 2, row_count, 4000))
    eta[0, 1] += 3  # The median then lies between the two modes.
    mixture = StoredMixture(FamilyEvaluator(FAMILIES[family]), eta)
    quantiles = compute_quantiles(mixture, levels)
    weighted_cdf = special.softmax(eta[-1], axis=0) * mixture.evaluator.compute_cdf(
        quantiles.T[:, None, :, None], eta[:-1]
    )
    error = np.abs(weighted_cdf.sum(axis=1).mean(axis=-1).T - levels)
    if family == "gaussian" or row_count == 3:
        assert (error < 1e-7 * np.minimum(levels, 1 - levels)).all()
    else:
        error_to_mcse = error / (weighted_cdf.sum(axis=1).std(axis=-1).T / np.sqrt(4000))
        assert np.sqrt(np.mean(error_to_mcse**2)) < 0.2
        assert error_to_mcse.max() < 1


@pytest.mark.parametrize("factory", [smx.two_part, smx.dirichlet_process_mixture])
@pytest.mark.parametrize("levels", [[0.5, 0.75, 0.95], [0.5, 0.999]])
def test_quantile_error_of_merged_atoms_is_below_monte_carlo_error(factory, levels):
    data = make_small_frame("hurdle_lognormal", 200)
    fit = sample_fit(factory("y ~ x", data if factory is smx.two_part else data[data.y > 0]))
    mixture = fit.draws.training_mixture
    assert (mixture.merge_light_components(1e-3).parameters.weight > 0).mean() < 0.5
    quantiles, eta = (
        compute_quantiles(mixture, np.array(levels))[:20],
        mixture.compute_eta(np.arange(20)),
    )
    cdf = mixture.evaluator.compute_cdf(quantiles.T[:, None, :, None], eta[:-1])
    cdf = (special.softmax(eta[-1], axis=0) * cdf).sum(axis=1).swapaxes(0, 1)  # (row, level, draw)
    error_to_mcse = ((cdf.mean(axis=-1) - levels) / stats.sem(cdf, axis=-1))[quantiles > 0]
    assert np.sqrt(np.mean(error_to_mcse**2)) < 0.2


def test_samples_follow_cdf(fit, new_rows):
    predictive = fit.predict(new_rows[:1])
    draws = predictive.sample(4000, random_seed=0)
    assert draws.equals(predictive.sample(4000, random_seed=0))
    jump = predictive.pdf(draws) if fit.spec.family.support.is_discrete else 0
    randomized_pit = predictive.cdf(draws) - jump * np.random.default_rng(1).random(4000)
    assert stats.kstest(randomized_pit.to_numpy()[0], "uniform").pvalue > 1e-4


def test_empty_input_gives_empty_results(fit, new_rows):
    predictive = fit.predict(new_rows[:0])
    results = [
        predictive.mean(),
        predictive.cdf(0.5),
        predictive.pdf([[0, 1]]),
        predictive.quantile(0.5),
        predictive.sample(2),
    ]
    assert [len(result) for result in results] == [0] * 5


def test_invalid_arguments_raise_with_hint():
    predictive = sample_fit(build_case_model("poisson regression"), 10).predict(
        make_small_frame("poisson", 3).drop(columns="y")
    )
    assert predictive.pdf([[-1, 0.5]]).eq(0).all(axis=None)
    for call, message in [
        (predictive.pdf, "pass `y`"),
        (lambda: predictive.pdf([1, 2]), r"pdf\(\[grid\]\)"),
        (lambda: predictive.cdf(np.nan), "missing"),
        (lambda: predictive.quantile(95), "between 0 and 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
