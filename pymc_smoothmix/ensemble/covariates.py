"""The formula terms through which each column of a data frame may enter an automatic model."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import kurtosis, rankdata

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.data.formulas.expressions import quote_name
from pymc_smoothmix.data.frames import is_factor

_MAX_FIXED_LEVELS = 20
_MIN_SMOOTH_VALUES = 8
_MIN_KURTOSIS_RATIO = 2.0  # by which a transform must shorten the tails
_BIN_COUNT = 10


class Covariate(NamedTuple):
    """A column, as a formula spells it."""

    name: str
    term: str  # the name, or a transform that shortens its tails
    columns: Floats  # (row, column): the term's values scaled to an sd of 1, or a factor's dummies
    is_smoothable: bool


def has_many_levels(column: pd.Series) -> bool:
    """Return whether a column is a factor that enters as a group-level term."""
    return is_factor(column) and column.nunique() > _MAX_FIXED_LEVELS


def build_covariates(frame: pd.DataFrame, y: Floats) -> list[Covariate]:
    """Return the columns that can be fixed terms, in decreasing order of association with `y`."""
    ranks = rankdata(y)
    columns = [c for _, c in frame.items() if c.nunique() > 1 and not has_many_levels(c)]
    columns.sort(key=lambda column: -_measure_association(column, ranks))
    return [_build_covariate(quote_name(str(column.name)), column) for column in columns]


def list_group_terms(frame: pd.DataFrame) -> list[str]:
    """Return an intercept for each factor of many levels, unless it identifies the rows."""
    names = [name for name in frame.columns if has_many_levels(frame[name])]
    return [f"(1 | {quote_name(name)})" for name in names if not frame[name].is_unique]


def assign_bins(column: pd.Series, count: int) -> np.ndarray:
    """Return the level (row,) of a factor, or else the index among `count` quantile bins."""
    bins = column.cat.codes if is_factor(column) else np.ceil(column.rank(pct=True) * count)
    return np.asarray(bins)


def _measure_association(column: pd.Series, ranks: Floats) -> float:
    """Return the share of the variance of `ranks` that bins of `column` explain, beyond chance."""
    groups = pd.Series(ranks).groupby(assign_bins(column, _BIN_COUNT))
    return groups.transform("mean").var() / ranks.var() - (groups.ngroups - 1) / len(ranks)


def _build_covariate(name: str, column: pd.Series) -> Covariate:
    if is_factor(column):
        return Covariate(name, name, pd.get_dummies(column, drop_first=True).to_numpy(float), False)
    term, values = name, column.to_numpy(float)
    if is_smoothable := column.nunique() >= _MIN_SMOOTH_VALUES:
        term, values = _shorten_tails(name, values)
    return Covariate(name, term, (values / values.std())[:, None], is_smoothable)


def _shorten_tails(name: str, values: Floats) -> tuple[str, Floats]:
    """Return the expression and the values of arcsinh((x − center)/scale), or of x itself.

    About 0 and with a small scale, it is the logarithm of an amount, but defined for any new x.
    About the median, it shortens both tails. The constants are rounded, since reports show them.
    """
    best, max_kurtosis = (name, values), kurtosis(values, fisher=False) / _MIN_KURTOSIS_RATIO
    logarithm = [(0.0, 0.05)] if values.min() >= 0 else []
    for center, level in [*logarithm, (float(np.median(values)), 0.5)]:
        distances = np.abs(values - center)
        scale = float(f"{np.quantile(distances[distances > 0], level):.2g}")
        center = round(center, 1 - int(np.floor(np.log10(scale))))
        transformed = np.arcsinh((values - center) / scale)
        if (value := kurtosis(transformed, fisher=False)) < max_kurtosis:
            shifted = f"({name} {'-' if center > 0 else '+'} {abs(center)})" if center else name
            best = f"np.arcsinh({shifted} / {scale})", transformed
            max_kurtosis = value / _MIN_KURTOSIS_RATIO
    return best
