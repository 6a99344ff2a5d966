"""`Executor`: the whole interface of a plain or keyed graph to the runtime.

Repeating the same calls gives the same rows, which is what makes a replay equal to the live run.
"""

import abc
import threading
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from streamts.durations import DAY
from streamts.errors import GraphStateError
from streamts.graph.arrow.conversion import TickConverter
from streamts.graph.arrow.layouts import unwrap_batch
from streamts.graph.builder import GraphBuilder
from streamts.graph.calendars.session_clock import SessionClock
from streamts.graph.definition import describe_graph
from streamts.graph.engine.commands import Command
from streamts.graph.engine.output_merge import merge_outputs
from streamts.graph.engine.partition import Partition
from streamts.graph.engine.runner import PartitionRunner
from streamts.graph.engine.session_end import end_session
from streamts.graph.engine.watermark import ENDED
from streamts.graph.guards import Guarded, Lifecycle, exclusive, fail_if_interrupted
from streamts.graph.migration import GraphChange
from streamts.graph.precompile import find_engine_entry_points
from streamts.graph.sources import KeyActivity, SourceClock, encode_sources
from streamts.graph.stats import GraphStats

MAX_UNSPLIT_TICKS = 32_768  # so many ticks stay in the CPU cache while they are processed
_compile_lock = threading.Lock()  # a cancelled start leaves its thread compiling


