"""Format detection by magic number, and the reader for Parquet, Arrow and data frames."""

import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa
lazy import pyarrow.parquet as pq

from streamts.connectors.files import arrays
from streamts.connectors.files.errors import ReadError
from streamts.connectors.files.formats.byte_stream import InputFile
from streamts.connectors.files.formats.concatenation import ConcatenatedReader
from streamts.connectors.files.formats.containers import create_sheet_error, list_files
from streamts.connectors.files.formats.csv_reader import CSVReader
from streamts.connectors.files.formats.json_lines import JSONLinesReader
from streamts.connectors.files.formats.line_protocol import LineProtocolReader, is_line_protocol
from streamts.connectors.files.options import ReadOptions
from streamts.connectors.files.table_reader import (
    BLOCK_ROWS,
    SAMPLE_ROWS,
    RowBlock,
    SpecGetter,
    TableReader,
    create_row_locator,
    deduplicate_names,
)
from streamts.durations import PLAUSIBLE_TIMESTAMPS, SECOND

type BatchesWithProgress = Iterator[tuple[pa.RecordBatch, float]]

PARQUET_MAGIC, ARROW_FILE_MAGIC, ARROW_STREAM_MAGIC = b"PAR1", b"ARROW1", b"\xff\xff\xff\xff"
JSON_OBJECT_START = re.compile(r'(?m)^[\s\[]*\{\s*"')


def open_table(source: Any, options: ReadOptions) -> TableReader:
    """Return the reader for `source`, which is a path or a frame."""
    if not is_path(source):
        table = _convert_frame(source)
        return RecordBatchTableReader(
            lambda _: _add_progress(table.to_batches(BLOCK_ROWS), table.schema, len(table))
        )
    return open_files(list_files(source, options), options)


def open_files(files: list[InputFile], options: ReadOptions) -> TableReader:
    """Return the reader for `files` as one table. Reject unrelated sheets and zip members."""
    if len(files) == 1:
        return _open_file(options, files[0])
    reader = concatenate_files(files, options)
    can_select = all(file.sheet or file.member for file in files) and not options.value
    if can_select and (file := reader.find_unrelated_file()):
        raise create_sheet_error(f"{file.label} has other columns than {files[0].label}", files)
    return reader


def concatenate_files(files: list[InputFile], options: ReadOptions) -> ConcatenatedReader:
    return ConcatenatedReader(files, partial(_open_file, options))


def _open_file(options: ReadOptions, file: InputFile, names: Sequence[str] = ()) -> TableReader:
    with file.open() as (content, _):
        prefix = content.read(len(ARROW_FILE_MAGIC))
    if prefix.startswith((PARQUET_MAGIC, ARROW_FILE_MAGIC, ARROW_STREAM_MAGIC)):
        return RecordBatchTableReader(lambda names: _read_binary_file(file, prefix, names))
    if is_line_protocol(head := file.read_head()):
        return LineProtocolReader(file, options)
    if JSON_OBJECT_START.search(head.lstrip()[:1024]):
        return JSONLinesReader(file, options)
    reader = CSVReader(file, options, names)
    if file.lines and "".join(reader.names).isdecimal():  # the header is above the selected lines
        with suppress(ReadError):
            return CSVReader(file, options, CSVReader(replace(file, lines=None), options).names)
    return reader


def is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def get_source_label(source: Any) -> str:
    """Return the name of the path or frame `source` in error and log messages."""
    return os.fspath(source) if is_path(source) else "the frame"


class RecordBatchTableReader(TableReader):
    """Reads typed columns from `read_batches`, which takes column names, or None for all."""

    def __init__(self, read_batches: Callable[[list[str] | None], BatchesWithProgress]) -> None:
        self._read_batches = read_batches
        names = next(batch for batch, _ in read_batches(None)).schema.names
        self.names = deduplicate_names(names)
        self._is_renamed = self.names != names

    def read_blocks(self, names: Sequence[str], get_spec: SpecGetter = None) -> Iterator[RowBlock]:
        offset, step = 0, _compute_block_rows(names)
        batches = self._read_batches(None if self._is_renamed else list(names))
        for batch, progress in _coalesce_batches(batches):
            batch = batch.rename_columns(self.names) if self._is_renamed else batch
            for start in range(0, len(batch) or int(not offset), step):
                columns = {n: arrays.normalize_array(batch[n].slice(start, step)) for n in names}
                yield RowBlock(columns, create_row_locator("row", offset + start + 1), progress)
            offset += len(batch)


