"""Free variables that are defined by a `Prior`.

Each subclass of `Prior` registers its default transform, support point, random draw and logp here.
"""

import math
from functools import singledispatch
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions import transforms
from pymc.distributions.distribution import _support_point
from pymc.logprob.abstract import _logprob
from pytensor.tensor import TensorVariable
from scipy.special import gammainc

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.distributions.specified import SpecifiedRV
from pymc_smoothmix.families.float64 import use_float64
from pymc_smoothmix.model.priors.distributions import (
    BernoulliPrior,
    DirichletPrior,
    GammaPrior,
    LaplacePrior,
    NormalPrior,
    Prior,
)
from pymc_smoothmix.model.priors.group_level import (
    HalfStudentTPrior,
    PartialCorrelationPrior,
    StandardNormalPrior,
)


class ConjugateRV(SpecifiedRV):
    """A variable whose distribution is the `Prior` in `spec`, with its parents as parameters.

    The step methods use the Op's class to determine their competence.
    """

    name = "conjugate"
    _print_name = ("Conjugate", "\\operatorname{Conjugate}")
    spec: Prior


class ExpertPriorRV(ConjugateRV):
    """A variable of a Markov chain or group-level term, beside spike-and-slab experts."""


class TwoPartPriorRV(ConjugateRV):
    """A variable of the two-part model."""


def add_prior_variable(
    model: pm.Model, prior: Prior, rv_class: type[ConjugateRV]
) -> TensorVariable:
    """Add the variable that `prior` defines to `model`, which must already contain its parents."""
    coords = {model.name_for(dim): list(labels) for dim, labels in prior.coords.items()}
    model.add_coords(coords)
    parents = [model[model.name_for(name)] for name in prior.parents]
    rv = rv_class.build(prior, _draw_prior, parents, _get_ndim_supp(prior))
    return model.register_rv(
        rv, prior.name, dims=tuple(coords), default_transform=get_transform(prior)
    )


@_logprob.register(ConjugateRV)
@use_float64()
def _build_rv_logp(
    op: ConjugateRV, values: Any, rng: Any, *parents: Any, **kwargs: Any
) -> TensorVariable:
    (value,) = values
    return _build_logp(op.spec, value, *parents)


@_support_point.register(ConjugateRV)
def _build_rv_support_point(op: ConjugateRV, rv: TensorVariable, *inputs: Any) -> TensorVariable:
    return pt.as_tensor(compute_support_point(op.spec))


@singledispatch
def get_transform(prior: Prior) -> Any:
    """Return the default transform to an unconstrained space, or None if none is required."""
    return None


@singledispatch
def compute_support_point(prior: Prior) -> Floats:
    """Return a central value of `prior`, which is the variable's default initial value."""
    raise NotImplementedError(f"No support point is registered for {type(prior).__name__}.")


@singledispatch
def _get_ndim_supp(prior: Prior) -> int:
    """Return the number of trailing axes that the logp reduces over."""
    return 0


@singledispatch
def _build_distribution(prior: Prior, *parents: TensorVariable, **options: Any) -> Any:
    """Return the PyMC distribution behind the default draw and logp. `options` go to `.dist`."""
    raise NotImplementedError(f"No distribution is registered for {type(prior).__name__}.")


@singledispatch
def _draw_prior(prior: Prior, *parents: TensorVariable, rng: Any) -> Any:
    """Return the next generator and a draw from `prior`."""
    return _build_distribution(prior, *parents, rng=rng, return_next_rng=True)


@singledispatch
def _build_logp(prior: Prior, value: TensorVariable, *parents: TensorVariable) -> TensorVariable:
    return pm.logp(_build_distribution(prior, *parents), value)


# Gamma, optionally truncated above


@get_transform.register
def _get_gamma_transform(prior: GammaPrior) -> Any:
    if prior.upper == np.inf:
        return transforms.log
    return transforms.Interval(0.0, np.float64(prior.upper))


@compute_support_point.register
def _compute_gamma_support_point(prior: GammaPrior) -> Floats:
    return np.full(prior.shape, min(prior.alpha / prior.rate, prior.upper / 2))


@_build_distribution.register
def _build_untruncated_gamma(prior: GammaPrior, *parents: TensorVariable, **options: Any) -> Any:
    rate = math.prod(parents, start=np.float64(prior.rate))
    return pm.Gamma.dist(np.float64(prior.alpha), rate, shape=prior.shape, **options)


def _compute_mass_below_upper(prior: GammaPrior) -> np.float64:
    return gammainc(prior.alpha, prior.rate * prior.upper)


@_draw_prior.register
def _draw_gamma(prior: GammaPrior, *parents: TensorVariable, rng: Any) -> Any:
    if prior.upper == np.inf:
        return _build_untruncated_gamma(prior, *parents, rng=rng, return_next_rng=True)
    rng, uniforms = pm.Uniform.dist(shape=prior.shape, rng=rng, return_next_rng=True)
    levels = uniforms * _compute_mass_below_upper(prior)
    return rng, pt.gammaincinv(np.float64(prior.alpha), levels) / prior.rate


