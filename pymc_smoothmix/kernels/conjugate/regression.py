"""Gibbs updates of Gaussian experts with conjugate priors, given the allocations (Geweke, 2005).

Component k = (i, j) is the j-th component of state i. With the sharing matrix S and coefficient
sets α_o,

    y | k ~ N(x′β + v′Σ_o S_ko·α_o, 1/(h·h_i·h_ij))
    β ~ N(m, H_β⁻¹),    α_o ~ N(0, (c_o·h·H_α)⁻¹), or (c_o·h·h_i·H_α)⁻¹ for a set within state i

with gamma priors on h, h_i and h_ij. The prior covariance of α_o may also be (c_o·H_α)⁻¹,
independent of h. The rate of h may have a factor with a Ga(½, ½) prior, and a component's precision
may be capped. The data enter only through each component's Gram matrix of the design and y, so only
`accumulate_gram_matrices` reads the rows. θ stacks β and the α_o.
"""

import math
from typing import NamedTuple

import numpy as np

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.kernels.conjugate.selection import Selection, is_column_included
from pymc_smoothmix.kernels.jit.decorators import jit_no_alloc, jitable
from pymc_smoothmix.kernels.linalg.cholesky import factorize, solve_lower, solve_upper
from pymc_smoothmix.kernels.linalg.tiles import dot
from pymc_smoothmix.kernels.random.discrete import accept_proposal
from pymc_smoothmix.kernels.random.overrelaxation import overrelax_gamma

# Levels of the precision hierarchy: h, h_i and h_ij.
OVERALL_LEVEL, STATE_LEVEL, COMPONENT_LEVEL = 0, 1, 2

NO_STATE, NO_PRECISION = -1, -2
# Columns of the statistics of each component's residuals.
_HALF_COUNT, _HALF_SUM_OF_SQUARES = 0, 1
_REDISTRIBUTION_STEP_COUNT = 10
# Rows that a component fits exactly make the posterior improper, and h would overflow.
_MIN_RATE_FACTOR = 1e-10
# Only the prior identifies β separately from the α_o, and it is lost to rounding when the rows have
# very high precision.
_RELATIVE_JITTER = 1e-13


class RegressionPrior(NamedTuple):
    """The hyperparameters of a `ConjugateRegression`."""

    common_columns: Ints  # indices of the design columns in x
    varying_columns: Ints  # indices of the design columns in v
    intercept_mean: float  # prior mean of the intercept (column 0); already subtracted from y
    common_precision: Floats  # H_β
    varying_precision: Floats  # H_α
    set_precision_factor: Floats  # (set,): c
    set_state_index: Ints  # (set,): the state whose h_i scales the prior, NO_STATE or NO_PRECISION
    gamma_parameters: Floats  # (level, [shape, rate]); a level with one member is fixed at 1
    has_rate_hyperprior: bool  # whether the rate of h has a random factor
    max_precision: float  # upper limit of a component's precision; may be infinite


class ConjugateRegression(NamedTuple):
    """The parameters and sufficient statistics of the Gaussian experts."""

    prior: RegressionPrior
    coefficients: Floats  # θ
    precision: Floats  # (1,): h
    precision_rate: Floats  # (1,): the random factor in the rate of h
    state_precision: Floats  # (state,): h_i
    component_precision: Floats  # (state, component within the state): h_ij
    sharing_matrix: Floats  # (component, set): S
    gram: Floats  # (component, column + 1, column + 1): lower triangle only; y is the last column
    selection: Selection


@jit_no_alloc
def accumulate_gram_matrices(rows: Floats, allocation: Ints, gram: Floats) -> None:
    """Overwrite `gram` with each component's Gram matrix of `rows` (row, column + 1)."""
    size = rows.shape[1]
    for k in range(len(gram)):
        for a in range(size):
            for b in range(a + 1):
                gram[k, a, b] = 0.0
    for t in range(len(allocation)):
        component = np.uint64(allocation[t])
        if size == 2:
            gram[component, 0, 0] += rows[t, 0]
            gram[component, 1, 0] += rows[t, 1]
            gram[component, 1, 1] += rows[t, 1] * rows[t, 1]
            continue
        for a in range(size):
            value = rows[t, a]
            for b in range(a + 1):
                gram[component, a, b] += value * rows[t, b]


@jit_no_alloc
def compute_component_precision(regression: ConjugateRegression, k: int) -> float:
    """Return the precision h·h_i·h_ij of component `k`, capped at `max_precision`."""
    return min(_multiply_precisions(regression, k), regression.prior.max_precision)


