"""Text columns of dates, quantities or near-duplicate levels are rejected as implicit factors."""

import unicodedata

import numpy as np
import pandas as pd
import pytest

from pymc_smoothmix.data.model_data_builder import build_model_data

DATES = pd.date_range("2020-01-05 09:30", periods=6, freq="47D")
DATE_FORMATS = [
    *("%Y-%m-%d", "%Y-%m-%dT%H:%M:%SZ", "%d/%m/%Y", "%m/%d/%y %I:%M %p", "%Y-%m", "%d%b%Y"),
    *("%B %d, %Y", "%a, %d %b %Y %H:%M", "%b %Y"),
]


def build_from_levels(levels, formula="y ~ g"):
    data = {"y": np.arange(3 * len(levels)), "g": list(levels) * 3}
    return build_model_data(formula, {"mu": None}, data)


@pytest.mark.parametrize(
    ("levels", "description"),
    [
        *((DATES.strftime(pattern), "dates or times") for pattern in DATE_FORMATS),
        (["08:15", "09:40", "unknown"], "dates or times"),
        (["60 kg", "72.5 kg", "81 kg", "?"], "numbers with units"),
        (["60kg", "72kg", "81kg", "130 lb", "150 lb", "170 lb"], "numbers with units"),
        (["-3°C", "4°C", "21°C"], "numbers with units"),
        (["USD 1,200", "USD 90", "USD 15"], "numbers with units"),
        ([f"{k}m" for k in range(10)], "numbers with units"),
    ],
)
def test_dates_and_quantities_need_explicit_factor(levels, description):
    with pytest.raises(ValueError, match=rf"'g' is text.*{description}.*in rows 0.*C\(g\)"):
        build_from_levels(levels)
    assert len(build_from_levels(levels, "y ~ C(g)").designs["mu"].columns) == len(levels) - 1


@pytest.mark.parametrize(
    "levels",
    [
        ["18-24", "25-34", "35-44", "65+"],
        ["4th", "5th", "6th", "7th"],
        ["1a", "2a", "3a", "1b"],
        ["1 low", "2 medium", "3 high"],
        ["Jan", "Feb", "March"],
        ["site 1", "site 2", "site 3"],
        ["2018-19", "2019-20", "2020-21"],
    ],
)
def test_labels_with_digits_remain_factors(levels):
    assert len(build_from_levels(levels).designs["mu"].columns) == len(levels) - 1


def test_expression_may_compare_date_text():
    model_data = build_from_levels(DATES.strftime("%Y-%m-%d"), "y ~ I(g == '2020-01-05')")
    assert len(model_data.designs["mu"].columns) == 1


@pytest.mark.parametrize(
    ("variant", "escape"),
    [(unicodedata.normalize("NFD", "Zürich"), "u0308"), ("\ufeffZürich", "ufeff")],
)
def test_unicode_variants_of_one_level_raise(variant, escape):
    with pytest.raises(ValueError, match=f"Unicode form.*{escape}"):
        build_from_levels(["Zürich", variant, "Bern"])
    with pytest.raises(ValueError, match=f"unknown level .*{escape}"):
        build_from_levels(["Zürich", "Bern"]).prepare_frame({"g": [variant]})
