"""Grids of bars that follow a time zone's wall clock and its calendar months."""

import bisect
import functools
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np

from streamts.durations import DAY, EPOCH, HOUR, MONTH, SECOND, WEEK
from streamts.errors import ArgumentError
from streamts.graph.engine.bar_grid import BarGrid
from streamts.kernels.arrays import Ints

FIRST_MONDAY = 4 * DAY
FIRST_DAY, END_DAY = -25_567, 84_006  # local days follow the zone's rules from 1900 to 2200
FIRST_MONTH, END_MONTH = -292 * 12, 292 * 12  # the years 1678 to 2261, which int64 can hold
REFERENCE_DAY = 20_000  # at which a zone's UTC offset is read, for a grid with a fixed origin


def parse_time_zone(tz: str | tzinfo | None) -> tzinfo | None:
    if tz is None or isinstance(tz, tzinfo):
        return tz
    try:
        return ZoneInfo(tz)
    except ZoneInfoNotFoundError, ValueError, TypeError, OSError:
        raise ArgumentError("tz", 'the name of a time zone, such as "Asia/Tokyo"', tz) from None


def create_wall_clock_grid(width: int, tz: tzinfo | None, offset: int) -> BarGrid:
    """Snapshots store the numbers of these bars, so they must not change."""
    if width % MONTH == 0:
        return _create_month_grid(width, tz or UTC, offset)
    origin = offset + FIRST_MONDAY * (width % WEEK == 0)
    if tz is None:
        return BarGrid.create_regular(width, origin)
    if width % DAY == 0 or (width > HOUR and DAY % width == 0 and not offset):
        return _create_day_grid(width, tz, origin)
    if offset:
        return _create_shifting_grid(width, tz, origin)
    # Daylight saving time shifts the clock by whole bars, so one origin serves all year.
    return BarGrid.create_regular(width, _convert_to_utc(REFERENCE_DAY * DAY, tz) % width)


def _create_month_grid(width: int, tz: tzinfo, offset: int) -> BarGrid:
    month_offset, time_offset = divmod(offset, MONTH)
    months = np.arange(FIRST_MONTH, END_MONTH)
    months = months[(months - month_offset) % (width // MONTH) == 0]
    midnights = months.astype("datetime64[M]").astype("datetime64[ns]").view(np.int64).tolist()
    starts = np.array([_convert_to_utc(midnight + time_offset, tz) for midnight in midnights])
    first_bar = months[0] // (width // MONTH)
    return BarGrid.create_periodic(width, starts, np.ones_like(starts[1:]), first_bar)


def _create_day_grid(width: int, tz: tzinfo, origin: int) -> BarGrid:
    """Each period is a day or, if that is longer, a bar."""
    days_per_bar, bars_per_day = max(width // DAY, 1), max(DAY // width, 1)
    origin_day, time_of_day = divmod(origin, DAY)
    skipped_days = (origin_day - FIRST_DAY) % days_per_bar
    starts = _compute_day_starts(tz, time_of_day)[skipped_days::days_per_bar]
    first_bar = (FIRST_DAY + skipped_days - origin_day) // days_per_bar * bars_per_day
    return BarGrid.create_periodic(width, starts, np.full_like(starts[1:], bars_per_day), first_bar)


def _create_shifting_grid(width: int, tz: tzinfo, origin: int) -> BarGrid:
    """Bars begin where the wall clock is `origin` plus a multiple of `width`.

    Each period has one UTC offset. A bar that is longer than a shift of the clock absorbs it, and
    shorter ones are skipped or repeated with the wall clock.
    """
    times, offsets = _find_transitions(tz)
    shifts = np.diff(offsets, prepend=offsets[0])
    if not np.any(shifts % width):
        return BarGrid.create_regular(width, (origin - int(offsets[0])) % width)
    new_times, old_times = times + offsets, times + offsets - shifts  # by the wall clock
    is_absorbed = abs(shifts) < width
    new_times[is_absorbed] = old_times[is_absorbed] = np.maximum(new_times, old_times)[is_absorbed]
    first_indices, end_indices = (-((origin - t) // width) for t in (new_times, old_times))
    bar_counts = end_indices[1:] - first_indices[:-1]
    starts = (origin + first_indices * width - offsets)[np.append(bar_counts > 0, True)]
    return BarGrid.create_periodic(width, starts, bar_counts[bar_counts > 0])


@functools.lru_cache(maxsize=8)
def _compute_day_starts(tz: tzinfo, time_of_day: int) -> Ints:
    days = range(FIRST_DAY, END_DAY)
    return np.array([_convert_to_utc(day * DAY + time_of_day, tz) for day in days])


@functools.lru_cache(maxsize=8)
def _find_transitions(tz: tzinfo) -> tuple[Ints, Ints]:
    """Return the times from which each UTC offset of `tz` applies, and those offsets."""

    def get_offset(second: int) -> int:
        return _get_utc_offset((EPOCH + timedelta(seconds=second)).astimezone(tz))

    day_seconds = DAY // SECOND
    times, offsets = [FIRST_DAY * DAY], [get_offset(FIRST_DAY * day_seconds)]
    for end in range(FIRST_DAY * day_seconds, END_DAY * day_seconds, day_seconds):
        if (offset := get_offset(end)) != offsets[-1]:
            seconds = range(end - day_seconds, end + 1)
            index = bisect.bisect_left(seconds, True, key=lambda s: get_offset(s) != offsets[-1])
            times.append(seconds[index] * SECOND)
            offsets.append(offset)
    return np.array(times), np.array(offsets)


def _convert_to_utc(wall_time: int, tz: tzinfo) -> int:
    """A time that is skipped or repeated has the UTC offset from before that transition."""
    local = (EPOCH + timedelta(seconds=wall_time // SECOND)).replace(tzinfo=tz)
    return wall_time - _get_utc_offset(local)


def _get_utc_offset(local: datetime) -> int:
    return int((local.utcoffset() or timedelta()).total_seconds()) * SECOND
