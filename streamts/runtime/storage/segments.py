"""A recording's segment: a closed log as Parquet.

The entries other than ticks are in its metadata, so a Parquet reader sees only ticks.
"""

import contextlib
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
lazy import pyarrow.parquet as pq

from streamts.errors import SnapshotError
from streamts.graph.arrow.schema import TIME_TYPE, wrap_array
from streamts.graph.arrow.ticks import split_batches
from streamts.runtime.routing.log_entries import LogEntry, Ticks
from streamts.runtime.storage.atomic_files import list_numbered_files, open_atomic
from streamts.runtime.storage.preamble import PREAMBLE_TYPES, build_preamble
from streamts.runtime.storage.write_ahead_log import group_entries, read_log

VERSIONS = b"1", b"2", b"3"  # each adds types of entry
VERSION_KEY, ENTRIES_KEY = b"streamts.recording", b"streamts.inputs"
PREAMBLE_KEY = b"streamts.preamble"  # older segments lack it
GROUP_TICKS = 1 << 16
FILE_NAME = "ticks-{:012d}.parquet"
STORED_SCHEMA = pa.schema(
    {"time": pa.int64(), "key": pa.string(), "value": pa.float64(), "source": pa.int32()}
)


def list_segments(directory: Path) -> dict[int, Path]:
    return list_numbered_files(directory, FILE_NAME)


def write_segment(log: Path, number: int) -> None:
    """Write a closed log as a segment, one row group at a time."""

    schemas: list[pa.Schema] = []
    control_entries, count = [], 0
    for entry in read_log(log):
        if isinstance(entry, Ticks):
            if entry.batch.schema not in schemas:
                schemas.append(entry.batch.schema)
            count += len(entry.batch)
        else:
            control_entries.append((count, entry))
    if not (schemas or control_entries):
        return
    schema = _merge_schemas(schemas)
    if not schemas and (segments := list_segments(log.parent)):
        # Readers of the whole directory expect the same columns in each segment.
        with contextlib.suppress(OSError, pa.ArrowException):  # it may be moved or corrupt
            schema = pq.read_schema(segments[max(segments)])
    metadata = {VERSION_KEY: VERSIONS[-1], ENTRIES_KEY: msgspec.json.encode(control_entries)}
    with contextlib.suppress(SnapshotError):  # the previous segment may be moved or corrupt
        metadata[PREAMBLE_KEY] = msgspec.json.encode(read_next_preamble(log.parent, number))
    schema = schema.with_metadata(metadata)
    with (
        open_atomic(log.with_name(FILE_NAME.format(number))) as file,
        pq.ParquetWriter(file, schema, compression="zstd", write_page_checksum=True) as writer,
    ):
        for group in group_entries(read_log(log), GROUP_TICKS):
            if ticks := [entry for entry in group if isinstance(entry, Ticks)]:
                writer.write_table(_build_table(ticks, schema))


def _merge_schemas(schemas: Iterable[pa.Schema]) -> pa.Schema:
    """Return a segment's schema, without the extra columns whose type differs between sources."""
    types: dict[str, set[pa.DataType]] = {}
    for field in itertools.chain(*schemas):
        # Spark can read nanosecond times only as integers.
        is_time = pa.types.is_timestamp(field.type) and field.type.unit == "ns"
        types.setdefault(field.name, set()).add(pa.int64() if is_time else field.type)
    consistent_types = {
        name: column_types.pop() for name, column_types in types.items() if len(column_types) == 1
    }
    return pa.schema(
        [
            *STORED_SCHEMA,
            *(item for item in consistent_types.items() if item[0] not in STORED_SCHEMA.names),
        ]
    )


def _build_table(ticks: list[Ticks], schema: pa.Schema) -> pa.Table:
    chunks = []
    for _, same_schema in itertools.groupby(ticks, lambda entry: entry.batch.schema):
        run = list(same_schema)
        batch = pa.concat_batches([entry.batch for entry in run])
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        sources = np.repeat([entry.source for entry in run], [len(entry.batch) for entry in run])
        columns["source"] = wrap_array(pa.int64(), len(batch), sources)
        arrays = [
            columns[f.name].cast(f.type) if f.name in columns else pa.nulls(len(batch), f.type)
            for f in schema
        ]
        chunks.append(pa.RecordBatch.from_arrays(arrays, schema=schema))
    return pa.Table.from_batches(chunks)


def read_column_names(path: Path) -> set[str]:
    return {*pq.read_schema(path).names} - {"source"}


def read_tick_count(path: Path) -> int:
    with _open_segment(path) as file:
        return file.metadata.num_rows


def read_preamble(path: Path) -> list[LogEntry] | None:
    """Return the entries that replace the earlier segments, or None if it has none stored."""
    with _open_segment(path) as file:
        stored = file.metadata.metadata.get(PREAMBLE_KEY, b"null")
        return msgspec.json.decode(stored, type=list[LogEntry] | None)


def read_next_preamble(directory: Path, number: int) -> list[LogEntry]:
    """Return the preamble for the file `number`, from the segments before it."""
    entries: list[LogEntry] = []
    for path in reversed([p for n, p in list_segments(directory).items() if n < number]):
        with _open_segment(path) as file:
            entries[:0] = [entry for _, entry in _decode_control_entries(file)]
        if (preamble := read_preamble(path)) is not None:
            return build_preamble([*preamble, *entries])
        entries = [entry for entry in entries if isinstance(entry, PREAMBLE_TYPES)]
    return build_preamble(entries)


@contextlib.contextmanager
def _open_segment(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            if (file.metadata.metadata or {}).get(VERSION_KEY) not in VERSIONS:
                raise ValueError(f"this release reads versions 1 to {len(VERSIONS)} only")
            yield file
    except (ValueError, LookupError, OSError, pa.ArrowException) as error:
        raise SnapshotError(f"the recording's segment {path} can't be read: {error}") from error


def _decode_control_entries(file: pq.ParquetFile) -> list[tuple[int, LogEntry]]:
    return msgspec.json.decode(file.metadata.metadata[ENTRIES_KEY], type=list[tuple[int, LogEntry]])


def read_segment(path: Path) -> Iterator[LogEntry]:
    with _open_segment(path) as file:
        control_entries = _decode_control_entries(file)
        table = file.read(use_threads=False).combine_chunks()
    ticks = table.drop_columns("source").set_column(0, "time", table["time"].cast(TIME_TYPE))
    sources = table["source"].to_numpy()
    offset = 0
    for row, control_entry in [*control_entries, (len(table), None)]:
        changes = offset + 1 + np.flatnonzero(np.diff(sources[offset:row]))
        for start, end in itertools.pairwise([offset, *changes.tolist(), row]):
            for batch in split_batches(ticks.slice(start, end - start)):
                yield Ticks(int(sources[start]), batch)
        offset = row
        if control_entry is not None:
            yield control_entry
