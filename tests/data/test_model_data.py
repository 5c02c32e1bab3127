"""`ModelData`: the response, the training frame, and the encoding of new rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pymc_smoothmix.data.model_data_builder import build_model_data

FORMULA = "log(y) ~ bs(x, df=4) + scale(z) * g + C(k) + grade + flag"


@pytest.fixture
def data():
    rng = np.random.default_rng(3)
    numbers = pd.DataFrame(rng.uniform(1, 9, (60, 3)), range(100, 160), ["y", "x", "z"])
    return numbers.assign(
        g=list("abc") * 20,
        k=[1, 2, 3, 10] * 15,
        grade=pd.Categorical([5, 3, 1, 1, 1] * 12, [5, 3, 1]),
        flag=rng.random(60) < 0.5,
        unused="text",
    )


@pytest.fixture
def model_data(data):
    return build_model_data(FORMULA, {"mu": None}, data)


def encode_rows(model_data, new_data):
    return model_data.designs["mu"].build_matrix(model_data.prepare_frame(new_data))


def test_predictors_with_equal_terms_share_design(data):
    right_hand_sides = {"mu": None, "gate": "x+z", "alpha": "~ 1", "sigma": "~ z", "nu": "1"}
    designs = build_model_data("y ~ x + z", right_hand_sides, data).designs
    assert designs["mu"] is designs["gate"]
    assert designs["alpha"] is designs["nu"]
    assert [design.formula for design in designs.values()] == [
        "~ x + z",
        "~ x + z",
        "~ 1",
        "~ z",
        "~ 1",
    ]


def test_frame_is_copy_of_used_columns(data, model_data):
    assert list(model_data.frame) == ["y", "x", "z", "g", "k", "grade", "flag"]
    assert model_data.frame.index.equals(data.index)
    assert not np.shares_memory(model_data.frame.x.to_numpy(), data.x.to_numpy())


@pytest.mark.parametrize("formula", [FORMULA, "y ~ . - unused", "y ~ C(g) + x - z"])
def test_rebuilding_from_frame_subset_matches_input_subset(data, formula):
    data.loc[100, "unused"] = None
    rows = np.flatnonzero(data.g != "a")
    fold = build_model_data(
        formula, {"mu": None}, build_model_data(formula, {"mu": None}, data).frame.iloc[rows]
    )
    direct = build_model_data(formula, {"mu": None}, data.iloc[rows])
    assert fold.designs["mu"].columns == direct.designs["mu"].columns
    new_data = data.iloc[rows].drop(columns="unused")
    assert_array_equal(encode_rows(fold, new_data), encode_rows(direct, new_data))


def test_pickle_round_trip_preserves_encoding(data, model_data):
    assert_array_equal(
        encode_rows(pickle.loads(pickle.dumps(model_data)), data[:3]),
        encode_rows(model_data, data)[:3],
    )


def test_response_may_be_transformed_or_boolean(data, model_data):
    assert model_data.response == "log(y)"
    assert_allclose(model_data.y, np.log(data.y))
    for response, expected in (("flag", data.flag), ("I(g=='a')", data.g == "a")):
        other = build_model_data(f"{response} ~ x", {"mu": None}, data)
        assert (other.response, other.y.dtype) == (response, np.float64)
        assert_array_equal(other.y, expected)


@pytest.mark.parametrize(
    ("response", "message"),
    [
        ("g", "response g must be numbers.*'a', 'b', 'c'"),
        ("numeric_text", r"response numeric_text must be numbers.*such as '\?'\."),
        ("grade", "response grade must be numbers"),
        ("poly(y, 2)", "2 columns"),
        ("log(k - 1)", r"log\(k - 1\) is not finite in rows 100, 104"),
    ],
)
def test_invalid_response_raises(data, response, message):
    with pytest.raises(ValueError, match=message):
        build_model_data(
            f"{response} ~ x", {"mu": None}, data.assign(numeric_text=["1", "2", "?"] * 20)
        )


def test_unknown_missing_policy_raises(data):
    with pytest.raises(ValueError, match='"raise" or "drop", not \'omit\''):
        build_model_data("y ~ x", {"mu": None}, data, missing="omit")


@pytest.mark.parametrize("rows", [[], [7], [8, 2], [5, 5, 4], list(range(59, -1, -1))])
@pytest.mark.parametrize(
    "convert",
    [
        lambda data: data,
        lambda data: data.drop(columns=["y", "unused"]).iloc[:, ::-1],
        lambda data: data.assign(g=pd.Categorical(data.g, ["z", "c", "b", "a"])),
        lambda data: data.astype({"grade": int, "flag": int, "k": "category"}),
        lambda data: data.astype({"grade": float, "k": float}),
        lambda data: data.to_dict("list"),
    ],
)
def test_new_rows_use_training_encoding(data, model_data, rows, convert):
    expected = model_data.designs["mu"].build_matrix(model_data.frame)[rows]
    assert_array_equal(encode_rows(model_data, convert(data.iloc[rows])), expected)
    assert_array_equal(model_data.designs["mu"].build_matrix(model_data.frame.iloc[rows]), expected)


def test_dict_of_scalars_is_one_row(data, model_data):
    assert_array_equal(
        encode_rows(model_data, data.iloc[4].to_dict()), encode_rows(model_data, data)[[4]]
    )


def test_prepare_frame_keeps_index_without_covariates(data):
    model_data = build_model_data("y ~ 1", {"mu": None}, data)
    assert list(model_data.prepare_frame(data[["x"]][:2]).index) == [100, 101]


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("g", "d", "'g' has the unknown level 'd' in row 103.*'a', 'b', 'c'"),
        ("k", 4, r"'C\(k\)' has the unknown level 4.* in row 103"),
        ("k", "2", "'k' held numbers.*'2' in row 103"),
        ("grade", "3", "'grade' has the unknown level '3' in row 103"),
        ("z", "high", "'z' held numbers.*'high' in row 103"),
        ("flag", 2, "'flag' held booleans.*2.* in row 103"),
        ("z", None, r"'z' has 1 missing \(row 103\)"),
        ("z", np.inf, r"scale\(z\) is not finite in row 103"),
        ("x", 99, r"bs\(x, df=4\) in row 103 \(x = 99.0\).*extrapolation"),
    ],
)
def test_invalid_new_value_raises_with_column_and_row(data, model_data, name, value, message):
    new_data = data[:9].astype(object)
    new_data.loc[103, name] = value
    with pytest.raises(ValueError, match=message):
        encode_rows(model_data, new_data)


def test_absent_covariate_raises(data, model_data):
    with pytest.raises(ValueError, match="lack the column 'z'"):
        model_data.prepare_frame(data.drop(columns="z"))


def test_evaluate_response_handles_complete_absent_and_missing_values(data):
    model_data = build_model_data("scale(y) ~ x", {"mu": None}, data)
    assert_array_equal(
        model_data.evaluate_response(model_data.prepare_frame(data[:3])), model_data.y[:3]
    )
    assert model_data.evaluate_response(model_data.prepare_frame(data[["x"]])) is None
    assert model_data.evaluate_response(model_data.prepare_frame(data.assign(y=None))) is None
    incomplete = model_data.prepare_frame(data.assign(y=data.y.where(data.index != 101)))
    with pytest.raises(ValueError, match=r"'y' has 1 missing \(row 101\)"):
        model_data.evaluate_response(incomplete)


def test_describe_lists_type_and_range_of_each_column():
    data = {"y": [1, 2, 9], "pay": [1.2, 950, 3], "g": list("aba"), "on": [True, False, False]}
    assert build_model_data("y ~ .", {"mu": None}, data).describe().splitlines() == [
        "y    numbers from 1 to 9",
        "pay  numbers from 1.2 to 950",
        "g    factor of 2 levels: 'a', 'b'",
        "on   boolean, true in 1 of 3 rows",
    ]
