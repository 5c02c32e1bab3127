"""Compiled code reads a packed context as the tuple from which it was packed."""

from typing import NamedTuple

import numba
import numpy as np
import pytest

from pymc_smoothmix.kernels.jit.native import call_native, list_element_addresses, native
from pymc_smoothmix.kernels.jit.packing import pack_struct

MATRIX = np.arange(24.0).reshape(4, 6)
VIEWS = {
    "C order": MATRIX,
    "Fortran order": MATRIX.T,
    "strided": MATRIX[1::2, ::3],
    "reversed": MATRIX[::-1, ::-2],
    "broadcast": np.broadcast_to(MATRIX[1], (3, 6)),
    "boolean": (MATRIX % 5 == 0)[:, 1::2],
    "no rows": MATRIX[:0],
    "no columns": np.empty((3, 0)),
}


class Scalars(NamedTuple):
    """Booleans take one byte, so the fields after them need padding."""

    first_flag: bool
    second_flag: bool
    count: int
    nested: tuple[float, bool]
    last_flag: bool
    output: np.ndarray


@native
def copy_scalars(pointer, argument):
    first_flag, second_flag, count, nested, last_flag, output = pointer[0]
    output[0], output[1], output[2] = first_flag, second_flag, count
    output[3], output[4], output[5] = nested[0], nested[1], last_flag
    return argument


@native
def copy_matrix(pointer, argument):
    source, output = pointer[0]
    for row in range(source.shape[0]):
        for column in range(source.shape[1]):
            output[row, column] = source[row, column]
    return source.size


@native
def sum_flagged_values(pointer, argument):
    first_flag, flags, last_flag, value = pointer[0]
    return value * (first_flag + 2 * flags[0] + 4 * flags[1] + 8 * last_flag)


@native
def draw_variates(pointer, argument):
    rng, output = pointer[0]
    output[0], output[1] = rng.random(), rng.standard_normal()
    output[2] = rng.integers(0, 1000)
    return 0.0


@native
def call_and_negate(pointer, argument):
    return -call_native(pointer[0][0], argument)


@pytest.mark.parametrize("flags", [(True, False, True, False), (False, np.True_, False, True)])
def test_booleans_and_scalars_are_unpacked(flags):
    output = np.full(6, np.nan)
    context = Scalars(flags[0], flags[1], -(2**40), (0.25, flags[2]), flags[3], output)
    assert copy_scalars.bind(context)(7) == 7
    assert output.tolist() == [flags[0], flags[1], -(2**40), 0.25, flags[2], flags[3]]


@pytest.mark.parametrize("index", range(4))
def test_tuple_of_only_booleans_is_unpacked(index):
    first, second, third, last = np.arange(4) == index
    assert sum_flagged_values.bind((first, (second, third), last, 0.5))() == 0.5 * 2**index


@pytest.mark.parametrize("name", VIEWS)
def test_array_is_unpacked_with_its_shape_and_strides(name):
    source = VIEWS[name]
    output = np.full(source.shape, np.nan)
    assert copy_matrix.bind((source, output))() == source.size
    np.testing.assert_array_equal(output, source)


def test_arrays_share_memory_with_python():
    source, output = np.zeros((2, 2, 2))
    bound = copy_matrix.bind((source, output))
    source[1, 0] = 3
    bound()
    assert output.tolist() == [[0, 0], [3, 0]]


@pytest.mark.parametrize("bit_generator", [np.random.PCG64, np.random.Philox, np.random.MT19937])
def test_generator_shares_its_stream_with_python(bit_generator):
    rng, expected_rng = (np.random.Generator(bit_generator(1)) for _ in range(2))
    output = np.zeros(3)
    draw = draw_variates.bind((rng, output))
    for _ in range(3):
        draw()
        expected = [
            expected_rng.random(),
            expected_rng.standard_normal(),
            expected_rng.integers(1000),
        ]
        assert output.tolist() == expected
        assert rng.random() == expected_rng.random()


def test_bound_function_in_context_is_linked_and_called():
    callee = copy_matrix.bind((MATRIX, np.zeros_like(MATRIX)))
    assert call_and_negate.bind((callee,))() == -MATRIX.size


def test_type_keys_are_equal_only_for_equal_numba_types():
    read_only = MATRIX.copy()
    read_only.flags.writeable = False
    members = [*VIEWS.values(), read_only, MATRIX[0], MATRIX.astype(np.int64), 1, 1.0, True]
    contexts = [*((member,) for member in members), ((1,), 2), (1, (2,)), (1, 2)]
    type_by_key = {}
    for context in contexts:
        context_type = numba.typeof(context)
        assert type_by_key.setdefault(pack_struct(context).type_key, context_type) == context_type
    assert pack_struct((MATRIX, 1)).type_key == pack_struct((np.ones((2, 3)), 5)).type_key


@pytest.mark.parametrize("view", [MATRIX.T, MATRIX[::-1, ::2], MATRIX[2, 3, ...], MATRIX[:0]])
def test_element_addresses_are_in_c_order(view):
    flat_indices = (list_element_addresses(view) - MATRIX.ctypes.data) // MATRIX.itemsize
    np.testing.assert_array_equal(MATRIX.flat[flat_indices], view.ravel())
