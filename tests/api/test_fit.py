"""The summaries, log-likelihood and representations of `Fit`, and its lazy evaluation."""

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import pymc_smoothmix as smx
from pymc_smoothmix.distributions.inspection import view_mixture
from pymc_smoothmix.model.mixing.gate import ProbitGate
from tests import known_mixture, reference
from tests.cases import CASES, build_case_model, make_small_frame, sample_fit


@pytest.mark.parametrize("case", CASES)
def test_log_likelihood_matches_reference_and_tables_are_consistent(case):
    model = build_case_model(case, rows=25)
    view, fit = view_mixture(model), sample_fit(model, 50, tune=0)
    point = {rv.name: fit.idata.posterior[rv.name].values[1, 7] for rv in model.free_RVs}
    expected = reference.compute_log_likelihood(
        view.spec, point, view.get_response(), view.get_matrices()
    )
    quadrature_error = 1e-7 * isinstance(view.spec.mixing.base, ProbitGate)
    actual = fit.idata.log_likelihood["y"][1, 7]
    np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=quadrature_error)

    summary, inclusion = fit.summary(ci_prob=0.9), fit.inclusion()
    assert summary.index.names == ["parameter", "component", "term"]
    assert (summary["eti90_lb"] <= summary["eti90_ub"]).all()
    by_component = summary["inclusion"].groupby(["parameter", "term"])
    shared_keys = inclusion.index.intersection(by_component.max().index)
    assert len(shared_keys) > 0
    for key in shared_keys:
        assert by_component.max()[key] <= inclusion.probability[key] <= by_component.sum()[key]


def test_mean_if_included_excludes_zero_draws():
    fit = sample_fit(
        smx.smooth_mixture("y ~ x + w", make_small_frame("poisson", 100), family="poisson")
    )
    draws = fit.coefficients["mu_coefficients"].sel(mu_label="w").values
    row = fit.summary().loc["mu", 0, "w"]
    assert 0 < row["inclusion"] < 1
    assert row["inclusion"] == fit.idata.posterior["mu_included"].sel(mu_term="w").mean()
    assert row["mean_if_included"] == pytest.approx(draws[draws != 0].mean())


@pytest.mark.parametrize("distinct_parameter", ["slope", "sigma"])
def test_summary_is_invariant_to_label_switching(distinct_parameter):
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    sign = np.where(rng.random(200) < 0.7, 1, -1)
    noise = rng.normal(size=200)
    y = 3 * sign * x + noise if distinct_parameter == "slope" else 4.0**-sign * noise
    model = smx.smooth_mixture("y ~ x", {"x": x, "y": y}, components=2)
    fit = sample_fit(model)
    swapped = fit.idata.copy(deep=True)
    is_swapped = rng.random((2, 500)) < 0.5
    for rv in model.free_RVs:
        values = swapped.posterior[rv.name].values
        if rv.name in ("gate_intercept", "gate_slab"):
            values[is_swapped] *= -1
        elif rv.name != "gate_included":
            values[is_swapped] = values[is_swapped][:, ::-1]
    summary = smx.Fit(model, swapped).summary()
    pd.testing.assert_frame_equal(summary, fit.summary())
    if distinct_parameter == "sigma":
        np.testing.assert_allclose(
            sorted(summary.loc["sigma", "mean"]), np.log([1 / 4, 4]), atol=0.3
        )
        return

    slopes = summary.loc[("mu", slice(None), "x"), "mean"].to_numpy()
    np.testing.assert_allclose(sorted(slopes), [-3, 3], atol=0.4)
    assert np.sign(summary.loc[("gate", 1, "Intercept"), "mean"]) == np.sign(slopes[1])


def test_chunked_loo_matches_arviz(monkeypatch):
    expected = known_mixture.get_sampled_fit().loo()
    monkeypatch.setattr("pymc_smoothmix.posterior.loo.LOO_CHUNK_SIZE", 100_000)
    chunked = known_mixture.get_sampled_fit().loo()
    assert chunked.log_weights is None
    assert (chunked.elpd, chunked.se, chunked.p) == pytest.approx(
        (expected.elpd, expected.se, expected.p)
    )
    xr.testing.assert_allclose(chunked.pareto_k, expected.pareto_k)


def test_html_repr_shows_convergence_and_escapes_names():
    frame = make_small_frame("poisson", 50).rename(columns={"x": "<i>x", "y": "<u>y"})
    model = smx.smooth_mixture("`<u>y` ~ `<i>x`", frame, family="poisson")
    html = sample_fit(model, 20)._repr_html_()
    assert "NOT converged" in html
    assert all(f"&lt;{tag}&gt;" in html and f"<{tag}>" not in html for tag in "iu")


def test_loo_uses_training_rows_after_set_data():
    frame = make_small_frame("poisson", 200)
    model = smx.smooth_mixture("y ~ x", frame, family="poisson")
    fit = sample_fit(model)
    smx.set_data(model, frame[:3])
    rebuilt = smx.Fit(model, fit.idata)
    xr.testing.assert_equal(rebuilt.idata.log_likelihood["y"], fit.idata.log_likelihood["y"])
    assert az.loo(rebuilt.idata).elpd == fit.loo().elpd


def test_draws_of_another_model_raise():
    frame = make_small_frame("poisson", 30)
    idata = sample_fit(smx.smooth_mixture("y ~ x", frame, family="poisson"), 10).idata
    with pytest.raises(ValueError, match="another model"):
        smx.Fit(smx.smooth_mixture("y ~ w", frame, family="poisson"), idata)
    with pytest.raises(ValueError, match=r"lacks.*alpha_intercept"):
        smx.Fit(smx.smooth_mixture("y ~ x", frame, family="negative_binomial"), idata)


def test_derived_arrays_are_computed_on_first_use_and_cached():
    sampled = known_mixture.get_sampled_fit()
    fit = smx.Fit(sampled.model, sampled.idata)
    fit.inclusion()
    fit.predict().mean()
    assert vars(fit.draws).keys().isdisjoint({"row_log_likelihoods", "coefficients"})
    for name in ("log_likelihood", "coefficients", "convergence", "diagnosis", "idata"):
        assert getattr(fit, name) is getattr(fit, name)


def test_repr_and_warning_report_convergence(recwarn):
    model = build_case_model("poisson regression", rows=100)
    options = {"cores": 1, "progressbar": False, "random_seed": 1}
    assert ", converged" in repr(smx.fit(model, **options))
    assert not recwarn.list
    with pytest.warns(smx.ConvergenceWarning, match="Increase `draws`"):
        assert "NOT converged" in repr(smx.fit(model, draws=20, **options))
