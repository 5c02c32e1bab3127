"""Decorators that compile kernels with Numba, one for each set of options."""

from collections.abc import Callable
from typing import Any

from pymc_smoothmix.kernels.jit.caching import cached_njit
from pymc_smoothmix.kernels.jit.pipelines import register_callee
from pymc_smoothmix.kernels.jit.source_digest import compute_source_digest

# Infinities and NaN carry meaning here (a proposal that overflows is rejected), so the fast-math
# flags that assume finite values stay off.
JIT_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract", "arcp"}}


def add_cache_key[F: Callable[..., Any]](function: F) -> F:
    """Append the source digest to `__qualname__`, from which Numba derives cache file names."""
    function.__qualname__ += "_" + compute_source_digest(function.__module__)
    return function


def jit_cached[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that Python calls, and cache it on disk. It releases the GIL."""
    return cached_njit(nogil=True, **JIT_OPTIONS)(add_cache_key(function))


def jitable[F: Callable[..., Any]](function: F) -> F:
    """Mark a function that kernels call. From Python it remains an ordinary function."""
    return register_callee(function, _nrt=True, **JIT_OPTIONS)


def jit_force_inline[F: Callable[..., Any]](function: F) -> F:
    """Like `jit_no_alloc`, but always inlined: to vectorise a loop, or to avoid copying tuples."""
    return register_callee(function, _nrt=False, forceinline=True, **JIT_OPTIONS)


def jit_no_alloc[F: Callable[..., Any]](function: F) -> F:
    """Mark a function that allocates no arrays, and therefore needs no reference counting."""
    return register_callee(function, _nrt=False, **JIT_OPTIONS)


def jit_reduction[F: Callable[..., Any]](function: F) -> F:
    """Like `jit_no_alloc`, but sums may be reassociated, so that they vectorise."""
    return register_callee(
        function, _nrt=False, **JIT_OPTIONS | {"fastmath": {"contract", "reassoc"}}
    )
