"""Slopes against analytic derivatives, effects on the latent response, and subgroups."""

import numpy as np
import pandas as pd
import pytest
from scipy import interpolate, special, stats

import pymc_smoothmix as smx
from tests import known_mixture
from tests.fixed_draws import build_fit

ROW_COUNT = 60
LOG_SPACED_X = np.geomspace(1, 1e10, ROW_COUNT)
LINEAR_X = np.linspace(0, 5.9, ROW_COUNT)
NEAR_ZERO_X = np.append(0, np.geomspace(1e-14, 1e3, ROW_COUNT - 1))


def build_frame(x):
    rng = np.random.default_rng(0)
    y, z = rng.normal(size=(2, ROW_COUNT))
    return pd.DataFrame({"x": x, "z": z, "g": np.resize(["a", "b"], ROW_COUNT), "y": y})


def build_regression(terms, frame, slopes):
    model = smx.smooth_mixture(f"y ~ {terms}", frame, select=False)
    return build_fit(model, mu=[0.0, *slopes])


def compute_row_slopes(fit, *arguments, **options):
    table = fit.effects("x", *arguments, average=False, **options)
    return table["mean"].xs("total", level="part").to_numpy()


@pytest.mark.parametrize(
    ("terms", "x", "slopes", "derivative"),
    [
        ("log(x)", LOG_SPACED_X, [2], lambda x, data: 2 / x),
        ("log(x)", 1 / LOG_SPACED_X, [2], lambda x, data: 2 / x),
        ("x", 1e9 + LINEAR_X, [2], lambda x, data: 2 + 0 * x),
        ("np.sqrt(x)", LOG_SPACED_X, [2], lambda x, data: x**-0.5),
        ("log(1 + x)", NEAR_ZERO_X, [2], lambda x, data: 2 / (1 + x)),
        ("scale(log(x))", LOG_SPACED_X, [1], lambda x, data: 1 / (x * np.log(x).std(ddof=1))),
        ("I(x * np.sqrt(x))", LINEAR_X, [2], lambda x, data: 3 * x**0.5),
        ("I(z / x)", LOG_SPACED_X, [2], lambda x, data: -2 * data.z / x**2),
        ("I(np.maximum(x - 3, 0) ** 2)", np.arange(60.0), [1], lambda x, data: 2 * (x - 3).clip(0)),
        ("np.hypot(x, z)", LINEAR_X, [1], lambda x, data: x / np.hypot(x, data.z)),
        ("np.sin(2 * np.pi * x)", LINEAR_X, [1], lambda x, data: 2 * np.pi * np.cos(2 * np.pi * x)),
        ("poly(x, 2, raw=True)", LINEAR_X, [1, 3], lambda x, data: 1 + 6 * x),
        ("log(x) * g", LOG_SPACED_X, [2, 1, 3], lambda x, data: (2 + 3 * (data.g == "b")) / x),
        ("x:log(x):z", 1 + LINEAR_X, [2], lambda x, data: 2 * data.z * (np.log(x) + 1)),
        ("tps(x, knots=[0.0])", LINEAR_X - 3, [0, 1], lambda x, data: compute_tps_slope(x)),
    ],
)
def test_slope_equals_analytic_derivative(terms, x, slopes, derivative):
    frame = build_frame(x)
    expected = np.asarray(derivative(x, frame))
    actual = compute_row_slopes(build_regression(terms, frame, slopes))
    np.testing.assert_allclose(actual[expected != 0], expected[expected != 0], rtol=1e-7)
    np.testing.assert_allclose(actual[expected == 0], 0, atol=1e-9)


def compute_tps_slope(x):
    scaled_x = x / x.std()
    return (special.xlogy(scaled_x, scaled_x**2) + scaled_x) / x.std()


@pytest.mark.parametrize("x", [LINEAR_X, LOG_SPACED_X], ids=["uniform", "ten_decades"])
def test_spline_slope_equals_scipy_derivative(x):
    frame, coefficients = build_frame(x), [1, 3, 4, 8, 9, 12]
    knots = np.pad(np.quantile(x, np.linspace(0, 1, 5)), 3, mode="edge")
    expected = interpolate.BSpline(knots, [0, *coefficients], 3)(x, 1)
    fit = build_regression("bs(x, df=6)", frame, coefficients)
    np.testing.assert_allclose(compute_row_slopes(fit), expected, rtol=1e-6)
    np.testing.assert_allclose(compute_row_slopes(fit, frame[7:8]), expected[7], rtol=1e-6)


@pytest.mark.parametrize(
    ("term", "value"),
    [
        ("np.sqrt(x)", 0),
        ("abs(x - 3)", 3),
        ("np.clip(x, 0, 7)", 7),
        ("bs(x, knots=[4], degree=1)", 4),
    ],
)
def test_slope_raises_where_no_derivative_exists(term, value):
    frame = build_frame(np.arange(60.0))
    fit = build_regression(term, frame, [1, 5] if term.startswith("bs") else [1])
    with pytest.raises(
        ValueError, match=rf"no finite derivative at x = {value}\.0, in row {value}\b"
    ):
        fit.effects("x")
    assert np.isfinite(compute_row_slopes(fit, frame[frame.x != value])).all()


