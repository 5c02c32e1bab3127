"""Joint-distribution tests of each move of the group-level terms and smooths."""

import numpy as np
import pytest

import pymc_smoothmix as smx
from pymc_smoothmix.kernels.chain import SAMPLE, TUNE, MoveTable
from pymc_smoothmix.kernels.multilevel import (
    batched,
    centered_move,
    covariance_move,
    hyperparameters,
    level_move,
    nested_move,
    shift_move,
    smoothness_move,
)
from tests import reference
from tests.cases import get_spec, mark_slow_except
from tests.inference.newton_geweke import compute_short_chains_z_score
from tests.kernels.interpreter import call_interpreted
from tests.monte_carlo import MAX_Z_SCORE
from tests.multilevel_cases import GROUP_CASES, SMOOTH_CASES, build_multilevel_model

pytestmark = pytest.mark.filterwarnings("ignore:overflow")

MOVES = {
    "levels": level_move.update_levels,
    "centered": centered_move.update_centered_covariance,
    "covariance": covariance_move.update_covariance,
    "shift": shift_move.shift_fixed_effects,
    "nested": nested_move.update_nested_terms,
    "smoothness": smoothness_move.update_smoothness,
}


def tune_term_moves(chain):
    """Fit the surrogates, without which the moves would not shift the other variables."""
    (sampler,) = chain.samplers
    for _ in range(30):
        for move in sampler.leading_moves:
            move(TUNE)


def compute_z(case, name, chain_count, is_interpreted=False):
    """Test the move `name` alone, beside the moves that only prepare its arrays."""
    call_count = 0

    def apply_leaves(move):
        nonlocal call_count
        if isinstance(move.context, MoveTable):
            for callee in move._callees:
                apply_leaves(callee)
        elif move.function is MOVES[name]:
            call_count += 1
            call_interpreted(move) if is_interpreted else move(SAMPLE)
        elif move.function not in MOVES.values():
            move(SAMPLE)

    def apply_move(chain):
        for move in chain.samplers[0].leading_moves:
            apply_leaves(move)

    model = build_multilevel_model(case)
    z = compute_short_chains_z_score(model, apply_move, chain_count, tune_term_moves)
    print(f"z = {z:.1f}")
    assert call_count
    return z


CASES_AND_MOVES = [
    *((case, name) for case in GROUP_CASES for name in list(MOVES)[:4]),
    *((case, "nested") for case in ("nested", "partly nested", "reference")),
    *((case, "smoothness") for case in SMOOTH_CASES),
]


@pytest.mark.parametrize(
    ("case", "name"),
    mark_slow_except(
        CASES_AND_MOVES,
        ("gate", "levels"),
        ("three effects", "centered"),
        ("separate", "covariance"),
        ("intercepts", "shift"),
        ("nested", "nested"),
        ("smooth mixture", "smoothness"),
    ),
)
def test_move_preserves_joint_distribution(case, name):
    assert compute_z(case, name, 1000) < MAX_Z_SCORE


@pytest.mark.parametrize("case", mark_slow_except(GROUP_CASES | SMOOTH_CASES, "smooth gate"))
def test_whole_draw_preserves_joint_distribution(case):
    """The sweeps and joint moves must read the effects that the terms' moves have updated."""
    model = build_multilevel_model(case)
    z = compute_short_chains_z_score(model, lambda c: c.schedules[0].move(), 1000, tune_term_moves)
    assert z < MAX_Z_SCORE


def return_zero(*_):
    return 0.0


def omit_reverse_odds(function):
    """Apply prior odds of e² to an entering term only."""
    return lambda rng, term, units: function(rng, term, units) + 2 * term.included[0]


def negate_response(function):
    return lambda move, response, effects: function(move, -response, effects)


def omit_scale_jacobian(function):
    return lambda move, block, index, value, log_factor: (
        function(move, block, index, value, log_factor) + 2 * log_factor
    )


def omit_level_prior(function):
    def evaluate(target, included, value):
        point = function(target, included, value)
        square = np.sum(shift_move._compute_standardized(target, value) ** 2)
        return point._replace(log_posterior=point.log_posterior + square / 2)

    return evaluate


@pytest.mark.parametrize("is_planted", [True, pytest.param(False, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("case", "name", "module", "function_name", "replace"),
    [
        ("intercepts", "levels", level_move, "_add_log_proposal_ratio", lambda _: return_zero),
        ("intercepts", "centered", hyperparameters, "_compute_log_jacobian", lambda _: return_zero),
        ("nested", "covariance", covariance_move, "_compute_log_jacobian", lambda _: return_zero),
        ("intercepts", "covariance", covariance_move, "_propose_flip", omit_reverse_odds),
        ("nested", "shift", shift_move, "_evaluate_sheared", omit_level_prior),
        ("nested", "nested", nested_move, "_write_quadratic", negate_response),
        ("smooth", "smoothness", smoothness_move, "_compute_log_prior", omit_scale_jacobian),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_planted_error_is_detected(
    case, name, module, function_name, replace, is_planted, monkeypatch
):
    smx.NewtonSelection(model=build_multilevel_model(case))  # compiles before the patch
    monkeypatch.setattr(batched, "log", np.log)
    if is_planted:
        monkeypatch.setattr(module, function_name, replace(getattr(module, function_name)))
    assert (compute_z(case, name, 1500, is_interpreted=True) > MAX_Z_SCORE) == is_planted


@pytest.mark.parametrize("case", ["three effects", "reference", "gate", "panel", "smooth gate"])
def test_model_logp_matches_reference(case):
    model, rng = build_multilevel_model(case), np.random.default_rng(0)
    spec, logp = get_spec(model), model.compile_logp(jacobian=False, mode="FAST_COMPILE")
    y, matrices = spec.data.y, spec.build_matrices(spec.data.frame)
    for _ in range(4):
        point = reference.draw_prior(spec, rng)
        expected = reference.compute_log_prior(spec, point)
        expected += reference.compute_log_likelihood(spec, point, y, matrices).sum()
        assert logp(reference.transform_point(point)) == pytest.approx(expected, rel=1e-6)
