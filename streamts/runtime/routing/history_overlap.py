"""Joins history to live ticks: no tick is processed twice, and no row of history is emitted."""

import functools
import itertools

import msgspec
import numpy as np
import pyarrow as pa

from streamts.durations import MAX_TIMESTAMP, MIN_TIMESTAMP, MINUTE
from streamts.graph.arrow.ticks import view_integers
from streamts.graph.keyed.definition import PAIR_SEPARATOR
from streamts.graph.lifecycle import Executor
from streamts.kernels.arrays import Ints
from streamts.runtime.columns import encode_keys, filter_rows, get_times

# A live tick that is further behind its key's history is dropped only if the history has it.
# Otherwise the history's timestamps are wrong, and the graph moves back to the live ones.
MAX_ASSUMED_OVERLAP = 10 * MINUTE
MAX_DIGESTS = 10_000_000


class HistoryOverlap(msgspec.Struct):
    """Checkpoints store it."""

    last_times: dict[str, int] = {}  # of each key in the history
    last_digests: dict[str, list[int]] = {}  # of each key's ticks at that time
    end: int = MIN_TIMESTAMP
    first_times: dict[str, int] = {}  # of each key's live ticks, if a bar of the history has them
    dropped_count: int = msgspec.field(default=0, name="overlap")
    live_end: int = MIN_TIMESTAMP  # the newest live timestamp, until that passes `end`
    is_abandoned: bool = False  # the graph has stepped back from the history's timeline


class HistoryFilter:
    def __init__(self, executor: Executor) -> None:
        self._schedule, self._input_keys = executor.builder.schedule, executor.input_keys
        self._max_overlap = max(MAX_ASSUMED_OVERLAP, 2 * (self._schedule.every or 1))
        self._get_history_end = functools.lru_cache(1)(self._schedule.get_bar_ends)
        self._is_repeat_harmless = not executor.builder.tick_keys
        self._digest_chunks: list[Ints] = []
        self._digest_count = 0
        self._sorted_digests: Ints | None = None

    def record_history(self, overlap: HistoryOverlap, history: pa.RecordBatch) -> None:
        (keys, indices), times = encode_keys(history), get_times(history)
        last_times = np.full(len(keys), MIN_TIMESTAMP)
        np.maximum.at(last_times, indices, times)
        for key, time in zip(keys, last_times.tolist(), strict=True):
            if overlap.last_times.get(key) != time:
                overlap.last_times[key], overlap.last_digests[key] = time, []
        digests, is_last = _compute_digests(history), times == last_times[indices]
        for index, digest in zip(indices[is_last], digests[is_last].tolist(), strict=True):
            overlap.last_digests[keys[index]].append(digest)
        overlap.end = int(times[-1])
        self._digest_chunks.append(digests)
        self._digest_count, self._sorted_digests = self._digest_count + len(history), None
        while self._digest_count > MAX_DIGESTS:
            self._digest_count -= self._digest_chunks.pop(0).size

    def filter_ticks(
        self, overlap: HistoryOverlap, live: pa.RecordBatch, is_ordered: bool
    ) -> pa.RecordBatch:
        """Return `live` without the ticks that the history covers."""
        times, history_end = get_times(live), self._get_history_end(overlap.end)
        if times.size and overlap.live_end < overlap.end:
            overlap.live_end = max(overlap.live_end, int(times.max()))
        if overlap.is_abandoned or not times.size or int(times.min()) >= history_end:
            return live
        keys, indices = encode_keys(live)
        last_times = np.array([overlap.last_times.get(key, MIN_TIMESTAMP) for key in keys])[indices]
        is_new = times > last_times
        is_unverified = times == last_times
        if not is_ordered:
            is_unverified |= ~is_new & (times + self._max_overlap < last_times)
        if is_unverified.any():
            is_new |= is_unverified & ~self._is_in_history(overlap, live)
        first_times = np.full(len(keys), MAX_TIMESTAMP)
        np.minimum.at(first_times, indices[is_new], times[is_new])
        for key, time in zip(keys, first_times.tolist(), strict=True):
            if time < overlap.first_times.get(key, history_end):
                overlap.first_times[key] = time
        # A tick at the very end enters an open bar, so only a tick stream would count it twice.
        new_ticks = filter_rows(live, is_new | ((times == overlap.end) & self._is_repeat_harmless))
        overlap.dropped_count += len(live) - len(new_ticks)
        return new_ticks

    def filter_rows(self, overlap: HistoryOverlap, rows: pa.RecordBatch) -> pa.RecordBatch:
        """Return the rows after the history, and those from the first live tick of their inputs."""

        def get_first_time(*keys: str) -> int:
            return min(overlap.first_times.get(key, MAX_TIMESTAMP) for key in keys)

        times = get_times(rows)
        if overlap.is_abandoned or (is_after := times > overlap.end).all():
            return rows
        if self._input_keys is None:
            labels, indices = encode_keys(rows)
            firsts = [get_first_time(label, *label.split(PAIR_SEPARATOR)) for label in labels]
            first_times = np.array(firsts)[indices]
        else:
            first_times = np.array(get_first_time(*self._input_keys))
        return filter_rows(rows, is_after | (self._schedule.get_bar_ends(times) > first_times))

    def filter_step_rows(self, overlap: HistoryOverlap, rows: pa.RecordBatch) -> pa.RecordBatch:
        """Return the rows of a step back in time, without the history's bars that it closed."""
        if overlap.live_end >= overlap.end:
            return rows
        return filter_rows(rows, get_times(rows) <= overlap.live_end)

    def _is_in_history(self, overlap: HistoryOverlap, ticks: pa.RecordBatch) -> Ints:
        if self._sorted_digests is None:  # after a restart, only `last_digests` are known
            last_digests = [MAX_TIMESTAMP, *itertools.chain(*overlap.last_digests.values())]
            self._sorted_digests = np.sort(np.concatenate([last_digests, *self._digest_chunks]))
        digests = _compute_digests(ticks)
        return self._sorted_digests[np.searchsorted(self._sorted_digests, digests)] == digests


def _compute_digests(ticks: pa.RecordBatch) -> Ints:
    return get_times(ticks) * 0x2545F4914F6CDD1D ^ view_integers(ticks["value"])
