"""The history with which a cold run starts: that of its live sources, and its argument."""

import asyncio
import time
from collections.abc import Collection, Iterator, Sequence

import numpy as np
import pyarrow as pa

from streamts.durations import MAX_TIMESTAMP, SECOND
from streamts.graph.lifecycle import Executor
from streamts.runtime.columns import encode_keys, filter_rows, get_times
from streamts.runtime.merged_source import MergedSource
from streamts.runtime.protocols import FiniteSource, Source

# A history ends this long ago, so that it has all trades of its last timestamp.
END_MARGIN = SECOND


async def collect_history(
    executor: Executor, sources: Sequence[Source], history: MergedSource | None
) -> MergedSource | None:
    """Return `history` merged with that of `sources`. These end together, so no tick is late."""
    end = time.time_ns() - END_MARGIN
    results = await asyncio.gather(*(source.fetch_history(end) for source in sources))
    if not (batches := [batch for batch in results if batch]):
        return history
    earlier = [] if history is None else [_EarlierTicks(history, batches)]
    return MergedSource(executor, [*earlier, *batches])


class _EarlierTicks(FiniteSource):
    """The ticks of `history` that precede their key's first tick in the sorted `fetched`."""

    def __init__(self, history: MergedSource, fetched: Sequence[pa.RecordBatch]) -> None:
        super().__init__(history.name)
        self._history, self._fetched = history, fetched

    def select_fields(self, names: Collection[str], is_recorded: bool) -> Collection[str] | None:
        return self._history.select_fields(names, is_recorded)

    def batches(self) -> Iterator[pa.RecordBatch]:
        first_times: dict[str, int] = {}
        for batch in self._fetched:
            keys, indices = encode_keys(batch)
            first_rows = np.unique(indices, return_index=True)[1]
            first_times |= zip(keys, get_times(batch)[first_rows].tolist(), strict=True)
        for batch in self._history.batches():
            keys, indices = encode_keys(batch)
            ends = np.array([first_times.get(key, MAX_TIMESTAMP) for key in keys])
            yield filter_rows(batch, get_times(batch) < ends[indices])
