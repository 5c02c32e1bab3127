"""Validation of the response against the family and the number of components."""

import numpy as np
import pandas as pd

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.data.model_data import ModelData
from pymc_smoothmix.families.spec import FamilySpec
from pymc_smoothmix.messages import format_rows
from pymc_smoothmix.model.config import ModelConfig
from pymc_smoothmix.model.degeneracy import has_density


def validate_response(family: FamilySpec, data: ModelData, y: Floats, frame: pd.DataFrame) -> None:
    """Raise if `y` is outside the support, or inconsistent with the trials or bounds in `frame`."""
    validate_support(family, data.response, y, frame.index)
    matrices = data.observation_spec.build_matrices(frame)
    data.observation_spec.validate_response(y, matrices, frame.index)
    data.observation_spec.validate_exact_intervals(y, frame)


def validate_support(family: FamilySpec, response: str, y: Floats, index: pd.Index) -> None:
    """Raise if `y`, the values of the column named `response`, is outside the family's support."""
    is_invalid = ~family.support.contains(y)
    if is_invalid.any():
        raise ValueError(
            f"The {family.name} family takes {family.support.description}, but {response!r} has "
            f"{is_invalid.sum()} other value(s), such as {y[is_invalid][0]:g}, in "
            f"{format_rows(index, is_invalid)}. Correct them, or choose another family."
        )


def validate_response_variation(config: ModelConfig, data: ModelData) -> None:
    """Raise if the response has too few rows or distinct values for the components."""
    family, component_count = config.family, config.component_count
    if len(np.unique(data.y)) == 1:
        raise ValueError(
            f"{data.response!r} is {data.y[0]:g} in every row, so it has no distribution to fit."
        )
    is_continuous = has_density(family, data.y, data.get_observation_data())
    values, value_indices = np.unique(data.y[is_continuous], return_inverse=True)
    has_intervals = data.observation_spec.has_intervals
    if not (family.support.is_discrete or has_intervals) and len(values) < 2:
        raise ValueError(
            f"Apart from its zeros or censored values, {data.response!r} has {len(values)} "
            "distinct value(s), so it has no distribution to fit."
        )
    row_count = data.observation_count
    if component_count > row_count:
        argument = "components" if config.state_count == 1 else "states"
        argument += " × components" if 1 < config.state_count < component_count else ""
        raise ValueError(
            f"`{argument}` must be from 1 to the {row_count:.0f} rows, not {component_count}."
        )
    counts = np.bincount(value_indices, data.frequency[is_continuous], minlength=1)
    if component_count > 1 and counts.max() > max(counts.sum() / 2, has_intervals):
        mode = values[counts.argmax()]
        raise ValueError(
            f"{data.response!r} is {mode:g} in {counts.max():.0f} of {row_count:.0f} rows, and a "
            f"{family.name} component would collapse onto that value. Model the probability of "
            f"{mode:g} separately, and fit the mixture to the other rows"
            + (", as `two_part` does." if mode == 0 else ".")
        )
