"""The fast path for CSV: one compiled pass from bytes to timestamps, keys and floats.

It parses ISO 8601 and integer timestamps, and numbers without a positive exponent. It returns other
times as text, if they start with a digit. On any other input it rejects the entire chunk, and the
caller falls back to the general parser. It therefore infers no format and reports no error.
"""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np
import pyarrow as pa

from streamts.connectors.files.table_reader import KEY_TYPE, ParseSpec
from streamts.connectors.text_parsers import (
    NINE,
    REJECTED,
    ZERO,
    get_byte,
    parse_float,
    parse_integer,
    parse_minute,
    parse_seconds,
)
from streamts.graph.arrow.schema import TIME_TYPE, wrap_array
from streamts.kernels.arrays import Bytes, IntMatrix, Ints, Offsets
from streamts.kernels.compiler.pointers import get_data_address, load_word
from streamts.kernels.jit import inline, jit_entry

EMPTY_BUCKET = -1
NEWLINE, RETURN, QUOTE = b'\n\r"'
NO_DECIMAL_SEPARATOR = 256  # equal to no byte
MAX_KEYS = 4096  # per chunk


class CellFormat(IntEnum):
    UNUSED, FLOAT, INTEGER, KEY, TEXT, NAIVE_TIME, ZONED_TIME = range(7)


CELL_FORMATS = {
    pa.float64(): CellFormat.FLOAT,
    pa.int64(): CellFormat.INTEGER,
    KEY_TYPE: CellFormat.KEY,
    pa.string(): CellFormat.TEXT,
    pa.timestamp("ns"): CellFormat.NAIVE_TIME,
    TIME_TYPE: CellFormat.ZONED_TIME,
}


