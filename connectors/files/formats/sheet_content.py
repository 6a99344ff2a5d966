"""Distinction of the sheets that hold series from covers, notes, indexes and statistics.

It ignores whether a sheet can be parsed, so that an invalid series is an error and is not lost.
"""

import itertools
import re
from collections.abc import Mapping
from typing import Any

from streamts.connectors.files.formats.csv_cells import is_date, is_time_name, is_timestamp
from streamts.connectors.files.parsers.date_formats import MONTH_PATTERN
from streamts.connectors.files.parsers.date_parser import (
    MONTH_AND_NUMBER_PATTERN,
    NUMERIC_MONTH_PATTERN,
    find_periods,
)

type Rows = list[list[str]]

YEAR = re.compile(r"([CF]Y ?)?(1[7-9]|20)\d\d(?![.,]?\d).{0,5}")  # also FY2024/25 and 2024 (p)
PERIOD = re.compile(rf"(?i){YEAR.pattern}|{MONTH_AND_NUMBER_PATTERN}|{NUMERIC_MONTH_PATTERN}")
PART_OF_YEAR = re.compile(rf"(?i){MONTH_PATTERN}\.?|[mq]?\d\d?")
# With any currency before it, and any unit after it.
NUMBER = re.compile(r"([A-Z]{1,3}\W)?\W*+\d[\d.,'\s]*+([eE][-+]?\d+)?(\D*|[^-\d]+\d\D?)")
MAX_TITLE_ROWS, MAX_LABELS, SAMPLE_ROWS = 20, 20, 200


def select_sheets(sheets: Mapping[str, list[list[Any]]]) -> list[str]:
    """Return the names of the `sheets` that may have series. If none does, return all."""
    samples = {name: _sample_rows(rows) for name, rows in sheets.items()}
    headers = [rows[:1] for rows in samples.values() if _has_dates(rows)]
    # Beside dates, small numbers under a name such as "Month" belong to a summary.
    named_time = r"\d{4}" if headers else r"\d"
    names = [
        n for n, rows in samples.items() if rows[:1] in headers or _has_times(rows, named_time)
    ]
    return names or list(sheets)


def _sample_rows(rows: list[list[Any]]) -> Rows:
    sample = rows[:SAMPLE_ROWS] + rows[SAMPLE_ROWS :: len(rows) // SAMPLE_ROWS + 1]
    return [[str(cell).strip().removesuffix(".0") for cell in row] for row in sample if any(row)]


def _has_dates(rows: Rows) -> bool:
    """Return whether most `rows` have a date, and one of those has a number too."""
    dated = [row for row in rows if any(map(is_timestamp, row))]
    has_values = any(any(map(is_date, row)) + sum(map(is_number, row)) > 1 for row in dated)
    return has_values and len(dated) >= len(rows) / 2


def _has_times(rows: Rows, named_time: str) -> bool:
    """Return whether `rows` have a header of dates, or a column of times beside numbers."""
    columns = list(itertools.zip_longest(*rows, fillvalue=""))
    table = list(zip(*columns, strict=True))
    indices = range(min(len(columns), MAX_LABELS + 1))
    has_times = any(_is_time_column(index, table, named_time) for index in indices)
    return has_times or any(map(_is_date_header, rows[:MAX_TITLE_ROWS]))


def _is_time_column(index: int, rows: list[tuple[str, ...]], named_time: str) -> bool:
    """Return whether the column `index` has different times in most of the `rows` with numbers.

    Unlike in a list of stations or of sheets, the other text must not identify each of those rows.
    Under the name of a time, any cell that contains the pattern `named_time` counts.
    """
    has_name = any(is_time_name(row[index]) for row in rows)
    follows_years = index > 0 and any(YEAR.fullmatch(row[index - 1]) for row in rows)

    def is_time(cell: str) -> bool:
        is_period = PERIOD.fullmatch(cell) or (follows_years and PART_OF_YEAR.fullmatch(cell))
        return bool(is_period or is_timestamp(cell) or (has_name and re.search(named_time, cell)))

    cells = [(row[index], row[:index] + row[index + 1 :]) for row in rows]
    numeric = [(cell, others) for cell, others in cells if any(map(is_number, others))]
    timed = [(cell, others) for cell, others in numeric if is_time(cell)]
    label_count = index if has_name else None  # text after a named time is a remark
    labels = {"".join(filter(_is_label, others[:label_count])) for _, others in timed}
    is_list = len(labels - {""}) == len(timed)
    return not is_list and len(dict(timed)) > 1 and len(timed) > len(numeric) / 2


def _is_date_header(row: list[str]) -> bool:
    dates = set(filter(is_date, row))
    return len(dates) > max(len(row) / 2, 3) or bool(find_periods(row))


def _is_label(cell: str) -> bool:
    return not (is_number(cell) or is_date(cell) or PART_OF_YEAR.fullmatch(cell))


def is_number(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell)) and not is_date(cell)
