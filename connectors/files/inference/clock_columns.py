"""Inference of the columns that refine a time: a time of day, a period, or fractional seconds."""

import re

import numpy as np
import pyarrow.compute as pc

from streamts.connectors.files import aliases
from streamts.connectors.files.inference.calendar_columns import find_minutes
from streamts.connectors.files.inference.sample import (
    Column,
    Sample,
    drop_columns,
    find_best_matches,
    parse_sample_times,
)
from streamts.connectors.files.options import ReadOptions
from streamts.connectors.files.parsers.date_parser import TIME_PATTERN
from streamts.connectors.files.parsers.time_parts import count_fraction_digits
from streamts.connectors.files.table_reader import SAMPLE_ROWS
from streamts.durations import DAY, HOUR
from streamts.kernels.arrays import Vector

CLOCK_NAMES = "time", "hour"  # in such a column, 1 is 01:00 and not the first hour
COMPACT_CLOCK_PATTERN = r"(([01]?\d|2[0-4])?[0-5])?\d([0-5]\d)?"
# A forecast's hour is a label, and an "hour ending" does not count the hours since midnight.
PERIOD_NAME = re.compile(
    rf"(settlement|trading)?(period|interval)(id|no)?|時刻.*|(?P<hour>{'|'.join(aliases.HOURS)})"
)
INTERVAL_START_PATTERN = r"^(?P<hour>\d\d?)(?::\d\d)?\pZ?\p{Pd}\pZ?\d\d?(?::\d\d)?$"
PERIODS_PER_DAY = 24, 48, 96, 288
MAX_DAY_LENGTH = DAY + HOUR  # at the end of daylight saving time
MIN_ORDERED_ROWS = 10  # fewer may be sorted by chance


def find_time_of_day(sample: Sample, date: Column, options: ReadOptions) -> Sample:
    """Return the column of `sample` with the time of day of `date` and any fraction, or else []."""
    numeric = [column for column in drop_columns(sample, [date]) if column.is_numeric]
    clocks = [column for column in sample if not column.is_numeric and column.matches(TIME_PATTERN)]
    following = sample[sample.index(date) + 1 :][:1]
    matches = (
        find_best_matches(clocks, aliases.TIMES)
        or [column for column in following if column in clocks]
        or [column for column in sample if date.has_repeats and _has_intervals_of_day(column)]
        or find_best_matches(
            numeric, aliases.DAYS if date.matches(r"\d{4}-\d\d", 1) else CLOCK_NAMES
        )
        or [c for c in numeric if c.stem == date.stem.replace("date", "time") and not c.is_epoch]
        or [column for column in numeric if _is_period_of_day(date, column, options)]
        or [column for column in clocks if _is_sort_key(date, column, options)]
        or [column for column in following if len(numeric) > 1 and _is_compact_clock(date, column)]
    )
    if not matches:
        return []
    return [matches[0], *(find_fraction(matches[0], numeric) or find_minutes(sample, matches[0]))]


def find_fraction(time: Column, numeric: Sample) -> Sample:
    """Return a list with any column, such as "millis", that has the fractional seconds of `time`.

    Unlike a duration, it orders the rows of each second, or is named like `time`.
    """
    is_tie = np.diff(time.codes) == 0
    for column in numeric if time.matches(r".*:\d\d:\d\d|\d{10}", 1) else ():
        digit_count = count_fraction_digits(column.name)
        if not (digit_count and column.matches(rf"\d{{1,{digit_count}}}", 1)):
            continue
        signs = np.sign(np.nan_to_num(np.diff(column.numbers)))[is_tie]
        is_ordered = abs(signs.sum()) > max(0.9 * np.count_nonzero(signs), MIN_ORDERED_ROWS)
        if is_ordered or (time.words[:-1] and time.words[:-1] == column.words[:-1]):
            return [column]
    return []


