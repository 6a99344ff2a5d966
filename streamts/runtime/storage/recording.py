"""A recording: a directory of Parquet segments that hold a run's ticks in order of arrival."""

import logging
import os
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from streamts.durations import MAX_TIMESTAMP
from streamts.errors import SnapshotError
from streamts.graph.arrow.conversion import as_ticks
from streamts.graph.arrow.ticks import sort_by_time, split_batches
from streamts.runtime.columns import get_times
from streamts.runtime.protocols import FiniteSource
from streamts.runtime.routing.log_entries import LogEntry, Start, Ticks
from streamts.runtime.storage.segments import (
    FILE_NAME,
    list_segments,
    read_column_names,
    read_preamble,
    read_segment,
)
from streamts.runtime.storage.write_ahead_log import list_logs, read_log

logger = logging.getLogger("streamts")


class Recording(FiniteSource):
    """The ticks that ``graph.stream(..., record=directory)`` wrote.

    As the only source of `graph.run`, it is replayed as it arrived, with its late ticks and idle
    periods, and gives the live run's rows. Anywhere else it yields its ticks sorted by time.

    Parameters
    ----------
    path : path
        The directory of the recording.

    Notes
    -----
    A recording holds no state, so the replay of one that began on a warm graph starts cold. Later
    runs append to the directory, and each is replayed as it started: from the previous state if it
    had a checkpoint, and otherwise cold. If old segments were deleted and the first remaining one
    has no preamble, the ticks are sorted by time, with a warning. A replay fails if a running
    service deletes a segment that it has yet to read.

    Examples
    --------
    >>> import streamts as st
    >>> st.Recording("nowhere")
    Traceback (most recent call last):
    FileNotFoundError: nowhere is not a recording; read other files with connectors.File(path)
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self._fields: list[str] = []
        super().__init__(self.path.name)
        if not self._list_file_numbers():
            raise FileNotFoundError(
                f"{self.path} is not a recording; read other files with connectors.File(path)"
            )

    def select_fields(self, names: Collection[str], is_recorded: bool) -> Collection[str] | None:
        self._fields, segments = list(names), list_segments(self.path)
        if not names or list_logs(self.path).keys() - segments.keys():
            return None
        return {name for path in segments.values() for name in read_column_names(path)}

    def read_entries(self) -> Iterator[LogEntry]:
        """Yield the entries of the run's log, in order of arrival."""
        numbers = self._list_file_numbers()
        if first_segment := list_segments(self.path).get(numbers[0]):
            yield from read_preamble(first_segment) or ()
        for number in numbers:
            yield from self._read_file(number)

    def has_start(self) -> bool:
        """Return whether it names its first sources, which a replay in order of arrival needs."""
        if not (has_start := isinstance(next(self.read_entries(), None), Start)):
            logger.warning("%s lacks its start, so its ticks are replayed by time", self.path)
        return has_start

    def batches(self) -> Iterator[pa.RecordBatch]:
        numbers = self._list_file_numbers()
        earliest = [
            min(
                (int(get_times(batch).min()) for batch in self._read_ticks(number)),
                default=MAX_TIMESTAMP,
            )
            for number in numbers[1:]
        ]
        # Segments overlap in time, so ticks wait until no later segment has an earlier one.
        bounds = np.minimum.accumulate([MAX_TIMESTAMP, *reversed(earliest)])[::-1]
        buffered: list[pa.RecordBatch] = []
        for number, bound in zip(numbers, bounds, strict=True):
            ordered, buffered = sort_by_time([*buffered, *self._read_ticks(number)]), []
            for batch in split_batches(ordered):
                ready_count = int(np.searchsorted(get_times(batch), bound, "right"))
                if ready_count:
                    yield batch.slice(0, ready_count)
                if ready_count < len(batch):
                    buffered.append(batch.slice(ready_count))

    def _list_file_numbers(self) -> list[int]:
        return sorted(list_logs(self.path).keys() | list_segments(self.path).keys())

    def _read_file(self, number: int) -> Iterator[LogEntry]:
        segment = self.path / FILE_NAME.format(number)
        if segment.exists():
            return read_segment(segment)
        if number not in (logs := list_logs(self.path)):
            raise SnapshotError(f"the recording's segment {segment} was deleted during the replay")
        return read_log(logs[number])

    def _read_ticks(self, number: int) -> list[pa.RecordBatch]:
        return [
            as_ticks(entry.batch, fields=self._fields)
            for entry in self._read_file(number)
            if isinstance(entry, Ticks)
        ]
