"""Backtests of one-step-ahead predictions: log scores, PIT values and value-at-risk coverage."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import xlogy

from pymc_smoothmix.api import sampling
from pymc_smoothmix.api.fit import Fit
from pymc_smoothmix.api.sampling_options import validate_sampling_options
from pymc_smoothmix.array_types import Bools, Floats
from pymc_smoothmix.data.frames import to_frame
from pymc_smoothmix.evaluation.refitting import get_unedited_spec, rebuild_spec
from pymc_smoothmix.prediction.forecast_state import Continuation
from pymc_smoothmix.prediction.predictive import Predictive
from pymc_smoothmix.prediction.risk import get_var_quantile_levels
from pymc_smoothmix.validation import validate_positive_integer
from pymc_smoothmix.zoo.assembly import build_model


@dataclass(frozen=True)
class Backtest:
    """The accuracy of a model's one-step-ahead predictions of held-out rows.

    Attributes
    ----------
    pointwise : pandas.DataFrame
        For each row: `y`, its `log_score`, its probability integral transform `pit` = P(Y ≤ y),
        which is randomised for counts, and the value at risk at each level, on the scale of y.
    coverage : pandas.DataFrame
        For each level: the `expected` and `observed` number of value-at-risk violations, and the
        p-values of Kupiec's test of their rate (`p_rate`), Christoffersen's test of their
        independence (`p_independence`), and the joint test (`p_both`).
    tail : {"lower", "upper"}
        The tail of the value at risk.
    """

    pointwise: pd.DataFrame
    coverage: pd.DataFrame
    tail: str

    @property
    def log_score(self) -> float:
        """The sum of the log predictive densities."""
        return float(self.pointwise["log_score"].sum())

    @property
    def pit_p_value(self) -> float:
        """The p-value of the Kolmogorov–Smirnov test that the PIT values are uniform."""
        return float(stats.kstest(self.pointwise["pit"], "uniform").pvalue)

    def __repr__(self) -> str:
        return (
            f"Backtest of {len(self.pointwise):,} rows: log score {self.log_score:.2f}, "
            f"uniform PIT p = {self.pit_p_value:.2g}\n"
            f"Value at risk in the {self.tail} tail\n{self.coverage.round(3)}"
        )


def backtest(
    fit: Fit,
    data: Any,
    *,
    levels: Sequence[float] = (0.95, 0.99),
    tail: Literal["lower", "upper"] = "lower",
    refit_every: int | None = None,
    random_seed: Any = None,
    **kwargs: Any,
) -> Backtest:
    """Predict each row of `data` from all earlier rows, and score the predictions.

    Parameters
    ----------
    fit : Fit
        A fit to a time series.
    data : DataFrame or mapping of columns
        The rows that directly follow the fitted series. Rows without a response are not scored.
    levels : sequence of float
        The confidence levels of the value at risk, each in [0.5, 1).
    tail : {"lower", "upper"}
        The tail of the value at risk.
    refit_every : int, optional
        Rebuild and refit the model on all earlier rows after this many rows. A value of 1 gives
        exact leave-future-out cross-validation. By default the draws of `fit` serve all rows.
    random_seed : int or numpy.random.Generator, optional
        The seed of the refits, and of the randomised PIT of counts.
    **kwargs
        Passed to `smx.fit` for each refit. They require `refit_every`.

    Returns
    -------
    Backtest
    """
    levels = np.atleast_1d(levels).tolist()
    violation_rates = get_var_quantile_levels(levels, "lower")
    get_var_quantile_levels(levels, tail)  # Validates `tail`.
    refit_every = validate_positive_integer("refit_every", refit_every, optional=True)
    if kwargs and refit_every is None:
        raise TypeError(
            f"The option(s) {list(kwargs)} apply to refits, but `refit_every` is not set. Set it, "
            "or remove the option(s)."
        )
    validate_sampling_options(fit.model, kwargs)
    data, rng = to_frame(data), np.random.default_rng(random_seed)
    # Process all rows first, so that invalid data raise an error before any refit.
    continuation = fit.draws.prediction_draws.forecast_state.advance(data)
    is_scored = ~np.isnan(continuation.y)
    if not is_scored.any():
        raise ValueError(f"`data` must contain values of the response {fit.spec.data.response!r}.")

    if refit_every:
        spec = get_unedited_spec(fit.model)
        # Validates that the model can be rebuilt on the longer series, with y in the same units.
        rebuild_spec(spec, continuation.forecast_state.time_series.data, spec.data.y)
    windows = (
        _iter_refitted_windows(fit, data, refit_every, rng, kwargs)
        if refit_every
        else [continuation]
    )
    pointwise = pd.concat(_score_window(window, levels, tail, rng) for window in windows)[is_scored]

    series_labels = continuation.series_labels[is_scored].reset_index(drop=True)
    positions = series_labels.index.to_series()
    previous_rows = positions.groupby(series_labels).shift().dropna().astype(int)
    tail_probability = (pointwise["pit"] if tail == "lower" else 1 - pointwise["pit"]).to_numpy()
    records = [
        _compute_coverage_tests(tail_probability < rate, rate, previous_rows)
        for rate in violation_rates
    ]
    return Backtest(pointwise, pd.DataFrame(records, pd.Index(levels, name="level")), tail)


def _iter_refitted_windows(
    fit: Fit,
    data: pd.DataFrame,
    window_size: int,
    rng: np.random.Generator,
    options: dict[str, Any],
) -> Iterator[Continuation]:
    """Yield the predictions for each window of rows, from a fit to all rows before the window."""
    for start in range(0, len(data), window_size):
        window = fit.draws.prediction_draws.forecast_state.advance(
            data.iloc[start : start + window_size]
        )
        yield window
        if start + window_size < len(data):
            model = build_model(fit.spec.rebuild(window.forecast_state.time_series.data))
            fit = sampling.fit(model, random_seed=rng.spawn(1)[0], **options)


def _score_window(
    window: Continuation, levels: Sequence[float], tail: Any, rng: np.random.Generator
) -> pd.DataFrame:
    y = np.nan_to_num(window.y)  # The caller drops the rows whose y is missing.
    predictive = Predictive(window.mixture, window.row_index, y)
    log_score, pit = np.asarray(predictive.logpdf()), np.asarray(predictive.cdf())
    if window.mixture.family.support.is_discrete:
        pit = pit - rng.random(len(y)) * np.exp(log_score)
    columns = {"y": y, "log_score": log_score, "pit": pit}
    value_at_risk = np.asarray(predictive.value_at_risk(levels, tail=tail))  # (row, level)
    for level, values in zip(levels, value_at_risk.T, strict=True):
        columns[f"value_at_risk_{level:g}"] = values
    return pd.DataFrame(columns, window.row_index)


def _compute_coverage_tests(
    is_violation: Bools, expected_rate: float, previous_rows: pd.Series
) -> dict[str, float]:
    """Return likelihood-ratio tests of the rate and the independence of `is_violation` (row,).

    `previous_rows` maps each row to its predecessor in the same series.
    """
    counts = np.bincount(is_violation, minlength=2).astype(float)
    previous = is_violation[previous_rows.to_numpy()].astype(int)
    current = is_violation[previous_rows.index].astype(int)
    transition_counts = np.zeros((2, 2))
    np.add.at(transition_counts, (previous, current), 1)
    null_log_likelihood = counts @ np.log([1 - expected_rate, expected_rate])
    rate_statistic = 2 * (_compute_max_log_likelihood(counts) - null_log_likelihood)
    independence_statistic = 2 * (
        _compute_max_log_likelihood(transition_counts)
        - _compute_max_log_likelihood(transition_counts.sum(axis=0))
    )
    return {
        "expected": expected_rate * len(is_violation),
        "observed": int(is_violation.sum()),
        "p_rate": stats.chi2.sf(rate_statistic, 1),
        "p_independence": stats.chi2.sf(independence_statistic, 1),
        "p_both": stats.chi2.sf(rate_statistic + independence_statistic, 2),
    }


def _compute_max_log_likelihood(counts: Floats) -> float:
    """Return the maximum Bernoulli log-likelihood of `counts` (…, 2), with one rate per row."""
    return xlogy(counts, counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1)).sum()
