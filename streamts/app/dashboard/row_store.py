"""The charted columns of a run's rows: their history, and each key's latest values."""

import math
from typing import Any

import numpy as np
import pyarrow as pa

from streamts.app.dashboard.buckets import Buckets, downsample_by_time
from streamts.app.dashboard.history import History
from streamts.app.dashboard.panels import Panel, list_line_columns
from streamts.connectors.file_sinks.text import convert_to_matrix
from streamts.durations import MAX_TIMESTAMP, SECOND
from streamts.graph.arrow.schema import has_key_column
from streamts.kernels.arrays import Ints, Matrix
from streamts.runtime.columns import encode_keys, get_times

BASE_BYTES, BYTES_PER_KEY, MAX_BYTES = 32 << 20, 128 << 10, 256 << 20
CHECKPOINT_DIVISOR = 8  # a checkpoint has this fraction of the history's capacity
MAX_KEYS = 100_000
MAX_VECTOR_LENGTH = 129  # longer vectors are sampled; it is odd, so that lag 0 is included
MAX_HEAT_MAP_COLUMNS = 240


class RowStore:
    """The history and the latest values of each key. A graph without keys has the key "".

    The latest value of a column is its last defined one, except for `last_row_columns`: those are
    from the last row, because null there withdraws the previous result.
    """

    def __init__(self, schema: pa.Schema, panels: list[Panel], last_row_columns: list[str]) -> None:
        self.is_keyed = has_key_column(schema)
        self.line_columns = list_line_columns(panels)
        self._columns = list(dict.fromkeys(self.line_columns + last_row_columns))
        self._is_from_last_row = [name in last_row_columns for name in self._columns]
        self._masked_columns = [
            (panel.valid_flag, [self.line_columns.index(n) for n in (*panel.lines, *panel.band)])
            for panel in panels
            if panel.valid_flag
        ]
        self.vector_lengths: dict[str, int] = {
            p.heat_map: schema.field(p.heat_map).type.list_size for p in panels if p.heat_map
        }
        self.vector_indices = {
            name: np.linspace(0, length - 1, min(length, MAX_VECTOR_LENGTH)).round().astype(int)
            for name, length in self.vector_lengths.items()
        }
        index_columns = ["time", "key"] if self.is_keyed else ["time"]
        self.input_columns = [*index_columns, *self._columns, *self.vector_lengths]
        self.key_ids: dict[str, int] = {}
        self.min_spacing: int | None = None
        """The shortest positive interval between consecutive rows, which estimates a bar."""
        self._last_time: int | None = None
        self._latest = np.empty((0, len(self._columns)))  # [key ID, column]
        self._last_times = np.empty(0, np.int64)
        self._vector_size = sum(indices.size for indices in self.vector_indices.values())
        integers, lines = np.empty(0, np.int64), np.empty((len(self.line_columns), 0))
        vectors = np.empty((self._vector_size, 0), np.float32)
        self._empty = Buckets(integers, integers, integers, integers, lines, lines, vectors)
        self.history = History(self._empty)

    @property
    def capacity(self) -> int:
        """The maximum number of buckets in the history."""
        byte_count = min(BASE_BYTES + BYTES_PER_KEY * len(self.key_ids), MAX_BYTES)
        return byte_count // (32 + 16 * len(self.line_columns) + 4 * self._vector_size)

    def append_rows(self, batch: pa.RecordBatch) -> Ints:
        """Return each row's key ID. Keys beyond `MAX_KEYS` have the ID -1, and are never shown."""
        keys, indices = encode_keys(batch) if self.is_keyed else ([""], np.zeros(len(batch), int))
        key_ids, times = self._register_keys(keys)[indices], get_times(batch).copy()
        values = np.empty((len(self._columns), len(batch)))
        for row, name in zip(values, self._columns, strict=True):
            row[:] = batch[name].cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        vectors = np.empty((self._vector_size, len(batch)), np.float32)
        for name, rows in self.split_vectors(vectors).items():
            with np.errstate(over="ignore"):
                rows[:] = convert_to_matrix(batch[name])[:, self.vector_indices[name]].T
        self._update_latest(key_ids, times, values)
        self._update_min_spacing(times)
        lines, counts = values[: len(self.line_columns)].copy(), np.ones_like(times)
        for flag, columns in self._masked_columns:
            lines[np.ix_(columns, values[self._columns.index(flag)] != 1)] = np.nan
        self.history.append(Buckets(key_ids, times, times, counts, lines, lines, vectors))
        return key_ids

    def get_latest_values(self, key: str) -> dict[str, float]:
        """Return NaN for an undefined value, and the last row's time in seconds as "time"."""
        if (key_id := self.key_ids.get(key)) is None:
            return dict.fromkeys(["time", *self._columns], math.nan)
        values = dict(zip(self._columns, self._latest[key_id].tolist(), strict=True))
        return values | {"time": int(self._last_times[key_id]) / SECOND}

    def read_series(self, key: str, start: int, end: int, point_count: int) -> dict[str, Any]:
        """Return the chart data of a key. Times are in seconds."""
        buckets = self.history.read_range(self.key_ids[key], start, end)
        buckets = downsample_by_time(buckets, point_count)
        samples = downsample_by_time(buckets, MAX_HEAT_MAP_COLUMNS)
        is_exact = bool((buckets.row_counts == 1).all())
        return {
            "starts": (buckets.starts / SECOND).tolist(),
            "ends": (buckets.ends / SECOND).tolist(),
            "lows": dict(zip(self.line_columns, buckets.lows.tolist(), strict=True)),
            "highs": None
            if is_exact
            else dict(zip(self.line_columns, buckets.highs.tolist(), strict=True)),
            "vectorStarts": (samples.starts / SECOND).tolist(),
            "vectorEnds": (samples.ends / SECOND).tolist(),
            "vectors": {n: v.T.tolist() for n, v in self.split_vectors(samples.vectors).items()},
        }

    def split_vectors(self, vectors: np.ndarray) -> dict[str, np.ndarray]:
        """Return a view of `vectors` for each vector column."""
        offsets = np.cumsum([indices.size for indices in self.vector_indices.values()], dtype=int)
        return dict(zip(self.vector_indices, np.split(vectors, offsets), strict=False))

    def save(self) -> dict[str, Any]:
        buckets = self.history.summarize(self.capacity // CHECKPOINT_DIVISOR)
        return {
            "columns": self._columns,
            "line_count": len(self.line_columns),
            "vector_lengths": self.vector_lengths,
            "keys": list(self.key_ids),
            "latest": self._latest[: len(self.key_ids)].tobytes(),
            "last_times": self._last_times[: len(self.key_ids)].tobytes(),
            "buckets": [array.tobytes() for array in buckets],
        }

    def restore(self, saved: dict[str, Any]) -> None:
        """Match columns by name, because the graph's outputs may have changed."""
        key_count, names = len(saved["keys"]), saved["columns"]
        if not key_count or (saved["keys"] != [""]) != self.is_keyed:
            return
        self._register_keys(saved["keys"])
        templates: tuple[np.ndarray, ...] = self._empty
        arrays: list[Any] = [
            np.frombuffer(data, template.dtype)
            for data, template in zip(saved["buckets"], templates, strict=True)
        ]
        key_ids, starts, ends, counts, lows, highs, vectors = arrays
        lows, highs = (
            _match_columns(
                v.reshape(-1, starts.size), names[: saved["line_count"]], self.line_columns
            )
            for v in (lows, highs)
        )
        if list(saved["vector_lengths"].items()) != list(self.vector_lengths.items()):
            vectors = np.full(self._vector_size * starts.size, np.nan, np.float32)
        vectors = vectors.reshape(self._vector_size, starts.size)
        self.history.append(Buckets(key_ids, starts, ends, counts, lows, highs, vectors))
        latest = np.frombuffer(saved["latest"]).reshape(key_count, len(names))
        self._latest[:key_count] = _match_columns(latest.T, names, self._columns).T
        self._last_times[:key_count] = np.frombuffer(saved["last_times"], np.int64)

    def _register_keys(self, keys: list[str]) -> Ints:
        new_keys = [key for key in keys if key not in self.key_ids][: MAX_KEYS - len(self.key_ids)]
        key_count = len(self.key_ids) + len(new_keys)
        if key_count >= self._last_times.size:  # the spare last row receives the ID -1
            padding = 0, 2 * key_count - self._last_times.size
            self._latest = np.pad(self._latest, (padding, (0, 0)), constant_values=np.nan)
            self._last_times = np.pad(self._last_times, padding)
        self.key_ids.update({key: i for i, key in enumerate(new_keys, len(self.key_ids))})
        return np.array([self.key_ids.get(key, -1) for key in keys], np.int64)

    def _update_latest(self, key_ids: Ints, times: Ints, values: Matrix) -> None:
        """Store each key's latest values. For a repeated index, numpy assigns the last value."""
        latest = self._latest.copy()  # so that a reader never sees part of a row
        for index, (column, is_from_last_row) in enumerate(
            zip(values, self._is_from_last_row, strict=True)
        ):
            rows = slice(None) if is_from_last_row else ~np.isnan(column)
            latest[key_ids[rows], index] = column[rows]
        self._latest, self._last_times[key_ids] = latest, times

    def _update_min_spacing(self, times: Ints) -> None:
        spacings = np.diff(times, prepend=self._last_time or times[0])
        if (spacings := spacings[spacings > 0]).size:
            self.min_spacing = int(spacings.min(initial=self.min_spacing or MAX_TIMESTAMP))
        self._last_time = int(times[-1])


def _match_columns(values: Matrix, names: list[str], new_names: list[str]) -> Matrix:
    """Reorder the rows of `values` from `names` to `new_names`, with NaN for a new name."""
    padded = np.vstack([values, np.full(values.shape[1], np.nan)])
    return padded[[names.index(name) if name in names else -1 for name in new_names]]
