"""Allocations that all rows of a group share: a latent-class model for panel data."""

from dataclasses import dataclass

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.model.mixing.base import Mixing
from pymc_smoothmix.model.parameters import Parameters
from pymc_smoothmix.model.predictors import Predictor


@dataclass(frozen=True, eq=False)
class PanelMixing(Mixing):
    """Each group draws one allocation from `group_mixing`, independently of the other groups."""

    group_mixing: Mixing

    has_independent_rows = False
    unit_name = "group"

    @property
    def base(self) -> Mixing:
        return self.group_mixing

    @property
    def predictors(self) -> tuple[Predictor, ...]:
        return self.group_mixing.predictors

    def compute_evaluation_order(self, gate_matrix: Floats) -> Ints | None:
        return self.group_mixing.compute_evaluation_order(gate_matrix)

    def fill_log_weights(self, log_weights: Floats, parameters: Parameters) -> None:
        self.group_mixing.fill_log_weights(log_weights, parameters)
