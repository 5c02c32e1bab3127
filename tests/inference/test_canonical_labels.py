"""The chains of `pm.sample` report one labelling, which changes nothing that ignores the labels."""

import numpy as np
import pymc as pm
import pytest
import xarray as xr

import pymc_smoothmix as smx
from pymc_smoothmix.inference.steps import base
from tests.cases import build_case_model, build_three_cluster_model, mark_slow_except, sample_fit
from tests.monte_carlo import compute_max_r_hat

pytestmark = pytest.mark.filterwarnings("ignore:invalid value")  # R-hat of a constant indicator

X, NOISE = np.random.default_rng(0).normal(size=(2, 300))
STATES = np.arange(300) // 25 % 2
MODELS = {
    "equal means": lambda: smx.smooth_mixture(
        "y ~ x", {"x": X, "y": (4 * STATES - 2) * X + NOISE / 2}, components=2
    ),
    "variances": lambda: smx.markov_mixture("y ~ 1", {"y": NOISE * 5.0**STATES}),
    "three": lambda: smx.normal_mixture(
        "y ~ 1", {"y": np.arange(300) % 3 * 8 + NOISE}, components=3
    ),
    "compound": lambda: smx.compound_markov_mixture(
        "y ~ 1", {"y": 20 * STATES + 6 * (X > 0) + NOISE}
    ),
}


def sample_with_and_without_reference(model, monkeypatch, **options):
    fit = sample_fit(model, **options)
    monkeypatch.setattr(base, "find_reference", lambda *_: None)
    return fit, sample_fit(model, **options)


@pytest.mark.parametrize("case", mark_slow_except(MODELS, "equal means", "variances"))
def test_chains_agree_on_the_labels(case, monkeypatch):
    fit, unmatched = sample_with_and_without_reference(
        MODELS[case](), monkeypatch, draws=300, chains=6
    )
    assert compute_max_r_hat(fit.draws.raw_idata) < 1.05
    assert compute_max_r_hat(unmatched.draws.raw_idata) > 1.05
    np.testing.assert_allclose(fit.log_likelihood, unmatched.log_likelihood)
    xr.testing.assert_allclose(fit.coefficients, unmatched.coefficients)
    np.testing.assert_allclose(*(x.sampler_report()["acceptance"] for x in (fit, unmatched)))


def test_chains_in_different_modes_still_disagree():
    fit = sample_fit(
        build_three_cluster_model(), 100, chains=6, newton_selection={"scheme": "both"}
    )
    assert compute_max_r_hat(fit.draws.raw_idata) > 1.2


def test_labels_are_kept_under_a_prior_that_is_not_exchangeable(monkeypatch):
    model = build_case_model("poisson published", rows=30, select=False)
    fits = sample_with_and_without_reference(model, monkeypatch, draws=20, tune=20)
    np.testing.assert_array_equal(*(fit.draws.raw_idata["posterior"]["mu_slab"] for fit in fits))


def test_reused_step_keeps_the_labels_that_a_later_potential_distinguishes():
    y = np.random.default_rng(0).normal(np.resize([-4, 4], 60))
    model = smx.smooth_mixture("y ~ 1", {"y": y}, components=2)
    step = smx.NewtonSelection(model=model)
    sample_fit(model, 10, step=step)
    with model:
        pm.Potential("high_first", -50 * (model["mu_intercept"][0] - 4) ** 2)
    posterior = sample_fit(model, 50, step=step).draws.raw_idata.posterior
    assert (posterior["mu_intercept"][..., 0] > 3).all()