@pytest.mark.parametrize("observation_arguments", [{"exposure": "x"}, {"offset": "log(x)"}])
def test_slope_includes_offset_and_exposure(observation_arguments):
    frame = build_frame(LOG_SPACED_X).assign(y=np.arange(ROW_COUNT))
    model = smx.smooth_mixture(
        "y ~ log(x)", frame, family="poisson", select=False, **observation_arguments
    )
    actual = compute_row_slopes(build_fit(model, mu=[0.0, -0.5]))
    np.testing.assert_allclose(actual, 0.5 * LOG_SPACED_X**-0.5, rtol=1e-8)


def test_quantile_and_exceedance_slopes_with_small_sigma():
    model = smx.smooth_mixture(
        "y ~ x", build_frame(LINEAR_X), formulas={"sigma": "~ x"}, select=False
    )
    fit, x = build_fit(model, mu=[0.0, 100.0], sigma=[-7.0, 0.5]), 2.0
    sigma, rows = np.exp(-7 + 0.5 * x), {"x": [x]}
    assert compute_row_slopes(fit, rows, quantile=0.9) == pytest.approx(
        100 + 0.5 * sigma * stats.norm.ppf(0.9), rel=1e-6
    )
    assert compute_row_slopes(fit, rows, exceeds=200 + sigma) == pytest.approx(
        stats.norm.pdf(1) * (100 / sigma + 0.5), rel=1e-6
    )


@pytest.mark.parametrize("bound", ["np.where(event, np.inf, y)", "limit", "finite_limit"])
def test_effect_on_survival_time_defaults_to_latent(bound):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": np.resize([0, 1], 40), "y": rng.exponential(9, 40)})
    frame["event"] = rng.random(40) < 0.6
    frame["limit"] = frame.y.mask(frame.event, np.inf)
    frame["finite_limit"] = frame.y.mask(frame.event, 1e6)
    model = smx.smooth_mixture(
        "y ~ x", frame, family="weibull", censored=(None, bound), select=False
    )
    fit = build_fit(model, mu=[np.log(9), np.log(2)])
    assert fit.effects("x")["mean"].item() == pytest.approx(9)
    assert fit.effects("x", {"x": [0]})["mean"].item() == pytest.approx(9)
    limit = frame.limit.to_numpy()
    recorded = -18 * np.expm1(-limit / 18) + 9 * np.expm1(-limit / 9)
    assert fit.effects("x", latent=False)["mean"].item() == pytest.approx(recorded.mean())


def test_effect_with_fixed_bound_defaults_to_recorded():
    frame = build_frame(LINEAR_X - 2.95)
    frame["y"] = frame.y.clip(0)
    model = smx.smooth_mixture("y ~ x", frame, censored=(0, None), select=False)
    fit, x = build_fit(model, mu=[0.0, 2.0]), frame.x
    np.testing.assert_allclose(compute_row_slopes(fit), 2 * stats.norm.cdf(2 * x), atol=1e-7)
    np.testing.assert_allclose(compute_row_slopes(fit, quantile=0.5), 2 * (x > 0), atol=1e-7)
    np.testing.assert_allclose(compute_row_slopes(fit, latent=True), 2)


def test_by_accepts_column_outside_formula():
    frame = build_frame(LOG_SPACED_X).set_axis([7] * ROW_COUNT).assign(note=[lambda: 0] * ROW_COUNT)
    frame["y"] = frame.y.where(np.arange(ROW_COUNT) != 2)
    model = smx.smooth_mixture("y ~ log(x)", frame, select=False, missing="drop")
    fit, complete_rows = build_fit(model, mu=[0.0, 1.0]), frame.dropna()
    expected = (1 / complete_rows.x).groupby(complete_rows.g.to_numpy()).mean()
    np.testing.assert_allclose(fit.effects("x", by="g")["mean"], expected)
    assert "note" not in fit.spec.data.unused_columns
    with pytest.raises(ValueError, match=r"\['region'\].*`by` as `data`"):
        fit.effects("x", by="region")


def test_gate_and_expert_slopes_are_exact():
    x = np.array([-1.0, 0.5, 2.0])
    weight, mean, _ = known_mixture.get_true_parameters(x)
    fit = build_fit(
        known_mixture.build_model(build_frame(LINEAR_X)),
        mu=[[-2, 1, 0], [3, 2, 1]],
        gate=[[0, 0.5]],
    )
    table = fit.effects("x", {"x": x, "g": "a"}, average=False)["mean"].unstack()
    np.testing.assert_allclose(table["experts"], [1, 2] @ weight, rtol=1e-9)
    np.testing.assert_allclose(table["gate"], 0.5 * weight.prod(0) * np.diff(mean, axis=0)[0], 1e-9)
