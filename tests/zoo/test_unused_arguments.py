"""An invalid argument raises an error even where the model would not use it."""

from functools import partial

import numpy as np
import pytest

import pymc_smoothmix as smx
from tests.cases import make_small_frame

FRAME = make_small_frame("hurdle_lognormal", 60).assign(z=np.append(np.nan, np.arange(59)))
GATED_FACTORIES = [
    smx.smooth_mixture,
    smx.sagm,
    smx.smoothly_mixing_regression,
    partial(smx.two_part, errors="smooth_mixture"),
]


@pytest.mark.parametrize("factory", GATED_FACTORIES)
@pytest.mark.parametrize(
    ("gate", "message"),
    [
        ("~ unknown_name", "unknown_name"),
        ("~ unknown_name(x)", "unknown_name"),
        ("~ y", "predict itself"),
    ],
)
def test_invalid_gate_raises_with_one_component(factory, gate, message):
    with pytest.raises(ValueError, match=message):
        factory("y ~ x", FRAME, components=1, gate=gate)


@pytest.mark.parametrize("factory", GATED_FACTORIES)
def test_valid_gate_and_prior_leave_one_component_model_unchanged(factory):
    model = factory("y ~ x", FRAME, components=1, gate="~ z", priors={"gate": {"sd": 2}})
    assert repr(model) == repr(factory("y ~ x", FRAME, components=1))


def test_gate_prior_terms_are_validated_with_one_component():
    build_model = partial(smx.smooth_mixture, "y ~ x", FRAME, gate="~ w")
    build_model(priors={"gate": {"slab_variance": {"w": 1}}})
    with pytest.raises(ValueError, match=r"Unknown term .* 'x'"):
        build_model(priors={"gate": {"slab_variance": {"x": 1}}})


@pytest.mark.parametrize(
    ("factory", "prior_key", "setting"),
    [
        (smx.normal_mixture, "transition", "persistence"),
        (smx.normal_mixture, "mu", "state_spread"),
        (smx.smoothly_mixing_regression, "sigma", "state_df"),
        (smx.markov_mixture, "weight", "concentration"),
        (smx.markov_mixture, "mu", "component_spread"),
        (smx.markov_mixture, "sigma", "component_df"),
        (partial(smx.compound_markov_mixture, serial_correlation=False), "mu", "state_spread"),
        (partial(smx.smooth_mixture, select=False), "mu", "inclusion"),
        (partial(smx.markov_mixture, family="hurdle_gamma"), "mu", "size"),
    ],
)
def test_inapplicable_prior_setting_raises(factory, prior_key, setting):
    with pytest.raises(ValueError, match=f"'{prior_key}'"):
        factory("y ~ x", FRAME, priors={prior_key: {setting: 0.5}})


def test_priors_remain_valid_at_count_one():
    priors = {"transition": {"persistence": 2}, "weight": {"concentration": 2}}
    model = smx.compound_markov_mixture("y ~ x", FRAME, states=1, components=1, priors=priors)
    assert {"transition", "weight"}.isdisjoint(model.named_vars)


@pytest.mark.parametrize("value", ["False", None, 2, 0.5])
def test_non_boolean_flag_raises(value):
    with pytest.raises(TypeError, match="`serial_correlation` must be True or False"):
        smx.compound_markov_mixture("y ~ x", FRAME, serial_correlation=value)
    if value is not None:  # the default of `select`
        # A string is read as the name of a parameter.
        with pytest.raises(ValueError if isinstance(value, str) else TypeError, match="`select`"):
            smx.smooth_mixture("y ~ x", FRAME, select=value)
