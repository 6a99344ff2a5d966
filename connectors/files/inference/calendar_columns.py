"""Inference of times that are spread over a year column and others, or over the header."""

import itertools
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamts.connectors.files import aliases
from streamts.connectors.files.inference.sample import Column, Sample, find_best_matches, get_names
from streamts.connectors.files.parsers.date_formats import MONTH_NUMBERS, MONTH_PATTERN
from streamts.connectors.files.table_reader import SAMPLE_ROWS
from streamts.kernels.arrays import Vector

YEARS, DAYS = range(1700, 2100), range(1, 32)
PERIOD_PATTERN = rf"{MONTH_PATTERN}\.?|m[01]\d|q0?[1-4]"
TIME_OF_DAY_NAME = re.compile(r"(\d\d?:\d\d)(:00)?( ?- ?\d\d?:\d\d(:00)?)?")
MIN_TIMES_OF_DAY = 23


def has_years(column: Column) -> bool:
    """Return whether `column` has years that mostly ascend, or mostly descend, one at a time."""
    numbers = column.numbers[:SAMPLE_ROWS]  # later rows of the sample are not consecutive
    steps = np.diff(numbers[np.isfinite(numbers)])
    consecutive_count = max(np.sum(steps == 1), np.sum(steps == -1))
    is_ordered = consecutive_count >= 0.8 * np.count_nonzero(steps)
    return _has_integers(column, YEARS) and bool(is_ordered or column.stem.endswith("year"))


def find_calendar_fields(sample: Sample) -> Sample:
    """Return a year column, its month or quarter, and any day, hour and minute, or else []."""
    numeric = [column for column in sample if column.is_numeric]
    years = find_best_matches(numeric, ["year"])
    periods = find_best_matches(numeric, ["month", "quarter"])
    counters = [c for c in numeric if c.stem in ("day", "hour") or _may_count_days(c)]
    days, hours = (find_best_matches(counters, names) for names in (aliases.DAYS, aliases.HOURS))
    minutes = find_best_matches(numeric, ["minute"]) or (hours and find_minutes(sample, hours[0]))
    for index, (previous, column) in enumerate(itertools.pairwise(sample)):
        if not periods and (years or has_years(previous)) and _has_months_or_quarters(column):
            years, periods = years or [previous], [column]
            unnamed = [c for c in sample[index + 2 : index + 3] if c.name.isdecimal()]
            days = days or [c for c in unnamed if _has_integers(c, DAYS)]
    fields = itertools.takewhile(bool, [years, periods, days, hours, minutes])
    return [matches[0] for matches in fields] if periods else []


def find_time_copies(sample: Sample, times: Vector) -> Sample:
    """Return the numeric columns of `sample` that are the year, month or date of `times`."""
    dates = pa.array(np.nan_to_num(times).astype("M8[ns]"))
    years, months, days = (np.asarray(f(dates)) for f in (pc.year, pc.month, pc.day))
    fields = [years, 100 * years + months, 10_000 * years + 100 * months + days]
    fields += [months] * (np.unique(years).size > 2)  # a short series may equal them by chance
    numeric = [column for column in sample if column.is_numeric and column.count > 1]
    return [c for c in numeric if any(np.sum(c.numbers == field) == c.count for field in fields)]


def find_minutes(sample: Sample, hours: Column) -> Sample:
    """Return a list with the column after `hours`, if they are the minutes and hours of a clock."""
    following = sample[sample.index(hours) + 1 :][:1] if _has_integers(hours, range(24)) else []
    return [c for c in following if c.stem in aliases.MINUTES and _has_integers(c, range(60))]


def _may_count_days(column: Column) -> bool:
    """Return whether `column` has the steps of days or hours, unlike a price named DIA or HH."""
    is_step = abs(np.diff(column.numbers)) <= 1
    return _has_integers(column, range(32)) and bool(is_step.sum() > 0.7 * is_step.size)


def _has_months_or_quarters(column: Column) -> bool:
    """Return whether `column` has their names or codes, or has the name and steps of months."""
    has_name = column.stem in [*aliases.MONTHS, "period"] or column.name.isdecimal()
    if not (has_name and _has_integers(column, range(1, 13))):
        return column.matches(PERIOD_PATTERN)
    is_step = np.isin(abs(np.diff(column.numbers)), [0, 1, 11])
    return bool(is_step.sum() > 0.95 * is_step.size and column.distinct_count > 4)


def find_period_columns(sample: Sample, time: Column) -> dict[str, str]:
    """Return, by column name, the part of the day or of the year `time` that the column holds."""
    names = get_names(sample)
    if _has_integers(time, YEARS):
        return _find_months(names) or _find_quarters(names)
    return _find_times_of_day(names) if time.is_date_only else {}


def _find_months(names: list[str]) -> dict[str, str]:
    """Return the month of each of `names` that is one, if they are a calendar year in order."""
    months = {n: number for n in names if (number := MONTH_NUMBERS.get(n.lower().rstrip(".")))}
    is_year = list(months.values()) in (list(range(1, 13)), list(range(12, 0, -1)))
    return {name: f"M{number:02}" for name, number in months.items()} if is_year else {}


def _find_quarters(names: list[str]) -> dict[str, str]:
    quarters = {name: name.upper() for name in names if re.fullmatch(r"(?i)q\d+", name)}
    return quarters if sorted(quarters.values()) == ["Q1", "Q2", "Q3", "Q4"] else {}


def _find_times_of_day(names: list[str]) -> dict[str, str]:
    """Return the start of each of `names` that is a time or an interval, if they ascend."""
    times = {n: match[1].zfill(5) for n in names if (match := TIME_OF_DAY_NAME.fullmatch(n))}
    if len(times) < MIN_TIMES_OF_DAY:
        return {}
    if times[last := next(reversed(times))] == "00:00":
        times[last] = "24:00"
    return times if all(a < b for a, b in itertools.pairwise(times.values())) else {}


def _has_integers(column: Column, allowed: range) -> bool:
    numbers = column.numbers[np.isfinite(column.numbers)]
    return bool(numbers.size and np.isin(numbers, allowed).all())
