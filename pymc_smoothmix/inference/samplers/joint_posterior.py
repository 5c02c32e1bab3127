"""The posterior of all coefficients as a Python object, for the mode search and warm-up."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import chain

import numpy as np
from scipy.optimize import minimize

from pymc_smoothmix.array_types import Bools, Floats, Ints
from pymc_smoothmix.inference.samplers.state import ChainState
from pymc_smoothmix.kernels.joint.target import JointState, JointTarget
from pymc_smoothmix.kernels.likelihood.buffered import BufferedLikelihood
from pymc_smoothmix.kernels.linalg.cholesky import create_cholesky_cache
from pymc_smoothmix.kernels.moves.rescaling import PriorScaling
from pymc_smoothmix.kernels.selection.newton import SlabPrior

_MAX_OPTIMIZATION_ROUNDS = 6
_LOG_SCALE_TOLERANCE = 0.3


@dataclass(eq=False, kw_only=True)
class JointPosterior:
    """The coefficients' posterior given the hyperparameters, with the allocations summed out."""

    chain_state: ChainState
    likelihood: BufferedLikelihood
    slab: SlabPrior
    value: Floats  # the chain's coefficient array, flattened
    flat_index: Ints  # (coefficient,): into `value`
    included: Bools  # (indicator,)
    coefficient_indices: Ints  # (coefficient, 3): predictor, coefficient set and column
    sharing_matrix: Floats  # (predictor, component, coefficient set)
    swap_candidates: Ints  # (indicator, candidate)
    posterior_scale: Floats  # (coefficient,): a rough posterior sd
    is_smooth: bool  # whether the log-likelihood is twice differentiable
    # Sets the hyperparameters near their conditional mode, and returns the largest change of a log.
    fit_hyperparameters: Callable[[], float]
    compute_log_hyperprior: Callable[[], float]  # of their logs, up to a constant
    scaling: PriorScaling | None
    has_heavy_tails: bool  # whether it may be non-Gaussian outside the region that warm-up explores
    min_sweep_probability: float = 0.0
    target: JointTarget = field(init=False)
    state: JointState = field(init=False)

    def __post_init__(self) -> None:
        count, slab = len(self.flat_index), self.slab
        cholesky, cached_likelihood = create_cholesky_cache(count), np.zeros(count + 1)
        self.target = JointTarget(
            self.likelihood, slab, slab.precision.copy(), np.arange(count), 1, cholesky
        )
        self.state = JointState(
            self.value,
            self.flat_index,
            self.included,
            cached_likelihood,
            self.chain_state.valid_cache,
        )

    @property
    def has_selection(self) -> bool:
        return len(self.included) > 1

    @property
    def is_included(self) -> Bools:
        """(coefficient,)."""
        return self.included[self.slab.indicator_index]

    def get_coefficients(self) -> Floats:
        """Return all coefficients (coefficient,), with zeros for the excluded ones."""
        return np.where(self.is_included, self.value[self.flat_index], 0.0)

    def set_coefficients(self, coefficients: Floats) -> None:
        """Set the included coefficients."""
        self.value[self.flat_index] = coefficients
        self.chain_state.finalize()
        self.chain_state.invalidate_cache()

    def evaluate_likelihood(self, coefficients: Floats) -> tuple[float, Floats]:
        """Return the log-likelihood, up to a constant, and its gradient (coefficient,)."""
        self.chain_state.check_interrupt()
        function, value, gradient, requested = self.likelihood
        value[...], requested[...] = coefficients, self.target.all_coefficients
        return function(len(value)), gradient.copy()

    def evaluate_posterior(self, coefficients: Floats) -> tuple[float, Floats]:
        """Return the log posterior, up to a constant for each set of terms, and its gradient."""
        log_likelihood, gradient = self.evaluate_likelihood(coefficients)
        deviation = coefficients - self.slab.mean
        prior_gradient = -self.slab.precision @ deviation
        return log_likelihood + float(deviation @ prior_gradient) / 2, gradient + prior_gradient

    def compute_curvature(self) -> Floats:
        """Return the negative Hessian of the log-likelihood at the state, by finite differences."""
        # A non-smooth density has curvature only over an interval that holds many rows' kinks.
        steps = (1e-4 if self.is_smooth else 1.0) * self.posterior_scale
        center = self.get_coefficients()
        points = center + np.vstack([0 * steps, np.diag(steps)])
        gradients = np.array([self.evaluate_likelihood(point)[1] for point in points])
        with np.errstate(all="ignore"):
            differences = (gradients[0] - gradients[1:]) / steps[:, None]
            return (differences + differences.T) / 2

    def move_into_support(self, origin: Floats) -> None:
        """If the posterior density is 0 at the state, move towards `origin`, where it is not.

        One coefficient is reset if that suffices, since a bound usually concerns only one.
        """
        value = self.get_coefficients()
        resets = (np.where(is_reset, origin, value) for is_reset in np.eye(len(value), dtype=bool))
        fractions = (origin + fraction * (value - origin) for fraction in (0.9, 0.7, 0.4, 0.1))
        for point in chain([value], resets, fractions):
            if np.isfinite(self.evaluate_likelihood(point * self.is_included)[0]):
                return self.set_coefficients(point)
        self.included[self.slab.indicator_index[origin != 0]] = True
        return self.set_coefficients(origin)

    def maximize(self, curvature: Floats | None = None) -> None:
        """Move towards a mode, alternating between the coefficients and the hyperparameters.

        A `curvature` of the log-likelihood, if given, preconditions the optimiser.
        """
        self.fit_hyperparameters()
        for _ in range(_MAX_OPTIMIZATION_ROUNDS):
            self._maximize_coefficients(curvature)
            if self.fit_hyperparameters() < _LOG_SCALE_TOLERANCE:
                break

    def _maximize_coefficients(self, curvature: Floats | None) -> None:
        """Run L-BFGS on the included coefficients."""
        start, is_included = self.get_coefficients(), self.is_included
        basis = np.diag(self.posterior_scale)[:, is_included]
        if curvature is not None:
            precision = (curvature + self.slab.precision)[np.ix_(is_included, is_included)]
            basis[is_included] = np.linalg.inv(np.linalg.cholesky(precision)).T

        def compute_loss(change: Floats) -> tuple[float, Floats]:
            log_posterior, gradient = self.evaluate_posterior(start + basis @ change)
            is_finite = np.isfinite(log_posterior) and np.isfinite(gradient).all()
            return (-log_posterior, -gradient @ basis) if is_finite else (np.inf, 0 * change)

        options = {"maxiter": 60, "gtol": 0.03}
        result = minimize(
            compute_loss, np.zeros(is_included.sum()), jac=True, method="L-BFGS-B", options=options
        )
        self.set_coefficients(start + basis @ result.x)
