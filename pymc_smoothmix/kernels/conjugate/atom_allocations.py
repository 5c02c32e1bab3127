"""The allocation of weighted rows to the atoms of a mixture of normals.

Row i stands for w_i observations with the residual e_i. Each is allocated independently, to atom k
with probability ∝ π_k·N(e_i; γ_k, 1/(h_k·q_i)), where q_i is the row's precision factor.
"""

from typing import NamedTuple

import numpy as np

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.kernels.jit.decorators import (
    jit_cached,
    jit_force_inline,
    jit_no_alloc,
    jitable,
)
from pymc_smoothmix.kernels.linalg.tiles import TILE_SIZE, fill
from pymc_smoothmix.kernels.special.elementary import exp

_MAJOR_WEIGHT_THRESHOLD = 0.003


class ResidualRows(NamedTuple):
    """The data of the mixture, each (row,)."""

    residual: Floats  # e
    precision_factor: Floats  # q
    frequency: Ints  # w; `set_data` can make it 0


class Allocations(NamedTuple):
    """A sparse table of counts: each entry allocates `frequency` observations of `row` to `atom`.

    A row has at most one entry for each of its observations, and at most as many as there are
    atoms, which bounds the size of the table whatever the frequencies.
    """

    row: Ints  # (entry,)
    atom: Ints  # (entry,)
    frequency: Ints  # (entry,)
    size: Ints  # (1,): the number of entries in use


def create_allocations(frequency: Ints, atom_count: int) -> Allocations:
    """Return a table in which entry i allocates all of row i to atom 0."""
    row, atom, count = np.zeros((3, frequency.clip(1, atom_count).sum()), dtype=np.int64)
    allocations = Allocations(row, atom, count, np.zeros(1, dtype=np.int64))
    assign_whole_rows(allocations, frequency, np.zeros_like(frequency))
    return allocations


def assign_whole_rows(allocations: Allocations, frequency: Ints, atom: Ints) -> None:
    """Allocate all observations of each row to its `atom` (row,)."""
    allocations.size[0] = size = len(frequency)
    allocations.row[:size] = np.arange(size)
    allocations.atom[:size], allocations.frequency[:size] = atom, frequency


@jitable
def draw_allocations(
    rng: np.random.Generator,
    rows: ResidualRows,
    weight: Floats,
    mean: Floats,
    precision: Floats,
    out: Allocations,
) -> None:
    """Draw the allocations given the atoms' π, γ and h, each (atom,).

    Most atoms are minor: their weight is at most _MAJOR_WEIGHT_THRESHOLD. The sum of their maximum
    densities bounds their total density, so they are evaluated only for observations whose uniform
    variate falls within that bound. A row with more observations than there are atoms takes one
    multinomial draw instead.
    """
    atom_count = len(weight)
    max_density, log_max_density = np.empty(atom_count), np.empty(atom_count)
    major_atoms, major_count, minor_bound = np.empty(atom_count, np.int64), 0, 0.0
    for k in range(atom_count):
        max_density[k] = weight[k] * np.sqrt(precision[k])
        log_max_density[k] = np.log(max_density[k])
        if weight[k] > _MAJOR_WEIGHT_THRESHOLD:
            major_atoms[major_count], major_count = k, major_count + 1
        else:
            minor_bound += max_density[k]
    cumulative, size = np.empty((major_count + 1, TILE_SIZE)), 0
    density, tail_sum = np.empty(atom_count), np.empty(atom_count)
    fill(0.0, cumulative[0], TILE_SIZE)
    for start in range(0, len(rows.residual), TILE_SIZE):
        residual = rows.residual[start : start + TILE_SIZE]
        factor = rows.precision_factor[start : start + TILE_SIZE]
        for j in range(major_count):
            k = major_atoms[j]
            atom = max_density[k], mean[k], precision[k]
            _add_density(residual, factor, atom, cumulative[j], cumulative[j + 1])
        for i in range(len(residual)):
            row, major_total = start + i, cumulative[major_count, i]
            frequency = rows.frequency[row]
            if frequency > atom_count:
                _fill_densities(residual[i], factor[i], log_max_density, mean, precision, density)
                size = _append_multinomial(rng, row, frequency, density, tail_sum, out, size)
                continue
            for _ in range(frequency):
                uniform = rng.random()
                threshold, major_index = uniform * (major_total + minor_bound), 0
                if threshold < major_total:
                    for j in range(1, major_count):
                        major_index += cumulative[j, i] <= threshold
                    chosen = major_atoms[major_index]
                else:
                    _fill_densities(
                        residual[i], factor[i], log_max_density, mean, precision, density
                    )
                    chosen = _draw_from_all_atoms(rng, uniform, weight, density)
                size = _append_entry(out, size, row, chosen, 1)
    out.size[0] = size


