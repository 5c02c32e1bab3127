"""The priors of the free variables of a group-level term."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.model.priors.distributions import Prior


@dataclass(frozen=True, eq=False)
class HalfStudentTPrior(Prior):
    """Independent standard deviations with a half-t prior of 3 degrees of freedom."""

    scale: float

    def __str__(self) -> str:
        return f"HalfStudentT(3, scale {self.scale:.3g})"


@dataclass(frozen=True, eq=False)
class PartialCorrelationPrior(Prior):
    """The canonical partial correlations (…, pair) of a uniformly distributed correlation matrix.

    The pairs (a, b), with a > b, are in row-major order. Each is an independent symmetric beta
    variable on (−1, 1) (Lewandowski, Kurowicka and Joe, 2009).
    """

    effect_count: int

    lower: ClassVar[float] = -1.0
    upper: ClassVar[float] = 1.0

    @property
    def beta_shapes(self) -> Floats:
        """(pair,)."""
        return (self.effect_count - np.tril_indices(self.effect_count, -1)[1]) / 2

    def __str__(self) -> str:
        return "LKJ(1), as partial correlations"


@dataclass(frozen=True, eq=False)
class StandardNormalPrior(Prior):
    """Independent standard normal variables."""

    def __str__(self) -> str:
        return "Normal(0, sd 1)"
