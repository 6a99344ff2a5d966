"""The compiled loop over many partitions.

Ticks are first grouped by key, so that each partition runs its rows in blocks, and a key that is in
many pairs is copied only once. The cost of a batch is independent of the keys that are not in it.
"""

import functools
from typing import Self

import numpy as np

from streamts.durations import MAX_TIMESTAMP
from streamts.graph.engine.bar_closing import flush_block
from streamts.graph.engine.state import (
    PARTITION_STATE_TYPE,
    UNKNOWN,
    EngineContext,
    PartitionState,
)
from streamts.graph.engine.tick_batch import TickBatch, view_key_indices, view_times, view_values
from streamts.graph.engine.tick_loop import DONE, load_fields, process_tick
from streamts.graph.engine.tick_queue import has_tick_streams
from streamts.graph.engine.tick_runs import append_run, can_append_run
from streamts.kernels.arrays import IntMatrix, Ints
from streamts.kernels.compiler.pointers import (
    get_data_address,
    load_word,
    prefetch,
    view_floats,
    view_record,
    view_words,
)
from streamts.kernels.jit import inline, jit_entry, jit_entry_with_gil
from streamts.kernels.record import Record, Shared

TIME, VALUE, ARRIVAL = range(3)  # the columns of a grouped tick, whose value is stored as its bits
NO_LINK = -1
INDEX_BITS = 40  # a sort key is a partition's bucket, followed by its index
INDEX_MASK = (1 << INDEX_BITS) - 1


class RoutingTable(Record):
    """The partitions of each key. A *link* is an input of a partition, as `2 * index + input`."""

    input_count: int
    batch_number: int
    # For each key:
    member_counts: Shared[Ints]  # the partitions that read it
    first_links: Shared[Ints]
    tick_counts: Shared[Ints]  # in the current batch
    tick_ends: Shared[Ints]  # in the grouped ticks
    batch_keys: Shared[Ints]  # a list of the keys in the current batch
    batch_key_count: int
    # For each link:
    link_keys: Shared[Ints]
    next_links: Shared[Ints]
    # For each partition:
    addresses: Shared[Ints]  # 0 once it has been removed
    sort_keys: Shared[Ints]
    batch_numbers: Shared[Ints]  # of the last batch with a tick for it
    batch_partitions: Shared[Ints]  # a list of the sort keys of those in the current batch

    @functools.cached_property
    def batch_sort_keys(self) -> Ints:
        """A view of `batch_partitions` that is created only once."""
        return self.batch_partitions

    @classmethod
    def create(cls, input_count: int, capacity: int, previous: Self | None = None) -> Self:
        """Return a table for `capacity` partitions, with the contents of `previous`."""
        arrays = [name for name, field in cls.record_fields.items() if field.is_shared]
        table = cls(input_count=input_count, **dict.fromkeys(arrays, 2 * capacity))
        table.first_links[:] = NO_LINK
        if previous is not None:
            table.batch_number = previous.batch_number
            table.batch_key_count = previous.batch_key_count
            for name in arrays:
                values = getattr(previous, name)
                getattr(table, name)[: values.size] = values
        return table


@jit_entry
def link_partitions(table: RoutingTable, first: int, end: int) -> None:
    """Add these partitions, whose `link_keys` are set, to the lists of their keys."""
    for index in range(first, end):
        for link in range(2 * index, 2 * index + table.input_count):
            key = table.link_keys[link]
            table.next_links[link], table.first_links[key] = table.first_links[key], link
            table.member_counts[key] += 1
        view_record(PARTITION_STATE_TYPE, table.addresses[index]).index = index


@jit_entry
def find_unknown(table: RoutingTable, ticks: TickBatch) -> int:
    """Replace the keys that no partition reads by UNKNOWN, and return the number of those."""
    key_indices, member_counts, count = view_key_indices(ticks), table.member_counts, 0
    for i, key in enumerate(key_indices):
        if key == UNKNOWN or member_counts[np.uint64(key)] == 0:
            key_indices[i] = UNKNOWN
            count += 1
    return count


@jit_entry
def group_ticks(table: RoutingTable, ticks: TickBatch, grouped: IntMatrix) -> int:
    """Counting-sort the ticks by key. Return the number of entries in `batch_partitions`."""
    times, key_indices = view_times(ticks), view_key_indices(ticks)
    counts, ends, value_bits = table.tick_counts, table.tick_ends, view_values(ticks).view(np.int64)
    batch_keys, key_count, offset = table.batch_keys, 0, 0
    for key in batch_keys[: table.batch_key_count]:
        counts[key] = 0
    for key in key_indices:
        if key != UNKNOWN:
            if counts[np.uint64(key)] == 0:
                batch_keys[key_count] = key
                key_count += 1
            counts[np.uint64(key)] += 1
    table.batch_key_count = key_count
    for key in batch_keys[:key_count]:
        ends[key] = offset
        offset += counts[key]
    for i, key in enumerate(key_indices):
        if key != UNKNOWN:
            row = np.uint64(ends[np.uint64(key)])
            ends[np.uint64(key)] += 1
            grouped[row, TIME], grouped[row, VALUE] = times[i], value_bits[i]
            grouped[row, ARRIVAL] = i
            prefetch(grouped[row], 8)
    return _list_partitions(table)


