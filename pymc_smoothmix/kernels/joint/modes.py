"""The known posterior modes under every permutation of the component labels.

A *labelled mode* c is a mode under one permutation, with index mode × permutations + permutation.
At coefficients β the chain draws c with a probability ρ(c | β) that decreases with the distance,
as the auxiliary variable of Pompe, Holmes and Łatuszyński (2020). A move given c then has the
further factor ρ(c | β′)/ρ(c | β) in its acceptance ratio.
"""

import math
from typing import NamedTuple

import numpy as np

from pymc_smoothmix.array_types import Bools, Floats, Ints
from pymc_smoothmix.kernels.jit.decorators import jit_no_alloc, jitable
from pymc_smoothmix.kernels.jit.native import BoundFunction, Pointer, call_native, native
from pymc_smoothmix.kernels.linalg.tiles import add_scaled, copy, dot, fill
from pymc_smoothmix.kernels.random.discrete import accept_proposal, select_category
from pymc_smoothmix.kernels.selection.newton import EvaluatedPoint, SlabPrior

_TEMPERATURE = 5.0  # of ρ, so that overlapping modes share their points


class Permutations(NamedTuple):
    """The sparse matrix R of each permutation, which maps β to its relabelled coefficients."""

    orders: Ints  # (permutation, component)
    inverse: Ints  # (permutation,): the index of the inverse permutation
    entry_offsets: Ints  # (permutation + 1,): the range of its non-zero entries
    entry_indices: Ints  # (entry, 2): row and column
    entry_values: Floats  # (entry,)
    to_components: Floats  # (component, column, coefficient): β to each component's coefficients


class ModeTable(NamedTuple):
    """Second-order expansions of the log-likelihood at the modes. Only warm-up changes them."""

    counts: Ints  # (2,): of modes, and of labelled modes; the latter is 1 if there are no jumps
    included: Bools  # (mode, coefficient)
    value: Floats  # (mode, coefficient)
    gradient: Floats  # (mode, coefficient)
    curvature: Floats  # (mode, coefficient, coefficient)
    component_means: Floats  # (mode, component, column)
    component_variances: Floats  # (mode, component, column)
    log_determinants: Floats  # (mode, component): the sums of the logs of those variances
    proposal_probabilities: Floats  # (mode,): with which a jump targets each mode
    unvisited_masses: Floats  # (mode,): each mode's estimated probability, until it is visited


class ModeAssignment(NamedTuple):
    """`function()` writes ρ(c | `value`) to `probabilities[:count]`, and returns `count`."""

    function: BoundFunction
    value: Floats  # (coefficient,)
    probabilities: Floats  # (labelled mode,)


class KnownModes(NamedTuple):
    table: ModeTable
    permutations: Permutations
    assignment: ModeAssignment


@native
def compute_mode_probabilities(
    pointer: Pointer[tuple[ModeTable, Permutations, Floats, Floats]], _: int
) -> float:
    """Compute ρ from independent normal densities of each component's coefficients."""
    table, permutations, value, probabilities = pointer[0]
    orders, count = permutations.orders, table.counts[1]
    component_count, column_count = table.component_means.shape[1:]
    by_component = np.empty((component_count, column_count))
    for k in range(component_count):
        for column in range(column_count):
            by_component[k, column] = dot(permutations.to_components[k, column], value, len(value))
    distances, maximum = np.empty((component_count, component_count)), -np.inf
    for mode in range(table.counts[0]):
        for other in range(component_count):
            for k in range(component_count):
                distance = table.log_determinants[mode, other]
                for column in range(column_count):
                    deviation = by_component[k, column] - table.component_means[mode, other, column]
                    distance += deviation**2 / table.component_variances[mode, other, column]
                distances[k, other] = distance
        for permutation in range(len(orders)):
            log_weight = 0.0
            for k in range(component_count):
                log_weight -= distances[k, orders[permutation, k]] / (2 * _TEMPERATURE)
            probabilities[mode * len(orders) + permutation] = log_weight
            maximum = max(maximum, log_weight)
    total = 0.0
    for index in range(count):
        probabilities[index] = math.exp(probabilities[index] - maximum)
        total += probabilities[index]
    for index in range(count):
        probabilities[index] /= total
    return count


