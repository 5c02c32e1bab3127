"""Censoring and truncation, expressed as the probability that Y lies in an interval (start, end].

A row is censored if y equals one of its censoring bounds. Under truncation, a row is observed only
if Y lies between its truncation bounds, inclusive. The argument `xp` is NumPy or `pytensor.tensor`.
"""

from collections.abc import Callable, Sequence
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.families.graphs import has_incomplete_function, lazy_switch
from pymc_smoothmix.families.spec import FamilySpec, Support
from pymc_smoothmix.families.stable_functions import LogTails

type Interval = tuple[Any, Any]
"""(start, end], each infinite if it excludes nothing. If start ≥ end, y is observed exactly."""

_LOG_UNDERFLOW = -690.0


class Bounds(NamedTuple):
    """The censoring and truncation bounds of the rows. An absent bound is infinite.

    A row whose Y lies in [a, b] is censored from both sides: its `censored_lower` is b and its
    `censored_upper` is a. Such crossed bounds describe the observation, not the distribution of y.
    """

    censored_lower: Any
    censored_upper: Any
    truncated_lower: Any
    truncated_upper: Any

    def add_intervals(self, lower: Floats, upper: Floats) -> Bounds:
        """Return bounds under which Y lies in [`lower`, `upper`], or is exact if they are equal."""
        is_exact = lower == upper
        crossed = np.where(is_exact, -np.inf, upper), np.where(is_exact, np.inf, lower)
        return Bounds(*crossed, *self[2:])

    @property
    def is_interval(self) -> Any:
        """Whether each row's Y is known only to lie in an interval."""
        return self.censored_lower > self.censored_upper

    def drop_intervals(self, xp: ModuleType = np) -> Bounds:
        """Return the bounds that define the distribution of y."""
        is_interval = self.is_interval
        lower = xp.where(is_interval, -np.inf, self.censored_lower)
        return Bounds(lower, xp.where(is_interval, np.inf, self.censored_upper), *self[2:])

    def compute_truncation_interval(self, support: Support, xp: ModuleType = np) -> Interval:
        """Return the interval of Y in which a row is observed."""
        return _convert_to_half_open(support, self.truncated_lower, self.truncated_upper, xp)

    def compute_censoring_interval(self, support: Support, y: Any, xp: ModuleType = np) -> Interval:
        """Return the interval of Y that the observed `y` implies, or (0, 0] if it is uncensored."""
        is_left_censored, is_right_censored = y <= self.censored_lower, y >= self.censored_upper
        lower = xp.maximum(
            xp.where(is_right_censored, self.censored_upper, -np.inf), self.truncated_lower
        )
        upper = xp.minimum(
            xp.where(is_left_censored, self.censored_lower, np.inf), self.truncated_upper
        )
        start, end = _convert_to_half_open(support, lower, upper, xp)
        is_censored = is_left_censored | is_right_censored
        return xp.where(is_censored, start, 0.0), xp.where(is_censored, end, 0.0)

    def is_observable(self, y: Any) -> Any:
        """Return whether `y` lies within both the truncation bounds and the censoring bounds."""
        is_retained = (y >= self.truncated_lower) & (y <= self.truncated_upper)
        lower, upper = self[:2]
        return is_retained & ((y >= lower) & (y <= upper) | (y >= upper) & (y <= lower))


def choose_interval_point(
    support: Support, lower: Floats, upper: Floats, truncation: Sequence[Floats]
) -> Floats:
    """Return a possible y in each [`lower`, `upper`]: its midpoint, or its only finite end.

    The likelihood does not depend on this value, but scaling and starting values do.
    """
    start = np.maximum(lower, truncation[0]).clip(support.lower)
    end = np.minimum(upper, truncation[1]).clip(max=support.upper)
    if support.is_discrete:
        start, end = (
            np.ceil(start).clip(support.lower + 1),
            np.floor(end).clip(max=support.upper - 1),
        )
    with np.errstate(invalid="ignore"):  # The midpoint of the real line is NaN.
        midpoint = (start + end) // 2 if support.is_discrete else (start + end) / 2
    point = np.select([np.isinf(upper), np.isinf(lower)], [start, end], midpoint)
    point = np.where(support.contains(point), point, np.clip(support.interior_point, start, end))
    return point.clip(lower, upper)


