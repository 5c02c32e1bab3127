"""Evaluate a family on arrays: densities, probabilities, moments, quantiles and draws."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pytensor.tensor as pt

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.families.codegen.family_kernels import (
    cdf_uses_incomplete_function,
    compile_cdf_kernel,
    compile_density_kernel,
    compile_survival_kernel,
    evaluate_kernel,
)
from pymc_smoothmix.families.float64 import use_float64
from pymc_smoothmix.families.graphs import build_uncompiled_function
from pymc_smoothmix.families.moments import convert_to_cumulants
from pymc_smoothmix.families.numerics.quadrature import create_integrator
from pymc_smoothmix.families.spec import FamilySpec
from pymc_smoothmix.kernels.predictive.density import (
    compute_mixture_cdf,
    compute_mixture_log_density,
)


@dataclass(frozen=True)
class FamilyEvaluator:
    """The distribution of Y under `family`, in closed form if it has one and else by quadrature.

    Methods take `eta` (field, …): the linear predictors, followed by the family's data. `y`
    broadcasts against the remaining axes.
    """

    family: FamilySpec

    @property
    def has_cdf_kernel(self) -> bool:
        """Whether `compute_mixture_cdf` is available."""
        return self.family.log_tails is not None or self.family.support.is_discrete

    @property
    def has_expensive_cdf(self) -> bool:
        """Whether the CDF requires an incomplete beta or gamma function, or quadrature."""
        return not self.has_cdf_kernel or cdf_uses_incomplete_function(self.family)

    def compute_log_density(self, y: Floats, eta: Floats) -> Floats:
        """Return log f(y | η), for `y` in the support."""
        return evaluate_kernel(compile_density_kernel(self.family), *eta, y)

    def compute_mixture_log_density(self, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
        """Return log Σ_k ω_k·f_k(y) (…) and the responsibilities (component, …).

        `eta` is (field, component, …). Its last field is log ω, up to an additive constant.
        """
        log_density, responsibilities = compute_mixture_log_density(
            compile_density_kernel(self.family),
            eta.reshape(*eta.shape[:2], -1),
            np.broadcast_to(y, eta.shape[2:]).flatten(),
        )
        log_density = log_density.reshape(eta.shape[2:])
        if not (is_in_support := self.family.support.contains(y)).all():
            log_density = np.where(is_in_support, log_density, -np.inf)
        return log_density, responsibilities.reshape(eta.shape[1:])

    def compute_cdf(self, y: Floats, eta: Floats) -> Floats:
        """Return P(Y ≤ y), for any real `y`."""
        return self._evaluate_cumulative(self._build_interior_cdf(eta), y, lambda: 1.0)

    def compute_survival(self, y: Floats, eta: Floats) -> Floats:
        """Return P(Y > y), to full relative precision if the family has `log_tails`."""
        if not self.family.log_tails:
            return 1 - self.compute_cdf(y, eta)
        support, kernel = self.family.support, compile_survival_kernel(self.family)
        y = np.floor(y) if support.is_discrete else y
        is_interior = support.is_within_bounds(y)
        survival = evaluate_kernel(kernel, *eta, np.where(is_interior, y, support.interior_point))
        return np.where(is_interior, survival, y <= support.lower)

    def compute_mixture_cdf(self, y: Floats, point_counts: Ints, eta: Floats) -> Floats:
        """Return Σ_k ω_k·F_k(y) (point,), averaged over draws.

        `y` (point,) holds `point_counts` (row,) ascending values for each row in turn. `eta` is
        (field, component, row, draw). Its last field is log ω, up to an additive constant.
        """
        family, support = self.family, self.family.support
        y = np.floor(y) if support.is_discrete else y
        if family.has_trials:
            y = np.where(y >= eta[-2, 0, :, 0].repeat(point_counts), np.inf, y)
        is_interior = support.is_within_bounds(y)
        cdf = compute_mixture_cdf(
            compile_density_kernel(family) if support.is_discrete else 0,
            compile_cdf_kernel(family) if family.log_tails else 0,
            eta,
            np.where(is_interior, y, np.nan),
            point_counts,
        )
        return np.where(is_interior, cdf, y >= support.upper)

    def _build_interior_cdf(self, eta: Floats) -> Callable[[Floats], Floats]:
        """Return the CDF as a function of y, valid only within the support."""
        if self.family.log_tails:
            return lambda y: evaluate_kernel(compile_cdf_kernel(self.family), *eta, y)
        integrator = create_integrator(self.family, eta)
        return lambda y: integrator.compute_partial_moment(y, 0)

    def compute_partial_mean(self, y: Floats, eta: Floats, power: int = 1) -> Floats:
        """Return E[Y^power·1{Y ≤ y}], for a `power` of 1 or 2."""

        def compute_moment() -> Floats:
            mean = self.compute_mean(eta)
            return mean if power == 1 else self.compute_variance(eta) + mean**2

        def compute_interior(y: Floats) -> Floats:
            if self.family.partial_mean and power == 1:
                return self.family.partial_mean(y, *self.family.apply_inverse_links(eta))
            return create_integrator(self.family, eta).compute_partial_moment(y, power)

        return self._evaluate_cumulative(compute_interior, y, compute_moment)

    def _evaluate_cumulative(
        self,
        compute_interior: Callable[[Floats], Floats],
        y: Floats,
        compute_total: Callable[[], Any],
    ) -> Floats:
        """Evaluate an integral over Y ≤ y at any real `y`.

        It is 0 below the support, `compute_interior(y)` within it and `compute_total()` above it.
        """
        support = self.family.support
        y = np.floor(y) if support.is_discrete else y
        if np.all(is_interior := support.is_within_bounds(y)):
            return compute_interior(y)
        interior_y = np.where(is_interior, y, support.interior_point)
        result = np.where(is_interior, compute_interior(interior_y), 0.0)
        is_above = y >= support.upper
        return np.where(is_above, compute_total(), result) if np.any(is_above) else result

    def compute_mean(self, eta: Floats) -> Floats:
        """Return E[Y], which is not finite if it does not exist."""
        if self.family.mean:
            return self.family.mean(*self.family.apply_inverse_links(eta))
        return create_integrator(self.family, eta).compute_moment(1)

    def compute_variance(self, eta: Floats) -> Floats:
        """Return Var[Y], which is not finite if it does not exist."""
        return self.compute_cumulants(eta)[1]

    def compute_cumulants(self, eta: Floats) -> Sequence[Floats]:
        """Return the first four cumulants of Y."""
        if self.family.cumulants:
            return self.family.cumulants(*self.family.apply_inverse_links(eta))
        integrator = create_integrator(self.family, eta)
        return convert_to_cumulants(*map(integrator.compute_moment, range(1, 5)))

    def compute_quantile(self, level: Floats, eta: Floats) -> Floats:
        """Return the smallest y with P(Y ≤ y) ≥ `level`."""
        cdf = self._build_interior_cdf(eta)
        return self._invert_cdf(lambda y: self._evaluate_cumulative(cdf, y, lambda: 1.0), level)

    def _invert_cdf(self, cdf: Callable[[Floats], Floats], level: Floats) -> Floats:
        """Return the smallest y with `cdf`(y) ≥ `level`, by bisection on the bits of a float64."""
        support = self.family.support
        lower, upper = (
            np.full(level.shape, np.clip(bound, -1e300, 1e300))
            for bound in (support.lower, support.upper)
        )
        if support.is_discrete:
            upper[...] = 1
            while (is_too_low := (cdf(upper) < level * (1 - 1e-9)) & (upper < 2**60)).any():
                upper[is_too_low] *= 4
        low, high = (_flip_negative_bits(bound.view(np.int64)) for bound in (lower, upper))
        for _ in range(64):
            middle = (low >> 1) + (high >> 1) + (low & high & 1)
            is_at_or_above_level = cdf(_flip_negative_bits(middle).view(np.float64)) >= level
            low, high = (
                np.where(is_at_or_above_level, low, middle),
                np.where(is_at_or_above_level, middle, high),
            )
        return _flip_negative_bits(high).view(np.float64) + 0.0  # Turns −0.0 into 0.0.

    def draw_response(self, eta: Floats, rng: np.random.Generator) -> Any:
        """Draw one y for each element of the trailing axes of `eta`."""
        if not self.family.random:
            return self.compute_quantile(rng.random(eta.shape[1:]), eta)
        # The PyTensor function advances only a copy of its generator, so seed a new one from `rng`.
        child_rng = np.random.default_rng(rng.integers(2**63))
        y = _build_draw_function(self.family)(child_rng, eta.reshape(len(eta), -1))
        return y.reshape(eta.shape[1:])

    def compute_log_truncation_mass(self, eta: Floats) -> Any:
        """Return the log probability that Y lies within its truncation bounds, if it has any."""
        return 0.0

    def get_response_limits(self, eta: Floats) -> tuple[Any, Any]:
        """Return the minimum and maximum of y where they may have a point mass, and else ∓inf."""
        lower, upper = self.family.support.atom, self.family.support.upper_atom
        return -np.inf if lower is None else lower, np.inf if upper is None else upper


def _flip_negative_bits(bits: np.ndarray) -> np.ndarray:
    """Map the bits of a float64 to an integer with the same ordering. It is its own inverse."""
    return bits ^ ((bits >> 63) & np.int64(2**63 - 1))


@cache
@use_float64()
def _build_draw_function(family: FamilySpec) -> Any:
    """Return a function from a generator and `eta` (field, point) to draws of y (point,)."""
    assert family.random
    rng, eta = pt.random.rng(), pt.dmatrix()
    field_count = len(family.parameters) + len(family.data_names)
    _, y = family.random(*(eta[field] for field in range(field_count)), rng=rng)
    return build_uncompiled_function([rng, eta], y)
