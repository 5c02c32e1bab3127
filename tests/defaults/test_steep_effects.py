"""Informative data dominate the default priors: steep slopes match maximum likelihood."""

import arviz as az
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats
from scipy.special import expit

import pymc_smoothmix as smx
from tests.cases import get_spec, sample_fit
from tests.monte_carlo import MAX_Z_SCORE, compute_location_and_scale_z, compute_max_abs_z

DOSES = pd.DataFrame({"x": [1, 2, 4, 8, 16, 32], "y": [1, 4, 9, 13, 18, 20], "n": 20})
SKEWED_DOSES = pd.DataFrame(
    {
        "x": [0, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000],
        "y": [3, 2, 1, 2, 13, 20, 20, 20, 20, 20],
        "n": 20,
    }
)
LINKS = {
    "logit": sm.families.links.Logit(),
    "probit": sm.families.links.Probit(),
    "cloglog": sm.families.links.CLogLog(),
}
pytestmark = pytest.mark.filterwarnings("ignore:overflow", "ignore:Perfect separation")


def expand_trials(table):
    """Return one Bernoulli row for each trial."""
    rows = table.loc[table.index.repeat(table.n)]
    return rows.assign(y=(rows.groupby(level=0).cumcount() < rows.y).astype(int))


def get_slope_draws(fit, parameter):
    """Return the draws (chain, draw, component) of the last column's slope."""
    return fit.coefficients[f"{parameter}_coefficients"].values[..., -1]


def assert_matches_glm(draws, data, family):
    glm = smf.glm("y ~ x", data, family=family).fit()
    assert abs(draws.mean() - glm.params["x"]) < glm.bse["x"]
    assert draws.std() == pytest.approx(glm.bse["x"], rel=0.25)


def integrate_slope_mean(table, glm, predictor):
    """Return the slope's posterior mean by quadrature, under the predictor's Cauchy priors."""
    grid = np.linspace(-8, 8, 400)
    intercept, slope = (glm.params[n] + glm.bse[n] * grid for n in ("Intercept", "x"))
    intercept, slope = np.meshgrid(intercept, slope)
    probability = glm.family.link.inverse(intercept[..., None] + slope[..., None] * table.x.values)
    prior, design = predictor.fixed_effects.prior, predictor.design
    density = stats.binom.pmf(table.y, table.n, probability).prod(axis=-1)
    centered_intercept = intercept + slope * design.center[0]
    density *= stats.cauchy.pdf(centered_intercept, prior.intercept_mean, prior.intercept_sd)
    density *= stats.cauchy.pdf(slope * design.scale[0] * np.sqrt(prior.precision[0, 0]))
    return np.average(slope, weights=density)


def simulate_dose_amounts():
    """Return the Bernoulli rows of `SKEWED_DOSES`, and a copy with lognormal y for each success."""
    rows = expand_trials(SKEWED_DOSES)
    return rows, rows.assign(y=rows.y * np.random.default_rng(0).lognormal(size=len(rows)))


def simulate_decay():
    x = np.arange(200.0)
    return pd.DataFrame({"x": x, "y": np.random.default_rng(0).poisson(50 * np.exp(-0.2 * x))})


@pytest.mark.parametrize("table", [DOSES, SKEWED_DOSES], ids=["doses", "skewed doses"])
@pytest.mark.parametrize(
    "link", ["logit", *(pytest.param(n, marks=pytest.mark.slow) for n in ("probit", "cloglog"))]
)
def test_dose_response_slope_matches_glm(table, link):
    model = smx.smooth_mixture("y ~ x", table, family="binomial", trials="n", links=link)
    draws = get_slope_draws(sample_fit(model, 2000), "p")[..., 0]
    glm = smf.glm("y ~ x", expand_trials(table), family=sm.families.Binomial(LINKS[link])).fit()
    # Use the exact posterior mean, so that Monte Carlo error does not affect the GLM comparison.
    exact_mean = integrate_slope_mean(table, glm, get_spec(model).predictors[0])
    assert abs(exact_mean - glm.params["x"]) < glm.bse["x"]
    assert abs(draws.mean() - exact_mean) < MAX_Z_SCORE * az.mcse(draws)
    assert draws.std() == pytest.approx(glm.bse["x"], rel=0.25)


