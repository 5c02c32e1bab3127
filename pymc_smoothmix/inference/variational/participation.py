"""Variational updates for the participation part: a logistic regression for whether y > 0."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.inference.variational.lasso import VariationalLasso
from pymc_smoothmix.kernels.variational import compute_logistic_statistics


@dataclass(frozen=True, eq=False)
class ParticipationPart:
    """A logistic regression, with a Pólya–Gamma factor for each row."""

    lasso: VariationalLasso
    x: Floats  # (1 + column, row)
    is_positive: Floats  # (row,), 0 or 1

    def initialize_state(self) -> Floats:
        return self.lasso.pack_state(self.lasso.initialize_factors(np.zeros(len(self.x)), 0.1))

    def compute_data_precision(self, state: Floats) -> Floats:
        """Return the rows' contribution to the precision matrix of q(θ)."""
        q = self.lasso.unpack_state(state)
        return compute_logistic_statistics(self.x, self.is_positive, q.mean, q.covariance_root)[1]

    def update_state(self, state: Floats, perturbation: Any = 0.0) -> tuple[float, Floats]:
        """Return the ELBO at `state` and the next state, with `perturbation`·θ added to log p."""
        q = self.lasso.unpack_state(state)
        data_elbo, gram, rhs = compute_logistic_statistics(
            self.x, self.is_positive, q.mean, q.covariance_root
        )
        elbo = data_elbo + self.lasso.compute_elbo(q)
        return elbo, self.lasso.pack_state(self.lasso.update_factors(q, gram, rhs + perturbation))
