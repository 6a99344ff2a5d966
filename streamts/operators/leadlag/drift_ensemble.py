"""The kernel of `LeadLagDrift` on tick streams.

Three detectors share the false alarm budget. `shift_detector` uses the timing of the ticks, and
resolves milliseconds. The bar detector and `fine_rows` use only the values. While the ticks lie on
the grid of bars, the bar detector runs alone. An alert from one restarts the others.
"""

import enum
import math
from typing import Any, NamedTuple

from streamts.durations import SECOND
from streamts.kernels.arrays import Vector
from streamts.kernels.jit import inline, jit_optsize, kernel
from streamts.kernels.record import Saved
from streamts.kernels.status import WARMING, get_result_status
from streamts.operators.driver import State
from streamts.operators.fields import Count, Flag, Number
from streamts.operators.leadlag.change_classifier import ChangeType, end_regime
from streamts.operators.leadlag.drift import (
    DriftState,
    complete_step,
)
from streamts.operators.leadlag.e_detector import compute_evidence_ratio
from streamts.operators.leadlag.fine_rows import (
    FineRows,
    add_fine_prices,
    get_fine_lag,
)
from streamts.operators.leadlag.scores import consume_prices
from streamts.operators.leadlag.shift_detector import (
    ShiftDetector,
    add_ticks,
    has_complete_event,
    orient_lag,
    process_event,
    reset_shift_detector,
)
from streamts.operators.leadlag.tick_reader import (
    TickReader,
    advance_time,
    convert_times,
    end_bar,
    is_on_grid,
    record_prices,
    take_bar_prices,
)
from streamts.operators.leadlag.tick_result import round_to_bars


class Source(enum.IntEnum):
    """The detector that raised an alert."""

    TIMING, FINE_ROWS, BARS = range(3)


SOURCE_COUNT = len(Source)


class TickDriftResult(NamedTuple):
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
    shift_seconds: Number
    since_seconds: Number
    seconds: Number
    exact: Flag


class BarDetectorState(DriftState):
    bars_per_row: int  # 0 if `max_lag` is under a bar, so that it doesn't run
    row_interval: float  # the whole false alarm budget, in rows


class TickDriftState(State):
    bar_count: Saved[int]  # since the bar detector's latest row
    # The alert that the next bar end reports. Its `old_seconds` is NaN if there is none.
    old_seconds: Saved[float]
    new_seconds: Saved[float]
    start_time: Saved[float]  # in nanoseconds
    reader: TickReader
    shifts: ShiftDetector
    fine_rows: FineRows
    bars: BarDetectorState  # its rows are several bars long if `max_lag` has many
    exact_bars: BarDetectorState  # replaces it in that case, if `reader.has_exact_bars`

    def get_saved_fields(self) -> dict[str, Any]:
        fields = super().get_saved_fields()
        if not (self.bars.bars_per_row > 1 and self.reader.has_exact_bars):
            del fields["exact_bars"]
        return fields

    def load(self, saved: dict[str, Any]) -> None:
        self.reader.load(saved["reader"])  # it determines the other fields
        super().load(saved)


@kernel
def detect_tick_drift(
    state: TickDriftState, time: Vector, bar_end: Vector, x: Vector, y: Vector, out: TickDriftResult
) -> int:
    reader = state.reader
    for column in out:  # the report reads every row
        column[:] = math.nan
    out.fired[:] = out.moved[:] = out.reversed[:] = out.lost[:] = 0.0
    convert_times(reader, time)
    for row in range(time.size):
        if math.isnan(time[row]):
            continue
        tick_time, x_price, y_price = advance_time(reader, row)
        if reader.time > tick_time:
            _add_timestamp(state, tick_time, x_price, y_price)
        record_prices(reader, x[row], y[row])
        if bar_end[row] == 1:
            _process_bars(state, end_bar(reader, time[row]))
            _write_row(state, out, row, time[row])
    return get_result_status(_get_lead_seconds(state), WARMING)


@inline
def _add_timestamp(state: TickDriftState, time: int, x: float, y: float) -> None:
    if not (math.isnan(x) & math.isnan(y)) and not is_on_grid(state.reader):
        add_ticks(state.shifts, time, x, y)
        if add_fine_prices(state.fine_rows, time, x, y):
            _record_fine_alert(state)
    while has_complete_event(state.shifts, state.reader.time):
        _process_tick_event(state)


@inline
def _get_bars(state: TickDriftState) -> BarDetectorState:
    is_replaced = state.bars.bars_per_row > 1 and state.reader.has_exact_bars != 0
    return state.exact_bars if is_replaced else state.bars


