"""Mixture weights that depend on covariates through a gate."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.kernels.likelihood.probit import (
    build_probit_quadrature,
    compute_probit_log_weights,
)
from pymc_smoothmix.model.mixing.base import Mixing
from pymc_smoothmix.model.parameters import Parameters
from pymc_smoothmix.model.predictors import Predictor


@dataclass(frozen=True, eq=False)
class Gate(Mixing):
    """A row is allocated to the component of largest utility, η_k plus independent noise."""

    predictor: Predictor

    link_name: ClassVar[str]

    @property
    def predictors(self) -> tuple[Predictor, ...]:
        return (self.predictor,)


@dataclass(frozen=True, eq=False)
class LogitGate(Gate):
    """The noise is Gumbel, so η is already the log weight up to a constant."""

    link_name = "logit"


@dataclass(frozen=True, eq=False)
class ProbitGate(Gate):
    """The noise is standard normal, so each weight is an integral, computed by quadrature."""

    link_name = "probit"
    has_expensive_weights = True

    def compute_evaluation_order(self, gate_matrix: Floats) -> Ints:
        """Make rows with equal covariates adjacent, so that they share one quadrature."""
        return np.lexsort(gate_matrix.T).argsort()

    def fill_log_weights(self, log_weights: Floats, parameters: Parameters) -> None:
        """Convert mean utilities to log weights, once for each run of equal rows."""
        starts_run = np.ones(log_weights.shape[1], dtype=bool)
        starts_run[1:] = (log_weights[:, 1:] != log_weights[:, :-1]).any(axis=(0, 2))
        utilities = log_weights.compress(starts_run, axis=1)
        quadrature = build_probit_quadrature(len(log_weights))
        run_log_weights = compute_probit_log_weights(
            quadrature, utilities.reshape(len(log_weights), -1), False
        )[0].reshape(utilities.shape)
        run_log_weights.take(starts_run.cumsum() - 1, axis=1, out=log_weights, mode="clip")