@jitable
def assign_modes(assignment: ModeAssignment, value: Floats) -> Floats:
    """Return ρ(c | `value`) (labelled mode,), in a buffer that the next call overwrites."""
    copy(value, assignment.value, len(value))
    return assignment.probabilities[: int(call_native(assignment.function, 0))]


@jitable
def draw_labelled_mode(
    rng: np.random.Generator, modes: KnownModes, value: Floats
) -> tuple[int, float]:
    """Draw c from ρ(c | `value`), and return it with that probability."""
    if modes.table.counts[1] == 1:
        return 0, 1.0
    probabilities = assign_modes(modes.assignment, value)
    index = select_category(rng.random(), probabilities)
    modes.table.unvisited_masses[index // len(modes.permutations.orders)] = 0.0
    return index, probabilities[index]


@jitable
def accept_given_mode(
    rng: np.random.Generator,
    modes: KnownModes,
    current: EvaluatedPoint,
    proposed: EvaluatedPoint,
    index: int,
    current_probability: float,
) -> bool:
    """Apply ρ(`index` | β′)/`current_probability` as a delayed acceptance (Christen and Fox, 2005).

    `proposed` is the result of the first stage, and is `current` if that rejected.
    """
    if proposed.value is current.value:
        return False
    if modes.table.counts[1] == 1:
        return True
    probability = assign_modes(modes.assignment, proposed.value)[index]
    return accept_proposal(rng, np.log(probability / current_probability))


@jit_no_alloc
def multiply_by_relabelling(
    permutations: Permutations, permutation: int, vector: Floats, out: Floats, transpose: int
) -> None:
    """Set `out` to R·`vector`, or to R′·`vector` if `transpose` is 1."""
    fill(0.0, out, len(out))
    first, stop = permutations.entry_offsets[permutation : permutation + 2]
    for entry in range(first, stop):
        row = permutations.entry_indices[entry, transpose]
        column = permutations.entry_indices[entry, 1 - transpose]
        out[row] += permutations.entry_values[entry] * vector[column]


@jitable
def relabel_indicators(
    permutations: Permutations, permutation: int, slab: SlabPrior, is_included: Bools, count: int
) -> Bools:
    """Return the indicators (indicator,) of R·β, from `is_included` (coefficient,) of β."""
    indicators = np.zeros(count, np.bool_)
    first, stop = permutations.entry_offsets[permutation : permutation + 2]
    for entry in range(first, stop):
        row, column = permutations.entry_indices[entry]
        indicators[slab.indicator_index[row]] |= is_included[column]
    return indicators


@jitable
def write_curvature(modes: KnownModes, index: int, prior_precision: Floats, out: Floats) -> None:
    """Set `out` to the prior precision plus R⁻ᵀ·H·R⁻¹, the curvature of labelled mode `index`."""
    permutations, size = modes.permutations, len(out)
    mode, permutation = divmod(index, len(permutations.orders))
    curvature, inverse = modes.table.curvature[mode], permutations.inverse[permutation]
    for row in range(size):
        copy(prior_precision[row], out[row], size)
    if permutation == 0:
        for row in range(size):
            add_scaled(1.0, curvature[row], out[row], size)
        return
    product = np.empty((size, size))
    for row in range(size):
        multiply_by_relabelling(permutations, inverse, curvature[row], product[row], 1)
    first, stop = permutations.entry_offsets[inverse : inverse + 2]
    for entry in range(first, stop):
        row, column = permutations.entry_indices[entry]
        add_scaled(permutations.entry_values[entry], product[row], out[column], size)
