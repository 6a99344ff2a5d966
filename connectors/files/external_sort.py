"""A stable sort of ticks by time in bounded memory, which spills to a temporary file."""

import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
lazy import duckdb

from streamts.connectors.files.table_reader import BLOCK_ROWS
from streamts.runtime.columns import get_times

SPILL_THRESHOLD_BYTES = 16 << 20
SORT_MEMORY_LIMIT = "64MB"


class ExternalSorter:
    """Buffers every tick of a file, because its order is known only after the last row.

    The column "time" has integers, because DuckDB's TIMESTAMPTZ has only microsecond precision.
    """

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(SPILL_THRESHOLD_BYTES)  # noqa: SIM115
        self._extents: list[tuple[int, int]] = []  # the offset and size of each batch
        self._schema: pa.Schema = None
        self._last_time = np.empty(0, np.int64)
        self._increase_count = self._decrease_count = self.row_count = 0

    def add_batch(self, batch: pa.RecordBatch) -> None:
        if not len(batch):
            return
        times = get_times(batch)
        for current, previous in (times[:1], self._last_time), (times[1:], times[:-1]):
            self._increase_count += int(np.count_nonzero(current > previous))
            self._decrease_count += int(np.count_nonzero(current < previous))
        self._last_time, self._schema = times[-1:], batch.schema
        self._extents.append((self._file.tell(), self._file.write(batch.serialize())))
        self.row_count += len(batch)

    @property
    def is_descending(self) -> bool:
        """Whether the input is mostly newest first, so that ties must be reversed as well."""
        return self._decrease_count > 4 * self._increase_count

    @property
    def is_monotonic(self) -> bool:
        return not (self._increase_count and self._decrease_count)

    def read_sorted(self) -> Iterator[pa.RecordBatch]:
        """Return an iterator over all the ticks, oldest first."""
        batches = self._read_buffered()
        if self.is_monotonic:
            return batches
        if self._file.tell() > SPILL_THRESHOLD_BYTES:
            return self._sort_on_disk(batches)
        return iter(pa.Table.from_batches(batches).sort_by("time").to_batches(BLOCK_ROWS))

    def close(self) -> None:
        self._file.close()

    def _read_buffered(self) -> Iterator[pa.RecordBatch]:
        """Yield the ticks in input order, or in reverse if the input is descending."""
        step = -1 if self.is_descending else 1
        for offset, size in self._extents[::step]:
            self._file.seek(offset)
            batch = pa.ipc.read_record_batch(pa.py_buffer(self._file.read(size)), self._schema)
            yield batch if step == 1 else batch.take(np.arange(len(batch))[::-1])

    def _sort_on_disk(self, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        with tempfile.TemporaryDirectory() as directory:
            config: dict[str, Any] = {
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
                "memory_limit": SORT_MEMORY_LIMIT,
                "temp_directory": directory,
                "threads": 1,
            }
            with duckdb.connect(config=config) as database:
                reader = pa.RecordBatchReader.from_batches(self._schema, batches)
                ticks = database.from_arrow(reader).order('"time", row_number() OVER ()')  # stable
                yield from ticks.to_arrow_reader(BLOCK_ROWS)
