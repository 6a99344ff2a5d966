"""The interface of every format: named columns, read in blocks of rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa

from streamts.connectors.files.errors import ReadError
from streamts.kernels.arrays import Ints

type Lookahead = Callable[[], Iterable[pa.Array]]
"""Rereads a column from its first row, to resolve a format that one block leaves ambiguous."""

SAMPLE_ROWS = 1000
BLOCK_ROWS = 131_072
KEY_TYPE = pa.dictionary(pa.int64(), pa.string())  # of a label column in a `ParseSpec`
FILE_COLUMN = "(file)"  # the label that a file contributes to a table of several files
ZONE_COLUMN = "(zone)"  # the time zone that a document states
REPEAT_COLUMN = "(repeat)"  # the label that distinguishes series whose other labels are equal


class RowBlock(NamedTuple):
    """Consecutive rows of the selected columns."""

    columns: dict[str, pa.Array]
    locate_row: Callable[[int], str]  # maps a row index to its location in the input: "line 12"
    progress: float  # the fraction of the input that has been read
    skipped_count: int = 0  # malformed lines that were skipped
    error: ReadError | None = None  # why a column has only nulls, which a sample tolerates
    sections: Mapping[int, str] = {}  # by row index, the location of each title or repeated header


class ParseSpec(NamedTuple):
    """The inferred formats of the selected columns, for the fast CSV parser."""

    types: dict[str, pa.DataType]  # keys of `csv_fast_parser.CELL_FORMATS`
    decimal: str | None = None


type SpecGetter = Callable[[], ParseSpec] | None


class TableReader(ABC):
    """Reads the columns of one file or frame. Each call of `read_blocks` starts a new pass."""

    names: list[str]
    """The columns that the first rows have."""
    prefers_decimal_point = True
    """Whether the file format implies that the "." in 1.234 is a decimal separator."""
    notes: Sequence[str] = ()
    title_rows: Sequence[Mapping[str, str]] = ()
    """The cells of each row above the data, by column name."""

    @abstractmethod
    def read_blocks(self, names: Sequence[str], get_spec: SpecGetter = None) -> Iterator[RowBlock]:
        """Yield the columns `names` in blocks of rows, which `get_spec` allows it to parse."""

    def find_all_columns(self) -> list[str]:
        """Return the name of every column, including those that start later. This may be slow."""
        return self.names


def create_row_locator(label: str, first_number: int) -> Callable[[int], str]:
    """Return a `RowBlock.locate_row` that numbers rows consecutively from `first_number`."""
    return lambda row: f"{label} {first_number + row}"


def create_line_locator(line_numbers: Sequence[int] | Ints) -> Callable[[int], str]:
    return lambda row: f"line {line_numbers[row]}"


def deduplicate_names(names: Sequence[str]) -> list[str]:
    """Replace an empty name with its 1-based column number, and append that to a duplicate."""
    unique_names: dict[str, None] = {}
    for number, name in enumerate(names, 1):
        name = name.strip() or str(number)
        while name in unique_names:
            name = f"{name} ({number})"
        unique_names[name] = None
    return list(unique_names)
