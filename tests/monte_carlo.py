"""Z-scores of Monte Carlo estimates, R-hat, and Geweke's joint-distribution test."""

import arviz as az
import numpy as np
from scipy import stats

MAX_Z_SCORE = 4.5
"""Over the suite's roughly 3,000 comparisons, a correct sampler exceeds it for one seed in 50."""


def compute_mean_and_mcse(draws):
    """Return the mean and Monte Carlo standard error of `draws` (chain, draw, quantity)."""
    draws = np.asarray(draws, dtype=float)
    return draws.mean(axis=(0, 1)), az.mcse(draws, chain_axis=0, draw_axis=1)


def compute_one_sample_z(draws, expected):
    mean, mcse = compute_mean_and_mcse(draws)
    return (mean - expected) / mcse


def compute_two_sample_z(first, second):
    (mean_a, mcse_a), (mean_b, mcse_b) = (
        compute_mean_and_mcse(first),
        compute_mean_and_mcse(second),
    )
    return (mean_a - mean_b) / np.hypot(mcse_a, mcse_b)


def compute_location_and_scale_z(first, second):
    """Return two-sample z-scores of the means and of the mean absolute deviations."""
    pooled_mean = np.concatenate([first, second], axis=1).mean(axis=(0, 1))
    return np.concatenate(
        [
            compute_two_sample_z(first, second),
            compute_two_sample_z(abs(first - pooled_mean), abs(second - pooled_mean)),
        ]
    )


def compute_max_abs_z(z):
    assert np.isfinite(z).all()
    return np.abs(z).max()


def compute_max_r_hat(idata):
    return np.nanmax([array.max() for array in az.rhat(idata).dataset.values()])


def compute_joint_distribution_z_score(
    state,
    points,
    simulate_response,
    apply_move,
    compute_fit_statistic,
    compute_zero_mean_statistic=None,
    iteration_count=4,
):
    """Run Geweke's (2004) joint-distribution test, and return the maximum absolute z-score.

    A short chain starts from each of `points`, which are prior draws, and alternates
    `simulate_response(θ)`, which stores a draw of y | θ in the sampler, with `apply_move()` and
    `state.finalize()`, where `state` is the sampler's `ChainState`. The chains are independent, so
    the standard errors are valid however slowly one long chain mixes.

    The statistics are the changes in the parameters and in `compute_fit_statistic(θ)`, a measure of
    fit to the current y, and `compute_zero_mean_statistic(θ)`, which has mean zero after a move.
    """

    def compute_test_functions(point):
        values = np.arcsinh(np.concatenate([point[name] for name in state.values], axis=None))
        return np.concatenate([values, values**2])

    changes = []
    for point in points:
        state.set_values(point)
        fit_change = zero_mean_sum = 0
        for _ in range(iteration_count):
            simulate_response(state.values)
            state.invalidate_cache()
            fit_change -= compute_fit_statistic(state.values)
            apply_move()
            state.finalize()
            fit_change += compute_fit_statistic(state.values)
            zero_mean_sum += (
                compute_zero_mean_statistic(state.values) if compute_zero_mean_statistic else 0
            )
        parameter_change = compute_test_functions(state.values) - compute_test_functions(point)
        changes.append(
            [
                *parameter_change,
                fit_change,
                *([zero_mean_sum] if compute_zero_mean_statistic else []),
            ]
        )
    # Drop the statistics that the move changes only by rounding, as a negation does a square.
    changes = np.array(changes)[:, ~np.isclose(changes, 0, atol=1e-12).all(axis=0)]
    return compute_max_abs_z(changes.mean(axis=0) / stats.sem(changes))
