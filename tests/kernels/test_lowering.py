"""The compact lowering has the semantics of Python and numpy."""

import itertools

import numba
import numpy as np
import pytest

from streamts.kernels.arrays import Bytes, Cube, IntMatrix, Ints, Vector
from streamts.kernels.jit import inline, jit_entry, kernel


def access_elements(cube: Cube, matrix: IntMatrix, data: Bytes, out: Vector, i: int) -> None:
    out[0] = cube[i, -1, i - 1]
    out[1] = matrix[-1, i] + matrix[1][i]
    out[2] = data[np.uint64(2)]
    out[3] = cube[:, 1, :][i, 2]  # not contiguous
    out[-1] = data[i] * 0.5
    cube[1, i, 3] += matrix[i, 0]
    matrix[i, -2] = out[0]
    data[i] = i > 0


def test_element_access_matches_numpy():
    compiled = jit_entry(access_elements)
    for index in range(-2, 2):
        rng = np.random.default_rng(index + 2)
        cube, matrix = rng.normal(0, 9, (2, 3, 4)), rng.integers(-99, 99, (3, 5))
        expected = cube, matrix, rng.integers(128, 256, 4, np.uint8), np.zeros(5)
        actual = [array.copy() for array in expected]
        access_elements(*expected, index)
        compiled(*actual, index)
        for arrays in zip(actual, expected, strict=True):
            np.testing.assert_array_equal(*arrays)


def access_slices(matrix: IntMatrix, out: Ints, start: int, stop: int) -> None:
    part, rows = matrix[-1, start:stop], matrix[start:stop]
    out[0], out[1], out[2] = part.size, rows.size, out[:stop].view(np.int32).size
    if part.size:
        out[3] = part[0] + part[-1]
    if len(rows):
        out[4] = rows[-1][1]
    matrix[0, start:] = -1
    matrix[1:stop] = -2
    matrix[-1][:stop] = 3.0


def test_slices_match_numpy():
    compiled = jit_entry(access_slices)
    for bounds in itertools.product(range(-7, 8), repeat=2):
        expected = np.arange(20).reshape(4, 5), np.zeros(5, np.int64)
        actual = [array.copy() for array in expected]
        access_slices(*expected, *bounds)
        compiled(*actual, *bounds)
        for arrays in zip(actual, expected, strict=True):
            np.testing.assert_array_equal(*arrays)


def hash_ranges(start: int, stop: int, step: int) -> int:
    total = previous = i = 1
    for i in range(stop):
        total, previous = total + previous * i, total % 7
    for i in range(start, stop, 3):
        total = 2 * total + i
    for i in range(start, stop, -1):
        total = 2 * total + i
    for i in range(start, stop, -2):
        total = 2 * total + i
    for i in range(start, stop, step):
        total = 2 * total + i
    return total + i


def test_ranges_match_python():
    compiled = jit_entry(hash_ranges)
    for arguments in itertools.product(range(-4, 6), range(-4, 6), (-2, 1)):
        assert compiled(*arguments) == hash_ranges(*arguments)


@inline
def halve_even(value: int) -> int:
    if value % 2:
        raise ValueError("value is odd")
    return value // 2


@kernel
def divide_by_four(value: int) -> int:
    return halve_even(halve_even(value))


def test_exception_propagates_through_callers():
    @jit_entry
    def divide_by_eight(value: int) -> int:
        return halve_even(divide_by_four(value))

    assert divide_by_eight(24) == 3
    with pytest.raises(ValueError, match="value is odd"):
        divide_by_eight(6)


def test_numba_function_links_the_callees_of_a_kernel():
    assert numba.njit(lambda value: divide_by_four(value) + 1)(12) == 4


def test_constant_arguments_share_one_specialization():
    @inline
    def double(value: int) -> int:
        return 2 * value

    @jit_entry
    def add_doubles(value: int) -> int:
        return double(1) + double(2) + double(value)

    assert add_doubles(3) == 12
    assert len(double.overloads) == 1
