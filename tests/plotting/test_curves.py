"""Component lines, conditional means, quantiles and smooths match known functions."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb
from scipy import stats

import pymc_smoothmix as smx
from pymc_smoothmix.plotting import components
from tests import known_mixture
from tests.cases import make_small_frame, sample_fit


def compute_true_mean(x, b):
    weight, mean, _ = known_mixture.get_true_parameters(x, b)
    return (weight * mean).sum(axis=0)


def test_component_lines_and_point_colors_match_true_model():
    ax = known_mixture.get_fit_at_true_values().plot.components("x", at={"g": "b"})
    means = known_mixture.get_true_parameters(ax.lines[0].get_xdata(), 1)[1]
    np.testing.assert_allclose([line.get_ydata() for line in ax.lines], means)
    points = ax.collections[-1]
    x, y = np.array(points.get_offsets()).T
    is_b = known_mixture.simulate_data().set_index("x").g[x].to_numpy() == "b"
    weight, mean, sd = known_mixture.get_true_parameters(x, is_b)
    allocations = (weight * stats.norm.pdf(y, mean, sd)).argmax(axis=0)
    colors = np.array([to_rgb(line.get_color()) for line in ax.lines])
    np.testing.assert_allclose(points.get_facecolors()[:, :3], colors[allocations])


def test_component_line_is_hidden_where_its_weight_is_low(monkeypatch):
    monkeypatch.setattr(components, "_MIN_RELATIVE_WEIGHT", 0.5)
    x, mean = known_mixture.get_fit_at_true_values().plot.components("x").lines[1].get_data()
    weight = known_mixture.get_true_parameters(x)[0][1]
    assert np.isnan(mean).any()
    np.testing.assert_array_equal(np.isnan(mean), weight < weight.max() / 2)


def test_components_of_dirichlet_process_raise():
    fit = sample_fit(smx.two_part("y ~ x", make_small_frame("hurdle_lognormal", 60)), 10)
    with pytest.raises(ValueError, match=r"without labels\. Use `fit\.plot\.mean"):
        fit.plot.components("x")


def test_mean_and_quantile_match_true_model_at_each_level():
    plot = known_mixture.get_fit_at_true_values().plot
    means, quantiles = plot.mean("x", "g").lines, plot.quantile("x", 0.9, "g").lines
    for b in 0, 1:
        x, mean = means[b].get_data()
        np.testing.assert_allclose(mean, compute_true_mean(x, b))
        x, quantile = quantiles[b].get_data()
        parameters = known_mixture.get_true_parameters(x, b)
        np.testing.assert_allclose(known_mixture.compute_true_cdf(quantile, *parameters), 0.9)
    (line,) = plot.mean("g", "x", values=[1.0]).lines
    np.testing.assert_allclose(line.get_ydata(), compute_true_mean([1, 1], np.arange(2)))


def test_band_is_the_credible_interval_of_the_mean():
    fit = known_mixture.get_sampled_fit()
    ax = fit.plot.mean("x", at={"g": "a"}, ci_prob=0.5)
    band = pd.DataFrame(ax.collections[0].get_paths()[0].vertices).groupby(0)[1].agg(["min", "max"])
    expected = fit.predict_long_run({"x": band.index, "g": ["a"] * len(band)}).mean_interval(0.5)
    np.testing.assert_allclose(band, expected.iloc[:, 1:])


def test_contours_of_surface_lie_at_their_level():
    fit = sample_fit(
        smx.smooth_mixture("y ~ x + w", make_small_frame("gaussian", 80), select=False), 10
    )
    contours = fit.plot.mean("x", "w", surface=True).collections[0]
    assert any(len(path) for path in contours.get_paths())
    for path, lower, upper in zip(
        contours.get_paths(), contours.levels, contours.levels[1:], strict=False
    ):
        if len(path):
            means = fit.predict(pd.DataFrame(path.vertices, columns=["x", "w"])).mean()
            assert means.between(lower - 1e-8, upper + 1e-8).all()


def test_covariates_coded_as_levels_or_dates_keep_their_values():
    dates = pd.date_range("2000", periods=60, freq="MS")
    frame = make_small_frame("gaussian", 60).assign(dose=np.resize([1, 2, 8], 60), date=dates)
    fit = sample_fit(smx.smooth_mixture("y ~ C(dose) + I(date.dt.year)", frame), 10)
    assert [text.get_text() for text in fit.plot.mean("dose").get_xticklabels()] == ["1", "2", "8"]
    np.testing.assert_array_equal(fit.plot.fan("dose").lines[0].get_xdata(), [1, 2, 8])
    np.testing.assert_array_equal(fit.plot.mean("date").lines[0].get_xdata(), dates)


def test_smooth_is_the_centered_linear_predictor_at_each_level():
    frame = make_small_frame("gaussian", 150)
    frame["y"] += 4 * np.sin(frame.x) * (frame.g == "b")
    fit = sample_fit(smx.smooth_mixture("y ~ s(x, by=g) + w", frame, select=False), 20)
    center = fit.predict(frame.assign(w=0.0)).mean().mean()
    for term in None, "x", "s(x)", "s(x, by=g)":
        for level, line in zip("abc", fit.plot.smooth(term).lines[:3], strict=True):
            x, effect = line.get_data()
            expected = fit.predict(pd.DataFrame({"x": x, "g": level, "w": 0.0})).mean() - center
            np.testing.assert_allclose(effect, expected, atol=1e-8)
    with pytest.raises(ValueError, match="one of the smooths"):
        fit.plot.smooth("w")


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("mean", {"x": "x", "z": "x"}, "different covariates"),
        ("mean", {"x": "x", "surface": True}, "second covariate"),
        ("mean", {"x": "x", "z": "g", "surface": True}, "categorical"),
        ("quantile", {"x": "x", "q": [0.1, 0.9], "z": "g"}, "one level"),
        ("smooth", {}, "no smooth"),
    ],
)
def test_invalid_arguments_raise(method, arguments, message):
    with pytest.raises(ValueError, match=message):
        getattr(known_mixture.get_fit_at_true_values().plot, method)(**arguments)
