"""The reader for JSON Lines. Nested fields are flattened to columns with dotted names."""

import itertools
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa
lazy import pyarrow.json

from streamts.connectors.files.arrays import build_array, normalize_array
from streamts.connectors.files.errors import quote_cell
from streamts.connectors.files.formats.byte_stream import InputFile, count_byte
from streamts.connectors.files.options import ReadOptions
from streamts.connectors.files.table_reader import (
    RowBlock,
    SpecGetter,
    TableReader,
    create_line_locator,
    create_row_locator,
)

type Rows = dict[int, dict[str, Any]]
"""The decoded objects, by line number."""

SURROGATE_ESCAPE = re.compile(r"\\u[dD]")
MAX_DEPTH = 8
SCHEMA_SAMPLE_ROWS = 200
MAX_SCHEMA_BRACKETS = 200  # per object, which bounds the depth of Arrow's recursion


class JSONLinesReader(TableReader):
    """Decodes a chunk with Arrow if it has the schema of earlier rows, and otherwise with `json`.

    Arrow's own inference would discard UTC offsets and reject mixed types.
    """

    def __init__(self, file: InputFile, options: ReadOptions) -> None:
        self._file, self._options = file, options
        rows, _ = self._parse_rows(file.read_head(), 1)
        self._schema = _infer_schema(rows)
        self.names = list({name: None for row in rows.values() for name, _ in _flatten_fields(row)})

    def read_blocks(self, names: Sequence[str], get_spec: SpecGetter = None) -> Iterator[RowBlock]:
        return (block for block, _ in self._read_chunks(names))

    def find_all_columns(self) -> list[str]:
        return list({name: None for _, names in self._read_chunks([]) for name in names})

    def _read_chunks(self, names: Sequence[str]) -> Iterator[tuple[RowBlock, Iterable[str]]]:
        """Yield the columns `names` of each chunk, and the names of all its fields."""
        first_line, schema = 1, self._schema
        for chunk, progress in self._file.read_chunks():
            line_count = count_byte(chunk, b"\n", -1) + 1
            if (table := _parse_with_arrow(chunk, schema)) and len(table) == line_count:
                found, nulls = table.column_names, pa.nulls(line_count)
                columns = {n: normalize_array(table[n] if n in found else nulls) for n in names}
                yield RowBlock(columns, create_row_locator("line", first_line), progress), found
            else:
                rows, skipped_count = self._parse_rows(chunk.decode(), first_line)
                flat_rows = [dict(_flatten_fields(row)) for row in rows.values()]
                columns = {n: build_array([row.get(n) for row in flat_rows]) for n in names}
                block = RowBlock(columns, create_line_locator(list(rows)), progress, skipped_count)
                yield block, itertools.chain.from_iterable(flat_rows)
                schema = _infer_schema(rows)
            first_line += line_count

    def _parse_rows(self, text: str, first_line: int) -> tuple[Rows, int]:
        """Return the objects in `text`, and the number of invalid lines that were skipped."""
        rows, skipped_count = {}, 0
        for number, line in enumerate(text.split("\n"), first_line):
            try:
                row = json.loads(line)
                if SURROGATE_ESCAPE.search(line):  # Arrow rejects one that is unpaired
                    row = json.loads(json.dumps(row, ensure_ascii=False).encode(errors="replace"))
            except ValueError, RecursionError:
                row = None
            if isinstance(row, dict):
                rows[number] = row
            elif line.strip() and not line.startswith(("```", "//", "#")):
                problem = f"line {number}: {quote_cell(line)} is not a JSON object"
                self._options.require_skip_bad(problem)
                skipped_count += 1
        return rows, skipped_count


def _infer_schema(rows: Rows) -> pa.Schema | None:
    """Return the nested schema of the first `rows`, or None if Arrow cannot represent them."""
    sample = [{}, *itertools.islice(rows.values(), SCHEMA_SAMPLE_ROWS)]
    try:
        if all(t.count("{") + t.count("[") <= MAX_SCHEMA_BRACKETS for t in map(json.dumps, sample)):
            return pa.schema(pa.infer_type(sample))
    except pa.ArrowException, RecursionError, UnicodeError:
        pass
    return None


def _parse_with_arrow(chunk: bytes, schema: pa.Schema | None) -> pa.Table | None:
    """Return the flattened columns of `chunk`, or None unless it conforms to `schema`."""
    if schema is None:
        return None
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(chunk),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(chunk) + 1),
            pyarrow.json.ParseOptions(schema, unexpected_field_behavior="error"),
        )
    except pa.ArrowException:
        return None
    for _ in range(MAX_DEPTH - 1):
        table = table.flatten()
    return table if len(set(table.column_names)) == table.num_columns else None


def _flatten_fields(
    row: dict[str, Any], prefix: str = "", depth: int = 1
) -> Iterator[tuple[str, Any]]:
    for name, cell in row.items():
        if isinstance(cell, dict) and depth < MAX_DEPTH:
            yield from _flatten_fields(cell, f"{prefix}{name}.", depth + 1)
        else:
            yield prefix + name, cell
