"""The executor of a keyed graph: it has a partition for each key or pair."""

import contextlib
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from streamts.graph.arrow.integer_times import IntegerTimes
from streamts.graph.arrow.schema import KEY_FIELD
from streamts.graph.arrow.ticks import build_tick_batch
from streamts.graph.engine.partition import Partition
from streamts.graph.engine.runner import PartitionRunner
from streamts.graph.guards import Lifecycle, exclusive, fail_if_interrupted
from streamts.graph.header import prepare_header_load, save_header
from streamts.graph.keyed import partition_loop
from streamts.graph.keyed.definition import MAX_THREADS, PAIR_SEPARATOR, KeyedDefinition, Members
from streamts.graph.keyed.dispatcher import TickDispatcher
from streamts.graph.keyed.idle_tracker import IdleTracker
from streamts.graph.keyed.membership import Membership
from streamts.graph.keyed.partition_index import PartitionIndex
from streamts.graph.keyed.snapshot import SnapshotJob, load_partition, migrate_activity
from streamts.graph.keyed.stats import (
    PARTITION_COUNTERS,
    KeyedStats,
    LazyInputStats,
    read_key_activity,
    sum_counters,
)
from streamts.graph.keyed.worker_pool import WorkerPool
from streamts.graph.lifecycle import Executor
from streamts.graph.sources import KeyActivity
from streamts.serialization import decode_snapshot

COUNTERS = (*PARTITION_COUNTERS, "ticks", "unknown", "evicted")


