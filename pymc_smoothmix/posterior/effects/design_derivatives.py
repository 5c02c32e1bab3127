"""Derivatives of the design matrices and observation-level data with respect to one column."""

from typing import Any

import numpy as np
import pandas as pd

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.data.formulas.design_matrix import Design
from pymc_smoothmix.data.formulas.dual_numbers import evaluate_dual
from pymc_smoothmix.data.formulas.expressions import Expression
from pymc_smoothmix.data.lagged_design import shift_frame
from pymc_smoothmix.data.model_data import ModelData
from pymc_smoothmix.families.intervals import Bounds
from pymc_smoothmix.messages import format_rows, format_values
from pymc_smoothmix.model.spec import ModelSpec

_MAX_ONE_SIDED_DIFFERENCE = 1e-5  # relative difference between the left and right derivatives


def differentiate_matrices(
    spec: ModelSpec, frame: pd.DataFrame, column: str, latent: bool
) -> list[Floats]:
    """Return the derivative of `spec.build_matrices(frame, latent)` with respect to `column`.

    With `latent`, censoring and truncation bounds are ignored.
    Raise ValueError if a term has no finite derivative in some row.
    """
    designs = [predictor.design for predictor in spec.predictors]
    derivatives = {
        design: _differentiate_design(design, spec.data, frame, column)
        for design in dict.fromkeys(designs)
    }
    return [
        *(derivatives[design] for design in designs),
        *_differentiate_observation_data(spec.data, frame, column, latent),
    ]


def _differentiate_design(
    design: Design, model_data: ModelData, frame: pd.DataFrame, column: str
) -> Floats:
    """Return the derivative (row, 1 + design column) of one design matrix.

    The product rule applies, because each design column is linear in each formula variable.
    """
    result = np.zeros((len(frame), 1 + len(design.columns)))
    for expression, variable in design.variables.items():
        if column in expression.columns:
            derivative = _differentiate_expression(
                expression, variable.state, model_data, frame, column
            )
            result[:, 1:] += design.encode_derivative(frame, expression, derivative)
    return result


def _differentiate_observation_data(
    model_data: ModelData, frame: pd.DataFrame, column: str, latent: bool
) -> list[Floats]:
    """Return the derivative of the observation-data matrix in a list, empty if there is none."""
    spec = model_data.observation_spec
    result = np.zeros((len(frame), len(spec.column_names)))
    for name in ("offset", "exposure", *(() if latent else Bounds._fields)):
        source = spec.sources.get(name)
        if not isinstance(source, Expression) or column not in source.columns:
            continue
        state = spec.variables[name].state if name in spec.variables else {}
        derivative = _differentiate_expression(source, state, model_data, frame, column)[:, 0]
        if name == "exposure":  # Its logarithm is added to the offset.
            exposure = np.asarray(source.evaluate(frame, state), float)
            name, derivative = "offset", derivative / exposure
        result[:, spec.column_names.index(name)] += derivative
    for key, design in spec.group_designs.items():
        matrix = result[:, spec.level_columns[key]]
        matrix[:, 0] = design.build_matrix(frame)[:, 0]  # z′u is linear in z given the level
        slopes = _differentiate_design(design.slopes, model_data, frame, column)[:, 1:]
        matrix[:, matrix.shape[1] - slopes.shape[1] :] = slopes
    if lagged := spec.lagged_design:
        width = 1 + len(lagged.design.columns)
        blocks = np.split(result[:, -lagged.order * width :], lagged.order, axis=1)
        for lag, name in lagged.find_sources(column):
            shifted = shift_frame(lagged.design.formula_terms, frame, lag)
            blocks[lag - 1] += _differentiate_design(lagged.design, model_data, shifted, name)
    return [result] if spec.column_names else []


def _differentiate_expression(
    expression: Expression,
    state: dict[str, Any],
    model_data: ModelData,
    frame: pd.DataFrame,
    column: str,
) -> Floats:
    """Return the derivative (row, output column), one-sided at the ends of the training range."""
    if expression.is_column:
        return np.ones((len(frame), 1))
    hint = f"For a finite change, pass {{{column!r}: (from, to)}}"
    names = list(dict.fromkeys(expression.columns))
    rows, training_rows = frame[names], model_data.frame[names]
    if not rows.equals(training_rows):  # The training rows span the domain of a spline.
        rows = pd.concat([rows, training_rows])
    try:
        forward, backward = (
            evaluate_dual(expression, state, rows, column, direction) for direction in (1, -1)
        )
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"Cannot differentiate {expression.label} with respect to {column!r}. {hint}."
        ) from error
    with np.errstate(all="ignore"):
        mean_slope = np.ptp(forward.value.reshape(len(rows), -1), axis=0) / np.ptp(rows[column])
        x, training_x = frame[column].to_numpy(), training_rows[column]
        right, left = (
            tangent.reshape(len(rows), -1)[: len(x)]
            for tangent in (forward.tangent, -backward.tangent)
        )
        left = np.where(x[:, None] == training_x.min(), right, left)
        right = np.where(x[:, None] == training_x.max(), left, right)
        derivative = (right + left) / 2
        tolerance = _MAX_ONE_SIDED_DIFFERENCE * (
            np.abs(derivative).max(axis=1, keepdims=True) + np.nan_to_num(mean_slope)
        )
        invalid = ~(np.isfinite(derivative) & (np.abs(right - left) <= tolerance)).all(axis=1)
    if invalid.any():
        raise ValueError(
            f"{expression.label} has no finite derivative at {column} = "
            f"{format_values(np.unique(x[invalid]))}, in {format_rows(frame.index, invalid)}. "
            f"{hint}; for the slope in the other rows, pass those as `data`."
        )
    return derivative
