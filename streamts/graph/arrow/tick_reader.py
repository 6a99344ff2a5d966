"""Reads a record batch of ticks in one compiled call, without a copy."""

import math
from typing import Any

import numpy as np
import pyarrow as pa

from streamts.graph.arrow.c_data import ARRAY_TYPE, DATA, TEXT, VALIDITY, ArrowArray
from streamts.graph.arrow.key_table import HashTable, KeyTable, find_key_indices
from streamts.graph.arrow.ticks import TICK_SCHEMA, require_times_and_keys
from streamts.graph.engine.tick_batch import TickBatch, view_key_indices
from streamts.kernels.arrays import IntMatrix, Ints, Vector
from streamts.kernels.compiler.pointers import (
    call_function_pointer,
    get_data_address,
    load_word,
    view_floats,
    view_record,
    view_words,
)
from streamts.kernels.jit import inline, jit_entry, jit_optsize
from streamts.kernels.record import WORD_BYTES

TIME, KEY, VALUE = range(len(TICK_SCHEMA))  # the columns before the fields
OFFSET_BYTES = 4
MIN_CAPACITY = 4096


def allocate_matrix(row_count: int, column_count: int) -> IntMatrix:
    """Return uninitialized memory from Arrow's pool, which causes fewer page faults than numpy."""
    buffer = pa.allocate_buffer(row_count * column_count * WORD_BYTES)
    return np.ndarray((row_count, column_count), np.int64, buffer)


class TickReader:
    def __init__(self, field_count: int) -> None:
        self.ticks = TickBatch(field_addresses=field_count)
        self._array = ArrowArray()
        self._addresses = self._array.address, self.ticks.address
        self._read_columns: Any = read_columns.entry
        self._scratch = np.empty((2 + field_count, 0), np.int64)
        """A row for the key indices, and one for each column of floats that may have nulls."""
        self._counts = range(0)  # the lengths of the batches for which `_scratch` is reused

    def read(self, batch: pa.RecordBatch, keys: KeyTable) -> None:
        """Point `ticks` to a non-empty batch from `TickConverter`, which the caller must keep.

        Fields that it lacks are missing.
        """
        if (count := len(batch)) not in self._counts:
            capacity, self._counts = max(count, MIN_CAPACITY), range(0)
            self._scratch = allocate_matrix(len(self._scratch), capacity)
            self._counts = range(0 if capacity == MIN_CAPACITY else count // 4, capacity + 1)
        array, ticks = self._addresses
        batch._export_to_c(array)
        if not self._read_columns(array, keys.table.address, self._scratch, ticks):
            require_times_and_keys(batch["time"], batch["key"])

    def get_key_indices(self) -> Ints:
        return self._scratch[0, : self.ticks.count]


@jit_entry
def read_columns(batch: ArrowArray, keys: HashTable, scratch: IntMatrix, ticks: TickBatch) -> bool:
    """Set `ticks`, and release `batch`. Return False if a time or a key is null."""
    times, key_column = _get_column(batch, TIME), _get_column(batch, KEY)
    ticks.count, ticks.key_indices_address = batch.length, get_data_address(scratch)
    ticks.times_address = _get_data_address(times, WORD_BYTES)
    ticks.values_address = _read_floats(batch, VALUE, get_data_address(scratch[1]))
    for i in range(ticks.field_addresses.size):
        target = get_data_address(scratch[2 + i])
        ticks.field_addresses[i] = _read_floats(batch, VALUE + 1 + i, target)
    # These views of words are too long, until they are sliced.
    offsets = view_words(_get_data_address(key_column, OFFSET_BYTES), batch.length + 1)
    offsets = offsets.view(np.int32)[: batch.length + 1]
    text = view_words(load_word(key_column.buffers, TEXT), offsets[-1]).view(np.uint8)
    find_key_indices(keys, text[: offsets[-1]], offsets, view_key_indices(ticks))
    is_valid = times.null_count | key_column.null_count == 0
    call_function_pointer(batch.release, get_data_address(batch), 0, 0)
    return is_valid


@inline
def _read_floats(batch: ArrowArray, index: int, scratch_address: int) -> int:
    """Return the address of a column's values, or of a copy with NaN for null."""
    copy = view_floats(scratch_address, batch.length)
    if index >= batch.child_count or _get_column(batch, index).null_count == batch.length:
        copy[:] = math.nan
    elif _get_column(batch, index).null_count:
        _copy_with_nan(_get_column(batch, index), copy)
    else:
        return _get_data_address(_get_column(batch, index), WORD_BYTES)
    return scratch_address


@jit_optsize
def _copy_with_nan(column: ArrowArray, target: Vector) -> None:
    values, offset = view_floats(_get_data_address(column, WORD_BYTES), target.size), column.offset
    bitmap = view_words(load_word(column.buffers, VALIDITY), offset + target.size).view(np.uint8)
    for i, value in enumerate(values):
        is_valid = bitmap[np.uint64((offset + i) >> 3)] >> ((offset + i) & 7) & 1
        target[i] = value if is_valid else math.nan


@inline
def _get_column(batch: ArrowArray, index: int) -> ArrowArray:
    return view_record(ARRAY_TYPE, load_word(batch.children, index))


@inline
def _get_data_address(column: ArrowArray, item_bytes: int) -> int:
    return load_word(column.buffers, DATA) + column.offset * item_bytes
