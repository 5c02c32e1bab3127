"""Joint-distribution tests of the moves under learnt scales, heredity and a minimum dispersion."""

import numpy as np
import pytest
from scipy import integrate, stats

import pymc_smoothmix as smx
from pymc_smoothmix.inference.variational.gamma_factor import GammaFactor
from pymc_smoothmix.kernels.chain import SAMPLE
from pymc_smoothmix.kernels.moves import inclusion, scales
from pymc_smoothmix.kernels.random.truncated_gamma import draw_truncated_gammas
from pymc_smoothmix.kernels.selection import local_jump, newton, transitions
from pymc_smoothmix.kernels.selection.heredity import compute_log_heredity
from tests import reference
from tests.cases import get_spec, mark_slow_except
from tests.inference.newton_geweke import (
    DEFAULT_PRIOR_CASES,
    apply_newton_moves,
    apply_prior_moves,
    apply_trajectory,
    build_default_prior_model,
    compute_short_chains_z_score,
    sweep_blocks,
)
from tests.kernels.interpreter import call_interpreted, interpret_moves
from tests.monte_carlo import MAX_Z_SCORE

pytestmark = pytest.mark.filterwarnings("ignore:overflow")


def move_jointly(chain):
    apply_prior_moves(chain)
    apply_newton_moves(chain, 2)
    apply_trajectory(chain, 3, 0.3)


def rescale_predictors(chain):
    move = chain.schedules[0].rescaling
    move.context.mean_acceptance[...] = 1  # enables the move for every predictor
    move.context.steep_frequency[1::2] = 1  # any fixed subset is valid
    move(SAMPLE)


CASES_AND_MOVES = [
    (case, move)
    for case in DEFAULT_PRIOR_CASES
    for move in (sweep_blocks, move_jointly, rescale_predictors)
    if move is not rescale_predictors or not case.startswith("bounded")
]


@pytest.mark.parametrize(
    ("case", "move"),
    mark_slow_except(
        CASES_AND_MOVES,
        ("mixture", sweep_blocks),
        ("hierarchical slopes", move_jointly),
        ("mixture", rescale_predictors),
        ("hierarchy", move_jointly),
        ("large factor", sweep_blocks),
        ("bounded gaussian", move_jointly),
    ),
)
def test_move_preserves_joint_distribution(case, move):
    assert compute_short_chains_z_score(build_default_prior_model(case), move, 600) < MAX_Z_SCORE


@pytest.mark.slow
@pytest.mark.parametrize(("case", "move"), CASES_AND_MOVES)
def test_move_preserves_joint_distribution_in_many_chains(case, move):
    assert compute_short_chains_z_score(build_default_prior_model(case), move, 5000) < MAX_Z_SCORE


def sweep_with_interpreted_prior_moves(chain):
    (sampler,) = chain.samplers
    for move in sampler.prior_moves:
        call_interpreted(move)
    sampler.sweep(SAMPLE)


def plant_no_error(monkeypatch):
    """Leave the kernels unchanged, as a control."""


def count_coefficients_twice(monkeypatch):
    build_conditional = scales._build_conditional

    def build_incorrect_conditional(*arguments):
        conditional = build_conditional(*arguments)
        return conditional._replace(coefficient_count=2 * conditional.coefficient_count)

    monkeypatch.setattr(scales, "_build_conditional", build_incorrect_conditional)


def omit_exclusion_probability(monkeypatch):
    def compute_violation_penalty(heredity, included):
        log_heredity = compute_log_heredity(heredity, included)
        return log_heredity * (log_heredity < -1e50)

    interpret_moves(monkeypatch)
    monkeypatch.setattr(newton, "compute_log_heredity", compute_violation_penalty)


def use_local_jumps(monkeypatch):
    interpret_moves(monkeypatch)
    monkeypatch.setattr(transitions, "_chooses_local_jump", lambda *_: True)


def omit_local_proposal_density(monkeypatch):
    use_local_jumps(monkeypatch)
    monkeypatch.setattr(local_jump, "compute_log_proposal", lambda *_: 0.0)


def omit_scale_prior(monkeypatch):
    interpret_moves(monkeypatch)
    monkeypatch.setattr(scales, "_sum_log_priors", lambda _: 0.0)


def patch_interpreted_context(monkeypatch, native_function, transform):
    """Interpret all moves, and pass `transform(context)` to `native_function`."""
    py_func = native_function.py_func
    interpret_moves(monkeypatch)
    monkeypatch.setattr(
        native_function, "py_func", lambda pointer, phase: py_func([transform(pointer[0])], phase)
    )


