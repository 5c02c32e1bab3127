"""A quadratic model of the log posterior near one draw, for removing or adding one term.

The model only selects where to evaluate the likelihood, and supplies the Occam factor.
"""

from dataclasses import dataclass
from functools import singledispatch
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from pymc_smoothmix.array_types import Bools, Floats, Ints
from pymc_smoothmix.model.mixing.base import Mixing
from pymc_smoothmix.model.mixing.panel import PanelMixing
from pymc_smoothmix.model.terms.slab import SlabEffects
from pymc_smoothmix.prediction.mixtures.posterior import PosteriorMixture

_MIN_OBSERVED_FRACTION = 0.1  # of the complete-data information


class TermChange(NamedTuple):
    """The change to one coefficient set that removes or adds a term."""

    step: Floats  # (1 + column,)
    quadratic_change: float  # the predicted absolute change in log-likelihood
    log_prior_change: float  # the change in −½·β′Qβ
    information: Floats  # (term column,): eigenvalues of posterior precision over prior precision


def get_slope_sharing_matrix(effects: SlabEffects, component_count: int) -> Floats:
    """Return the sharing matrix (component, set) of the coefficient sets that have slopes.

    A matrix with a single row applies to all components.
    """
    sets = effects.coefficient_sets
    sharing_matrix = sets.sharing_matrix[:, sets.slope_sets]
    return np.broadcast_to(sharing_matrix, (component_count, sharing_matrix.shape[1]))


def compute_row_derivatives(
    mixture: PosteriorMixture, y: Floats, effects: SlabEffects
) -> tuple[Floats, Floats]:
    """Return the score and information (set, row, draw) of each coefficient set's predictor.

    The observed information of a row can be negative. The result is therefore the complete-data
    information, scaled to the observed total by Louis's identity.
    """
    spec, mixture = mixture.spec, mixture.condition_on("others")
    predictor_index = spec.get_predictor_index(effects.name)
    is_gate = predictor_index >= len(spec.family.parameters)
    weights = _compute_gate_row_weights(spec.mixing, mixture) if is_gate else mixture.row_weights
    sharing = get_slope_sharing_matrix(effects, mixture.component_count).T
    score, information = np.empty((2, len(sharing), len(y), mixture.draw_count))
    missing_information = np.zeros((len(sharing), mixture.draw_count))
    unconditioned = PosteriorMixture(spec, mixture.parameters, mixture.matrices)
    for rows, eta in mixture.iter_eta_chunks(mixture.rows):
        log_density = mixture.evaluator.compute_log_density(y[rows, None], eta[:-1])
        log_joint = eta[-1] + (0 if mixture.is_conditioned_on_y else log_density)
        responsibility = softmax(log_joint, axis=0)
        if is_gate:
            gate_probability = softmax(unconditioned.compute_eta(rows)[-1], axis=0)
            gradient, curvature = np.ones_like(gate_probability), gate_probability
            prior_mean = np.tensordot(sharing, gate_probability, 1)
        else:
            step_size = 0.1 * effects.prior.pseudo_prior_sd
            gradient, curvature = _differentiate_log_density(
                mixture, y[rows], eta[:-1], log_density, predictor_index, step_size
            )
            curvature, prior_mean = responsibility * curvature, np.zeros(1)
        mean = np.tensordot(sharing, responsibility * gradient, 1)
        variance = np.tensordot(sharing**2, responsibility * gradient**2, 1) - mean**2
        missing_information += weights[rows] @ variance
        score[:, rows] = mean - prior_mean
        information[:, rows] = np.maximum(np.tensordot(sharing**2, curvature, 1) - prior_mean**2, 0)
    with np.errstate(all="ignore"):
        observed_fraction = np.nan_to_num(1 - missing_information / (weights @ information))
    information *= np.clip(observed_fraction, _MIN_OBSERVED_FRACTION, 1)[:, None]
    return score * weights[:, None], information * weights[:, None]


@singledispatch
def _compute_gate_row_weights(mixing: Mixing, mixture: PosteriorMixture) -> Floats:
    """Return the weight (row,) of each row in the log-likelihood of the gate."""
    return mixture.row_weights


@_compute_gate_row_weights.register
def _compute_panel_gate_row_weights(mixing: PanelMixing, mixture: PosteriorMixture) -> Floats:
    """Return weights that sum to 1 in each group, because a group has a single allocation."""
    _, group_indices, group_sizes = np.unique(
        mixture.observation_data.group_index, return_inverse=True, return_counts=True
    )
    return 1 / group_sizes[group_indices]


