"""Equal-tailed posterior intervals and their column names."""

import numpy as np
import pandas as pd

from pymc_smoothmix.array_types import Floats


def validate_ci_prob(ci_prob: float) -> float:
    """Return `ci_prob`, or raise ValueError if it is outside (0, 1)."""
    if not 0 < ci_prob < 1:
        raise ValueError(f"`ci_prob` must lie strictly between 0 and 1; got {ci_prob!r}.")
    return ci_prob


def compute_equal_tailed_interval(draws: Floats, ci_prob: float) -> Floats:
    """Return the lower and upper bounds (2, quantity) from `draws` (draw, quantity)."""
    validate_ci_prob(ci_prob)
    return np.quantile(draws, [(1 - ci_prob) / 2, (1 + ci_prob) / 2], axis=0)


def get_interval_column_names(ci_prob: float) -> list[str]:
    """Return ArviZ's names for the two bounds, such as "eti89_lb" and "eti89_ub"."""
    return [f"eti{100 * validate_ci_prob(ci_prob):g}_{suffix}" for suffix in ("lb", "ub")]


def build_summary_table(draws: Floats, index: pd.Index, ci_prob: float) -> pd.DataFrame:
    """Tabulate the mean, sd and equal-tailed interval of `draws` (draw, quantity)."""
    bounds = compute_equal_tailed_interval(draws, ci_prob)
    columns = {"mean": draws.mean(axis=0), "sd": draws.std(axis=0)}
    columns |= dict(zip(get_interval_column_names(ci_prob), bounds, strict=True))
    return pd.DataFrame(columns, index)