def remove_heredity(context):
    heredity = context.slab.heredity
    slab = context.slab._replace(heredity=heredity._replace(pairs=heredity.pairs[:0]))
    return context._replace(slab=slab)


def count_ineligible_terms_as_excluded(monkeypatch):
    patch_interpreted_context(
        monkeypatch, inclusion.update_inclusion_probabilities, remove_heredity
    )


def set_ineligible_indicators_to_zero(monkeypatch):
    patch_interpreted_context(monkeypatch, inclusion.update_excluded_terms, remove_heredity)


def double_pseudo_prior_sd(monkeypatch):
    def double_sd(context):
        return context._replace(pseudo_sd=2 * context.pseudo_sd)

    patch_interpreted_context(monkeypatch, inclusion.update_excluded_terms, double_sd)


@pytest.mark.parametrize(
    ("patch_kernels", "move", "is_error"),
    [
        (plant_no_error, sweep_with_interpreted_prior_moves, False),
        (count_coefficients_twice, sweep_with_interpreted_prior_moves, True),
        (use_local_jumps, sweep_blocks, False),
        pytest.param(omit_exclusion_probability, sweep_blocks, True, marks=pytest.mark.slow),
        (omit_local_proposal_density, sweep_blocks, True),
        (omit_scale_prior, rescale_predictors, True),
        (interpret_moves, apply_prior_moves, False),
        (count_ineligible_terms_as_excluded, apply_prior_moves, True),
        (set_ineligible_indicators_to_zero, apply_prior_moves, True),
        (double_pseudo_prior_sd, apply_prior_moves, True),
    ],
    ids=lambda value: getattr(value, "__name__", value),
)
def test_planted_error_is_detected(patch_kernels, move, is_error, monkeypatch):
    model = build_default_prior_model("hierarchy")
    smx.NewtonSelection(model=model)  # compiles before the kernels are patched
    patch_kernels(monkeypatch)
    # The omitted exclusion probability is a small bias, of z ≈ 4 in 1,500 chains.
    chain_count = 4000 if patch_kernels is omit_exclusion_probability else 1500
    z = compute_short_chains_z_score(model, move, chain_count)
    print(f"z = {z:.1f}")
    assert (z > MAX_Z_SCORE) == is_error


@pytest.mark.parametrize("case", ["mixture", "three hierarchical", "reference", "bounded gamma"])
def test_model_logp_matches_reference(case):
    model, rng = build_default_prior_model(case), np.random.default_rng(0)
    spec, logp = get_spec(model), model.compile_logp(jacobian=False, mode="FAST_COMPILE")
    y, matrices = spec.data.y, spec.build_matrices(spec.data.frame)
    for _ in range(5):
        point = reference.draw_prior(spec, rng)
        for name in point:  # also sets the indicators of ineligible terms
            if name.endswith("_included"):
                point[name] = rng.binomial(1, 0.6, point[name].shape)
        expected = reference.compute_log_prior(spec, point)
        expected += reference.compute_log_likelihood(spec, point, y, matrices).sum()
        assert logp(reference.transform_point(point)) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    ("shape", "upper"), [(0.3, 0.01), (0.3, 2), (2, 1), (2, 1.5), (500, 480), (500, 50)]
)
def test_truncated_gamma_matches_quadrature(shape, upper):
    # On u = log(upper/x) the density is smooth for any shape.
    u = np.linspace(0, 60 / shape + 10 / np.sqrt(shape), 400_001)
    density = np.exp(-shape * u - upper * np.expm1(-u))
    cdf = integrate.cumulative_trapezoid(density, u, initial=0)
    density, cdf = density / cdf[-1], cdf / cdf[-1]
    draws = draw_truncated_gammas(
        np.random.default_rng(0), np.array([shape], float), np.array([upper], float), 20_000
    )
    assert stats.kstest(np.log(upper / draws[:, 0]), lambda v: np.interp(v, u, cdf)).pvalue > 1e-4

    factor, x = GammaFactor(shape, 1.0, upper), upper * np.exp(-u)
    assert factor.compute_mean() == pytest.approx(np.trapezoid(x * density, u), rel=1e-5)
    assert factor.compute_mean_log() == pytest.approx(
        np.trapezoid(np.log(x) * density, u), abs=1e-5
    )
    log_prior = stats.gamma.logpdf(x, 2) - stats.gamma.logcdf(upper, 2) + np.log(x)
    divergence = np.trapezoid(density * (np.log(density + 1e-300) - log_prior), u)
    assert factor.compute_divergence(2, 1) == pytest.approx(divergence, abs=1e-4)
