"""Thin-plate splines in one or two covariates: the formula function `tps`."""

import warnings
from numbers import Integral
from typing import Any

import numpy as np
from formulaic.utils.stateful_transforms import stateful_transform
from scipy.cluster.vq import kmeans2
from scipy.special import xlogy

from pymc_smoothmix.array_types import Floats

MAX_KNOT_COUNT = 1000


@stateful_transform
def compute_thin_plate_basis(
    *covariates: Any, knots: Any = 10, _state: Any = None
) -> dict[str, Floats]:
    """Return the column r²·log r for each knot, where r is a row's distance from the knot.

    Distances are measured in standard deviations of the training rows. `knots` is either the
    number of knots or their locations in the data's units.
    """
    if len(covariates) not in (1, 2):
        raise ValueError("tps() takes one or two covariates, as in tps(x, z, knots=20).")
    points = np.column_stack(covariates).astype(float)
    if not _state:
        scale = points.std(axis=0)
        if not (scale > 0).all():
            raise ValueError("the covariates of tps() must not be constant.")
        _state.update(scale=scale.tolist(), knots=_select_knots(points, scale, knots).tolist())
    locations = np.array(_state["knots"])
    squared_distances = (
        (((points - location) / _state["scale"]) ** 2).sum(axis=1) for location in locations
    )
    return {
        label: xlogy(r_squared, r_squared) / 2
        for label, r_squared in zip(_format_knots(locations), squared_distances, strict=True)
    }


def _select_knots(points: Floats, scale: Floats, knots: Any) -> Floats:
    """Return the knot locations (knot, covariate).

    If `knots` is a count, they are quantiles of the distinct points for one covariate, and their
    k-means centroids for two.
    """
    covariate_count = points.shape[1]
    if np.ndim(knots):
        locations = np.array(knots, dtype=float).reshape(len(knots), -1)
        has_duplicates = len(np.unique(locations, axis=0)) < len(locations)
        if locations.shape[1] != covariate_count or has_duplicates:
            raise ValueError("`knots` must be distinct, with a coordinate for each covariate.")
        return locations
    distinct = np.unique(points, axis=0)
    max_count = min(len(distinct) - covariate_count - 1, MAX_KNOT_COUNT)
    if not isinstance(knots, Integral) or not 1 <= int(knots) <= max_count:
        raise ValueError(
            f"`knots` must be a list of locations, or a number from 1 to {max_count:,} for these "
            f"{len(distinct):,} distinct points, not {knots!r}."
        )
    if covariate_count == 1:
        return np.quantile(distinct, np.linspace(0, 1, int(knots) + 2)[1:-1], axis=0)
    return compute_centroids(distinct, scale, int(knots))


def compute_centroids(distinct: Floats, scale: Floats, count: int) -> Floats:
    """Return `count` k-means centroids of the `distinct` points (point, covariate), in order."""
    center = distinct.mean(axis=0)
    # Rounding prevents a change of units from breaking a tie between the points of a grid.
    standardized = ((distinct - center) / scale).round(8)
    initial_centroids = _select_farthest_points(standardized, count)
    with warnings.catch_warnings(action="ignore"):  # An empty cluster keeps its previous centroid.
        centroids, _ = kmeans2(standardized, initial_centroids, iter=20, minit="matrix")
    return center + scale * centroids[np.lexsort(centroids.T[::-1])]


def _select_farthest_points(points: Floats, count: int) -> Floats:
    """Select `count` points by farthest-first traversal, from the point nearest the origin."""
    selected = [(points**2).sum(axis=1).argmin()]
    min_squared_distances = np.full(len(points), np.inf)
    for _ in range(count - 1):
        squared_distances = ((points - points[selected[-1]]) ** 2).sum(axis=1)
        min_squared_distances = np.minimum(min_squared_distances, squared_distances)
        selected.append(min_squared_distances.argmax())
    return points[selected]


def _format_knots(locations: Floats) -> list[str]:
    """Format the knots' coordinates with the fewest digits, at least 3, that distinguish them."""
    for digits in range(3, 18):
        labels = [", ".join(f"{value:.{digits}g}" for value in location) for location in locations]
        if len(set(labels)) == len(labels):
            break
    return labels