@jit_no_alloc
def _multiply_precisions(regression: ConjugateRegression, k: int) -> float:
    i, j = divmod(k, regression.component_precision.shape[1])
    return (
        regression.precision[0]
        * regression.state_precision[i]
        * regression.component_precision[i, j]
    )


@jit_no_alloc
def _locate_coefficient(regression: ConjugateRegression, k: int, index: int) -> tuple[int, float]:
    """Return the design column of θ[index], and the multiplier of θ[index] in component `k`."""
    common, varying = regression.prior.common_columns, regression.prior.varying_columns
    if index < len(common):
        column, multiplier = common[index], 1.0
    else:
        set_index, position = divmod(index - len(common), len(varying))
        column, multiplier = varying[position], regression.sharing_matrix[k, set_index]
    return column, multiplier * is_column_included(regression.selection, column)


@jitable
def compute_residual_weights(regression: ConjugateRegression, k: int) -> Floats:
    """Return w (column + 1,) such that w′·row is the row's residual in component `k`."""
    weights = np.zeros(regression.gram.shape[1])
    weights[0], weights[-1] = regression.prior.intercept_mean, 1.0
    for index in range(len(regression.coefficients)):
        column, multiplier = _locate_coefficient(regression, k, index)
        weights[column] -= multiplier * regression.coefficients[index]
    return weights


@jitable
def _factorize_posterior(regression: ConjugateRegression) -> tuple[Floats, float, Floats]:
    """Return L, log|L| and L⁻¹b, where θ − m has the full conditional N(H⁻¹b, H⁻¹) and LL′ = H."""
    prior, size = regression.prior, len(regression.coefficients)
    common_count, varying_count = len(prior.common_columns), len(prior.varying_columns)
    precision, linear_term = np.zeros((size, size)), np.zeros(size)
    for a in range(common_count):
        for b in range(a + 1):
            precision[a, b] = prior.common_precision[a, b]
    for set_index, state in enumerate(prior.set_state_index):
        scale = prior.set_precision_factor[set_index]
        scale *= 1.0 if state == NO_PRECISION else regression.precision[0]
        scale *= 1.0 if state < 0 else regression.state_precision[state]
        offset = common_count + set_index * varying_count
        for a in range(varying_count):
            for b in range(a + 1):
                precision[offset + a, offset + b] = scale * prior.varying_precision[a, b]

    column, multiplier = np.empty(size, dtype=np.int64), np.empty(size)
    for k in range(len(regression.gram)):
        gram, weight = regression.gram[k], compute_component_precision(regression, k)
        for a in range(size):
            column[a], multiplier[a] = _locate_coefficient(regression, k, a)
            if multiplier[a] == 0.0:
                continue
            linear_term[a] += weight * multiplier[a] * gram[-1, column[a]]
            for b in range(a + 1):
                product = gram[max(column[a], column[b]), min(column[a], column[b])]
                precision[a, b] += weight * multiplier[a] * multiplier[b] * product
    for a in range(size):
        column[a] = a
        precision[a, a] *= 1.0 + _RELATIVE_JITTER
    factor, log_det = factorize(precision, column)
    solve_lower(factor, linear_term)
    return factor, log_det, linear_term


@jitable
def compute_log_evidence(regression: ConjugateRegression) -> float:
    """Return the log-likelihood with θ integrated out, ½b′H⁻¹b − ½log|H|.

    Terms that depend on neither the sharing matrix nor the indicators are omitted.
    """
    _, log_det, whitened_mean = _factorize_posterior(regression)
    return 0.5 * dot(whitened_mean, whitened_mean, len(whitened_mean)) - log_det


@jitable
def draw_coefficients(rng: np.random.Generator, regression: ConjugateRegression) -> None:
    """Draw θ in place from its Gaussian full conditional."""
    factor, _, whitened_mean = _factorize_posterior(regression)
    for index in range(len(whitened_mean)):
        regression.coefficients[index] = whitened_mean[index] + rng.standard_normal()
    solve_upper(factor, regression.coefficients)
    regression.coefficients[0] += regression.prior.intercept_mean


@jit_no_alloc
def _compute_quadratic_form(matrix: Floats, vector: Floats) -> float:
    """Return vector′·matrix·vector, reading only the lower triangle of the symmetric `matrix`."""
    total = 0.0
    for a in range(len(matrix)):
        total += vector[a] * (matrix[a, a] * vector[a] + 2.0 * dot(matrix[a], vector, a))
    return max(total, 0.0)