def _compute_block_rows(names: Sequence[str]) -> int:
    """Return the rows per block for the columns `names`. In a wide table each cell is a tick."""
    return max(BLOCK_ROWS // max(len(names) - 2, 1), 1)


def _coalesce_batches(batches: BatchesWithProgress) -> BatchesWithProgress:
    """Concatenate small `batches`, such as a streaming writer's, up to `SAMPLE_ROWS` rows."""
    pending, row_count = [], 0
    for batch, progress in batches:
        pending.append(batch)
        if (row_count := row_count + len(batch)) >= SAMPLE_ROWS:
            yield pa.concat_batches(pending) if len(pending) > 1 else batch, progress
            pending, row_count = [], 0
    if pending:
        yield pa.concat_batches(pending), 1.0


def _read_binary_file(
    file: InputFile, prefix: bytes, names: list[str] | None
) -> BatchesWithProgress:
    with file.open() as (content, get_progress), ExitStack() as stack:
        if not (content.seekable() or prefix.startswith(ARROW_STREAM_MAGIC)):
            shutil.copyfileobj(content, content := stack.enter_context(tempfile.TemporaryFile()))
        if prefix.startswith(PARQUET_MAGIC):
            reader = pq.ParquetFile(content, buffer_size=1 << 20, pre_buffer=False)
            size = _compute_block_rows(names) if names else SAMPLE_ROWS
            batches = reader.iter_batches(size, columns=names, use_threads=False)
            yield from _add_progress(batches, reader.schema_arrow, reader.metadata.num_rows)
            return
        if prefix.startswith(ARROW_STREAM_MAGIC):
            batches = reader = pa.ipc.open_stream(content)
        else:
            reader = pa.ipc.open_file(content)
            batches = map(reader.get_batch, range(reader.num_record_batches))
        yield from ((batch, get_progress()) for batch in batches)
        yield pa.RecordBatch.from_pylist([], reader.schema), 1.0


def _add_progress(batches: Any, schema: pa.Schema, row_count: int) -> BatchesWithProgress:
    """Yield `batches`, which have `row_count` rows in total, or else one empty batch."""
    offset = 0
    for batch in batches if row_count else [pa.RecordBatch.from_pylist([], schema)]:
        yield batch, (offset := offset + len(batch)) / max(row_count, 1)


def _convert_frame(frame: Any) -> pa.Table:
    frame = frame.to_frame() if hasattr(frame, "to_frame") else frame
    if hasattr(frame, "iloc"):
        return _convert_pandas_frame(frame)
    if hasattr(frame, "collect_schema") and hasattr(frame, "collect"):  # a polars LazyFrame
        frame = frame.collect()
    if not (isinstance(frame, dict) or hasattr(frame, "__arrow_c_stream__")):
        raise TypeError(
            "path must be a file path, a pandas or polars frame, an Arrow table or a dict of "
            f"columns, got {type(frame).__name__}"
        )
    return pa.table(frame)


def _convert_pandas_frame(frame: Any) -> pa.Table:
    levels = map(frame.index.get_level_values, range(frame.index.nlevels))
    columns = [(level.name or "index", level) for level in levels if not _is_row_numbers(level)]
    names, values = [], []
    for name, cells in [*columns, *frame.items()]:
        names.append(" ".join(map(str, name)) if isinstance(name, tuple) else str(name))
        is_period = hasattr(cells.array, "to_timestamp")
        values.append(arrays.build_array(cells.array.to_timestamp() if is_period else cells))
    return pa.Table.from_arrays(values, names)


def _is_row_numbers(level: Any) -> bool:
    """Return whether the index level `level` has unnamed integers too small for epoch times."""
    min_epoch = PLAUSIBLE_TIMESTAMPS.start / SECOND
    return level.name is None and level.dtype.kind in "iu" and not level.min() > min_epoch
