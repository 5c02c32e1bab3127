"""Booleans in a formula's arithmetic give the same columns as the integers 0 and 1."""

import numpy as np
import pandas as pd
import pytest

from pymc_smoothmix.data.formulas.expressions import parse_code

FRAME = pd.DataFrame(
    {"a": [True, True, False, False], "b": [True, False, True, False], "x": [2.0, 1, -1, 3]}
)


def evaluate_term(code):
    return np.asarray(parse_code(code, FRAME.columns).evaluate(FRAME, {}), dtype=float)


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("I(a + b)", [2, 1, 1, 0]),
        ("I(a - b)", [0, 1, -1, 0]),
        ("I(-a)", [-1, -1, 0, 0]),
        ("I(a ** b)", [1, 1, 0, 1]),
        ("I((x > 0) + (x > 1))", [2, 1, 0, 2]),
        ("I(a * b + ~a + (a | b))", [2, 1, 2, 1]),
        ("I(a + b >= 2)", [1, 0, 0, 0]),
        ("center(a + b)", [1, 0, 0, -1]),
        ("np.add(a, b)", [2, 1, 1, 0]),
        ("I(a.add(b))", [2, 1, 1, 0]),
        ("exp(a)", [np.e, np.e, 1, 1]),
        ("I(~np.maximum(a, b) & np.logical_not(a))", [0, 0, 0, 1]),
    ],
)
def test_booleans_count_as_zero_and_one(code, expected):
    np.testing.assert_allclose(evaluate_term(code), expected, rtol=1e-15)
