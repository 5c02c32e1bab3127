"""The compiled chain loop and composite moves, with a deterministic move."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from pymc_smoothmix.kernels.chain import (
    COMPLETED_DRAWS,
    SAMPLE,
    STOP_REQUESTED,
    TUNE,
    ChainLoop,
    compose_moves,
    run_chain,
)
from pymc_smoothmix.kernels.jit.native import call_native, list_element_addresses, native


@native
def increment_counter(pointer, phase):
    """Return the new count. Write `phase` to the statistic on odd counts only."""
    counter, statistic, control, stop_count = pointer[0]
    counter[0] += 1
    if counter[0] % 2:
        statistic[0] = phase
    if counter[0] == stop_count:
        control[STOP_REQUESTED] = 1
    return counter[0]


def bind_counter(stop_count=-1):
    return increment_counter.bind((np.zeros(1), np.zeros(1), np.zeros(2, np.int64), stop_count))


def bind_loop(trace, phase=SAMPLE, stop_count=-1):
    """Return a loop that records a counter and its statistic in `trace` (draw, 2)."""
    move = bind_counter(stop_count)
    counter, statistic, control, _ = move.context
    addresses = np.concatenate([list_element_addresses(view) for view in (counter, statistic)])
    return run_chain.bind(ChainLoop(move, phase, addresses, 1, trace, control))


def test_values_are_recorded_after_each_draw():
    trace = np.zeros((3, 2))
    loop = bind_loop(trace)
    for call_count in (1, 2):
        assert loop(3) == 3
        np.testing.assert_array_equal(trace[:, 0], np.arange(1, 4) + 3 * (call_count - 1))
        assert loop.context.control[COMPLETED_DRAWS] == 3 * call_count


def test_statistic_is_nan_in_draws_that_do_not_write_it():
    trace = np.zeros((4, 2))
    bind_loop(trace, TUNE)(4)
    np.testing.assert_array_equal(trace[:, 1], [TUNE, np.nan, TUNE, np.nan])


def test_draws_beyond_trace_length_are_made_but_not_recorded():
    buffer = np.zeros((5, 2))
    loop = bind_loop(buffer[:2])
    assert loop(5) == loop.context.control[COMPLETED_DRAWS] == 5
    assert buffer[:, 0].tolist() == [1, 2, 0, 0, 0]


def test_stop_flag_ends_loop_after_current_draw():
    trace = np.zeros((4, 2))
    loop = bind_loop(trace, stop_count=2)
    assert [loop(4), loop(4)] == [2, 0]
    assert trace[:, 0].tolist() == [1, 2, 0, 0]
    assert loop.context.control[COMPLETED_DRAWS] == 2


def test_another_thread_can_read_progress_and_request_stop():
    loop, draw_count = bind_loop(np.zeros((1, 2))), 10**9
    control = loop.context.control
    loop.link()
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(loop, draw_count)
        while not control[COMPLETED_DRAWS] and not future.done():
            time.sleep(0.001)
        control[STOP_REQUESTED] = 1
        assert 0 < future.result() == control[COMPLETED_DRAWS] < draw_count


def test_composite_move_averages_acceptance_over_repeats_and_skips_zero_counts():
    moves = [bind_counter() for _ in range(3)]
    composite = compose_moves(*moves)
    composite.context.repeat_counts[...] = 1, 3, 0
    assert composite(SAMPLE) == 2
    np.testing.assert_array_equal(composite.context.acceptance, [1, 2, np.nan])
    assert [move.context[0].item() for move in moves] == [1, 3, 0]


def test_empty_composite_move_returns_nan():
    assert np.isnan(compose_moves()(SAMPLE))


@native
def read_buffer(pointer, _):
    return pointer[0][0][0]


@native
def write_and_call(pointer, value):
    function, buffer = pointer[0]
    buffer[0] = value
    return call_native(function, 0)


def test_write_that_only_the_callee_reads_is_kept():
    """Numba's dead-code pass deletes such a write if `call_native` is inlined."""
    buffer = np.zeros(1)
    assert write_and_call.bind((read_buffer.bind((buffer,)), buffer))(7) == 7
