"""An independent NumPy and SciPy implementation of the smooth mixture, for tests to compare with.

A `point` maps the names of the model's free variables to their untransformed values.
"""

from functools import cache, singledispatch
from itertools import compress

import numpy as np
from scipy import special, stats

from pymc_smoothmix.model.mixing.gate import ProbitGate
from tests import group_reference
from tests.reference_families import DISTRIBUTIONS, convert_to_default_links


def compute_log_density(family_name, y, *eta):
    return DISTRIBUTIONS[family_name].log_density(y, *eta)


def draw_response(family_name, rng, *eta):
    return DISTRIBUTIONS[family_name].draw(rng, *eta)


def compute_column_masks(effects, point):
    """Return whether each column is included (coefficient set, column)."""
    design = effects.design
    masks = np.ones(point[f"{effects.name}_slab"].shape, dtype=bool)
    for index, term in enumerate(effects.selectable_terms):
        included = _apply_heredity(effects, point[f"{effects.name}_included"])
        masks[:, design.term_indices == design.terms.index(term)] = included[..., index, None]
    if (column_mask := effects.coefficient_sets.column_mask) is not None:
        masks &= column_mask == 1
    return masks


def _apply_heredity(effects, included):
    """Return `included` with each term excluded whose parent is excluded."""
    effective = np.array(included)
    for child, parent in effects.heredity:
        effective[..., child] *= included[..., parent]
    return effective


def _get_scales(effects, point):
    """Return the learnt multiplier (1 + column,) of each coefficient's prior sd, or 1."""
    if not (prior := effects.prior.scales):
        return np.ones(len(effects.labels))
    scale_by_term = dict(zip(prior.labels, point[f"{effects.name}_scale"], strict=True))
    terms = [effects.design.parent_terms[index] for index in effects.design.term_indices]
    return np.array([scale_by_term.get(term, 1.0) for term in ["Intercept", *terms]])


def _get_slope_scales(effects, point):
    """Return the multipliers (set, column) of the slopes. A contrast has the differences' scale."""
    sets = effects.coefficient_sets
    labels = sets.labels[sets.slope_sets]
    scales = np.tile(_get_scales(effects, point)[1:], (len(labels), 1))
    if effects.prior.scales and "(differences)" in effects.prior.scales.labels:
        is_contrast = [label.startswith("contrast") for label in labels]
        scales[is_contrast] = point[f"{effects.name}_scale"][-1]
    return scales


@cache
def _list_scale_distributions(effects):
    """Return the scales' priors: half-Cauchy if selectable and multi-column, else 1/√Ga(½, ½)."""
    design = effects.design
    column_counts = dict(zip(design.terms, np.bincount(design.term_indices), strict=True))
    half_cauchy_scales = {"(differences)": 0.3} | {
        term: column_counts[term] ** -0.5
        for term in effects.selectable_terms
        if column_counts[term] > 1
    }
    half_cauchy_scales |= dict.fromkeys(compress(design.terms, design.find_smooth_terms()), 0.5)
    return [
        stats.halfcauchy(scale=half_cauchy_scales[term])
        if term in half_cauchy_scales
        else stats.gengamma(0.5, -2, scale=0.5**0.5)
        for term in (effects.prior.scales.labels if effects.prior.scales else ())
    ]


def bound_dispersion(spec, etas):
    """Return the η of the family's parameters, with the minimum sd of a component applied."""
    if not spec.components.dispersion_bound:
        return etas
    limit, knot = spec.components.dispersion_bound
    location, dispersion, *others = etas
    exponent = {"gamma": -2, "weibull": -1, "beta": -2}.get(spec.family.name, 1)
    log_sd = np.maximum(dispersion / exponent, limit / exponent - np.maximum(location - knot, 0))
    return [location, exponent * log_sd, *others]


def compute_linear_predictors(spec, point, matrices):
    """Return η (component, row) for each predictor. The gate is last, and 0 for one component."""
    etas = []
    for predictor, matrix in zip(spec.predictors, matrices, strict=False):
        effects = predictor.fixed_effects
        sets = effects.coefficient_sets
        coefficients = np.zeros((len(sets.labels), matrix.shape[1]))
        coefficients[sets.intercept_sets, 0] = point.get(f"{effects.name}_intercept", [])
        if effects.design.columns:
            masks = compute_column_masks(effects, point)
            coefficients[sets.slope_sets, 1:] = point[f"{effects.name}_slab"] * masks
        groups = group_reference.compute_group_contribution(spec, effects.name, point, matrices)
        etas.append(sets.sharing_matrix @ coefficients @ matrix.T + groups)
    return etas if spec.component_count > 1 else [*etas, np.zeros_like(etas[0])]


