"""The standardised design matrix of a right-hand side, for training rows and new rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, compress
from typing import Self

import numpy as np
import pandas as pd

from pymc_smoothmix.array_types import Bools, Floats, Ints
from pymc_smoothmix.data.formulas.expressions import Expression
from pymc_smoothmix.data.formulas.parsing import FormulaTerm, format_term
from pymc_smoothmix.data.formulas.term_encoder import TermEncoder, validate_unique_names
from pymc_smoothmix.data.formulas.variables import Variable
from pymc_smoothmix.memory import check_memory

# The model, the sampler and the posterior draws each hold copies of a design matrix.
_MATRIX_COPY_COUNT = 4


@dataclass(frozen=True, eq=False)
class Design:
    """A right-hand side fitted to the training rows. No attribute includes the intercept.

    Attributes
    ----------
    formula
        The expanded right-hand side, as in ``"~ a + b + a:b"``.
    columns
        The names of the matrix's columns, such as ``"g[T.b]"``.
    terms
        The names of the terms. A factor or a spline is one term with several columns.
    parent_terms
        For each term, the name that it had before `split_terms`.
    term_indices : (column,)
        The index in `terms` of each column's term.
    center, scale : (column,)
        Each column's mean and standard deviation over the training rows.
    basis : (column, column)
        If not None, the matrix is the standardised columns times `basis`; see `orthogonalize`.
    """

    formula: str
    columns: tuple[str, ...]
    terms: tuple[str, ...]
    parent_terms: tuple[str, ...]
    term_indices: Ints
    center: Floats
    scale: Floats
    _encoder: TermEncoder = field(repr=False)
    basis: Floats | None = None

    @classmethod
    def fit(
        cls, terms: Sequence[FormulaTerm], frame: pd.DataFrame, weight: Floats | None = None
    ) -> Self:
        """Fit levels, knots and scaling to a normalised `frame` without missing values."""
        encoder = TermEncoder.fit(terms, frame, weight)
        columns_by_term = encoder.get_column_names(frame)
        columns = tuple(chain.from_iterable(columns_by_term))
        validate_unique_names(columns)
        check_memory(
            _MATRIX_COPY_COUNT * len(frame) * len(columns),
            f"A design matrix of {len(frame):,} rows by {len(columns):,} columns",
            "Use fewer terms or rows.",
        )
        center, scale = _compute_column_moments(encoder.iterate_tiles(frame), weight)
        term_texts = (":".join(expression.text for expression in term) for term in terms)
        labels = tuple(map(format_term, terms))
        column_counts = np.array(list(map(len, columns_by_term)), int)
        design = cls(
            formula="~ " + (" + ".join(term_texts) or "1"),
            columns=columns,
            terms=labels,
            parent_terms=labels,
            term_indices=np.repeat(np.arange(len(terms)), column_counts),
            center=center,
            scale=scale,
            _encoder=encoder,
        )
        design._validate_scales()
        return design

    @property
    def term_starts(self) -> Ints:
        """The index of each term's first column (term,)."""
        return np.flatnonzero(np.diff(self.term_indices, prepend=-1))

    @property
    def formula_terms(self) -> tuple[FormulaTerm, ...]:
        """The parsed terms, which `split_terms` does not change."""
        return self._encoder.terms

    @property
    def variables(self) -> Mapping[Expression, Variable]:
        """The fitted form of each expression in the terms."""
        return self._encoder.variables

    def build_matrix(self, frame: pd.DataFrame) -> Floats:
        """Return the standardised matrix (row, column).

        `frame` holds training rows, or new rows from `ModelData.prepare_frame`.
        """
        matrix = np.empty((len(frame), len(self.columns)))
        start = 0
        for tile in self._encoder.iterate_tiles(frame):
            matrix[start : start + len(tile)] = self.transform(tile - self.center)
            start += len(tile)
        return matrix

    def encode_derivative(
        self, frame: pd.DataFrame, expression: Expression, derivative: Floats
    ) -> Floats:
        """Return the term of the product rule for `build_matrix(frame)` that `expression` adds.

        `derivative` (row, output column) is the derivative of `expression`. Each column of the
        matrix is affine in each expression, so the result (row, column) is the difference between
        the encodings at `derivative` and at zero.
        """
        at_derivative, at_zero = (
            self._encoder.encode_with_values(frame, expression, values)
            for values in (derivative, np.zeros_like(derivative))
        )
        return self.transform(at_derivative - at_zero)

    def remove_scaling(self) -> Self:
        """Return a copy whose matrix is in the data's units."""
        ones = np.ones(len(self.columns))
        return replace(self, center=0 * ones, scale=ones, basis=None)

    def transform(self, deviations: Floats) -> Floats:
        """Convert differences (row, column) in the data's units to the units of `build_matrix`."""
        standardized = deviations / self.scale
        return standardized if self.basis is None else standardized @ self.basis

    def to_data_units(self, slopes: Floats) -> Floats:
        """Convert slopes (…, column) of the standardised matrix to the data's units."""
        return (slopes if self.basis is None else slopes @ self.basis.T) / self.scale

    def from_data_units(self, slopes: Floats) -> Floats:
        """Invert `to_data_units`, for slopes (coefficient set, column)."""
        slopes = slopes * self.scale
        return slopes if self.basis is None else np.linalg.solve(self.basis, slopes.T).T

    def find_thin_plate_terms(self) -> Bools:
        """Return a mask (formula term,) of the terms that contain a thin-plate spline."""
        return np.array(
            [any(expression.is_thin_plate for expression in term) for term in self.formula_terms],
            bool,
        )

    def find_smooth_terms(self) -> Bools:
        """Return a mask (term,) of the terms that contain a penalised smooth."""
        labels = [format_term(t) for t in self.formula_terms if any(x.is_smooth for x in t)]
        return np.array([term in labels for term in self.parent_terms], bool)

    def get_smooth_columns(self) -> list[str]:
        return list(compress(self.columns, self.find_smooth_terms()[self.term_indices]))

    def split_terms(self, should_split: Bools) -> Self:
        """Return a copy with a separate term for each column of the selected terms (term,)."""
        term_indices = self.term_indices
        starts_term = should_split[term_indices] | (np.diff(term_indices, prepend=-1) > 0)
        first_columns = np.flatnonzero(starts_term)
        parents = term_indices[first_columns]
        return replace(
            self,
            terms=tuple(
                self.columns[column] if should_split[parent] else self.terms[parent]
                for column, parent in zip(first_columns, parents, strict=True)
            ),
            parent_terms=tuple(self.parent_terms[parent] for parent in parents),
            term_indices=starts_term.cumsum() - 1,
        )

    def get_term_keys(self) -> list[frozenset[Expression]]:
        """Return a key for each formula term that is equal for ``a:b`` and ``b:a``."""
        return list(map(frozenset, self.formula_terms))

    def is_discontinuous_in(self, column: str) -> bool:
        """Return whether any term may be discontinuous in the data's `column`."""
        return any(
            expression.is_discontinuous and column in expression.columns
            for expression in self.variables
        )

    def get_covariates(self) -> dict[str, bool]:
        """Map each data column that the terms use to whether a factor is derived from it."""
        is_in_factor: dict[str, bool] = {}
        for expression, variable in self.variables.items():
            for name in expression.columns:
                is_in_factor[name] = is_in_factor.get(name, False) or variable.levels is not None
        return dict(sorted(is_in_factor.items()))

    def _validate_scales(self) -> None:
        for column, term, scale in zip(self.columns, self.term_indices, self.scale, strict=True):
            label = self.terms[term]
            subject = f"The term {label}"
            if column != label:
                subject = f"The column {column} of the term {label}"
            if scale == 0:
                raise ValueError(
                    f"{subject} is constant, so its effect is confounded with the intercept. "
                    "Remove the term or, if some of its levels never occur together, merge levels."
                )
            if not np.isfinite(scale):
                raise ValueError(f"{subject} is too large: its variance overflows. Rescale it.")


@np.errstate(over="ignore", invalid="ignore")
def _compute_column_moments(
    tiles: Iterator[Floats], weight: Floats | None
) -> tuple[Floats, Floats]:
    """Return the weighted mean and standard deviation (column,) over all `tiles`.

    A standard deviation within the rounding error of the mean is returned as 0.
    """
    tile_totals, tile_means, tile_variances = [], [], []
    first_row, start = None, 0
    for tile in tiles:
        # Subtracting the first row makes a constant column sum to exactly zero.
        first_row = tile[0].copy() if first_row is None else first_row
        shifted = tile - first_row
        tile_weight = np.ones(len(tile)) if weight is None else weight[start : start + len(tile)]
        start += len(tile)
        tile_totals.append(total := tile_weight.sum())
        tile_means.append(tile_weight @ shifted / total)
        tile_variances.append(tile_weight @ (shifted - tile_means[-1]) ** 2 / total)
    fractions = np.array(tile_totals) / sum(tile_totals)
    shifted_mean = fractions @ tile_means
    sd = np.sqrt(fractions @ (tile_variances + (tile_means - shifted_mean) ** 2))
    mean = first_row + shifted_mean
    return mean, np.where(sd <= 4 * np.spacing(np.abs(mean)), 0.0, sd)
