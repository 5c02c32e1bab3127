"""Reject data whose posterior a mean-field normal approximation would misrepresent."""

from itertools import compress

import numpy as np

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.data.formulas.design_matrix import Design
from pymc_smoothmix.inference.variational.lasso import VariationalLasso
from pymc_smoothmix.messages import format_values

_MAX_VARIANCE_INFLATION = 20
_MAX_LIKELIHOOD_SD = 0.25  # if a slope's sd from the data alone is larger, the lasso dominates


def validate_no_separation(design: Design, x: Floats, eta: Floats, is_positive: Floats) -> None:
    """Raise a ValueError if the participation's design `x` (row, 1 + column) separates the zeros.

    Either the fitted `eta` (row,) separates them completely, or y is always zero or always positive
    at one level of a term.
    """
    reason = None
    if eta[is_positive == 0].max() < eta[is_positive == 1].min() - 1e-9:
        reason = "The participation's terms separate the zeros from the positive values perfectly"
    for term_index, label in enumerate(design.terms):
        columns = x[:, 1 + np.flatnonzero(design.term_indices == term_index)]
        # Irrational multipliers give each distinct row of `columns` its own key.
        keys = (columns * np.sqrt(np.arange(columns.shape[1]) + np.pi)).sum(axis=1)
        levels, level_indices = np.unique(keys, return_inverse=True)
        if len(levels) <= columns.shape[1] + 1:
            positive_fractions = np.bincount(level_indices, is_positive) / np.bincount(
                level_indices
            )
            if np.isin(positive_fractions, (0, 1)).any():
                reason = f"At a level of {label!r}, y is always zero or always positive"
    if reason:
        raise ValueError(
            f"{reason}. The posterior then has a heavy tail, which a normal approximation cannot "
            'represent. Use method="gibbs".'
        )


def validate_no_collinearity(lasso: VariationalLasso, data_precision: Floats) -> None:
    """Raise a ValueError if `data_precision` (coefficient, coefficient) shows collinear slopes.

    The lasso posterior then has a mode for each of those columns, of which q finds only one.
    """
    if not lasso.slope_count:
        return
    gram = data_precision
    if lasso.intercept_count:
        # The intercept has no lasso penalty, so collinearity with it creates no further mode.
        gram = gram[1:, 1:] - np.outer(gram[0, 1:], gram[0, 1:]) / gram[0, 0]
    variance = np.diag(np.linalg.inv(gram + 1e-9 * np.diag(np.diag(gram) + 1)))
    is_inflated = variance * np.diag(gram) > _MAX_VARIANCE_INFLATION
    is_collinear = is_inflated & (variance > _MAX_LIKELIHOOD_SD**2)
    if names := list(compress(lasso.term.design.columns, is_collinear)):
        raise ValueError(
            f"In the {lasso.term.name}, the columns {format_values(names)} are too nearly "
            'collinear for method="variational", which would select one of them and understate the '
            'uncertainty. Remove one, or use method="gibbs".'
        )
