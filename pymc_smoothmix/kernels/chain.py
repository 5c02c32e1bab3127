"""The compiled MCMC loop. It knows a move only as a function pointer."""

import math
from typing import NamedTuple

import numpy as np

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.kernels.jit.native import (
    BoundFunction,
    Pointer,
    as_float_pointer,
    call_native,
    native,
)

# The phase, which is the argument of every move. A move may adapt during TUNE. Under OPTIMIZE, a
# move that supports it ascends the posterior instead of sampling, for the mode search.
SAMPLE, TUNE, OPTIMIZE = 0, 1, 2

# Which derived quantities match the current coefficients: none, the linear predictors of an
# `ExpertState`, or the log-likelihood and gradient of a `JointState`.
NO_CACHE, PREDICTOR_CACHE, GRADIENT_CACHE = 0, 1, 2

# Elements of `ChainLoop.control`.
COMPLETED_DRAWS, STOP_REQUESTED = 0, 1


class MoveTable(NamedTuple):
    addresses: Ints  # (move,): `BoundFunction.address`
    repeat_counts: Ints  # (move,): an earlier move of the table may change a later one's
    acceptance: Floats  # (move,): the mean over the last repeats; NaN if there were none


@native
def run_moves(pointer: Pointer[MoveTable], phase: int) -> float:
    """Apply the moves in order, as one composite move. Return the last acceptance that is set."""
    table, last_acceptance = pointer[0], np.nan
    for move in range(len(table.addresses)):
        total, repeat_count = 0.0, table.repeat_counts[move]
        for _ in range(repeat_count):
            total += call_native(table.addresses[move], phase)
        table.acceptance[move] = total / repeat_count if repeat_count else np.nan
        if not math.isnan(table.acceptance[move]):
            last_acceptance = table.acceptance[move]
    return last_acceptance


def compose_moves(*moves: BoundFunction, repeat_count: int = 1) -> BoundFunction:
    """Return a move that applies each of `moves` `repeat_count` times, in order."""
    addresses = np.array([move.address for move in moves], dtype=np.int64)
    table = MoveTable(addresses, np.full(len(moves), repeat_count), np.full(len(moves), np.nan))
    return run_moves.bind(table, moves)


class ChainLoop(NamedTuple):
    move: BoundFunction  # one draw
    phase: int
    addresses: Ints  # (column,): of the recorded values, which end in the sampler statistics
    statistic_count: int
    trace: Floats  # (draw, column)
    control: Ints  # (2,): another thread may read the progress and request a stop


@native
def run_chain(pointer: Pointer[ChainLoop], draw_count: int) -> float:
    """Make `draw_count` draws and return how many were made. Record those that fit the trace."""
    loop = pointer[0]
    column_count = len(loop.addresses)
    for draw in range(draw_count):
        if loop.control[STOP_REQUESTED]:
            return draw
        for column in range(column_count - loop.statistic_count, column_count):
            as_float_pointer(loop.addresses[column])[0] = np.nan  # unless its move runs
        call_native(loop.move, loop.phase)
        for column in range(column_count if draw < len(loop.trace) else 0):
            loop.trace[draw, column] = as_float_pointer(loop.addresses[column])[0]
        loop.control[COMPLETED_DRAWS] += 1
    return draw_count
