"""The design of the mean at earlier time steps, which an autoregression in deviations needs."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.data.formulas.design_matrix import Design
from pymc_smoothmix.data.formulas.expressions import (
    Expression,
    LaggedExpression,
    format_placeholder,
)
from pymc_smoothmix.data.formulas.lag_transforms import LagTransform
from pymc_smoothmix.data.formulas.parsing import FormulaTerm


def build_lagged_operand(term: LaggedExpression) -> Expression:
    """Return the expression that reads the column of `term`."""
    return Expression(format_placeholder(0), (term.label,), (term,))


def shift_columns(terms: tuple[FormulaTerm, ...], lag: int) -> dict[str, LaggedExpression]:
    """Return the value `lag` steps earlier of each column that `terms` read, by its name."""
    shifted = {}
    for operand in (operand for term in terms for operand in term):
        lagged = {term.label: term for term in operand.lagged}
        for name in operand.columns:
            column = Expression(format_placeholder(0), (name,))
            term = lagged.get(name, LaggedExpression(column, LagTransform(0)))
            transform = replace(term.transform, lag=term.transform.lag + lag)
            shifted[name] = replace(term, transform=transform)
    return shifted


def shift_frame(terms: tuple[FormulaTerm, ...], frame: pd.DataFrame, lag: int) -> pd.DataFrame:
    """Return the columns that `terms` read, `lag` steps before each row of `frame`."""
    shifted = shift_columns(terms, lag)
    columns = {name: frame[x.label].astype(frame[name].dtype) for name, x in shifted.items()}
    return pd.DataFrame({name: column.array for name, column in columns.items()}, frame.index)


@dataclass(frozen=True, eq=False)
class LaggedDesign:
    """The columns of `design`, in the data's units, at each of the `order` previous steps."""

    design: Design
    order: int

    @classmethod
    def from_design(cls, design: Design, order: int) -> Self:
        return cls(design.remove_scaling(), order)

    @property
    def column_names(self) -> tuple[str, ...]:
        columns = "Intercept", *self.design.columns
        return tuple(f"lag {i}: {column}" for i in range(1, self.order + 1) for column in columns)

    def find_sources(self, column: str) -> list[tuple[int, str]]:
        """Return each (lag, covariate of `design`) whose value the frame's `column` holds."""
        return [
            (lag, name)
            for lag in range(1, self.order + 1)
            for name, term in shift_columns(self.design.formula_terms, lag).items()
            if term.label == column
        ]

    def build_matrix(self, frame: pd.DataFrame) -> Floats:
        """Return the matrix (row, lag × (1 + column))."""
        terms = self.design.formula_terms
        frames = (shift_frame(terms, frame, lag) for lag in range(1, self.order + 1))
        ones = np.ones((len(frame), 1))
        return np.hstack([x for f in frames for x in (ones, self.design.build_matrix(f))])
