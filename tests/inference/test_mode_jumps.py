"""Moves that use the known modes preserve the posterior, however inaccurate those modes are."""

from functools import cache

import numba
import numpy as np
import pytest

import pymc_smoothmix as smx
from pymc_smoothmix.inference.modes.laplace import (
    Mode,
    bind_laplace_estimate,
    expand_at_state,
    refine_mode,
)
from pymc_smoothmix.inference.modes.permutations import get_relabelling_matrix
from pymc_smoothmix.inference.samplers.layout import FORCED
from pymc_smoothmix.kernels.chain import SAMPLE
from pymc_smoothmix.kernels.joint import modes as mode_kernels
from pymc_smoothmix.kernels.moves import hamiltonian, joint_newton, mode_jump
from tests import known_mixture, reference
from tests.cases import CASES, build_case_model, build_three_cluster_model, mark_slow_except
from tests.inference.newton_geweke import (
    apply_newton_moves,
    apply_prior_moves,
    apply_term_jumps,
    apply_trajectory,
    build_default_prior_model,
    compute_long_chain_z_score,
    compute_short_chains_z_score,
    set_fixed_curvature,
)
from tests.kernels.interpreter import call_interpreted, interpret_moves
from tests.monte_carlo import MAX_Z_SCORE, compute_max_abs_z, compute_one_sample_z


@cache
def write_arbitrary_modes(chain):
    """Write, once, two overlapping modes near the prior mean, of unequal curvature and mass."""
    slab, mode_table, modes = chain.samplers[0].joint.slab, chain.schedules[0].mode_table, []
    fixed_curvature = mode_table.known_modes.table.curvature[0]
    direction = np.resize([1, -1, -1], len(slab.mean)) / np.sqrt(np.diag(slab.precision))
    for shift, curvature_factor, log_mass in ((0.3, 0.1, 0.0), (-0.3, 0.6, -2.0)):
        included = (slab.indicator_index == FORCED) | (shift > 0)
        value = included * (slab.mean + shift * direction)
        curvature = curvature_factor * fixed_curvature
        modes.append(Mode(included, value, 0 * value, curvature, log_mass, is_fitted_to_bulk=True))
    mode_table.write(modes)


def jump_between_modes(chain):
    apply_prior_moves(chain)
    write_arbitrary_modes(chain)
    return sum(chain.schedules[0].mode_jump(SAMPLE) for _ in range(3)) > 0


def move_by_newton_given_mode(chain):
    apply_prior_moves(chain)
    write_arbitrary_modes(chain)
    return apply_newton_moves(chain, 2)


def move_by_trajectory_given_mode(chain):
    move_by_newton_given_mode(chain)  # a trajectory never changes the indicators
    return np.mean([apply_trajectory(chain, 4, 0.3) for _ in range(2)])


def scan_terms_given_mode(chain):
    apply_prior_moves(chain)
    write_arbitrary_modes(chain)
    return apply_term_jumps(chain, chain.schedules[0].term_jumps, 1)


MIXTURES = [*(name for name, case in CASES.items() if "components" in case), "learnt inclusion"]
MOVES = [
    jump_between_modes,
    move_by_newton_given_mode,
    move_by_trajectory_given_mode,
    scan_terms_given_mode,
]


@pytest.mark.parametrize(
    ("case", "move"),
    mark_slow_except(
        [(case, move) for case in MIXTURES for move in MOVES],
        ("learnt inclusion", jump_between_modes),
    ),
)
def test_move_preserves_joint_distribution(case, move):
    assert compute_long_chain_z_score(case, move, 4000) < MAX_Z_SCORE


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("move", mark_slow_except(MOVES, jump_between_modes))
def test_move_preserves_joint_distribution_under_learnt_scales_and_heredity(move):
    model = build_default_prior_model("mixture")
    assert compute_short_chains_z_score(model, move, 2000) < MAX_Z_SCORE


def omit_mode_choice_ratio(monkeypatch):
    monkeypatch.setattr(mode_jump, "_compute_log_choice_ratio", lambda *_: 0.0)


def omit_assignment_ratio(monkeypatch, module=mode_jump):
    def accept_unconditionally(rng, modes, current, proposed, *_):
        return proposed.value is not current.value

    monkeypatch.setattr(module, "accept_given_mode", accept_unconditionally)


