"""Geweke's (2004) joint-distribution test for the moves of `NewtonSelection`.

Alternating y | θ with a move on θ | y must leave the prior invariant. A *move* here is a function
of a `Chain` that applies the prior moves and the move under test, and returns acceptance rates.
"""

from functools import cache

import numpy as np

import pymc_smoothmix as smx
from pymc_smoothmix.kernels.chain import SAMPLE
from pymc_smoothmix.kernels.moves.block_sweep import BlockSweep
from tests import reference
from tests.cases import PRIORS, build_case_model, get_block_sweep, make_small_frame, set_response
from tests.monte_carlo import (
    compute_joint_distribution_z_score,
    compute_max_abs_z,
    compute_one_sample_z,
    compute_two_sample_z,
)

# Models with learnt scales, heredity or a minimum dispersion.
DEFAULT_PRIOR_CASES = {
    "hierarchy": {"formula": "y ~ x * w + g", "priors": {"p": {"inclusion": (5, 2)}}},
    "mixture": {"formula": "y ~ x * w + g", "components": 2, "gate": "~ x * w"},
    "hierarchical slopes": {
        "formula": "y ~ x * w + g",
        "components": 2,
        "gate": "~ x * w",
        "sharing": "hierarchical",
    },
    "three hierarchical": {"formula": "y ~ x * w", "components": 3, "sharing": "hierarchical"},
    "reference": {"formula": "y ~ x * w", "components": 3, "sharing": "reference"},
    # Enough common coefficients for the local jump, and a term that is confounded with them.
    "large factor": {"formula": "y ~ x + w + trend + C(level)", "keep": "C(level)", "rows": 54},
    "bounded gaussian": {
        "formula": "y ~ x",
        "family": "gaussian",
        "components": 2,
        "priors": {"sigma": PRIORS["gaussian"]["sigma"] | {"resolution": 2.0}},
    },
    "bounded gamma": {
        "formula": "y ~ x",
        "family": "gamma",
        "components": 2,
        "priors": PRIORS["gamma"] | {"alpha": PRIORS["gamma"]["alpha"] | {"resolution": 1.0}},
    },
}


@cache
def build_default_prior_model(case):
    arguments = {"family": "bernoulli"} | DEFAULT_PRIOR_CASES[case]
    data = make_small_frame(arguments["family"], arguments.pop("rows", 10))
    data["level"] = data.index // 2
    data["trend"] = data.level + 4 * data.w
    return smx.smooth_mixture(data=data, **arguments)


def apply_prior_moves(chain):
    for move in chain.samplers[0].prior_moves:
        move(SAMPLE)


def sweep_blocks(chain):
    apply_prior_moves(chain)
    (sampler,) = chain.samplers
    sampler.sweep(SAMPLE)
    return get_block_sweep(sampler).context.acceptance.copy()


def apply_newton_moves(chain, move_count):
    """Apply joint Newton moves only, and return their mean acceptance probability."""
    assert chain.samplers[0].joint.has_selection, "the joint Newton move needs selection"
    return np.mean([chain.schedules[0].joint_newton(SAMPLE) for _ in range(move_count)])


def apply_trajectory(chain, step_count, step_size):
    """Apply one Hamiltonian trajectory only, and return its acceptance probability."""
    move = chain.schedules[0].hamiltonian
    move.context.trajectory.step_count[0] = step_count
    move.context.trajectory.step_size[0] = step_size
    return move(SAMPLE)


def apply_term_jumps(chain, move, move_count):
    """Apply `move`, and return the sum of its acceptance probabilities.

    A trajectory follows, since these jumps never redraw the coefficients that stay. It keeps the
    indicators, so it cannot mask an error in their distribution.
    """
    total_acceptance = np.nansum([move(SAMPLE) for _ in range(move_count)])
    apply_trajectory(chain, 4, 0.3)
    return total_acceptance


def set_fixed_curvature(chain, curvature):
    """Give any joint moves one `curvature` of the log-likelihood, and no mode assignment."""
    if chain.samplers[0].joint:
        table = chain.schedules[0].mode_table.known_modes.table
        table.counts[...], table.curvature[0] = 1, curvature


def draw_prior_point(spec, rng):
    """Draw from the prior, including the indicators of terms that heredity makes ineligible."""
    point = reference.draw_prior(spec, rng)
    for term in spec.spike_slab_terms:
        if len(term.heredity):
            included = point[f"{term.name}_included"]
            is_ineligible = np.zeros(included.shape, dtype=bool)
            for child, parent in term.heredity:
                is_ineligible[..., child] |= included[..., parent] == 0
            probability = point.get(f"{term.name}_inclusion", term.prior.inclusion)
            included[is_ineligible] = rng.binomial(1, probability, is_ineligible.sum())
    return point


