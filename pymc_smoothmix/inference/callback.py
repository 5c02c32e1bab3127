"""A Python function that compiled code can call."""

import ctypes
from collections.abc import Callable

import numpy as np

from pymc_smoothmix.array_types import Floats

_CALLBACK_TYPE = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)


class BufferCallback:
    """Calls `fill_buffer` from a C function at `address`, which has a family kernel's signature.

    Compiled code cannot propagate an exception or an interrupt. So the first one is kept in
    `errors` for the caller to raise, and each sets `buffer` to NaN, which rejects the proposal.
    """

    def __init__(self, fill_buffer: Callable[[], None], buffer: Floats) -> None:
        self.errors = errors = list[BaseException]()

        @_CALLBACK_TYPE
        def call(*_: object) -> None:
            try:
                fill_buffer()
            except BaseException as error:
                buffer[...] = np.nan
                errors[:] = errors or [error]

        self._function = call  # The address does not keep it alive.
        self.address = ctypes.cast(call, ctypes.c_void_p).value or 0
