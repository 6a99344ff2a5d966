"""Converts columns of floats to an Arrow batch, with null for NaN, in one compiled call."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from streamts.graph.arrow.c_data import (
    ARRAY_TYPE,
    ARRAY_WORDS,
    DATA,
    TEXT,
    VALIDITY,
    ArrowArray,
    allocate_memory,
    get_release_callback,
)
from streamts.graph.arrow.key_table import HashTable, KeyTable
from streamts.kernels.arrays import Bytes, IntMatrix, Ints, Vector
from streamts.kernels.compiler.missing_rows import count_set_bits
from streamts.kernels.compiler.pointers import get_data_address, load_word, view_record, view_words
from streamts.kernels.compiler.simd import LANES, load_masked, to_bitmask
from streamts.kernels.history import copy_values
from streamts.kernels.jit import inline, inline_view, jit_entry, kernel
from streamts.kernels.record import WORD_BYTES, Record
from streamts.operators.fields import Field

COLUMN_KINDS = ("time", "number", "numbers", "count", "flag", "event", "key")
TIME, NUMBER, NUMBERS, COUNT, FLAG, EVENT, KEY = range(len(COLUMN_KINDS))
# Of an array: its struct, its parent's pointer to it, and for three buffers a pointer and padding.
OVERHEAD_WORDS = ARRAY_WORDS + 1 + 3 * 2
MAX_UNALIGNED_BITS = 56  # that one load reads from any bit of a byte
MIN_POOLED_BYTES = 1 << 17  # from this size, malloc maps new pages, and Arrow's pool reuses its own


class BatchExport(Record):
    """A batch's structs and buffers are in one allocation, which Arrow releases."""

    columns: IntMatrix  # the kind and the width of each
    has_values: Ints  # for each column, whether any row so far has not been null
    row_words: int
    overhead_words: int
    release_callback: int
    free_address: int  # in the allocation that is being written
    batch: ArrowArray
    pooled_bytes: ArrowArray  # the allocation of a large batch; its `release` is 0 if there is none


class BatchWriter:
    def __init__(self, schema: pa.Schema, fields: Sequence[Field], is_keyed: bool = False) -> None:
        """The schema's columns are the time, the key if it `is_keyed`, and then `fields`."""
        kinds = [EVENT if field.is_event else COLUMN_KINDS.index(field.kind) for field in fields]
        outputs = zip(kinds, (field.width for field in fields), strict=True)
        columns = np.array([(TIME, 1), *[(KEY, 1)] * is_keyed, *outputs])
        self._export = export = BatchExport(
            columns=columns,
            has_values=len(columns),
            row_words=columns[:, 1].sum(),
            overhead_words=(1 + len(columns) + kinds.count(NUMBERS)) * OVERHEAD_WORDS,
            release_callback=get_release_callback(),
            batch=ArrowArray(),
            pooled_bytes=ArrowArray(),
        )
        self._schema, self._addresses = schema, (export.address, export.batch.address)
        self._export_batch: Any = export_batch.entry
        self.has_values = export.has_values[1 + is_keyed :]
        """A view that tells, for each of `fields`, whether any row so far has not been null."""

    def write_batch(
        self, columns: Vector, capacity: int, rows: int, labels: KeyTable | None = None
    ) -> pa.RecordBatch:
        """Convert the first `rows` rows. `columns` has `capacity` rows of each column in turn.

        The key column holds indices into `labels`.
        """
        export, batch = self._addresses
        table = 0 if labels is None else labels.table.address
        if byte_count := self._export_batch(export, table, columns, capacity, rows):
            buffers = [None, pa.allocate_buffer(byte_count)]
            array = pa.Array.from_buffers(pa.uint8(), byte_count, buffers)
            array._export_to_c(self._export.pooled_bytes.address)
            if self._export_batch(export, table, columns, capacity, rows):
                raise MemoryError(f"can't allocate a record batch of {rows:,} rows")
        return pa.RecordBatch._import_from_c(batch, self._schema)


