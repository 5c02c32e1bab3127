"""The published and default priors of a smooth mixture, and overrides of their settings."""

import itertools

import numpy as np
import pytest

import pymc_smoothmix as smx
from tests.cases import get_spec, make_small_frame


def build_fixed_effects(*arguments, **options):
    spec = get_spec(smx.smooth_mixture(*arguments, **options))
    return {predictor.name: predictor.fixed_effects for predictor in spec.predictors}


def test_published_priors_match_closed_form_on_doctor_visits():
    visits = smx.datasets.doctor_visits()
    options = {
        "family": "generalized_poisson",
        "components": 2,
        "formulas": {"phi": "~ badh + loginc"},
    }
    effects = build_fixed_effects("numvisit ~ badh + loginc", visits, priors="published", **options)

    mean, variance = visits.numvisit.mean(), visits.numvisit.var(ddof=0)
    medians = {}
    for name, estimate, sd in [("mu", mean, 10), ("phi", (np.sqrt(variance / mean) - 1) / mean, 1)]:
        log_variance = np.log((sd / estimate) ** 2 + 1)
        medians[name] = estimate / np.exp(log_variance / 2)
        assert effects[name].prior.intercept_mean == pytest.approx(np.log(medians[name]))
        assert effects[name].prior.intercept_sd == pytest.approx(np.sqrt(log_variance))
    mu, phi = medians.values()
    correlation = visits[["badh", "loginc"]].corr()
    np.testing.assert_allclose(
        effects["mu"].prior.precision, correlation * mu / (1 + mu * phi) ** 2
    )
    phi_information = 2 * (mu * phi) ** 2 / ((1 + mu * phi) ** 2 * (1 + 2 * phi))
    np.testing.assert_allclose(effects["phi"].prior.precision, correlation * phi_information)
    np.testing.assert_allclose(effects["gate"].prior.precision, np.eye(2) / 100)


def test_override_changes_only_the_given_settings():
    frame = make_small_frame("gaussian", 50)
    default = build_fixed_effects("y ~ x + w", frame)
    overridden = build_fixed_effects(
        "y ~ x + w", frame, priors={"mu": {"shrinkage": 5, "inclusion": 0.1}}
    )
    np.testing.assert_allclose(
        default["mu"].prior.precision, frame[["x", "w"]].corr() / frame.y.var(ddof=0)
    )
    np.testing.assert_allclose(overridden["mu"].prior.precision, 10 * default["mu"].prior.precision)
    assert overridden["mu"].prior.inclusion == 0.1
    assert overridden["mu"].prior.intercept_sd == default["mu"].prior.intercept_sd
    assert overridden["sigma"].prior.inclusion == 0.5


@pytest.mark.parametrize("name", ["mu", "gate"])
@pytest.mark.parametrize("priors", ["default", "published"])
def test_only_the_default_prior_is_exchangeable_across_components(name, priors):
    effects = build_fixed_effects(
        "y ~ x", make_small_frame("gaussian", 50), components=4, sharing="reference", priors=priors
    )
    sets = effects[name].coefficient_sets
    sharing_matrix = sets.sharing_matrix[:, sets.slope_sets]
    variances = [np.sum((a - b) ** 2) for a, b in itertools.combinations(sharing_matrix, 2)]
    assert np.allclose(variances, variances[0]) == (priors == "default")
    if name == "gate":
        assert variances[0] == pytest.approx(1)
