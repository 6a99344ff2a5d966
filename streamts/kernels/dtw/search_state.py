"""The state of a sliding-window DTW search: its query, envelopes and candidate queue."""

from typing import Self

import numpy as np

from streamts.kernels.arrays import Ints, Matrix, Vector
from streamts.kernels.compiler.simd import (
    LANES,
)
from streamts.kernels.correlation.statistic import Statistic
from streamts.kernels.history import History
from streamts.kernels.moments.rolling import RollingMoments
from streamts.kernels.record import Record, Saved, Shared

UPPER, LOWER = range(2)  # row indices of an envelope


class PruningCounters(Record):
    """The number of complete, non-constant windows that each stage of the cascade resolved."""

    kim: Saved[int]
    keogh_query: Saved[int]
    keogh_stream: Saved[int]
    dtw_abandoned: Saved[int]
    dtw_within_limit: Saved[int]


class SubsequenceSearch(Record):
    band: int
    normalize: int
    limit: float
    counters: PruningCounters
    history: History
    rolling: RollingMoments  # each window's scale
    query: Shared[Vector]
    order: Shared[Ints]  # query positions, by decreasing expected contribution to a bound
    query_envelope: Shared[Matrix]  # [UPPER or LOWER, position]
    stream_envelope: Shared[Matrix]  # [UPPER or LOWER, position in the history]
    has_stream_envelope: int
    scales: Shared[Matrix]  # the z-score of each window's last value, and the window's deviation
    queued_count: int
    queued_rows: Shared[Ints]
    candidates: Shared[Matrix]  # [position, lane]
    remaining_bounds: Shared[Matrix]
    row: Shared[Matrix]

    @classmethod
    def create(cls, query: Vector, band: int, normalize: bool, limit: float) -> Self:
        """Create a search for `query`, which must already be z-normalized if `normalize`."""
        size, band = query.size, min(band, query.size - 1)
        band_windows = np.lib.stride_tricks.sliding_window_view(
            np.pad(query, band, "edge"), 2 * band + 1
        )
        upper, lower = band_windows.max(axis=1), band_windows.min(axis=1)
        center = query.mean()
        statistic = Statistic.ZSCORE if normalize else Statistic.VARIANCE
        rolling = RollingMoments.create(statistic, size, size, ddof=0, has_missing=True)
        history = History.create(size, size)
        return cls(
            band=band,
            normalize=normalize,
            limit=limit,
            counters=PruningCounters(),
            history=history,
            rolling=rolling,
            query=query,
            order=np.argsort(-np.maximum(lower - center, center - upper), kind="stable"),
            query_envelope=np.array([upper, lower]),
            stream_envelope=(2, history.values.shape[1] + 2 * band + LANES),
            scales=(2, size),
            queued_rows=LANES,
            candidates=(size, LANES),
            remaining_bounds=(size + 1, LANES),
            row=(size + 1, LANES),
        )
