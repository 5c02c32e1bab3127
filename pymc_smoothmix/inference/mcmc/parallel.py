"""Runs chains on threads. Compiled draws release the GIL."""

from collections.abc import Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

from rich.progress import MofNCompleteColumn, Progress, TextColumn

from pymc_smoothmix.inference.blas import limit_blas_threads
from pymc_smoothmix.inference.mcmc.chain import Chain

_REFRESH_INTERVAL = 0.1  # seconds


def run_in_threads(
    chains: Sequence[Chain],
    thread_count: int,
    total_draws: int,
    show_progress: bool,
    status: str = "",
) -> None:
    """Call `run` on each chain. On an interrupt or an error, stop all of them and raise it.

    The calling thread only waits, so it handles an interrupt at once. `total_draws` is the number
    that all chains together will make. The progress bar shows the running chains' phases, and
    `status`.
    """
    columns = *Progress.get_default_columns(), MofNCompleteColumn(), TextColumn(status)
    initial_count = sum(chain.draw_count for chain in chains)
    with (
        limit_blas_threads(),
        ThreadPoolExecutor(thread_count, "pymc_smoothmix") as executor,
        Progress(*columns, auto_refresh=False, disable=not show_progress) as progress,
    ):
        title = f"{len(chains)} chain(s)"
        task = progress.add_task(title, total=total_draws)
        try:
            futures = {executor.submit(chain.run): chain for chain in chains}
            pending = set(futures)
            while pending:
                done, pending = wait(pending, _REFRESH_INTERVAL, FIRST_EXCEPTION)
                for future in done:
                    future.result()
                count = sum(chain.draw_count for chain in chains) - initial_count
                phases = {chain.phase_name for future, chain in futures.items() if future.running()}
                description = f"{title}: {', '.join(sorted(phases)) or 'done'}"
                progress.update(task, completed=count, description=description, refresh=True)
        except BaseException:
            for chain in chains:
                chain.request_stop()
            raise
