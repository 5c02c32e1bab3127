"""Run every benchmark of docs/performance.md, in about three hours on an idle machine.

    python -m tests.benchmarks

Each part writes to a file in build/benchmarks/. A part whose file exists is skipped, so an
interrupted run resumes.
"""

import subprocess
import sys
from pathlib import Path

OUTPUT_DIRECTORY = Path("build/benchmarks")
COMMANDS = {
    "shipped_data": "speed --table shipped --limit 40",
    "families": "speed --table families --limit 20",
    "sizes": "speed --table sizes --limit 20",
    "small_regression": "speed --table small --limit 300 --peers nutpie numpyro whole",
    "terms": "terms lme4 nutpie potential",
    "real_cases": "real_cases",
    "dirichlet_process": "dirichlet_process --limit 10",
    "fresh_start": "fresh_start",
    "calls": "calls",
    "calls_by_model": "calls --family negative_binomial beta markov two_part --sizes 2000,5,2",
    "reports": "reports",
    "scaling": "scaling rows cores",
    "flexmix": "flexmix",
    "variational": "variational",
    "schemes": "schemes",
    "extending": "extending --limit 20",
}


def main():
    OUTPUT_DIRECTORY.mkdir(parents=True, exist_ok=True)
    for name, command in COMMANDS.items():
        path = OUTPUT_DIRECTORY / f"{name}.txt"
        if not path.exists():
            arguments = [sys.executable, "-m", *f"tests.benchmarks.{command}".split()]
            path.write_bytes(subprocess.check_output(arguments))
        print(f"\n# {command}\n{path.read_text(encoding='utf-8')}", flush=True)


if __name__ == "__main__":
    main()
