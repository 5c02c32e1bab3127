"""`select` and `keep` in the models with conjugate priors."""

import numpy as np
import pandas as pd
import pytest

import pymc_smoothmix as smx
from tests.known_mixture import QUIET_OPTIONS

FACTORIES = [
    smx.normal_mixture,
    smx.smoothly_mixing_regression,
    smx.markov_mixture,
    smx.compound_markov_mixture,
]


def simulate_rows():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(300, 4)), columns=["x", "w", "z", "v"])
    is_high = data.z + rng.normal(size=300) > 0
    return data.assign(y=data.x + 6 * is_high + 0.5 * rng.normal(size=300))


@pytest.mark.parametrize("factory", FACTORIES)
def test_selection_finds_the_true_term(factory, tmp_path):
    model = factory("y ~ x * w + v", simulate_rows(), select=True, keep="v")
    fit = smx.fit(model, **QUIET_OPTIONS)
    probability = fit.inclusion().loc["mu", "probability"]
    assert probability["x"] == probability["v"] == 1
    assert probability["x:w"] <= probability["w"] < 0.3
    fit.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(smx.load(tmp_path / "fit.nc").summary(), fit.summary())


def test_probit_gate_is_selected():
    model = smx.smoothly_mixing_regression("y ~ x + w + z", simulate_rows(), select=True)
    is_included = smx.fit(model, **QUIET_OPTIONS).inclusion()["probability"] > 0.5
    assert set(is_included.index[is_included]) == {("mu", "x"), ("gate", "z")}


@pytest.mark.parametrize("factory", FACTORIES)
def test_selection_is_off_by_default(factory):
    assert not factory("y ~ x + w", simulate_rows()).discrete_value_vars
