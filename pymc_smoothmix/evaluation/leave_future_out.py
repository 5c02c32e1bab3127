"""Approximate leave-future-out cross-validation (Bürkner, Gabry and Vehtari, 2020).

Row t is scored by log p(y_t | y_<t). Draws θ_s from a fit to the rows before r serve for t > r with
the importance ratios Π_{r≤j<t} p(y_j | y_<j, θ_s), which are Pareto-smoothed. Where their Pareto k
is too high, the model is refitted to the rows before t.
"""

from collections.abc import Iterator, Mapping
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from scipy.special import logsumexp

from pymc_smoothmix.api import sampling
from pymc_smoothmix.api.fit import Fit
from pymc_smoothmix.array_types import Bools, Floats, Ints
from pymc_smoothmix.data.model_data import ModelData
from pymc_smoothmix.evaluation.folds import select_fold_rows
from pymc_smoothmix.evaluation.refitting import find_new_level_rows, get_unedited_spec, rebuild_spec
from pymc_smoothmix.model.spec import ModelSpec
from pymc_smoothmix.posterior.predictions import build_prediction_inputs
from pymc_smoothmix.prediction.thinning import select_evenly_spaced
from pymc_smoothmix.validation import validate_positive_integer
from pymc_smoothmix.zoo.assembly import build_model

MAX_PARETO_K = 0.7

_MAX_DRAWS = 8000
_BLOCK_ROW_COUNT = 128


class FutureRows(NamedTuple):
    """A model's training rows in order of time, and those of them that are scored."""

    spec: ModelSpec
    order: Ints  # (row,): indices into `spec.data.y`
    is_scored: Bools  # (row,): in the order of `spec.data.y`


class FutureScores(NamedTuple):
    """The one-step-ahead scores of the scored rows, in the order of the data."""

    pointwise: Floats  # (scored row,)
    fit_count: int
    high_k_count: int  # of the scored rows; 0 unless refits are turned off


def align_future_rows(fits: Mapping[str, Fit], initial_rows: Any) -> dict[str, FutureRows]:
    """Select the rows that every model can predict, except the first `initial_rows` of them.

    Rows are matched by their distance from the end of the input data, so the models may differ in
    how many first rows they omit or use only as lags. By default half of the rows are scored.
    """
    specs = {name: get_unedited_spec(fit.model) for name, fit in fits.items()}
    for name, spec in specs.items():
        if spec.observation_spec.has_any("weights", "survey_weights", "groups"):
            raise ValueError(
                f"Leave-future-out needs one observation at each step, but {name!r} has `weights` "
                "or `groups`. Compare the results of `smx.cross_validate`."
            )
    series = [spec.data for spec in specs.values() if spec.data.time_series]
    if not series:
        raise ValueError(
            'score="lfo" needs a model whose rows are a series. Pass `time=` to its factory.'
        )
    # Negative indices into the input rows.
    offsets = {name: s.data.row_indices - s.data.input_row_count for name, s in specs.items()}
    ranks = _rank_input_rows(max(series, key=lambda data: data.input_row_count))
    ranks = np.append(np.arange(min(rows[0] for rows in offsets.values()), 0), ranks)
    common = reduce(np.intersect1d, offsets.values())
    initial_rows = validate_positive_integer("initial_rows", initial_rows, optional=True)
    initial_rows = initial_rows or len(common) // 2
    if initial_rows > len(common) - 2:
        raise ValueError(
            f"`initial_rows` is {initial_rows:,}, but must leave at least 2 of the "
            f"{len(common):,} rows that all models can predict."
        )
    scored = common[np.argsort(ranks[common])[initial_rows:]]
    return {
        name: FutureRows(specs[name], np.argsort(ranks[rows]), np.isin(rows, scored))
        for name, rows in offsets.items()
    }