@jitable
def _compute_prior_statistics(regression: ConjugateRegression) -> tuple[Floats, Floats]:
    """Return the contributions of the priors of the α_o to the gamma shapes and rates.

    These are half the number of coefficients and half the sum of c·α′H_α·α. Each is (state + 1,),
    indexed by `set_state_index`, so the last entry is that of NO_STATE.
    """
    prior, state_count = regression.prior, len(regression.state_precision)
    half_count, half_square = np.zeros(state_count + 1), np.zeros(state_count + 1)
    for set_index, state in enumerate(prior.set_state_index):
        if state == NO_PRECISION:
            continue
        alpha = regression.coefficients[
            len(prior.common_columns) + set_index * len(prior.varying_columns) :
        ]
        half_count[state] += 0.5 * len(prior.varying_columns)
        quadratic_form = _compute_quadratic_form(prior.varying_precision, alpha)
        half_square[state] += 0.5 * prior.set_precision_factor[set_index] * quadratic_form
    return half_count, half_square


@jitable
def draw_precisions(rng: np.random.Generator, regression: ConjugateRegression) -> None:
    """Draw h_ij, h_i and h from their conditionals, then rescale adjacent levels jointly."""
    gamma, h, h_i = (
        regression.prior.gamma_parameters,
        regression.precision,
        regression.state_precision,
    )
    h_ij = regression.component_precision
    state_count, components_per_state = h_ij.shape
    half_count, half_square = _compute_prior_statistics(regression)
    statistics = np.empty((state_count * components_per_state, 2))
    for k in range(len(statistics)):
        statistics[k, _HALF_COUNT] = 0.5 * regression.gram[k, 0, 0]
        statistics[k, _HALF_SUM_OF_SQUARES] = 0.5 * _compute_quadratic_form(
            regression.gram[k], compute_residual_weights(regression, k)
        )
    overall_shape, overall_rate = gamma[OVERALL_LEVEL, 0], _draw_overall_rate(rng, regression)

    shape, rate = overall_shape + half_count[-1], overall_rate + half_square[-1]
    for i in range(state_count):
        for j in range(components_per_state if components_per_state > 1 else 0):
            prior, k = (
                (gamma[COMPONENT_LEVEL, 0], gamma[COMPONENT_LEVEL, 1]),
                i * components_per_state + j,
            )
            h_ij[i, j] = _update_precision(
                rng, regression, statistics, k, k + 1, h_ij[i, j], prior, np.bool_(True)
            )
        if state_count > 1:
            prior, k = (
                (
                    gamma[STATE_LEVEL, 0] + half_count[i],
                    gamma[STATE_LEVEL, 1] + h[0] * half_square[i],
                ),
                i * components_per_state,
            )
            h_i[i] = _update_precision(
                rng,
                regression,
                statistics,
                k,
                k + components_per_state,
                h_i[i],
                prior,
                components_per_state == 1,
            )
        shape, rate = shape + half_count[i], rate + h_i[i] * half_square[i]
    h[0] = _update_precision(
        rng, regression, statistics, 0, len(statistics), h[0], (shape, rate), np.bool_(False)
    )

    # The data identify only the products of the precisions. In the other directions the Gibbs
    # updates above move by only about 1/√(row count).
    shape, rate = overall_shape + half_count[-1], overall_rate + half_square[-1]
    if state_count > 1:
        h[0] *= _rescale_precisions(rng, shape, rate * h[0], gamma[STATE_LEVEL], h_i)
    elif components_per_state > 1:
        shape, rate = shape + half_count[0], rate + half_square[0]
        h[0] *= _rescale_precisions(rng, shape, rate * h[0], gamma[COMPONENT_LEVEL], h_ij[0])
    for i in range(state_count if state_count > 1 and components_per_state > 1 else 0):
        shape, rate = (
            gamma[STATE_LEVEL, 0] + half_count[i],
            gamma[STATE_LEVEL, 1] + h[0] * half_square[i],
        )
        h_i[i] *= _rescale_precisions(rng, shape, rate * h_i[i], gamma[COMPONENT_LEVEL], h_ij[i])


@jitable
def _draw_overall_rate(rng: np.random.Generator, regression: ConjugateRegression) -> float:
    """Draw any learnt factor of the rate of h's prior, and return that rate."""
    shape, rate = regression.prior.gamma_parameters[OVERALL_LEVEL]
    if regression.prior.has_rate_hyperprior:
        factor = rng.standard_gamma(0.5 + shape) / (0.5 + rate * regression.precision[0])
        regression.precision_rate[0] = max(factor, _MIN_RATE_FACTOR)
    return rate * regression.precision_rate[0]


