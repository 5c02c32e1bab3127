"""Numerical sums and integrals of a family's density, for quantities with no closed form."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit, logit

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.families.codegen.family_kernels import compile_density_kernel, evaluate_kernel
from pymc_smoothmix.families.spec import FamilySpec, Support
from pymc_smoothmix.kernels.predictive.density import compute_partial_moments

# The exp-sinh quadrature rule on (0, ∞). Its nodes span 22 orders of magnitude.
_GRID_STEP = 1 / 12
_GRID = np.arange(-3.5, 3.5, _GRID_STEP)
EXP_SINH_NODES = np.exp(np.pi / 2 * np.sinh(_GRID))
EXP_SINH_WEIGHTS = _GRID_STEP * np.pi / 2 * np.cosh(_GRID) * EXP_SINH_NODES

_MAX_MODE_SEARCH_STEPS = 300
_MAX_SUMMED_COUNT = 2**13


def create_integrator(family: FamilySpec, eta: Floats) -> DiscreteIntegrator | ContinuousIntegrator:
    """Return an integrator of the density of `family` at each point of `eta` (field, …)."""
    integrator_type = DiscreteIntegrator if family.support.is_discrete else ContinuousIntegrator
    return integrator_type(family, np.asarray(eta))


class DiscreteIntegrator:
    """Sums a count family's mass function at each point of `eta` (field, …), in O(y) time."""

    def __init__(self, family: FamilySpec, eta: Floats) -> None:
        self._kernel, self._shape = compile_density_kernel(family), eta.shape[1:]
        self._eta = np.ascontiguousarray(eta, dtype=float).reshape(len(eta), -1)
        self._max_count = self._eta[-1] if family.has_trials else np.inf

    def compute_partial_moment(self, y: Floats, power: int) -> Floats:
        """Return E[Y^power·1{Y ≤ y}]."""
        upper = np.minimum(np.broadcast_to(y, self._shape).ravel(), self._max_count)
        return compute_partial_moments(self._kernel, self._eta, upper, power).reshape(self._shape)

    def compute_moment(self, power: int) -> Floats:
        """Return E[Y^power], or infinity if the tail is too heavy for the sum to converge."""
        moments, pending = np.full(self._eta.shape[1], np.inf), np.arange(self._eta.shape[1])
        max_count = 32
        while len(pending) and max_count <= _MAX_SUMMED_COUNT:
            eta, upper = self._eta.take(pending, axis=1), np.full(len(pending), float(max_count))
            mass = compute_partial_moments(self._kernel, eta, upper, 0)
            half_range_total = compute_partial_moments(self._kernel, eta, upper / 2, power)
            total = compute_partial_moments(self._kernel, eta, upper, power)
            has_converged = (mass > 1 - 1e-6) & (total - half_range_total <= 1e-8 * total)
            moments[pending[has_converged]] = total[has_converged]
            pending, max_count = pending[~has_converged], 4 * max_count
        for index in pending.tolist():
            y, mass = self.compute_nodes(index)
            total = y**power @ mass
            moments[index] = total if (y**power * mass)[-1] < 1e-9 * total else np.inf
            moments[index] *= 1 / mass.sum() if abs(mass.sum() - 1) < 0.01 else np.nan
        return moments.reshape(self._shape)

    def compute_nodes(self, index: int = 0) -> tuple[Floats, Floats]:
        """Return quadrature nodes y and their masses, for point `index` of `eta`.

        The nodes are every count up to 1,000, and geometrically spaced counts beyond that.
        """
        y = np.unique(np.floor(np.exp(np.arange(0, 40, 1e-3)))) - 1
        log_mass = evaluate_kernel(self._kernel, *self._eta[:, index], y)
        log_mass = np.nan_to_num(log_mass, nan=-np.inf)
        # For huge counts, cancellation can produce a log mass above 0.
        return y, np.exp(np.where(log_mass > 1e-9, -np.inf, log_mass)) * np.gradient(y)


class _UnconstrainingTransform:
    """A bijection from y in a support to u on the real line: the identity, a log or a logit."""

    def __init__(self, support: Support) -> None:
        self.lower = support.lower if support.atom is None else support.atom
        self.upper = support.upper
        self._has_lower, self._has_upper = np.isfinite([support.lower, support.upper])

    def forward(self, y: Floats) -> Floats:
        if self._has_lower and self._has_upper:
            return logit((y - self.lower) / (self.upper - self.lower))
        if self._has_lower:
            return np.log(y - self.lower)
        return -np.log(self.upper - y) if self._has_upper else y

    def inverse(self, u: Floats) -> tuple[Floats, Any]:
        """Return y and the log Jacobian, log dy/du."""
        if self._has_lower and self._has_upper:
            width = self.upper - self.lower
            return self.lower + width * expit(u), np.log(width * expit(u) * expit(-u))
        if self._has_lower:
            return self.lower + np.exp(u), u
        return (self.upper - np.exp(-u), -u) if self._has_upper else (u, 0.0)


