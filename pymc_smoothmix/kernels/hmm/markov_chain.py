"""Updates of a hidden Markov chain's state path, and of probability vectors with Dirichlet priors.

If each series starts from the stationary distribution π(P), the conditional distribution of a row
of P given the path is not Dirichlet. The row is then proposed from the Dirichlet, and accepted with
the ratio of the remaining factors that depend on it. A free initial distribution is Dirichlet given
the first states.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.kernels.hmm.filtering import (
    CONTINUES,
    clip_probabilities,
    compute_stationary_distribution,
    filter_forward,
    sample_backward,
)
from pymc_smoothmix.kernels.jit.decorators import jitable
from pymc_smoothmix.kernels.linalg.tiles import copy
from pymc_smoothmix.kernels.random.discrete import accept_proposal
from pymc_smoothmix.kernels.random.overrelaxation import overrelax_gamma

_RANDOM_WALK_PROBABILITY = 0.15


class HiddenMarkovChain(NamedTuple):
    """The parameters, prior, state path and work arrays of a hidden Markov chain."""

    series_start: Ints  # (step,): 0 at the first step of a series, else CONTINUES
    concentration: Floats  # (state, state): of the Dirichlet prior of each row of P, excluding κ
    persistence: Floats  # (1,): κ, which is added to the diagonal of `concentration`
    persistence_prior: Floats  # shape and rate of the gamma prior of κ; empty if κ is fixed at 0
    transition: Floats  # (state, state): P
    # (state,): of the Dirichlet prior of `initial`; empty if the chain starts from π(P)
    initial_concentration: Floats
    initial: Floats  # (1, state): the free initial distribution
    path: Ints  # (step,)
    counts: Floats  # (state + 1, state): transition counts plus κ·I, then initial-state counts
    emission: Floats  # (state, step)
    predicted: Floats  # (step + 1, state): the output of `filter_forward`


def create_hidden_markov_chain(
    series_start: Ints,
    concentration: Floats,
    persistence_prior: Floats,
    initial_concentration: Floats,
) -> HiddenMarkovChain:
    step_count, state_count = len(series_start), len(concentration)
    return HiddenMarkovChain(
        series_start=np.minimum(series_start, 0),
        concentration=concentration,
        persistence=np.zeros(1),
        persistence_prior=persistence_prior,
        transition=concentration / concentration.sum(axis=1, keepdims=True),
        initial_concentration=initial_concentration,
        initial=np.full((1, state_count), 1 / state_count),
        path=np.zeros(step_count, dtype=np.int64),
        counts=np.zeros((state_count + 1, state_count)),
        emission=np.ones((state_count, step_count)),
        predicted=np.empty((step_count + 1, state_count)),
    )


@jitable
def draw_state_path(rng: np.random.Generator, chain: HiddenMarkovChain) -> float:
    """Draw `chain.path` by forward filtering and backward sampling.

    Return the log-likelihood of `chain.emission`, with the path marginalised.
    """
    initial = chain.initial
    if not len(chain.initial_concentration):
        initial = compute_stationary_distribution(chain.transition).reshape(1, -1)
    transition = clip_probabilities(chain.transition).reshape(1, len(chain.transition), -1)
    log_likelihood = filter_forward(
        chain.emission, chain.series_start, transition, initial, chain.predicted
    )
    if len(chain.transition) > 1:
        sample_backward(
            rng, chain.emission, chain.series_start, chain.transition, chain.predicted, chain.path
        )
    return log_likelihood


@jitable
def draw_transition(
    rng: np.random.Generator,
    chain: HiddenMarkovChain,
    log_factor: Callable[[Any], float],
    context: Any,
) -> float:
    """Update P given the path, any free initial distribution, and κ given P.

    `log_factor` and `context` are as in `update_probability_rows`. Return the fraction of the rows
    of P whose proposals were accepted.
    """
    counts, path, state_count = chain.counts, chain.path, len(chain.transition)
    counts.fill(0.0)
    sojourn_start = 0
    # Count one sojourn at a time, because most steps do not change the state.
    for t in range(len(path) + 1):
        if t == len(path) or chain.series_start[t] != CONTINUES or path[t] != path[t - 1]:
            counts[path[sojourn_start], path[sojourn_start]] += max(t - sojourn_start - 1, 0)
            if t < len(path):
                counts[
                    path[t - 1] if chain.series_start[t] == CONTINUES else state_count, path[t]
                ] += 1.0
            sojourn_start = t
    for i in range(state_count):
        counts[i, i] += chain.persistence[0]
    acceptance_rate = update_probability_rows(
        rng, chain.transition, chain.concentration, counts, log_factor, context
    )
    draw_dirichlet(rng, chain.initial_concentration, counts[-1], chain.initial[0])
    if len(chain.persistence_prior):
        current = chain.persistence[0]
        proposed = current * math.exp(3.0 / state_count * rng.standard_normal())
        if accept_proposal(
            rng,
            _compute_persistence_log_density(chain, proposed)
            - _compute_persistence_log_density(chain, current),
        ):
            chain.persistence[0] = proposed
    return acceptance_rate


@jitable
def draw_dirichlet(
    rng: np.random.Generator, concentration: Floats, counts: Floats, out: Floats
) -> None:
    """Draw `out` from Dirichlet(concentration + counts). An empty `concentration` has no effect."""
    total = 0.0
    for index, shape in enumerate(concentration):
        out[index] = max(rng.standard_gamma(shape + counts[index]), 1e-300)
        total += out[index]
    for index in range(len(concentration)):
        out[index] /= total


@jitable
def _compute_persistence_log_density(chain: HiddenMarkovChain, kappa: float) -> float:
    """Return the log density of log κ given P, up to a constant."""
    log_density = chain.persistence_prior[0] * math.log(kappa) - chain.persistence_prior[1] * kappa
    for i, row in enumerate(chain.concentration):
        log_density += math.lgamma(row.sum() + kappa) - math.lgamma(row[i] + kappa)
        log_density += kappa * math.log(chain.transition[i, i])
    return log_density


@jitable
def compute_log_initial_probability(chain: HiddenMarkovChain) -> float:
    """Return Σ log π(s_1) over the series, or 0 if the initial distribution is free."""
    if len(chain.initial_concentration):
        return 0.0
    stationary, total = compute_stationary_distribution(chain.transition), 0.0
    for state in range(len(stationary)):
        total += chain.counts[-1, state] * math.log(stationary[state])
    return total


@jitable
def update_probability_rows(
    rng: np.random.Generator,
    probabilities: Floats,
    concentration: Floats,
    counts: Floats,
    log_factor: Callable[[Any], float],
    context: Any,
) -> float:
    """Update each row p of `probabilities` in place by a Metropolis–Hastings step.

    The target is Dirichlet(p | concentration + counts)·exp(log_factor(context)), where `log_factor`
    reads `probabilities` through `context`. Return the fraction of rows whose proposals were
    accepted.
    """
    row_count, category_count = probabilities.shape
    current_log_factor, accepted_count = log_factor(context), 0
    shape, previous_row = np.empty(category_count), np.empty(category_count)
    for i in range(row_count):
        for j in range(category_count):
            shape[j], previous_row[j] = concentration[i, j] + counts[i, j], probabilities[i, j]
        log_ratio = _propose_row(rng, shape, probabilities[i])
        proposed_log_factor = log_factor(context)
        if accept_proposal(rng, log_ratio + proposed_log_factor - current_log_factor):
            current_log_factor, accepted_count = proposed_log_factor, accepted_count + 1
        else:
            copy(previous_row, probabilities[i], category_count)
    return accepted_count / row_count


@jitable
def _propose_row(rng: np.random.Generator, shape: Floats, row: Floats) -> float:
    """Overwrite `row` with a proposal, and return the Dirichlet's part of the log acceptance ratio.

    The proposal is usually an overrelaxation that is reversible with respect to Dirichlet(shape),
    for which the result is 0. Otherwise it is a random walk on the log ratios, which mixes when the
    non-conjugate factor dominates the counts, as with many short series.
    """
    log_ratio, total, is_random_walk = 0.0, 0.0, rng.random() < _RANDOM_WALK_PROBABILITY
    # Scaling by this variate turns the row into independent gamma variables.
    scale = rng.standard_gamma(shape.sum())
    for j in range(len(row)):
        if is_random_walk:
            log_step = rng.standard_normal() / math.sqrt(shape[j] * len(row))
            row[j] *= math.exp(log_step)
            log_ratio += shape[j] * log_step
        else:
            row[j] = max(overrelax_gamma(rng, scale * row[j], shape[j]), 1e-300)
        total += row[j]
    for j in range(len(row)):
        row[j] /= total
        log_ratio -= shape[j] * math.log(total) if is_random_walk else 0.0
    return log_ratio
