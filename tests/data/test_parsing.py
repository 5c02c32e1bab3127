"""Formula expansion, column names, and errors for formulas that would be silently misread."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pymc_smoothmix.data.model_data_builder import build_model_data


@pytest.fixture
def data():
    rng = np.random.default_rng(1)
    numbers = pd.DataFrame(rng.uniform(1, 9, (24, 3)), columns=["y", "x", "z"])
    return numbers.assign(g=list("abc") * 8)


def build_design(formula, data):
    return build_model_data(formula, {"mu": None}, data).designs["mu"]


@pytest.mark.parametrize(
    ("rhs", "expanded"),
    [
        ("1", "~ 1"),
        ("x:z + g", "~ g + x:z"),
        ("x*g", "~ x + g + x:g"),
        ("(x + z)^2", "~ x + z + x:z"),
        ("g/x", "~ g + g:x"),
        ("x %in% g", "~ g + g:x"),
        (".", "~ x + z + g"),
        (". - z + log(z)", "~ x + g + log(z)"),
        (".^2 - x:g", "~ x + z + g + x:z + z:g"),
        ("{x+z} + I(x**2)", "~ I(x + z) + I(x ** 2)"),
        ("Q('x') + np.sqrt(z)", "~ I(x) + np.sqrt(z)"),
    ],
)
def test_operators_expand_to_terms(data, rhs, expanded):
    assert build_design(f"log(y)~{rhs}", data).formula == expanded


COLUMN_NAMES = [
    "net pay",
    "âge",
    "µg",
    "lambda",
    "mu",
    "y",
    "C",
    "I",
    "np",
    "log",
    "a.b",
    "2nd",
    "a~b",
]


@pytest.mark.parametrize("name", [*COLUMN_NAMES, "it's", "pay ($)", "_0", "Intercept", "1", "z:g"])
def test_backquoted_column_name_gives_same_design(data, name):
    data = data.rename(columns={"y": "out"})
    formula = "out ~ {0} + log({0}) + C(g) + I(z**2) + np.sqrt(z)"
    reference = build_design(formula.format("x"), data)
    model_data = build_model_data(
        formula.format(f"`{name}`"), {"mu": None}, data.rename(columns={"x": name})
    )
    design = model_data.designs["mu"]
    assert_array_equal(design.build_matrix(model_data.frame), reference.build_matrix(data))
    assert design.columns[0] == (f"`{name}`" if name in ("Intercept", "1", "z:g") else name)
    assert design.columns[1] in (f"log({name})", f"log(`{name}`)")
    assert build_design(f"out {design.formula}", model_data.frame).columns == design.columns


@pytest.mark.parametrize("name", ["âge", "µg", "C", "scale", "Sepal.Length"])
def test_identifier_column_name_needs_no_backquotes(data, name):
    design = build_design(f"y ~ {name} + log({name})", data.rename(columns={"x": name}))
    assert_allclose(design.center, [data.x.mean(), np.log(data.x).mean()])


def test_duplicate_term_labels_raise(data):
    with pytest.raises(ValueError, match=r"both be named 'log\(x\)'"):
        build_design("y ~ log(x) + `log(x)`", data.rename(columns={"z": "log(x)"}))


@pytest.mark.parametrize("term", ["age", "log(age)", "I(x * age)", "x - age"])
def test_formula_cannot_access_python_variables(data, term):
    age = data.x  # noqa: F841
    with pytest.raises(ValueError, match=r"'age'.*not a column.*'y', 'x', 'z', 'g'"):
        build_design(f"y ~ {term}", data)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x^2", "I(x**2)"),
        ("y ~ z + x**3", "I(x**3)"),
        ("y ~ (x)^2", "I(x**2)"),
        ("y ~ log(x)^2", "I(log(x)**2)"),
        ("y ~ x + x*x", "I(x**2)"),
        ("y ~ I(x^2)", "I(x**2)"),
        ("y ~ 2:x", "I(2 * x)"),
        ("y ~ x - 1", "Every model has an intercept"),
        ("y ~ 0 + g", "Every model has an intercept"),
        ("y ~ x + y", "response y is among the terms"),
        ("log(y) ~ x:I(y > 2)", "response log(y) is among the terms"),
        ("y ~ sqrt(x)", "np.sqrt(x)"),
        ("y ~ x z", "`x` and `z`"),
        ("y ~ x | z", "Cannot parse"),
        ("y ~ x ~ z", "Cannot parse"),
        ("y ~ (x + z)^x", "Cannot parse"),
        ("y ~ (x + z]", "Cannot parse"),
        ("y ~ log(x", "Cannot parse"),
        ("y ~ log(x z)", "backquotes"),
        ("~ x", "no response"),
        ("x + z", "no response"),
        ("y + z ~ x", "one column or one expression"),
    ],
)
def test_invalid_formula_raises(data, formula, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        build_design(formula, data)


def test_response_in_gate_formula_raises(data):
    with pytest.raises(ValueError, match="response y is among the terms of '~ y'"):
        build_model_data("y ~ x", {"mu": None, "gate": "~ y"}, data)


def test_predictor_formula_with_lhs_raises(data):
    with pytest.raises(ValueError, match="'sigma ~ x' as a right-hand side"):
        build_model_data("y ~ x", {"sigma": "sigma ~ x"}, data)


def test_subset_of_response_columns_is_allowed_as_covariate(data):
    assert build_design("I(y - x) ~ x", data).terms == ("x",)


def test_non_string_formula_raises(data):
    with pytest.raises(TypeError, match="must be text"):
        build_model_data("y ~ x", {"gate": 1}, data)
