"""The PyTensor implementation of each `Mixing`: log weights, marginal likelihood and allocations.

`build_marginal_logp` and `draw_allocations` dispatch on the dependence between rows. Their default
is independent rows. The weights and utilities dispatch on `mixing.base`, the form of the weights.
"""

from functools import singledispatch
from typing import Any

import pymc as pm
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.tensor import TensorVariable

from pymc_smoothmix.distributions.kernel_ops import (
    MarkovLogLikelihood,
    MarkovPath,
    ProbitLogWeights,
)
from pymc_smoothmix.distributions.mixture_graph import MixtureGraph
from pymc_smoothmix.kernels.hmm.filtering import CONTINUES
from pymc_smoothmix.kernels.likelihood.probit import build_probit_quadrature
from pymc_smoothmix.model.mixing.base import Mixing
from pymc_smoothmix.model.mixing.gate import LogitGate, ProbitGate
from pymc_smoothmix.model.mixing.markov import MarkovMixing
from pymc_smoothmix.model.mixing.panel import PanelMixing

_EXCLUDED_UTILITY = -1e300


@singledispatch
def build_marginal_logp(
    mixing: Mixing, graph: MixtureGraph, log_density: TensorVariable
) -> TensorVariable:
    """Sum the allocations out of `log_density` (component, row).

    The result is pointwise (row,) if the rows are independent, and otherwise a scalar.
    """
    log_weights = _build_log_weights(mixing.base, graph)

    def marginalize(log_terms: TensorVariable) -> TensorVariable:
        if mixing.component_count == 1:
            return log_terms[0]
        return pt.logsumexp(log_weights + log_terms, axis=0)

    logp = marginalize(log_density)
    if graph.spec.observation_spec.is_truncated:
        logp -= marginalize(graph.build_truncation_log_mass())
    return graph.apply_row_weights(logp)


@singledispatch
def draw_allocations(mixing: Mixing, graph: MixtureGraph, rng: Any) -> tuple[Any, TensorVariable]:
    """Return the next generator and each row's component index (row,), drawn from the prior."""
    return _draw_argmax(graph, *_build_utilities(mixing.base, graph), rng)


@singledispatch
def _build_log_weights(mixing: Mixing, graph: MixtureGraph) -> TensorVariable:
    """Return log ω (component, row or 1). Under a Markov chain, ω is conditional on the state."""
    shape = mixing.component_count, 1
    weight = graph.parameters.weight
    return pt.zeros(shape) if weight is None else pt.log(weight).reshape(shape)


@singledispatch
def _build_utilities(mixing: Mixing, graph: MixtureGraph) -> tuple[TensorVariable, Any]:
    """Return utilities (component, row) and a distribution of noise to add before the argmax.

    The default is the Gumbel-max trick. Truncation reweights each component by its probability of
    a response within the bounds.
    """
    utilities = pt.zeros_like(graph.family_inputs[0]) + _build_log_weights(mixing, graph)
    if graph.spec.observation_spec.is_truncated:
        utilities += graph.build_truncation_log_mass()
    return utilities, pm.Gumbel


def _draw_argmax(
    graph: MixtureGraph,
    utilities: TensorVariable,
    noise_distribution: Any,
    rng: Any,
    group_index: TensorVariable | None = None,
) -> tuple[Any, TensorVariable]:
    """Draw argmax(utilities + noise). Rows with equal `group_index` (row,) share their noise."""
    column_count = graph.row_count if group_index is None else group_index.max() + 1
    shape = graph.spec.component_count, column_count
    rng, noise = noise_distribution.dist(0.0, 1.0, shape=shape, rng=rng, return_next_rng=True)
    row_noise = noise if group_index is None else noise[:, group_index]
    return rng, (utilities + row_noise).argmax(axis=0)


# Gates


@_build_log_weights.register
def _build_logit_log_weights(mixing: LogitGate, graph: MixtureGraph) -> TensorVariable:
    return pt.special.log_softmax(graph.gate_eta, axis=0)


@_build_log_weights.register
def _build_probit_log_weights(mixing: ProbitGate, graph: MixtureGraph) -> TensorVariable:
    return ProbitLogWeights()(graph.gate_eta, *build_probit_quadrature(mixing.component_count))[0]


@_build_utilities.register
def _build_probit_utilities(mixing: ProbitGate, graph: MixtureGraph) -> tuple[TensorVariable, Any]:
    """Use the latent normal utilities, which need no quadrature, unless y is truncated."""
    if graph.spec.observation_spec.is_truncated:
        return _build_utilities.dispatch(Mixing)(mixing, graph)
    return graph.gate_eta, pm.Normal


