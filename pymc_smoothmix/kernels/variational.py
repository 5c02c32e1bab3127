"""Passes over the data for coordinate-ascent variational inference in the two-part model.

Each pass sets the local (per-row) factors to their optimum given q(coefficients) = N(m, RR′), with
R lower triangular, and returns only their sufficient statistics, so no per-row array is stored. The
design `x` is (column, row), `mean` is m, and `covariance_root` is R′.
"""

import numpy as np

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.kernels.jit.decorators import jit_cached, jit_no_alloc, jitable
from pymc_smoothmix.kernels.linalg.normal_equations import add_normal_equations, symmetrize
from pymc_smoothmix.kernels.linalg.tiles import (
    TILE_SIZE,
    add_linear_combination,
    add_product,
    add_scaled,
    copy,
    dot,
    fill,
    multiply,
    sum_log_sum_exp,
)
from pymc_smoothmix.kernels.special.elementary import exp, log1p


@jit_no_alloc
def _compute_predictor_moments(
    x: Floats, mean: Floats, covariance_root: Floats, start: int, buffers: Floats, count: int
) -> None:
    """Write the mean x′m to `buffers[0]` and the variance x′RR′x to `buffers[1]`."""
    for field in range(2):
        fill(0.0, buffers[field], count)
    add_linear_combination(mean, x, start, buffers[0], count)
    for column in covariance_root:
        fill(0.0, buffers[2], count)
        add_linear_combination(column, x, start, buffers[2], count)
        add_product(1.0, buffers[2], buffers[2], buffers[1], count)


@jitable
def _allocate_buffers(column_count: int) -> tuple[Floats, Floats, Floats, Floats]:
    """Return zeroed X′WX and X′u, row buffers, and scratch tiles for `add_normal_equations`."""
    sums = np.zeros((column_count, column_count)), np.zeros(column_count)
    return sums[0], sums[1], np.empty((6, TILE_SIZE)), np.empty((2, column_count, TILE_SIZE))


@jit_cached
def compute_logistic_statistics(
    x: Floats, u: Floats, mean: Floats, covariance_root: Floats
) -> tuple[float, Floats, Floats]:
    """Return the Jaakkola–Jordan bound, X′diag(Eω)X and X′κ for the binary response `u`.

    The Pólya–gamma factors are q(ω) = PG(1, ξ) with ξ² = Eη². With κ = u − ½, the bound is Σ κ·Eη −
    log(2cosh(ξ/2)).
    """
    gram, linear_term, buffers, scratch = _allocate_buffers(len(x))
    bound, ones = 0.0, np.ones(TILE_SIZE)
    for start in range(0, len(u), TILE_SIZE):
        count = min(TILE_SIZE, len(u) - start)
        _compute_predictor_moments(x, mean, covariance_root, start, buffers, count)
        _update_polya_gamma_factors(
            u[start:], buffers[0], buffers[1], buffers[2], buffers[3], buffers[4], count
        )
        bound += dot(buffers[4], ones, count)
        add_normal_equations(x, start, buffers[2], buffers[3], scratch, gram, linear_term, count)
    symmetrize(gram)
    return bound, gram, linear_term


@jit_no_alloc
def _update_polya_gamma_factors(
    u: Floats,
    eta: Floats,
    variance: Floats,
    omega: Floats,
    kappa: Floats,
    bound: Floats,
    count: int,
) -> None:
    """Write each row's Eω, κ and term of the bound, given the mean `eta` and `variance` of η."""
    for i in range(count):
        xi = np.sqrt(eta[i] * eta[i] + variance[i])
        exponential = exp(-xi)
        omega[i] = (
            (1.0 - exponential) / (2.0 * xi * (1.0 + exponential))
            if xi > 1e-3
            else 0.25 - xi * xi / 48
        )
        kappa[i] = u[i] - 0.5
        bound[i] = kappa[i] * eta[i] - 0.5 * xi - log1p(exponential)


@jit_cached
def compute_mixture_statistics(
    x: Floats,
    z: Floats,
    mean: Floats,
    covariance_root: Floats,
    atoms: Floats,
    with_normal_equations: bool,
) -> tuple[float, Floats, Floats, Floats]:
    """Return the sufficient statistics of the normal mixture for the residuals e = z − x′ψ.

    `atoms` is (atom, [c, m, h]), and the responsibilities are r_k ∝ exp(c_k − ½h_k·E(e − m_k)²).
    The results are the sum over rows of the log normaliser of r; each atom's Σr, Σr·Ee and Σr·Ee²
    (atom, 3); and the matrix and right-hand side of the normal equations for ψ, which are zero
    unless `with_normal_equations`.
    """
    gram, linear_term, buffers, scratch = _allocate_buffers(len(x))
    bound, moments, ones = 0.0, np.zeros((len(atoms), 3)), np.ones(TILE_SIZE)
    responsibility = np.empty((len(atoms), TILE_SIZE))
    residual, variance, square, weight, weighted_response = (
        buffers[0],
        buffers[1],
        buffers[2],
        buffers[3],
        buffers[4],
    )
    for start in range(0, len(z), TILE_SIZE):
        count = min(TILE_SIZE, len(z) - start)
        _compute_predictor_moments(x, mean, covariance_root, start, buffers, count)
        _compute_log_responsibilities(z[start:], residual, variance, atoms, responsibility, count)
        bound += sum_log_sum_exp(responsibility, ones, buffers[3:5], count)
        copy(variance, square, count)
        add_product(1.0, residual, residual, square, count)
        fill(0.0, weight, count)
        for k in range(len(atoms)):
            moments[k, 0] += dot(responsibility[k], ones, count)
            moments[k, 1] += dot(responsibility[k], residual, count)
            moments[k, 2] += dot(responsibility[k], square, count)
            add_scaled(atoms[k, 2], responsibility[k], weight, count)
        if with_normal_equations:
            multiply(weight, z[start:], weighted_response, count)
            for k in range(len(atoms)):
                add_scaled(-atoms[k, 2] * atoms[k, 1], responsibility[k], weighted_response, count)
            add_normal_equations(
                x, start, weight, weighted_response, scratch, gram, linear_term, count
            )
    symmetrize(gram)
    return bound, moments, gram, linear_term


@jit_no_alloc
def _compute_log_responsibilities(
    z: Floats, fitted: Floats, variance: Floats, atoms: Floats, out: Floats, count: int
) -> None:
    """Write unnormalised log r to `out` (atom, row), and overwrite `fitted` with the residuals."""
    for i in range(count):
        fitted[i] = z[i] - fitted[i]
    for k in range(len(atoms)):
        log_constant, mean, precision = atoms[k]
        for i in range(count):
            out[k, i] = log_constant - 0.5 * precision * ((fitted[i] - mean) ** 2 + variance[i])
