"""Runs a batch on several threads, of which those that finish early take over part of a shard.

A thread runs the partitions that it steals on a spare shard, and the results are then appended to
their owner's. Those partitions are the owner's last ones, so stealing changes no row or order.
"""

import functools
import threading
from collections.abc import Sequence

from streamts.graph.engine.output_merge import move_rows
from streamts.graph.engine.tick_batch import TickBatch
from streamts.graph.keyed.membership import Membership
from streamts.graph.keyed.partition_loop import INDEX_MASK, write_words
from streamts.graph.keyed.shard import Shard
from streamts.graph.keyed.worker_pool import WorkerPool
from streamts.kernels.arrays import IntMatrix, Ints
from streamts.operators.driver import BLOCK_ROWS

MIN_CHUNK_WORK = 1000  # in ticks times nodes, so that the overhead of a call stays small
CHUNK_DIVISOR = 4  # an owner takes a quarter of its remaining partitions at a time

type Batch = tuple[TickBatch, IntMatrix, int]  # the other arguments of `Shard.run_batch`


class PartitionQueue:
    """The sort keys that a shard has yet to run. It takes from the front, and others the back."""

    def __init__(self, owner: Shard, sort_keys: Ints, min_count: int) -> None:
        self.owner, self._sort_keys, self._min_count = owner, sort_keys, min_count
        self._is_stealable = not owner.diverting_partitions  # only the owner can update those
        self._lock = threading.Lock()
        self.spares: list[Shard] = []
        """Those that have stolen from it, in the order of their partitions."""

    @property
    def stealable_count(self) -> int:
        count = self._sort_keys.size
        return (count + 1) // 2 if self._is_stealable and count >= self._min_count else 0

    def pop_front(self) -> Ints:
        with self._lock:
            count = max(self._sort_keys.size // CHUNK_DIVISOR, self._min_count)
            front, self._sort_keys = self._sort_keys[:count], self._sort_keys[count:]
            return front

    def pop_back(self, spare: Shard) -> Ints:
        with self._lock:
            start = self._sort_keys.size - self.stealable_count
            self._sort_keys, back = self._sort_keys[:start], self._sort_keys[start:]
            if back.size:
                self.spares.insert(0, spare)
            return back


class WorkStealer:
    def __init__(self, members: Membership, pool: WorkerPool) -> None:
        """No partition may have run yet."""
        definition, (first, *others) = members.definition, members.shards
        builders = [definition.create_builder() for _ in members.shards if others]
        self._spares = [Shard(builder, definition.max_open_bars) for builder in builders]
        self._can_steal = all(map(first.is_equivalent, others + self._spares))
        self._pool = pool

    def run_shards(self, jobs: Sequence[tuple[Shard, Ints]], batch: Batch, work: int) -> None:
        """Run each shard's sort keys on a thread of its own. `work` is in ticks times nodes."""
        shard, partition_count = jobs[0][0], sum(keys.size for _, keys in jobs)
        min_count = MIN_CHUNK_WORK * partition_count // work + 1
        chunk_size = min_count if self._can_steal else partition_count + 1
        queues = [PartitionQueue(owner, keys, chunk_size) for owner, keys in jobs]
        try:
            self._pool.run_jobs([
                functools.partial(_run_queue, queue, queues, spare, batch)
                for queue, spare in zip(queues, self._spares, strict=False)
            ])  # fmt: skip
            for queue in queues:
                for spare in queue.spares:
                    _move_results(spare, queue.owner)
        except BaseException:
            shard.has_failed = True
            raise


def _run_queue(
    queue: PartitionQueue, queues: Sequence[PartitionQueue], spare: Shard, batch: Batch
) -> None:
    while (sort_keys := queue.pop_front()).size:
        queue.owner.run_batch(sort_keys, *batch)
    longest = max(queues, key=lambda other: other.stealable_count)
    if (sort_keys := longest.pop_back(spare)).size:
        _run_on_spare(spare, longest.owner, sort_keys, batch)


def _run_on_spare(spare: Shard, owner: Shard, sort_keys: Ints, batch: Batch) -> None:
    """The partitions use the spare's scratch arrays meanwhile, because the owner uses its own."""
    spare.index, spare.labels, spare.local_time = owner.index, owner.labels, owner.local_time
    spare.settings.copy_values_from(owner.settings)
    spare.discard_partial_work()
    spare.context.output_rows = spare.batch_bytes = 0
    spare.batches, spare.rejected_ticks, spare.clock_steps = [], [], []
    spare.diverting_partitions = {}
    addresses = owner.index.table.addresses[sort_keys & INDEX_MASK]
    write_words(addresses, spare.shared_offsets, spare.shared_addresses)
    try:
        spare.run_batch(sort_keys, *batch)
    finally:
        write_words(addresses, owner.shared_offsets, owner.shared_addresses)


def _move_results(spare: Shard, owner: Shard) -> None:
    context = owner.context
    context.has_closed_early |= spare.context.has_closed_early
    is_moved = not spare.batches and move_rows(spare.context, context)
    if not is_moved or context.output_rows + BLOCK_ROWS > context.output_capacity:
        owner.flush_output()
        spare.flush_output()
    owner.batches += spare.batches
    owner.batch_bytes += spare.batch_bytes
    spare.batches = []
    owner.rejected_ticks += spare.rejected_ticks
    owner.clock_steps += spare.clock_steps
    owner.diverting_partitions |= spare.diverting_partitions
