"""Predictive mixtures for panel data, in which all rows of a group share one component."""

from collections.abc import Callable, Iterator, Mapping
from typing import Self

import numpy as np
from scipy.special import log_softmax, logsumexp

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.data.observation_data import GroupKey
from pymc_smoothmix.model.parameters import GroupValues
from pymc_smoothmix.prediction.mixtures.posterior import PosteriorMixture


class GroupMixture(PosteriorMixture):
    """A mixture with one row for each group, whose density is Σ_k ω_k·Π_i f_k(y_i).

    `row_mixture` and `y` (row,) describe the individual rows i.
    """

    def __init__(self, row_mixture: PosteriorMixture, y: Floats) -> None:
        self.__dict__.update(row_mixture.__dict__)
        self._row_mixture, self._y = row_mixture, y
        self.observation_weights = self.evaluation_order = None
        self.group_codes, row_groups, self._group_sizes = np.unique(
            row_mixture.observation_data.group_index.astype(np.int64),
            return_inverse=True,
            return_counts=True,
        )
        self._row_groups, self._sorted_rows = row_groups, np.argsort(row_groups, kind="stable")
        self._group_starts = self._group_sizes.cumsum() - self._group_sizes
        self.rows = np.arange(len(self.group_codes))
        self.mean_y = np.bincount(row_groups, y) / self._group_sizes

    @property
    def first_rows(self) -> Ints:
        """The index in `row_mixture` of the first row of each group."""
        return self._sorted_rows[self._group_starts]

    def compute_eta(self, rows: Ints) -> Floats:
        return self._row_mixture.compute_eta(self.first_rows[rows])

    def select_draws(self, draws: Ints) -> Self:
        return type(self)(self._row_mixture.select_draws(draws), self._y)

    @property
    def row_units(self) -> Ints:
        return self._row_groups

    def replace_groups(self, groups: Mapping[GroupKey, GroupValues]) -> Self:
        return type(self)(self._row_mixture.replace_groups(groups), self._y)

    def compute_component_log_likelihood(self, groups: Ints) -> Floats:
        """Return log Π_i f_k(y_i) (component, group, draw) for the groups with these indices."""
        sizes, weights = self._group_sizes[groups], self._row_mixture.observation_weights
        output_index = np.arange(len(groups)).repeat(sizes)
        index_in_group = np.arange(len(output_index)) - (sizes.cumsum() - sizes)[output_index]
        rows = self._sorted_rows[self._group_starts[groups][output_index] + index_in_group]
        total = np.zeros((self.component_count, len(groups), self.draw_count))
        for chunk, eta in self._row_mixture.iter_eta_chunks(rows):
            terms = self.evaluator.compute_log_density(self._y[rows[chunk], None], eta[:-1])
            terms *= 1.0 if weights is None else weights[rows[chunk], None]
            order = np.argsort(chunk)  # `reduceat` needs the rows of a group to be adjacent.
            chunk_groups, starts = np.unique(output_index[chunk[order]], return_index=True)
            total[:, chunk_groups] += np.add.reduceat(terms[:, order], starts, axis=1)
        return total

    def iter_responsibilities(self, rows: Ints, y: Floats) -> Iterator[tuple[Ints, Floats, Floats]]:
        """Evaluate each group at the response given to the constructor; `y` is ignored."""
        for chunk, eta in self.iter_eta_chunks(rows):
            log_likelihood = self.compute_component_log_likelihood(rows[chunk])
            log_joint = log_softmax(eta[-1], axis=0) + log_likelihood
            log_density = logsumexp(log_joint, axis=0)
            yield chunk, log_density, np.exp(log_joint - log_density)


class PanelMixture(PosteriorMixture):
    """A mixture for individual rows of a panel.

    A row whose group is in `observed_groups` has that group's posterior class probabilities as
    weights. Any other row has the gate's weights from `base_mixture`.
    """

    def __init__(self, base_mixture: PosteriorMixture, observed_groups: GroupMixture) -> None:
        self.__dict__.update(base_mixture.__dict__)
        self._base_mixture, self._observed_groups = base_mixture, observed_groups
        self.is_conditioned_on_y = base_mixture.matrices is observed_groups.matrices
        self.evaluation_order = self.observation_data.group_index.astype(np.int64)

    def compute_eta(self, rows: Ints) -> Floats:
        eta, codes = super().compute_eta(rows), self.observation_data.group_index[rows]
        observed = self._observed_groups
        if self.component_count > 1 and (is_observed := np.isin(codes, observed.group_codes)).any():
            row_groups = observed.group_codes.searchsorted(codes[is_observed])
            groups, inverse = np.unique(row_groups, return_inverse=True)
            eta[-1][:, is_observed] += observed.compute_component_log_likelihood(groups)[:, inverse]
        return eta

    def select_draws(self, draws: Ints) -> Self:
        return type(self)(
            self._base_mixture.select_draws(draws), self._observed_groups.select_draws(draws)
        )

    def replace_groups(self, groups: Mapping[GroupKey, GroupValues]) -> Self:
        return type(self)(self._base_mixture.replace_groups(groups), self._observed_groups)

    def get_holdout_units(self, y: Floats) -> tuple[GroupMixture, Floats]:
        """Return the groups of these rows, conditional on their observed rows, and their mean y."""
        groups = GroupMixture(self, y)
        return groups, groups.mean_y

    def _make_gumbel_sampler(
        self, rows: Ints, rng: np.random.Generator
    ) -> Callable[[Ints], Floats]:
        """Give all rows of a group the same noise, so that they draw the same component."""
        _, row_groups = np.unique(self.observation_data.group_index[rows], return_inverse=True)
        group_count = row_groups.max(initial=0) + 1
        gumbels = rng.gumbel(size=(self.component_count, group_count, self.draw_count))
        return lambda chunk: gumbels[:, row_groups[chunk]]
