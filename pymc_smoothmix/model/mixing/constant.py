"""Mixture weights that are the same in every row."""

from dataclasses import dataclass

from pymc_smoothmix.model.mixing.base import Mixing


@dataclass(frozen=True, eq=False)
class ConstantMixing(Mixing):
    """Weights with a Dirichlet prior. With one component there is no free variable."""
