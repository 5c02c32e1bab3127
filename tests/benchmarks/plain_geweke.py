"""Geweke's models in optimised plain PyMC, with our priors and variable names.

The data identify only the products of the precisions and the sums of the intercepts, so NUTS
samples those. The forward algorithm is a scan over scaled probabilities. The probit gate is
evaluated once for each distinct row of its design matrix, by Gauss–Hermite quadrature.
"""

import math

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

from pymc_smoothmix.model.mixing.stationary import compute_stationary_distribution
from pymc_smoothmix.model.priors.distributions import DirichletPrior, GammaPrior

QUADRATURE_NODE_COUNT = 16


def build_plain_model(spec):
    y, matrices = spec.data.y, spec.build_matrices(spec.data.frame)
    with pm.Model() as model:
        for prior in spec.priors:
            _declare_variable(prior, model, spec.conjugate_prior)
        parameters = spec.compute_parameters(model.named_vars, pt)
        mu, log_sigma, *gate = parameters.coefficients
        transition, weight = parameters.transition, parameters.weight
        log_joint = pm.logp(pm.Normal.dist(mu @ matrices[0].T, pt.exp(log_sigma)), y)
        if gate:
            unique_rows, row_index = np.unique(matrices[-1], axis=0, return_inverse=True)
            log_weights = _compute_probit_log_weights(gate[0] @ unique_rows.T, spec.component_count)
            log_joint += log_weights[:, row_index]
        elif weight is not None:
            log_joint += pt.log(weight).reshape((-1, 1))
        if transition is None:
            pm.Potential("y", pt.logsumexp(log_joint, axis=0).sum())
        else:
            pm.Potential(
                "y",
                _compute_forward_log_likelihood(log_joint, transition, spec.state_count, len(y)),
            )
    return model


def _get_parent_level(prior, values, conjugate_prior):
    """Return the hierarchy's parent value, which multiplies or is added to the variable of `prior`.

    NUTS samples that product or sum. Return None if the variable is sampled directly.
    """
    if prior.name == "state_precision":
        return values["precision"]
    if prior.name == "component_precision":
        parent_level = values["state_precision"][:, None] if conjugate_prior.state_count > 1 else 1
        return values["precision"] * parent_level
    if prior.name == "mu_offset" and not conjugate_prior.has_zero_mean_offsets:
        return values["mu_common"][0] * np.eye(prior.shape[1])[0]
    return None


def _declare_variable(prior, model, conjugate_prior):
    parents = [model[name] for name in prior.parents]
    parent_level = _get_parent_level(prior, model, conjugate_prior)
    name = prior.name if parent_level is None else f"total_{prior.name}"
    if isinstance(prior, DirichletPrior):
        pm.Dirichlet(name, prior.compute_concentration(*parents))
    elif isinstance(prior, GammaPrior):
        rate = math.prod(parents, start=prior.rate) / (1 if parent_level is None else parent_level)
        total = pm.Gamma(name, prior.alpha, rate, shape=prior.shape)
        if parent_level is not None:
            pm.Deterministic(prior.name, total / parent_level)
    else:
        cholesky_factor = np.linalg.cholesky(np.linalg.inv(prior.precision))
        sd = pt.as_tensor(prior.compute_precision_factor(*parents, xp=pt))[..., None, None] ** -0.5
        mean = prior.mean if parent_level is None else parent_level
        total = pm.MvNormal(name, mean, chol=sd * cholesky_factor, shape=prior.shape)
        if parent_level is not None:
            pm.Deterministic(prior.name, total - parent_level)


def convert_initial_point(spec, point):
    """Convert one of our posterior draws to the variables of the plain model."""
    converted = {}
    for prior in spec.priors:
        value = point[prior.name]
        parent_level = _get_parent_level(prior, point, spec.conjugate_prior)
        if parent_level is None:
            converted[prior.name] = value
        else:
            converted[f"total_{prior.name}"] = (
                value * parent_level if isinstance(prior, GammaPrior) else value + parent_level
            )
    return converted


def _compute_forward_log_likelihood(log_joint, transition, state_count, row_count):
    max_log_joint = log_joint.max(axis=0)
    emission = pt.exp(log_joint - max_log_joint).reshape((state_count, -1, row_count)).sum(axis=1).T

    def step(density, predicted, transition_matrix):
        filtered = predicted * density
        return (filtered[:, None] * transition_matrix).sum(axis=0) / filtered.sum()

    initial = compute_stationary_distribution(transition, state_count, pt)
    subsequent = pytensor.scan(step, emission[:-1], initial, transition, return_updates=False)
    predicted = pt.concatenate([initial[None], subsequent])
    return pt.log((predicted * emission).sum(axis=1)).sum() + max_log_joint.sum()


def _compute_probit_log_weights(eta, component_count):
    nodes, weights = np.polynomial.hermite_e.hermegauss(QUADRATURE_NODE_COUNT)
    other_components = np.array(
        [np.delete(np.arange(component_count), k) for k in range(component_count)]
    )
    differences = (eta[:, None] - eta[other_components])[..., None] + nodes
    cdf = pt.erfc(-differences / np.sqrt(2)) / 2
    product = pt.mul(*(cdf[:, other] for other in range(component_count - 1)))
    return pt.log(product @ (weights / weights.sum()) + 1e-300)
