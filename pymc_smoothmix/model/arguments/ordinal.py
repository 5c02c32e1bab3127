"""The ordinal family, whose parameters depend on the levels of the response."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pymc_smoothmix.families.builtin.ordinal import MAX_LEVEL_COUNT, ORDINAL, format_ordinal_name
from pymc_smoothmix.messages import format_values
from pymc_smoothmix.model.config import ModelConfig
from pymc_smoothmix.model.spec import read_model_data


def build_config_for_response(
    build_config: Callable[..., ModelConfig], family: Any, data: Any
) -> ModelConfig:
    """Return `build_config(family=family)`, with "ordinal" completed by the levels in `data`."""
    if family != ORDINAL:
        return build_config(family=family)
    # The largest family accepts the parameter names of all others.
    largest = build_config(family=format_ordinal_name(0, MAX_LEVEL_COUNT - 1))
    model_data = read_model_data(largest, data)
    levels = np.unique(model_data.y)
    first = max(int(levels[0]), 0)
    if not (len(levels) > 1 and np.isin(levels, first + np.arange(MAX_LEVEL_COUNT)).all()):
        raise ValueError(
            f"The ordinal family takes from 2 to {MAX_LEVEL_COUNT} levels, as an ordered "
            f"categorical of text or consecutive non-negative integers, but "
            f"{model_data.response!r} has {len(levels):,}: {format_values(levels)}. "
            "Recode or merge them."
        )
    return build_config(family=format_ordinal_name(first, int(levels[-1])))
