"""An autoregressive density that is fitted to posterior draws, as the proposal of the bridge.

The indicators come first, each with a probability that is linear in the earlier ones. Then

    x_j = m_j(x_<j) + s_j(x_<j)·g_j(z_j),    z_j ~ N(0, 1),

where m_j and log s_j are sparse linear regressions, and g_j is piecewise linear. This covers the
correlations, the funnels of learnt scales, and skewness. A coefficient of an excluded term is
*inactive*: it has a separate conditional, and counts as 0 in those of the later coordinates.
"""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.linalg import solve_triangular

from pymc_smoothmix.array_types import Bools, Floats, Ints

_MIN_CHI_SQUARED = 10.0  # of a regressor that enters
_DRAWS_PER_REGRESSOR = 10
_MIN_DRAWS = 10  # with fewer in its regime, a coordinate is fitted to all draws
_MIN_DRAWS_FOR_SHAPE = 100  # with fewer, s is constant and g is the identity
_MIN_NORMALITY_P_VALUE = 1e-3
_NORMAL_KNOTS = np.array([-2.4, -1.6, -0.8, 0.0, 0.8, 1.6, 2.4])


class _Regression(NamedTuple):
    """A linear function of some columns, which is clipped to the range of its fitted values."""

    columns: Ints
    slopes: Floats
    intercept: float
    bounds: tuple[float, float]

    def predict(self, features: Floats) -> Floats:
        return np.clip(self.intercept + features[:, self.columns] @ self.slopes, *self.bounds)


class _Conditional(NamedTuple):
    """The distribution of one continuous coordinate, given the earlier ones."""

    mean: _Regression
    log_scale: _Regression
    knots: Floats  # g at `_NORMAL_KNOTS`

    def draw(self, features: Floats, rng: np.random.Generator) -> Floats:
        residuals, _ = _interpolate(rng.standard_normal(len(features)), _NORMAL_KNOTS, self.knots)
        return self.mean.predict(features) + np.exp(self.log_scale.predict(features)) * residuals

    def compute_log_density(self, features: Floats, x: Floats) -> Floats:
        log_scale = self.log_scale.predict(features)
        residuals = (x - self.mean.predict(features)) * np.exp(-log_scale)
        z, slopes = _interpolate(residuals, self.knots, _NORMAL_KNOTS)
        return np.log(slopes) - log_scale - 0.5 * (z**2 + np.log(2 * np.pi))


class AutoregressiveProposal:
    """A normalised density of points (draw, coordinate), fitted to `points`.

    Parameters
    ----------
    points
        The first `indicator_count` coordinates are 0 or 1, and the next `hyperparameter_count`
        precede the coefficients in the autoregression.
    find_active
        Maps points to a mask (draw, coordinate). It must read only the indicators.
    """

    def __init__(
        self,
        points: Floats,
        indicator_count: int,
        hyperparameter_count: int,
        find_active: Callable[[Floats], Bools],
    ) -> None:
        self._find_active, is_active = find_active, find_active(points)
        # A coefficient's mean is linear given all the other active ones, whichever those are. So
        # the most frequently active coefficients come last.
        activity = is_active.mean(axis=0)
        activity[: indicator_count + hyperparameter_count] = -1
        self._order = np.argsort(activity, kind="stable")
        points, is_active, features = self._sort_coordinates(points)

        floor = 2 / len(points)  # keeps every set of terms in the support
        self._probabilities = [
            _fit_regression(features[:, :j], points[:, j])._replace(bounds=(floor, 1 - floor))
            for j in range(indicator_count)
        ]
        self._conditionals: dict[tuple[int, bool], _Conditional] = {}
        for j, regime in product(range(indicator_count, points.shape[1]), (False, True)):
            rows = is_active[:, j] == regime
            if rows.sum() >= _MIN_DRAWS:
                self._conditionals[j, regime] = _fit_conditional(
                    features[rows, :j], points[rows, j]
                )
            else:
                self._conditionals[j, regime] = _fit_conditional(features[:, :0], points[:, j])

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        """Return independent points (draw, coordinate)."""
        points = np.zeros((count, len(self._order)), order="F")
        for j, probability in enumerate(self._probabilities):
            points[:, j] = rng.random(count) < probability.predict(points)
        points, is_active, features = self._sort_coordinates(points)
        for (j, regime), conditional in self._conditionals.items():
            if (rows := is_active[:, j] == regime).any():
                points[rows, j] = conditional.draw(features, rng)[rows]
                features[rows, j] = regime * points[rows, j]
        return points[:, np.argsort(self._order)]

    def compute_log_density(self, points: Floats) -> Floats:
        """Return log q (draw,)."""
        points, is_active, features = self._sort_coordinates(points)
        total = np.zeros(len(points))
        for j, regression in enumerate(self._probabilities):
            probability = regression.predict(features)
            total += np.log(np.where(points[:, j] > 0, probability, 1 - probability))
        for (j, regime), conditional in self._conditionals.items():
            if (rows := is_active[:, j] == regime).any():
                total += np.where(rows, conditional.compute_log_density(features, points[:, j]), 0)
        return total

    def _sort_coordinates(self, points: Floats) -> tuple[Floats, Bools, Floats]:
        """Return the points, their mask and their active values, in autoregressive order."""
        is_active = np.asfortranarray(self._find_active(points)[:, self._order])
        points = np.asfortranarray(points[:, self._order])
        return points, is_active, points * is_active


