"""Transfers the state that a replay of old ticks gives to the cold parts of a restored graph.

The graph's own executor does the replay, so the restored state waits here as a decoded snapshot.
A replayed partition is usable only if it has run the same bars and ticks as the restored one.
"""

from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from streamts.durations import MAX_TIMESTAMP, MIN_TIMESTAMP
from streamts.graph.engine.commands import Command
from streamts.graph.engine.partition import Partition
from streamts.graph.engine.runner import PartitionRunner
from streamts.graph.guards import exclusive
from streamts.graph.lifecycle import Executor
from streamts.graph.snapshot import save_partition
from streamts.serialization import decode_snapshot, encode_snapshot, pack_content

type Content = dict[str, Any]


class Position(NamedTuple):
    """How far a partition's nodes have run, and how their clocks relate to event time."""

    next_row: int
    clock_offset: int
    release_time: int = MIN_TIMESTAMP
    origin: int = MIN_TIMESTAMP  # of the clock of the ticks

    @classmethod
    def read(cls, saved: Content) -> Position:
        state, queue = saved["state"], saved.get("tick_queue")
        tick_times = (queue["release_time"], queue["origin"]) if queue else ()
        return cls(state["next_row"], state["clock_offset"], *tick_times)


class WarmState:
    """Create it after `executor.restore`. Call `prepare_replay` and `collect` around a replay."""

    def __init__(self, executor: Executor) -> None:
        self._executor, self._change = executor, executor.change
        self._kind = "graph" if executor.input_keys is not None else "keyed graph"
        with decode_snapshot(self._kind, executor.capture_snapshot()()) as content:
            self._content = content
        self._saved = {saved.get("label", ""): saved for saved in content.get("units", [content])}
        self._removed_members = executor.get_removed_members()  # which `restore` adds again
        self._positions = {label: Position.read(saved) for label, saved in self._saved.items()}
        self._initial_positions = dict(self._positions)
        self._cutoffs: dict[str, int] = {}  # by key, the first time that a replay must omit
        self.updates: dict[str, Content] = {}
        """By label, the entries that replace those of a restored partition."""

    @property
    def members(self) -> list[tuple[str, ...]]:
        return [tuple(saved["keys"]) for saved in self._content.get("units", ())]

    @property
    def partition_count(self) -> int:
        return len(self._saved)

    def prepare_replay(self) -> None:
        """Give the new partitions of the executor the clocks of the restored ones."""
        _set_clocks(self._executor, self._initial_positions)

    def filter_ticks(self, ticks: pa.RecordBatch) -> pa.RecordBatch:
        """Return `ticks` without those that would take a partition beyond its restored position."""
        if not self._cutoffs:
            return ticks
        keys = ticks["key"].dictionary_encode()
        cutoffs = [self._cutoffs.get(key, MAX_TIMESTAMP) for key in keys.dictionary.to_pylist()]
        times = ticks["time"].cast(pa.int64()).to_numpy()
        times = self._executor.builder.schedule.convert_to_engine_time(times)
        return ticks.filter(times < np.array(cutoffs, np.int64)[keys.indices.to_numpy()])

    def collect(self) -> bool:
        """Take the state of the usable partitions. Return False if another replay may give more."""
        return exclusive(lambda _: self._collect_partitions())(self._executor)

    def restore(self) -> None:
        """Return the executor to the restored state, with what has been collected."""
        for label, entries in self.updates.items():
            self._saved[label].update(entries)
        self._executor.restore(encode_snapshot(self._kind, self._content))
        self._executor.change_members([], self._removed_members, is_strict=False)
        self._executor.drain()
        self._executor.change = self._change

    def _collect_partitions(self) -> bool:
        is_final = True
        for runner, partition in self._executor.list_partitions():
            if partition.label not in self._saved or not partition.state.counters.ticks:
                continue
            if partition.label in self._change.new_members:
                replayed = save_partition(runner, partition)
                self.updates[partition.label] = {k: _freeze(v) for k, v in replayed.items()}
            elif self._change.cold_nodes:
                _advance_partition(runner, partition, self._positions[partition.label])
                is_final &= self._collect_nodes(runner, partition)
        return is_final

    def _collect_nodes(self, runner: PartitionRunner, partition: Partition) -> bool:
        saved, target = self._saved[partition.label], self._positions[partition.label]
        replayed = save_partition(runner, partition)
        position = Position.read(replayed)
        has_cutoff = any(key in self._cutoffs for key in partition.keys)
        # The restored open bars lack the new keys and fields, which the recording may have.
        has_open_bars = (
            self._change.has_new_inputs
            and not has_cutoff
            and position.next_row == target.next_row
            and target.release_time in (position.release_time, MIN_TIMESTAMP)
            and np.all(_get_input_times(replayed) >= _get_input_times(saved))
        )
        has_extra_ticks = position.release_time > target.release_time and not has_open_bars
        if position.next_row > target.next_row or (has_extra_ticks and not has_cutoff):
            return not self._add_cutoffs(runner, partition.keys, target)
        if self._correct_clocks(partition.label, position):
            return False
        nodes = list(saved["nodes"])
        for index in self._change.cold_nodes:
            nodes[index] = _freeze(replayed["nodes"][index])
        entries = self.updates[partition.label] = {"nodes": nodes}
        if has_open_bars:
            entries |= {n: _freeze(replayed[n]) for n in ("open_bars", "tick_queue") if n in saved}
        elif target.origin == MIN_TIMESTAMP != position.origin:
            clock = {name: replayed["tick_queue"][name] for name in ("origin", "clock")}
            entries["tick_queue"] = saved["tick_queue"] | clock
        return True

    def _add_cutoffs(self, runner: PartitionRunner, keys: tuple[str, ...], end: Position) -> bool:
        """A shorter `lateness`, for one, closes more bars. Return whether a cutoff has changed."""
        cutoff = end.release_time + 1
        if end.next_row > MIN_TIMESTAMP:
            starts = runner.context.grid.get_bar_starts(np.array([end.next_row], np.int64))
            cutoff = max(cutoff, int(starts[0]))
        lowered = {key: cutoff for key in keys if cutoff < self._cutoffs.get(key, MAX_TIMESTAMP)}
        self._cutoffs |= lowered
        return bool(lowered)

    def _correct_clocks(self, label: str, position: Position) -> bool:
        """A step back in time moves the clocks again in a replay. Return whether one did."""
        target, initial = self._positions[label], self._initial_positions[label]
        offset_error = position.clock_offset - target.clock_offset
        origin_error = 0 if target.origin == MIN_TIMESTAMP else position.origin - target.origin
        self._initial_positions[label] = initial._replace(
            clock_offset=initial.clock_offset - offset_error, origin=initial.origin - origin_error
        )
        return bool(offset_error or origin_error)


@exclusive
def _set_clocks(executor: Executor, positions: dict[str, Position]) -> None:
    for runner, partition in executor.list_partitions():
        if position := positions.get(partition.label):
            partition.state.clock_offset = position.clock_offset
            if runner.tick_queue:
                with runner.mount(partition):
                    runner.tick_queue.origin = position.origin


def _advance_partition(runner: PartitionRunner, partition: Partition, target: Position) -> None:
    """Run the bars and ticks before `target` that wait, as they do for a longer `lateness`."""
    state = partition.state
    state.first_open = max(state.first_open, target.next_row)
    if queue := runner.tick_queue:
        with runner.mount(partition):
            queue.release_time = max(queue.release_time, target.release_time)
    runner.run_command([partition], Command.RESUME)
    if runner.context.has_regular_bars and MIN_TIMESTAMP < state.next_row < target.next_row:
        state.gap_end = target.next_row
        runner.run_command([partition], Command.RESUME)


def _get_input_times(saved: Content) -> Any:
    return saved["state"]["counters"]["input_times"]


def _freeze(content: Any) -> msgspec.Raw:
    """Encode `content` now, because its arrays are views of memory that is reused."""
    return msgspec.Raw(pack_content(content))
