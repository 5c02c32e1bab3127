"""Penalised smooths through the public API."""

import numpy as np
import pandas as pd
import pytest

import pymc_smoothmix as smx
from tests.cases import get_spec
from tests.known_mixture import QUIET_OPTIONS


def simulate_rows(compute_mean, row_count=400):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.uniform(0, 1, (row_count, 3)), columns=["x", "w", "z"])
    data["g"] = rng.choice(["a", "b"], row_count)
    data["truth"] = compute_mean(data)
    return data.assign(y=data.truth + 0.3 * rng.normal(size=row_count))


@pytest.fixture(scope="module")
def additive_fit():
    data = simulate_rows(lambda rows: np.sin(7 * rows.x) + rows.w)
    return smx.fit(smx.smooth_mixture("y ~ s(x) + s(w) + s(z)", data), **QUIET_OPTIONS)


def test_selection_distinguishes_absent_linear_and_nonlinear(additive_fit):
    is_included = additive_fit.inclusion().loc["mu", "probability"] > 0.5
    assert set(is_included.index[is_included]) == {"x", "s(x)", "w"}


def test_smooth_extrapolates_linearly(additive_fit):
    mean = additive_fit.predict({"x": [1.1, 2.1, 3.1], "w": [0] * 3, "z": [0] * 3}).mean()
    assert np.diff(mean, 2) == pytest.approx(0, abs=1e-6)


def test_smooth_accepts_a_very_skewed_covariate():
    x = np.random.default_rng(0).lognormal(0, 3, 1000)
    design = get_spec(smx.smooth_mixture("y ~ s(x)", {"x": x, "y": np.log(x)})).predictors[0].design
    matrix = design.build_matrix(pd.DataFrame({"x": x}))
    np.testing.assert_allclose(design.build_matrix(pd.DataFrame({"x": x[:1]}))[0], matrix[0])


@pytest.mark.parametrize(
    ("term", "compute_mean"),
    [
        ("s(x, by=g)", lambda rows: np.sin(7 * rows.x) * (rows.g == "a")),
        ("s(x, z)", lambda rows: np.sin(4 * rows.x) * np.cos(4 * rows.z)),
        ("s(x, period=1)", lambda rows: np.sin(2 * np.pi * rows.x)),
    ],
)
def test_smooth_recovers_the_mean(term, compute_mean):
    data = simulate_rows(compute_mean)
    fit = smx.fit(smx.smooth_mixture(f"y ~ {term}", data), **QUIET_OPTIONS)
    assert np.sqrt(np.mean((fit.predict().mean() - data.truth) ** 2)) < 0.1
    if "period" in term:
        assert np.ptp(fit.predict({"x": [-0.7, 0.3, 5.3]}).mean()) < 1e-9
