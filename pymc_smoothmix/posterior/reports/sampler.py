"""Acceptance rates and inefficiency factors by block, as in Villani, Kohn and Nott.

A coefficient's inefficiency factor is 1 + 2·Σ_l ρ_l, for the autocorrelations ρ_l of its draws: the
number of draws that are worth one independent draw.
"""

import numpy as np
import pandas as pd

from pymc_smoothmix.distributions.inspection import list_mixtures
from pymc_smoothmix.posterior.arviz_export import relabel_statistics
from pymc_smoothmix.posterior.coefficients import build_coefficient_index
from pymc_smoothmix.posterior.draws import PosteriorDraws

# The statistics of moves that change several blocks, with the rows that report them.
_JOINT_MOVES = {
    "joint": "joint Newton",
    "hamiltonian": "Hamiltonian",
    "term_jump": "term jump",
    "group_jump": "group jump",
    "leap": "mode jump",
}


def tabulate_sampler_report(draws: PosteriorDraws) -> pd.DataFrame:
    """Return the table of `Fit.sampler_report`."""
    if draws.is_variational:
        raise ValueError("A variational fit has independent draws and no sampler. See `fit.elbo`.")
    # The statistics of several mixtures have the same names.
    statistics = relabel_statistics(draws) if len(list_mixtures(draws.view.model)) == 1 else {}
    rates = {
        str(name).removeprefix("accept_"): float(array.mean())
        for name, array in statistics.items()
        if str(name).startswith("accept_") and array.notnull().any()
    }
    factors = pd.concat(
        pd.Series(
            draws.draw_count / draws.coefficient_statistics[name].ess, build_coefficient_index(x)
        )
        for name, x in draws.coefficients.items()
    )
    rows: dict[str, dict[str, float]] = {}

    def add_block(label: str, name: str, values: pd.Series) -> None:
        rows[label] = {
            "acceptance": rates.pop(name, np.nan),
            "jump_acceptance": rates.pop(f"jump_{name}", np.nan),
            "mean_inefficiency": values.mean(),
            "max_inefficiency": values.max(),
        }

    for parameter in factors.index.unique("parameter"):
        values = factors.xs(parameter, level="parameter")
        components = values.index.unique("component")
        # The gate's own blocks are contrasts between the sampler's labels, and not components.
        has_blocks = parameter in draws.spec.family.parameter_names and any(
            f"{parameter}_{component}" in rates for component in components
        )
        if not has_blocks or parameter in rates:
            add_block(parameter, parameter, values)
        for component in components if has_blocks else ():
            block = values.xs(component, level="component")
            add_block(f"{parameter}[{component}]", f"{parameter}_{component}", block)
    for name in [name for name in rates if not name.startswith("jump_")]:
        add_block(_JOINT_MOVES.get(name, name), name, pd.Series(dtype=float))
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("block")
    return table.dropna(how="all")
