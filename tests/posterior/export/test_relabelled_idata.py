"""`Fit.idata` and `Fit.sampler_report` are in the labelling of the summary."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
import xarray as xr

import pymc_smoothmix as smx
from pymc_smoothmix.posterior.arviz_export import relabel_statistics
from tests.cases import build_case_model, mark_slow_except
from tests.monte_carlo import compute_max_r_hat
from tests.posterior.export.export_cases import build_mixture, get_fit

pytestmark = pytest.mark.filterwarnings("ignore::pymc_smoothmix.ConvergenceWarning")

SHORT_RUN = {"draws": 30, "tune": 50, "cores": 1, "random_seed": 1, "progressbar": False}


def compute_joint_density(model, idata):
    """Return the model's own log density at a few draws."""
    idata = idata.isel(draw=range(5), missing_dims="ignore")
    options = {"model": model, "progressbar": False, "extend_inferencedata": False}
    options["compile_kwargs"] = {"mode": "FAST_COMPILE"}
    groups = (
        pm.stats.compute_log_prior(idata, **options),
        pm.compute_log_likelihood(idata, **options),
    )
    return sum(x.sum(x.dims[2:]) for group in groups for x in group.values())


@pytest.mark.filterwarnings("ignore:invalid value")  # the R-hat of a constant indicator
@pytest.mark.parametrize(
    "case",
    mark_slow_except(
        ["smooth", "markov", "survey", "normal", "probit", "compound", "group terms", "transition"],
        "smooth",
        "markov",
    ),
)
def test_relabelled_draws_agree_and_keep_their_density(case):
    fit = get_fit(case)
    raw = fit.draws.raw_idata
    assert compute_max_r_hat(fit.idata) < 1.05 < compute_max_r_hat(raw)
    np.testing.assert_allclose(*(compute_joint_density(fit.model, x) for x in (fit.idata, raw)))
    reread = smx.Fit(fit.model, fit.idata)
    assert (reread.draws.sampler_labels == np.arange(fit.spec.component_count)).all()
    xr.testing.assert_allclose(reread.coefficients, fit.coefficients)


def test_statistics_follow_their_component():
    fit = get_fit("smooth")
    sizes = 1 + fit.idata["posterior"]["mu_included"].sel(mu_owner="1").sum("mu_term")
    np.testing.assert_array_equal(fit.idata["sample_stats"]["size_mu_1"], sizes)
    assert "label switching" in fit.diagnosis.kinds


def test_saved_file_keeps_the_labels_of_the_sampler(tmp_path):
    fit = get_fit("smooth")
    assert fit.idata  # caches the relabelled draws before `save`
    fit.save(tmp_path / "fit.nc")
    assert smx.load(tmp_path / "fit.nc").diagnosis.kinds == fit.diagnosis.kinds


@pytest.mark.parametrize("reason", ["prior", "deterministic"])
def test_variables_are_not_relabelled_where_labels_have_a_meaning(reason):
    if reason == "prior":
        model = build_case_model("poisson published", rows=30, select=False)
    else:
        with build_mixture("y ~ x") as model:
            pm.Deterministic("first", model["mu_intercept"][0])
    initial_values = {"initvals": {"mu_intercept": [6, 0]}} if reason == "deterministic" else {}
    fit = smx.fit(model, **SHORT_RUN, **initial_values)
    assert (fit.draws.sampler_labels != np.arange(fit.spec.component_count)).any()
    for rv in model.free_RVs:
        xr.testing.assert_equal(
            *(x["posterior"][rv.name] for x in (fit.idata, fit.draws.raw_idata))
        )


def test_sampler_report_matches_statistics_and_arviz():
    fit = get_fit("smooth")
    report, statistics = fit.sampler_report(), relabel_statistics(fit.draws)
    assert list(report.index[:5]) == ["mu[0]", "mu[1]", "sigma[0]", "sigma[1]", "gate"]
    factors = 1600 / az.ess(fit.coefficients)["mu_coefficients"].sel(component=1)
    expected = [
        *(statistics[name].mean() for name in ("accept_mu_1", "accept_jump_mu_1")),
        factors.mean(),
        factors.max(),
    ]
    np.testing.assert_allclose(report.loc["mu[1]"], expected)
    assert report.loc["Hamiltonian", "acceptance"] == statistics["accept_hamiltonian"].mean()


def test_sampler_report_has_no_acceptance_rate_for_a_gibbs_step():
    report = get_fit("markov").sampler_report()
    assert report.loc[["mu", "transition"], "acceptance"].isna().tolist() == [True, False]
    assert report.loc[["mu", "transition"], "mean_inefficiency"].notna().all()


def test_mixture_beside_another_is_relabelled_and_reported():
    with pm.Model() as model:
        for name in "ab":
            build_mixture("y ~ x", name=name)
    start = {"a::mu_intercept": [6, 0]}
    fit = smx.fit(model, name="a", initvals=start, **SHORT_RUN)
    assert fit.draws.sampler_labels[:, 0].any()
    assert not smx.Fit(model, fit.idata, "a").draws.sampler_labels[:, 0].any()
    assert fit.sampler_report()["acceptance"].isna().all()
    assert "mu[0, x]" in fit.to_arviz()["prior"]
