"""Group-level terms and smooths in optimised plain PyMC, with the same priors and no selection.

Each model has a centred and a non-centred form. A smooth is in its Demmler–Reinsch basis, in which
both the prior's precision and the data's are diagonal.
"""

from itertools import compress

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.linalg import eigh

from tests.benchmarks.plain_pymc import INVERSE_LINKS, LOG_DENSITIES


def build_plain_model(spec, is_centered, point):
    """Return a model that has all our variables, some as Deterministics, and starts at `point`."""
    matrices = spec.build_matrices(spec.data.frame)
    y = spec.data.y.astype(int) if spec.family.support.is_discrete else spec.data.y
    with pm.Model() as model:
        eta = {}
        for predictor, matrix in zip(spec.predictors, matrices, strict=False):
            eta[predictor.name] = _declare_fixed_effects(
                predictor.fixed_effects, matrix, is_centered, point
            )
            for term in predictor.group_terms:
                level_matrix = matrices[-1][:, spec.observation_spec.level_columns[term.key]]
                eta[predictor.name] += _declare_group_term(term, level_matrix, is_centered, point)
        theta = {p.name: INVERSE_LINKS[p.link.name](eta[p.name]) for p in spec.family.parameters}
        log_density = LOG_DENSITIES[spec.family.name]
        if spec.component_count == 1:
            log_likelihood = log_density(y, **{name: value[:, 0] for name, value in theta.items()})
        else:
            log_joint = pt.special.log_softmax(eta["gate"], axis=1) + log_density(
                y[:, None], **theta
            )
            log_likelihood = pt.logsumexp(log_joint, axis=1)
        pm.Potential("y", log_likelihood.sum())
    for rv in model.free_RVs:
        if rv.name in point:
            model.set_initval(rv, point[rv.name])
    return model


def _declare_fixed_effects(effects, matrix, is_centered, point):
    """Return η (row, component)."""
    name, prior, design, x = effects.name, effects.prior, effects.design, matrix[:, 1:]
    sharing_matrix = effects.coefficient_sets.sharing_matrix
    set_count, scale = sharing_matrix.shape[1], np.ones(matrix.shape[1])
    smooths = list(compress(design.terms, design.find_smooth_terms()))
    if prior.scales:
        scales = [
            pm.HalfCauchy(f"{name} {label}", 0.5, initval=value)
            if label in smooths
            else 1 / pm.HalfNormal(f"{name} {label}", initval=1 / value)
            for label, value in zip(prior.scales.labels, point[f"{name}_scale"], strict=True)
        ]
        scale = pm.Deterministic(f"{name}_scale", pt.stack(scales))[prior.scales.scale_of_column]
    sd = prior.intercept_sd * (
        scale[0] if prior.scales and prior.scales.scale_of_column[0] >= 0 else 1
    )
    intercept = pm.Normal(f"{name}_intercept", prior.intercept_mean, sd, shape=set_count)
    if not design.columns:
        return intercept[None] @ sharing_matrix.T
    basis, is_smooth = np.eye(x.shape[1]), design.find_smooth_terms()[design.term_indices]
    for term in np.flatnonzero(design.find_smooth_terms()):
        block = np.ix_(*[design.term_indices == term] * 2)
        basis[block] = eigh((x.T @ x)[block], prior.precision[block])[1]
    is_standardized = is_smooth & (not is_centered)
    start = np.linalg.solve(basis, point[f"{name}_slab"].T).T
    start /= np.where(is_standardized, point[f"{name}_scale"][prior.scales.scale_of_column[1:]], 1)
    raw = pm.Flat(f"{name}_raw", shape=start.shape, initval=start)
    divisor = pt.where(is_standardized, 1, scale[1:])
    whitened = (raw / divisor) @ np.linalg.cholesky(basis.T @ prior.precision @ basis)
    pm.Potential(f"{name}_prior", -set_count * pt.log(divisor).sum() - (whitened**2).sum() / 2)
    slopes = raw * pt.where(is_standardized, scale[1:], 1)
    pm.Deterministic(f"{name}_slab", slopes @ basis.T)
    return (intercept + (x @ basis) @ slopes.T) @ sharing_matrix.T


def _declare_group_term(term, level_matrix, is_centered, point):
    """Return η (row, component) of a term with one effect, or with two correlated ones."""
    set_count, effect_count, _ = term.shape
    sd = pm.HalfStudentT(f"{term.name}_sd", 3, term.scale, shape=(set_count, effect_count))[
        ..., None
    ]
    start = point[f"{term.name}_standardized"]
    start = start * point[f"{term.name}_sd"][..., None] if is_centered else start
    standardized = pm.Flat(f"{term.name}_raw", shape=term.shape, initval=start)
    correlation = 0.0
    if term.pairs:
        correlation = pm.Uniform(f"{term.name}_correlation", -1, 1, shape=(set_count, 1))
    remainder = pt.sqrt(1 - correlation**2)
    if is_centered:
        effects, standardized = standardized, standardized / sd
        if term.pairs:
            second = (standardized[:, 1] - correlation * standardized[:, 0]) / remainder
            standardized = pt.stack([standardized[:, 0], second], axis=1)
        log_determinant = pt.log(sd).sum() + pt.log(remainder).sum()
        pm.Potential(f"{term.name}_jacobian", -term.shape[2] * log_determinant)
    elif term.pairs:
        second = correlation * standardized[:, 0] + remainder * standardized[:, 1]
        effects = sd * pt.stack([standardized[:, 0], second], axis=1)
    else:
        effects = sd * standardized
    pm.Potential(f"{term.name}_prior", -(standardized**2).sum() / 2)
    pm.Deterministic(f"{term.name}_standardized", standardized)
    level = level_matrix[:, 0].astype(int)
    by_set = sum(effects[:, a].T[level] * level_matrix[:, 1 + a, None] for a in range(effect_count))
    return by_set @ term.sharing_matrix.T
