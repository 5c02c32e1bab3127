"""The intercepts that the atoms of a Dirichlet process add to the mean and to log σ."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from pymc_smoothmix.model.priors.dirichlet_process import Atoms
from pymc_smoothmix.model.priors.distributions import Prior
from pymc_smoothmix.model.terms.base import Term


@dataclass(frozen=True, eq=False)
class AtomEffects(Term):
    """One intercept for each atom, drawn from the base measure."""

    atoms: Atoms

    @property
    def priors(self) -> list[Prior]:
        return list(self.atoms.priors)


@dataclass(frozen=True, eq=False)
class AtomMean(AtomEffects):
    def compute_coefficients(self, values: Mapping[str, Any], xp: ModuleType = np) -> Any:
        return values["atom_mean"] * np.eye(len(self.labels))[0]


@dataclass(frozen=True, eq=False)
class AtomLogSigma(AtomEffects):
    def compute_coefficients(self, values: Mapping[str, Any], xp: ModuleType = np) -> Any:
        return -0.5 * xp.log(values["atom_precision"])[..., None] * np.eye(len(self.labels))[0]
