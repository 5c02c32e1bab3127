"""Posterior summary tables of the coefficients."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy.special import ndtri

from pymc_smoothmix.posterior.coefficients import build_coefficient_index
from pymc_smoothmix.posterior.draws import PosteriorDraws
from pymc_smoothmix.prediction.intervals import build_summary_table, validate_ci_prob


def summarize_coefficients(draws: PosteriorDraws, ci_prob: float) -> pd.DataFrame:
    """Return the table of `Fit.summary`."""
    tables = []
    for name, array in draws.coefficients.items():
        values = array.values.reshape(draws.draw_count, -1)
        table = build_summary_table(values, build_coefficient_index(array), ci_prob)
        inclusion = (values != 0).mean(axis=0)
        table = table.assign(
            inclusion=inclusion,
            mean_if_included=table["mean"] / np.where(inclusion > 0, inclusion, np.nan),
            ess_bulk=np.nan,
            r_hat=np.nan,
        )
        if not draws.is_variational:
            table["ess_bulk"], table["r_hat"] = draws.coefficient_statistics[name]
        tables.append(table)
    table = concat_tables(tables)
    smooth_columns = {
        (predictor.name, column)
        for predictor in draws.spec.predictors
        for column in predictor.design.get_smooth_columns()
    }
    table = table[[(parameter, term) not in smooth_columns for parameter, _, term in table.index]]
    # A component's hyperparameters follow its coefficients.
    units = table.groupby(["parameter", "component"], sort=False).ngroup().to_numpy()
    return concat_tables([table.iloc[np.argsort(units, kind="stable")]])


def tabulate_selection(draws: PosteriorDraws, ci_prob: float, threshold: float) -> pd.DataFrame:
    """Return the table of `Fit.selection`: the two selection rules of Chen et al. for slopes."""
    summary = summarize_coefficients(draws, validate_ci_prob(ci_prob))
    index = summary.droplevel("component").index
    scale = pd.Series(draws.spec.column_scales, dtype=float).reindex(index).to_numpy()
    is_slope = ~np.isnan(scale)
    table = summary[["mean", "sd"]].assign(standardised=summary["mean"] * scale)[is_slope]
    return table.assign(
        by_interval=table["mean"].abs() > ndtri((1 + ci_prob) / 2) * table["sd"],
        by_threshold=table["standardised"].abs() > threshold,
    )


def concat_tables(tables: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate tables that have a MultiIndex, keeping their order.

    The levels are coded in order of appearance, so pandas treats the index as sorted in `.loc`.
    """
    table = pd.concat(tables)
    index = table.index
    codes, levels = zip(
        *(index.get_level_values(level).factorize() for level in range(index.nlevels)), strict=True
    )
    return table.set_axis(pd.MultiIndex(levels, codes, names=index.names))
