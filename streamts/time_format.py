"""Durations and timestamps as text, for alerts, the terminal and the report."""

import math
from typing import Any

import numpy as np

from streamts.durations import DAY, HOUR, MINUTE, MONTH, SECOND, WEEK, YEAR

UNDEFINED = "n/a"
MILLISECOND, MICROSECOND = 10**6, 10**3
# Keyed by length in nanoseconds, in descending order.
UNIT_NAMES = {
    YEAR: "years",
    MONTH: "months",
    WEEK: "weeks",
    DAY: "days",
    HOUR: "hours",
    MINUTE: "min",
    SECOND: "s",
    MILLISECOND: "ms",
    MICROSECOND: "µs",
    1: "ns",
}
DATETIME64_UNITS = {DAY: "D", MINUTE: "m", SECOND: "s", MILLISECOND: "ms", 1: "ns"}


def select_unit(length: int) -> int:
    """Return the largest unit that divides `length`. Both are in nanoseconds."""
    return next(unit for unit in UNIT_NAMES if length % unit == 0)


def format_bars(bar_count: float, bar_length: int) -> str:
    """Format the duration of `bar_count` bars of `bar_length` nanoseconds.

    The unit is that of the bar. For bars under a day, a larger unit is used if it is exact.

    >>> format_bars(1, DAY), format_bars(14.5, SECOND), format_bars(300, SECOND)
    ('1 day', '14.5 s', '5 min')
    """
    if math.isnan(bar_count):
        return UNDEFINED
    length, unit = round(bar_count * bar_length), select_unit(bar_length)
    if length and unit < DAY:
        unit = max(unit, select_unit(length))
    return _format_quantity(length / unit, unit)


def format_approximate_duration(length: float, bar_length: int = 1) -> str:
    """Format `length` nanoseconds with two or three digits, in days at most unless bars are months.

    >>> format_approximate_duration(14_400.7 * SECOND)
    '4 hours'
    """
    units = [unit for unit in UNIT_NAMES if unit < WEEK or bar_length % MONTH == unit % MONTH == 0]
    unit = next((unit for unit in units if length >= 2 * unit), 1)
    return format_bars(round(length / unit, 1 if length < 10 * unit else 0), unit)


def format_seconds(seconds: float | None) -> str:
    """Format `seconds` in a unit that suits its magnitude, with up to two decimals.

    From 10 ms to a second, it is rounded to milliseconds.

    >>> format_seconds(0.03), format_seconds(-90), format_seconds(1800), format_seconds(0)
    ('30 ms', '-90 s', '30 min', '0 s')
    """
    if not seconds or math.isnan(seconds):
        return "0 s" if seconds == 0 else UNDEFINED
    length = round(seconds * SECOND)
    if length and 2 * length % MONTH == 0:  # an interval ends halfway between two bars
        return format_bars(length / MONTH, MONTH)
    minimums = {DAY: 1, HOUR: 2, MINUTE: 2, SECOND: 1, MILLISECOND: 1}
    unit = next((u for u, count in minimums.items() if abs(length) >= count * u), MICROSECOND)
    decimals = 0 if unit == MILLISECOND and abs(length) >= 10 * unit else 2
    return _format_quantity(round(length / unit, decimals), unit)


def _format_quantity(count: float, unit: int) -> str:
    is_singular = abs(count) == 1 and unit >= HOUR
    return f"{count:,.6g} {UNIT_NAMES[unit].removesuffix('s' * is_singular)}"


def format_timestamp(timestamp: int, resolution: int) -> str:
    """Format epoch nanoseconds in UTC, truncated to the largest unit within `resolution`.

    >>> format_timestamp(90 * SECOND, 5 * MINUTE)
    '1970-01-01 00:01'
    """
    unit: Any = next(code for length, code in DATETIME64_UNITS.items() if resolution >= length)
    return str(np.datetime_as_string(np.datetime64(int(timestamp), "ns"), unit)).replace("T", " ")


def format_bar_timestamp(timestamp: int, bar_length: int | None) -> str:
    """Format the `timestamp` of a row: as a date for daily bars, otherwise with a UTC suffix."""
    if bar_length and 0 in (bar_length % DAY, bar_length % MONTH) and timestamp % DAY == 0:
        return format_timestamp(timestamp, DAY)
    resolution = SECOND if bar_length and bar_length % SECOND == 0 else MILLISECOND
    return f"{format_timestamp(timestamp, resolution)} UTC"


def format_rfc3339(nanoseconds: int) -> str:
    """Format `nanoseconds` since the epoch as fixed-width RFC 3339, which sorts chronologically.

    >>> format_rfc3339(1_700_000_000_250_000_000)
    '2023-11-14T22:13:20.250000000Z'
    """
    return f"{np.datetime64(nanoseconds, 'ns')}Z"
