"""`NewtonSelection` as a step method of `pm.sample`."""

import numba
import numpy as np
import pymc as pm
import pytest
import xarray as xr
from pymc.model.transform.optimization import freeze_dims_and_data

import pymc_smoothmix as smx
from pymc_smoothmix.kernels.moves.block_sweep import sweep_blocks
from tests.cases import build_case_model, make_small_frame, sample_fit
from tests.monte_carlo import MAX_Z_SCORE, compute_max_abs_z, compute_one_sample_z


def build_regression():
    return smx.smooth_mixture("y ~ x + w", make_small_frame("poisson", 30), family="poisson")


def assert_same_draws(first, second):
    xr.testing.assert_equal(*(fit.idata.posterior.to_dataset() for fit in (first, second)))


@pytest.mark.parametrize(
    "options",
    [{"cores": 2}, pytest.param({"cores": 2, "mp_ctx": "spawn"}, marks=pytest.mark.slow)],
    ids=str,
)
def test_seeded_draws_do_not_depend_on_core_count(options):
    model = build_case_model("beta reference", rows=40)
    serial_fit = sample_fit(model, 30, chains=3, tune=30)
    assert_same_draws(serial_fit, sample_fit(model, 30, chains=3, tune=30, **options))
    assert len(np.unique(serial_fit.idata.posterior["mu_intercept"][:, -1, 0])) == 3


def test_models_with_different_data_terms_and_components_share_compiled_code():
    def list_signatures(functions):
        for bound in functions:
            yield bound.function, numba.typeof(bound.context)
            yield from list_signatures(bound._callees)

    regression_signatures, mixture_signatures = (
        set(list_signatures(smx.NewtonSelection(model=model).chain.functions))
        for model in (build_regression(), build_case_model("beta reference", rows=40))
    )
    # Each model has moves that the other lacks, but no function needs two types of context.
    signatures = regression_signatures | mixture_signatures
    assert len(dict(signatures)) == len(signatures)
    assert sweep_blocks in dict(regression_signatures & mixture_signatures)


def test_every_block_reports_its_acceptance_and_size():
    fit = sample_fit(build_case_model("poisson published", rows=30), 200)
    stats, posterior = fit.idata.sample_stats, fit.idata.posterior
    blocks = ["mu", "mu_0", "mu_1", "mu_2", "gate", "gate_1", "gate_2"]
    assert {name for name in stats.data_vars if name.startswith("size")} == {
        f"size_{b}" for b in blocks
    }
    for name in [*(f"accept_{block}" for block in blocks), "accept_jump_mu", "accept_jump_gate_2"]:
        assert 0.2 < stats[name].mean() < 1
    included = posterior["mu_included"].sum("mu_term")
    np.testing.assert_array_equal(stats["size_mu"], 3 + included.sum("mu_owner"))
    np.testing.assert_array_equal(stats["size_mu_2"], 1 + included.sel(mu_owner="2"))


@pytest.mark.parametrize("transform", [pm.Model.copy, freeze_dims_and_data])
def test_copied_or_frozen_model_gives_same_draws(transform):
    assert_same_draws(
        sample_fit(build_regression(), 20), sample_fit(transform(build_regression()), 20)
    )


def test_explicit_step_gives_same_draws():
    model = build_regression()
    assert_same_draws(
        sample_fit(model, 20), sample_fit(model, 20, step=smx.NewtonSelection(model=model))
    )


def test_step_uses_replaced_response():
    frame = make_small_frame("poisson", 30)
    new_frame = frame.assign(y=np.resize([40, 50], 30))
    observed, updated = (
        pm.observe(build_regression(), {"y": new_frame.y.to_numpy()}),
        build_regression(),
    )
    smx.set_data(updated, new_frame)
    fit = sample_fit(observed, 100)
    assert_same_draws(fit, sample_fit(updated, 100))
    assert fit.predict().logpdf().min() > -5
    assert fit.predict().mean().mean() == pytest.approx(45, rel=0.03)


def test_unrelated_variable_is_assigned_another_step():
    with build_regression() as model:
        pm.Bernoulli("unrelated", 0.3)
        pm.Deterministic("rate", model["mu_intercept"].exp())
    fit = sample_fit(model, 1000)
    assert "accept_mu" in fit.idata.sample_stats
    assert (
        compute_max_abs_z(
            compute_one_sample_z(fit.idata.posterior["unrelated"].values[..., None], 0.3)
        )
        < MAX_Z_SCORE
    )


def add_potential(model):
    with model:
        pm.Potential("penalty", -1e4 * ((model["mu_intercept"] - 2) ** 2).sum())
    return model


def add_observation(model):
    with model:
        pm.Normal(
            "observation", pm.Deterministic("doubled", 2 * model["mu_slab"][0, 0]), 1, observed=3
        )
    return model


def add_child(model):
    with model:
        pm.Normal("child", model["mu_included"].sum(), 1)
    return model


def randomize_design(model):
    with model:
        pm.Normal("noise")
    return pm.do(model, {"mu_design": model["mu_design"].get_value() + model["noise"]})


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (add_observation, "'observation' reads 'mu_slab'"),
        (add_child, "'child' reads 'mu_included'"),
        (randomize_design, "data depend on a random variable"),
        (lambda model: pm.observe(model, {"mu_included": [[1, 0]]}), "'mu_included' is no longer"),
        (lambda model: pm.do(model, {"y": np.ones(30, dtype=int)}), "0 observed mixtures"),
    ],
)
def test_unsupported_model_edit_raises(edit, message):
    with pytest.raises(ValueError, match=message):
        sample_fit(edit(build_regression()), 5)


@pytest.mark.parametrize("method", ["gibbs", "nuts"])
def test_fit_includes_potential(method):
    model = add_potential(
        smx.smooth_mixture("y ~ 1", make_small_frame("poisson", 30), family="poisson")
    )
    fit = smx.fit(model, method=method, cores=1, progressbar=False, random_seed=1)
    assert fit.summary()["mean"].item() == pytest.approx(2, abs=0.02)


def test_subset_of_variables_raises():
    model = build_regression()
    with pytest.raises(ValueError, match="together"):
        smx.NewtonSelection([model["mu_slab"]], model=model)


def test_data_without_response_raises():
    model = build_regression()
    smx.set_data(model, make_small_frame("poisson", 5).drop(columns="y"))
    with pytest.raises(ValueError, match="training data again"):
        sample_fit(model, 5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scheme": "collapsed"}, "summed_out"),
        ({"hessian": "fisher"}, "expected"),
        ({"newton_steps": 0}, "positive integer"),
        ({"degrees_of_freedom": 2}, "above 2"),
    ],
)
def test_invalid_option_raises(options, message):
    with pytest.raises(ValueError, match=message):
        smx.NewtonSelection(model=build_regression(), **options)


def test_model_edit_after_step_creation_raises():
    model = build_regression()
    step = smx.NewtonSelection(model=model)
    with pytest.raises(ValueError, match="observation"):
        sample_fit(add_observation(model), 5, step=step)


def test_suggested_nuts_fit_reports_fixed_coefficient():
    model = smx.smooth_mixture("y ~ 1", make_small_frame("gaussian", 30))
    fixed = pm.do(model, {"sigma_intercept": np.array([0.25])})
    fit = smx.fit(fixed, method="nuts", cores=1, progressbar=False, random_seed=1)
    assert fit.summary().loc["sigma", 0, "Intercept"][["mean", "sd"]].tolist() == [0.25, 0]
