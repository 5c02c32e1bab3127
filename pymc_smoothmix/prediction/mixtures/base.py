"""The posterior predictive distribution as a mixture over posterior draws and components.

p(y | x, data) = (1/S)·Σ_s Σ_k ω_k(x; s)·f(y | θ_k(x; s))
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.special import softmax

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.families.numerics.evaluator import FamilyEvaluator
from pymc_smoothmix.families.spec import FamilySpec, Support
from pymc_smoothmix.kernels.random.branching import MAX_POISSON_RATE
from pymc_smoothmix.prediction.heavy_tails import (
    compute_mean_excess,
    compute_mean_or_median,
    compute_median,
)
from pymc_smoothmix.prediction.mixtures.interface import RowDistribution
from pymc_smoothmix.prediction.thinning import MAX_THINNED_DRAWS, select_evenly_spaced
from pymc_smoothmix.threads import map_in_threads

type ComponentStatistic = Callable[[Ints, Floats], Floats]
"""Maps a chunk's indices and its η, without the log weights, to values (component, row, draw)."""

_MIN_DRAWS_FOR_CDF_KERNEL = 16  # With fewer, the overhead for each row outweighs the gain.
_MAX_TAIL_PROBABILITY = 1e-6


class PredictiveMixture(RowDistribution):
    """A mixture for each row and posterior draw, evaluated on arrays in chunks of rows."""

    evaluator: FamilyEvaluator
    chunk_size = 2**17  # draws × components × rows in memory at once
    evaluation_order: Ints | None = None  # (row,): a sort key that makes evaluation cheapest
    shift: Floats | None = None  # (row, draw): added to the components' y
    is_conditioned_on_y = False  # whether the weights already depend on y of the same rows
    history_count = 1  # consecutive components that share one label, under an autoregression
    has_labels = True  # whether relabelling can match the components across draws

    @property
    def family(self) -> FamilySpec:
        return self.evaluator.family

    @property
    def support(self) -> Support:
        return self.family.support

    @property
    def has_expensive_cdf(self) -> bool:
        return self.evaluator.has_expensive_cdf

    @property
    def has_summed_cdf(self) -> bool:
        return self.support.is_discrete and not self.family.log_tails

    @abstractmethod
    def compute_eta(self, rows: Ints) -> Floats:
        """Return η (field, component, row, draw): the family's inputs, then unnormalised log ω."""

    @abstractmethod
    def select_draws(self, draws: Ints) -> PredictiveMixture:
        """Return the mixture for the same rows under the draws with these indices."""

    def thin_draws(self, max_count: int = MAX_THINNED_DRAWS) -> PredictiveMixture:
        return self.select_draws(select_evenly_spaced(self.draw_count, max_count))

    def sum_histories(self, values: Floats) -> Floats:
        """Sum `values` (component, …) over the histories of each labelled component."""
        if self.history_count == 1:  # The sum would only copy the array.
            return values
        return values.reshape(-1, self.history_count, *values.shape[1:]).sum(axis=1)

    @property
    def has_interval_rows(self) -> bool:
        return False

    def drop_intervals(self) -> PredictiveMixture:
        return self

    def draw_new_levels(self, rng: np.random.Generator) -> PredictiveMixture:
        """Return the mixture with independent effects for each new level of a group-level term."""
        return self

    def restrict_for_moments(self) -> PredictiveMixture:
        return self

    def iter_eta_chunks(self, rows: Ints) -> Iterator[tuple[Ints, Floats]]:
        """Yield each chunk with its η."""
        row_count = max(1, self.chunk_size // (self.draw_count * self.component_count))
        sort_key = self.evaluation_order
        order = np.arange(len(rows)) if sort_key is None else np.argsort(sort_key[rows])
        for start in range(0, len(rows), row_count):
            chunk = order[start : start + row_count]
            yield chunk, self.compute_eta(rows[chunk])

    def iter_responsibilities(self, rows: Ints, y: Floats) -> Iterator[tuple[Ints, Floats, Floats]]:
        """Yield each chunk, log p(y | draw) (row, draw), and P(k | y) (component, row, draw)."""

        def evaluate(item: tuple[Ints, Floats]) -> tuple[Ints, Floats, Floats]:
            chunk, eta = item
            unshifted = self._subtract_shift(rows[chunk], y[chunk])
            return chunk, *self.evaluator.compute_mixture_log_density(unshifted, eta)

        return map_in_threads(evaluate, self.iter_eta_chunks(rows))

    def iter_log_densities(self, rows: Ints, y: Floats) -> Iterator[tuple[Ints, Floats]]:
        """Yield each chunk with log p(y | draw) (row, draw)."""
        for chunk, log_density, _ in self.iter_responsibilities(rows, y):
            yield chunk, log_density

    def compute_responsibilities(self, rows: Ints, y: Floats) -> Floats:
        """Return P(component | y, draw) (component, row, draw)."""
        result = np.empty((self.component_count, len(rows), self.draw_count))
        for chunk, _, responsibilities in self.iter_responsibilities(rows, y):
            result[:, chunk] = responsibilities
        return result

    def compute_log_likelihood(self, rows: Ints, y: Floats) -> Floats:
        """Return log p(y | draw) (draw, row)."""
        result = np.empty((len(rows), self.draw_count))
        for chunk, log_density in self.iter_log_densities(rows, y):
            result[chunk] = log_density
        return result.T

    def compute_log_scores(self, rows: Ints, y: Floats) -> tuple[Floats, Floats]:
        """Return the log predictive density (row,) and the total log-likelihood (draw,)."""
        pointwise, total = np.empty(len(rows)), np.zeros(self.draw_count)
        weights = self.observation_weights
        for chunk, log_density in self.iter_log_densities(rows, y):
            pointwise[chunk] = log_mean_exp(log_density)
            total += (
                log_density.sum(axis=0) if weights is None else weights[rows[chunk]] @ log_density
            )
        return pointwise, total

    def logpdf(self, rows: Ints, y: Floats) -> Floats:
        return self.compute_log_scores(rows, y)[0]

    def cdf(self, rows: Ints, y: Floats) -> Floats:
        """Return P(Y ≤ y) (row,). The compiled path computes η only once for a repeated row."""
        if (
            self.shift is not None
            or self.draw_count < _MIN_DRAWS_FOR_CDF_KERNEL
            or not self.evaluator.has_cdf_kernel
        ):

            def compute_component_cdf(chunk: Ints, eta: Floats) -> Floats:
                return self.evaluator.compute_cdf(self._subtract_shift(rows[chunk], y[chunk]), eta)

            return np.clip(self._compute_expectation(rows, compute_component_cdf), 0, 1)
        result, order = np.empty(len(rows)), np.lexsort([y, rows])
        unique_rows, starts, counts = np.unique(rows[order], return_index=True, return_counts=True)
        for chunk, eta in self.iter_eta_chunks(unique_rows):
            indices = np.concatenate([order[starts[i] : starts[i] + counts[i]] for i in chunk])
            result[indices] = self.evaluator.compute_mixture_cdf(y[indices], counts[chunk], eta)
        return np.clip(result, 0, 1)

    def survival(self, rows: Ints, y: Floats) -> Floats:
        """Return P(Y > y) (row,). It is evaluated directly where 1 − cdf would lose digits."""
        result = 1 - self.cdf(rows, y)
        in_tail = (result < _MAX_TAIL_PROBABILITY) & (y < self.support.upper)
        rows, y = rows[in_tail], y[in_tail]

        def compute_component_survival(chunk: Ints, eta: Floats) -> Floats:
            return self.evaluator.compute_survival(self._subtract_shift(rows[chunk], y[chunk]), eta)

        result[in_tail] = self._compute_expectation(rows, compute_component_survival)
        return result

    def compute_expected_excess(self, y: Floats, upper: bool) -> Floats:
        has_lower_bound = self.support.lower > -np.inf

        def compute_component_excess(rows: Ints, eta: Floats) -> Floats:
            unshifted = self._subtract_shift(rows, y[rows])
            partial_mean = self.evaluator.compute_partial_mean(unshifted, eta)
            if has_lower_bound:  # An overflowed mean times a probability of 0 gives NaN.
                partial_mean = np.where(np.isfinite(partial_mean), partial_mean, 0.0)
            lower_excess = unshifted * self.evaluator.compute_cdf(unshifted, eta) - partial_mean
            if upper:
                return lower_excess + self._compute_component_means(rows, eta) - y[rows, None]
            return lower_excess

        if has_lower_bound and not upper:
            return self._compute_expectation(self.rows, compute_component_excess)
        mixture, result = self.restrict_for_moments() if upper else self, np.empty(len(self.rows))
        for rows, draws in mixture._iter_expectations(self.rows, compute_component_excess):
            result[rows] = (
                compute_median(draws)
                if self.family.is_heavy_tailed
                else compute_mean_excess(draws, y[rows], self.outlier_threshold)
            )
        return result

    def get_support_bounds(self, rows: Ints) -> Floats:
        eta = self.select_draws(np.zeros(1, dtype=np.int64)).compute_eta(rows)[:-1, 0, :, 0]
        bounds = self.evaluator.get_response_limits(eta)
        return np.array([np.broadcast_to(bound, len(rows)) for bound in bounds])

    def iter_mean_draws(self, rows: Ints) -> Iterator[tuple[Ints, Floats]]:
        mixture = self.restrict_for_moments()
        return mixture._iter_expectations(
            rows, lambda chunk, eta: self._compute_component_means(rows[chunk], eta)
        )

    def summarize_mean_draws(self, draws: Floats, power: int = 1) -> Floats:
        """Reduce draws (row, draw) of an expectation in the units of y^`power` to shape (row,).

        The result is their mean, or their median if `family.is_heavy_tailed` or the posterior mean
        does not exist.
        """
        if self.family.is_heavy_tailed:
            return compute_median(draws)
        return compute_mean_or_median(draws, self.outlier_threshold**power)

    @np.errstate(over="ignore", invalid="ignore")
    def variance(self) -> Floats:
        """Return Var[Y] (row,), as `summarize_mean_draws` of E[(Y − E Y)² | draw]."""
        mixture, result = self.restrict_for_moments(), np.empty(len(self.rows))
        for rows, eta in mixture.iter_eta_chunks(self.rows):
            weights = softmax(eta[-1], axis=0)
            means = mixture._compute_component_means(rows, eta[:-1])
            variances = self.evaluator.compute_variance(eta[:-1])
            mean_draws = np.where(weights > 0, weights * means, 0).sum(axis=0)
            squares = variances + (means - self.summarize_mean_draws(mean_draws)[:, None]) ** 2
            squares = np.where(np.isinf(variances) | np.isinf(means), np.inf, squares)
            variance_draws = np.where(weights > 0, weights * squares, 0).sum(axis=0)
            result[rows] = self.summarize_mean_draws(variance_draws, power=2)
        return result

    def sample(self, rows: Ints, size: int, rng: np.random.Generator) -> Any:
        mixture = self.select_draws(rng.integers(self.draw_count, size=size)).draw_new_levels(rng)
        is_discrete = self.support.is_discrete
        result = np.empty((len(rows), size), np.int64 if is_discrete else float)
        sample_gumbels = mixture._make_gumbel_sampler(rows, rng)
        for chunk, eta in mixture.iter_eta_chunks(rows):
            shift = 0 if mixture.shift is None else mixture.shift[rows[chunk]]
            y = sample_response(self.evaluator, eta, sample_gumbels(chunk), rng)[0] + shift
            # A sum of counts can exceed the range of int64.
            result[chunk] = y.clip(max=int(MAX_POISSON_RATE)) if is_discrete else y
        return result

    def _make_gumbel_sampler(
        self, rows: Ints, rng: np.random.Generator
    ) -> Callable[[Ints], Floats]:
        """Return a function from a chunk to its Gumbel noise (component, row, draw)."""
        return lambda chunk: rng.gumbel(size=(self.component_count, len(chunk), self.draw_count))

    def _subtract_shift(self, rows: Ints, y: Floats) -> Floats:
        """Return y (row, draw or 1) on the scale of the components."""
        return y[:, None] if self.shift is None else y[:, None] - self.shift[rows]

    def _compute_component_means(self, rows: Ints, eta: Floats) -> Floats:
        return self.evaluator.compute_mean(eta) + (0 if self.shift is None else self.shift[rows])

    def _iter_expectations(
        self, rows: Ints, statistic: ComponentStatistic
    ) -> Iterator[tuple[Ints, Floats]]:
        """Yield each chunk with Σ_k ω_k·statistic_k (row, draw)."""
        for chunk, eta in self.iter_eta_chunks(rows):
            weights = softmax(eta[-1], axis=0)
            with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
                # Far from the data, a component of weight 0 may have an infinite mean.
                total = (weights * np.where(weights > 0, statistic(chunk, eta[:-1]), 0)).sum(axis=0)
            yield chunk, total

    def _compute_expectation(self, rows: Ints, statistic: ComponentStatistic) -> Floats:
        """Return the average of `statistic` over components and draws (row,)."""
        result = np.empty(len(rows))
        for chunk, values in self._iter_expectations(rows, statistic):
            result[chunk] = values.mean(axis=1)
        return result


def sample_response(
    evaluator: FamilyEvaluator, eta: Floats, gumbels: Floats, rng: np.random.Generator
) -> tuple[Any, Ints]:
    """Return a draw of y and its component for each element of η (field, component, …).

    The component is chosen by the Gumbel-max trick, with the noise `gumbels` (component, …).
    """
    components = (eta[-1] + gumbels).argmax(axis=0)
    fields = np.take_along_axis(eta[:-1], components[None, None], axis=1)[:, 0]
    with np.errstate(over="ignore"):
        return evaluator.draw_response(fields, rng), components


def log_mean_exp(values: Floats) -> Floats:
    """Return log(mean(exp(values))) over the last axis, without overflow."""
    maximum = np.nan_to_num(values.max(axis=-1, keepdims=True), neginf=0)
    with np.errstate(divide="ignore"):
        return np.log(np.exp(values - maximum).mean(axis=-1)) + maximum[..., 0]
