"""Risk measures and the continuous ranked probability score of a predictive mixture."""

from typing import Any

import numpy as np

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.prediction.heavy_tails import clip_outliers
from pymc_smoothmix.prediction.mixtures.interface import RowDistribution
from pymc_smoothmix.prediction.quantiles import compute_quantiles
from pymc_smoothmix.validation import validate_names

_CRPS_SAMPLE_SIZE = 2000
_CRPS_ROWS_PER_BATCH = 500


def get_var_quantile_levels(level: Any, tail: str) -> Any:
    """Validate the confidence `level` and `tail`, and return P(Y ≤ value at risk)."""
    validate_names([tail], ("lower", "upper"), "`tail`")
    levels = np.asarray(level, dtype=float)
    if levels.ndim > 1 or not np.all((levels >= 0.5) & (levels < 1)):
        raise ValueError(
            f"A confidence level must lie in [0.5, 1); got {level!r}. For the worst 1%, pass 0.99."
        )
    return 1 - levels if tail == "lower" else levels


def compute_value_at_risk(mixture: RowDistribution, level: Any, tail: str) -> Floats:
    """Return the value at risk (row, level), as a value of y."""
    return compute_quantiles(mixture, np.atleast_1d(get_var_quantile_levels(level, tail)))


def compute_expected_shortfall(mixture: RowDistribution, level: Any, tail: str) -> Floats:
    """Return VaR ± E[excess beyond VaR]/(1 − level) (row, level), as a value of y."""
    is_upper, quantiles = tail == "upper", compute_value_at_risk(mixture, level, tail)
    columns = []
    for confidence, quantile in zip(np.atleast_1d(level), quantiles.T, strict=True):
        is_infinite = np.isinf(quantile)
        excess = mixture.compute_expected_excess(np.where(is_infinite, 0.0, quantile), is_upper)
        excess = excess / (1 - confidence)
        columns.append(quantile + np.where(is_infinite, 0.0, excess if is_upper else -excess))
    return np.column_stack(columns)


def estimate_crps(mixture: RowDistribution, y: Floats) -> Floats:
    """Return E|Y − y| − ½·E|Y − Y′| (row,), from a sample of Y with a fixed seed."""
    rng, size = np.random.default_rng(0), _CRPS_SAMPLE_SIZE
    # The unbiased estimate of ½·E|Y − Y′| is this linear combination of the order statistics.
    rank_weights = (2 * np.arange(size) + 1 - size) / (size * (size - 1))
    scores = np.empty(len(y))
    for start in range(0, len(y), _CRPS_ROWS_PER_BATCH):
        rows = mixture.rows[start : start + _CRPS_ROWS_PER_BATCH]
        draws = np.sort(mixture.sample(rows, size, rng))
        errors = clip_outliers(draws, y[rows], mixture.outlier_threshold) - y[rows, None]
        scores[rows] = np.abs(errors).mean(axis=1) - errors @ rank_weights
    return scores
