"""The last ticks that a recording has before a checkpoint, with the entries that replay them."""

import functools
from collections.abc import Iterator
from pathlib import Path

from streamts.runtime.routing.log_entries import LogEntry, MembershipChange, Origin, Start, Ticks
from streamts.runtime.storage.preamble import build_preamble
from streamts.runtime.storage.segments import (
    list_segments,
    read_next_preamble,
    read_preamble,
    read_segment,
    read_tick_count,
)
from streamts.runtime.storage.write_ahead_log import list_logs, read_log


class RecordingTail:
    """The directory must be locked. With `end`, a log's number and an offset, it ends there."""

    def __init__(self, directory: Path, end: tuple[int, int] | None, origins: list[Origin]) -> None:
        """`origins` are the sources to assume if the segment that named them has been deleted."""
        self._directory, self._end, self._origins = directory, end, origins
        self._segments = list_segments(directory)
        self._log_paths = list_logs(directory)
        numbers = sorted(self._segments.keys() | self._log_paths.keys())
        self.numbers = [number for number in numbers if end is None or number <= end[0]]
        self._added_members: set[tuple[str, ...]] | None = None

    def read_entries(self, tick_limit: int) -> Iterator[LogEntry]:
        """Yield the entries from the last `tick_limit` ticks on, after their preamble."""
        first, excess = len(self.numbers), -tick_limit
        while first and excess < 0:
            first -= 1
            excess += self._count_ticks(self.numbers[first])
        entries = (entry for number in self.numbers[first:] for entry in self._read_file(number))
        omitted = build_preamble([Start(self._origins), *self._read_preamble(first)])
        if excess > 0:
            for entry in entries:
                if not isinstance(entry, Ticks):
                    omitted.append(entry)
                elif (excess := excess - len(entry.batch)) < 0:
                    omitted = [*build_preamble(omitted), Ticks(entry.source, entry.batch[excess:])]
                    break
        yield from omitted
        yield from entries

    def find_added_members(self) -> set[tuple[str, ...]]:
        """Return the members that the log has added since the last cold start."""
        if self._added_members is None:
            changes = self._read_preamble(len(self.numbers))
            self._added_members = {
                keys for c in changes if isinstance(c, MembershipChange) for keys in c.added
            }
        return self._added_members

    @functools.cached_property
    def _logs(self) -> dict[int, list[LogEntry]]:
        """The entries of the files that are not segments yet. A run leaves at most a few."""
        end_number, end_offset = self._end or (None, None)
        return {
            number: [*read_log(path, end=end_offset if number == end_number else None)]
            for number, path in self._log_paths.items()
            if number in self.numbers and number not in self._segments
        }

    def _read_file(self, number: int) -> Iterator[LogEntry]:
        is_log = number in self._logs
        return iter(self._logs[number]) if is_log else read_segment(self._segments[number])

    def _count_ticks(self, number: int) -> int:
        if number not in self._logs:
            return read_tick_count(self._segments[number])
        return sum(len(entry.batch) for entry in self._logs[number] if isinstance(entry, Ticks))

    def _read_preamble(self, index: int) -> list[LogEntry]:
        """Return the preamble of the file at `index`, or of one that would follow the last."""
        if not index:
            first_path = self._segments.get(self.numbers[0])
            return (first_path and read_preamble(first_path)) or []
        if (previous := self.numbers[index - 1]) in self._logs:
            return build_preamble([*self._read_preamble(index - 1), *self._logs[previous]])
        return read_next_preamble(self._directory, previous + 1)
