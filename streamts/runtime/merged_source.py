"""Finite sources and tables, merged into one stream in order of time."""

from collections.abc import AsyncIterator, Collection, Iterator, Sequence
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from streamts.durations import MIN_TIMESTAMP
from streamts.graph.arrow.ticks import sort_by_time, split_batches
from streamts.graph.lifecycle import Executor
from streamts.runtime.columns import get_times
from streamts.runtime.protocols import FiniteSource
from streamts.runtime.routing.log_entries import Origin
from streamts.runtime.routing.router import get_declared_owners
from streamts.runtime.threads import iterate_in_thread
from streamts.runtime.tick_fields import select_fields


def is_finite(source: Any) -> bool:
    return isinstance(source, FiniteSource) or not hasattr(source, "__aiter__")


def merge_streams(streams: Sequence[Iterator[pa.RecordBatch]]) -> Iterator[dict[int, Any]]:
    """Merge sorted streams, holding one batch of each. On a tie the earlier stream goes first.

    Yield the next slice of each stream, by its index. Together they precede all later ticks.
    """
    heads = {i: head for i, stream in enumerate(streams) if (head := next(stream, None))}
    while heads:
        # No later tick belongs before the end of the batch that ends first.
        leader = min(heads, key=lambda i: get_times(heads[i])[-1])
        bound, slices = get_times(heads[leader])[-1], {}
        for i, head in list(heads.items()):
            count = int(np.searchsorted(get_times(head), bound, "right" if i <= leader else "left"))
            slices[i], heads[i] = head.slice(0, count), head.slice(count)
        yield slices
        heads = {i: head for i, rest in heads.items() if (head := rest or next(streams[i], None))}


class Cursor(msgspec.Struct):
    """How much of one source has been read. The source may grow, or be corrected, between runs."""

    time: int = MIN_TIMESTAMP
    count_at_time: int = 0
    total_count: int = 0

    def advance(self, batch: pa.RecordBatch) -> None:
        if (times := get_times(batch)).size:
            last = int(times[-1])
            earlier_count = self.count_at_time if last == self.time else 0
            self.time, self.count_at_time = last, earlier_count + int(np.sum(times == last))
            self.total_count += times.size

    def count_read_ticks(self, batch: pa.RecordBatch) -> int:
        """Return how many ticks at the start of `batch` were read, and subtract them from this.

        The total limits them, so that one timestamp in a wrong year does not hide all later ticks.
        """
        times = get_times(batch)
        earlier_count = int(np.searchsorted(times, self.time))
        equal_count = int(np.searchsorted(times, self.time, "right")) - earlier_count
        count = min(earlier_count + min(equal_count, self.count_at_time), self.total_count)
        self.count_at_time -= max(count - earlier_count, 0)
        self.total_count -= count
        return count


class MergedSource(FiniteSource):
    def __init__(self, executor: Executor, sources: Sequence[Any]) -> None:
        origins = [
            Origin(s.name, list(s.keys or ())) if isinstance(s, FiniteSource) else Origin("table")
            for s in sources
        ]
        super().__init__("+".join(origin.name for origin in origins))
        declared = get_declared_owners(origins)
        self.keys = list(declared) if all(origin.keys for origin in origins) else None
        self._executor, self._sources = executor, sources
        self._cursors = [Cursor() for _ in sources]
        self._skipped = [Cursor() for _ in sources]
        self._restored_tick_count = 0
        self._version_1_position: list[int] | None = None
        """The last time and the tick count at it, of the merged stream, until that is passed."""

    def batches(self) -> Iterator[pa.RecordBatch]:
        skipped = Cursor()
        if position := self._version_1_position:
            skipped = Cursor(position[0], position[1], self._restored_tick_count)
        for batch in self._merge_unseen():
            if (count := skipped.count_read_ticks(batch)) < len(batch):
                self._version_1_position = None
                yield batch.slice(count)

    async def __aiter__(self) -> AsyncIterator[pa.RecordBatch]:
        async for batch in iterate_in_thread(self.batches()):
            self.stats.ticks += len(batch)
            yield batch

    def select_fields(self, names: Collection[str], is_recorded: bool) -> Collection[str] | None:
        offers = [select_fields(self._executor, source, is_recorded) for source in self._sources]
        return None if None in offers else {name for offer in offers for name in offer or ()}

    def position(self) -> Any:
        return self._version_1_position or msgspec.to_builtins(self._cursors)

    def resume(self, position: Any) -> None:
        if isinstance(position[0], int):
            self._version_1_position = position
            self._restored_tick_count = self._executor.get_stats().ticks
        else:
            self._cursors, self._skipped = (
                msgspec.convert(position, list[Cursor]) for _ in range(2)
            )

    def _merge_unseen(self) -> Iterator[pa.RecordBatch]:
        for slices in merge_streams([self._read_unseen(i) for i in range(len(self._sources))]):
            for index, batch in slices.items():
                self._cursors[index].advance(batch)
            batches = list(slices.values())
            yield (
                batches[0]
                if len(batches) == 1
                else pa.concat_batches(sort_by_time(batches).to_batches())
            )

    def _read_unseen(self, index: int) -> Iterator[pa.RecordBatch]:
        for batch in self._read_source(self._sources[index]):
            if (count := self._skipped[index].count_read_ticks(batch)) < len(batch):
                yield batch.slice(count)

    def _read_source(self, source: Any) -> Iterator[pa.RecordBatch]:
        if not isinstance(source, FiniteSource):
            yield from split_batches(sort_by_time([self._executor.convert_ticks(source)]))
            return
        source.assume_zone(self._executor.builder.tz)
        last_time = MIN_TIMESTAMP
        for data in source.batches():
            for batch in split_batches(self._executor.convert_ticks(data)):
                times = get_times(batch)
                if times[0] < last_time or np.any(times[1:] < times[:-1]):
                    raise ValueError(f"the finite source {source.name} isn't sorted by time")
                last_time = times[-1]
                yield batch
