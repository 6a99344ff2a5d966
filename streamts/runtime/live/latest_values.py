"""Each column's last defined value, and its age. They are computed on demand, not for every batch.

An age is the event time from the value's row to the newest row of the same key, plus the local time
since that newest row was emitted. So it needs no agreement between the feeds' clocks and the local
one, and it keeps growing while no row comes.
"""

import functools
import math
import threading
import time
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

import numpy as np
import pyarrow as pa
lazy import pyarrow.compute as pc

from streamts.durations import EPOCH, SECOND
from streamts.graph.arrow.schema import wrap_array
from streamts.graph.lifecycle import Executor
from streamts.kernels.arrays import Ints, Vector
from streamts.runtime.columns import encode_key_column, get_times

MIN_BATCHES, MAX_BATCHES = 4, 64  # the bounds of the number of batches in one merge
MAX_MERGED_ARRAYS = 1024  # merging and freeing each takes up to 2 µs, which blocks the event loop
MAX_ROWS = 1 << 14
MAX_KEYS = 100_000  # beyond this, the keys with the most recent rows are kept

type Sample = tuple[str, str, float]  # a key or "", a column, and its value


class LatestRow(dict[str, Any]):
    """Each column's last defined value, or None, as it was when `Run.latest` was read."""

    def __init__(
        self, values: Any = (), ages: Any = (), max_ages: Mapping[str, float] | None = None
    ) -> None:
        super().__init__(values)
        self._ages, self._max_ages = ages, max_ages or {}

    @functools.cached_property
    def ages(self) -> dict[str, float | None]:
        """The age of each column's value in seconds, or None if it has had none."""
        ages = zip(self._max_ages, map(float, self._ages), strict=True)
        return {name: None if math.isnan(age) else age for name, age in ages}

    @property
    def current(self) -> dict[str, Any]:
        """The values that are no older than `idle_after`, `lateness` and one bar together."""
        return {
            name: self[name]
            for name, age in self.ages.items()
            if age is not None and age <= self._max_ages[name]
        }


