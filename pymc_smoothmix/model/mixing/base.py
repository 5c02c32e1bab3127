"""The interface of a mixing distribution.

A subclass supplies its free variables, its log weights in NumPy and its permutation of labels. Its
marginal likelihood and its draw of allocations are PyTensor graphs, registered in `distributions`.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, ClassVar

import numpy as np

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.data.model_data import ModelData
from pymc_smoothmix.data.observation_data import ObservationData
from pymc_smoothmix.data.time_series import SequenceIndex
from pymc_smoothmix.model.parameters import Parameters
from pymc_smoothmix.model.predictors import Predictor
from pymc_smoothmix.model.priors.distributions import DirichletPrior, Prior


@dataclass(frozen=True, eq=False)
class Mixing:
    """The distribution of the rows' allocations to components.

    Components are numbered state by state. The defaults describe one state and independent rows.
    """

    component_count: int  # over all states
    # By variable name: "transition", "initial" and "weight", where the model has them.
    probability_priors: dict[str, DirichletPrior] = field(default_factory=dict, kw_only=True)

    has_independent_rows: ClassVar[bool] = True
    is_sequential: ClassVar[bool] = False  # whether allocations depend on the order in time
    has_identified_components: ClassVar[bool] = True  # whether reports may show each component
    has_expensive_weights: ClassVar[bool] = False  # whether they require quadrature
    unit_name: ClassVar[str] = "row"  # the unit that has one allocation and is held out whole

    @property
    def base(self) -> Mixing:
        """The distribution of one unit's allocation: this one, except in a panel."""
        return self

    @property
    def state_count(self) -> int:
        return 1

    @property
    def components_per_state(self) -> int:
        return self.component_count // self.state_count

    @property
    def component_states(self) -> Ints:
        """The state of each component (component,)."""
        return np.arange(self.component_count) // self.components_per_state

    @property
    def component_labels(self) -> Sequence[Any]:
        return range(self.component_count)

    @property
    def predictors(self) -> tuple[Predictor, ...]:
        """Its own linear predictors."""
        return ()

    @property
    def weight_predictors(self) -> tuple[Predictor, ...]:
        """Those of `predictors` that are the input of `fill_log_weights`: a gate, or none."""
        return self.predictors

    @property
    def order(self) -> int:
        """The number of earlier states on which the density of y depends."""
        return 0

    @property
    def history_states(self) -> Ints:
        """The components (history, 1 + order) at a step and before it, in lexicographic order."""
        return np.array(list(np.ndindex((self.component_count,) * (1 + self.order))))

    def expand_histories(
        self,
        parameters: Parameters,
        designs: Sequence[Any],
        observations: ObservationData,
        multiply: Callable[[Any, Any], Any],
        xp: ModuleType = np,
    ) -> Any:
        """Return what each history adds to the first parameter's η, or None if `order` is 0.

        `multiply(coefficients, design)` computes a linear predictor in the caller's layout.
        """
        return None

    @property
    def priors(self) -> list[Prior]:
        """The priors of the free variables outside `predictors`, parents first."""
        priors = self.probability_priors.values()
        return [*(prior.persistence for prior in priors if prior.persistence), *priors]

    @property
    def probability_shapes(self) -> dict[str, tuple[int, int]]:
        """The shape of each matrix of probabilities in `Parameters`, by field name."""
        if self.components_per_state == 1 or self.predictors:
            return {}
        return {"weight": (self.state_count, self.components_per_state)}

    def build_sequence_index(self, data: ModelData) -> SequenceIndex | None:
        """Return the time step of each row in `data`, or None if the order is irrelevant."""
        return None

    def compute_evaluation_order(self, gate_matrix: Floats) -> Ints | None:
        """Return each row's rank in the cheapest order of evaluation, or None if any will do."""
        return None

    def compute_probabilities(
        self, values: Mapping[str, Any], xp: ModuleType = np
    ) -> tuple[Any, Any, Any]:
        """Return `transition`, `weight` and `initial` of `Parameters` from the free variables."""
        return values.get("transition"), values.get("weight"), values.get("initial")

    def fill_log_weights(self, log_weights: Floats, parameters: Parameters) -> None:
        """Write each component's log weight within its state, up to an additive constant.

        On entry `log_weights` (component, row, draw) holds the gate's linear predictor, or zeros.
        """
        if parameters.weight is not None:
            # A caller may pass a subset of the components, so the count is that of `log_weights`.
            weights = parameters.weight.reshape(-1, len(log_weights))
            with np.errstate(divide="ignore"):
                log_weights[...] = np.log(weights).T[:, None]

    def permute_labels(self, parameters: Parameters, labels: Ints) -> Parameters:
        """Return the draws with component k of draw d taken from component `labels[d, k]`."""
        draw_index, weight = np.arange(len(labels))[:, None], parameters.weight
        if weight is not None:
            weight = weight.reshape(labels.shape)[draw_index, labels].reshape(weight.shape)
        coefficients = [values[draw_index, labels] for values in parameters.coefficients]
        groups = {
            key: values._replace(loadings=values.loadings[draw_index, labels])
            if values.loadings.shape[1] > 1
            else values
            for key, values in parameters.groups.items()
        }
        return parameters._replace(coefficients=coefficients, weight=weight, groups=groups)
