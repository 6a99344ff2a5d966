"""The bar detector on rows that are a fraction of a bar, for series that tick many times in one.

It finds shifts of less than a bar where the ticks' timing says nothing, as with sensors or prices
that are sampled independently. Its row length is chosen once, from the first changes.
"""

import math
from typing import Self

import numpy as np

from streamts.kernels.arrays import Ints, Vector
from streamts.kernels.jit import inline
from streamts.kernels.record import Record, Saved
from streamts.operators.leadlag.change_classifier import ChangeType
from streamts.operators.leadlag.drift import complete_step
from streamts.operators.leadlag.e_detector import EDetector
from streamts.operators.leadlag.scores import consume_prices

MAX_FINE_LAG = 40  # in rows
ROWS_PER_RANGE = 800, 400, 200, 100, 50  # the choices: 25 to 400 ms for a `max_lag` of 20 s
ROWS_PER_SPACING = 3.0  # of the sparser series, at most
SAMPLE_CHANGES = 64  # of each series, from which their spacing is measured


class FineRows(Record):
    """Times are in units of `TickReader.unit`."""

    max_lag: int
    max_row_length: float  # longer rows would add nothing to the bar detector
    false_alarm_interval: float
    row_length: Saved[int]  # 0 until it is chosen
    row: Saved[int]  # the time over `row_length`, or the start of the sample while that is 0
    change_counts: Saved[Ints]  # [series]
    prices: Saved[Vector]  # [series]: the latest
    old_lag: float  # in rows, before the latest alert
    detector: EDetector

    @classmethod
    def create(cls, detector: EDetector, max_lag: int, bar_length: float, interval: float) -> Self:
        return cls(
            max_lag=max_lag,
            max_row_length=min(bar_length / 2, max_lag / ROWS_PER_RANGE[-1]),
            false_alarm_interval=interval,
            change_counts=2,
            prices=np.full(2, math.nan),
            detector=detector,
        )


@inline
def add_fine_prices(rows: FineRows, time: int, x: float, y: float) -> bool:
    """Add the prices of a new timestamp. Return whether the lead moved within the range."""
    has_moved, detector, prices = False, rows.detector, rows.prices
    if rows.row_length <= 0:
        _select_row_length(rows, time, x, y)
    elif time >= (rows.row + 1) * rows.row_length:
        if consume_prices(detector.scores, prices[0], prices[1], rows.row):
            detector.false_alarm_interval = max(rows.false_alarm_interval / rows.row_length, 10.0)
            rows.old_lag = get_fine_lag(rows)
            change, _ = complete_step(detector, rows.row)
            # The bar detector tells a lead that has left the range from one that is lost.
            is_in_range = not math.isnan(get_fine_lag(rows) - rows.old_lag)
            has_moved = change == ChangeType.MOVED and is_in_range
        rows.row = time // rows.row_length
    for series, price in enumerate((x, y)):
        if not math.isnan(price):
            prices[series] = price
    return has_moved


@inline
def get_fine_lag(rows: FineRows) -> float:
    """Return the lead in rows, or NaN if it is unknown or may be out of range."""
    return rows.detector.lag if abs(rows.detector.lag) < MAX_FINE_LAG else math.nan


@inline
def _select_row_length(rows: FineRows, time: int, x: float, y: float) -> None:
    counts = rows.change_counts
    if not counts[0] + counts[1]:
        rows.row = time
    for series, price in enumerate((x, y)):
        counts[series] += not math.isnan(price) and price != rows.prices[series]
    if min(counts[0], counts[1]) < SAMPLE_CHANGES:
        return
    spacing = (time - rows.row) / SAMPLE_CHANGES
    counts[0] = counts[1] = 0
    for row_count in ROWS_PER_RANGE:
        length = max(rows.max_lag // row_count, 1)
        if spacing / ROWS_PER_SPACING <= length <= rows.max_row_length:
            rows.row_length, rows.row = length, time // length
            return
