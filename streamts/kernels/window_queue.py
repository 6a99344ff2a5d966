"""The (time, value) entries of a sliding window, in a ring buffer.

The ring buffer is at the start of `memory`, which the caller provides. The rest of `memory` is for
an index of the entries, such as a tree. Snapshots omit the index, so the caller rebuilds it.
"""

import math
from typing import Any, Self

import numpy as np

from streamts.kernels.arrays import MAX_MAGNITUDE, Matrix, Vector
from streamts.kernels.buffer import Buffer, view_buffer_floats
from streamts.kernels.coverage import get_min_span
from streamts.kernels.jit import inline, jit_optsize
from streamts.kernels.record import Record, Saved

ENTRY_WORDS = 2
MIN_CAPACITY = 8
MAX_CAPACITY_RATIO = 8  # a ring buffer that is this many times larger than required is shrunk


class WindowQueue(Record):
    """Entries have consecutive sequence numbers. Entry n is in the slot n % `capacity`."""

    length: float  # an entry expires at this age
    max_count: int  # or when this many newer entries exist
    min_periods: int  # a result requires this many entries,
    min_span: float  # of which the oldest has this age,
    warm_up: float  # and this much time since `start_time`
    start_time: Saved[float]  # NaN before the first tick
    slot_words: int  # the size of `memory` for each slot, including the index
    capacity: int  # a power of two
    head: int  # the sequence number of the oldest entry
    tail: int  # that of the next entry
    is_indexed: int  # 0 if the caller must rebuild its index

    @classmethod
    def create_for_rows(
        cls, window: int, min_periods: int | None, is_duration: bool, slot_words: int
    ) -> Self:
        """Return a window of `window` entries or, if `is_duration`, rows."""
        requires_coverage = is_duration and min_periods is None
        return cls(
            length=window if is_duration else math.inf,
            max_count=window,
            min_periods=min_periods or (1 if is_duration else window),
            min_span=get_min_span(window) - 1 if requires_coverage else 0,
            warm_up=window - 1 if requires_coverage else 0,
            slot_words=slot_words,
            capacity=get_capacity.py_func(window),  # type: ignore[attr-defined]
        )

    @classmethod
    def create_for_ticks(cls, length: int, min_periods: int | None, slot_words: int) -> Self:
        """Return a window of `length` nanoseconds, whose capacity `reserve_entries` adjusts."""
        return cls(
            length=length,
            min_periods=min_periods or 1,
            min_span=0 if min_periods else length / 2,
            warm_up=0 if min_periods else length,
            start_time=math.nan,
            slot_words=slot_words,
            capacity=MIN_CAPACITY,
        )

    def read_entries(self, memory: Vector) -> Matrix:
        """Return a copy of the entries, oldest first."""
        slots = np.arange(self.head, self.tail) % self.capacity
        return np.column_stack([memory[ENTRY_WORDS * slots], memory[ENTRY_WORDS * slots + 1]])

    def restore_entries(self, saved: Any) -> Vector:
        """Adopt the result of `read_entries`, and return the words to write to `memory`."""
        entries = np.asarray(saved, np.float64).reshape(-1, ENTRY_WORDS)
        if not (np.abs(entries) <= MAX_MAGNITUDE).all():
            raise ValueError("the window has an entry with a missing time or value")
        self.head, self.tail, self.is_indexed = 0, len(entries), False
        return entries.ravel()


@inline
def get_capacity(count: int) -> int:
    capacity = MIN_CAPACITY
    while capacity < count:
        capacity *= 2
    return capacity


@inline
def counts_entries(window: WindowQueue) -> bool:
    return window.length == math.inf


@inline
def get_entry_time(window: WindowQueue, first_row: int, time: Vector, index: int) -> float:
    """Return `time[index]` or, if `time` is empty, the number of that row from `first_row`."""
    if time.size:
        return float(time[index])
    return 0.0 if counts_entries(window) else float(first_row + index)


@inline
def get_slot(window: WindowQueue, sequence: int) -> np.uint64:
    return np.uint64(sequence & (window.capacity - 1))


@inline
def get_value(window: WindowQueue, memory: Vector, sequence: int) -> float:
    return memory[_get_offset(window.capacity, sequence) + np.uint64(1)]


@inline
def has_expired_entry(window: WindowQueue, memory: Vector, time: float) -> bool:
    """Return whether the oldest entry must be removed before one is appended at `time`."""
    count = window.tail - window.head
    return count >= window.max_count or (
        count > 0 and time - memory[_get_offset(window.capacity, window.head)] >= window.length
    )


@inline
def append_entry(window: WindowQueue, memory: Vector, time: float, value: float) -> None:
    offset = _get_offset(window.capacity, window.tail)
    window.tail += 1
    memory[offset], memory[offset + np.uint64(1)] = time, value


@inline
def has_result(window: WindowQueue, memory: Vector, time: float) -> bool:
    """Return whether the entries, the latest of which is at `time`, are enough for a result."""
    return (
        window.tail - window.head >= window.min_periods
        and time - memory[_get_offset(window.capacity, window.head)] >= window.min_span
        and time - window.start_time >= window.warm_up
    )


@jit_optsize
def reserve_entries(window: WindowQueue, buffer: Buffer, time: Vector, block_rows: int) -> None:
    """Make capacity for the ticks at `time`, and request memory for `block_rows` after those."""
    if math.isnan(window.start_time):
        window.start_time = time[0]
    memory, count = view_buffer_floats(buffer), window.tail - window.head + time.size
    if not count <= window.capacity <= MAX_CAPACITY_RATIO * count:
        capacity = get_capacity(count)
        # The entries fit either capacity, so none is moved to a slot that another one occupies.
        for sequence in range(window.head, window.tail):
            source, target = _get_offset(window.capacity, sequence), _get_offset(capacity, sequence)
            memory[target] = memory[source]
            memory[target + np.uint64(1)] = memory[source + np.uint64(1)]
        window.capacity, window.is_indexed = capacity, False
    window.max_count = window.capacity
    buffer.used = window.slot_words * window.capacity
    buffer.required = max(buffer.used, window.slot_words * get_capacity(count + block_rows))


@inline
def _get_offset(capacity: int, sequence: int) -> np.uint64:
    return np.uint64(ENTRY_WORDS * (sequence & (capacity - 1)))
