"""The basis and the roughness penalty of the formula function `s`.

The function is the spline of least roughness through its values at some knots (Wood, 2017, §5.5):
a natural cubic spline, a periodic one, or a thin-plate spline in two covariates. Those values are
the coefficients. The penalty ignores a linear function, so that part is left to separate terms: the
spline is 0 at a few anchor knots, and each column is its residual on the linear terms.
"""

from numbers import Integral, Real
from typing import Any

import numpy as np
from formulaic.utils.stateful_transforms import stateful_transform
from scipy.interpolate import CubicSpline
from scipy.spatial.distance import cdist
from scipy.special import xlogy

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.data.formulas.splines import compute_centroids

MAX_SMOOTH_KNOT_COUNT = 200
_DEFAULT_KNOT_COUNTS = {1: 16, 2: 36}  # by the number of covariates
_MIN_DISTINCT_COUNTS = {1: 4, 2: 6}


@stateful_transform
def compute_smooth_basis(
    *covariates: Any, k: Any = None, period: Any = None, _state: Any = None
) -> dict[str, Floats]:
    """Return the nonlinear part's columns. `k` is the number of knots.

    The state holds the "penalty" S (column, column), with which the roughness is β′Sβ.
    """
    if len(covariates) not in _DEFAULT_KNOT_COUNTS:
        raise ValueError("s() takes one or two covariates, as in s(x) or s(x, z).")
    if any(np.asarray(covariate).dtype.kind not in "fiub" for covariate in covariates):
        raise ValueError("the covariates of s() must be numbers. For a factor g, write s(x, by=g).")
    if period is not None and not (
        len(covariates) == 1 and isinstance(period, Real) and float(period) > 0
    ):
        raise ValueError("`period` must be a positive number, and s() must have one covariate.")
    points = np.column_stack(covariates).astype(float)
    if not _state:
        _state.update(_fit_basis(points, k, period))
    points = (points - _state["origin"]) / _state["scale"]
    functions = _evaluate_functions(points, _state["knots"], is_cyclic=period is not None)
    return {str(index): column for index, column in enumerate(_state["weights"] @ functions.T, 1)}


def _evaluate_functions(points: Floats, knots: Floats, is_cyclic: bool) -> Floats:
    """Return a function for each knot, then the unpenalised ones (point, knot + function)."""
    ones = np.ones((len(points), 1))
    if is_cyclic:
        phase = (points - knots.T) % 1
        return np.hstack([-((phase * (1 - phase)) ** 2), ones])  # a Bernoulli polynomial
    if points.shape[1] == 2:
        squared_distance = cdist(points, knots, "sqeuclidean")
        return np.hstack([xlogy(squared_distance, squared_distance), ones, points])
    spline, clipped = _build_cardinal_splines(knots), points.clip(knots.min(), knots.max())
    values = spline(clipped[:, 0]) + (points - clipped) * spline(clipped[:, 0], nu=1)
    return np.hstack([values, ones, points])


def _build_cardinal_splines(knots: Floats) -> CubicSpline:
    """Return the natural cubic splines that are 1 at one knot and 0 at the others.

    A sum of kernels |x − knot|³ would lose its digits on the uneven knots of a skewed covariate.
    """
    return CubicSpline(knots[:, 0], np.eye(len(knots)), bc_type="natural")


def _solve_interpolation(knots: Floats, is_cyclic: bool) -> tuple[Floats, Floats]:
    """Return the weights (knot, knot + function) of the cardinal splines, and their penalty."""
    count = len(knots)
    if knots.shape[1] == 1 and not is_cyclic:
        # By parts, the roughness is the sum of each value times the third derivative's jump there.
        jumps = np.diff(_build_cardinal_splines(knots).c[0], axis=0, prepend=0, append=0)
        return np.eye(count, count + 2), jumps / 2
    # The kernel's weights are orthogonal to the linear functions.
    equations = _evaluate_functions(knots, knots, is_cyclic)
    system = np.zeros((equations.shape[1],) * 2)
    system[:count], system[:, :count] = equations, equations.T
    weights = np.linalg.inv(system)[:count]
    return weights, weights[:, :count]


def _fit_basis(points: Floats, k: Any, period: Any) -> dict[str, Floats]:
    is_cyclic, covariate_count = period is not None, points.shape[1]
    distinct = np.unique(points if period is None else (points / period % 1).round(9) % 1, axis=0)
    min_count = _MIN_DISTINCT_COUNTS[covariate_count]
    if len(distinct) < min_count:
        raise ValueError(
            f"a smooth needs at least {min_count} distinct values, but the data have "
            f"{len(distinct)}. Use a linear term, or a factor such as C(x)."
        )
    max_count = min(len(distinct), MAX_SMOOTH_KNOT_COUNT)
    count = min(_DEFAULT_KNOT_COUNTS[covariate_count], max_count) if k is None else k
    if not (isinstance(count, Integral) and min_count <= int(count) <= max_count):
        raise ValueError(f"`k` must be an integer from {min_count} to {max_count}, not {k!r}.")
    origin = points.min(axis=0) if is_cyclic else points.mean(axis=0)
    scale = points.std(axis=0) if period is None else np.full(1, period)
    if not is_cyclic and np.linalg.matrix_rank(distinct - distinct[0]) < covariate_count:
        raise ValueError("its two covariates are collinear. Use one of them.")
    if is_cyclic:
        locations = origin + scale * np.arange(int(count))[:, None] / int(count)
    elif covariate_count == 1:
        locations = np.quantile(distinct, np.linspace(0, 1, int(count)), axis=0)
    else:
        locations = compute_centroids(distinct, scale, int(count))
    knots = (locations - origin) / scale

    weights, penalty = _solve_interpolation(knots, is_cyclic)
    free = np.setdiff1d(np.arange(len(knots)), [0] if is_cyclic else _select_anchors(knots))
    weights, penalty = weights[free], penalty[np.ix_(free, free)]

    functions = _evaluate_functions((points - origin) / scale, knots, is_cyclic)
    projection = np.linalg.lstsq(functions[:, len(knots) :], functions @ weights.T)[0]
    weights[:, len(knots) :] -= projection.T
    state = {"origin": origin, "scale": scale, "knots": knots, "weights": weights}
    return state | {"penalty": (penalty + penalty.T) / 2}


def _select_anchors(knots: Floats) -> list[int]:
    """Return the first and last knots and, for two covariates, the farthest from their line."""
    if knots.shape[1] == 1:
        return [0, len(knots) - 1]
    normal = (knots[-1] - knots[0])[::-1] * [1, -1]
    return [0, len(knots) - 1, int(np.abs((knots - knots[0]) @ normal).round(8).argmax())]
