"""The runner of one thread of a keyed graph, which also allocates its partitions."""

from typing import Any

import numpy as np

from streamts.graph.builder import GraphBuilder
from streamts.graph.engine.partition import Partition
from streamts.graph.engine.runner import PartitionRunner
from streamts.graph.engine.state import PartitionState
from streamts.graph.engine.tick_batch import TickBatch
from streamts.graph.engine.tick_loop import DONE
from streamts.graph.keyed.definition import Members
from streamts.graph.keyed.partition_index import PartitionIndex
from streamts.graph.keyed.partition_loop import run_partitions
from streamts.kernels.arrays import IntMatrix, Ints
from streamts.kernels.record import WORD_BYTES, allocate_words, get_address
from streamts.operators.python_node import PythonNode

MAX_SLAB_BYTES = 64 << 20


class Shard(PartitionRunner):
    index: PartitionIndex

    def __init__(self, builder: GraphBuilder, max_open_bars: int) -> None:
        for node in builder.sort_nodes():
            if isinstance(node.operator, PythonNode) and not node.operator.is_stateless:
                raise TypeError(
                    f"{node.operator!r} has state, which all keys would share: in a keyed graph, "
                    "use a plain function or an Operator"
                )
        super().__init__(builder, max_open_bars, is_keyed=True)
        self._initial_state = PartitionState.from_words(self.state.words.copy(), {})
        records = [self.state, *(node.operator.state for node in self.nodes)]
        lines = set().union(*(record.find_hot_cache_lines() for record in records))
        self._hot_words = (np.array(sorted(lines)) - self.state.address) // WORD_BYTES
        shared = [address for record in records for address in record.shared]
        self.shared_offsets = np.flatnonzero(np.isin(self.state.words, shared))
        """The words of a partition that point to this shard's constants and scratch arrays."""
        self.shared_addresses = self.state.words[self.shared_offsets]
        self._free_records: list[PartitionState] = []
        self._record_count = 0

    def is_equivalent(self, other: Shard) -> bool:
        """Return whether their initial states differ only in `shared_addresses`."""
        words, other_words = (np.delete(s.state.words, s.shared_offsets) for s in (self, other))
        return np.array_equal(words, other_words)

    def allocate_partitions(self, members: Members, is_automatic: bool) -> list[Partition]:
        template = self._initial_state
        template.clock.awaited_sources = self.settings.all_sources
        while len(self._free_records) < len(members):
            self._allocate_slab(len(members) - len(self._free_records))
        partitions = []
        for label, keys in members.items():
            state = self._free_records.pop()
            state.words[:] = template.words
            partitions.append(Partition(keys, state, label=label, is_automatic=is_automatic))
            partitions[-1].reallocate_buffers(self.buffer_offsets)
        return partitions

    def free_partition(self, partition: Partition) -> None:
        self._free_records.append(partition.state)
        self.diverting_partitions.pop(partition, None)

    def run_batch(self, sort_keys: Ints, ticks: TickBatch, grouped: IntMatrix, source: int) -> None:
        """Process the grouped ticks of the partitions that have these `sort_keys`."""
        run: Any = run_partitions.entry
        records, consumed = (
            (self.context.address, self.index.table.address, ticks.address),
            np.zeros(2, np.int64),
        )
        try:
            while (
                stop := run(*records, sort_keys, grouped, source, self._hot_words, consumed)
            ) != DONE:
                sort_keys = sort_keys[stop:]
                self.resume(*self.index.get_partitions(sort_keys[:1]))
        except BaseException:  # the other partitions have missed their ticks
            self.has_failed = True
            raise

    def _allocate_slab(self, min_count: int) -> None:
        size = self.state.words.size
        max_count = max(MAX_SLAB_BYTES // (size * WORD_BYTES), 1)
        count = min(max(self._record_count, min_count, 8), max_count)
        slab = allocate_words(count * size).reshape(count, size)
        slab_address, shared = get_address(slab), self._initial_state.shared
        for row in reversed(range(count)):
            self._free_records.append(state := PartitionState.from_words(slab[row], shared))
            state.address = slab_address + row * size * WORD_BYTES
        self._record_count += count
