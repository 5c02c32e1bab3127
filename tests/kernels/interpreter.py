"""Run the kernels as plain Python, so that a test can inspect them or plant an error."""

import ctypes

import numpy as np

from pymc_smoothmix.kernels import chain
from pymc_smoothmix.kernels.jit.native import BoundFunction
from pymc_smoothmix.kernels.likelihood import block, joint, mixture, probit
from pymc_smoothmix.kernels.linalg import tiles
from pymc_smoothmix.kernels.moves import block_sweep
from pymc_smoothmix.kernels.selection import transitions
from pymc_smoothmix.kernels.special import normal

_FAMILY_KERNEL = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)


def _call_family_kernel(address, tile, row_count):
    _FAMILY_KERNEL(int(address))(tile.ctypes.data, row_count)


def _as_float_pointer(address):
    return ctypes.cast(int(address), ctypes.POINTER(ctypes.c_double))


def interpret_moves(monkeypatch):
    """Make every `BoundFunction` run as plain Python, and every `@jitable` function callable.

    Build the model's step once before this call, so that its family kernels are compiled from
    unpatched code. No move is compiled afterwards, so no planted error can reach the disk cache.
    """
    by_address = {}  # a composite move holds only the addresses of its children

    def register_function(function):
        by_address[function.address] = function

    def call_function(function, argument=0):
        for callee in function._callees:
            register_function(callee)
        return call_interpreted(function, argument)

    def call_native(function, argument):
        return (function if callable(function) else by_address[function])(argument)

    monkeypatch.setattr(BoundFunction, "__call__", call_function)
    monkeypatch.setattr(BoundFunction, "link", register_function)
    monkeypatch.setattr(BoundFunction, "list_unloaded", lambda _: iter(()))
    monkeypatch.setattr(chain, "call_native", call_native)
    _replace_compiled_only_functions(monkeypatch)


def _replace_compiled_only_functions(monkeypatch):
    """Replace the intrinsics, the functions that use them, and the `@jit_inline` dispatchers."""
    monkeypatch.setattr(chain, "as_float_pointer", _as_float_pointer)
    for module in (block, joint, mixture):
        monkeypatch.setattr(module, "call_family_kernel", _call_family_kernel)
    for module in (block_sweep, transitions):
        for name, function in vars(module).items():
            if getattr(function, "targetoptions", {}).get("inline"):
                monkeypatch.setattr(module, name, function.py_func)
    for module in (normal, probit):
        monkeypatch.setattr(module, "exp", np.exp)
    monkeypatch.setattr(tiles, "exp_unchecked", np.exp)
    monkeypatch.setattr(tiles, "log", np.log)


def call_interpreted(move, phase=chain.SAMPLE):
    """Run `move` as plain Python, but not the `BoundFunction`s that it calls."""
    with np.errstate(all="ignore"):  # compiled code emits no floating-point warnings
        return float(move.function.py_func([move.context], phase))
