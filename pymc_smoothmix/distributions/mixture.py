"""The observed variable of every model, with the allocations and states summed out.

    p(y_i) = Σ_k ω_ik·f(y_i | η_1ik, …, η_Jik)

For a censored row, the probability of its interval replaces f. The density of a truncated row is
divided by the mixture's probability of the truncation interval. Each row's log density is
multiplied by its frequency weight.

In a panel, under a Markov chain, or with lags of y among the covariates, the rows are dependent and
the logp is a scalar, because the terms p(y_t | y_1, …, y_{t−1}) are invalid for leave-one-out.
"""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import _support_point
from pymc.logprob.abstract import _logprob
from pytensor.tensor import TensorVariable

from pymc_smoothmix.distributions.kernel_ops import Quantile
from pymc_smoothmix.distributions.mixing import build_marginal_logp, draw_allocations
from pymc_smoothmix.distributions.mixture_graph import MixtureGraph
from pymc_smoothmix.distributions.specified import SpecifiedRV
from pymc_smoothmix.families.float64 import use_float64
from pymc_smoothmix.model.spec import ModelSpec


class MixtureRV(SpecifiedRV):
    """The response (row,). Its parameters are the fields of `MixtureInputs`, flattened."""

    name = "mixture"
    _print_name = ("Mixture", "\\operatorname{Mixture}")
    spec: ModelSpec
    prefix: str  # of the names of its variables and dims, without the separator


def build_mixture_variable(
    spec: ModelSpec, inputs: list[TensorVariable], prefix: str
) -> TensorVariable:
    """Return the `MixtureRV` of `spec`. Its logp is pointwise only if the rows are independent."""
    is_pointwise = spec.mixing.has_independent_rows and not spec.data.has_lagged_response
    variable = MixtureRV.build(spec, _draw_mixture, inputs, 0 if is_pointwise else 1)
    variable.owner.op.prefix = prefix
    return variable


def _draw_mixture(spec: ModelSpec, *inputs: TensorVariable, rng: Any) -> Any:
    """Return the next generator and a draw of the response (row,)."""
    graph = MixtureGraph(spec, inputs, rng)
    rng, family = graph.rng, spec.family
    if spec.component_count == 1:
        fields = [field[0] for field in graph.family_inputs]
    else:
        rng, allocations = draw_allocations(spec.mixing, graph, rng)
        fields = [field[allocations, pt.arange(graph.row_count)] for field in graph.family_inputs]
    bounds = graph.observations.bounds and graph.observations.bounds.drop_intervals(pt)
    if family.random and not spec.observation_spec.is_truncated:
        rng, y = family.random(*fields, rng=rng)
        y = pt.clip(y, *bounds[:2]) if bounds else y  # The first two bounds are the censoring ones.
    else:
        rng, levels = pm.Uniform.dist(shape=fields[0].shape, rng=rng, return_next_rng=True)
        y = Quantile(spec.evaluator)(levels, pt.stack([*fields, *(bounds or ())]))
    return rng, y.astype("int64" if family.support.is_discrete else "float64")


@_logprob.register(MixtureRV)
@use_float64()
def _build_mixture_logp(
    op: MixtureRV, values: Any, rng: Any, *inputs: TensorVariable, **kwargs: Any
) -> TensorVariable:
    spec, y = op.spec, values[0].astype("float64")
    graph, is_valid = MixtureGraph(spec, inputs), spec.family.support.is_within_bounds(y)
    if graph.observations.bounds:
        is_valid &= graph.observations.bounds.is_observable(y)
    logp = build_marginal_logp(spec.mixing, graph, graph.build_log_density(y))
    if op.ndim_supp:
        return pt.switch(is_valid.all(), logp.sum(), -np.inf)
    return pt.switch(is_valid, logp, -np.inf)


@_support_point.register(MixtureRV)
def _build_mixture_support_point(
    op: MixtureRV, rv: TensorVariable, rng: Any, design: TensorVariable, *other_inputs: Any
) -> TensorVariable:
    return pt.full(design.shape[:1], op.spec.data.y[0], dtype=rv.dtype)
