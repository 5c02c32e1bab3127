"""Count the real data sets on which a default fit converges.

    python -m tests.benchmarks.convergence [--half test] [--components 1 2] [--seeds 1 2]

The data sets are those of `real_data.py`. Develop on the default half only, and keep the test half
for a final measurement. Another `--data-seed` draws other data sets by the same rule. With two
seeds, `max_z_score` is their largest difference in an inclusion probability, over its MCSE.
"""

import argparse

import numpy as np
import pandas as pd

import pymc_smoothmix as smx
from tests.benchmarks.real_data import HALVES, SEED, build_real_model, draw_cases
from tests.benchmarks.timing import configure_benchmark, measure_cpu_time

_MIN_MCSE = 0.001  # An indicator that never changes has an estimated error of 0.


def measure_case(case, component_count, seeds, **model_options):
    """Yield a record of each seed's fit."""
    model, inclusions = build_real_model(case, component_count, **model_options), []
    options = {"cores": 1, "progressbar": False}
    smx.fit(model, draws=4, tune=0, chains=1, **options)  # compiles the kernels
    for seed in seeds:
        fit, seconds = measure_cpu_time(smx.fit, model, random_seed=seed, **options)
        draw_count = fit.log_likelihood.sizes["draw"]
        inclusions.append(fit.inclusion())
        yield {
            "components": component_count,
            "seed": seed,
            "converged": fit.convergence.ok,
            "converged_in_1000": fit.convergence.ok and draw_count == 1000,
            "draws": draw_count,
            "ess": round(fit.convergence.ess),
            "seconds": round(seconds, 1),
            "max_z_score": round(compute_largest_z(*inclusions[-2:]), 1)
            if inclusions[1:]
            else np.nan,
        }


def compute_largest_z(first, second):
    error = np.hypot(first["mcse"], second["mcse"]).clip(lower=_MIN_MCSE)
    return ((first["probability"] - second["probability"]).abs() / error).max()


@configure_benchmark()
def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--half", choices=HALVES, default=HALVES[0])
    parser.add_argument("--components", type=int, nargs="+", default=[1])
    parser.add_argument("--data-seed", type=int, default=SEED)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1])
    parser.add_argument("--select", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--sharing", default="separate")
    arguments = parser.parse_args()

    records, options = [], {"select": arguments.select, "sharing": arguments.sharing}
    cases = [case for case in draw_cases(arguments.data_seed) if case.half == arguments.half]
    for component_count in arguments.components:
        # A series of one state has no terms to select.
        for case in (case for case in cases if case.kind != "series" or component_count > 1):
            for record in measure_case(case, component_count, arguments.seeds, **options):
                records.append(record)
                print(*record.values(), case.kind, case.source[:60], sep="\t", flush=True)
    table = pd.DataFrame(records).eval("ess_per_second = ess / seconds")
    statistics = {"converged": ["sum", "size"], "converged_in_1000": "sum", "max_z_score": "max"}
    statistics |= dict.fromkeys(["seconds", "ess_per_second"], "median")
    print(table.groupby(["components", "seed"]).agg(statistics).to_string())


if __name__ == "__main__":
    main()
