"""Blocked Gibbs sampling of a truncated Dirichlet-process mixture (Ishwaran and James, 2001).

With the stick-breaking fractions integrated out, the allocations s have the prior p(s | c) =
Π_{k<K} c·B(1 + N_k, c + N_{>k}). The label swaps and the update of the concentration c use this
marginal, because both mix very slowly conditional on the fractions.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.kernels.conjugate.atom_allocations import (
    Allocations,
    ResidualRows,
    draw_allocations,
)
from pymc_smoothmix.kernels.jit.decorators import jit_no_alloc, jitable
from pymc_smoothmix.kernels.linalg.tiles import fill
from pymc_smoothmix.kernels.random.discrete import accept_proposal
from pymc_smoothmix.kernels.random.truncated_gamma import draw_truncated_gamma

# Columns of `moments`: Σ1, Σq, Σq·d and Σq·d² over an atom's observations, where q is the precision
# factor and d is the residual minus the prior mean of the atoms.
COUNT, FACTOR_SUM, SUM, SUM_OF_SQUARES = 0, 1, 2, 3
MOMENT_COUNT = 4


class DirichletProcessState(NamedTuple):
    """The sampler's state for the mixture distribution of the residuals."""

    prior: Any  # the hyperparameters of the base measure and of the concentration
    rows: ResidualRows
    mean: Floats  # (atom,): γ
    precision: Floats  # (atom,): h
    stick: Floats  # (atom − 1,): −log(1 − V), for the stick-breaking fractions V
    concentration: Floats  # (1,): c
    allocations: Allocations
    moments: Floats  # (atom, MOMENT_COUNT)


@jitable
def compute_row_normals(state: DirichletProcessState) -> tuple[Floats, Floats]:
    """Return the mean and precision (row,) of each residual's likelihood given the allocations.

    They combine all of the row's observations, so the precision includes its frequency.
    """
    allocations, factor = state.allocations, state.rows.precision_factor
    mean, precision = np.zeros(len(factor)), np.zeros(len(factor))
    for entry in range(allocations.size[0]):
        row, k = allocations.row[entry], allocations.atom[entry]
        precision[row] += allocations.frequency[entry] * state.precision[k]
        mean[row] += allocations.frequency[entry] * state.precision[k] * state.mean[k]
    for row in range(len(factor)):
        mean[row] = mean[row] / precision[row] if precision[row] else 0.0
        precision[row] *= factor[row]
    return mean, precision


@jitable
def compute_row_squares(state: DirichletProcessState) -> Floats:
    """Return Σ h_k·(e − γ_k)² over the observations of each row (row,)."""
    allocations, residual = state.allocations, state.rows.residual
    squares = np.zeros(len(residual))
    for entry in range(allocations.size[0]):
        row, k = allocations.row[entry], allocations.atom[entry]
        square = state.precision[k] * (residual[row] - state.mean[k]) ** 2
        squares[row] += allocations.frequency[entry] * square
    return squares


@jitable
def sweep_atoms(
    rng: np.random.Generator,
    state: DirichletProcessState,
    sweep_count: int,
    draw_allocations_first: bool,
) -> None:
    """Run `sweep_count` Gibbs sweeps over all variables except the regression slopes.

    Unless `draw_allocations_first`, the first sweep uses the allocations already in the state.
    """
    atom_count, allocations = len(state.mean), state.allocations
    weight, old_label = np.empty(atom_count), np.arange(atom_count)
    for sweep in range(sweep_count):
        if atom_count > 1 and (draw_allocations_first or sweep > 0):
            remaining = 1.0
            for k in range(atom_count - 1):
                weight[k] = -remaining * math.expm1(-state.stick[k])
                remaining *= math.exp(-state.stick[k])
            weight[-1] = remaining
            draw_allocations(rng, state.rows, weight, state.mean, state.precision, allocations)
        _accumulate_moments(state)
        if atom_count > 1:
            old_label = _swap_adjacent_labels(rng, state)
            _draw_sticks(rng, state)
        _draw_atoms(rng, state)
    new_label = np.empty(atom_count, dtype=np.int64)
    for k in range(atom_count):
        new_label[old_label[k]] = k
    for entry in range(allocations.size[0]):
        allocations.atom[entry] = new_label[allocations.atom[entry]]


@jit_no_alloc
def _accumulate_moments(state: DirichletProcessState) -> None:
    allocations, rows = state.allocations, state.rows
    for moments in state.moments:
        fill(0.0, moments, MOMENT_COUNT)
    for entry in range(allocations.size[0]):
        row, k = np.uint64(allocations.row[entry]), np.uint64(allocations.atom[entry])
        factor = allocations.frequency[entry] * rows.precision_factor[row]
        deviation = rows.residual[row] - state.prior.mean
        state.moments[k, COUNT] += allocations.frequency[entry]
        state.moments[k, FACTOR_SUM] += factor
        state.moments[k, SUM] += factor * deviation
        state.moments[k, SUM_OF_SQUARES] += factor * deviation * deviation


