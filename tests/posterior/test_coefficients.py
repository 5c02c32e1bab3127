"""The reported coefficients describe the distribution that the model predicts."""

import numpy as np
import pytest

import pymc_smoothmix as smx
from tests.cases import get_spec, sample_fit
from tests.fixed_draws import build_fit


def test_constant_sigma_is_reported_within_its_bound():
    model = smx.smooth_mixture("y ~ 1", {"y": np.arange(60) % 6}, components=2)
    idata = sample_fit(model, 1, chains=1, tune=0).draws.raw_idata
    idata.posterior["sigma_intercept"].values[:] = np.log([0.01, 2])
    fit = smx.Fit(model, idata)
    predicted = [np.sqrt(fit.predict(component=k).variance()[0]) for k in range(2)]
    assert sorted(predicted) == pytest.approx([0.75, 2])
    np.testing.assert_allclose(np.exp(fit.summary().loc["sigma", "mean"]), predicted)


def test_constant_sigma_is_bounded_in_a_list_of_families():
    families = ["gaussian", "student_t"]
    model = smx.smooth_mixture("y ~ 1", {"y": np.arange(60) % 6}, family=families, select=False)
    for sigma in ([0.01, 2], [2, 0.01]):
        summary = build_fit(model, sigma=np.log(sigma)[:, None], nu=2).summary()["mean"]
        np.testing.assert_allclose(np.exp(summary["sigma"]), np.maximum(sigma, 0.75))
        assert summary["nu"].item() == 2


def test_each_family_in_a_list_bounds_its_own_dispersion():
    """The lognormal's sigma has a lower bound and the gamma's alpha an upper one."""
    families, data = ["lognormal", "gamma"], {"y": 1 + np.arange(60) % 6}
    model = smx.smooth_mixture("y ~ 1", data, family=families, select=False)
    fit = build_fit(model, mu=np.log(5), sigma=-8, alpha=16)
    sigma, alpha = (np.exp(fit.summary().loc[name, "mean"].item()) for name in ("sigma", "alpha"))
    lognormal, gamma = (fit.predict(component=k) for k in range(2))
    assert sigma**2 == pytest.approx(np.log1p(lognormal.variance() / lognormal.mean() ** 2)[0])
    assert alpha == pytest.approx((gamma.mean() ** 2 / gamma.variance())[0])


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ 1", {"formulas": {"sigma": "~ x"}}),
        ("y ~ x", {"family": "lognormal"}),
        ("y ~ 1", {"family": "lognormal", "offset": "x"}),
    ],
)
def test_sigma_is_reported_before_a_bound_that_differs_between_rows(formula, options):
    data = {"y": 1 + np.arange(60) % 6, "x": np.cos(np.arange(60)) / 10}
    model = smx.smooth_mixture(formula, data, components=2, select=False, **options)
    assert get_spec(model).components.dispersion_bound
    summary = build_fit(model, sigma=-8).summary()
    np.testing.assert_allclose(summary.loc["sigma", "mean"], -8)
