"""Format values and row labels for error messages."""

import unicodedata
from collections.abc import Collection
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike


def format_values(values: Collection[Any], max_count: int = 5) -> str:
    """List the first `max_count` values, with strings in quotes, and count the omitted ones."""
    listed = ", ".join(
        _quote_text(value) if isinstance(value, str) else str(value)
        for value in islice(values, max_count)
    )
    omitted_count = len(values) - max_count
    return f"{listed} and {omitted_count:,} more" if omitted_count > 0 else listed


def format_rows(index: pd.Index, mask: ArrayLike) -> str:
    """List the first labels of `index` where `mask` (row,) is true, as in "rows 3, 8"."""
    labels = index[np.asarray(mask, dtype=bool)]
    return f"{'row' if len(labels) == 1 else 'rows'} {format_values(labels)}"


def _quote_text(text: str) -> str:
    """Quote `text`, escaping decomposed characters, which print like their composed form."""
    return (repr if unicodedata.is_normalized("NFC", text) else ascii)(str(text))
