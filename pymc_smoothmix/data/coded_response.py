"""A response column of text levels, coded as 0, 1, … in the order of its levels."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import pandas as pd
from formulaic.materializers.types import FactorValues

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.data.formulas.variables import Variable
from pymc_smoothmix.data.frames import to_categorical
from pymc_smoothmix.messages import format_values

type ResponseCoding = Literal["binary", "ordinal"] | None


@dataclass(frozen=True, eq=False)
class CodedResponse(Variable):
    """A numeric variable that maps `labels` to their indices. New rows may hold either form."""

    labels: pd.Index

    @classmethod
    def encode(
        cls, variable: Variable, frame: pd.DataFrame, coding: ResponseCoding
    ) -> Self | Variable:
        """Return the coded form of a text column of `frame`, and any other `variable` unchanged."""
        expression, levels = variable.expression, variable.levels
        if not (coding and expression.is_column) or levels is None:
            return variable
        if levels.inferred_type != "string":
            return variable
        if coding == "binary" and len(levels) != 2:
            raise ValueError(
                f"The response {expression.label} must have two levels, not {len(levels):,}: "
                f"{format_values(levels)}. Correct the column, or specify the level that counts "
                f"as a success, as in I({expression.text} == {levels[-1]!r})."
            )
        if coding == "ordinal" and not frame[expression.columns[0]].cat.ordered:
            raise ValueError(
                f"The levels of the response {expression.label} have no order: "
                f"{format_values(levels, 12)}. List them from lowest to highest, as in "
                "pd.Categorical(column, [...], ordered=True)."
            )
        return cls(expression, {}, levels=None, width=1, spans_intercept=False, labels=levels)

    def evaluate(self, frame: pd.DataFrame) -> FactorValues:
        return FactorValues(self._evaluate_numeric(frame))

    def decode(self, y: Floats) -> pd.Index:
        """Return the label of each code in `y`."""
        return self.labels[y.astype(np.int64)]

    def _evaluate_numeric(self, frame: pd.DataFrame) -> Floats:
        label_by_code = dict(enumerate(self.labels))
        column = frame[self.expression.columns[0]].astype(object)
        column = column.map(lambda value: label_by_code.get(value, value))
        return to_categorical(column, self.labels).cat.codes.to_numpy().astype(np.float64)
