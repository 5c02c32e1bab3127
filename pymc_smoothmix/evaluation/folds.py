"""Cross-validation folds, from a count, labels, pairs of row positions or a splitter."""

import warnings
from itertools import product
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from pymc_smoothmix.array_types import Bools, Ints
from pymc_smoothmix.data.group_labels import read_labels
from pymc_smoothmix.data.model_data import ModelData
from pymc_smoothmix.data.observation_data import get_source_columns
from pymc_smoothmix.messages import format_values

type Splits = dict[Any, tuple[Ints, Ints]]
"""The indices of the (training, test) rows, by fold label."""


def split_weighted_rows(data: ModelData, fold_count: int) -> tuple[pd.DataFrame, Ints]:
    """Divide each row's frequency weight among the folds. Return the new rows and their folds.

    The result is equivalent to repeating each row and assigning observation j to fold j mod
    `fold_count`. Holding out a whole weighted row would remove every observation with its value of
    y, which would make the folds depend on y.
    """
    shifted_totals = np.append(0, data.weight.cumsum())[:, None] - np.arange(fold_count)
    fold_weights = np.diff(np.ceil(shifted_totals / fold_count), axis=0)  # (row, fold)
    rows, fold_indices = np.nonzero(fold_weights)
    (weight_column,) = get_source_columns(data.observation_spec.sources, ["weights"])
    frame = data.frame.take(rows).assign(**{weight_column: fold_weights[rows, fold_indices]})
    return frame, fold_indices


def split_model_data(folds: Any, data: ModelData, groups: str | None = None) -> Splits:
    """Resolve `folds` into indices of the rows of `data`.

    No level of the column `groups`, and no group of a panel, may be split.
    """
    panel_labels = data.observation_spec.group_labels
    columns = [groups] if groups is not None else []
    columns += [] if panel_labels is None else [str(panel_labels.name)]
    frame = data.get_training_columns(columns)
    groupings = [read_labels(frame, [name]).factorize() for name in columns]
    if hasattr(folds, "split") and not isinstance(folds, str):
        folds = _apply_splitter(folds, data, groupings[0][0] if groupings else None)
    if groupings and np.isscalar(folds):
        splits = _split_by_count(folds, groupings[0][0], len(groupings[0][1]), "groups")
    else:
        splits = split_rows(folds, data.row_indices, data.input_row_count)
    for (codes, labels), (fold, (train, test)) in product(groupings, splits.items()):
        if len(split_groups := np.intersect1d(codes[train], codes[test])):
            raise ValueError(
                f"Fold {fold!r} splits the group {format_values(labels[split_groups])}. Hold out "
                "whole groups, or pass an integer as `folds`."
            )
    return splits


def _apply_splitter(splitter: Any, data: ModelData, groups: Ints | None) -> list[tuple[Ints, Ints]]:
    """Return the (train, test) pairs of a scikit-learn splitter, as positions in the input data.

    The splitter receives the model's rows, their y, and the group or series of each row.
    """
    if groups is None and data.time_series:
        groups = pd.factorize(data.time_series.series_labels)[0][data.row_indices]
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The groups parameter is ignored")
            pairs = list(splitter.split(data.frame, data.y, groups))
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"`folds={splitter!r}` cannot split the model's {len(data.y):,} rows: {error} If it "
            "needs other labels or groups, pass `folds=splitter.split(data, labels, groups)`."
        ) from error
    return [(data.row_indices[train], data.row_indices[test]) for train, test in pairs]


def split_rows(folds: Any, row_indices: Ints, input_row_count: int) -> Splits:
    """Resolve a count, labels or (train, test) pairs into indices of the model's rows.

    `row_indices` (row,) holds the position of each model row among the `input_row_count` rows of
    the input data. Positions in `folds` refer to the input data. Labels and masks may have the
    length of either.
    """
    row_count = len(row_indices)

    def align_with_model_rows(values: np.ndarray) -> np.ndarray:
        if len(values) not in (row_count, input_row_count):
            raise ValueError(
                f"`folds` has {len(values)} labels, but the data have {input_row_count} rows."
            )
        return values if len(values) == row_count else values[row_indices]

    def resolve_rows(selection: Any) -> Ints:
        selection = np.asarray(selection)
        if selection.dtype == bool:
            return np.flatnonzero(align_with_model_rows(selection))
        if not np.isin(selection, np.arange(input_row_count)).all():
            raise ValueError(
                "Each pair in `folds` must select rows by a boolean mask, or by position from 0 to "
                f"{input_row_count - 1}."
            )
        return np.flatnonzero(np.isin(row_indices, selection))

    if np.isscalar(folds):
        return _split_by_count(folds, np.arange(row_count), row_count, "rows")
    folds = list(folds)
    if not (folds and isinstance(folds[0], tuple | list)):
        return _split_by_label(align_with_model_rows(pd.Series(folds).to_numpy()))
    splits = {
        fold: (resolve_rows(train), resolve_rows(test)) for fold, (train, test) in enumerate(folds)
    }
    for fold, (train, test) in splits.items():
        if not len(train) or not len(test) or len(np.intersect1d(train, test)):
            raise ValueError(
                f"The training and test rows of fold {fold} must be non-empty and disjoint."
            )
    return splits


def select_fold_rows(data: ModelData, train: Ints, test: Ints) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the training frame and the test frame of one fold.

    For a time series both are contiguous in time, so they include the rows with missing values.
    """
    if not data.time_series:
        return data.frame.iloc[train], data.frame.iloc[test]
    series_labels, frame = data.time_series.series_labels, data.time_series.data
    positions = pd.Series(np.arange(len(series_labels)))

    def mask_through_last_row(rows: Ints) -> Bools:
        """Return a mask of each series from its start to the last of `rows` in it."""
        selected_positions = positions.where(positions.isin(data.row_indices[rows]))
        return (positions <= selected_positions.groupby(series_labels).transform("max")).to_numpy()

    is_training = mask_through_last_row(train)
    is_test = mask_through_last_row(test) & ~is_training
    for mask, rows in ((is_training, train), (is_test, test)):
        if not np.array_equal(np.flatnonzero(mask[data.row_indices]), rows):
            raise ValueError(
                "These `folds` would train on the future of a time series. Pass (train, test) "
                "pairs in which the test rows directly follow all earlier rows, hold out whole "
                "series, or use `smx.backtest`."
            )
    return frame[is_training], frame[is_test]


def _split_by_count(fold_count: Any, unit_indices: Ints, unit_count: int, unit_name: str) -> Splits:
    """Assign holdout unit j to fold j mod `fold_count`. `unit_indices` has shape (row,)."""
    if not (isinstance(fold_count, Integral) and 2 <= int(fold_count) <= unit_count):
        raise ValueError(
            f"A scalar `folds` must be an integer from 2 to {unit_count}, the number of "
            f"{unit_name}, not {fold_count!r}."
        )
    return _split_by_label(unit_indices % int(fold_count))


def _split_by_label(labels: np.ndarray) -> Splits:
    codes, unique_labels = pd.factorize(labels, sort=True)
    if len(unique_labels) < 2 or (codes < 0).any():
        raise ValueError("`folds` must have two or more distinct labels, and no missing label.")
    return {
        label: (np.flatnonzero(codes != code), np.flatnonzero(codes == code))
        for code, label in enumerate(unique_labels.tolist())
    }
