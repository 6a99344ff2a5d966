"""Inference of a CSV file's layout: the separator, the header and the first data row."""

import itertools
import re
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from streamts.connectors.files import aliases
from streamts.connectors.files.arrays import NULL_PATTERN
from streamts.connectors.files.errors import NoRowsError, ReadError
from streamts.connectors.files.formats.csv_cells import (
    DATA_CELL,
    NUMBER_CELL,
    CSVRow,
    is_date,
    is_period_header,
    is_time_name,
    is_timestamp,
    split_rows,
)
from streamts.connectors.files.table_reader import deduplicate_names

SEPARATOR_SAMPLE_LINES = 100
LAYOUT_SAMPLE_ROWS = 300
KNOWN_NAMES = {*aliases.TIMES, *aliases.KEYS, *aliases.MEASUREMENTS}
INVALID_NUMBER_CELL = re.compile(r"(?i)#[A-Z/0]+[!?]|[-+]?inf(inity)?|(.*\s)?\W*\d[\d\W]*")
SENTENCE = re.compile(r"[^\W\d]:? +[^\W\d]++:? +[^\W\d]")
SPACE_SEPARATED_ROW_END = re.compile(r"(?i)(\d|\d .*[a-z]:| nan?) +(nan?|[-+]?[\d.]+(e[-+]?\d+)?)$")


class CSVLayout(NamedTuple):
    separator: str
    names: list[str]
    skip_lines: int  # the number of lines before the first data row
    header: tuple[str, ...] = ()  # the cells from which `names` are derived
    time_index: int | None = None  # the first column of dates or epoch times


def infer_layout(head: str, separator: str | None) -> CSVLayout:
    """Infer the layout from `head`, the start of the file. Infer `separator` too if it is None."""
    if "\0" in head:
        problem = "the file is not CSV, JSON, XML, Parquet, Arrow or a workbook"
        raise ReadError(problem, "encoding", ["utf-16", "utf-16-le"])
    separator = separator or _sniff_separator(head.lstrip("\n"))
    if separator == " ":  # numpy prefixes its header with "# ", which must not count as a cell
        head = re.sub(r"(?m)^# +", "#", head)
    lines = itertools.dropwhile(lambda row: not row.cells, split_rows(head, separator))
    sample = itertools.islice(lines, LAYOUT_SAMPLE_ROWS)
    all_rows = [row for row in sample if not "".join(row.cells).startswith("sep=")]
    rows = [row for row in all_rows if any(row.cells) and not row.cells[0].startswith("#")]
    width_counts = Counter(len(row.cells) for row in rows if _has_data(row))
    if not width_counts:
        raise NoRowsError("the file has no data rows" if rows else "the file is empty")
    width = max(width_counts, key=lambda width: (width_counts[width], width))
    first_row, time_index = _find_first_data_row(rows, width)
    preamble = [row for row in all_rows if row.line_index < first_row.line_index and any(row.cells)]
    if width == 1:
        return _infer_single_column_layout(preamble, first_row, separator)
    header = _find_header(preamble, width)
    if not header:
        names = _infer_names_without_header(preamble, first_row, separator)
        cells = tuple(preamble[-1].cells if any(names) else ())
        return CSVLayout(
            separator, deduplicate_names(names), first_row.line_index, cells, time_index
        )
    names = [name.lstrip("# ") for name in header.cells[:width]]
    levels = {row.cells[0]: row.cells[1:width] for row in preamble if len(row.cells) >= width}
    if "Ticker" in levels and "Price" in levels:  # yfinance writes one row per MultiIndex level
        names = ["Date", *map(" ".join, zip(levels["Price"], levels["Ticker"], strict=True))]
    else:  # a row with a data cell that adjoins the data is a data row, even if it is malformed
        between = [row for row in rows if header.line_index < row.line_index < first_row.line_index]
        between = [r for r in between if not (_is_title(r, False) or r.cells[0].endswith(":"))]
        first_row = [first_row, *itertools.takewhile(_has_data, reversed(between))][-1]
    names, cells = deduplicate_names(names), tuple(header.cells)
    return CSVLayout(separator, names, first_row.line_index, cells, time_index)


