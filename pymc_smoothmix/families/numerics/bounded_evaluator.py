"""Evaluate a family on arrays under censoring and truncation."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import logsumexp

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.families.codegen.family_kernels import compile_density_kernel, evaluate_kernel
from pymc_smoothmix.families.intervals import Bounds, Interval
from pymc_smoothmix.families.numerics.evaluator import FamilyEvaluator
from pymc_smoothmix.families.numerics.quadrature import EXP_SINH_NODES, EXP_SINH_WEIGHTS

# For an interval with a lower log probability, a difference of partial means loses 10 digits.
_MIN_DIRECT_LOG_MASS = -23.0


@dataclass(frozen=True)
class BoundedFamilyEvaluator(FamilyEvaluator):
    """The distribution of the observed y: the latent Y, first truncated and then censored.

    The fields of `eta` are followed by the four `Bounds`.
    """

    @property
    def has_cdf_kernel(self) -> bool:
        return False

    @property
    def _latent(self) -> FamilyEvaluator:
        return FamilyEvaluator(self.family)

    def _compute_log_probability(
        self, interval: Interval, latent_eta: Floats, y: Any = 0.5
    ) -> Floats:
        """Return log P(Y ∈ `interval`), or the log density of `y` where the interval is empty."""
        return evaluate_kernel(compile_density_kernel(self.family, True), *latent_eta, *interval, y)

    def compute_log_truncation_mass(self, eta: Floats) -> Any:
        latent_eta, bounds = _split_fields(eta, has_intervals=True)
        if np.isinf((bounds.truncated_lower, bounds.truncated_upper)).all():
            return 0.0
        interval = bounds.compute_truncation_interval(self.family.support)
        return self._compute_log_probability(interval, latent_eta)

    def _condition_on_truncation(self, log_probability: Floats, eta: Floats) -> Floats:
        log_mass = self.compute_log_truncation_mass(eta)
        # A component with no mass within the bounds has zero weight, so its value is arbitrary.
        return log_probability - np.where(log_mass > -np.inf, log_mass, 0.0)

    def compute_log_density(self, y: Floats, eta: Floats) -> Floats:
        support, (latent_eta, bounds) = self.family.support, _split_fields(eta, has_intervals=True)
        interval = bounds.compute_censoring_interval(support, y)
        log_density = self._compute_log_probability(interval, latent_eta, y)
        is_possible = bounds.is_observable(y) & support.contains(y)
        return np.where(is_possible, self._condition_on_truncation(log_density, eta), -np.inf)

    def compute_mixture_log_density(self, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
        log_joint = eta[-1] + self.compute_log_density(y, eta[:-1])
        log_total = logsumexp(log_joint, axis=0)
        with np.errstate(invalid="ignore"):
            return log_total - logsumexp(eta[-1], axis=0), np.exp(log_joint - log_total)

    def _compute_uncensored_cdf(self, y: Floats, eta: Floats) -> Floats:
        support, (latent_eta, bounds) = self.family.support, _split_fields(eta)
        start, end = bounds.compute_truncation_interval(support)
        y = np.minimum(np.floor(y) if support.is_discrete else y, end)
        has_mass = (y > start) & (y > support.lower)
        interval = (
            np.where(has_mass, start, -np.inf),
            np.where(has_mass & (y < support.upper), y, np.inf),
        )
        log_cdf = np.where(has_mass, self._compute_log_probability(interval, latent_eta), -np.inf)
        return np.exp(self._condition_on_truncation(log_cdf, eta))

    def compute_cdf(self, y: Floats, eta: Floats) -> Floats:
        _, bounds = _split_fields(eta)
        cdf = self._compute_uncensored_cdf(y, eta) * (y >= bounds.censored_lower)
        return np.where(y >= bounds.censored_upper, 1.0, cdf)

    def compute_survival(self, y: Floats, eta: Floats) -> Floats:
        support, (latent_eta, bounds) = self.family.support, _split_fields(eta)
        start, end = bounds.compute_truncation_interval(support)
        point = np.floor(y) if support.is_discrete else y
        is_certain = (point <= np.maximum(start, support.lower)) | (y < bounds.censored_lower)
        is_possible = (point < np.minimum(end, support.upper)) & (y < bounds.censored_upper)
        interval = np.where(is_possible & ~is_certain, point, start), end
        log_probability = self._compute_log_probability(interval, latent_eta)
        survival = np.exp(self._condition_on_truncation(log_probability, eta))
        return np.where(is_certain, 1.0, survival * is_possible)

    def compute_partial_mean(self, y: Floats, eta: Floats, power: int = 1) -> Floats:
        latent_eta, bounds = _split_fields(eta)
        lower, upper = bounds.censored_lower, bounds.censored_upper
        truncation_start, truncation_end = bounds.compute_truncation_interval(self.family.support)

        # The uncensored values, in (start, end].
        start = np.clip(lower, truncation_start, truncation_end)
        end = np.clip(np.minimum(y, upper), start, truncation_end)
        at_end, at_start = (
            self._latent.compute_partial_mean(point, latent_eta, power) for point in (end, start)
        )
        difference = at_end - at_start
        log_mass = np.broadcast_to(self.compute_log_truncation_mass(eta), difference.shape)
        total = difference * np.exp(-np.maximum(log_mass, _MIN_DIRECT_LOG_MASS))
        in_tail = (log_mass < _MIN_DIRECT_LOG_MASS) & (log_mass > -np.inf) & (start < end)
        if in_tail.any():
            total[in_tail] = self._integrate_tail_moment(
                start[in_tail], end[in_tail], latent_eta[:, in_tail], log_mass[in_tail], power
            )

        # The point masses at the censoring bounds.
        if np.isfinite(lower).any():
            lower_mass = self._compute_uncensored_cdf(lower, eta)
            total += np.where(lower > -np.inf, lower, 0) ** power * lower_mass
        if (includes_upper := (y >= upper) & (upper < np.inf)).any():
            upper_mass = 1 - self._compute_uncensored_cdf(upper, eta)
            total += np.where(includes_upper, upper, 0) ** power * upper_mass
        return np.where(y >= lower, total, 0.0)

    def _integrate_tail_moment(
        self, start: Floats, end: Floats, latent_eta: Floats, log_mass: Floats, power: int
    ) -> Floats:
        """Return E[Y^power·1{start < Y ≤ end}]/exp(`log_mass`), for an interval far in a tail.

        Integration by parts gives a term at the endpoint nearer to the median, plus the integral
        over t of power·t^(power − 1) times the probability of the part of the interval beyond t.
        """
        support = self.family.support
        start, end = (np.floor(start), np.floor(end)) if support.is_discrete else (start, end)
        is_upper_tail = self._latent.compute_cdf(start, latent_eta) > 0.5
        endpoint = np.where(is_upper_tail, start + float(support.is_discrete), end)
        sign, scale = np.where(is_upper_tail, 1, -1), 1 + np.abs(endpoint)
        total = np.zeros(len(endpoint))
        for node, weight in zip(EXP_SINH_NODES, EXP_SINH_WEIGHTS, strict=True):
            t = endpoint + sign * scale * node
            cut = np.floor(t) if support.is_discrete else t
            outer = np.where(is_upper_tail, cut, start), np.where(is_upper_tail, end, cut)
            has_mass = (outer[0] < outer[1]) & support.is_within_bounds(cut)
            log_probability = self._compute_log_probability(outer, latent_eta) - log_mass
            probability = np.exp(log_probability, where=has_mass, out=0 * cut)
            total += sign * scale * weight * probability * power * t ** (power - 1)
        log_probability = self._compute_log_probability((start, end), latent_eta) - log_mass
        return total + endpoint**power * np.exp(log_probability)

    def compute_mean(self, eta: Floats) -> Floats:
        return self.compute_partial_mean(np.array(np.inf), eta)

    def compute_variance(self, eta: Floats) -> Floats:
        return self.compute_partial_mean(np.array(np.inf), eta, 2) - self.compute_mean(eta) ** 2

    def compute_quantile(self, level: Floats, eta: Floats) -> Floats:
        _, bounds = _split_fields(eta)
        quantile = self._invert_cdf(lambda y: self._compute_uncensored_cdf(y, eta), level)
        quantile = np.clip(quantile, bounds.truncated_lower, bounds.truncated_upper)
        return np.clip(quantile, bounds.censored_lower, bounds.censored_upper)

    def draw_response(self, eta: Floats, rng: np.random.Generator) -> Any:
        """Draw the latent Y, and redraw by CDF inversion only where the truncation rejects it."""
        latent_eta, bounds = _split_fields(eta)
        y = self._latent.draw_response(latent_eta, rng).astype(float)
        is_rejected = (y < bounds.truncated_lower) | (y > bounds.truncated_upper)
        if is_rejected.any():
            levels = rng.random(is_rejected.sum())
            y[is_rejected] = self.compute_quantile(levels, eta[:, is_rejected])
        return np.clip(y, bounds.censored_lower, bounds.censored_upper)

    def get_response_limits(self, eta: Floats) -> tuple[Any, Any]:
        _, bounds = _split_fields(eta)
        latent_lower, _ = super().get_response_limits(eta)
        return np.maximum(bounds.censored_lower, latent_lower), bounds.censored_upper


def _split_fields(eta: Floats, has_intervals: bool = False) -> tuple[Floats, Bounds]:
    """Split `eta` into the fields of the latent family and the bounds."""
    bound_count = len(Bounds._fields)
    bounds = Bounds(*eta[-bound_count:])
    return eta[:-bound_count], bounds if has_intervals else bounds.drop_intervals()
