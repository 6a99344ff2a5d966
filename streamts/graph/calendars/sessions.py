"""An exchange's trading sessions, and *session time*: the nanoseconds for which it has been open.

A *segment* is a session or, if that has a break, its part before or after the break.
"""

import functools
from typing import Any

import numpy as np

from streamts.durations import DAY, MONTH, WEEK, format_duration
from streamts.errors import ArgumentError
from streamts.extras import import_optional
from streamts.graph.calendars.wall_clock import FIRST_MONDAY
from streamts.graph.engine.bar_grid import BarGrid
from streamts.kernels.arrays import Ints

# Session time counts from the first session, and snapshots store it, so this range is fixed.
FIRST_DATE, LAST_DATE = np.datetime64("1970-01-01", "ns"), np.datetime64("2069-12-31", "ns")


class Sessions:
    def __init__(self, name: str, opens: Ints, closes: Ints, dates: Ints) -> None:
        """The arrays have an element for each segment. `dates` are the midnights of its session."""
        self.name, self.opens, self.closes, self.dates = name, opens, closes, dates
        self.bounds: Ints = np.append(0, np.cumsum(closes - opens))
        """The session time at which each segment opens, and at which the last one closes."""

    def find_segments(self, times: Any) -> Any:
        """Return the last segment that opens at or before each of `times`, or else the first."""
        return self.opens[1:].searchsorted(times, "right")

    def is_open(self, times: Any, segments: Any = None) -> Any:
        segments = self.find_segments(times) if segments is None else segments
        return (self.opens[segments] <= times) & (times < self.closes[segments])

    def convert_to_session_time(self, times: Any, segments: Any = None) -> Any:
        """Session time stands still while the market is closed."""
        segments = self.find_segments(times) if segments is None else segments
        opens = self.opens[segments]
        clipped = np.minimum(np.maximum(times, opens), self.closes[segments])
        return clipped - opens + self.bounds[segments]

    def convert_to_event_time(self, session_times: Any) -> Any:
        """The session time of a close is also that of the next open, which is the result."""
        segments = self.bounds[1:-1].searchsorted(session_times, "right")
        return session_times - self.bounds[segments] + self.opens[segments]

    def create_grid(self, width: int) -> BarGrid:
        """Return bars in session time: parts of a segment, or groups of whole sessions."""
        if width < DAY:
            lengths = np.diff(self.bounds)
            if not np.any(lengths % width):
                return BarGrid.create_regular(width)
            return BarGrid.create_periodic(width, self.bounds, -(-lengths // width))
        first_segments = np.unique(self._group_segments(width), return_index=True)[1]
        starts = self.bounds[np.append(first_segments, -1)]
        return BarGrid.create_periodic(width, starts, np.ones_like(first_segments))

    def _group_segments(self, width: int) -> Ints:
        if width % MONTH == 0:
            months = self.dates.view("datetime64[ns]").astype("datetime64[M]").view(np.int64)
            return months // (width // MONTH)
        if width % WEEK == 0:
            return (self.dates - FIRST_MONDAY) // width
        if width % DAY == 0:
            return np.unique(self.dates, return_inverse=True)[1] // (width // DAY)
        expected = "less than a day, or a whole number of days, because there is a calendar"
        raise ArgumentError("every", expected, format_duration(width))


def load_sessions(calendar: Any) -> Sessions:
    """`calendar` is a name in exchange_calendars, or one of its `ExchangeCalendar` objects."""
    package = import_optional("exchange_calendars", "calendars")
    if isinstance(calendar, str) and calendar in package.get_calendar_names():
        calendar = package.get_calendar(calendar)
    if not isinstance(calendar, package.ExchangeCalendar):
        expected = 'the name of a calendar in exchange_calendars, such as "XNYS"'
        raise ArgumentError("calendar", expected, calendar)
    return _build_sessions(calendar.__class__)


@functools.lru_cache(maxsize=8)
def _build_sessions(calendar_class: Any) -> Sessions:
    """An instance covers 20 years before the day it is created, so build one for a fixed range."""
    calendar = calendar_class(
        start=max(calendar_class.bound_min() or FIRST_DATE, FIRST_DATE),
        end=min(calendar_class.bound_max() or LAST_DATE, LAST_DATE),
    )
    opens, closes = calendar.opens_nanos, calendar.closes_nanos
    # On a half day, the break may start after the close. If there is none, it is the least int64.
    has_break = calendar.break_starts_nanos > opens
    break_starts = np.where(has_break, np.minimum(calendar.break_starts_nanos, closes), closes)
    break_ends = np.where(has_break, calendar.break_ends_nanos, closes)
    starts = np.column_stack([opens, break_ends]).ravel()
    ends = np.column_stack([break_starts, closes]).ravel()
    dates, is_segment = np.repeat(calendar.sessions_nanos, 2), starts < ends
    return Sessions(calendar.name, starts[is_segment], ends[is_segment], dates[is_segment])
