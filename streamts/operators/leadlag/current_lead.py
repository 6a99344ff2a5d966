"""The lead of a sliding window, corrected by what the drift detector knows.

After an alert, the window still holds the old lead, so the detector's new one is reported until
the window agrees. And where the window names no leader, or nearly agrees, the detector's estimate
from exact timestamps, which has a longer memory, is more precise.
"""

import math
from typing import TYPE_CHECKING, Any

from streamts.durations import SECOND, Span
from streamts.errors import ClockRequiredError
from streamts.kernels.arrays import Matrix, Vector
from streamts.kernels.correlation.vector_scans import store_row
from streamts.kernels.jit import inline, kernel
from streamts.kernels.record import Saved, Shared
from streamts.kernels.status import WARMING, get_result_status
from streamts.operators.driver import State
from streamts.operators.leadlag.peak import SIGNIFICANCE_LEVEL
from streamts.operators.leadlag.prices import PricePairOperator
from streamts.operators.leadlag.tick_reader import convert_to_nanoseconds
from streamts.operators.leadlag.tick_result import (
    AT_EDGE,
    BEYOND_RANGE,
    CORR,
    FIELD_COUNT,
    HIGH_SECONDS,
    INSTANT_CORR,
    LEADER,
    LOW_SECONDS,
    PVALUE,
    SECONDS,
    SIGNIFICANT,
    TickLeadLagResult,
    set_interval,
    set_lead,
)

if TYPE_CHECKING:
    from streamts.graph.nodes import TickLeadLagNode  # noqa: F401

DRIFT_FIELDS = "old_seconds", "new_seconds", "since_seconds", "seconds", "exact", "evidence"
OLD, NEW, SINCE, DRIFT_SECONDS, EXACT, EVIDENCE = range(FIELD_COUNT, FIELD_COUNT + 6)
SHIFT_ERROR = 0.25  # the half-width of the new lead's interval, as a fraction of the shift
MAX_STABLE_EVIDENCE = 0.7
OFFSET_MEMORY_WINDOWS = 3


class CurrentLeadState(State):
    bar_seconds: float
    max_lag_seconds: float
    window_bars: float
    stale_until: Saved[float]  # the row until which the window has changes from before an alert
    old_seconds: Saved[float]
    shift_seconds: Saved[float]  # NaN if the relationship was lost
    offset: Saved[float]  # the mean of the typical lead less the detector's, which is the fastest
    offset_count: Saved[int]
    result: Shared[Vector]


@kernel
def compute_current_lead(state: CurrentLeadState, inputs: Matrix, out: TickLeadLagResult) -> int:
    result = state.result
    for row in range(len(inputs)):
        values = inputs[row]
        for field in range(FIELD_COUNT):
            result[field] = values[field]
        if not math.isnan(values[OLD]):
            age = values[SINCE] / state.bar_seconds
            state.stale_until = state.rows + row + max(state.window_bars - age, 1.0)
            state.old_seconds = values[OLD] + state.offset
            state.shift_seconds = values[NEW] - values[OLD]
        if not math.isnan(result[SECONDS]):
            if state.rows + row < state.stale_until:
                _replace_stale_lead(state, values[DRIFT_SECONDS])
            elif values[EXACT] == 1:
                _refine_lead(state, values[DRIFT_SECONDS], values[EVIDENCE])
        store_row(out, row, result)
    return get_result_status(result[SECONDS], WARMING)


@inline
def _replace_stale_lead(state: CurrentLeadState, drift_seconds: float) -> None:
    result, old, limit = state.result, state.old_seconds, state.max_lag_seconds
    new = old + state.shift_seconds if math.isnan(drift_seconds) else drift_seconds + state.offset
    excludes_old = not result[LOW_SECONDS] <= old <= result[HIGH_SECONDS]
    is_nearer_old = abs(result[SECONDS] - old) <= abs(result[SECONDS] - new)
    if result[SIGNIFICANT] == 1 and excludes_old and not is_nearer_old:
        return
    if math.isnan(new):
        set_interval(result, -limit, limit, state.bar_seconds)
        result[SIGNIFICANT], result[PVALUE], result[BEYOND_RANGE] = 0.0, 1.0, 0.0
        return
    error = SHIFT_ERROR * abs(new - old)
    set_lead(result, new, state.bar_seconds)
    set_interval(result, new - error, new + error, state.bar_seconds)
    result[SIGNIFICANT], result[PVALUE] = 1.0, min(result[PVALUE], SIGNIFICANCE_LEVEL)
    result[AT_EDGE] = result[BEYOND_RANGE] = abs(new) >= limit


@inline
def _refine_lead(state: CurrentLeadState, drift_seconds: float, evidence: float) -> None:
    result = state.result
    is_near = abs(drift_seconds - result[SECONDS]) < abs(drift_seconds) / 2
    is_in_interval = result[LOW_SECONDS] <= drift_seconds <= result[HIGH_SECONDS]
    if is_in_interval and (is_near or not result[LEADER]):
        if result[SIGNIFICANT] != 1:  # the window's peak is the maximum of noise
            result[SIGNIFICANT], result[PVALUE] = 1.0, SIGNIFICANCE_LEVEL
            result[CORR] = result[INSTANT_CORR]
        set_lead(result, drift_seconds, state.bar_seconds)
        result[AT_EDGE] = result[BEYOND_RANGE] = abs(drift_seconds) >= state.max_lag_seconds
    if evidence < MAX_STABLE_EVIDENCE:
        state.offset_count += 1
        memory = min(state.offset_count, OFFSET_MEMORY_WINDOWS * state.window_bars)
        state.offset += (result[SECONDS] - drift_seconds - state.offset) / memory


class CurrentLead(PricePairOperator["TickLeadLagNode", TickLeadLagResult]):
    """The operator of `apply_drift`, whose inputs are the lead's fields and `DRIFT_FIELDS`."""

    max_lag: Span
    window: Span

    kernel = compute_current_lead
    extra_inputs = FIELD_COUNT + len(DRIFT_FIELDS)

    def new_state(self) -> CurrentLeadState:
        every = self.every
        if every is None:
            raise ClockRequiredError("every", "the bar length of a Graph", None)
        return CurrentLeadState(
            bar_seconds=every / SECOND,
            max_lag_seconds=convert_to_nanoseconds("max_lag", self.max_lag, every) / SECOND,
            window_bars=convert_to_nanoseconds("window", self.window, every) / every,
            result=FIELD_COUNT,
        )


def apply_drift(lead: Any, drift: Any, window: Span) -> Any:
    """Return a node like `lead`, corrected by `drift`. Both are nodes on the same tick streams."""
    inputs = [getattr(lead, field) for field in TickLeadLagResult._fields]
    inputs += [getattr(drift, field) for field in DRIFT_FIELDS]
    return CurrentLead(lead.operator.max_lag, window)(*inputs)
