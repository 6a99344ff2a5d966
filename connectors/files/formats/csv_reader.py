"""The reader for CSV and other delimited text."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from streamts.connectors.files import arrays
from streamts.connectors.files.errors import ReadError, quote_cell
from streamts.connectors.files.formats.byte_stream import InputFile
from streamts.connectors.files.formats.csv_cells import (
    DATA_CELL,
    CSVRow,
    is_period_header,
    is_text_row,
    split_rows,
)
from streamts.connectors.files.formats.csv_fast_parser import parse_chunk
from streamts.connectors.files.formats.csv_footer import split_footer
from streamts.connectors.files.formats.csv_sniffer import infer_layout
from streamts.connectors.files.options import ReadOptions
from streamts.connectors.files.sections import create_section_error
from streamts.connectors.files.table_reader import (
    RowBlock,
    SpecGetter,
    TableReader,
    create_row_locator,
)

PADDING = re.compile(r" (?<![^ \n] )")  # a space that does not directly follow a cell


class _ParsedRows(NamedTuple):
    rows: list[CSVRow]  # each is at least as wide as the header
    sections: dict[int, str]
    skipped_count: int


class CSVReader(TableReader):
    """Tries three parsers on each chunk, fastest first: `parse_chunk`, Arrow's, and `csv`."""

    def __init__(self, file: InputFile, options: ReadOptions, names: Sequence[str] = ()) -> None:
        """`names` are the columns of a related file. They apply if either file has no header."""
        self._file, self._options = file, options
        self._head = file.read_head()
        self._layout = infer_layout(self._head, options.separator)
        self._separator, self.names, self._skip_lines, header, _ = self._layout
        self._header_names = {name for name in header if name and not DATA_CELL.fullmatch(name)}
        separator = re.escape(self._separator)
        self._padded_title = re.compile(rf'\n"?[^\W\d][^{separator}\n]*+{separator}++\n')
        if len(names) == len(self.names) and any(
            "".join(n).isdecimal() for n in (names, self.names)
        ):
            self.names = list(names)
        self.prefers_decimal_point = self._separator in ", "
        rows = split_rows("\n".join(self._head.split("\n")[: self._skip_lines]), self._separator)
        self.title_rows = [
            dict(zip(self.names, row.cells, strict=False)) for row in rows if row.cells
        ]
        # A row may lack the separator that ends the header.
        *named, last = self.names
        is_padding = (
            last == str(len(self.names)) and not "".join(named).isdecimal() and len(named) > 1
        )
        self._min_width = len(self.names) - is_padding

    def read_blocks(self, names: Sequence[str], get_spec: SpecGetter = None) -> Iterator[RowBlock]:
        first_line, skip_lines = self._skip_lines + 1, self._skip_lines
        chunks = itertools.chain(self._file.read_chunks(), [(b"", 1.0)])
        for (chunk, progress), (next_chunk, _) in itertools.pairwise(chunks):
            spec = get_spec() if get_spec and not skip_lines and self._separator != " " else None
            may_accept_footer = spec and not next_chunk and pa.string() in spec.types.values()
            spec = None if may_accept_footer else spec
            columns = spec and parse_chunk(chunk, self.names, self._separator, spec)
            if columns and columns.keys() == set(names):
                yield RowBlock(columns, create_row_locator("line", first_line), progress)
                first_line += len(next(iter(columns.values())))
                continue
            *preamble, text = chunk.decode().split("\n", skip_lines)
            skip_lines -= len(preamble)
            if not next_chunk:
                text, footer = split_footer(text, self._head, self._layout)
                self.notes = [f"skipped the footer {quote_cell(footer)}"] if footer else []
            if text:
                block, line_count = self._parse_block(text, first_line, names, progress)
                yield block
                first_line += line_count

    def _parse_block(
        self, text: str, first_line: int, names: Sequence[str], progress: float
    ) -> tuple[RowBlock, int]:
        """Return the columns `names` of `text` as strings, and the number of lines consumed."""

        def locate_row(row: int) -> str:
            return (
                f"line {first_line + self._parse_with_csv(text, first_line).rows[row].line_index}"
            )

        if table := self._parse_with_arrow(text, names):
            columns = {name: arrays.normalize_array(table[name]) for name in names}
            line_count = text.count("\n") if '"' in text else len(table)
            return RowBlock(columns, locate_row, progress), line_count
        rows, sections, skipped_count = self._parse_with_csv(text, first_line)
        columns = {
            name: pa.array([row.cells[index] or None for row in rows], pa.string())
            for name, index in zip(names, map(self.names.index, names), strict=True)
        }
        block = RowBlock(columns, locate_row, progress, skipped_count, sections=sections)
        return block, text.count("\n")

    def _parse_with_arrow(self, text: str, names: Sequence[str]) -> pa.Table | None:
        """Parse `text`, or return None if it has ragged rows, sections or unusual quotes."""
        has_quotes = '"' in text
        if has_quotes and (self._separator == " " or f'{self._separator} "' in text):
            return None
        content = (PADDING.sub("", text) if self._separator == " " else text).encode()
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(content),
                pyarrow.csv.ReadOptions(
                    use_threads=False, block_size=len(content) + 1, column_names=self.names
                ),
                pyarrow.csv.ParseOptions(delimiter=self._separator, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False,
                    column_types=dict.fromkeys(names, pa.string()),
                    include_columns=names,
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            )
        except pa.ArrowInvalid:
            return None
        has_multiline_cells = has_quotes and len(table) < text.count("\n", 0, -1) + 1
        return None if has_multiline_cells or self._may_have_sections(text, table) else table

    def _may_have_sections(self, text: str, table: pa.Table) -> bool:
        """Return whether `text`, which Arrow parsed to `table`, may have a title or a header."""
        if any(c.null_count for c in table.columns) and self._padded_title.search(f"\n{text}"):
            return True
        header = dict(zip(self.names, self._layout.header, strict=False))
        return any(
            pc.any(pc.equal(pc.utf8_trim(table[name], " \ufeff"), header[name])).as_py()
            for name in [n for n in table.column_names if header.get(n) in self._header_names][:2]
            if all(char in text for char in header[name])  # a quick test, which usually fails
        )

    def _parse_with_csv(self, text: str, first_line: int) -> _ParsedRows:
        """Parse `text`. A title, a comment or a repeated header becomes a blank row."""
        width, separator = len(self.names), self._separator
        rows, sections, skipped_count = list[CSVRow](), {}, 0
        for line_index, cells in split_rows(text, separator):
            line = f"line {first_line + line_index}"
            if any(cell.count("\n") > 1 and cell.count(separator) >= width for cell in cells):
                raise ReadError(f"{line}: a quote is not closed")
            is_ragged = len(cells) < self._min_width or any(cells[width:])
            if any(cells) and (
                self._repeats_header(cells, line) or _is_caption(cells, width, is_ragged)
            ):
                sections[len(rows)], cells = line, []
            elif any(cells) and is_ragged:
                problem = f"{line}: {quote_cell(separator.join(cells))} does not have {width} cells"
                self._options.require_skip_bad(problem)
                skipped_count += 1
                continue
            rows.append(CSVRow(line_index, cells + [""] * (width - len(cells))))
        return _ParsedRows(rows, sections, skipped_count)

    def _repeats_header(self, cells: list[str], line: str) -> bool:
        """Return whether `cells` repeat the header. Raise `ReadError` if they only resemble it."""
        if self._header_names.isdisjoint(cells) or not any(cells[1:]):
            return False
        cells = [cells[0].lstrip("\ufeff").strip('"'), *cells[1:]]
        if all(cell == name for cell, name in zip(cells, self._layout.header, strict=False)):
            return True
        has_data = any(DATA_CELL.fullmatch(cell) for cell in set(cells) - self._header_names)
        if has_data and not is_period_header(cells):
            return False
        raise create_section_error(line, "has other columns than the first one", 0)


def _is_caption(cells: list[str], width: int, is_ragged: bool) -> bool:
    """Return whether `cells` are a comment or a text, in a table of `width` columns."""
    if is_ragged:
        return cells[0].startswith("#") or is_text_row(cells)
    is_alone = width > 1 and not (any(cells[1:]) or re.match(arrays.NULL_PATTERN, cells[0]))
    return is_alone and is_text_row(cells)
