"""A sink that writes rolling Parquet files.

A Parquet file is unreadable until it is closed, so the active part is a hidden Arrow IPC stream.
A finished part is published (converted to Parquet) once no restart can roll it back.
"""

import asyncio
import contextlib
import logging
import math
import os
import time
from pathlib import Path
from typing import Any

import pyarrow as pa

from streamts.connectors.file_sinks.append_only import ArrowSink
from streamts.connectors.file_sinks.output_file import OutputFile
from streamts.connectors.file_sinks.parquet_writer import convert_to_parquet
from streamts.durations import SECOND, Duration, parse_duration
from streamts.operators.arguments import validate_integer
from streamts.runtime.protocols import Sink
from streamts.runtime.storage.atomic_files import list_numbered_files, lock_directory
from streamts.runtime.threads import run_in_dedicated_thread, wait_uncancellable

logger = logging.getLogger("streamts")

PUBLISHED_NAME, UNPUBLISHED_NAME = "part-{:09d}.parquet", ".part-{:09d}.arrows"


class _PartSink(ArrowSink):
    """Writes the active part. Its rows exist nowhere else, so a change to it fails the run."""

    has_other_columns = False

    def _handle_new_columns(self, file: OutputFile) -> None:
        self.has_other_columns = True

    def _handle_change(self, change: str) -> None:
        raise _build_lost_part_error(self.path, change)


