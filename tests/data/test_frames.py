"""Model data are invariant to the input's dtypes, and errors identify invalid columns."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from pymc_smoothmix.data.model_data_builder import build_model_data

FORMULA = "y ~ x + I(age**2) + g + C(k) + flag"


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "y": rng.poisson(3, 30),
            "x": rng.normal(size=30).round(2),
            "age": rng.integers(20, 90, 30),
            "g": ["south", "north", "west"] * 10,
            "k": [1, 2, 3, 10, 10] * 6,
            "flag": rng.random(30) < 0.5,
        }
    )


def build_data(data, formula=FORMULA, **options):
    return build_model_data(formula, {"mu": None}, data, **options)


def assert_model_data_equal(actual, reference):
    design, expected = actual.designs["mu"], reference.designs["mu"]
    assert design.columns == expected.columns
    assert_array_equal(design.build_matrix(actual.frame), expected.build_matrix(reference.frame))
    assert_array_equal(design.center, expected.center)
    assert_array_equal(actual.y, reference.y)


CONVERSIONS = {
    "nullable": lambda data: data.convert_dtypes(),
    "arrow": lambda data: data.convert_dtypes(dtype_backend="pyarrow"),
    "arrow dictionary": lambda data: data.astype(
        {"g": pd.ArrowDtype(pa.dictionary(pa.int8(), pa.string()))}
    ),
    "objects": lambda data: data.astype(object),
    "floats": lambda data: data.astype({"y": float, "k": float}),
    "decimal": lambda data: data.assign(x=[Decimal(str(x)) for x in data.x]),
    "decimal among floats": lambda data: data.assign(x=[Decimal(str(data.x[0])), *data.x[1:]]),
    "int8": lambda data: data.astype({"age": "int8"}),
    "categorical": lambda data: data.astype({"g": "category", "k": "category"}),
    "unused levels": lambda data: data.assign(
        g=pd.Categorical(data.g, ["east", "north", "south", "up", "west"])
    ),
    "dict": lambda data: data.to_dict("list"),
    "polars": pl.from_pandas,
    "polars decimal": lambda data: pl.from_pandas(data).cast({"x": pl.Decimal(9, 2)}),
    "polars categorical": lambda data: pl.from_pandas(data).cast({"g": pl.Categorical}),
    "polars enum": lambda data: pl.from_pandas(data).cast(
        {"g": pl.Enum(["north", "south", "west"])}
    ),
}


@pytest.mark.parametrize("convert", CONVERSIONS.values(), ids=CONVERSIONS)
def test_model_data_is_invariant_to_input_dtypes(data, convert):
    reference = build_data(data)
    assert_model_data_equal(build_data(convert(data)), reference)
    design = reference.designs["mu"]
    assert_array_equal(
        design.build_matrix(reference.prepare_frame(convert(data))),
        design.build_matrix(reference.frame),
    )


@pytest.mark.parametrize("conversion", ["nullable", "arrow", "objects", "dict", "polars"])
@pytest.mark.parametrize("name", ["x", "g", "k", "flag"])
def test_missing_values_are_detected_for_all_dtypes(data, conversion, name):
    incomplete = CONVERSIONS[conversion](data.assign(**{name: data[name].where(data.index != 4)}))
    with pytest.raises(ValueError, match=rf"'{name}' has 1 missing \(row 4\)"):
        build_data(incomplete)
    assert_model_data_equal(build_data(incomplete, missing="drop"), build_data(data.drop(4)))


def test_first_category_is_reference_level(data):
    order = ["west", "south", "north"]
    for converted in (
        data.assign(g=pd.Categorical(data.g, order)),
        pl.from_pandas(data).cast({"g": pl.Enum(order)}),
    ):
        assert build_data(converted, "y ~ g").designs["mu"].columns == ("g[T.south]", "g[T.north]")


@pytest.mark.parametrize("invalid_value", ["1,5", "1,200", ".", "?", "<5", "n/a"])
@pytest.mark.parametrize("term", ["x", "log(x)", "I(x > 2)"])
def test_numeric_text_with_unparsable_value_raises(data, invalid_value, term):
    data["x"] = [*map(str, data.age[:7]), invalid_value, *map(str, data.age[8:])]
    with pytest.raises(ValueError, match=r"'x' is text.*in row 7.*C\(x\)") as error:
        build_data(data, f"y ~ {term}")
    assert repr(invalid_value) in str(error.value)


def test_numeric_text_requires_explicit_factor(data):
    data["x"] = ["1,5", "2,5"] * 15
    with pytest.raises(ValueError, match="'1,5', '2,5'"):
        build_data(data, "y ~ x")
    assert build_data(data, "y ~ C(x)").designs["mu"].columns == ("C(x)[T.2,5]",)


def test_near_duplicate_levels_require_explicit_factor(data):
    data.loc[[0, 3], "g"] = ["North", "north "]
    with pytest.raises(ValueError, match=r"'g'.*'North', 'north', 'north '.*row 0.*C\(g\)"):
        build_data(data, "y ~ g")
    assert len(build_data(data, "y ~ C(g)").designs["mu"].columns) == 4
    assert len(build_data(data.astype({"g": "category"}), "y ~ g").designs["mu"].columns) == 4


@pytest.mark.parametrize("term", ["x", "scale(x)", "I(x > 0)"])
def test_missing_values_are_detected_before_transforms(data, term):
    data.loc[5, "x"] = np.nan
    data.loc[[1, 2], "y"] = np.nan
    with pytest.raises(ValueError, match=r"'y' has 2 missing.*'x' has 1 missing.*\"drop\""):
        build_data(data, f"y ~ {term}")


def test_blank_text_is_missing(data):
    data.loc[[2, 6], "g"] = ["", " "]
    with pytest.raises(ValueError, match=r"'g' has 2 missing \(rows 2, 6\)"):
        build_data(data)


def test_missing_drop_removes_row_from_all_designs(data):
    data = data.assign(unused=np.nan, z=data.x**3).set_axis(["a", "b"] * 15)
    data.iloc[5, data.columns.get_indexer(["z", "g"])] = [np.nan, "only here"]
    right_hand_sides = {"mu": None, "gate": "scale(z)"}
    actual = build_model_data(FORMULA, right_hand_sides, data, missing="drop")
    retained_rows = np.delete(np.arange(30), 5)
    assert_model_data_equal(
        actual, build_model_data(FORMULA, right_hand_sides, data.iloc[retained_rows])
    )
    assert_array_equal(actual.row_indices, retained_rows)
    assert actual.frame.index.equals(data.index[retained_rows])


def test_empty_rows_are_ignored(data):
    padded = data.reindex(range(33))
    assert (padded.k.dtype, padded.flag.dtype) == (float, object)
    assert_model_data_equal(build_data(padded), build_data(data))


def test_row_with_value_in_unused_column_is_not_empty(data):
    padded = data.reindex(range(31)).assign(note="total")
    with pytest.raises(ValueError, match="row 30"):
        build_data(padded)


def test_data_without_complete_rows_raises(data):
    with pytest.raises(ValueError, match=r"no rows left.*'x' has 30 missing"):
        build_data(data.assign(x=None), missing="drop")
    with pytest.raises(ValueError, match="no rows left"):
        build_data(data.iloc[:0])


def test_duplicate_column_name_raises_only_if_used(data):
    duplicated = pd.concat([data, data.age], axis="columns")
    with pytest.raises(ValueError, match="Several columns are named 'age'"):
        build_data(duplicated)
    assert_model_data_equal(build_data(duplicated, "y ~ x"), build_data(data, "y ~ x"))


@pytest.mark.parametrize(
    "invalid_data", [np.ones((3, 2)), "data.csv", None, pl.LazyFrame({"y": [1]})]
)
def test_unsupported_data_type_raises(invalid_data):
    with pytest.raises(TypeError, match=f"not {type(invalid_data).__name__}"):
        build_data(invalid_data)
