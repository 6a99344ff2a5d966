"""An alert when the lead between two prices changes, with a bounded false alarm rate.

`scores` converts the prices to a bounded score for each lag, `e_detector` tests the scores for a
change, and `change_classifier` determines its type.
"""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from streamts.durations import DAY, SECOND, Span, format_duration, is_duration, parse_duration
from streamts.errors import ArgumentError
from streamts.kernels.arrays import Matrix, Vector
from streamts.kernels.correlation.price_increments import find_next_tick
from streamts.kernels.jit import inline, kernel
from streamts.kernels.status import WARMING, get_result_status
from streamts.operators.arguments import validate_integer
from streamts.operators.driver import State
from streamts.operators.fields import Count, Flag, Number
from streamts.operators.leadlag.change_classifier import ChangeType, classify_change
from streamts.operators.leadlag.e_detector import (
    EDetector,
    compute_evidence_ratio,
    detect_relationship,
    update_e_values,
    update_reference,
)
from streamts.operators.leadlag.multiscale_sums import accumulate_scores, commit_batch
from streamts.operators.leadlag.prices import PricePairOperator, convert_max_lag, create_increments
from streamts.operators.leadlag.scores import LagScores, compute_step_scores, consume_prices
lazy from streamts.operators.leadlag.tick_drift import TickLeadLagDrift

if TYPE_CHECKING:
    from streamts.graph.nodes import DriftNode  # noqa: F401

DEFAULT_INTERVAL_ROWS = 1_000_000
DEFAULT_INTERVAL_DURATION = 30 * DAY
MIN_DEFAULT_INTERVAL_ROWS = 10_000  # otherwise daily bars would allow a false alarm every 30 rows
MIN_FALSE_ALARM_INTERVAL, MAX_FALSE_ALARM_INTERVAL = 10, 2**62


class DriftResult(NamedTuple):
    fired: Flag
    old_lag: Count
    new_lag: Count
    moved: Flag
    reversed: Flag
    lost: Flag
    lag: Count
    evidence: Number
    old_seconds: Number
    new_seconds: Number


class DriftState(State):
    row_seconds: float
    detector: EDetector

    stored_keys = {"detector": "watch"}


@kernel
def detect_drift(state: DriftState, x: Vector, y: Vector, out: DriftResult) -> int:
    detector, scores = state.detector, state.detector.scores
    out.fired[:] = out.moved[:] = out.reversed[:] = out.lost[:] = 0.0
    out.old_lag[:] = out.new_lag[:] = out.old_seconds[:] = out.new_seconds[:] = math.nan
    row = 0
    while row < x.size:
        if consume_prices(scores, x[row], y[row], state.rows + row):
            _process_step(state, out, row)
        stop = find_next_tick(scores.increments, x, y, row + 1, x.size)
        out.lag[row:stop] = detector.lag
        out.evidence[row:stop] = (
            min(compute_evidence_ratio(detector), 1.0) if detector.sign else math.nan
        )
        row = stop
    return get_result_status(detector.lag, WARMING)


@inline
def _process_step(state: DriftState, out: DriftResult, row: int) -> None:
    old_lag = state.detector.lag
    change, new_lag = complete_step(state.detector, state.rows + row)
    if change != ChangeType.UNDECIDED:
        is_reversed = old_lag * new_lag < 0
        out.fired[row], out.old_lag[row], out.new_lag[row] = 1.0, old_lag, new_lag
        out.moved[row] = change == ChangeType.MOVED and not is_reversed
        out.reversed[row], out.lost[row] = is_reversed, change == ChangeType.LOST
        out.old_seconds[row] = old_lag * state.row_seconds
        out.new_seconds[row] = new_lag * state.row_seconds


@kernel
def complete_step(detector: EDetector, row: int) -> tuple[ChangeType, float]:
    """Update `detector` with the step that ends on `row`. Return the change type and new lag."""
    scores, windows = detector.scores, detector.windows
    # The weight depends only on earlier steps, and the weights sum to at most the elapsed rows.
    row_weight = min(scores.step_duration, 2 * scores.mean_step_duration)
    compute_step_scores(scores, row, not detector.sign)
    if detector.sign:
        update_e_values(detector, row_weight)
    if not accumulate_scores(windows, scores.latest):
        return ChangeType.UNDECIDED, math.nan
    commit_batch(windows)
    if not detector.sign:
        detect_relationship(detector)
    elif compute_evidence_ratio(detector) >= 1:
        return classify_change(detector)
    if detector.sign:
        update_reference(detector)
    return ChangeType.UNDECIDED, math.nan


