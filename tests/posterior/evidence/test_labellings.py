"""Every relabelling of the free variables preserves the likelihood, and can be inverted."""

import numpy as np
import pytest

import pymc_smoothmix as smx
from pymc_smoothmix.inference.modes.labellings import list_labellings
from pymc_smoothmix.posterior.evidence.space import ParameterSpace
from tests import cases, geweke_cases, multilevel_cases
from tests.markov_reference import draw_prior_points

MODELS = {
    "hierarchical": lambda: smx.smooth_mixture(
        "y ~ x * w", cases.make_small_frame("gaussian", 12), components=3, sharing="hierarchical"
    ),
    "two parts": lambda: smx.two_part(
        "y ~ x",
        cases.make_small_frame("hurdle_lognormal", 30),
        errors="smooth_mixture",
        components=2,
    ),
    **{
        name: lambda name=name: cases.build_case_model(name)
        for name in ("gaussian separate", "beta reference", "poisson probit", "panel")
    },
    **{
        f"groups {name}": lambda name=name: multilevel_cases.build_multilevel_model(name)
        for name in ("separate", "reference", "gate")
    },
    **{
        name: lambda name=name: geweke_cases.build_geweke_model(name) for name in geweke_cases.CASES
    },
}


@pytest.mark.parametrize(
    "name", cases.mark_slow_except(MODELS, "gaussian separate", "compound", "groups separate")
)
def test_relabelling_preserves_likelihood_and_exchangeable_prior(name):
    model = MODELS[name]()
    points = draw_prior_points(model, 5)
    space = ParameterSpace(geweke_cases.make_fit_from_points(model, *points).draws)
    values, labellings = space.read_values(np.arange(5)), list_labellings(space.spec)
    symmetries = space.permuter.select_symmetries(values, labellings, np.random.default_rng(0))
    assert len(symmetries) == len(labellings) > 1
    assert space.permuter.is_exchangeable(values)

    original = space.to_points(values)
    for labels in labellings[1:8]:
        permuted = space.permuter.permute(values, labels)
        np.testing.assert_allclose(*map(space.compute_log_likelihood, (permuted, values)), 1e-7)
        assert not np.allclose(space.to_points(permuted), original)
        np.testing.assert_allclose(
            space.compute_log_prior(space.to_points(permuted)), space.compute_log_prior(original)
        )
        restored = space.permuter.permute(permuted, np.argsort(labels))
        np.testing.assert_allclose(space.to_points(restored), original, atol=1e-8)


def test_labellings_keep_the_components_of_a_state_together():
    labellings = list_labellings(cases.get_spec(MODELS["compound 3 states"]()))
    assert len(np.unique(labellings, axis=0)) == len(labellings) == 6 * 2**3
    assert labellings[0].tolist() == list(range(6))
    assert (labellings[:, ::2] // 2 == labellings[:, 1::2] // 2).all()
