"""Measure effective draws per CPU second for each scheme and Hessian, to choose the defaults.

python -m tests.benchmarks.schemes
"""

from tests.benchmarks.samplers import measure_default_sampler
from tests.benchmarks.speed import CASES
from tests.benchmarks.timing import RUN_HEADER, configure_benchmark

NEWTON_OPTIONS = [
    {},
    {"scheme": "summed_out"},
    {"scheme": "given_allocations"},
    {"scheme": "summed_out", "hessian": "expected"},
    {"scheme": "summed_out", "hessian": "outer"},
]
SCHEME_CASES = ["Negative binomial, 1, selection", "Poisson, 3 components"]


@configure_benchmark()
def main():
    print(RUN_HEADER)
    for title in SCHEME_CASES:
        print(title)
        for options in NEWTON_OPTIONS:
            run = measure_default_sampler(CASES[title](), seed=1, time_limit=0, **options)
            print(f"    {', '.join(options.values()) or 'adaptive':28} {run}", flush=True)


if __name__ == "__main__":
    main()
