"""The partitions of a keyed graph, numbered, with the keys that each one reads."""

import zlib
from collections.abc import Iterator, Sequence

import numpy as np

from streamts.graph.arrow.key_table import KeyTable
from streamts.graph.engine.partition import Partition
from streamts.graph.keyed.definition import MAX_THREADS
from streamts.graph.keyed.partition_loop import (
    INDEX_BITS,
    INDEX_MASK,
    NO_LINK,
    RoutingTable,
    link_partitions,
)
from streamts.kernels.arrays import Ints


def get_bucket(label: str) -> int:
    """Each thread runs a range of buckets, so the order of rows is the same for any number."""
    return zlib.crc32(label.encode()) % MAX_THREADS


class PartitionIndex:
    """Adding and removing take amortized constant time. A removal leaves a tombstone."""

    def __init__(self, input_count: int) -> None:
        self.by_index: list[Partition | None] = []
        self.key_indices: dict[str, int] = {}
        self.keys, self.labels = KeyTable([]), KeyTable([])
        self.table = RoutingTable.create(input_count, capacity=8)

    def add(self, partitions: Sequence[Partition]) -> None:
        first, end = len(self.by_index), len(self.by_index) + len(partitions)
        if 2 * end > self.table.addresses.size:
            self.table = RoutingTable.create(self.table.input_count, 2 * end, self.table)
        table, known_count = self.table, len(self.key_indices)
        keys = [key for partition in partitions for key in partition.keys]
        new_keys = [key for key in dict.fromkeys(keys) if key not in self.key_indices]
        self.key_indices.update(
            zip(new_keys, range(known_count, known_count + len(keys)), strict=False)
        )
        self.keys.extend(new_keys)
        self.labels.extend([partition.label for partition in partitions])
        key_indices = np.array([self.key_indices[key] for key in keys], np.int64)
        links = table.link_keys[2 * first : 2 * end].reshape(-1, 2)
        links[:, : table.input_count] = key_indices.reshape(-1, table.input_count)
        table.addresses[first:end] = [partition.state.address for partition in partitions]
        table.sort_keys[first:end] = [
            get_bucket(partition.label) << INDEX_BITS | index
            for index, partition in enumerate(partitions, first)
        ]
        link_partitions(table, first, end)
        self.by_index += partitions

    def remove(self, partition: Partition) -> None:
        index = partition.state.index
        self.by_index[index], self.table.addresses[index] = None, 0
        for key in partition.keys:
            self.table.member_counts[self.key_indices[key]] -= 1

    def get_live_indices(self) -> Ints:
        return np.flatnonzero(self.table.addresses[: len(self.by_index)])

    def sort_partitions(self, indices: Ints) -> list[Partition]:
        """Return these partitions in the order in which they run."""
        return self.get_partitions(np.sort(self.table.sort_keys[indices]))

    def get_partitions(self, sort_keys: Ints) -> list[Partition]:
        indices = (sort_keys & INDEX_MASK).tolist()
        return [partition for i in indices if (partition := self.by_index[i])]

    def find_readers(self, key: str) -> Iterator[tuple[Partition, int]]:
        """Yield each partition that reads `key`, with the index of that input."""
        table = self.table
        link = table.first_links[self.key_indices[key]] if key in self.key_indices else NO_LINK
        while link != NO_LINK:
            if partition := self.by_index[link >> 1]:
                yield partition, int(link & 1)
            link = table.next_links[link]
