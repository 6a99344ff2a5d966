"""The open bars that have a tick, oldest first, each with every input's last value so far.

They are rows of a small array in the record, until Python replaces that with a larger buffer. A row
is the bar number, then a timestamp and a float value for each input.
"""

import math
from typing import Any

import numpy as np

from streamts.durations import MIN_TIMESTAMP
from streamts.kernels.arrays import IntMatrix, Ints
from streamts.kernels.compiler.pointers import get_data_address, view_floats, view_words
from streamts.kernels.jit import inline, inline_view, jit_optsize
from streamts.kernels.record import WORD_BYTES, Record, get_address

MAX_OPEN_BARS = 1_000_000
MAX_BYTES = 64 << 20
INITIAL_CAPACITY = 12


class OpenBars(Record):
    """The bars are the rows from `head` to `tail`. At least half of the buffer is free."""

    head: int
    tail: int
    capacity: int
    row_words: int
    buffer_address: int  # 0 while `inline_rows` is the buffer
    inline_rows: IntMatrix

    @classmethod
    def get_initial_fields(cls, input_count: int) -> dict[str, Any]:
        shape = INITIAL_CAPACITY, 1 + 2 * input_count
        return {"capacity": shape[0], "row_words": shape[1], "inline_rows": shape}

    def set_rows(self, bars: IntMatrix) -> IntMatrix | None:
        """Replace the open bars. If that takes a new buffer, return it: the caller must keep it."""
        count, is_inline = len(bars), 2 * len(bars) < INITIAL_CAPACITY
        buffer = self.inline_rows if is_inline else np.empty((4 * count, self.row_words), np.int64)
        buffer[:count] = bars
        self.head, self.tail, self.capacity = 0, count, len(buffer)
        self.buffer_address = 0 if is_inline else get_address(buffer)
        return None if is_inline else buffer


def get_default_limit(input_count: int) -> int:
    """Return the number of open bars beyond which the oldest is closed early."""
    return min(MAX_OPEN_BARS, MAX_BYTES // (2 * (1 + 2 * input_count) * WORD_BYTES))


def save_bars(bars: IntMatrix) -> dict[str, Any]:
    return {"numbers": bars[:, 0], "times": bars[:, 1::2], "values": bars.view(float)[:, 2::2]}


def load_bars(saved: dict[str, Any], input_count: int) -> IntMatrix:
    bars = np.empty((len(saved["numbers"]), 1 + 2 * input_count), np.int64)
    for name, column in save_bars(bars).items():
        column[...] = saved[name]
    if np.any(bars[1:, 0] <= bars[:-1, 0]):
        raise ValueError("the open bars are out of order")
    return bars


@inline
def is_half_full(bars: OpenBars) -> bool:
    return 2 * (bars.tail - bars.head) >= bars.capacity


@inline
def get_bar_number(bars: OpenBars, row: int) -> int:
    return _view_words(bars)[np.uint64(row * bars.row_words)]


@inline
def get_value(bars: OpenBars, row: int, input_index: int) -> float:
    return _view_values(bars)[np.uint64(row * bars.row_words + 2 + 2 * input_index)]


@inline
def store_tick(bars: OpenBars, bar: int, input_index: int, time: int, value: float) -> None:
    """Keep the value with the latest time and, on a tie, the last stored. NaN only opens `bar`."""
    row = bars.tail - 1
    if row < bars.head or get_bar_number(bars, row) != bar:
        row = _find_or_insert_bar(bars, bar)
    words, index = _view_words(bars), row * bars.row_words + 1 + 2 * input_index
    if not math.isnan(value) and time >= words[np.uint64(index)]:
        words[np.uint64(index)], _view_values(bars)[np.uint64(index + 1)] = time, value


@inline
def _find_or_insert_bar(bars: OpenBars, bar: int) -> int:
    count = bars.tail - bars.head
    if count == 0:
        bars.head = bars.tail = 0
    elif bars.tail == bars.capacity or bars.head >= 2 * count + INITIAL_CAPACITY:
        head = min(count, bars.capacity - count) // 2  # near the front, to stay in the CPU cache
        _move_rows(bars, bars.head, bars.tail, head - bars.head)
        bars.head, bars.tail = head, head + count
    row = bars.tail
    if count and bar < get_bar_number(bars, row - 1):
        row = _bisect_bars(bars, bar)
        if get_bar_number(bars, row) == bar:
            return row
        row = _insert_row(bars, row)
    else:
        bars.tail += 1
    words, values, start = _view_words(bars), _view_values(bars), row * bars.row_words
    words[np.uint64(start)] = bar
    for index in range(start + 1, start + bars.row_words, 2):
        words[np.uint64(index)], values[np.uint64(index + 1)] = MIN_TIMESTAMP, math.nan
    return row


@jit_optsize
def _bisect_bars(bars: OpenBars, bar: int) -> int:
    low, high = bars.head, bars.tail
    while low < high:
        middle = (low + high) >> 1
        if get_bar_number(bars, middle) < bar:
            low = middle + 1
        else:
            high = middle
    return low


@jit_optsize
def _insert_row(bars: OpenBars, row: int) -> int:
    """Shift the shorter side: a backlog arrives near the head, and a delayed tick near the tail."""
    if bars.head and row - bars.head < bars.tail - row:
        _move_rows(bars, bars.head, row, -1)
        bars.head -= 1
        return row - 1
    _move_rows(bars, row, bars.tail, 1)
    bars.tail += 1
    return row


@jit_optsize
def _move_rows(bars: OpenBars, start: int, end: int, offset: int) -> None:
    words, row_words = _view_words(bars), bars.row_words
    for i in range((end - start) * row_words):
        index = start * row_words + i if offset < 0 else end * row_words - 1 - i
        words[index + offset * row_words] = words[index]


@inline
def _get_buffer_address(bars: OpenBars) -> int:
    return bars.buffer_address or get_data_address(bars.inline_rows)


@inline_view
def _view_values(bars: OpenBars) -> Any:
    return view_floats(_get_buffer_address(bars), bars.capacity * bars.row_words)


@inline_view
def _view_words(bars: OpenBars) -> Ints:
    return view_words(_get_buffer_address(bars), bars.capacity * bars.row_words)
