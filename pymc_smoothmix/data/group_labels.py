"""The labels that identify groups of rows, and their indices among those of the training rows."""

from collections.abc import Sequence
from datetime import date, datetime

import numpy as np
import pandas as pd

from pymc_smoothmix.array_types import Ints
from pymc_smoothmix.data.frames import is_numeric, select_columns, validate_complete
from pymc_smoothmix.data.text_columns import normalize_label
from pymc_smoothmix.messages import format_values


def read_labels(frame: pd.DataFrame, names: Sequence[str]) -> pd.Index:
    """Return the label of each row: a value of one column, or a tuple for several `names`."""
    selected = select_columns(frame, names)
    validate_complete(selected, "Every row needs a group label.")
    labels = [_convert_to_labels(selected[name]) for name in names]
    return labels[0] if len(labels) == 1 else pd.MultiIndex.from_arrays(labels)


def _convert_to_labels(column: pd.Series) -> pd.Index:
    if not is_numeric(column):
        return pd.Index(column.astype(object))
    if (column.abs() >= 2**53).any():
        raise ValueError(
            f"The group labels in {column.name!r} have too many digits to be distinct in float64. "
            "Convert them to text."
        )
    is_integer = (column % 1 == 0).all()
    return pd.Index(column.astype(np.int64 if is_integer else float))


def encode_labels(known_labels: pd.Index, frame: pd.DataFrame) -> Ints:
    """Return each row's index in `known_labels`. New groups are numbered after those.

    If `frame` lacks a column of the labels, each row is a new group.
    """
    names = list(map(str, known_labels.names))
    if not all(name in frame for name in names):
        return len(known_labels) + np.arange(len(frame))
    labels = read_labels(frame, names)
    if labels.empty:
        return np.zeros(0, dtype=np.int64)
    indices = known_labels.astype(object).get_indexer(labels.astype(object))
    if (is_new := indices < 0).any():
        for name in names:
            _validate_new_labels(labels[is_new].unique(name), known_labels.unique(name))
        indices[is_new] = len(known_labels) + labels[is_new].factorize()[0]
    return indices


def _classify_label(label: object) -> tuple[bool, ...]:
    """Return a key that differs between text, numbers, dates and naive and zoned times."""
    is_zoned = bool(getattr(label, "tzinfo", None))
    return *(isinstance(label, kind) for kind in (str, date, datetime)), is_zoned


def _validate_new_labels(labels: pd.Index, known_labels: pd.Index) -> None:
    """Raise if `labels` seem to be known ones of another type or spelling."""
    if _classify_label(labels[0]) != _classify_label(known_labels[0]):
        raise ValueError(
            f"The group labels in {labels.name!r} ({format_values(labels, 2)}) differ in type "
            f"from those of the training data ({format_values(known_labels, 2)}). "
            "Convert them, so that known groups are recognised."
        )
    spellings = {normalize_label(str(label)): label for label in known_labels}
    # If the training labels already differ only in spelling, then so may a new one.
    for label in labels[~labels.isin(known_labels)] if len(spellings) == len(known_labels) else ():
        if isinstance(label, str) and (key := normalize_label(label)) in spellings:
            raise ValueError(
                f"The group label {label!r} in {labels.name!r} differs from the known label "
                f"{spellings[key]!r} only in case, spacing or Unicode form. Use that spelling, or "
                "a distinct label for a new group."
            )
