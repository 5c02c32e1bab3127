"""Separately compiled functions that call each other through function pointers.

Every such function has the signature `(pointer, argument: int) -> float`, and reads its *context*,
a tuple of arrays, scalars and generators, as `pointer[0]`. It is compiled and cached once, however
many others call it, and runs without the GIL. A context may contain other bound functions, which
compiled code sees as integers and calls with `call_native`.
"""

import ctypes
import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import (
    intrinsic,
    lower_builtin,
    models,
    overload,
    register_model,
    type_callable,
    typeof_impl,
)

from pymc_smoothmix.kernels.jit.caching import cached_njit, is_missing_from_cache
from pymc_smoothmix.kernels.jit.decorators import JIT_OPTIONS, add_cache_key
from pymc_smoothmix.kernels.jit.packing import pack_struct
from pymc_smoothmix.kernels.jit.pipelines import SinglePassCompiler

type Pointer[T] = Sequence[T]
"""The first parameter of a native function. In plain Python, pass `[context]`."""


class _ContextPointer(types.Type):
    """Numba's `CPointer` would do, but it cannot load a tuple that holds a boolean."""

    def __init__(self, context_type: Any) -> None:
        self.context_type = context_type
        super().__init__(f"ContextPointer({context_type})")

    @property
    def key(self) -> Any:
        return self.context_type


register_model(_ContextPointer)(models.OpaqueModel)


@type_callable(operator.getitem)
def _type_dereference(context: Any) -> Any:
    return lambda pointer, index: getattr(pointer, "context_type", None)


@lower_builtin(operator.getitem, _ContextPointer, types.Integer)
def _dereference(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data_type = context.get_data_type(signature.return_type)
    pointer = builder.bitcast(arguments[0], data_type.as_pointer())
    return context.unpack_value(builder, signature.return_type, pointer)


def _get_signature(context_type: Any) -> Any:
    return types.float64(_ContextPointer(context_type), types.int64)


class NativeFunction:
    """The result of `@native`."""

    def __init__(self, function: Callable[[Any, int], float]) -> None:
        self.py_func = add_cache_key(function)
        self.__module__, self.__name__ = function.__module__, function.__name__
        self.__doc__ = function.__doc__
        options = JIT_OPTIONS | {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
        self._dispatcher = cached_njit(pipeline_class=SinglePassCompiler, **options)(function)
        self.addresses: dict[Hashable, int] = {}  # by `PackedStruct.type_key`

    def compile(self, context_type: Any) -> int:
        """Load or compile the function for a Numba type of context, and return its address."""
        signature = _get_signature(context_type)
        self._dispatcher.compile(signature)
        result = self._dispatcher.overloads[signature.args]
        with global_compiler_lock:
            return result.library.get_pointer_to_function(result.fndesc.llvm_func_name)

    def will_cache(self, context_type: Any) -> bool:
        """Return whether `compile` would add an entry to a disk cache."""
        return is_missing_from_cache(self.py_func, _get_signature(context_type))

    def bind(self, context: tuple, callees: Sequence[BoundFunction] = ()) -> BoundFunction:
        """Attach a context. `callees` lists bound functions whose addresses it holds in arrays."""
        return BoundFunction(self, context, callees)


native = NativeFunction


class BoundFunction:
    """A native function with its context: a closure that Python and compiled code can call."""

    def __init__(
        self, function: NativeFunction, context: Any, callees: Sequence[BoundFunction]
    ) -> None:
        self.function, self.context = function, context
        self._packed = pack_struct(context)
        self._callees = [*self._packed.references, *callees]
        # The addresses of the code, which `link` sets, and of the context.
        self._closure = (ctypes.c_int64 * 2)(0, ctypes.addressof(self._packed.buffer))
        self.address = ctypes.addressof(self._closure)

    def __call__(self, argument: int = 0) -> float:
        if not self._closure[0]:
            self.link()
        return _call_without_gil(self.address, argument)

    def link(self) -> None:
        """Load or compile this function and all that it calls."""
        if self._closure[0]:
            return
        for callee in self._callees:
            callee.link()
        addresses, type_key = self.function.addresses, self._packed.type_key
        if type_key not in addresses:
            addresses[type_key] = self.function.compile(numba.typeof(self.context))
        self._closure[0] = addresses[type_key]

    def list_unloaded(self) -> Iterator[tuple[NativeFunction, Any]]:
        """Yield each function that `link` would load or compile, with its context's Numba type."""
        for callee in dict.fromkeys(self._callees):
            yield from callee.list_unloaded()
        if self._packed.type_key not in self.function.addresses:
            yield self.function, numba.typeof(self.context)


@typeof_impl.register(BoundFunction)
def _get_numba_type(value: BoundFunction, context: Any) -> Any:
    return types.int64


@intrinsic
def _call_closure(_: Any, address: Any, argument: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = ir.IntType(64)
        closure = builder.inttoptr(arguments[0], word.as_pointer())
        code, data = (builder.load(builder.gep(closure, [word(index)])) for index in range(2))
        # Numba's own calling convention, under which an exception reaches the Python caller.
        parameters, convention = (types.voidptr, types.int64), context.call_conv
        function_type = convention.get_function_type(types.float64, parameters)
        function = builder.inttoptr(code, function_type.as_pointer())
        values = builder.inttoptr(data, context.get_value_type(types.voidptr)), arguments[1]
        status, result = convention.call_function(
            builder, function, types.float64, parameters, values
        )
        with builder.if_then(status.is_error, likely=False):
            convention.return_status_propagate(builder, status)
        return result

    return types.float64(types.int64, types.int64), generate


@cached_njit(nogil=True)
def _call_without_gil(address: int, argument: int) -> float:
    return _call_closure(address, argument)


def call_native(function: Any, argument: int) -> float:
    """Call a `BoundFunction`, or in compiled code its `address`."""
    return function(argument)


# Not inlined by Numba: its dead-code pass would then delete the caller's writes to any buffer that
# only the callee reads.
@overload(call_native, strict=False)
def _overload_call_native(function: Any, argument: Any) -> Any:
    return lambda function, argument: _call_closure(function, argument)


@intrinsic
def as_float_pointer(_: Any, address: Any) -> Any:
    """Cast an integer address to a pointer to float64."""
    pointer_type = types.CPointer(types.float64)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(pointer_type))

    return pointer_type(types.int64), generate


def list_element_addresses(view: np.ndarray) -> np.ndarray:
    """Return the memory address of each element of `view`, in C order."""
    addresses = np.array([view.ctypes.data], dtype=np.int64)
    for length, stride in zip(view.shape, view.strides, strict=True):
        addresses = (addresses[:, None] + stride * np.arange(length)).ravel()
    return addresses
