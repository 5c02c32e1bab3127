"""Build `ModelData` from a model's formulas and its input data."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.data.coded_response import CodedResponse, ResponseCoding
from pymc_smoothmix.data.formulas.design_matrix import Design
from pymc_smoothmix.data.formulas.expressions import Expression
from pymc_smoothmix.data.formulas.orthogonalization import restandardize
from pymc_smoothmix.data.formulas.parsing import (
    FormulaTerm,
    RhsSpec,
    get_term_columns,
    split_formula,
)
from pymc_smoothmix.data.formulas.variables import Variable
from pymc_smoothmix.data.frames import cast_like, is_factor, is_numeric, select_columns, to_frame
from pymc_smoothmix.data.group_design import GroupDesign
from pymc_smoothmix.data.lagged_design import LaggedDesign, shift_frame
from pymc_smoothmix.data.model_data import STEP_MARKER_COLUMN, ModelData
from pymc_smoothmix.data.model_formulas import ModelFormulas
from pymc_smoothmix.data.observation_data import (
    INTERVAL_ARGUMENTS,
    PREDICTION_ARGUMENTS,
    GroupKey,
    ObservationSpec,
    get_argument_name,
    parse_sources,
)
from pymc_smoothmix.data.row_selection import (
    exclude_zero_weights,
    find_complete_rows,
    find_complete_steps,
)
from pymc_smoothmix.data.text_columns import (
    find_non_numeric_levels,
    validate_level_spelling,
    validate_text_levels,
    validate_text_term,
)
from pymc_smoothmix.data.time_index import TimeIndexSpec
from pymc_smoothmix.data.time_series import TimeSeriesData
from pymc_smoothmix.families.spec import REALS, Support
from pymc_smoothmix.messages import format_values


def build_model_data(
    formula: str,
    right_hand_sides: Mapping[str, RhsSpec],
    data: Any,
    *,
    missing: str = "raise",
    time_index: TimeIndexSpec | None = None,
    observation_sources: Mapping[str, str | float] | None = None,
    group_level_predictors: Collection[str] = (),
    support: Support = REALS,
    coding: ResponseCoding = None,
    autoregression: tuple[str, str] | None = None,
    formula_version: int = 2,
    reference: ModelData | None = None,
) -> ModelData:
    """Validate the data against the formulas, and fit a design for each predictor.

    Parameters
    ----------
    formula
        The response and the main terms, as in ``"y ~ x + g"``.
    right_hand_sides
        The right-hand side of each predictor.
    data
        A pandas or polars DataFrame, or a dict of columns.
    missing
        Whether to ``"raise"`` for a missing value in a used column or to ``"drop"`` its row. Rows
        that are empty in every column of `data` are always dropped, except inside a time series.
    time_index
        Declares the data to be a time series. A lagged term has the same effect.
    observation_sources
        The text or number given for each argument of `ObservationSpec.sources`. Rows of weight 0
        are dropped.
    group_level_predictors
        The predictors whose terms must be constant within each group. If such a predictor's
        right-hand side is None, it gets the main terms that are constant within groups.
    support
        The range of y, within which a response that is known only by its intervals is filled in.
    coding
        Whether the response may be a column of two text levels, or of ordered ones.
    autoregression
        The names of a predictor and of one with a term for each lag of y. The first one's design is
        also recorded at those lags.
    formula_version
        1 selects the semantics of file format 1: a sum of booleans is a logical or, and every text
        column is accepted as a factor.
    reference
        The data of the same formulas on a superset of these rows. Its levels and knots are reused.
    """
    if missing not in ("raise", "drop"):
        raise ValueError(f'`missing` must be "raise" or "drop", not {missing!r}.')
    drop_missing = missing == "drop"
    data = _fill_interval_response(to_frame(data), formula, observation_sources or {}, support)
    formulas = ModelFormulas.parse(
        formula,
        right_hand_sides,
        observation_sources or {},
        available_columns=dict.fromkeys(data.columns),
        reserved_columns=[STEP_MARKER_COLUMN] if _has_step_marker(data) else [],
    )
    if formula_version == 1:
        formulas = formulas.disable_boolean_casts()

    if autoregression:
        formulas = formulas.lag_terms(autoregression[0], len(formulas.terms[autoregression[1]]))
        _validate_lagged_covariates(formulas, data)

    time_series = None
    if time_index or formulas.lagged_expressions:
        time_series = _fit_time_series(formulas, data, time_index, drop_missing, coding)
        data = data.assign(**time_series.compute_lagged_columns())
    frame, row_indices = _select_training_rows(formulas, data, time_series, drop_missing)

    response = _fit_response(formulas.response, frame, coding)
    if reference and reference.response_labels is not None:  # These rows may lack a level.
        response = reference._response
    if formula_version > 1:
        _validate_text_columns(formulas, response, frame, data)
    observation_spec = ObservationSpec.fit(formulas.sources, frame)
    weight = observation_spec.evaluate_weights(frame)

    terms_by_predictor = dict(formulas.terms)
    if observation_spec.group_labels is not None:
        for predictor in terms_by_predictor.keys() & group_level_predictors:
            terms_by_predictor[predictor] = _select_group_level_terms(
                terms_by_predictor[predictor],
                frame,
                observation_spec.group_labels.name,
                predictor,
                drop_varying=right_hand_sides[predictor] is None,
            )

    group_designs = _fit_group_designs(formulas, frame, weight, reference)
    if observation_spec.group_labels is not None:
        group_designs = {
            key: design
            for key, design in group_designs.items()
            if key[0] not in group_level_predictors
            or _is_coarser_than_panel(design, frame, observation_spec, right_hand_sides[key[0]])
        }
    observation_spec = replace(observation_spec, group_designs=group_designs, support=support)

    # The designs are keyed by their terms, so that predictors with equal terms share one.
    if reference:
        frame = frame.assign(
            **{
                name: cast_like(frame[name], reference.frame[name]).array
                for name in reference.covariates
            }
        )
        reused = {terms: reference.designs[name] for name, terms in terms_by_predictor.items()}
        designs = {terms: restandardize(design, frame, weight) for terms, design in reused.items()}
    else:
        designs = {
            terms: Design.fit(terms, frame, weight if observation_spec.is_weighted else None)
            for terms in dict.fromkeys(terms_by_predictor.values())
        }
    if autoregression:
        mean_terms, lags = (terms_by_predictor[name] for name in autoregression)
        if mean_terms and not reference:  # The levels and knots must cover the earlier steps too.
            earlier = [shift_frame(mean_terms, frame, lag) for lag in range(1, len(lags) + 1)]
            steps = pd.concat([frame, *earlier], join="inner")
            designs[mean_terms] = restandardize(Design.fit(mean_terms, steps), frame, weight)
        lagged_design = LaggedDesign.from_design(designs[mean_terms], len(lags))
        observation_spec = replace(observation_spec, lagged_design=lagged_design)
    covariates = formulas.covariates
    return ModelData(
        response=formulas.response_name,
        frame=frame,
        row_indices=row_indices,
        input_row_count=len(data),
        designs={predictor: designs[terms] for predictor, terms in terms_by_predictor.items()},
        y=np.array(response.evaluate(frame), dtype=np.float64),
        covariates=tuple(name for name in frame.columns if name in covariates),
        observation_spec=observation_spec,
        weight=weight,
        time_series=time_series,
        _response=response,
        unused_columns=_select_unused_columns(data, frame).iloc[row_indices],
    )


def _fill_interval_response(
    data: pd.DataFrame, formula: str, sources: Mapping[str, str | float], support: Support
) -> pd.DataFrame:
    """Let the formula name a response that is known only by its intervals."""
    name = split_formula(formula)[0]
    if sources.keys().isdisjoint(INTERVAL_ARGUMENTS) or not name.isidentifier() or name in data:
        return data
    bounds = {key: sources[key] for key in sources if key.endswith(("_lower", "_upper"))}
    spec = ObservationSpec(parse_sources(bounds, data.columns), support=support)
    is_complete = data[spec.source_columns].notna().all(axis="columns").to_numpy()
    y = np.full(len(data), np.nan)
    y[is_complete] = spec.fill_response(data[is_complete], name).get(name, np.nan)
    return data.assign(**{name: y})


def _validate_lagged_covariates(formulas: ModelFormulas, data: pd.DataFrame) -> None:
    sources = (term.source for operand in formulas.lagged_operands for term in operand.lagged)
    for name in (source.columns[0] for source in sources if source.is_column):
        if not is_numeric(select_columns(data, [name])[name].dropna().infer_objects()):
            raise ValueError(
                f"`autoregressive` needs earlier values of {name!r}, which must hold numbers. Code "
                f"its levels as integers, and write C({name})."
            )


def _fit_group_designs(
    formulas: ModelFormulas, frame: pd.DataFrame, weight: Floats, reference: ModelData | None
) -> dict[GroupKey, GroupDesign]:
    known_designs = reference.observation_spec.group_designs if reference else {}
    designs = {}
    for predictor, group_formulas in formulas.group_formulas.items():
        for formula in group_formulas:
            known = known_designs.get(key := (predictor, formula.label))
            designs[key] = GroupDesign.fit(formula, frame, weight, known.slopes if known else None)
    return designs


def _is_coarser_than_panel(
    design: GroupDesign, frame: pd.DataFrame, observation_spec: ObservationSpec, rhs: RhsSpec
) -> bool:
    """Return whether the term varies only between a panel's groups, and has fewer levels.

    If it does not, raise unless the predictor's `rhs` is the default.
    """
    labels, matrix = observation_spec.evaluate_groups(frame), design.build_matrix(frame)
    is_constant = pd.DataFrame(matrix).groupby(labels.to_numpy()).nunique().max(axis=None) == 1
    is_coarser = bool(is_constant) and len(design.levels) < labels.nunique()
    if not is_coarser and rhs is not None:
        raise ValueError(
            f"In the gate of a panel, each level of {design.formula.label} must contain whole "
            f"groups of {labels.name!r}, and some level several of them. Remove the term."
        )
    return is_coarser


def _has_step_marker(data: pd.DataFrame) -> bool:
    return STEP_MARKER_COLUMN in data and bool(np.all(data[STEP_MARKER_COLUMN].nunique() == 1))


def _fit_time_series(
    formulas: ModelFormulas,
    data: pd.DataFrame,
    time_index: TimeIndexSpec | None,
    drop_missing: bool,
    coding: ResponseCoding,
) -> TimeSeriesData:
    for argument in formulas.sources:
        if argument not in PREDICTION_ARGUMENTS:
            public_name = get_argument_name(argument)
            raise ValueError(
                f"A model of a time series cannot take `{public_name}`. To use it with lagged "
                "values, add those to the data as ordinary columns."
            )
    return TimeSeriesData.fit(
        time_index or TimeIndexSpec(),
        formulas.lagged_expressions,
        data,
        formulas.mentioned_columns,
        allow_missing=drop_missing,
        response=formulas.response,
        coding=coding,
    )


def _select_training_rows(
    formulas: ModelFormulas,
    data: pd.DataFrame,
    time_series: TimeSeriesData | None,
    drop_missing: bool,
) -> tuple[pd.DataFrame, Ints]:
    """Return the normalised training frame, and the positions of its rows in `data`."""
    names = [name for name in dict.fromkeys(data.columns) if name in formulas.mentioned_columns]
    frame, used_columns = select_columns(data, names), formulas.used_columns
    used = frame[[name for name in names if name in used_columns]]
    if time_series:
        is_step = time_series.compute_step_mask()
        is_selected = find_complete_steps(used, is_step, drop_missing=drop_missing)
    else:
        is_selected = find_complete_rows(data, used, drop_missing=drop_missing)
    is_selected = exclude_zero_weights(data, is_selected, formulas.sources)
    if not is_selected.all():
        # Normalise again: dropping rows can remove a level, or a boolean column's missing values.
        frame = select_columns(data[is_selected], names)
    return frame, np.flatnonzero(is_selected)


def _fit_response(expression: Expression, frame: pd.DataFrame, coding: ResponseCoding) -> Variable:
    response = CodedResponse.encode(Variable.fit(expression, frame), frame, coding)
    if response.levels is not None:
        raise ValueError(
            f"The response {expression.label} must be numbers in the family's support, but it is "
            "text or a factor, with values such as "
            f"{format_values(find_non_numeric_levels(response.levels))}. Convert it to numbers."
        )
    if response.width > 1:
        raise ValueError(f"The response {expression.label} has {response.width} columns, not one.")
    return response


def _validate_text_columns(
    formulas: ModelFormulas, response: Variable, frame: pd.DataFrame, data: pd.DataFrame
) -> None:
    """Check the text columns of `data` that become factors without an explicit ``C()``."""
    expressions = formulas.expressions
    implicit_factors = {
        name
        for expression in expressions
        if not expression.is_explicit_factor
        for name in expression.columns
    }
    if isinstance(response, CodedResponse):
        implicit_factors.update(response.expression.columns)
    bare_columns = {expression.columns[0] for expression in expressions if expression.is_column}
    grouping_columns = {operand.columns[0] for operand in formulas.groupings if operand.is_column}
    for name in frame.columns:
        if not is_factor(frame[name]) or is_factor(data[name]):
            continue
        if name in implicit_factors:
            validate_text_levels(frame[name])
            if name in bare_columns:  # An expression may legitimately parse or compare dates.
                validate_text_term(frame[name])
        elif name in grouping_columns:  # Identifiers may look like numbers or dates.
            validate_level_spelling(frame[name])


def _select_group_level_terms(
    terms: tuple[FormulaTerm, ...],
    frame: pd.DataFrame,
    group_column: Any,
    predictor: str,
    drop_varying: bool,
) -> tuple[FormulaTerm, ...]:
    """Return the terms that are constant within each group. Others raise unless `drop_varying`."""
    names = sorted(get_term_columns(terms))
    max_value_counts = frame[names].groupby(frame[group_column].to_numpy()).nunique().max()
    varying = [name for name in names if max_value_counts[name] > 1]
    if varying and not drop_varying:
        raise ValueError(
            f"Covariates in `{predictor}` must be constant within each level of "
            f"groups={group_column!r}; {format_values(varying)} varies within groups. "
            "Replace it with a column of its group means."
        )
    return tuple(term for term in terms if get_term_columns([term]).isdisjoint(varying))


def _select_unused_columns(data: pd.DataFrame, frame: pd.DataFrame) -> pd.DataFrame:
    """Return the columns of `data` that are not in `frame`.

    Columns of arbitrary objects are omitted, since they might not pickle for a worker process.
    """
    unused = data.drop(columns=frame.columns)
    dtypes = [pd.api.types.infer_dtype(column) for _, column in unused.items()]
    return unused.loc[:, [dtype not in ("mixed", "mixed-integer") for dtype in dtypes]]
