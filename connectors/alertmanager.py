"""The lifetime of alerts in Alertmanager, which resolves an alert unless it is posted again.

Alertmanager notifies at intervals, of the alerts that are firing at that moment. So an alert must
fire for longer than that interval, however soon its cause ends.
"""

import contextlib
import re
import time
from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import msgspec

from streamts.connectors.events import AlertBody, Transition
from streamts.connectors.http_endpoint import HTTPEndpoint
from streamts.connectors.reconnect import TransientError
from streamts.durations import SECOND
from streamts.time_format import format_rfc3339

POLL_INTERVAL = 0.5  # seconds between searches for the alerts that are due
REPEAT_INTERVAL = 60 * SECOND
LEASE_DURATION = 5 * REPEAT_INTERVAL  # how long a standing alert fires after its last post
TIMING_MAX_AGE = 600 * SECOND
NOTIFICATION_MARGIN = 2 * SECOND
DEFAULT_SETTINGS = {"group_wait": "30s", "group_interval": "5m", "resolve_timeout": "5m"}
UNIT_SECONDS = {"ms": 1e-3, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800, "y": 31_536_000}


def parse_timing(config: str) -> tuple[int, int]:
    r"""Return the minimum firing duration and `resolve_timeout`, in ns, for the YAML `config`.

    `config` is in the normalized form that Alertmanager's status has. Routes are not matched, so
    the slowest one decides.

    >>> config = "route:\n  group_wait: 1s\n  routes:\n  - group_interval: 1m\n"
    >>> [duration / SECOND for duration in parse_timing(config)]
    [332.0, 300.0]
    """
    durations = {}
    for name, default in DEFAULT_SETTINGS.items():
        settings = re.findall(rf"^([ -]*){name}: (\w+)$", config, re.MULTILINE)
        is_set_at_root = any(indent == "  " for indent, _ in settings)
        values = [value for _, value in settings] + ([] if is_set_at_root else [default])
        durations[name] = max(map(_parse_prometheus_duration, values))
    interval = max(durations["group_wait"], durations["group_interval"])
    return interval + interval // 10 + NOTIFICATION_MARGIN, durations["resolve_timeout"]


def _parse_prometheus_duration(text: str) -> int:
    terms = re.findall(r"(\d+)(ms|[smhdwy])", text)
    return round(sum(int(count) * UNIT_SECONDS[unit] for count, unit in terms) * SECOND)


@dataclass
class _TrackedAlert:
    """Times are nanoseconds since the epoch, by the local clock."""

    alert: AlertBody
    is_standing: bool = True
    fires_until: int | None = None  # the earliest time to resolve it, known after its first post
    repeat_time: int = 0
    expiry_time: int | None = None  # when it ends, unless it is raised again


