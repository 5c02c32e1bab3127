"""One-component fits match the maximum-likelihood estimates of statsmodels, in data units."""

from types import SimpleNamespace

import numpy as np
import pytest
import statsmodels.api as sm
from statsmodels.discrete import count_model, truncated_model
from statsmodels.miscmodels.tmodel import TLinearModel
from statsmodels.othermod.betareg import BetaModel
from statsmodels.tools.numdiff import approx_hess

import pymc_smoothmix as smx
from tests import reference
from tests.cases import add_observation_columns, make_small_frame, mark_slow_except, sample_fit

LINKS = sm.families.links
OPTIMIZER_OPTIONS = {"disp": 0, "maxiter": 500}


def extract_estimates(result, *log_signs):
    """Return the estimates and standard errors, with shape (2, parameter).

    The last len(`log_signs`) parameters are transformed to sign·log(value), our link scale.
    """
    estimate, standard_error = np.array(result.params), np.array(result.bse)
    for index, sign in enumerate(log_signs, -len(log_signs)):
        estimate[index], standard_error[index] = (
            sign * np.log(estimate[index]),
            standard_error[index] / estimate[index],
        )
    return np.array([estimate, standard_error])


def fit_normal(y, x):
    result = sm.OLS(y, x).fit()
    return np.column_stack(
        [extract_estimates(result), [np.log(result.scale) / 2, (2 * len(y)) ** -0.5]]
    )


def fit_student_t(y, x):
    result = TLinearModel(y, x).fit(method="bfgs", **OPTIMIZER_OPTIONS)
    return extract_estimates(result, 1, 1)[:, [0, 1, 2, 4, 3]]


def fit_zero_inflated(model, y, x, *log_signs):
    """Fit a zero-inflated model, and return its estimates in our parameterization.

    The first statsmodels parameter is the log odds of a structural zero. Our last parameter is its
    negative.
    """
    result = model(y.to_numpy(), x).fit(method="bfgs", **OPTIMIZER_OPTIONS)
    # The standard errors that statsmodels reports for the Poisson disagree with its own Hessian.
    standard_errors = np.sqrt(
        np.diag(np.linalg.inv(-approx_hess(result.params, result.model.loglike)))
    )
    values = extract_estimates(
        SimpleNamespace(params=result.params, bse=standard_errors), *log_signs
    )
    return np.column_stack([values[:, 1:], values[:, 0] * [-1, 1]])


def fit_glm(y, x, family, **options):
    return extract_estimates(sm.GLM(y, x, family, **options).fit())


def fit_hurdle(fit_positive_part, data, x):
    return np.column_stack(
        [
            fit_positive_part(data.y[data.y > 0], x[data.y > 0]),
            fit_glm(data.y > 0, x[:, :1], sm.families.Binomial()),
        ]
    )


# Case name -> (factory options, function of (data, design matrix) that returns the estimates).
REFERENCE_FITS = {
    "gaussian": ({}, lambda data, x: fit_normal(data.y, x)),
    "poisson": (
        {},
        lambda data, x: extract_estimates(sm.Poisson(data.y, x).fit(**OPTIMIZER_OPTIONS)),
    ),
    "negative_binomial": (
        {},
        lambda data, x: extract_estimates(
            sm.NegativeBinomial(data.y, x).fit(**OPTIMIZER_OPTIONS), -1
        ),
    ),
    "generalized_poisson": (
        {},
        lambda data, x: extract_estimates(
            sm.GeneralizedPoisson(data.y, x, p=2).fit(**OPTIMIZER_OPTIONS), 1
        ),
    ),
    "beta": ({}, lambda data, x: extract_estimates(BetaModel(data.y, x).fit(**OPTIMIZER_OPTIONS))),
    "student_t": ({}, lambda data, x: fit_student_t(data.y.values, x)),
    "lognormal": ({}, lambda data, x: fit_normal(np.log(data.y), x)),
    "gamma": ({}, lambda data, x: fit_glm(data.y, x, sm.families.Gamma(LINKS.Log()))),
    "bernoulli": (
        {},
        lambda data, x: extract_estimates(sm.Logit(data.y, x).fit(**OPTIMIZER_OPTIONS)),
    ),
    "bernoulli probit": (
        {"links": "probit"},
        lambda data, x: extract_estimates(sm.Probit(data.y, x).fit(**OPTIMIZER_OPTIONS)),
    ),
    "bernoulli cloglog": (
        {"links": "cloglog"},
        lambda data, x: fit_glm(data.y, x, sm.families.Binomial(LINKS.CLogLog())),
    ),
    "binomial": (
        {"trials": "n"},
        lambda data, x: fit_glm(np.c_[data.y, data.n - data.y], x, sm.families.Binomial()),
    ),
    "zero_inflated_poisson": (
        {},
        lambda data, x: fit_zero_inflated(count_model.ZeroInflatedPoisson, data.y, x),
    ),
    "zero_inflated_negative_binomial": (
        {},
        lambda data, x: fit_zero_inflated(count_model.ZeroInflatedNegativeBinomialP, data.y, x, -1),
    ),
    "hurdle_lognormal": (
        {},
        lambda data, x: fit_hurdle(lambda y, x: fit_normal(np.log(y), x), data, x),
    ),
    "hurdle_gamma": (
        {},
        lambda data, x: fit_glm(data.y[data.y > 0], x[data.y > 0], sm.families.Gamma(LINKS.Log())),
    ),
    "poisson exposure weights": (
        {"exposure": "t", "weights": "f"},
        lambda data, x: fit_glm(
            data.y, x, sm.families.Poisson(), exposure=data.t, freq_weights=data.f
        ),
    ),
    "poisson truncated": (
        {"truncated": (1, None)},
        lambda data, x: extract_estimates(
            truncated_model.TruncatedLFPoisson(data.y, x).fit(**OPTIMIZER_OPTIONS)
        ),
    ),
}


@pytest.mark.parametrize(
    "name",
    mark_slow_except(REFERENCE_FITS, *list(REFERENCE_FITS)[:5], "poisson exposure weights"),
)
def test_posterior_matches_maximum_likelihood_estimates_and_standard_errors(name):
    (options, fit_reference), family = REFERENCE_FITS[name], name.split()[0]
    frame = add_observation_columns(
        make_small_frame(family, 20_000 if "inflated" in name else 5000)
    )
    if family == "student_t":
        frame["y"] = reference.draw_response(family, np.random.default_rng(0), frame.x, 0.7, 1.5)
    frame = frame[frame.y > 0] if "truncated" in options else frame
    model = smx.smooth_mixture("y ~ x + w", frame, family=family, select=False, **options)
    estimate, standard_error = fit_reference(frame, sm.add_constant(frame[["x", "w"]]).to_numpy())
    summary = sample_fit(model, 2000).summary()[: len(estimate)]
    # The prior carries the information of one row in 5,000. With 4,000 draws, the Monte Carlo
    # error is 0.02 sd for the mean and 1.5% for the sd.
    assert (abs(summary["mean"] - estimate) < 0.12 * standard_error).all()
    np.testing.assert_allclose(summary["sd"], standard_error, rtol=0.07)
