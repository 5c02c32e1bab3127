"""Effects of a finite change in covariates on a statistic of y, under each posterior draw."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.data.formulas.expressions import Expression
from pymc_smoothmix.data.frames import is_factor
from pymc_smoothmix.data.model_data import ModelData
from pymc_smoothmix.posterior.draws import PosteriorDraws
from pymc_smoothmix.posterior.effects.slopes import Statistic
from pymc_smoothmix.prediction.mixtures.conditional import iter_conditional_draws
from pymc_smoothmix.validation import validate_names

_CHUNK_ROW_COUNT = 500
_MAX_STEP_LEVELS = 20  # distinct values of a discontinuous covariate that get automatic contrasts


class Contrast(NamedTuple):
    """The same rows before and after a change in some columns."""

    label: str
    before: pd.DataFrame
    after: pd.DataFrame


def list_contrasts(model_data: ModelData, term: Any, frame: pd.DataFrame) -> list[Contrast]:
    """Return the contrasts that `term` specifies, or an empty list if it specifies a slope."""
    columns = term if isinstance(term, Mapping) else [term]
    validate_names(columns, model_data.covariates, "covariate")
    if isinstance(term, Mapping):
        return [_build_contrast(model_data, frame, term)]
    values = model_data.frame[term]
    levels = list(values.cat.categories if is_factor(values) else np.unique(values))
    is_discontinuous = _is_discontinuous_in(model_data, term)
    if is_factor(values) or len(levels) <= (_MAX_STEP_LEVELS if is_discontinuous else 2):
        return [_build_contrast(model_data, frame, {term: (levels[0], to)}) for to in levels[1:]]
    if is_discontinuous:
        raise ValueError(
            f"The model is a step function of {term!r}, so it has no slope. For a finite change, "
            f"pass {{{term!r}: (from, to)}}."
        )
    return []


def iter_contrast_effects(
    draws: PosteriorDraws,
    contrast: Contrast,
    statistic: Statistic,
    split_index: int | None,
    latent: bool,
) -> Iterator[tuple[slice, list[Floats]]]:
    """Yield chunks of rows with the total effect (row, draw), and its two parts if it is split.

    The parts are the effect through predictor `split_index` and that through all others. Each is
    the mean of its effect when applied first and when applied last, so they sum to the total.
    """
    before = draws.spec.build_matrices(contrast.before, latent)
    after = draws.spec.build_matrices(contrast.after, latent)

    def evaluate_statistic(rows: slice, split: list[Floats], others: list[Floats]) -> Floats:
        """Use the matrix in `split` for predictor `split_index`, and `others` for the rest."""
        matrices = [(split if j == split_index else others)[j][rows] for j in range(len(split))]
        for (name, _), span in draws.spec.observation_spec.level_columns.items():
            if draws.spec.get_predictor_index(name) == split_index:
                matrices[-1] = matrices[-1].copy()
                matrices[-1][:, span] = split[-1][rows, span]
        mixture = draws.build_long_run_mixture(matrices)
        values = np.empty((len(mixture.rows), mixture.draw_count))
        for chunk, chunk_values in iter_conditional_draws(
            mixture, mixture.rows, statistic=lambda single_draw, _: statistic(single_draw)
        ):
            values[chunk] = chunk_values
        return values

    for start in range(0, len(before[0]), _CHUNK_ROW_COUNT):
        rows = slice(start, start + _CHUNK_ROW_COUNT)
        with np.errstate(invalid="ignore", over="ignore"):
            baseline = evaluate_statistic(rows, before, before)
            both_changed = evaluate_statistic(rows, after, after)
            parts = [both_changed - baseline]
            if split_index is not None:
                split_changed = evaluate_statistic(rows, after, before)
                others_changed = evaluate_statistic(rows, before, after)
                parts.append(((split_changed - baseline) + (both_changed - others_changed)) / 2)
                parts.append(((others_changed - baseline) + (both_changed - split_changed)) / 2)
        yield rows, parts


def _is_discontinuous_in(model_data: ModelData, column: str) -> bool:
    """Return whether a design, an offset, an exposure or the trials jump as `column` changes."""
    group_designs = model_data.observation_spec.group_designs.values()
    designs = [*model_data.designs.values(), *(design.slopes for design in group_designs)]
    if any(design.is_discontinuous_in(column) for design in designs):
        return True
    if lagged := model_data.observation_spec.lagged_design:
        sources = lagged.find_sources(column)
        if any(lagged.design.is_discontinuous_in(name) for _, name in sources):
            return True
    return any(
        name == "trials" or (name in ("offset", "exposure") and source.is_discontinuous)
        for name, source in model_data.observation_spec.sources.items()
        if isinstance(source, Expression) and column in source.columns
    )


def _build_contrast(
    model_data: ModelData, frame: pd.DataFrame, changes: Mapping[str, Any]
) -> Contrast:
    is_valid = all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in changes.values())
    if not changes or not is_valid:
        raise ValueError(
            f"`term` must map each column to a pair of values (from, to); got {changes!r}."
        )
    before = frame.assign(**{name: old for name, (old, _) in changes.items()})
    after = frame.assign(**{name: new for name, (_, new) in changes.items()})
    label = ", ".join(
        f"{name}: {_format_level(old)} → {_format_level(new)}"
        for name, (old, new) in changes.items()
    )
    return Contrast(label, model_data.prepare_frame(before), model_data.prepare_frame(after))


def _format_level(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)
