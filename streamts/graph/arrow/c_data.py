"""The array struct of the Arrow C data interface, through which batches enter and leave a graph.

pyarrow takes over a microsecond to wrap each column, which is more than the work of a live row.
"""

import ctypes
import functools

from numba import types

from streamts.kernels.compiler.pointers import call_function_pointer, view_record
from streamts.kernels.jit import c_entry
from streamts.kernels.record import Record

VALIDITY, DATA, TEXT = range(3)  # an array's buffers. The data of strings is their offsets.

allocate_memory = types.ExternalFunction("PyMem_RawMalloc", types.int64(types.int64))
_free_memory = types.ExternalFunction("PyMem_RawFree", types.void(types.int64))


class ArrowArray(Record):
    """Its fields are those of the C struct, in the same order."""

    length: int
    null_count: int
    offset: int
    buffer_count: int
    child_count: int
    buffers: int
    children: int
    dictionary: int
    release: int
    private_data: int


ARRAY_TYPE, ARRAY_WORDS = ArrowArray.compiled_type, len(ArrowArray.record_fields)


@functools.cache
def get_release_callback() -> int:
    """Return the `release` of an array whose `private_data` is 0 or from `allocate_memory`.

    That memory starts with another `ArrowArray`, which is released with it if it has a `release`.
    """
    # A batch may be freed during shutdown, after this module.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(_release_array))
    return _release_array.address


@c_entry
def _release_array(address: int, _second: int, _third: int) -> int:
    """Arrow passes only `address`, and ignores the result."""
    array = view_record(ARRAY_TYPE, address)
    memory, array.release = array.private_data, 0
    owner = view_record(ARRAY_TYPE, memory)
    if memory and owner.release:
        call_function_pointer(owner.release, memory, 0, 0)
    _free_memory(memory)
    return 0
