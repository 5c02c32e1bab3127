"""Geweke's grid prior: the linear predictor is N(μ, τ²·N) at each of N points, independently.

With X the design matrix of the points, this is a normal prior of precision X′X/(N·τ²) on the
coefficients. It is a prior on the regression function, so it does not depend on the basis.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import qmc

from pymc_smoothmix.data.formulas.design_matrix import Design
from pymc_smoothmix.data.model_data import ModelData
from pymc_smoothmix.validation import validate_names

_POINTS_PER_AXIS = 11
_MAX_POINTS = 4096
_TRIMMED_FRACTION = 0.005  # in each tail


def build_grid_points(data: ModelData, design: Design, ranges: Mapping[str, Any]) -> pd.DataFrame:
    """Return the product of the covariates' axes, or a Sobol sample of it if it is too large."""
    validate_names(ranges, data.covariates, "covariate in `grid`")
    has_few_rows = len(data.y) <= _POINTS_PER_AXIS
    axes = {
        name: _build_axis(data.frame[name], ranges.get(name), is_factor or has_few_rows)
        for name, is_factor in design.get_covariates().items()
    }
    sizes = [len(axis) for axis in axes.values()]
    if math.prod(sizes) <= _MAX_POINTS:
        indices = np.indices(sizes).reshape(len(sizes), math.prod(sizes))
    else:
        indices = (qmc.Sobol(len(sizes), rng=0).random(_MAX_POINTS) * sizes).astype(int).T
    columns = {
        name: axis.array[index] for (name, axis), index in zip(axes.items(), indices, strict=True)
    }
    return pd.DataFrame(columns, index=range(indices.shape[1]))


def _build_axis(column: pd.Series, bounds: Any, is_factor: bool) -> pd.Series:
    """Return evenly spaced values, or the observed values of a discrete covariate.

    The default range is trimmed, because one outlier would shrink the slope's prior to zero.
    """
    if bounds is None and (is_factor or column.dtype != float or column.nunique() <= 2):
        return column.drop_duplicates().sort_values()
    if bounds is None:
        lower = column.quantile(_TRIMMED_FRACTION, "higher")
        upper = column.quantile(1 - _TRIMMED_FRACTION, "lower")
        bounds = (lower, upper) if lower < upper else (column.min(), column.max())
    if np.shape(bounds) != (2,) or not -np.inf < bounds[0] < bounds[1] < np.inf:
        raise ValueError(f"grid[{column.name!r}] must be (lowest, highest), not {bounds!r}.")
    return pd.Series(np.linspace(bounds[0], bounds[1], _POINTS_PER_AXIS))