@inline
def _process_tick_event(state: TickDriftState) -> None:
    shifts, unit = state.shifts, state.reader.unit
    if process_event(shifts) != ChangeType.UNDECIDED:
        old = orient_lag(shifts, shifts.old_lead) * unit / SECOND
        new = orient_lag(shifts, shifts.lead) * unit / SECOND
        _record_alert(state, Source.TIMING, old, new, shifts.start_time * unit)


@inline
def _record_fine_alert(state: TickDriftState) -> None:
    rows = state.fine_rows
    row_length = rows.row_length * state.reader.unit
    old, new = rows.old_lag * row_length / SECOND, rows.detector.lag * row_length / SECOND
    # A shift that is small for the timing detector is smaller still for this one.
    if abs(new - old) * SECOND >= state.shifts.min_shift * state.reader.unit:
        start_time = (rows.row - rows.detector.change_rows) * row_length
        _record_alert(state, Source.FINE_ROWS, old, new, start_time)


@jit_optsize
def _process_bars(state: TickDriftState, bar_count: int) -> None:
    reader, bars = state.reader, _get_bars(state)
    if is_on_grid(reader) and state.shifts.template.event_count:
        _restart_detectors(state, Source.BARS)
    state.bar_count += bar_count
    if not 0 < bars.bars_per_row <= state.bar_count:
        return
    bars.rows += state.bar_count // bars.bars_per_row
    state.bar_count %= bars.bars_per_row
    detector, old_lag = bars.detector, bars.detector.lag
    detector.false_alarm_interval = bars.row_interval * (1 if is_on_grid(reader) else SOURCE_COUNT)
    x, y = take_bar_prices(reader)
    if not consume_prices(detector.scores, x, y, bars.rows - 1):
        return
    change, new_lag = complete_step(detector, bars.rows - 1)
    if change != ChangeType.UNDECIDED:
        start_time = reader.bar_end_time - detector.change_rows * bars.row_seconds * SECOND
        old, new = old_lag * bars.row_seconds, new_lag * bars.row_seconds
        _record_alert(state, Source.BARS, old, new, start_time)


@jit_optsize
def _record_alert(
    state: TickDriftState, source: Source, old: float, new: float, start_time: float
) -> None:
    """Record an alert, and restart the other detectors. Alerts within one bar merge into one."""
    _restart_detectors(state, source)
    if math.isnan(state.old_seconds):
        state.old_seconds, state.start_time = old, start_time
    state.new_seconds = new


@jit_optsize
def _restart_detectors(state: TickDriftState, excluded: Source) -> None:
    if excluded != Source.TIMING and state.shifts.cells.count:
        reset_shift_detector(state.shifts)
    if excluded != Source.FINE_ROWS:
        end_regime(state.fine_rows.detector, ChangeType.UNDECIDED, math.nan)
    if excluded != Source.BARS:
        end_regime(_get_bars(state).detector, ChangeType.UNDECIDED, math.nan)


@inline
def _get_lead_seconds(state: TickDriftState) -> float:
    """Return the lead of the most precise detector that has one."""
    lead = orient_lag(state.shifts, state.shifts.lead)
    if math.isnan(lead):
        lead = get_fine_lag(state.fine_rows) * state.fine_rows.row_length
    if math.isnan(lead):
        return _get_bars(state).detector.lag * _get_bars(state).row_seconds
    return lead * state.reader.unit / SECOND


@jit_optsize
def _write_row(state: TickDriftState, out: TickDriftResult, row: int, time: float) -> None:
    bar_seconds = state.reader.every / SECOND
    out.seconds[row], out.exact[row] = _get_lead_seconds(state), not math.isnan(state.shifts.lead)
    out.lag[row] = round_to_bars(out.seconds[row], bar_seconds)
    evidence = state.shifts.evidence if state.shifts.is_related else -1.0
    for detector in _get_bars(state).detector, state.fine_rows.detector:
        if detector.sign:
            evidence = max(evidence, compute_evidence_ratio(detector))
    out.evidence[row] = min(evidence, 1.0) if evidence >= 0 else math.nan
    old, new = state.old_seconds, state.new_seconds
    if math.isnan(old):
        return
    out.fired[row], out.lost[row], out.reversed[row] = 1.0, math.isnan(new), old * new < 0
    out.moved[row] = old * new >= 0
    out.old_seconds[row], out.new_seconds[row], out.shift_seconds[row] = old, new, new - old
    out.old_lag[row] = round_to_bars(old, bar_seconds)
    out.new_lag[row] = round_to_bars(new, bar_seconds)
    out.since_seconds[row] = (time - state.start_time) / SECOND
    state.old_seconds = math.nan
