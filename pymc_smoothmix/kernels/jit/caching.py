"""A disk cache for Numba in which every failure is a cache miss.

With `cache=True`, Numba raises if no directory is writable, a write fails or a file is corrupt. It
has no public way to replace the cache of one function, so these decorators set `_cache`.
"""

import pickle
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core import sigutils
from numba.core.caching import FunctionCache, NullCache
from numba.core.ccallback import CFunc
from numba.core.registry import cpu_target

_CACHE_ERRORS = (OSError, EOFError, pickle.UnpicklingError)


class _RecoveringCache(FunctionCache):
    def load_overload(self, signature: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(signature, target_context)
        except _CACHE_ERRORS:
            with suppress(OSError):
                self.flush()  # Saving reads the index first, and would fail on it again.
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(*_CACHE_ERRORS):
            super().save_overload(signature, result)


def _open_cache(function: Callable[..., Any]) -> Any:
    try:
        return _RecoveringCache(function)
    except RuntimeError, OSError:  # No writable directory, or no readable source file.
        return NullCache()


def is_missing_from_cache(function: Callable[..., Any], signature: Any) -> bool:
    """Return whether `function` has a disk cache that lacks an entry for `signature`."""
    cache = _open_cache(function)
    if isinstance(cache, NullCache):
        return False
    try:
        key = cache._index_key(signature, cpu_target.target_context.codegen())
        return key not in cache._cache_file._load_index()
    except _CACHE_ERRORS:
        return True


def cached_njit(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Like `numba.njit(cache=True, **options)`."""

    def decorate(function: Callable[..., Any]) -> Any:
        dispatcher = numba.njit(**options)(function)
        dispatcher._cache = _open_cache(function)
        return dispatcher

    return decorate


def cached_cfunc(signature: Any, **options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Like `numba.cfunc(signature, cache=True, **options)`."""

    def decorate(function: Callable[..., Any]) -> Any:
        callback: Any = CFunc(function, sigutils.normalize_signature(signature), {}, options)
        callback._cache = _open_cache(function)
        callback.compile()
        return callback

    return decorate
