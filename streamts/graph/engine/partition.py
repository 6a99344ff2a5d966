"""The Python side of a partition: what its record points to, and what is not in the record."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass, field

from streamts.graph.engine.candidates import Candidate, FeedKey
from streamts.graph.engine.state import PartitionState
from streamts.kernels.arrays import IntMatrix, Ints
from streamts.kernels.buffer import Buffer

# A plain tuple of arrays is not tracked by the garbage collector, so copies of 100,000 partitions
# trigger no full collection, which would hold the GIL for 0.3 s.
type Buffers = dict[int, Ints]  # the memory of each `Buffer`, by its offset in the nodes' states
type MutableFields = tuple[
    Ints, IntMatrix | None, Buffers | None, dict[FeedKey, Candidate] | None, bool
]


@dataclass(slots=True, eq=False)
class Partition:
    keys: tuple[str, ...]  # of its inputs
    state: PartitionState
    bar_buffer: IntMatrix | None = None  # once the open bars have outgrown the record
    candidates: dict[FeedKey, Candidate] = field(default_factory=dict)
    label: str = ""  # its value in the `key` column of a keyed graph
    is_automatic: bool = False  # it was created by its first tick, so it may be evicted
    buffers: Buffers | None = None

    @property
    def open_bars(self) -> IntMatrix:
        buffer = self.state.inline_rows if self.bar_buffer is None else self.bar_buffer
        return buffer[self.state.head : self.state.tail]

    @property
    def pending_count(self) -> int:
        candidates = list(self.candidates.values())  # `stats` reads this with no lock
        return sum(len(candidate.ticks) for candidate in candidates)

    def set_open_bars(self, bars: IntMatrix) -> None:
        self.bar_buffer = self.state.set_rows(bars)

    def reallocate_buffers(self, offsets: Iterable[int]) -> None:
        """Give these buffers memory of the size that they require, which this partition owns."""
        for offset in offsets:
            self.buffers = self.buffers or {}
            self.buffers[offset] = self.get_buffer(offset).reallocate()

    def get_buffer(self, offset: int) -> Buffer:
        return Buffer.from_words(self.state.node_states[offset:], {})

    def copy_mutable_fields(self) -> MutableFields:
        return (
            self.state.words.copy(),
            None if self.bar_buffer is None else self.bar_buffer.copy(),
            self.buffers and {i: self.get_buffer(i).contents.copy() for i in self.buffers},
            copy.deepcopy(self.candidates) if self.candidates else None,
            self.is_automatic,
        )

    def replace_mutable_fields(self, fields: MutableFields) -> Partition:
        """Return a partition for saving. It can't run: its record points to the original bars."""
        words, bar_buffer, buffers, candidates, is_automatic = fields
        state = PartitionState.from_words(words, {})
        partition = Partition(
            self.keys, state, bar_buffer, candidates or {}, self.label, is_automatic
        )
        partition.buffers = buffers and {
            offset: partition.get_buffer(offset).reallocate(contents)
            for offset, contents in buffers.items()
        }
        return partition