def _rank_input_rows(data: ModelData) -> Ints:
    """Return the rank (input row,) by time, or else by position within the row's series."""
    assert data.time_series
    labels = data.time_series.series_labels
    times = data.time_series.time_index.get_times(data.time_series.data)
    steps = labels.groupby(labels).cumcount() if times is None or times.isna().any() else times
    return pd.Series(steps.array).rank(method="first", na_option="top").to_numpy().astype(np.int64)


def score_future_rows(
    rows: FutureRows, refit: bool, rng: np.random.Generator, options: dict[str, Any]
) -> FutureScores:
    """Score each of `rows` from the earlier ones. `options` are passed to `smx.fit`.

    Without `refit`, a high Pareto k is only counted.
    """
    scored_positions = np.flatnonzero(rows.is_scored[rows.order])
    position, end = int(scored_positions[0]), int(scored_positions[-1]) + 1
    scores, is_high_k = np.full(len(rows.order), np.nan), np.zeros(len(rows.order), dtype=bool)
    fit_count = 0
    while position < end:
        past, future = rows.order[:position], rows.order[position:end]
        fit_count += 1
        for score, has_high_k in _iter_scores(rows.spec, past, future, rng, options):
            if has_high_k and refit:
                break
            scores[rows.order[position]], is_high_k[rows.order[position]] = score, has_high_k
            position += 1
    return FutureScores(scores[rows.is_scored], fit_count, int(is_high_k[rows.is_scored].sum()))


def _iter_scores(
    spec: ModelSpec, past: Ints, future: Ints, rng: np.random.Generator, options: dict[str, Any]
) -> Iterator[tuple[float, bool]]:
    """Fit the rows `past`. Yield each `future` row's score, and whether its Pareto k is high."""
    data, train, test = spec.data, np.sort(past), np.sort(future)
    training_frame, test_frame = select_fold_rows(data, train, test)
    try:
        training_spec = rebuild_spec(spec, training_frame, data.y[train], data.frame.iloc[test])
    except ValueError as error:
        raise ValueError(
            f"Leave-future-out cannot fit the first {len(past):,} rows. {error} If they are too "
            "few, increase `initial_rows`."
        ) from error
    options = {**options, "random_seed": rng.spawn(1)[0]}
    fit = sampling.fit(build_model(training_spec), **options)
    mixture, _, y = build_prediction_inputs(fit.draws, test_frame)
    assert y is not None
    mixture = mixture.select_draws(select_evenly_spaced(mixture.draw_count, _MAX_DRAWS))
    mixture_rows = np.flatnonzero(~np.isnan(y))[np.searchsorted(test, future)]
    # The draws have no effects of a new level to reweight, so its first row is the last one served.
    if len(new_level_positions := np.flatnonzero(find_new_level_rows(mixture)[mixture_rows])):
        mixture_rows = mixture_rows[: new_level_positions[0] + 1]

    max_k = min(MAX_PARETO_K, 1 - 1 / np.log10(mixture.draw_count))
    log_ratios = np.zeros(mixture.draw_count)
    for start in range(0, len(mixture_rows), _BLOCK_ROW_COUNT):
        block = mixture_rows[start : start + _BLOCK_ROW_COUNT]
        for log_likelihood in mixture.compute_log_likelihood(block, y[block]).T:
            log_weights, pareto_k = _smooth_log_ratios(log_ratios)
            yield float(logsumexp(log_weights + log_likelihood)), not pareto_k <= max_k
            log_ratios += log_likelihood


def _smooth_log_ratios(log_ratios: Floats) -> tuple[Floats, float]:
    """Return normalised log weights (draw,) and the Pareto k, which is 0 for equal ratios."""
    if not log_ratios.any():
        return log_ratios - np.log(len(log_ratios)), 0.0
    # ArviZ expects the negative ratios, as in LOO, and cannot smooth a ratio of 0.
    log_weights, pareto_k = array_stats.psislw(-np.fmax(log_ratios, -1e100))
    return log_weights - logsumexp(log_weights), float(pareto_k)
