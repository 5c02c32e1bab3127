"""The prior that ties the inclusion of a thin-plate knot to the gate's weight."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy.special import expit

import pymc_smoothmix as smx
from pymc_smoothmix.inference.samplers.coupling import Coupling
from tests import reference
from tests.cases import PRIORS, get_spec, make_small_frame, set_response
from tests.inference.newton_geweke import set_fixed_curvature
from tests.monte_carlo import MAX_Z_SCORE, compute_joint_distribution_z_score


def build_model(row_count=16, **options):
    priors = PRIORS["gaussian"] | {"mu": PRIORS["gaussian"]["mu"] | {"knot_inclusion": "gate"}}
    arguments = {"formula": "y ~ w + tps(x, knots=[2, 4])", "components": 2, "gate": "~ x"}
    data = make_small_frame("gaussian", row_count)
    return smx.smooth_mixture(data=data, priors=priors, **arguments | options)


def draw_prior_points(model, count):
    draws = pm.draw(model.free_RVs, count, random_seed=1)
    names = [rv.name for rv in model.free_RVs]
    return [dict(zip(names, values, strict=True)) for values in zip(*draws, strict=True)]


def test_probability_is_multiplied_by_the_weight_at_the_knot():
    spec = get_spec(build_model(2500))
    gate = spec.predictors[-1].from_data_units(np.array([[0.0, 0.0], [-3.0, 1.0]]))
    weights = expit([2 - 3, 4 - 3])
    expected = 0.5 * np.array([[1, 1, *(1 - weights)], [1, 1, *weights]])
    np.testing.assert_allclose(spec.knot_priors[0].compute_inclusion(gate), expected, atol=0.002)


THREE_COMPONENTS = {
    "formula": "y ~ w + tps(x, knots=[2, 4]) + (1 | g)",
    "gate": "~ s(x, k=4)",
    "components": 3,
}


@pytest.mark.parametrize(
    ("options", "is_factor_omitted"),
    [({}, False), ({}, True), pytest.param(THREE_COMPONENTS, False, marks=pytest.mark.slow)],
)
def test_draw_preserves_joint_distribution(options, is_factor_omitted, monkeypatch):
    if is_factor_omitted:
        monkeypatch.setattr(Coupling, "wrap_likelihood", lambda _, likelihood: likelihood)
    model, rng = build_model(**options), np.random.default_rng(7)
    chain = smx.NewtonSelection(model=model, rng=rng).chain
    (sampler,) = chain.samplers
    spec, matrices = sampler.spec, sampler.rows.matrices
    set_fixed_curvature(chain, np.eye(len(sampler.joint.flat_index)))

    def simulate_response(point):
        set_response(sampler, reference.simulate_response(spec, point, matrices, rng))

    def sum_weights_of_included_knots(point):
        (prior,) = spec.knot_priors
        weights = prior.compute_weights(prior.gate.compute_coefficients(point))
        return (weights * point["mu_included"][:, 2:]).sum()

    points, move = draw_prior_points(model, 2000), chain.schedules[0].move
    z = compute_joint_distribution_z_score(
        sampler.state, points, simulate_response, move, sum_weights_of_included_knots
    )
    assert (z > MAX_Z_SCORE) == is_factor_omitted


def test_fit_is_saved_with_its_prior(tmp_path):
    model = build_model(80)
    fit = smx.fit(model, cores=1, random_seed=1, progressbar=False)
    fit.save(tmp_path / "fit.nc")
    loaded = smx.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.inclusion(), fit.inclusion())
    np.testing.assert_allclose(*(f.spec.knot_priors[0].gate_basis for f in (fit, loaded)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"components": 1, "gate": None}, "several components"),
        ({"sharing": "proportional"}, "sharing='separate'"),
        ({"formula": "y ~ x"}, "no knot"),
    ],
)
def test_unusable_setting_raises(options, message):
    with pytest.raises(ValueError, match=message):
        build_model(**options)
