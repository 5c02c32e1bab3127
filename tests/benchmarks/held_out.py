"""Compute held-out log scores of default fits to the bundled data sets.

    python -m tests.benchmarks.held_out scores.json

A quarter of the rows is held out: every fourth row, or the end of a series. The gain is over
`priors="fixed"`. Models that the output file already holds are skipped.
"""

import argparse
import json
import warnings
from functools import partial
from pathlib import Path

import numpy as np

import pymc_smoothmix as smx

VISITS_FORMULA = "numvisit ~ reform + badh + loginc + educ2 + educ3 + age2 + age3"
FOOD_FORMULA = "wfood ~ log(totexp) + log(income) + age + children"
WAGE_FORMULA = "log(wage) ~ education + poly(experience, 2)"
SPENDING_FORMULA = "med ~ lc + physlim + ndisease + health + age + sex + child + black"


def vary_components(label, component_counts, factory, formula, **options):
    return {
        f"{label}, {count}": partial(factory, formula, components=count, **options)
        for count in component_counts
    }


FACTORIES = {
    "doctor_visits": {
        **vary_components(
            "Poisson", (1, 2, 3), smx.smooth_mixture, VISITS_FORMULA, family="poisson"
        ),
        "negative binomial": partial(
            smx.smooth_mixture, VISITS_FORMULA, family="negative_binomial"
        ),
    },
    "motorcycle": {
        **vary_components("sagm", (1, 2, 3, 4), smx.sagm, "accel ~ times"),
        "spline": partial(smx.sagm, "accel ~ tps(times)", components=1),
    },
    "food_share": vary_components("beta", (1, 2), smx.smooth_mixture, FOOD_FORMULA, family="beta"),
    "sp500": {
        "Markov, 2": partial(smx.markov_mixture, "ret ~ 1", states=2),
        "compound Markov, 2 of 2": partial(smx.compound_markov_mixture, "ret ~ 1"),
    },
    "earnings": {
        "smoothly mixing, 2": partial(
            smx.smoothly_mixing_regression,
            WAGE_FORMULA,
            components=2,
            gate="~ education + experience",
        ),
        "normal mixture, 2": partial(smx.normal_mixture, WAGE_FORMULA),
    },
    "medical_spending": {
        "Dirichlet process": partial(smx.two_part, SPENDING_FORMULA),
        "smooth mixture, 2": partial(smx.two_part, SPENDING_FORMULA, errors="smooth_mixture"),
    },
}


def compute_log_scores(dataset, factory):
    """Return the log predictive density (row,) of the held-out rows."""
    data = getattr(smx.datasets, dataset)()
    index = np.arange(len(data))
    is_held_out = index >= 0.75 * len(data) if dataset == "sp500" else index % 4 == 3
    with warnings.catch_warnings(action="ignore", category=smx.ConvergenceWarning):
        fit = smx.fit(factory(data[~is_held_out]), draws=1000, cores=1, random_seed=1, quiet=True)
    return np.asarray(fit.predict(data[is_held_out]).logpdf())


def format_total(row_scores, digits):
    """Return the sum of `row_scores` (row,) with its standard error."""
    standard_error = np.sqrt(len(row_scores)) * np.std(row_scores)
    return f"{np.sum(row_scores):.{digits}f} ± {standard_error:.{digits}f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    path = parser.parse_args().output
    scores = json.loads(path.read_text()) if path.exists() else {}
    for dataset, factories in FACTORIES.items():
        for label, factory in factories.items():
            name = f"{dataset}: {label}"
            if name not in scores:
                scores[name] = [
                    compute_log_scores(dataset, partial(factory, priors=preset)).tolist()
                    for preset in ("default", "fixed")
                ]
                path.write_text(json.dumps(scores))
            default_scores, fixed_scores = np.array(scores[name])
            gain = format_total(default_scores - fixed_scores, 2)
            print(f"{name}: {format_total(default_scores, 1)}; gain {gain}", flush=True)


if __name__ == "__main__":
    main()
