"""An independent implementation of Geweke's models, which sums over all state paths."""

from itertools import product

import numpy as np
from scipy import linalg, special, stats

from pymc_smoothmix.kernels.conjugate.regression import NO_PRECISION
from pymc_smoothmix.model.mixing.gate import ProbitGate
from tests import group_reference, reference


def compute_stationary_distribution(p):
    """Solve the balance equations, with the last one replaced by the sum-to-one constraint."""
    equations = p.T - np.eye(len(p))
    equations[-1] = 1
    return np.linalg.solve(equations, np.eye(len(p))[-1])


def compute_orthogonal_complement(p):
    """Return an orthonormal basis of the vectors orthogonal to `p`, by a Householder reflection."""
    u = p / np.linalg.norm(p) + np.eye(len(p))[0]
    return (np.eye(len(p)) - 2 * np.outer(u, u) / (u @ u))[:, 1:]


def _compute_offset_precisions(spec, point):
    prior = spec.conjugate_prior.offset
    state_precisions = [
        1 if state < 0 else point["state_precision"][state] for state in prior.state
    ]
    factors = np.where(
        prior.state == NO_PRECISION, 1, point["precision"] * np.array(state_precisions)
    )
    return [h / s**2 * prior.precision for h, s in zip(factors, prior.scale, strict=True)]


def _multiply_parents(prior, point):
    return np.prod([point[name] for name in prior.parents])


def get_initial_probabilities(point):
    return (
        point["initial"]
        if "initial" in point
        else compute_stationary_distribution(point["transition"])
    )


def _compute_concentration(prior, point):
    return prior.concentration + (
        point["persistence"] * np.eye(*prior.shape) if prior.parents else 0
    )


def draw_prior(spec, rng):
    point = reference.draw_prior(spec, rng)
    for prior in group_reference.list_other_priors(spec):
        if prior.name == "mu_offset":
            cholesky_factors = map(
                np.linalg.cholesky, np.linalg.inv(_compute_offset_precisions(spec, point))
            )
            value = [factor @ rng.normal(size=len(factor)) for factor in cholesky_factors]
        elif hasattr(prior, "precision"):
            covariance = np.linalg.inv(prior.precision) / _multiply_parents(prior, point)
            value = rng.multivariate_normal(prior.mean, covariance, prior.shape[:-1])
        elif hasattr(prior, "rate"):
            value = rng.gamma(
                prior.alpha, 1 / prior.rate / _multiply_parents(prior, point), prior.shape
            )
        elif prior.name.endswith("_included"):
            value = rng.binomial(1, 0.5, prior.shape)
        elif prior.name == "initial":
            value = rng.dirichlet(prior.concentration)
        else:
            value = [rng.dirichlet(row) for row in _compute_concentration(prior, point)]
        point[prior.name] = np.array(value)
    return point


def compute_log_prior(spec, point):
    total = reference.compute_log_prior(spec, point)
    for prior in group_reference.list_other_priors(spec):
        value, normal = point[prior.name], stats.multivariate_normal.logpdf
        if prior.name == "mu_offset":
            covariances = np.linalg.inv(_compute_offset_precisions(spec, point))
            total += sum(normal(v, cov=c) for v, c in zip(value, covariances, strict=True))
        elif hasattr(prior, "precision"):
            covariance = np.linalg.inv(prior.precision) / _multiply_parents(prior, point)
            total += np.sum(normal(value, prior.mean, covariance))
        elif hasattr(prior, "rate"):
            rate = prior.rate * _multiply_parents(prior, point)
            total += stats.gamma.logpdf(value, prior.alpha, scale=1 / rate).sum()
        elif prior.name.endswith("_included"):
            total += value.size * np.log(0.5)
        elif prior.name == "initial":
            total += stats.dirichlet.logpdf(value, prior.concentration)
        else:
            total += sum(
                map(
                    stats.dirichlet.logpdf, value, _compute_concentration(prior, point), strict=True
                )
            )
    return total


def _mask_columns(effects, point, matrix):
    """Return `matrix` with zeros in the columns of each term that is excluded, or a part of it."""
    matrix, design = matrix.copy(), effects.design
    indicators = point.get(f"{effects.name}_included", [])
    excluded = {
        t for t, value in zip(effects.selectable_terms, indicators, strict=True) if not value
    }
    for column, index in enumerate(design.term_indices, 1):
        matrix[:, column] *= excluded.isdisjoint(
            [design.terms[index], *design.terms[index].split(":")]
        )
    return matrix


