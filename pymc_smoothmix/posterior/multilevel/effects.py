"""The table of `Fit.group_effects`: the posterior of each level's effects."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from pymc_smoothmix.model.terms.group import GroupEffects
from pymc_smoothmix.posterior.coefficients import select_components
from pymc_smoothmix.posterior.draws import PosteriorDraws
from pymc_smoothmix.posterior.reports.tables import concat_tables
from pymc_smoothmix.prediction.intervals import build_summary_table
from pymc_smoothmix.validation import validate_names

_CHUNK_SIZE = 2**22  # draws × levels in memory at once


def tabulate_group_effects(
    draws: PosteriorDraws, factor: str | None, ci_prob: float
) -> pd.DataFrame:
    """Summarise the effects of all terms that are grouped by `factor`, in the data's units."""
    factors = dict.fromkeys(term.design.formula.factor_label for term in draws.spec.group_terms)
    if not factors:
        raise ValueError("This model has no group-level term, such as (1 | g).")
    if factor is None and len(factors) > 1:
        raise ValueError(f"Pass the grouping factor, which is one of {list(factors)}.")
    factor = next(iter(factors)) if factor is None else factor
    validate_names([factor], factors, "grouping factor")
    return concat_tables(
        table
        for term in draws.spec.group_terms
        if term.design.formula.factor_label == factor
        for table in _iter_tables(draws, term, ci_prob)
    )


def _iter_tables(
    draws: PosteriorDraws, term: GroupEffects, ci_prob: float
) -> Iterator[pd.DataFrame]:
    mixing, design = draws.spec.mixing, term.design
    is_identified = mixing.has_identified_components
    parameters = draws.relabeled_parameters if is_identified else draws.parameters
    loadings, standardized = parameters.groups[term.key]
    loadings, coords = select_components(
        draws.spec,
        term.predictor_name,
        loadings,
        mixing.component_labels if is_identified else range(1),
    )
    (components,), loadings = coords.values(), design.to_data_units @ loadings
    levels = design.levels.to_flat_index()
    if len(design.formula.factors) > 1:
        levels = levels.map(lambda labels: ":".join(map(str, labels)))
    chunks = np.array_split(range(len(levels)), -(-len(levels) * draws.draw_count // _CHUNK_SIZE))
    for k, effect in np.ndindex(loadings.shape[1:3]):
        for chunk in chunks:
            values = np.einsum("da,dal->dl", loadings[:, k, effect], standardized[..., chunk])
            labels: list = [[term.predictor_name], [components[k]], [design.labels[effect]]]
            index = pd.MultiIndex.from_product(
                [*labels, levels[chunk]], names=["parameter", "component", "term", "level"]
            )
            yield build_summary_table(values, index, ci_prob)
