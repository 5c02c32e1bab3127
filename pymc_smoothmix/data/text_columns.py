"""Detect text columns that are probably not factors: numbers, dates and misspelt levels.

Encoding such a column would silently create a dummy variable for each distinct value.
"""

import re
import unicodedata
from collections import Counter

import numpy as np
import pandas as pd

from pymc_smoothmix.array_types import Bools
from pymc_smoothmix.messages import format_rows, format_values

_NUMERAL = r"\s*[-+−]?[$€£]?\s*[.,]?\d[\d.,' ]*(?:[eE][-+]?\d+)?\s*[%$€£]?\s*"

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_MONTH_NUMBER, _YEAR = r"(?:0?[1-9]|1[0-2])", r"(?:1[6-9]|2[01])\d\d"
_DAY = r"[0-3]?\d(?:st|nd|rd|th|\.)?"
_TIME = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)? ?(?:[ap]m)? ?(?:z|utc|gmt|[-+]\d\d:?\d\d)?"
_DATE = "|".join(
    [
        rf"{_YEAR}[-/.]{_MONTH_NUMBER}[-/.][0-3]?\d",  # 2020-01-31
        rf"[0-3]?\d[-/.][0-3]?\d[-/.](?:{_YEAR}|\d\d)",  # 31.01.2020, 1/31/20
        rf"{_DAY}[- /]?{_MONTH}[- /,]*(?:{_YEAR}|\d\d)",  # 31 January 2020, 31JAN20
        rf"{_MONTH}[- /](?:{_DAY},? )?{_YEAR}",  # Jan 31, 2020; January 2020
        rf"{_YEAR}[-/m]{_MONTH_NUMBER}|{_MONTH_NUMBER}/{_YEAR}",  # 2020-01, 01/2020
        rf"{_YEAR}[- ]?q[1-4]",  # 2020Q1
    ]
)
_DATETIME = re.compile(rf"(?:[a-z]+, )?(?:{_DATE})(?:(?:t|,? ){_TIME})?|{_TIME}", re.IGNORECASE)

_NUMBER = r"[-+−]?[.,]?\d(?:[\d.,']*\d)?"
_CURRENCY = r"[$€£¥₹]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD"
_QUANTITY = re.compile(
    rf"(?P<currency>{_CURRENCY})?\s*{_NUMBER}"
    r"(?P<unit>(?!(?:st|nd|rd|th)$)\s*(?:[^\W\d]|°)[\w°/^]*\.?)?"
)

# The number of levels that must share a suffix for it to count as a unit. A single attached letter
# needs more, because labels such as "1a" have one too.
_MIN_LEVELS_PER_UNIT = 3
_MIN_LEVELS_PER_LETTER = 10


def find_non_numeric_levels(levels: pd.Index) -> pd.Index:
    """Return the levels that best explain why a column is not numeric, for an error message.

    The result is the first non-empty set among: levels that do not resemble a number, levels that
    pandas cannot parse as a number, levels of type `str`, and all levels.
    """
    text = pd.Series(levels.astype(str))
    masks = (
        ~text.str.fullmatch(_NUMERAL),
        pd.to_numeric(text, errors="coerce").isna(),
        pd.Series([isinstance(level, str) for level in levels]),
    )
    return next((levels[mask] for mask in masks if mask.any()), levels)


def validate_text_levels(column: pd.Series) -> None:
    """Raise if a categorical converted from text holds unparsed numbers or misspelt levels."""
    name, levels = column.name, column.cat.categories
    text = levels.astype(str)
    is_numeral = np.asarray(text.str.fullmatch(_NUMERAL))
    if max(is_numeral.mean(), is_numeral[column.cat.codes].mean()) > 0.5:
        invalid_levels = find_non_numeric_levels(levels)
        raise ValueError(
            f"The column {name!r} is text, with {len(levels):,} levels, but looks like numbers. "
            f"It holds {format_values(invalid_levels)} in "
            f"{format_rows(column.index, column.isin(invalid_levels))}. "
            "Convert it to numbers (see decimal=, thousands= and na_values= of pandas.read_csv), "
            f"or write C({name}) if it is a factor."
        )
    validate_level_spelling(column)


def validate_level_spelling(column: pd.Series) -> None:
    """Raise if two levels of a categorical differ only in case, spacing or Unicode form."""
    name, levels = column.name, column.cat.categories
    normalized_labels = levels.astype(str).map(normalize_label)
    if len(variants := levels[normalized_labels.duplicated(keep=False)]):
        rarest = column.value_counts()[variants].idxmin()
        raise ValueError(
            f"The column {name!r} has levels that differ only in case, spacing or Unicode form: "
            f"{format_values(variants, 12)} ({format_values([rarest])} is in "
            f"{format_rows(column.index, column == rarest)}). Use one spelling or, if they are "
            f"distinct levels, write C({name}) or convert the column to a categorical."
        )


def validate_text_term(column: pd.Series) -> None:
    """Raise if most levels of the categorical `column` are dates, or numbers with a unit."""
    levels = column.cat.categories
    labels = [str(level).strip() for level in levels]
    is_datetime = np.array([bool(_DATETIME.fullmatch(label)) for label in labels])
    for mask, description, hint in (
        (is_datetime, "dates or times", "Parse it with pandas.to_datetime and derive a number"),
        (_match_quantities(labels), "numbers with units", "Remove the units and convert it"),
    ):
        if mask.mean() > 0.5:
            raise ValueError(
                f"The column {column.name!r} is text, with {len(levels):,} levels, but looks like "
                f"{description}. It holds {format_values(levels[mask])} in "
                f"{format_rows(column.index, column.isin(levels[mask]))}. {hint}, or write "
                f"C({column.name}) if it is a factor."
            )


def normalize_label(label: str) -> str:
    """Normalise case, spacing and Unicode form, and remove invisible characters such as a BOM."""
    characters = unicodedata.normalize("NFKC", label)
    visible = "".join(c for c in characters if unicodedata.category(c) != "Cf")
    return " ".join(visible.lower().split())


def _match_quantities(labels: list[str]) -> Bools:
    """Return a mask (level,) of numbers without a unit, or with a unit that enough levels share."""
    matches = map(_QUANTITY.fullmatch, labels)
    units = [match and (match["currency"] or "") + (match["unit"] or "") for match in matches]
    min_counts = {
        unit: _MIN_LEVELS_PER_LETTER if re.fullmatch("[A-Za-z]", unit) else _MIN_LEVELS_PER_UNIT
        for unit in filter(None, units)
    }
    counts = Counter(units)
    shared_units = {unit for unit, min_count in min_counts.items() if counts[unit] >= min_count}
    return np.array([unit == "" or unit in shared_units for unit in units])
