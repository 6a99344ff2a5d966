"""The alert object, which every consumer of alerts receives."""

import dataclasses
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import msgspec

from streamts.time_format import format_rfc3339


@dataclass(frozen=True, slots=True)
class AlertEvent:
    """An alert has fired, or has been resolved. Times are nanoseconds since 1970.

    Parameters
    ----------
    id : str
        A hash of `name`, `start`, `key` and `source`. So it is the same after a restart, and the
        same when the alert fires and when it is resolved.
    name : str
        The name of the output, or ``"feed_"`` and the state of the feed.
    key : str or None
        The member of a keyed graph, or the key of a feed.
    time : int
        The time of its row or, if it has none, of the local clock.
    state : {"firing", "resolved"}
        Which of the two has happened.
    severity : str
        Such as "info", "warning" or "critical".
    message : str
        A sentence in plain text.
    values : dict
        The operator's fields and the context, by name.
    start : int
        When it fired.
    end : int or None
        When it ended, or None while it lasts. An instantaneous alert, such as a drift or a match,
        fires with `end` equal to `start`, and is not resolved later.
    source : str, optional
        The name of the source, if it is a feed alert.
    row : pyarrow.RecordBatch, optional
        Its whole row. Only `Sink.write_alert` receives this.

    Examples
    --------
    >>> alert = AlertEvent("1f", "hot", None, 0, "firing", "info", "a is 91", {"value": 91}, 0)
    >>> str(alert), alert.to_dict()["time"]
    ('a is 91', '1970-01-01T00:00:00.000000000Z')
    """

    id: str
    name: str
    key: str | None
    time: int
    state: Literal["firing", "resolved"]
    severity: str
    message: str
    values: dict[str, Any]
    start: int
    end: int | None = None
    source: str | None = None
    row: Any = dataclasses.field(default=None, repr=False, compare=False)

    def __str__(self) -> str:
        return self.message

    def to_dict(self) -> dict[str, Any]:
        """Return the fields other than `row` for JSON, with the times in RFC 3339."""
        fields = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        del fields["row"]
        times = {name: fields[name] for name in ("time", "start", "end")}
        return fields | {name: format_rfc3339(t) for name, t in times.items() if t is not None}


def compute_alert_id(
    name: str,
    start: int,
    key: str | None,
    source: str | None = None,
    labels: Mapping[str, str] | None = None,
) -> str:
    """The ID excludes the values, whose last digits may differ after a restart."""
    fields = [name, format_rfc3339(start), key, labels or {}, *([source] if source else [])]
    return hashlib.sha256(msgspec.json.encode(fields, order="sorted")).hexdigest()[:32]


def resolve_alert(alert: AlertEvent, time: int, message: str, values: dict[str, Any]) -> AlertEvent:
    """It calls the constructor, because `dataclasses.replace` takes three times as long."""
    identity = alert.id, alert.name, alert.key
    outcome = alert.severity, message, values
    return AlertEvent(*identity, time, "resolved", *outcome, alert.start, time, alert.source)
