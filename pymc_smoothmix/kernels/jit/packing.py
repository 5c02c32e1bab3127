"""Pack a tuple of arrays, scalars and generators into the struct that Numba uses for it.

Numba converts Python arguments on every call, which takes longer than a small move and needs the
GIL. A packed struct is converted once. It borrows the arrays' memory: its reference-count pointers
are null, so the caller must keep the Python objects alive.
"""

import ctypes
import struct
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np


class PackedStruct(NamedTuple):
    buffer: ctypes.Array
    type_key: Hashable  # equal for two values only if their Numba types are equal
    references: list[Any]  # the objects that were packed as their `address`


def pack_struct(value: tuple) -> PackedStruct:
    """Pack nested tuples. An object of any other type is packed as its integer `address`."""
    formats: list[str] = []
    words: list[Any] = []
    type_key: list[Hashable] = []
    references: list[Any] = []

    def append(item: Any) -> None:
        if isinstance(item, np.ndarray):
            # meminfo, parent, item count, item size, data, shape, strides
            fields = 0, 0, item.size, item.itemsize, item.ctypes.data, *item.shape, *item.strides
            flags = item.flags
            formats.append("q" * len(fields))
            words.extend(fields)
            layout = flags.c_contiguous, flags.f_contiguous, flags.writeable
            type_key.append((item.dtype, item.ndim, layout))
        elif isinstance(item, tuple):
            start = len(formats)
            type_key.append((type(item), len(item)))
            for member in item:
                append(member)
            if "".join(formats[start:]).strip("?"):  # a tuple of only booleans needs no alignment
                formats[start:] = "0q", *formats[start:], "0q"
        elif isinstance(item, bool | np.bool_):
            formats.append("?")
            words.append(item)
        elif isinstance(item, float):
            formats.append("d")
            words.append(item)
        elif isinstance(item, int | np.int64):
            formats.append("q")
            words.append(item)
        elif isinstance(item, np.random.Generator):
            formats.append("9Q")
            words.extend(_list_generator_fields(item))
        else:
            formats.append("q")
            words.append(item.address)
            references.append(item)

    append(value)
    layout = "".join(formats) + "0q"
    buffer = (ctypes.c_int64 * (struct.calcsize(layout) // 8))()
    struct.pack_into(layout, buffer, 0, *words)
    return PackedStruct(buffer, (layout, *type_key), references)


def _list_generator_fields(rng: np.random.Generator) -> list[int]:
    """Return the fields of Numba's data model of a Generator, which shares the bit stream."""
    interface = rng.bit_generator.ctypes
    functions = interface.next_uint64, interface.next_uint32, interface.next_double
    pointers = (ctypes.c_uint64.from_buffer(function).value for function in functions)
    state = interface.state_address
    return [0, state, state, *pointers, interface.bit_generator.value, 0, 0]
