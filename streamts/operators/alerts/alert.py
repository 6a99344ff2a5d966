"""An alert on a condition, with a message, a severity and context values."""

import dataclasses
import math
from typing import TYPE_CHECKING, Any, NamedTuple

from streamts.durations import Span
from streamts.errors import ArgumentError
from streamts.kernels.arrays import Matrix, Vector
from streamts.kernels.jit import kernel
from streamts.operators.alerts.threshold import (
    ThresholdState,
    convert_delays,
    has_timed_delay,
    update_alert,
)
from streamts.operators.base import Operator
from streamts.operators.fields import Flag
from streamts.operators.formatting import format_operator
from streamts.operators.ticks import TickOperator

if TYPE_CHECKING:
    from streamts.graph.nodes import AlertNode

DEFAULT_SEVERITY = "warning"


class AlertResult(NamedTuple):
    fired: Flag
    cleared: Flag
    active: Flag


@kernel
def watch_condition(state: ThresholdState, x: Vector, out: AlertResult) -> int:
    return update_alert(state, state.rows, x[:0], x, out, True)


@kernel
def watch_tick_condition(state: ThresholdState, time: Vector, x: Vector, out: AlertResult) -> int:
    return update_alert(state, state.rows - state.missing, time, x, out, True)


def validate_alert_text(message: Any, severity: Any) -> None:
    if not isinstance(message, str | None):
        raise ArgumentError("message", "a string or None", message)
    if not (isinstance(severity, str) and severity):
        raise ArgumentError("severity", 'a name such as "info", "warning" or "critical"', severity)


class Alert(Operator["AlertNode", AlertResult]):
    """Fire an alert when a condition becomes true, and clear it when it becomes false.

    Call it as ``Alert(...)(condition, **context)``. Any value but 0 is true, and a missing value
    neither fires nor clears.

    Parameters
    ----------
    min_duration : int or duration, default 1
        The number of rows for which the condition must hold before the alert fires. On ticks, a
        duration runs from the first tick at which it holds.
    cooldown : int or duration, default 0
        The minimum number of rows from one alert to the next.
    message : str, optional
        Plain text, in which "{name}", "{symbols}" and a context value such as "{spread}" or
        "{spread:.2f}" are replaced. By default it has the name, the symbols and the context.
    severity : str, default "warning"
        A label for routing, such as "info" or "critical".

    Returns
    -------
    fired : bool
        Whether the alert fired on this row.
    cleared : bool
        Whether the alert cleared on this row.
    active : bool
        Whether the alert has fired and not yet cleared.

    Examples
    --------
    >>> import streamts as st
    >>> graph = st.Graph(every="1s")
    >>> level = graph.input("tank")
    >>> graph.output(full=st.Alert(min_duration=2)(level > 90, level=level))
    >>> rows = graph.run({"time": [0, 10**9], "key": ["tank"] * 2, "value": [91, 95]})
    >>> st.extract_alerts(rows)["message"].to_pylist()
    ['full fired for tank: level 95']
    """

    min_duration: Span = 1
    cooldown: Span = 0
    message: str | None = None
    severity: str = DEFAULT_SEVERITY

    kernel = watch_condition
    counts_rows = True
    examples = {"min_duration": 2}, {"min_duration": "3s", "cooldown": "20s"}

    def __call__(self, condition: Any, /, **context: Any) -> AlertNode:  # type: ignore[override]
        """Add a copy of this operator to the graph of `condition`.

        Parameters
        ----------
        condition : Stream
            A boolean stream, of bars or of ticks.
        **context : Stream or float
            Values that the alert reports. Each is also the output column `name_context`.
        """
        node = super().__call__(condition)
        node.builder.add_context(node, context)
        return node

    def __repr__(self) -> str:
        """Omit the texts. Snapshots identify a node by this, so a new message keeps the state."""
        return format_operator(dataclasses.replace(self, message=None, severity=DEFAULT_SEVERITY))

    def new_state(self) -> ThresholdState:
        validate_alert_text(self.message, self.severity)
        return ThresholdState(clear_below=math.ulp(0), breach_start_row=-1, **convert_delays(self))

    def for_ticks(self, every: int | None) -> Any:
        return TickAlert(**self.get_arguments()) if has_timed_delay(self) else self

    def example_inputs(self, prices: Matrix) -> Matrix:
        """Return -1, 0 or 1, in runs."""
        return prices // 2 % 3 - 1


class TickAlert(Alert, TickOperator["AlertNode", AlertResult]):
    """An alert on ticks, whose delays each count ticks or time."""

    kernel = watch_tick_condition  # type: ignore[assignment]
    counts_rows = False
    examples = ()  # type: ignore[assignment]
