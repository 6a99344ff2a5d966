"""The settings that decide where a graph's bars begin."""

import functools
from datetime import tzinfo
from typing import Any

import numpy as np

from streamts.durations import (
    DAY,
    HOUR,
    MONTH,
    Duration,
    format_duration,
    parse_bar_length,
    parse_duration,
)
from streamts.errors import ArgumentError
from streamts.graph.calendars.sessions import load_sessions
from streamts.graph.calendars.wall_clock import create_wall_clock_grid, parse_time_zone
from streamts.graph.engine.bar_grid import BarGrid
from streamts.kernels.arrays import Ints

SHORTEST_MONTH = 28 * DAY
# Two grids are compared from 2020 to 2030, because many zones once had offsets of odd minutes.
COMPARED_TIMES = 18_262 * DAY, 21_915 * DAY, 5 * HOUR


class BarSchedule:
    """The parameters are those of `Graph`.

    Its grids are in the engine's time: session time if there is a calendar, or else event time.
    """

    def __init__(
        self,
        every: Duration | None,
        tz: str | tzinfo | None = None,
        offset: Duration | None = None,
        calendar: Any = None,
    ) -> None:
        self.every = None if every is None else parse_bar_length(every)
        self.tz = parse_time_zone(tz)
        self.offset = 0 if offset is None else _parse_offset(offset, self.every or 1)
        if calendar is not None and self.offset:
            expected = "omitted if there is a calendar, whose bars begin at each open"
            raise ArgumentError("offset", expected, offset)
        self.sessions = None if calendar is None else load_sessions(calendar)

    @property
    def has_months(self) -> bool:
        return self.every is not None and self.every % MONTH == 0

    @property
    def has_whole_days(self) -> bool:
        """Whether each bar is a range of dates."""
        is_daily = self.every is not None and self.every % DAY == 0
        return (is_daily or self.has_months) and not self.sessions

    @property
    def has_calendar_bars(self) -> bool:
        """Whether it has months, an offset or sessions, so that a bar may not last `every`."""
        return self.every is not None and bool(self.has_months or self.offset or self.sessions)

    @functools.cached_property
    def max_bar_length(self) -> int:
        """The length of the longest bar, in the engine's time."""
        if not self.has_calendar_bars or not (grid := self.create_grid()).period_starts.size:
            return self.every or 1
        bar_counts = np.diff(grid.first_bars)
        last_lengths = np.diff(grid.period_starts) - (bar_counts - 1) * grid.width
        return int(last_lengths.max(initial=grid.width * np.any(bar_counts > 1)))

    def create_grid(self, every: Duration | None = None, shorter: int | None = None) -> BarGrid:
        """Return the grid of these bars, or of longer ones made of whole `shorter` bars."""
        shorter = shorter or self.every
        grid = self._create_grid(shorter or 1)
        if every is None:
            return grid
        longer = self._create_grid(parse_bar_length(every))
        if shorter and not self._are_nested(grid, longer):
            expected = f"a length that consists of whole bars of {format_duration(shorter)}"
            raise ArgumentError("every", expected, every)
        return longer

    def get_bar_ends(self, times: Any) -> Any:
        """Return the event times by which the bars that contain `times` have ended."""
        if not self.has_calendar_bars:
            return times + (self.every or 1)
        grid = self.create_grid()
        bars = grid.find_bars(np.atleast_1d(self.convert_to_engine_time(times)))
        ends = self.convert_to_event_time(grid.get_bar_starts(bars + 1) - 1) + 1
        return ends.reshape(np.shape(times))

    def convert_to_engine_time(self, times: Any) -> Any:
        return self.sessions.convert_to_session_time(times) if self.sessions else times

    def convert_to_event_time(self, times: Ints) -> Ints:
        return self.sessions.convert_to_event_time(times) if self.sessions else times

    def describe(self) -> str:
        """Return the first line of a snapshot's definition. The text is a stored format."""
        parts = [f"every={self.every and format_duration(self.every)}", f"tz={self.tz}"]
        parts += [f"offset={format_duration(self.offset)}"] if self.offset else []
        parts += [f"calendar={self.sessions.name}"] if self.sessions else []
        return ", ".join(parts)

    def _create_grid(self, width: int) -> BarGrid:
        if width == 1:
            return BarGrid.create_regular(1)
        if self.sessions:
            return self.sessions.create_grid(width)
        return create_wall_clock_grid(width, self.tz, self.offset)

    def _are_nested(self, shorter: BarGrid, longer: BarGrid) -> bool:
        if not (shorter.period_starts.size or longer.period_starts.size):
            shift = longer.origin - shorter.origin
            return longer.width % shorter.width == shift % shorter.width == 0
        bars = longer.find_bars(self.convert_to_engine_time(np.arange(*COMPARED_TIMES)))
        starts = longer.get_bar_starts(np.append(bars, bars + 1))
        if self.sessions:
            starts = starts[starts <= self.sessions.bounds[-1]]
        is_boundary = shorter.get_bar_starts(shorter.find_bars(starts)) == starts
        return longer.width >= shorter.width and bool(is_boundary.all())


def _parse_offset(offset: Duration, every: int) -> int:
    length = parse_duration("offset", offset, minimum=0)
    if length >= max(every, DAY):
        raise ArgumentError("offset", f"less than {format_duration(max(every, DAY))}", offset)
    if every % MONTH == 0 and length % MONTH >= SHORTEST_MONTH:
        raise ArgumentError("offset", "less than 28d, apart from whole months", offset)
    return length
