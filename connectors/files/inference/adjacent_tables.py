"""Detection of tables that stand side by side, each with its own time column.

A terminal or a spreadsheet exports several instruments that way. Their rows are unrelated, so one
time column for all of them would shift a series at each holiday that the others do not have.
"""

import itertools
import re
from collections.abc import Sequence

import numpy as np

from streamts.connectors.files import aliases, arrays
from streamts.connectors.files.formats.csv_cells import is_date
from streamts.connectors.files.inference.calendar_columns import has_years
from streamts.connectors.files.inference.sample import Column, Sample, parse_sample_times
from streamts.connectors.files.inference.value_columns import NON_MEASUREMENTS
from streamts.connectors.files.options import ReadOptions
from streamts.connectors.files.table_reader import FILE_COLUMN, TableReader
from streamts.kernels.arrays import Vector

MIN_INTERVAL_RATIO = 1.5  # of the intervals of two time columns that have different frequencies


def find_adjacent_tables(table: TableReader, sample: Sample, options: ReadOptions) -> list[Sample]:
    """Return the columns of each table in `sample`, which is that of `table`."""
    files = [column for column in sample if column.name == FILE_COLUMN]
    columns = sample[len(files) :]
    roles = [column for column in columns if _is_time(column) or _is_value(column)]
    # Each table has a time and then values, unless each has values and then a time.
    step = -1 if roles and _is_time(roles[-1]) and not _is_time(roles[0]) else 1
    tables = (groups := _split_at_times(columns[::step]))[:1]
    for group in groups[1:]:
        if _are_separate(table, tables[-1], group, options):
            tables.append(group)
        else:
            tables[-1] += group
    # A table that starts with its time shares the labels of the first one.
    labels = list(itertools.takewhile(lambda c: not (c.is_numeric or c.is_date), columns[::step]))
    tables[1:] = [labels * _is_time(group[0]) + group for group in tables[1:]]
    return [files + group[::step] for group in tables[::step]]


def find_titles(table: TableReader, tables: list[Sample]) -> list[str]:
    """Return the cell above each of `tables`, from the first row that has exactly one for each."""
    groups = [[c.name for c in columns if c.is_numeric or c.is_date] for columns in tables]
    for row in table.title_rows:
        cells = [{row.get(name, "") for name in names} - {""} for names in groups]
        titles = [title for title, *others in filter(None, cells) if not (others or is_date(title))]
        if len(set(titles)) == len(tables):
            return titles
    return [""] * len(tables)


def have_separate_layouts(a: Sample, b: Sample, options: ReadOptions) -> bool:
    """Return whether the times have one name or an empty column between them, and are no copies."""
    times = _get_time(a), _get_time(b)
    if _are_copies(*times) or all(column.name.isdecimal() for column in a + b):
        return False
    has_gap = any(column.name.isdecimal() and not column.count for column in (a[-1], b[0]))
    return _have_equal_names(*times) or (has_gap and bool(_parse_sorted_times(times, options)))


def find_joined_columns(
    table: TableReader, own: Sample, other: Sample, options: ReadOptions
) -> Sample:
    """Return `other` without its times, if each of its rows is the latest at the time of `own`."""
    pair = _get_time(own), _get_time(other)
    if _are_copies(*pair):
        is_joined = not _have_unequal_cells(table, *pair)
    else:
        times, others = (np.nan_to_num(parse_sample_times([c], options), nan=-np.inf) for c in pair)
        known = np.sort(np.append(others, -np.inf))
        is_joined = np.array_equal(known[known.searchsorted(times, "right") - 1], others)
    return [column for column in other if is_joined and not _is_time(column)]


def _are_separate(table: TableReader, a: Sample, b: Sample, options: ReadOptions) -> bool:
    """Return whether the groups of columns `a` and `b`, each with a time, are different tables."""
    time_a, time_b = _get_time(a), _get_time(b)
    has_one_name = _have_equal_names(time_a, time_b) and not time_a.name.isdecimal()
    if has_one_name or have_separate_layouts(a, b, options):
        return True
    if options.time:
        return False
    names = [(frozenset(_get_time(group).words), _get_value_words(group)) for group in (a, b)]
    if all(time & values for time, values in names) and len({t - v for t, v in names}) == 1:
        return True
    if not (times := _parse_sorted_times([time_a, time_b], options)):
        return False
    if _are_copies(time_a, time_b):  # a local time may leave UTC later, but a date does not
        return time_a.is_date_only and _have_unequal_cells(table, time_a, time_b)
    short, long = sorted(abs(np.median(np.diff(values))) for values in times)
    offsets = np.subtract(*(values[: min(map(len, times))] for values in times))
    has_drift = offsets.min() <= 0 <= offsets.max() and abs(offsets).max() >= short
    has_own_rows = all(c.count <= _get_time(t).count for t in (a, b) for c in filter(_is_value, t))
    has_other_length = has_own_rows and abs(time_a.count - time_b.count) > 1
    has_other_frequency = long > MIN_INTERVAL_RATIO * short
    return bool(has_other_length or has_other_frequency or (has_drift and time_a.is_date_only))


def _are_copies(a: Column, b: Column) -> bool:
    return bool(a.text.equals(b.text))


def _have_unequal_cells(table: TableReader, a: Column, b: Column) -> bool:
    """Return whether the columns `a` and `b`, which are equal in the sample, differ in any row."""
    for block in table.read_blocks([a.name, b.name]):
        first, second = (arrays.convert_to_text(block.columns[c.name]) for c in (a, b))
        if not first.equals(second):
            return True
    return False


def _split_at_times(columns: Sample) -> list[Sample]:
    """Split `columns` before each time and its labels, if values precede and follow that time."""
    tables, has_values = list[Sample](), False
    for is_time, run in itertools.groupby(columns, _is_time):
        group = list(run)
        if is_time and has_values and any(map(_is_time, tables[-1])):
            end = max(index for index, c in enumerate(tables[-1], 1) if c.is_numeric or not c.count)
            tables[-1:] = tables[-1][:end], tables[-1][end:]
        tables[-1:] = [(tables[-1] if tables else []) + group]
        has_values = any(map(_is_value, group))
    if len(tables) > 1 and not has_values:
        tables[-2:] = [tables[-2] + tables[-1]]
    return tables


def _parse_sorted_times(columns: Sequence[Column], options: ReadOptions) -> list[Vector]:
    """Return the times of `columns`, or [] unless each is strictly monotonic and has no gap."""
    times = [parse_sample_times([column], options)[: column.count] for column in columns]
    is_sorted = all(s.size > 1 and ((s > 0).all() or (s < 0).all()) for s in map(np.diff, times))
    return times if is_sorted else []


def _get_time(table: Sample) -> Column:
    return next(filter(_is_time, table))


def _have_equal_names(a: Column, b: Column) -> bool:
    """Return whether the names are equal except for a number, as in "Date" and "Date.1"."""
    return len({re.sub(r"[\W\d_]", "", column.name.lower()) for column in (a, b)}) == 1


def _get_value_words(table: Sample) -> set[str]:
    return {word for column in table if _is_value(column) for word in column.words}


def _is_time(column: Column) -> bool:
    if not column.is_numeric:
        return column.is_date
    if column.has_word(aliases.TIME_WORDS):
        return column.is_epoch or column.is_date_only
    return column.distinct_count == column.count > 2 and has_years(column)


def _is_value(column: Column) -> bool:
    is_measurement = not column.has_word_in_short_name(NON_MEASUREMENTS, aliases.CODES)
    return column.is_numeric and is_measurement and not _is_time(column)
