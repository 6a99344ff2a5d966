"""A quantile of a `WindowQueue`, from two tournament trees, in O(log n) time for each entry.

The low tree has the entries up to the quantile, and the high tree has the others, negated. Each
node holds the largest key below it, so the two roots are the values to interpolate between. Unlike
in a heap, an update visits a fixed path from a leaf to each root, with no unpredictable branch.

Node n has the children 2n and 2n + 1, and both trees share one array, with the roots 2 and 3.
"""

import math
from typing import Any

import numpy as np

from streamts.kernels.arrays import Vector
from streamts.kernels.compiler.branchless import select_integer
from streamts.kernels.compiler.pointers import get_data_address, view_words
from streamts.kernels.jit import inline, inline_view, jit_optsize, kernel
from streamts.kernels.record import Record
from streamts.kernels.status import OK, WARMING, get_result_status
from streamts.kernels.window_queue import (
    ENTRY_WORDS,
    WindowQueue,
    append_entry,
    counts_entries,
    get_entry_time,
    get_slot,
    get_value,
    has_expired_entry,
    has_result,
)

LOW_ROOT, HIGH_ROOT = 2, 3
NO_LEAF = 0
LEAF_WORDS = 8  # for each leaf of one tree: two trees, two nodes, a key and a slot


class QuantileTrees(Record):
    quantile: float
    leaf_count: int  # of each tree
    count: int  # the entries in both trees
    low_count: int
    # The first unused leaf of each tree. Its key is -inf, and in place of a slot it has the next.
    free_low_leaf: int
    free_high_leaf: int


