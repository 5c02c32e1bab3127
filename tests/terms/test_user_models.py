"""Mixtures inside a user's PyMC model, against PyMC's own samplers on the same model."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest

import pymc_smoothmix as smx
from pymc_smoothmix.inference.samplers.coupling import Coupling
from pymc_smoothmix.inference.steps.base import use_builtin_samplers
from tests.benchmarks import plain_terms
from tests.cases import mark_slow_except, sample_fit
from tests.monte_carlo import (
    MAX_Z_SCORE,
    compute_location_and_scale_z,
    compute_max_abs_z,
    compute_two_sample_z,
)


def simulate_rows():
    rng = np.random.default_rng(0)
    g, x = np.arange(72) % 8, 10 + 3 * rng.normal(size=72)
    y = 0.2 * x + rng.normal(size=8)[g] + rng.normal(size=72)
    return pd.DataFrame({"x": x, "g": g, "y": y, "bimodal": y + 12 * (rng.random(72) < 0.5)})


DATA = simulate_rows()


def add_regression(formula="y ~ x", coefficients=None, **options):
    priors = {"mu": {"coefficients": coefficients}} if coefficients else "default"
    return smx.smooth_mixture(formula, DATA, priors=priors, **{"select": False} | options)


def add_mixture(**options):
    return add_regression("bimodal ~ x", components=2, gate="~ 1", **options)


def add_penalty(model):
    pm.Potential("penalty", -50 * (smx.get_coefficients(model, "mu")[:, 1] ** 2).sum())


def add_second_likelihood():
    slope = smx.get_coefficients(add_regression(), "mu")[0, 1]
    pm.Normal("experiment", slope, pm.LogNormal("noise", -3, 0.3), observed=[0.05, 0.1])


def add_random_offset():
    effect = pm.Normal("effect", pm.Normal("center", 0, 0.3), 0.5, shape=8)
    add_regression(offset={"mu": effect[DATA.g.to_numpy()], "sigma": pm.Normal("spread", 0, 0.1)})


def add_hierarchical_prior():
    add_regression(coefficients={"x": pm.Normal.dist(pm.Normal("center", 0, 0.05), 0.03)})


def add_component_prior():
    add_mixture(coefficients={"Intercept": [pm.Normal.dist(-1, 0.3), pm.Normal.dist(13, 0.3)]})


def fix_slope():
    return pm.do(add_regression(coefficients={"x": pm.Normal.dist()}), {"mu[x]": 0.1})


EDITS = {
    "potential": lambda: add_penalty(add_mixture()),
    "potential and groups": lambda: add_penalty(add_regression("y ~ x + (1 | g)")),
    "potential and selection": lambda: add_penalty(add_regression(select=True)),
    "second likelihood": add_second_likelihood,
    "random offset": add_random_offset,
    "hierarchical prior": add_hierarchical_prior,
    "bounded prior": lambda: add_regression("y ~ I(-x)", {"I(-x)": pm.HalfNormal.dist()}),
    "component prior": add_component_prior,
    "fixed slope": fix_slope,
    "groups in a mixture": lambda: add_regression(
        "bimodal ~ x + (1 | g)", components=2, gate="~ 1", sharing="proportional"
    ),
}


def build_model(edit):
    with pm.Model() as model:
        return EDITS[edit]() or model


def extract_quantities(fit):
    """Return the relabelled coefficients and the user's variables (chain, draw, quantity)."""
    names = {"noise", "center", "effect", "spread"} & set(fit.idata.posterior)
    arrays = [*fit.coefficients.values(), *(fit.idata.posterior[name] for name in sorted(names))]
    values = np.concatenate([a.values.reshape(*a.shape[:2], -1) for a in arrays], axis=-1)
    return np.arcsinh(values[..., values.std(axis=(0, 1)) > 1e-9])


@pytest.mark.parametrize("edit", mark_slow_except(EDITS, "hierarchical prior"))
def test_edited_model_agrees_with_nuts(edit):
    model = build_model(edit)
    fit = sample_fit(model, 2000, tune=400)
    assert "accept_hamiltonian" in fit.idata.sample_stats
    start = {rv.name: fit.idata.posterior[rv.name].values[0, -1] for rv in model.free_RVs}
    with use_builtin_samplers():
        options = {"nuts": {"target_accept": 0.95}, "nuts_sampler": "pymc"}
        nuts_fit = sample_fit(model, 1500, tune=500, initvals=start, **options)
    z = compute_location_and_scale_z(extract_quantities(fit), extract_quantities(nuts_fit))
    assert compute_max_abs_z(z) < MAX_Z_SCORE


