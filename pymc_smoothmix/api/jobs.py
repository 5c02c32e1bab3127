"""Run independent jobs on any `concurrent.futures` executor, and isolate their failures."""

import os
import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import (
    BrokenExecutor,
    Executor,
    Future,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
    as_completed,
)
from contextlib import closing
from contextvars import ContextVar
from itertools import islice
from typing import Any

import cloudpickle
from rich.progress import track
from threadpoolctl import threadpool_limits

from pymc_smoothmix.api.processes import get_worker_context, preserve_start_method

type Job = Callable[[], Any]

is_inside_job = ContextVar("is_inside_job", default=False)
"""True while a job runs. Code that could start more processes then runs in the current one."""

# One job runs at a time in each process: PyTensor and the warning filters are not thread-safe.
_job_lock = threading.RLock()


def count_cores(cores: int | None) -> int:
    """Return `cores`, or by default the number of CPUs. The jobs of a pool each have one."""
    return int(cores or (1 if is_inside_job.get() else os.process_cpu_count() or 1))


def run_jobs(
    jobs: Sequence[Job], executor: Executor | None, cores: int | None, progress_title: str | None
) -> list[Any]:
    """Return the result or the exception of each job. If all jobs fail, raise the first exception.

    Without an `executor` the jobs run in `cores` local processes. A progress bar is shown unless
    `progress_title` is None.
    """
    if executor is not None and not isinstance(executor, Executor):
        raise TypeError(
            f"`executor` must be a concurrent.futures executor, not a {type(executor).__name__}. "
            "A dask client gives one with `client.get_executor()`."
        )
    if is_inside_job.get() and isinstance(executor, ThreadPoolExecutor):
        executor, cores = None, 1  # Its threads would deadlock on `_job_lock`.
    worker_count = min(count_cores(cores), len(jobs))
    if executor is not None:
        outcomes = _run_on_executor(dict(enumerate(jobs)), executor)
    elif worker_count > 1:
        outcomes = _run_in_processes(dict(enumerate(jobs)), worker_count)
    else:
        outcomes = _run_serially(jobs)
    with closing(outcomes):
        # Start the workers before the progress bar starts its thread, which makes forking unsafe.
        next(outcomes)
        results = dict(
            track(outcomes, progress_title or "", total=len(jobs), disable=not progress_title)
        )
    if all(isinstance(result, Exception) for result in results.values()):
        raise results[0]
    return [results[index] for index in range(len(jobs))]


def describe_failure(error: Exception) -> str:
    """Return the text that reports a failed job in result tables and warnings."""
    return f"failed: {type(error).__name__}: {error}"


def _run_job(job: Job) -> Any:
    with _job_lock, threadpool_limits(1), preserve_start_method():
        token = is_inside_job.set(True)
        try:
            return job()
        finally:
            is_inside_job.reset(token)


def _run_pickled_job(pickled_job: bytes) -> Any:
    """Run a job serialised by cloudpickle, which also handles functions defined in a notebook."""
    return _run_job(cloudpickle.loads(pickled_job))


# These generators yield None once the jobs are submitted, then (index, result or exception) pairs.
type _Outcomes = Generator[Any]


def _run_serially(jobs: Sequence[Job]) -> _Outcomes:
    yield None
    for index, job in enumerate(jobs):
        try:
            yield index, _run_job(job)
        except Exception as error:
            yield index, error


def _submit_job(job: Job, executor: Executor) -> Future:
    try:
        return executor.submit(_run_pickled_job, cloudpickle.dumps(job))
    except BrokenExecutor as error:
        failed_future: Future = Future()
        failed_future.set_exception(error)
        return failed_future


def _run_on_executor(jobs: dict[int, Job], executor: Executor) -> _Outcomes:
    futures = {_submit_job(job, executor): index for index, job in jobs.items()}
    try:
        yield None
        for future in as_completed(futures):
            if isinstance(error := future.exception(), KeyboardInterrupt):
                raise error
            yield futures[future], error or future.result()
    finally:
        for future in futures:
            future.cancel()


def _run_in_processes(jobs: dict[int, Job], worker_count: int, retry_count: int = 2) -> _Outcomes:
    """Run `jobs` in a process pool, and retry those that are lost when a worker is killed.

    A killed worker breaks the whole pool. The first retry runs the lost jobs in one new pool. The
    last runs each in a separate pool, so that only the job that kills its worker fails.
    """
    lost_jobs = {}
    with (
        ProcessPoolExecutor(worker_count, get_worker_context()) as pool,
        closing(_run_on_executor(jobs, pool)) as outcomes,
    ):
        yield next(outcomes)
        for index, outcome in outcomes:
            if retry_count and isinstance(outcome, BrokenExecutor):
                lost_jobs[index] = jobs[index]
            else:
                yield index, outcome
    if lost_jobs and retry_count > 1:
        batches = [lost_jobs]
    else:
        batches = [{index: job} for index, job in lost_jobs.items()]
    for batch in batches:
        retried = _run_in_processes(batch, min(worker_count, len(batch)), retry_count - 1)
        yield from islice(retried, 1, None)  # Skips the initial None.