class AlertTracker:
    """Decides when to post each standing alert again, and with which `endsAt`.

    It tracks at most one standing alert per subject, and `capacity` alerts that have ended.
    """

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._tracked: dict[str, _TrackedAlert] = {}  # by alert ID
        self._standing_ids: dict[tuple[Any, ...], str] = {}  # by subject
        self._min_duration, self._resolve_timeout = parse_timing("")
        self._timing_expiry = 0

    def get_position(self) -> dict[str, Any]:
        return {
            "tracked": [asdict(tracked) for tracked in self._tracked.values()],
            "standing": [[*subject, alert_id] for subject, alert_id in self._standing_ids.items()],
        }

    def restore(self, position: Mapping[str, Any], conditions: Collection[tuple[str, Any]]) -> None:
        """Load `position`, and end the alerts of conditions that are not in `conditions`.

        A run raises a feed alert again if its fault persists, but never clears an earlier run's.
        So a restored feed alert ends unless it is raised again within `LEASE_DURATION`.
        """
        now, stored = time.time_ns(), position.get("tracked", ())
        self._tracked = {fields["alert"]["id"]: _TrackedAlert(**fields) for fields in stored}
        self._standing_ids = {tuple(item[:-1]): item[-1] for item in position.get("standing", ())}
        for subject, alert_id in list(self._standing_ids.items()):
            tracked = self._tracked[alert_id]
            if subject[0] == "condition":
                if subject[1:] not in conditions:
                    self._end_alert(subject)
            elif subject[0] == "operator":  # the run resolves it, even if its output is gone
                continue
            elif tracked.repeat_time and tracked.repeat_time + LEASE_DURATION < now:
                self._end_alert(subject)  # Alertmanager has resolved it, so do not fire it again
            else:
                tracked.expiry_time = tracked.expiry_time or now + LEASE_DURATION
        for tracked in self._tracked.values():
            tracked.repeat_time = 0

    def get_standing_conditions(self) -> set[tuple[str, Any]]:
        return {(column, key) for kind, column, key in self._standing_ids if kind == "condition"}

    def apply_transition(self, transition: Transition) -> bool:
        """Start, update or end a standing alert. Return whether `transition` has a new alert."""
        alert, subject = transition
        if subject is None:
            return True
        previous = self._tracked.get(self._standing_ids.get(subject, ""))
        if alert and previous and alert["name"] == previous.alert["name"]:
            # The same fault continues, so keep its ID: a new one would resolve the alert.
            previous.alert = previous.alert | {name: alert[name] for name in ("values", "message")}
            previous.repeat_time, previous.expiry_time = 0, None
            return False
        self._end_alert(subject)
        if alert:
            self._standing_ids[subject] = alert["id"]
            self._tracked[alert["id"]] = _TrackedAlert(alert)
        return alert is not None

    def find_due_alerts(self, pending_alerts: Iterable[AlertBody]) -> list[AlertBody]:
        """Return the alerts to repeat or resolve now, except those among `pending_alerts`."""
        now, pending_ids = time.time_ns(), {alert["id"] for alert in pending_alerts}
        for subject, alert_id in list(self._standing_ids.items()):
            if (expiry_time := self._tracked[alert_id].expiry_time) and expiry_time <= now:
                self._end_alert(subject)
        return [
            tracked.alert
            for alert_id, tracked in self._tracked.items()
            if alert_id not in pending_ids
            and (tracked.repeat_time <= now or _is_resolvable(tracked, now))
        ]

    async def update_timing(self, endpoint: HTTPEndpoint) -> None:
        """Read Alertmanager's intervals, unless they are recent. Keep them if that fails."""
        if time.time_ns() < self._timing_expiry:
            return
        with contextlib.suppress(TransientError, msgspec.DecodeError, KeyError):
            response = await endpoint.send_request("GET", endpoint.url.join("status"))
            status = msgspec.json.decode(response.body, type=_Status)
            self._min_duration, self._resolve_timeout = parse_timing(status.config["original"])

    def add_times(self, alerts: list[AlertBody]) -> list[AlertBody]:
        """Return `alerts` with "starts_at", "ends_at" and "is_resolved", for a post made now."""
        now, timed_alerts = time.time_ns(), []
        for alert in alerts:
            tracked = self._tracked.get(alert["id"])
            is_resolved = tracked is not None and _is_resolvable(tracked, now)
            duration = LEASE_DURATION if tracked else self._resolve_timeout
            end_time = now if is_resolved else now + max(duration, self._min_duration)
            times = {
                "starts_at": min(alert["time"], format_rfc3339(now)),  # it may not follow `endsAt`
                "ends_at": format_rfc3339(end_time),
                "is_resolved": is_resolved,
            }
            timed_alerts.append(alert | times)
        return timed_alerts

    def mark_posted(self, timed_alerts: list[AlertBody]) -> None:
        """Record that a result of `add_times` needs no retry."""
        now = time.time_ns()
        if self._timing_expiry <= now:  # not in `update_timing`, which an outage must repeat
            self._timing_expiry = now + TIMING_MAX_AGE
        for alert in timed_alerts:
            if tracked := self._tracked.get(alert["id"]):
                tracked.fires_until = tracked.fires_until or now + self._min_duration
                tracked.repeat_time = now + REPEAT_INTERVAL
                if alert["is_resolved"]:
                    del self._tracked[alert["id"]]

    def _end_alert(self, subject: tuple[Any, ...]) -> None:
        if alert_id := self._standing_ids.pop(subject, None):
            self._tracked[alert_id].is_standing = False
            if len(self._tracked) - len(self._standing_ids) > self._capacity:
                del self._tracked[alert_id]  # it resolves when its lease expires


class _Status(msgspec.Struct):
    config: dict[str, str]


def _is_resolvable(tracked: _TrackedAlert, now: int) -> bool:
    return (
        not tracked.is_standing and tracked.fires_until is not None and tracked.fires_until <= now
    )