def compute_linear_predictors(spec, point, matrices):
    """Return η (component, row) for each parameter of the family and then for the gate."""
    conjugate_prior = spec.conjugate_prior
    if conjugate_prior is None:
        etas = reference.compute_linear_predictors(spec, point, matrices)
        return etas if spec.state_count == 1 else [*etas, np.zeros_like(etas[0])]
    state_count, components_per_state, x = (
        conjugate_prior.state_count,
        conjugate_prior.components_per_state,
        _mask_columns(spec.terms[0], point, matrices[0]),
    )
    mu = np.tile(
        x[:, conjugate_prior.common_columns] @ point["mu_common"],
        (state_count * components_per_state, 1),
    )
    if conjugate_prior.has_zero_mean_offsets:
        weight = point.get("weight", np.ones((state_count, 1)))
        offset_basis = linalg.block_diag(*map(compute_orthogonal_complement, weight))
        if spec.config.serial_correlation and state_count > 1:
            state_basis = compute_orthogonal_complement(
                compute_stationary_distribution(point["transition"])
            ).repeat(components_per_state, axis=0)
            offset_basis = np.hstack([state_basis, offset_basis])
        mu += offset_basis @ point["mu_offset"]
    elif "mu_offset" in point:
        mu += point["mu_offset"] @ x[:, conjugate_prior.varying_columns].T
    precision = point["precision"] * point.get("state_precision", np.ones(state_count))[:, None]
    precision = precision * point.get("component_precision", np.ones(components_per_state))
    gate = np.zeros_like(mu)
    if conjugate_prior.gate:
        z = _mask_columns(spec.terms[-1], point, matrices[-1])
        gate = conjugate_prior.gate_sharing_matrix @ point["gate_contrast"] @ z.T
    log_sigma = np.zeros_like(mu) - np.log(precision).reshape(-1, 1) / 2
    return [*reference.bound_dispersion(spec, [mu, log_sigma]), gate]


def compute_log_emission(spec, point, y, matrices):
    """Return log p(y | state) (state, row). A model without a Markov chain has one state."""
    *family_etas, gate = compute_linear_predictors(spec, point, matrices)
    if isinstance(spec.mixing, ProbitGate):
        log_weight = reference.compute_probit_log_weights(gate)
    else:
        log_weight = np.log(point.get("weight", np.ones(len(gate)))).reshape(-1, 1)
    joint = log_weight + reference.compute_log_density(spec.family.name, y, *family_etas)
    return special.logsumexp(joint.reshape(spec.state_count, -1, len(y)), axis=1)


def enumerate_paths(transition, initial, series_starts):
    """Return all state paths (path, step) and their log prior probabilities (path,)."""
    paths = np.array(list(product(range(len(transition)), repeat=len(series_starts))))
    transition_probabilities = transition[np.roll(paths, 1, axis=1), paths]
    return paths, np.log(
        np.where(series_starts >= 0, initial[paths], transition_probabilities)
    ).sum(axis=1)


def compute_path_log_joint(spec, point, y, matrices, sequence_index, observed_rows=slice(None)):
    """Return all state paths and their log joint densities with y at `observed_rows`."""
    paths, log_joint = enumerate_paths(
        point["transition"], get_initial_probabilities(point), sequence_index.series_starts
    )
    emission = compute_log_emission(spec, point, y, matrices)
    row_terms = emission[paths[:, sequence_index.row_steps], np.arange(len(y))]
    return paths, log_joint + row_terms[:, observed_rows].sum(axis=1)


def compute_log_likelihood(spec, point, y, matrices, sequence_index):
    if sequence_index is None:
        return compute_log_emission(spec, point, y, matrices).sum()
    return special.logsumexp(compute_path_log_joint(spec, point, y, matrices, sequence_index)[1])


def simulate_response(spec, point, matrices, sequence_index, rng):
    """Draw y (row,) given the parameters in `point`."""
    *family_etas, gate = compute_linear_predictors(spec, point, matrices)
    row_indices = np.arange(gate.shape[1])
    if isinstance(spec.mixing, ProbitGate):
        allocations = (gate + rng.normal(size=gate.shape)).argmax(axis=0)
    else:
        path = np.zeros(
            len(sequence_index.series_starts if sequence_index else row_indices), dtype=int
        )
        if sequence_index:
            cumulative_probabilities = np.vstack(
                [point["transition"], get_initial_probabilities(point)]
            ).cumsum(axis=1)
            for t, start in enumerate(sequence_index.series_starts):
                path[t] = cumulative_probabilities[
                    -1 if start >= 0 else path[t - 1], :-1
                ].searchsorted(rng.random())
            path = path[sequence_index.row_steps]
        weight = point.get("weight", np.ones((spec.state_count, 1)))
        component_in_state = (
            np.log(weight[path]) + rng.gumbel(size=(len(row_indices), weight.shape[1]))
        ).argmax(axis=1)
        allocations = path * weight.shape[1] + component_in_state
    return reference.draw_response(
        spec.family.name, rng, *(eta[allocations, row_indices] for eta in family_etas)
    )
