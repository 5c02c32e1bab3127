"""The table of `Fit.effects`: how a change in the covariates changes a statistic of y."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.data.frames import select_columns, to_frame, validate_complete
from pymc_smoothmix.data.model_data import ModelData
from pymc_smoothmix.data.observation_data import get_source_columns
from pymc_smoothmix.families.intervals import Bounds
from pymc_smoothmix.model.config import GATE, PARTICIPATION, TRANSITION
from pymc_smoothmix.model.spec import ModelSpec
from pymc_smoothmix.posterior.draws import PosteriorDraws
from pymc_smoothmix.posterior.effects.contrasts import iter_contrast_effects, list_contrasts
from pymc_smoothmix.posterior.effects.slopes import (
    SlopeRule,
    Statistic,
    differentiate_quantile,
    iter_slopes,
)
from pymc_smoothmix.posterior.reports.tables import concat_tables
from pymc_smoothmix.prediction.heavy_tails import summarize_draws
from pymc_smoothmix.prediction.mixtures.base import PredictiveMixture
from pymc_smoothmix.prediction.quantiles import compute_quantiles, validate_quantile_levels
from pymc_smoothmix.validation import validate_boolean

type _EffectChunks = Iterator[tuple[slice, Sequence[Floats]]]
"""Chunks of rows, each with the total effect (row, draw) followed by any parts of it."""


def tabulate_effects(
    draws: PosteriorDraws,
    term: str | Mapping[str, tuple[Any, Any]],
    data: Any,
    *,
    quantile: float | None,
    exceeds: float | None,
    by: str | Sequence[str],
    average: bool,
    latent: bool | None,
    ci_prob: float,
) -> pd.DataFrame:
    """Return the table of `Fit.effects`, which documents the arguments."""
    statistic = _select_statistic(quantile, exceeds)
    model_data = draws.spec.data
    latent = _has_response_dependent_bound(model_data) if latent is None else latent
    latent, average = validate_boolean(latent, "latent"), validate_boolean(average, "average")
    by = [by] if isinstance(by, str) else list(by)
    data = _select_training_rows(model_data, by) if data is None else to_frame(data)
    frame = model_data.prepare_frame(data)
    if frame.index.empty:
        raise ValueError("`data` has no rows at which to evaluate the effect.")
    subgroup_columns = select_columns(data, by)
    validate_complete(subgroup_columns, "The columns in `by` need a value in every row.")
    if average:
        labels, subgroup_codes = _encode_subgroups(subgroup_columns, len(frame))
    else:
        labels = frame.index.rename("row") if frame.index.names == [None] else frame.index

    # An effect on a probability is bounded, so it always has a posterior mean.
    outlier_threshold = draws.training_mixture.outlier_threshold if exceeds is None else np.inf
    split_index, part_names = _find_decomposition(draws.spec)
    effects: dict[str, _EffectChunks] = {
        contrast.label: iter_contrast_effects(draws, contrast, statistic, split_index, latent)
        for contrast in list_contrasts(model_data, term, frame)
    }
    if not effects:
        assert isinstance(term, str)
        rule = _select_slope_rule(draws.spec, term, statistic, quantile)
        effects[f"{term}: slope"] = iter_slopes(draws, frame, term, rule, split_index, latent)
        outlier_threshold /= model_data.frame[term].std()

    tables = []
    for effect_label, chunks in effects.items():
        if average:
            weights = model_data.observation_spec.evaluate_weights(frame)
            chunks = _average_by_subgroup(chunks, subgroup_codes, weights)
        for rows, parts in chunks:
            for part_name, values in zip(part_names, parts, strict=True):
                levels = labels[rows].to_frame(index=False).assign(part=part_name)
                levels.insert(0, "effect", effect_label)
                index = pd.MultiIndex.from_frame(levels)
                tables.append(summarize_draws(values, index, ci_prob, outlier_threshold))
    return concat_tables(tables).sort_index()


def _select_statistic(quantile: float | None, exceeds: float | None) -> Statistic:
    if quantile is not None and exceeds is not None:
        raise ValueError(f"Pass `quantile` or `exceeds`, not both; got {quantile=} and {exceeds=}.")
    if quantile is not None:
        levels = validate_quantile_levels([quantile])
        return lambda mixture: compute_quantiles(mixture, levels)[:, 0]
    if exceeds is not None:
        return lambda mixture: mixture.survival(
            mixture.rows, np.full(len(mixture.rows), float(exceeds))
        )
    return PredictiveMixture.mean


def _select_slope_rule(
    spec: ModelSpec, column: str, statistic: Statistic, quantile: float | None
) -> SlopeRule:
    if quantile is None:
        return lambda _, differentiate: differentiate(statistic)
    if spec.family.support.is_discrete:
        raise ValueError(
            "A quantile of a discrete response has no slope. For a finite change, pass "
            f"{{{column!r}: (from, to)}}."
        )
    return partial(differentiate_quantile, validate_quantile_levels([quantile]))


def _find_decomposition(spec: ModelSpec) -> tuple[int | None, tuple[str, ...]]:
    """Return the index of the predictor whose effect is reported separately, and the parts' names.

    That predictor is the one for a point mass at zero, or else the gate or transitions. Otherwise
    the index is None and the total is the only part.
    """
    names = [predictor.name for predictor in spec.predictors]
    for name in (PARTICIPATION, "psi"):
        if name in names:
            return names.index(name), ("total", "participation", "amount")
    if GATE in names:
        return names.index(GATE), ("total", "gate", "experts")
    if TRANSITION in names and spec.predictors[-1].design.columns:
        return names.index(TRANSITION), ("total", "transition", "experts")
    return None, ("total",)


def _select_training_rows(model_data: ModelData, by: list[str]) -> pd.DataFrame:
    """Return the training rows, with those columns of `by` that no formula uses."""
    try:
        return model_data.get_training_columns(by)
    except ValueError as error:
        raise ValueError(f"{error} Pass rows that have the columns of `by` as `data`.") from None


def _has_response_dependent_bound(model_data: ModelData) -> bool:
    """Return whether a bound was derived from y, so that it cannot be held fixed as y changes.

    Either its expression reads the response, or it is a precomputed censoring column: one
    placeholder, such as inf, in all uncensored rows, and other values in the censored ones.
    """
    if (bounds := model_data.get_observation_data().bounds) is None:
        return False
    response_columns = set(model_data.response_columns) - set(model_data.covariates)
    bound_columns = get_source_columns(model_data.observation_spec.sources, Bounds._fields)
    if not response_columns.isdisjoint(bound_columns):
        return True
    for bound in bounds[:2]:
        is_censored = bound == model_data.y
        placeholders = np.unique(bound[~is_censored])
        if (
            len(placeholders) == 1
            and is_censored.any()
            and placeholders[0] not in bound[is_censored]
        ):
            return True
    return False


def _encode_subgroups(columns: pd.DataFrame, row_count: int) -> tuple[pd.Index, Ints]:
    """Return the labels of the subgroups that `columns` define, and each row's code (row,)."""
    if columns.columns.empty:
        return pd.Index(["all"], name="rows"), np.zeros(row_count, dtype=np.int64)
    groups = columns.groupby(list(columns.columns), observed=True)
    return groups.size().index, np.asarray(groups.ngroup(), dtype=np.int64)


def _average_by_subgroup(chunks: _EffectChunks, codes: Ints, weights: Floats) -> _EffectChunks:
    """Yield one chunk with the weighted mean effects (subgroup, draw)."""
    normalized_weights = weights / np.bincount(codes, weights)[codes]
    means: list[Floats] = []
    for rows, parts in chunks:
        means = means or [np.zeros((codes.max() + 1, values.shape[1])) for values in parts]
        for mean, values in zip(means, parts, strict=True):
            with np.errstate(invalid="ignore", over="ignore"):
                np.add.at(mean, codes[rows], normalized_weights[rows, None] * values)
    yield slice(None), means
