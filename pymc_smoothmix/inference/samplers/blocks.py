"""The blocks that a sweep updates in turn."""

import numpy as np

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.inference.samplers.layout import FORCED, PriorLayout
from pymc_smoothmix.kernels.likelihood.mixture import ABSENT
from pymc_smoothmix.kernels.selection.blocks import Block
from pymc_smoothmix.model.config import GATE


def list_blocks(layout: PriorLayout) -> dict[str, Block]:
    """Return the blocks by name, in the order of a sweep."""
    blocks = [
        item
        for predictor in range(len(layout.terms))
        for item in _split_predictor(layout, predictor).items()
    ]
    # A component's blocks are adjacent, so that its density is computed once after them.
    return dict(sorted(blocks, key=lambda item: (item[1].stop_component, -item[1].first_component)))


def _split_predictor(layout: PriorLayout, predictor: int) -> dict[str, Block]:
    """Return a block for each set with an intercept, and one of all sets if they overlap."""
    name, sets = layout.terms[predictor].name, layout.terms[predictor].coefficient_sets
    component_count, set_count = sets.sharing_matrix.shape
    all_sets = Block(
        predictor, 0, set_count, 0, component_count, *layout.indicator_ranges[predictor]
    )
    if set_count == 1:
        return {name: all_sets}
    labels = sets.labels[sets.intercept_sets]
    blocks = {name: all_sets} if name == GATE or set_count > len(labels) else {}
    for index, label in enumerate(labels):
        indicators = layout.prior.indicator_index[predictor, index]
        indicators = indicators[indicators > FORCED]
        has_indicators = len(indicators) and not sets.shares_indicators
        indicator_range = (indicators.min(), indicators.max() + 1) if has_indicators else (0, 0)
        components = (0, component_count) if name == GATE else (int(label), int(label) + 1)
        block = Block(predictor, index, index + 1, *components, *indicator_range)
        blocks[f"{name}_{label.replace(' ', '_')}"] = block
    return blocks


def count_block_coefficients(layout: PriorLayout, blocks: dict[str, Block]) -> Floats:
    """Return the number of each block's coefficients under each indicator (block, indicator)."""
    sizes = np.zeros((len(blocks), len(layout.prior.log_odds)))
    for row, block in zip(sizes, blocks.values(), strict=True):
        indicators = layout.prior.indicator_index[block.predictor, block.first_set : block.stop_set]
        np.add.at(row, indicators[indicators != ABSENT], 1)
    return sizes
