"""How worker processes start. Imports and loading the kernels take longer than most chains."""

import linecache
import multiprocessing
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.context import BaseContext


def get_worker_context() -> BaseContext | None:
    """Return the context of the program's start method, or by default on Linux that of "fork".

    A forked process inherits the compiled kernels and does not run the user's script again. None
    leaves the choice to the platform.
    """
    method = multiprocessing.get_start_method(allow_none=True)
    # Any call of `pm.sample` sets Linux's default, "forkserver", exactly as a program's own choice
    # does. A script without a main guard cannot use that method, so it has not chosen it.
    is_default = method is None or (method == "forkserver" and _lacks_main_guard())
    if sys.platform == "linux" and is_default:
        return multiprocessing.get_context("fork")
    return None if method is None else multiprocessing.get_context(method)


@contextmanager
def preserve_start_method() -> Iterator[None]:
    """Keep an unset start method unset, so `get_worker_context` does not read it as a choice."""
    is_unset = multiprocessing.get_start_method(allow_none=True) is None
    try:
        yield
    finally:
        if is_unset:
            multiprocessing.set_start_method(None, force=True)


def _lacks_main_guard() -> bool:
    path = getattr(sys.modules["__main__"], "__file__", None)
    return path is not None and not any("__main__" in line for line in linecache.getlines(path))
