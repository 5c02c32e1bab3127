"""The independence move of a Gaussian Markov mixture leaves the posterior invariant."""

from unittest.mock import Mock

import numpy as np
import pymc as pm
import pytest

import pymc_smoothmix as smx
from pymc_smoothmix.inference.samplers.conjugate import independence
from pymc_smoothmix.kernels.chain import SAMPLE
from pymc_smoothmix.kernels.conjugate.regression import OVERALL_LEVEL
from pymc_smoothmix.kernels.moves import markov_independence as kernel
from pymc_smoothmix.kernels.moves.gibbs import update_conjugate_allocations
from tests.cases import mark_slow_except
from tests.geweke_cases import CASES, draw_prior_points, make_case_frame
from tests.inference.gibbs.bound_moves import find_move, patch_context
from tests.inference.gibbs.conjugate_geweke import compute_geweke_z, create_chain
from tests.monte_carlo import MAX_Z_SCORE

# The default priors have a free initial distribution, a learnt rate of h and absolute offsets.
# These settings keep all three, but are narrow enough for a proposal that is fitted to the prior.
NARROW_PRIORS = {"mu": {"mean": 0.5, "sd": 1}, "sigma": {"df": 8, "state_df": 5, "resolution": 0.3}}
MODEL_OPTIONS = {name: CASES[name][1] for name in ("markov", "markov switching", "default markov")}
MODEL_OPTIONS["default 3 states"] = CASES["default markov"][1] | {
    "states": 3,
    "sharing": "separate",
}


def compute_independence_z(case, is_interpreted=False):
    """Test the move with a proposal that is fitted to prior draws."""
    has_default_priors, moves = case == "default markov", []
    options = {"priors": NARROW_PRIORS} if has_default_priors else {}
    repeat_count = 100 if has_default_priors else 3
    model = smx.markov_mixture("y ~ x", make_case_frame(case), **MODEL_OPTIONS[case] | options)
    points = draw_prior_points(model, 1000, seed=5)

    def build_move(chain):
        (sampler,) = chain.samplers
        if has_default_priors:
            assert {"initial", "precision_rate"} <= chain.values.keys()
            assert not sampler.spec.conjugate_prior.offset.parents
        draws = {name: np.array([point[name] for point in points]) for name in chain.values}
        moves.append(sampler.build_independence_move(draws))

    def apply_move(chain):
        (move,) = moves
        acceptance = sum(
            move.function.py_func([move.context], SAMPLE) if is_interpreted else move()
            for _ in range(repeat_count)
        )
        chain.samplers[0].compute_log_likelihood()  # redraws the path, which the test also reads
        return acceptance > 0

    return compute_geweke_z(
        case, apply_move, 2000, row_count=8, configure_chain=build_move, **options
    )


@pytest.mark.parametrize(
    "case",
    mark_slow_except(
        ["markov", "markov switching", "default markov"], "markov switching", "default markov"
    ),
)
@pytest.mark.parametrize("separations", [(1, 0), (0, 1)], ids=["by precision", "by intercept"])
def test_move_preserves_joint_distribution(case, separations, monkeypatch):
    monkeypatch.setattr(independence, "_measure_separation", Mock(side_effect=separations))
    assert compute_independence_z(case) < MAX_Z_SCORE


@pytest.mark.slow
def test_interpreted_move_preserves_joint_distribution():
    assert compute_independence_z("markov switching", is_interpreted=True) < MAX_Z_SCORE


def test_omitted_state_precision_jacobian_is_detected(monkeypatch):
    compute_log_jacobian = kernel._compute_log_jacobian

    def compute_incomplete_jacobian(parameters, point):
        omitted = np.log(parameters.regression.state_precision).sum()
        return compute_log_jacobian(parameters, point) - omitted

    monkeypatch.setattr(kernel, "_compute_log_jacobian", compute_incomplete_jacobian)
    assert compute_independence_z("markov switching", is_interpreted=True) > MAX_Z_SCORE


