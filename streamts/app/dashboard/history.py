"""All rows of a run in bounded memory: the latest are exact, and older ones are merged."""

import numpy as np

from streamts.app.dashboard.buckets import Buckets, concatenate_buckets, downsample_by_rows
from streamts.durations import MAX_TIMESTAMP, MIN_TIMESTAMP

LEVEL_COUNT = 4
MERGE_FACTOR = 8  # between one level and the next
MIN_CHUNK_SIZE = 2048  # shorter chunks are joined, because a query has a cost per chunk


class History:
    """Levels of chunks, from the finest to the coarsest. Queries may run beside a writer."""

    def __init__(self, empty: Buckets) -> None:
        self._empty = empty
        self._levels: list[list[Buckets]] = [[] for _ in range(LEVEL_COUNT)]
        self.chunks = [empty]
        """The chunks of all levels, oldest first. A change replaces the list."""

    def append(self, buckets: Buckets) -> None:
        chunks = self._levels[0]
        if chunks and chunks[-1].size + buckets.size < MIN_CHUNK_SIZE:
            buckets = concatenate_buckets([chunks.pop(), buckets])
        chunks.append(buckets)
        self._publish_chunks()

    def compact(self, capacity: int) -> None:
        """Merge the oldest buckets until at most `capacity` remain."""
        level_capacity = capacity // LEVEL_COUNT
        for level, chunks in enumerate(self._levels):
            if (size := sum(chunk.size for chunk in chunks)) <= level_capacity:
                continue
            joined, kept_count = concatenate_buckets(chunks), level_capacity // 2
            if level == LEVEL_COUNT - 1:
                chunks[:] = [_reduce_to_capacity(joined, level_capacity)]
                break
            oldest = joined.select(slice(size - kept_count))
            self._levels[level + 1].append(downsample_by_rows(oldest, oldest.size // MERGE_FACTOR))
            chunks[:] = [joined.select(np.arange(oldest.size, size))]  # a copy, to free `joined`
        self._publish_chunks()

    def summarize(self, capacity: int) -> Buckets:
        """Return the whole history in at most `capacity` buckets, of which the latest are exact."""
        joined, kept_count = concatenate_buckets(self.chunks), capacity // 4
        if joined.size <= capacity:
            return joined
        oldest = _reduce_to_capacity(joined.select(slice(-kept_count)), capacity - kept_count)
        return concatenate_buckets([oldest, joined.select(slice(-kept_count, None))])

    def read_range(
        self, key_id: int, start: int = MIN_TIMESTAMP, end: int = MAX_TIMESTAMP, margin: int = 1
    ) -> Buckets:
        """Return a key's buckets from `start` to `end`, and `margin` more on either side."""
        chunks = self.chunks
        indices, starts, ends = _find_timeline(chunks, key_id)
        first = max(int(ends.searchsorted(start)) - margin, 0)
        last = int(starts.searchsorted(end, "right")) + margin
        offsets = np.cumsum([0, *(chunk.size for chunk in chunks)])
        groups = np.split(indices[first:last], indices[first:last].searchsorted(offsets[1:-1]))
        selected = [
            chunk.select(_convert_to_slice(group - offset))
            for chunk, group, offset in zip(chunks, groups, offsets, strict=False)
            if group.size
        ]
        return concatenate_buckets([self._empty, *selected])

    def find_extent(self, key_id: int) -> tuple[int, int] | None:
        """Return the times of a key's first and last row."""
        _, starts, ends = _find_timeline(self.chunks, key_id)
        return (int(starts[0]), int(ends[-1])) if starts.size else None

    def _publish_chunks(self) -> None:
        self.chunks = [self._empty, *(c for chunks in reversed(self._levels) for c in chunks)]


def _reduce_to_capacity(buckets: Buckets, capacity: int) -> Buckets:
    """Merge `buckets` to at most `capacity`, discarding any excess that can't be merged."""
    return downsample_by_rows(buckets, 2 * capacity // 3).select(slice(-capacity, None))


def _find_timeline(chunks: list[Buckets], key_id: int) -> tuple[np.ndarray, ...]:
    """Return the indices, starts and ends of a key's buckets that no clock step has superseded."""
    indices = np.flatnonzero(np.concatenate([chunk.key_ids == key_id for chunk in chunks]))
    starts = np.concatenate([chunk.starts for chunk in chunks])[indices]
    ends = np.concatenate([chunk.ends for chunk in chunks])[indices]
    is_kept = np.ones(indices.size, bool)
    is_kept[:-1] = ends[:-1] <= np.minimum.accumulate(starts[:0:-1])[::-1]
    return indices[is_kept], starts[is_kept], ends[is_kept]


def _convert_to_slice(indices: np.ndarray) -> slice | np.ndarray:
    """Return a slice if the ascending `indices` are consecutive, which saves a copy."""
    is_consecutive = indices[-1] - indices[0] + 1 == indices.size
    return slice(indices[0], indices[-1] + 1) if is_consecutive else indices