def _compute_test_functions(spec, point, y, matrices):
    """Return light-tailed functions of θ and of its fit to y."""
    eta = reference.compute_linear_predictors(spec, point, matrices)
    values = np.concatenate([point[name].ravel() for name in sorted(point)])
    response = np.tanh(y - np.median(y))
    fit = [response @ np.tanh(predictor - predictor.mean()).mean(axis=0) for predictor in eta]
    predictor_sds = [np.tanh(np.std(predictor)) for predictor in eta]
    return np.concatenate([values, np.abs(values), fit, predictor_sds, [np.arcsinh(y).mean()]])


def _estimate_score_covariance(sampler, rng):
    """Return the covariance of the score over the prior: a curvature that is often accepted."""
    spec, joint, scores = sampler.spec, sampler.joint, []
    for _ in range(500):
        point = draw_prior_point(spec, rng)
        set_response(sampler, reference.simulate_response(spec, point, sampler.rows.matrices, rng))
        sampler.state.set_values(point)
        scores.append(joint.evaluate_likelihood(joint.get_coefficients())[1])
    # A few extreme draws would dominate the estimate.
    norms = np.linalg.norm(scores, axis=1)
    return np.cov(np.array(scores)[norms < np.quantile(norms, 0.9)].T)


def compute_long_chain_z_score(case, move, draw_count, inclusion=0.4, **options):
    """Return the maximum absolute z-score between one chain and independent prior draws."""
    rng, model = np.random.default_rng(7), build_case_model(case, inclusion=inclusion)
    chain = smx.NewtonSelection(model=model, rng=rng, **options).chain
    (sampler,) = chain.samplers
    spec, matrices = sampler.spec, sampler.rows.matrices
    # Any tuning is valid while it stays fixed.
    for child in sampler.sweep._callees:
        if isinstance(child.context, BlockSweep):
            child.context.step_fractions[::2] = 0.6
    if sampler.joint:
        set_fixed_curvature(chain, _estimate_score_covariance(sampler, rng))

    def simulate_response(point):
        return reference.simulate_response(spec, point, matrices, rng)

    def compute_log_likelihood(point, y):
        return reference.compute_log_likelihood(spec, point, y, matrices).sum()

    points = [draw_prior_point(spec, rng) for _ in range(3000)]
    independent = [_compute_test_functions(spec, p, simulate_response(p), matrices) for p in points]
    point, dependent, acceptance, likelihood_changes = draw_prior_point(spec, rng), [], [], []
    for _ in range(draw_count):
        set_response(sampler, y := simulate_response(point))
        sampler.state.set_values(point)
        acceptance.append(move(chain))
        previous, point = point, sampler.state.copy_values()
        change = compute_log_likelihood(point, y) - compute_log_likelihood(previous, y)
        likelihood_changes.append([change])
        dependent.append(_compute_test_functions(spec, point, y, matrices))
    assert np.nanmin(np.nanmean(acceptance, axis=0)) > 0.01, "a move is almost never accepted"
    is_random = np.std(independent, axis=0) > 1e-12
    z = compute_two_sample_z(*(np.array([s])[..., is_random] for s in (dependent, independent)))
    # θ before and after a move are both drawn jointly with y. Pairing them gives the most power.
    return compute_max_abs_z([*z, *compute_one_sample_z([likelihood_changes], 0)])


def compute_short_chains_z_score(model, move, chain_count, configure_chain=None):
    """Return `compute_joint_distribution_z_score`, which is valid under heavy-tailed priors."""
    rng = np.random.default_rng(7)
    chain = smx.NewtonSelection(model=model, rng=rng).chain
    (sampler,) = chain.samplers
    spec, matrices, y = sampler.spec, sampler.rows.matrices, sampler.rows.y.astype(float)
    set_fixed_curvature(chain, np.eye(len(sampler.joint.flat_index)))
    if configure_chain:
        configure_chain(chain)

    def simulate_response(point):
        y[...] = reference.simulate_response(spec, point, matrices, rng)
        set_response(sampler, y)

    def compute_fit_statistic(point):
        """Rounded, since some moves change the likelihood by rounding errors only."""
        log_likelihood = reference.compute_log_likelihood(spec, point, y, matrices)
        return np.maximum(log_likelihood, -10).sum().round(6)

    points = [draw_prior_point(spec, rng) for _ in range(chain_count)]
    return compute_joint_distribution_z_score(
        sampler.state, points, simulate_response, lambda: move(chain), compute_fit_statistic
    )