@cache
def write_modes_of_unequal_step_size(chain):
    """Write, once, modes at high and at low intercepts, with very short steps near the second.

    Without the factor ρ(c | β′)/ρ(c | β), a move then transports mass towards the second mode.
    """
    joint, mode_table = chain.samplers[0].joint, chain.schedules[0].mode_table
    predictors, _, columns = joint.coefficient_indices.T
    shift, size = (predictors == 0) & (columns == 0), len(columns)
    included, gradient = np.ones(size, dtype=bool), np.zeros(size)
    values = joint.slab.mean + shift, joint.slab.mean - shift
    mode_table.write(
        [Mode(included, v, gradient, np.eye(size), 0.0, is_fitted_to_bulk=True) for v in values]
    )
    mode_table.known_modes.table.curvature[1] *= 1000


@pytest.mark.parametrize("is_error", [False, True])
@pytest.mark.parametrize("module", [joint_newton, hamiltonian], ids=["newton", "trajectory"])
def test_omitted_mode_assignment_ratio_is_detected(module, is_error, monkeypatch):
    def apply_move(chain):
        write_modes_of_unequal_step_size(chain)
        return (
            apply_trajectory(chain, 4, 0.3)
            if module is hamiltonian
            else apply_newton_moves(chain, 2)
        )

    model = build_case_model("learnt inclusion", rows=4, formula="y ~ x", gate="~ 1")
    smx.NewtonSelection(model=model)  # compiles before the kernels are patched
    if is_error:
        interpret_moves(monkeypatch)
        omit_assignment_ratio(monkeypatch, module)
    z = compute_short_chains_z_score(model, apply_move, 600)
    print(f"z = {z:.1f}")
    assert (z > MAX_Z_SCORE) == is_error


@pytest.mark.parametrize("plant_error", [None, omit_mode_choice_ratio, omit_assignment_ratio])
def test_modes_of_equal_mass_are_equally_frequent_if_one_is_listed_twice(plant_error, monkeypatch):
    chain = smx.NewtonSelection(model=build_three_cluster_model(), rng=1).chain
    (sampler,), (schedule,), modes = chain.samplers, chain.schedules, []
    for threshold in (-4, 4):
        sampler.initialize((sampler.rows.y > threshold).astype(np.int64))
        modes.append(refine_mode(sampler.joint, bind_laplace_estimate(sampler.joint)))
    modes[0].log_mass += 2
    schedule.mode_table.write([modes[0], *modes])
    unvisited_masses = schedule.mode_table.known_modes.table.unvisited_masses
    assert unvisited_masses.sum() == pytest.approx(1)
    if plant_error:
        plant_error(monkeypatch)
    is_upper_mode = []
    for _ in range(3000):
        call_interpreted(schedule.mode_jump) if plant_error else schedule.mode_jump(SAMPLE)
        is_upper_mode.append([chain.values["mu_intercept"].sum() > 0])
    z = compute_max_abs_z(compute_one_sample_z([is_upper_mode], 0.5))
    print(f"z = {z:.1f}")
    assert z > MAX_Z_SCORE if plant_error else z < MAX_Z_SCORE
    assert unvisited_masses.sum() == schedule.statistics["unvisited_mass"][0] == 0


def test_every_chain_of_default_fit_visits_both_modes():
    fit = smx.fit(build_three_cluster_model(), **known_mixture.QUIET_OPTIONS)
    is_upper_mode = fit.idata.posterior["mu_intercept"].values.sum(axis=-1, keepdims=True) > 0
    assert fit.diagnosis.ok
    assert np.ptp(is_upper_mode.astype(int), axis=1).all()
    assert compute_max_abs_z(compute_one_sample_z(is_upper_mode, 0.5)) < MAX_Z_SCORE


