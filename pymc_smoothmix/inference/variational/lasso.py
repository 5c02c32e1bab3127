"""The mean-field factors of one part's coefficients under the Bayesian lasso."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.special import digamma

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.inference.variational.gamma_factor import GammaFactor
from pymc_smoothmix.model.terms.lasso import LassoEffects

LOG_2PI = np.log(2 * np.pi)


class CoefficientFactors(NamedTuple):
    """q(θ) = N(mean, RR′), and for each slope q(1/τ²) = InverseGaussian(precision, shape)."""

    mean: Floats  # (coefficient,)
    covariance_root: Floats  # R′ (coefficient, coefficient), upper triangular
    precision: Floats  # E[1/τ²] (slope,)
    shape: Floats  # (slope,)


class VariationalLasso:
    """Updates the `CoefficientFactors` of `term`: its intercept α, if any, and then its slopes.

    A slope has the prior N(0, τ²), where τ² is exponential with rate g/2, and the penalty g has a
    gamma prior.
    """

    def __init__(self, term: LassoEffects) -> None:
        self.term = term
        self.intercept_count = int("intercept" in term.variable_names)
        self.slope_count = len(term.design.columns)
        self.coefficient_count = self.intercept_count + self.slope_count
        self._upper_indices = np.triu_indices(self.coefficient_count)
        self._root_end = self.coefficient_count + len(self._upper_indices[0])
        self.state_size = self._root_end + 2 * self.slope_count

    def pack_state(self, q: CoefficientFactors) -> Floats:
        root = q.covariance_root[self._upper_indices]
        return np.concatenate([q.mean, root, np.log(q.precision), np.log(q.shape)])

    def unpack_state(self, state: Floats) -> CoefficientFactors:
        """Return the factors stored in the first `state_size` entries of `state`."""
        root = np.zeros((self.coefficient_count, self.coefficient_count))
        root[self._upper_indices] = state[self.coefficient_count : self._root_end]
        log_parameters = state[self._root_end : self.state_size]
        precision, shape = np.exp(log_parameters).reshape(2, self.slope_count)
        return CoefficientFactors(state[: self.coefficient_count], root, precision, shape)

    def initialize_factors(self, mean: Floats, sd: float) -> CoefficientFactors:
        ones = np.ones(self.slope_count)
        return CoefficientFactors(mean, sd * np.eye(self.coefficient_count), ones, ones)

    def compute_penalty_factor(self, q: CoefficientFactors) -> GammaFactor:
        """Return q(g) for each slope, using E[τ²] = 1/precision + 1/shape."""
        rate = self.term.penalty_rate + (1 / q.precision + 1 / q.shape) / 2
        return GammaFactor(self.term.penalty_shape + 1, rate)

    def compute_intercept_squared_z(self, q: CoefficientFactors) -> float:
        """Return E[z²] for z = (α − m)/s, where m and s are the location and scale of α's prior.

        The latent precision of a Cauchy intercept has the factor Ga(1, (1 + E[z²])/2).
        """
        prior, intercept = self.term.prior, slice(self.intercept_count)
        variance = (q.covariance_root[:, intercept] ** 2).sum(axis=0)
        squared_deviation = (q.mean[intercept] - prior.intercept_mean) ** 2 + variance
        return squared_deviation.sum() / prior.intercept_sd**2

    def update_factors(
        self, q: CoefficientFactors, gram: Floats, rhs: Floats
    ) -> CoefficientFactors:
        """Update q(θ) from the data's normal equations, and then q(1/τ²). Overwrites `rhs`."""
        if not self.coefficient_count:
            return q
        prior, intercept = self.term.prior, slice(self.intercept_count)
        precision = np.append([prior.intercept_sd**-2] * self.intercept_count, q.precision)
        if self.term.has_cauchy_intercept:
            precision[0] *= 2 / (1 + self.compute_intercept_squared_z(q))
        rhs[intercept] += prior.intercept_mean * precision[intercept]
        # Factorising in reverse order makes the inverse factor upper triangular.
        cholesky, _ = lapack.dpotrf((gram + np.diag(precision))[::-1, ::-1], lower=True)
        root = np.ascontiguousarray(lapack.dtrtri(cholesky, lower=True)[0][::-1, ::-1])
        mean = root.T @ (root @ rhs)
        penalty = self.compute_penalty_factor(q)
        mean_penalty = penalty.shape / penalty.rate
        second_moment = (mean**2 + (root**2).sum(axis=0))[self.intercept_count :]
        return CoefficientFactors(mean, root, np.sqrt(mean_penalty / second_moment), mean_penalty)

    def compute_elbo(self, q: CoefficientFactors) -> float:
        """Return E[log p(θ, τ², g) − log q(θ, τ², g)], in which E[log τ²] cancels."""
        term, prior, root = self.term, self.term.prior, q.covariance_root
        entropy = self.coefficient_count / 2 * (1 + LOG_2PI) + np.log(np.abs(np.diag(root))).sum()
        squared_z = self.compute_intercept_squared_z(q)
        if term.has_cauchy_intercept:
            intercept_elbo = -np.log(np.pi * prior.intercept_sd * (1 + squared_z))
        else:
            log_normalizer = LOG_2PI / 2 + np.log(prior.intercept_sd)
            intercept_elbo = -self.intercept_count * (log_normalizer + squared_z / 2)
        penalty = self.compute_penalty_factor(q)
        second_moment = (q.mean**2 + (root**2).sum(axis=0))[self.intercept_count :]
        slope_elbos = (
            -q.precision * second_moment / 2
            + (digamma(penalty.shape) - np.log(2 * penalty.rate))
            - penalty.shape / penalty.rate * (1 / q.precision + 1 / q.shape) / 2
            + (1 - np.log(q.shape)) / 2
            - penalty.compute_divergence(term.penalty_shape, term.penalty_rate)
        )
        return entropy + intercept_elbo + slope_elbos.sum()

    def draw_variables(
        self, state: Floats, covariance: Floats, draw_count: int, rng: np.random.Generator
    ) -> dict[str, Floats]:
        """Draw the term's free variables (draw, …), with `covariance` in place of that of q(θ)."""
        term, q = self.term, self.unpack_state(state)
        noise = rng.standard_normal((draw_count, self.coefficient_count))
        theta = q.mean + noise @ np.linalg.cholesky(covariance).T
        values = {"intercept": theta[:, :1], "slab": theta[:, None, self.intercept_count :]}
        draws = {name: values[kind] for kind, name in term.variable_names.items()}
        if term.has_cauchy_intercept:
            mean_precision = 2 / (1 + self.compute_intercept_squared_z(q))
            draws[term.intercept_precision_name] = rng.exponential(mean_precision, draw_count)
        if self.slope_count:
            penalty, size = self.compute_penalty_factor(q), (draw_count, self.slope_count)
            draws[term.penalty_name] = rng.gamma(penalty.shape, 1 / penalty.rate, size)
        return draws
