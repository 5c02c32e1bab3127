"""Measure how run time scales with rows and cores, and the peak memory for a million rows.

python -m tests.benchmarks.scaling [rows] [cores] [million]
"""

import sys
import time
from functools import partial

import numpy as np
import pymc as pm

import pymc_smoothmix as smx
from pymc_smoothmix.api.processes import get_worker_context
from tests.benchmarks.simulated import make_model_builder
from tests.benchmarks.timing import configure_benchmark, get_peak_gigabytes

QUIET_OPTIONS = {"random_seed": 1, "progressbar": False}


def measure_wall_time(function, *arguments, **options):
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


def measure_row_scaling():
    """Print the time of one sweep over the blocks, and of one full log-likelihood gradient."""
    for row_count in (200, 2000, 20_000, 200_000, 2_000_000):
        model = make_model_builder("negative_binomial", row_count, 10, 3, select=True)()
        sampler = smx.NewtonSelection(model=model, rng=1).chain.samplers[0]
        repeats = range(3 + 20_000 // row_count)
        sampler.sweep()
        sweep_seconds = np.median([measure_wall_time(sampler.sweep) for _ in repeats])
        evaluate = partial(sampler.joint.evaluate_likelihood, sampler.joint.get_coefficients())
        gradient_seconds = np.median([measure_wall_time(evaluate) for _ in repeats])
        print(
            f"{row_count:9,} rows: sweep {1000 * sweep_seconds:.3g} ms, "
            f"gradient {1000 * gradient_seconds:.3g} ms"
        )


def measure_core_scaling():
    """Print the speedup on two cores. Two sizes expose the fixed graph overhead of `pm.sample`."""
    sample = partial(pm.sample, chains=4, compute_convergence_checks=False)
    calls = {
        "pm.sample": sample,
        "pm.sample, forked": partial(sample, mp_ctx=get_worker_context()),
        "smx.fit": smx.fit,
        "cross_validate": partial(smx.cross_validate, chains=2),
    }
    for row_count in (10_000, 50_000):
        model = make_model_builder("negative_binomial", row_count, 5, 2)()
        for core_count in (1, 2):  # loads the kernels, and starts Python's fork server
            sample(draws=10, tune=10, model=model, cores=core_count, **QUIET_OPTIONS)
        for name, call in calls.items():
            serial_seconds, parallel_seconds = (
                measure_wall_time(call, model=model, cores=core_count, **QUIET_OPTIONS)
                for core_count in (1, 2)
            )
            print(
                f"{row_count:9,} rows, {name}: "
                f"{serial_seconds:.1f} s on one core, {parallel_seconds:.1f} s on two, "
                f"{serial_seconds / parallel_seconds:.2f} times"
            )


def measure_million_rows():
    """Print time and peak memory. Few draws suffice, since memory does not depend on them."""

    def print_usage(label, start):
        print(
            f"{label}: {time.perf_counter() - start:.0f} s, at most {get_peak_gigabytes():.2f} GB",
            flush=True,
        )

    start, model = time.perf_counter(), make_model_builder("gaussian", 1_000_000, 10, 3)()
    fit = smx.fit(model, draws=150, tune=100, chains=2, cores=1, **QUIET_OPTIONS)
    print_usage(fit.convergence, start)
    start, predictive = time.perf_counter(), fit.predict()
    predictive.mean(), predictive.quantile(0.9)
    print_usage("a mean and a quantile for every row", start)
    start = time.perf_counter()
    print_usage(f"LOO {fit.loo().elpd:.0f}", start)


def main(parts):
    # Peak memory never decreases, so it is measured first.
    benchmarks = {
        "million": measure_million_rows,
        "rows": measure_row_scaling,
        "cores": measure_core_scaling,
    }
    for name, benchmark in benchmarks.items():
        if name in (parts or benchmarks):
            with configure_benchmark(None if name == "cores" else 1):
                benchmark()


if __name__ == "__main__":
    main(sys.argv[1:])
