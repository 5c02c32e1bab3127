"""The priors of the learnt scales τ that give a predictor's coefficients heavy tails.

Each term's slopes are multiplied by its own τ, which all components share, and so is the
intercept's deviation from its prior mean. This is a mixture of g-priors (Li and Clyde, 2018):

    1/τ² ~ Gamma(½, ½)             makes one slope Cauchy, as in Zellner and Siow's prior;
    τ ~ HalfCauchy(1/√columns)     is for a term of several columns with one indicator;
    τ ~ HalfCauchy(½)              is for a smooth.

A half-Cauchy has mass at small τ, so including such a term incurs no fixed penalty per column.

Under hierarchical sharing these apply to the components' mean slopes. The contrasts of all terms
have one further scale, τ ~ HalfCauchy(0.3), which sets how far the components' slopes differ.
"""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import compress

import numpy as np
import pandas as pd

from pymc_smoothmix.array_types import Bools, Floats, Ints
from pymc_smoothmix.data.formulas.design_matrix import Design
from pymc_smoothmix.kernels.moves.scales import NO_SCALE
from pymc_smoothmix.model.priors.distributions import INTERCEPT

DIFFERENCES = "(differences)"
"""The label of the contrasts' scale. A formula's term never has outer parentheses."""

_DIFFERENCE_SCALE = 0.3
_SMOOTH_SCALE = 0.5


@dataclass(frozen=True, eq=False)
class ScalePrior:
    """The priors of one predictor's scales, and the coefficients to which each applies."""

    labels: tuple[str, ...]  # (scale,): the intercept first, if it has a scale
    # (1 + column,), or (set with slopes, 1 + column): the index of a scale, or NO_SCALE
    scale_of_column: Ints
    half_cauchy_scale: Floats  # (scale,): 0 for the inverse-gamma prior

    @property
    def scales_intercept(self) -> bool:
        return bool(self.scale_of_column.flat[0] != NO_SCALE)

    @property
    def mode(self) -> Floats:
        """The value of τ (scale,) at which the prior density of log τ is largest."""
        return np.where(self.half_cauchy_scale > 0, self.half_cauchy_scale, 1.0)

    def drop_intercept(self) -> ScalePrior:
        """Return the prior of the slopes' scales alone."""
        intercept_count = int(self.scales_intercept)
        return ScalePrior(
            self.labels[intercept_count:],
            np.maximum(self.scale_of_column - intercept_count, NO_SCALE),
            self.half_cauchy_scale[intercept_count:],
        )

    def add_contrasts(self, contrast_count: int) -> ScalePrior:
        """Return the prior of the mean slopes, followed by `contrast_count` sets of contrasts."""
        indices = np.tile(self.scale_of_column, (1 + contrast_count, 1))
        indices[1:, 1:][indices[1:, 1:] != NO_SCALE] = len(self.labels)
        return ScalePrior(
            (*self.labels, DIFFERENCES),
            indices,
            np.append(self.half_cauchy_scale, _DIFFERENCE_SCALE),
        )


def build_scale_prior(
    design: Design,
    selectable_terms: Collection[str],
    is_learned: Bools,
    scales_intercept: bool,
) -> ScalePrior | None:
    """Give a scale to each term whose columns are marked in `is_learned` (column,).

    The parts of a split term share one scale.
    """
    parent_terms = np.array(design.parent_terms, dtype=object)[design.term_indices]
    scale_indices, labels = pd.factorize(parent_terms[is_learned])
    column_counts = np.bincount(scale_indices)
    has_one_indicator = np.array([label in selectable_terms for label in labels], bool)
    half_cauchy = np.where(has_one_indicator & (column_counts > 1), column_counts**-0.5, 0.0)
    smooth_labels = set(compress(design.parent_terms, design.find_smooth_terms()))
    half_cauchy[[label in smooth_labels for label in labels]] = _SMOOTH_SCALE
    intercept_count = int(scales_intercept)
    if not intercept_count + len(labels):
        return None
    scale_of_column = np.full(1 + len(design.columns), NO_SCALE)
    scale_of_column[:intercept_count] = 0
    scale_of_column[1:][is_learned] = intercept_count + scale_indices
    return ScalePrior(
        labels=(*[INTERCEPT] * intercept_count, *labels),
        scale_of_column=scale_of_column,
        half_cauchy_scale=np.append(np.zeros(intercept_count), half_cauchy),
    )
