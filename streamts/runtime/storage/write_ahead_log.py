"""The write-ahead log: a run's entries in order of arrival, in numbered files, with checksums."""

import logging
import os
import struct
import threading
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec
import pyarrow as pa

from streamts.errors import SnapshotError
from streamts.runtime.routing.log_entries import LogEntry, MembershipChange, Ticks
from streamts.runtime.storage.atomic_files import (
    copy_permissions,
    list_numbered_files,
    sync_directory,
    write_all,
)

logger = logging.getLogger("streamts")

MAGIC = b"STREAMTS-LOG"
VERSION = 3  # each version adds types of entry
HEADERS = [MAGIC + struct.pack("<H", version) for version in range(1, VERSION + 1)]
HEADER = HEADERS[-1]
# The length of the body, its complement and the body's CRC-32. Without the complement, a corrupt
# length would look like a torn write.
FRAME = struct.Struct("<iiI")
ENTRY_COST = 64  # the overhead of an entry in time and memory, as a number of ticks
FILE_NAME = "_{:012d}.log"  # readers of Parquet directories ignore names that begin with "_"


def list_logs(directory: Path) -> dict[int, Path]:
    return list_numbered_files(directory, FILE_NAME)


class LogWriter:
    """A thread may sync it while it is appended to."""

    def __init__(self, directory: Path, number: int, mode_source: Path | None = None) -> None:
        """The new file gets the permissions of `mode_source`, if that exists."""
        self.number, self.size = number, 0
        self._file = open(directory / FILE_NAME.format(number), "xb", buffering=0)  # noqa: SIM115
        self._schemas: dict[int, pa.Schema] = {}
        self._close_lock = threading.Lock()
        try:
            if mode_source:
                copy_permissions(mode_source, Path(self._file.name))
            self._write(HEADER)
            sync_directory(directory)
        except OSError:
            self.close()
            raise

    @property
    def is_empty(self) -> bool:
        return self.size == len(HEADER)

    @property
    def is_closed(self) -> bool:
        return self._file.closed

    def append(self, entry: LogEntry) -> None:
        """Once this returns, the entry survives a crash of the process."""
        if isinstance(entry, Ticks):
            schema = entry.batch.schema
            is_known = entry.source in self._schemas and self._schemas[entry.source] == schema
            self._schemas[entry.source] = schema
            chunks = [None if is_known else schema.serialize(), entry.batch.serialize()]
            entry = Ticks(entry.source, [p and memoryview(p) for p in chunks], entry.position)
        body = msgspec.msgpack.encode(entry)
        self._write(FRAME.pack(len(body), ~len(body), zlib.crc32(body)) + body)

    def sync(self) -> None:
        """Once this returns, the entries survive a power failure, unless it was closed earlier."""
        with self._close_lock:
            if not self.is_closed:
                os.fsync(self._file.fileno())

    def close(self) -> None:
        with self._close_lock:
            self._file.close()

    def _write(self, data: bytes) -> None:
        write_all(self._file, data)
        self.size += len(data)


def read_log(path: Path, offset: int = 0, end: int | None = None) -> Iterator[LogEntry]:
    """Yield the entries in a byte range, in the order of processing. Skip a torn last frame."""
    ticks = None  # buffered, because a membership change may belong in the middle of them
    for entry in _read_entries(path, offset, end):
        if (
            ticks
            and isinstance(entry, MembershipChange)
            and 0 < entry.remaining_ticks <= len(ticks.batch)
        ):
            processed_count, entry.remaining_ticks = len(ticks.batch) - entry.remaining_ticks, 0
            if processed_count:
                yield Ticks(ticks.source, ticks.batch[:processed_count])
            ticks.batch = ticks.batch[processed_count:]
        elif ticks:
            yield ticks
            ticks = None
        if isinstance(entry, Ticks):
            ticks = entry
        else:
            yield entry
    if ticks:
        yield ticks


def group_entries(entries: Iterable[LogEntry], ticks: int) -> Iterator[list[LogEntry]]:
    """Yield lists of entries that hold about `ticks` ticks each."""
    group, size = [], 0
    for entry in entries:
        group.append(entry)
        size += ENTRY_COST + (len(entry.batch) if isinstance(entry, Ticks) else 0)
        if size >= ticks:
            yield group
            group, size = [], 0
    yield group


def _read_entries(path: Path, offset: int, end: int | None) -> Iterator[LogEntry]:
    decoder, schemas = msgspec.msgpack.Decoder(LogEntry), {}
    for start, body in _read_frames(path, end or path.stat().st_size):
        try:
            entry = decoder.decode(body)
            if isinstance(entry, Ticks):
                schema, batch = entry.batch
                if schema is not None:
                    schemas[entry.source] = pa.ipc.read_schema(pa.py_buffer(schema))
                entry.batch = pa.ipc.read_record_batch(pa.py_buffer(batch), schemas[entry.source])
                entry.batch.validate(full=True)
        except (ValueError, TypeError, LookupError, OSError, pa.ArrowException) as error:
            raise SnapshotError(f"the log {path} is malformed at byte {start}: {error}") from error
        if start >= offset:
            yield entry


def _read_frames(path: Path, end: int) -> Iterator[tuple[int, bytes]]:
    with open(path, "rb") as file:
        start = len(HEADER)
        header = file.read(start)
        if not any(known.startswith(header) for known in HEADERS):
            raise SnapshotError(f"{path} is not a streamts log of version 1 to {VERSION}")
        while start + FRAME.size <= end:
            size, complement, checksum = FRAME.unpack(file.read(FRAME.size))
            is_framed = size == ~complement and size > 0
            if is_framed and start + FRAME.size + size > end:
                break
            body = file.read(size if is_framed else 0)
            if not is_framed or zlib.crc32(body) != checksum:
                if any(file.read()):  # a power failure may leave zeros, but nothing else
                    raise SnapshotError(f"the log {path} is corrupt at byte {start}")
                break
            yield start, body
            start += FRAME.size + size
    if start < end:
        logger.warning(
            "the last %d bytes of %s are incomplete, and were ignored", end - start, path
        )
