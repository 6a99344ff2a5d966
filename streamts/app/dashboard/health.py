"""The state of a run's inputs and sources, from which the page derives its status."""

import dataclasses
from typing import Any, NamedTuple

from streamts.durations import SECOND
from streamts.runtime.run import Run

DEFAULT_IDLE_SECONDS = 10.0  # if no run is attached
TIMEOUT_SPACINGS = 20  # an input is stale after this many of its mean intervals between ticks
OUTAGE_STATES = {"silent", "stalled", "failing"}
MAX_LISTED_INPUTS = 12


class InputHealth(NamedTuple):
    ticks: int
    share: float | None
    age: float | None  # seconds from its last tick to the newest of any input
    timeout: float  # the age above which it is stale
    is_stale: bool

    def convert_for_page(self) -> dict[str, Any]:
        fields = self._asdict()
        fields["isStale"] = fields.pop("is_stale")
        return fields


class RunHealth(NamedTuple):
    inputs: dict[str, InputHealth]
    summary: dict[str, Any]

    def convert_for_page(self, selected_inputs: list[str]) -> dict[str, Any]:
        stale = [name for name, health in self.inputs.items() if health.is_stale]
        names = selected_inputs + stale[:MAX_LISTED_INPUTS]
        names += list(self.inputs) if len(self.inputs) <= MAX_LISTED_INPUTS else []
        inputs = [
            {"key": name, **self.inputs[name].convert_for_page()}
            for name in sorted(self.inputs.keys() & names)
        ]
        counts = {"inputCount": len(self.inputs), "staleCount": len(stale)}
        return self.summary | counts | {"inputs": inputs}


def read_health(run: Run | None, bar_length: int | None) -> RunHealth:
    """Return the state of the inputs and sources of `run`. This is thread-safe.

    Without a run, `bar_length` in nanoseconds sets the timeouts.
    """
    if run is None:
        timeout = max(DEFAULT_IDLE_SECONDS, 3 * (bar_length or 0) / SECOND)
        summary = {"sources": {}, "faults": [], "late": 0, "wild": 0}
        return RunHealth({}, summary | {"idleAfter": timeout, "rowTimeout": timeout})
    graph, stats = run.graph, run.stats
    idle_seconds, bar_seconds = graph.idle_after / SECOND, (graph.every or 0) / SECOND
    silent_keys = {alert.key for alert in stats.feed_alerts if alert.state in OUTAGE_STATES}
    inputs = {}
    for name, feed in stats.inputs.items():
        timeout = max(idle_seconds, TIMEOUT_SPACINGS * bar_seconds / (feed.share or 1))
        # Without bars, the usual interval is unknown, so only the run's feed alerts apply.
        is_stale = name in silent_keys or bool(bar_seconds and (feed.age or 0) > timeout)
        inputs[name] = InputHealth(feed.ticks, feed.share, feed.age, timeout, is_stale)
    faults = [
        {"source": alert.source, "key": alert.key, "state": alert.state, "message": alert.message}
        | {"isOutage": alert.state in OUTAGE_STATES}
        for alert in stats.feed_alerts
    ]
    return RunHealth(
        inputs,
        {
            "sources": {name: dataclasses.asdict(s) for name, s in stats.sources.items()},
            "faults": faults,
            "late": stats.late,
            "wild": stats.wild,
            "idleAfter": idle_seconds,
            "rowTimeout": max(idle_seconds, 2 * bar_seconds) + graph.lateness / SECOND,
        },
    )
