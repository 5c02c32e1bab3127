"""Tables 2 and 3 of Villani, Kohn and Nott (2012): predictive scores of the doctor visits."""

import numpy as np
import pandas as pd
from result_cache import parse_command_line, print_table
from score_tables import compute_score_table, score_model

import pymc_smoothmix as smx

VISITS = smx.datasets.doctor_visits()
TERMS = ["reform", "badh", "loginc", "educ2", "educ3", "age2", "age3"]
NB, GP = "negative_binomial", "generalized_poisson"
DISPERSION_PARAMETERS = {NB: "alpha", GP: "phi"}

TABLE_2 = {
    ("poisson",): [-1495.16, -1219.41, -1158.93, -1149.23, -1144.15],
    (NB, "separate"): [-1143.46, -1139.65, -1138.01, -1138.51, -1138.38],
    (NB, "proportional"): [None, -1138.43, -1138.23, -1139.44, -1137.77],
    (NB, "reference"): [None, -1138.29, -1138.69, -1139.05, -1141.05],
    (GP, "separate"): [-1141.62, -1141.12, -1141.12, -1141.45, -1140.33],
    (GP, "proportional"): [None, -1139.61, -1139.78, -1139.27, -1138.85],
    (GP, "reference"): [None, -1141.42, -1140.57, -1140.06, -1139.09],
}
PUBLISHED_MINUTES = {"poisson": 26, f"{NB}, separate": 95, f"{GP}, separate": 59}  # on four cores
TABLE_3 = {
    ("poisson",): [-4491.95, -3684.30, -3517.29, -3494.29, -3529.94],
    (NB, "separate"): [-3431.86, -3425.91, -3428.17, -3433.42, -3429.19],
    (NB, "proportional"): [None, -3422.13, -3424.37, -3425.72, -3422.23],
    (NB, "reference"): [None, -3422.46, -3424.88, -3423.05, -3424.67],
    (GP, "separate"): [-3427.97, -3428.13, -3429.53, -3433.52, -3433.06],
    (GP, "proportional"): [None, -3421.16, -3424.21, -3427.34, -3427.56],
    (GP, "reference"): [None, -3424.72, -3424.13, -3422.44, -3425.38],
}
FOLD_LABELS = np.arange(len(VISITS)) % 4
TABLE_3_FOLDS = [(index == FOLD_LABELS, index != FOLD_LABELS) for index in range(4)]
START_COUNT = 8


def build_model(components, family, sharing="separate", priors="published"):
    """Build a model in which all seven terms enter every parameter and the gate."""
    terms, dispersion = " + ".join(TERMS), DISPERSION_PARAMETERS.get(family)
    return smx.smooth_mixture(
        f"numvisit ~ {terms}",
        VISITS,
        family=family,
        components=components,
        formulas={dispersion: terms} if dispersion else None,
        sharing={dispersion: sharing} if dispersion else "separate",
        priors=priors,
    )


def compare_joint_estimators(cache):
    """Print the first column of Table 3 by the ratio of evidences, which is not biased low."""
    records = {
        row[0]: cache.get_or_compute(
            f"Evidence {row[0]}",
            score_model,
            build_model(1, *row),
            TABLE_3_FOLDS,
            cache.sampling_options | {"joint": "evidence"},
        )
        | {"published": scores[0]}
        for row, scores in TABLE_3.items()
        if scores[0]
    }
    print_table("Table 3 by the ratio of evidences", pd.DataFrame(records).T, digits=2)


def score_random_starts(cache):
    """Score two Poissons by single chains of the paper's scheme, without the search for modes."""
    model, scores = build_model(2, "poisson"), {}
    for seed in range(START_COUNT):
        rng = np.random.default_rng(seed)
        options = cache.sampling_options | {
            "chains": 1,
            "random_seed": seed,
            "initvals": {"mu_intercept": rng.normal(np.log(VISITS["numvisit"].mean()), size=2)},
            "newton_selection": {"scheme": "given_allocations"},
        }
        scores[seed] = cache.get_or_compute(f"Random start {seed}", score_model, model, 4, options)
    print_table("Two Poissons in Table 2, from random starts", pd.DataFrame(scores).T)


if __name__ == "__main__":
    (cache,) = parse_command_line(__doc__)
    compare_joint_estimators(cache)
    score_random_starts(cache)
    compute_score_table(cache, "Table 3", TABLE_3, build_model, TABLE_3_FOLDS)
    minutes = compute_score_table(cache, "Table 2", TABLE_2, build_model)["seconds"] / 60
    totals = minutes.sum(axis="columns"), pd.Series(PUBLISHED_MINUTES)
    print_table("CPU minutes", *(total.to_frame("Table 2") for total in totals))
