"""Control of the BLAS thread pool."""

from contextlib import AbstractContextManager
from functools import cache

from threadpoolctl import ThreadpoolController

_get_controller = cache(ThreadpoolController)


def limit_blas_threads() -> AbstractContextManager:
    """Use one BLAS thread, so that rounding, and hence the draws, do not depend on `cores`."""
    return _get_controller().limit(limits=1)
