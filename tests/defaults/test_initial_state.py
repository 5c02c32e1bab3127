"""With several series, the initial state distribution is estimated by default."""

import numpy as np
import pandas as pd
import pytest

import pymc_smoothmix as smx
from tests.cases import get_spec, sample_fit


def simulate_panel():
    """Return 150 series of 5 steps that all start in state 0, and the empirical P(1 → 0)."""
    rng, states = np.random.default_rng(0), np.zeros((150, 5), dtype=int)
    for step in range(1, 5):
        states[:, step] = rng.random(150) < np.where(states[:, step - 1], 0.98, 0.2)
    data = pd.DataFrame({"id": np.arange(150).repeat(5), "state": states.ravel()})
    data["y"], data["count"] = rng.normal(5 * data.state), rng.poisson(1 + 20 * data.state)
    return data, 1 - states[:, 1:][states[:, :-1] == 1].mean()


@pytest.mark.parametrize(
    ("factory", "formula", "options"),
    [
        (smx.markov_mixture, "y ~ 1", {}),
        (smx.markov_mixture, "count ~ 1", {"family": "poisson"}),
        (smx.compound_markov_mixture, "y ~ 1", {}),
    ],
    ids=["gaussian", "poisson", "compound"],
)
def test_transition_interval_covers_empirical_probability(factory, formula, options):
    data, empirical_probability = simulate_panel()
    fit = sample_fit(factory(formula, data, series="id", **options))
    summary = fit.summary()
    exit_probability = summary.loc["transition", 1, "to 0"]
    assert (
        exit_probability["eti89_lb"] < empirical_probability < exit_probability["eti89_ub"] < 0.08
    )
    assert summary.loc[("initial", 0, "probability"), "mean"] > 0.97
    new_series = pd.DataFrame({"id": [-1], "y": [0.0], "count": [1]})
    assert fit.states("predicted", new_series).iloc[0, 0] > 0.97


def test_initial_distribution_is_stationary_for_one_series_unless_overridden():
    data, _ = simulate_panel()

    def has_free_initial_distribution(**options):
        return "initial" in get_spec(smx.markov_mixture("y ~ 1", data, **options)).variable_names

    assert not has_free_initial_distribution()
    assert has_free_initial_distribution(initial="free")
    assert not has_free_initial_distribution(series="id", initial="stationary")
    with pytest.raises(ValueError, match="`initial`"):
        has_free_initial_distribution(initial="uniform")
