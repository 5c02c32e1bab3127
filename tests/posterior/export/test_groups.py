"""The groups of `Fit.to_arviz` hold the right values, for the same draws."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
from scipy import stats

import pymc_smoothmix as smx
from pymc_smoothmix.posterior.export import observations, tree
from pymc_smoothmix.posterior.export.priors import compute_log_prior
from tests.cases import PRIORS, mark_slow_except, sample_fit
from tests.geweke_cases import make_fit_from_points
from tests.markov_reference import draw_prior_points
from tests.monte_carlo import MAX_Z_SCORE
from tests.posterior.export.export_cases import DATA, MODELS, build_mixture, get_fit, get_report

pytestmark = pytest.mark.filterwarnings("ignore::pymc_smoothmix.ConvergenceWarning")


def sum_terms(group):
    return sum(array.sum(array.dims[2:]) for array in group.dataset.values())


def test_posterior_matches_summary():
    fit, table = get_fit("smooth"), az.summary(get_report("smooth"), round_to="none")
    expected = fit.summary()
    assert list(table.index) == [f"{name}[{k}, {term}]" for name, k, term in expected.index]
    np.testing.assert_allclose(table["mean"], expected["mean"])
    assert table["r_hat"].max() < 1.05
    inclusion = get_report("smooth")["indicators"].dataset.mean()
    assert inclusion["mu[w]"] == fit.inclusion().loc[("mu", "w"), "probability"]


def test_shared_coefficient_appears_once():
    assert [name for name in get_report("markov")["posterior"] if name.startswith("mu")] == [
        "mu[0, Intercept]",
        "mu[1, Intercept]",
        "mu[x]",
    ]


@pytest.mark.parametrize(
    "case", mark_slow_except([case for case in MODELS if case != "survey"], "markov", "weights")
)
def test_log_likelihood_terms_add_up_to_total(case):
    total = sum_terms(get_report(case)["log_likelihood"])
    np.testing.assert_allclose(total.values.ravel(), get_fit(case).log_likelihood.values.ravel())


@pytest.mark.parametrize("case", ["panel", "markov", "weights"])
def test_loo_matches_that_of_fit(case):
    (name,) = get_report(case)["observed_data"]
    actual, expected = az.loo(get_report(case), var_name=name), get_fit(case).loo()
    assert actual.n_data_points == expected.n_data_points
    assert actual.elpd == pytest.approx(expected.elpd, abs=0.05)


def test_thinned_groups_describe_the_same_draws(monkeypatch):
    full, fit = get_report("smooth"), get_fit("smooth")
    monkeypatch.setattr(observations, "MAX_OBSERVATIONS", 100)
    monkeypatch.setattr(tree, "MAX_POINTWISE_VALUES", 60_000)
    thinned = fit.to_arviz(random_seed=1)
    assert thinned.attrs == {"thinning": 3, "observations": 100}
    selection = {"draw": range(0, 400, 3), "row": thinned["observed_data"]["row"]}
    for group in ("posterior", "indicators", "log_prior", "observed_data", "log_likelihood"):
        for name, array in full[group].items():
            expected = array.sel({dim: selection[dim] for dim in selection if dim in array.dims})
            np.testing.assert_allclose(thinned[group][name], expected)
    np.testing.assert_allclose(sum_terms(thinned["log_likelihood"]), fit.log_likelihood[:, ::3])


def test_replicates_come_from_their_own_draw():
    fit = sample_fit(build_mixture("y ~ 1", components=1))
    report = fit.to_arviz(random_seed=1)
    mean, log_sd = (report["posterior"][f"{name}[Intercept]"] for name in ("mu", "sigma"))
    z = (report["posterior_predictive"]["y"].mean("row") - mean) / np.exp(log_sd) * len(DATA) ** 0.5
    # Replicates from other draws would have a variance of 3.
    assert abs(z.var() - 1) < MAX_Z_SCORE * np.sqrt(2 / z.size)


@pytest.mark.parametrize(
    "case",
    mark_slow_except(
        ["panel", "markov", "interval", "censored", "counts", "two-part", "transition", "compound"],
        "panel",
        "markov",
    ),
)
def test_loo_pit_is_uniform_under_the_true_model(case):
    (values,) = az.loo_pit(get_report(case)).values()
    assert stats.kstest(values, "uniform").pvalue > 1e-3


def test_undefined_groups_are_omitted():
    assert {"log_likelihood", "log_prior"}.isdisjoint(get_report("survey").children)
    lagged = get_report("lags")
    assert lagged["log_likelihood"].sizes["row"] == 0
    with pytest.raises(TypeError, match="several log likelihood arrays"):
        az.loo(lagged)
    with pytest.raises(ValueError, match="size 0"):
        az.loo(lagged, var_name="y")
    with pytest.raises(ValueError, match="'row'"):
        az.loo_pit(lagged)
    assert (az.psense_summary(lagged)["likelihood"] > 0).all()


def test_prior_is_omitted_under_a_potential():
    with build_mixture("y ~ x", components=1, select=False) as model:
        pm.Potential("penalty", -(smx.get_coefficients(model, "mu")[0, 1] ** 2))
    groups = sample_fit(model, 20, tune=20).to_arviz().children
    assert "log_prior" in groups
    assert {"prior", "prior_predictive"}.isdisjoint(groups)


def test_prior_is_in_the_units_of_the_data():
    priors = {"mu": {"mean": 3, "sd": 2, "shrinkage": 5}}
    model = build_mixture("y ~ x", components=1, select=False, priors=priors)
    prior = sample_fit(model, 20).to_arviz(random_seed=1)["prior"]
    at_mean = prior["mu[Intercept]"] + prior["mu[x]"] * DATA["x"].mean()
    assert stats.kstest(at_mean[0], stats.norm(3, 2).cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    "case", mark_slow_except(["markov", "panel", "autoregressive", "two-part"], "markov")
)
def test_prior_predictive_matches_pymc(case):
    fit = get_fit(case)
    (actual,) = get_report(case)["prior_predictive"].dataset.values()
    expected = pm.draw(fit.model.observed_RVs[0], 500, random_seed=0, mode="FAST_COMPILE")
    if case == "panel":
        expected = expected.reshape(500, -1, 12).mean(axis=2)

    def compute_statistics(y):
        ranks = stats.rankdata(y, axis=1)
        return np.median(y, axis=1), np.abs(np.diff(ranks)).mean(axis=1)

    for samples in zip(*map(compute_statistics, (actual.values[0], expected)), strict=True):
        assert stats.ks_2samp(*samples).pvalue > 1e-3


def test_log_prior_matches_pymc_without_selection_or_learnt_scales():
    fit = sample_fit(
        build_mixture(select=False, priors=PRIORS["gaussian"] | {"gate": {"sd": 1}}), 20
    )
    options = {"extend_inferencedata": False, "compile_kwargs": {"mode": "FAST_COMPILE"}}
    expected = pm.stats.compute_log_prior(fit.idata, model=fit.model, progressbar=False, **options)
    actual = fit.to_arviz()["log_prior"]
    assert set(actual) == set(expected)
    for name, array in expected.items():
        assert np.ptp((actual[name] - array.sum(array.dims[2:])).values) < 1e-9 < actual[name].std()


def test_scaling_the_slab_leaves_the_prior_of_the_indicators_unchanged():
    """Given the indicators and scales, (d − q)/2 is (d − χ²_d)/2, whatever the units."""
    model = smx.smooth_mixture("y ~ x + w", DATA.assign(y=1e4 * DATA["y"]))
    points = draw_prior_points(model, 600)
    terms = compute_log_prior(make_fit_from_points(model, *points).draws, np.arange(600))
    counts = np.array([point["mu_included"].sum() for point in points])
    squares = counts - 2 * terms["mu_slab"]
    np.testing.assert_allclose(squares[counts == 0], 0, atol=1e-9)
    assert stats.kstest(stats.chi2.cdf(squares, counts)[counts > 0], "uniform").pvalue > 1e-3
    assert "mu_scale" not in terms


@pytest.mark.parametrize(("prior_mean", "has_conflict"), [(3, False), (-3, True)])
def test_sensitivity_detects_a_prior_that_conflicts_with_the_data(prior_mean, has_conflict):
    priors = {"mu": {"mean": prior_mean, "sd": 1 if has_conflict else 5}}
    fit = sample_fit(build_mixture("y ~ 1", components=1, priors=priors), 1000)
    diagnosis = az.psense_summary(fit.to_arviz()).loc["mu[Intercept]", "diagnosis"]
    assert ("conflict" in diagnosis) == has_conflict
