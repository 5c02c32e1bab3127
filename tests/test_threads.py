"""`map_in_threads` gives the results of `map`, in order and with bounded memory."""

import threading

import pytest

from pymc_smoothmix.threads import map_in_threads, thread_count


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("length", [0, 1, 50])
def test_results_match_map(count, length):
    with thread_count.set(count):
        assert list(map_in_threads(str, range(length))) == list(map(str, range(length)))


def test_only_later_items_run_on_other_threads():
    with thread_count.set(2):
        first, *others = map_in_threads(lambda _: threading.get_ident(), range(5))
    assert first == threading.get_ident()
    assert first not in others


def test_items_are_consumed_lazily():
    items = iter(range(1000))
    with thread_count.set(2):
        results = map_in_threads(abs, items)
        assert [next(results) for _ in range(3)] == [0, 1, 2]
        results.close()
    assert next(items) < 10
