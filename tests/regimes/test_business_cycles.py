"""Hamilton's and Filardo's models, against maximum likelihood in statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import logit

import pymc_smoothmix as smx
from tests.cases import get_spec
from tests.geweke_cases import make_fit_from_points
from tests.real_cases import REAL_CASES

# The published estimates, in the order of statsmodels.
ESTIMATES = {
    "Hamilton, GNP": [0.755, 0.096, -0.358, 1.164, 0.591, 0.014, -0.058, -0.247, -0.213],
    "Filardo, production": [1.65, -4.36, -0.99, -1.77, -0.87, 0.52, 0.48, 0.19, 0.08, 0.11, 0.12],
}
_SIGNS = np.array([-1, 1])  # statsmodels has the log odds of a move to state 0.


def build_statsmodels_model(case):
    data = REAL_CASES[case].load_data()
    covariates = sm.add_constant(data[["leading"]].values) if "leading" in data else None
    return sm.tsa.MarkovAutoregression(
        data.growth.values, 2, 4, switching_ar=False, exog_tvtp=covariates
    )


@pytest.mark.parametrize("case", ESTIMATES)
def test_likelihood_and_smoother_match_statsmodels_at_published_estimates(case):
    model, values = REAL_CASES[case].build_model(), np.array(ESTIMATES[case])
    logits = values[:-7].reshape(-1, 2) if len(values) > 9 else logit(values[None, :2])
    changes = get_spec(model).predictors[-1].from_data_units((logits * _SIGNS).T)
    point = {"mu_intercept": values[-7:-5], "sigma_intercept": np.log(values[-5:-4]) / 2}
    point |= {"ar_slab": values[None, -4:]}
    point |= {"transition_intercept": changes[:, 0], "transition_slab": changes[:, 1:]}
    fit = make_fit_from_points(model, point)
    mle_result = build_statsmodels_model(case).smooth(values)
    # With covariates, the two programs differ in the transitions before the first scored row.
    start = 0 if len(values) == 9 else 50
    np.testing.assert_allclose(
        fit.predict().logpdf()[start:], mle_result.llf_obs[start:], atol=1e-8
    )
    expected = mle_result.smoothed_marginal_probabilities[start:]
    np.testing.assert_allclose(fit.states().values[start:], expected, atol=1e-8)


def compare_posterior(case):
    """Return the estimates' posterior quantiles, and the mean difference of the smoothers."""
    fit = smx.fit(REAL_CASES[case].build_model(), random_seed=1, progressbar=False)
    mle_result = build_statsmodels_model(case).fit(ESTIMATES[case])
    arrays = {name: x.values.reshape(-1, *x.shape[2:]) for name, x in fit.coefficients.items()}
    if "transition_matrix" in arrays:
        transitions = arrays["transition_matrix"][..., 0]
    else:
        transitions = (arrays["transition_coefficients"].mT * _SIGNS).reshape(-1, 4)
    means, variance = (
        arrays["mu_coefficients"][..., 0],
        np.exp(2 * arrays["sigma_coefficients"][:, 0]),
    )
    draws = np.hstack([transitions, means, variance, arrays["ar_coefficients"][:, 0]])
    distance = np.abs(fit.states().values - mle_result.smoothed_marginal_probabilities).mean()
    levels = (draws < mle_result.params).mean(axis=0)
    print(
        ((draws.mean(axis=0) - mle_result.params) / mle_result.bse).round(2),
        levels.round(2),
        f"{distance:.3f}",
    )
    return levels, distance


@pytest.mark.slow
def test_filardo_posterior_covers_estimates_and_matches_smoothed_probabilities():
    levels, distance = compare_posterior("Filardo, production")
    assert (abs(levels - 0.5) < 0.475).all()
    assert distance < 0.05


@pytest.mark.slow
def test_hamilton_posterior_covers_estimates():
    """Its means differ, since a linear autoregression has nearly the same likelihood."""
    levels, _ = compare_posterior("Hamilton, GNP")
    assert (abs(levels - 0.5) < 0.475).all()