def _sniff_separator(head: str) -> str:
    # Titles and headers mislead the sniffer, so sample only the last lines that contain digits.
    lines = [line for line in head.split("\n")[:LAYOUT_SAMPLE_ROWS] if re.search(r"\d", line)]
    lines = lines[len(lines) // 3 :][-SEPARATOR_SAMPLE_LINES:]
    unquoted = [re.sub(r'"[^"]*"', "", line).strip(" ") for line in lines]
    first_line = head.partition("\n")[0]
    counts = {separator: sum(separator in line for line in unquoted) for separator in ";\t|,"}
    for separator, count in counts.items():  # the comma is last, because it may be a decimal mark
        is_literal = separator not in first_line and _count_known_names(first_line.split(",")) > 1
        if count > 0.8 * len(unquoted) and not is_literal:
            return separator
    if any(counts.values()):
        return max(reversed(counts), key=counts.__getitem__)
    if shared := [char for char in "^~\x01" if unquoted and all(char in line for line in unquoted)]:
        return shared[0]
    return " " if unquoted and all(map(SPACE_SEPARATED_ROW_END.search, unquoted)) else ","


def _count_known_names(names: list[str]) -> int:
    return len(KNOWN_NAMES.intersection(map(aliases.normalize_name, names)))


def _has_data(row: CSVRow) -> bool:
    return any(map(DATA_CELL.fullmatch, row.cells))


def _find_first_data_row(rows: list[CSVRow], width: int) -> tuple[CSVRow, int | None]:
    """Return the first of `rows` that is like the later rows, and `CSVLayout.time_index`."""
    full_rows = [row for row in rows if _has_data(row) and len(row.cells) == width]
    columns = list(zip(*(row.cells for row in full_rows[len(full_rows) // 2 :]), strict=True))

    def find_column(predicate: Callable[[str], object]) -> int | None:
        counts = (sum(1 for cell in cells if predicate(cell)) for cells in columns)
        return next((i for i, count in enumerate(counts) if count >= len(columns[0]) / 2), None)

    date_index, data_index = find_column(is_date), find_column(DATA_CELL.fullmatch) or 0
    labels = {cells[0] for cells in columns if len(cells) > 1}  # such as "month", a frequency
    for row, next_row in zip(rows, [*rows[1:], None], strict=True):
        cells = row.cells
        if not _has_data(row) or any(map(is_time_name, set(cells) - labels)):
            continue
        # A row that starts with a numeric date is a data row, even if it is malformed.
        if (
            re.match(r"\d+[-/.]\w+[-/.]|\d{8}", cells[0])
            and is_timestamp(cells[0])
            and any(cells[1:])
        ):
            return row, find_column(is_timestamp)
        if len(cells) != width or (next_row and _has_time_name(next_row)):
            continue
        if date_index is None and is_period_header(cells):
            continue
        cell = cells[data_index]
        if date_index == data_index and not is_date(cell):
            # It is in another table, or a header such as "0,1", unless it is a mistyped first date.
            next_cells = next_row.cells[data_index:] if next_row else []
            if not any(is_date(c) and abs(len(c) - len(cell)) <= 2 for c in next_cells[:1]):
                continue
        if DATA_CELL.fullmatch(cell) and not _is_title(row, row is rows[0]):
            return row, find_column(is_timestamp)
    raise ReadError("the file has no data rows")


def _is_title(row: CSVRow, is_first: bool) -> bool:
    """Return whether one of several cells is filled, in the first row or with a sentence."""
    filled = [cell for cell in row.cells if cell]
    return len(row.cells) > len(filled) == 1 and bool(is_first or SENTENCE.search(filled[0]))


def _has_time_name(row: CSVRow) -> bool:
    return not _has_data(row) and any(map(is_time_name, row.cells))


def _find_header(preamble: list[CSVRow], width: int) -> CSVRow | None:
    """Return the row of `preamble` with the most known names, then the most distinct cells.

    This distinguishes the column names from titles, group names and units.
    """

    def score_row(row: CSVRow) -> tuple[int, int, bool, bool]:
        names = [cell for cell in row.cells if cell]
        unique_names = [name for name, count in Counter(names).items() if count <= 2]
        known_count = _count_known_names(unique_names)
        return known_count, len(set(names)), not _has_data(row), any(row.cells[1:])

    candidates = [row for row in preamble if len(row.cells) >= width and not any(row.cells[width:])]
    header = max(candidates, key=score_row, default=None)
    is_title = header and width > 2 and not any(header.cells[1:])
    return None if is_title else header


def _infer_single_column_layout(
    preamble: list[CSVRow], first_row: CSVRow, separator: str
) -> CSVLayout:
    """Return a layout in which the null and invalid cells before `first_row` count as data.

    Such a cell resembles a header, but skipping it would shift the index of every value.
    """
    skip_lines = first_row.line_index
    while preamble:
        cell = preamble[-1].cells[0]
        is_invalid_number = len(preamble) > 1 and INVALID_NUMBER_CELL.fullmatch(cell)
        if not (re.match(NULL_PATTERN, cell) or is_invalid_number):
            names = deduplicate_names([cell.lstrip("# ")])
            return CSVLayout(separator, names, preamble[-1].line_index + 1)
        skip_lines = preamble.pop().line_index
    return CSVLayout(separator, ["1"], skip_lines)


def _infer_names_without_header(
    preamble: list[CSVRow], first_row: CSVRow, separator: str
) -> list[str]:
    """Return the column names when no row of `preamble` is a header as wide as `first_row`."""
    cells, width = first_row.cells, len(first_row.cells)
    names = preamble[-1].cells if preamble else []
    # The data rows may have a trailing separator, or the header may end in unnamed columns.
    is_open_ended = any(names) and not names[-1] and separator != ","
    if 0 < len(names) < width and (is_open_ended or not any(cells[len(names) :])):
        return names + [""] * (width - len(names))
    if len(names) == width - 1 > 1 and re.match(r"\d\d?:\d\d", cells[1]):
        return [names[0], "", *names[1:]]  # one name covers a date and a time of day
    number_count = sum(bool(NUMBER_CELL.fullmatch(cell)) for cell in cells[1:])
    if len(names) == width + 1 and number_count == 1 and not _count_known_names(names[-1:]):
        return names[:-1]  # a remark follows the names, and no two values can be confused
    is_split_number = len(names) == 1 and width == 2 and re.fullmatch(r"[-+]?[\d.]{1,7}", cells[0])
    if is_split_number or any(names[1:]):
        line_number = first_row.line_index + 1
        problem = f"line {line_number} has {width} cells, but the header has {len(names)}"
        if is_split_number:
            raise ReadError(f"{problem}, so it may have decimal commas", "separator", [";"])
        is_record = sum(map(bool, map(DATA_CELL.fullmatch, names))) > 1 or any(map(is_date, names))
        if is_record or len(names) == width:
            problem = f"line {line_number} has other columns than the lines around it"
            raise ReadError(problem, "lines", [f"{line_number}-"])
        remedy = "all rows must have the same columns, and a number with a comma must be quoted"
        raise ReadError(f"{problem}: {remedy}")
    return [""] * width
