"""The models with atoms in optimised plain PyMC, with our priors and variable names.

Each part has a separate likelihood, and the allocations are marginalised.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pymc_smoothmix.model.terms.lasso import LassoEffects
from tests.benchmarks.plain_pymc import convert_initial_point

__all__ = ["build_plain_model", "convert_initial_point"]


def build_plain_model(spec):
    """Build a two-part model under the lasso, or a Dirichlet-process mixture without selection."""
    part_data = spec.split_parts(spec.data.y, spec.build_matrices(spec.data.frame))
    with pm.Model() as model:
        for part, (y, matrices) in zip(spec.parts, part_data, strict=True):
            designs, observations = part.observation_spec.split_matrices(matrices)
            declare_part = _declare_regression if part is spec.parts[-1] else _declare_participation
            offset = 0 if observations.offset is None else observations.offset
            weight = 1 if observations.weight is None else observations.weight
            log_likelihoods = declare_part(part, y, designs, offset)
            pm.Potential(f"{part.predictors[0].name}_likelihood", (weight * log_likelihoods).sum())
    return model


def _declare_participation(part, is_positive, designs, offset):
    (effects,), (x,) = part.slab_terms, designs
    sd = effects.prior.intercept_sd * pm.Gamma(effects.intercept_precision_name, 0.5, 0.5) ** -0.5
    intercept = pm.Normal("participation_intercept", effects.prior.intercept_mean, sd, shape=1)
    eta = offset + intercept + x[:, 1:] @ _declare_slopes(effects)
    if part.family.name.endswith("cloglog"):
        return pt.switch(is_positive > 0, pt.log1mexp(-pt.exp(eta)), -pt.exp(eta))
    return -pt.softplus((1 - 2 * is_positive) * eta)


def _declare_regression(part, y, designs, offset):
    atom_count, prior, terms = part.atoms.count, part.atoms.prior, [0, 0]
    for index, effects in enumerate(part.slab_terms):
        if effects.design.columns:
            terms[index] = designs[index][:, 1:] @ _declare_slopes(effects)
    location, log_scale = terms
    if np.isfinite(prior.max_precision):
        gamma = pm.Gamma.dist(prior.shape, prior.rate)
        precision = pm.Truncated(
            "atom_precision", gamma, upper=prior.max_precision, shape=atom_count
        )
    else:
        precision = pm.Gamma("atom_precision", prior.shape, prior.rate, shape=atom_count)
    sd = pt.sqrt(prior.variance_ratio / precision)[:, None]
    mean = pm.Normal("atom_mean", prior.mean, sd, shape=(atom_count, 1))
    squares = pt.sqr(y - offset - location - mean) * pt.exp(-2 * log_scale)
    log_density = (pt.log(precision / (2 * np.pi))[:, None] - precision[:, None] * squares) / 2
    if atom_count == 1:
        return log_density[0] - log_scale

    concentration = pm.Gamma("concentration", prior.concentration_shape, prior.concentration_rate)
    stick = pm.Exponential("stick", concentration, shape=atom_count - 1)
    log_weight = pt.concatenate([pt.log1mexp(-stick), [0]]) - pt.concatenate([[0], stick.cumsum()])
    return pt.logsumexp(log_weight[:, None] + log_density, axis=0) - log_scale


def _declare_slopes(effects):
    name, column_count = effects.name, len(effects.design.columns)
    if isinstance(effects, LassoEffects):
        shape, rate = effects.penalty_shape, effects.penalty_rate
        penalty = pm.Gamma(f"{name}_penalty", shape, rate, shape=column_count)
        return pm.Laplace(f"{name}_slopes", 0, penalty**-0.5, shape=(1, column_count))[0]
    # For one column the slab is a normal, and the inverse of its learnt scale is half-normal.
    assert column_count == 1
    assert not effects.selectable_terms
    scale = pm.Deterministic(f"{name}_scale", 1 / pm.HalfNormal(f"{name}_inverse_scale", shape=1))
    sd = scale * effects.prior.precision.item() ** -0.5
    return pm.Normal(f"{name}_slab", 0, sd, shape=(1, 1))[0]