def test_binomial_trials_match_prior_and_posterior_of_bernoulli_rows():
    table = DOSES.assign(n=[5, 10, 40, 20, 20, 25])
    grouped = smx.smooth_mixture("y ~ x", table, family="binomial", trials="n")
    expanded = smx.smooth_mixture("y ~ x", expand_trials(table), family="bernoulli")
    first, second = (get_spec(model).predictors[0] for model in (grouped, expanded))
    for name in ("intercept_mean", "intercept_sd", "precision", "inclusion"):
        np.testing.assert_allclose(
            getattr(first.fixed_effects.prior, name), getattr(second.fixed_effects.prior, name)
        )
    np.testing.assert_allclose(first.design.center, second.design.center)
    np.testing.assert_allclose(first.design.scale, second.design.scale)
    draws = (
        get_slope_draws(sample_fit(model, 2000, seed=seed), "p")
        for seed, model in enumerate([grouped, expanded])
    )
    assert compute_max_abs_z(compute_location_and_scale_z(*draws)) < MAX_Z_SCORE


@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
def test_exponential_decay_matches_glm(family):
    data = simulate_decay()
    draws = get_slope_draws(
        sample_fit(smx.smooth_mixture("y ~ x", data, family=family), 1000), "mu"
    )
    glm = smf.glm("y ~ x", data, family=sm.families.Poisson()).fit()
    assert abs(draws.mean() - glm.params["x"]) < glm.bse["x"]


@pytest.mark.parametrize("factory", ["smooth_mixture", "markov_mixture"])
def test_exponential_decay_matches_glm_with_redundant_component(factory):
    data = simulate_decay()
    options = {"components": 2, "gate": "~ 1"} if factory == "smooth_mixture" else {}
    model = getattr(smx, factory)(
        "y ~ x", data, family="poisson", sharing="proportional", **options
    )
    fit = sample_fit(model, 1000)
    glm = smf.glm("y ~ x", data, family=sm.families.Poisson()).fit()
    assert abs(get_slope_draws(fit, "mu").mean() - glm.params["x"]) < glm.bse["x"]
    np.testing.assert_allclose(fit.predict().mean()[:15], glm.fittedvalues[:15], rtol=0.15)


def test_slope_is_robust_to_extreme_covariate_consistent_with_response():
    rng = np.random.default_rng(0)
    x = rng.normal(size=500)
    data = pd.DataFrame({"x": x, "y": rng.binomial(1, expit(x))})
    with_outlier = pd.concat([data, pd.DataFrame({"x": [999.0], "y": [1]})])
    clean_draws, outlier_draws = (
        get_slope_draws(
            sample_fit(smx.smooth_mixture("y ~ x", rows, family="bernoulli"), 2000), "p"
        )
        for rows in (data, with_outlier)
    )
    # The outlier puts the slope in the Cauchy tail, which moves it by about 2·sd/z = 0.2 sd.
    assert_matches_glm(outlier_draws, data, sm.families.Binomial())
    assert abs(outlier_draws.mean() - clean_draws.mean()) < 0.5 * clean_draws.std()
    assert outlier_draws.std() == pytest.approx(clean_draws.std(), rel=0.1)


@pytest.mark.parametrize(
    "options",
    [{}, {"slopes": "spike_and_slab"}, {"errors": "smooth_mixture", "components": 1}],
    ids=["lasso", "spike and slab", "smooth mixture"],
)
def test_participation_slope_matches_glm(options):
    rows, data = simulate_dose_amounts()
    draws = get_slope_draws(
        sample_fit(smx.two_part("y ~ x", data, **options), 1500), "participation"
    )
    assert_matches_glm(draws, rows, sm.families.Binomial())


def test_variational_participation_slope_matches_glm():
    rows, data = simulate_dose_amounts()
    fit = smx.fit(smx.two_part("y ~ x", data), method="variational", random_seed=1)
    glm = smf.glm("y ~ x", rows, family=sm.families.Binomial()).fit()
    assert abs(get_slope_draws(fit, "participation").mean() - glm.params["x"]) < glm.bse["x"]


def test_hurdle_probability_slope_matches_glm():
    rows, data = simulate_dose_amounts()
    model = smx.smooth_mixture("y ~ 1", data, family="hurdle_lognormal", formulas={"psi": "~ x"})
    assert_matches_glm(
        get_slope_draws(sample_fit(model, 2000), "psi"), rows, sm.families.Binomial()
    )


@pytest.mark.parametrize("factory", ["smooth_mixture", "smoothly_mixing_regression"])
def test_gate_slope_matches_glm_when_components_are_well_separated(factory):
    rows = expand_trials(SKEWED_DOSES)
    data = rows.assign(y=20 * rows.y + np.random.default_rng(0).normal(size=len(rows)))
    fit = sample_fit(getattr(smx, factory)("y ~ 1", data, components=2, gate="~ x"), 2000)
    is_probit = factory == "smoothly_mixing_regression"
    # The difference of two utilities has variance 2.
    draws = get_slope_draws(fit, "gate") / (np.sqrt(2) if is_probit else 1)
    assert_matches_glm(draws, rows, sm.families.Binomial(LINKS["probit" if is_probit else "logit"]))
