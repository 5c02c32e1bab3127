"""Densities, predictions, fits and argument validation of `two_part`."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import statsmodels.api as sm
from pymc.model.transform.conditioning import remove_value_transforms
from scipy import integrate, special, stats

import pymc_smoothmix as smx
from models.reproductions.two_part_design import FORMULA, simulate_scenario
from pymc_smoothmix.distributions.inspection import view_mixture
from tests import two_part_reference as reference
from tests.cases import make_small_frame, sample_fit
from tests.geweke_cases import make_fit_from_points
from tests.monte_carlo import MAX_Z_SCORE, compute_max_abs_z, compute_one_sample_z

PYTHON_MODE = {"mode": "FAST_COMPILE"}
DATA = reference.make_frame(40)


def build_model_and_prior_draw(case):
    model = reference.build_model(case)
    view = view_mixture(model)
    return model, view, reference.draw_prior(view.spec, np.random.default_rng(1))


@pytest.mark.parametrize("case", reference.CASES)
def test_logp_matches_reference_density_on_response_scale(case):
    model, view, point = build_model_and_prior_draw(case)
    row_log_likelihoods = reference.compute_log_likelihood(
        view.spec, point, view.get_response(), view.get_matrices()
    )
    logp = remove_value_transforms(model).compile_logp(**PYTHON_MODE)(point)
    log_likelihood = view.spec.data.weight @ row_log_likelihoods
    assert logp == pytest.approx(log_likelihood + reference.compute_log_prior(view.spec, point))
    assert len(model.observed_RVs) == 1
    fit = make_fit_from_points(model, point)
    np.testing.assert_allclose(fit.predict().logpdf(), row_log_likelihoods)
    assert fit.log_likelihood.item() == pytest.approx(log_likelihood)


def compute_binomial_z(indicators, probability):
    """Return the largest z-score of exact binomial tests of independent `indicators` (draw, …)."""
    counts, binomial = np.sum(indicators, axis=0), stats.binom(len(indicators), probability)
    return stats.norm.isf(np.minimum(binomial.cdf(counts), binomial.sf(counts - 1))).max()


@pytest.mark.parametrize("case", reference.CASES)
def test_predictions_include_point_mass_at_zero(case):
    model, view, point = build_model_and_prior_draw(case)
    positive_probability, weight, distribution = reference.compute_response_distribution(
        view.spec, point, view.get_matrices()
    )
    predictive = make_fit_from_points(model, point).predict()
    np.testing.assert_allclose(predictive.exceedance(0), positive_probability)
    np.testing.assert_allclose(
        predictive.exceedance(2), positive_probability * (weight * distribution.sf(2)).sum(axis=0)
    )
    assert predictive.cdf([[-1, np.inf]]).values == pytest.approx(np.tile([0, 1], (12, 1)))
    assert (predictive.logpdf(-1) == -np.inf).all()
    level = 1 - 0.99 * np.median(positive_probability)
    quantile = predictive.quantile(level)
    np.testing.assert_array_equal(quantile == 0, 1 - positive_probability >= level)
    np.testing.assert_allclose(
        predictive.cdf(quantile), np.maximum(level, 1 - positive_probability)
    )
    is_zero = (predictive.sample(2000, random_seed=1) == 0).values.T
    assert compute_binomial_z(is_zero, 1 - positive_probability) < MAX_Z_SCORE


@pytest.mark.parametrize("case", ["dirichlet process", "scale and exposure"])
def test_forward_draws_match_reference_probabilities(case):
    model, view, point = build_model_and_prior_draw(case)
    positive_probability, weight, distribution = reference.compute_response_distribution(
        view.spec, point, view.get_matrices()
    )
    y = pm.draw(pm.do(model, point)["y"], 1000, random_seed=1, **PYTHON_MODE)
    expected = np.append(
        positive_probability, positive_probability * (weight * distribution.sf(1.5)).sum(axis=0)
    )
    assert compute_binomial_z(np.hstack([y > 0, y > 1.5]), expected) < MAX_Z_SCORE


def test_mean_is_posterior_median_over_occupied_atoms():
    model = smx.two_part("y ~ 1", DATA, atoms=2)
    points = [
        {
            "participation_intercept": np.zeros(1),
            "atom_mean": np.array([[mean], [300.0]]),  # The second atom is unoccupied.
            "atom_precision": np.ones(2),
            "concentration": np.ones(()),
            "stick": np.array([6.0]),
        }
        for mean in (0.0, 1.0, 5.0)
    ]
    fit = make_fit_from_points(model, *points)
    predictive, distribution = fit.predict(DATA.iloc[:1]), stats.lognorm(1, scale=np.exp(1))
    assert (
        predictive.mean().item()
        == predictive.average()["mean"]
        == pytest.approx(distribution.mean() / 2)
    )
    assert predictive.mean_interval(0.5)["eti50_lb"].item() == pytest.approx(
        (1 + np.exp(-1)) * distribution.mean() / 4
    )
    assert fit.occupied_atoms().to_dict() == {1: 1.0}
    assert "Increase `atoms`" in fit.convergence.failure_reason
    assert np.isfinite(predictive.expected_shortfall(0.9, tail="upper")).all()


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_both_parts_match_statsmodels(link):
    rng = np.random.default_rng(3)
    x = rng.normal(size=200)
    y = np.exp(x + rng.normal(size=200)) * (stats.rankdata(x + 2 * rng.normal(size=200)) > 120)
    flat_prior = {"penalty_rate": 1000}
    priors = {"participation": flat_prior, "amount": flat_prior}
    model = smx.two_part("y ~ x", {"x": x, "y": y}, errors="normal", link=link, priors=priors)
    fit, design = sample_fit(model), sm.add_constant(x)
    links = sm.families.links
    family = sm.families.Binomial(
        {"logit": links.Logit, "probit": links.Probit, "cloglog": links.CLogLog}[link]()
    )
    statsmodels_results = {
        "participation": sm.GLM(y > 0, design, family).fit(),
        "amount": sm.OLS(np.log(y[y > 0]), design[y > 0]).fit(),
    }
    for part, result in statsmodels_results.items():
        actual = fit.summary().loc[part, 0]
        assert np.abs((actual["mean"] - result.params) / result.bse).max() < 0.25
        np.testing.assert_allclose(actual["sd"], result.bse, rtol=0.12)
    assert fit.loo().n_data_points == 200
    assert np.isfinite(model.compile_dlogp(**PYTHON_MODE)(model.initial_point())).all()
    criteria = fit.information_criteria()
    expected_log_likelihood = (
        sum(result.llf for result in statsmodels_results.values()) - np.log(y[y > 0]).sum()
    )
    assert criteria["aic"] == pytest.approx(-2 * expected_log_likelihood + 2 * 5, abs=0.5)
    assert criteria["bic"] - criteria["aic"] == pytest.approx(5 * (np.log(200) - 2))


def test_selection_and_error_density_recover_simulated_values():
    data = simulate_scenario("II", 1000, seed=0)
    fit = smx.fit(
        smx.two_part(FORMULA, data.assign(x3=1000 * data.x3)), method="variational", random_seed=1
    )
    selection = fit.selection(ci_prob=0.999, threshold=0.35).loc["amount", 0]
    assert (
        list(selection["by_interval"])
        == list(selection["by_threshold"])
        == [False, False, True, True, True]
    )
    predictive = fit.predict(data.head(3))
    assert (
        predictive.expected_shortfall(0.9999, tail="upper")
        >= predictive.value_at_risk(0.9999, tail="upper")
    ).all()
    band = fit.error_density(ci_prob=0.999)
    assert integrate.simpson(band["mean"], x=band.index) == pytest.approx(1, abs=0.01)
    true_density = 0.3 * stats.norm.pdf(band.index, -4.55, 1) + 0.7 * stats.norm.pdf(
        band.index, 1.95, 2
    )
    assert (
        (band.iloc[:, -2] - 0.002 < true_density) & (true_density < band.iloc[:, -1] + 0.002)
    ).mean() > 0.9


def test_predictions_are_equivariant_to_units():
    fits = [
        smx.fit(
            smx.two_part("y ~ x", DATA.assign(y=DATA.y * scale_factor, x=DATA.x / scale_factor)),
            method="variational",
            random_seed=1,
        )
        for scale_factor in (1e-8, 1e8)
    ]
    np.testing.assert_allclose(fits[0].predict().mean() * 1e16, fits[1].predict().mean(), rtol=1e-3)


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (DATA.y.where(DATA.index != 4, -2), {}, "non-negative numbers.*-2, in row 4"),
        (DATA.y + 1, {}, "no zeros"),
        (DATA.y * 0, {}, "no positive values"),
        (5.0 * (DATA.y > 0), {}, "Every positive value of 'y' is 5"),
        (DATA.y, {"atoms": 1001}, "from 1 to 1,000"),
        (DATA.y, {"errors": "t"}, "Unknown `errors`"),
        (DATA.y, {"gate": "~ x"}, "`gate` needs"),
        (DATA.y, {"keep": "x"}, "`keep` needs"),
        (DATA.y, {"errors": "smooth_mixture", "slopes": "lasso"}, "`slopes`"),
        (DATA.y, {"formulas": {"mu": "~ x"}}, "participation.*amount"),
        (DATA.y, {"exposure": "t", "link": "logit"}, '`exposure`.*link="cloglog"'),
        (DATA.y, {"exposure": "t - 1"}, "`exposure` must be positive"),
        (DATA.y, {"weights": "t"}, "`weights` must be non-negative integers"),
        (DATA.y, {"formulas": {"sigma": "~ (1 | g)"}}, r"'sigma'.*group-level term \(1 \| g\)"),
    ],
)
def test_invalid_input_raises(y, options, message):
    with pytest.raises(ValueError, match=message):
        smx.two_part("y ~ x", DATA.assign(y=y), **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": "f"}, "`weights`"),
        ({"exposure": "t"}, "`exposure`"),
        ({"formulas": {"sigma": "~ w"}}, "terms in formulas..sigma"),
    ],
)
def test_variational_fit_rejects_unsupported_argument_by_name(options, message):
    with pytest.raises(ValueError, match=f"does not support {message}"):
        smx.fit(smx.two_part("y ~ x", DATA, **options), method="variational")


@pytest.mark.parametrize("case", ["weighted", "weighted normal", "weighted smooth mixture"])
def test_exposure_multiplies_the_event_rate_and_leaves_the_amount_unchanged(case):
    model, _, point = build_model_and_prior_draw(case)
    fit, rows = make_fit_from_points(model, point), DATA.iloc[[0, 0]].assign(t=[0.1, 0.3])
    predictive = fit.predict(rows)
    (short, long), amount = predictive.cdf(0), predictive.mean() / predictive.exceedance(0)
    assert long == pytest.approx(short**3)
    assert amount.iloc[0] == pytest.approx(amount.iloc[1])
    slopes = fit.effects("t", rows.iloc[:1], exceeds=0)["mean"].droplevel([0, 1])
    assert slopes["participation"] == pytest.approx(-short * np.log(short) / 0.1, rel=1e-5)
    assert slopes["amount"] == 0


def test_mean_with_a_scale_formula_matches_lognormal():
    model, view, point = build_model_and_prior_draw("weighted normal")
    probability, _, distribution = reference.compute_response_distribution(
        view.spec, point, view.get_matrices()
    )
    predictive = make_fit_from_points(model, point).predict()
    np.testing.assert_allclose(predictive.mean(), probability * distribution.mean()[0])


def test_survival_is_accurate_in_the_far_tail():
    model, view, point = build_model_and_prior_draw("scale and exposure")
    probability, weight, distribution = reference.compute_response_distribution(
        view.spec, point, view.get_matrices()
    )
    y = distribution.isf(1e-40).max(axis=0)
    mixture = make_fit_from_points(model, point).draws.training_mixture
    expected = probability * (weight * distribution.sf(y)).sum(axis=0)
    np.testing.assert_allclose(mixture.survival(mixture.rows, y), expected, rtol=1e-9)


def test_smooth_mixture_suggests_two_part_for_mostly_zero_response():
    with pytest.raises(ValueError, match="two_part"):
        smx.smooth_mixture("y ~ x", DATA.assign(y=DATA.y * (DATA.index < 9)), components=2)


def test_perfect_separation_matches_quadrature_and_raises_in_variational_fit():
    x = np.linspace(-1, 1, 20)
    model = smx.two_part("y ~ x", {"x": x, "y": (x > 0) * np.exp(np.sin(9 * x))}, errors="normal")
    with pytest.raises(ValueError, match="separate the zeros"):
        smx.fit(model, method="variational")
    slope = np.exp(np.arange(-3, 14, 0.05))[:, None, None]
    nodes = np.linspace(-13, 13, 1301)[:, None]
    intercept = np.sinh(nodes)
    likelihood = special.log_expit(np.sign(x) * (intercept + slope * x / x.std())).sum(axis=-1)
    # The lasso's marginal prior: a normal whose variance has a Lomax density ∝ (0.1 + v)^(−3/2).
    variance = np.exp(np.arange(-12, 40, 0.05))
    prior = (
        stats.norm.pdf(slope[:, 0], 0, np.sqrt(variance)) * variance / (0.1 + variance) ** 1.5
    ).sum(axis=-1)
    weights = stats.cauchy.pdf(intercept[:, 0], 0, 2.5) * np.cosh(nodes[:, 0])
    mass = np.exp(likelihood) @ weights * prior * slope.ravel()
    draws = sample_fit(model, 3000).idata["posterior"]["participation_slopes"].values[..., 0]
    assert (
        compute_max_abs_z(
            compute_one_sample_z(np.arcsinh(draws), mass @ np.arcsinh(slope.ravel()) / mass.sum())
        )
        < MAX_Z_SCORE
    )


def test_variational_fit_rejects_collinear_columns_and_all_zero_levels():
    data = simulate_scenario("I", 300, seed=0)
    data = data.assign(
        x3_copy=data.x3 + 0.05 * np.sin(data.index), g=np.resize(["b", "c", "a"], 300)
    )
    with pytest.raises(ValueError, match="'x3', 'x3_copy' are too nearly collinear"):
        smx.fit(smx.two_part("y ~ x1 + x3 + x3_copy", data), method="variational")
    zero_level_data = data.assign(y=data.y * (data.g != "a"))
    with pytest.raises(ValueError, match="level of 'g', y is always zero"):
        smx.fit(smx.two_part("y ~ x1 + g", zero_level_data), method="variational")


def test_term_constant_in_positive_rows_has_proper_prior():
    model = smx.two_part("y ~ g", DATA.assign(g=DATA.g == "a"), slopes="spike_and_slab")
    slope = sample_fit(model, 200).summary().loc["amount", 0, "g"]
    assert -20 < slope["eti89_lb"] < 0 < slope["eti89_ub"] < 20


def test_only_gibbs_fits_fewer_positive_rows_than_terms():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(60, 6)), columns=list("abcdef"))
    model = smx.two_part("y ~ .", data.assign(y=[1.0, 3.0, 7.0] + [0.0] * 57))
    with pytest.raises(ValueError, match=r"only 3 positive values.*6 slopes"):
        smx.fit(model, method="variational")
    fit = sample_fit(model, 1000)
    assert fit.convergence.r_hat < 1.05
    assert np.isfinite(fit.predict().mean_interval()).all(axis=None)


@pytest.mark.slow
def test_cross_validation_agrees_with_loo():
    model = smx.two_part("y ~ x", reference.make_frame(90))
    cv = smx.cross_validate(
        model, 5, draws=200, chains=2, cores=1, progressbar=False, random_seed=1
    )
    assert cv.elpd == pytest.approx(sample_fit(model).loo().elpd, abs=3)


def test_interval_of_the_mean_omits_empty_atoms():
    data = make_small_frame("hurdle_lognormal", 60)
    predictive = sample_fit(smx.two_part("y ~ x", data), 50).predict(data[:3])
    np.testing.assert_allclose(predictive.interval("mean"), predictive.mean_interval())
