"""Which partitions a keyed graph has: adding, removing and evicting them."""

import logging
import math
import weakref
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from streamts.durations import DAY
from streamts.graph.builder import GraphBuilder
from streamts.graph.engine.commands import Command
from streamts.graph.engine.partition import Partition
from streamts.graph.keyed.definition import MAX_THREADS, KeyedDefinition, Members
from streamts.graph.keyed.idle_tracker import IdleTracker
from streamts.graph.keyed.partition_index import PartitionIndex, get_bucket
from streamts.graph.keyed.shard import Shard
from streamts.graph.keyed.snapshot import SnapshotJob
from streamts.graph.keyed.stats import sum_counters

logger = logging.getLogger("streamts")

MIN_TOMBSTONES = 64  # before the index is compacted
MIN_FORCED_EVICTION = DAY  # at `max_keys`, a key that is silent for this long makes room


class Membership:
    """Keeps the shards, the index and the idle trackers consistent with each other."""

    def __init__(self, definition: KeyedDefinition, builder: GraphBuilder) -> None:
        builders = [builder, *(definition.create_builder() for _ in range(definition.threads - 1))]
        self.shards = [Shard(builder, definition.max_open_bars) for builder in builders]
        self.definition, self.builder = definition, builder
        self.by_label: dict[str, Partition] = {}
        self.snapshot_jobs: weakref.WeakSet[SnapshotJob] = weakref.WeakSet()
        self.counters = Counter[str]()
        """What no partition counts, and what removed partitions had counted."""
        self.idle_tracker = IdleTracker(builder.idle_after)
        self.eviction_tracker = IdleTracker(definition.evict_after)
        self.set_index(PartitionIndex(definition.input_count))

    def get_shard(self, label: str) -> Shard:
        if len(self.shards) == 1:
            return self.shards[0]
        return self.shards[get_bucket(label) * len(self.shards) // MAX_THREADS]

    def group_by_shard(self, partitions: Iterable[Partition]) -> dict[Shard, list[Partition]]:
        groups: dict[Shard, list[Partition]] = {shard: [] for shard in self.shards}
        for partition in partitions:
            groups[self.get_shard(partition.label)].append(partition)
        return groups

    def set_index(self, index: PartitionIndex) -> None:
        """Rows in an output buffer refer to the old index, so they are flushed first."""
        for shard in self.shards:
            shard.flush_output()
            shard.index, shard.labels = index, index.labels
        self.index = index

    def add(self, members: Members, is_automatic: bool) -> None:
        """Add members, none of which is present."""
        if not members:
            return
        count = len(self.by_label) + len(members)
        self.definition.require_capacity(count, self.shards[0].state.words.nbytes)
        groups: dict[Shard, Members] = {shard: {} for shard in self.shards}
        for label, keys in members.items():
            groups[self.get_shard(label)][label] = keys
        partitions = {
            partition.label: partition
            for shard, group in groups.items()
            for partition in shard.allocate_partitions(group, is_automatic)
        }
        self.by_label.update((label, partitions[label]) for label in members)
        self.index.add([partitions[label] for label in members])
        for tracker in self.idle_tracker, self.eviction_tracker:
            tracker.reserve(len(self.index.key_indices))

    def admit_keys(self, keys: Sequence[str]) -> None:
        """Add those that are new, as automatic members."""
        new: Members = {key: (key,) for key in keys if key not in self.by_label}
        if len(self.by_label) + len(new) > self.definition.max_keys:
            self.evict_expired(is_at_capacity=True)
        self.add(new, is_automatic=True)

    def remove(self, partitions: list[Partition]) -> None:
        """Close the bars of these partitions, and remove them, but keep their counts."""
        if not partitions:
            return
        for shard, group in self.group_by_shard(self.prepare_to_modify(partitions)).items():
            shard.finish_partitions(group)
        addresses = np.array([partition.state.address for partition in partitions], np.int64)
        self.counters.update(sum_counters(self.shards[0].state, addresses))
        for partition in partitions:
            self.index.remove(self.by_label.pop(partition.label))
            self.get_shard(partition.label).free_partition(partition)
            if self.definition.input_count == 1:
                self.eviction_tracker.keys[self.index.key_indices[partition.label]] = math.nan
        if len(self.index.by_index) > 2 * len(self.by_label) + MIN_TOMBSTONES:
            self._compact_index()

    def evict_expired(self, is_at_capacity: bool = False) -> None:
        """Remove the automatic partitions whose key has been silent for too long."""
        limit = self.definition.evict_after
        limit = min(limit, MIN_FORCED_EVICTION) if is_at_capacity else limit
        table, live = self.index.table, self.index.get_live_indices()
        durations = self.eviction_tracker.get_idle_durations(len(self.index.key_indices))
        expired = self.index.sort_partitions(live[durations[table.link_keys[2 * live]] >= limit])
        if evicted := [partition for partition in expired if partition.is_automatic]:
            logger.info("evicted %d idle key(s), such as %r", len(evicted), evicted[0].label)
            self.counters["evicted"] += len(evicted)
            self.remove(evicted)

    def prepare_to_modify(self, partitions: list[Partition]) -> list[Partition]:
        """Let the snapshots that are being encoded copy these partitions, and return them."""
        for job in self.snapshot_jobs:
            job.preserve(partitions)
        return partitions

    def mark_keys_idle(self, keys: Sequence[str], duration: int) -> None:
        readers = [reader for key in keys for reader in self.index.find_readers(key)]
        for input_index in range(self.definition.input_count):
            partitions = self.prepare_to_modify([p for p, i in readers if i == input_index])
            for shard, group in self.group_by_shard(partitions).items():
                for partition in group:
                    if partition.candidates:
                        shard.resolve_pending(partition, None, duration)
                shard.run_command(group, Command.MARK_INPUT_IDLE, input_index, duration)

    def _compact_index(self) -> None:
        old, index = self.index, PartitionIndex(self.definition.input_count)
        self.set_index(index)
        index.add(list(self.by_label.values()))
        rows = np.array([old.key_indices[key] for key in index.key_indices], np.int64)
        for tracker in self.idle_tracker, self.eviction_tracker:
            tracker.keys = tracker.keys[rows]
