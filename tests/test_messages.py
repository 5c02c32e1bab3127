"""Formatting of row labels in error messages."""

import numpy as np
import pandas as pd

from pymc_smoothmix.messages import format_rows


def test_format_rows_lists_first_index_labels():
    assert format_rows(pd.Index(["a", "b"]), np.array([False, True])) == "row 'b'"
    assert format_rows(pd.RangeIndex(10, 18), np.ones(8)) == "rows 10, 11, 12, 13, 14 and 3 more"
