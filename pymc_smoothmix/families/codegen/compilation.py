"""Compile scalar PyTensor graphs to family kernels and scalar functions, with a disk cache."""

import hashlib
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numba
import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.graph.replace import vectorize_graph
from pytensor.tensor import TensorVariable
from pytensor.tensor.elemwise import Elemwise

from pymc_smoothmix.families.codegen.expressions import Graphs, can_generate_source
from pymc_smoothmix.families.codegen.generated_modules import import_source
from pymc_smoothmix.families.codegen.scalar_ops import GeneratedCall
from pymc_smoothmix.families.codegen.source_generation import (
    KernelGraph,
    generate_branching_source,
    generate_function_source,
    generate_kernel_source,
)
from pymc_smoothmix.kernels.jit.source_digest import compute_source_digest
from pymc_smoothmix.kernels.linalg.tiles import FAMILY_KERNEL_SIGNATURE, FIRST_INPUT, TILE_SIZE

# The kernel modules that all generated source uses. A digest also covers a module's own imports.
_IMPORTED_MODULES = "pymc_smoothmix.kernels.linalg.tiles", "pymc_smoothmix.kernels.special.normal"

_fallback_kernels: list[Any] = []  # references that keep the kernels' addresses valid


def compile_kernel(kernel: KernelGraph) -> int:
    """Compile `kernel` and return its address.

    PyTensor's slower Numba backend compiles a graph for which no source can be generated, such as
    one that is not elementwise.
    """
    if can_generate_source(kernel.graphs):
        return _import_generated_module(generate_kernel_source(kernel)).family_kernel.address
    outputs = kernel.outputs
    if case := kernel.special_case:
        pairs = zip(case.outputs, outputs, strict=True)
        outputs = [pt.switch(case.condition, special, default) for special, default in pairs]
    return _compile_with_pytensor(kernel.inputs, outputs)


def compile_branches(branches: Sequence[KernelGraph], selector: TensorVariable) -> int:
    """Compile the kernel of `generate_branching_source`, and return its address."""
    source = generate_branching_source(branches, selector)
    return _import_generated_module(source).family_kernel.address


def compile_scalar_function(inputs: Graphs, output: TensorVariable) -> Elemwise:
    """Return an Op that calls `output` as a function, so that kernels need not repeat its code."""
    module = _import_generated_module(generate_function_source(inputs, output))
    return Elemwise(GeneratedCall(module.__name__))


def _import_generated_module(source: str) -> ModuleType:
    """Import `source` under a name that is a digest of it and of the kernels that it calls."""
    key = "".join([*map(compute_source_digest, _IMPORTED_MODULES), source])
    return import_source(f"smoothmix_{hashlib.sha256(key.encode()).hexdigest()[:20]}", source)


def _compile_with_pytensor(inputs: Graphs, outputs: Graphs) -> int:
    fields = pt.dmatrix()
    vectors = vectorize_graph(list(outputs), {scalar: fields[k] for k, scalar in enumerate(inputs)})
    output_fields = pt.stack([pt.zeros_like(fields[0]) + vector for vector in vectors])
    # `jit_fn` is undocumented, but it is also how nutpie calls PyTensor from Numba.
    function = pytensor.function([fields], output_fields, mode="NUMBA").vm.jit_fn
    tile_shape = FIRST_INPUT + len(inputs), TILE_SIZE

    @numba.cfunc(FAMILY_KERNEL_SIGNATURE)
    def family_kernel(pointer: Any, row_count: int) -> None:
        tile = numba.carray(pointer, tile_shape)
        # An exception cannot propagate out of a cfunc, so it leaves NaN in the outputs instead.
        tile[:FIRST_INPUT] = np.nan
        (result,) = function(tile[FIRST_INPUT:, :row_count].copy())
        tile[: len(result), :row_count] = result

    _fallback_kernels.append(family_kernel)
    return family_kernel.address
