"""Parsing of a column of dates: the grammar runs once per shape, and a kernel once per cell."""

import re
from collections.abc import Callable
from datetime import date
from enum import IntEnum
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamts.connectors.files.arrays import Mask
from streamts.connectors.files.parsers.date_formats import DateFormat, find_format
from streamts.connectors.text_parsers import FRACTION_SCALES, ZERO, get_byte
from streamts.durations import DAY, HOUR, SECOND
from streamts.kernels.arrays import Bytes, IntMatrix, Ints, Offsets
from streamts.kernels.jit import inline, jit_entry

MIN_YEAR, MAX_YEAR = 1678, 2261  # the range of int64 nanoseconds
MIN_COMPACT_YEAR = 1900  # 1701011200 is more likely an epoch time than an hour in 1701
MINUTE, MAX_UTC_OFFSET = 60 * SECOND, 14 * HOUR
MISSING_TIME = np.iinfo(np.int64).min
# The first day of each month from `MIN_YEAR` on, in days since 1970.
MONTH_STARTS = np.arange(f"{MIN_YEAR}", f"{MAX_YEAR + 2}", dtype="M8[M]").astype("M8[D]").view(int)

FIELD_LETTERS = "ymwdHMSfZzEo"  # see `DateFormat.fields`


class Field(IntEnum):
    """The index in a layout of a field's byte offset, which its digit count follows."""

    YEAR, MONTH, WEEK, DAY, HOUR, MINUTE, SECOND, FRACTION = range(0, 16, 2)
    OFFSET_HOUR, OFFSET_MINUTE, END_HOUR, PADDING = range(16, 24, 2)


class Constant(IntEnum):
    """The index in a layout of a property of its format."""

    MONTH, MONTHS_PER_PERIOD, YEAR_OFFSET, MIN_YEAR, MERIDIEM, SIGN = range(24, 30)


class ParsedTimes(NamedTuple):
    """Local (wall-clock) times and their UTC offsets, both in nanoseconds."""

    local: Ints
    valid: Mask
    has_offset: Mask | bool = False
    utc_offset: Ints | int = 0


class DateCells:
    """Text cells grouped by their shape, which can be parsed in any date order."""

    def __init__(self, text: pa.Array) -> None:
        _, offsets, data = (text := pa.concat_arrays([text.fill_null("")])).buffers()
        self._offsets, self._text = np.frombuffer(offsets, np.int32), np.frombuffer(data, np.uint8)
        digits = self._text - ZERO
        shapes = pa.py_buffer(self._text - digits * (digits < 10))
        shapes = pa.StringArray.from_buffers(len(text), offsets, shapes).dictionary_encode()
        self._codes, self._shapes = shapes.indices.to_numpy(), shapes.dictionary.to_pylist()
        self._formats = list(map(find_format, self._shapes))

    @cached_property
    def has_ambiguous_order(self) -> Mask:
        return self.match_formats(lambda date_format: "1" in date_format.fields)

    @property
    def zones(self) -> list[str]:
        """The names and abbreviations of time zones in the cells."""
        return list(dict.fromkeys(f.zone for f in self._formats if f and f.zone))

    def match_zone(self, zone: str) -> Mask:
        return self.match_formats(lambda date_format: date_format.zone == zone)

    def match_formats(self, predicate: Callable[[DateFormat], object]) -> Mask:
        """Return which cells have a format for which `predicate` is true."""
        matches = np.array([bool(f and predicate(f)) for f in self._formats], bool)
        return matches.take(self._codes) if matches.any() else np.zeros(self._codes.size, bool)

    def parse_times(self, date_order: str) -> ParsedTimes:
        """Parse every cell, using `date_order` for those whose order is ambiguous."""
        layouts = np.zeros((len(self._shapes), max(Constant) + 1), np.int64)
        for code, date_format in enumerate(self._formats):
            if date_format:
                layouts[code] = _build_layout(self._shapes[code], date_format, date_order)
        local, utc_offset = np.zeros((2, self._codes.size), np.int64)
        cells = self._text, self._offsets, self._codes
        _parse_cells(*cells, layouts, MONTH_STARTS, get_latest_year(), local, utc_offset)
        has_offset = self.match_formats(lambda date_format: date_format.sign)
        return ParsedTimes(local, local != MISSING_TIME, has_offset, utc_offset)

    def find_valid_cells(self) -> Mask:
        """Return which cells are valid in some date order."""
        orders = ["dmy", "mdy", "ymd"] if self.has_ambiguous_order.any() else ["dmy"]
        return np.any([self.parse_times(order).valid for order in orders], axis=0)


def get_latest_year() -> int:
    """Return the last of the hundred years that two digits can denote."""
    return date.today().year + 10