class Executor(Guarded):
    """Any thread may call it, and waits for its turn. Compiling is deferred to the first call."""

    def __init__(self, builder: GraphBuilder) -> None:
        schedule = builder.schedule
        super().__init__(SessionClock(schedule.sessions) if schedule.sessions else None)
        self.builder = builder
        self.is_running = False
        self.change = GraphChange()
        # These are set on first use: `cached_property` would slow the access to every attribute.
        self._lines: list[str] = []
        self._tick_schema: pa.Schema | None = None
        self._empty_batch: pa.RecordBatch | None = None
        self.tick_converter = TickConverter(builder.tz, DAY if schedule.has_whole_days else None)
        self.membership_listener: Callable[..., None] | None = None
        """While a run sets it, it receives the members to add and remove, and applies them."""
        self.membership_observer: Callable[..., None] | None = None
        """While a run sets it, it receives the members that have been added and removed."""

    @property
    @abc.abstractmethod
    def schema(self) -> pa.Schema: ...

    @property
    @abc.abstractmethod
    def input_keys(self) -> Collection[str] | None:
        """The keys that it reads, or None if it is keyed."""

    def get_stats(self) -> GraphStats:
        stats = self._read_stats()
        return self.session_clock.add_counts(stats) if self.session_clock else stats

    @abc.abstractmethod
    def get_key_activity(self) -> KeyActivity: ...

    @abc.abstractmethod
    def mark_keys_idle(self, keys: Sequence[str], duration: int) -> None: ...

    @abc.abstractmethod
    def capture_snapshot(self) -> Callable[[], bytes]:
        """Return a function that encodes the present state, even while the graph continues."""

    @abc.abstractmethod
    def restore(self, data: bytes) -> None: ...

    @abc.abstractmethod
    def capture_reset(self) -> Callable[[Any], None]:
        """Return a function that returns an executor, its argument, to the present state."""

    def convert_ticks(self, data: Any) -> Any:
        """Convert anything tabular to ticks, with times read in this graph's time zone."""
        return self.tick_converter.convert(data, self.input_keys, self.builder.fields)

    @property
    def initial_members(self) -> dict[str, tuple[str, ...]]:
        """The keys or pairs that a keyed graph was created with, by label."""
        return {}

    def get_removed_members(self) -> list[tuple[str, ...]]:
        """Return the initial members that it no longer has, which `restore` would add again."""
        return []

    def change_members(
        self, added: Sequence[tuple[str, ...]], removed: Sequence[tuple[str, ...]], is_strict: bool
    ) -> None:
        """Unless `is_strict`, ignore invalid members, as in the recording of another graph."""

    def close_oldest_bars(self, bar_count: int) -> bool:
        """Do a part of `finish`, which must follow. Return False if it does nothing."""
        return False

    @exclusive
    def process_deferred(self) -> None:
        """Do the work that `push` has deferred. `exclusive` does all of it."""

    @exclusive
    def reopen(self) -> None:
        if self.lifecycle is Lifecycle.CLOSED:
            self.lifecycle = Lifecycle.OPEN

    def list_partitions(self) -> list[tuple[PartitionRunner, Partition]]:
        """The caller must hold the lock."""
        return [(r, partition) for r in self.runners for partition in self._get_partitions(r)]

    def clear_local_time(self) -> None:
        for runner in self.runners:
            runner.local_time = None

    @exclusive
    def compile(self) -> None:
        with _compile_lock:
            for entry_point in find_engine_entry_points(is_keyed=self.input_keys is None):
                entry_point.entry  # noqa: B018

    @exclusive
    @fail_if_interrupted
    def set_sources(self, sources: Sequence[SourceClock], only_if_changed: bool = False) -> None:
        """Declare the sources, which are identified by their index. Initially there is one."""
        settings, current = encode_sources(sources), self.runners[0].settings.save()
        if settings == current and only_if_changed:
            return
        if settings != current and current["all_sources"]:
            self._resolve_pending(None, ENDED)
        self.load_source_settings(settings)
        self._broadcast_command(Command.UNASSIGN_SOURCES)

    def push_data(self, data: Any) -> None:
        """Convert anything tabular to ticks of source 0, and process them in order."""
        if type(data) is pa.Table:
            data = unwrap_batch(data)
        # `TickReader` rejects the nulls of an unsplit batch, at less cost than `convert_ticks`.
        is_unsplit = type(data) is pa.RecordBatch and len(data) <= MAX_UNSPLIT_TICKS
        if not (is_unsplit and self.session_clock is None and data.schema == self._tick_schema):
            data = self.convert_ticks(data)
            self._tick_schema = data.schema
        self.push_ticks(data)

    @exclusive
    def push_ticks(self, ticks: Any, source: int = 0) -> None:
        """Process a batch or table from `convert_ticks`, in its order."""
        self.require_open()
        if self.session_clock:
            self._push_table(self.session_clock.convert_ticks(ticks), source)
        elif type(ticks) is pa.RecordBatch and 0 < len(ticks) <= MAX_UNSPLIT_TICKS:
            self._push_batch(ticks, source)
        else:
            self._push_table(ticks, source)

    @exclusive
    @fail_if_interrupted
    def mark_source_idle(self, source: int, duration: int) -> None:
        """The source holds no other back until it ticks again. `duration` may be ENDED."""
        self.require_usable()
        self._resolve_pending(source, duration)
        self._broadcast_command(Command.MARK_SOURCE_IDLE, source, duration)

    @exclusive
    @fail_if_interrupted
    def set_local_time(self, time: int) -> None:
        """The local clock confirms a jump to its own time, and times out pending ticks."""
        time = int(self.builder.schedule.convert_to_engine_time(time))
        for runner in self.runners:
            runner.local_time = time
            if runner.diverting_partitions:
                self.require_usable()
                for partition in self._prepare_to_modify(list(runner.diverting_partitions)):
                    runner.resolve_expired(partition)

    @exclusive
    @fail_if_interrupted
    def end_session(self, close: int, elapsed: int) -> None:
        """Close the bars before the event time `close`, which the feeds passed `elapsed` ago."""
        if self.session_clock is None:  # it replays the recording of another graph
            return
        self.require_usable()
        self._resolve_pending(None, ENDED)  # their timeout would not advance until the next open
        close = int(self.builder.schedule.convert_to_engine_time(close))
        for runner in self.runners:
            partitions = self._prepare_to_modify(self._get_partitions(runner))
            addresses = np.array([partition.state.address for partition in partitions], np.int64)
            end_session(runner.context, addresses, close, elapsed)
            runner.run_command(partitions, Command.RESUME)

    @property
    def has_pending_ticks(self) -> bool:
        return any(runner.diverting_partitions for runner in self.runners)

    def has_rows(self, min_count: int) -> bool:
        """Return whether a thread has `min_count` rows, or a full buffer, for `drain`."""
        for runner in self.runners:  # a generator would take longer than the tests
            if runner.batches or runner.context.output_rows >= min_count:
                return True
        return False

    @exclusive
    @fail_if_interrupted
    def finish(self) -> None:
        """End the input: close every bar, and flush pending events."""
        if self.lifecycle not in (Lifecycle.CLOSED, Lifecycle.FAILED):
            for runner in self.runners:
                runner.finish_partitions(self._prepare_to_modify(self._get_partitions(runner)))
            self.lifecycle = Lifecycle.CLOSED
            if self.session_clock:
                self.session_clock.warn_if_all_outside()

    @exclusive
    def drain(self) -> list[pa.RecordBatch]:
        batches: list[pa.RecordBatch] = []
        if len(self.runners) > 1:
            merge_outputs(self.runners)
        for runner in self.runners:
            runner.flush_output()
            batches += runner.batches
            runner.batches, runner.batch_bytes = [], 0
        if self.lifecycle is Lifecycle.UNDRAINED:
            self.lifecycle = Lifecycle.OPEN
        self._inspect_outputs()
        return [*map(self.session_clock.convert_rows, batches)] if self.session_clock else batches

    def get_empty_batch(self) -> pa.RecordBatch:
        if self._empty_batch is None:
            columns = [pa.nulls(0, field.type) for field in self.schema]
            self._empty_batch = pa.RecordBatch.from_arrays(columns, schema=self.schema)
        return self._empty_batch

    def begin_run(self) -> None:
        """Set `is_running`, which the caller clears when its `run` or `stream` ends."""
        if self.is_running:
            raise GraphStateError("the graph is already in a run: pass all the sources to that run")
        self.is_running = True

    @property
    def definition_lines(self) -> list[str]:
        self._lines = self._lines or describe_graph(self.builder, self.runners[0].nodes)
        return self._lines

    def load_source_settings(self, settings: dict[str, int]) -> None:
        for runner in self.runners:
            runner.settings.load(settings)

    # For subclasses

    @abc.abstractmethod
    def _read_stats(self) -> GraphStats: ...

    @abc.abstractmethod
    def _push_table(self, ticks: Any, source: int) -> None:
        """Split the ticks into batches of a suitable size, and process those."""

    @abc.abstractmethod
    def _push_batch(self, batch: pa.RecordBatch, source: int) -> None: ...

    @abc.abstractmethod
    def _get_partitions(self, runner: PartitionRunner) -> list[Partition]: ...

    def _prepare_to_modify(self, partitions: list[Partition]) -> list[Partition]:
        return partitions

    def _inspect_outputs(self) -> None:
        """It is called when rows have been drained."""

    def _broadcast_command(self, command: Command, index: int = 0, time: int = 0) -> None:
        for runner in self.runners:
            partitions = self._prepare_to_modify(self._get_partitions(runner))
            runner.run_command(partitions, command, index, time)

    def _resolve_pending(self, source: int | None, duration: int) -> None:
        for runner in self.runners:
            for partition in self._prepare_to_modify(list(runner.diverting_partitions)):
                runner.resolve_pending(partition, source, duration)
