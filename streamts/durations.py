"""Durations and epoch timestamps as integer nanoseconds: constants, parsing and formatting."""

import numbers
import re
from datetime import UTC, datetime, timedelta
from fractions import Fraction
from typing import Any, TypeGuard

import numpy as np

from streamts.errors import ArgumentError

Duration = str | timedelta
Span = int | Duration
"""A number of rows or, in a graph with bars, a duration."""

SECOND = 10**9
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY
MONTH = 2_629_746 * SECOND  # the mean. Bars of a multiple of it are calendar months.
YEAR = 12 * MONTH
MAX_DURATION = 100 * YEAR
MIN_TIMESTAMP, MAX_TIMESTAMP = -(2**63), 2**63 - 1
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

EPOCH_UNITS = {"s": SECOND, "ms": 10**6, "us": 10**3, "ns": 1}
# 1973 to 2103. Over this range, the counts of different units differ by a factor of at least 20.
PLAUSIBLE_TIMESTAMPS = range(10**8 * SECOND, 42 * 10**8 * SECOND)

_DURATION_UNITS = {
    "w week weeks": WEEK,
    "d day days": DAY,
    "y yr year years": YEAR,
    "mo month months": MONTH,
    "h hr hour hours": HOUR,
    "min m mins minute minutes": MINUTE,
    "s sec secs second seconds": SECOND,
    "ms": 10**6,
    "us µs": 10**3,
    "ns": 1,
}
_UNIT_LENGTHS = {name: size for names, size in _DURATION_UNITS.items() for name in names.split()}
_TERM = re.compile(r"\s*(\d{1,20}(?:\.\d{1,20})?)\s*([^\W\d]+)\s*")


def infer_epoch_scale(count: float) -> int:
    """Return the nanoseconds per unit of an epoch timestamp, inferred from its magnitude.

    Each unit is assumed from 1973 on. Any smaller count is in seconds.

    >>> infer_epoch_scale(1_700_000_000_000)
    1000000
    """
    size = abs(count)
    return SECOND if size < 10**11 else 10**6 if size < 10**14 else 10**3 if size < 10**17 else 1


def is_plausible_epoch(count: int) -> bool:
    """Return whether `count`, in its inferred unit, is a timestamp from 1973 to 2103."""
    return count * infer_epoch_scale(count) in PLAUSIBLE_TIMESTAMPS


def is_duration(value: Any) -> TypeGuard[Duration]:
    return isinstance(value, str | timedelta | np.timedelta64)


def parse_duration(name: str, value: Any, minimum: int = 1) -> int:
    """Convert the argument `name`, such as "250ms", "1h30min" or a timedelta, to nanoseconds.

    >>> parse_duration("every", "1.5s")
    1500000000
    """
    if isinstance(value, str) and (terms := _parse_terms(value)):
        length = round(sum(terms))
    elif isinstance(value, timedelta):
        length = value // timedelta(microseconds=1) * 1000 + getattr(value, "nanoseconds", 0)
    elif isinstance(value, np.timedelta64):
        length = int(value.astype("timedelta64[ns]").astype(np.int64))
    elif isinstance(value, numbers.Real) and float(value) == 0:
        length = 0  # zero needs no unit
    else:
        raise ArgumentError(name, 'a duration such as "250ms", "5s", "10min", "2h" or "1d"', value)
    if not minimum <= length <= MAX_DURATION:
        raise ArgumentError(name, f"a duration from {minimum}ns to 100 years", value)
    return length


def parse_bar_length(every: Any) -> int:
    """Like `parse_duration`, but a length in months or years must be a whole number of months."""
    length = parse_duration("every", every)
    units = [unit.lower() for _, unit in _TERM.findall(every)] if isinstance(every, str) else []
    if length % MONTH and any(_UNIT_LENGTHS[unit] >= MONTH for unit in units):
        raise ArgumentError("every", 'a whole number of months, such as "1mo" or "3mo"', every)
    return length


def format_duration(length: int) -> str:
    """Format nanoseconds in the largest unit that divides them. Snapshots store this text.

    >>> format_duration(90 * SECOND)
    '90s'
    """
    names, size = next(unit for unit in _DURATION_UNITS.items() if length % unit[1] == 0)
    return f"{length // size}{names.split()[0]}"


def _parse_terms(text: str) -> list[Fraction]:
    """Return the nanoseconds of each number-and-unit term, or no terms if `text` is invalid."""
    terms = _TERM.findall(text)
    # pandas reads "M" and "MS" as months, which have no fixed length.
    is_valid = all(unit.lower() in _UNIT_LENGTHS and unit not in ("M", "MS") for _, unit in terms)
    if _TERM.sub("", text) or not is_valid:
        return []
    return [Fraction(number) * _UNIT_LENGTHS[unit.lower()] for number, unit in terms]
