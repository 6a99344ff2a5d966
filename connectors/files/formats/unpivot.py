"""The long form of a table that has a column per period, such as a year or a time of day."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from streamts.connectors.files import arrays
from streamts.connectors.files.table_reader import REPEAT_COLUMN, RowBlock, SpecGetter, TableReader
from streamts.kernels.arrays import Ints

PERIOD_COLUMN, VALUE_COLUMN = "(period)", "value"


class UnpivotedReader(TableReader):
    """Reads a row for each filled cell of `table` in `periods`, with the columns `kept_names`."""

    def __init__(self, table: TableReader, kept_names: list[str], periods: dict[str, str]) -> None:
        self._table, self._kept_names, self._periods = table, kept_names, periods
        self.names = [*kept_names, PERIOD_COLUMN, VALUE_COLUMN]
        self.prefers_decimal_point = table.prefers_decimal_point

    def read_blocks(self, names: Sequence[str], get_spec: SpecGetter = None) -> Iterator[RowBlock]:
        periods = self._periods
        for block in self._read_wide_blocks():
            cells = arrays.concat_cells([block.columns[name] for name in periods])
            is_filled = arrays.get_validity_mask(arrays.trim_cells(arrays.convert_to_text(cells)))
            is_filled = is_filled.reshape(len(periods), -1)
            rows, indices = np.nonzero(is_filled.T)
            columns = {name: block.columns[name].take(rows) for name in self._kept_names}
            columns[PERIOD_COLUMN] = pa.array(periods.values(), pa.string()).take(indices)
            columns[VALUE_COLUMN] = cells.take(indices * is_filled.shape[1] + rows)
            yield block._replace(
                columns={name: columns[name] for name in names},
                locate_row=partial(self._locate_cell, block, rows, indices),
                sections={int(rows.searchsorted(row)): s for row, s in block.sections.items()},
            )
        self.notes = self._table.notes

    def _read_wide_blocks(self) -> Iterator[RowBlock]:
        return self._table.read_blocks([*self._kept_names, *self._periods])

    def _locate_cell(self, block: RowBlock, rows: Ints, indices: Ints, index: int) -> str:
        return f"{block.locate_row(rows[index])} under {list(self._periods)[indices[index]]!r}"


class TransposedReader(UnpivotedReader):
    """Reads a table with a column for each of `dates`, in which each row is a series.

    `REPEAT_COLUMN` numbers the rows that have the same cells in the columns `label_names`.
    """

    def __init__(self, table: TableReader, label_names: list[str], dates: list[str]) -> None:
        super().__init__(table, [*label_names, REPEAT_COLUMN], {date: date for date in dates})
        self._label_names = label_names

    def _read_wide_blocks(self) -> Iterator[RowBlock]:
        counts = Counter[tuple[str, ...]]()
        for block in self._table.read_blocks([*self._label_names, *self._periods]):
            texts = [
                arrays.convert_to_text(block.columns[n]).to_pylist() for n in self._label_names
            ]
            numbers = []
            for row in range(len(block.columns[next(iter(self._periods))])):
                counts[labels := tuple(arrays.normalize_label(cells[row]) for cells in texts)] += 1
                numbers.append(counts[labels])
            repeats = pa.array(numbers, pa.int64())
            yield block._replace(columns=block.columns | {REPEAT_COLUMN: repeats})
