"""The minimum sd of a continuous component, estimated from heaping (ties due to rounding) in y.

The density of m equal values grows as 1/σ^m, so a component increases the likelihood without limit
by collapsing onto a heap, and then describes how y was recorded. Normal densities a distance w
apart sum to a nearly flat density once σ ≥ w/2, so a component with that sd gains little from heaps
of width w. The minimum is 3w/4, because on the log scale the lowest heap represents a wider
interval than its distance from the next.

Any tie also implies a recording unit, which is a lower bound on the width. Without that bound the
likelihood would be unbounded, and the posterior would be improper under priors with Cauchy tails.
"""

from dataclasses import replace

import numpy as np
from scipy import stats

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.data.formulas.design_matrix import Design
from pymc_smoothmix.data.model_data import ModelData
from pymc_smoothmix.families.dispersion import NO_KNOT, DispersionBound
from pymc_smoothmix.families.mixed import index_members
from pymc_smoothmix.model.config import ModelConfig
from pymc_smoothmix.model.degeneracy import MIN_TIE_COUNT, has_density

_SD_PER_WIDTH = 0.75
_FULL_WEIGHT_FRACTION = 0.1  # of the rows; the width of rarer heaps is scaled down in proportion
_MIN_POINT_MASS_COUNT = 10
_MIN_RELATIVE_UNIT = 1e-6  # of the interquartile range: a smaller sd is lost in rounding errors
_MAX_FRACTION_OF_RESIDUAL_SD = 0.85  # ties that the covariates explain are not heaps


def find_dispersion_bound(config: ModelConfig, data: ModelData) -> DispersionBound | None:
    """Return the bound on the dispersion, or None if y has no ties or nothing can collapse."""
    family, dispersion = config.family, config.family.dispersion
    if family.members:
        return _find_member_bounds(config, data)
    if dispersion is None:
        return None
    location, parameter = family.parameters[:2]
    resolution = config.prior_settings.get(parameter.name, {}).get("resolution")
    can_collapse = config.component_count > 1 or data.designs[parameter.name].columns
    if resolution is None and not (config.preset.is_adaptive and can_collapse):
        return None
    sd = find_minimum_sd(config, data, data.designs[location.name], resolution)
    if not sd:
        return None
    knot = NO_KNOT
    has_canonical_links = all(p.canonical in (None, p.link) for p in (location, parameter))
    if dispersion.is_proportional_to_mean and not has_canonical_links:
        return None
    if dispersion.is_logarithmic and has_canonical_links and resolution is None:
        is_continuous = has_density(family, data.y, data.get_observation_data())
        if width := estimate_heap_width(data.y[is_continuous], data.frequency[is_continuous]):
            knot = float(np.log(_SD_PER_WIDTH * width / sd))
    limit = parameter.link.forward(dispersion.factor * sd**dispersion.exponent)
    return DispersionBound(float(limit), knot)


def _find_member_bounds(config: ModelConfig, data: ModelData) -> DispersionBound | None:
    """Return the bound of each component's own family, with an infinite limit if it has none."""
    families = config.family.distinct_families
    bounds = [find_dispersion_bound(replace(config, family=family), data) for family in families]
    if not any(bounds):
        return None
    signs = (np.sign(family.dispersion.exponent if family.dispersion else 0) for family in families)
    pairs = [bound or (-sign * NO_KNOT, NO_KNOT) for bound, sign in zip(bounds, signs, strict=True)]
    return DispersionBound(*np.array(pairs)[index_members(config.family)].T)


