"""Time each public call on simulated data of several sizes.

python -m tests.benchmarks.calls [--family gaussian] [--sizes 200,5,2 2000,50,3] [--draws 1000]

A size is the number of rows, terms and components. Each call gets a new `Fit`, so that it cannot
reuse cached results. `az.loo` times only ArviZ, on a precomputed log-likelihood.
"""

import argparse
import tempfile
import time
from pathlib import Path

import arviz as az
import matplotlib
import numpy as np
import pandas as pd
import pymc as pm

import pymc_smoothmix as smx
from tests.benchmarks.simulated import make_model_builder
from tests.benchmarks.timing import configure_benchmark, get_peak_gigabytes

LEVELS = [0.05, 0.25, 0.5, 0.75, 0.95]
SIZES = ["200,5,1", "2000,5,3", "2000,50,2", "20000,5,2"]


def get_fit_calls(model, output_directory):
    """Return the calls to time, by name. Each takes a `Fit`."""
    path, is_markov = Path(output_directory, "fit.nc"), "transition" in model.named_vars
    covariate_calls = {
        "effects": lambda fit: fit.effects("x0"),
        "fan": lambda fit: fit.plot.fan("x0"),
    }
    return {
        "summary": lambda fit: fit.summary(),
        "diagnosis": lambda fit: fit.diagnosis,
        "fit.loo": lambda fit: fit.loo(),
        "density": lambda fit: fit.predict().logpdf(),
        "quantiles": lambda fit: fit.predict().quantile(LEVELS),
        **(
            {"forecast": lambda fit: fit.forecast(10).quantile(LEVELS)}
            if is_markov
            else covariate_calls
        ),
        "save": lambda fit: fit.save(path),
        "load": lambda _: smx.load(path),
    }


def time_calls(family, size, draws, selected_calls=None):
    seconds = {}

    def time_call(name, function, *arguments, **options):
        if selected_calls and name not in (*selected_calls, "factory", "pm.sample"):
            return None
        start = time.perf_counter()
        result = function(*arguments, **options)
        seconds[name] = time.perf_counter() - start
        return result

    build_model = make_model_builder(family, *size)
    options = {"cores": 1, "random_seed": 1, "draws": draws}
    model = time_call("factory", build_model)
    quiet_options = options | {"chains": 4, "quiet": True, "compute_convergence_checks": False}
    idata = time_call("pm.sample", pm.sample, model=model, **quiet_options)
    time_call("smx.fit", smx.fit, model, progressbar=False, **options)
    with tempfile.TemporaryDirectory() as output_directory:
        for name, call in get_fit_calls(model, output_directory).items():
            time_call(name, call, smx.Fit(model, idata))
    if not selected_calls or "az.loo" in selected_calls:
        time_call("az.loo", az.loo, smx.Fit(model, idata).idata)
    if family != "markov":
        time_call("cross_validate", smx.cross_validate, model, progressbar=False, **options)
    return seconds | {"peak GB": get_peak_gigabytes()}


@configure_benchmark()
def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--family", nargs="+", default=["gaussian"], help='or "markov", "two_part"')
    parser.add_argument("--sizes", nargs="+", default=SIZES)
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--only", nargs="+", help="the calls to time")
    arguments = parser.parse_args()
    matplotlib.use("agg")
    table = {}
    for family in arguments.family:
        time_calls(family, (100, 2, 2), 100, arguments.only)  # loads the compiled kernels
        for size in arguments.sizes:
            shape = tuple(map(int, size.split(",")))
            table[family, size] = time_calls(family, shape, arguments.draws, arguments.only)
    print(pd.DataFrame(table).round(2).replace(np.nan, "").to_string())


if __name__ == "__main__":
    main()
