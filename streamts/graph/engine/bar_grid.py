"""Converts between timestamps and bar numbers. Consecutive bars have consecutive numbers."""

from typing import Self

import numpy as np

from streamts.durations import (
    MAX_TIMESTAMP,
    MIN_TIMESTAMP,
    Duration,
    format_duration,
    parse_bar_length,
)
from streamts.kernels.arrays import Ints
from streamts.kernels.jit import inline, jit_entry, jit_optsize
from streamts.kernels.record import Record, Shared


class BarGrid(Record):
    """Bars of a fixed width, which restart with each *period* if there is a table of those.

    A period is, for example, a local day, a month or a trading session. Its last bar ends with it,
    and so may be shorter or longer than `width`. Beyond the table, all bars have that width.
    """

    width: int
    origin: int  # the start of bar 0, if there is no table
    period_starts: Shared[Ints]
    first_bars: Shared[Ints]  # of each period
    # The result of the last lookup, because a division costs more than the rest of a tick.
    cached_bar: int
    cached_start: int
    cached_end: int
    cached_period: int

    @classmethod
    def create_regular(cls, width: int, origin: int = 0) -> Self:
        return cls(width=width, origin=origin, period_starts=0, first_bars=0)

    @classmethod
    def create_periodic(
        cls, width: int, starts: Ints, bar_counts: Ints, first_bar: int = 0
    ) -> Self:
        """Return a grid with `bar_counts[i]` bars from `starts[i]` to `starts[i + 1]`."""
        first_bars = first_bar + np.append(0, np.cumsum(bar_counts))
        return cls(width=width, period_starts=starts, first_bars=first_bars)

    def find_bars(self, times: Ints) -> Ints:
        _replace_with_bars(self, bars := np.array(times, np.int64))
        return bars

    def get_bar_starts(self, bars: Ints) -> Ints:
        _replace_with_starts(self, starts := np.array(bars, np.int64))
        return starts


def format_every(every: Duration) -> str:
    """Return the canonical text of a bar length.

    >>> format_every("60s"), format_every("3 months"), format_every("12mo")
    ('1min', '3mo', '1y')
    """
    return format_duration(parse_bar_length(every))


@inline
def find_bar(grid: BarGrid, time: int) -> int:
    """Return the number of the bar that contains `time`."""
    if grid.width == 1:
        return time
    if not grid.cached_start <= time < grid.cached_end:
        _update_cache(grid, time)
    return grid.cached_bar


@inline
def find_later_bar(grid: BarGrid, bar: int, time: int) -> int:
    """Like `find_bar`, but leave the cache unchanged if `time` is in the bar after `bar`."""
    is_next = get_bar_start(grid, bar + 1) <= time < get_bar_start(grid, bar + 2)
    return bar + 1 if is_next and MIN_TIMESTAMP < bar < MAX_TIMESTAMP else find_bar(grid, time)


@inline
def get_bar_start(grid: BarGrid, bar: int) -> int:
    if not grid.period_starts.size:
        return bar * grid.width + grid.origin
    return _get_start_from_table(grid, bar)


@inline
def add_saturating(time: int, offset: int) -> int:
    """Return `time + offset`, clamped to the range of int64."""
    if offset > 0:
        return min(time, MAX_TIMESTAMP - offset) + offset
    return max(time, MIN_TIMESTAMP - offset) + offset


@inline
def _update_cache(grid: BarGrid, time: int) -> None:
    next_end = add_saturating(grid.cached_end, grid.width)
    if grid.period_starts.size:
        _update_cache_from_table(grid, time)
    elif grid.cached_start < grid.cached_end <= time < next_end:
        grid.cached_bar += 1
        grid.cached_start, grid.cached_end = grid.cached_end, next_end
    else:
        grid.cached_bar, offset = divmod(add_saturating(time, -grid.origin), grid.width)
        grid.cached_start = add_saturating(time, -offset)
        grid.cached_end = add_saturating(time, grid.width - offset)


@jit_optsize
def _update_cache_from_table(grid: BarGrid, time: int) -> None:
    starts, first_bars = grid.period_starts, grid.first_bars
    period = grid.cached_period = _find_period(starts, time, grid.cached_period)
    index, offset = divmod(add_saturating(time, -starts[period]), grid.width)
    grid.cached_bar = first_bars[period] + index
    grid.cached_start = add_saturating(time, -offset)
    grid.cached_end = add_saturating(time, grid.width - offset)
    if period + 1 < starts.size:
        last_bar = first_bars[period + 1] - 1
        if grid.cached_bar >= last_bar:
            grid.cached_start -= (grid.cached_bar - last_bar) * grid.width
            grid.cached_bar, grid.cached_end = last_bar, MAX_TIMESTAMP
        grid.cached_end = min(grid.cached_end, starts[period + 1])


@jit_optsize
def _get_start_from_table(grid: BarGrid, bar: int) -> int:
    period = grid.cached_period = _find_period(grid.first_bars, bar, grid.cached_period)
    return add_saturating(grid.period_starts[period], (bar - grid.first_bars[period]) * grid.width)


@jit_optsize
def _find_period(bounds: Ints, value: int, hint: int) -> int:
    """Return the last index at which `bounds` is at most `value`, or 0. It is often near `hint`."""
    low, high = max(hint - 2, 0), min(hint + 3, bounds.size - 1)
    if not bounds[low] <= value < bounds[high]:
        low, high = 0, bounds.size
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if bounds[middle] <= value else (low, middle)
    return low


@jit_entry
def _replace_with_bars(grid: BarGrid, times: Ints) -> None:
    for i in range(times.size):
        times[i] = find_bar(grid, times[i])


@jit_entry
def _replace_with_starts(grid: BarGrid, bars: Ints) -> None:
    for i in range(bars.size):
        bars[i] = get_bar_start(grid, bars[i])