@jit_no_alloc
def _compute_log_allocation_prior(
    moments: Floats, concentration: float, first: int, stop: int
) -> float:
    """Return the terms of log p(s | c) for the atoms `first:stop`. The last atom has no term."""
    later_count, total = 0.0, 0.0
    for k in range(len(moments) - 1, first - 1, -1):
        count = moments[k, COUNT]
        if k < min(stop, len(moments) - 1) and count + later_count > 0.0:
            if count == 0.0:
                total += math.log(concentration / (concentration + later_count))
            else:
                total += (
                    math.log(concentration)
                    + math.lgamma(1 + count)
                    + math.lgamma(concentration + later_count)
                )
                total -= math.lgamma(1 + count + concentration + later_count)
        later_count += count
    return total


@jitable
def _swap_adjacent_labels(rng: np.random.Generator, state: DirichletProcessState) -> Ints:
    """Propose a label swap for each pair of adjacent atoms, and return each atom's old label."""
    moments, concentration, old_label = (
        state.moments,
        state.concentration[0],
        np.arange(len(state.moments)),
    )
    for k in range(len(moments) - 2, -1, -1):
        if moments[k, COUNT] + moments[k + 1, COUNT] == 0.0:
            continue
        current_log_prior = _compute_log_allocation_prior(moments, concentration, k, k + 2)
        _swap_moments(moments, k)
        # Barker's acceptance rule. The Metropolis rule would always swap atoms of equal counts, so
        # their order would be periodic.
        if (
            rng.random()
            * (
                1
                + math.exp(
                    current_log_prior
                    - _compute_log_allocation_prior(moments, concentration, k, k + 2)
                )
            )
            < 1
        ):
            old_label[k], old_label[k + 1] = old_label[k + 1], old_label[k]
        else:
            _swap_moments(moments, k)
    return old_label


@jit_no_alloc
def _swap_moments(moments: Floats, k: int) -> None:
    for j in range(MOMENT_COUNT):
        moments[k, j], moments[k + 1, j] = moments[k + 1, j], moments[k, j]


@jitable
def _draw_sticks(rng: np.random.Generator, state: DirichletProcessState) -> None:
    """Update log c by random-walk Metropolis given s, then draw V_k ~ Beta(1 + N_k, c + N_{>k})."""
    moments, prior, current = state.moments, state.prior, state.concentration[0]
    log_step = 0.9 * rng.standard_normal()
    proposed = current * math.exp(log_step)
    log_ratio = prior.concentration_shape * log_step - prior.concentration_rate * (
        proposed - current
    )
    log_ratio += _compute_log_allocation_prior(
        moments, proposed, 0, len(moments)
    ) - _compute_log_allocation_prior(moments, current, 0, len(moments))
    c = state.concentration[0] = proposed if accept_proposal(rng, log_ratio) else current

    later_count = moments[-1, COUNT]
    for k in range(len(moments) - 2, -1, -1):
        if moments[k, COUNT] == 0.0:
            state.stick[k] = rng.standard_exponential() / (c + later_count)
            continue
        # A gamma draw of small shape underflows, so draw its log using Ga(a) = Ga(a + 1)·U^(1/a).
        log_complement = math.log(
            rng.standard_gamma(c + later_count + 1)
        ) - rng.standard_exponential() / (c + later_count)
        log_odds = math.log(rng.standard_gamma(1 + moments[k, COUNT])) - log_complement
        state.stick[k] = max(log_odds, 0.0) + math.log1p(math.exp(-abs(log_odds)))
        later_count += moments[k, COUNT]


@jitable
def _draw_atoms(rng: np.random.Generator, state: DirichletProcessState) -> None:
    """Draw each atom's precision and mean from their normal–gamma posterior."""
    prior = state.prior
    for k in range(len(state.mean)):
        count, factor_sum, total, sum_of_squares = state.moments[k]
        variance_factor = 1 / (1 / prior.variance_ratio + factor_sum)
        rate = prior.rate + max(sum_of_squares - variance_factor * total * total, 0.0) / 2
        variate = draw_truncated_gamma(rng, prior.shape + count / 2, rate * prior.max_precision)
        state.precision[k] = max(variate, 1e-100) / rate
        noise = math.sqrt(variance_factor / state.precision[k]) * rng.standard_normal()
        state.mean[k] = prior.mean + variance_factor * total + noise
