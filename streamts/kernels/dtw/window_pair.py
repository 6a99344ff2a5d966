"""Sliding windows of two streams, optionally z-normalized, in the layouts of the DTW kernels.

A single window is prepared for `sweep_antidiagonals`, and consecutive windows for `sweep_batch`.
"""

import math
from typing import Any, Self

from streamts.kernels.arrays import Cube, Matrix, Vector
from streamts.kernels.compiler.prefix_sum import reduce_sum
from streamts.kernels.compiler.simd import (
    LANES,
    Lanes,
    broadcast,
    load,
    load_masked,
    reverse_lanes,
    store,
    store_masked,
)
from streamts.kernels.dtw.antidiagonal import get_diagonals_shape
from streamts.kernels.dtw.batched import get_cells_size
from streamts.kernels.history import History, reserve_rows
from streamts.kernels.jit import inline, kernel
from streamts.kernels.record import Record, Shared
from streamts.kernels.status import CONSTANT, MISSING, OK, WARMING

# A batch takes about as long as 1 + band / BAND_PER_WINDOW_COST single windows.
BAND_PER_WINDOW_COST = 24
ORIGIN, MEAN, FACTOR = range(3)  # indices into the second axis of `WindowPair.scales`


class WindowPair(Record):
    band: int
    normalize: int
    status: int  # of the latest window
    valid_count: int  # the number of prepared windows that have a defined result
    complete_count: int  # the consecutive rows, up to the latest, with no missing value
    history: History
    scales: Shared[Cube]  # [series, ORIGIN or MEAN or FACTOR, window]
    x: Shared[Matrix]
    y_reversed: Shared[Matrix]
    diagonals: Shared[Matrix]
    batch: Shared[Matrix]  # [series, position * LANES + window]
    cells: Shared[Vector]

    @classmethod
    def create(cls, window: int, band: int, normalize: bool) -> Self:
        band = min(band, window)
        return cls(
            band=band,
            normalize=normalize,
            history=History.create(window, (window // 4 // LANES + 1) * LANES, series=2),
            scales=(2, 3, LANES),
            x=(1, window),
            y_reversed=(1, window),
            diagonals=get_diagonals_shape(window),
            batch=(2, window * LANES),
            cells=get_cells_size(band),
        )


@kernel
def advance_windows(pair: WindowPair, x: Vector, y: Vector) -> int:
    """Consume up to `LANES` rows of `x` and `y`, prepare their windows, and return the row count.

    A single window is written to `pair.x` and `pair.y_reversed`. Several are written to
    `pair.batch`, with NaN for those whose result is undefined.
    """
    history, values = pair.history, pair.history.values
    row_count = min(x.size, LANES, reserve_rows(history))
    if row_count < 1 + pair.band / BAND_PER_WINDOW_COST or history.filled < history.past:
        row_count = 1
    start, pair.valid_count = history.filled + 1 - history.past, 0
    for i in range(row_count):
        values[0, history.filled], values[1, history.filled] = x[i], y[i]
        history.filled += 1
        pair.complete_count = 0 if math.isnan(x[i] + y[i]) else pair.complete_count + 1
        pair.status = WARMING if start < 0 else _update_scales(pair, start + i, i)
        pair.valid_count += pair.status == OK
    if pair.valid_count and row_count == 1:
        _prepare_single(pair, start)
    elif pair.valid_count:
        _prepare_batch(pair, start)
    return row_count


@inline
def _update_scales(pair: WindowPair, start: int, window: int) -> int:
    """Set the scales of lane `window`, whose rows begin at `start`, and return its status."""
    if pair.complete_count < pair.history.past:
        pair.scales[0, MEAN, window] = math.nan
        return MISSING
    status = OK
    for series in range(2):
        values = pair.history.values[series, start : start + pair.history.past]
        origin, mean, factor = _compute_scale(values) if pair.normalize else (0.0, 0.0, 1.0)
        if math.isinf(factor):
            status, factor = CONSTANT, math.nan
        scales = pair.scales[series, :, window]
        scales[ORIGIN], scales[MEAN], scales[FACTOR] = origin, mean, factor
    return status


@inline
def _compute_scale(values: Vector) -> tuple[float, float, float]:
    """Return an origin from `values`, their mean relative to it, and 1 / standard deviation."""
    origin = values[-1]
    sums = squares = broadcast(0.0)
    for t in range(0, values.size, LANES):
        centered = load_masked(values, t, origin) - origin
        sums, squares = sums + centered, squares + centered * centered
    mean = reduce_sum(sums) / values.size
    variance = reduce_sum(squares) / values.size - mean * mean
    return origin, mean, 1.0 / math.sqrt(max(variance, 0.0))


@inline
def _prepare_single(pair: WindowPair, start: int) -> None:
    size, values, scales = pair.history.past, pair.history.values, pair.scales
    x_window, y_window = values[0, start : start + size], values[1, start : start + size]
    for t in range(0, size, LANES):
        forward = load_masked(x_window, t, 0.0)
        backward = load_masked(y_window, size - LANES - t, 0.0)
        store_masked(pair.x, (0, t), _normalize_values(forward, scales[0, :, 0]))
        store_masked(
            pair.y_reversed, (0, t), _normalize_values(reverse_lanes(backward), scales[1, :, 0])
        )


@inline
def _prepare_batch(pair: WindowPair, start: int) -> None:
    for series in range(2):
        values = pair.history.values[series]
        target = pair.batch[series]
        scales = pair.scales[series]
        scale = load(scales, (ORIGIN, 0)), load(scales, (MEAN, 0)), load(scales, (FACTOR, 0))
        for t in range(pair.history.past):
            store(target, t * LANES, _normalize_values(load(values, start + t), scale))


@inline
def _normalize_values(values: Lanes, scale: Any) -> Lanes:
    return (values - scale[ORIGIN] - scale[MEAN]) * scale[FACTOR]
