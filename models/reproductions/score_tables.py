"""Tables of cross-validated log predictive scores, in the layout of Villani, Kohn and Nott."""

import numpy as np
import pandas as pd
from result_cache import print_table

import pymc_smoothmix as smx


def score_model(model, folds, options):
    """Return the log predictive score with its Monte Carlo error, and the folds' diagnostics.

    By default it is the paper's estimator, an average over the draws, and so shares its bias.
    """
    result = smx.cross_validate(model, folds, **{"joint": "average"} | options)
    table = result.folds
    if "error" in table:
        raise RuntimeError(table["error"].dropna().iloc[0])
    return {
        "lps": result.lps_joint,
        "mcse": np.linalg.norm(table["joint_se"]) / len(table),
        "average": table["joint_average"].mean(),
        "pointwise": result.elpd / len(table),
        "joint_ess": table["joint_ess"].median(),
        "r_hat": table["r_hat"].max(),
        "ess": table["ess"].min(),
        "converged": table["converged"].mean(),
        "draws": options["draws"],
    }


def compute_score_table(cache, title, published, build_model, folds=4):
    """Cross-validate `build_model(component_count, *row)` for each published entry.

    `published` maps each row to its scores for 1, 2, … components, with None for an empty entry.
    An entry is run again with more draws until all its folds converge. Print and return the table.
    """

    def score_entry(row, component_count):
        for draws in cache.draw_counts:
            record = cache.get_or_compute(
                f"{title} {' '.join(row)} {component_count} {draws}",
                score_model,
                build_model(component_count, *row),
                folds,
                cache.sampling_options | {"draws": draws},
            )
            if record["converged"] == 1:
                break
        return record

    records = {
        (", ".join(row), component_count): {"published": lps} | score_entry(row, component_count)
        for row, scores in published.items()
        for component_count, lps in enumerate(scores, 1)
        if lps is not None
    }
    table = pd.DataFrame(records).T.unstack().reindex(map(", ".join, published))
    print_table(f"{title}: the log predictive score", table["lps"], table["published"])
    print_table("Its Monte Carlo error", table["mcse"], digits=2)
    print_table("The pointwise log predictive score", table["pointwise"])
    print_table("ESS of the joint score, median over folds", table["joint_ess"], digits=0)
    print_table("Draws in a chain", table["draws"], digits=0)
    print_table("The fraction of folds that converged", table["converged"], digits=2)
    print_table("The largest R-hat", table["r_hat"], digits=2)
    return table
