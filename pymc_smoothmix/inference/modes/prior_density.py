"""The model's own prior densities, evaluated at a batch of values of its free variables."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.pytensorf import compile as compile_function
from pytensor.compile.mode import Mode
from pytensor.graph.replace import vectorize_graph
from pytensor.graph.rewriting.db import RewriteDatabaseQuery
from pytensor.tensor import TensorVariable

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.families.float64 import use_float64

_CHUNK_SIZE = 2**22  # draws × elements², which bounds the Cholesky factors in memory


class PriorDensity:
    """log p(x | parents) of each of `variables`, without the Jacobians of any transforms.

    `inputs` maps a name to each free variable that is one of `variables` or a parent of one.
    """

    @use_float64()
    def __init__(
        self, variables: Sequence[TensorVariable], inputs: Mapping[str, TensorVariable]
    ) -> None:
        self._inputs = inputs
        batches = {rv: pt.tensor(shape=(None, *rv.type.shape)) for rv in inputs.values()}
        densities = [pm.logp(rv, rv, warn_rvs=False) for rv in variables]
        outputs = vectorize_graph(densities, {rv: x.astype(rv.dtype) for rv, x in batches.items()})
        # A few NumPy calls on whole batches would repay neither Numba nor the graph's rewrites.
        mode = Mode(linker="py", optimizer=RewriteDatabaseQuery(include=[]))
        self._function = compile_function(
            list(batches.values()), outputs, mode=mode, on_unused_input="ignore"
        )

    def evaluate(self, values: Mapping[str, Floats]) -> list[Floats]:
        """Return each variable's log densities (draw, element) at `values` (draw, …)."""
        arrays = [values[name] for name in self._inputs]
        draw_count = len(arrays[0])
        size = max(array.size * array.shape[-1] if array.ndim > 1 else 1 for array in arrays)
        chunks = np.array_split(range(draw_count), min(math.ceil(size / _CHUNK_SIZE), draw_count))
        results = (self._function(*(array[chunk] for array in arrays)) for chunk in chunks)
        return [np.concatenate(x).reshape(draw_count, -1) for x in zip(*results, strict=True)]
