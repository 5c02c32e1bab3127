"""Samplers of the conjugate mixtures, by mixing distribution."""

from dataclasses import replace
from functools import partial, singledispatch
from typing import NamedTuple

import numpy as np

from pymc_smoothmix.array_types import Ints
from pymc_smoothmix.data.time_series import SequenceIndex
from pymc_smoothmix.inference.samplers.conjugate.gibbs import GibbsMoves
from pymc_smoothmix.inference.samplers.conjugate.independence import build_independence_move
from pymc_smoothmix.inference.samplers.conjugate.joint import build_joint_posterior
from pymc_smoothmix.inference.samplers.sampler import MAX_JOINT_COEFFICIENTS, Sampler, TrainingRows
from pymc_smoothmix.kernels.chain import compose_moves
from pymc_smoothmix.kernels.hmm.filtering import CONTINUES
from pymc_smoothmix.kernels.moves.gibbs import (
    TRANSITION_ROWS,
    WEIGHT_ROWS,
    update_overall_precision,
)
from pymc_smoothmix.model.mixing.base import Mixing
from pymc_smoothmix.model.mixing.markov import MarkovMixing
from pymc_smoothmix.model.spec import ModelSpec

_REFINEMENT_SWEEP_COUNT = 3
_MAX_WORK = 2_000_000  # rows × components × sweeps in a draw


class GibbsOptions(NamedTuple):
    """See `ConjugateGibbs`."""

    scheme: str = "adaptive"
    sweeps: int | None = None


@singledispatch
def build_conjugate_sampler(
    mixing: Mixing,
    spec: ModelSpec,
    rows: TrainingRows,
    sequence_index: SequenceIndex | None,
    options: GibbsOptions,
    rng: np.random.Generator,
) -> Sampler:
    """Return the sampler of a conjugate mixture. By default its rows are independent."""
    assert spec.conjugate_prior
    # Rows with equal gates are adjacent, and then share one evaluation of the probit.
    rows = rows.reorder(np.lexsort(rows.matrices[-1].T))
    series_start = np.append(0, np.full(len(rows.y) - 1, CONTINUES))
    gibbs = GibbsMoves(spec, rows, series_start, options.sweeps or 1, rng)
    if spec.component_count == 1 or spec.conjugate_prior.has_zero_mean_offsets:
        return _build_gibbs_sampler(gibbs)
    joint, load = build_joint_posterior(gibbs)

    def initialize(allocation: Ints) -> None:
        gibbs.condition_on_allocation(allocation)
        joint.maximize()

    is_small = sum(view.size for view in gibbs.state.values.values()) <= MAX_JOINT_COEFFICIENTS
    return replace(
        _build_gibbs_sampler(gibbs),
        sweep=compose_moves(gibbs.sweep, load),
        prior_moves=[compose_moves(update_overall_precision.bind(gibbs.mixture), load)],
        joint=joint if options.scheme == "adaptive" and is_small else None,
        initialize=initialize,
        search_functions=[joint.likelihood.function],
        tune_count=300,
    )


@build_conjugate_sampler.register
def _build_markov_sampler(
    mixing: MarkovMixing,
    spec: ModelSpec,
    rows: TrainingRows,
    sequence_index: SequenceIndex,
    options: GibbsOptions,
    rng: np.random.Generator,
) -> Sampler:
    count = mixing.component_count
    preferred_count = (3 if mixing.components_per_state == 1 else 5) * count
    sweep_count = options.sweeps or max(min(preferred_count, _MAX_WORK // (count * len(rows.y))), 1)
    gibbs = GibbsMoves(spec, rows, sequence_index.series_starts, sweep_count, rng)
    sampler = _build_gibbs_sampler(gibbs)
    # The prior of zero-mean offsets depends on the order of the states, and the proposal does not
    # depend on the indicators.
    if gibbs.prior.has_zero_mean_offsets or len(gibbs.selections["mu"].own_indicators):
        return sampler
    return replace(sampler, build_independence_move=partial(build_independence_move, gibbs))


def _build_gibbs_sampler(gibbs: GibbsMoves) -> Sampler:
    def initialize(allocation: Ints) -> None:
        gibbs.condition_on_allocation(allocation)
        for _ in range(_REFINEMENT_SWEEP_COUNT):
            gibbs.sweep()

    statistics = {
        f"accept_{name}": gibbs.mixture.acceptance[index, None]
        for name, index in (("transition", TRANSITION_ROWS), ("weight", WEIGHT_ROWS))
        if name in gibbs.state.values
    }
    if gibbs.spec.component_count > 1:
        statistics["accept_leap"] = np.full(1, np.nan)  # unless the schedule makes such a move
    return Sampler(
        spec=gibbs.spec,
        rows=gibbs.rows,
        rng=gibbs.rng,
        state=gibbs.state,
        sweep=gibbs.sweep,
        statistics=statistics,
        initialize=initialize,
        compute_log_likelihood=gibbs.compute_log_likelihood,
        location_names=list(gibbs.state.values),
        tune_count=100,
    )