@jit_force_inline
def _append_entry(out: Allocations, size: int, row: int, atom: int, count: int) -> int:
    """Write the entry at index `size`, and return the new size."""
    entry = np.uint64(size)
    out.row[entry], out.atom[entry], out.frequency[entry] = row, atom, count
    return size + 1


@jit_no_alloc
def _add_density(
    residual: Floats,
    factor: Floats,
    atom: tuple[float, float, float],
    previous_sum: Floats,
    out: Floats,
) -> None:
    max_density, mean, precision = atom
    for i in range(len(residual)):
        exponent = -0.5 * precision * factor[i] * (residual[i] - mean) ** 2
        out[i] = previous_sum[i] + max_density * exp(exponent)


@jit_no_alloc
def _fill_densities(
    residual: float,
    factor: float,
    log_max_density: Floats,
    mean: Floats,
    precision: Floats,
    out: Floats,
) -> None:
    """Write one row's allocation probabilities (atom,), scaled to a maximum of 1."""
    maximum = -np.inf
    for k in range(len(out)):
        out[k] = log_max_density[k] - 0.5 * precision[k] * factor * (residual - mean[k]) ** 2
        maximum = max(maximum, out[k])
    for k in range(len(out)):
        out[k] = exp(out[k] - maximum)


@jitable
def _draw_from_all_atoms(
    rng: np.random.Generator, uniform: float, weight: Floats, density: Floats
) -> int:
    """Draw one atom with probability ∝ `density`.

    The caller's `uniform` selects between the major and the minor atoms, and a new uniform variate
    selects an atom within that class.
    """
    major_total = minor_total = 0.0
    for k in range(len(weight)):
        major_total += density[k] if weight[k] > _MAJOR_WEIGHT_THRESHOLD else 0.0
        minor_total += 0.0 if weight[k] > _MAJOR_WEIGHT_THRESHOLD else density[k]
    is_major = uniform * (major_total + minor_total) < major_total
    remaining, chosen = rng.random() * (major_total if is_major else minor_total), 0
    for k in range(len(weight)):
        if (
            (weight[k] > _MAJOR_WEIGHT_THRESHOLD) == is_major
            and density[k] > 0.0
            and remaining >= 0.0
        ):
            remaining, chosen = remaining - density[k], k
    return chosen


@jitable
def _append_multinomial(
    rng: np.random.Generator,
    row: int,
    frequency: int,
    density: Floats,
    tail_sum: Floats,
    out: Allocations,
    size: int,
) -> int:
    """Append the nonzero counts of a multinomial draw, made by conditional binomials."""
    total = 0.0
    for k in range(len(density) - 1, -1, -1):
        total += density[k]
        tail_sum[k] = total
    for k in range(len(density)):
        is_last = not density[k] < tail_sum[k]
        count = frequency if is_last else rng.binomial(frequency, density[k] / tail_sum[k])
        if count:
            size, frequency = _append_entry(out, size, row, k, count), frequency - count
        if not frequency:
            break
    return size


@jit_cached
def draw_atom_counts(
    rng: np.random.Generator,
    rows: ResidualRows,
    weight: Floats,
    mean: Floats,
    precision: Floats,
    scratch: Allocations,
) -> Ints:
    """Draw the allocations once, and return the number of observations in each atom."""
    draw_allocations(rng, rows, weight, mean, precision, scratch)
    counts = np.zeros(len(weight), np.int64)
    for entry in range(scratch.size[0]):
        counts[scratch.atom[entry]] += scratch.frequency[entry]
    return counts
