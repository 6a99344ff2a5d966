"""Splitting of delimited text into rows, and the kinds of cells and rows."""

import csv
import io
import re
from collections.abc import Iterator
from typing import NamedTuple

from streamts.connectors.files import aliases
from streamts.connectors.files.errors import ReadError
from streamts.connectors.files.parsers.date_formats import find_format
from streamts.connectors.files.parsers.date_parser import COMPACT_PATTERN, find_periods

NUMBER_CELL = re.compile(r"[-+(.,$€£¥\s\u2212]*\d[\d\W]*([eE][-+]?\d+)?")
# A number, a time of day, or a date in any format.
DATA_CELL = re.compile(rf"{NUMBER_CELL.pattern}|.*\d\d?:\d\d.*|.*\b\d{{4}}|\d{{4}}\D.*\d.*")
PHRASE = re.compile(r"[^\W\d]{2}:? +[^\W\d]{2}")


class CSVRow(NamedTuple):
    line_index: int  # 0-based, within the text that was split
    cells: list[str]


def split_rows(text: str, separator: str) -> Iterator[CSVRow]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    line_index = 0
    try:
        for cells in reader:
            yield CSVRow(line_index, [cell.strip() for cell in cells])
            line_index = reader.line_num
    except csv.Error as error:
        raise ReadError(f"a quote is not closed, or the file is not CSV ({error})") from None


def is_date(cell: str) -> bool:
    """Return whether `cell` has the shape of a date. A number must be one such as 20240131."""
    if re.fullmatch(r"\d+(\.\d+)?", cell):
        return bool(re.fullmatch(COMPACT_PATTERN, cell))
    return find_format(re.sub("[0-9]", "0", cell)) is not None


def is_timestamp(cell: str) -> bool:
    """Return whether `cell` is a date, or a number that is long enough for an epoch time."""
    return bool(re.fullmatch(r"\d{8,}(\.\d+)?", cell)) or is_date(cell)


def is_time_name(name: str) -> bool:
    return len(name) > 2 and aliases.normalize_name(name) in aliases.TIMES


def is_period_header(cells: list[str]) -> bool:
    """Return whether `cells` are the names of labels, and years or dates."""
    names = [cell for cell in cells if not DATA_CELL.fullmatch(cell)]
    periods = find_periods(cells) if names else []
    return bool(periods) and set(cells) <= {*names, *periods}


def is_text_row(cells: list[str]) -> bool:
    """Return whether `cells` are a title, a message or a rule, which cannot hold a tick."""
    # A digit after a separator is a number, even if the line has the wrong separator.
    has_data = any(
        NUMBER_CELL.fullmatch(c) or is_date(c) or re.search(r"[;,\t|]\d", c) for c in cells
    )
    line = " ".join(cells)
    return not re.search(r"\d", line) or bool(PHRASE.search(line) and not has_data)
