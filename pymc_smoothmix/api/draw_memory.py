"""The check, before sampling, that the draws will fit in memory."""

import math

from pymc_smoothmix.memory import check_memory
from pymc_smoothmix.model.spec import ModelSpec

_COPY_COUNT = 6  # of each component's coefficients in a Fit
_EFFECT_COPY_COUNT = 4  # of the effects of a group-level term


def check_draw_memory(spec: ModelSpec, draw_count: int) -> None:
    """Raise an error if a Fit with `draw_count` draws in all would exceed the available memory."""
    size = _COPY_COUNT * spec.component_count * sum(len(p.labels) for p in spec.predictors)
    size += _EFFECT_COPY_COUNT * sum(math.prod(term.shape) for term in spec.group_terms)
    check_memory(size * draw_count, f"{draw_count:,} draws", "Lower `draws` or `chains`.")
