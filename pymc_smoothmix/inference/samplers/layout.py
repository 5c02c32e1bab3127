"""The priors of spike-and-slab terms, in the padded arrays of the kernels."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import logit

from pymc_smoothmix.array_types import Ints
from pymc_smoothmix.kernels.likelihood.mixture import ABSENT, CoefficientPrior
from pymc_smoothmix.kernels.moves.scales import NO_SCALE, Scales
from pymc_smoothmix.kernels.selection.heredity import HeredityPrior
from pymc_smoothmix.kernels.selection.newton import SlabPrior
from pymc_smoothmix.model.priors.spike_and_slab import SWAP_CANDIDATE_COUNT
from pymc_smoothmix.model.spec import ModelSpec
from pymc_smoothmix.model.terms.slab import SlabEffects

FORCED = 0
"""The indicator, always 1, of the intercepts and of every term that cannot be excluded."""


class PriorLayout:
    """The `prior` of some terms, one for each predictor. A chain updates it in place.

    Arrays have room for `predictor_count` predictors. A *coefficient* index refers to the rows of
    `coefficient_indices` (coefficient, 3), which hold predictor, coefficient set and column.
    """

    def __init__(
        self, terms: Sequence[SlabEffects], predictor_count: int, component_count: int
    ) -> None:
        self.terms = terms
        set_count = max(len(term.coefficient_sets.labels) for term in terms)
        column_count = max(len(term.labels) for term in terms)
        shape = predictor_count, set_count, column_count
        self.indicator_ranges = _stack_ranges(
            1, [math.prod(_get_indicator_shape(t)) for t in terms]
        )
        scale_counts = [len(t.prior.scales.labels) if t.prior.scales else 0 for t in terms]
        self.scale_ranges = _stack_ranges(0, scale_counts)
        log_odds = np.full(self.indicator_ranges[-1, 1], np.inf)
        pairs = [row[t.heredity] for j, t in enumerate(terms) for row in self._list_indicators(j)]
        self.prior = CoefficientPrior(
            sharing_matrix=np.zeros((predictor_count, component_count, set_count)),
            indicator_index=np.full(shape, ABSENT),
            log_odds=log_odds,
            mean=np.zeros((predictor_count, column_count)),
            precision=np.zeros((predictor_count, column_count, column_count)),
            root_scale=np.ones(shape),
            swap_candidates=np.zeros((len(log_odds), SWAP_CANDIDATE_COUNT), dtype=np.int64),
            heredity=HeredityPrior(np.ascontiguousarray(np.concatenate(pairs)), log_odds),
        )
        self.is_unused = np.zeros(shape, dtype=bool)  # entries of a slab that are no coefficients
        for j, term in enumerate(terms):
            self._write_prior(j, term)
        is_present = self.prior.indicator_index != ABSENT
        self.coefficient_indices = np.ascontiguousarray(np.argwhere(is_present))
        self.flat_index = np.flatnonzero(is_present)
        # The inverse of `flat_index`: (predictor, coefficient set, column), and 0 for padding.
        self.inverse_index = np.zeros(shape, dtype=np.int64)
        self.inverse_index[is_present] = np.arange(len(self.flat_index))
        # The pseudo-prior's sd, which is a rough posterior sd: (predictor,) and (coefficient,).
        self.pseudo_sds = np.array([term.prior.pseudo_prior_sd for term in terms], dtype=float)
        self.posterior_scale = self.pseudo_sds[self.coefficient_indices[:, 0]]
        indicators, first = np.unique(self.prior.indicator_index[is_present], return_index=True)
        self.first_coefficient = np.zeros(len(log_odds), dtype=np.int64)  # of each indicator
        self.first_coefficient[indicators] = first
        self.scales, self.slab = self._build_scales(), self._build_joint_slab()

    def _list_indicators(self, j: int) -> Ints:
        """Return predictor j's indicator indices (coefficient set or 1, selectable term)."""
        return np.arange(*self.indicator_ranges[j]).reshape(_get_indicator_shape(self.terms[j]))

    def _write_prior(self, j: int, term: SlabEffects) -> None:
        arrays, prior, sets = self.prior, term.prior, term.coefficient_sets
        slopes, indicators = slice(1, len(term.labels)), self._list_indicators(j)
        row_count, set_count = sets.sharing_matrix.shape
        arrays.sharing_matrix[j, :row_count, :set_count] = sets.sharing_matrix
        arrays.mean[j, 0] = prior.intercept_mean
        arrays.precision[j, 0, 0] = prior.intercept_sd**-2
        arrays.precision[j, slopes, slopes] = prior.precision
        arrays.root_scale[j, sets.slope_sets, slopes] = prior.root_scale
        arrays.log_odds[indicators] = logit(prior.inclusion)
        if term.selectable_terms:
            arrays.swap_candidates[indicators] = indicators[:, prior.swap_candidates]
        arrays.indicator_index[j, sets.intercept_sets, 0] = FORCED
        # A column of no selectable term sums to 0, which is FORCED.
        arrays.indicator_index[j, sets.slope_sets, slopes] = indicators @ term.term_columns
        if sets.column_mask is not None:
            self.is_unused[j, sets.slope_sets, slopes] = sets.column_mask == 0
            arrays.indicator_index[self.is_unused] = ABSENT

    def _build_scales(self) -> Scales:
        predictors, sets, columns = self.coefficient_indices.T
        value, half_cauchy_scale = np.zeros((2, self.scale_ranges[-1, 1]))
        scale_index, slope_ranges = (
            np.full(self.prior.root_scale.shape, NO_SCALE),
            self.scale_ranges.copy(),
        )
        for j, term in enumerate(self.terms):
            if prior := term.prior.scales:
                (first, stop), local = self.scale_ranges[j], prior.scale_of_column
                value[first:stop] = prior.mode
                half_cauchy_scale[first:stop] = prior.half_cauchy_scale
                indices = np.where(local == NO_SCALE, local, first + local)
                slope_sets = term.coefficient_sets.slope_sets
                scale_index[j, :, 0] = indices.flat[0]
                scale_index[j, slope_sets, 1 : len(term.labels)] = indices[..., 1:]
                slope_ranges[j, 0] += prior.scales_intercept
        keys = predictors * self.prior.indicator_index.shape[1] + sets
        return Scales(
            value=value,
            half_cauchy_scale=half_cauchy_scale,
            slope_scale_ranges=slope_ranges,
            scale_index=scale_index[predictors, sets, columns],
            coefficient_indices=self.coefficient_indices,
            set_ranges=np.column_stack([keys.searchsorted(keys), keys.searchsorted(keys, "right")]),
            fixed_root_scale=self.prior.root_scale[predictors, sets, columns],
        )

    def _build_joint_slab(self) -> SlabPrior:
        """Return the same prior for the vector of all coefficients."""
        prior, (predictors, sets, columns) = self.prior, self.coefficient_indices.T
        root_scale = prior.root_scale[predictors, sets, columns]
        is_same_set = (predictors[:, None] == predictors) & (sets[:, None] == sets)
        precision = prior.precision[predictors[:, None], columns[:, None], columns] * is_same_set
        precision *= np.outer(root_scale, root_scale)
        log_odds = np.zeros(len(root_scale))
        log_odds[self.first_coefficient[1:]] = prior.log_odds[1:]
        mean, indicators = (
            prior.mean[predictors, columns],
            prior.indicator_index.take(self.flat_index),
        )
        return SlabPrior(mean, precision, indicators, log_odds, root_scale, prior.heredity)


def build_expert_layout(spec: ModelSpec) -> PriorLayout:
    """Return the layout of a mixture of experts. One component has a gate without coefficients."""
    return PriorLayout(spec.slab_terms, len(spec.family.parameters) + 1, spec.component_count)


def _stack_ranges(start: int, lengths: Sequence[int]) -> Ints:
    """Return consecutive half-open ranges (range, 2) of these lengths."""
    boundaries = start + np.cumsum([0, *lengths])
    return np.column_stack([boundaries[:-1], boundaries[1:]])


def _get_indicator_shape(term: SlabEffects) -> tuple[int, int]:
    sets = term.coefficient_sets
    row_count = 1 if sets.shares_indicators else len(sets.labels[sets.slope_sets])
    return row_count, len(term.selectable_terms)
