"""The kinds of cells in a document, where a number or a time may be a string."""

import re
from collections.abc import Sequence
from typing import Any

from streamts.connectors.files import aliases
from streamts.connectors.files.arrays import NULL_PATTERN
from streamts.connectors.files.formats.csv_cells import NUMBER_CELL, is_date, is_time_name
from streamts.durations import is_plausible_epoch

type Record = dict[str, Any]

LONG_NUMBER = re.compile(r"(\d{4,19})([.,]\d+)?")
YEAR_START = re.compile(r"(19|20)\d\d(?![.,]?\d)")


def is_time(cell: Any, name: str = "") -> bool:
    """Return whether `cell`, in the column `name`, is a date, an epoch time or a year."""
    if isinstance(cell, dict | list):
        return False
    if not (match := LONG_NUMBER.fullmatch(text := str(cell))):
        return is_date(text)
    if len(match[1]) == 4:
        return is_time_name(name)
    is_possible = is_date(text) or is_plausible_epoch(int(match[1]))
    return is_possible and not has_word(name, aliases.MEASUREMENTS + aliases.CODES)


def is_time_part(cell: Any, name: str) -> bool:
    """Return whether `cell` is a time, a time of day or a calendar field."""
    has_name = has_word(name, aliases.TIME_WORDS + aliases.CALENDAR_FIELDS)
    return has_name or is_time(cell, name) or bool(re.match(r"\d\d?:\d\d", str(cell)))


def has_times(rows: list[Record]) -> bool:
    """Return whether `rows` have a time, or a column of different strings that start with years."""
    if any(is_time(cell, name) for row in rows for name, cell in row.items()):
        return True
    columns = ({str(row.get(n)) for row in rows} for n, c in rows[0].items() if isinstance(c, str))
    return any(len(cells) > 2 and all(map(YEAR_START.match, cells)) for cells in columns)


def is_text(cell: Any) -> bool:
    """Return whether `cell` is a string other than a number, a date or a missing value."""
    return isinstance(cell, str) and not (
        NUMBER_CELL.fullmatch(cell.strip()) or re.match(NULL_PATTERN, cell) or is_date(cell)
    )


def has_word(name: str, words: Sequence[str]) -> bool:
    """Return whether the last part of the dotted `name` has one of `words`."""
    return not set(aliases.split_words(name.rpartition(".")[2])).isdisjoint(words)
