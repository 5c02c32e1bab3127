"""Build PyTensor graphs in float64, regardless of the configured `floatX`."""

from collections.abc import Iterator
from contextlib import contextmanager

import pytensor


@contextmanager
def use_float64() -> Iterator[None]:
    """Set `floatX` to float64, as a decorator or a context manager.

    Under float32, PyTensor rounds Python constants, and `pm.Data` stores float32 and int16. Unlike
    a bare `change_flags`, this is reentrant.
    """
    with pytensor.config.change_flags(floatX="float64"):
        yield