def parse_row_times(time: Sample, options: ReadOptions) -> tuple[Vector, int]:
    """Return the times of the columns `time`, and `ColumnSelection.period_length`."""
    is_numbered = len(time) == 2 and time[1].stem not in [*CLOCK_NAMES, *aliases.DAYS]
    if not (length := _find_period_length(*time) if is_numbered else 0):
        return parse_sample_times(time, options), 0
    return parse_sample_times(time[:1], options) + (time[1].numbers - 1) * length, length


def _find_period_length(date: Column, column: Column) -> int:
    """Return the nanoseconds per period if `column` numbers those of each `date` from 1, or 0."""
    has_whole_day = date.distinct_count > 1 or len(date.cells) < SAMPLE_ROWS
    if not (date.is_date_only and has_whole_day and column.matches(r"\d+(\.0+)?", 1)):
        return 0
    first, last = np.nanmin(column.numbers), np.nanmax(column.numbers)
    counts = (count for count in PERIODS_PER_DAY if count <= last <= count * MAX_DAY_LENGTH / DAY)
    return next((DAY // count for count in counts if first == 1), 0)


def _is_period_of_day(date: Column, column: Column, options: ReadOptions) -> bool:
    """Return whether `column` counts the hours from 0, or the periods from 1, of daily `date`s."""
    if not (date.has_repeats and (name := PERIOD_NAME.fullmatch(column.stem))):
        return False
    length = _find_period_length(date, column)
    if not (length == HOUR or set(column.numbers) == set(range(24)) if name["hour"] else length):
        return False
    day_steps = np.diff(np.unique(parse_sample_times([date], options)))
    is_daily = not day_steps.size or DAY in day_steps
    return is_daily and bool(np.mean(abs(_get_steps_within_days(date, column.numbers)) <= 1) > 0.9)


def _has_intervals_of_day(column: Column) -> bool:
    """Return whether `column` has intervals such as "09 - 10" that start in every hour."""
    hours = pc.extract_regex(column.text, INTERVAL_START_PATTERN).drop_null().field("hour")
    return set(map(int, hours.unique().to_pylist())) == set(range(24))


def _is_compact_clock(date: Column, column: Column) -> bool:
    """Return whether `column` has times such as 0930 or 93000, and not the codes of a panel."""
    numbers, is_label = column.numbers, column.has_word(aliases.LABELS, aliases.CODES, ["strike"])
    if is_label or not (date.has_repeats and column.matches(COMPACT_CLOCK_PATTERN, 1)):
        return False
    steps = _get_steps_within_days(date, numbers)
    is_in_range = 100 <= (last := np.nanmax(numbers)) <= 2400 or last >= 10_000
    if not (is_in_range and _is_mostly_monotonic(steps)):
        return False
    # Unlike codes, times skip from 59 to 00: bars are evenly spaced in base 60, and ticks fill it.
    base_60 = _get_steps_within_days(date, numbers - 40 * (numbers // 100 + numbers // 10_000 * 60))
    is_even = _compute_mode_fraction(base_60) > max(_compute_mode_fraction(steps), 0.8)
    is_filled = np.unique(numbers % 100).size > 55 and column.distinct_count > 60
    return is_even or is_filled or (column.name.isdecimal() and column.is_unique)


def _compute_mode_fraction(steps: Vector) -> float:
    return float(np.unique_counts(steps[steps != 0]).counts.max() / np.count_nonzero(steps))


def _is_sort_key(date: Column, time_of_day: Column, options: ReadOptions) -> bool:
    """Return whether most rows have the `date` of the previous row, sorted by `time_of_day`."""
    steps = _get_steps_within_days(date, parse_sample_times([date, time_of_day], options))
    return steps.size > max((len(date.cells) - 1) / 2, MIN_ORDERED_ROWS) and _is_mostly_monotonic(
        steps
    )


def _get_steps_within_days(date: Column, numbers: Vector) -> Vector:
    return np.nan_to_num(np.diff(numbers)[np.diff(date.codes) == 0])


def _is_mostly_monotonic(steps: Vector) -> bool:
    return bool(abs(np.sign(steps).sum()) > 0.9 * np.count_nonzero(steps))