# Panels


@build_marginal_logp.register
def _build_panel_logp(
    mixing: PanelMixing, graph: MixtureGraph, log_density: TensorVariable
) -> TensorVariable:
    """Return Σ_g log Σ_k ω_gk·Π_{i∈g} f_k(y_i), where g ranges over the groups."""
    if mixing.component_count == 1:
        return build_marginal_logp(mixing.base, graph, log_density).sum()
    group_index = graph.observations.group_index.astype("int64")
    zeros = pt.zeros((mixing.component_count, group_index.max() + 1))
    group_log_density = zeros[:, group_index].inc(graph.apply_row_weights(log_density))
    group_sizes = zeros[0][group_index].inc(1.0)
    # The weights are given by row, so each row contributes an equal fraction of its group's term.
    log_joint = _build_log_weights(mixing.base, graph) + group_log_density[:, group_index]
    return (pt.logsumexp(log_joint, axis=0) / group_sizes[group_index]).sum()


@draw_allocations.register
def _draw_panel_allocations(
    mixing: PanelMixing, graph: MixtureGraph, rng: Any
) -> tuple[Any, TensorVariable]:
    # The rows of a group have equal utilities, so shared noise allocates them to one component.
    utilities, noise_distribution = _build_utilities(mixing.base, graph)
    group_index = graph.observations.group_index.astype("int64")
    return _draw_argmax(graph, utilities, noise_distribution, rng, group_index)


# Markov chains


def _build_markov_arguments(
    mixing: MarkovMixing, graph: MixtureGraph
) -> tuple[TensorVariable, ...]:
    """Return the series starts, transition matrices and initial probabilities for the Ops."""
    (row_steps, series_starts), parameters = graph.sequence_variables, graph.parameters
    design = graph.last_design[pt.argsort(row_steps)]
    transitions = mixing.compute_transitions(parameters, design, pt)
    if mixing.has_constant_transitions:  # Every series then starts from one distribution.
        series_starts, first = pt.minimum(series_starts, 0), transitions[0]
        initial = mixing.compute_initial_histories(parameters.initial, first, pt)[None]
    else:
        first = transitions[pt.nonzero(pt.neq(series_starts, CONTINUES))]
        initial = mixing.compute_initial_histories(parameters.initial, first, pt)
    return series_starts, transitions, initial


@build_marginal_logp.register
def _build_markov_logp(
    mixing: MarkovMixing, graph: MixtureGraph, log_density: TensorVariable
) -> TensorVariable:
    """Sum over the components within each state, then over paths by the forward algorithm."""
    row_steps, series_starts = graph.sequence_variables
    row_log_emission = log_density
    if mixing.components_per_state > 1:
        row_log_emission += _build_log_weights(mixing, graph)
        shape = mixing.state_count, mixing.components_per_state, -1
        row_log_emission = pt.logsumexp(row_log_emission.reshape(shape), axis=1)
    # Subtracting the row maxima prevents underflow. Steps without a row have log emission 0.
    row_maxima = disconnected_grad(row_log_emission.max(axis=0))
    log_emission = pt.zeros((mixing.state_count * graph.spec.history_count, series_starts.shape[0]))
    log_emission = log_emission[:, row_steps].set(row_log_emission - row_maxima)
    outputs = MarkovLogLikelihood()(log_emission, *_build_markov_arguments(mixing, graph))
    return outputs[0][0] + row_maxima.sum()


@draw_allocations.register
def _draw_markov_allocations(
    mixing: MarkovMixing, graph: MixtureGraph, rng: Any
) -> tuple[Any, TensorVariable]:
    """Draw a state path, then each row's component within its state."""
    row_steps, series_starts = graph.sequence_variables
    rng, uniforms = pm.Uniform.dist(shape=series_starts.shape, rng=rng, return_next_rng=True)
    path = MarkovPath()(uniforms, *_build_markov_arguments(mixing, graph))
    if mixing.order:
        return rng, path[row_steps]
    utilities, noise_distribution = _build_utilities(mixing, graph)
    is_in_state = pt.eq(mixing.component_states[:, None], path[row_steps])
    utilities = pt.switch(is_in_state, utilities, _EXCLUDED_UTILITY)
    return _draw_argmax(graph, utilities, noise_distribution, rng)