def _differentiate_log_density(
    mixture: PosteriorMixture,
    y: Floats,
    eta: Floats,
    log_density: Floats,
    field: int,
    step_size: float,
) -> tuple[Floats, Floats]:
    """Return ∂ log f/∂η and −∂² log f/∂η² (component, row, draw) in `eta[field]`.

    They are central differences, and 0 where either is not finite.
    """
    step = step_size * np.eye(len(eta))[field, :, None, None, None]
    forward, backward = (
        mixture.evaluator.compute_log_density(y[:, None], eta + shift) for shift in (step, -step)
    )
    with np.errstate(invalid="ignore", over="ignore"):
        gradient = (forward - backward) / (2 * step_size)
        curvature = (2 * log_density - forward - backward) / step_size**2
        is_finite = np.isfinite(gradient**2 + curvature)
    return np.where(is_finite, gradient, 0), np.where(is_finite, curvature, 0)


@dataclass(frozen=True, eq=False)
class QuadraticModel:
    """The log posterior of one coefficient set near one draw. Axes have length 1 + column."""

    coefficients: Floats
    active: Ints  # indices of the intercept and the included columns
    gradient: Floats
    information: Floats  # H
    prior_precision: Floats  # Q
    covariance: Floats  # (H + Q)⁻¹ over `active`
    prior_covariance: Floats  # Q⁻¹ over `active`

    def remove_term(self, columns: Ints) -> TermChange:
        """Set the active `columns` to 0, and move the others to their conditional mean."""
        active_indices = self.active.searchsorted(columns)
        block = np.ix_(active_indices, active_indices)
        precision = np.linalg.inv(self.covariance[block])
        step = np.zeros(len(self.coefficients))
        step[self.active] = (
            -self.covariance[:, active_indices] @ precision @ self.coefficients[columns]
        )
        step[columns] = -self.coefficients[columns]
        return self._describe_step(step, precision @ self.prior_covariance[block])

    def add_term(self, columns: Ints) -> TermChange:
        """Take a Newton step in the inactive `columns`, orthogonalised against the active ones."""
        block, cross_block = np.ix_(columns, columns), np.ix_(self.active, columns)
        prior_cross = self.prior_precision[cross_block]
        posterior_cross = self.information[cross_block] + prior_cross
        regression = self.covariance @ posterior_cross
        precision = self.information[block] + self.prior_precision[block]
        precision -= posterior_cross.T @ regression
        prior_precision = (
            self.prior_precision[block] - prior_cross.T @ self.prior_covariance @ prior_cross
        )
        gradient = self.gradient[columns] - regression.T @ self.gradient[self.active]
        step = np.zeros(len(self.coefficients))
        step[columns] = np.linalg.solve(precision, gradient)
        step[self.active] = -regression @ step[columns]
        return self._describe_step(step, np.linalg.solve(prior_precision, precision))

    def _describe_step(self, step: Floats, precision_ratio: Floats) -> TermChange:
        changed = np.flatnonzero(step)
        # The intercept's prior is treated as flat here.
        slope_step = np.where(np.arange(len(step)) > 0, step, 0)
        prior_gradient = self.prior_precision[changed] @ (self.coefficients + slope_step / 2)
        return TermChange(
            step,
            float(step[changed] @ self.information[changed] @ step) / 2,
            -float(slope_step[changed] @ prior_gradient),
            np.maximum(np.linalg.eigvals(precision_ratio).real, 1),
        )


def build_quadratic_model(
    effects: SlabEffects,
    set_index: int,
    design_matrix: Floats,
    row_derivatives: tuple[Floats, Floats],
    coefficients: Floats,
    is_active: Bools,
) -> QuadraticModel:
    """Expand the log posterior of coefficient set `set_index` around its `coefficients`.

    `design_matrix` is (row, 1 + column). `row_derivatives` are the score and information (row,).
    """
    prior, (score, row_information) = effects.prior, row_derivatives
    root_scales = np.atleast_2d(prior.root_scale)
    root_scale = root_scales[min(set_index, len(root_scales) - 1)]
    prior_precision = np.zeros((design_matrix.shape[1],) * 2)
    prior_precision[0, 0] = prior.intercept_sd**-2
    prior_precision[1:, 1:] = root_scale[:, None] * prior.precision * root_scale
    weighted_design = design_matrix * np.sqrt(row_information)[:, None]
    information = weighted_design.T @ weighted_design
    active = np.union1d(0, np.flatnonzero(is_active))
    block = np.ix_(active, active)
    return QuadraticModel(
        coefficients,
        active,
        score @ design_matrix,
        information,
        prior_precision,
        np.linalg.inv(information[block] + prior_precision[block]),
        np.linalg.inv(prior_precision[block]),
    )
