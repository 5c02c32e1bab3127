"""A Metropolis–Hastings move in which two components of different families exchange their rows.

They swap the coefficients of the gate and of every parameter that both families have. The map is
linear and its own inverse, so the acceptance ratio is that of the posterior densities. Labels do
not permute across families, so without this move the two assignments would be separate modes.
"""

import numpy as np

from pymc_smoothmix.kernels.jit.native import Pointer, native
from pymc_smoothmix.kernels.joint.modes import (
    Permutations,
    multiply_by_relabelling,
    relabel_indicators,
)
from pymc_smoothmix.kernels.joint.target import (
    JointState,
    JointTarget,
    evaluate_joint,
    load_point,
    store_point,
)
from pymc_smoothmix.kernels.selection.masks import build_mask
from pymc_smoothmix.kernels.selection.subsets import find_included_coefficients
from pymc_smoothmix.kernels.selection.transitions import accept_or_reject


@native
def swap_families(
    pointer: Pointer[tuple[np.random.Generator, JointTarget, JointState, Permutations]], phase: int
) -> float:
    """Propose one of the swaps, which follow the identity, and return the acceptance rate."""
    rng, target, state, swaps = pointer[0]
    slab, current = target.slab, load_point(target, state)
    index, size = 1 + int(rng.random() * (len(swaps.orders) - 1)), len(slab.mean)
    value, is_included = np.empty(size), build_mask(current.included, size)
    multiply_by_relabelling(swaps, index, current.value, value, 0)
    indicators = relabel_indicators(swaps, index, slab, is_included, len(state.included))
    proposed = evaluate_joint(target, find_included_coefficients(slab, indicators), value)
    point, probability = accept_or_reject(rng, current, proposed, 0.0)
    store_point(target, state, point)
    return probability
