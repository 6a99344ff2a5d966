"""Counters and progress, read from the records of all partitions at once."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from streamts.durations import MIN_TIMESTAMP
from streamts.graph.engine.state import PartitionState
from streamts.graph.keyed.partition_index import PartitionIndex
from streamts.graph.keyed.partition_loop import read_words
from streamts.graph.sources import REMOVED, KeyActivity
from streamts.graph.stats import GraphStats, InputStats, build_input_stats
from streamts.kernels.arrays import IntMatrix, Ints
from streamts.kernels.record import WORD_BYTES, get_address

PARTITION_COUNTERS = ("late", "wild", "missing", "rows", "skipped_rows", "closed_early")


@dataclass(frozen=True)
class KeyedStats(GraphStats):
    """A late, wild or pending tick counts once for each pair that reads its key."""

    units: int = 0  # keys or pairs
    evicted: int = 0


class LazyInputStats(Mapping[str, InputStats]):
    """A copy of the inputs' counters, which become objects only when one is accessed.

    Creating them for 100,000 keys would block a live run for 0.4 s at each read of `stats`.
    A key that is in several pairs is reported as the last of them sees it.
    """

    def __init__(self, template: PartitionState, index: PartitionIndex) -> None:
        table, live, counters = index.table, index.get_live_indices(), template.counters
        arrays = counters.input_ticks, counters.input_bars, counters.input_times
        self._inputs = _read_inputs(template, addresses := table.addresses[live], arrays)
        row_fields = [_view_counter(template, "rows"), _view_counter(template, "skipped_rows")]
        self._bar_counts = _read_fields(template, addresses, row_fields).sum(axis=1)
        self._keys, self._key_indices = index.keys.keys, _get_key_indices(index, live)
        self._key_count = int(np.count_nonzero(table.member_counts))

    def __getitem__(self, key: str) -> InputStats:
        return self._by_key[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_key)

    def __len__(self) -> int:
        return self._key_count

    def __repr__(self) -> str:
        return repr(self._by_key)

    @functools.cached_property
    def _by_key(self) -> dict[str, InputStats]:
        newest = int(self._inputs[:, :, 2].max(initial=MIN_TIMESTAMP))
        columns = self._key_indices.tolist(), self._inputs.tolist(), self._bar_counts.tolist()
        return {
            self._keys[key_index]: build_input_stats(ticks, bars, time, bar_count, newest)
            for key_indices, rows, bar_count in zip(*columns, strict=True)
            for key_index, (ticks, bars, time) in zip(key_indices, rows, strict=True)
        }


def sum_counters(template: PartitionState, addresses: Ints) -> dict[str, int]:
    fields = [_view_counter(template, name) for name in PARTITION_COUNTERS]
    sums = _read_fields(template, addresses, fields).sum(axis=0)
    return dict(zip(PARTITION_COUNTERS, sums.tolist(), strict=True))


def read_key_activity(template: PartitionState, index: PartitionIndex) -> KeyActivity:
    table, live = index.table, index.get_live_indices()
    arrays = template.clock.sources, template.clock.progress, template.counters.input_times
    inputs = _read_inputs(template, table.addresses[live], arrays)
    keys = _get_key_indices(index, live)
    sources, marks = np.full((2, len(index.key_indices)), REMOVED)
    sources[keys], marks[keys] = inputs[:, :, 0], inputs[:, :, 1] ^ inputs[:, :, 2] >> 1
    progress = np.full_like(marks, MIN_TIMESTAMP)
    progress[keys] = inputs[:, :, 1]
    return KeyActivity(index.keys.keys, sources, marks, progress)


def _get_key_indices(index: PartitionIndex, partition_indices: Ints) -> IntMatrix:
    """Return the index of each input's key, as [partition, input]."""
    return index.table.link_keys.reshape(-1, 2)[partition_indices, : index.table.input_count]


def _view_counter(template: PartitionState, name: str) -> Ints:
    return template.counters.words[template.counters.record_fields[name].index :]


def _read_inputs(template: PartitionState, addresses: Ints, arrays: Sequence[Ints]) -> IntMatrix:
    """Return [partition, input, array] for the template's `arrays`, which are indexed by input."""
    input_count = arrays[0].size
    fields = [array[i:] for i in range(input_count) for array in arrays]
    return _read_fields(template, addresses, fields).reshape(-1, input_count, len(arrays))


def _read_fields(template: PartitionState, addresses: Ints, views: Sequence[Ints]) -> IntMatrix:
    """Return, from each record, the words at which `views` start in `template`."""
    offsets = np.array([(get_address(view) - template.address) // WORD_BYTES for view in views])
    words = np.empty((addresses.size, offsets.size), np.int64)
    read_words(addresses, offsets, words)
    return words
