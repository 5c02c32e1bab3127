"""Updates of regression slopes, given a known residual mean and precision for each row."""

import math
from typing import NamedTuple

import numpy as np

from pymc_smoothmix.array_types import Bools, Floats, Ints
from pymc_smoothmix.kernels.jit.decorators import jitable
from pymc_smoothmix.kernels.linalg.cholesky import factorize, solve_lower, solve_upper
from pymc_smoothmix.kernels.linalg.normal_equations import add_normal_equations, symmetrize
from pymc_smoothmix.kernels.linalg.tiles import TILE_SIZE, dot
from pymc_smoothmix.kernels.selection.newton import (
    EvaluatedPoint,
    SlabPrior,
    build_proposal_shape,
    compute_log_prior,
)
from pymc_smoothmix.kernels.selection.subsets import (
    draw_indicator_proposals,
    find_included_coefficients,
    set_indicators,
)
from pymc_smoothmix.kernels.selection.transitions import take_metropolis_step


@jitable
def compute_normal_equations(
    x: Floats, y: Floats, mean: Floats, precision: Floats
) -> tuple[Floats, Floats]:
    """Return X′WX and X′W(y − `mean`), where W is the diagonal matrix of `precision`.

    `x` is (column, row); the other arguments are (row,).
    """
    gram, linear_term = np.zeros((len(x), len(x))), np.zeros(len(x))
    weighted_response, scratch = np.empty(TILE_SIZE), np.empty((2, len(x), TILE_SIZE))
    for start in range(0, len(y), TILE_SIZE):
        count, weight = min(TILE_SIZE, len(y) - start), precision[start:]
        for i in range(count):
            weighted_response[i] = weight[i] * (y[start + i] - mean[start + i])
        add_normal_equations(x, start, weight, weighted_response, scratch, gram, linear_term, count)
    symmetrize(gram)
    return gram, linear_term


@jitable
def draw_canonical_normal(noise: Floats, precision: Floats, linear_term: Floats) -> Floats:
    """Transform standard normal `noise` to a draw from N(precision⁻¹·linear_term, precision⁻¹)."""
    factor, _ = factorize(precision, np.arange(len(linear_term)))
    draw = linear_term.copy()
    solve_lower(factor, draw)
    draw += noise
    solve_upper(factor, draw)
    return draw


@jitable
def draw_lasso_precisions(
    rng: np.random.Generator, slopes: Floats, penalty: Floats, shape: float, rate: float
) -> Floats:
    """Draw each slope's prior precision 1/τ², then update its `penalty` g in place.

    This is the Gibbs step of Park and Casella's Bayesian lasso. Given the slope b, 1/τ² is inverse
    Gaussian with mean √g/|b| and shape g. It is drawn by the method of Michael, Schucany and Haas,
    rearranged to remain accurate as b → 0.
    """
    precision = np.empty(len(slopes))
    for j in range(len(slopes)):
        inverse_mean = abs(slopes[j]) / math.sqrt(penalty[j])
        scaled_chi_square = rng.standard_normal() ** 2 / (2 * penalty[j])
        variance = (
            inverse_mean
            + scaled_chi_square
            + math.sqrt(scaled_chi_square * (scaled_chi_square + 2 * inverse_mean))
        )
        if rng.random() * (inverse_mean + variance) > variance:
            variance = inverse_mean * inverse_mean / variance
        precision[j] = 1 / variance
        penalty[j] = rng.standard_gamma(shape + 1) / (rate + variance / 2)
    return precision


class _QuadraticTarget(NamedTuple):
    """A posterior with the log-likelihood β′·linear_term − ½β′·gram·β."""

    slab: SlabPrior
    gram: Floats
    linear_term: Floats
    curvature: Floats
    newton_steps: int


@jitable
def _evaluate_quadratic(target: _QuadraticTarget, included: Ints, value: Floats) -> EvaluatedPoint:
    gradient, log_likelihood = target.linear_term.copy(), 0.0
    for a in range(len(value)):
        gradient[a] -= dot(target.gram[a], value, len(value))
        log_likelihood += 0.5 * value[a] * (target.linear_term[a] + gradient[a])
    log_posterior = log_likelihood + compute_log_prior(target.slab, included, value)
    return EvaluatedPoint(
        included, value, log_likelihood, log_posterior, gradient, target.curvature
    )


@jitable
def update_selected_slopes(
    rng: np.random.Generator,
    slab: SlabPrior,
    swap_candidates: Ints,
    gram: Floats,
    linear_term: Floats,
    value: Floats,
    included: Bools,
) -> None:
    """Update the slopes and their indicators in place, by two Newton Metropolis–Hastings steps.

    `value` is (column,), with zeros for excluded slopes; `included` is (indicator,).
    """
    target = _QuadraticTarget(slab, gram, linear_term, gram + slab.precision, 1)
    point = _evaluate_quadratic(target, find_included_coefficients(slab, included), value.copy())
    for _ in range(2):
        indicator_proposals = draw_indicator_proposals(
            rng, swap_candidates, 1, len(included), max(20, len(included) // 4)
        )
        proposal_shape = build_proposal_shape(1.0, 0.0, 4 * len(value))
        point, _ = take_metropolis_step(
            rng, _evaluate_quadratic, target, point, indicator_proposals, False, proposal_shape
        )
    set_indicators(slab, point.included, included)
    for a in range(len(value)):
        value[a] = point.value[a]