def compute_probit_log_weights(eta):
    """Return the multinomial probit's log weights (component, row), by the trapezoid rule."""
    step = 0.8 / np.sqrt(len(eta))  # the integrand's sd is at least 1/√(component count)
    utility = np.arange(eta.min() - 9, eta.max() + 9, step)[:, None, None]
    log_cdf = special.log_ndtr(utility - eta)
    others_log_cdf = [np.delete(log_cdf, k, axis=1).sum(axis=1) for k in range(len(eta))]
    log_integrand = stats.norm.logpdf(utility - eta) + np.stack(others_log_cdf, 1)
    return special.logsumexp(log_integrand, 0) + np.log(step)


@singledispatch
def _get_gate_functions(mixing):
    """Return the map from η to log weights, and the `Generator` method for the utilities' noise."""
    return lambda eta: special.log_softmax(eta, axis=0), np.random.Generator.gumbel


@_get_gate_functions.register
def _get_probit_gate_functions(mixing: ProbitGate):
    return compute_probit_log_weights, np.random.Generator.normal


def _compute_inputs(spec, point, matrices):
    """Return the distribution's arguments (component, row), the gate's η, and the row data."""
    *etas, gate = compute_linear_predictors(spec, point, matrices)
    names = spec.observation_spec.column_names
    data = dict(zip(names, matrices[-1].T, strict=True)) if names else {}
    etas[0] = etas[0] + data.get("offset", 0)
    etas = bound_dispersion(spec, etas)
    trials = [data["trials"] + 0 * gate] if "trials" in data else []
    if spec.family.members:
        trials = [np.indices(gate.shape)[0]]
    return [*convert_to_default_links(spec.family, etas), *trials], gate, data


def compute_log_likelihood(spec, point, y, matrices):
    """Return the weighted log-likelihood of each row (row,), or of each group in a panel."""
    arguments, gate, data = _compute_inputs(spec, point, matrices)
    distribution = DISTRIBUTIONS[spec.family.name]
    compute_log_weights, _ = _get_gate_functions(spec.mixing.base)
    log_weights, log_densities = compute_log_weights(gate), distribution.log_density(y, *arguments)
    row_weights, log_truncation_mass = data.get("weight", 1), 0
    if "censored_lower" in data:

        def compute_log_probability(lower, upper):
            """Return log P(lower ≤ Y ≤ upper)."""
            start = lower - spec.family.support.is_discrete
            probability = distribution.cdf(upper, *arguments) - distribution.cdf(start, *arguments)
            with np.errstate(divide="ignore"):
                return np.log(probability)

        lower, upper = data["truncated_lower"], data["truncated_upper"]
        is_left_censored = y == data["censored_lower"]
        is_right_censored = y == data["censored_upper"]
        log_densities = np.where(is_left_censored, compute_log_probability(lower, y), log_densities)
        log_densities = np.where(
            is_right_censored, compute_log_probability(y, upper), log_densities
        )
        log_masses = log_weights + compute_log_probability(lower, upper)
        log_truncation_mass = special.logsumexp(log_masses, axis=0)
    if "unit" in data:
        membership = np.equal.outer(data["unit"], np.unique(data["unit"]))
        group_log_densities = (row_weights * (log_densities - log_truncation_mass)) @ membership
        log_joint = log_weights[:, membership.argmax(axis=0)] + group_log_densities
        return special.logsumexp(log_joint, axis=0)
    log_likelihood = special.logsumexp(log_weights + log_densities, axis=0)
    return row_weights * (log_likelihood - log_truncation_mass)


def compute_log_prior(spec, point):
    total = group_reference.compute_log_prior(spec, point)
    for effects in spec.spike_slab_terms:
        name, prior = effects.name, effects.prior
        intercepts = point.get(f"{name}_intercept", [])
        sd = prior.intercept_sd * _get_scales(effects, point)[0]
        total += stats.norm.logpdf(intercepts, prior.intercept_mean, sd).sum()
        pairs = zip(_list_scale_distributions(effects), point.get(f"{name}_scale", []), strict=True)
        total += sum(distribution.logpdf(scale) for distribution, scale in pairs)
        if effects.selectable_terms:
            inclusion = point.get(f"{name}_inclusion", prior.inclusion)
            total += stats.bernoulli.logpmf(point[f"{name}_included"], inclusion).sum()
            if prior.inclusion_beta:
                total += stats.beta.logpdf(inclusion, *prior.inclusion_beta)
        if effects.design.columns:
            for slab, mask, precision in _iterate_slabs(effects, point):
                total += stats.norm.logpdf(slab[~mask], 0, prior.pseudo_prior_sd).sum()
                if mask.any():
                    covariance = _compute_slab_covariance(precision, mask)
                    total += stats.multivariate_normal.logpdf(slab[mask], cov=covariance)
    return total


