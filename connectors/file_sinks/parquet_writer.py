"""Atomic writing of Parquet files, and conversion of Arrow IPC streams to Parquet."""

import contextlib
import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from streamts.runtime.storage.atomic_files import open_atomic

ROW_GROUP_BYTES = 32 << 20
ARRAY_OVERHEAD_BYTES = 256  # the approximate size of an Arrow array, excluding its values


@contextlib.contextmanager
def open_parquet_writer(path: Path, schema: pa.Schema) -> Iterator[pq.ParquetWriter]:
    """Yield a writer for a Parquet file that appears at `path` only when it is complete."""
    # Dictionary encoding of numeric columns is slow, and does not reduce their size.
    text_columns = [field.name for field in schema if field.type == pa.string()]
    with (
        open_atomic(path) as file,
        pq.ParquetWriter(file, schema, compression="zstd", use_dictionary=text_columns) as writer,
    ):
        yield writer


def convert_to_parquet(stream_path: Path, parquet_path: Path) -> None:
    """Write the rows of the Arrow stream at `stream_path` to `parquet_path`, unless it is empty."""
    row_groups = _read_row_groups(stream_path)
    if (first_group := next(row_groups, None)) is None:
        return
    with open_parquet_writer(parquet_path, first_group.schema) as writer:
        for row_group in itertools.chain([first_group], row_groups):
            writer.write_table(row_group)


def _read_row_groups(stream_path: Path) -> Iterator[pa.Table]:
    batches, byte_count = [], 0
    for batch in _read_complete_batches(stream_path):
        batches.append(batch)
        byte_count += batch.nbytes + ARRAY_OVERHEAD_BYTES * batch.num_columns
        if byte_count >= ROW_GROUP_BYTES:
            yield _build_row_group(batches)
            batches, byte_count = [], 0
    if batches:
        yield _build_row_group(batches)


def _build_row_group(batches: list[pa.RecordBatch]) -> pa.Table:
    """Concatenate `batches`, and convert fixed-size lists to variable-size lists.

    Older readers, such as pyarrow 19, cannot read a null fixed-size list from Parquet.
    """
    table = pa.Table.from_batches(batches).combine_chunks()
    for index, field in enumerate(table.schema):
        if pa.types.is_fixed_size_list(field.type):
            lists = _convert_to_lists(table[index].combine_chunks())
            table = table.set_column(index, field.with_type(lists.type), lists)
    return table


def _convert_to_lists(vectors: pa.FixedSizeListArray) -> pa.ListArray:
    """Return `vectors` as variable-size lists, in which a null has length zero.

    A cast would keep the child values of each null, which pyarrow 23 cannot write.
    """
    is_null = vectors.is_null()
    sizes = np.where(is_null.to_numpy(zero_copy_only=False), 0, vectors.type.list_size)
    return pa.ListArray.from_arrays(np.append(0, sizes.cumsum()), vectors.flatten(), mask=is_null)


def _read_complete_batches(stream_path: Path) -> Iterator[pa.RecordBatch]:
    with pa.OSFile(str(stream_path)) as file:
        try:
            yield from filter(len, pa.ipc.open_stream(file))
        except pa.ArrowInvalid, OSError:
            if file.tell() < file.size():  # a crash can truncate only the last batch
                raise
