"""The values of the covariates at which a plot evaluates a fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pymc_smoothmix.data.frames import is_factor, is_numeric
from pymc_smoothmix.data.model_data import ModelData
from pymc_smoothmix.plotting.axes import escape_mathtext
from pymc_smoothmix.plotting.colors import get_value_colors
from pymc_smoothmix.posterior.typical_values import get_typical_value
from pymc_smoothmix.prediction.thinning import select_evenly_spaced
from pymc_smoothmix.validation import validate_names

COARSE_GRID_SIZE = 25  # for a second covariate, or a costly quantity
GRID_SIZE = 50
_MAX_LEVEL_COUNT = 10


@dataclass(frozen=True)
class Grid:
    """Some `values` of the training `column`. If `is_categorical`, no line joins them."""

    column: pd.Series
    values: pd.Index
    is_categorical: bool
    is_ordered: bool = True
    omitted_count: int = 0  # of the column's levels

    @property
    def name(self) -> str:
        return str(self.column.name)

    @property
    def positions(self) -> Any:
        """The coordinates (value,) on an axis."""
        return np.arange(len(self.values)) if self.is_categorical else self.values.to_numpy()

    @property
    def colors(self) -> list[Any]:
        """A colour for each value."""
        return get_value_colors(len(self.values), self.is_ordered and len(self.values) > 2)

    @property
    def legend_title(self) -> str:
        count = len(self.values)
        suffix = f" ({count} of {count + self.omitted_count:,} levels)" * bool(self.omitted_count)
        return escape_mathtext(self.name + suffix)


def build_grid(data: ModelData, x: str, size: int = GRID_SIZE) -> Grid:
    """Return the levels of `x`, or a uniform grid plus quantiles that refine its dense regions."""
    column = _get_column(data, x)
    if _is_categorical(data, column):
        return Grid(column, _get_levels(column), is_categorical=True)
    return build_numeric_grid(data, x, size)


def build_numeric_grid(data: ModelData, x: str, size: int = GRID_SIZE) -> Grid:
    """Return the grid of a covariate that holds numbers or dates, or raise ValueError."""
    column = _get_column(data, x)
    if is_factor(column) or column.dtype == bool:
        raise ValueError(
            f"This plot requires a numeric covariate, but {x!r} is categorical. Use "
            f"`fit.plot.densities({x!r})` or `fit.plot.mean({x!r})`."
        )
    if is_numeric(column) and not _requires_observed_values(data, x):
        uniform = np.linspace(column.min(), column.max(), size)
        values = pd.Index(np.union1d(uniform, column.quantile(np.linspace(0, 1, size)[1:-1])))
    else:
        values = _get_levels(column)
        values = values[select_evenly_spaced(len(values), 2 * size)]
    return Grid(column, values, is_categorical=False)


def select_values(data: ModelData, x: str, values: Sequence[Any] | None) -> Grid:
    """Return `values`, or by default the first 10 levels of `x` or three of its quantiles."""
    column, omitted_count = _get_column(data, x), 0
    if values is not None:
        if (selected := pd.Index(values)).empty:
            raise ValueError(f"`values` must hold at least one value of {x!r}.")
    elif _is_categorical(data, column) or column.nunique() <= 5:
        levels = _get_levels(column)
        selected, omitted_count = levels[:_MAX_LEVEL_COUNT], len(levels[_MAX_LEVEL_COUNT:])
    else:
        selected = pd.Index(column.quantile([0.1, 0.5, 0.9], "lower")).unique()
    is_ordered = column.cat.ordered if is_factor(column) else not _is_categorical(data, column)
    return Grid(column, selected, True, bool(is_ordered), omitted_count)


def build_rows(
    data: ModelData, grids: Sequence[Grid], at: Mapping[str, Any] | None
) -> pd.DataFrame:
    """Return the product of `grids`, in C order. Other covariates are typical or from `at`."""
    validate_names(at or {}, list(data.frame.columns), "column in `at`")
    names = [grid.name for grid in grids]
    if len(set(names)) < len(names):
        raise ValueError(f"`x` and `z` must be different covariates, but both are {names[0]!r}.")
    product = pd.MultiIndex.from_product([grid.values for grid in grids], names=names)
    typical = {name: get_typical_value(data.frame[name]) for name in data.covariates}
    varying = {name: product.get_level_values(name) for name in names}
    return pd.DataFrame({**typical, **(at or {}), **varying})


def _get_column(data: ModelData, x: str) -> pd.Series:
    validate_names([x], dict.fromkeys([*data.covariates, *_get_factors(data)]), "covariate")
    return data.frame[x]


def _get_factors(data: ModelData) -> list[str]:
    """Return the columns that group-level terms are grouped by."""
    designs = data.observation_spec.group_designs.values()
    return [name for design in designs for name in design.formula.factors]


def _get_levels(column: pd.Series) -> pd.Index:
    return pd.Index(column.drop_duplicates().sort_values())


def _requires_observed_values(data: ModelData, x: str) -> bool:
    """Return whether a value between those of `x` may be invalid: it has levels, or is trials."""
    trials = data.observation_spec.sources.get("trials")
    return x in getattr(trials, "columns", ()) or any(
        design.get_covariates().get(x) for design in data.designs.values()
    )


def _is_categorical(data: ModelData, column: pd.Series) -> bool:
    name, count = str(column.name), column.nunique()
    return (
        is_factor(column)
        or count <= 2
        or name not in data.covariates
        or (count <= 2 * _MAX_LEVEL_COUNT and _requires_observed_values(data, name))
    )
