"""`Fit.diagnose` distinguishes the kinds of failure, without false positives."""

from types import SimpleNamespace

import numpy as np
import pytest
import xarray as xr

import pymc_smoothmix as smx
from tests import known_mixture
from tests.cases import make_small_frame, sample_fit
from tests.fixed_draws import build_point
from tests.geweke_cases import make_fit_from_points
from tests.posterior.edited_draws import copy_raw_draws, edit_draws


def test_converged_chains_are_ok_despite_label_switching(capsys):
    diagnosis = known_mixture.get_sampled_fit().diagnose()
    assert diagnosis.ok
    assert set(diagnosis.kinds) <= {"converged", "label switching"}
    assert capsys.readouterr().out.startswith("Converged: the worst ESS")
    assert "label switching" in known_mixture.get_fit_at_true_values().diagnosis.kinds


def test_short_run_recommends_more_draws():
    fit = smx.Fit(
        known_mixture.get_sampled_fit().model,
        known_mixture.get_sampled_fit().idata.isel(draw=range(40), missing_dims="ignore"),
    )
    assert fit.diagnosis.kinds[0] == "too short"
    assert "Increase `draws`" in str(fit.diagnosis)
    assert "NOT converged" in repr(fit)


def test_chains_in_different_modes_are_reported():
    """With two components for three clusters, each chain merges a different pair."""
    y = np.random.default_rng(0).normal(np.repeat([-20, 0, 20], 100))
    model = smx.smooth_mixture("y ~ 1", {"y": y}, components=2)
    initvals = [
        {"mu_intercept": sign * np.array([-20, 10]), "sigma_intercept": np.log([1, 10])}
        for sign in (1, -1)
    ]
    diagnosis = sample_fit(model, initvals=initvals).diagnosis
    assert not diagnosis.ok
    assert diagnosis.kinds[0] == "different modes"


def test_unvisited_mode_is_reported():
    idata = known_mixture.get_sampled_fit().idata.copy(deep=True)
    idata.sample_stats["unvisited_mass"].values[:] = 0.3
    diagnosis = smx.Fit(known_mixture.get_sampled_fit().model, idata).diagnosis
    assert diagnosis.kinds[0] == "different modes"
    assert "roughly 30% of the posterior, which no chain reached" in str(diagnosis)


def record_divergences(name, count, draws=slice(None)):
    """Return a converged fit's `draws`, with `count` divergences in the statistic `name`."""
    fit = known_mixture.get_sampled_fit()
    idata = copy_raw_draws(fit).isel(draw=draws, missing_dims="ignore")
    is_divergent = np.zeros([idata.posterior.sizes[dim] for dim in ("chain", "draw")], dtype=bool)
    is_divergent[1, :count] = True
    idata[f"sample_stats/{name}"] = xr.DataArray(is_divergent, dims=("chain", "draw"))
    return smx.Fit(fit.model, idata)


def test_nuts_divergences_are_not_ok():
    fit = record_divergences("diverging", 3)
    assert not fit.diagnosis.ok
    assert not fit.convergence.ok
    assert fit.diagnosis.kinds[0] == "divergences"
    for text in (fit.verdict, str(fit.convergence), str(fit.diagnosis)):
        assert "NUTS had 3 divergent transition(s)" in text
    assert fit.convergence.chains_agree  # so `smx.fit` keeps these draws if it extends the run


def test_nuts_divergences_are_listed_after_other_failures():
    diagnosis = record_divergences("diverging", 3, draws=slice(40)).diagnosis
    assert diagnosis.kinds[:2] == ["too short", "divergences"]


@pytest.mark.parametrize(("name", "count"), [("diverging", 0), ("hamiltonian_divergences", 3)])
def test_verdict_is_unchanged_without_nuts_divergences(name, count):
    assert record_divergences(name, count).verdict == known_mixture.get_sampled_fit().verdict


def build_fit_with_empty_component():
    """Return independent draws for two clusters, with a third component of negligible weight."""
    rng = np.random.default_rng(0)
    y = rng.normal(size=100) + np.resize([0, 20], 100)
    model = smx.smooth_mixture("y ~ 1", {"y": y}, components=3, select=False)
    point = build_point(model, mu=[[0], [20], [40]])
    point["gate_intercept"] = np.array([0.0, -20.0])
    points = (
        {name: value + 0.01 * rng.normal(size=value.shape) for name, value in point.items()}
        for _ in range(1000)
    )
    return make_fit_from_points(model, *points)