def _fit_conditional(features: Floats, x: Floats) -> _Conditional:
    mean = _fit_regression(features, x)
    residuals = x - mean.predict(features)
    sd = max(float(residuals.std()), 1e-12)
    constant_scale = _Regression(np.zeros(0, np.int64), np.zeros(0), np.log(sd), (-np.inf, np.inf))
    if len(x) < _MIN_DRAWS_FOR_SHAPE or sd == 1e-12:
        return _Conditional(mean, constant_scale, _NORMAL_KNOTS)

    def fit_log_scale(residuals: Floats) -> _Regression:
        # The shift bounds the left tail of the logarithm, which would dominate the regression.
        sizes = np.abs(residuals)
        return _fit_regression(features, np.log(sizes + 0.1 * np.median(sizes) + 1e-12))

    log_scale = fit_log_scale(residuals)
    if len(log_scale.columns):
        mean = _fit_regression(features, x, np.exp(-2 * log_scale.predict(features)))
        residuals = x - mean.predict(features)
        log_scale = fit_log_scale(residuals)
    residuals = residuals * np.exp(-log_scale.predict(features))
    knots = residuals.mean() + residuals.std() * _NORMAL_KNOTS
    if stats.jarque_bera(residuals).pvalue < _MIN_NORMALITY_P_VALUE:
        quantiles = np.quantile(residuals, stats.norm.cdf(_NORMAL_KNOTS))
        knots = quantiles if (np.diff(quantiles) > 0).all() else knots
    return _Conditional(mean, log_scale, knots)


def _fit_regression(features: Floats, y: Floats, weights: Floats | None = None) -> _Regression:
    """Regress `y` (draw,) on `features` (draw, column) by forward selection and least squares.

    Each step adds a column to a pivoted Cholesky factor of the features' covariance.
    """
    draw_count, column_count = features.shape
    weights = np.full(draw_count, 1 / draw_count) if weights is None else weights / weights.sum()
    feature_means, y_mean, roots = weights @ features, weights @ y, np.sqrt(weights)
    centered, response = (features - feature_means) * roots[:, None], (y - y_mean) * roots
    variances, covariances = np.einsum("ij,ij->j", centered, centered), response @ centered
    min_variances = 1e-9 * variances + 1e-20  # excludes constant and collinear columns
    residual_variance = response @ response
    factor = np.zeros((column_count, min(column_count, draw_count // _DRAWS_PER_REGRESSOR)))
    columns, projections = [], []
    for step in range(factor.shape[1]):
        gains = covariances**2 / np.where(variances > min_variances, variances, np.inf)
        best = int(gains.argmax())
        if draw_count * gains[best] <= _MIN_CHI_SQUARED * (residual_variance + 1e-20):
            break
        pivot = np.sqrt(variances[best])
        factor[:, step] = (centered[:, best] @ centered - factor @ factor[best]) / pivot
        columns.append(best)
        projections.append(covariances[best] / pivot)
        variances -= factor[:, step] ** 2
        covariances -= factor[:, step] * projections[-1]
        residual_variance -= gains[best]
    indices = np.array(columns, dtype=np.int64)
    slopes = solve_triangular(factor[indices, : len(indices)].T, np.array(projections))
    intercept = y_mean - feature_means[indices] @ slopes
    fitted = intercept + features[:, indices] @ slopes
    return _Regression(indices, slopes, intercept, (fitted.min(), fitted.max()))


def _interpolate(x: Floats, source: Floats, target: Floats) -> tuple[Floats, Floats]:
    """Return the piecewise linear map from `source` to `target` knots at `x`, and its slope."""
    segments = np.searchsorted(source[1:-1], x)
    slopes = (np.diff(target) / np.diff(source))[segments]
    return target[segments] + slopes * (x - source[segments]), slopes