class ParquetSink(Sink):
    """A sink that writes a directory of numbered Parquet files, such as `part-000000001.parquet`.

    Parameters
    ----------
    path : str or os.PathLike
        The output directory. New parts are numbered after the existing ones.
    max_rows : int, default 1_000_000
        The number of rows at which a part is finished.
    max_age : str or datetime.timedelta, default "10min"
        The wall-clock age at which a part is finished.

    Attributes
    ----------
    path : pathlib.Path
        The output directory.
    name : str
        The directory name, under which a checkpoint stores the sink's position.

    Notes
    -----
    The active part is a hidden Arrow stream. With a checkpoint, a part becomes visible only once a
    checkpoint covers it. A visible part never changes, so a reader may move or delete it. Read
    `path/*.parquet` during a run. The run fails with `OSError` if the directory is removed. Vectors
    are plain lists, because pyarrow 19 cannot read a null fixed-size list from Parquet.

    Examples
    --------
    >>> import tempfile
    >>> import pyarrow.parquet as pq
    >>> import streamts as st
    >>> graph = st.Graph(every="1s")
    >>> graph.output(x=graph.input("x"))
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     ticks = st.read_ticks({"time": ["2024-01-31"], "x": [1.5]})
    ...     _ = graph.run(ticks, sinks=ParquetSink(directory))
    ...     pq.read_table(directory)["x"].to_pylist()
    [1.5]
    """

    writes_before_confirm = True

    def __init__(
        self, path: str | os.PathLike[str], max_rows: int = 1_000_000, max_age: Duration = "10min"
    ) -> None:
        self.path = Path(path)
        self.name = self.path.name
        self._max_rows = validate_integer("max_rows", max_rows, 1, 10**12)
        self._max_age = parse_duration("max_age", max_age) / SECOND

    async def open(self, schema: pa.Schema, position: Any = None) -> None:
        """Lock the directory, and recover the unpublished parts of a previous run.

        Parameters
        ----------
        schema : pyarrow.Schema
            The schema of the batches.
        position : dict, optional
            The result of `commit` that the last checkpoint stored. Later rows are discarded.
        """
        self._schema, self._is_checkpointed = schema, position is not None
        self._part: _PartSink | None = None
        self._finished_sizes: dict[int, int] = {}  # in bytes, by the number of an unpublished part
        self._part_number = self._row_count = 0
        self._is_committed = self._is_confirmed = True  # both refer to every row written so far
        self._publish_task: asyncio.Task[None] | None = None
        if position and position["number"] and not self.path.exists():
            logger.warning("%s was moved or deleted after the checkpoint; creating it", self.path)
        self._directory_lock = lock_directory(self.path, "the Parquet directory")
        try:
            self._directory_status = self.path.stat()
            await self._recover_parts(position)
        except BaseException:
            self._directory_lock.release()
            raise
        self._write_lock = asyncio.Lock()
        self._expiry_task = asyncio.create_task(self._expire_parts())

    async def write(self, batch: pa.RecordBatch) -> None:
        """Append rows to the active part, and start a new part at `max_rows` or `max_age`.

        Parameters
        ----------
        batch : pyarrow.RecordBatch
            The rows.
        """
        if self._expiry_task.done():
            self._expiry_task.result()
        async with self._write_lock:
            await self._write_batch(batch)

    async def commit(self) -> Any:
        """Flush the active part to disk.

        Returns
        -------
        dict
            The position that a checkpoint stores: the last part's "number", its count of "rows",
            and "part", the position within it, or None if it is finished.
        """
        self._is_checkpointed = self._is_committed = True
        await self._finish_part_if_due()
        self._last_committed_number = self._part_number - (self._part is not None)
        part_position = self._part and await self._part.commit()
        return {"number": self._part_number, "rows": self._row_count, "part": part_position}

    async def confirm(self) -> None:
        """Publish the parts that were finished at the last `commit`, but no later ones."""
        self._is_confirmed = self._is_committed
        await self._publish_parts(self._last_committed_number)

    async def close(self) -> None:
        """Finish the active part, publish it unless a restart could roll it back, and unlock."""
        async with contextlib.AsyncExitStack() as cleanup:
            cleanup.callback(self._directory_lock.release)
            cleanup.push_async_callback(self._wait_for_publish)
            cleanup.push_async_callback(self._finish_part)
            self._expiry_task.cancel()
            await wait_uncancellable([self._expiry_task])
            if not self._expiry_task.cancelled():
                self._expiry_task.result()
            self._check_directory()
            await self._finish_part()
            if self._is_confirmed or not self._is_checkpointed:
                await self._publish_parts()

    async def _write_batch(self, batch: pa.RecordBatch) -> None:
        self._is_committed = self._is_confirmed = False
        while batch:
            part = self._part or await self._start_part()
            capacity = max(self._max_rows - self._row_count, 0)
            await part.write(batch.slice(0, capacity))
            self._row_count += min(capacity, len(batch))
            batch = batch.slice(capacity)
            if await self._finish_part_if_due() and not self._is_checkpointed:
                await self._publish_parts()

    async def _expire_parts(self) -> None:
        """Enforce `max_age` while no rows arrive. With checkpoints, `commit` does so instead."""
        while True:
            await asyncio.sleep(max(self._max_age / 10, 0.01))
            if self._is_checkpointed:
                return
            async with self._write_lock:
                if await self._finish_part_if_due():
                    await self._publish_parts()

    async def _recover_parts(self, position: Any) -> None:
        unpublished = list_numbered_files(self.path, UNPUBLISHED_NAME)
        published = list_numbered_files(self.path, PUBLISHED_NAME)
        if position is None:  # without a checkpoint, keep every row that a crashed run wrote
            self._part_number = max([0, *unpublished, *published])
        else:
            number = position["number"]
            for uncommitted_number in [n for n in unpublished if n > number]:
                unpublished[uncommitted_number].unlink()
            self._part_number = max([number, *published])
            if position["part"] and number in unpublished and number not in published:
                part = await self._open_part(number, position["part"])
                self._row_count = position["rows"]
                if part.has_other_columns:
                    await self._finish_part()
        self._finished_sizes = {
            number: path.stat().st_size
            for number, path in list_numbered_files(self.path, UNPUBLISHED_NAME).items()
            if not (self._part and path == self._part.path)
        }
        await self._publish_parts()

    def _check_directory(self) -> None:
        """Raise unless `path` is still the directory that this sink locked."""
        if not (self.path.exists() and os.path.samestat(self.path.stat(), self._directory_status)):
            raise OSError(f"the Parquet directory {self.path} was moved or deleted during the run")

    async def _start_part(self) -> _PartSink:
        self._check_directory()
        self._part_number += 1
        return await self._open_part(self._part_number)

    async def _open_part(self, number: int, position: Any = None) -> _PartSink:
        part = _PartSink(self.path / UNPUBLISHED_NAME.format(number))
        await part.open(self._schema, position)
        self._part, self._row_count, self._opened_at = part, 0, time.monotonic()
        return part

    async def _finish_part_if_due(self) -> bool:
        """Finish the active part if it has reached `max_rows` or `max_age`, and return True."""
        is_due = self._part is not None and (
            self._row_count >= self._max_rows or time.monotonic() - self._opened_at >= self._max_age
        )
        if is_due:
            await self._finish_part()
        return is_due

    async def _finish_part(self) -> None:
        part, self._part = self._part, None
        if part:
            await part.close()
            self._finished_sizes[self._part_number] = part.path.stat().st_size

    async def _publish_parts(self, max_number: float = math.inf) -> None:
        """Start converting the finished parts up to `max_number`, in a background thread."""
        await self._wait_for_publish()
        numbers = [number for number in self._finished_sizes if number <= max_number]
        if sizes := {number: self._finished_sizes.pop(number) for number in numbers}:
            conversion = run_in_dedicated_thread(_convert_parts, self.path, sizes)
            self._publish_task = asyncio.create_task(conversion)

    async def _wait_for_publish(self) -> None:
        task, self._publish_task = self._publish_task, None
        if task:
            await wait_uncancellable([task])
            task.result()


def _build_lost_part_error(path: Path, change: str) -> OSError:
    return OSError(f"{path} was {change} before its rows were published as Parquet")


def _convert_parts(directory: Path, expected_sizes: dict[int, int]) -> None:
    for number, expected_size in expected_sizes.items():
        stream_path = directory / UNPUBLISHED_NAME.format(number)
        if not stream_path.exists() or stream_path.stat().st_size < expected_size:
            raise _build_lost_part_error(stream_path, "moved, deleted or truncated")
        if not (parquet_path := directory / PUBLISHED_NAME.format(number)).exists():
            convert_to_parquet(stream_path, parquet_path)
        stream_path.unlink()