def test_verdict_names_components_that_are_not_monitored():
    fit = build_fit_with_empty_component()
    assert fit.convergence.ok
    assert fit.convergence.unmonitored_components == (2,)
    for text in (fit.verdict, fit.diagnosis.findings[0].message):
        assert "excluding the coefficients of unidentified component(s) 2" in text
    assert "excluding" not in known_mixture.get_sampled_fit().verdict


def test_redundant_component_has_its_label_in_the_summary():
    y = np.random.default_rng(0).normal(size=100)
    model = smx.compound_markov_mixture("y ~ 1", {"y": y}, states=2, components=2)
    fit = sample_fit(model, 20, chains=1, tune=0)
    labels = fit.summary().loc["mu"].index.unique("component")[fit.draws.redundancy.is_redundant]
    messages = "".join(f.message for f in fit.diagnosis.findings if f.kind.endswith("components"))
    assert len(labels)
    assert all(repr(label) in messages for label in labels)


def test_row_with_constant_log_likelihood_is_ok():
    frame = make_small_frame("binomial", 60).assign(n=12)
    frame.loc[0, ["y", "n"]] = 0
    model = smx.smooth_mixture("y ~ x", frame, family="binomial", trials="n", select=False)
    assert sample_fit(model, 1000).diagnosis.ok


def test_stuck_block_is_reported_with_its_parameter_and_chain():
    def freeze_sigma(draws):
        draws["sigma_intercept"][2] = draws["sigma_intercept"][2, 0]

    diagnosis = edit_draws(known_mixture.get_sampled_fit(), freeze_sigma).diagnosis
    assert diagnosis.kinds[0] == "stuck block"
    assert "'sigma' rarely change in chain 2" in str(diagnosis)


def test_conjugate_sigma_at_its_bound_is_not_a_stuck_block():
    """The precision moves in every draw, and is beyond the bound in all but the first."""
    model = smx.normal_mixture("y ~ 1", {"y": np.arange(60) % 6}, components=2)

    def set_precision(draws):
        draws["precision"][:] = 1e6 + np.arange(200)
        draws["precision"][:, 0] = 1e-3

    fit = edit_draws(sample_fit(model, 200, chains=1), set_precision)
    assert np.exp(fit.coefficients["sigma_coefficients"].values[:, 1:]) == pytest.approx(0.75)
    assert "stuck block" not in fit.diagnosis.kinds


def test_decisive_indicator_is_ok_and_does_not_mask_a_conflicting_one():
    frame = make_small_frame("poisson", 500)
    fit = sample_fit(smx.smooth_mixture("y ~ x + w", frame, family="poisson"), 600)
    assert fit.inclusion().probability["mu", "x"] == 1
    assert fit.diagnosis.kinds == ["converged"]

    def set_conflicting_indicators(draws):
        draws["mu_included"][:, :, 0, 1] = [[0], [1]]
        draws["mu_slab"][:, :, 0, 1] = 1e-9

    assert "whether 'mu: w' is included" in str(
        edit_draws(fit, set_conflicting_indicators).diagnosis
    )


@pytest.mark.parametrize("argument", ["components", "states"])
def test_four_of_five_components_are_redundant_for_normal_data(argument):
    factory = smx.markov_mixture if argument == "states" else smx.smooth_mixture
    model = factory("y ~ 1", {"y": np.random.default_rng(0).normal(size=200)}, **{argument: 5})
    findings = sample_fit(model, 500, chains=4).diagnosis.findings
    index_lists = [f.message.partition(" of")[0] for f in findings if f.kind.endswith("components")]
    assert sum(indices.count(",") + 1 for indices in index_lists) == 4


def test_insufficient_memory_raises_before_allocation(monkeypatch):
    fit = smx.Fit(known_mixture.get_sampled_fit().model, known_mixture.get_sampled_fit().idata)
    with pytest.raises(MemoryError, match=r"GB is free\. Lower `draws`"):
        smx.fit(fit.model, draws=10**10)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=1000))
    with pytest.raises(MemoryError, match="400 rows by 2 columns"):
        known_mixture.build_model(known_mixture.simulate_data())
    with pytest.raises(MemoryError, match="each draw and row"):
        fit.loo()
