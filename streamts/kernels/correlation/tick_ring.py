"""A ring buffer of timestamped values, and cursors that locate the lag cells in it."""

from typing import Any, Self

import numpy as np

from streamts.kernels.arrays import Ints, Matrix
from streamts.kernels.correlation.lag_cells import LagCells
from streamts.kernels.correlation.vector_scans import SCAN_LENGTH, count_leading_at_most
from streamts.kernels.jit import inline, kernel
from streamts.kernels.record import Record, Saved

MAX_SEQUENCE_NUMBER = 2**62
GROUP_CELLS = 8  # the cells near the center are so narrow that most such groups contain no entry


class TickRing(Record):
    head: Saved[int]  # the sequence number of the oldest entry
    tail: Saved[int]  # the sequence number of the next entry
    times: Saved[Ints]
    values: Saved[Matrix]  # [column, ring buffer index]

    @classmethod
    def create(cls, capacity: int, column_count: int = 1) -> Self:
        capacity = 1 << (capacity - 1).bit_length()
        return cls(times=capacity, values=(column_count, capacity))

    def load(self, saved: dict[str, Any]) -> None:
        """Load `saved`, and validate `head` and `tail`, which bound loops in compiled code."""
        super().load(saved)
        capacity = self.times.size
        if not 0 <= self.head <= self.tail <= min(self.head + capacity, MAX_SEQUENCE_NUMBER):
            raise ValueError(f"ticks {self.head} to {self.tail} exceed a buffer of {capacity}")


@inline
def get_index(ring: TickRing, sequence_number: int) -> np.uint64:
    return np.uint64(sequence_number & (ring.times.size - 1))


@inline
def get_time(ring: TickRing, sequence_number: int) -> int:
    return int(ring.times[get_index(ring, sequence_number)])


@inline
def has_capacity(ring: TickRing, time: int, span: int) -> bool:
    """Return whether to append an entry at `time`, if the buffer must hold `span` of time.

    Its last quarter only takes entries that are far enough apart to cover all of `span`.
    """
    size, capacity = ring.tail - ring.head, ring.times.size
    if 4 * size < 3 * capacity:
        return True
    return size < capacity - 1 and time - get_time(ring, ring.tail - 1) > 5 * span / capacity


@inline
def append_time(ring: TickRing, time: int) -> np.uint64:
    """Append an entry, and return the index at which to write its values."""
    index = get_index(ring, ring.tail)
    ring.times[index] = time
    ring.tail += 1
    return index


@inline
def discard_until(ring: TickRing, time: int) -> None:
    """Discard the entries up to `time`, except the latest of them."""
    while ring.head + 1 < ring.tail and get_time(ring, ring.head + 1) <= time:
        ring.head += 1


@kernel
def advance_cursors(ring: TickRing, cells: LagCells, time: int, cursors: Ints) -> None:
    """Advance each of `cursors` to the first entry after `time` minus its cell's lowest lag.

    A cursor only moves forward, so each entry costs amortized constant time for each cell.
    """
    times, starts, tail, mask = ring.times, cells.starts, ring.tail, ring.times.size - 1
    lower_bound = min(max(ring.head, cursors[cells.count]), tail)
    for stop in range(cells.count + 1, 0, -GROUP_CELLS):
        first = max(stop - GROUP_CELLS, 0)
        if lower_bound == tail or get_time(ring, lower_bound) > time - starts[first]:
            for cell in range(first, stop):
                cursors[np.uint64(cell)] = lower_bound
            continue
        for cell in range(stop - 1, first - 1, -1):
            cursor = min(max(lower_bound, cursors[np.uint64(cell)]), tail)
            limit, distance = time - starts[np.uint64(cell)], SCAN_LENGTH
            if (cursor & mask) + SCAN_LENGTH <= times.size:
                distance = min(count_leading_at_most(times, cursor & mask, limit), tail - cursor)
                cursor += distance
            # Only a long advance raises the bound, so that most cells don't wait for the previous.
            if distance == SCAN_LENGTH:
                while cursor < tail and times[np.uint64(cursor & mask)] <= limit:
                    cursor += 1
                lower_bound = cursor
            cursors[np.uint64(cell)] = cursor
        lower_bound = cursors[first]
