"""Extraction of tables from the nested objects and arrays of a document.

An array of records is a table, named by its path. Its rows inherit the text of the objects that
enclose it, and their time if they have none. A short array whose items have neither a time nor a
label, such as the levels of an order book, consists of cells of the enclosing object.
"""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from streamts.connectors.files import aliases
from streamts.connectors.files.arrays import build_array, normalize_label
from streamts.connectors.files.errors import ReadError, quote_cell
from streamts.connectors.files.formats.csv_cells import is_time_name
from streamts.connectors.files.formats.documents.cells import (
    Record,
    has_times,
    has_word,
    is_text,
    is_time,
    is_time_part,
)
from streamts.connectors.files.formats.documents.labels import (
    BATCH_WORDS,
    Part,
    build_label_columns,
)
from streamts.connectors.files.formats.documents.nodes import (
    INDEX_COLUMN,
    flatten_record,
    join_names,
    split_record,
)
from streamts.connectors.files.formats.sheet_content import is_number
from streamts.connectors.files.parsers.time_zones import is_zone_name
from streamts.connectors.files.table_reader import ZONE_COLUMN

MAX_INLINE_ITEMS = 100
MAX_CELLS = 50_000_000  # per table, including the empty ones
SAMPLE_ROWS = 20
ROOT_PATH = "items"
ID_WORDS = [*aliases.CODES, *aliases.LABELS, "number", INDEX_COLUMN]
COUNT_WORDS = [*aliases.CODES, "count"]
STEP_WORDS = ["step", "resolution", "interval", "granularity"]


class DocumentTables:
    """Holds the `parts` of each table of the document `root`, by path."""

    def __init__(self, root: Any) -> None:
        self.parts = defaultdict[str, list[Part]](list)
        self._header_counts = Counter[str]()  # of the rows that only describe a table within them
        self._collect_cells({"": root}, "", Part([], {}, {}))
        cells = {n: c for n, c in flatten_record({"": root}) if not isinstance(c, list | dict)}
        has_values = _find_measurements(cells, COUNT_WORDS + BATCH_WORDS + STEP_WORDS)
        self.is_root_a_row = bool(has_values) and has_times([cells])

    def count_rows(self, path: str) -> int:
        return sum(len(part.rows) for part in self.parts[path])

    def find_series_paths(self) -> list[str]:
        """Return the tables with times beside numbers, and those of one row that are like them."""
        paths = [
            path
            for path, parts in self.parts.items()
            if self._header_counts[path] <= self.count_rows(path) / 2 and _has_series(parts)
        ]
        names = {path: frozenset(self.parts[path][0].rows[0]) for path in paths}
        known = {names[path] for path in paths if self.count_rows(path) > 1}
        return [p for p in paths if names[p] in known or any(len(names[p] & n) > 1 for n in known)]

    def build_table(self, path: str) -> pa.Table:
        parts = self.parts[path]
        rows = [row for part in parts for row in part.rows]
        names = dict.fromkeys(itertools.chain.from_iterable(rows))
        inherited = dict.fromkeys(name for part in parts for name in part.context)
        if (len(names) + len(inherited)) * len(rows) > MAX_CELLS:
            raise ReadError(f"the array {quote_cell(path)} has more than {MAX_CELLS:,} cells")
        new_names = {"": "value"} | _name_time_column(rows)
        columns = {new_names.get(n, n): build_array([r.get(n) for r in rows]) for n in names}
        by_part = {name: [part.context.get(name) for part in parts] for name in inherited}
        zones = [cells for name, cells in by_part.items() if _is_zone(name, cells[0])]
        by_part |= {ZONE_COLUMN: zones[0]} if zones else {}
        indices = np.repeat(np.arange(len(parts)), [len(part.rows) for part in parts])
        for name, cells in (by_part | build_label_columns(parts)).items():
            unique_name = f"parent.{name}" if name in columns else name
            columns[unique_name] = build_array(cells).dictionary_encode().take(indices)
        return pa.table(columns)

    def _collect_cells(self, row: Record, path: str, outer: Part) -> Record:
        """Return the cells of `row`, which is in `outer` or is the root, and add its tables."""
        cells, arrays = split_record(row)
        samples = {
            name: [dict(flatten_record(record)) for record in records[:SAMPLE_ROWS]]
            for name, records in arrays.items()
        }
        timed = {name for name, sample in samples.items() if has_times(sample)}
        has_step = bool(arrays) and any(has_word(name, STEP_WORDS) for name in cells)
        tables, is_header = [], bool(timed)
        for name, records in arrays.items():
            sample, is_short = samples[name], len(records) <= MAX_INLINE_ITEMS
            if name in timed or _has_arrays(sample) or (_has_labels(sample) and not timed):
                tables.append((name, records))
            elif is_short and (timed or not has_step):
                for index, record in enumerate(records):
                    cells |= flatten_record(record, f"{name}[{index}]")
            else:  # its items may follow one another, so the time of `row` is not theirs
                self._add_rows(join_names(path, name) or ROOT_PATH, Part(records, {}, {}))
                is_header = True
        if is_header or (tables and not _find_measurements(cells, COUNT_WORDS)):
            self._header_counts[path] += 1
        # The root's numbers and times describe the response.
        inherited = {n: cell for n, cell in cells.items() if outer.rows or is_text(cell)}
        scopes = _group_by_scope(inherited, [name for name, _ in tables]) if tables else {}
        for name, records in tables:
            own = {n: cell for scope in _list_scopes(name) for n, cell in scopes[scope].items()}
            part = _create_part(records, outer, own, name in timed)
            self._add_rows(join_names(path, name) or ROOT_PATH, part)
        return cells

    def _add_rows(self, path: str, part: Part) -> None:
        cell_types = set(map(type, itertools.chain.from_iterable(map(dict.values, part.rows))))
        if not cell_types.isdisjoint([dict, list]):
            part = part._replace(rows=[self._collect_cells(row, path, part) for row in part.rows])
        self.parts[path].append(part)


