"""A posterior mode, and its Gaussian approximation."""

from dataclasses import dataclass, field

import numpy as np

from pymc_smoothmix.array_types import Bools, Floats
from pymc_smoothmix.inference.samplers.joint_posterior import JointPosterior
from pymc_smoothmix.kernels.jit.native import BoundFunction
from pymc_smoothmix.kernels.moves.mode_jump import LaplaceEstimate, estimate_log_mass

_MAX_INCLUSION_UPDATES = 4
_RELATIVE_RADII = (0.7, 1.0, 1.0, 1.0)


@dataclass(eq=False)
class Mode:
    """A second-order expansion of the log-likelihood around `value`."""

    included: Bools  # (coefficient,)
    value: Floats  # (coefficient,)
    gradient: Floats  # (coefficient,)
    curvature: Floats  # (coefficient, coefficient): positive definite
    log_mass: float = -np.inf
    is_fitted_to_bulk: bool = False  # see `fit_gaussian_approximation`
    is_visited: bool = False
    sampled_curvatures: list[Floats] = field(default_factory=list)  # at draws near the mode


def make_positive_definite(curvature: Floats, prior_precisions: Floats) -> Floats:
    """Replace the eigenvalues by their absolute values, after scaling by the diagonal."""
    scales = np.sqrt(np.abs(np.diag(curvature)) + prior_precisions)
    scales = np.outer(scales, scales)
    eigenvalues, eigenvectors = np.linalg.eigh(curvature / scales)
    # Beside one very large eigenvalue, rounding would make the smallest negative again.
    magnitudes = np.maximum(np.abs(eigenvalues), 1e-12 * np.abs(eigenvalues).max())
    return (eigenvectors * magnitudes) @ eigenvectors.T * scales


def expand_at_state(joint: JointPosterior) -> Mode:
    """Return the expansion at the chain's state, as a mode of unknown mass."""
    value = joint.get_coefficients()
    curvature = np.nan_to_num(joint.compute_curvature(), nan=0, posinf=0, neginf=0)
    curvature = make_positive_definite(curvature, np.diag(joint.slab.precision))
    return Mode(joint.is_included, value, joint.evaluate_likelihood(value)[1], curvature)


def bind_laplace_estimate(joint: JointPosterior) -> BoundFunction:
    outputs = joint.included.copy(), np.zeros(len(joint.flat_index))
    return estimate_log_mass.bind(LaplaceEstimate(joint.target, joint.state, *outputs))


def refine_mode(joint: JointPosterior, laplace: BoundFunction) -> Mode | None:
    """Move from a local optimum to the best nearby set of terms, and estimate that mode's mass.

    `laplace` is from `bind_laplace_estimate`. Return None if the mode is degenerate.
    """
    for change_count in range(_MAX_INCLUSION_UPDATES + 1):
        mode = expand_at_state(joint)
        joint.target.curvature[...] = joint.slab.precision + mode.curvature
        mode.log_mass = laplace() + joint.compute_log_hyperprior()
        if not np.isfinite(mode.log_mass):
            return None
        best_included = laplace.context.best_included
        if change_count == _MAX_INCLUSION_UPDATES or np.array_equal(best_included, joint.included):
            break
        joint.included[...] = best_included
        joint.set_coefficients(laplace.context.best_value)
        joint.maximize(mode.curvature)
    return None if _is_degenerate(joint, mode) else mode


def _is_degenerate(joint: JointPosterior, mode: Mode) -> bool:
    """Return whether the log posterior falls far more than predicted over a tenth of an sd.

    A component with many terms can interpolate a few rows. Its curvature is then too large to
    measure, and Laplace's method would give a large mass to a mode that has none.
    """
    indices = np.flatnonzero(mode.included)
    factor = np.linalg.cholesky((joint.slab.precision + mode.curvature)[np.ix_(indices, indices)])
    shifted = mode.value.copy()
    shifted[indices] += np.linalg.solve(factor.T, np.full(len(indices), 0.1))
    threshold = joint.evaluate_posterior(mode.value)[0] - 10 - len(indices) / 2
    return not joint.evaluate_posterior(shifted)[0] > threshold  # also true for NaN


def fit_gaussian_approximation(rng: np.random.Generator, joint: JointPosterior, mode: Mode) -> None:
    """Fit the expansion to the bulk of a skewed mode rather than to its maximum, in place.

    The optimal Gaussian q has the posterior's mean curvature under q, and a mean gradient of zero
    (Opper and Archambeau, 2009). Each round estimates both from antithetic pairs of points on a
    density contour of q, and moves about half way there.
    """
    slab, indices, mode.is_fitted_to_bulk = joint.slab, np.flatnonzero(mode.included), True
    block, size = np.ix_(indices, indices), len(indices)
    for radius in _RELATIVE_RADII:
        factor = np.linalg.cholesky((mode.curvature + slab.precision)[block])
        rotation = np.linalg.qr(rng.standard_normal((size, size))).Q
        shifts = np.zeros((size, len(mode.value)))
        shifts[:, indices] = radius * np.sqrt(size) * rotation @ np.linalg.inv(factor)
        upper, lower = (
            np.array([joint.evaluate_likelihood(mode.value + sign * shift)[1] for shift in shifts])
            for sign in (1, -1)
        )
        secant = np.linalg.solve(shifts[:, indices], (lower - upper) / 2)[:, indices]
        # A contour that reaches a steep drop of the likelihood is not informative about the bulk.
        if not np.abs(np.diag(secant) / np.sum(factor**2, axis=1)).max() < 10:
            return
        curvature = mode.curvature.copy()
        curvature[block] = (secant + secant.T) / 2
        curvature = make_positive_definite(curvature, np.diag(slab.precision))
        mode.curvature = 0.6 * mode.curvature + 0.4 * curvature
        gradient = (upper + lower).mean(axis=0) / 2
        posterior_gradient = gradient - slab.precision @ (mode.value - slab.mean)
        precision = (mode.curvature + slab.precision)[block]
        step = np.linalg.solve(precision, posterior_gradient[indices]) / 2
        mode.value[indices] += step
        mode.gradient = gradient - mode.curvature[:, indices] @ step
