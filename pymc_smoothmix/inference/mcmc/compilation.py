"""Loads a chain's compiled functions from disk or, the first time, compiles them on two cores."""

import logging
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from numba.core.event import Listener, install_listener

import pymc_smoothmix.kernels
from pymc_smoothmix.kernels.jit.native import BoundFunction, NativeFunction

type Signature = tuple[NativeFunction, Any]

# About half of the work.
_REMOTE_FUNCTIONS = "sweep_blocks", "jump_between_terms", "shift_fixed_effects", "update_levels"

# Numba compiles under a global lock, so a second core needs a second process, which hands over
# through the disk cache. It registers an empty top-level package to avoid importing PyMC.
_WORKER = """
import gc, importlib, pickle, sys, types
gc.disable()
package = sys.modules["pymc_smoothmix"] = types.ModuleType("pymc_smoothmix")
package.__path__ = sys.argv[1:]
for module, name, context_type in pickle.load(sys.stdin.buffer):
    getattr(importlib.import_module(module), name).compile(context_type)
"""


class _FirstCompilationListener(Listener):
    """Calls `action` when Numba first compiles our code. A cache hit raises no event."""

    def __init__(self, action: Callable[[], Any]) -> None:
        self._pending = [action]

    def on_start(self, event: Any) -> None:
        is_ours = event.data["dispatcher"].py_func.__module__.startswith("pymc_smoothmix")
        if is_ours and self._pending:
            self._pending.pop()()

    def on_end(self, event: Any) -> None:
        pass


def announce_compilation() -> Any:
    """Return a context in which the first compilation is logged."""
    message = "Compiling the sampler, which takes up to a minute on first use."
    listener = _FirstCompilationListener(lambda: logging.getLogger("pymc").info(message))
    return install_listener("numba:compile", listener)


def link_functions(functions: Sequence[BoundFunction]) -> None:
    """Load or compile `functions` and all that they call."""
    unloaded = dict.fromkeys(item for function in functions for item in function.list_unloaded())
    uncached = [signature for signature in unloaded if signature[0].will_cache(signature[1])]
    if len(uncached) > 1 and sys.executable:  # an embedded Python has no executable
        local, remote = _divide_work(uncached)
        with _compile_in_subprocess(remote):
            for function, context_type in local:
                function.compile(context_type)
    for bound_function in functions:
        bound_function.link()


def _divide_work(signatures: list[Signature]) -> tuple[list[Signature], list[Signature]]:
    """Give the subprocess those in `_REMOTE_FUNCTIONS`, or else the last half."""
    remote = [item for item in signatures if item[0].__name__ in _REMOTE_FUNCTIONS]
    remote = remote or signatures[len(signatures) // 2 :]
    return [item for item in signatures if item not in remote], remote


@contextmanager
def _compile_in_subprocess(signatures: list[Signature]) -> Iterator[None]:
    """Wait for the subprocess at the end of the block, or kill it if the block raises."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    command = [sys.executable, "-P", "-c", _WORKER, *pymc_smoothmix.__path__]
    # Whatever it fails to compile is compiled here afterwards, which shows the error.
    streams: dict[str, Any] = {"stdin": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=environment, **streams) as worker:
        try:
            assert worker.stdin
            with worker.stdin as pipe:
                pickle.dump([(f.__module__, f.__name__, kind) for f, kind in signatures], pipe)
            yield
            worker.wait()
        finally:
            worker.kill()
