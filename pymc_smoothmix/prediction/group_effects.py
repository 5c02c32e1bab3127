"""The effects of group-level terms in predictions, at known and at new levels."""

import numpy as np
from scipy.special import ndtri

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.model.parameters import GroupValues, Parameters


def append_new_level(parameters: Parameters) -> Parameters:
    """Give each term a last level that stands for any new one, with an effect for each draw.

    Averaging over the draws then integrates that effect out. The standardised effects are a fixed
    Latin hypercube sample, so a row's prediction is reproducible and independent of other rows.
    """
    rng, groups = np.random.default_rng(0), {}
    for key, (loadings, standardized) in parameters.groups.items():
        draw_count, size, level_count = standardized.shape
        quantiles = ndtri((np.arange(draw_count) + 0.5) / draw_count)
        extended = np.empty((size, level_count + 1, draw_count))  # see `add_group_effects`
        extended[:, :-1] = np.moveaxis(standardized, 0, -1)
        extended[:, -1] = rng.permuted(np.tile(quantiles, (size, 1)), axis=1)
        groups[key] = GroupValues(loadings, np.moveaxis(extended, -1, 0))
    return parameters._replace(groups=groups)


def take_group_draws(values: GroupValues, draws: Ints) -> GroupValues:
    """Index the leading axis by `draws`, and keep that axis contiguous in memory."""
    standardized = np.moveaxis(values.standardized, 0, -1).take(draws, axis=-1)
    return GroupValues(values.loadings[draws], np.moveaxis(standardized, -1, 0))


def draw_level_effects(
    values: GroupValues,
    levels: Floats | Ints,
    known_count: int,
    draws: Ints,
    rng: np.random.Generator,
) -> tuple[GroupValues, Ints]:
    """Return the `values` of the distinct `levels` (row,) at `draws`, and each row's index there.

    Each new level gets independent effects, as a joint draw of several rows requires.
    """
    distinct, indices = np.unique(levels.astype(np.int64), return_inverse=True)
    is_new = distinct >= known_count
    known = np.moveaxis(values.standardized, 0, -1)[:, distinct[~is_new, None], draws]
    new = rng.standard_normal((len(known), is_new.sum(), len(draws)))
    standardized = np.moveaxis(np.concatenate([known, new], axis=1), -1, 0)
    return GroupValues(values.loadings[draws], standardized), indices


def average_group_draws(values: GroupValues) -> GroupValues:
    """Return one draw that holds the mean effects of each component."""
    draw_count, component_count, effect_count, _ = values.loadings.shape
    effects = np.tensordot(values.loadings, values.standardized, ([0, 3], [0, 1])) / draw_count
    identity = np.eye(component_count * effect_count).reshape(1, component_count, effect_count, -1)
    return GroupValues(identity, effects.reshape(1, component_count * effect_count, -1))
