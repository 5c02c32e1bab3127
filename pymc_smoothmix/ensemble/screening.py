"""Screening for the terms that a fit's residuals suggest: interactions and finer smooths."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.polynomial.legendre import legvander
from scipy.special import ndtri
from scipy.stats import rankdata

from pymc_smoothmix.api.fit import Fit
from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.ensemble.covariates import Covariate, assign_bins

_MAX_PRODUCTS, _MAX_SURFACES = 8, 2
_MIN_PRODUCT_GAIN, _MIN_SURFACE_GAIN = 3.0, 10.0  # in AIC; a surface must also beat the product
_MAX_PRODUCT_COLUMNS = 25
_SURFACE_DEGREE = 3
_SURFACE_KNOT_COUNT = 20
_MAX_FINE_SMOOTHS, _FINE_KNOT_COUNT = 3, 30
_MIN_TAIL_PROBABILITY = 1e-4


def compute_quantile_residuals(fit: Fit) -> Floats:
    """Return Φ⁻¹(F(y)) (row,) at the training rows, where F is halfway up any point mass."""
    y = fit.draws.y
    levels = fit.predict().cdf(np.column_stack([np.nextafter(y, -np.inf), y])).to_numpy()
    return ndtri(levels.mean(axis=1).clip(_MIN_TAIL_PROBABILITY, 1 - _MIN_TAIL_PROBABILITY))


def screen_fine_smooths(covariates: Sequence[Covariate], residuals: Floats) -> dict[str, int]:
    """Return more knots for each term over whose quantile bins the mean of `residuals` varies."""
    gains, knot_counts = {}, {}
    for covariate in (c for c in covariates if c.is_smoothable):
        values = pd.Series(covariate.columns[:, 0])
        groups = pd.Series(residuals).groupby(assign_bins(values, _FINE_KNOT_COUNT))
        chi_square = len(values) * groups.transform("mean").var() / residuals.var()
        gains[covariate.term] = chi_square - 2 * groups.ngroups
        knot_counts[covariate.term] = min(values.nunique(), _FINE_KNOT_COUNT)
    return {term: knot_counts[term] for term in _select_best(gains, _MAX_FINE_SMOOTHS)}


def screen_interactions(covariates: Sequence[Covariate], residuals: Floats) -> list[str]:
    """Return the products and two-dimensional smooths that best explain `residuals` (row,).

    Each is judged by a score test beside the linear terms: its χ² less twice its degrees of
    freedom. A tensor product of cubics in the ranks stands in for a smooth.
    """
    main_effects = np.column_stack([np.ones(len(residuals)), *(c.columns for c in covariates)])
    basis = np.linalg.qr(main_effects).Q
    residuals = residuals / residuals.std()
    residuals -= basis @ (basis.T @ residuals)

    def compute_gain(first: Floats, second: Floats) -> float:
        if first.shape[1] * second.shape[1] > _MAX_PRODUCT_COLUMNS:
            return 0.0
        products = (first[:, :, None] * second[:, None]).reshape(len(first), -1)
        if not np.ptp(products, axis=0).all():  # A formula may not have an empty cell.
            return 0.0
        products -= basis @ (basis.T @ products)
        coefficients, _, rank, _ = np.linalg.lstsq(products, residuals, rcond=1e-8)
        return float(residuals @ products @ coefficients - 2 * rank)

    polynomials = {c.term: _build_polynomials(c) for c in covariates if c.is_smoothable}
    products, surfaces = {}, {}
    for first, second in combinations(covariates, 2):
        gain = compute_gain(first.columns, second.columns)
        products[f"{first.term}:{second.term}"] = gain - _MIN_PRODUCT_GAIN
        if first.is_smoothable and second.is_smoothable:
            surface_gain = compute_gain(polynomials[first.term], polynomials[second.term])
            term = f"s({first.term}, {second.term}, k={_SURFACE_KNOT_COUNT})"
            surfaces[term] = surface_gain - max(gain, 0) - _MIN_SURFACE_GAIN
    return [*_select_best(products, _MAX_PRODUCTS), *_select_best(surfaces, _MAX_SURFACES)]


def _build_polynomials(covariate: Covariate) -> Floats:
    ranks = rankdata(covariate.columns[:, 0])
    return legvander(2 * ranks / len(ranks) - 1, _SURFACE_DEGREE)[:, 1:]


def _select_best(gains: dict[str, float], count: int) -> list[str]:
    ranked = sorted(gains, key=gains.__getitem__, reverse=True)
    return [term for term in ranked[:count] if gains[term] > 0]
