"""Detection of CSV files that list several series in turn, each below a title or a header."""

from collections import deque
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa

from streamts.connectors.files.arrays import Mask, encode_rows
from streamts.connectors.files.errors import ReadError
from streamts.connectors.files.table_reader import RowBlock
from streamts.durations import MAX_TIMESTAMP
from streamts.kernels.arrays import IntMatrix, Ints, Offsets
from streamts.runtime.columns import get_times

type Ticks = Iterator[tuple[pa.RecordBatch, float]]  # each batch, and the progress

MAX_LATE_FRACTION = 0.1  # of a section's period. A shorter overlap is due to late ticks.


class SectionTracker:
    """Records the first and last time of each combination of labels in each section."""

    def __init__(self) -> None:
        self._locations = ["line 1"]  # where each section starts
        self._ranges: list[IntMatrix] = []  # a column per section and code: those, and two times
        self._starts = self._ends = np.empty(0, np.int64)  # of the current section, by code

    def add_rows(self, block: RowBlock, selected: Mask, codes: Offsets, times: Ints) -> None:
        """Add the label `codes` and the `times` of the rows of `block` in the mask `selected`."""
        cuts = np.flatnonzero(selected).searchsorted(list(block.sections))
        parts = np.split(codes, cuts), np.split(times, cuts), ["", *block.sections.values()]
        for part_codes, part_times, location in zip(*parts, strict=True):
            if location and self._starts.size:
                self._end_section()
                self._locations.append(location)
            elif location:  # the section starts at the last of its titles
                self._locations[-1] = location
            if (count := part_codes.max(initial=-1) + 1 - self._starts.size) > 0:
                self._starts = np.append(self._starts, np.full(count, MAX_TIMESTAMP))
                self._ends = np.append(self._ends, np.full(count, -MAX_TIMESTAMP))
            np.minimum.at(self._starts, part_codes, part_times)
            np.maximum.at(self._ends, part_codes, part_times)

    def find_overlaps(self) -> tuple[str, Ints, Ints]:
        """Return the location of the first overlap within a series, and the bounds of them all."""
        self._end_section()
        ranges = np.concatenate(self._ranges, axis=1)
        sections, codes, starts, ends = ranges[:, np.lexsort(ranges[[3, 2, 1]])]
        are_equal = (starts[1:] == starts[:-1]) & (ends[1:] == ends[:-1])
        lengths = ends.astype(float) - starts
        max_lateness = MAX_LATE_FRACTION * np.minimum(lengths[1:], lengths[:-1])
        overlaps = (ends[:-1].astype(float) - starts[1:] > max_lateness) | are_equal
        overlaps &= codes[1:] == codes[:-1]
        first = np.maximum(sections[1:], sections[:-1])[overlaps].min(initial=len(self._ranges) - 1)
        ends = np.minimum(ends[1:], ends[:-1])
        return self._locations[first], np.sort(starts[1:][overlaps]), np.sort(ends[overlaps])

    def _end_section(self) -> None:
        codes = np.flatnonzero(self._starts <= self._ends)
        section = np.full(codes.size, len(self._ranges))
        self._ranges.append(np.array([section, codes, self._starts[codes], self._ends[codes]]))
        self._starts = self._ends = np.empty(0, np.int64)


def reject_parallel_sections(read_ticks: Callable[[SectionTracker | None], Ticks]) -> None:
    """Raise `ReadError` if sections of a series overlap in time, unless their ticks are equal."""
    deque(read_ticks(tracker := SectionTracker()), 0)
    location, starts, ends = tracker.find_overlaps()
    if starts.size and not _has_duplicates(read_ticks(None), starts, ends):
        problem = "has the times of an earlier one, and may be another series"
        raise create_section_error(location, f"{problem} (an explicit key merges them)", 1)


def _has_duplicates(ticks: Ticks, starts: Ints, ends: Ints) -> bool:
    """Return whether the ticks from the sorted `starts` until `ends` were exported twice.

    Those at `ends` are ignored, because the last bar of an export may be incomplete.
    """
    parts = []
    for batch, _ in ticks:
        times = get_times(batch)
        parts.append(
            batch.filter(starts.searchsorted(times, "right") > ends.searchsorted(times, "right"))
        )
    columns = pa.concat_batches(parts).columns[:3]
    time_count, tick_count = (encode_rows(columns[:count])[1].size for count in (2, 3))
    return 0 < tick_count == time_count <= 0.6 * len(columns[0])


def create_section_error(location: str, problem: str, title_count: int) -> ReadError:
    """Return the error for the table at `location`, a line number, after `title_count` lines."""
    line = int(location.rpartition(" ")[2])
    choices = f"1-{line - 1}", f"{line + title_count}-"
    return ReadError(f"{location} starts a table that {problem}", "lines", choices)
