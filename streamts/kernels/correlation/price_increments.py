"""The increments of two asynchronous prices. A repeated price does not count as a tick."""

import math
from typing import Self

import numpy as np

from streamts.kernels.arrays import MAX_MAGNITUDE, Ints, Vector
from streamts.kernels.correlation.log_returns import GapDetector, compute_log_return, detect_gap
from streamts.kernels.jit import inline, jit_optsize
from streamts.kernels.record import Record, Saved


class PriceIncrements(Record):
    price_floor: float  # the exclusive lower bound of a valid price; 0 selects log returns
    price: Saved[Vector]
    changed_at: Saved[Ints]  # the row on which each price last changed
    gap_detector: GapDetector

    stored_keys = {"changed_at": "since", "gap_detector": "spacings"}

    @classmethod
    def create(cls, log: bool, max_gap: float) -> Self:
        gap_detector = GapDetector(max_gap=max_gap, mean_spacing=2, spacing_count=2)
        price_floor = 0.0 if log else -MAX_MAGNITUDE
        return cls(
            price_floor=price_floor,
            price=np.full(2, math.nan),
            changed_at=2,
            gap_detector=gap_detector,
        )


@inline
def find_next_tick(increments: PriceIncrements, x: Vector, y: Vector, start: int, stop: int) -> int:
    """Return the first row from `start` on which `x` or `y` has a new price, or else `stop`."""
    old_x, old_y, price_floor = increments.price[0], increments.price[1], increments.price_floor
    for row in range(start, stop):
        i = np.uint64(row)
        if _is_new_price(x[i], old_x, price_floor) | _is_new_price(y[i], old_y, price_floor):
            return row
    return stop


@jit_optsize
def update_price(
    increments: PriceIncrements, series: int, price: float, row: int
) -> tuple[int, float]:
    """Record `price` on `row` of `series`, and return the increment's start row and value.

    The value is NaN if `price` is invalid, repeated or the first, or if it follows a gap.
    """
    old, start = increments.price[series], increments.changed_at[series]
    if not _is_new_price(price, old, increments.price_floor):
        return start, math.nan
    increments.price[series], increments.changed_at[series] = price, row
    if math.isnan(old) or detect_gap(increments.gap_detector, series, float(row - start)):
        return start, math.nan
    return start, price - old if increments.price_floor else compute_log_return(old, price)


@inline
def _is_new_price(price: float, old: float, price_floor: float) -> bool:
    return (price > price_floor) & (price <= MAX_MAGNITUDE) & (price != old)
