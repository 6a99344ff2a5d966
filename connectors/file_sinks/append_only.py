"""Sinks that append to one file. A restart truncates the file to its size at the checkpoint."""

import logging
import os
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import pyarrow as pa

from streamts.connectors.file_sinks.output_file import OutputFile
from streamts.connectors.file_sinks.text import (
    encode_csv_header,
    encode_csv_rows,
    encode_json_lines,
)
from streamts.runtime.protocols import Sink
from streamts.runtime.storage.atomic_files import sync_directory
from streamts.runtime.threads import run_in_thread

logger = logging.getLogger("streamts")

ARROW_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"


class AppendOnlySink(Sink, ABC):
    """Base class of the single-file sinks. A subclass defines the encoding.

    If another program moves, deletes or truncates the file, as log rotation does, the sink logs a
    warning and starts a new file. So it does if the columns have changed since the checkpoint.
    """

    _footer = b""
    _max_inline_bytes = 4 << 10  # writing a batch this small is faster than waking a thread

    def __init__(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        self.path, self.overwrite = Path(path), overwrite
        self.name = self.path.name
        self._file: OutputFile | None = None

    async def open(self, schema: pa.Schema, position: Any = None) -> None:
        """Lock and create the file, or truncate the existing one to `position`.

        Parameters
        ----------
        schema : pyarrow.Schema
            The schema of the batches.
        position : dict, optional
            The result of `commit` that the last checkpoint stored.
        """
        try:
            await run_in_thread(self._open_file, schema, position)
        except BaseException:
            self._close_file()
            raise

    async def write(self, batch: pa.RecordBatch) -> None:
        """Append rows to the file.

        Parameters
        ----------
        batch : pyarrow.RecordBatch
            The rows.
        """
        if batch.get_total_buffer_size() <= self._max_inline_bytes:
            self._write_batch(batch)
        else:
            await run_in_thread(self._write_batch, batch)

    async def commit(self) -> Any:
        """Flush the file to disk.

        Returns
        -------
        dict
            The position that a checkpoint stores: "size" in bytes, the names of the "columns", and
            "tail", the CRC-32 of the last bytes.
        """
        return await run_in_thread(self._commit_file)

    async def close(self) -> None:
        """Write the footer of the format, if it has one, and close the file."""
        if self._file:
            await run_in_thread(self._finalize_file)

    def _encode_header(self, schema: pa.Schema) -> Any:
        return b""

    @abstractmethod
    def _encode_batch(self, batch: pa.RecordBatch) -> Any:
        """Return `batch` as a bytes-like object in the file's format."""

    def _get_file_prefix(self) -> bytes:
        """Return the bytes that every file with rows from this sink starts with."""
        return self._header

    def _open_file(self, schema: pa.Schema, position: Any) -> None:
        self._column_names, self._header = schema.names, bytes(self._encode_header(schema))
        if not position:
            self._start_file(self.overwrite)
            return
        self._file = file = OutputFile(self.path)
        size, prefix = position["size"], self._get_file_prefix()
        if size <= file.size and file.compute_tail_checksum(size) == position["tail"]:
            file.truncate(size)
            has_same_header = file.read(0, len(self._header)) == self._header
            if position["columns"] != self._column_names or not has_same_header:
                self._handle_new_columns(file)
        elif file.read(0, len(prefix)) in (b"", prefix):
            self._handle_change("moved, deleted or truncated after the checkpoint")
        elif file.size < size:
            raise ValueError(
                f"{self.path} is shorter than at the checkpoint ({file.size:,} bytes, expected at "
                f"least {size:,}): restore the file, or move it to start a new one"
            )
        else:
            raise ValueError(
                f"{self.path} does not match the checksum in the checkpoint: move the file, "
                "or use another path"
            )

    def _start_file(self, overwrite: bool) -> None:
        self._close_file()
        self._file = OutputFile.create(self.path, overwrite)
        self._file.append(self._header)
        sync_directory(self.path.parent)

    def _handle_new_columns(self, file: OutputFile) -> None:
        """End the open file, whose rows have other columns, and start a new one."""
        file.append(self._footer)
        self._handle_change("written with other columns")

    def _handle_change(self, change: str) -> None:
        """Replace the open file, which another program has changed as `change` describes."""
        assert self._file
        logger.warning("%s was %s; starting a new file", self.path, change)
        self._file.sync()
        self._start_file(overwrite=False)

    def _ensure_intact_file(self) -> OutputFile:
        """Return the file at `path`, after replacing it if another program has changed it."""
        if self._file is None:
            raise RuntimeError(f"{self.path} is not open")
        if change := self._file.detect_change():
            self._handle_change(change)
        return self._file

    def _write_batch(self, batch: pa.RecordBatch) -> None:
        data = self._encode_batch(batch)  # first, to keep the check close to the write
        self._ensure_intact_file().append(data)

    def _commit_file(self) -> dict[str, Any]:
        file = self._ensure_intact_file()
        file.sync()
        checksum = file.compute_tail_checksum(file.size)
        return {"size": file.size, "columns": self._column_names, "tail": checksum}

    def _finalize_file(self) -> None:
        try:
            file = self._ensure_intact_file()
            file.append(self._footer)
            file.sync()
        finally:
            self._close_file()

    def _close_file(self) -> None:
        if self._file:
            self._file.close()
            self._file = None


class ArrowSink(AppendOnlySink):
    """A sink that writes an Arrow IPC stream, which `pyarrow.ipc.open_stream` can read as it grows.

    Parameters
    ----------
    path : str or os.PathLike
        The output file. Missing parent directories are created.
    overwrite : bool, default False
        Replace an existing file that no checkpoint refers to, instead of renaming it to
        `name.1.ext`.

    Attributes
    ----------
    path : pathlib.Path
        The output file.
    name : str
        The file name, under which a checkpoint stores the sink's position.

    Examples
    --------
    >>> import tempfile
    >>> import streamts as st
    >>> graph = st.Graph(every="1s")
    >>> graph.output(x=graph.input("x"))
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     sink = ArrowSink(f"{directory}/rows.arrows")
    ...     _ = graph.run(st.read_ticks({"time": ["2024-01-31"], "x": [1.5]}), sinks=sink)
    ...     pa.ipc.open_stream(sink.path.read_bytes()).read_all()["x"].to_pylist()
    [1.5]
    """

    _footer = ARROW_END_OF_STREAM
    _max_inline_bytes = 256 << 10

    def _encode_header(self, schema: pa.Schema) -> Any:
        return schema.serialize()

    def _encode_batch(self, batch: pa.RecordBatch) -> Any:
        return batch.serialize()


class CSVSink(AppendOnlySink):
    """A sink that writes CSV with a header. A vector becomes the columns `name_0`, `name_1`, etc.

    Parameters
    ----------
    path : str or os.PathLike
        The output file. Missing parent directories are created.
    overwrite : bool, default False
        Replace an existing file that no checkpoint refers to, instead of renaming it to
        `name.1.ext`.

    Attributes
    ----------
    path : pathlib.Path
        The output file.
    name : str
        The file name, under which a checkpoint stores the sink's position.

    Examples
    --------
    >>> import tempfile
    >>> import streamts as st
    >>> graph = st.Graph(every="1s")
    >>> graph.output(x=graph.input("x"))
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     sink = CSVSink(f"{directory}/rows.csv")
    ...     _ = graph.run(st.read_ticks({"time": ["2024-01-31"], "x": [1.5]}), sinks=sink)
    ...     print(sink.path.read_text(), end="")
    "time","x"
    "2024-01-31T00:00:00.000000000Z",1.5
    """

    def _encode_header(self, schema: pa.Schema) -> Any:
        return encode_csv_header(schema)

    def _encode_batch(self, batch: pa.RecordBatch) -> Any:
        return encode_csv_rows(batch)


class JSONLinesSink(AppendOnlySink):
    """A sink that writes one JSON object per row, with the time in RFC 3339 format.

    Parameters
    ----------
    path : str or os.PathLike
        The output file. Missing parent directories are created.
    overwrite : bool, default False
        Replace an existing file that no checkpoint refers to, instead of renaming it to
        `name.1.ext`.

    Attributes
    ----------
    path : pathlib.Path
        The output file.
    name : str
        The file name, under which a checkpoint stores the sink's position.

    Examples
    --------
    >>> import tempfile
    >>> import streamts as st
    >>> graph = st.Graph(every="1s")
    >>> graph.output(x=graph.input("x"))
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     sink = JSONLinesSink(f"{directory}/rows.jsonl")
    ...     _ = graph.run(st.read_ticks({"time": ["2024-01-31"], "x": [1.5]}), sinks=sink)
    ...     print(sink.path.read_text(), end="")
    {"time":"2024-01-31T00:00:00.000000000Z","x":1.5}
    """

    def _encode_batch(self, batch: pa.RecordBatch) -> Any:
        return encode_json_lines(batch)

    def _get_file_prefix(self) -> bytes:
        return f'{{"{self._column_names[0]}":'.encode()
