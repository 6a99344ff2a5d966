"""Routes a keyed graph's ticks to the partitions that read their keys, on one or more threads."""

import itertools
from typing import Any

import numpy as np
import pyarrow as pa
lazy import pyarrow.compute as pc

from streamts.graph.arrow.schema import wrap_array
from streamts.graph.arrow.tick_reader import TickReader, allocate_matrix
from streamts.graph.arrow.ticks import rechunk_batches
from streamts.graph.engine.state import UNKNOWN
from streamts.graph.keyed.definition import MAX_THREADS
from streamts.graph.keyed.membership import Membership
from streamts.graph.keyed.partition_loop import INDEX_BITS, find_unknown, group_ticks
from streamts.graph.keyed.work_stealing import WorkStealer
from streamts.graph.keyed.worker_pool import WorkerPool
from streamts.kernels.arrays import IntMatrix, Ints

TICKS_PER_KEY = 512  # in one step through a table, so that a partition can fill a block
MAX_STEP_TICKS = 4_000_000
MIN_THREADED_WORK = 1000  # in ticks times nodes; for less, waking the workers takes longer
ENGINE_WORK = 4  # storing a tick and closing its bar cost about as much as this many nodes


class TickDispatcher:
    def __init__(self, members: Membership, workers: WorkerPool) -> None:
        self._members, self._stealer = members, WorkStealer(members, workers)
        self._reader = TickReader(len(members.builder.fields))
        self._batch: pa.RecordBatch | None = None  # workers may still read it after an interrupt

    def push_table(self, ticks: Any, source: int) -> None:
        def get_step_size() -> int:
            key_count = max(len(self._members.index.key_indices), 256)
            return min(TICKS_PER_KEY * key_count, MAX_STEP_TICKS)

        for batch in rechunk_batches(ticks, get_step_size):
            self.push_batch(batch, source)

    def push_batch(self, batch: pa.RecordBatch, source: int) -> None:
        members, ticks, runner = self._members, self._reader.ticks, self._members.shards[0]
        ordered_sources = runner.settings.ordered_sources
        can_evict = members.definition.admits_keys and not ordered_sources >> source & 1
        while True:
            self._batch = batch
            self._read_batch(batch)
            # An eviction comes right after the tick that makes it due, for any chunking.
            is_eviction_due = can_evict and members.eviction_tracker.record_ticks(
                ticks, source, truncate=True
            )
            self._run_ticks(count := ticks.count, source)
            tracks_idle_keys = runner.local_time is None and not ordered_sources
            if tracks_idle_keys and members.idle_tracker.record_ticks(ticks, source, False):
                self._sweep_idle_keys(source)
            if is_eviction_due:
                members.eviction_tracker.start_sweep(source)
                members.evict_expired()
            if count == len(batch):
                self._batch = None
                return
            batch = batch.slice(count)

    def _read_batch(self, batch: pa.RecordBatch) -> None:
        """Read it, after admitting its new keys if the graph does that."""
        members = self._members
        while True:
            self._reader.read(batch, members.index.keys)
            unknown_count = find_unknown.entry(members.index.table, self._reader.ticks)
            if not unknown_count:
                return
            if not members.definition.admits_keys:
                members.counters["unknown"] += unknown_count
                return
            rows = np.flatnonzero(self._reader.get_key_indices() == UNKNOWN)
            keys = pc.unique(batch["key"].take(wrap_array(pa.int64(), rows.size, rows)))
            members.admit_keys(keys.to_pylist())

    def _run_ticks(self, tick_count: int, source: int) -> None:
        members, ticks = self._members, self._reader.ticks
        members.counters["ticks"] += tick_count
        table, grouped = members.index.table, allocate_matrix(tick_count, 3)
        sort_keys = table.batch_sort_keys[: group_ticks.entry(table, ticks, grouped)]
        sort_keys.sort()
        if members.snapshot_jobs:
            members.prepare_to_modify(members.index.get_partitions(sort_keys))
        if len(members.shards) == 1:
            members.shards[0].run_batch(sort_keys, ticks, grouped, source)
        else:
            self._run_shards(sort_keys, grouped, source)

    def _run_shards(self, sort_keys: Ints, grouped: IntMatrix, source: int) -> None:
        shards, ticks = self._members.shards, self._reader.ticks
        numbers = (sort_keys >> INDEX_BITS) * len(shards) // MAX_THREADS
        bounds = itertools.pairwise(numbers.searchsorted(range(len(shards) + 1)).tolist())
        jobs = [(s, sort_keys[a:b]) for s, (a, b) in zip(shards, bounds, strict=True) if a < b]
        work = len(grouped) * (len(shards[0].nodes) + ENGINE_WORK)
        if work >= MIN_THREADED_WORK and len(jobs) > 1:
            self._stealer.run_shards(jobs, (ticks, grouped, source), work)
            return
        for shard, shard_keys in jobs:
            shard.run_batch(shard_keys, ticks, grouped, source)

    def _sweep_idle_keys(self, source: int) -> None:
        """With no runtime to report idle keys, find them by the event time of the others."""
        tracker, keys = self._members.idle_tracker, self._members.index.keys.keys
        durations, elapsed = tracker.get_idle_durations(len(keys)), tracker.start_sweep(source)
        [idle] = (durations >= tracker.limit).nonzero()
        if not idle.size:
            return
        builder = self._members.builder
        # Beyond this duration, every bar of an idle key has closed.
        limit = max(tracker.limit, builder.schedule.max_bar_length + builder.lateness)
        due = idle[durations[idle] - elapsed <= limit]
        clipped = np.minimum(durations[due], limit)
        for duration in np.unique(clipped):
            self._members.mark_keys_idle([keys[i] for i in due[clipped == duration]], int(duration))
