"""The public interface that `Graph` and `KeyedGraph` share, apart from `run` and `stream`."""

import abc
from collections.abc import Callable, Mapping
from datetime import tzinfo
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from streamts.durations import MAX_TIMESTAMP, MIN_TIMESTAMP
from streamts.graph.arrow.ticks import build_tick_batch
from streamts.graph.lifecycle import Executor
from streamts.graph.rejected_ticks import RejectedTick
from streamts.graph.stats import GraphStats
from streamts.operators.arguments import validate_integer
from streamts.operators.python_api import as_number

type Fields = Mapping[str, float | str | None]


class SingleSource(NamedTuple):
    """The clock of ticks that are passed to a graph directly."""

    ordered: bool = False
    clock_per_key: bool = False


class GraphBase(abc.ABC):
    """Ticks are pushed in, and closed rows are drained. Calls from several threads take turns."""

    _executor: Executor

    @property
    def every(self) -> int | None:
        """The (mean) length of a bar in nanoseconds, or None if each distinct time is a row."""
        return self._executor.builder.every

    @property
    def lateness(self) -> int:
        """The nanoseconds for which a bar waits for ticks that are out of order."""
        return self._executor.builder.lateness

    @property
    def idle_after(self) -> int:
        """The nanoseconds after which a silent feed stops holding the others back."""
        return self._executor.builder.idle_after

    @property
    def tz(self) -> tzinfo | None:
        """The time zone in which days begin, and of timestamps that have none."""
        return self._executor.builder.tz

    @property
    def schema(self) -> pa.Schema:
        """The schema of the output batches."""
        return self._executor.schema

    @property
    def stats(self) -> GraphStats:
        """The counters of ticks and rows."""
        return self._executor.get_stats()

    @property
    def late_ticks(self) -> list[RejectedTick]:
        """The latest 10,000 ticks that were late or wild, and so entered no bar."""
        return list(self._executor.faults.recent_ticks)

    def on_late(self, listener: Callable[[RejectedTick], object]) -> None:
        """Register a function to be called with every late or wild tick.

        Parameters
        ----------
        listener : callable
            Takes a named tuple of `key`, `time`, `value` and `reason`. It is called once the graph
            has finished the current call, so it may use the graph.
        """
        self._executor.faults.tick_listeners.append(listener)

    @abc.abstractmethod
    def push(self, key: str, time_ns: int, value: float, fields: Fields | None = None) -> None:
        """Process one tick.

        Parameters
        ----------
        key : str
            The series that it belongs to.
        time_ns : int
            Its event time, in nanoseconds since 1970.
        value : float
            Its value. None or NaN is missing.
        fields : mapping of str to float, optional
            Its other fields, such as ``{"size": 2.5}``.
        """

    def push_many(self, ticks: Any) -> None:
        """Process a table of ticks in its order, exactly as `push` would.

        Parameters
        ----------
        ticks : Arrow, pandas or polars table, or dict of columns
            It has the columns `time`, `key` and `value`, or a time and a column for each key.
            Beside `value`, further columns are fields.
        """
        self._executor.push_data(ticks)

    def drain(self) -> pa.RecordBatch:
        """Return the rows that have closed since the last call, as one record batch."""
        batches = self._executor.drain()
        if len(batches) == 1:
            return batches[0]
        return pa.concat_batches(batches) if batches else self._executor.get_empty_batch()

    def close(self) -> pa.RecordBatch:
        """End the input, close every bar, flush pending events, and return `drain()`."""
        self._executor.finish()
        return self.drain()

    def snapshot(self) -> bytes:
        """Return the state as bytes, with the open bars but without undrained rows."""
        return self._executor.capture_snapshot()()

    def restore(self, data: bytes) -> None:
        """Replace the state with that of a snapshot. It also reopens a closed or failed graph.

        Parameters
        ----------
        data : bytes
            The `snapshot` of a graph with the same bars. If the graph has changed since, each node
            whose definition and inputs are unchanged keeps its state, and the others start cold.

        Raises
        ------
        SnapshotError
            If `data` is corrupt, or has other bars or no node in common. Nothing then changes.
        """
        self._executor.restore(data)
        if not self._executor.is_running:  # the snapshot may be of a run with other sources
            self._executor.set_sources([SingleSource()], only_if_changed=True)
            self._executor.clear_local_time()

    def compile(self) -> None:
        """Freeze the definition and compile now, so that no tick has to wait for it."""
        self._executor.compile()

    def _push_with_fields(self, key: str, time_ns: int, value: float, fields: Fields) -> None:
        key, time_ns, value = validate_tick(key, time_ns, value)
        ticks = build_tick_batch(np.array([time_ns]), [key], np.array([value]))
        for name, field in fields.items():
            ticks = ticks.append_column(name, pa.array([field]))
        self.push_many(ticks)


def get_executor(graph: GraphBase) -> Executor:
    """Return the internal interface of `graph`, for other packages of streamts."""
    return graph._executor


def validate_tick(key: Any, time_ns: Any, value: Any) -> tuple[str, int, float]:
    if not isinstance(key, str):
        raise TypeError(f"key must be a string, got {key!r}")
    time_ns = validate_integer("time_ns", time_ns, MIN_TIMESTAMP + 1, MAX_TIMESTAMP - 1)
    return key, time_ns, as_number(value)
