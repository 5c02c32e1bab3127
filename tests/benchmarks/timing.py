"""Measure CPU time, peak memory and effective draws per second."""

import gc
import logging
import resource
import time
import warnings
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import median

import xarray as xr
from threadpoolctl import threadpool_limits

from pymc_smoothmix.posterior.diagnostics.convergence import MIN_ESS, Convergence

SHORT_RUN_SECONDS = 2.0
RUN_HEADER = f"{'':32} {'ESS/s':>8} {'CPU s':>7} {'ESS':>6} {'R-hat':>5} {'setup':>6}  ours / peer"


@contextmanager
def configure_benchmark(thread_limit=1):
    """Suppress logs and warnings, and limit the threads of the numerical libraries."""
    logging.disable(logging.WARNING)
    with warnings.catch_warnings(action="ignore"), threadpool_limits(thread_limit):
        yield


def get_peak_gigabytes():
    """Return the peak memory of this process so far. The unit holds on Linux."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


@dataclass
class BenchmarkRun:
    seconds: float
    setup_seconds: float
    convergence: Convergence
    idata: xr.DataTree

    @property
    def ess_per_second(self):
        return self.convergence.ess / self.seconds

    def __str__(self):
        rate = format(self.ess_per_second, ".3g" if self.ess_per_second < 100 else ".0f")
        return (
            f"{rate if self.convergence.ok else f'({rate})':>8} {self.seconds:7.1f} "
            f"{self.convergence.ess:6.0f} {self.convergence.r_hat:5.2f} {self.setup_seconds:6.1f}"
        )


def measure_cpu_time(function, *arguments, **options):
    """Call `function`, and return its result and the CPU seconds that it took."""
    # Compilation creates so many objects that a full garbage collection can outlast a short run.
    gc.collect()
    gc.freeze()
    start = time.process_time()
    return function(*arguments, **options), time.process_time() - start


def measure_median_cpu_time(function, *arguments, **options):
    """Return the result and the CPU seconds: the median of three calls if the first is short."""
    result, seconds = measure_cpu_time(function, *arguments, **options)
    repeat_seconds = [
        measure_cpu_time(function, *arguments, **options)[1]
        for _ in range(2 * (seconds < SHORT_RUN_SECONDS))
    ]
    return result, median([seconds, *repeat_seconds])


def sample_until_converged(make_sampler, assess_draws, draws, time_limit):
    """Repeat a run with more draws until it converges or takes `time_limit` seconds.

    A run of one draw measures the fixed overhead of building and compiling graphs, which is
    subtracted. If the overhead is large, as in JAX, its noise dominates a short run, so such a run
    is also repeated with more draws.
    """
    sample, setup_seconds = measure_cpu_time(make_sampler)
    setup_seconds += measure_cpu_time(sample, 1, tune=0)[1]
    overhead = measure_median_cpu_time(sample, 1, tune=0)[1]
    while True:
        idata, seconds = measure_median_cpu_time(sample, draws)
        run = BenchmarkRun(seconds - overhead, setup_seconds, assess_draws(idata), idata)
        is_overhead_dominant = overhead > max(SHORT_RUN_SECONDS, 2 * run.seconds)
        target_factor = max(
            4.0 if is_overhead_dominant else 2.0, 1.5 * MIN_ESS / run.convergence.ess
        )
        growth_factor = min(target_factor, time_limit / seconds)
        if (run.convergence.ok and not is_overhead_dominant) or growth_factor < 1.5:
            return run
        draws = int(draws * growth_factor)
        time_limit = 0 if growth_factor < target_factor else time_limit


def format_speed_ratio(our_run, baseline_run):
    rate_ratio = f"{our_run.ess_per_second / baseline_run.ess_per_second:.1f}"
    if our_run.convergence.ok and not baseline_run.convergence.ok:
        return f"({rate_ratio}); time to converge > {baseline_run.seconds / our_run.seconds:.1f}"
    return rate_ratio if our_run.convergence.ok else f"({rate_ratio})"


def print_runs(runs):
    """Print each (name, `BenchmarkRun`) as it ends. The first is ours, and the others are peers."""
    name, our_run = next(runs)
    print(f"    {name:28} {our_run}", flush=True)
    for name, run in runs:
        print(f"    {name:28} {run}  {format_speed_ratio(our_run, run)}", flush=True)
