"""The mixing type that each factory selects, label permutation and stationary distributions."""

import numpy as np
import pandas as pd
import pytest

import pymc_smoothmix as smx
from pymc_smoothmix.model.mixing.constant import ConstantMixing
from pymc_smoothmix.model.mixing.gate import LogitGate, ProbitGate
from pymc_smoothmix.model.mixing.markov import CompoundMarkovMixing, MarkovMixing
from pymc_smoothmix.model.mixing.panel import PanelMixing
from pymc_smoothmix.model.mixing.stationary import compute_stationary_distribution
from pymc_smoothmix.model.mixing.stick_breaking import StickBreaking
from pymc_smoothmix.model.parameters import Parameters
from tests.cases import get_spec


def build_mixing(factory, **options):
    rng = np.random.default_rng(0)
    y = np.append(np.zeros(5), rng.lognormal(size=55))
    frame = pd.DataFrame({"x": rng.normal(size=60), "y": y, "id": np.arange(60) % 10})
    return get_spec(factory("y ~ x", frame, **options)).mixing


@pytest.mark.parametrize(
    ("factory", "options", "expected_type", "expected_shapes"),
    [
        (smx.smooth_mixture, {"components": 1, "gate_link": "probit"}, ConstantMixing, {}),
        (smx.smooth_mixture, {"components": 2}, LogitGate, {}),
        (smx.smoothly_mixing_regression, {"components": 2}, ProbitGate, {}),
        (smx.normal_mixture, {"components": 3}, ConstantMixing, {"weight": (1, 3)}),
        (smx.markov_mixture, {"states": 1}, ConstantMixing, {}),
        (
            smx.markov_mixture,
            {"states": 2, "initial": "free"},
            MarkovMixing,
            {"transition": (2, 2), "initial": (1, 2)},
        ),
        (
            smx.compound_markov_mixture,
            {"states": 2, "components": 3},
            CompoundMarkovMixing,
            {"transition": (2, 2), "weight": (2, 3)},
        ),
        (smx.two_part, {"atoms": 4}, StickBreaking, {"weight": (1, 4)}),
        (smx.two_part, {"errors": "smooth_mixture"}, LogitGate, {}),
    ],
)
def test_factory_selects_mixing_type(factory, options, expected_type, expected_shapes):
    mixing = build_mixing(factory, **options)
    assert type(mixing) is expected_type
    assert mixing.base is mixing
    assert mixing.probability_shapes == expected_shapes


def test_panel_wraps_the_gate():
    mixing = build_mixing(
        smx.smooth_mixture, components=2, groups="id", gate="~ 1", gate_link="probit"
    )
    assert isinstance(mixing, PanelMixing)
    assert isinstance(mixing.base, ProbitGate)
    assert mixing.predictors == (mixing.base.predictor,)


def test_permutation_moves_states_weights_and_coefficients_together():
    mixing = build_mixing(smx.compound_markov_mixture, states=2, components=2)
    parameters = Parameters(
        coefficients=[np.arange(4.0).reshape(1, 4, 1)],
        transition=np.array([[[0.9, 0.1], [0.3, 0.7]]]),
        weight=np.array([[[0.2, 0.8], [0.4, 0.6]]]),
        initial=np.array([[0.25, 0.75]]),
    )
    permuted = mixing.permute_labels(parameters, np.array([[3, 2, 0, 1]]))
    np.testing.assert_array_equal(permuted.coefficients[0].ravel(), [3, 2, 0, 1])
    np.testing.assert_array_equal(permuted.transition, [[[0.7, 0.3], [0.1, 0.9]]])
    np.testing.assert_array_equal(permuted.weight, [[[0.6, 0.4], [0.2, 0.8]]])
    np.testing.assert_array_equal(permuted.initial, [[0.75, 0.25]])


def test_stationary_distribution_of_nearly_absorbing_states():
    transition = np.array([[1, 1e-30], [3e-30, 1]])
    np.testing.assert_allclose(compute_stationary_distribution(transition, 2), [0.75, 0.25])
