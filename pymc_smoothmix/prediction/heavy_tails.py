"""Summaries of draws of a quantity that may have no posterior mean.

Under a log link, a nearly empty component or an explosive path gives a few draws of E[y | x, θ]
such as 1e100. Their sample mean does not converge, whereas their quantiles remain valid.
All draws here have the axes (quantity, draw).
"""

import numpy as np
import pandas as pd

from pymc_smoothmix.array_types import Bools, Floats
from pymc_smoothmix.families.spec import FamilySpec
from pymc_smoothmix.prediction.intervals import (
    compute_equal_tailed_interval,
    get_interval_column_names,
)

MAX_NAN_FRACTION = 0.05
_TAIL_DIVISOR = 100  # The tail consists of the largest 1% of the draws.
_OUTLIER_FACTOR = 10
_MAX_MEAN_TO_MEDIAN = 1e6
_ROUNDING_ERROR = 1e-12
_MAX_FINITE = np.finfo(float).max / 4


def compute_outlier_threshold(family: FamilySpec, y: Floats) -> float:
    """Return the magnitude above which a draw in the units of the training `y` is an outlier."""
    support = family.support
    if family.has_trials or np.isfinite([support.lower, support.upper]).all():
        return np.inf
    return _OUTLIER_FACTOR * float(np.abs(y).max())


@np.errstate(over="ignore", invalid="ignore")
def find_undefined_means(draws: Floats, threshold: float) -> Bools:
    """Return whether each quantity has draws that are not finite, or outliers that dominate.

    Outliers exceed `threshold` in magnitude. They dominate if the largest 1% of the nonzero draws
    make up over half of the sum of magnitudes or raise its mean by more than the sd of the others,
    or if the mean magnitude is 1e6 times the median.
    Zeros are not counted, since a spike-and-slab prior can make nearly all draws of an effect 0.
    """
    max_magnitude = np.maximum(draws.max(axis=1), -draws.min(axis=1))
    is_undefined = ~np.isfinite(max_magnitude)
    if (has_outliers := ~is_undefined & (max_magnitude > threshold)).any():
        magnitudes = (
            np.sort(np.abs(draws[has_outliers]))[:, ::-1] / max_magnitude[has_outliers, None]
        )
        rows, counts = np.arange(len(magnitudes)), np.count_nonzero(magnitudes, axis=1)
        sums, tail_size = magnitudes.cumsum(axis=1), counts // _TAIL_DIVISOR
        is_dominated = sums[rows, tail_size - 1] > sums[:, -1] / 2
        in_body = (magnitudes > 0) & (np.arange(draws.shape[1]) >= tail_size[:, None])
        shift = sums[:, -1] / counts - magnitudes.mean(axis=1, where=in_body)
        is_dominated |= shift > magnitudes.std(axis=1, where=in_body) + _ROUNDING_ERROR
        is_dominated |= sums[:, -1] / counts > _MAX_MEAN_TO_MEDIAN * magnitudes[rows, counts // 2]
        is_undefined[has_outliers] = is_dominated & (tail_size > 0)
    return is_undefined


@np.errstate(over="ignore", invalid="ignore")
def compute_median(draws: Floats) -> Floats:
    """Return the median of the draws that are not NaN, or NaN if over 5% of them are."""
    if draws.shape[1] == 1:  # `nanmedian` is slow on many short rows.
        return draws[:, 0]
    is_undefined = np.isnan(draws).mean(axis=1) > MAX_NAN_FRACTION
    median = np.nanmedian(np.where(is_undefined[:, None], 0.0, draws), axis=1)
    return np.where(is_undefined, np.nan, median)


@np.errstate(over="ignore", invalid="ignore")
def compute_mean_or_median(draws: Floats, threshold: float) -> Floats:
    """Return the mean, or the median where `find_undefined_means` is true."""
    result = draws.mean(axis=1)
    if draws.shape[1] > 1 and (is_undefined := find_undefined_means(draws, threshold)).any():
        result[is_undefined] = compute_median(draws[is_undefined])
    return result


@np.errstate(over="ignore", invalid="ignore")
def compute_mean_excess(draws: Floats, level: Floats, threshold: float) -> Floats:
    """Return the mean of draws of E[(Y − `level`)⁺], omitting outliers if they dominate the sum.

    A median would be near 0 in a forecast, where only a few paths approach an extreme level.
    """
    result = draws.mean(axis=1)
    limit = np.maximum(threshold, _OUTLIER_FACTOR * np.abs(level))[:, None]
    is_regular = np.isfinite(draws) & (draws <= limit)
    counts = is_regular.sum(axis=1)
    trimmed_mean = np.where(is_regular, draws, 0.0).sum(axis=1) / np.maximum(counts, 1)
    is_dominated = (
        (counts > draws.shape[1] / 2) & (counts < draws.shape[1]) & ~(result <= 2 * trimmed_mean)
    )
    return np.where(is_dominated, trimmed_mean, result)


def clip_outliers(sorted_draws: Floats, y: Floats, threshold: float) -> Floats:
    """Clip draws of Y at the largest of `threshold` and 10 times |`y`| or their quartiles.

    A probability p at a distance d adds p²·d to the CRPS, which could otherwise be infinite.
    """
    quarter = sorted_draws.shape[1] // 4
    bulk = np.abs([y, sorted_draws[:, quarter], sorted_draws[:, -1 - quarter]]).max(axis=0)
    limit = np.maximum(threshold, _OUTLIER_FACTOR * bulk)[:, None]
    return sorted_draws.clip(-limit, limit)


def compute_interval(draws: Floats, ci_prob: float) -> Floats:
    """Return the equal-tailed interval (2, quantity). NaN draws are replaced by the median."""
    if np.isfinite(draws).all():
        return compute_equal_tailed_interval(draws.T, ci_prob)
    draws = np.where(np.isnan(draws), compute_median(draws)[:, None], draws)
    # Interpolation next to an infinite draw would give NaN.
    bounds = compute_equal_tailed_interval(draws.clip(-_MAX_FINITE, _MAX_FINITE).T, ci_prob)
    return np.where(np.abs(bounds) >= _MAX_FINITE, np.copysign(np.inf, bounds), bounds)


@np.errstate(over="ignore", invalid="ignore")
def summarize_draws(
    draws: Floats, index: pd.Index, ci_prob: float, threshold: float
) -> pd.DataFrame:
    """Tabulate the median, mean, sd and interval; the mean and sd are NaN if they do not exist."""
    mean = np.where(find_undefined_means(draws, threshold), np.nan, draws.mean(axis=1))
    median = compute_median(draws)
    lacks_variance = find_undefined_means((draws - median[:, None]) ** 2, np.square(threshold))
    sd = np.where(np.isnan(mean) | lacks_variance, np.nan, draws.std(axis=1))
    bounds = dict(
        zip(get_interval_column_names(ci_prob), compute_interval(draws, ci_prob), strict=True)
    )
    return pd.DataFrame({"median": median, "mean": mean, "sd": sd, **bounds}, index)
