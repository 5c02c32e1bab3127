"""The speed of the models in `tests/real_cases.py` without selection, beside nutpie.

    python -m tests.benchmarks.real_cases [TEXT ...]

It runs the cases whose names contain any TEXT, and measures as `tests.benchmarks.speed` does.
"""

import sys

from tests.benchmarks import plain_markov, plain_pymc
from tests.benchmarks.samplers import run_samplers
from tests.benchmarks.timing import RUN_HEADER, configure_benchmark, print_runs
from tests.cases import get_spec
from tests.real_cases import REAL_CASES

TIME_LIMIT = 15  # CPU seconds for one run


@configure_benchmark()
def main(patterns):
    print(RUN_HEADER)
    for name, case in REAL_CASES.items():
        if not any(pattern in name for pattern in patterns):
            continue
        model = case.build_model(select=False)
        plain = plain_markov if get_spec(model).mixing.is_sequential else plain_pymc
        print(name)
        print_runs(run_samplers(model, TIME_LIMIT, 1, ["nutpie"], 1000, plain))


if __name__ == "__main__":
    main(sys.argv[1:] or [""])
