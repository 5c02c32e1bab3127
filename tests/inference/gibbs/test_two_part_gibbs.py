"""`TwoPartGibbs`: Geweke's (2004) joint-distribution test, and exact enumeration."""

from itertools import product

import numpy as np
import pytest
from scipy import special, stats

import pymc_smoothmix as smx
from pymc_smoothmix.inference.modes.laplace import Mode
from pymc_smoothmix.kernels.chain import TUNE
from pymc_smoothmix.kernels.conjugate import atom_allocations, dirichlet_process
from pymc_smoothmix.kernels.conjugate.scale_regression import update_scale_slopes
from pymc_smoothmix.kernels.moves.block_sweep import sweep_blocks
from pymc_smoothmix.kernels.moves.dirichlet_process import (
    update_atoms,
    update_lasso_slopes,
    update_spike_slab_slopes,
)
from pymc_smoothmix.kernels.moves.lasso import multiply_lasso_scales, update_lasso_prior
from pymc_smoothmix.kernels.multilevel.atoms import load_atoms
from tests import two_part_reference as reference
from tests.cases import get_spec, mark_slow_except, sample_fit
from tests.inference.gibbs.bound_moves import find_move, patch_context
from tests.kernels.interpreter import interpret_moves
from tests.monte_carlo import (
    MAX_Z_SCORE,
    compute_joint_distribution_z_score,
    compute_max_abs_z,
    compute_one_sample_z,
)

PARTICIPATION, AMOUNT = 0, -1
TERM_CASES = "groups", "smooth", "scale and groups"


def create_chain(case, rng):
    return smx.TwoPartGibbs(model=reference.build_model(case), rng=rng, sweeps=2).chain


def compute_amount_z(case, chain_count):
    rng = np.random.default_rng(7)
    sampler = create_chain(case, rng).samplers[AMOUNT]
    spec, (y, matrices, _) = sampler.spec, sampler.rows
    for _ in range(30 * (case in TERM_CASES)):
        sampler.sweep(TUNE)  # fits the surrogates

    def simulate_response(point):
        weight, mean, sd = reference.compute_amount_parameters(spec, point, matrices)
        allocation = (np.log(weight + 1e-300) + rng.gumbel(size=mean.shape)).argmax(axis=0)
        indices = allocation, np.arange(len(y))
        y[...] = rng.normal(mean[indices], sd[indices])
        regression, *_ = find_move(sampler.sweep, update_atoms).context
        regression.y[...] = y - reference.get_column(spec, matrices, "offset", 0.0)
        if case in TERM_CASES:
            find_move(sampler.sweep, load_atoms).context.experts.data.response[0] = y
            sampler.state.reload()  # recomputes y minus the group-level terms

    def apply_move():
        for move in (*sampler.prior_moves, sampler.sweep):
            move()

    def compute_fit_statistic(point):
        weight, mean, sd = reference.compute_amount_parameters(spec, point, matrices)
        return np.log((weight * np.exp(-(((y - mean) / sd) ** 2) / 2) / sd).sum(0) + 1e-3).sum()

    points = [reference.draw_prior(spec, rng) for _ in range(chain_count)]
    return compute_joint_distribution_z_score(
        sampler.state, points, simulate_response, apply_move, compute_fit_statistic
    )


def apply_sweep(sampler, schedule):
    return sampler.sweep()


def apply_rescaling(sampler, schedule):
    return schedule.rescaling()


def apply_joint_move(sampler, schedule):
    move = schedule.joint_newton if sampler.joint.has_selection else schedule.hamiltonian
    return (move() + move()) / 2


def apply_all_moves(sampler, schedule):
    schedule.rescaling()
    return sampler.sweep() if sampler.rng.random() < 0.5 else apply_joint_move(sampler, schedule)


