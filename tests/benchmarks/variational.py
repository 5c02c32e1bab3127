"""Compare the variational fit with PyMC's ADVI, and measure its memory on a million rows.

    python -m tests.benchmarks.variational [--million]

ADVI runs at three learning rates. It has converged when the mean loss of 1,000 steps is within 0.5
of the lowest that any run reaches; a high rate plateaus sooner, at a higher loss. Compilation time
is excluded.
"""

import argparse

import numpy as np
import pymc as pm
from threadpoolctl import threadpool_limits

import pymc_smoothmix as smx
from models.reproductions.two_part_design import FORMULA, simulate_scenario
from tests.benchmarks.plain_two_part import build_plain_model
from tests.benchmarks.timing import get_peak_gigabytes, measure_cpu_time

STEP_COUNT, WINDOW_SIZE = 60_000, 1000


def run_advi(spec, learning_rate):
    """Return the mean loss in each window of steps, and the CPU seconds per window."""
    inference = pm.ADVI(model=build_plain_model(spec), random_seed=1)
    optimizer = pm.adam(learning_rate=learning_rate)
    step = inference.objective.step_function(obj_optimizer=optimizer, score=True)
    step()
    losses, seconds = measure_cpu_time(lambda: [step() for _ in range(STEP_COUNT)])
    return np.reshape(losses, (-1, WINDOW_SIZE)).mean(axis=1), seconds * WINDOW_SIZE / STEP_COUNT


def compare_with_advi():
    model = smx.two_part(FORMULA, simulate_scenario("II", 1000, seed=1))
    smx.fit(model, method="variational")
    fit, our_seconds = measure_cpu_time(smx.fit, model, method="variational")
    print(f"ours: {our_seconds:.2f} s")
    runs = {
        learning_rate: run_advi(fit.spec, learning_rate) for learning_rate in (0.03, 0.01, 0.003)
    }
    for learning_rate, (losses, seconds) in runs.items():
        window_count = 1 + np.argmax(losses < losses.min() + 0.5)
        print(
            f"ADVI, Adam at {learning_rate}: loss {losses.min():.1f} "
            f"after {window_count * WINDOW_SIZE:,} steps, "
            f"{window_count * seconds:.1f} s, {window_count * seconds / our_seconds:.0f} times ours"
        )
    log_amounts = np.log(fit.spec.data.y[fit.spec.data.y > 0])
    print(f"Our loss on the same scale is {-fit.elbo.iloc[-1] - log_amounts.sum():.1f}.")


def measure_million_rows():
    model, build_seconds = measure_cpu_time(
        smx.two_part, FORMULA, simulate_scenario("II", 1_000_000, seed=1)
    )
    fit, fit_seconds = measure_cpu_time(smx.fit, model, method="variational")
    print(fit, fit.summary(), sep="\n")
    print(
        f"built in {build_seconds:.0f} s, fitted in {fit_seconds:.0f} s, "
        f"at most {get_peak_gigabytes():.2f} GB"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--million", action="store_true")
    with threadpool_limits(1):
        (measure_million_rows if parser.parse_args().million else compare_with_advi)()
