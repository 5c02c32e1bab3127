"""Design matrices match formulaic's, and invalid terms raise."""

import re
import tracemalloc

import formulaic
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pymc_smoothmix.data.formulas import term_encoder
from pymc_smoothmix.data.model_data_builder import build_model_data


@pytest.fixture
def data():
    rng = np.random.default_rng(2)
    numbers = pd.DataFrame(rng.uniform(1, 9, (60, 3)), columns=["y", "x", "z"])
    return numbers.assign(g=list("abc") * 20, h=list("uv") * 30, k=[1, 2, 3, 4, 10] * 12)


def build_design(rhs, data, **options):
    model_data = build_model_data(f"y ~ {rhs}", {"mu": None}, data, **options)
    return model_data.designs["mu"], model_data.frame


@pytest.mark.parametrize(
    "rhs",
    [
        "x + log(z) + I(x > 4)",
        "g * h * x",
        "g:h + g:x",
        "C(k) + C(g, contr.sum) + C(h, Treatment('v'))",
        "C(g, levels=['c', 'b', 'a']) + C(x > 4) + C(np.digitize(z, [3, 6]))",
        "bs(x, df=5):g + poly(z, 3)",
        "bs(x, df=5, include_intercept=True) + cr(z, df=4, constraints='center')",
        "center(x):scale(z) + I(g == 'a')",
    ],
)
def test_matrix_equals_standardized_formulaic_matrix(data, rhs, monkeypatch):
    monkeypatch.setattr(term_encoder, "_MAX_TILE_SIZE", 150)
    expected = formulaic.model_matrix(rhs, data).iloc[:, 1:].astype(float)
    design, frame = build_design(rhs, data)
    assert design.columns == tuple(expected.columns)
    assert_allclose(design.center, expected.mean(), atol=1e-12)
    assert_allclose(design.scale, expected.std(ddof=0))
    assert_allclose(design.build_matrix(frame) * design.scale + design.center, expected, atol=1e-12)

    monkeypatch.setattr(term_encoder, "MAX_COLUMN_COUNT", 1)
    with pytest.raises(ValueError, match=f"needs {1 + expected.shape[1]} columns"):
        build_design(rhs, data)


def test_factor_or_spline_is_one_term(data):
    design, _ = build_design("g + x + bs(z, df=3)", data)
    assert design.terms == ("g", "x", "bs(z, df=3)")
    assert_array_equal(design.term_indices, [0, 0, 1, 2, 2, 2])


def test_intercept_only_design_has_no_columns(data):
    design, frame = build_design("1", data)
    assert design.build_matrix(frame).shape == (60, 0)
    assert design.columns == design.terms == ()
    assert design.term_indices.dtype == np.int64


@pytest.mark.parametrize(("scale", "shift"), [(1e8, 0), (1e-8, 0), (1, 1e9)])
def test_matrix_is_invariant_to_covariate_units(data, scale, shift):
    rhs = "x + I(center(x) * center(x)) + bs(x, df=4) + poly(x, 2)"
    design, frame = build_design(rhs, data.assign(x=data.x * scale + shift))
    reference, _ = build_design(rhs, data)
    assert_allclose(design.build_matrix(frame), reference.build_matrix(data), atol=1e-5)


def test_exp10_computes_power_of_ten(data):
    assert_allclose(build_design("exp10(x)", data)[0].center, (10**data.x).mean())


@pytest.mark.parametrize(
    "date",
    [
        pd.date_range("2020-01-01", periods=60),
        pd.date_range("2020-01-01", periods=60).date,
        pd.period_range("2020-01", periods=60, freq="M"),
        pd.to_timedelta(range(60), unit="D"),
        np.arange(60) * 1j,
    ],
)
def test_temporal_or_complex_term_raises(data, date):
    with pytest.raises(ValueError, match=r"date holds.*neither numbers nor levels"):
        build_design("x + date", data.assign(date=date))


def test_terms_can_use_datetime_accessors(data):
    data["date"] = pd.date_range("2020-01-01", periods=60)
    design, _ = build_design("C(date.dt.month) + I(date.dt.day)", data)
    assert design.columns == ("C(date.dt.month)[T.2]", "I(date.dt.day)")


@pytest.mark.parametrize(
    ("rhs", "message"),
    [
        ("x + tenth", "term tenth is constant"),
        ("I(x > 0)", "term I(x > 0) is constant"),
        ("I((x + 0.1) / x * x / (x + 0.1))", "is constant"),
        ("scale(one)", "scale(one) is not finite"),
        ("x + site", "factor site has only one level, 'here'"),
        ("x:C(one)", "factor C(one) has only one level"),
        ("g * C(g == 'a')", "of the term g:C(g == 'a') is constant"),
        ("I(x * 1e200)", "too large"),
        ("I(x.mean())", "one value for each row"),
        ("C(code)", "C(code) have too many digits"),
        ("log(g)", "Cannot evaluate log(g)"),
        ("C(g, levels=['a', 'b'])", "unknown level 'c'"),
    ],
)
def test_invalid_term_raises(data, rhs, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        build_design(rhs, data.assign(tenth=0.1, one=1, site="here", code=data.k + 2**53))


@pytest.mark.parametrize("missing", ["raise", "drop"])
@pytest.mark.parametrize(
    ("term", "value"),
    [("x", np.inf), ("scale(x)", -np.inf), ("I(x > 4)", np.inf), ("log(x)", 0), ("log(x)", -1)],
)
def test_non_finite_value_raises(data, term, value, missing):
    data.loc[7, "x"] = value
    with pytest.raises(ValueError, match=re.escape(f"{term} is not finite in row 7 (x = {value}")):
        build_design(term, data, missing=missing)


@pytest.mark.parametrize(
    "term",
    [
        "I(x - x.mean())",
        "I(x / np.std(x))",
        "I(x / x.max())",
        "I(x > x.median())",
        "C(x > np.quantile(x, 0.98))",
        "np.minimum(x, x.quantile(0.98))",
        "center(x - x.min())",
        "np.cumsum(x)",
        "x.rank()",
        "x.shift()",
        "I(x.groupby(g).transform('mean'))",
        "pd.cut(x, 3)",
    ],
)
def test_term_that_depends_on_other_rows_raises(data, term):
    with pytest.raises(ValueError, match=r"a single row.*center\(x\).*fixed breaks"):
        build_design(term, data)


def test_factor_with_one_level_per_row_raises(data):
    data["person"] = [f"p{i}" for i in range(60)]
    with pytest.raises(ValueError, match=r"person has 20 levels.*identifier"):
        build_design("person", data[:20])
    assert len(build_design("person", data[:19])[0].columns) == 18


def test_level_count_above_limit_raises():
    data = pd.DataFrame({"y": range(4002), "g": [f"g{i // 2}" for i in range(4002)]})
    with pytest.raises(ValueError, match="g has 2,001 levels, and the limit is 2,000"):
        build_design("g", data)
    assert len(build_design("g", data[:4000])[0].columns) == 1999


def test_column_limit_is_checked_before_allocation():
    index = np.arange(10_000)
    data = {"y": index, "a": pd.Categorical(index % 100), "b": pd.Categorical(index // 100)}
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=r"10,000 columns.*5,000.*a:b, with 9,801"):
            build_design("a * b", data)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 5e6
