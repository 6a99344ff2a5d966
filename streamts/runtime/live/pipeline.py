"""The path of a log entry through a live run: the log, the graph, and the consumers of its rows."""

import asyncio
import threading
import time
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from streamts.durations import SECOND
from streamts.graph.guards import require_no_reentry
from streamts.graph.lifecycle import Executor
from streamts.runtime.columns import get_times
from streamts.runtime.live.alert_log import AlertLog
from streamts.runtime.live.latest_values import KeyedLatestValues, LatestValues
from streamts.runtime.live.output_queue import OutputQueue
from streamts.runtime.routing.log_entries import (
    End,
    LocalTime,
    LogEntry,
    MembershipChange,
    SourcePosition,
    Ticks,
)
from streamts.runtime.routing.router import Router
from streamts.runtime.sinks import SinkGroup
from streamts.runtime.storage.checkpoint_store import CheckpointStore

MIN_SLICE_TICKS, INITIAL_SLICE_TICKS, MAX_SLICE_TICKS = 16, 128, 1 << 15
INITIAL_SLICE_BARS = 4
# Converting a record batch has a fixed cost for each column. So between the slices of one batch of
# ticks, fewer rows than MIN_SLICE_ROWS wait, for up to MAX_ROW_DELAY seconds.
MIN_SLICE_ROWS, MAX_ROW_DELAY = 256, 0.01
MAX_LOCAL_TIME_AGE = 3 * SECOND
CANCELLED = "a source or a sink of the run was cancelled"


