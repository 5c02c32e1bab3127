"""Posterior probabilities of single terms and of sets of terms under variable selection."""

from itertools import compress

import arviz_stats as azs
import numpy as np
import pandas as pd

from pymc_smoothmix.array_types import Bools, Floats
from pymc_smoothmix.model.predictors import Predictor
from pymc_smoothmix.posterior.draws import PosteriorDraws
from pymc_smoothmix.posterior.reports.tables import concat_tables
from pymc_smoothmix.validation import validate_positive_integer


def compute_term_inclusion(predictor: Predictor, coefficients: Floats) -> Bools:
    """Return whether each term enters any component (draw, term).

    `coefficients` has the axes (draw, component, 1 + column).
    """
    in_any_component = (coefficients[..., 1:] != 0).any(axis=1)
    return np.logical_or.reduceat(in_any_component, predictor.design.term_starts, axis=1)


def compute_inclusion_by_predictor(draws: PosteriorDraws) -> dict[Predictor, Bools]:
    """Return whether each of a predictor's `term_labels` is included (draw, term)."""
    inclusion, parameters = {}, draws.parameters
    for predictor, values in zip(draws.spec.predictors, parameters.coefficients, strict=True):
        loadings = (parameters.groups[term.key].loadings for term in predictor.group_terms)
        inclusion[predictor] = np.column_stack(
            [compute_term_inclusion(predictor, values), *(x.any(axis=(1, 2, 3)) for x in loadings)]
        )
    return inclusion


def tabulate_inclusion(draws: PosteriorDraws) -> pd.DataFrame:
    """Return the table of `Fit.inclusion`."""
    tables = []
    for predictor, included in compute_inclusion_by_predictor(draws).items():
        records = [_estimate_probability(indicator, draws.chain_count) for indicator in included.T]
        index = pd.MultiIndex.from_product(
            [[predictor.name], predictor.term_labels], names=["parameter", "term"]
        )
        tables.append(pd.DataFrame(records, index, columns=["probability", "mcse"], dtype=float))
    return concat_tables(tables)


def tabulate_models(draws: PosteriorDraws, top: int) -> pd.DataFrame:
    """Return the table of `Fit.models`: the `top` sets of terms, most probable first."""
    top = validate_positive_integer("top", top)
    inclusion = {
        predictor: included
        for predictor, included in compute_inclusion_by_predictor(draws).items()
        if predictor.term_labels
    }
    if not inclusion:
        raise ValueError("This model has no terms to select: every formula is an intercept only.")
    _, first_draws, model_indices, draw_counts = np.unique(
        np.hstack(list(inclusion.values())),
        axis=0,
        return_index=True,
        return_inverse=True,
        return_counts=True,
    )
    records = []
    for model_index in np.argsort(-draw_counts, kind="stable")[:top]:
        formulas = (
            " + ".join(compress(predictor.term_labels, included[first_draws[model_index]])) or "1"
            for predictor, included in inclusion.items()
        )
        estimate = _estimate_probability(model_indices == model_index, draws.chain_count)
        records.append([*formulas, *estimate])
    columns = [*(predictor.name for predictor in inclusion), "probability", "mcse"]
    return pd.DataFrame(records, pd.RangeIndex(1, len(records) + 1, name="rank"), columns)


def _estimate_probability(indicator: Bools, chain_count: int) -> tuple[float, float]:
    """Return the mean of `indicator` (draw,) and its Monte Carlo standard error."""
    is_constant = indicator.all() or not indicator.any()
    mcse = 0 if is_constant else float(azs.mcse(1.0 * indicator.reshape(chain_count, -1)))
    return indicator.mean(), mcse
