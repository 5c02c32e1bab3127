"""`SpikeSlab` and `NewtonSelection` in a user-defined PyMC model."""

import itertools

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import special, stats

import pymc_smoothmix as smx
from pymc_smoothmix.inference.samplers.slab_variables import SlabVariables
from pymc_smoothmix.inference.steps.base import use_builtin_samplers
from tests.cases import sample_fit
from tests.monte_carlo import (
    MAX_Z_SCORE,
    compute_location_and_scale_z,
    compute_max_abs_z,
    compute_one_sample_z,
)

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(40, 4)), columns=["a", "b", "c", "d"]).assign(
    b=lambda d: d.a + 0.3 * d.b
)
X += 20  # Adding or deleting a column then requires a joint update of the intercept.
GROUP = np.arange(40) % 5
Y = 0.5 * (X.a - 20) + RNG.normal(size=5)[GROUP] + RNG.normal(size=40)
QUIET_OPTIONS = {
    "chains": 2,
    "cores": 1,
    "quiet": True,
    "compute_convergence_checks": False,
    "random_seed": 1,
}


def build_normal_model():
    with pm.Model() as model:
        beta = smx.SpikeSlab("beta", X, sd=1, inclusion=(2, 2), terms=["a", "b", "cd", "cd"])
        intercept, effect = pm.Normal("intercept", 0, 30), pm.Normal("effect", shape=5)
        pm.Normal("y", intercept + effect[GROUP] + X.to_numpy() @ beta, 1, observed=Y)
    return model


def compare_with_enumeration(draws):
    """Return the maximum absolute z-score of the inclusion probabilities against exact ones."""
    x = X.to_numpy() / X.to_numpy().std(axis=0)
    models, evidence = list(itertools.product([0, 1], repeat=3)), []
    for model in models:
        columns = np.array(model, dtype=bool)[[0, 1, 2, 2]]
        slab_covariance = x[:, columns] @ np.linalg.solve(
            X.corr().to_numpy()[columns][:, columns], x[:, columns].T
        )
        covariance = 900 + np.equal.outer(GROUP, GROUP) + slab_covariance + np.eye(40)
        evidence += [
            stats.multivariate_normal.logpdf(Y, cov=covariance)
            + special.betaln(2 + sum(model), 5 - sum(model))
        ]
    idata = pm.sample(draws, tune=300, model=build_normal_model(), **QUIET_OPTIONS)
    assert {"accept_beta", "diverging"} <= set(idata.sample_stats)
    included, slopes = (idata.posterior[name].values for name in ("beta_included", "beta"))
    np.testing.assert_array_equal(slopes != 0, included[..., [0, 1, 2, 2]])
    return compute_max_abs_z(compute_one_sample_z(included, special.softmax(evidence) @ models))


def test_default_scales_match_factory_posterior():
    priors = {"mu": {"mean": 0, "sd": 30}, "sigma": {"mean": 1, "sd": 1e-5}}
    data = (X - X.mean()).assign(y=Y + 4 * (X.c - 20))
    factory = smx.smooth_mixture("y ~ a + b + c + d", data, priors=priors)
    with pm.Model() as model:
        mean = data[list(X)].to_numpy() @ smx.SpikeSlab("beta", X)
        pm.Normal("y", pm.Normal("intercept", 0, 30) + mean, 1, observed=data.y)
    actual = pm.sample(3000, tune=300, model=model, **QUIET_OPTIONS).posterior["beta"].values
    expected = sample_fit(factory, 3000).coefficients["mu_coefficients"].values[:, :, 0, 1:]
    assert compute_max_abs_z(compute_location_and_scale_z(actual, expected)) < MAX_Z_SCORE


def test_compound_step_with_nuts_matches_enumeration():
    assert compare_with_enumeration(1200) < MAX_Z_SCORE


@pytest.mark.slow
def test_enumeration_detects_planted_error(monkeypatch):
    """The inclusion probability is never drawn, and its log odds stay at 1."""

    def bind_no_moves(self, rng):
        self.layout.slab.log_odds[:3] = 1.0
        return []

    monkeypatch.setattr(SlabVariables, "_bind_inclusion_moves", bind_no_moves)
    assert compare_with_enumeration(1200) > MAX_Z_SCORE


@pytest.mark.slow
def test_hierarchical_poisson_regression_matches_builtin_samplers():
    x, counts = (X - X.mean()).to_numpy(), np.random.default_rng(1).poisson(np.exp(Y / 3))
    with pm.Model() as model:
        beta, gamma = smx.SpikeSlab("beta", x[:, :3], keep="x2"), smx.SpikeSlab("gamma", x[:5, 3:])
        scale = pm.Gamma("scale", 6, 12)
        effect = pm.Normal("effect", pm.Normal("intercept") + x[:5, 3:] @ gamma, scale, shape=5)
        pm.Poisson("y", pm.math.exp(effect[GROUP] + x[:, :3] @ beta), observed=counts)
        pm.Potential("penalty", -2 * beta[0] ** 2)
    actual = pm.sample(3000, model=model, **QUIET_OPTIONS)
    with use_builtin_samplers():
        expected = pm.sample(8000, model=model, target_accept=0.95, **QUIET_OPTIONS)
    names = ["beta", "gamma", "beta_included", "gamma_included", "scale", "intercept", "effect"]
    draws = [
        np.dstack([idata.posterior[name].values for name in names]) for idata in (actual, expected)
    ]
    assert "accept_beta" not in expected.sample_stats
    assert compute_max_abs_z(compute_location_and_scale_z(*draws)) < MAX_Z_SCORE


@pytest.mark.slow
@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_explicit_step_on_copied_model_gives_same_draws_in_subprocesses(start_method):
    def sample_slopes(model, **options):
        step = smx.NewtonSelection([model["beta"]], model=model)
        return pm.sample(20, tune=20, model=model, step=step, **QUIET_OPTIONS | options).posterior[
            "beta"
        ]

    xr.testing.assert_allclose(
        sample_slopes(build_normal_model().copy()),
        sample_slopes(build_normal_model().copy(), cores=2, mp_ctx=start_method),
    )


def test_nested_models_can_reuse_variable_name():
    with pm.Model() as model:
        for name, column_count in {"first": 4, "second": 2}.items():
            with pm.Model(name):
                smx.SpikeSlab("beta", X.iloc[:, :column_count])
    assert len(model.coords["second::beta_column"]) == 2


def test_model_that_reads_or_fixes_indicators_raises():
    with build_normal_model() as model:
        pm.Potential("heredity", -9 * model["beta_included"].sum())
        with pytest.raises(ValueError, match="'heredity' reads the indicators"):
            smx.NewtonSelection()
    with pytest.raises(ValueError, match="'beta_included' to be a free variable"):
        smx.NewtonSelection(model=pm.do(build_normal_model(), {"beta_included": [1, 0, 1]}))


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (X.assign(one=1), {}, "constant"),
        (X.assign(g=list("pq") * 20), {}, "get_dummies"),
        (X.a.to_numpy(), {}, "must be a matrix"),
        (X, {"terms": list("abab")}, "next to each other"),
        (X, {"keep": "e"}, "Unknown term"),
        (X, {"size": 4}, "below its 4"),
        (X, {"inclusion": 1}, "strictly between"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_arguments_raise(x, options, message):
    with pm.Model(), pytest.raises(ValueError, match=message):
        smx.SpikeSlab("beta", x, **options)