@pytest.mark.slow
def test_smooth_in_a_mixture_agrees_with_noncentered_nuts():
    """NUTS on the package's centred model diverges in the funnel of a small scale."""
    model = add_regression("bimodal ~ s(x, k=5)", components=2, gate="~ 1")
    fit = sample_fit(model, 2000, tune=400)
    posterior = fit.draws.raw_idata.posterior.to_dataset()
    point = {name: array.values[0, -1] for name, array in posterior.items()}
    plain_model = plain_terms.build_plain_model(fit.spec, False, point)
    options = {"chains": 2, "cores": 1, "quiet": True, "target_accept": 0.99, "random_seed": 1}
    nuts = pm.sample(2000, model=plain_model, nuts_sampler="pymc", **options).posterior
    idata = fit.draws.raw_idata.copy()
    idata["posterior"] = posterior.copy(data={name: nuts[name].values for name in posterior})
    z = compute_location_and_scale_z(*map(extract_quantities, [fit, smx.Fit(model, idata)]))
    assert compute_max_abs_z(z) < MAX_Z_SCORE


@pytest.mark.parametrize(
    ("formula", "omitted_method"),
    [("y ~ (1 | g)", None), ("y ~ 1", "wrap_likelihood"), ("y ~ (1 | g)", "wrap_rows")],
)
def test_normal_factor_equals_a_normal_prior(formula, omitted_method, monkeypatch):
    """The planted errors leave the factor out of the joint moves, or of the term's moves."""
    prior = {"Intercept": pm.Normal.dist(0, 0.2)}
    expected = sample_fit(add_regression(formula, prior), 1000).coefficients["mu_coefficients"]
    with add_regression(formula) as model:  # whose own prior is negligible
        pm.Potential("factor", -0.5 * (smx.get_coefficients(model, "mu")[0, 0] / 0.2) ** 2)
    if omitted_method:
        monkeypatch.setattr(Coupling, omitted_method, lambda _, function, *__: function)
    actual = sample_fit(model, 1000).coefficients["mu_coefficients"]
    z = compute_two_sample_z(actual.values[:, :, 0], expected.values[:, :, 0])
    assert (compute_max_abs_z(z) > MAX_Z_SCORE) == bool(omitted_method)


def test_several_mixtures_share_a_model():
    with pm.Model() as model:
        assert add_regression(name="a") is model
        add_regression("bimodal ~ x", name="b")
        smx.normal_mixture("bimodal ~ x", DATA, name="c")
        slopes = [smx.get_coefficients(model, "mu", name=name)[0, 1] for name in "ab"]
        pm.Normal("difference", slopes[0] - slopes[1], 0.05, observed=0.0)
        with pytest.raises(ValueError, match="distinct `name=`"):
            add_regression(name="a")
    fit = smx.fit(model, name="a", cores=1, random_seed=1, progressbar=False)
    other = smx.Fit(model, fit.idata, "b")
    difference = (
        fit.coefficients["mu_coefficients"].values - other.coefficients["mu_coefficients"].values
    )
    assert difference[..., 1].std() == pytest.approx(0.05, rel=0.15)
    assert np.isfinite(smx.Fit(model, fit.idata, "c").loo().elpd)


def test_tensor_offset_predicts_and_is_rejected_for_files_and_folds(tmp_path):
    with pm.Model() as model:
        effect = pm.Normal("effect", shape=8)
        add_regression(offset=effect[DATA.g.to_numpy()])
    fit = sample_fit(model, 200, tune=200)
    predictive = fit.predict(DATA[:3], offset=effect[:3])
    np.testing.assert_allclose(predictive.mean(), fit.predict().mean()[:3])
    assert np.isfinite(fit.loo().elpd)
    with pytest.raises(ValueError, match="offset="):
        fit.predict(DATA[:3]).mean()
    with pytest.raises(ValueError, match="idata"):
        fit.save(tmp_path / "fit.nc")
    with pytest.raises(ValueError, match="loo"):
        smx.cross_validate(model, folds=2)


def test_coefficient_tied_to_its_own_mixture_is_rejected():
    model = add_regression()
    with pytest.raises(ValueError, match="depends on 'mu_intercept'"):
        sample_fit(pm.do(model, {"sigma_intercept": 0.1 * model["mu_intercept"]}), 5)