@_build_logp.register
def _build_gamma_logp(
    prior: GammaPrior, value: TensorVariable, *parents: TensorVariable
) -> TensorVariable:
    logp = pm.logp(_build_untruncated_gamma(prior, *parents), value)
    if prior.upper == np.inf:
        return logp
    return pt.switch(value <= prior.upper, logp - np.log(_compute_mass_below_upper(prior)), -np.inf)


# Laplace


@compute_support_point.register
def _compute_laplace_support_point(prior: LaplacePrior) -> Floats:
    return np.zeros(prior.shape)


@_build_distribution.register
def _build_laplace(prior: LaplacePrior, penalty: TensorVariable, **options: Any) -> Any:
    return pm.Laplace.dist(0.0, penalty**-0.5, shape=prior.shape, **options)


# Dirichlet


@get_transform.register
def _get_dirichlet_transform(prior: DirichletPrior) -> Any:
    return transforms.simplex


@compute_support_point.register
def _compute_dirichlet_support_point(prior: DirichletPrior) -> Floats:
    return prior.concentration / prior.concentration.sum(axis=-1, keepdims=True)


@_get_ndim_supp.register
def _get_vector_ndim_supp(prior: DirichletPrior | NormalPrior) -> int:
    return 1


@_build_distribution.register
def _build_dirichlet(prior: DirichletPrior, *parents: TensorVariable, **options: Any) -> Any:
    return pm.Dirichlet.dist(prior.compute_concentration(*parents), **options)


# Multivariate normal, as an affine transform of standard normal variates


@compute_support_point.register
def _compute_normal_support_point(prior: NormalPrior) -> Floats:
    return np.full(prior.shape, prior.mean)


@_draw_prior.register
def _draw_normal(prior: NormalPrior, *parents: TensorVariable, rng: Any) -> Any:
    rng, noise = pm.Normal.dist(shape=prior.shape, rng=rng, return_next_rng=True)
    inverse_cholesky = np.linalg.inv(np.linalg.cholesky(prior.precision))
    precision_factor = prior.compute_precision_factor(*parents, xp=pt)
    return rng, prior.mean + noise @ inverse_cholesky / pt.sqrt(precision_factor)[..., None]


@_build_logp.register
def _build_normal_logp(
    prior: NormalPrior, value: TensorVariable, *parents: TensorVariable
) -> TensorVariable:
    cholesky = np.linalg.cholesky(prior.precision)
    precision_factor = prior.compute_precision_factor(*parents, xp=pt)
    whitened = (value - prior.mean) @ cholesky * pt.sqrt(precision_factor)[..., None]
    log_det = np.log(np.diag(cholesky)).sum() + len(cholesky) / 2 * pt.log(precision_factor)
    return pm.logp(pm.Normal.dist(shape=prior.shape), whitened).sum(axis=-1) + log_det


# The variables of a group-level term


@get_transform.register
def _get_half_t_transform(prior: HalfStudentTPrior) -> Any:
    return transforms.log


@compute_support_point.register
def _compute_half_t_support_point(prior: HalfStudentTPrior) -> Floats:
    return np.full(prior.shape, prior.scale / 2)


@_draw_prior.register
def _draw_half_t(prior: HalfStudentTPrior, rng: Any) -> Any:
    rng, noise = pm.StudentT.dist(3.0, shape=prior.shape, rng=rng, return_next_rng=True)
    return rng, np.float64(prior.scale) * abs(noise)


@_build_logp.register
def _build_half_t_logp(prior: HalfStudentTPrior, value: TensorVariable) -> TensorVariable:
    return pm.logp(pm.HalfStudentT.dist(np.float64(3), np.float64(prior.scale)), value)


@get_transform.register
def _get_correlation_transform(prior: PartialCorrelationPrior) -> Any:
    return transforms.Interval(prior.lower, prior.upper)


@compute_support_point.register
def _compute_zero_support_point(prior: PartialCorrelationPrior | StandardNormalPrior) -> Floats:
    return np.zeros(prior.shape)


@_draw_prior.register
def _draw_correlations(prior: PartialCorrelationPrior, rng: Any) -> Any:
    shapes = prior.beta_shapes
    rng, beta = pm.Beta.dist(shapes, shapes, shape=prior.shape, rng=rng, return_next_rng=True)
    return rng, 2 * beta - 1


@_build_logp.register
def _build_correlation_logp(
    prior: PartialCorrelationPrior, value: TensorVariable
) -> TensorVariable:
    return pm.logp(pm.Beta.dist(prior.beta_shapes, prior.beta_shapes), (value + 1) / 2) - np.log(2)


@compute_support_point.register
def _compute_indicator_support_point(prior: BernoulliPrior) -> Floats:
    return np.ones(prior.shape, dtype=np.int64)


@_build_distribution.register
def _build_bernoulli(prior: BernoulliPrior, **options: Any) -> Any:
    return pm.Bernoulli.dist(np.float64(prior.probability), shape=prior.shape, **options)


@_build_distribution.register
def _build_standard_normal(prior: StandardNormalPrior, **options: Any) -> Any:
    return pm.Normal.dist(shape=prior.shape, **options)
