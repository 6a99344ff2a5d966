"""The lead on the receipt clock: `LeadLag` on ticks that are reordered by their time of receipt."""

import math
from typing import Any, NamedTuple

import numpy as np

from streamts.durations import SECOND
from streamts.graph.streams import Stream
from streamts.kernels.arrays import Cube, Ints, Vector
from streamts.kernels.jit import inline, kernel
from streamts.kernels.record import Saved
from streamts.kernels.status import OK
from streamts.operators.definition import TickRows
from streamts.operators.driver import State
from streamts.operators.fields import Number
from streamts.operators.leadlag.tick_lead_lag import TickLeadLag
from streamts.operators.ticks import TickOperator

CAPACITY = 256  # the price changes of each series that can wait
MAX_DELAY_DROP = 1.0  # in seconds, from one tick of a series to its next
TIME, PRICE = range(2)


class ReceiptRows(NamedTuple):
    time: Number
    bar_end: Number
    x: Number
    y: Number


class ReceiptOrderState(State):
    clock: Saved[float]  # the time of receipt of the last tick that left, or NaN
    delays: Saved[Vector]  # [series]: that of its last tick
    prices: Saved[Vector]  # [series]: likewise
    heads: Saved[Ints]  # [series]: the sequence number of its oldest tick
    tails: Saved[Ints]
    ticks: Saved[Cube]  # [series, ring buffer index, TIME or PRICE]

    def load(self, saved: dict[str, Any]) -> None:
        """The first snapshots of version 3 have no `prices`."""
        super().load({"prices": self.prices} | saved)


@kernel
def order_by_receipt(
    state: ReceiptOrderState,
    time: Vector,
    bar_end: Vector,
    x: Vector,
    y: Vector,
    x_delay: Vector,
    y_delay: Vector,
    out: ReceiptRows,
) -> int:
    """Each series is in order of receipt already, so merge the two. A row releases one change."""
    ticks, heads, tails, delays = state.ticks, state.heads, state.tails, state.delays
    clock, prices = state.clock, state.prices
    for row in range(time.size):
        series = np.uint64(math.isnan(x[row]))
        price, delay = (y[row], y_delay[row]) if series else (x[row], x_delay[row])
        if not math.isnan(price + delay):  # a repeated price is written, and then overwritten
            tick = ticks[series, tails[series] % CAPACITY]
            tick[TIME], tick[PRICE] = time[row] + delay * SECOND, price
            tails[series] += price != prices[series]
            prices[series], delays[series] = price, delay
        out.x[row] = out.y[row] = math.nan
        if heads[0] < tails[0] or heads[1] < tails[1]:
            index = _select_series(state, time[row])
            if heads[index] < tails[index]:
                tick = ticks[index, heads[index] % CAPACITY]
                heads[index] += 1
                clock = clock if clock > tick[TIME] else tick[TIME]
                (out.y if index else out.x)[row] = tick[PRICE]
        out.time[row], out.bar_end[row] = clock, bar_end[row]
    state.clock = clock
    return OK


@inline
def _select_series(state: ReceiptOrderState, time: float) -> int:
    """Return the series whose next tick, which may be still to come, is received first."""
    for series in range(2):
        if state.tails[series] - state.heads[series] >= CAPACITY:
            return series
    return int(_get_next_receipt(state, 1, time) < _get_next_receipt(state, 0, time))


@inline
def _get_next_receipt(state: ReceiptOrderState, series: int, time: float) -> float:
    if state.heads[series] < state.tails[series]:
        return state.ticks[series, state.heads[series] % CAPACITY, TIME]
    return time + (state.delays[series] - MAX_DELAY_DROP) * SECOND


class ReceiptOrder(TickOperator[Any, ReceiptRows]):
    """Its inputs are two prices and their delays. Its result is the input of a `BarReducer`."""

    kernel = order_by_receipt
    clock_inputs = 2
    merges_keys = True
    counts_rows = True
    tick_rows = TickRows.WITH_BAR_ENDS

    def new_state(self) -> ReceiptOrderState:
        return ReceiptOrderState(
            clock=math.nan,
            delays=2,
            prices=np.full(2, math.nan),
            heads=2,
            tails=2,
            ticks=(2, CAPACITY, 2),
        )


class ReceiptLeadLag(TickLeadLag):
    """It takes its clock from `ReceiptOrder`, whose times are on no grid of bars."""

    clock_inputs = 0

    def _create_bar_operator(self, *_: int) -> None:
        return None


def build_receipt_lead(lead: Any, delays: list[Stream]) -> Any:
    """Return a node like `lead`, with its settings and inputs, on the receipt clock."""
    rows = ReceiptOrder()(*lead.inputs[-2:], *delays)
    return ReceiptLeadLag(**lead.operator.get_arguments())(*rows.streams.values())