def find_minimum_sd(
    config: ModelConfig,
    data: ModelData,
    design: Design,
    resolution: float | None,
    includes_point_masses: bool = False,
) -> float:
    """Return the minimum sd on the scale of the family's `Dispersion`, or 0 if y has no ties.

    `design` belongs to the location parameter. `resolution` overrides the estimated heap width.
    """
    if resolution is not None:
        return _SD_PER_WIDTH * resolution
    assert config.family.dispersion
    is_continuous = has_density(config.family, data.y, data.get_observation_data())
    y = config.family.dispersion.transform(data.y[is_continuous])
    weight = data.frequency[is_continuous]
    if not (width := estimate_heap_width(y, weight, includes_point_masses)):
        return 0.0
    x = np.ones((len(y), 1))
    if weight.sum() > 2 * (len(design.columns) + 1):
        x = np.hstack([x, design.build_matrix(data.frame[is_continuous])])
    root_weight = np.sqrt(weight / weight.sum())
    residual = root_weight * (y - x @ np.linalg.lstsq(root_weight[:, None] * x, root_weight * y)[0])
    return float(
        min(_SD_PER_WIDTH * width, _MAX_FRACTION_OF_RESIDUAL_SD * np.linalg.norm(residual))
    )


def estimate_heap_width(y: Floats, weight: Floats, includes_point_masses: bool = False) -> float:
    """Return the width of the coarsest rounding that affects many of the values y (row,).

    A heap's radius is the distance within which there are as many other rows. Rounding makes
    several heaps, so its width is also at most the distance to the nearest heap of comparable size,
    and twice that heap's radius. If `includes_point_masses`, a large heap needs no such neighbour.
    If y has any tie, the result is at least the smallest difference between its values.
    """
    values, value_indices = np.unique(y, return_inverse=True)
    counts = np.bincount(value_indices, weight)
    if len(values) < 2 or counts.max() < 2:
        return 0.0
    unit = float(max(np.diff(values).min(), _MIN_RELATIVE_UNIT * stats.iqr(values)))
    if not len(heaps := np.flatnonzero(counts >= MIN_TIE_COUNT)):
        return unit
    neighbors = _find_comparable_neighbors(values, counts)[heaps]
    radius, neighbor_radius = (_compute_radii(values, counts, i) for i in (heaps, neighbors))
    distance = np.abs(values[neighbors] - values[heaps])
    width = np.minimum.reduce([radius, distance, 2 * neighbor_radius])
    if includes_point_masses:
        width = np.where(counts[heaps] >= _MIN_POINT_MASS_COUNT, radius, width)
    order = np.argsort(-width)
    fraction = counts[heaps][order].cumsum() / counts.sum()
    weighted_width = width[order] * np.minimum(fraction / _FULL_WEIGHT_FRACTION, 1)
    return float(weighted_width.max(initial=unit))


def _compute_radii(values: Floats, counts: Floats, indices: Ints) -> Floats:
    """Return the radius of each heap in `indices`, by bisection; `values` are sorted."""
    cumulative, centers = np.append(0, counts.cumsum()), values[indices]
    lower, upper = np.zeros(len(indices)), np.maximum(values[-1] - centers, centers - values[0])
    for _ in range(60):
        radius = (lower + upper) / 2
        count_in_radius = cumulative[values.searchsorted(centers + radius, "right")]
        count_in_radius -= cumulative[values.searchsorted(centers - radius, "left")]
        is_enough = count_in_radius >= 2 * counts[indices]
        lower, upper = np.where(is_enough, lower, radius), np.where(is_enough, radius, upper)
    return upper


def _find_comparable_neighbors(values: Floats, counts: Floats) -> Ints:
    """Return, for each value, the index of the nearest other one with about ¼ of its count or more.

    A value that has no such neighbour gets its own index.
    """
    neighbors = np.arange(len(values))
    # Thresholds are powers of 2, so that a few passes serve all values.
    thresholds = 2 ** np.floor(np.log2(counts / 4))
    for threshold in np.unique(thresholds):
        candidates = np.flatnonzero(counts >= threshold)
        spacings = np.diff(values[candidates], prepend=-np.inf, append=np.inf)
        nearest = np.arange(len(candidates)) + np.where(spacings[:-1] < spacings[1:], -1, 1)
        is_at_threshold = thresholds[candidates] == threshold
        nearest = nearest.clip(0, len(candidates) - 1)
        neighbors[candidates[is_at_threshold]] = candidates[nearest[is_at_threshold]]
    return neighbors
