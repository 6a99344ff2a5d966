"""`LeadLagDrift` on tick streams: the settings of the detectors in `drift_ensemble`."""

from typing import TYPE_CHECKING, Any

import numpy as np

from streamts.durations import SECOND, Span, is_duration
from streamts.operators.leadlag.drift import (
    MIN_FALSE_ALARM_INTERVAL,
    LeadLagDrift,
    convert_false_alarm_interval,
)
from streamts.operators.leadlag.drift_ensemble import (
    SOURCE_COUNT,
    BarDetectorState,
    TickDriftResult,
    TickDriftState,
    detect_tick_drift,
)
from streamts.operators.leadlag.fine_rows import (
    MAX_FINE_LAG,
    FineRows,
)
from streamts.operators.leadlag.shift_detector import (
    ShiftDetector,
)
from streamts.operators.leadlag.tick_reader import (
    TickPairReducer,
    TickReader,
    convert_max_gap_to_rows,
    convert_to_nanoseconds,
)

if TYPE_CHECKING:
    from streamts.graph.nodes import TickDriftNode  # noqa: F401

# The timestamps of real feeds wander by 10 to 20 ms, so a smaller shift than this raises no alert.
MIN_SHIFT = 30 * 10**6  # in nanoseconds
MIN_SHIFT_SHARE = 0.02  # of `max_lag`, if that is less


class TickLeadLagDrift(TickPairReducer["TickDriftNode", TickDriftResult]):
    """`LeadLagDrift` on exact timestamps. An integer span is a number of bars."""

    max_lag: Span
    false_alarm_every: Span | None = None
    max_gap: Span | float | None = None
    log: bool = True

    kernel = detect_tick_drift
    examples = {"max_lag": 5}, {"max_lag": "500ms", "false_alarm_every": "1d", "log": False}

    def new_state(self) -> TickDriftState:
        every = self.get_bar_length()
        max_lag = convert_to_nanoseconds("max_lag", self.max_lag, every)
        bars_per_row = -(-(max_lag // every) // TickPairReducer.max_bar_lags)
        if bars_per_row or not is_duration(self.false_alarm_every):
            bar_interval: float = convert_false_alarm_interval(self.false_alarm_every, every)
        else:
            name = "false_alarm_every"
            bar_interval = convert_to_nanoseconds(name, self.false_alarm_every, every) / every
        has_exact_bars = bars_per_row > 0 and max_lag // every <= self.max_bar_lags
        exact_lag = max_lag if has_exact_bars and bars_per_row > 1 else 0
        reader = TickReader.create(max_lag, every, self.log, has_exact_bars)
        row_length = every * max(bars_per_row, 1)
        unit, min_shift = reader.unit, min(MIN_SHIFT, MIN_SHIFT_SHARE * max_lag)
        interval = SOURCE_COUNT * bar_interval * every / unit
        fine_detector = LeadLagDrift(MAX_FINE_LAG, log=self.log).state.detector
        return TickDriftState(
            old_seconds=np.nan,
            reader=reader,
            shifts=ShiftDetector.create(max_lag // unit, interval, min_shift / unit),
            fine_rows=FineRows.create(fine_detector, max_lag // unit, row_length / unit, interval),
            bars=self._create_bar_detector(max_lag, bars_per_row, bar_interval),
            exact_bars=self._create_bar_detector(exact_lag, 1, bar_interval),
        )

    def load_bar_state(self, saved: dict[str, Any]) -> None:
        state = self.state
        (state.exact_bars if state.bars.bars_per_row > 1 else state.bars).load(saved["state"])

    def _create_bar_detector(
        self, max_lag: int, bars_per_row: int, bar_interval: float
    ) -> BarDetectorState:
        every = self.get_bar_length()
        row_length = every * max(bars_per_row, 1)
        row_interval = max(int(bar_interval) * every // row_length, MIN_FALSE_ALARM_INTERVAL)
        max_gap = convert_max_gap_to_rows(self.max_gap, every, row_length)
        operator = LeadLagDrift(max(max_lag // row_length, 1), row_interval, max_gap, self.log)
        return BarDetectorState(
            row_seconds=row_length / SECOND,
            detector=operator.state.detector,
            bars_per_row=bars_per_row,
            row_interval=row_interval,
        )
