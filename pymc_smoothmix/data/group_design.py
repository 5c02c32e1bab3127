"""A group-level term fitted to the training rows: its levels, and the basis of its effects."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.data.formulas.design_matrix import Design
from pymc_smoothmix.data.formulas.parsing import GroupFormula
from pymc_smoothmix.data.group_labels import encode_labels, read_labels
from pymc_smoothmix.messages import format_values

MAX_GROUP_LEVEL_COUNT = 1_000_000
MAX_EFFECT_COUNT = 20  # for each level


@dataclass(frozen=True, eq=False)
class GroupDesign:
    """The term z′u_l, for a row of level l. It is stored as a *level matrix* (row, 1 + effect).

    The first column of that matrix is the index of the level, and the others are the basis z.

    Attributes
    ----------
    levels
        The labels of the training levels. A larger index stands for a new level.
    slopes
        The columns of z other than the intercept. They are centred only if correlated intercepts
        can absorb the shift, since centring would otherwise change the model.
    """

    formula: GroupFormula
    levels: pd.Index
    slopes: Design

    @classmethod
    def fit(
        cls, formula: GroupFormula, frame: pd.DataFrame, weight: Floats, slopes: Design | None
    ) -> Self:
        """Fit `formula` to a normalised `frame`, with the `slopes` of a superset if given."""
        levels = read_labels(frame, formula.factors).unique()
        levels = levels[levels.map(_build_sort_key).argsort()]
        if slopes is None:
            slopes = Design.fit(formula.terms, frame, weight)
            if not (formula.has_intercept and formula.is_correlated):
                scale = np.hypot(slopes.center, slopes.scale)
                slopes = replace(slopes, center=0 * scale, scale=scale)
        design = cls(formula, levels, slopes)
        design._validate()
        return design

    @property
    def labels(self) -> tuple[str, ...]:
        """The names of one level's effects."""
        return ("Intercept",) * self.formula.has_intercept + self.slopes.columns

    @property
    def to_data_units(self) -> Floats:
        """The matrix (effect, effect) that converts effects on z to the data's units."""
        first, matrix = int(self.formula.has_intercept), np.eye(len(self.labels))
        matrix[first:, first:] /= self.slopes.scale
        matrix[:first, first:] = -self.slopes.center / self.slopes.scale
        return matrix

    def build_matrix(self, frame: pd.DataFrame) -> Floats:
        """Return the level matrix of training rows, or of rows from `ModelData.prepare_frame`."""
        intercept = np.ones((len(frame), int(self.formula.has_intercept)))
        indices = encode_labels(self.levels, frame)
        return np.column_stack([indices, intercept, self.slopes.build_matrix(frame)])

    def _validate(self) -> None:
        subject, factor = f"The term {self.formula.label}", self.formula.factor_label
        if len(self.levels) == 1:
            raise ValueError(
                f"{subject} has only one group, since {factor} is {format_values(self.levels)} in "
                "every row. Remove the term."
            )
        if len(self.levels) > MAX_GROUP_LEVEL_COUNT:
            raise ValueError(
                f"{subject} has {len(self.levels):,} levels, and the limit is "
                f"{MAX_GROUP_LEVEL_COUNT:,}. Merge levels, or fit a subset of them."
            )
        if len(self.labels) > MAX_EFFECT_COUNT:
            raise ValueError(
                f"{subject} has {len(self.labels):,} effects for each level, and the limit is "
                f"{MAX_EFFECT_COUNT}. For a factor f, write (1 | {factor}:f) instead."
            )
        if self.slopes.find_smooth_terms().any():
            raise ValueError(f"{subject} cannot contain a smooth. Write s(x, by={factor}) instead.")
        has_factor = any(variable.spans_intercept for variable in self.slopes.variables.values())
        if has_factor and not self.formula.has_intercept:
            raise ValueError(f'{subject} has a factor, so it needs an intercept. Remove "0 +".')


def _build_sort_key(label: object) -> object:
    """Order numbers by value and all other labels, which may be of mixed types, as text."""
    if isinstance(label, tuple):
        return tuple(map(_build_sort_key, label))
    return label if isinstance(label, int | float | np.number) else str(label)
