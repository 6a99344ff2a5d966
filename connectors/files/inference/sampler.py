"""Selection of the rows from which column roles are inferred.

The first rows alone mislead: in a table that is sorted by a label, they all have the same label.
So a column that does not change in them is scanned, and the rows around its first change are added.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamts.connectors.files import aliases, arrays
from streamts.connectors.files.errors import NoRowsError
from streamts.connectors.files.inference.sample import (
    Column,
    Sample,
    count_distinct_rows,
    drop_columns,
    find_best_matches,
    find_consecutive_rows,
    get_names,
)
from streamts.connectors.files.table_reader import (
    KEY_TYPE,
    SAMPLE_ROWS,
    ParseSpec,
    RowBlock,
    TableReader,
)

MIN_TIMES = 4  # with fewer distinct times, a label may not recur
MIN_PRESENT_FRACTION = 0.1
MAX_HEAD_ROWS = 50_000  # the first rows are extended only while they are fewer
CONTEXT_ROWS = 100  # before a change, and after the first cell of an empty column


class Sampler:
    """Holds the `sample` of `table`, which starts as its first rows. `value` is the option."""

    def __init__(self, table: TableReader, value: str | Sequence[str] | None = None) -> None:
        self._table, self._rows = table, set(range(SAMPLE_ROWS))
        self.sample = self._read_sample(table.names)
        has_price = find_best_matches([c for c in self.sample if c.count], aliases.PRICES)
        is_absent = isinstance(value, str) and value not in table.names
        if is_absent or not has_price:  # then a column that starts later may be a series
            nulls = pa.nulls(len(self.sample[0].cells), pa.string())
            later_names = [name for name in table.find_all_columns() if name not in table.names]
            self.sample += [Column(name, nulls) for name in later_names]
        self._finished_names: set[str] = set()  # the columns that need no further scan
        prices = [column for column in self.sample if column.stem in aliases.PRICES[1:]]
        for column in prices if prices[1:] else ():
            blocks = (Column("", b.columns[column.name]) for b in table.read_blocks([column.name]))
            column.is_mostly_absent = _is_mostly_absent([column]) and _is_mostly_absent(blocks)

    def add_times(self, time_names: Sequence[str], label_names: Sequence[str]) -> bool:
        """Add more of the first rows if a few times fill the sample, and return whether it grew.

        Add none if the columns `time_names` and `label_names` already distinguish the rows.
        """
        row_count = len(self.sample[0].cells)
        has_few_times = self._count_distinct_rows(time_names) < MIN_TIMES
        has_duplicates = self._count_distinct_rows([*time_names, *label_names]) < row_count / 2
        if not (has_few_times and has_duplicates and SAMPLE_ROWS <= row_count < MAX_HEAD_ROWS):
            return False
        self._rows.update(range(4 * row_count))
        self._update_sample()
        return len(self.sample[0].cells) > row_count

    def add_changes(self, label_names: Sequence[str]) -> bool:
        """Add the rows where a constant first changes, and return whether the sample changed.

        A constant is a column that has one value in each series of the columns `label_names`.
        """
        labels = [column for column in self.sample if column.name in label_names]
        previous, current = find_consecutive_rows(np.zeros(len(self.sample[0].cells)), labels)
        columns = [
            column
            for column in drop_columns(self.sample, labels)
            if column.distinct_count <= 1 or (column.codes[previous] == column.codes[current]).all()
            if column.name not in self._finished_names and _has_role_by_values(column)
        ]
        changes, row_count = _find_changes(self._table, label_names, columns), len(self._rows)
        for column, (first_row, row) in changes.items():
            length = SAMPLE_ROWS if column.count else CONTEXT_ROWS
            self._rows.update(range(first_row, first_row + length))
            self._rows.update(range(max(row - CONTEXT_ROWS, 0), row + length))
        for column in columns:
            column.is_constant = column not in changes
        self._finished_names |= {c.name for c in columns if c.is_constant or not c.count}
        if has_grown := len(self._rows) > row_count:
            self._update_sample()
        return has_grown or any(column.is_constant and column.is_numeric for column in columns)

    def _count_distinct_rows(self, names: Sequence[str]) -> int:
        return count_distinct_rows([column for column in self.sample if column.name in names])

    def _update_sample(self) -> None:
        sample = self._read_sample(get_names(self.sample))
        for column, previous in zip(sample, self.sample, strict=True):
            column.is_constant = previous.is_constant
            column.is_mostly_absent = previous.is_mostly_absent
        self.sample = sample

    def _read_sample(self, names: list[str]) -> Sample:
        """Return the columns `names` in the selected rows, without the blank rows."""
        parts, indices = [], np.array(sorted(self._rows))
        for block in self._table.read_blocks(names) if names else ():
            part = pa.table({name: block.columns[name] for name in names})
            row_count, part = len(part), part.take(indices[indices < len(part)])
            parts.append(part.filter(reduce(pc.or_, map(pc.is_valid, part.columns))))
            if not (indices := indices[indices >= row_count] - row_count).size:
                break
        if not parts:
            raise NoRowsError("there are no data rows")
        return [Column(name, arrays.concat_cells([part[name] for part in parts])) for name in names]


def _is_mostly_absent(blocks: Iterable[Column]) -> bool:
    """Return whether a price is nearly always empty or zero, like the close in a snapshot."""
    present_count = row_count = 0
    for block in blocks:
        present_count += int(np.sum(abs(block.numbers) > 0)) if block.is_numeric else block.count
        row_count += len(block.cells)
    return present_count <= MIN_PRESENT_FRACTION * row_count


def _has_role_by_values(column: Column) -> bool:
    """Return False if the name alone decides the role of `column`, which then needs no scan."""
    is_label = not column.is_numeric and column.count and column.has_word(aliases.LABELS)
    is_padding = column.name.isdecimal() and not column.count  # after a trailing separator
    return not (
        is_label or is_padding or column.has_word_in_short_name(aliases.SIZES, aliases.STATISTICS)
    )


def _find_changes(
    table: TableReader, labels: Sequence[str], columns: Sample
) -> dict[Column, tuple[int, int]]:
    """Return, for each of `columns` that changes within a series, two rows of that series.

    They are its first row, and the first with another value. Any value changes an empty column.
    """
    names, offset = [*labels, *get_names(columns)], 0
    spec = ParseSpec(dict.fromkeys(names, KEY_TYPE))
    first_cells: dict[Column, dict[Any, tuple[Any, int]]] = {column: {} for column in columns}
    changes: dict[Column, tuple[int, int]] = {}
    for block in table.read_blocks(names, lambda: spec) if columns else ():
        for column in drop_columns(columns, list(changes)):
            for row, series, value in _find_distinct_values(block, labels, column):
                first_value, first_row = first_cells[column].setdefault(
                    series, (value, offset + row)
                )
                if value is not None and (value != first_value or not column.count):
                    changes[column] = first_row, offset + row
                    break
        if len(changes) == len(columns):
            break
        offset += len(block.columns[names[0]])
    return changes


def _find_distinct_values(
    block: RowBlock, labels: Sequence[str], column: Column
) -> Iterator[tuple[int, tuple[Any, ...], str | None]]:
    """Yield the first row, the labels and the value of each distinct cell of each series."""
    columns = [block.columns[name] for name in (*labels, column.name)]
    if any(pa.types.is_nested(cells.type) for cells in columns):
        return
    _, rows = arrays.encode_rows(columns)
    texts = (arrays.convert_to_text(arrays.normalize_array(cells.take(rows))) for cells in columns)
    lists = (arrays.trim_cells(text).to_pylist() for text in texts)
    for row, *series, value in zip(rows.tolist(), *lists, strict=True):
        is_repeated_header = value == column.name and not column.name.isdecimal()
        if not (is_repeated_header or (value is None and column.is_numeric)):
            yield row, tuple(series), value
