"""A weighted average of the predictive distributions of several models."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.special import logsumexp

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.families.spec import Support
from pymc_smoothmix.prediction.mixtures.base import PredictiveMixture
from pymc_smoothmix.prediction.mixtures.interface import RowDistribution
from pymc_smoothmix.prediction.thinning import MAX_THINNED_DRAWS, resample_by_weight

type DrawIterator = Callable[[PredictiveMixture, Ints], Iterator[tuple[Ints, Floats]]]
"""Maps a mixture and `rows` to chunks of them, each with its values (row, draw)."""

_MAX_BATCH_SIZE = 2**22  # rows × draws


class StackedMixture(RowDistribution):
    """p(y | x) = Σ_m w_m·p_m(y | x), for `members` p_m at the same rows and positive `weights` w.

    Its draws are those of the members, concatenated.
    """

    def __init__(self, members: Sequence[PredictiveMixture], weights: Floats) -> None:
        self.members, self.weights = members, weights
        self.rows, self.observation_weights = members[0].rows, members[0].observation_weights
        self.component_count = max(member.component_count for member in members)
        self.outlier_threshold = min(member.outlier_threshold for member in members)
        self._draw_counts = np.array([member.draw_count for member in members])
        self.draw_count = int(self._draw_counts.sum())
        self.representative_draws = resample_by_weight(weights, self._draw_counts)

    @property
    def support(self) -> Support:
        supports = [member.support for member in self.members]
        lower, upper = min(s.lower for s in supports), max(s.upper for s in supports)
        return replace(supports[0], lower=lower, upper=upper)

    @property
    def has_expensive_cdf(self) -> bool:
        return any(member.has_expensive_cdf for member in self.members)

    @property
    def has_summed_cdf(self) -> bool:
        return any(member.has_summed_cdf for member in self.members)

    @property
    def has_interval_rows(self) -> bool:
        return self.members[0].has_interval_rows

    def drop_intervals(self) -> Self:
        return type(self)([member.drop_intervals() for member in self.members], self.weights)

    def restrict_for_moments(self) -> Self:
        return type(self)([member.restrict_for_moments() for member in self.members], self.weights)

    def thin_draws(self, max_count: int = MAX_THINNED_DRAWS) -> Self:
        counts = np.ceil(max_count * self.weights).astype(int)
        members = [m.thin_draws(count) for m, count in zip(self.members, counts, strict=True)]
        return type(self)(members, self.weights)

    def logpdf(self, rows: Ints, y: Floats) -> Floats:
        log_densities = [member.logpdf(rows, y) for member in self.members]
        return logsumexp(log_densities, axis=0, b=self.weights[:, None])

    def cdf(self, rows: Ints, y: Floats) -> Floats:
        return self._average([member.cdf(rows, y) for member in self.members]).clip(max=1)

    def survival(self, rows: Ints, y: Floats) -> Floats:
        return self._average([member.survival(rows, y) for member in self.members]).clip(max=1)

    def compute_expected_excess(self, y: Floats, upper: bool) -> Floats:
        return self._average([member.compute_expected_excess(y, upper) for member in self.members])

    def get_support_bounds(self, rows: Ints) -> Floats:
        bounds = np.array([member.get_support_bounds(rows) for member in self.members])
        return np.array([bounds[:, 0].min(axis=0), bounds[:, 1].max(axis=0)])

    def iter_mean_draws(self, rows: Ints) -> Iterator[tuple[Ints, Floats]]:
        return self.concatenate_draws(lambda member, batch: member.iter_mean_draws(batch), rows)

    def summarize_mean_draws(self, draws: Floats) -> Floats:
        pairs = zip(self.members, np.hsplit(draws, self._draw_counts.cumsum()[:-1]), strict=True)
        return self._average([member.summarize_mean_draws(values) for member, values in pairs])

    @np.errstate(over="ignore", invalid="ignore")
    def variance(self) -> Floats:
        """Return Σ_m w_m·(Var_m[Y] + (E_m[Y] − E[Y])²) (row,)."""
        means, variances = np.array([[m.mean(), m.variance()] for m in self.members]).swapaxes(0, 1)
        return self._average(variances + (means - self._average(means)) ** 2)

    def sample(self, rows: Ints, size: int, rng: np.random.Generator) -> Any:
        pairs = zip(self.members, rng.multinomial(size, self.weights), strict=True)
        draws = np.hstack([member.sample(rows, count, rng) for member, count in pairs if count])
        return rng.permutation(draws, axis=1)

    def concatenate_draws(
        self, iter_draws: DrawIterator, rows: Ints
    ) -> Iterator[tuple[Ints, Floats]]:
        """Yield each chunk with the values (row, draw) that `iter_draws` gives all the members."""
        batch_size = max(1, _MAX_BATCH_SIZE // self.draw_count)
        for start in range(0, len(rows), batch_size):
            batch = np.arange(start, min(start + batch_size, len(rows)))
            arrays = [np.empty((len(batch), count)) for count in self._draw_counts]
            for member, array in zip(self.members, arrays, strict=True):
                for chunk, values in iter_draws(member, rows[batch]):
                    array[chunk] = values
            yield batch, np.hstack(arrays)

    def _average(self, values: Any) -> Floats:
        """Return the weighted mean (row,) of `values` (member, row)."""
        return self.weights @ values
