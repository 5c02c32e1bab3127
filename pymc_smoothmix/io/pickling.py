"""Make objects that hold a `pm.Model` picklable: only cloudpickle can serialize one."""

from typing import Any, Self

import cloudpickle


class CloudpickleMixin:
    """Pickles all instance attributes in one cloudpickle call, preserving shared references."""

    def __getstate__(self) -> bytes:
        return cloudpickle.dumps(vars(self))

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(cloudpickle.loads(state))

    def __copy__(self) -> Self:
        # By default `copy.copy` goes through `__getstate__`, and would duplicate all the draws.
        duplicate: Any = object.__new__(type(self))
        vars(duplicate).update(vars(self))
        return duplicate
