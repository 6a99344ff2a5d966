"""A file or a data frame as a source of ticks."""

import logging
from collections.abc import Callable, Collection, Generator, Iterator, Mapping
from contextlib import closing
from datetime import tzinfo
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from streamts.connectors.files.errors import format_names, label_errors
from streamts.connectors.files.external_sort import ExternalSorter
from streamts.connectors.files.formats.byte_stream import prefetch_items
from streamts.connectors.files.formats.containers import get_file_stem
from streamts.connectors.files.formats.detection import get_source_label, is_path
from streamts.connectors.files.options import ReadOptions
from streamts.connectors.files.position import INITIAL_POSITION, skip_to_position
from streamts.connectors.files.tick_table import select_tables
from streamts.graph.arrow.schema import FLOAT_TYPE, TIME_TYPE
from streamts.graph.arrow.ticks import RECEIVED, TICK_SCHEMA
from streamts.runtime.protocols import FiniteSource

logger = logging.getLogger("streamts")

PARSE_PROGRESS_FRACTION = 0.8  # the remainder is reported while the sorted ticks are yielded


class File(FiniteSource):
    """A source of the ticks in CSV, Parquet, Arrow, JSON, XML or Excel files, or in a frame.

    Columns are identified by case-insensitive name or by 1-based number. Columns and formats that
    are not specified are inferred from the data.

    Parameters
    ----------
    path : str, os.PathLike or frame
        A local file, optionally compressed; a directory, glob pattern or zip of files with the same
        columns; a pandas or polars frame or Series; an Arrow table; or a dict of columns. A pandas
        index counts as columns. A path that exists is never a pattern. A directory includes its
        subdirectories, and omits hidden files, checksums, documentation and files without rows.
    time : str or list of str, optional
        The time column, or several columns to concatenate. A date and a time of day are joined, as
        are year, month or quarter, day, hour and minute. Of several candidates, the default is a
        bar's opening time, then `timestamp`, `datetime`, `time`, `date` or a similar name, then
        one with a time zone, and then the earliest.
    key : str, list of str or False, optional
        The label columns, which identify the series of each row. False means that there are none.
        An empty label is a label too, except in a symbol column, where it is invalid. Without
        `key`, two of up to 100 keys that differ only in case or a trailing period are an error.
    value : str or list of str, optional
        The value column. A list selects a wide table, with one series per column.
    fields : dict of str to str, optional
        The column of each further field, such as ``{"size": "shares"}``. A graph can also read any
        numeric column by its name, and the standard fields from columns with their usual names.
    name : str, optional
        The name of the source, and the key if the input has one series. The default is the stem of
        the file name, the name of a directory, the prefix of a pattern, or the name of a frame's
        value column. A symbol column takes precedence over the default.
    tz : str or datetime.tzinfo, optional
        The time zone of dates, naive times, and times with an abbreviation such as CST. The default
        is the zone in the time column's name, the graph's zone, or else UTC. Without a zone, times
        that are all midnight at their own UTC offsets are dates, and are read as midnight UTC.
    progress : callable, optional
        Called on the reading thread with the fraction completed, from 0 to 1.
    **options
        fold : {"earlier", "later"}, optional
            Which instant to use for a local time that occurs twice in `tz`, if the order of the
            rows does not show it.
        date_order : {"dmy", "mdy", "ymd"}, optional
            The order of the fields in a date such as 01/02/2024. One day above 12 anywhere in the
            input implies it, or else dots imply "dmy". A two-digit year is at most ten years ahead.
        time_format : str, optional
            A `datetime.strptime` format. ISO 8601, 31.01.2024 10:20, 1/31/24 10:20 AM, 31 Jan 2024,
            20240131, 2024-01, 2024M01, 2024-Q1 and 2024 need none. The range is 1678 to 2261, and
            a format without a year gives 1900.
        unit : {"s", "ms", "us", "ns", "excel"}, optional
            The unit of epoch times, or "excel" for spreadsheet serial dates. Between 1973 and 2103
            it is inferred from the magnitude of each time, so it may change within a file.
        decimal : {".", ","}, optional
            The decimal separator. One number such as 2,5 anywhere in the input implies it. Failing
            that, 1.234 has a decimal point in JSON, frames, and comma- or space-separated files.
        separator : str, optional
            The CSV field separator, one character. A comma, semicolon, tab, pipe or space is
            inferred. The header must be within the first 300 lines and 128 kB, and a line may have
            up to 1 MB.
        sheet : str, optional
            The name of a workbook's sheet, of an array in a JSON or XML document, or of a file in
            a zip. The default is each visible sheet with times beside numbers, and every file.
        lines : str, optional
            The first and last line to read, from 1, such as "5-90" or "5-", of one file or sheet.
        encoding : str, default "utf-8"
            The text encoding, such as "cp1252" or "utf-16".
        skip_bad : bool, default False
            Skip invalid rows and cells, log a warning and count them in `stats.errors`, instead of
            raising. An empty cell, an infinity, NaN, null, N/A, ND, unavailable, unknown, "-", ":",
            "///" and "." are missing, not invalid: they yield no tick, and `chosen` counts them.

    Attributes
    ----------
    path : pathlib.Path or None
        The path, or None for a frame.
    keys : list of str or None
        The keys of the series. With label columns, it is None until the input has been read.
    chosen : str
        A one-line summary of the selected columns and the inferred formats.
    stats : SourceStats
        The counts of ticks and errors.

    Raises
    ------
    ReadError
        If an option is invalid, or the input is ambiguous or malformed.

    Examples
    --------
    >>> file = File({"date": ["2024-01-31", "2024-01-30"], "close": [2.5, 1.5]}, name="gold")
    >>> file.chosen
    "the frame: times from 'date', values from 'close'"
    >>> file.read().select(["key", "value"]).to_pydict()
    {'key': ['gold', 'gold'], 'value': [1.5, 2.5]}
    """

    def __init__(
        self,
        path: Any,
        time: Any = None,
        key: Any = None,
        value: Any = None,
        *,
        fields: Mapping[str, str | int] | None = None,
        name: str | None = None,
        tz: str | tzinfo | None = None,
        progress: Callable[[float], object] | None = None,
        **options: Any,
    ) -> None:
        read_options = ReadOptions(time, key, value, tz, fields=fields, **options)
        self.progress = progress
        self.path = Path(path) if is_path(path) else None
        self._label, self._has_explicit_name = get_source_label(path), bool(name)
        with label_errors(self._label):
            self._tables, self._skipped_sheets = select_tables(path, read_options)
        self._explicit_fields = self._selected_fields = list(fields or ())
        first_value = self._tables[0].columns.values[0]
        super().__init__(name or (get_file_stem(path) if is_path(path) else first_value))
        self.keys = None
        if not any(table.columns.labels for table in self._tables):
            self.keys = [key for t in self._tables for key in t.build_keys(self.name, False)[1]]
        self._keys_by_code: list[str] = []
        self._notes: list[str] = []
        self._logged_summary = ""
        self._start_position = self._position = INITIAL_POSITION

    @property
    def chosen(self) -> str:
        """A one-line summary of the selected columns and, after reading, the inferred formats."""
        notes = [*map(str, self._tables), *self._notes]
        if self._skipped_sheets:
            notes.append(f"sheets skipped: {format_names(self._skipped_sheets)}")
        return f"{self._label}: " + "; ".join(notes)

    def read(self) -> pa.Table:
        """Read all the ticks.

        Returns
        -------
        pyarrow.Table
            The columns `time`, `key` and `value`, and one for each of `fields`, sorted by time.
        """
        fields = self._explicit_fields
        return pa.Table.from_batches(self._read_batches(fields), _build_schema(fields))

    def select_fields(self, names: Collection[str], is_recorded: bool) -> list[str]:
        """Make `batches` include the fields `names`, and return all the fields that it can include.

        Parameters
        ----------
        names : collection of str
            Standard fields, keys of `fields`, or numeric columns in any letter case. "delay"
            selects the column `received`.
        is_recorded : bool
            Whether to include all of `fields` as well.

        Returns
        -------
        list of str
            The names of the available fields.
        """
        offered = {field for table in self._tables for field in table.columns.fields}
        folded = {field.casefold() for field in offered}
        aliases = {"delay": RECEIVED} if RECEIVED in offered and "delay" not in offered else {}
        selected = [n for n in (aliases.get(n, n) for n in names) if n.casefold() in folded]
        self._selected_fields = list(dict.fromkeys(self._explicit_fields * is_recorded + selected))
        return sorted({*offered, *aliases, *selected})

    def find_keys(self) -> list[str]:
        """Find the keys of the series, reading the entire input if `keys` is None.

        Returns
        -------
        list of str
            The keys, in order of first appearance.
        """
        if self.keys is None:
            with label_errors(self._label):
                self._parse_input(lambda _: None, [])
        return list(self.keys or [])

    def batches(self) -> Iterator[pa.RecordBatch]:
        """Parse and validate the entire input, and then yield its ticks.

        Yields
        ------
        pyarrow.RecordBatch
            A bounded number of ticks, stably sorted by time.
        """
        return self._read_batches(self._selected_fields)

    def _read_batches(self, fields: list[str]) -> Iterator[pa.RecordBatch]:
        start, self._start_position = self._start_position, INITIAL_POSITION
        self._position = start
        with label_errors(self._label), closing(ExternalSorter()) as sorter:
            self._parse_input(sorter.add_batch, fields)
            if not sorter.is_monotonic:
                self._notes.append("rows were sorted")
            elif sorter.is_descending:
                self._notes.append("rows were newest first")
            if self.chosen != self._logged_summary:  # a second pass usually has the same summary
                self._logged_summary = self.chosen
                level = logging.WARNING if self.stats.errors else logging.INFO
                logger.log(level, "%s", self.chosen)
            with closing(self._read_sorted_ticks(sorter, _build_schema(fields))) as batches:
                for ticks, self._position in skip_to_position(batches, start):
                    self.stats.messages += 1
                    self.stats.ticks += len(ticks)
                    yield ticks

    def assume_zone(self, tz: str | tzinfo | None) -> None:
        """Set the time zone of naive times, unless the constructor's `tz` has set it.

        Parameters
        ----------
        tz : str, datetime.tzinfo or None
            The time zone of the graph.
        """
        for table in self._tables:
            table.assume_zone(tz)

    def position(self) -> Any:
        """Return the position after the last yielded batch, for a checkpoint.

        Returns
        -------
        dict
            "ticks", the number of ticks yielded, and "time", the timestamp of the last one.
        """
        return dict(self._position)

    def resume(self, position: Any) -> None:
        """Make the next pass skip the ticks up to `position`.

        Parameters
        ----------
        position : dict or None
            A result of `position()`. None has no effect.
        """
        if position is not None:
            self._start_position = self._position = dict(position)

    def _parse_input(
        self, consume_batch: Callable[[pa.RecordBatch], None], fields: list[str]
    ) -> None:
        """Pass every tick to `consume_batch` in input order, then update the keys and notes."""
        self._keys_by_code, keys = [], []
        for index, table in enumerate(self._tables):
            for batch, progress in table.read_ticks(fields, len(self._keys_by_code)):
                consume_batch(batch)
                progress = (index + progress) / len(self._tables)
                self._report_progress(PARSE_PROGRESS_FRACTION * progress)
            keys_by_code, used_keys = table.build_keys(self.name, self._has_explicit_name)
            self._keys_by_code += keys_by_code
            keys += used_keys
        self.keys, self._notes = keys, []
        self.stats.errors = sum(table.invalid_count for table in self._tables)

    def _read_sorted_ticks(
        self, sorter: ExternalSorter, schema: pa.Schema
    ) -> Generator[pa.RecordBatch]:
        """Yield the batches of `sorter`, with the integer key codes replaced by strings."""
        dictionary, tick_count = pa.array(self._keys_by_code, pa.string()), 0

        def decode_keys(batch: pa.RecordBatch) -> pa.RecordBatch:
            times, key_codes, *values = batch.columns
            keys = pc.take(dictionary, key_codes, boundscheck=False)
            return pa.RecordBatch.from_arrays([times, keys, *values], schema=schema)

        for batch in prefetch_items(map(decode_keys, sorter.read_sorted())):
            yield batch
            tick_count += len(batch)
            remaining_fraction = 1 - tick_count / sorter.row_count
            self._report_progress(1 - (1 - PARSE_PROGRESS_FRACTION) * remaining_fraction)
        self._report_progress(1.0)

    def _report_progress(self, fraction: float) -> None:
        if self.progress:
            self.progress(fraction)


def _build_schema(fields: list[str]) -> pa.Schema:
    extra = [pa.field(name, TIME_TYPE if name == RECEIVED else FLOAT_TYPE) for name in fields]
    return pa.schema([*TICK_SCHEMA, *extra])
