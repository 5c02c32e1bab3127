"""Table 4 and Figure 5.3 of Villani, Kohn and Nott (2012): posteriors of the doctor visits."""

from dataclasses import replace
from itertools import product

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from health_reform import GP, NB, TERMS, VISITS, build_model
from result_cache import parse_command_line, print_table

import pymc_smoothmix as smx
from pymc_smoothmix.distributions.inspection import view_mixture
from pymc_smoothmix.zoo import assembly

VISIT_COUNTS = np.arange(21)
# For the intercept and each term: the mean and sd given inclusion, and its probability.
TABLE_4 = {
    ("poisson", "mu"): {
        "mean": [-0.319, -0.134, 1.157, 0.146, 0.112, -0.140, 0.089, 0.114],
        "sd": [0.288, 0.027, 0.031, 0.038, 0.037, 0.033, 0.035, 0.041],
        "inclusion": [1, 1, 1, 0.991, 0.275, 0.791, 0.174, 0.469],
    },
    (NB, "mu"): {
        "mean": [0.451, -0.132, 1.155, 0.125, 0.100, -0.093, 0.005, 0.177],
        "sd": [0.516, 0.049, 0.074, 0.066, 0.048, 0.053, 0.062, 0.072],
        "inclusion": [1, 0.126, 1, 0.286, 0.035, 0.022, 0.003, 0.069],
    },
    (NB, "alpha"): {
        "mean": [-0.349, -0.009, 0.127, 0.076, -0.047, 0.378, -0.200, -0.252],
        "sd": [0.546, 0.093, 0.119, 0.093, 0.142, 0.112, 0.118, 0.127],
        "inclusion": [1, 0.053, 0.058, 0.419, 0.066, 0.955, 0.155, 0.227],
    },
    (GP, "mu"): {
        "mean": [0.241, -0.134, 1.159, 0.115, 0.099, -0.096, 0.008, 0.183],
        "sd": [0.577, 0.052, 0.081, 0.065, 0.056, 0.056, 0.069, 0.073],
        "inclusion": [1, 0.321, 1, 0.554, 0.096, 0.072, 0.019, 0.311],
    },
    (GP, "phi"): {
        "mean": [-0.848, 0.040, -0.356, -0.047, 0.116, -0.300, 0.158, 0.172],
        "sd": [0.267, 0.076, 0.100, 0.091, 0.118, 0.096, 0.094, 0.101],
        "inclusion": [1, 0.010, 0.736, 0.108, 0.023, 0.603, 0.034, 0.033],
    },
}
PUBLISHED_ACCEPTANCE = dict(zip(TABLE_4, [0.819, 0.819, 0.746, 0.859, 0.876], strict=True))
PUBLISHED_INEFFICIENCY = {"poisson": 5.04, NB: 2.49, GP: 1.76}


def build_uncentered_model(family):
    """Build a one-component model with the slab that the paper's probabilities suggest.

    On standardised columns with correlations R and means m in sds, the unit-information precision
    is D·R. Without centring it is D·(R + mm′). The information D of `alpha` is set to 1.
    """

    def uncenter_slab(predictor):
        effects, design = predictor.fixed_effects, predictor.design
        information, means = effects.prior.precision[0, 0], design.center / design.scale
        moments = effects.prior.precision / information + np.outer(means, means)
        precision = moments if predictor.name == "alpha" else information * moments
        effects = replace(effects, prior=replace(effects.prior, precision=precision))
        return replace(predictor, terms=(effects,))

    spec = view_mixture(build_model(1, family)).spec
    components = replace(spec.components, predictors=tuple(map(uncenter_slab, spec.predictors)))
    return assembly.build_model(replace(spec, components=components))


