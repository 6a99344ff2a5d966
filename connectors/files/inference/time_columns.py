"""Inference of the columns that hold the time of each row."""

import re

import numpy as np

from streamts.connectors.files import aliases
from streamts.connectors.files.errors import ReadError, format_names
from streamts.connectors.files.inference.calendar_columns import (
    find_calendar_fields,
    has_years,
)
from streamts.connectors.files.inference.clock_columns import find_fraction, find_time_of_day
from streamts.connectors.files.inference.sample import (
    Column,
    Sample,
    compute_mean_distance,
    count_distinct_rows,
    drop_columns,
    find_best_matches,
    get_names,
    parse_sample_times,
)
from streamts.connectors.files.options import ReadOptions
from streamts.connectors.files.parsers.date_cells import MAX_UTC_OFFSET
from streamts.connectors.files.parsers.date_parser import (
    COMPACT_PATTERN,
    DOTTED_MONTH_PATTERN,
    NUMERIC_MONTH_PATTERN,
    TIME_PATTERN,
    find_periods,
    has_two_digit_years,
)
from streamts.connectors.files.parsers.time_parts import count_fraction_digits
from streamts.connectors.files.parsers.time_zones import is_zone_name
from streamts.connectors.files.table_reader import ZONE_COLUMN
from streamts.durations import DAY, HOUR, infer_epoch_scale
from streamts.kernels.arrays import Vector

UTC_OFFSET_NAME = re.compile(
    r"(?i)(?<![a-z])(?:utc|gmt)(?: ?([-+]) ?(\d\d?)(?::?(\d\d))?)?(?![a-z]|\W{0,3}\d)"
)
PERIOD_END_NAME = re.compile("close|end|stop|until|next|expir|^to|to$")
UTC_OFFSET_STEP = HOUR // 4


def infer_time_columns(sample: Sample, options: ReadOptions) -> Sample:
    """Return the columns of `sample` that together form the timestamp, or an empty list."""
    time = _select_time_columns(sample, options)
    if options.tz or not time or not _is_local(time):
        return time
    return _find_utc_equivalent(time, drop_columns(sample, time), options) or time


def find_date_columns(sample: Sample, options: ReadOptions) -> list[str]:
    """Return the names that are years or dates, if the rows have labels and no times."""
    names = find_periods(get_names(sample))
    others = [column for column in sample if column.name not in names]
    if not (names and any(column.count and not column.is_numeric for column in others)):
        return []
    return [] if infer_time_columns(others, options) else names


def is_near_times(
    column: Column, times: Vector, options: ReadOptions, max_distance: int = DAY
) -> bool:
    """Return whether `column` is another timestamp of the rows that have `times`."""
    return compute_mean_distance(parse_sample_times([column], options), times) <= max_distance


def find_stated_zone(time: Sample, sample: Sample, options: ReadOptions) -> str | None:
    """Return the zone that a document states for `time`, or its name: "Time (Europe/Paris)"."""
    for column in (c for c in sample if c.name == ZONE_COLUMN and _is_local(time)):
        if column.distinct_count > 1 and not options.tz:
            raise ReadError("the series have local times in different zones", "tz")
        return str(column.text[0])
    header = " ".join(get_names(time)).replace("\u2212", "-")
    if zones := list(filter(is_zone_name, re.findall(r"[A-Z][a-z]+(?:/[A-Z][-+\w]+)+", header))):
        return str(zones[0])
    if not (match := UTC_OFFSET_NAME.search(header)):
        return None
    sign, hours, minutes = match.groups()
    return f"{sign}{hours:0>2}:{minutes or '00'}" if sign else "UTC"


def _find_utc_equivalent(local: Sample, others: Sample, options: ReadOptions) -> Sample:
    """Return the epoch or zoned column of `others` that differs from `local` by a UTC offset."""
    local_times, max_offsets = parse_sample_times(local, options), {}
    for column in others:
        if (column.is_epoch or _has_zone(column)) and not PERIOD_END_NAME.search(column.stem):
            offsets = local_times - parse_sample_times([column], options)
            offsets = np.unique(offsets[np.isfinite(offsets)].round(-4))  # without the float error
            # A zone has one offset, or a second for daylight saving time.
            is_zone = offsets.size == 1 or np.array_equal(np.diff(offsets), [HOUR])
            has_same_resolution = column.distinct_count >= 0.9 * count_distinct_rows(local)
            if is_zone and has_same_resolution and not offsets[0] % UTC_OFFSET_STEP:
                max_offsets[column] = abs(offsets).max()
    if 0 in max_offsets.values():  # the local times are in UTC
        return []
    return [column for column, offset in max_offsets.items() if offset <= MAX_UTC_OFFSET][:1]


