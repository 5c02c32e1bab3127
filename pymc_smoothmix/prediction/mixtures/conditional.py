"""Posterior draws of a quantity of the distribution of y given the parameters."""

from collections.abc import Callable, Iterator
from functools import partial, singledispatch

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.prediction.mixtures.base import PredictiveMixture
from pymc_smoothmix.prediction.mixtures.interface import RowDistribution
from pymc_smoothmix.prediction.mixtures.stacked import StackedMixture
from pymc_smoothmix.prediction.mixtures.stored import StoredMixture

type ConditionalStatistic = Callable[[StoredMixture, Ints], Floats]
"""Maps a one-draw mixture, and the original index of each of its rows, to values (row,)."""


@singledispatch
def iter_conditional_draws(
    mixture: RowDistribution, rows: Ints, *, statistic: ConditionalStatistic
) -> Iterator[tuple[Ints, Floats]]:
    """Yield each chunk of `rows` with the draws (row, draw) of `statistic`.

    It is evaluated on a mixture of one draw, which has a row for every (row, draw) of `mixture`.
    """
    assert isinstance(mixture, PredictiveMixture)
    mixture = mixture.restrict_for_moments()
    for chunk, eta in mixture.iter_eta_chunks(rows):
        shift = None if mixture.shift is None else mixture.shift[rows[chunk]].reshape(-1, 1)
        single_draw = StoredMixture(mixture.evaluator, eta.reshape(*eta.shape[:2], -1, 1), shift)
        values = statistic(single_draw, rows[chunk].repeat(mixture.draw_count))
        yield chunk, values.reshape(len(chunk), -1)


@iter_conditional_draws.register
def _iter_stacked_draws(
    mixture: StackedMixture, rows: Ints, *, statistic: ConditionalStatistic
) -> Iterator[tuple[Ints, Floats]]:
    return mixture.concatenate_draws(partial(iter_conditional_draws, statistic=statistic), rows)
