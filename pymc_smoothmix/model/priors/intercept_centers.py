"""Estimates of a family's parameters without covariates, which centre the intercepts' priors."""

from itertools import product

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.data.observation_data import ObservationData
from pymc_smoothmix.families.links import CLOGLOG, IDENTITY, LOG
from pymc_smoothmix.families.moments import compute_mean_and_variance
from pymc_smoothmix.families.numerics.bounded_evaluator import BoundedFamilyEvaluator
from pymc_smoothmix.families.numerics.evaluator import FamilyEvaluator
from pymc_smoothmix.families.spec import FamilySpec, Parameter

_PENALTY_SD = 3.0  # in units of each parameter's step size; keeps the optimum finite


def estimate_intercept_centers(
    family: FamilySpec, y: Floats, weight: Floats, observation_data: ObservationData
) -> Floats:
    """Return η (parameter,) from the family's own estimator, or by penalised maximum likelihood.

    The likelihood is maximised if the family has no estimator, or the rows have offsets or bounds.
    """
    bounds, offset = observation_data.bounds, observation_data.offset
    evaluator = BoundedFamilyEvaluator(family) if bounds else FamilyEvaluator(family)

    def compute_log_likelihood(eta: Floats) -> float:
        first = eta[0] + (0.0 if offset is None else offset)
        fields = np.array(np.broadcast_arrays(first, *eta[1:], *observation_data.kernel_fields, y))
        with np.errstate(all="ignore"):
            log_likelihood = weight @ evaluator.compute_log_density(y, fields[:-1])
            return float(np.nan_to_num(log_likelihood, nan=-np.inf))

    mean, variance = compute_mean_and_variance(y, weight)
    if family.estimate_parameters:
        estimates = family.estimate_parameters(y, weight, *observation_data.family_data)
        candidates = [[eta] for eta in map(_apply_link, family.parameters, estimates, strict=True)]
        if offset is None and bounds is None:
            return np.ravel(candidates)
    else:
        candidates = [
            _list_initial_values(parameter, mean, np.sqrt(variance))
            for parameter in family.parameters
        ]
    typical_offset = compute_typical_offset(family, weight, observation_data)
    candidates[0] = [eta - typical_offset for eta in candidates[0]]
    initial_eta = max(map(np.array, product(*candidates)), key=compute_log_likelihood)
    if compute_log_likelihood(initial_eta) < -1e300:
        raise ValueError(
            f"No parameter values were found under which the {family.name} family can produce "
            "every y. Check its `support`, and the bounds in `censored` and `truncated`."
        )

    step_sizes = np.array(
        [
            _compute_step_size(parameter, eta, family, variance)
            for parameter, eta in zip(family.parameters, initial_eta, strict=True)
        ]
    )

    def compute_loss(z: Floats) -> float:
        return float(z @ z) / (2 * _PENALTY_SD**2) - compute_log_likelihood(
            initial_eta + step_sizes * z
        )

    optimum = np.zeros(len(initial_eta))
    for _ in range(2):  # restart once, since a simplex can degenerate before it converges
        simplex = optimum + np.vstack([np.zeros(len(optimum)), np.eye(len(optimum)) / 2])
        optimum = minimize(
            compute_loss,
            optimum,
            method="Nelder-Mead",
            options={"initial_simplex": simplex, "xatol": 1e-7, "fatol": np.inf},
        ).x
    return initial_eta + step_sizes * optimum


def compute_typical_offset(
    family: FamilySpec, weight: Floats, observation_data: ObservationData
) -> float:
    """Return the mean offset or, where the offset is a log exposure, the log mean exposure."""
    if observation_data.offset is None:
        return 0.0
    if family.parameters[0].link in (LOG, CLOGLOG):
        return float(logsumexp(observation_data.offset, b=weight / weight.sum()))
    return float(np.average(observation_data.offset, weights=weight))


def _apply_link(parameter: Parameter, estimate: float) -> float:
    lower, upper = parameter.link.bounds
    if not lower < estimate < upper:
        raise ValueError(
            f"The estimate of {parameter.name!r} is {estimate:.3g}, but its {parameter.link.name} "
            f"link keeps it between {lower:g} and {upper:g}. Choose another link or family."
        )
    return float(parameter.link.forward(estimate))


def _list_initial_values(parameter: Parameter, mean: float, sd: float) -> list[float]:
    """Return values of η that suit a location, a scale, a rate, a bound or a shape."""
    lower, upper = parameter.link.bounds
    values = (0, mean) if lower < 0 else (1, sd, 1 / sd, mean / 1000) if upper > 1 else (0.5,)
    return [float(parameter.link.forward(value)) for value in values if lower < value < upper]


def _compute_step_size(
    parameter: Parameter, eta: float, family: FamilySpec, variance: float
) -> float:
    """Return the scale of the search in η; 0 holds a shape parameter at its initial value."""
    if parameter.is_shape:
        return 0.0
    if parameter.link is not IDENTITY and parameter.canonical is not IDENTITY:
        return 1 / parameter.compute_canonical_derivative(eta)
    has_units_of_y = family.support.lower == -np.inf and (family.estimate_parameters or eta != 0)
    return (
        np.sqrt(variance) / parameter.compute_canonical_derivative(eta) if has_units_of_y else 1.0
    )
