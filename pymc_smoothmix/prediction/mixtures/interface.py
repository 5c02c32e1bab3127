"""What `Predictive`, the quantiles and the risk measures need from a distribution of y."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.families.spec import Support
from pymc_smoothmix.prediction.thinning import MAX_THINNED_DRAWS


class RowDistribution(ABC):
    """A distribution of y for each row, which is an average over posterior draws.

    In the methods, `rows` holds row indices, which may repeat, and `y` has one value for each. The
    `iter_*` methods yield `chunk`, an array of indices into `rows`, with the results for it.
    """

    component_count: int
    draw_count: int
    rows: Ints  # the indices of all rows
    outlier_threshold: float  # in the units of y; see `find_undefined_means`
    observation_weights: Floats | None = None  # (row,): frequency weights
    representative_draws: Ints | slice = slice(None)  # a subset in which all have equal weight

    @property
    def row_weights(self) -> Floats:
        """The `observation_weights`, or 1 for each row if there are none."""
        weights = self.observation_weights
        return np.ones(len(self.rows)) if weights is None else weights

    @property
    @abstractmethod
    def support(self) -> Support: ...

    @property
    @abstractmethod
    def has_expensive_cdf(self) -> bool:
        """Whether the CDF requires an incomplete beta or gamma function, or quadrature."""

    @property
    @abstractmethod
    def has_summed_cdf(self) -> bool:
        """Whether the CDF is a sum of probability masses, whose cost grows with y."""

    @property
    @abstractmethod
    def has_interval_rows(self) -> bool:
        """Whether the y of any row is known only to lie in an interval."""

    @abstractmethod
    def drop_intervals(self) -> RowDistribution:
        """Return the distribution that has the density of an exact y, even in such a row."""

    @abstractmethod
    def thin_draws(self, max_count: int = MAX_THINNED_DRAWS) -> RowDistribution:
        """Return the distribution under about `max_count` of the draws, or fewer."""

    @abstractmethod
    def restrict_for_moments(self) -> RowDistribution:
        """Return the distribution whose moments are reported, which may omit components."""

    def merge_light_components(self, max_weight: float) -> RowDistribution:
        """Return an unbiased approximation that moves at most `max_weight` in each draw."""
        return self

    @abstractmethod
    def logpdf(self, rows: Ints, y: Floats) -> Floats:
        """Return the log predictive density (row,)."""

    @abstractmethod
    def cdf(self, rows: Ints, y: Floats) -> Floats:
        """Return P(Y ≤ y) (row,)."""

    @abstractmethod
    def survival(self, rows: Ints, y: Floats) -> Floats:
        """Return P(Y > y) (row,)."""

    @abstractmethod
    def compute_expected_excess(self, y: Floats, upper: bool) -> Floats:
        """Return E[(Y − y)⁺] (row,) if `upper`, else E[(y − Y)⁺]; see `compute_mean_excess`."""

    @abstractmethod
    def get_support_bounds(self, rows: Ints) -> Floats:
        """Return the minimum and maximum of y (2, row), either of which may be a point mass."""

    @abstractmethod
    def iter_mean_draws(self, rows: Ints) -> Iterator[tuple[Ints, Floats]]:
        """Yield each chunk with E[Y | draw] (row, draw)."""

    @abstractmethod
    def summarize_mean_draws(self, draws: Floats) -> Floats:
        """Reduce draws (row, draw) of an expectation in the units of y to shape (row,)."""

    def mean(self) -> Floats:
        """Return E[Y] (row,); see `summarize_mean_draws`."""
        result = np.empty(len(self.rows))
        for rows, mean_draws in self.iter_mean_draws(self.rows):
            result[rows] = self.summarize_mean_draws(mean_draws)
        return result

    @abstractmethod
    def variance(self) -> Floats:
        """Return Var[Y] (row,)."""

    @abstractmethod
    def sample(self, rows: Ints, size: int, rng: np.random.Generator) -> Any:
        """Return draws of y (row, size). Each column comes from one posterior draw."""
