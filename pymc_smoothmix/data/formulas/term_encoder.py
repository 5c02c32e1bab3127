"""Encode fitted variables as contrasts and interactions, using formulaic."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, product
from typing import Any, Self

import formulaic
import numpy as np
import pandas as pd
from formulaic.materializers.types import FactorValues
from formulaic.parser import types as parser_types

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.data.formulas.expressions import Expression
from pymc_smoothmix.data.formulas.parsing import FormulaTerm, format_term
from pymc_smoothmix.data.formulas.variables import Variable
from pymc_smoothmix.messages import format_values

MAX_LEVEL_COUNT = 2_000
MAX_COLUMN_COUNT = 5_000

# With at least this many rows, a factor with one level per row is rejected as an identifier.
_MIN_IDENTIFIER_ROW_COUNT = 20
# Encoding the rows in tiles of this many elements bounds the memory of formulaic's copies.
_MAX_TILE_SIZE = 2**22


@dataclass(frozen=True, eq=False)
class TermEncoder:
    """The encoder of a right-hand side's columns, in the data's units.

    Attributes
    ----------
    terms
        The parsed terms, without the intercept.
    variables
        The fitted form of each expression in `terms`.
    column_count
        The number of encoded columns, including the intercept.
    """

    terms: tuple[FormulaTerm, ...]
    variables: Mapping[Expression, Variable]
    column_count: int

    @classmethod
    def fit(cls, terms: Sequence[FormulaTerm], frame: pd.DataFrame, weight: Floats | None) -> Self:
        """Fit each expression to `frame`, and check the limits on levels and columns."""
        expressions = dict.fromkeys(chain.from_iterable(terms))
        validate_unique_names([expression.label for expression in expressions])
        variables = {
            expression: Variable.fit(expression, frame, weight) for expression in expressions
        }
        for variable in variables.values():
            _validate_level_count(variable, len(frame) if weight is None else weight.sum())
        counts = _count_columns(terms, variables)
        if (column_count := 1 + sum(counts)) > MAX_COLUMN_COUNT:
            raise ValueError(
                f"The formula needs {column_count:,} columns with its intercept, and the limit is "
                f"{MAX_COLUMN_COUNT:,}. Its largest term is "
                f"{format_term(terms[counts.index(max(counts))])}, with {max(counts):,}. "
                "Remove terms or merge levels."
            )
        return cls(tuple(terms), variables, column_count)

    def get_column_names(self, frame: pd.DataFrame) -> list[list[str]]:
        """Return the names of each term's columns."""
        structure = self._encode(frame.iloc[:1]).model_spec.structure
        return [term.columns for term in structure[1:]]

    def iterate_tiles(self, frame: pd.DataFrame) -> Iterator[Floats]:
        """Yield the matrix without its intercept, in tiles (row, column) of consecutive rows."""
        row_count = _MAX_TILE_SIZE // self.column_count
        for start in range(0, len(frame), row_count):
            yield np.asarray(self._encode(frame.iloc[start : start + row_count]), np.float64)[:, 1:]

    def encode_with_values(
        self, frame: pd.DataFrame, expression: Expression, values: Floats
    ) -> Floats:
        """Return the matrix with `values` (row, output column) substituted for `expression`."""
        template = self.variables[expression].evaluate(frame.iloc[:1])
        variables: Any = {**self.variables, expression: _FixedVariable(template, values)}
        tiles = replace(self, variables=variables).iterate_tiles(frame.reset_index(drop=True))
        return np.vstack(list(tiles))

    def _encode(self, frame: pd.DataFrame) -> formulaic.ModelMatrix:
        intercept = parser_types.Term([parser_types.Factor("1", eval_method="literal")])
        terms = [
            parser_types.Term(parser_types.Factor(expression.label) for expression in term)
            for term in self.terms
        ]
        return formulaic.SimpleFormula([intercept, *terms]).get_model_matrix(
            pd.DataFrame(index=range(len(frame))),
            context={
                expression.label: variable.evaluate(frame)
                for expression, variable in self.variables.items()
            },
            output="numpy",
            na_action="ignore",
        )


@dataclass(frozen=True)
class _FixedVariable:
    """A substitute for a `Variable`, with `values` (row, column) looked up by the row's index."""

    template: Any  # The replaced variable's `FactorValues`, for its column names and metadata.
    values: Floats

    def evaluate(self, frame: pd.DataFrame) -> FactorValues:
        columns: Any = self.values[frame.index].T
        is_dict = isinstance(self.template, dict)
        columns = dict(zip(self.template, columns, strict=True)) if is_dict else columns[0]
        return FactorValues(columns, metadata=self.template.__formulaic_metadata__)


def validate_unique_names(names: Sequence[str]) -> None:
    """Raise if two expressions, or two encoded columns, have the same name."""
    if duplicates := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(
            f"Two parts of the formula would both be named {format_values(duplicates)}. "
            "Rename the data's column of that name."
        )


def _validate_level_count(variable: Variable, observation_count: float) -> None:
    if (levels := variable.levels) is None:
        return
    subject = f"The factor {variable.expression.label}"
    if len(levels) == 1:
        raise ValueError(f"{subject} has only one level, {format_values(levels)}. Remove the term.")
    if len(levels) > MAX_LEVEL_COUNT:
        raise ValueError(
            f"{subject} has {len(levels):,} levels, and the limit is {MAX_LEVEL_COUNT:,}. "
            "Merge levels or, if it is an identifier, remove the term."
        )
    if len(levels) == observation_count >= _MIN_IDENTIFIER_ROW_COUNT:
        raise ValueError(
            f"{subject} has {len(levels):,} levels ({format_values(levels)}), one for each row, "
            "so it looks like an identifier. Remove the term."
        )


def _count_columns(
    terms: Sequence[FormulaTerm], variables: Mapping[Expression, Variable]
) -> list[int]:
    """Count the columns of each term without encoding any.

    A variable that spans the intercept is the sum of the intercept and a reduced-rank coding with
    one column fewer. Expanding these sums splits a term into subterms, and the term keeps the
    subterms that no earlier term contains.
    """
    seen_subterms: set[frozenset[Variable]] = {frozenset()}
    counts = []
    for term in terms:
        choices = [
            [[variable], []] if variable.spans_intercept else [[variable]]
            for variable in map(variables.__getitem__, term)
        ]
        subterms = {frozenset(chain(*choice)) for choice in product(*choices)} - seen_subterms
        counts.append(
            sum(
                math.prod(variable.width - variable.spans_intercept for variable in subterm)
                for subterm in subterms
            )
        )
        seen_subterms |= subterms
    return counts
