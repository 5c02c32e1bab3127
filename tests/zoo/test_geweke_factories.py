"""Arguments, priors and basic fits of the factories for Geweke's models."""

import numpy as np
import pytest
from scipy import stats

import pymc_smoothmix as smx
from pymc_smoothmix.model.priors.grid import build_grid_points
from tests.cases import get_spec, make_small_frame, sample_fit
from tests.monte_carlo import MAX_Z_SCORE, compute_max_abs_z, compute_two_sample_z

DATA = make_small_frame("gaussian", 60)


@pytest.mark.parametrize(
    ("formula", "options", "common", "varying", "gate"),
    [
        ("y ~ x", {"gate": "~ 1"}, ["x"], [], []),
        ("y ~ 1", {"varying": "~ x"}, [], ["x"], []),
        ("y ~ 1", {"gate": "~ w"}, [], [], ["w"]),
        ("y ~ x", {}, ["x"], [], ["x"]),
        ("y ~ 1", {"varying": "~ x", "gate": "~ w"}, [], ["x"], ["w"]),
        ("y ~ w:x + w", {"varying": "~ x + x:w", "gate": "~ 1"}, ["w", "w:x"], ["x", "w:x"], []),
    ],
    ids=[*"ABCDE", "overlap"],
)
def test_formulas_give_design_columns_of_gewekes_five_cases(
    formula, options, common, varying, gate
):
    coords = smx.smoothly_mixing_regression(formula, DATA, **options).coords
    dims = "mu_common_column", "mu_varying_column", "gate_label"
    assert [list(coords[dim][1:]) for dim in dims] == [common, varying, gate]


def compute_prior_covariance(formula, **options):
    """Return the prior covariance (row, row) of x′β at the training rows."""
    spec = get_spec(smx.smoothly_mixing_regression(formula, DATA, **options))
    x = spec.build_matrices(spec.data.frame)[0]
    return x @ np.linalg.inv(spec.conjugate_prior.common.precision) @ x.T


def test_grid_prior_is_invariant_to_polynomial_basis():
    raw_basis_covariance = compute_prior_covariance("y ~ (x + I(x**2)) * w")
    np.testing.assert_allclose(
        compute_prior_covariance("y ~ poly(x, 2) * poly(w, 1)"), raw_basis_covariance, atol=1e-7
    )


def test_grid_prior_matches_gewekes_definition():
    grid = {"x": (0, 5), "w": (-1, 2)}
    a, b = (v.ravel() for v in np.meshgrid(*(np.linspace(*bounds, 11) for bounds in grid.values())))
    points = np.column_stack([np.ones(121), a, b, a * b])
    design = np.column_stack([np.ones(60), DATA.x, DATA.w, DATA.x * DATA.w])
    expected = design @ np.linalg.inv(points.T @ points / (121 * 2**2)) @ design.T
    actual = compute_prior_covariance("y ~ x * w", grid=grid, priors={"mu": {"sd": 2}})
    np.testing.assert_allclose(actual, expected, atol=1e-9)


def test_grid_handles_factors_outliers_and_many_covariates():
    rng = np.random.default_rng(0)
    data = DATA.assign(**{f"z{j}": rng.normal(size=60) for j in range(12)})
    data.loc[0, "x"] = 1e6
    model_data = get_spec(smx.smoothly_mixing_regression("y ~ .", data)).data
    points = build_grid_points(model_data, model_data.designs["mu"], {})
    assert (len(points), points.g.nunique()) == (4096, 3)
    assert points.x.max() < 100


@pytest.mark.parametrize(
    ("factory", "options", "message"),
    [
        (smx.markov_mixture, {"formulas": {"sigma": "~ x"}}, "unit_information"),
        (smx.markov_mixture, {"exposure": 2}, "does not support `exposure`"),
        (smx.markov_mixture, {"states": 2.5}, "`states` must be an integer from 1 to 50"),
        (smx.markov_mixture, {"states": 0}, "`states` must be an integer from 1 to 50"),
        (smx.markov_mixture, {"states": 51, "family": "poisson"}, "`states` must be"),
        (smx.markov_mixture, {"priors": "published"}, "publishes no hyperparameters"),
        (smx.compound_markov_mixture, {"states": 8, "components": 7}, "states × components.*56"),
        (smx.normal_mixture, {"components": 0}, "`components` must be"),
        (smx.normal_mixture, {"priors": {"mu": {"inclusion": 0.5}}}, "Unknown setting"),
        (smx.smoothly_mixing_regression, {"grid": {"z": (0, 1)}}, "covariate in `grid`"),
        (smx.smoothly_mixing_regression, {"grid": {"x": (1, 0)}}, "lowest, highest"),
        (smx.smooth_mixture, {"gate_link": "cloglog"}, "`gate_link`"),
    ],
)
def test_invalid_arguments_raise(factory, options, message):
    with pytest.raises(ValueError, match=message):
        factory("y ~ x", DATA, **options)


def test_repr_names_the_prior_type():
    assert "Priors (conjugate)" in str(smx.markov_mixture("y ~ x", DATA))
    model = smx.markov_mixture("y ~ x", DATA, priors="unit_information", select=True)
    assert "Priors (unit information)" in str(model)


@pytest.mark.parametrize("factory", [smx.normal_mixture, smx.markov_mixture])
def test_offset_prior_does_not_inflate_sigma_of_separated_components(factory):
    """An offset prior in units of sigma would inflate sigma if it were too narrow."""
    noise = stats.norm.ppf(np.random.default_rng(0).permutation(np.arange(0.5, 200) / 200))
    fit = sample_fit(factory("y ~ 1", {"y": noise + 1000 * (np.arange(200) >= 140)}), 200)
    log_sigma = fit.summary().loc["sigma"]
    expected = np.log([noise[:140].std(), noise[140:].std()])
    assert (abs(log_sigma["mean"] - expected) < log_sigma["sd"]).all()


@pytest.mark.parametrize("factory", [smx.smoothly_mixing_regression, smx.compound_markov_mixture])
def test_posterior_is_invariant_to_units(factory):
    def sample_log_likelihoods(scale_factor):
        fit = sample_fit(
            factory("y ~ x", DATA.assign(y=(DATA.y + 5) * scale_factor, x=DATA.x / scale_factor)),
            400,
        )
        return fit.idata["log_likelihood"]["y"].values[..., :5] + np.log(scale_factor)

    assert (
        compute_max_abs_z(
            compute_two_sample_z(sample_log_likelihoods(1e8), sample_log_likelihoods(1e-8))
        )
        < MAX_Z_SCORE
    )


@pytest.mark.parametrize("factory", [smx.normal_mixture, smx.smoothly_mixing_regression])
def test_one_component_matches_least_squares(factory):
    slope = sample_fit(factory("y ~ x", DATA, components=1)).summary().loc["mu", 0, "x"]
    least_squares = stats.linregress(DATA.x, DATA.y)
    assert slope["mean"] == pytest.approx(least_squares.slope, abs=0.15 * least_squares.stderr)
    assert slope["sd"] == pytest.approx(least_squares.stderr, rel=0.12)
