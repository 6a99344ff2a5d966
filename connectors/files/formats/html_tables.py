"""The tables of an HTML page, which is what many ".xls" downloads are."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from html.parser import HTMLParser

NUMBER_END = re.compile(r"^\W*\d[\d.,]* *$|\d$")  # a date and a line break may precede a time
MAX_NUMBER_LENGTH = 100
MAX_SPAN = 1000  # rows or columns of one cell


@dataclass
class _Cell:
    row_span: int
    column_span: int
    text: str = ""


type _Table = list[list[_Cell]]


def parse_tables(chunks: Iterable[str]) -> list[list[list[str]]]:
    """Return the rows of each table in the page that consists of `chunks`."""
    parser = _TableParser()
    for chunk in chunks:
        parser.feed(chunk)
    return [list(_expand_spans(table)) for table in parser.tables]


class _TableParser(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.tables, self._open_tables = list[_Table](), list[_Table]()
        self._cell: _Cell | None = None

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        rows = self._open_tables[-1] if self._open_tables else []
        if tag == "table":
            self._cell = None
            self.tables.append([])
            self._open_tables.append(self.tables[-1])
        elif tag == "tr":
            rows.append([])
        elif tag in ("td", "th") and rows:
            row_span, column_span = (
                _parse_span(dict(attrs).get(n)) for n in ("rowspan", "colspan")
            )
            self._cell = _Cell(row_span, column_span)
            rows[-1].append(self._cell)
        elif tag == "br":
            self.handle_data(" ")

    def handle_endtag(self, tag: str) -> None:
        if tag in ("table", "tr", "td", "th"):
            self._cell = None
        if tag == "table":
            del self._open_tables[-1:]

    def handle_data(self, data: str) -> None:
        if self._cell:
            # The digits of a footnote mark or a hidden sort key must not extend a number.
            is_number = NUMBER_END.search(self._cell.text[-MAX_NUMBER_LENGTH:])
            self._cell.text += " | " * bool(is_number and data[:1].isdigit()) + data


def _parse_span(text: str | None) -> int:
    return max(min(int(text[:5]), MAX_SPAN), 1) if text and text.isdecimal() else 1


def _expand_spans(table: _Table) -> Iterator[list[str]]:
    """Yield the rows of `table`. A cell repeats in the rows that it spans, but not the columns."""
    spans: dict[int, tuple[str, int]] = {}  # by column, a text and the index of its last row
    for index, cells in enumerate(table):
        row: list[str] = []
        for cell in [*cells, _Cell(0, 0)]:
            while len(row) in spans and spans[len(row)][1] >= index:
                row.append(spans[len(row)][0])
            for offset in range(cell.column_span):
                row.append("" if offset else cell.text)
                spans[len(row) - 1] = row[-1], index + cell.row_span - 1
        yield row
