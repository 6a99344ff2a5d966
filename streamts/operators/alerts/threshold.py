"""A threshold alert with hysteresis. After firing, it must clear before it can fire again."""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

from streamts.durations import Span, is_duration, parse_duration
from streamts.kernels.arrays import MAX_MAGNITUDE, Vector
from streamts.kernels.compiler.pointers import prefetch
from streamts.kernels.compiler.simd import LANES, broadcast, load, store, to_bitmask
from streamts.kernels.history import copy_values
from streamts.kernels.jit import inline, kernel
from streamts.kernels.record import Saved
from streamts.kernels.status import MISSING, get_result_status
from streamts.operators.arguments import real
from streamts.operators.base import Operator
from streamts.operators.driver import State
from streamts.operators.fields import Flag, Number
from streamts.operators.ticks import TickOperator

if TYPE_CHECKING:
    from streamts.graph.nodes import ThresholdNode  # noqa: F401

MAX_DELAY_ROWS = 2**53
DELAYS = "min_duration", "cooldown"


class ThresholdResult(NamedTuple):
    fired: Flag
    cleared: Flag
    active: Flag
    value: Number


class ThresholdState(State):
    """On ticks, a delay that is a duration is in nanoseconds, as is the row from which it runs."""

    sign: float  # -1 for `below`: negating the input reduces it to the `above` case
    fire_above: float
    clear_below: float
    min_duration: int
    cooldown: int
    is_min_duration_timed: int
    is_cooldown_timed: int
    active: Saved[int]
    breach_start_row: Saved[int]  # -1 unless the latest value breached the threshold
    cooldown_end_row: Saved[int]

    stored_keys = {"breach_start_row": "breached_at", "cooldown_end_row": "quiet_until"}


@kernel
def apply_threshold(state: ThresholdState, x: Vector, out: ThresholdResult) -> int:
    copy_values(x, out.value)
    return update_alert(state, state.rows, x[:0], x, out, False)


@kernel
def apply_tick_threshold(
    state: ThresholdState, time: Vector, x: Vector, out: ThresholdResult
) -> int:
    copy_values(x, out.value)
    return update_alert(state, state.rows - state.missing, time, x, out, False)


@inline
def update_alert(
    state: ThresholdState, first_row: int, time: Vector, x: Vector, out: Any, is_absolute: bool
) -> int:
    """Write the fields `fired`, `cleared` and `active` of `out`."""
    end = 0
    while end < x.size:
        start = _fill_steady_groups(state, x, end, out, is_absolute)
        end = min(start + LANES, x.size)
        _update_rows(state, first_row, time, x, (start, end), out, is_absolute)
    return get_result_status(x[-1], MISSING)


@inline
def _fill_steady_groups(
    state: ThresholdState, x: Vector, start: int, out: Any, is_absolute: bool
) -> int:
    """Write the SIMD groups from `start` on that can't change `state`. Return the next index."""
    is_in_breach = state.breach_start_row >= 0
    max_value = math.inf if is_in_breach and state.active else state.fire_above
    max_normal = state.fire_above if is_in_breach else -math.inf
    min_value = state.clear_below if state.active else -math.inf
    sign, active = state.sign, broadcast(1.0 if state.active else 0.0)
    while start + LANES <= x.size:
        prefetch(x, start + x.size)  # for the next call
        values = abs(load(x, start)) if is_absolute else load(x, start) * sign
        if to_bitmask((values > max_value) | (values <= max_normal) | (values < min_value)):
            break
        store(out.fired, start, broadcast(0.0))
        store(out.cleared, start, broadcast(0.0))
        store(out.active, start, active)
        start += LANES
    return start


@inline
def _update_rows(
    state: ThresholdState,
    first_row: int,
    time: Vector,
    x: Vector,
    bounds: tuple[int, int],
    out: Any,
    is_absolute: bool,
) -> None:
    active = state.active != 0
    breach_start_row, cooldown_end_row = state.breach_start_row, state.cooldown_end_row
    for i in range(bounds[0], bounds[1]):
        row, value = first_row + i, abs(x[i]) if is_absolute else state.sign * x[i]
        is_breach, is_normal = value > state.fire_above, value <= state.fire_above
        fired, cleared = False, active & (value < state.clear_below)
        # Bitwise operators leave a single, rarely taken branch. A branch that depends on whether
        # the row is missing would often be mispredicted.
        if (
            cleared
            | (is_normal & (breach_start_row >= 0))
            | (is_breach & ((breach_start_row < 0) | (not active)))
        ):
            breach_row = int(time[i]) if state.is_min_duration_timed else row
            cooldown_row = int(time[i]) if state.is_cooldown_timed else row
            breach_start_row = (
                -1 if is_normal else breach_row if breach_start_row < 0 else breach_start_row
            )
            is_sustained = is_breach and breach_row - breach_start_row + 1 >= state.min_duration
            fired = is_sustained and cooldown_row >= cooldown_end_row and not active
            if fired:
                cooldown_end_row = cooldown_row + state.cooldown
            active ^= fired or cleared
        out.fired[i], out.cleared[i], out.active[i] = fired, cleared, active
    state.active = active
    state.breach_start_row, state.cooldown_end_row = breach_start_row, cooldown_end_row


