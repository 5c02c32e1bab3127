"""Hamiltonian Monte Carlo (Neal, 2011) on the included coefficients.

The mass matrix is the curvature LL′ at a nearby mode. A leapfrog step of size h updates the
momentum for a time tan(h/2), the position for sin h, and the momentum again. For a Gaussian of that
curvature this is the exact flow for a time h ≤ π/2, so only non-Gaussianity causes rejections.
"""

import math
from typing import NamedTuple

import numpy as np

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.kernels.jit.decorators import jitable
from pymc_smoothmix.kernels.jit.native import Pointer, native
from pymc_smoothmix.kernels.joint.modes import (
    KnownModes,
    accept_given_mode,
    draw_labelled_mode,
    write_curvature,
)
from pymc_smoothmix.kernels.joint.target import (
    JointState,
    JointTarget,
    build_point,
    load_point,
    store_point,
)
from pymc_smoothmix.kernels.likelihood.buffered import evaluate_likelihood
from pymc_smoothmix.kernels.linalg.cholesky import (
    CholeskyCache,
    factorize_cached,
    solve_lower,
    solve_upper,
)
from pymc_smoothmix.kernels.linalg.tiles import add_scaled, copy, dot
from pymc_smoothmix.kernels.selection.newton import EvaluatedPoint, compute_posterior_gradient
from pymc_smoothmix.kernels.selection.transitions import accept_or_reject

# Elements of `Hamiltonian.statistics`: the number of divergent trajectories in this draw, and the
# energy at the start of the last one.
DIVERGENCES, ENERGY = range(2)

_MAX_ENERGY_ERROR = 1000.0  # beyond it a trajectory is divergent, as in Stan and PyMC


class Trajectory(NamedTuple):
    step_count: Ints  # (1,)
    step_size: Floats  # (1,)


class Hamiltonian(NamedTuple):
    rng: np.random.Generator
    target: JointTarget
    state: JointState
    modes: KnownModes
    trajectory: Trajectory
    mass_cholesky: CholeskyCache
    statistics: Floats  # the chain loop resets them to NaN before each draw


@native
def update_by_hamiltonian(pointer: Pointer[Hamiltonian], phase: int) -> float:
    rng, target, state, modes, trajectory, mass_cholesky, statistics = pointer[0]
    current = load_point(target, state)
    index, probability = draw_labelled_mode(rng, modes, current.value)
    write_curvature(modes, index, target.slab.precision, target.curvature)
    factor, _ = factorize_cached(mass_cholesky, target.curvature, current.included)
    point, acceptance, energy, error = _integrate_trajectory(
        rng, target, current, factor, trajectory
    )
    earlier_count = 0.0 if math.isnan(statistics[DIVERGENCES]) else statistics[DIVERGENCES]
    statistics[DIVERGENCES] = earlier_count + (0.0 if error < _MAX_ENERGY_ERROR else 1.0)
    statistics[ENERGY] = energy
    is_accepted = accept_given_mode(rng, modes, current, point, index, probability)
    store_point(target, state, point if is_accepted else current)
    return acceptance


@jitable
def _integrate_trajectory(
    rng: np.random.Generator,
    target: JointTarget,
    current: EvaluatedPoint,
    factor: Floats,
    trajectory: Trajectory,
) -> tuple[EvaluatedPoint, float, float, float]:
    """Return the next point, the acceptance probability, the initial energy and its change.

    `factor` is L. The energy is the kinetic energy minus the log posterior.
    """
    included, size, step_count = current.included, len(current.included), trajectory.step_count[0]
    momentum_time = math.tan(trajectory.step_size[0] / 2)
    position_time = math.sin(trajectory.step_size[0])
    momentum, velocity = np.empty(size), np.empty(size)  # the momentum is whitened: L⁻¹·p
    for index in range(size):
        momentum[index] = rng.standard_normal()
    initial_kinetic = 0.5 * dot(momentum, momentum, size)
    energy = initial_kinetic - current.log_posterior
    value, log_likelihood, gradient = current.value.copy(), current.log_likelihood, current.gradient
    for step in range(step_count + 1):
        force = compute_posterior_gradient(target.slab, included, value, gradient)
        solve_lower(factor, force)
        add_scaled(momentum_time * (2 if 0 < step < step_count else 1), force, momentum, size)
        if step == step_count:
            break
        copy(momentum, velocity, size)
        solve_upper(factor, velocity)
        for index in range(size):
            value[included[index]] += position_time * velocity[index]
        # The last gradient is cached for moves that propose excluded coefficients too.
        requested = target.all_coefficients if step == step_count - 1 else included
        log_likelihood, gradient = evaluate_likelihood(target.likelihood, value, requested)
        if not math.isfinite(log_likelihood):
            return current, 0.0, energy, math.inf
    proposed = build_point(target, included, value, log_likelihood, gradient)
    final_kinetic = 0.5 * dot(momentum, momentum, size)
    point, acceptance = accept_or_reject(rng, current, proposed, initial_kinetic - final_kinetic)
    return point, acceptance, energy, final_kinetic - proposed.log_posterior - energy
