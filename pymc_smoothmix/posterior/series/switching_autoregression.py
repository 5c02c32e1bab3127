"""Exact stationary moments of a linear Markov-switching autoregression.

    y_t = c_k + Σ_i φ_ki·y_{t−i} + ε_t,    with k the component at step t

Let z_t = (y_t, …, y_{t−p+1}) and m_t[j, α] = E[z_t^α·1{s_t = j}] for the monomials z^α of degree at
most 4. Then m_{t+1} = T·m_t for a matrix T that is block triangular by degree. The moments of a
degree exist if its diagonal block has a spectral radius below 1, and then solve m = T·m.
"""

from collections import defaultdict
from itertools import combinations_with_replacement
from math import comb

import numpy as np

from pymc_smoothmix.array_types import Bools, Floats
from pymc_smoothmix.model.mixing.stationary import compute_stationary_distribution
from pymc_smoothmix.posterior.series.moments import standardize_moments

type _Monomial = tuple[int, ...]
"""The sorted indices in z of the factors: (0, 0, 1) is y_t²·y_{t−1}."""

_MAX_DEGREE = 4


def count_equations(state_count: int, order: int) -> int:
    """Return the size of T for an autoregression with `order` lags."""
    return state_count * comb(order + _MAX_DEGREE, _MAX_DEGREE)


class SwitchingAutoregression:
    """The moment equations under each of several draws of the parameters.

    Results have a leading axis of draws, and are undefined where `is_stationary` is false.

    Parameters
    ----------
    transition : (draw, state, state)
        The transition matrices.
    weights : (draw, state, component)
        The weights of the components within each state.
    slopes : (draw, state, component, lag)
        The coefficients φ.
    cumulants
        The first four cumulants of c + ε, each (draw, state, component).
    """

    def __init__(
        self, transition: Floats, weights: Floats, slopes: Floats, cumulants: list[Floats]
    ) -> None:
        self._transition, self._weights, self._slopes = transition, weights, slopes
        self._monomials = [
            monomial
            for degree in range(_MAX_DEGREE + 1)
            for monomial in combinations_with_replacement(range(slopes.shape[-1]), degree)
        ]
        self._monomial_index = {monomial: index for index, monomial in enumerate(self._monomials)}
        self._state_count = transition.shape[-1]
        self._degrees = np.repeat(
            [len(monomial) for monomial in self._monomials], self._state_count
        )
        # Whether the moment of each degree from 1 exists (draw,); at first, that of the noise.
        self._has_moment = [np.isfinite(cumulant).all(axis=(1, 2)) for cumulant in cumulants]
        intercept, k2, k3, k4 = (np.where(np.isfinite(k), k, 0.0) for k in cumulants)
        self._noise_moments: list[Floats | float] = [1.0, 0.0, k2, k3, k4 + 3 * k2**2]

        self._operator = self._build_operator(intercept)
        self.is_stationary = self._is_stable(2)
        for degree in (3, 4):
            self._has_moment[degree - 1] &= self._has_moment[degree - 2] & self._is_stable(degree)
        self._mean = self._sum_over_states(self._solve(1), 1)
        # Centre y at its mean to avoid cancellation in the higher moments.
        centered_intercept = intercept - self._mean[:, None, None] * (1 - slopes.sum(axis=-1))
        self._operator = self._build_operator(centered_intercept)
        self._moments = self._solve(_MAX_DEGREE)

    def compute_moments(self) -> Floats:
        """Return the mean, sd, skewness and kurtosis (draw, 4)."""
        central = (self._sum_over_states(self._moments, n) for n in (2, 3, 4))
        with np.errstate(all="ignore"):
            values = standardize_moments(self._mean, *central).T
        return np.where(self._has_moment, values, np.array([[np.nan], [np.inf]] * 2)).T

    def compute_autocorrelation(self, lag_count: int, power: int) -> Floats:
        """Return the autocorrelation of (y − E y)^`power` (draw, lag).

        It propagates the cross moments E[y_0^power·z_h^α·1{s_h = j}] from h = 0 by T.
        """
        size = int((self._degrees <= power).sum())
        by_monomial = self._moments.reshape(len(self._moments), -1, self._state_count)
        shifted = [
            self._monomial_index[(0,) * power + m] for m in self._monomials if len(m) <= power
        ]
        cross_moments, products = by_monomial[:, shifted].reshape(-1, size), []
        with np.errstate(all="ignore"):
            for _ in range(lag_count):
                cross_moments = np.matvec(self._operator[:, :size, :size], cross_moments)
                products.append(self._sum_over_states(cross_moments, power))
            mean, mean_square = (self._sum_over_states(self._moments, n * power) for n in (1, 2))
            correlation = (np.array(products) - mean**2) / (mean_square - mean**2)
        return np.where(self._has_moment[2 * power - 1], correlation, np.nan).T

    def _sum_over_states(self, moments: Floats, power: int) -> Floats:
        start = self._state_count * self._monomial_index[(0,) * power]
        return moments[:, start : start + self._state_count].sum(axis=1)

    def _build_operator(self, intercept: Floats) -> Floats:
        """Return T (draw, monomial × state, monomial × state)."""
        # Polynomials in z: the powers of the conditional mean c + φ′z.
        linear = {(): intercept} | {
            (i,): phi for i, phi in enumerate(np.moveaxis(self._slopes, -1, 0))
        }
        powers: list[dict[_Monomial, Floats]] = [{(): np.ones_like(intercept)}]
        for _ in range(_MAX_DEGREE):
            product: dict = defaultdict(float)
            for left, a in powers[-1].items():
                for right, b in linear.items():
                    product[tuple(sorted(left + right))] += a * b
            powers.append(product)
        draw_count, monomial_count = len(intercept), len(self._monomials)
        by_state = np.zeros((draw_count, monomial_count, self._state_count, monomial_count))
        for row, monomial in enumerate(self._monomials):
            power, lagged_factors = monomial.count(0), tuple(i - 1 for i in monomial if i)
            for n in range(power + 1):
                factor = comb(power, n) * self._noise_moments[n] * self._weights
                for term, coefficient in powers[power - n].items():
                    column = self._monomial_index[tuple(sorted(term + lagged_factors))]
                    by_state[:, row, :, column] += (factor * coefficient).sum(axis=-1)
        operator = by_state[..., None] * self._transition.mT[:, None, :, None]
        return operator.reshape(draw_count, len(self._degrees), -1)

    def _get_block(self, degree: int) -> slice:
        return slice(*self._degrees.searchsorted([degree, degree + 1]))

    def _is_stable(self, degree: int) -> Bools:
        """Return whether T's diagonal block for `degree` has a spectral radius below 1 (draw,)."""
        block = self._get_block(degree)
        return np.abs(np.linalg.eigvals(self._operator[:, block, block])).max(axis=1) < 1

    def _solve(self, max_degree: int) -> Floats:
        """Return m (draw, monomial × state) by forward substitution; 0 where it does not exist."""
        moments = np.zeros(self._operator.shape[:2])
        moments[:, : self._state_count] = compute_stationary_distribution(
            self._transition, self._state_count
        )
        for degree in range(1, max_degree + 1):
            block = self._get_block(degree)
            is_valid = self.is_stationary & self._has_moment[degree - 1]
            rows = self._operator[is_valid, block]
            system = np.eye(block.stop - block.start) - rows[..., block]
            right_hand_side = np.matvec(rows, moments[is_valid])[..., None]
            moments[is_valid, block] = np.linalg.solve(system, right_hand_side)[..., 0]
        return moments
