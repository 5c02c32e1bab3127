"""One MCMC chain: warm-up in windows of compiled draws, then sampling in a single call."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.inference.blas import limit_blas_threads
from pymc_smoothmix.inference.mcmc.schedule import build_schedule
from pymc_smoothmix.inference.samplers.sampler import Sampler
from pymc_smoothmix.inference.samplers.state import Values
from pymc_smoothmix.kernels.chain import (
    COMPLETED_DRAWS,
    SAMPLE,
    STOP_REQUESTED,
    TUNE,
    ChainLoop,
    compose_moves,
    run_chain,
)
from pymc_smoothmix.kernels.jit.native import BoundFunction, list_element_addresses

type StatisticSelector = Callable[[list[dict[str, Floats]], Floats], dict[str, Floats]]
"""(each sampler's statistics, the acceptance of its main move) → the statistics to record."""


class ChainInterrupted(Exception):
    """`Chain.request_stop` was called during warm-up."""


def _check_interrupt(control: Ints) -> None:
    if control[STOP_REQUESTED]:
        raise ChainInterrupted


class Chain:
    """Applies the moves of one or more independent samplers, and records draws.

    A trace is an array (draw, column) of the flattened free variables and then the statistics.
    """

    def __init__(self, samplers: Sequence[Sampler], select_statistics: StatisticSelector) -> None:
        self.samplers, self.schedules = samplers, [build_schedule(s) for s in samplers]
        self._move = compose_moves(*(schedule.move for schedule in self.schedules))
        statistics = select_statistics(
            [schedule.statistics for schedule in self.schedules], self._move.context.acceptance
        )
        self.statistic_names = list(statistics)
        self.values = {name: view for s in samplers for name, view in s.state.values.items()}
        # An address does not keep its array alive, and `select_statistics` may create arrays.
        self._views = [*self.values.values(), *statistics.values()]
        self._addresses = np.concatenate([list_element_addresses(view) for view in self._views])
        self._control = np.zeros(2, dtype=np.int64)
        self.trace = self._last_draw = np.empty((1, len(self._addresses)))
        self._loops = {phase: self._bind_loop(phase, self._last_draw) for phase in (SAMPLE, TUNE)}
        self._tune_count = self._tuned_count = self._trace_start = 0
        self._earlier_draws: Values | None = None
        for sampler in samplers:
            sampler.state.check_interrupt = partial(_check_interrupt, self._control)

    @property
    def functions(self) -> list[BoundFunction]:
        """All compiled functions that it calls."""
        return [
            self._loops[SAMPLE],
            *(f for schedule in self.schedules for f in schedule.functions),
        ]

    @property
    def draw_count(self) -> int:
        """The number of draws so far, warm-up included. Another thread may read it."""
        return int(self._control[COMPLETED_DRAWS])

    @property
    def recorded_count(self) -> int:
        """The number of complete rows of `trace`. Another thread may read it."""
        return max(self.draw_count - self._trace_start, 0)

    @property
    def phase_name(self) -> str:
        """One of "mode search", "warm-up" and "sampling". Another thread may read it."""
        if self.draw_count >= self._trace_start:
            return "sampling"
        return "warm-up" if self.draw_count else "mode search"

    def _bind_loop(self, phase: int, trace: Floats) -> BoundFunction:
        statistic_count = len(self.statistic_names)
        return run_chain.bind(
            ChainLoop(self._move, phase, self._addresses, statistic_count, trace, self._control)
        )

    def set_values(self, values: Values) -> None:
        for sampler in self.samplers:
            sampler.state.set_values(values)

    def plan_warm_up(self, tune_count: int, earlier_draws: Values | None = None) -> None:
        """Set the length of warm-up. Its mode search also starts from any `earlier_draws`."""
        self._tune_count, self._earlier_draws = tune_count, earlier_draws

    def use_earlier_draws(self, draws: Values) -> None:
        for schedule in self.schedules:
            schedule.use_earlier_draws(draws)

    def request_stop(self) -> None:
        """Make `run` end after the current draw or likelihood evaluation, from any thread."""
        self._control[STOP_REQUESTED] = 1

    def step(self, is_tuning: bool) -> Floats:
        """Make one draw, and return its statistics."""
        if is_tuning:
            self._tune(self._tuned_count + 1)
        else:
            self._loops[SAMPLE](1)
        self._raise_callback_errors()
        return self._last_draw[0, len(self._addresses) - len(self.statistic_names) :]

    def allocate_trace(self, draw_count: int) -> None:
        """Replace `trace` by one for the next `draw_count` draws after warm-up."""
        self._trace_start = self.draw_count + self._tune_count - self._tuned_count
        self.trace = np.empty((draw_count, len(self._addresses)))

    def run(self) -> None:
        """Finish warm-up, and fill `trace`."""
        self._tune(self._tune_count)
        self._bind_loop(SAMPLE, self.trace)(len(self.trace))
        self._raise_callback_errors()

    def _raise_callback_errors(self) -> None:
        for sampler in self.samplers:
            for error in sampler.errors:
                raise error

    def _tune(self, stop: int) -> None:
        """Continue warm-up until it has made `stop` draws."""
        while (index := self._tuned_count) < stop:
            _check_interrupt(self._control)
            for schedule in self.schedules:
                if index == 0 < self._tune_count:
                    with limit_blas_threads():
                        schedule.start(self._tune_count, self._earlier_draws)
                if index in schedule.adaptation_draws:
                    with limit_blas_threads():
                        schedule.adapt()
            later = (draw for s in self.schedules for draw in s.adaptation_draws if draw > index)
            self._tuned_count += int(self._loops[TUNE](min([stop, *later]) - index))

    def split_trace(self, traces: Floats) -> tuple[dict[str, Floats], dict[str, Floats]]:
        """Return the variables and the statistics of `traces` (…, column), by name."""
        values, start = {}, 0
        for name, view in self.values.items():
            columns = traces[..., start : start + view.size]
            values[name], start = (
                columns.reshape(*traces.shape[:-1], *view.shape),
                start + view.size,
            )
        statistics = np.moveaxis(traces[..., start:], -1, 0)
        return values, dict(zip(self.statistic_names, statistics, strict=True))