def compute_participation_z(case, chain_count, apply_move=apply_all_moves):
    """Test the prior moves, followed by `apply_move(sampler, schedule)`."""
    rng = np.random.default_rng(7)
    chain = create_chain(case, rng)
    sampler, schedule = chain.samplers[PARTICIPATION], chain.schedules[PARTICIPATION]
    spec, joint, matrix = sampler.spec, sampler.joint, sampler.rows.matrices[0]
    exposure = np.exp(reference.get_column(spec, sampler.rows.matrices, "offset", 0.0))
    is_positive = find_move(sampler.sweep, sweep_blocks).context.experts.data.response[0, 0]
    size = len(joint.flat_index)
    mode = Mode(np.ones(size, dtype=bool), joint.slab.mean.copy(), np.zeros(size), np.eye(size))
    schedule.mode_table.write([mode])
    trajectory = schedule.hamiltonian.context.trajectory
    trajectory.step_count[0], trajectory.step_size[0] = 4, 0.35
    if joint.scaling:
        schedule.rescaling.context.mean_acceptance[...] = 1  # enables the move
    acceptance = []

    def simulate_response(point):
        probability = reference.compute_participation_probability(spec, point, matrix, exposure)
        is_positive[...] = rng.random(len(is_positive)) < probability

    def apply_moves():
        for move in sampler.prior_moves:
            move()
        acceptance.append(apply_move(sampler, schedule))

    def compute_fit_statistic(point):
        probability = reference.compute_participation_probability(spec, point, matrix, exposure)
        return np.abs(is_positive - probability).sum()

    def compute_sign_product(point):
        """Return a statistic of mean zero if the two slopes are independent, as under the lasso."""
        return np.sign(point["participation_slopes"]).prod()

    points = [reference.draw_prior(spec, rng) for _ in range(chain_count)]
    z = compute_joint_distribution_z_score(
        sampler.state,
        points,
        simulate_response,
        apply_moves,
        compute_fit_statistic,
        compute_sign_product if "participation_slopes" in sampler.state.values else None,
    )
    print(f"z = {z:.1f}")
    assert np.mean(acceptance) > 0.05, "too few acceptances to test the move"
    return z


@pytest.mark.parametrize("compute_z", [compute_amount_z, compute_participation_z])
@pytest.mark.parametrize(
    "case",
    mark_slow_except(
        ["dirichlet process", "normal probit", "spike cloglog", "default", "scale and exposure"],
        "dirichlet process",
        "scale and exposure",
        "default",
    ),
)
@pytest.mark.parametrize("chain_count", [400, pytest.param(8000, marks=pytest.mark.slow)])
def test_moves_preserve_joint_distribution(case, compute_z, chain_count):
    assert compute_z(case, chain_count) < MAX_Z_SCORE


@pytest.mark.parametrize("case", TERM_CASES)
@pytest.mark.parametrize("chain_count", [600, pytest.param(5000, marks=pytest.mark.slow)])
def test_term_moves_under_atoms_preserve_joint_distribution(case, chain_count):
    assert compute_amount_z(case, chain_count) < MAX_Z_SCORE


@pytest.mark.parametrize(
    "case", mark_slow_except(["density", "scale and offset", "smooth scale"], "scale and offset")
)
@pytest.mark.parametrize("chain_count", [400, pytest.param(5000, marks=pytest.mark.slow)])
def test_dirichlet_process_mixture_preserves_joint_distribution(case, chain_count):
    assert compute_amount_z(case, chain_count) < MAX_Z_SCORE


def ignore_scale(context):
    """Return `context`, or its first element, with its own precision factors, which stay 1."""
    if not hasattr(context, "atoms"):
        return ignore_scale(context[0]), *context[1:]
    rows = context.atoms.rows._replace(precision_factor=context.atoms.rows.precision_factor.copy())
    return context._replace(atoms=context.atoms._replace(rows=rows))


@pytest.mark.parametrize(
    ("case", "move", "edit_context"),
    [
        ("scale and offset", update_atoms, ignore_scale),
        ("scale and offset", update_spike_slab_slopes, ignore_scale),
        ("scale and exposure", update_lasso_slopes, ignore_scale),
        ("scale and groups", load_atoms, ignore_scale),
        ("scale and offset", update_scale_slopes, lambda c: c._replace(z=0.5 * c.z)),
        ("scale and exposure", update_scale_slopes, lambda c: c._replace(penalty_shape=2.0)),
    ],
    ids=["atoms", "selected slopes", "lasso slopes", "terms", "scale likelihood", "scale prior"],
)
def test_planted_error_under_a_scale_formula_is_detected(case, move, edit_context, monkeypatch):
    patch_context(monkeypatch, move, edit_context)
    assert compute_amount_z(case, 400) > MAX_Z_SCORE


def test_planted_error_in_the_shift_of_the_atoms_is_detected(monkeypatch):
    def replace_base_mean(context):
        return context._replace(
            atoms=context.atoms._replace(prior=context.atoms.prior._replace(mean=3.0))
        )

    patch_context(monkeypatch, load_atoms, replace_base_mean)
    assert compute_amount_z("groups", 600) > MAX_Z_SCORE


@pytest.mark.parametrize(
    ("case", "apply_move"),
    [
        ("default", apply_rescaling),
        *product(["dirichlet process", "default"], [apply_sweep, apply_joint_move]),
    ],
)
def test_single_lasso_move_preserves_joint_distribution(case, apply_move):
    assert compute_participation_z(case, 2000, apply_move) < MAX_Z_SCORE