def test_assignment_ratio_applies_to_local_jump_that_leaves_intercepts_unchanged(monkeypatch):
    chain = smx.NewtonSelection(model=build_default_prior_model("large factor"), rng=1).chain
    (sampler,) = chain.samplers
    sampler.initialize(np.zeros(len(sampler.rows.y), dtype=np.int64))
    set_fixed_curvature(chain, expand_at_state(sampler.joint).curvature)
    # With two labelled modes and ρ(c | β′) = 0, the second stage must reject every proposal.
    chain.schedules[0].mode_table.known_modes.table.counts[1] = 2
    interpret_moves(monkeypatch)
    monkeypatch.setattr(joint_newton, "draw_labelled_mode", lambda *_: (0, 1.0))
    monkeypatch.setattr(mode_kernels, "assign_modes", lambda *_: np.zeros(2))
    initial_coefficients = sampler.joint.get_coefficients()
    assert apply_newton_moves(chain, 100) > 0.01  # in the first stage
    np.testing.assert_array_equal(sampler.joint.get_coefficients(), initial_coefficients)


write_curvature, build_expansion = mode_kernels.write_curvature, mode_jump._build_expansion


@numba.njit
def relabel_mode(modes, index, slab, indicator_count):
    """Return the results of the compiled `_build_expansion` and `write_curvature`."""
    curvature = np.empty_like(slab.precision)
    write_curvature(modes, index, slab.precision, curvature)
    return build_expansion(modes, index, slab, indicator_count), curvature


def draw_mode(sampler, rng):
    """Return an expansion at a prior draw, with the exact gradient and an arbitrary curvature."""
    sampler.state.set_values(reference.draw_prior(sampler.spec, rng))
    joint, value = sampler.joint, sampler.joint.get_coefficients()
    gradient, factor = joint.evaluate_likelihood(value)[1], rng.normal(size=(len(value),) * 2)
    return Mode(joint.is_included, value, gradient, factor @ factor.T, 0.0, is_fitted_to_bulk=True)


@pytest.mark.parametrize("gate_link", ["logit", "probit"])
@pytest.mark.parametrize("sharing", ["hierarchical", "separate", "proportional", "reference"])
def test_relabelling_matches_dense_algebra_and_preserves_likelihood(sharing, gate_link):
    options = {"priors": "default"} if sharing == "hierarchical" else {}
    model = build_case_model("gaussian separate", sharing=sharing, gate_link=gate_link, **options)
    chain, rng = smx.NewtonSelection(model=model).chain, np.random.default_rng(0)
    (sampler,), mode_table = chain.samplers, chain.schedules[0].mode_table
    joint, slab = sampler.joint, sampler.joint.slab
    mode_table.write(modes := [draw_mode(sampler, rng) for _ in range(2)])
    # Numba cannot unbox the assignment's `BoundFunction`, which the relabelling does not call.
    known_modes = mode_table.known_modes._replace(assignment=0)
    orders = known_modes.permutations.orders
    assert len(np.unique(orders, axis=0)) == 6

    def compute_expert_predictors(value):
        joint.included[...] = True
        joint.set_coefficients(value)
        point, matrices = sampler.state.values, sampler.rows.matrices
        return np.array(reference.compute_linear_predictors(sampler.spec, point, matrices)[:-1])

    for index, (mode_index, permutation) in enumerate(np.ndindex(len(modes), len(orders))):
        mode = modes[mode_index]
        matrix = get_relabelling_matrix(known_modes.permutations, permutation)
        inverse = np.linalg.inv(matrix)
        point, curvature = relabel_mode(known_modes, index, slab, len(joint.included))

        expected_curvature = slab.precision + inverse.T @ mode.curvature @ inverse
        assert curvature == pytest.approx(expected_curvature, abs=1e-9)
        assert point.curvature == pytest.approx(expected_curvature, abs=1e-9)
        assert point.value == pytest.approx(matrix @ mode.value, abs=1e-9)
        assert point.gradient == pytest.approx(mode.gradient @ inverse, abs=1e-9)
        indicators = slab.indicator_index[np.abs(matrix) @ mode.included > 0]
        expected_included = np.flatnonzero(np.isin(slab.indicator_index, indicators))
        np.testing.assert_array_equal(point.included, expected_included)

        expected_predictors = compute_expert_predictors(mode.value)[:, orders[permutation]]
        assert compute_expert_predictors(point.value) == pytest.approx(expected_predictors)
        log_likelihood, gradient = joint.evaluate_likelihood(point.value)
        assert log_likelihood == pytest.approx(joint.evaluate_likelihood(mode.value)[0], abs=1e-9)
        assert gradient == pytest.approx(point.gradient, abs=1e-9)