@inline
def _list_partitions(table: RoutingTable) -> int:
    table.batch_number += 1
    count = 0
    for key in table.batch_keys[: table.batch_key_count]:
        link = table.first_links[key]
        while link != NO_LINK:
            index = link >> 1
            if table.addresses[index] and table.batch_numbers[index] != table.batch_number:
                table.batch_numbers[index] = table.batch_number
                table.batch_partitions[count] = table.sort_keys[index]
                count += 1
            link = table.next_links[link]
    return count


@jit_entry
def run_partitions(
    context: EngineContext,
    table: RoutingTable,
    batch: TickBatch,
    sort_keys: Ints,
    grouped: IntMatrix,
    source: int,
    hot_words: Ints,
    consumed: Ints,
) -> int:
    """Process the grouped ticks of each partition in `sort_keys`.

    `hot_words` lists the words of a record that every row needs. They are prefetched one partition
    ahead, because cache misses would take most of the time when each partition has a single row.

    Return DONE, or the index in `sort_keys` at which it stopped for Python. `consumed` then counts
    the ticks of each of that partition's inputs, so that the next call continues after them.
    """
    for i, sort_key in enumerate(sort_keys):
        if i + 1 < sort_keys.size:
            next_words = view_floats(table.addresses[sort_keys[i + 1] & INDEX_MASK], 0)
            for word in hot_words:
                prefetch(next_words, word)
        state = view_record(PARTITION_STATE_TYPE, table.addresses[sort_key & INDEX_MASK])
        if not _run_partition(context, state, table, batch, grouped, source, consumed):
            return i
        consumed[0] = consumed[1] = 0
    return DONE


@inline
def _run_partition(
    context: EngineContext,
    state: PartitionState,
    table: RoutingTable,
    batch: TickBatch,
    grouped: IntMatrix,
    source: int,
    consumed: Ints,
) -> bool:
    values, can_continue = view_floats(get_data_address(grouped), grouped.size), True
    first_start, first_end = _get_tick_range(table, 2 * state.index)
    second_start = second_end = 0
    if table.input_count == 2:
        second_start, second_end = _get_tick_range(table, 2 * state.index + 1)
    first, second = first_start + consumed[0], second_start + consumed[1]
    has_ticks = has_tick_streams(context)
    while can_continue and (first < first_end or second < second_end):
        # Merge the ticks of the two keys back into their order of arrival.
        arrival = _get_arrival(grouped, first, first_end)
        input_index = int(_get_arrival(grouped, second, second_end) < arrival)
        row = np.uint64(second if input_index else first)
        first, second = first + 1 - input_index, second + input_index
        time, value = grouped[row, TIME], values[row * np.uint64(3) + np.uint64(VALUE)]
        if has_ticks:
            load_fields(context, batch, grouped[row, ARRIVAL])
        can_continue = process_tick(context, state, time, input_index, value, source, has_ticks)
        is_single = has_ticks and table.input_count == 1
        if is_single and can_continue and can_append_run(context, state, 0):
            rows = grouped[:first_end]
            ticks = rows[:, TIME], values[VALUE : 3 * first_end : 3], None, rows[:, ARRIVAL]
            first = append_run(context, state, 0, batch, ticks, first)
    consumed[0], consumed[1] = first - first_start, second - second_start
    return flush_block(context, state) and can_continue


@inline
def _get_tick_range(table: RoutingTable, link: int) -> tuple[int, int]:
    key = table.link_keys[link]
    return table.tick_ends[key] - table.tick_counts[key], table.tick_ends[key]


@inline
def _get_arrival(grouped: IntMatrix, row: int, end: int) -> int:
    return grouped[np.uint64(row), ARRIVAL] if row < end else MAX_TIMESTAMP


@jit_entry
def read_words(addresses: Ints, offsets: Ints, words: IntMatrix) -> None:
    """Read the words at `offsets` from each record."""
    for i, address in enumerate(addresses):
        for j, offset in enumerate(offsets):
            words[i, j] = load_word(address, offset)


@jit_entry_with_gil
def write_words(addresses: Ints, offsets: Ints, words: Ints) -> None:
    """Write the same words at `offsets` of each record."""
    for address in addresses:
        for i, offset in enumerate(offsets):
            view_words(address, offset + 1)[offset] = words[i]
