"""Conversion of a table's selected columns to validated ticks. Errors name the line and cell."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamts.connectors.files import aliases, arrays
from streamts.connectors.files.errors import CellError, ReadError, format_names, quote_cell
from streamts.connectors.files.formats.byte_stream import prefetch_items
from streamts.connectors.files.inference.clock_columns import MAX_DAY_LENGTH
from streamts.connectors.files.inference.columns import ColumnSelection
from streamts.connectors.files.inference.fields import SIDE, Fields, SideParser
from streamts.connectors.files.keys import UNLABELED, KeyEncoder
from streamts.connectors.files.options import ReadOptions
from streamts.connectors.files.parsers.date_cells import MISSING_TIME
from streamts.connectors.files.parsers.number_parser import NumberParser, strip_unit
from streamts.connectors.files.parsers.time_parser import TimeParser
from streamts.connectors.files.parsers.time_parts import TimeJoiner
from streamts.connectors.files.sections import SectionTracker, create_section_error
from streamts.connectors.files.table_reader import (
    KEY_TYPE,
    ParseSpec,
    RowBlock,
    SpecGetter,
    TableReader,
)
from streamts.graph.arrow.schema import wrap_array
from streamts.graph.arrow.ticks import RECEIVED
from streamts.kernels.arrays import Ints

type Parser = NumberParser | SideParser | TimeParser


class ColumnReader:
    """The state of one pass over `table`, whose numeric columns have one number format.

    `units` has the name of each of those columns, and the suffix of its numbers.
    """

    def __init__(self, table: TableReader, units: dict[str, str], options: ReadOptions) -> None:
        self._table, self._units, self._options, names = table, units, options, list(units)
        self._number_parser = NumberParser(
            options.decimal,
            table.prefers_decimal_point,
            lambda: (block.columns[name] for block in self._scan_blocks(names) for name in names),
        )
        self.invalid_count = self.missing_count = self.title_count = 0

    def read_blocks(self, names: list[str], get_spec: SpecGetter = None) -> Iterator[RowBlock]:
        for block in prefetch_items(self._scan_blocks(names, get_spec)):
            self.invalid_count += block.skipped_count
            self.title_count += len(block.sections)
            yield block

    def parse_column(
        self, block: RowBlock, name: str, selected: Any = True, parser: Parser | None = None
    ) -> Any:
        """Parse the column `name` of `block`, and validate the rows in the mask `selected`."""
        cells, parser = block.columns[name], parser or self._number_parser
        with _locate_errors(block, name, cells):
            values = parser.parse_cells(cells)
            is_missing = np.isnan(values) if values.dtype == float else values == MISSING_TIME
            if is_missing.any():
                is_filled = ~arrays.convert_to_mask(cells.is_null(nan_is_null=True))
                rows = np.flatnonzero(is_missing & is_filled & selected)
                text = arrays.convert_to_text(arrays.normalize_array(cells.take(rows)))
                self._reject_rows(
                    rows[~arrays.match_cells(pc.utf8_trim_whitespace(text), arrays.NULL_PATTERN)],
                    parser,
                    cells,
                )
        return values

    @property
    def notes(self) -> list[str]:
        """The inferred formats and the counts of skipped cells, for `File.chosen`."""
        notes = ["the decimal mark is a comma"] * (self._number_parser.decimal == ",")
        if self.missing_count:
            notes.append(f"missing values: {self.missing_count:,}")
        if self.title_count:
            notes.append(f"lines of text skipped: {self.title_count:,}")
        if self.invalid_count:
            notes.append(f"invalid rows or cells skipped: {self.invalid_count:,}")
        return [*notes, *self._table.notes]

    def _scan_blocks(self, names: list[str], get_spec: SpecGetter = None) -> Iterator[RowBlock]:
        """Yield the columns `names` from the first row on, without counting skipped lines."""
        for block in self._table.read_blocks(names, get_spec):
            if block.error:
                raise block.error
            columns = {n: strip_unit(c, self._units.get(n, "")) for n, c in block.columns.items()}
            yield block._replace(columns=columns)

    def _reject_rows(self, rows: Any, parser: Parser, cells: pa.Array) -> None:
        """Raise an error for the first of the indices `rows` or, with `skip_bad`, count them."""
        if rows.size and not self._options.skip_bad:
            raise parser.create_error(cells, int(rows[0]))
        self.invalid_count += rows.size


class TickReader(ColumnReader):
    """The state of one pass over times, keys, values and `fields`."""

    def __init__(
        self, table: TableReader, columns: ColumnSelection, fields: Fields, options: ReadOptions
    ) -> None:
        self._columns, self._fields, self.key_encoder = columns, fields, KeyEncoder(columns)
        sides, receipts = (_list_columns(fields.get(field, [])) for field in (SIDE, RECEIVED))
        numeric = (names for field, names in fields.items() if field not in (SIDE, RECEIVED))
        self._receipts, self._texts = receipts, columns.labels + sides
        self._numbers = _list_columns(columns.values, *numeric)
        super().__init__(table, {n: columns.units.get(n, "") for n in self._numbers}, options)
        self._time_joiner = TimeJoiner()
        self._time_names = columns.time[:1] if columns.period_length else columns.time
        self._time_parser = self._create_parser(self._time_names)
        self._receipt_parser = self._create_parser(receipts)

    def read_ticks(
        self, tracker: SectionTracker | None = None
    ) -> Iterator[tuple[pa.RecordBatch, float]]:
        """Yield the ticks of each block in row order, and the fraction of the input read so far.

        Times are integers, and each key is an index into the result of `key_encoder.build_keys`.
        """
        names = _list_columns(self._columns.time, self._receipts, self._texts, self._numbers)
        for block in self.read_blocks(names, self._build_parse_spec):
            yield self._parse_ticks(block, tracker), block.progress

    @property
    def notes(self) -> list[str]:
        fields = [f"{f} from {format_names(_list_columns(n))}" for f, n in self._fields.items()]
        return [*fields, *self._time_parser.notes, *super().notes]

    def _parse_ticks(self, block: RowBlock, tracker: SectionTracker | None) -> pa.RecordBatch:
        columns = self._columns
        cells = _get_time_cells(self._time_joiner, block, self._time_names)
        with _locate_errors(block, " and ".join(columns.time), cells):
            masks = [arrays.get_validity_mask(block.columns[name]) for name in columns.values]
            times = self._time_parser.parse_cells(cells, np.any(masks, axis=0))
            has_time, values = times != MISSING_TIME, []
            for names in columns.series.values():
                first, *others = (self.parse_column(block, name, has_time) for name in names)
                values.append(first / 2 + others[0] / 2 if others else first)
            is_finite = np.array([np.isfinite(column) for column in values])
            selected = is_finite.any(axis=0)
            if not has_time.all():
                # A row is no error if it has no value, and no digit in the time column.
                is_data = selected | arrays.match_cells(arrays.convert_to_text(cells), r".*\d.*")
                self._reject_rows(np.flatnonzero(is_data & ~has_time), self._time_parser, cells)
                self._reject_other_header(block, np.flatnonzero(~is_data & np.any(masks, axis=0)))
        self.missing_count += int(np.count_nonzero(has_time & ~is_finite))
        selected &= has_time
        if columns.period_length:
            times = times + self._parse_period_offsets(block, selected)
        codes = self.key_encoder.encode_labels(block, times, selected)
        if (is_unlabeled := codes == UNLABELED).any():
            unlabeled = np.flatnonzero(selected)[is_unlabeled]
            problem = f"{block.locate_row(unlabeled[0])} has no {quote_cell(columns.symbol)}"
            self._options.require_skip_bad(problem)
            self.invalid_count += unlabeled.size
            selected[unlabeled], codes = False, codes[~is_unlabeled]
        fields = [values, *(self._parse_field(block, field, selected) for field in self._fields)]
        rows = slice(None) if selected.all() else selected
        if tracker:
            tracker.add_rows(block, selected, codes, times[rows])
        if len(values) == 1:
            return _build_ticks(times[rows], codes, *(field[0][rows] for field in fields))
        row, column = np.nonzero(is_finite.T[selected])
        keys = (codes[row] * len(values) + column).astype(np.int32)
        self.key_encoder.used_keys.update(pc.unique(keys).to_pylist())
        row = np.flatnonzero(selected)[row]
        return _build_ticks(times[row], keys, *(np.array(field)[column, row] for field in fields))

    def _parse_period_offsets(self, block: RowBlock, selected: arrays.Mask) -> Ints:
        """Return the time from midnight to the start of each row's period."""
        cells = block.columns[name := self._columns.time[1]]
        offsets = (self._number_parser.parse_cells(cells) - 1) * self._columns.period_length
        with _locate_errors(block, name, cells):
            if (is_invalid := selected & ~((offsets >= 0) & (offsets < MAX_DAY_LENGTH))).any():
                raise CellError(int(is_invalid.argmax()), "is not a period of a day", "time")
        return np.where(selected, offsets, 0).astype(np.int64)

    def _reject_other_header(self, block: RowBlock, rows: Any) -> None:
        """Raise `ReadError` if one of `rows` has another name of a time in the time column."""
        name = self._columns.time[0]
        cells = arrays.convert_to_text(arrays.normalize_array(block.columns[name].take(rows)))
        for row, cell in zip(rows, cells.to_pylist(), strict=True):
            if cell and cell.strip() != name and aliases.normalize_name(cell) in aliases.TIMES:
                raise create_section_error(block.locate_row(row), "has other columns", 0)

    def _parse_field(self, block: RowBlock, field: str, selected: arrays.Mask) -> list[Any]:
        """Return the values of `field` for each series."""
        missing = MISSING_TIME if field == RECEIVED else np.nan
        parsed: dict[str | None, Any] = {None: np.full(selected.size, missing)}
        for name in _list_columns(self._fields[field]):
            parsers: dict[str, Parser] = {SIDE: SideParser(name), RECEIVED: self._receipt_parser}
            parsed[name] = self.parse_column(block, name, selected, parsers.get(field))
        return [parsed[name] for name in self._fields[field]]

    def _build_parse_spec(self) -> ParseSpec:
        """Return the types that are inferred so far. The fast parser allows one role per column."""
        types = [(name, self._receipt_parser.cell_type) for name in self._receipts]
        time_type = pa.string() if self._columns.time[1:] else self._time_parser.cell_type
        types += [(name, time_type) for name in self._columns.time]
        types += [(name, KEY_TYPE) for name in self._texts]
        types += [(name, pa.float64()) for name in self._numbers]
        has_two_roles = len(dict(types)) < len(types)
        return ParseSpec({} if has_two_roles else dict(types), self._number_parser.decimal)

    def _create_parser(self, names: list[str]) -> TimeParser:
        def scan_cells() -> Iterator[pa.Array]:
            joiner = TimeJoiner()
            return (_get_time_cells(joiner, block, names) for block in self._scan_blocks(names))

        return TimeParser(self._options, scan_cells)


