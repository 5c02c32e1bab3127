"""An ordered map over a thread pool, for work that releases the GIL."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from itertools import islice

thread_count = ContextVar("thread_count", default=1)
"""The number of threads that `map_in_threads` may use. `smx.fit` sets it to `cores`."""


def map_in_threads[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Like `map`. The calling thread produces `items`, and holds only a few of them at a time."""
    remaining, count = iter(items), thread_count.get()
    # The first call may compile a kernel, which PyTensor cannot do on several threads.
    yield from map(function, remaining if count == 1 else islice(remaining, 1))
    if count > 1:
        with ThreadPoolExecutor(count) as executor:
            yield from executor.map(function, remaining, buffersize=count)