def get_slot_words(quantile: float) -> int:
    """Return `WindowQueue.slot_words`. For the median, each tree has half of the entries."""
    return ENTRY_WORDS + 1 + (LEAF_WORDS // 2 if quantile == 0.5 else LEAF_WORDS)


@inline
def update_quantile(
    trees: QuantileTrees,
    window: WindowQueue,
    memory: Vector,
    first_row: int,
    time: Vector,
    x: Vector,
    out: Vector,
) -> int:
    """Write each row's quantile to `out`. See `get_entry_time` for `first_row` and `time`."""
    if not window.is_indexed:
        _rebuild_trees(trees, window, memory)
    arrays = _view_arrays(trees, window, memory)
    leaves, keys, _ = arrays
    if counts_entries(window) and trees.count == window.max_count:
        _slide_full_window(trees, window, memory, x, out)
        return OK
    for i, value in enumerate(x):
        out[i] = math.nan
        if math.isnan(value):
            continue
        now, leaf = get_entry_time(window, first_row, time, i), NO_LEAF
        while has_expired_entry(window, memory, now):
            if leaf != NO_LEAF:  # the new entry reuses the leaf of the last expired one
                _remove_entry(trees, window, memory, window.head - 1)
            leaf = leaves[get_slot(window, window.head)]
            window.head += 1
        if leaf == NO_LEAF:
            leaf = _allocate_leaf(trees, arrays)
        _assign_leaf(trees, arrays, leaf, value, np.int64(get_slot(window, window.tail)))
        append_entry(window, memory, now, value)
        if has_result(window, memory, now):
            out[i] = _interpolate_roots(keys, _get_fraction(trees))
    return get_result_status(out[-1], WARMING)


@kernel
def _slide_full_window(
    trees: QuantileTrees, window: WindowQueue, memory: Vector, x: Vector, out: Vector
) -> None:
    """The fast path of a window that counts entries: each new entry replaces the oldest one."""
    arrays, fraction = _view_arrays(trees, window, memory), _get_fraction(trees)
    leaves, keys, _ = arrays
    for i in range(x.size):
        leaf, slot = leaves[get_slot(window, window.head)], np.int64(get_slot(window, window.tail))
        window.head += 1
        append_entry(window, memory, 0.0, x[i])
        _assign_leaf(trees, arrays, leaf, x[i], slot)
        out[i] = _interpolate_roots(keys, fraction)


@inline
def _get_fraction(trees: QuantileTrees) -> float:
    return trees.quantile * (trees.count - 1) - (trees.low_count - 1)


@inline
def _interpolate_roots(keys: Vector, fraction: float) -> float:
    low, high = keys[LOW_ROOT], -keys[HIGH_ROOT]
    # Adding 0.0 removes the sign of a zero, which depends on the order of equal keys.
    return (low + (high - low) * fraction if fraction else low) + 0.0


@inline_view
def _view_arrays(trees: QuantileTrees, window: WindowQueue, memory: Vector) -> Any:
    """Return the leaf of each slot, the key of each node, and the slot of each node."""
    words = view_words(get_data_address(memory), memory.size)
    leaves_start = ENTRY_WORDS * window.capacity
    keys_start = leaves_start + window.capacity
    slots_start = keys_start + 4 * trees.leaf_count
    return words[leaves_start:keys_start], memory[keys_start:slots_start], words[slots_start:]


@inline
def _assign_leaf(trees: QuantileTrees, arrays: Any, leaf: int, value: float, slot: Any) -> int:
    """Replace the entry at `leaf`, keeping the size of each tree. Return the new entry's leaf.

    If `value` belongs in the other tree, it takes the leaf of that tree's root, which takes `leaf`.
    """
    leaves, keys, slots = arrays
    is_high = int(leaf >= HIGH_ROOT * trees.leaf_count)
    key, other_root = value * (1 - 2 * is_high), np.uint64(HIGH_ROOT - is_high)
    other_key, other_slot = keys[other_root], slots[other_root]
    if other_key == -math.inf:  # the other tree is empty
        other_leaf, other_key, other_slot, new_leaf = leaf, key, slot, leaf
    else:
        other_leaf, is_swapped = leaves[np.uint64(other_slot)], key > -other_key
        new_leaf = select_integer(is_swapped, other_leaf, leaf)
        key, other_key = min(key, -other_key), min(-key, other_key)
        slot, other_slot = (
            select_integer(is_swapped, other_slot, slot),
            select_integer(is_swapped, slot, other_slot),
        )
    # Updating both paths, even if nothing is swapped, is faster than a mispredicted branch.
    leaves[np.uint64(slot)], leaves[np.uint64(other_slot)] = leaf, other_leaf
    node, other_node = leaf, other_leaf
    while node > HIGH_ROOT:
        node, key, slot = _set_node(arrays, node, key, slot)
        other_node, other_key, other_slot = _set_node(arrays, other_node, other_key, other_slot)
    keys[np.uint64(node)], slots[np.uint64(node)] = key, slot
    keys[np.uint64(other_node)], slots[np.uint64(other_node)] = other_key, other_slot
    return new_leaf


@inline
def _set_node(arrays: Any, node: int, key: float, slot: int) -> tuple[int, float, int]:
    """Write `key` and `slot` to `node`. Return its parent, with the key and slot for that."""
    _, keys, slots = arrays
    keys[np.uint64(node)], slots[np.uint64(node)] = key, slot
    sibling = np.uint64(node ^ 1)
    slot = select_integer(keys[sibling] > key, slots[sibling], slot)
    return node >> 1, max(key, keys[sibling]), slot


@inline
def _get_low_count(trees: QuantileTrees) -> int:
    """Return the size that the low tree must have."""
    return int(trees.quantile * (trees.count - 1)) + 1 if trees.count else 0


@inline
def _allocate_leaf(trees: QuantileTrees, arrays: Any) -> int:
    """Return an unused leaf of the tree that grows with another entry."""
    slots = arrays[2]
    trees.count += 1
    if trees.low_count < _get_low_count(trees):
        leaf = trees.free_low_leaf
        trees.free_low_leaf, trees.low_count = slots[leaf], trees.low_count + 1
    else:
        leaf = trees.free_high_leaf
        trees.free_high_leaf = slots[leaf]
    return leaf


@kernel
def _remove_entry(trees: QuantileTrees, window: WindowQueue, memory: Vector, sequence: int) -> None:
    """Replace the entry with an infinity that belongs in the tree that shrinks, and free that."""
    arrays, slot = _view_arrays(trees, window, memory), np.int64(get_slot(window, sequence))
    leaves, _, slots = arrays
    trees.count -= 1
    is_low = trees.low_count > _get_low_count(trees)
    leaf = _assign_leaf(trees, arrays, leaves[slot], -math.inf if is_low else math.inf, slot)
    if is_low:
        slots[leaf], trees.free_low_leaf = trees.free_low_leaf, leaf
        trees.low_count -= 1
    else:
        slots[leaf], trees.free_high_leaf = trees.free_high_leaf, leaf


@jit_optsize
def _rebuild_trees(trees: QuantileTrees, window: WindowQueue, memory: Vector) -> None:
    trees.leaf_count = window.capacity * (window.slot_words - ENTRY_WORDS - 1) // LEAF_WORDS
    arrays = _view_arrays(trees, window, memory)
    _, keys, slots = arrays
    for node in range(keys.size):
        keys[node], slots[node] = -math.inf, node + 1
    trees.count = trees.low_count = 0
    trees.free_low_leaf = LOW_ROOT * trees.leaf_count
    trees.free_high_leaf = HIGH_ROOT * trees.leaf_count
    for sequence in range(window.head, window.tail):
        value, slot = get_value(window, memory, sequence), np.int64(get_slot(window, sequence))
        _assign_leaf(trees, arrays, _allocate_leaf(trees, arrays), value, slot)
    window.is_indexed = True
