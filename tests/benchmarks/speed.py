"""Measure effective draws per CPU second, and compare them with plain PyMC.

    python -m tests.benchmarks.speed [--table shipped] [--rows 1 2] [--limit SECONDS] [--peers ...]

Run it on an idle machine. Each sampler runs four chains sequentially, with more draws until they
converge or reach the time limit. The baseline samplers (`--peers`) start from our posterior draws.
For models with inclusion indicators the baseline is NUTS with BinaryGibbsMetropolis; "untuned" adds
the same sampler with the slab as its pseudo-prior, and "whole" adds all of `smx.fit`.
"""

import argparse
from functools import partial

import pymc_smoothmix as smx
from models.reproductions.two_part_design import FORMULA, simulate_scenario
from pymc_smoothmix.families.registry import FAMILIES
from tests.benchmarks.samplers import run_samplers
from tests.benchmarks.simulated import make_model_builder
from tests.benchmarks.timing import RUN_HEADER, configure_benchmark, print_runs

TERMS = "reform + badh + loginc + educ2 + educ3 + age2 + age3"
SIZES = [
    *[(200, 5, 2), (200, 50, 1), (2000, 50, 2), (2000, 5, 4), (2000, 5, 8)],
    *[(20_000, 5, 2), (20_000, 50, 1), (200_000, 5, 1)],
]
# `tests.benchmarks.real_cases` times these on real data.
REAL_DATA_FAMILIES = {
    *("pareto", "inverse_gaussian", "ordered_beta", "ordinal"),
    *("hurdle_poisson", "hurdle_negative_binomial"),
}


def build_doctor_visits_model(family, components, select):
    return smx.smooth_mixture(
        f"numvisit ~ {TERMS}",
        smx.datasets.doctor_visits(),
        family=family,
        components=components,
        formulas={} if family == "poisson" else {"alpha": TERMS},
        select=select,
    )


def build_returns_model(factory, **options):
    return factory("ret ~ 1", smx.datasets.sp500().iloc[:2527], states=3, **options)


def build_earnings_model(factory, **options):
    formula = "log(wage) ~ education + poly(experience, 2)"
    return factory(formula, smx.datasets.earnings(), components=3, **options)


def make_simulated_case(*arguments):
    return lambda: make_model_builder(*arguments)()


CASES = {
    "Poisson, 1 component": partial(build_doctor_visits_model, "poisson", 1, False),
    "Negative binomial, 1 component": partial(
        build_doctor_visits_model, "negative_binomial", 1, False
    ),
    "Negative binomial, 1, selection": partial(
        build_doctor_visits_model, "negative_binomial", 1, True
    ),
    "Poisson, 3 components": partial(build_doctor_visits_model, "poisson", 3, False),
    "Negative binomial, 2 components": partial(
        build_doctor_visits_model, "negative_binomial", 2, False
    ),
    "Negative binomial, 2, selection": partial(
        build_doctor_visits_model, "negative_binomial", 2, True
    ),
    "Markov, 3 states, S&P 500": partial(build_returns_model, smx.markov_mixture),
    "Compound Markov, 3 × 2, S&P 500": partial(build_returns_model, smx.compound_markov_mixture),
    "Smoothly mixing, 3, earnings": partial(
        build_earnings_model, smx.smoothly_mixing_regression, gate="~ education + experience"
    ),
    "Normal mixture, 3, earnings": partial(build_earnings_model, smx.normal_mixture),
    "Two-part, scenario II, 1,000 rows": lambda: smx.two_part(
        FORMULA, simulate_scenario("II", 1000, 1)
    ),
}
TABLES = {
    "shipped": CASES,
    # Two Bernoulli components are barely identified.
    "families": {
        family: make_simulated_case(family, 2000, 5, 1 if family == "bernoulli" else 2)
        for family in FAMILIES
        if family not in REAL_DATA_FAMILIES
    },
    "sizes": {
        f"Gaussian {n:,} × {p}, K = {k}": make_simulated_case("gaussian", n, p, k)
        for n, p, k in SIZES
    },
    "small": {"Gaussian 200 × 5, K = 1": make_simulated_case("gaussian", 200, 5, 1)},
}


@configure_benchmark()
def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--table", choices=TABLES, default="shipped")
    parser.add_argument("--rows", type=int, nargs="+", help="numbers from 1; by default all")
    parser.add_argument("--limit", type=float, default=300, help="CPU seconds for one run")
    parser.add_argument("--draws", type=int, default=1000, help="of our first run")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--peers", nargs="*", default=["nutpie"], help="also: numpyro, untuned, whole"
    )
    arguments = parser.parse_args()
    options = arguments.limit, arguments.seed, arguments.peers, arguments.draws

    print(RUN_HEADER)
    cases = list(TABLES[arguments.table].items())
    for case_number in arguments.rows or range(1, len(cases) + 1):
        title, build_model = cases[case_number - 1]
        print(case_number, title)
        print_runs(run_samplers(build_model(), *options))
    print("Values in parentheses are from runs that did not converge. Setup is compilation time.")


if __name__ == "__main__":
    main()