def interpret_atom_moves(monkeypatch):
    interpret_moves(monkeypatch)
    monkeypatch.setattr(atom_allocations, "exp", np.exp)


def omit_allocation_prior(monkeypatch):
    interpret_atom_moves(monkeypatch)
    monkeypatch.setattr(dirichlet_process, "_compute_log_allocation_prior", lambda *_: 0.0)


def decrease_amount_penalty_shape(monkeypatch):
    def edit_context(context):
        model, penalty, shape, rate = context
        return model, penalty, shape - 1, rate

    patch_context(monkeypatch, update_lasso_slopes, edit_context)


def decrease_participation_penalty_shape(monkeypatch):
    def edit_context(lasso):
        return lasso._replace(penalty_shape=lasso.penalty_shape - 1)

    patch_context(monkeypatch, update_lasso_prior, edit_context)


def double_intercept_sd(monkeypatch):
    def edit_context(lasso):
        return lasso._replace(intercept_sd=2 * lasso.intercept_sd)

    patch_context(monkeypatch, update_lasso_prior, edit_context)


def leave_block_precision_stale(monkeypatch):
    def edit_context(lasso):
        return lasso._replace(block_precision=lasso.block_precision.copy())

    patch_context(monkeypatch, update_lasso_prior, edit_context)


def keep_off_diagonal_precision(monkeypatch):
    """Leave the correlation of the slab in the prior that block updates read."""

    def edit_context(lasso):
        lasso.block_precision[[1, 2], [2, 1]] = 0.5
        return lasso

    patch_context(monkeypatch, update_lasso_prior, edit_context)


def omit_penalty_jacobian(monkeypatch):
    def edit_context(context):
        lasso, factor = context
        return lasso._replace(penalty_shape=lasso.penalty_shape - 1), factor

    patch_context(monkeypatch, multiply_lasso_scales, edit_context)


@pytest.mark.parametrize(
    ("plant_error", "case", "compute_z"),
    [
        (omit_allocation_prior, "dirichlet process", compute_amount_z),
        (decrease_amount_penalty_shape, "dirichlet process", compute_amount_z),
        (decrease_participation_penalty_shape, "dirichlet process", compute_participation_z),
    ],
)
def test_planted_error_is_detected(plant_error, case, compute_z, monkeypatch):
    create_chain(case, 0)  # compiles the unpatched kernels
    plant_error(monkeypatch)
    assert compute_z(case, 400) > MAX_Z_SCORE


@pytest.mark.parametrize(
    ("plant_error", "case", "apply_move"),
    [
        (double_intercept_sd, "default", apply_joint_move),
        (leave_block_precision_stale, "dirichlet process", apply_sweep),
        (keep_off_diagonal_precision, "dirichlet process", apply_sweep),
        (omit_penalty_jacobian, "default", apply_rescaling),
    ],
)
def test_planted_error_in_single_lasso_move_is_detected(plant_error, case, apply_move, monkeypatch):
    plant_error(monkeypatch)
    assert compute_participation_z(case, 2000, apply_move) > MAX_Z_SCORE


def test_interpreted_amount_sweep_preserves_joint_distribution(monkeypatch):
    create_chain("dirichlet process", 0)  # compiles the unpatched kernels
    interpret_atom_moves(monkeypatch)
    assert compute_amount_z("dirichlet process", 400) < MAX_Z_SCORE


@pytest.mark.parametrize("factor", [0.4, 3.0])
def test_lasso_scaling_returns_change_in_log_hyperprior(factor):
    sampler = create_chain("default", 0).samplers[PARTICIPATION]
    joint, (term,) = sampler.joint, sampler.spec.slab_terms
    sampler.state.set_values(reference.draw_prior(sampler.spec, np.random.default_rng(0)))
    (prior_move,) = sampler.prior_moves
    prior_move()

    def compute_log_density():
        """Return the log density of the logs of the penalties, τ² and intercept precision."""
        values, variances = sampler.state.values, 1 / np.diag(joint.slab.precision)[1:]
        penalty, precision = values[term.penalty_name], values[term.intercept_precision_name]
        return sum(
            np.sum(stats.gamma.logpdf(value, shape, scale=1 / rate) + np.log(value))
            for value, shape, rate in (
                (penalty, term.penalty_shape, term.penalty_rate),
                (variances, 1, penalty / 2),
                (precision, 0.5, 0.5),
            )
        )

    initial_log_density = compute_log_density()
    expected = np.diag(np.diag(joint.slab.precision)) / factor**2
    joint.scaling.factor[0] = factor
    change = joint.scaling.function(0)
    assert change == pytest.approx(compute_log_density() - initial_log_density, rel=1e-9)
    np.testing.assert_allclose(joint.slab.precision, expected)
    block_prior = find_move(sampler.sweep, sweep_blocks).context.experts.prior
    np.testing.assert_allclose(block_prior.precision[0], expected)


