"""The interface of an additive term of a linear predictor."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.data.formulas.design_matrix import Design
from pymc_smoothmix.model.priors.distributions import INTERCEPT, Prior


@dataclass(frozen=True, eq=False)
class Term(ABC):
    """A basis, and a prior on each component's coefficients in that basis.

    One `Term` holds a block of coefficients with a joint prior. The fixed effects are one such
    block, which contains all the formula's terms (`design.terms`).
    """

    name: str  # of the predictor that contains it
    design: Design
    # The formula terms that have an inclusion indicator.
    selectable_terms: tuple[str, ...] = field(default=(), kw_only=True)

    @property
    def labels(self) -> tuple[str, ...]:
        """The names of the columns of the basis."""
        return (INTERCEPT, *self.design.columns)

    @property
    def priors(self) -> list[Prior]:
        """The `Prior`s of the free variables that this term depends on, parents first."""
        return []

    def build_basis(self, frame: pd.DataFrame) -> Floats:
        """Return the basis (row, 1 + column), coded and scaled as for the training rows."""
        return np.hstack([np.ones((len(frame), 1)), self.design.build_matrix(frame)])

    @abstractmethod
    def compute_coefficients(self, values: Mapping[str, Any], xp: ModuleType = np) -> Any:
        """Return the coefficients (…, component, 1 + column) on standardised covariates.

        `values` holds the free variables by name: arrays, or tensors if `xp` is `pytensor.tensor`.
        """


@dataclass(frozen=True, eq=False)
class SelectableEffects(Term):
    """Fixed effects in which inclusion indicators mask the columns of `selectable_terms`."""

    @cached_property
    def term_columns(self) -> Floats:
        """A 0/1 matrix (selectable term, column) that marks the columns of each term."""
        term_indices = [self.design.terms.index(term) for term in self.selectable_terms]
        return np.equal.outer(term_indices, self.design.term_indices).astype(float)

    @property
    @abstractmethod
    def heredity(self) -> Ints:
        """Indices (pair, 2) in `selectable_terms` of a term and of a term that it requires."""

    @cached_property
    def _heredity_matrix(self) -> Floats:
        """`heredity` as a 0/1 matrix (required term, term)."""
        matrix = np.zeros((len(self.selectable_terms),) * 2)
        matrix[self.heredity[:, 1], self.heredity[:, 0]] = 1
        return matrix

    def find_eligible(self, included: Any) -> Any:
        """Return whether all lower-order terms of each term are `included` (…, term)."""
        return (1 - included) @ self._heredity_matrix < 0.5

    def compute_column_mask(self, included: Any) -> Any:
        """Return 1 for each included column (…, column), from indicators (…, term).

        The indicators are independent a priori. The indicator of an ineligible term has no effect.
        """
        if len(self.heredity):
            included = included * self.find_eligible(included)
        return included @ self.term_columns + (1 - self.term_columns.sum(axis=0))
