"""Geweke's (2004) test: alternating y | θ with a move on θ | y must leave the prior invariant."""

from itertools import product

import pytest

import pymc_smoothmix as smx
from pymc_smoothmix.kernels.likelihood import mixture
from pymc_smoothmix.kernels.moves import allocations, hamiltonian
from pymc_smoothmix.kernels.selection import blocks, newton, subsets, transitions
from tests.cases import CASES, FAMILY_CASES, FEATURE_CASES, build_case_model, mark_slow_except
from tests.inference.newton_geweke import (
    apply_newton_moves,
    apply_prior_moves,
    apply_trajectory,
    compute_long_chain_z_score,
    sweep_blocks,
)
from tests.kernels.interpreter import interpret_moves
from tests.monte_carlo import MAX_Z_SCORE

pytestmark = pytest.mark.filterwarnings("ignore:Mean of empty slice", "ignore:overflow")


def move_by_newton(chain):
    """Apply no trajectory afterwards, since it would mask an error in the Newton move."""
    apply_prior_moves(chain)
    return apply_newton_moves(chain, 2)


def move_by_trajectory(chain):
    """Apply a Newton move first, since a trajectory never changes the indicators."""
    apply_prior_moves(chain)
    return apply_newton_moves(chain, 1), apply_trajectory(chain, 4, 0.4)


@pytest.mark.parametrize(
    ("case", "scheme"),
    mark_slow_except(
        product(CASES, ["given_allocations", "summed_out"]),
        ("gaussian separate", "given_allocations"),
        ("negative binomial proportional", "summed_out"),
        ("beta reference", "summed_out"),
        ("poisson probit", "summed_out"),
    ),
)
def test_block_sweep_preserves_joint_distribution(case, scheme):
    assert compute_long_chain_z_score(case, sweep_blocks, 3000, scheme=scheme) < MAX_Z_SCORE


@pytest.mark.parametrize(
    ("case", "move"),
    mark_slow_except(
        product(CASES, [move_by_newton, move_by_trajectory]),
        ("poisson published", move_by_newton),
        ("gaussian separate", move_by_trajectory),
    ),
)
def test_joint_move_preserves_joint_distribution(case, move):
    assert compute_long_chain_z_score(case, move, 4000) < MAX_Z_SCORE


@pytest.mark.parametrize(
    ("case", "move"),
    mark_slow_except(
        product(FEATURE_CASES, [sweep_blocks, move_by_newton, move_by_trajectory]),
        ("panel", sweep_blocks),
        ("learnt inclusion", move_by_newton),
    ),
)
def test_move_preserves_joint_distribution_with_optional_features(case, move):
    assert compute_long_chain_z_score(case, move, 3000) < MAX_Z_SCORE


@pytest.mark.slow
@pytest.mark.parametrize("case", FAMILY_CASES)
def test_block_sweep_preserves_joint_distribution_for_each_family(case):
    assert compute_long_chain_z_score(case, sweep_blocks, 3000, scheme="both") < MAX_Z_SCORE


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"hessian": "expected", "newton_steps": 2},
        {"hessian": "outer", "degrees_of_freedom": 3},
        {"newton_steps": 3, "flips": 1},
    ],
    ids=str,
)
def test_block_sweep_preserves_joint_distribution_with_step_options(options):
    case = "negative binomial proportional"
    z = compute_long_chain_z_score(case, sweep_blocks, 3000, scheme="both", **options)
    assert z < MAX_Z_SCORE


def omit_proposal_ratio(monkeypatch):
    monkeypatch.setattr(transitions, "compute_t_log_density", lambda *_: 0.0)


def omit_scan_ratio(monkeypatch):
    def scan_indicators(*arguments):
        return subsets.scan_indicators(*arguments)[0], 0.0

    monkeypatch.setattr(transitions, "scan_indicators", scan_indicators)


def omit_slab_normalizer(monkeypatch):
    monkeypatch.setattr(blocks, "compute_log_prior", newton.compute_log_prior_without_det)


def omit_gate_from_allocations(monkeypatch):
    def draw_allocations(rng, kernels, data, state):
        gate, state.eta[-1] = state.eta[-1].copy(), 0
        mixture.draw_allocations(rng, kernels, data, state)
        state.eta[-1] = gate

    monkeypatch.setattr(allocations, "draw_allocations", draw_allocations)


def omit_kinetic_energy(monkeypatch):
    def accept_or_reject(rng, current, proposed, _):
        return transitions.accept_or_reject(rng, current, proposed, 0.0)

    monkeypatch.setattr(hamiltonian, "accept_or_reject", accept_or_reject)


def mark_slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("plant_error", "case", "move", "draw_count"),
    [
        (None, "poisson regression", sweep_blocks, 1500),
        (omit_proposal_ratio, "poisson regression", sweep_blocks, 1500),
        mark_slow(omit_scan_ratio, "poisson regression", sweep_blocks, 2000),
        mark_slow(omit_slab_normalizer, "poisson regression", sweep_blocks, 1500),
        mark_slow(omit_gate_from_allocations, "generalized poisson", sweep_blocks, 1000),
        (None, "poisson regression", move_by_trajectory, 1500),
        mark_slow(omit_proposal_ratio, "poisson regression", move_by_newton, 5000),
        (omit_kinetic_energy, "poisson regression", move_by_trajectory, 1500),
    ],
    ids=lambda value: getattr(value, "__name__", value),
)
def test_planted_error_is_detected(plant_error, case, move, draw_count, monkeypatch):
    smx.NewtonSelection(model=build_case_model(case))  # compiles before the kernels are patched
    interpret_moves(monkeypatch)
    if plant_error:
        plant_error(monkeypatch)
    # Without the scan ratio the inclusion odds count twice, which is clearest far from even odds.
    inclusion = 0.15 if plant_error is omit_scan_ratio else 0.4
    # Only the adaptive scheme has joint moves.
    scheme = "given_allocations" if move is sweep_blocks else "adaptive"
    z = compute_long_chain_z_score(
        case, move, draw_count, inclusion, scheme=scheme, hessian="expected"
    )
    print(f"z = {z:.1f}")
    assert z > MAX_Z_SCORE if plant_error else z < MAX_Z_SCORE
