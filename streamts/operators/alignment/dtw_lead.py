"""The mean of j - i over the DTW path between the z-normalized levels of two streams."""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

from streamts.durations import Span
from streamts.kernels.arrays import Bytes, IntMatrix, Matrix, Vector
from streamts.kernels.compiler.simd import (
    LANES,
    Lanes,
    Mask,
    broadcast,
    extract_lane,
    load,
    store,
    where,
)
from streamts.kernels.dtw.antidiagonal import compute_dtw_path, count_groups
from streamts.kernels.dtw.batched import get_center_offset, sweep_batch
from streamts.kernels.dtw.window_pair import WindowPair, advance_windows
from streamts.kernels.jit import inline, kernel
from streamts.kernels.record import Shared
from streamts.operators.alignment.rolling_dtw import MAX_WINDOW
from streamts.operators.base import Operator
from streamts.operators.driver import State
from streamts.operators.fields import Number

if TYPE_CHECKING:
    from streamts.graph.nodes import DTWLeadNode  # noqa: F401

# This exceeds any path length, so one number can pack the length and the count of edge cells.
EDGE_COUNT_UNIT = 2 * MAX_WINDOW


class DTWLeadResult(NamedTuple):
    lead: Number
    edge_share: Number
    cost: Number


class DTWLeadState(State):
    pair: WindowPair
    traceback: Shared[Bytes]
    path: Shared[IntMatrix]
    # Sums over the optimal path to each of `pair.cells`, for a batch of windows:
    lead_sums: Shared[Vector]  # the sum of j - i
    packed_counts: Shared[Vector]  # the length, plus EDGE_COUNT_UNIT per cell on the band's edge


@kernel
def compute_dtw_lead(state: DTWLeadState, x: Vector, y: Vector, out: DTWLeadResult) -> int:
    pair, row = state.pair, 0
    while row < x.size:
        row_count, costs = advance_windows(pair, x[row:], y[row:]), broadcast(math.nan)
        if pair.valid_count:
            costs = (
                _summarize_single_path(state) if row_count == 1 else _summarize_batch_paths(state)
            )
        for i in range(row_count):
            cost, offset = extract_lane(costs, i), get_center_offset(pair.band) + i
            edge_count, cell_count = divmod(int(state.packed_counts[offset]), EDGE_COUNT_UNIT)
            length = math.nan if math.isnan(cost) else cell_count
            out.lead[row], out.edge_share[row] = (
                state.lead_sums[offset] / length,
                edge_count / length,
            )
            out.cost[row] = cost
            row += 1
    return pair.status


@inline
def _summarize_single_path(state: DTWLeadState) -> Lanes:
    pair, path, band = state.pair, state.path, state.pair.band
    cost, length = compute_dtw_path(
        pair.x, pair.y_reversed, band, pair.diagonals, state.traceback, path
    )
    lead_sums = packed_counts = 0
    for step in range(length):
        lead = path[step, 1] - path[step, 0]
        lead_sums, packed_counts = lead_sums + lead, packed_counts + _encode_cell_count(lead, band)
    state.lead_sums[get_center_offset(band)], state.packed_counts[get_center_offset(band)] = (
        lead_sums,
        packed_counts,
    )
    return broadcast(cost)


@inline
def _summarize_batch_paths(state: DTWLeadState) -> Lanes:
    """Return the batch's costs. Path sums are propagated with them, so no traceback is needed."""
    pair, band = state.pair, state.pair.band
    store(state.lead_sums, get_center_offset(band), broadcast(0.0))
    store(state.packed_counts, get_center_offset(band), broadcast(0.0))
    context = state.lead_sums, state.packed_counts, band
    return sweep_batch(pair.batch[0], pair.batch[1], band, pair.cells, _extend_path_sums, context)


@inline
def _extend_path_sums(
    context: Any, lead: int, offset: int, from_corner: Mask, from_up: Mask
) -> None:
    lead_sums, packed_counts, band = context
    for sums, term in (lead_sums, lead), (packed_counts, _encode_cell_count(lead, band)):
        up_or_left = where(from_up, load(sums, offset + LANES), load(sums, offset - LANES))
        store(sums, offset, where(from_corner, load(sums, offset), up_or_left) + term)


@inline
def _encode_cell_count(lead: int, band: int) -> int:
    return 1 + EDGE_COUNT_UNIT * (abs(lead) == band)


class DTWLead(Operator["DTWLeadNode", DTWLeadResult]):
    """The mean offset of the DTW path between the z-normalized windows of two streams.

    A window with a missing row has no result, so `hold` a sparse stream.

    Parameters
    ----------
    window : int or duration
        The window length, from 2 to 100,000 rows.
    band : int or duration
        The Sakoe-Chiba radius.

    Returns
    -------
    lead : float
        The mean of j - i over the path, in rows. It is positive if the first input leads.
    edge_share : float
        The fraction of the path on the band's edge. If it is high, the true lead may be longer.
    cost : float
        The DTW cost.

    Notes
    -----
    The lead describes low-frequency shapes, and has no confidence interval. To test for a lead, use
    `LeadLag`. For example, on the daily BTC and ETH closes of the year to 30 June 2026 (Yahoo
    Finance), a band of 30 gives a lead of 0.63 days, although their same-day returns have a
    correlation of 0.86. The ends of the path are fixed, which biases the lead toward 0.

    A row takes O(`window` * `band`) time, as in `RollingDTW`.

    Examples
    --------
    >>> x = [0, 1, 4, 9, 4, 1, 0, 0, 0, 0]
    >>> result = DTWLead(window=10, band=3).update_many(x, [0, 0, *x[:-2]])
    >>> result.lead[-1].round(2).item(), result.edge_share[-1].item()
    (1.33, 0.0)
    """

    window: Span
    band: Span

    kernel = compute_dtw_lead
    counts_rows = True
    examples = {"window": 30, "band": 4}, {"window": "11s", "band": "20s"}
    level_free = scale_free = DTWLeadResult._fields

    def new_state(self) -> DTWLeadState:
        window, band = self.lookback, self.rows_in("band", self.band)
        pair = WindowPair.create(window, band, normalize=True)
        return DTWLeadState(
            pair=pair,
            traceback=2 * count_groups(window, window, band),
            path=(2 * window - 1, 2),
            lead_sums=pair.cells.size,
            packed_counts=pair.cells.size,
        )

    def recent(self) -> Matrix:
        return self.state.pair.history.recent(2)

    @property
    def lookback(self) -> int:
        return self.rows_in("window", self.window, 2, MAX_WINDOW)

    memory = lookback