class LeadLagDrift(PricePairOperator["DriftNode", DriftResult]):
    """Estimate the lead of the first price over the second, and fire when it changes.

    After an alert, the lead is estimated again. Prices are interpreted as in `LeadLag`. On tick
    streams it uses exact timestamps, and adds the fields `shift_seconds`, `since_seconds`,
    `seconds` and `exact`.

    Parameters
    ----------
    max_lag : int or duration
        The longest lead to consider, in either direction. Set it well above any expected lead.
    false_alarm_every : int, duration or None, default None
        The minimum mean interval between false alarms while nothing changes. The default is 30
        days (and at least 10,000 rows) in a graph with bars, and otherwise 1,000,000 rows. To
        share one budget among n pairs, multiply it by n.
    max_gap : int, duration, math.inf or None, default None
        The longest span of an increment. The default is about 50 mean tick spacings of that price.
    log : bool, default True
        Whether increments are log returns, which need positive prices, or else differences.

    Returns
    -------
    fired : bool
        Whether this row has an alert.
    old_lag, new_lag : int
        The lead before and after the change. `new_lag` is undefined if the relationship was lost.
    moved : bool
        Whether the alert is for a new lead that is not a reversal.
    reversed : bool
        Whether the alert is for a lead of the opposite sign.
    lost : bool
        Whether the alert is for a lost relationship, or a correlation of the other sign.
    lag : int
        The current lead, undefined while no relationship is known.
    evidence : float
        The log of the evidence for a change over the log of its threshold, from 0 to 1. It
        stays well above 0 while nothing changes.
    old_seconds, new_seconds : float
        `old_lag` and `new_lag` in seconds, in a graph with bars.
    shift_seconds, since_seconds : float
        On tick streams, an alert's new lead less the old one, and the estimated age of the change.
    seconds : float
        On tick streams, the current lead.
    exact : bool
        On tick streams, whether `seconds` comes from the timing of the ticks.

    Examples
    --------
    >>> from streamts import simulate
    >>> x, y = simulate.market(4000, lag={0: 3, 3000: 7}, corr=0.6, seed=1)
    >>> drift = LeadLagDrift(max_lag=20).update_many(x, y)
    >>> drift.old_lag[drift.fired].tolist(), drift.new_lag[drift.fired].tolist()
    ([3.0], [7.0])
    """

    max_lag: Span
    false_alarm_every: Span | None = None
    max_gap: Span | float | None = None
    log: bool = True

    kernel = detect_drift
    examples = {"max_lag": 5}, {"max_lag": "12s", "false_alarm_every": "1d", "log": False}
    example_rows = 1000
    scale_free = DriftResult._fields

    def new_state(self) -> DriftState:
        scores = LagScores.create(
            convert_max_lag(self, self.max_lag), create_increments(self, self.log, self.max_gap)
        )
        row_seconds = self.every / SECOND if self.every else math.nan
        return DriftState(
            row_seconds=row_seconds,
            detector=EDetector.create(scores, self._get_false_alarm_interval()),
        )

    def for_ticks(self, every: int | None) -> Any:
        return TickLeadLagDrift(**self.get_arguments()).copy_for_graph(every)

    def example_inputs(self, prices: Matrix) -> Matrix:
        """Return `prices` with the second delayed by 2 more rows from the midpoint, to fire."""
        leader, follower = prices
        is_delayed = np.arange(follower.size) >= follower.size // 2
        return np.array([leader, np.where(is_delayed, np.roll(follower, 2), follower)])

    def _get_false_alarm_interval(self) -> int:
        if is_duration(self.false_alarm_every) and self.every is None:
            self.rows_in("false_alarm_every", self.false_alarm_every)  # raises ClockRequiredError
        return convert_false_alarm_interval(self.false_alarm_every, self.every)


def convert_false_alarm_interval(false_alarm_every: Span | None, every: int | None) -> int:
    """Convert `false_alarm_every`, or its default, to a count of rows of `every` nanoseconds."""
    name = "false_alarm_every"
    if false_alarm_every is None:
        return (
            max(DEFAULT_INTERVAL_DURATION // every, MIN_DEFAULT_INTERVAL_ROWS)
            if every
            else DEFAULT_INTERVAL_ROWS
        )
    if every and is_duration(false_alarm_every):
        # `parse_duration` accepts at most 100 years, which is below MAX_FALSE_ALARM_INTERVAL.
        row_count = -(-parse_duration(name, false_alarm_every) // every)
        if row_count < MIN_FALSE_ALARM_INTERVAL:
            expected = f"at least {MIN_FALSE_ALARM_INTERVAL} bars of {format_duration(every)}"
            raise ArgumentError(name, expected, false_alarm_every)
        return row_count
    return validate_integer(
        name, false_alarm_every, MIN_FALSE_ALARM_INTERVAL, MAX_FALSE_ALARM_INTERVAL
    )