@jit_entry
def export_batch(
    export: BatchExport, labels: HashTable, source: Vector, capacity: int, rows: int
) -> int:
    """Set `export.batch` and return 0, or return the size that `export.pooled_bytes` must have.

    Only a key column needs `labels`.
    """
    columns, batch, value_count = export.columns, export.batch, rows * export.row_words
    byte_count = (export.overhead_words + value_count + value_count // 32) * WORD_BYTES
    if get_data_address(labels):
        offsets = labels.offsets
        for index in source[capacity : capacity + rows].view(np.int64):
            byte_count += offsets[index + 1] - offsets[index]
    memory = _allocate_batch(export, byte_count)
    if not memory:
        return byte_count
    _initialize_array(export, batch, rows, 1, len(columns))
    batch.private_data, children, start = memory, view_words(batch.children, len(columns)), 0
    for i in range(len(columns)):
        kind, width = columns[i, 0], columns[i, 1]
        values = source[start : start + rows * width]
        if kind == KEY:
            column = _add_labels(export, values.view(np.int64), labels)
        else:
            column = _add_values(export, values, kind)
        if kind == NUMBERS:
            column = _add_lists(export, rows, width, column)
        export.has_values[i] |= column.null_count < rows
        children[i], start = get_data_address(column), start + capacity * width
    return 0


@inline
def _allocate_batch(export: BatchExport, byte_count: int) -> int:
    """Set `export.free_address`, and return the batch's `private_data`, or 0 on failure."""
    pooled = export.pooled_bytes
    is_pooled = pooled.release != 0 and pooled.length >= byte_count
    if byte_count >= MIN_POOLED_BYTES and not is_pooled:
        return 0
    memory = allocate_memory(ARRAY_WORDS * WORD_BYTES + (0 if is_pooled else byte_count))
    if memory:
        for i in range(ARRAY_WORDS):  # move the array, as the C data interface allows
            view_words(memory, ARRAY_WORDS)[i] = load_word(get_data_address(pooled), i)
        pooled.release = 0
        inline_address = memory + ARRAY_WORDS * WORD_BYTES
        export.free_address = load_word(pooled.buffers, DATA) if is_pooled else inline_address
    return int(memory)


@kernel
def _add_values(export: BatchExport, values: Vector, kind: int) -> ArrowArray:
    array = _add_array(export, values.size, 2, 0)
    if kind not in (TIME, EVENT):
        validity = _add_buffer(export, array, VALIDITY, -(-values.size // LANES))
        for group in range(validity.size):
            lanes = load_masked(values, group * LANES, math.nan)
            validity[group] = to_bitmask(lanes == lanes)
        array.null_count = values.size - count_set_bits(validity)
    if kind in (FLAG, EVENT):
        flags = _add_buffer(export, array, DATA, -(-values.size // LANES))
        for group in range(flags.size):
            flags[group] = to_bitmask(load_masked(values, group * LANES, 0.0) == 1.0)
        return array
    target = _add_buffer(export, array, DATA, values.size * WORD_BYTES)
    if kind == COUNT:
        counts = target.view(np.int64)
        for i, value in enumerate(values):
            counts[i] = 0 if math.isnan(value) else int(value)
    else:
        copy_values(values, target.view(np.float64))
    return array


@kernel
def _add_labels(export: BatchExport, indices: Ints, labels: HashTable) -> ArrowArray:
    array = _add_array(export, indices.size, 3, 0)
    offsets = _add_buffer(export, array, DATA, 4 * (indices.size + 1)).view(np.int32)
    label_text, label_offsets, offsets[0] = labels.text, labels.offsets, 0
    for row, index in enumerate(indices):
        offsets[row + 1] = offsets[row] + label_offsets[index + 1] - label_offsets[index]
    text = _add_buffer(export, array, TEXT, offsets[-1])
    for row, index in enumerate(indices):
        start, label_start = offsets[row], label_offsets[index]
        for i in range(offsets[row + 1] - start):
            text[np.uint64(start + i)] = label_text[np.uint64(label_start + i)]
    return array


@kernel
def _add_lists(export: BatchExport, rows: int, width: int, elements: ArrowArray) -> ArrowArray:
    """A list is null if all its elements are."""
    array = _add_array(export, rows, 1, 1)
    view_words(array.children, 1)[0] = get_data_address(elements)
    validity = _add_buffer(export, array, VALIDITY, -(-rows // 8))
    element_validity = load_word(elements.buffers, VALIDITY)
    for group in range(validity.size):
        mask = 0
        for row in range(8 * group, min(8 * group + 8, rows)):
            mask |= _has_set_bit(element_validity, row * width, width) << (row & 7)
        validity[group] = mask
    array.null_count = rows - count_set_bits(validity)
    return array


@inline
def _has_set_bit(address: int, start: int, count: int) -> bool:
    """Test `count` bits from `start` of the bitmap at `address`, which a word must follow."""
    while True:
        length = min(count, MAX_UNALIGNED_BITS)
        bits = load_word(address + (start >> 3), 0) >> (start & 7) & (1 << length) - 1
        start, count = start + length, count - length
        if not count or bits:
            return bits != 0


@inline
def _add_array(export: BatchExport, length: int, buffer_count: int, child_count: int) -> ArrowArray:
    array = view_record(ARRAY_TYPE, _reserve_words(export, ARRAY_WORDS))
    _initialize_array(export, array, length, buffer_count, child_count)
    return array


@inline
def _initialize_array(
    export: BatchExport, array: ArrowArray, length: int, buffer_count: int, child_count: int
) -> None:
    """It has no nulls, and the caller sets its other buffers and its children."""
    array.null_count = array.offset = array.dictionary = array.private_data = 0
    array.length, array.release = length, export.release_callback
    array.buffer_count, array.buffers = buffer_count, _reserve_words(export, buffer_count)
    array.child_count, array.children = child_count, _reserve_words(export, child_count)
    view_words(array.buffers, buffer_count)[VALIDITY] = 0


@inline_view
def _add_buffer(export: BatchExport, array: ArrowArray, index: int, byte_count: int) -> Bytes:
    word_count = -(-byte_count // WORD_BYTES)
    address = view_words(array.buffers, index + 1)[index] = _reserve_words(export, word_count)
    return view_words(address, word_count).view(np.uint8)[:byte_count]


@inline
def _reserve_words(export: BatchExport, count: int) -> int:
    export.free_address += count * WORD_BYTES
    return export.free_address - count * WORD_BYTES
