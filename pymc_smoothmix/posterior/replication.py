"""A joint draw of the response at one value of the parameters, with new allocations."""

from functools import singledispatch

import numpy as np

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.data.time_series import SequenceIndex
from pymc_smoothmix.kernels.hmm.filtering import simulate_path
from pymc_smoothmix.model.mixing.base import Mixing
from pymc_smoothmix.model.mixing.markov import MarkovMixing
from pymc_smoothmix.model.mixing.panel import PanelMixing
from pymc_smoothmix.prediction.mixtures.base import sample_response
from pymc_smoothmix.prediction.mixtures.markov import MarkovMixture
from pymc_smoothmix.prediction.mixtures.posterior import PosteriorMixture


def simulate_response(
    mixture: PosteriorMixture,
    rows: Ints,
    sequence_index: SequenceIndex | None,
    rng: np.random.Generator,
) -> Floats:
    """Return a draw of y at `rows` from a `mixture` of one parameter draw.

    `mixture` must not be conditioned on y. Any lags of y keep their values in its matrices.
    """
    eta = mixture.compute_eta(rows)
    noise = _prepare_allocation(mixture.spec.mixing, mixture, rows, sequence_index, eta[-1], rng)
    y, _ = sample_response(mixture.evaluator, eta, noise, rng)
    return y[:, 0]


@singledispatch
def _prepare_allocation(
    mixing: Mixing,
    mixture: PosteriorMixture,
    rows: Ints,
    sequence_index: SequenceIndex | None,
    log_weights: Floats,
    rng: np.random.Generator,
) -> Floats:
    """Return the Gumbel noise for allocating rows by argmax(`log_weights` + noise).

    Both have shape (component, row, 1). A registration may modify `log_weights` in place.
    """
    return rng.gumbel(size=log_weights.shape)


@_prepare_allocation.register
def _prepare_group_allocation(
    mixing: PanelMixing,
    mixture: PosteriorMixture,
    rows: Ints,
    sequence_index: None,
    log_weights: Floats,
    rng: np.random.Generator,
) -> Floats:
    """Give all rows of a group the same noise, and thus the same component."""
    group_index = np.asarray(mixture.observation_data.group_index[rows], dtype=int)
    return rng.gumbel(size=(mixing.component_count, group_index.max() + 1, 1))[:, group_index]


@_prepare_allocation.register
def _prepare_markov_allocation(
    mixing: MarkovMixing,
    mixture: PosteriorMixture,
    rows: Ints,
    sequence_index: SequenceIndex,
    log_weights: Floats,
    rng: np.random.Generator,
) -> Floats:
    """Simulate a path, and give weight 0 to the components of every other state or history."""
    row_steps, series_starts = sequence_index
    chain = MarkovMixture(mixture, np.full(len(row_steps), np.nan), sequence_index)
    transitions, initial = chain.compute_transitions(slice(None))[0], chain.initial[0]
    uniforms = rng.random(len(series_starts))
    path = simulate_path(uniforms, series_starts, transitions.copy(), initial.copy())
    histories = np.arange(len(log_weights)) // mixing.components_per_state
    log_weights[histories[:, None] != path[row_steps[rows]]] = -np.inf
    return rng.gumbel(size=log_weights.shape)