@jitable
def redistribute_precisions(rng: np.random.Generator, regression: ConjugateRegression) -> None:
    """Update h at fixed products h·h_j, which needs no data. There must be only one state.

    Let h ~ Ga(a, b) and h_j ~ Ga(a′, b′) for J components, and let h scale the prior of n offsets
    with the quadratic form q. Under h → c·h and h_j → h_j/c, log c has a density proportional to

        c^(a + n/2 − J·a′)·exp(−(b + q/2)·h·c − b′·Σh_j/c).

    Each random-walk step on log c follows a draw of any learnt factor of b.
    """
    gamma, h = regression.prior.gamma_parameters, regression.precision
    half_count, half_square = _compute_prior_statistics(regression)
    shape = gamma[OVERALL_LEVEL, 0] + half_count[0] + half_count[-1]
    for _ in range(_REDISTRIBUTION_STEP_COUNT):
        rate = _draw_overall_rate(rng, regression) + half_square[0] + half_square[-1]
        h[0] *= _rescale_precisions(
            rng, shape, rate * h[0], gamma[COMPONENT_LEVEL], regression.component_precision[0]
        )


@jitable
def _update_precision(
    rng: np.random.Generator,
    regression: ConjugateRegression,
    statistics: Floats,
    first: int,
    stop: int,
    current: float,
    prior: tuple[float, float],
    overrelax: bool | np.bool_,
) -> float:
    """Return the next value of a factor shared by the precisions of components `first:stop`.

    `prior` is the shape and rate of its gamma distribution without the likelihood. Without the
    precision cap the full conditional is also gamma. With the cap, that gamma is a
    Metropolis–Hastings proposal, followed by a random-walk step on the log scale, which mixes where
    the cap is active. Only the lowest level should set `overrelax`, because overrelaxation at the
    next level would cancel it.
    """
    shape, rate = prior
    for k in range(first, stop):
        shape += statistics[k, _HALF_COUNT]
        rate += statistics[k, _HALF_SUM_OF_SQUARES] * _multiply_precisions(regression, k) / current
    updated = (
        overrelax_gamma(rng, current * rate, shape) if overrelax else rng.standard_gamma(shape)
    )
    updated /= rate
    if regression.prior.max_precision == np.inf:
        return updated
    correction = _compute_cap_correction(regression, statistics, first, stop, 1.0)
    updated_correction = _compute_cap_correction(
        regression, statistics, first, stop, updated / current
    )
    if accept_proposal(rng, updated_correction - correction):
        correction = updated_correction
    else:
        updated = current
    log_step = 2.0 * rng.standard_normal() / math.sqrt(shape if rng.random() < 0.5 else prior[0])
    proposed = updated * math.exp(log_step)
    log_ratio = shape * log_step - rate * (proposed - updated) - correction
    log_ratio += _compute_cap_correction(regression, statistics, first, stop, proposed / current)
    return proposed if accept_proposal(rng, log_ratio) else updated


@jit_no_alloc
def _compute_cap_correction(
    regression: ConjugateRegression, statistics: Floats, first: int, stop: int, factor: float
) -> float:
    """Return the capped minus the uncapped log-likelihood, at `factor` times the precisions."""
    cap, total = regression.prior.max_precision, 0.0
    for k in range(first, stop):
        precision = factor * _multiply_precisions(regression, k)
        if precision > cap:
            total += statistics[k, _HALF_COUNT] * math.log(cap / precision)
            total += statistics[k, _HALF_SUM_OF_SQUARES] * (precision - cap)
    return total


@jitable
def _rescale_precisions(
    rng: np.random.Generator,
    shape: float,
    rate: float,
    lower_prior: Floats,
    lower_precisions: Floats,
) -> float:
    """Divide `lower_precisions` by a factor c, and return c, which must multiply the level above.

    log c is a random-walk Metropolis step from 0, so c = 1 on rejection. The level above
    contributes c^shape·e^(−rate·c) to the density of log c.
    """
    lower_shape, lower_rate = lower_prior[0] * len(lower_precisions), 0.0
    for value in lower_precisions:
        lower_rate += lower_prior[1] * value
    log_c = 2.0 * rng.standard_normal() / math.sqrt(shape + lower_shape)
    c = math.exp(log_c)
    log_ratio = (shape - lower_shape) * log_c - rate * (c - 1.0) - lower_rate * (1.0 / c - 1.0)
    if not accept_proposal(rng, log_ratio):
        return 1.0
    for j in range(len(lower_precisions)):
        lower_precisions[j] /= c
    return c
