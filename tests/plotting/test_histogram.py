"""The histogram's curves are the weighted component densities, averaged over the training rows."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pymc_smoothmix as smx
from pymc_smoothmix.plotting import marginal
from tests import known_mixture
from tests.cases import make_small_frame, sample_fit


def compute_true_densities(y):
    """Return the known mixture's weighted densities (component, row, point)."""
    frame = known_mixture.simulate_data()
    weight, mean, sd = np.array(known_mixture.get_true_parameters(frame.x, frame.g == "b"))
    return weight[..., None] * stats.norm.pdf(y, mean[..., None], sd[..., None])


def get_bar_areas(bars):
    return np.array([bar.get_width() * bar.get_height() for bar in bars])


def test_curves_match_true_components_despite_label_switching():
    ax = known_mixture.get_fit_at_true_values().plot.histogram()
    *components, total = ax.lines
    expected = compute_true_densities(total.get_xdata()).mean(axis=1)
    np.testing.assert_allclose([line.get_ydata() for line in components], expected, atol=1e-10)
    np.testing.assert_allclose(total.get_ydata(), expected.sum(axis=0), atol=1e-10)
    assert [line.get_color() for line in components] == ["C0", "C1"]
    assert get_bar_areas(ax.patches).sum() == pytest.approx(1)


def test_resampled_rows_approximate_all_rows(monkeypatch):
    monkeypatch.setattr(marginal, "_MAX_TERM_COUNT", 1)
    monkeypatch.setattr(marginal, "_MIN_PAIR_COUNT", 200)
    y, total = known_mixture.get_fit_at_true_values().plot.histogram().lines[-1].get_data()
    densities = compute_true_densities(y).sum(axis=0)
    standard_error = densities.std(axis=0) / np.sqrt(200)
    assert (np.abs(total - densities.mean(axis=0)) < 4 * standard_error).all()


def build_weighted_model():
    frame = make_small_frame("poisson", 60)
    frame["count"] = 1 + 5 * (frame.x > 3)
    return smx.smooth_mixture("y ~ x", frame, family="poisson", components=2, weights="count")


def build_panel_model():
    frame = make_small_frame("poisson", 60).assign(person=np.arange(60) % 12)
    return smx.smooth_mixture("y ~ x", frame, family="poisson", components=2, groups="person")


def build_censored_model():
    frame = make_small_frame("gaussian", 60)
    return smx.smooth_mixture("y ~ x", frame.assign(y=frame.y.clip(0)), censored=(0, None))


MODEL_BUILDERS = {
    "weights": build_weighted_model,
    "panel": build_panel_model,
    "censored": build_censored_model,
    "markov": lambda: smx.markov_mixture("ret ~ 1", smx.datasets.sp500()[:60]),
    "two_part": lambda: smx.two_part("y ~ x", make_small_frame("hurdle_lognormal", 60)),
}


@pytest.mark.parametrize("name", MODEL_BUILDERS)
def test_total_is_the_average_of_the_predictive_densities(name):
    fit = sample_fit(MODEL_BUILDERS[name](), 10)
    ax, data, predictive = fit.plot.histogram(log=False), fit.spec.data, fit.predict()
    y, total = ax.lines[-1].get_data()
    expected = np.average(predictive.pdf([y]), axis=0, weights=data.weight)
    np.testing.assert_allclose(total, expected, atol=1e-8)
    if name == "weights":
        frequencies = pd.Series(data.weight).groupby(data.y).sum() / data.weight.sum()
        np.testing.assert_allclose(get_bar_areas(ax.patches), frequencies.reindex(y, fill_value=0))
    if name in ("censored", "two_part"):
        note = f"P(0) = {predictive.pdf(0).mean():.2f}, observed {np.mean(data.y == 0):.2f}"
        assert ax.get_legend().get_title().get_text() == note


def test_censored_rows_are_imputed_beyond_their_row_specific_bound():
    y = np.random.default_rng(0).normal(size=200)
    frame = pd.DataFrame({"y": y.clip(max=0), "bound": np.where(y > 0, 0, np.inf)})
    fit = sample_fit(smx.smooth_mixture("y ~ 1", frame, censored=(None, "bound")), 10)
    edges = np.array([-9, -1, 0, 1, 9])
    exact, imputed = map(get_bar_areas, fit.plot.histogram(edges).containers)
    np.testing.assert_allclose(exact, np.histogram(y[y < 0], edges)[0] / 200)
    masses = np.diff(fit.predict(frame[:1], latent=True).cdf([edges.clip(0)]).to_numpy()[0])
    np.testing.assert_allclose(imputed, np.mean(y > 0) * masses / masses.sum(), atol=1e-6)


def test_bins_of_rounded_response_hold_equally_many_values():
    fit = sample_fit(smx.smooth_mixture("y ~ 1", {"y": np.arange(420) % 42 / 10}), 10)
    areas = get_bar_areas(fit.plot.histogram(15).patches)
    np.testing.assert_allclose(areas, np.full(14, 1 / 14))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"log": True}, "positive continuous"),
        ({"bins": [1, 0]}, "increasing"),
        ({"bins": 0}, "bins"),
    ],
)
def test_invalid_options_raise(options, message):
    with pytest.raises(ValueError, match=message):
        known_mixture.get_fit_at_true_values().plot.histogram(**options)