class Pipeline:
    """One task uses it at a time, within `async with`, so that checkpoints fall between entries."""

    def __init__(
        self, executor: Executor, sinks: SinkGroup, store: CheckpointStore | None, time_slice: float
    ) -> None:
        """`time_slice` is roughly the number of seconds for which it may block the event loop."""
        self.executor, self.sinks, self.store = executor, sinks, store
        self.router, self.output_queue = Router(executor), OutputQueue(executor.schema)
        is_keyed = executor.input_keys is None
        self.latest_values = (KeyedLatestValues if is_keyed else LatestValues)(executor)
        self.alert_log = AlertLog()
        sinks.alert_listener = self.alert_log.append
        self.log_lock = threading.RLock()
        """Held by a thread that needs the graph and the log to stay consistent."""
        self.log_is_full = asyncio.Event()
        self.source_positions: dict[str, Any] = {}
        self.emitted_rows = 0
        self.slice_ticks = INITIAL_SLICE_TICKS
        self._lock = asyncio.Lock()
        self._failure: Exception | None = None
        self._remaining_ticks = 0  # of the current batch
        self._time_slice, self._busy_seconds = time_slice, 0.0
        self._local_time, self._emit_deadline = 0, 0.0

    async def __aenter__(self) -> None:
        await self._lock.acquire()
        if self._failure:  # an entry is half processed, so nothing may be processed or saved
            self._lock.release()
            raise self._failure

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        if error:
            self._failure = error if isinstance(error, Exception) else RuntimeError(CANCELLED)
        self._lock.release()

    @property
    def is_local_time_stale(self) -> bool:
        return abs(time.time_ns() - self._local_time) > MAX_LOCAL_TIME_AGE

    async def submit(self, entry: LogEntry, logged_entry: Ticks | None = None) -> None:
        """Log and process an entry. `logged_entry` has the same ticks, with further columns."""
        if self.store:
            with self.log_lock:
                self.store.log.append(logged_entry or entry)
                self._remaining_ticks = len(entry.batch) if isinstance(entry, Ticks) else 0
            if self.store.is_log_full:
                self.log_is_full.set()
        await self.process(entry)

    async def submit_local_time(self) -> None:
        self._local_time = time.time_ns()
        await self.submit(LocalTime(self._local_time))

    def change_members(
        self, added: Sequence[tuple[str, ...]], removed: Sequence[tuple[str, ...]]
    ) -> None:
        """Apply and log the application's change at once, even in the middle of a batch."""
        assert self.store
        require_no_reentry(self.executor)  # a node's thread would wait for `log_lock` forever
        with self.log_lock:
            self.executor.change_members(added, removed, is_strict=True)
            if self._failure or self.store.log.is_closed:  # the run is over
                return
            try:
                self.store.log.append(MembershipChange([*added], [*removed], self._remaining_ticks))
            except OSError as error:
                self._failure = error
                raise

    async def flush(self) -> None:
        """Emit the rows that have closed since the last entry, as by the removal of a key."""
        if (rows := self.router.drain_rows()) is not None:
            await self.emit(rows)

    async def process(self, entry: LogEntry) -> None:
        """Process an entry that is already in the log. A large batch is processed in slices."""
        if not isinstance(entry, Ticks):
            if isinstance(entry, SourcePosition):
                self._set_position(entry)
            elif isinstance(entry, End) and self.router.is_last_source(entry.source):
                await self._close_bars_in_slices()
            await self._apply_entry(entry)
            return
        tick_count, offset = len(entry.batch), 0
        self._emit_deadline = time.perf_counter() + MAX_ROW_DELAY
        while offset < tick_count:
            size = min(self.slice_ticks, tick_count - offset)
            is_whole = size == tick_count
            ticks = entry if is_whole else Ticks(entry.source, entry.batch.slice(offset, size))
            offset += size
            seconds = await self._apply_entry(ticks, tick_count - offset)
            if seconds > 2 * self._time_slice:
                self.slice_ticks = max(self.slice_ticks // 2, MIN_SLICE_TICKS)
            elif seconds < self._time_slice and size == self.slice_ticks:
                self.slice_ticks = min(self.slice_ticks * 2, MAX_SLICE_TICKS)
        if entry.position is not None:
            self._set_position(entry)

    async def emit(self, rows: pa.RecordBatch) -> None:
        live_rows, age = self.router.filter_live_rows(rows), 0.0
        if live_rows is not rows:
            self.sinks.alert_detector.observe_history(rows)
            if rows and not live_rows:  # the history is as old as its timestamps say
                age = max(time.time_ns() - int(get_times(rows)[-1]), 0) / SECOND
        is_merge_due = self.latest_values.add(rows, age)
        if live_rows:
            self.emitted_rows += len(live_rows)
            await self.output_queue.put(live_rows)
            await self.sinks.write(live_rows)
        if is_merge_due:  # it takes a millisecond for 100 columns, so the consumer goes first
            asyncio.get_running_loop().call_soon(self.latest_values.merge)

    def _set_position(self, entry: Ticks | SourcePosition) -> None:
        self.source_positions[self.router.state.origins[entry.source].name] = entry.position

    async def _close_bars_in_slices(self) -> None:
        """The end of the input closes all the bars within `lateness`, which may be hundreds."""
        bar_count, start = INITIAL_SLICE_BARS, time.perf_counter()
        while self.executor.close_oldest_bars(bar_count):
            if 2 * (time.perf_counter() - start) < self._time_slice:
                bar_count *= 2
            await asyncio.sleep(0)
            start = time.perf_counter()

    async def _apply_entry(self, entry: LogEntry, remaining_ticks: int = 0) -> float:
        """Return the seconds that the graph took."""
        start = time.perf_counter()
        can_defer_rows = remaining_ticks and start < self._emit_deadline
        with self.log_lock:
            self._remaining_ticks = remaining_ticks
            rows = self.router.apply(entry, MIN_SLICE_ROWS if can_defer_rows else 1)
        seconds = time.perf_counter() - start
        if rows is not None:
            self._emit_deadline = start + seconds + MAX_ROW_DELAY
            await self.emit(rows)
        # A source that always has a batch ready would never let the application's tasks run.
        self._busy_seconds += time.perf_counter() - start
        if self._busy_seconds > self._time_slice:
            self._busy_seconds = 0.0
            await asyncio.sleep(0)
        return seconds