class LatestValues:
    """Any thread may read it."""

    def __init__(self, executor: Executor) -> None:
        self.schema, self._executor, builder = executor.schema, executor, executor.builder
        self.scalar_columns = [
            name
            for name, stream in builder.columns.items()
            if stream.field.kind != "numbers" and stream.field.name not in ("fired", "cleared")
        ]
        bar_counts = {"time": 1} | {n: s.rate.bars_per_row for n, s in builder.columns.items()}
        bar_length, timeout = builder.schedule.max_bar_length, builder.idle_after + builder.lateness
        self._max_ages = {n: (timeout + c * bar_length) / SECOND for n, c in bar_counts.items()}
        self._values: dict[str, tuple[pa.Scalar, int]] = {}  # each with the time of its row
        self._batches: list[pa.RecordBatch] = []
        self._emit_times: list[float] = []  # of those batches, by the monotonic clock
        self._last_emit_time = 0.0
        self._new_rows = 0
        self._max_batches = min(MAX_MERGED_ARRAYS // len(self.schema) + MIN_BATCHES, MAX_BATCHES)
        self._is_merge_due = False
        self._lock = threading.Lock()

    def add(self, batch: pa.RecordBatch, age: float) -> bool:
        """Add rows that are already `age` seconds old. Return whether to call `merge` soon."""
        with self._lock:
            self._batches.append(batch)
            self._emit_times.append(time.monotonic() - age)
            self._new_rows += len(batch)
            was_due = self._is_merge_due
            is_full = len(self._batches) >= self._max_batches
            self._is_merge_due = is_full or self._new_rows >= MAX_ROWS
            return self._is_merge_due and not was_due

    def merge(self) -> None:
        """Keep only the last defined values of the batches, which bounds their memory."""
        with self._lock:
            self._is_merge_due = False
            if self._new_rows:
                self._merge_batches()

    def read(self) -> LatestRow:
        with self._lock:
            if self._batches:
                self._merge_batches()
            entries = [self._values.get(name, (None, math.nan)) for name in self._max_ages]
            idle_seconds = time.monotonic() - self._last_emit_time
        values = zip(self._max_ages, (_convert_scalar(value) for value, _ in entries), strict=True)
        ages = [abs(entries[0][1] - row_time) / SECOND + idle_seconds for _, row_time in entries]
        return LatestRow(values, ages, self._max_ages)

    def read_current(self, columns: Sequence[str], limit: int) -> tuple[list[Sample], int]:
        """Return up to `limit` current values of `columns`, and the number that are omitted."""
        current = self.read().current
        samples = [("", name, current[name]) for name in columns if name in current]
        return samples[:limit], max(len(samples) - limit, 0)

    def _merge_batches(self) -> None:
        table, self._last_emit_time = pa.Table.from_batches(self._batches), self._emit_times[-1]
        self._batches, self._emit_times, self._new_rows = [], [], 0
        times, row_count = table["time"], len(table)
        newest_time = times[-1].value
        for name, column in zip(table.column_names, table.columns, strict=True):
            if column.null_count == row_count:
                continue
            if (last := column[-1]).is_valid:
                self._values[name] = last, newest_time
            else:
                index = pc.indices_nonzero(column.is_valid())[-1].as_py()
                self._values[name] = column[index], times[index].value


class KeyedLatestValues(LatestValues):
    """The last defined values of each key.

    Merging has two levels, because finding each key's last row takes longer with more keys. Small
    batches are concatenated to chunks, and the chunks are compacted when their rows have doubled.
    With many keys, a thread does that.
    """

    def __init__(self, executor: Executor) -> None:
        super().__init__(executor)
        self._max_batches = MAX_BATCHES  # smaller chunks would only lengthen their compaction
        self._chunks = [executor.get_empty_batch()]  # the first has a row per key
        self._chunk_emit_times: list[Vector] = [np.empty(0)]  # of each row
        # For the first chunk: by column, the time of each value's row.
        self._value_times: dict[str, Ints] = dict.fromkeys(self.schema.names, np.empty(0, np.int64))
        self._compaction_lock = threading.Lock()

    def merge(self) -> None:
        super().merge()
        with self._lock:
            key_count, row_count = len(self._chunks[0]), sum(map(len, self._chunks))
        if row_count < (limit := MAX_ROWS + 2 * key_count):
            return
        if key_count < MAX_ROWS or row_count >= 2 * limit:  # it is brief, or the thread is behind
            self._compact_chunks()
        elif not self._compaction_lock.locked():
            threading.Thread(target=self._compact_chunks, name="streamts-latest").start()

    def read(self) -> LatestRow:
        table, ages = self._read_table(list(self._max_ages))
        rows = table.drop_columns("time").to_pylist()
        return LatestRow(
            (
                row.pop("key"),
                LatestRow({"time": _convert_scalar(row_time), **row}, row_ages, self._max_ages),
            )
            for row_time, row, row_ages in zip(table["time"], rows, ages.T, strict=True)
        )

    def read_current(self, columns: Sequence[str], limit: int) -> tuple[list[Sample], int]:
        """A key that has been removed has no current value. Keys are taken in order of name."""
        table, ages = self._read_table(columns)
        is_current = ages <= np.array([self._max_ages[name] for name in columns])[:, np.newaxis]
        keys, members = table["key"].to_pylist(), self._executor.known_labels  # type: ignore[attr-defined]
        rows = [row for row in np.flatnonzero(is_current.any(0)).tolist() if keys[row] in members]
        if not rows:
            return [], 0
        rows.sort(key=keys.__getitem__)
        totals = is_current.sum(0)[rows].cumsum()
        rows = rows[: np.searchsorted(totals, limit) + 1]
        samples = [
            (keys[row], name, values[name])
            for row, values in zip(rows, table.select(columns).take(rows).to_pylist(), strict=True)
            for name, is_included in zip(columns, is_current[:, row], strict=True)
            if is_included
        ]
        return samples[:limit], max(int(totals[-1]) - limit, 0)

    def _read_table(self, columns: Sequence[str]) -> tuple[pa.Table, Any]:
        """Return a row per key, and the ages of `columns` as [column, key], NaN for no value."""
        super().merge()
        self._compact_chunks()
        with self._lock:
            table = pa.Table.from_batches(self._chunks[:1])
            times, idle_seconds = self._value_times, time.monotonic() - self._chunk_emit_times[0]
        ages = np.full((len(columns), len(table)), math.nan)
        for column_ages, name in zip(ages, columns, strict=True):
            rows = _find_defined_rows(table[name].combine_chunks())
            column_ages[rows] = (abs(times["time"] - times[name]) / SECOND + idle_seconds)[rows]
        return table, ages

    def _merge_batches(self) -> None:
        self._chunks.append(pa.concat_batches(self._batches))
        self._chunk_emit_times.append(np.repeat(self._emit_times, [*map(len, self._batches)]))
        self._batches, self._emit_times, self._new_rows = [], [], 0

    def _compact_chunks(self) -> None:
        """Replace the chunks by one that has a row per key. Others may be added meanwhile."""
        with self._compaction_lock:
            with self._lock:
                chunks, emit_times = self._chunks.copy(), self._chunk_emit_times.copy()
            if len(chunks) == 1:
                return
            batch, value_times, last_rows = self._select_last_values(pa.concat_batches(chunks))
            last_emit_times = np.concatenate(emit_times)[last_rows]
            with self._lock:
                self._chunks[: len(chunks)], self._value_times = [batch], value_times
                self._chunk_emit_times[: len(chunks)] = [last_emit_times]

    def _select_last_values(
        self, rows: pa.RecordBatch
    ) -> tuple[pa.RecordBatch, dict[str, Ints], Ints]:
        """Return a row per key, the times of its values, and the index of each key's last row."""
        keys, key_indices = encode_key_column(rows)

        def find_last_defined(column: pa.Array) -> Any:
            """Return, for each key, the index of its last valid row, or -1."""
            defined, last = _find_defined_rows(column), np.full(len(keys), -1, np.int64)
            np.maximum.at(last, key_indices[defined], defined)
            return last

        last_rows = find_last_defined(rows["time"])
        kept, columns, value_times = last_rows.argsort(kind="stable")[-MAX_KEYS:], [], {}
        new_times = get_times(rows)[self._value_times["time"].size :]
        for name, column in zip(self.schema.names, rows.columns, strict=True):
            indices = (find_last_defined(column) if column.null_count else last_rows)[kept]
            columns.append(column.take(wrap_array(pa.int64(), len(kept), indices, indices >= 0)))
            value_times[name] = np.concatenate([self._value_times[name], new_times])[indices]
        return pa.RecordBatch.from_arrays(columns, schema=self.schema), value_times, last_rows[kept]


def _find_defined_rows(column: pa.Array) -> Any:
    if not column.null_count:
        return np.arange(len(column))
    bits = np.frombuffer(column.is_valid().buffers()[1], np.uint8)
    return np.flatnonzero(np.unpackbits(bits, count=len(column), bitorder="little"))


def _convert_scalar(scalar: pa.Scalar | None) -> Any:
    if isinstance(scalar, pa.TimestampScalar):  # `as_py` needs pandas for nanoseconds
        return EPOCH + timedelta(microseconds=scalar.value // 1000)
    return None if scalar is None else scalar.as_py()