@lru_cache(4096)
def _build_layout(shape: str, date_format: DateFormat, date_order: str) -> list[int]:
    """Return the items of `Field` and `Constant` for the cells that have `shape`."""
    fields = date_format.fields.translate(str.maketrans("123", date_order))
    if date_order == "ymd" and date_format.month and fields.count("y") == 2:
        fields = re.sub("^ddyy", "yydd", fields)
    offsets = [offset for offset, byte in enumerate(shape.encode()) if byte == ZERO]
    spans = [(offsets[fields.find(name)], min(fields.count(name), 9)) for name in FIELD_LETTERS]
    return [
        *(item for span in spans for item in span),
        date_format.month or 1,
        date_format.months_per_period,
        date_format.year_offset,
        MIN_COMPACT_YEAR if date_format.is_compact else MIN_YEAR,
        {"a": 0, "p": 12}.get(date_format.meridiem, -1),
        date_format.sign,
    ]


@jit_entry
def _parse_cells(
    text: Bytes,
    offsets: Offsets,
    codes: Offsets,
    layouts: IntMatrix,
    month_starts: Ints,
    latest_year: int,
    local: Ints,
    utc_offset: Ints,
) -> None:
    """Fill `local` and `utc_offset`. An invalid cell's time is `MISSING_TIME`."""
    for row in range(codes.size):
        cell, layout = text[offsets[row] :], layouts[codes[row]]
        is_date, days = _parse_date(cell, layout, month_starts, latest_year)
        is_clock, nanoseconds = _parse_clock(cell, layout)
        offset = _parse_field(cell, layout, Field.OFFSET_HOUR, 0) * HOUR
        offset += _parse_field(cell, layout, Field.OFFSET_MINUTE, 0) * MINUTE
        is_valid = is_date and is_clock and offset <= MAX_UTC_OFFSET
        local[row] = days * DAY + nanoseconds if is_valid else MISSING_TIME
        utc_offset[row] = layout[Constant.SIGN] * offset


@inline
def _parse_field(cell: Bytes, layout: Ints, field: Field, default: int) -> int:
    start, digit_count, number = layout[field.value], layout[field.value + 1], 0
    for index in range(start, start + digit_count):
        number = 10 * number + get_byte(cell, index) - ZERO
    return number if digit_count else default


@inline
def _parse_date(
    cell: Bytes, layout: Ints, month_starts: Ints, latest_year: int
) -> tuple[bool, int]:
    """Return whether the date of `cell` is valid, and its days since 1970."""
    year = _parse_field(cell, layout, Field.YEAR, 0)
    if layout[Field.YEAR + 1] == 2:
        year = latest_year - (latest_year - year) % 100
    year += layout[Constant.YEAR_OFFSET]
    month = _parse_field(cell, layout, Field.MONTH, layout[Constant.MONTH]) - 1
    month *= layout[Constant.MONTHS_PER_PERIOD]
    if not (max(layout[Constant.MIN_YEAR], MIN_YEAR) <= year <= MAX_YEAR and 0 <= month < 12):
        return False, 0
    index = 12 * (year - MIN_YEAR) + month
    start = month_starts[index]
    if layout[Field.WEEK + 1]:  # a week belongs to the year of its Thursday, and day 0 is one
        thursday = start + -start % 7 + 7 * (_parse_field(cell, layout, Field.WEEK, 0) - 1)
        return start <= thursday < month_starts[index + 12], thursday - 3
    days = start + _parse_field(cell, layout, Field.DAY, 1) - 1
    is_integer = not _parse_field(cell, layout, Field.PADDING, 0)
    return start <= days < month_starts[index + 1] and is_integer, days


@inline
def _parse_clock(cell: Bytes, layout: Ints) -> tuple[bool, int]:
    """Return whether the time of day of `cell` is valid, and its nanoseconds."""
    hour = _parse_field(cell, layout, Field.HOUR, 0)
    minute = _parse_field(cell, layout, Field.MINUTE, 0)
    second = _parse_field(cell, layout, Field.SECOND, 0)
    is_valid = hour <= 23 + (minute + second == 0)  # 24:00 ends a day
    if layout[Constant.MERIDIEM] >= 0:
        # The meridiem is that of the end of an interval, so 11:30 - 12:00 PM starts before noon.
        end_hour = _parse_field(cell, layout, Field.END_HOUR, hour)
        is_valid = max(hour, end_hour) <= 12
        hour = (hour % 12 + layout[Constant.MERIDIEM] + 12 * (hour % 12 > end_hour % 12)) % 24
    fraction = _parse_field(cell, layout, Field.FRACTION, 0)
    fraction *= FRACTION_SCALES[layout[Field.FRACTION + 1]]
    is_valid = is_valid and minute < 60 and second <= 60
    return is_valid, hour * HOUR + minute * MINUTE + second * SECOND + fraction
