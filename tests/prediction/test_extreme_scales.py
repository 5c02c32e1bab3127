"""Probabilities stay valid where a component's scale underflows to 0 or overflows."""

import numpy as np
import pytest
from scipy import stats

import pymc_smoothmix as smx
from tests.cases import mark_slow_except
from tests.fixed_draws import build_point
from tests.geweke_cases import make_fit_from_points

DATA = {"x": np.linspace(-1, 1, 40), "y": 0.5 + 0.4 * np.sin(np.arange(40))}
ROWS = {"x": [-1.0, 1.0]}
DISPERSIONS = {
    **dict.fromkeys(["gaussian", "student_t", "split_t", "lognormal"], "sigma"),
    **dict.fromkeys(["gamma", "weibull", "pareto"], "alpha"),
    "inverse_gaussian": "lam",
    "beta": "kappa",
}


def predict_extreme_rows(family="gaussian", draw_count=1, **options):
    """Return two rows at which one of two equally weighted components has log dispersion ∓800."""
    name = DISPERSIONS[family]
    options |= {"components": 2, "gate": "~ 1", "sharing": "separate", "select": False}
    model = smx.smooth_mixture("y ~ 1", DATA, family=family, formulas={name: "~ x"}, **options)
    point = build_point(model, **{name: [[0, 0], [0, 800]]})
    return make_fit_from_points(model, *[point] * draw_count).predict(ROWS)


@pytest.mark.parametrize("draw_count", [1, 20], ids=["array path", "mixture kernel"])
def test_gaussian_cdf_has_its_limit_at_zero_and_infinite_scale(draw_count):
    predictive, y = predict_extreme_rows(draw_count=draw_count), np.array([-1.0, 0.0, 1.0, 8.0])
    limits = np.array([np.heaviside(y, 0.5), np.full(len(y), 0.5)])
    np.testing.assert_allclose(predictive.cdf([y]), (stats.norm.cdf(y) + limits) / 2)
    np.testing.assert_allclose(predictive.exceedance([y]), (stats.norm.sf(y) + (1 - limits)) / 2)
    assert predictive.quantile(0.9).iloc[0] == pytest.approx(stats.norm.ppf(0.8))


@pytest.mark.parametrize(
    "options", [{"censored": (None, 2)}, {"truncated": (-2, 2)}, {"links": {"sigma": "softplus"}}]
)
def test_gaussian_cdf_is_a_probability_under_bounds_and_other_links(options):
    cdf = predict_extreme_rows(**options).cdf([[-1, 0, 1]]).to_numpy()
    assert ((cdf > 0) & (cdf < 1)).all()


@pytest.mark.parametrize("family", mark_slow_except(DISPERSIONS, "lognormal"))
def test_cdf_is_non_decreasing_in_every_continuous_family(family):
    cdf = predict_extreme_rows(family).cdf([[0.1, 0.5, 0.9, 1.0]]).to_numpy()
    assert (np.diff(cdf, prepend=0, append=1) >= 0).all()
