"""The time since a stream's last value, and the fraction of recent rows that have a value."""

import math
from typing import TYPE_CHECKING, NamedTuple

from streamts.durations import SECOND, Span
from streamts.kernels.arrays import Bytes, Vector
from streamts.kernels.jit import kernel
from streamts.kernels.record import Saved
from streamts.kernels.status import WARMING, get_result_status
from streamts.operators.base import Operator
from streamts.operators.driver import State
from streamts.operators.fields import Count, Number

if TYPE_CHECKING:
    from streamts.graph.nodes import AgeNode  # noqa: F401


class AgeResult(NamedTuple):
    rows: Count
    seconds: Number
    share: Number


class AgeState(State):
    row_seconds: float
    last_value_row: Saved[int]  # -1 before the first value
    is_present: Saved[Bytes]  # a ring buffer, indexed by row % window
    value_count: Saved[int]  # number of non-missing values in the window

    stored_keys = {"last_value_row": "seen_at", "is_present": "present", "value_count": "count"}


@kernel
def compute_age(state: AgeState, x: Vector, out: AgeResult) -> int:
    is_present, last_value_row, value_count = (
        state.is_present,
        state.last_value_row,
        state.value_count,
    )
    ring_index = state.rows % is_present.size
    for i in range(x.size):
        row, has_value = state.rows + i, not math.isnan(x[i])
        value_count += int(has_value) - int(is_present[ring_index] != 0)
        is_present[ring_index] = has_value
        ring_index = ring_index + 1 if ring_index + 1 < is_present.size else 0
        last_value_row = row if has_value else last_value_row
        out.rows[i] = row - last_value_row if last_value_row >= 0 else math.nan
        out.seconds[i] = out.rows[i] * state.row_seconds
        out.share[i] = value_count / min(row + 1, is_present.size)
    state.last_value_row, state.value_count = last_value_row, value_count
    return get_result_status(out.rows[-1], WARMING)


class Age(Operator["AgeNode", AgeResult]):
    """The staleness and the sparsity of a stream.

    Parameters
    ----------
    window : int or duration, default 100
        The number of rows over which `share` is computed.

    Returns
    -------
    rows : int
        The number of rows since the last non-missing value.
    seconds : float
        The same interval in seconds, or NaN outside a graph with bars.
    share : float
        The fraction of the last `window` rows that have a value, or of all rows if there are fewer.

    Notes
    -----
    `rows` is 0 on a row that has a value, and undefined before the first value.

    Rows follow event time, so the age grows only while some input of the graph ticks. When every
    input is silent, a live run raises a feed alert after `idle_after` instead.

    Examples
    --------
    >>> result = Age(window=4).update_many([7, None, None, 8])
    >>> result.rows.tolist(), result.share[-1].item()
    ([0.0, 1.0, 2.0, 0.0], 0.5)

    Alert when ETH has been silent for 20 seconds while another input ticks:

    >>> import streamts as st
    >>> graph = st.Graph(every="1s")
    >>> btc, eth = graph.input("BTCUSDT"), graph.input("ETHUSDT")
    >>> graph.output(btc=btc, stale=st.Threshold(above=20)(st.Age()(eth).seconds))
    """

    window: Span = 100

    kernel = compute_age
    counts_rows = True
    examples = {"window": 7}, {"window": "30s"}
    level_free = scale_free = AgeResult._fields

    def new_state(self) -> AgeState:
        row_seconds = self.every / SECOND if self.every else math.nan
        return AgeState(row_seconds=row_seconds, last_value_row=-1, is_present=self.memory)

    @property
    def memory(self) -> int:
        return self.rows_in("window", self.window)