def _select_time_columns(sample: Sample, options: ReadOptions) -> Sample:
    numeric = [column for column in sample if column.is_numeric]
    times_of_day = [c for c in sample if not c.is_numeric and c.matches(TIME_PATTERN)]
    epochs = [column for column in sample if column.is_epoch or column.matches(COMPACT_PATTERN)]
    epochs = [c for c in epochs if not (count_fraction_digits(c.name) and c.matches(r"\d{1,9}", 1))]
    times = [c for c in sample if c.is_date or (c in epochs and c.has_word(aliases.TIMES))]
    has_times = any(column.is_date or column.distinct_count > 1 for column in times)
    if not has_times:
        fields = find_calendar_fields(sample)
        months = [c for c in sample[:1] if c.name == "1" and c.is_unique]
        months = [column for column in months if column.matches(NUMERIC_MONTH_PATTERN, 1)]
        is_complete = fields and not fields[-1].is_sparse
        if parts := fields if is_complete or epochs else months or fields:
            return parts
    if any(not c.is_date_only and not c.has_word(aliases.RECEIPTS) for c in times):
        times = [column for column in times if not column.has_word(aliases.RECEIPTS)]
    # Beside finer times, a week or a quarter is a calendar field or a delivery period.
    max_count = max((c.distinct_count for c in times), default=0)
    times = [c for c in times if c.distinct_count == max_count or not _has_weeks_or_quarters(c)]
    unparsed = [c for c in sample if c not in times_of_day and c.name != "index"]
    candidates = (
        find_best_matches(times, aliases.TIMES)
        or [column for column in times if column.is_date]
        or times
        or find_best_matches(unparsed, aliases.TIMES)
        or _filter_unnamed_epochs([c for c in epochs if c.name.isdecimal() or c is sample[0]])
        or _filter_unnamed_epochs([c for c in epochs if c.matches(COMPACT_PATTERN, 1)])
    )
    if not candidates:
        first = [c for c in sample[:1] if options.time_format or _has_years_or_months(c)]
        return first or [c for c in sample if "year" in c.stem and _has_years_or_months(c)][:1]
    if not (time := _select_event_time(candidates, options)).is_date_only:
        return [time, *find_fraction(time, numeric)]
    time_of_day = find_time_of_day(sample, time, options)
    datetimes = [column for column in times if not (column.is_date_only or column.is_constant)]
    if datetimes and not time_of_day and time.distinct_count < time.count:
        if not all(_are_related(time, column, options) for column in datetimes):
            raise _create_ambiguity_error([time, *datetimes])
        return [_select_event_time(datetimes, options)]
    return [time, *time_of_day]


def _has_weeks_or_quarters(column: Column) -> bool:
    matches = column.dates.match_formats(lambda f: f.months_per_period > 1 or "w" in f.fields)
    return bool(matches.sum() > column.count / 2)


def _has_years_or_months(column: Column) -> bool:
    """Return whether `column` has several years, or months such as "Jan24" or "01.2024"."""
    has_months = has_two_digit_years(column.text) or column.matches(DOTTED_MONTH_PATTERN)
    return has_months or (has_years(column) and column.distinct_count > 1)


def _filter_unnamed_epochs(epochs: Sample) -> Sample:
    """Return `epochs` without the volumes, which are unsorted, and the IDs among them."""
    steps = {c: np.diff(c.numbers) for c in epochs if c.is_unique or not c.has_word(aliases.CODES)}
    epochs = [c for c, s in steps.items() if min((s < 0).sum(), (s > 0).sum()) <= s.size / 10]
    # A trade ID may be a plausible number of seconds, but is too small for a finer unit.
    scales = {column: infer_epoch_scale(np.fmax.reduce(column.numbers)) for column in epochs}
    return [column for column in epochs if scales[column] == min(scales.values())]


def _select_event_time(columns: Sample, options: ReadOptions) -> Column:
    """Return the earliest of `columns`, such as a bar's start or an exchange's time.

    Ignore a constant, such as the start of a query, and prefer a time that is filled and has a
    zone. Raise `ReadError` if the times are unrelated.
    """
    columns = [column for column in columns if column.distinct_count > 1] or columns
    if len(columns) == 1:
        return columns[0]
    dense = [c for c in columns if c.count >= max(other.count for other in columns) / 10]
    selected = min(
        dense, key=lambda c: (_is_naive(c), np.nanmean(parse_sample_times([c], options)))
    )
    if all(_are_related(selected, column, options, 7 * DAY) for column in columns):
        return selected
    raise _create_ambiguity_error(columns)


def _are_related(a: Column, b: Column, options: ReadOptions, max_distance: int = DAY) -> bool:
    return is_near_times(a, parse_sample_times([b], options), options, max_distance)


def _create_ambiguity_error(columns: Sample) -> ReadError:
    names = get_names(columns)
    return ReadError(f"the time could be any of {format_names(names)}", "time", names[:3])


def _has_zone(column: Column) -> bool:
    return column.is_date and column.matches(r".*:\d\d[.,\d]* ?(z|utc|gmt|[-+]\d|\w+/).*")


def _is_local(time: Sample) -> bool:
    return _is_naive(time[0]) or time[-1].matches(TIME_PATTERN)


def _is_naive(column: Column) -> bool:
    return column.is_date and not (_has_zone(column) or column.is_date_only)