def _list_columns(*groups: Iterable[str | None]) -> list[str]:
    return list(dict.fromkeys(name for group in groups for name in group if name is not None))


def _get_time_cells(joiner: TimeJoiner, block: RowBlock, names: list[str]) -> pa.Array:
    return joiner.join_columns({name: block.columns[name] for name in names})


def _build_ticks(*columns: Any) -> pa.RecordBatch:
    """Wrap the numpy arrays `columns`. The first is named "time", and the others by index."""
    wrapped = []
    for index, column in enumerate(columns):
        is_valid = column != MISSING_TIME if index and column.dtype == np.int64 else None
        wrapped.append(wrap_array(pa.from_numpy_dtype(column.dtype), column.size, column, is_valid))
    return pa.record_batch(wrapped, ["time", *map(str, range(1, len(columns)))])


@contextmanager
def _locate_errors(block: RowBlock, name: str, cells: pa.Array) -> Iterator[None]:
    """Convert a `CellError` to a `ReadError` with the line, the column `name` and the cell."""
    try:
        yield
    except CellError as error:
        cell = cells[error.row : error.row + 1]
        cell = cell.cast(pa.string()) if pa.types.is_temporal(cell.type) else cell
        location = f"{block.locate_row(error.row)}, column {quote_cell(name)}"
        problem = f"{location}: {quote_cell(cell[0].as_py())} {error.problem}"
        raise ReadError(problem, error.option, error.choices) from None
