"""Make design columns, and hence their priors, invariant to shifts of the covariates.

Shifting x adds lower-order terms to x:z and to x². Each column is therefore replaced by its
standardised residual on the columns of its lower-order terms. A term is included only together with
its lower-order terms, so the same sets of coefficients are zero in either basis.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.data.formulas.design_matrix import Design
from pymc_smoothmix.data.formulas.hierarchy import count_powers, find_lower_order_terms

_MIN_RESIDUAL_ULPS = 1e3  # A smaller residual has fewer than three significant digits.


def orthogonalize(
    design: Design, frame: pd.DataFrame, weight: Floats, subsets: Sequence[Design] = ()
) -> Design:
    """Return `design` with a `basis` fitted to `frame`, if any term has lower-order terms.

    Each of `subsets` holds terms that have separate coefficients. Its column space is preserved.
    """
    is_lower = find_lower_order_terms(design.formula_terms)
    for subset in subsets:
        subset_keys = subset.get_term_keys()
        is_in_subset = np.array([key in subset_keys for key in design.get_term_keys()], bool)
        is_lower &= ~np.outer(is_in_subset, ~is_in_subset)
    if not is_lower.any():
        return design
    x = np.sqrt(weight / weight.sum())[:, None] * design.build_matrix(frame)
    basis = np.eye(len(design.columns))
    rounding_error = np.finfo(float).eps * (1 + np.abs(design.center) / design.scale)
    # Lower-order terms go first, because their residuals are far better conditioned regressors.
    higher_order_terms = np.flatnonzero(is_lower.any(axis=1)).tolist()
    for term in sorted(higher_order_terms, key=lambda index: is_lower[index].sum()):
        columns = np.flatnonzero(design.term_indices == term)
        lower_columns = np.flatnonzero(is_lower[term][design.term_indices])
        slopes = np.linalg.lstsq(x[:, lower_columns], x[:, columns])[0]
        residual = x[:, columns] - x[:, lower_columns] @ slopes
        sd = np.linalg.norm(residual, axis=0)
        is_resolved = sd > _MIN_RESIDUAL_ULPS * rounding_error[columns]
        if not is_resolved.all():
            _validate_power(design, term, frame)
        columns, sd = columns[is_resolved], sd[is_resolved]
        projection = basis[:, lower_columns] @ slopes[:, is_resolved]
        basis[:, columns] = (basis[:, columns] - projection) / sd
        x[:, columns] = residual[:, is_resolved] / sd
    return replace(design, basis=basis)


def restandardize(design: Design, frame: pd.DataFrame, weight: Floats) -> Design:
    """Return `design` without a `basis`, standardised over `frame` under `weight` (row,).

    A column that is constant in `frame`, such as the dummy of an absent level, is scaled by the
    distance between a dummy's two values. That distance follows from the standardised value, since
    a dummy with a fraction p of ones has mean p and standard deviation √(p(1 − p)).
    """
    design = replace(design, basis=None)
    x = design.build_matrix(frame)
    mean = np.average(x, axis=0, weights=weight)
    sd = np.sqrt(np.average((x - mean) ** 2, axis=0, weights=weight))
    dummy_range = np.abs(mean) + 1 / np.where(mean == 0, 1.0, np.abs(mean))
    scale = design.scale * np.where(sd > 1e-9, sd, dummy_range)
    return replace(design, center=design.center + design.scale * mean, scale=scale)


def _validate_power(design: Design, term_index: int, frame: pd.DataFrame) -> None:
    """Raise if a power is collinear with its lower powers only because of rounding error."""
    term = design.formula_terms[term_index]
    (variable, degree), *other_powers = count_powers(term).items()
    columns = list({name for expression in term for name in expression.columns})
    if not other_powers and len(frame[columns].drop_duplicates()) > degree and len(columns) == 1:
        raise ValueError(
            f"In floating point the term {design.terms[term_index]} cannot be distinguished from "
            f"the lower powers, because {variable} varies little relative to its magnitude. "
            f"Replace the powers with poly({variable}, {degree})."
        )