def _convert_to_half_open(support: Support, lower: Any, upper: Any, xp: ModuleType) -> Interval:
    """Return the `Interval` of the event `lower` ≤ Y ≤ `upper`."""
    if support.is_discrete:
        lower, upper = xp.ceil(lower) - 1, xp.floor(upper)
    minimum = support.lower if support.atom is None else support.atom
    start = xp.where(lower <= minimum, -np.inf, lower)
    return start, xp.where(upper >= support.upper, np.inf, upper)


def build_interval_log_probability(
    family: FamilySpec,
    interval: Interval,
    *eta: TensorVariable,
    log_tails: Callable[..., Sequence[TensorVariable]] | None = None,
) -> TensorVariable:
    """Return log P(start < Y ≤ end) in PyTensor.

    `log_tails` (y, η_1, …) replaces `build_stable_log_tails` if it is given.
    """
    log_tails = log_tails or partial(build_stable_log_tails, family)
    start, end = interval
    has_start, has_end = start > -np.inf, end < np.inf
    # A branch that is not taken must still be finite, or the gradient would be NaN.
    placeholder = family.support.interior_point
    start_log_cdf, start_log_sf = log_tails(pt.switch(has_start, start, placeholder), *eta)
    end_log_cdf, end_log_sf = log_tails(pt.switch(has_end, end, placeholder), *eta)

    def log_diff_exp(larger: TensorVariable, smaller: TensorVariable) -> TensorVariable:
        is_defined = has_start & has_end & (smaller < larger)
        log_ratio = pt.switch(is_defined, smaller - larger, -1.0)
        return pt.switch(is_defined, larger + pt.log1mexp(log_ratio), -np.inf)

    # Subtract the smaller pair of tails, which avoids cancellation.
    two_sided = lazy_switch(
        end_log_cdf < np.log(0.5),
        log_diff_exp(end_log_cdf, start_log_cdf),
        log_diff_exp(start_log_sf, end_log_sf),
    )
    return lazy_switch(
        has_start,
        lazy_switch(has_end, two_sided, start_log_sf),
        lazy_switch(has_end, end_log_cdf, 0.0),
    )


def build_stable_log_tails(family: FamilySpec, y: TensorVariable, *eta: TensorVariable) -> LogTails:
    """Return `family.log_tails`, with an asymptotic form where an incomplete function underflows.

    That far out the log density is nearly linear in y, so the tail is a geometric series, or the
    integral of an exponential: the density at its boundary times a factor.
    """
    assert family.log_tails
    log_tails = family.log_tails(y, *eta)
    if not has_incomplete_function(log_tails[0]):
        return log_tails
    if family.support.is_discrete:
        log_mass = {k: family.log_density(pt.maximum(y + k, 0), *eta) for k in (-1, 0, 1, 2)}
        log_ratios = (
            pt.switch(y > 0, log_mass[-1] - log_mass[0], -np.inf),
            log_mass[2] - log_mass[1],
        )
        boundary_log_densities = log_mass[0], log_mass[1]
        log_factors = [
            -pt.log1mexp(pt.switch(log_ratio < 0, pt.maximum(log_ratio, -50), -1))
            for log_ratio in log_ratios
        ]
    else:
        point = pt.identity(y + pt.zeros_like(eta[0]))
        log_density = family.log_density(point, *eta)
        slope = pt.grad(log_density.sum() if point.ndim else log_density, point)
        boundary_log_densities = log_density, log_density
        log_factors = [-pt.log(pt.abs(slope) + 1e-100)] * 2
    log_cdf, log_sf = (
        lazy_switch(tail < _LOG_UNDERFLOW, pt.minimum(boundary + factor, _LOG_UNDERFLOW), tail)
        for tail, boundary, factor in zip(
            log_tails, boundary_log_densities, log_factors, strict=True
        )
    )
    if not family.support.is_discrete:
        return log_cdf, log_sf
    # Counts are most often truncated at 0, where the tails need no special function.
    log_zero_mass = family.log_density(pt.constant(0.0, dtype="float64"), *eta)
    use_zero_mass = pt.eq(y, 0) & (log_zero_mass < -1e-6)
    return (
        lazy_switch(use_zero_mass, log_zero_mass, log_cdf),
        lazy_switch(use_zero_mass, pt.log1mexp(pt.minimum(log_zero_mass, -1e-6)), log_sf),
    )
