"""The tables of an input, each with the roles of its columns."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import tzinfo
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamts.connectors.files.errors import NoRowsError, ReadError, format_names
from streamts.connectors.files.formats.byte_stream import InputFile
from streamts.connectors.files.formats.containers import (
    create_sheet_error,
    list_files,
    strip_suffixes,
)
from streamts.connectors.files.formats.detection import (
    concatenate_files,
    is_path,
    open_files,
    open_table,
)
from streamts.connectors.files.formats.unpivot import PERIOD_COLUMN
from streamts.connectors.files.inference.adjacent_columns import select_all_columns
from streamts.connectors.files.inference.columns import Selection
from streamts.connectors.files.keys import COUNTER_PATTERN, KeyEncoder, reject_misspelled_keys
from streamts.connectors.files.options import ReadOptions
from streamts.connectors.files.sections import reject_parallel_sections
from streamts.connectors.files.table_reader import TableReader
from streamts.connectors.files.tick_reader import TickReader

FORMAT_OPTIONS = "date_order", "decimal", "fold", "tz"  # one value applies to every sheet


class TickTable:
    """A table and its `columns`. Among unrelated `sheets`, its keys start with `prefix`."""

    def __init__(
        self,
        selection: Selection,
        options: ReadOptions,
        prefix: str,
        sheets: Sequence[InputFile],
    ) -> None:
        self._reader, self.columns = selection
        self._options, self._prefix, self._sheets = options, prefix, sheets
        self.assume_zone(self.columns.zone)
        self._key_encoder = KeyEncoder(self.columns)
        self._keys, self._notes = list[str](), list[str]()
        self.invalid_count = 0

    def __str__(self) -> str:
        series = [f"series {format_names(self._keys)}"] * bool(self._keys and self.columns.labels)
        summary = "; ".join([str(self.columns), *series, *self._notes])
        return f"sheet {self._prefix!r}: {summary}" if self._prefix else summary

    def assume_zone(self, tz: str | tzinfo | None) -> None:
        self._options = replace(self._options, tz=self._options.tz or tz)

    def find_field(self, name: str) -> list[str | None]:
        """Return the column of the field `name` for each series, or None where it is absent."""
        offered = self.columns.fields
        matches = (c for field, c in offered.items() if field.casefold() == name.casefold())
        absent: list[str | None] = [None] * len(self.columns.series)
        return offered.get(name) or next(matches, absent)

    def read_ticks(
        self, field_names: list[str], first_code: int
    ) -> Iterator[tuple[pa.RecordBatch, float]]:
        """Like `TickReader.read_ticks`, with `first_code` added to each key's code."""
        fields = {name: self.find_field(name) for name in field_names}
        create_reader = partial(TickReader, self._reader, self.columns, fields, self._options)
        reader, tick_count = create_reader(), 0
        with _suggest_sheets(self._prefix, self._sheets):
            for batch, progress in reader.read_ticks():
                tick_count += len(batch)
                if first_code:
                    batch = batch.set_column(1, "1", pc.add(batch[1], np.int32(first_code)))
                yield batch, progress
            if reader.title_count and self._options.key is None:
                reject_parallel_sections(lambda tracker: create_reader().read_ticks(tracker))
            if not tick_count and (reader.invalid_count or reader.missing_count):
                raise ReadError(f"no row has both a time and a value, with {self.columns}", "value")
        self._key_encoder, self._notes = reader.key_encoder, reader.notes
        self.invalid_count = reader.invalid_count

    def build_keys(self, name: str, is_name_explicit: bool) -> tuple[list[str], list[str]]:
        """Return the key of each code, and the distinct keys that have ticks."""
        is_renamed = is_name_explicit and not (
            self._options.key or self._prefix or self.columns.title
        )
        by_code = self._key_encoder.build_keys(name, is_renamed, self._prefix)
        used = sorted(self._key_encoder.used_keys) if self.columns.labels else []
        self._keys = keys = list(dict.fromkeys([by_code[code] for code in used] or by_code))
        if self._options.key is None and len(self.columns.series) == 1:
            reject_misspelled_keys(keys, self.columns.labels)
        return by_code, keys


def select_tables(source: Any, options: ReadOptions) -> tuple[list[TickTable], list[str]]:
    """Return the path or frame `source` as one table, or else each of its unrelated sheets.

    Also return the names of the sheets that are skipped.
    """
    if not is_path(source):
        return _build_tables(open_table(source, options), options), []
    files = list_files(source, options)
    skipped = list(dict.fromkeys(name for file in files for name in file.skipped_sheets))
    if len(files) == 1 or any(file.name != files[0].name or not file.sheet for file in files):
        return _build_tables(open_files(files, options), options), skipped
    return _build_sheet_tables(files, options), skipped


def _build_tables(
    reader: TableReader, options: ReadOptions, prefix: str = "", sheets: Sequence[InputFile] = ()
) -> list[TickTable]:
    return [TickTable(s, options, prefix, sheets) for s in select_all_columns(reader, options)]


def _build_sheet_tables(sheets: list[InputFile], options: ReadOptions) -> list[TickTable]:
    """Return one table for all `sheets`, or else for each group such as Jan and Feb, or each."""
    if tables := _join_sheets(sheets, options):
        return tables
    groups = defaultdict[str, list[InputFile]](list)
    for sheet in sheets:
        groups[COUNTER_PATTERN.sub("", sheet.sheet) or strip_suffixes(sheet.name)].append(sheet)
    for stem, group in groups.items():
        with suppress(NoRowsError), _suggest_sheets(stem, sheets):
            if len(group) > 1 and (joined := _join_sheets(group, options, stem, sheets)):
                tables += joined
                continue
        for sheet in group:
            with suppress(NoRowsError), _suggest_sheets(sheet.sheet, sheets):
                tables += _build_tables(open_files([sheet], options), options, sheet.sheet, sheets)
    return tables


def _join_sheets(
    group: list[InputFile], options: ReadOptions, prefix: str = "", sheets: Sequence[InputFile] = ()
) -> list[TickTable]:
    """Return the tables of the sheets `group` in sequence, or [] if one lacks a selected column."""
    reader = concatenate_files(group, options)
    if not options.value and reader.find_unrelated_file():
        return []
    tables = _build_tables(reader, options, prefix, sheets)
    selected = [n for t in tables for n in t.columns.time + t.columns.labels + t.columns.values]
    is_shared = reader.has_shared_columns(reader.names if PERIOD_COLUMN in selected else selected)
    return tables if is_shared else []


@contextmanager
def _suggest_sheets(name: str, sheets: Sequence[InputFile]) -> Iterator[None]:
    """Make an error in the sheet `name` suggest one of `sheets`, unless its option suits all."""
    try:
        yield
    except ReadError as error:
        if not sheets or isinstance(error, NoRowsError):
            raise
        error.source = error.source or f"sheet {name!r}"
        if error.option in FORMAT_OPTIONS:
            raise
        raise create_sheet_error(f"{error.source}: {error.problem}", sheets) from None
