"""The contribution of a group-level term to a linear predictor, under many posterior draws."""

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.kernels.jit.decorators import jit_cached
from pymc_smoothmix.kernels.linalg.tiles import add_product


@jit_cached
def add_level_effects(
    loadings: Floats, standardized: Floats, level_matrix: Floats, out: Floats
) -> None:
    """Add z′·loadings·standardized to `out` (component, row, draw).

    `loadings` is (component, effect, set × effect, draw), and `standardized` is (set × effect,
    level, draw). A row whose level is beyond the last one takes the last.
    """
    component_count, effect_count, size, draw_count = loadings.shape
    for k in range(component_count):
        for effect in range(effect_count):
            for index in range(size):
                factors = loadings[k, effect, index]
                for row in range(len(level_matrix) if factors.any() else 0):
                    level = min(int(level_matrix[row, 0]), standardized.shape[1] - 1)
                    z = level_matrix[row, 1 + effect]
                    add_product(z, factors, standardized[index, level], out[k, row], draw_count)