def parse_chunk(
    chunk: bytes, names: Sequence[str], separator: str, spec: ParseSpec
) -> dict[str, pa.Array] | None:
    """Return the columns of `chunk` that `spec` selects, or None if the chunk is rejected."""
    types = {name: spec.types[name] for name in names if name in spec.types}
    if not (types and all(map(CELL_FORMATS.get, types.values())) and chunk.endswith(b"\n")):
        return None
    cells = np.empty((len(types), len(chunk) // (len(names) + 10)), np.int64)
    key_spans = np.full((MAX_KEYS, 2), -1, np.int64)
    row_count = _parse_rows(
        np.frombuffer(chunk, np.uint8),
        np.array([CELL_FORMATS.get(types.get(n), CellFormat.UNUSED) for n in names], np.int64),
        ord(separator),
        ord(spec.decimal) if spec.decimal not in (None, separator) else NO_DECIMAL_SEPARATOR,
        cells,
        key_spans,
        np.full(2 * MAX_KEYS, EMPTY_BUCKET, np.int32),
    )
    if row_count <= 0:
        return None
    used_spans = key_spans[key_spans[:, 1] >= 0].tolist()
    keys = pa.array([chunk[start:end].decode() for start, end in used_spans], pa.string())

    def build_array(cell_type: pa.DataType, column: Ints) -> pa.Array:
        if cell_type == KEY_TYPE:
            return pa.DictionaryArray.from_arrays(column, keys, safe=False)
        if cell_type == pa.string():  # as 32-bit offsets, `column` alternates cells and gaps
            buffers = map(pa.py_buffer, (column, chunk))
            spans = pa.StringArray.from_buffers(2 * row_count - 1, *buffers)
            return spans.take(np.arange(0, len(spans), 2))
        return wrap_array(cell_type, row_count, column)

    columns = zip(types, cells[:, :row_count], strict=True)
    return {name: build_array(types[name], column) for name, column in columns}


@jit_entry
def _parse_rows(
    text: Bytes,
    formats: Ints,
    separator: int,
    decimal: int,
    cells: IntMatrix,
    key_spans: IntMatrix,
    buckets: Offsets,
) -> int:
    """Fill `key_spans` and a row of `cells` per used column. Return the row count or `REJECTED`.

    `text` must end in a newline, which is the sentinel that terminates every loop.
    """
    cursor = row = key_count = minute = 0
    # The 16 bytes of the last "YYYY-MM-DD hh:mm". Most rows repeat them, so `minute` is cached.
    cached_date = cached_time = 0
    while cursor < text.size:
        if row == cells.shape[1]:
            return REJECTED
        output_index = 0
        for column in range(formats.size):
            cell_format = formats[np.uint64(column)]
            is_quoted = get_byte(text, cursor) == QUOTE
            cursor += is_quoted
            if cell_format == CellFormat.FLOAT:
                cursor, value = parse_float(text, cursor, decimal)
                cell = int(np.float64(value).view(np.int64))
            elif cell_format >= CellFormat.NAIVE_TIME:
                if cursor + 19 >= text.size:
                    return REJECTED
                date_word = load_word(get_data_address(text) + cursor, 0)
                time_word = load_word(get_data_address(text) + cursor, 1)
                if date_word != cached_date or time_word != cached_time or not row:
                    cached_date, cached_time = date_word, time_word
                    minute = parse_minute(text, cursor)
                has_offset = cell_format == CellFormat.ZONED_TIME
                cursor, nanoseconds = parse_seconds(text, cursor + 16, has_offset)
                cursor, cell = REJECTED if minute == REJECTED else cursor, minute + nanoseconds
            elif cell_format == CellFormat.INTEGER:
                cursor, cell = parse_integer(text, cursor)
            else:
                end, cell = _find_cell_end(text, cursor, QUOTE if is_quoted else separator), 0
                if cell_format == CellFormat.KEY:
                    if key_count == MAX_KEYS:
                        return REJECTED
                    cell = _intern_key(text, cursor, end, key_spans, buckets, key_count)
                    key_count = max(key_count, cell + 1)
                elif cell_format == CellFormat.TEXT:
                    if not ZERO <= get_byte(text, cursor) <= NINE:  # it may be a title
                        return REJECTED
                    cell = end << 32 | cursor
                cursor = end
            if cell_format != CellFormat.UNUSED:
                cells[np.uint64(output_index), np.uint64(row)] = cell
                output_index += 1
            if cursor == REJECTED or (is_quoted and get_byte(text, cursor) != QUOTE):
                return REJECTED
            cursor += is_quoted
            if get_byte(text, cursor) != (NEWLINE if column == formats.size - 1 else separator):
                return REJECTED
            cursor += 1
        row += 1
    return row


@inline
def _find_cell_end(text: Bytes, cursor: int, terminator: int) -> int:
    while get_byte(text, cursor) != terminator and RETURN < get_byte(text, cursor) != QUOTE:
        cursor += 1
    return cursor


@inline
def _intern_key(
    text: Bytes, start: int, end: int, key_spans: IntMatrix, buckets: Offsets, next_code: int
) -> int:
    """Return the dictionary code of `text[start:end]`, which is `next_code` for a new key.

    `buckets` is a hash table of codes with linear probing.
    """
    key_hash = 0
    for index in range(start, end):
        key_hash = (key_hash * 131 + get_byte(text, index)) & 0xFFFFFF
    while True:
        bucket = np.uint64(key_hash & (2 * MAX_KEYS - 1))
        code = np.int64(buckets[bucket])
        if code == EMPTY_BUCKET:
            buckets[bucket] = next_code
            key_spans[next_code, 0], key_spans[next_code, 1] = start, end
            return next_code
        key_start = key_spans[np.uint64(code), 0]
        is_equal, i = key_spans[np.uint64(code), 1] - key_start == end - start, 0
        while is_equal and i < end - start:
            is_equal, i = get_byte(text, start + i) == get_byte(text, key_start + i), i + 1
        if is_equal:
            return code  # type: ignore[return-value]
        key_hash += 1
