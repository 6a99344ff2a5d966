"""Buckets of consecutive rows of one key, which keep each column's range when they are merged."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamts.kernels.arrays import Ints, Matrix

GAP_SPACING_RATIO = 4  # to the median spacing, above which merging preserves a gap
MAX_GAP_FRACTION = 0.1  # of the merged buckets, which may be added to preserve gaps


class Buckets(NamedTuple):
    """Immutable arrays whose last axis is the bucket. Each key's buckets are in arrival order."""

    key_ids: Ints
    starts: Ints  # the time of the first row
    ends: Ints  # the time of the last row
    row_counts: Ints
    lows: Matrix  # [column, bucket]
    highs: Matrix
    vectors: NDArray[np.float32]  # [element, bucket]: the vector columns of the last row with any

    @property
    def size(self) -> int:
        return self.key_ids.size

    def select(self, indices: slice | Ints) -> Buckets:
        arrays: tuple[NDArray[Any], ...] = self
        if isinstance(indices, slice):
            return Buckets(*(array[..., indices] for array in arrays))
        return Buckets(*(array.take(indices, axis=-1) for array in arrays))

    def merge_groups(self, is_first: NDArray[np.bool_]) -> Buckets:
        """Merge each bucket for which `is_first` is false into the preceding one."""
        first = np.flatnonzero(is_first)
        last = np.append(first[1:], self.size) - 1
        # A vector is undefined in a bar without a tick, so prefer the last row that has one.
        has_vector = ~np.isnan(self.vectors).all(axis=0)
        last_defined = np.maximum.reduceat(np.arange(self.size) * has_vector, first)
        return Buckets(
            self.key_ids[first],
            self.starts[first],
            self.ends[last],
            np.add.reduceat(self.row_counts, first),
            np.fmin.reduceat(self.lows, first, axis=1),
            np.fmax.reduceat(self.highs, first, axis=1),
            self.vectors.take(np.maximum(last_defined, first), axis=1),
        )


def concatenate_buckets(chunks: Sequence[Buckets]) -> Buckets:
    return Buckets(*(np.concatenate(arrays, axis=-1) for arrays in zip(*chunks, strict=True)))


def downsample_by_rows(buckets: Buckets, target_count: int) -> Buckets:
    """Merge `buckets` to about `target_count`, but not across keys, clock steps or long gaps."""
    if buckets.size <= max(target_count, 1):
        return buckets
    if (np.diff(buckets.key_ids) < 0).any():
        buckets = buckets.select(buckets.key_ids.argsort(kind="stable"))
    totals = buckets.row_counts.cumsum()
    is_first = _mark_changes((totals - 1) // -(-totals[-1] // max(target_count, 1)))
    is_new_key = _mark_changes(buckets.key_ids)
    spacings = np.where(is_new_key[1:], 0, buckets.starts[1:] - buckets.ends[:-1])
    max_gap_fraction = MAX_GAP_FRACTION * target_count / buckets.size
    median, limit = np.quantile(spacings, [0.5, 1 - max_gap_fraction], method="lower").tolist()
    is_first[1:] |= (spacings < 0) | (spacings > max(GAP_SPACING_RATIO * median, limit))
    return buckets.merge_groups(is_first | is_new_key)


def downsample_by_time(buckets: Buckets, target_count: int) -> Buckets:
    """Merge one key's `buckets` on a time grid, which stays in place as rows are appended."""
    if buckets.size <= target_count:
        return buckets
    # The first and last bucket may be far outside the requested range.
    width = max((float(buckets.starts[-2]) - float(buckets.starts[1])) / target_count, 1)
    rounded_width = int(2 ** (np.ceil(4 * np.log2(width)) / 4))
    return buckets.merge_groups(_mark_changes(buckets.starts // rounded_width))


def _mark_changes(values: NDArray[Any]) -> NDArray[np.bool_]:
    return np.append(True, values[1:] != values[:-1])