def _name_time_column(rows: list[Record]) -> dict[str, str]:
    """Return the name "time" for an unnamed column, if only that has times in `rows`."""
    sample = rows[:: len(rows) // SAMPLE_ROWS + 1]
    names = [name for name in rows[0] if all(is_time(row.get(name), name) for row in sample)]
    return {names[0]: "time"} if len(names) == 1 and names[0].isdecimal() else {}


def _list_scopes(name: str) -> list[str]:
    """Return the prefix of each object that encloses the dotted `name`, outermost first."""
    return ["", *(name[: match.end()] for match in re.finditer(r"\.", name))]


def _group_by_scope(cells: Record, table_names: list[str]) -> dict[str, Record]:
    """Assign each of `cells` to the innermost object around it that also holds a table."""
    scopes: dict[str, Record] = {scope: {} for name in table_names for scope in _list_scopes(name)}
    for name, cell in cells.items():
        scope = [scope for scope in _list_scopes(name) if scope in scopes][-1]
        scopes[scope][name.removeprefix(scope)] = cell
    return scopes


def _create_part(rows: list[Record], outer: Part, cells: Record, has_own_times: bool) -> Part:
    """Return the part for `rows`, an array in the object that has `cells` and is in `outer`."""
    context, candidates = {}, dict(outer.candidates)
    has_measurements = not has_own_times and has_times([cells])
    for name, cell in (outer.context | cells).items():
        is_column = not has_own_times and (is_time_part(cell, name) or has_word(name, ID_WORDS))
        if is_column or (is_text(cell) and not is_time_name(name)):
            context[name] = normalize_label(cell) if isinstance(cell, str) else cell
        elif not (has_measurements or has_word(name, aliases.MEASUREMENTS)):
            candidates[name] = cell
    return Part(rows, context, candidates)


def _is_zone(name: str, cell: Any) -> bool:
    return has_word(name, ["zone", "timezone", "tz"]) and "/" in str(cell) and is_zone_name(cell)


def _has_arrays(rows: list[Record]) -> bool:
    return any(isinstance(cell, list | dict) for row in rows for cell in row.values())


def _has_labels(rows: list[Record]) -> bool:
    """Return whether `rows` have text, an ID or a calendar field. A list of tags has none."""
    words = ID_WORDS + aliases.CALENDAR_FIELDS
    return any(n and (is_text(c) or has_word(n, words)) for row in rows for n, c in row.items())


def _find_measurements(row: Record, excluded_words: Sequence[str] = ()) -> set[str]:
    return {
        name
        for name, cell in row.items()
        if is_number(str(cell)) and not (is_time(cell, name) or has_word(name, excluded_words))
    }


def _has_series(parts: list[Part]) -> bool:
    """Return whether `parts` have numbers, and their own times or else several inherited ones."""
    names = [name for name, cell in parts[0].context.items() if is_time_part(cell, name)]
    has_inherited_times = len({tuple(map(part.context.get, names)) for part in parts}) > 1
    timed = (part for part in parts if has_inherited_times or has_times(part.rows[:SAMPLE_ROWS]))
    seen, is_single = set[str](), len(parts) == len(parts[0].rows) == 1
    for numbers in (_find_measurements(row) for part in timed for row in part.rows):
        if numbers & seen or (numbers and is_single):  # a number in one of many rows is metadata
            return True
        seen |= numbers
    return False
