"""The joint moves under conjugate priors, whose likelihood includes a prior-ratio correction."""

import numpy as np
import pytest
from scipy import stats

from pymc_smoothmix.kernels.chain import GRADIENT_CACHE
from pymc_smoothmix.kernels.joint import conjugate
from tests import geweke_reference as reference
from tests.cases import mark_slow_except
from tests.geweke_cases import build_geweke_model, draw_prior_points
from tests.inference.gibbs.bound_moves import patch_context
from tests.inference.gibbs.conjugate_geweke import compute_geweke_z, create_chain, write_modes
from tests.monte_carlo import MAX_Z_SCORE

CASE_IDS = ["normal", "probit 3", "default normal", "default probit"]
HYPERPARAMETER_NAMES = "precision", "precision_rate", "gate_precision"
# Two overlapping modes of different curvatures and masses; see `write_modes`.
TWO_MODES = (0.3, 0.1, 0.0), (-0.3, 0.6, -2.0)


def configure_single_mode(chain):
    write_modes(chain)
    trajectory = chain.schedules[0].hamiltonian.context.trajectory
    trajectory.step_count[0], trajectory.step_size[0] = 4, 0.35
    if chain.samplers[0].joint.scaling:
        chain.schedules[0].rescaling.context.mean_acceptance[...] = 1  # enables the move


def configure_two_modes(chain):
    configure_single_mode(chain)
    write_modes(chain, TWO_MODES)


def apply_occasional_sweep(chain):
    """The joint moves do not update the overall precision h."""
    (sampler,) = chain.samplers
    if sampler.rng.random() < 0.2:
        sampler.sweep()


def apply_trajectory(chain):
    apply_occasional_sweep(chain)
    return chain.schedules[0].hamiltonian()


def apply_rescaling(chain):
    return chain.schedules[0].rescaling()


def apply_mode_jumps(chain):
    apply_occasional_sweep(chain)
    return sum(chain.schedules[0].mode_jump() for _ in range(6)) > 0


def apply_scheduled_moves(chain):
    return chain.schedules[0].move()


@pytest.mark.parametrize("case", CASE_IDS)
def test_trajectory_preserves_joint_distribution(case):
    z = compute_geweke_z(case, apply_trajectory, 6000, configure_chain=configure_single_mode)
    assert z < MAX_Z_SCORE


def apply_selection_moves(chain):
    schedule = chain.schedules[0]
    return sum(schedule.joint_newton() for _ in range(6)), schedule.hamiltonian()


@pytest.mark.parametrize("case", ["selected normal", "selected probit"])
@pytest.mark.parametrize("apply_move", [apply_selection_moves, apply_scheduled_moves])
def test_joint_selection_preserves_joint_distribution(case, apply_move):
    z = compute_geweke_z(case, apply_move, 4000, configure_chain=configure_single_mode)
    assert z < MAX_Z_SCORE


@pytest.mark.parametrize("case", ["default probit", "selected probit"])
def test_gate_rescaling_preserves_joint_distribution(case):
    z = compute_geweke_z(case, apply_rescaling, 2000, configure_chain=configure_single_mode)
    assert z < MAX_Z_SCORE


@pytest.mark.parametrize("case", mark_slow_except(["normal", "probit 3"], "normal"))
def test_mode_jump_preserves_joint_distribution(case):
    z = compute_geweke_z(
        case, apply_mode_jumps, 2000, row_count=8, configure_chain=configure_two_modes
    )
    assert z < MAX_Z_SCORE


@pytest.mark.parametrize("case", mark_slow_except(CASE_IDS, "default probit"))
def test_scheduled_moves_preserve_joint_distribution(case):
    z = compute_geweke_z(case, apply_scheduled_moves, 2000, configure_chain=configure_two_modes)
    assert z < MAX_Z_SCORE


def omit_prior_ratio(monkeypatch):
    def bind_uncorrected(context):
        _, likelihood = context
        return likelihood.function

    monkeypatch.setattr(conjugate.compute_corrected_likelihood, "bind", bind_uncorrected)


def omit_weight_jacobian(monkeypatch):
    def edit_context(context):
        coordinates, likelihood = context
        return coordinates._replace(concentration=coordinates.concentration - 1), likelihood

    patch_context(monkeypatch, conjugate.compute_corrected_likelihood, edit_context)


def omit_gate_precision_jacobian(monkeypatch):
    def edit_context(context):
        coordinates, factor, gamma_parameters = context
        return coordinates, factor, gamma_parameters - np.array([1, 0])

    patch_context(monkeypatch, conjugate.multiply_gate_scale, edit_context)


