"""A summary of a point that does not depend on the component labels."""

from typing import NamedTuple

import numpy as np

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.inference.samplers.sampler import Sampler, TrainingRows
from pymc_smoothmix.inference.samplers.state import Values
from pymc_smoothmix.model.degeneracy import find_collapsed_value
from pymc_smoothmix.model.spec import ModelSpec


class RowFit(NamedTuple):
    """How a point fits each row, ignoring any dependence between the rows."""

    log_density: Floats  # (row,)
    responsibility: Floats  # (component, row)
    is_collapsed: bool  # whether a component is a spike on tied values

    def compute_distance(self, other: RowFit) -> float:
        """Return roughly the squared distance between two points, in posterior sds."""
        return float(np.sum((self.log_density - other.log_density) ** 2))


def compute_row_fit(sampler: Sampler) -> RowFit:
    """Return the fit of the chain's current state."""
    return evaluate_row_fit(sampler.spec, sampler.state.copy_values(), sampler.rows)


def evaluate_row_fit(spec: ModelSpec, point: Values, rows: TrainingRows) -> RowFit:
    """Return the fit of `point` to `rows`."""
    (y, matrices, _), values = rows, {name: value[None] for name, value in point.items()}
    eta = spec.compute_linear_predictors(spec.compute_parameters(values), matrices)[..., 0]
    log_density, responsibility = spec.evaluator.compute_mixture_log_density(y, eta)
    responsibility = responsibility.reshape(spec.component_count, -1, len(y)).sum(axis=1)
    observations = spec.observation_spec.split_matrices(matrices)[1]
    collapsed_value = find_collapsed_value(spec.family, y, observations, responsibility)
    return RowFit(log_density, responsibility, collapsed_value is not None)
