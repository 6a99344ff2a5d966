"""Conversion of a time column to UTC nanoseconds, with inferred format, date order and zone."""

import itertools
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamts.connectors.files import arrays
from streamts.connectors.files.errors import CellError
from streamts.connectors.files.options import ReadOptions
from streamts.connectors.files.parsers import date_parser, epochs
from streamts.connectors.files.parsers.date_cells import (
    MAX_YEAR,
    MIN_YEAR,
    MISSING_TIME,
    DateCells,
    ParsedTimes,
)
from streamts.connectors.files.parsers.date_order import DATE_ORDERS, infer_date_order
from streamts.connectors.files.parsers.number_parser import NUMBER_PATTERNS, NumberParser
from streamts.connectors.files.parsers.time_zones import (
    convert_to_utc,
    is_zone_name,
)
from streamts.connectors.files.table_reader import Lookahead
from streamts.durations import DAY, EPOCH_UNITS
from streamts.graph.arrow.schema import TIME_TYPE
from streamts.graph.arrow.time_zones import NAIVE_TIME_TYPE
from streamts.kernels.arrays import Ints


class TimeParser:
    """Parses the times of one file. A format inferred from one block applies to all later ones."""

    def __init__(self, options: ReadOptions, lookahead: Lookahead = tuple) -> None:
        self._options, self._lookahead, self._zone = options, lookahead, options.zone_name
        self._date_order = options.date_order
        self._epoch_scales: set[int] = set()
        self._rewrite: tuple[str, str] | None = None  # a pattern, and its general form
        # Each of these is None until it has been inferred.
        self._is_epoch: bool | None = None
        self._is_daily: bool | None = None
        self._has_offset: bool | None = None
        self._cell_type: pa.DataType = pa.string()
        self._number_parser = NumberParser(options.decimal, lookahead=lookahead)

    def parse_cells(self, cells: pa.Array, has_value: arrays.Mask | bool = True) -> Ints:
        """Return `cells` as UTC nanoseconds, with `MISSING_TIME` for a null or invalid cell.

        Outside the mask `has_value`, a local time need not exist.
        """
        parsed = local, valid, has_offset, utc_offset = self._parse_local_times(cells, has_value)
        if not valid.any():
            return np.full(valid.size, MISSING_TIME)
        if self._is_daily is None:
            self._is_daily = self._detect_daily_data(parsed)
        if self._is_daily:
            has_offset, utc_offset = False, 0
        elif not self._zone:
            self._reject_mixed_awareness(has_offset, valid)
        times = local - utc_offset if np.any(utc_offset) else local
        if self._zone and not np.all(has_offset):
            is_naive = valid & ~np.asarray(has_offset)
            utc = convert_to_utc(local * is_naive, self._zone, self._options.fold, has_value)
            times = np.where(is_naive, utc, times)
        return times if valid.all() else np.where(valid, times, MISSING_TIME)

    def create_error(self, cells: pa.Array, row: int) -> CellError:
        """Return the error that explains why `cells[row]` is invalid."""
        if arrays.is_text(cells) and self._date_order and not self._options.date_order:
            dates = self._group_dates(cells[row : row + 1])
            if any(dates.parse_times(order).valid[0] for order in ("dmy", "mdy")):
                problem = f"is not {DATE_ORDERS[self._date_order]}, unlike the other dates"
                return CellError(row, problem, "date_order", "dmy", "mdy")
        if cells[row].is_valid and self._is_daily is None:  # no cell has been valid so far
            return CellError(row, "is not a time in a recognized format", "time_format")
        return CellError(row, "is not a time", "skip_bad", True)

    @property
    def cell_type(self) -> pa.DataType:
        """The type of the cells for `ParseSpec`. It is text if `parse_cells` must see them."""
        return self._cell_type if self._is_daily is False and not self._date_order else pa.string()

    @property
    def notes(self) -> list[str]:
        """The inferred date order, epoch units and time zone, for `File.chosen`."""
        notes = [f"dates are {DATE_ORDERS[self._date_order]}"] if self._date_order else []
        units = [
            unit
            for unit, scale in EPOCH_UNITS.items()
            if scale in self._epoch_scales or unit == self._options.unit
        ]
        if units:
            notes.append(f"times are in {' and '.join(units)} since 1970")
        elif self._is_daily:
            notes.append("times are local midnights, read as calendar dates")
        elif self._has_offset is False or self._zone:
            notes.append(f"times without a zone are in {self._zone or 'UTC'}")
        return notes

    def _parse_local_times(
        self, cells: pa.Array, has_value: arrays.Mask | bool = False
    ) -> ParsedTimes:
        if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
            return _convert_temporal(cells)
        is_empty = cells.null_count == len(cells)
        if is_empty or not (arrays.is_text(cells) or arrays.is_numeric(cells)):
            return ParsedTimes(np.zeros(len(cells), np.int64), np.zeros(len(cells), bool))
        if self._options.time_format:
            text = arrays.trim_cells(cells.cast(pa.string()))
            return date_parser.parse_with_format(text, self._options.time_format)
        if self._is_epoch is None:
            self._infer_encoding(arrays.trim_cells(cells.drop_null()[:1000].cast(pa.string())))
        if self._is_epoch:
            self._cell_type = pa.int64()
            if arrays.is_text(cells) and arrays.try_cast(cells, pa.float64()) is None:
                cells = self._number_parser.normalize_cells(cells)
            return epochs.parse_epochs(cells, self._options.unit, self._epoch_scales)
        text = cells.cast(pa.string())
        # Arrow's ISO 8601 parser is faster. It discards the UTC offsets, which are needed unless
        # `_is_daily` is False.
        for time_type in [NAIVE_TIME_TYPE] + [TIME_TYPE] * (self._is_daily is False):
            if not self._rewrite and (times := arrays.try_cast(text, time_type)) is not None:
                self._cell_type = time_type
                return _convert_temporal(times)
        dates = self._group_dates(text)
        if not self._date_order and dates.has_ambiguous_order.any():
            blocks = map(self._group_dates, self._lookahead())
            self._date_order = infer_date_order(text, dates, blocks)
        times = dates.parse_times(self._date_order or "dmy")
        for zone in dates.zones:
            rows = np.flatnonzero(dates.match_zone(zone) & times.valid)
            times = self._apply_zone(times, zone, rows, has_value)
        return times

    def _group_dates(self, cells: pa.Array) -> DateCells:
        text = arrays.convert_to_text(cells)
        return DateCells(
            pc.replace_substring_regex(text, *self._rewrite) if self._rewrite else text
        )

    def _apply_zone(
        self, times: ParsedTimes, zone: str, rows: Ints, has_value: arrays.Mask | bool
    ) -> ParsedTimes:
        """Give the `rows` of `times` the offsets of the `zone` that their cells name.

        An abbreviation such as CST may denote several zones, but a pair such as CET/CEST does not.
        """
        if "/" not in zone or not is_zone_name(zone := re.sub(r"(?<=^[CEW]ET)/.*", "", zone)):
            if rows.size and not self._zone:
                raise CellError(int(rows.min()), "has an abbreviated or unknown time zone", "tz")
            return times
        local, is_named = np.zeros_like(times.local), np.zeros_like(times.valid)
        local[rows], is_named[rows] = times.local[rows], True
        offsets = (local - convert_to_utc(local, zone, self._options.fold, has_value)) * is_named
        return times._replace(
            has_offset=times.has_offset | is_named, utc_offset=times.utc_offset + offsets
        )

    def _infer_encoding(self, text: pa.Array) -> None:
        """Infer whether `text` has compact dates such as 20240131, epoch times or other dates."""
        patterns = date_parser.COMPACT_PATTERN, date_parser.PERIOD_PATTERN
        is_date = any(arrays.match_most_cells(text, pattern, 0.9) for pattern in patterns)
        is_date = is_date or date_parser.has_decimal_months(text)
        is_number = arrays.match_most_cells(text, "|".join(NUMBER_PATTERNS.values()))
        self._is_epoch = is_number and bool(self._options.unit or not is_date)
        self._rewrite = date_parser.find_rewrite(text)

    def _detect_daily_data(self, first_block: ParsedTimes) -> bool:
        """Return whether `tz` is unset and every time is midnight at its own UTC offset."""
        if self._zone or self._is_epoch or not np.any(first_block.has_offset):
            return False
        try:
            blocks = (self._parse_local_times(cells) for cells in self._lookahead())
            return all(map(_is_all_midnight, itertools.chain([first_block], blocks)))
        except CellError:  # the main pass raises it again, with the line number
            return False

    def _reject_mixed_awareness(self, has_offset: arrays.Mask | bool, valid: arrays.Mask) -> None:
        """Raise `CellError` if the column mixes naive and timezone-aware times."""
        if has_offset is self._has_offset:
            return
        has_offset = np.broadcast_to(has_offset, valid.shape)
        if self._has_offset is None:
            self._has_offset = bool(has_offset[valid.argmax()])
        if (mismatched := valid & (has_offset != self._has_offset)).any():
            problem = "is in a column that mixes times with and without a time zone"
            raise CellError(int(mismatched.argmax()), problem, "tz")


def _convert_temporal(cells: pa.Array) -> ParsedTimes:
    """Convert `cells`, which have an Arrow timestamp or date type."""
    zone = getattr(cells.type, "tz", None)
    times = arrays.try_cast(cells, pa.timestamp("ns", zone))
    if times is None:
        years = pc.year(cells).to_numpy(zero_copy_only=False)
        row = int(np.nanargmax(np.abs(years - 1970)))
        raise CellError(row, f"is outside the years {MIN_YEAR} to {MAX_YEAR}", None)
    utc, valid = arrays.view_as_int64(times), arrays.get_validity_mask(times)
    if zone in (None, "UTC"):
        return ParsedTimes(utc, valid, zone is not None)
    local = arrays.view_as_int64(pc.local_timestamp(times))
    return ParsedTimes(local, valid, True, local - utc)


def _is_all_midnight(times: ParsedTimes) -> bool:
    return not (times.local[times.valid] % DAY).any()
