"""The sampler of logit transitions and autoregressions: joint-distribution tests, and NUTS."""

import numpy as np
import pytest

import pymc_smoothmix as smx
from pymc_smoothmix.kernels.chain import SAMPLE
from tests.cases import mark_slow_except, sample_fit
from tests.inference.newton_geweke import (
    apply_newton_moves,
    apply_prior_moves,
    apply_trajectory,
    set_fixed_curvature,
)
from tests.inference.nuts_comparison import compare_fits, sample_with_nuts
from tests.markov_reference import (
    CASES,
    build_case_model,
    build_series_models,
    draw_prior_points,
    make_frame,
)
from tests.monte_carlo import MAX_Z_SCORE, compute_joint_distribution_z_score


def compute_z_score(case, chain_count, plant_error=None):
    frame, rng = make_frame(12), np.random.default_rng(7)
    model = build_case_model(case, frame)
    chain = smx.NewtonSelection(model=model, rng=rng).chain
    (sampler,) = chain.samplers
    spec, joint = sampler.spec, sampler.joint
    likelihood, order = joint.likelihood.function.context[0], spec.mixing.order
    set_fixed_curvature(chain, 2 * np.eye(len(joint.flat_index)))
    if plant_error:
        plant_error(sampler)

    def simulate_response(point):
        """Write y and its lags to the kernel's arrays, whose rows are in the order of the steps."""
        windows = []
        for rows, series in build_series_models(spec, point, frame):
            y = series.simulate_response(frame.y.to_numpy()[rows], rng)
            windows.append(np.lib.stride_tricks.sliding_window_view(y, 1 + order)[:, ::-1])
        y, *lags = np.vstack(windows).T
        likelihood.data.response[0, 0] = y
        for column, values in enumerate(lags, likelihood.data.first_column[-2] + 1):
            likelihood.data.design[column] = values

    def apply_moves():
        apply_prior_moves(chain)
        if joint.has_selection:
            apply_newton_moves(chain, 1)
            chain.schedules[0].term_jumps(SAMPLE)
        apply_trajectory(chain, 4, 0.3)

    def compute_fit_statistic(_):
        return np.arcsinh(joint.evaluate_likelihood(joint.get_coefficients())[0])

    points = draw_prior_points(model, chain_count)
    z = compute_joint_distribution_z_score(
        sampler.state, points, simulate_response, apply_moves, compute_fit_statistic
    )
    print(f"z = {z:.1f}")
    return z


@pytest.mark.parametrize("case", mark_slow_except(CASES, "everything"))
def test_moves_preserve_joint_distribution(case):
    assert compute_z_score(case, 1000) < MAX_Z_SCORE


def omit_lagged_means(sampler):
    sampler.joint.likelihood.function.context[0].lagged_design[...] = 0


def assume_initial_state_zero(sampler):
    """Draw the initial distribution as if every series had started in state 0."""
    move = sampler.prior_moves[-1]
    posterior = np.zeros_like(move.context.posterior)
    posterior[:, 0] = 1
    sampler.prior_moves[-1] = move.function.bind(move.context._replace(posterior=posterior))


def inflate_pseudo_prior_sd(sampler):
    sampler.state.final_moves[-1].context[-1][...] *= 1.5


@pytest.mark.parametrize(
    "plant_error",
    mark_slow_except(
        [omit_lagged_means, assume_initial_state_zero, inflate_pseudo_prior_sd],
        assume_initial_state_zero,
    ),
)
def test_planted_error_is_detected(plant_error):
    assert compute_z_score("everything", 500, plant_error) > MAX_Z_SCORE


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_posterior_matches_nuts(case):
    """Compare label-invariant quantities, since 40 rows do not identify the labels."""
    model = build_case_model(case, make_frame(40))

    def extract_label_invariants(fit):
        coefficients = [x.reshape(2, -1, *x.shape[1:]) for x in fit.draws.parameters.coefficients]
        summaries = [np.square(x).mean(axis=2) for x in coefficients]
        quantities = np.dstack([fit.log_likelihood.values, *summaries])
        return quantities[..., quantities.any(axis=(0, 1))]

    fit = sample_fit(model, 3000)
    z = compare_fits(fit, sample_with_nuts(model, fit), extract_label_invariants)
    print(f"z = {z:.1f}")
    assert z < MAX_Z_SCORE
