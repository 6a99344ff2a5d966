"""The bounded history, against the rows that it was given."""

import numpy as np
import pytest

from streamts.app.dashboard.buckets import Buckets, downsample_by_time
from streamts.app.dashboard.history import History

ROW_COUNT, CAPACITY, GAP_LENGTH = 60_000, 2000, 10**6


def fill_history(key_count):
    rng = np.random.default_rng(key_count)
    key_ids, times = rng.integers(key_count, size=ROW_COUNT), np.arange(ROW_COUNT)
    times[ROW_COUNT // 3 :] += GAP_LENGTH
    values = np.where(rng.random(ROW_COUNT) < 0.3, np.nan, rng.normal(size=(1, ROW_COUNT)))
    rows = Buckets(key_ids, times, times, np.ones_like(times), values, values, np.float32(values))
    history = History(rows.select(slice(0)))
    for indices in np.split(np.arange(ROW_COUNT), np.unique(rng.integers(1, ROW_COUNT, 200))):
        history.append(rows.select(indices))
        history.compact(CAPACITY)
        assert sum(chunk.size for chunk in history.chunks) <= CAPACITY
    return rows, history


@pytest.mark.parametrize("key_count", [1, 7])
def test_buckets_cover_every_row_with_its_range_and_keep_gaps(key_count):
    rows, history = fill_history(key_count)
    restored = History(rows.select(slice(0)))
    restored.append(history.summarize(CAPACITY // 4))
    expected = rows.select(np.flatnonzero(rows.key_ids == 0))
    whole = history.read_range(0)
    assert (whole.row_counts[-10:] == 1).all()
    for buckets in whole, downsample_by_time(whole, 100), restored.read_range(0):
        assert buckets.row_counts.sum() == expected.size
        assert (buckets.ends - buckets.starts).max() < GAP_LENGTH
        for index in range(buckets.size):
            is_inside = (expected.starts >= buckets.starts[index]) & (
                expected.starts <= buckets.ends[index]
            )
            values = expected.lows[0, is_inside]
            assert values.size == buckets.row_counts[index]
            if (defined := values[~np.isnan(values)]).size:
                actual = buckets.lows[0, index], buckets.highs[0, index], buckets.vectors[0, index]
                assert actual == (defined.min(), defined.max(), np.float32(defined[-1]))


def test_memory_is_bounded_with_more_keys_than_buckets():
    rows, history = fill_history(10 * CAPACITY)
    assert history.find_extent(rows.key_ids[-1])[1] == rows.starts[-1]