class KeyedExecutor(Executor):
    def __init__(self, definition: KeyedDefinition) -> None:
        super().__init__(definition.create_builder())
        self.definition = definition
        state_bytes = sum(node.operator.state.words.nbytes for node in self.builder.sort_nodes())
        definition.require_capacity(len(definition.initial_members), state_bytes)
        self.queued_ticks: list[tuple[str, int, float]] = []
        """Appended by `KeyedGraph.push` with no lock, and processed by the next other call."""
        self.known_labels: dict[str, Partition] = {}

    @property
    def schema(self) -> pa.Schema:
        return self.builder.schema.insert(1, KEY_FIELD)

    @property
    def input_keys(self) -> None:
        return None

    @property
    def initial_members(self) -> Members:
        return self.definition.initial_members

    @exclusive
    def get_members(self) -> Members:
        return {label: partition.keys for label, partition in self.known_labels.items()}

    @exclusive
    def get_removed_members(self) -> list[tuple[str, ...]]:
        return [keys for keys in self.initial_members.values() if not self._has(keys)]

    @exclusive
    @fail_if_interrupted
    def change_members(
        self, added: Sequence[tuple[str, ...]], removed: Sequence[tuple[str, ...]], is_strict: bool
    ) -> None:
        if not is_strict:
            added = [keys for keys in added if len(keys) == self.definition.input_count]
            removed = [keys for keys in removed if self._has(keys)]
        if added or removed:
            self.require_open()
        self._add_members(self.definition.parse_members(added))
        labels = self.definition.parse_members(removed)
        if missing := [label for label in labels if label not in self.known_labels]:
            raise ValueError(f"{missing[0]!r} is not in the graph")
        indices = np.array([self.known_labels[label].state.index for label in labels], np.int64)
        self._members.remove(self._members.index.sort_partitions(indices))
        if observer := self.membership_observer:
            observer(added, removed)

    @exclusive
    @fail_if_interrupted
    def push_with_lock(self, key: str, time: int, value: float) -> None:
        """Queue a tick. A new key is added first, so that `max_keys` costs no other tick."""
        self.require_open()
        clock = self.session_clock
        if self.definition.admits_keys and (not clock or clock.sessions.is_open(time)):
            self._members.admit_keys([key])
        self.queued_ticks.append((key, time, value))

    def request_change(self, added: Members, removed: Members) -> None:
        """Make the application's change of members, through the run if one is listening."""
        if self.membership_listener is None:
            self.change_members([*added.values()], [*removed.values()], is_strict=True)
            return
        # A program that removes an initial member at each start finds it absent after a restart.
        absent = self.initial_members.keys() - self.known_labels.keys()
        removed_keys = [keys for label, keys in removed.items() if label not in absent]
        if added or removed_keys:
            self.membership_listener([*added.values()], removed_keys)

    @exclusive
    def _read_stats(self) -> KeyedStats:
        template, index = self.runners[0].state, self._members.index
        counters = self._members.counters.copy()
        counters.update(sum_counters(template, index.table.addresses[index.get_live_indices()]))
        pending = sum(p.pending_count for r in self.runners for p in r.diverting_partitions)
        inputs = LazyInputStats(template, index)
        return KeyedStats(**counters, pending=pending, units=len(self.known_labels), inputs=inputs)

    @exclusive
    def get_key_activity(self) -> KeyActivity:
        return read_key_activity(self.runners[0].state, self._members.index)

    @exclusive
    @fail_if_interrupted
    def mark_keys_idle(self, keys: Sequence[str], duration: int) -> None:
        self.require_usable()
        self._members.mark_keys_idle(keys, duration)

    @exclusive
    def capture_snapshot(self) -> Callable[[], bytes]:
        members, keys = self._members, list(self._members.index.key_indices)
        content = save_header(self) | {
            "counters": {name: members.counters[name] for name in COUNTERS},
            "tracked_keys": keys,
            "idle_tracker": members.idle_tracker.save(len(keys)),
            "eviction_tracker": members.eviction_tracker.save(len(keys)),
        }
        self._members.snapshot_jobs.add(job := SnapshotJob(content, self.known_labels.values()))

        def encode() -> bytes:
            while not self._continue_snapshot(job):
                job.yield_to_graph()
            return job.buffer.finish()

        return encode

    @exclusive
    @fail_if_interrupted
    def restore(self, data: bytes) -> None:
        """The snapshot's members replace this graph's, and the initial ones are added again."""
        members, index = self._members, PartitionIndex(self.definition.input_count)
        trackers = [IdleTracker(t.limit) for t in (members.idle_tracker, members.eviction_tracker)]
        with decode_snapshot("keyed graph", data) as saved, contextlib.ExitStack() as rollback:
            (migration, load_header), partitions = prepare_header_load(self, saved), []
            for content in saved["units"]:
                partition = load_partition(content, members.get_shard, migration)
                partitions.append(partition)
                rollback.callback(members.get_shard(partition.label).free_partition, partition)
            index.add(partitions)
            if "activity" in saved:
                saved |= migrate_activity(saved["activity"])
            rows = {
                key: i for i, key in enumerate(msgspec.convert(saved["tracked_keys"], list[str]))
            }
            key_rows = np.array([rows.get(key, -1) for key in index.key_indices], np.int64)
            trackers[0].load(saved["idle_tracker"], key_rows)
            trackers[1].load(saved["eviction_tracker"], key_rows)
            counters = Counter({name: int(saved["counters"][name]) for name in COUNTERS})
            rollback.pop_all()
        for partition in self._prepare_to_modify(list(self.known_labels.values())):
            members.get_shard(partition.label).free_partition(partition)
        members.set_index(index)
        members.by_label.clear()
        members.by_label.update((partition.label, partition) for partition in partitions)
        members.counters, (members.idle_tracker, members.eviction_tracker) = counters, trackers
        load_header()
        self.queued_ticks.clear()
        new_members = frozenset(self.initial_members.keys() - self.known_labels.keys())
        self.change = self.change._replace(new_members=new_members)
        self._add_members(self.initial_members)

    def capture_reset(self) -> Callable[[Any], None]:
        if self._has_seen_ticks():
            data = self.capture_snapshot()()
            return lambda executor: executor.restore(data)
        members = self.get_members()  # encoding the initial state of each would take much longer
        return lambda executor: executor.reset(members)

    @exclusive
    def reset(self, members: Members) -> None:
        """Return to the state before any tick, with these members."""
        self._finish_snapshots()
        self.builder = self.definition.create_builder()
        self.tick_converter.integer_times = IntegerTimes.UNDECIDED
        self.session_clock = self.session_clock and self.session_clock.create_restored()
        self._start(members)
        self.lifecycle = Lifecycle.OPEN

    def lock_engine(self) -> bool:
        if not self.runners:
            self._start(self.initial_members)
        self._workers.join_workers()
        return True  # `push` may still queue a tick, until `active_threads` is set

    def finish_pushes(self) -> None:
        if self.queued_ticks:
            self._push_queued_ticks()

    @fail_if_interrupted
    def _push_queued_ticks(self) -> None:
        ticks, self.queued_ticks = self.queued_ticks, []
        keys, times, values = zip(*ticks, strict=True)
        batch = build_tick_batch(np.array(times, np.int64), keys, np.array(values))
        self._push_table(
            self.session_clock.convert_ticks(batch) if self.session_clock else batch, 0
        )

    def _start(self, initial_members: Members) -> None:
        self._members = members = Membership(self.definition, self.builder)
        members.add(initial_members, is_automatic=False)
        self._workers = WorkerPool(self.definition.threads - 1, self.active_threads)
        self._dispatcher = TickDispatcher(members, self._workers)
        self.known_labels, self.runners = members.by_label, list(members.shards)

    @exclusive
    def _has_seen_ticks(self) -> bool:
        return bool(self._members.counters["ticks"])

    @exclusive
    def _continue_snapshot(self, job: SnapshotJob) -> bool:
        return job.encode_some(self._members.get_shard)

    def _finish_snapshots(self) -> None:
        for job in self._members.snapshot_jobs:
            while not job.encode_some(self._members.get_shard):
                pass

    def _get_partitions(self, runner: PartitionRunner) -> list[Partition]:
        index, number = self._members.index, self.runners.index(runner)
        live = index.get_live_indices()
        buckets = index.table.sort_keys[live] >> partition_loop.INDEX_BITS
        return index.sort_partitions(live[buckets * len(self.runners) // MAX_THREADS == number])

    def _has(self, keys: tuple[str, ...]) -> bool:
        partition = self.known_labels.get(PAIR_SEPARATOR.join(keys))
        return partition is not None and partition.keys == keys

    def _add_members(self, members: Members) -> None:
        present = [self.known_labels[label] for label in members if label in self.known_labels]
        new = {label: keys for label, keys in members.items() if label not in self.known_labels}
        self._members.add(new, is_automatic=False)
        for partition in self._prepare_to_modify(present):
            partition.is_automatic = False

    def _prepare_to_modify(self, partitions: list[Partition]) -> list[Partition]:
        return self._members.prepare_to_modify(partitions)

    @fail_if_interrupted
    def _push_table(self, ticks: Any, source: int) -> None:
        self._dispatcher.push_table(ticks, source)

    @fail_if_interrupted
    def _push_batch(self, batch: pa.RecordBatch, source: int) -> None:
        self._dispatcher.push_batch(batch, source)
