"""Variational updates for the amount part: a regression with Dirichlet process mixture errors.

Atom k is a normal with mean γ_k and precision h_k. V_k is its stick-breaking fraction, and c is the
concentration of the process.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import betaln, digamma, log_expit

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.inference.variational.gamma_factor import GammaFactor
from pymc_smoothmix.inference.variational.lasso import LOG_2PI, CoefficientFactors, VariationalLasso
from pymc_smoothmix.kernels.random.truncated_gamma import draw_truncated_gammas
from pymc_smoothmix.kernels.variational import compute_mixture_statistics
from pymc_smoothmix.model.priors.dirichlet_process import Atoms


class AtomFactors(NamedTuple):
    """The factors of the error distribution. Those of atoms without rows equal their priors.

    q(h_k) = precision, q(γ_k | h_k) = N(mean, variance_ratio/h_k), q(V_k) = Beta(stick_a, stick_b)
    and q(c) = concentration. Means are relative to the prior mean.
    """

    row_counts: Floats  # (atom,), the expected number of rows
    mean: Floats
    variance_ratio: Floats
    precision: GammaFactor
    stick_a: Floats  # (atom − 1,)
    stick_b: Floats
    concentration: GammaFactor

    def compute_log_stick_means(self) -> tuple[Floats, Floats]:
        """Return E[log V_k] and E[log(1 − V_k)]."""
        digamma_total = digamma(self.stick_a + self.stick_b)
        return digamma(self.stick_a) - digamma_total, digamma(self.stick_b) - digamma_total


@dataclass(frozen=True, eq=False)
class AmountPart:
    """A linear regression with slopes ψ, fitted to the rows with y > 0.

    Its state is that of `lasso`, then log E[c], and then for each occupied atom the triple
    (log(1 + row count), mean, log rate of q(h_k)). The occupied atoms come first in the stick.
    """

    lasso: VariationalLasso
    atoms: Atoms
    x: Floats  # (column, row)
    z: Floats  # (row,): log y minus the prior mean of the atoms

    def initialize_state(self, slopes: Floats, residual_groups: list[Floats]) -> Floats:
        """Return a state with one occupied atom for each array in `residual_groups`."""
        moments = np.array([(len(group), group.sum(), group @ group) for group in residual_groups])
        q = self.lasso.initialize_factors(slopes, 0.1 * self.z.std() / np.sqrt(len(self.z)))
        return self._pack_state(q, moments, 1.0)

    def _pack_state(
        self, q: CoefficientFactors, moments: Floats, mean_concentration: float
    ) -> Floats:
        """Return the state for `moments` (atom, 3): Σ1, Σe and Σe² over its residuals e."""
        prior, (row_counts, sums, sums_of_squares) = self.atoms.prior, moments.T
        mean = sums / (1 / prior.variance_ratio + row_counts)
        rate = prior.rate + np.maximum(sums_of_squares - mean * sums, 0) / 2
        atom_states = np.column_stack([np.log1p(row_counts), mean, np.log(rate)])
        return np.concatenate(
            [self.lasso.pack_state(q), [np.log(mean_concentration)], atom_states.ravel()]
        )

    def _get_atom_states(self, state: Floats) -> Floats:
        """Return the triples of the occupied atoms (atom, 3)."""
        return state[self.lasso.state_size + 1 :].reshape(-1, 3)

    def sort_atoms(self, state: Floats) -> Floats:
        """Return `state` with its atoms in decreasing order of row count."""
        atom_states = self._get_atom_states(state)
        order = np.argsort(-atom_states[:, 0])
        return np.append(state[: self.lasso.state_size + 1], atom_states[order])

    def compute_atom_factors(self, state: Floats) -> AtomFactors:
        prior, mean_concentration = self.atoms.prior, np.exp(state[self.lasso.state_size])
        occupied_states = self._get_atom_states(state)
        atom_states = np.tile([0.0, 0.0, np.log(prior.rate)], (self.atoms.count, 1))
        atom_states[: len(occupied_states)] = occupied_states
        row_counts = np.maximum(np.expm1(atom_states[:, 0]), 0)
        stick_a = 1 + row_counts[:-1]
        stick_b = mean_concentration + np.cumsum(row_counts[:0:-1])[::-1]
        log_remainder = (digamma(stick_b) - digamma(stick_a + stick_b)).sum()
        return AtomFactors(
            row_counts=row_counts,
            mean=atom_states[:, 1],
            variance_ratio=1 / (1 / prior.variance_ratio + row_counts),
            precision=GammaFactor(
                prior.shape + row_counts / 2, np.exp(atom_states[:, 2]), prior.max_precision
            ),
            stick_a=stick_a,
            stick_b=stick_b,
            concentration=GammaFactor(
                prior.concentration_shape + len(stick_b), prior.concentration_rate - log_remainder
            ),
        )

    def compute_data_precision(self, state: Floats) -> Floats:
        """Return the rows' contribution to the precision matrix of q(ψ)."""
        _, (_, _, gram, _) = self._compute_statistics(state, with_normal_equations=True)
        return gram

    def _compute_statistics(
        self, state: Floats, with_normal_equations: bool
    ) -> tuple[AtomFactors, Any]:
        """Return the atoms' factors, and the results of `compute_mixture_statistics`."""
        q, factors = self.lasso.unpack_state(state), self.compute_atom_factors(state)
        log_fractions, log_remainders = factors.compute_log_stick_means()
        log_weights = np.append(log_fractions, 0)
        log_weights[1:] += np.cumsum(log_remainders)
        precision = factors.precision
        log_normalizers = (LOG_2PI - precision.compute_mean_log() + factors.variance_ratio) / 2
        atom_parameters = np.column_stack(
            [log_weights - log_normalizers, factors.mean, precision.compute_mean()]
        )
        occupied = atom_parameters[: len(self._get_atom_states(state))]
        return factors, compute_mixture_statistics(
            self.x, self.z, q.mean, q.covariance_root, occupied, with_normal_equations
        )

    def update_state(self, state: Floats, perturbation: Any = 0.0) -> tuple[float, Floats]:
        """Return the ELBO at `state` and the next state, with `perturbation`·ψ added to log p."""
        q = self.lasso.unpack_state(state)
        factors, (data_elbo, _, gram, rhs) = self._compute_statistics(state, True)
        elbo = data_elbo + self.lasso.compute_elbo(q) + self._compute_atom_elbo(factors)
        q = self.lasso.update_factors(q, gram, rhs + perturbation)
        state = np.append(self.lasso.pack_state(q), state[self.lasso.state_size :])
        _, (_, moments, _, _) = self._compute_statistics(state, with_normal_equations=False)
        mean_concentration = self._update_concentration(moments[:, 0], factors.concentration)
        return elbo, self._pack_state(q, moments, mean_concentration)

    def _update_concentration(self, row_counts: Floats, concentration: GammaFactor) -> float:
        """Return the next E[c], by fixed-point iteration.

        An unoccupied stick has E[log(1 − V)] = −1/E[c], so its terms are eliminated analytically.
        """
        prior, c = self.atoms.prior, concentration.shape / concentration.rate
        stick_count = min(len(row_counts), self.atoms.count - 1)
        later_counts = (row_counts.sum() - np.cumsum(row_counts))[:stick_count].clip(0)
        for _ in range(3):
            stick_total = 1 + row_counts[:stick_count] + c + later_counts
            log_remainder = (digamma(c + later_counts) - digamma(stick_total)).sum()
            c = (prior.concentration_shape + stick_count) / (
                prior.concentration_rate - log_remainder
            )
        return c

    def _compute_atom_elbo(self, factors: AtomFactors) -> float:
        """Return E[log p − log q] of the atoms, the sticks and the concentration."""
        prior, precision, concentration = self.atoms.prior, factors.precision, factors.concentration
        ratio = factors.variance_ratio / prior.variance_ratio
        squared_z = precision.compute_mean() * factors.mean**2 / prior.variance_ratio
        mean_divergence = (ratio - 1 - np.log(ratio) + squared_z) / 2
        atom_elbo = -(precision.compute_divergence(prior.shape, prior.rate) + mean_divergence).sum()

        a, b = factors.stick_a, factors.stick_b
        log_fractions, log_remainders = factors.compute_log_stick_means()
        entropy = betaln(a, b) - (a - 1) * log_fractions - (b - 1) * log_remainders
        shape, rate = concentration.shape, concentration.rate
        log_prior = digamma(shape) - np.log(rate) + (shape / rate - 1) * log_remainders
        concentration_divergence = concentration.compute_divergence(
            prior.concentration_shape, prior.concentration_rate
        )
        return atom_elbo + (log_prior + entropy).sum() - concentration_divergence

    def draw_atom_variables(
        self, state: Floats, draw_count: int, rng: np.random.Generator
    ) -> dict[str, Floats]:
        """Draw the free variables of the error distribution (draw, …)."""
        factors = self.compute_atom_factors(state)
        shape, rate, upper = factors.precision
        precision = draw_truncated_gammas(rng, shape, rate * upper, draw_count).clip(1e-100) / rate
        mean_sd = np.sqrt(factors.variance_ratio / precision)
        mean = rng.normal(self.atoms.prior.mean + factors.mean, mean_sd)
        draws = {"atom_precision": precision, "atom_mean": mean[..., None]}
        if self.atoms.count > 1:
            # The variable "stick" is −log(1 − V), with V = G_a/(G_a + G_b) for gamma variates G.
            # G_b can underflow for small b, so draw log G_b as log G_(b + 1) − Exponential(b).
            a, b, size = factors.stick_a, factors.stick_b, (draw_count, self.atoms.count - 1)
            log_gamma_b = np.log(rng.gamma(b + 1, size=size)) - rng.exponential(1 / b, size)
            draws["stick"] = -log_expit(log_gamma_b - np.log(rng.gamma(a, size=size)))
            shape, rate, _ = factors.concentration
            draws["concentration"] = rng.gamma(shape, 1 / rate, draw_count)
        return draws
