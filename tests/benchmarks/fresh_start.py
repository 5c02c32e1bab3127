"""Measure the time from process start to a converged fit of two negative binomial components.

python -m tests.benchmarks.fresh_start

The first run of each sampler has empty caches. nutpie samples the same model in plain PyMC, with
its default settings, and is initialised at the true intercepts.
"""

import os
import subprocess
import sys
import tempfile
import time

SETUP = """
import pymc_smoothmix as smx
from tests.benchmarks.simulated import make_model_builder
model = make_model_builder("negative_binomial", 2000, 5, 2)()
"""
PRINT_TIME = "\nimport time; print(time.time())"
PROGRAMS = {
    "smx.fit": "assert smx.fit(model, random_seed=1, progressbar=False).convergence.ok",
    "nutpie": """
import nutpie
from tests.benchmarks.plain_pymc import build_plain_model
from tests.cases import get_spec
plain = build_plain_model(get_spec(model))
compiled = nutpie.compile_pymc_model(plain, initial_points={"mu_intercept": [0, 2]})
nutpie.sample(compiled, chains=4, seed=1, progress_bar=False)
""",
}


def main():
    for name, program in PROGRAMS.items():
        with tempfile.TemporaryDirectory() as cache_directory:
            cache_variables = {
                "NUMBA_CACHE_DIR": cache_directory,
                "PYTENSOR_FLAGS": f"base_compiledir={cache_directory}",
            }
            # Enable Python's bytecode cache too, even if the environment disables it.
            cache_variables |= {
                "PYTHONPYCACHEPREFIX": cache_directory,
                "PYTHONDONTWRITEBYTECODE": "",
            }
            for label in ("first run", "with caches"):
                start = time.time()
                command = [sys.executable, "-c", SETUP + program + PRINT_TIME]
                output = subprocess.check_output(
                    command, env=os.environ | cache_variables, stderr=subprocess.DEVNULL
                )
                to_fit, to_exit = float(output.split()[-1]) - start, time.time() - start
                times = f"{to_fit:6.1f} s to the fit, {to_exit:6.1f} s to exit"
                print(f"{name:8} {label:12} {times}", flush=True)


if __name__ == "__main__":
    main()
