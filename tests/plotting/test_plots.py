"""The plotted data match the corresponding tables, and user-supplied names render as plain text."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.path import Path
from scipy import special, stats

import pymc_smoothmix as smx
from pymc_smoothmix.plotting.bands import match_intervals
from tests import known_mixture
from tests.cases import make_small_frame, sample_fit


def test_fan_gate_and_densities_match_true_model():
    plot = known_mixture.get_fit_at_true_values().plot
    x, median = plot.fan("x", at={"g": "b"}).lines[0].get_data()
    np.testing.assert_allclose(
        known_mixture.compute_true_cdf(median, *known_mixture.get_true_parameters(x, 1)), 0.5
    )
    x, weight = plot.gate("x").lines[1].get_data()
    np.testing.assert_allclose(weight, special.expit(x / 2))
    y, density = plot.densities("x", [0.0], at={"g": "a"}).lines[0].get_data()
    assert np.trapezoid(density[y < 0], y[y < 0]) == pytest.approx(0.5, abs=0.005)


def test_regions_cover_both_modes_and_interpolate_between_grid_points():
    (patch,) = known_mixture.get_fit_at_true_values().plot.regions("x", probs=[0.8]).patches
    polygons = [Path(vertices) for vertices in patch.get_path().to_polygons()]
    y = np.linspace(-8, 10, 9001)
    for x in np.linspace(-1, 1, 5):
        points = np.column_stack([np.full_like(y, x), y])
        is_inside = np.any([polygon.contains_points(points) for polygon in polygons], axis=0)
        weight, mean, sd = np.array(known_mixture.get_true_parameters(x))[..., None]
        density = (weight * stats.norm.pdf(y, mean, sd)).sum(axis=0)
        assert np.trapezoid(density * is_inside, y) == pytest.approx(0.8, abs=0.01)
        assert density[is_inside].min() > 0.95 * density[~is_inside].max()


def test_split_interval_joins_both_parts_and_new_interval_tapers():
    pairs = match_intervals(np.array([[0, 4]]), np.array([[0, 1], [3, 4], [8, 10]]))
    np.testing.assert_array_equal(
        list(pairs), [[[0, 4], [0, 1]], [[0, 4], [3, 4]], [[9, 9], [8, 10]]]
    )


def test_densities_of_skewed_amount_are_those_of_its_log():
    frame = make_small_frame("hurdle_lognormal", 200)
    fit = sample_fit(smx.smooth_mixture("y ~ x", frame, family="hurdle_lognormal"), 20)
    ax = fit.plot.densities("x", [3.0])
    y, density = ax.lines[0].get_data()
    assert ax.get_xscale() == "log"
    expected = fit.predict({"x": [3.0]}).exceedance(0).item() * (0.995 - 0.002)
    assert np.trapezoid(density, np.log(y)) == pytest.approx(expected, abs=1e-3)
    assert fit.plot.densities("x", log=False).get_xscale() == "linear"


def test_prior_plot_shows_simulated_and_observed_cdfs():
    priors = {"mu": {"mean": 1, "sd": 1e-3}, "sigma": {"mean": 2, "sd": 1e-3}}
    model = smx.smooth_mixture("y ~ 1", {"y": np.linspace(0, 4, 4001)}, priors=priors)
    *simulated, (y, observed) = (
        line.get_data() for line in smx.plot_prior(model, 2, random_seed=1).lines
    )
    np.testing.assert_allclose(observed, np.clip(y / 4, 0, 1), atol=1e-3)
    np.testing.assert_allclose(simulated[1][1], special.ndtr((y - 1) / 2), atol=0.05)


def test_labels_with_mathtext_characters_render_as_plain_text():
    names = {"y": r"$\bad$ <b>", "x": "$a_$"}
    frame = (
        make_small_frame("poisson", 40)
        .rename(columns=names)
        .assign(g=np.resize(["_low", "$^$"], 40))
    )
    fit = sample_fit(
        smx.smooth_mixture("`{y}` ~ `{x}` + g".format(**names), frame, family="poisson"), 30
    )
    densities, inclusion = fit.plot.densities("g"), fit.plot.inclusion()
    assert len(densities.get_legend().texts) == 2
    assert [bar.get_width() for bar in inclusion.patches] == fit.inclusion().probability.tolist()
    assert len(fit.plot.mean(names["x"], "g").get_legend().texts) == 2
    fit.plot.histogram(), fit.plot.components("g"), fit.plot.coefficients()
    fit.plot.fan(names["x"]), fit.plot.rootogram(), fit.plot.pit()
    for number in plt.get_fignums():
        plt.figure(number).canvas.draw()  # Raises if a label is parsed as mathtext.


def test_regime_forecast_and_error_density_plots_match_their_tables():
    frame = smx.datasets.sp500()[:200]
    fit = sample_fit(smx.markov_mixture("ret ~ 1", frame), 20)
    ax = fit.plot.regimes()
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), frame.ret)
    ax.figure.canvas.draw()
    (probability_axis,) = ax.child_axes
    boundary = ax.collections[0].get_paths()[0].vertices[-2 : -2 - len(frame) : -1]
    probabilities = (ax.transData - probability_axis.transData).transform(boundary)[:, 1]
    np.testing.assert_allclose(probabilities, fit.states()[0], atol=1e-6)
    forecast = fit.forecast(4, paths=40)
    np.testing.assert_allclose(
        forecast.plot().lines[0].get_ydata(), forecast.quantile(0.5), atol=1e-8
    )
    fit = sample_fit(smx.two_part("y ~ x", make_small_frame("hurdle_lognormal", 60)), 20)
    np.testing.assert_allclose(
        fit.plot.error_density().lines[0].get_ydata(), fit.error_density()["mean"]
    )


@pytest.mark.parametrize("layout", [None, "constrained"])
def test_legends_and_second_axis_stay_within_their_subplot(layout):
    plot = known_mixture.get_fit_at_true_values().plot
    figure, axes = plt.subplots(2, 3, figsize=(14, 8), layout=layout)
    markov = sample_fit(smx.markov_mixture("ret ~ 1", smx.datasets.sp500()[:200]), 20)
    markov.plot.regimes(ax=axes[0, 0])
    plot.histogram(ax=axes[0, 1])
    plot.components("x", ax=axes[0, 2])
    plot.mean("x", "g", ax=axes[1, 0])
    plot.gate("x", ax=axes[1, 1])
    plot.coefficients(ax=axes[1, 2])
    figure.canvas.draw()
    assert axes[0, 0].get_tightbbox().x1 < axes[0, 1].get_tightbbox().x0
    for ax in axes.flat:
        legend = ax.get_legend().get_window_extent()
        assert ax.bbox.contains(*legend.min)
        assert ax.bbox.contains(*legend.max)
        assert not any(
            legend.count_contains(ax.transData.transform(line.get_xydata())) for line in ax.lines
        )
