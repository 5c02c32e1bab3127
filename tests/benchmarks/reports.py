"""Time the reports on a fit of each model, as multiples of `az.loo` on its log-likelihood.

    python -m tests.benchmarks.reports [--rows 200 2000] [--models two_part beta]

Each call gets a new `Fit` of 4,000 draws that has only been diagnosed, as `smx.fit` returns it.
"""

import argparse
from functools import partial

import arviz as az
import pandas as pd

import pymc_smoothmix as smx
from tests.benchmarks.calls import LEVELS
from tests.benchmarks.simulated import make_model_builder
from tests.benchmarks.timing import configure_benchmark, measure_cpu_time

FAMILIES = ["gaussian", "student_t", "gamma", "beta", "negative_binomial", "two_part"]
FACTORIES = {
    "normal_mixture": smx.normal_mixture,
    "smoothly_mixing": partial(smx.smoothly_mixing_regression, components=3),
    "markov": smx.markov_mixture,
    "compound_markov": smx.compound_markov_mixture,
    "dirichlet_process": smx.dirichlet_process_mixture,
}
CALLS = {
    "summary": lambda fit: fit.summary(),
    "effects": lambda fit: fit.effects("x0"),
    "loo": lambda fit: fit.loo(),
    "quantiles": lambda fit: fit.predict().quantile(LEVELS),
}


def build_model(name, row_count):
    if name in FAMILIES:
        return make_model_builder(name, row_count)()
    return FACTORIES[name](*make_model_builder("gaussian", row_count).args)


def time_reports(name, row_count, draw_count=1000):
    model = build_model(name, row_count)
    options = {"tune": 100, "cores": 1, "random_seed": 1, "progressbar": False}
    idata, seconds = smx.fit(model, draws=draw_count, **options).draws.raw_idata, {}
    for label, call in CALLS.items():
        fit = smx.Fit(model, idata)
        assert fit.verdict
        seconds[label] = measure_cpu_time(call, fit)[1]
    reference = measure_cpu_time(az.loo, fit.idata)[1]
    return {"az.loo seconds": reference} | {k: v / reference for k, v in seconds.items()}


@configure_benchmark()
def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", type=int, default=[200, 2000])
    parser.add_argument("--models", nargs="+", default=[*FAMILIES, *FACTORIES])
    arguments = parser.parse_args()
    table = {}
    for name in arguments.models:
        time_reports(name, 100, 50)  # loads the compiled kernels
        table |= {(name, count): time_reports(name, count) for count in arguments.rows}
    print(pd.DataFrame(table).T.round(2).to_string())


if __name__ == "__main__":
    main()
