"""Simulation studies: repeated runs of one experiment with independent random generators."""

import warnings
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pymc_smoothmix.api.jobs import describe_failure, run_jobs
from pymc_smoothmix.validation import validate_positive_integer


def replicate(
    experiment: Callable[[np.random.Generator], Mapping[Any, Any] | pd.Series],
    replications: int,
    *,
    executor: Executor | None = None,
    cores: int | None = None,
    random_seed: Any = None,
    progressbar: bool = True,
) -> pd.DataFrame:
    """Run `experiment(rng)` repeatedly, and collect its results in a table.

    Parameters
    ----------
    experiment : callable
        Returns a mapping or a Series of results. Each run receives an independent generator, which
        it should pass as every `random_seed`.
    replications : int
        The number of runs.
    executor : concurrent.futures.Executor, optional
        Runs the replications instead of local processes. The result does not depend on it.
    cores : int, optional
        The number of local processes. By default all available CPUs are used.
    random_seed : int or numpy.random.Generator, optional
        The seed from which the generators of the runs are spawned.
    progressbar : bool
        Whether to show a progress bar.

    Returns
    -------
    pandas.DataFrame
        One row for each replication. If some runs fail, the column `error` holds their exceptions.
        If all fail, the first exception is raised.
    """
    replications = validate_positive_integer("replications", replications)
    rngs = np.random.default_rng(random_seed).spawn(replications)
    jobs = [partial(experiment, rng) for rng in rngs]
    results = run_jobs(jobs, executor, cores, "Replications" if progressbar else None)
    records = [
        {"error": describe_failure(result)} if isinstance(result, Exception) else dict(result)
        for result in results
    ]
    if failure_count := sum(isinstance(result, Exception) for result in results):
        warnings.warn(
            f"{failure_count} replication(s) failed: see the column `error`.", stacklevel=2
        )
    return pd.DataFrame(records, pd.RangeIndex(len(records), name="replication"))
