"""The executor of a plain graph, which has one partition."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import pyarrow as pa

from streamts.errors import GraphStateError, SnapshotError
from streamts.graph.arrow.key_table import KeyTable
from streamts.graph.arrow.tick_reader import TickReader
from streamts.graph.arrow.ticks import split_batches
from streamts.graph.builder import GraphBuilder
from streamts.graph.engine import tick_loop
from streamts.graph.engine.commands import Command
from streamts.graph.engine.open_bars import get_default_limit
from streamts.graph.engine.partition import Partition
from streamts.graph.engine.runner import PartitionRunner
from streamts.graph.engine.state import UNKNOWN, EngineContext
from streamts.graph.engine.tick_loop import DONE, PushResult
from streamts.graph.guards import REENTRANT_CALL, Faults, Lifecycle, exclusive, fail_if_interrupted
from streamts.graph.header import prepare_header_load, save_header
from streamts.graph.lifecycle import MAX_UNSPLIT_TICKS, Executor
from streamts.graph.snapshot import prepare_partition_load, save_partition
from streamts.graph.sources import KeyActivity
from streamts.graph.sparse_inputs import SparseInputDetector
from streamts.graph.stats import GraphStats, InputStats, read_stats
from streamts.serialization import decode_snapshot, encode_snapshot

IS_LOCKED, IS_PUSHING, HAS_STOPPED = (
    EngineContext.record_fields[name].index for name in ("is_locked", "is_pushing", "has_stopped")
)


def _defer_push(*_: Any) -> int:
    return PushResult.LOCKED


class GraphExecutor(Executor):
    def __init__(self, builder: GraphBuilder) -> None:
        super().__init__(builder)
        # `Graph.push` calls the compiled function directly. It is compiled on first use.
        self.compiled_push: Callable[..., int] = _defer_push
        self.context_address = self.state_address = 0
        self.input_indices: dict[str, int] = {}

    @property
    def schema(self) -> pa.Schema:
        return self.builder.schema

    @property
    def input_keys(self) -> Collection[str]:
        return self.builder.inputs

    @exclusive
    def push_with_lock(self, key: str, time: int, value: float) -> None:
        """The slow path of `Graph.push`, with validated arguments."""
        self.require_open()
        if self.session_clock is None:
            self.compiled_push = tick_loop.push_tick.entry
        elif (session_time := self.session_clock.convert_time(time)) is None:
            return
        else:
            time = session_time
        index = self.input_indices.get(key, UNKNOWN)
        tick_loop.push_tick(self._runner.context, self._runner.state, time, index, value, True)
        if self._flags[HAS_STOPPED]:
            self.finish_pushes()

    def _read_stats(self) -> GraphStats:
        """It takes no lock, so a node or another thread may call it."""
        if not self.runners:
            return GraphStats(inputs=dict.fromkeys(self.input_keys, InputStats(0, None, None)))
        return read_stats(self._partition)

    @exclusive
    def get_key_activity(self) -> KeyActivity:
        clock, counters = self._partition.state.clock, self._partition.state.counters
        marks = clock.progress ^ counters.input_times >> 1
        return KeyActivity(self._partition.keys, clock.sources.copy(), marks, clock.progress.copy())

    @exclusive
    @fail_if_interrupted
    def mark_keys_idle(self, keys: Sequence[str], duration: int) -> None:
        self.require_usable()
        for key in keys:
            if key in self.input_indices:
                self._broadcast_command(Command.MARK_INPUT_IDLE, self.input_indices[key], duration)

    @exclusive
    @fail_if_interrupted
    def close_oldest_bars(self, bar_count: int) -> bool:
        partition, bars = self._partition, self._partition.open_bars
        if self.lifecycle is not Lifecycle.OPEN or partition.candidates or len(bars) <= bar_count:
            return False
        partition.state.first_open = max(partition.state.first_open, bars[bar_count, 0])
        self._broadcast_command(Command.RESUME)
        return True

    @exclusive
    def capture_snapshot(self) -> Callable[[], bytes]:
        content = save_header(self) | save_partition(self._runner, self._partition)
        data = encode_snapshot("graph", content)
        return lambda: data

    @exclusive
    def restore(self, data: bytes) -> None:
        with decode_snapshot("graph", data) as saved:
            migration, load_header = prepare_header_load(self, saved)
            load_partition = prepare_partition_load(self._runner, saved, migration)
        self.lifecycle = Lifecycle.FAILED  # if a node's own `restore` raises, the state is partial
        load_partition(self._partition)
        load_header()

    def capture_reset(self) -> Callable[[Any], None]:
        try:
            data = self.capture_snapshot()()
        except SnapshotError as error:
            message = f"the graph can't be run again, because {error}"

            def raise_error(_: Any) -> None:
                raise GraphStateError(message)

            return raise_error
        return lambda executor: executor.restore(data)

    def lock_engine(self) -> bool:
        if not self.runners:
            self._start()
        # `push_tick` tests is_locked and sets is_pushing in one step, so one of the two backs off.
        self._flags[IS_LOCKED] = True
        if self._flags[IS_PUSHING]:
            raise GraphStateError(REENTRANT_CALL)
        return self._flags[HAS_STOPPED] != 0

    @fail_if_interrupted
    def finish_pushes(self) -> None:
        self._runner.resume(self._partition)
        self._flags[HAS_STOPPED] = False

    def unlock_engine(self) -> Faults | None:
        faults, flags = super().unlock_engine(), self._flags
        if self.lifecycle is Lifecycle.OPEN:
            flags[IS_LOCKED] = flags[HAS_STOPPED]
        elif self.lifecycle is Lifecycle.FAILED:
            flags[HAS_STOPPED] = False
        return faults

    def _start(self) -> None:
        builder, keys = self.builder, tuple(self.builder.inputs)
        self._runner = runner = PartitionRunner(builder, get_default_limit(len(keys)))
        self._partition = Partition(keys, runner.state)
        self._partition.reallocate_buffers(runner.buffer_offsets)
        self._key_table, self._reader = KeyTable(keys), TickReader(len(builder.fields))
        self._sparse_detector = SparseInputDetector(
            builder.columns, builder.every, runner.planner.writer.has_values
        )
        self._flags = runner.planner.context_words
        self.context_address, self.state_address = runner.context.address, runner.state.address
        self.input_indices = {key: index for index, key in enumerate(keys)}
        self.runners = [runner]

    def _push_table(self, ticks: Any, source: int) -> None:
        for batch in split_batches(ticks, MAX_UNSPLIT_TICKS):
            self._push_batch(batch, source)

    def _push_batch(self, batch: pa.RecordBatch, source: int) -> None:
        push_ticks: Any = tick_loop.push_ticks.entry
        context, state, flags = self.context_address, self.state_address, self._flags
        self._reader.read(batch, self._key_table)
        ticks, row = self._reader.ticks.address, 0
        while True:
            # It is set in advance, because a KeyboardInterrupt is raised as the loop returns.
            flags[HAS_STOPPED] = True
            if (row := push_ticks(context, state, ticks, source, row)) == DONE:
                break
            self.finish_pushes()
        flags[HAS_STOPPED] = False

    def _get_partitions(self, runner: PartitionRunner) -> list[Partition]:
        return [self._partition]

    def _inspect_outputs(self) -> None:
        if self._sparse_detector.undefined_columns:
            is_final = self.lifecycle is Lifecycle.CLOSED
            self._sparse_detector.check_outputs(
                self._partition, self._runner.flushed_rows, is_final
            )