def increase_initial_concentration(parameters):
    markov_chain = parameters.markov_chain
    concentration = markov_chain.initial_concentration + np.array([1, 0])
    return parameters._replace(
        markov_chain=markov_chain._replace(initial_concentration=concentration)
    )


def make_offsets_relative(parameters):
    regression = parameters.regression
    state_index = np.full_like(regression.prior.set_state_index, -1)  # scaled by h alone
    prior = regression.prior._replace(set_state_index=state_index)
    return parameters._replace(regression=regression._replace(prior=prior))


def double_precision_rate(parameters):
    regression = parameters.regression
    gamma_parameters = regression.prior.gamma_parameters.copy()
    gamma_parameters[OVERALL_LEVEL, 1] *= 2
    prior = regression.prior._replace(gamma_parameters=gamma_parameters)
    return parameters._replace(regression=regression._replace(prior=prior))


@pytest.mark.parametrize(
    "edit_parameters",
    [increase_initial_concentration, make_offsets_relative, double_precision_rate],
)
def test_planted_error_in_default_prior_is_detected(edit_parameters, monkeypatch):
    def edit_context(move):
        return move._replace(parameters=edit_parameters(move.parameters))

    patch_context(monkeypatch, kernel.update_by_independence_proposal, edit_context)
    assert compute_independence_z("default markov") > MAX_Z_SCORE


def build_parameters(case):
    """Return the model, its chain's state, and the kernel's view of that state."""
    model = smx.markov_mixture("y ~ x", make_case_frame("markov"), **MODEL_OPTIONS[case])
    (sampler,) = create_chain(model, 1).samplers
    mixture = find_move(sampler.sweep, update_conjugate_allocations).context
    sort_keys = sampler.state.values["state_precision"]
    parameters = kernel.MarkovParameters(mixture.regression, mixture.markov_chain, sort_keys)
    return model, sampler.state, parameters


@pytest.mark.parametrize("case", MODEL_OPTIONS)
def test_log_prior_matches_model_logp(case):
    model, state, parameters = build_parameters(case)
    untransformed = pm.model.transform.conditioning.remove_value_transforms(model)
    compute_logp = untransformed.compile_logp(untransformed.free_RVs, mode="FAST_COMPILE")
    differences = []
    for point in draw_prior_points(model, 10):
        state.set_values(point)
        differences.append(kernel.compute_log_prior(parameters) - compute_logp(point))
    assert np.ptp(differences) < 1e-8


@pytest.mark.parametrize("case", MODEL_OPTIONS)
def test_coordinates_round_trip(case):
    model, state, parameters = build_parameters(case)
    *points, other_point = draw_prior_points(model, 6)
    for point in points:
        state.set_values(point)
        order = kernel.sort_states(parameters)
        coordinates = kernel.to_coordinates(parameters, order)
        state.set_values(other_point)
        assert kernel._set_coordinates(parameters, coordinates, order)
        for name, value in state.values.items():
            np.testing.assert_allclose(value, point[name], atol=1e-14, err_msg=name)


@pytest.mark.parametrize("case", MODEL_OPTIONS)
def test_log_jacobian_matches_finite_differences(case):
    model, state, parameters = build_parameters(case)

    def compute_free_values(coordinates, order):
        """Return the parameters without the last entry of each probability vector."""
        kernel._set_coordinates(parameters, coordinates, order)
        values = [
            value[..., :-1] if name in ("transition", "initial") else value
            for name, value in state.values.items()
        ]
        return np.concatenate(values, axis=None)

    differences = []
    for point in draw_prior_points(model, 5):
        state.set_values(point)
        order = kernel.sort_states(parameters)
        center = kernel.to_coordinates(parameters, order)
        changes = [
            compute_free_values(center + shift, order) - compute_free_values(center - shift, order)
            for shift in 1e-5 * np.eye(len(center))
        ]
        expected = np.linalg.slogdet(changes).logabsdet  # up to a constant
        differences.append(kernel._compute_log_jacobian(parameters, center) - expected)
    assert np.ptp(differences) < 1e-5
