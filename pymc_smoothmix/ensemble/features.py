"""An estimator's `X` as the data frame of its models."""

import warnings
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, validate_data

from pymc_smoothmix.data.frames import (
    is_factor,
    is_numeric,
    select_columns,
    to_frame,
    validate_complete,
)
from pymc_smoothmix.data.text_columns import (
    normalize_label,
    validate_text_levels,
    validate_text_term,
)
from pymc_smoothmix.ensemble.covariates import has_many_levels
from pymc_smoothmix.messages import format_values


def read_training_features(estimator: BaseEstimator, features: Any) -> pd.DataFrame:
    """Return the normalised columns, and record their names and number on `estimator`."""
    original = _to_named_frame(estimator, features, is_training=True)
    frame = _normalize_columns(original)
    for name in frame.columns:
        column = frame[name]
        if not (is_numeric(column) or is_factor(column)):
            raise ValueError(
                f"The column {name!r} holds values such as {column.iloc[0]}, which are neither "
                "numbers nor levels. Convert them, for example dates to days, or drop the column."
            )
        if is_factor(column) and not is_factor(original[name]):
            validate_text_levels(column)
            validate_text_term(column)
    return frame


def read_new_features(
    estimator: BaseEstimator, features: Any, training_frame: pd.DataFrame
) -> pd.DataFrame:
    """Return the columns under their training names."""
    frame = _normalize_columns(_to_named_frame(estimator, features, is_training=False))
    for name in training_frame.columns:
        # The models themselves integrate out a new level of a group-level term.
        if is_factor(column := training_frame[name]) and not has_many_levels(column):
            frame[name] = _replace_new_levels(frame[name], column)
    return frame


def _replace_new_levels(column: pd.Series, training_column: pd.Series) -> pd.Series:
    """Replace new levels by the most frequent one, since a training fold may lack a rare level.

    A misspelt known level is left for the models to refuse.
    """
    known = {normalize_label(str(level)) for level in training_column.cat.categories}
    unmatched = column[~column.isin(training_column.cat.categories)].unique()
    new_levels = [level for level in unmatched if normalize_label(str(level)) not in known]
    if not new_levels:
        return column
    replacement = training_column.mode()[0]
    warnings.warn(
        f"No training row has the level {format_values(new_levels)} of {column.name!r}. Such rows "
        f"are predicted as the most frequent level, {replacement!r}.",
        stacklevel=5,
    )
    return column.astype(object).mask(column.isin(new_levels), replacement)


def _to_named_frame(estimator: Any, features: Any, is_training: bool) -> pd.DataFrame:
    if not isinstance(nw.from_native(features, pass_through=True), nw.DataFrame):
        array = check_array(features, dtype=np.float64, estimator=estimator, input_name="X")
        features = pd.DataFrame(array)
    validate_data(estimator, features, reset=is_training, skip_check_array=True)
    default_names = [f"x{index}" for index in range(estimator.n_features_in_)]
    names = getattr(estimator, "feature_names_in_", default_names)
    # A formula cannot quote a backquote.
    return to_frame(features).set_axis([name.replace("`", "'") for name in names], axis="columns")


def _normalize_columns(frame: pd.DataFrame) -> pd.DataFrame:
    frame = select_columns(frame, list(frame.columns))
    validate_complete(frame, "Drop those rows, or put an imputer before the estimator.")
    if names := [name for name in frame.columns if frame[name].isin([-np.inf, np.inf]).any()]:
        raise ValueError(f"The column(s) {names} hold infinite values. Correct or drop those rows.")
    return frame
