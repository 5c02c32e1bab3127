"""Count the seeds whose default fits of the bundled data sets converge to the same log score.

python -m tests.test_default_fits [--seeds 20] [--only motorcycle] [--components 2 3]
"""

import argparse
import logging
import time
import warnings

import numpy as np
import pandas as pd
import pytest

import pymc_smoothmix as smx
from tests.benchmarks.speed import TERMS

DATASETS = smx.datasets
MODEL_BUILDERS = {
    "doctor_visits": lambda component_count: smx.smooth_mixture(
        f"numvisit ~ {TERMS}",
        DATASETS.doctor_visits(),
        family="poisson",
        components=component_count,
    ),
    "food_share": lambda component_count: smx.smooth_mixture(
        "wfood ~ log(totexp) + log(income) + age + children",
        DATASETS.food_share(),
        family="beta",
        components=component_count,
    ),
    "motorcycle": lambda component_count: smx.sagm(
        "accel ~ times", DATASETS.motorcycle(), components=component_count
    ),
    "sp500": lambda component_count: smx.markov_mixture(
        "ret ~ 1", DATASETS.sp500(), states=component_count
    ),
    "earnings": lambda component_count: smx.smoothly_mixing_regression(
        "log(wage) ~ education + poly(experience, 2)",
        DATASETS.earnings(),
        components=component_count,
        gate="~ education + experience",
    ),
    "medical_spending": lambda component_count: smx.two_part(
        "med ~ lc + physlim + ndisease + health + age + sex + child + black",
        DATASETS.medical_spending(),
        errors="smooth_mixture",
        components=component_count,
    ),
}
SCORE_TOLERANCE = 2.0
"""Maximum distance of a fit's mean log-likelihood from the median over all seeds."""


def fit_with_seeds(name, components, seed_count):
    model, records = MODEL_BUILDERS[name](components), []
    for seed in range(seed_count):
        start = time.process_time()
        with warnings.catch_warnings(action="ignore"):
            fit = smx.fit(model, cores=1, progressbar=False, random_seed=seed)
        records.append(
            {
                "verdict": fit.diagnosis.kinds[0],
                "draws": fit.log_likelihood.sizes["draw"],
                "ess": round(fit.convergence.ess),
                "r_hat": round(fit.convergence.r_hat, 2),
                "score": float(fit.log_likelihood.mean()),
                "seconds": round(time.process_time() - start),
            }
        )
    table = pd.DataFrame(records)
    is_near_median = np.abs(table.score - table.score.median()) < SCORE_TOLERANCE
    return table.assign(passed=is_near_median & (table.verdict == "converged"))


@pytest.mark.slow
@pytest.mark.parametrize("components", [1, 2, 3, 4])
@pytest.mark.parametrize("name", MODEL_BUILDERS)
def test_at_least_19_of_20_seeds_converge_and_agree(name, components):
    table = fit_with_seeds(name, components, 20)
    assert table.passed.sum() >= 19, table.to_string()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--only", nargs="+", default=list(MODEL_BUILDERS))
    parser.add_argument("--components", type=int, nargs="+", default=[1, 2, 3, 4])
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    for name in arguments.only:
        for component_count in arguments.components:
            table = fit_with_seeds(name, component_count, arguments.seeds)
            print(
                f"{name}, {component_count}: {table.passed.sum()} of {len(table)}; median draws",
                f"{table.draws.median():.0f} and seconds {table.seconds.median():.0f};",
                f"log scores within {np.ptp(table.score):.1f}",
                flush=True,
            )
            if not table.passed.all():
                print(table[~table.passed].round(2).to_string(), flush=True)
