"""Forest plots show each estimate in the row of its label, and in its component's colour."""

import numpy as np
import pytest

import pymc_smoothmix as smx
from pymc_smoothmix.plotting.colors import NEUTRAL_COLOR
from tests import known_mixture
from tests.cases import make_small_frame, sample_fit


def read_points(ax):
    """Map (row label, colour) to the plotted mean."""
    labels = [text.get_text() for text in ax.get_yticklabels()]
    return {
        (labels[round(y)], line.get_color()): x
        for line in ax.lines
        if line.get_marker() == "o"
        for x, y in line.get_xydata()
    }


def test_coefficients_match_true_values():
    plot = known_mixture.get_fit_at_true_values().plot
    expected = {
        ("mu: x", "C0"): 1,
        ("mu: x", "C1"): 2,
        ("mu: g[T.b]", "C0"): 0,
        ("mu: g[T.b]", "C1"): 1,
        ("gate: x", "C1"): 0.5,
    }
    assert read_points(plot.coefficients()) == pytest.approx(expected)
    points = read_points(plot.coefficients("mu", terms=["Intercept", "g[T.b]"], standardize=True))
    assert [points["Intercept", "C0"], points["g[T.b]", "C1"]] == pytest.approx([-2, 0.5])
    with pytest.raises(ValueError, match="Unknown term: 'w'"):
        plot.coefficients(terms=["w"])


def test_shared_slope_is_drawn_once():
    fit = sample_fit(smx.normal_mixture("y ~ x", make_small_frame("gaussian", 60)), 20)
    expected = {("x", NEUTRAL_COLOR): fit.summary().loc[("mu", 0, "x"), "mean"]}
    assert read_points(fit.plot.coefficients()) == pytest.approx(expected)


def test_group_effects_are_sorted_and_match_their_table():
    frame = make_small_frame("gaussian", 90)
    fit = sample_fit(smx.smooth_mixture("y ~ x + (1 + x | g)", frame, select=False), 20)
    ax = fit.plot.group_effects("g", term="x", ci_prob=0.5)
    table = fit.group_effects("g", 0.5).loc["mu", 0, "x"].sort_values("mean", ascending=False)
    assert [text.get_text() for text in ax.get_yticklabels()] == table.index.tolist()
    assert [read_points(ax)[level, NEUTRAL_COLOR] for level in table.index] == table[
        "mean"
    ].tolist()
    segments = np.array(sorted(ax.collections[0].get_segments(), key=lambda ends: ends[0, 1]))
    np.testing.assert_allclose(segments[..., 0], table[["eti50_lb", "eti50_ub"]])
