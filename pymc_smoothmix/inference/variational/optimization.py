"""Accelerated coordinate ascent on an ELBO, and the linear response at its optimum."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse.linalg import LinearOperator, gmres

from pymc_smoothmix.array_types import Floats

type Update = Callable[..., tuple[float, Floats]]
"""(state, perturbation) → the ELBO at `state`, and the state after one sweep of updates."""

_FINITE_DIFFERENCE_STEP = 1e-4


class OptimizationResult(NamedTuple):
    state: Floats
    elbo_trace: list[float]  # at the start, and after each cycle
    has_converged: bool


def maximize_elbo(
    update: Update, state: Floats, tolerance: float, max_cycles: int
) -> OptimizationResult:
    """Iterate `update` until the ELBO increases by less than `tolerance` over two cycles.

    A cycle extrapolates from two sweeps (SQUAREM; Varadhan and Roland, 2008), and accepts the
    result only if it does not decrease the ELBO.
    """
    elbo, first_iterate = update(state)
    elbo_trace, max_step = [elbo], 4.0
    for _ in range(max_cycles):
        first_elbo, second_iterate = update(first_iterate)
        difference = first_iterate - state
        second_difference = second_iterate - 2 * first_iterate + state
        norm_ratio = np.linalg.norm(difference) / (np.linalg.norm(second_difference) + 1e-300)
        step = min(norm_ratio, max_step)
        with np.errstate(all="ignore"):
            candidate = second_iterate
            if step > 1:
                _, candidate = update(state + 2 * step * difference + step**2 * second_difference)
            elbo, candidate_iterate = update(candidate)
        if elbo >= first_elbo and np.isfinite(candidate_iterate).all():
            state, first_iterate = candidate, candidate_iterate
            max_step *= 4 if step == max_step else 1
        else:
            elbo, state, first_iterate = first_elbo, first_iterate, second_iterate
            max_step = max(max_step / 4, 2)
        elbo_trace.append(elbo)
        if len(elbo_trace) > 2 and elbo_trace[-1] - elbo_trace[-3] < tolerance:
            return OptimizationResult(state, elbo_trace, True)
    return OptimizationResult(state, elbo_trace, False)


def compute_linear_response(update: Update, state: Floats, sd: Floats) -> Floats:
    """Return the covariance of the coefficients θ, whose means are the first entries of `state`.

    `sd` is their mean-field sd, which is too small. Multiplying the posterior by exp(ε′θ) shifts
    the mean of θ by its covariance times ε (Giordano, Broderick and Jordan, 2015). At the fixed
    point z = M(z, ε) of `update`, the derivative dz/dε is (I − ∂M/∂z)⁻¹·∂M/∂ε.
    """
    baseline, coefficient_count = update(state)[1], len(sd)
    scale = np.full(len(state), np.median(sd))
    scale[:coefficient_count] = sd

    def multiply_by_system_matrix(vector: Any) -> Floats:
        """Return (I − ∂M/∂z)·`vector` in units of `scale`, by a forward difference."""
        step = _FINITE_DIFFERENCE_STEP / (np.linalg.norm(vector) or 1.0)
        return vector - (update(state + step * scale * vector)[1] - baseline) / (step * scale)

    operator = LinearOperator((len(state),) * 2, multiply_by_system_matrix, dtype=float)
    columns = []
    for perturbation in np.diag(_FINITE_DIFFERENCE_STEP / sd):
        rhs = (update(state, perturbation)[1] - baseline) / (_FINITE_DIFFERENCE_STEP * scale)
        solution, _ = gmres(operator, rhs, rtol=1e-3, restart=60, maxiter=1)
        columns.append(solution[:coefficient_count])
    scaled_covariance = np.array(columns)
    return (scaled_covariance + scaled_covariance.T) / 2 * np.outer(sd, sd)
