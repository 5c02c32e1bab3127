"""Table 1 and Figure 5.2 of Villani, Kohn and Nott (2012): the leverage of 4,405 firms."""

import zlib
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from result_cache import parse_command_line, print_table
from scipy.special import xlogy
from score_tables import compute_score_table, score_model

import pymc_smoothmix as smx

COVARIATES = ["tang", "market2book", "logsales", "profit"]
# Keyed by the sharing of the precision's slopes across components.
TABLE_1 = {
    ("separate",): [399.42, 591.66, 704.10, 734.07, 735.73],
    ("proportional",): [None, 557.68, 681.06, 719.65, 729.32],
    ("reference",): [None, 590.25, 699.53, 728.34, 747.70],
    ("spline",): [549.66],
}


def build_model(firms, covariates, components, variant):
    """Build a Beta mixture. The "spline" variant has ten knots per covariate in the mean."""
    linear_terms = " + ".join(covariates)
    splines = [f"tps({name})" for name in covariates] if variant == "spline" else []
    return smx.smooth_mixture(
        "leverage ~ " + (" + ".join(splines) or linear_terms),
        firms,
        family="beta",
        components=components,
        formulas={"kappa": linear_terms},
        sharing={"kappa": "separate" if splines else variant},
        priors={"preset": "published", "mu": {"slab_variance": dict.fromkeys(splines, 10)}},
    )


def compare_knot_priors(cache, firms, data_key):
    """Score the spline with N(0, 10) on its standardised knot columns, and on the raw ones."""
    columns = {}
    for name in COVARIATES:
        knots = np.quantile(firms[name].unique(), np.arange(1, 11) / 11)
        for index, knot in enumerate(knots):
            distance = (firms[name] - knot).abs() / firms[name].std()
            columns[f"{name}_{index}"] = xlogy(distance**2, distance)
    columns = pd.DataFrame(columns)
    variances = {"standardised": dict.fromkeys(columns, 10), "raw": dict(10 * columns.var())}
    records = {}
    for scaling, slab_variance in variances.items():
        model = smx.smooth_mixture(
            "leverage ~ " + " + ".join([*COVARIATES, *columns]),
            firms.join(columns),
            family="beta",
            formulas={"kappa": " + ".join(COVARIATES)},
            priors={"preset": "published", "mu": {"slab_variance": slab_variance}},
        )
        records[scaling] = cache.get_or_compute(
            f"Knots {scaling} {data_key}", score_model, model, 4, cache.sampling_options
        )
    print_table("The spline, by the scaling of its knot columns", pd.DataFrame(records).T, digits=2)


def reproduce_figure_5_2(cache, firms):
    """Plot the highest-density regions of leverage given only profit."""
    figure, axes = plt.subplots(2, 2, figsize=(10, 7), sharex=True, layout="constrained")
    models = [(1, "separate"), (2, "separate"), (3, "separate"), (1, "spline")]
    for ax, (component_count, variant) in zip(axes.flat, models, strict=True):
        model = build_model(firms, ["profit"], component_count, variant)
        smx.fit(model, **cache.sampling_options).plot.regions("profit", ax=ax)
        ax.set_title("A spline" if variant == "spline" else f"Components: {component_count}")
    figure.savefig(path := cache.directory / "figure_5_2.png")
    return {"path": str(path)}


if __name__ == "__main__":
    cache, path = parse_command_line(
        __doc__, data=f"a CSV file of leverage, {', '.join(COVARIATES)}"
    )
    firms = pd.read_csv(path)
    # The checksum is part of the cache key, so that another data file does not reuse these results.
    data_key = f"of data {zlib.crc32(path.read_bytes()):08x}"
    compare_knot_priors(cache, firms, data_key)
    print(
        cache.get_or_compute(f"Figure 5.2 {data_key}", reproduce_figure_5_2, cache, firms)["path"]
    )
    compute_score_table(
        cache, f"Table 1 {data_key}", TABLE_1, partial(build_model, firms, COVARIATES)
    )