@pytest.mark.parametrize("frequency", [1, 4, 5, 1000, 10**12])
def test_allocation_counts_are_multinomial(frequency):
    """Minor atoms are evaluated only if their upper bound is too large, as for an outlier.

    Frequencies above the 4 atoms take one multinomial draw for each row.
    """
    weight, factor = np.array([0.6, 0.396, 0.002, 0.002]), 1.5
    mean, precision = np.array([0.0, 1.0, 4.0, 200.0]), np.array([1.0, 4.0, 1.0, 0.01])
    frequencies, rng = np.full(50_000, frequency), np.random.default_rng(0)
    table = atom_allocations.create_allocations(frequencies, 4)
    assert len(table.row) <= 4 * 50_000
    for residual in (0.5, 3.0, 100.0):
        rows = atom_allocations.ResidualRows(
            np.full(50_000, residual), np.full(50_000, factor), frequencies
        )
        totals = atom_allocations.draw_atom_counts(rng, rows, weight, mean, precision, table)
        log_density = stats.norm.logpdf(residual, mean, (factor * precision) ** -0.5)
        probability = special.softmax(np.log(weight) + log_density)
        expected, variance = frequency * probability, frequency * probability * (1 - probability)
        errors = np.abs(totals - 50_000 * expected)
        assert (errors <= MAX_Z_SCORE * np.sqrt(50_000 * variance) + 1e-6).all()

        counts, entries = np.zeros((50_000, 4)), slice(table.size[0])
        np.add.at(counts, (table.row[entries], table.atom[entries]), table.frequency[entries])
        assert (counts.sum(axis=1) == frequency).all()
        if (is_random := variance > 0.01).any():
            squares = ((counts - expected) ** 2)[:, is_random]
            z = (squares.mean(axis=0) - variance[is_random]) / stats.sem(squares)
            assert compute_max_abs_z(z) < MAX_Z_SCORE


def test_occupied_atom_count_matches_enumeration_of_allocations():
    log_y = np.array([-1.0, -0.6, 1.5, 1.9, 4.0])
    model = smx.two_part(
        "y ~ 1", {"y": [0, *np.exp(log_y)]}, atoms=4, priors=reference.INFORMATIVE_PRIORS
    )
    mean, variance_ratio, shape, rate, *hyperprior, _ = get_spec(model).atoms.prior
    concentration = np.linspace(0.005, 12, 600)
    hyperprior_density = concentration ** (hyperprior[0] - 1) * np.exp(
        -hyperprior[1] * concentration
    )
    masses = np.zeros(5)
    for allocation in map(np.array, product(range(4), repeat=5)):
        counts, evidence = np.bincount(allocation, minlength=4), 1.0
        tail_counts = counts[::-1].cumsum()[::-1][1:, None]
        allocation_prior = np.prod(
            concentration * special.beta(1 + counts[:-1, None], concentration + tail_counts), axis=0
        )
        for deviations in (log_y[allocation == k] - mean for k in np.flatnonzero(counts)):
            scale_matrix = rate / shape * (np.eye(len(deviations)) + variance_ratio)
            evidence *= stats.multivariate_t.pdf(deviations, None, scale_matrix, 2 * shape)
        masses[np.count_nonzero(counts)] += evidence * allocation_prior @ hyperprior_density
    fit, expected = sample_fit(model, 3000, tune=50), masses[1:] / masses.sum()
    for occupied_counts in (
        fit.idata["sample_stats"]["occupied_atoms"].values,
        (fit.draws.residuals.atom_row_counts > 0).sum(1),
    ):
        indicators = occupied_counts.reshape(2, -1, 1) == np.arange(1, 5)
        assert compute_max_abs_z(compute_one_sample_z(indicators, expected)) < MAX_Z_SCORE


@pytest.mark.parametrize("case", ["dirichlet process", "smooth mixture"])
def test_seeded_draws_do_not_depend_on_core_count(case):
    first, second = (
        sample_fit(reference.build_model(case, 40), 20, tune=20, cores=cores) for cores in (1, 2)
    )
    assert first.idata["posterior"].to_dataset().equals(second.idata["posterior"].to_dataset())