def summarize_coefficients(model, sampling_options):
    """Return the columns of Table 4 for each parameter of a one-component model."""
    fit = smx.fit(model, **sampling_options)
    table = fit.summary().droplevel("component")
    mean, inclusion = table["mean_if_included"], table["inclusion"]
    second_moment = (table["sd"] ** 2 + table["mean"] ** 2) / inclusion
    table = pd.DataFrame(
        {"mean": mean, "sd": np.sqrt(second_moment - mean**2), "inclusion": inclusion}
    )
    tables = {name: table.loc[name].to_dict("list") for name in table.index.unique("parameter")}
    return tables | {"mcse": fit.inclusion()["mcse"].max(), "verdict": fit.verdict}


def reproduce_table_4(cache, slab, build):
    # Some terms are included in only 1 draw of 300.
    options = cache.sampling_options | {"draws": 10 * cache.sampling_options["draws"]}
    for (family, parameter), published in TABLE_4.items():
        record = cache.get_or_compute(
            f"Table 4 {slab} {family}", summarize_coefficients, build(family), options
        )
        print_table(
            f"Table 4, {slab} slab: {family}, {parameter}. {record['verdict']} "
            f"Largest Monte Carlo error of a probability: {record['mcse']:.3f}",
            *(pd.DataFrame(t, ["Intercept", *TERMS]) for t in (record[parameter], published)),
            digits=3,
        )


def report_mixing(cache):
    """Print the acceptance rates and mean inefficiency factors of each scheme."""

    def compute_report(family, scheme):
        options = cache.sampling_options | {"newton_selection": {"scheme": scheme}}
        report = smx.fit(build_model(1, family), **options).sampler_report()
        return report.dropna(subset="mean_inefficiency").to_dict("list")

    for scheme, family in product(("given_allocations", "adaptive"), PUBLISHED_INEFFICIENCY):
        record = cache.get_or_compute(f"Mixing {family} {scheme}", compute_report, family, scheme)
        inefficiency = np.mean(record["mean_inefficiency"])
        published = [rate for key, rate in PUBLISHED_ACCEPTANCE.items() if key[0] == family]
        print(
            f"{scheme}, {family}: acceptance {np.round(record['acceptance'], 3)} ({published}), "
            f"inefficiency {inefficiency:.2f} ({PUBLISHED_INEFFICIENCY[family]})"
        )


def reproduce_figure_5_3(cache):
    """Plot the observed and the predicted proportion of women with each visit count."""

    def compute_proportions(family, components):
        fit = smx.fit(build_model(components, family), **cache.sampling_options)
        return {"proportions": fit.predict().pdf([VISIT_COUNTS]).mean().to_numpy()}

    observed = np.bincount(VISITS["numvisit"])[VISIT_COUNTS] / len(VISITS)
    figure, axes = plt.subplots(1, 2, figsize=(10, 4), sharey=True, layout="constrained")
    panels = [[("poisson", count) for count in range(1, 5)], [(NB, 1), (GP, 1)]]
    max_differences = {}
    for ax, models in zip(axes, panels, strict=True):
        ax.bar(VISIT_COUNTS, observed, color="0.85", label="observed")
        for family, component_count in models:
            expected = cache.get_or_compute(
                f"Figure 5.3 proportions {family} {component_count}",
                compute_proportions,
                family,
                component_count,
            )["proportions"]
            ax.plot(VISIT_COUNTS, expected, marker=".", label=f"{family}, {component_count}")
            max_differences[family, component_count] = np.abs(expected - observed).max()
        ax.set(xlabel="visits", xticks=VISIT_COUNTS[::5])
        ax.legend(frameon=False)
    axes[0].set_ylabel("proportion of women")
    figure.savefig(cache.directory / "figure_5_3.png")
    print_table(
        "Figure 5.3: the maximum absolute error of a proportion",
        pd.Series(max_differences).unstack(),
        digits=3,
    )


if __name__ == "__main__":
    (cache,) = parse_command_line(__doc__)
    reproduce_table_4(cache, "centred", lambda family: build_model(1, family))
    reproduce_table_4(cache, "uncentred", build_uncentered_model)
    report_mixing(cache)
    reproduce_figure_5_3(cache)