@pytest.mark.parametrize(
    ("plant_error", "case", "apply_move"),
    [
        (omit_prior_ratio, "normal", apply_trajectory),
        (omit_weight_jacobian, "normal", apply_trajectory),
        (omit_gate_precision_jacobian, "default probit", apply_rescaling),
    ],
)
def test_planted_error_is_detected(plant_error, case, apply_move, monkeypatch):
    plant_error(monkeypatch)
    draw_count = 6000 if apply_move is apply_trajectory else 2000  # as without the error
    z = compute_geweke_z(case, apply_move, draw_count, configure_chain=configure_single_mode)
    assert z > MAX_Z_SCORE


def iter_samplers_at_prior_points(case, point_count):
    """Yield the sampler at prior draws that share the variables which the joint moves fix."""
    model = build_geweke_model(case)
    (sampler,), points = create_chain(model, 1).samplers, draw_prior_points(model, point_count)
    fixed = {name: points[0][name] for name in HYPERPARAMETER_NAMES if name in points[0]}
    for point in points:
        sampler.state.set_values(point | fixed)
        yield sampler


def compute_log_posterior_error(case):
    """Return the range of the difference from the reference, which should be a constant."""
    differences = []
    for sampler in iter_samplers_at_prior_points(case, 8):
        spec, point, (y, matrices, _) = sampler.spec, sampler.state.values, sampler.rows
        expected = reference.compute_log_prior(spec, point)
        expected += reference.compute_log_likelihood(spec, point, y, matrices, None)
        # The Jacobians of log σ and of the contrasts of the log weights.
        expected += np.log(point["component_precision"]).sum()
        expected += np.log(point.get("weight", 1)).sum()
        actual, _ = sampler.joint.evaluate_posterior(sampler.joint.get_coefficients())
        differences.append(actual - expected)
    return np.ptp(differences)


@pytest.mark.parametrize("case", CASE_IDS)
def test_corrected_log_posterior_matches_reference(case):
    assert compute_log_posterior_error(case) < 1e-5


def test_log_posterior_comparison_detects_planted_error(monkeypatch):
    omit_weight_jacobian(monkeypatch)
    assert compute_log_posterior_error("normal") > 0.1


def compute_gradient_error(case):
    """Return the maximum difference from central differences, relative to 1 + |gradient|."""
    errors, step = [], 1e-5
    for sampler in iter_samplers_at_prior_points(case, 3):
        evaluate, center = sampler.joint.evaluate_likelihood, sampler.joint.get_coefficients()
        expected = [
            (evaluate(center + shift)[0] - evaluate(center - shift)[0]) / (2 * step)
            for shift in step * np.eye(len(center))
        ]
        errors.append(np.abs(evaluate(center)[1] - expected) / (1 + np.abs(expected)))
    return np.max(errors)


@pytest.mark.parametrize("case", CASE_IDS)
def test_corrected_gradient_matches_finite_differences(case):
    assert compute_gradient_error(case) < 1e-5


def test_finite_differences_detect_uncorrected_gradient(monkeypatch):
    def edit_context(context):
        coordinates, likelihood = context
        return coordinates, likelihood._replace(gradient=likelihood.gradient.copy())

    patch_context(monkeypatch, conjugate.compute_corrected_likelihood, edit_context)
    assert compute_gradient_error("normal") > 0.1


@pytest.mark.parametrize("factor", [0.4, 3.0])
def test_gate_scaling_returns_change_in_log_hyperprior(factor):
    (sampler,) = iter_samplers_at_prior_points("default probit", 1)
    joint, precision = sampler.joint, sampler.state.values["gate_precision"]
    initial = float(precision)
    joint.scaling.factor[0] = factor
    change = joint.scaling.function(joint.scaling.predictors[0])
    assert precision == pytest.approx(initial / factor**2)
    values = np.array([initial, precision])
    before, after = stats.gamma.logpdf(values, 0.5, scale=2) + np.log(values)
    assert change == pytest.approx(after - before, rel=1e-9)
    updated_precision = joint.slab.precision.copy()
    sampler.state.reload()
    np.testing.assert_allclose(updated_precision, joint.slab.precision)


def test_cached_likelihood_is_current_after_gate_rescaling():
    chain = create_chain(build_geweke_model("default probit"), 1)
    (sampler,), (schedule,) = chain.samplers, chain.schedules
    configure_single_mode(chain)
    sampler.sweep()
    schedule.hamiltonian()
    sampler.state.finalize()
    cached = sampler.joint.state.cached_likelihood
    correction = cached[-1] - sampler.compute_log_likelihood()  # does not depend on the gate
    assert sum(schedule.rescaling() for _ in range(10))
    sampler.state.finalize()
    assert sampler.state.valid_cache[0] == GRADIENT_CACHE
    assert cached[-1] - correction == pytest.approx(sampler.compute_log_likelihood(), rel=1e-9)
    _, gradient = sampler.joint.evaluate_likelihood(sampler.joint.get_coefficients())
    np.testing.assert_allclose(cached[:-1], gradient)
