"""The latest alerts of a run, each with its position on the charts."""

import dataclasses
from typing import Any

import msgspec

from streamts.durations import SECOND
from streamts.runtime.alerts.event import AlertEvent

MAX_ALERTS = 1000


class ListedAlert(msgspec.Struct):
    alert: AlertEvent  # as it fired
    row_time: int  # for a feed alert, whose time is the local clock's: that of the latest row
    resolution: AlertEvent | None = None
    match: dict[str, Any] | None = None  # the evidence of a pattern match

    @property
    def is_active(self) -> bool:
        return self.alert.end is None and self.resolution is None

    def convert_for_page(self) -> dict[str, Any]:
        alert, resolution = self.alert, self.resolution
        return {
            "id": alert.id,
            "name": alert.name,
            "key": alert.key,
            "severity": alert.severity,
            "message": alert.message,
            "time": self.row_time / SECOND,
            "isFeed": alert.source is not None,
            "isActive": self.is_active,
            "duration": resolution and (resolution.time - alert.start) / SECOND,
        }


class AlertList:
    """At most `MAX_ALERTS` alerts by ID. `version` increases on each change."""

    def __init__(self) -> None:
        self.by_id: dict[str, ListedAlert] = {}
        self.version = 0

    def add_alert(self, alert: AlertEvent, last_row_time: int | None) -> ListedAlert | None:
        """Return the entry of `alert` if it is new."""
        self.version += 1
        if alert.row is not None:  # it would keep its whole batch in memory
            alert = dataclasses.replace(alert, row=None)
        if entry := self.by_id.get(alert.id):
            if alert.state == "resolved":
                entry.resolution = alert
            else:
                entry.alert = alert
            return None
        if alert.state == "resolved":
            return None
        row_time = alert.start if alert.source is None or last_row_time is None else last_row_time
        if len(self.by_id) >= MAX_ALERTS:
            self._evict_alert()
        entry = self.by_id[alert.id] = ListedAlert(alert, row_time)
        return entry

    def get_entries(self) -> list[ListedAlert]:
        """Return a copy of the entries, oldest first. This is thread-safe."""
        return list(self.by_id.values())

    def save(self) -> bytes:
        return msgspec.msgpack.encode(self.get_entries())

    def restore(self, data: bytes) -> None:
        entries = msgspec.msgpack.decode(data, type=list[ListedAlert])
        self.by_id = {entry.alert.id: entry for entry in entries}

    def _evict_alert(self) -> None:
        """Remove the oldest alert that has ended or, if all are active, the oldest one."""
        ended_ids = (alert_id for alert_id, entry in self.by_id.items() if not entry.is_active)
        del self.by_id[next(ended_ids, next(iter(self.by_id)))]
