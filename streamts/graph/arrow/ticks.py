"""Ticks: Arrow tables of `time`, `key` and `value`."""

import array
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
lazy import pyarrow.compute as pc

from streamts.graph.arrow.schema import FLOAT_TYPE, TEXT_TYPE, TIME_TYPE, wrap_array
from streamts.kernels.arrays import Ints

TICK_SCHEMA = pa.schema([("time", TIME_TYPE), ("key", TEXT_TYPE), ("value", FLOAT_TYPE)])


STANDARD_FIELDS = "size", "side", "bid", "ask", "bid_size", "ask_size", "delay"
RECEIVED = "received"  # the column of receipt times, from which the field "delay" is derived
SIDES = {"buy": 1.0, "sell": -1.0}


@functools.cache
def build_tick_schema(fields: tuple[str, ...]) -> pa.Schema:
    return pa.schema([*TICK_SCHEMA, *((name, FLOAT_TYPE) for name in fields)])


def get_batches(table: Any) -> list[pa.RecordBatch]:
    return table.to_batches() if isinstance(table, pa.Table) else [table]


def split_batches(table: Any, size: int = 1 << 16) -> Iterator[pa.RecordBatch]:
    """Yield batches of 1 to `size` rows."""
    for batch in get_batches(table):
        for start in range(0, len(batch), size):
            yield batch.slice(start, size) if len(batch) > size else batch


def rechunk_batches(table: Any, get_size: Callable[[], int]) -> Iterator[pa.RecordBatch]:
    """Yield batches of `get_size()` rows, and then the rest. The size may change in between."""
    offset = 0
    while offset < len(table):
        size = get_size()
        batches = get_batches(
            table if size >= len(table) and not offset else table.slice(offset, size)
        )
        yield batches[0] if len(batches) == 1 else pa.concat_batches(batches)
        offset += size


def sort_by_time(tables: Sequence[Any]) -> pa.Table:
    """Concatenate batches or tables of ticks with one schema, and sort them stably by time."""
    batches = [batch for item in tables for batch in get_batches(item)]
    table = pa.Table.from_batches(batches, tables[0].schema if tables else TICK_SCHEMA)
    chunks = [view_integers(chunk) for chunk in table["time"].chunks if len(chunk)]
    are_chunks_ordered = all(a[-1] <= b[0] for a, b in itertools.pairwise(chunks))
    if are_chunks_ordered and not any(np.any(times[1:] < times[:-1]) for times in chunks):
        return table
    order = np.argsort(np.concatenate(chunks), kind="stable")
    return table.take(wrap_array(pa.int64(), order.size, order))


def require_times_and_keys(times: Any, keys: Any) -> None:
    for name, column in ("time", times), ("key", keys):
        if column.null_count:
            row = pc.indices_nonzero(column.is_null())[0]
            raise ValueError(f"the tick in row {row} has no {name}")


def build_tick_batch(times: Any, keys: Sequence[str], values: Any) -> pa.RecordBatch:
    """`times` and `values` are contiguous buffers of int64 and float64, which are not copied."""
    columns = [
        wrap_array(TIME_TYPE, len(keys), times),
        build_string_array(keys),
        wrap_array(FLOAT_TYPE, len(keys), values),
    ]
    return pa.RecordBatch.from_arrays(columns, schema=TICK_SCHEMA)


def build_string_array(texts: Sequence[str]) -> pa.Array:
    encoded = list(map(str.encode, texts))
    offsets = array.array("i", itertools.accumulate(map(len, encoded), initial=0))
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(TEXT_TYPE, len(texts), buffers)


def view_integers(column: pa.Array) -> Ints:
    """Return the bits of an array of 64-bit values as integers."""
    return np.frombuffer(column.buffers()[1] or b"", np.int64, len(column), column.offset * 8)
