"""A list of keys with a hash table, which maps an Arrow string column to indices.

It is several times as fast as `pyarrow.compute.index_in`, which would take most of the time of a
simple graph.
"""

from collections.abc import Sequence

import numpy as np

from streamts.graph.engine.state import UNKNOWN
from streamts.kernels.arrays import Bytes, Ints, Offsets
from streamts.kernels.compiler.pointers import get_data_address, load_word
from streamts.kernels.jit import inline, jit_entry, kernel
from streamts.kernels.record import WORD_BYTES, Record, Shared

HASH_MULTIPLIER = 0x2545F4914F6CDD1D  # any large odd number
SAMPLE_KEYS = 256  # if so many keys are equal, it is worth testing whether a whole batch has one


class HashTable(Record):
    text: Shared[Bytes]
    offsets: Shared[Offsets]  # as in an Arrow string array
    suffixes: Shared[Ints]
    buckets: Shared[Ints]  # key indices, with linear probing


class KeyTable:
    """Appending takes amortized constant time per key."""

    def __init__(self, keys: Sequence[str]) -> None:
        self.keys: list[str] = []
        self.table = _allocate_table(0, 0)
        self.extend(keys)

    def extend(self, keys: Sequence[str]) -> None:
        table, start, encoded = self.table, len(self.keys), [key.encode() for key in keys]
        offsets = np.cumsum([table.offsets[start], *map(len, encoded)])
        self.keys += keys
        first_unhashed = start
        if len(self.keys) > table.suffixes.size or offsets[-1] > table.text.size:
            old, table = table, _allocate_table(2 * len(self.keys), 2 * int(offsets[-1]))
            table.text[: offsets[0]] = old.text[: offsets[0]]
            table.offsets[:start], first_unhashed = old.offsets[:start], 0
        table.text[offsets[0] : offsets[-1]] = np.frombuffer(b"".join(encoded), np.uint8)
        table.offsets[start : len(self.keys) + 1] = offsets
        _insert_keys(table, first_unhashed, len(self.keys))
        self.table = table


def _allocate_table(key_capacity: int, byte_capacity: int) -> HashTable:
    return HashTable(
        text=byte_capacity,
        offsets=key_capacity + 1,
        suffixes=key_capacity,
        buckets=np.full(4 << key_capacity.bit_length(), UNKNOWN),
    )


@jit_entry
def _insert_keys(table: HashTable, first: int, end: int) -> None:
    for index in range(first, end):
        start, stop = table.offsets[index], table.offsets[index + 1]
        table.suffixes[index] = _load_suffix(table.text, start, stop)
        table.buckets[_find_bucket(table, table.text, start, stop)] = index


@inline
def find_key_indices(table: HashTable, text: Bytes, offsets: Offsets, indices: Ints) -> None:
    """Write the index of each string of an Arrow array, or UNKNOWN, to `indices`."""
    buckets = table.buckets
    for i in range(indices.size):
        indices[i] = buckets[_find_bucket(table, text, offsets[i], offsets[np.uint64(i + 1)])]
        if i == SAMPLE_KEYS and _is_constant(indices[:i]) and _has_one_key(text, offsets):
            indices[:] = indices[0]
            return


@inline
def find_key_index(table: HashTable, text: Bytes, start: int, end: int) -> int:
    """Return the index of the key `text[start:end]`, or UNKNOWN."""
    return table.buckets[_find_bucket(table, text, start, end)]


@kernel
def _has_one_key(text: Bytes, offsets: Offsets) -> bool:
    """These loops have no early exit, so that they are vectorized."""
    size, differences = offsets[1] - offsets[0], 0
    starts, ends = offsets[:-1], offsets[1:]
    for i in range(ends.size):
        differences |= (ends[i] - starts[i]) ^ size
    earlier, later, has_other_byte = text[offsets[0] :], text[offsets[1] : offsets[-1]], False
    for i in range(later.size):
        has_other_byte |= earlier[i] != later[i]
    return not (differences or has_other_byte)


@kernel
def _is_constant(indices: Ints) -> bool:
    differences = 0
    for index in indices:
        differences |= index ^ indices[0]
    return differences == 0


@inline
def _find_bucket(table: HashTable, text: Bytes, start: int, end: int) -> np.uint64:
    """Return the bucket that holds the key `text[start:end]`, or the empty one for it."""
    buckets, offsets, suffix = table.buckets, table.offsets, _load_suffix(text, start, end)
    digest = suffix
    for i in range(start, end - WORD_BYTES):
        digest = digest * 31 + text[i]
    bucket = np.uint64(digest * HASH_MULTIPLIER >> 32 ^ digest * HASH_MULTIPLIER >> 48)
    while True:
        bucket &= np.uint64(buckets.size - 1)
        if buckets[bucket] == UNKNOWN:
            return bucket
        index = np.uint64(buckets[bucket])
        key_start, key_end = offsets[index], offsets[index + np.uint64(1)]
        is_equal = table.suffixes[index] == suffix and key_end - key_start == end - start
        for i in range(end - start - WORD_BYTES if is_equal else 0):
            is_equal &= text[start + i] == table.text[key_start + i]
        if is_equal:
            return bucket
        bucket += np.uint64(1)


@inline
def _load_suffix(text: Bytes, start: int, end: int) -> int:
    """Return a key's last eight bytes as an integer. For most keys, that is the whole key."""
    size = min(end - start, WORD_BYTES)
    if size and end >= WORD_BYTES:
        word = np.uint64(load_word(get_data_address(text) + end - WORD_BYTES, 0))
        return np.int64(word >> np.uint64(64 - 8 * size))  # type: ignore[return-value]
    suffix = 0
    for i in range(size):
        suffix += text[start + i] * (1 << 8 * i)
    return suffix
