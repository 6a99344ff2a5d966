"""The content of a keyed graph's snapshot, which is encoded while the graph continues."""

import time
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

import msgspec
import numpy as np

from streamts.graph.engine.partition import MutableFields, Partition
from streamts.graph.engine.watermark import MAX_SOURCES
from streamts.graph.keyed import idle_tracker
from streamts.graph.keyed.definition import PAIR_SEPARATOR
from streamts.graph.keyed.shard import Shard
from streamts.graph.migration import Migration
from streamts.graph.snapshot import prepare_partition_load, save_partition
from streamts.operators.arguments import validate_integer
from streamts.serialization import SnapshotBuffer

TIME_SLICE = 0.002  # seconds for which encoding holds the graph's lock
BUSY_PERIOD = 0.2  # seconds after a modification in which the graph counts as busy


class SnapshotJob:
    """A copy-on-write view of the partitions as they were when it was created."""

    def __init__(self, content: dict[str, Any], partitions: Iterable[Partition]) -> None:
        self._order = deque(partitions)
        self._copies: dict[Partition, MutableFields | None] = {}
        """A copy of each partition that has been modified since, or None once it is encoded."""
        self.buffer = SnapshotBuffer("keyed graph", content, "units", len(self._order))
        self._busy_until = 0.0

    def preserve(self, partitions: Iterable[Partition]) -> None:
        self._busy_until = time.perf_counter() + BUSY_PERIOD
        for partition in partitions:
            if self._order and partition not in self._copies:
                self._copies[partition] = partition.copy_mutable_fields()

    def encode_some(self, get_shard: Callable[[str], Shard]) -> bool:
        """Encode partitions for one time slice, under the graph's lock. Return True at the end."""
        deadline = time.perf_counter() + TIME_SLICE
        while self._order and time.perf_counter() < deadline:
            partition = self._order.popleft()
            fields, self._copies[partition] = self._copies.get(partition), None
            if fields:
                partition = partition.replace_mutable_fields(fields)
            entry = {"label": partition.label, "keys": partition.keys}
            entry |= save_partition(get_shard(partition.label), partition)
            self.buffer.append({**entry, "automatic": partition.is_automatic})
        return not self._order

    def yield_to_graph(self) -> None:
        """Sleep between two time slices, so that a busy graph gets the lock half of the time."""
        time.sleep(TIME_SLICE if time.perf_counter() < self._busy_until else TIME_SLICE / 20)


def load_partition(
    saved: dict[str, Any], get_shard: Callable[[str], Shard], migration: Migration
) -> Partition:
    label, *keys = msgspec.convert([saved["label"], *saved["keys"]], list[str])
    if label != PAIR_SEPARATOR.join(keys):
        raise ValueError(f"the member {label!r} has the keys {keys}")
    shard = get_shard(label)
    validate_integer("the number of keys", len(keys), shard.input_count, shard.input_count)
    commit, is_automatic = prepare_partition_load(shard, saved, migration), bool(saved["automatic"])
    [partition] = shard.allocate_partitions({label: tuple(keys)}, is_automatic)
    commit(partition)
    return partition


def migrate_activity(activity: dict[str, Any]) -> dict[str, Any]:
    """Convert the `activity` of version 1, which had both trackers' clocks in shared arrays."""
    sources, times = activity["feed"], activity["time"].astype(float)
    content: dict[str, Any] = {"tracked_keys": activity["keys"]}
    for column, name in enumerate(("idle_tracker", "eviction_tracker")):
        keys = np.empty((len(sources), idle_tracker.COLUMN_COUNT))
        keys[:, idle_tracker.SOURCE] = sources
        keys[:, idle_tracker.LAST_TIME] = keys[:, idle_tracker.TRUSTED_TIME] = times
        seen_at = activity["seen_at"].reshape(-1, 2)[:, column]
        keys[:, idle_tracker.ANCHOR] = keys[:, idle_tracker.SEEN_AT] = seen_at
        keys[sources < 0] = np.nan
        clocks = activity["clocks"][:MAX_SOURCES, column]
        content[name] = {"keys": keys, "clocks": clocks, "sweep_clocks": clocks}
    return content