class ContinuousIntegrator:
    """Integrates a density over the unconstrained variable u, at each point of `eta` (field, …).

    Each integral runs outwards from the mode or from beyond it, so the density must be unimodal.
    """

    def __init__(self, family: FamilySpec, eta: Floats) -> None:
        self._kernel, self._shape = compile_density_kernel(family), eta.shape[1:]
        self._eta = np.reshape(eta, (len(eta), -1))
        self._atom = family.support.atom
        self._transform = _UnconstrainingTransform(family.support)

    @np.errstate(all="ignore")
    def _compute_log_density(self, u: Floats, indices: Any = slice(None)) -> Floats:
        """Return the log density of `u`, for the points `indices` of `eta`."""
        y, log_jacobian = self._transform.inverse(u)
        log_density = evaluate_kernel(self._kernel, *self._eta[:, indices], y) + log_jacobian
        is_interior = (y > self._transform.lower) & (y < self._transform.upper)
        return np.where(is_interior & (log_density < np.inf), log_density, -np.inf)

    @cached_property
    def _mode_and_scale(self) -> tuple[Floats, Floats]:
        """The mode of u, and a distance from it over which the log density drops by about 1.

        Both come from a pattern search that starts at the best of ±η and 0.
        """
        starts = np.vstack([self._eta, -self._eta, 0 * self._eta[:1]])
        log_densities = np.array([self._compute_log_density(start) for start in starts])
        mode = np.choose(log_densities.argmax(axis=0), starts)
        maximum = log_densities.max(axis=0)
        step, scale, pending = np.ones(len(mode)), np.zeros(len(mode)), np.arange(len(mode))
        for _ in range(_MAX_MODE_SEARCH_STEPS):
            neighbors = mode[pending] + np.outer([-1, 1], step[pending])
            log_densities = np.array([self._compute_log_density(u, pending) for u in neighbors])
            best_log_density = log_densities.max(axis=0)
            with np.errstate(invalid="ignore"):
                has_improved = best_log_density > maximum[pending]
                max_drop = maximum[pending] - log_densities.min(axis=0)
            best_neighbor = np.choose(log_densities.argmax(axis=0), neighbors)
            mode[pending] = np.where(has_improved, best_neighbor, mode[pending])
            maximum[pending] = np.maximum(maximum[pending], best_log_density)
            is_bracketed = ~has_improved & (maximum[pending] - best_log_density > 1)
            scale[pending] = np.where(is_bracketed, step[pending] / 2, scale[pending])
            step[pending] *= np.where(has_improved | (scale[pending] == 0), 2.0, 0.4)
            if not len(pending := pending[(scale[pending] == 0) | ~(max_drop < 1e-7)]):
                break
        return mode, scale

    @property
    def _mode(self) -> Floats:
        return self._mode_and_scale[0]

    def _generate_tail_nodes(self, start: Floats, sign: Any) -> Iterator[tuple[Floats, Floats]]:
        """Yield each node y and its mass, from u = `start` in the direction `sign`."""
        _, scale = self._mode_and_scale
        for node, weight in zip(EXP_SINH_NODES, EXP_SINH_WEIGHTS, strict=True):
            u = start + sign * scale * node
            y, _ = self._transform.inverse(u)
            yield y, weight * scale * np.exp(self._compute_log_density(u))

    @np.errstate(all="ignore")
    def _integrate_tail(self, start: Floats, sign: Any, power: int) -> Floats:
        """Integrate y^power·f(y) from u = `start` in the direction `sign`.

        The result is infinite if the last node with a finite y still contributes appreciably.
        """
        total, last_term = np.zeros(len(start)), np.zeros(len(start))
        for y, mass in self._generate_tail_nodes(start, sign):
            term = np.where(mass > 0, y**power * mass, 0.0)
            total, last_term = total + term, np.where(np.isfinite(y), term, last_term)
        return np.where(np.abs(last_term) > 1e-3 * np.abs(total), total * np.inf, total)

    def _compute_atom_moment(self, power: int) -> Any:
        """Return the contribution to E[Y^power] of a point mass at 0, if the support has one."""
        if self._atom is None or power:
            return 0.0
        return np.exp(evaluate_kernel(self._kernel, *self._eta, self._atom))

    def compute_moment(self, power: int) -> Floats:
        """Return E[Y^power], which is not finite if the integral diverges."""
        with np.errstate(invalid="ignore"):
            total = sum(self._integrate_tail(self._mode, sign, power) for sign in (-1, 1))
        return (total + self._compute_atom_moment(power)).reshape(self._shape)

    @np.errstate(all="ignore")
    def compute_partial_moment(self, y: Floats, power: int) -> Floats:
        """Return E[Y^power·1{Y ≤ y}]."""
        u = self._transform.forward(np.broadcast_to(y, self._shape).ravel())
        is_above_mode = u > self._mode
        tail = self._integrate_tail(u, np.where(is_above_mode, 1, -1), power)
        moment = self.compute_moment(power).ravel() if power else 1.0
        result = np.where(is_above_mode, moment - tail, tail + self._compute_atom_moment(power))
        return result.reshape(self._shape)

    @np.errstate(all="ignore")
    def compute_nodes(self) -> tuple[Floats, Floats]:
        """Return quadrature nodes y and their masses, for an `eta` with a single point."""
        pairs = [pair for sign in (-1, 1) for pair in self._generate_tail_nodes(self._mode, sign)]
        y, mass = np.array(pairs)[..., 0].T
        if self._atom is None:
            return y, mass
        return np.append(y, self._atom), np.append(mass, self._compute_atom_moment(0))