def _iterate_slabs(effects, point):
    """Yield each coefficient set's slab values, column mask and prior precision matrix."""
    slabs, prior = point[f"{effects.name}_slab"], effects.prior
    inverse_scales = prior.root_scale / _get_slope_scales(effects, point)
    precisions = (prior.precision * np.outer(row, row) for row in inverse_scales)
    return zip(slabs, compute_column_masks(effects, point), precisions, strict=True)


def _compute_slab_covariance(precision, mask):
    """Return the covariance given zeros outside `mask`, as the paper's Schur complement."""
    covariance = np.linalg.inv(precision)
    cross, excluded = covariance[mask][:, ~mask], covariance[~mask][:, ~mask]
    return covariance[mask][:, mask] - cross @ np.linalg.solve(excluded, cross.T)


def transform_point(point):
    """Return a `point` of spike-and-slab variables in terms of PyMC's value variables."""
    transforms = {"scale": ("_log__", np.log), "inclusion": ("_logodds__", special.logit)}
    transforms |= {
        "sd": ("_log__", np.log),
        "correlation": ("_interval__", lambda c: 2 * np.arctanh(c)),
    }
    values = {}
    for name, value in point.items():
        suffix, forward = transforms.get(name.rpartition("_")[2], ("", np.asarray))
        values[name + suffix] = forward(value)
    return values


def draw_prior(spec, rng):
    """Draw a `point` of the spike-and-slab variables and group-level terms from their prior."""
    point = group_reference.draw_prior(spec, rng)
    for effects in spec.spike_slab_terms:
        name, prior, sets = effects.name, effects.prior, effects.coefficient_sets
        intercept_count = len(sets.labels[sets.intercept_sets])
        slope_set_count = len(sets.labels[sets.slope_sets])
        if distributions := _list_scale_distributions(effects):
            point[f"{name}_scale"] = np.array([d.rvs(random_state=rng) for d in distributions])
        if intercept_count:
            sd = prior.intercept_sd * _get_scales(effects, point)[0]
            point[f"{name}_intercept"] = rng.normal(prior.intercept_mean, sd, intercept_count)
        if term_count := len(effects.selectable_terms):
            shape = term_count if sets.shares_indicators else (slope_set_count, term_count)
            inclusion = prior.inclusion
            if prior.inclusion_beta:
                point[f"{name}_inclusion"] = inclusion = np.array(rng.beta(*prior.inclusion_beta))
            point[f"{name}_included"] = _apply_heredity(effects, rng.binomial(1, inclusion, shape))
        if column_count := len(effects.design.columns):
            shape = slope_set_count, column_count
            point[f"{name}_slab"] = rng.normal(0, prior.pseudo_prior_sd, shape)
            for slab, mask, precision in _iterate_slabs(effects, point):
                cholesky = np.linalg.cholesky(_compute_slab_covariance(precision, mask))
                slab[mask] = cholesky @ rng.normal(size=mask.sum())
    return point


def simulate_response(spec, point, matrices, rng):
    """Draw y (row,). A row that the truncation rejects redraws both its component and its y."""
    arguments, gate, data = _compute_inputs(spec, point, matrices)
    _, draw_noise = _get_gate_functions(spec.mixing.base)
    rows = np.arange(gate.shape[1])
    # In a panel, each row takes the component drawn for the first row of its group.
    first_rows = (data["unit"][:, None] == data["unit"]).argmax(axis=0) if "unit" in data else rows
    lower, upper = data.get("truncated_lower", -np.inf), data.get("truncated_upper", np.inf)
    y, is_rejected = np.zeros(len(rows)), np.ones(len(rows), dtype=bool)
    while is_rejected.any():
        allocation = (gate + draw_noise(rng, size=gate.shape)).argmax(axis=0)[first_rows]
        draws = draw_response(spec.family.name, rng, *(a[allocation, rows] for a in arguments))
        y[is_rejected] = draws[is_rejected]
        is_rejected = (y < lower) | (y > upper)
    return np.clip(y, data.get("censored_lower"), data.get("censored_upper"))