def has_timed_delay(operator: Operator) -> bool:
    return any(is_duration(getattr(operator, name)) for name in DELAYS)


def convert_delays(operator: Operator) -> dict[str, int]:
    """Return the fields of the state that follow from `min_duration` and `cooldown`."""
    fields = {}
    for name in DELAYS:
        delay = getattr(operator, name)
        is_timed = fields[f"is_{name}_timed"] = int(operator.clock_inputs and is_duration(delay))
        if is_timed:
            fields[name] = parse_duration(name, delay, minimum=0)
        else:
            fields[name] = operator.rows_in(name, delay, 0, MAX_DELAY_ROWS)
    # The kernel adds 1 to the length of a breach, for its first row.
    fields["min_duration"] += fields["is_min_duration_timed"]
    return fields


class Threshold(Operator["ThresholdNode", ThresholdResult]):
    """Fire an alert when the input crosses a threshold, and clear it when the input returns.

    Exactly one of `above` and `below` is required. A missing value neither fires nor clears.

    Parameters
    ----------
    above : float, optional
        Fire when the input is greater than this value.
    below : float, optional
        Fire when the input is less than this value.
    clear : float, optional
        Clear only when the input has crossed back past this value. By default the alert clears as
        soon as the input no longer breaches the threshold.
    min_duration : int or duration, default 1
        The number of rows that a breach must last before the alert fires. On ticks, a duration
        runs from the first tick of the breach.
    cooldown : int or duration, default 0
        The minimum number of rows from one alert to the next.

    Returns
    -------
    fired : bool
        Whether the alert fired on this row.
    cleared : bool
        Whether the alert cleared on this row.
    active : bool
        Whether the alert has fired and not yet cleared.
    value : float
        The input value.

    Notes
    -----
    Both comparisons are strict. For a two-sided threshold, pass ``abs(stream)``. A `clear` level
    adds hysteresis, so that a value near the threshold does not fire repeatedly. A breach that
    outlasts `cooldown` fires when the cooldown ends.

    A missing row counts toward `min_duration` and does not interrupt a breach, but the alert fires
    only on a row that has a value. On a tick stream, an integer counts ticks. There is no warm-up,
    and a row takes constant time.

    Examples
    --------
    >>> alert = Threshold(above=3, clear=2).update_many([1, 3.1, 2.9, 3.2, None, 2.8, 1.9])
    >>> alert.fired.nonzero()[0].tolist(), alert.cleared.nonzero()[0].tolist()
    ([1], [6])
    """

    above: float | None = None
    below: float | None = None
    clear: float | None = None
    min_duration: Span = 1
    cooldown: Span = 0

    kernel = apply_threshold
    counts_rows = True
    examples = (
        {"above": 51},
        {"above": 52, "clear": 49, "cooldown": "40s"},
        {"below": 49, "clear": 50, "min_duration": 3},
    )

    def for_ticks(self, every: int | None) -> Any:
        return TickThreshold(**self.get_arguments()) if has_timed_delay(self) else self

    def new_state(self) -> ThresholdState:
        if (self.above is None) == (self.below is None):
            raise ValueError(
                f"exactly one of above and below must be set, got above={self.above!r} and "
                f"below={self.below!r}; for a two-sided alert, use abs(stream) as the input"
            )
        name, sign = ("above", 1.0) if self.below is None else ("below", -1.0)
        level = real(name, getattr(self, name), -MAX_MAGNITUDE, MAX_MAGNITUDE)
        if self.clear is None:
            clear_below = math.nextafter(sign * level, math.inf)
        else:
            clear_below = sign * real("clear", self.clear, *sorted((level, -sign * MAX_MAGNITUDE)))
        return ThresholdState(
            sign=sign,
            fire_above=sign * level,
            clear_below=clear_below,
            breach_start_row=-1,
            **convert_delays(self),
        )


class TickThreshold(Threshold, TickOperator["ThresholdNode", ThresholdResult]):
    """A threshold on ticks, whose delays each count ticks or time. Times must not be negative."""

    kernel = apply_tick_threshold  # type: ignore[assignment]
    counts_rows = False
    examples = ()  # type: ignore[assignment]
