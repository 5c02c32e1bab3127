"""`simulate` draws from the given parameter values, and a fit recovers them."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pymc_smoothmix as smx
from tests import known_mixture
from tests.cases import build_case_model
from tests.monte_carlo import MAX_Z_SCORE


def test_simulated_data_follow_given_values_and_fit_recovers_them():
    frame = known_mixture.simulate_data(5000)
    assert (
        stats.kstest(
            known_mixture.compute_true_cdf(
                frame.y.values, *known_mixture.get_true_parameters(frame.x, frame.g == "b")
            ),
            "uniform",
        ).pvalue
        > 1e-4
    )
    summary = known_mixture.get_sampled_fit().summary()
    expected = [-2, 1, 0, 3, 2, 1, np.log(0.5), 0, 0, 0.5]
    assert (abs(summary["mean"] - expected) < 4 * summary["sd"]).all()


def test_prior_values_round_trip_through_simulate():
    model = build_case_model("panel", rows=30)
    first = smx.simulate(model, random_seed=0)
    second = smx.simulate(model, first.values, random_seed=0)
    for name, table in first.values.items():
        pd.testing.assert_frame_equal(second.values[name], table)
    assert not smx.simulate(model, random_seed=1).values["mu"].equals(first.values["mu"])


@pytest.mark.parametrize(("formula", "row_count"), [("y ~ 1", 3000), ("y ~ lag(y)", 300)])
def test_simulated_state_persistence_matches_transition_matrix(formula, row_count):
    model = smx.markov_mixture(formula, {"y": np.random.default_rng(0).normal(size=row_count)})
    slope = {"lag(y)": 0.5} if "lag" in formula else {}
    values = {
        "mu": {"Intercept": [0, 10], **slope},
        "sigma": {"Intercept": -3},
        "transition": [[0.9, 0.1], [0.4, 0.6]],
    }
    y = smx.simulate(model, values, random_seed=0).data.y
    intercept = (y - slope.get("lag(y)", 0) * y.shift())[1:]
    assert np.minimum(abs(intercept), abs(intercept - 10)).max() < 0.25
    remains_in_state = (intercept < 5)[(intercept < 5).shift(fill_value=False)]
    assert abs(remains_in_state.mean() - 0.9) < MAX_Z_SCORE * remains_in_state.sem()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"mu": {"z": 1}}, "Unknown term"),
        ({"mu": {"x": [1, 2, 3]}}, "each of the 2"),
        ({"nu": {}}, "Unknown parameter"),
    ],
)
def test_invalid_values_are_rejected(overrides, message):
    with pytest.raises(ValueError, match=message):
        smx.simulate(known_mixture.get_sampled_fit().model, known_mixture.TRUE_VALUES | overrides)


def test_weighted_rows_are_expanded_and_observed_response_is_dropped():
    frame = known_mixture.simulate_data()[:10].assign(f=3, y=lambda d: np.exp(d.y))
    data, _ = smx.simulate(smx.smooth_mixture("log(y) ~ x", frame, weights="f"), random_seed=0)
    assert (set(data), data["log(y)"].nunique(), data.f.max()) == ({"x", "f", "log(y)"}, 30, 1)
