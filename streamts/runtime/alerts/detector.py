"""Turns rows and feed faults into alerts, and tracks the alerts that have not been resolved."""

import dataclasses
import functools
import heapq
import operator
import time
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
lazy import pyarrow.compute as pc

from streamts.durations import SECOND
from streamts.graph.arrow.schema import AlertRule, has_key_column, read_alert_rules
from streamts.runtime.alerts.event import AlertEvent, compute_alert_id, resolve_alert
from streamts.runtime.alerts.feed_alert import FeedAlert
from streamts.runtime.alerts.messages import Occurrence, describe_alert, select_values
from streamts.runtime.columns import encode_keys
from streamts.time_format import format_seconds

STATE_FLAGS = {"cleared", "active"}

type Key = str | None


def create_alert(occurrence: Occurrence, is_lasting: bool) -> AlertEvent:
    rule, key, start, fields = occurrence
    alert_id, message = compute_alert_id(rule.name, start, key), describe_alert(occurrence)
    values, end = select_values(rule, fields), None if is_lasting else start
    return AlertEvent(
        alert_id, rule.name, key, start, "firing", rule.severity, message, values, start, end
    )


def convert_feed_alert(alert: FeedAlert) -> AlertEvent:
    name, start = f"feed_{alert.state}", alert.time
    alert_id = compute_alert_id(name, start, alert.key, alert.source)
    values = {"source": alert.source, "seconds": alert.seconds}
    event = AlertEvent(
        alert_id,
        name,
        alert.key,
        start,
        "firing",
        "warning",
        alert.message,
        values,
        start,
        source=alert.source,
    )
    return resolve_alert(event, start, alert.message, values) if alert.state == "resumed" else event


class EventColumn:
    """The alerts of one rule. They last if it has the flags `cleared` and `active`."""

    def __init__(self, schema: pa.Schema, column: str, rule: AlertRule) -> None:
        self.rule, self.index = rule, schema.get_field_index(column)
        self._is_keyed = has_key_column(schema)
        self._columns = {
            field: name for field, name in rule.columns.items() if name in schema.names
        }
        flags = {f for f, name in self._columns.items() if schema.field(name).type == pa.bool_()}
        self.is_lasting = flags >= STATE_FLAGS
        names = {"fired": column, **self._columns}
        self._indices = {field: schema.get_field_index(name) for field, name in names.items()}
        self.active_alerts: dict[Key, AlertEvent] = {}
        self.unverified_keys: set[Key] = set()
        """Keys whose next `active` flag may differ from `active_alerts` without an event."""
        self.mark_unverified([] if self._is_keyed else [None])

    def mark_unverified(self, keys: Iterable[Key]) -> None:
        if self.is_lasting:
            self.unverified_keys.update(keys)

    def find_rows(self, batch: pa.RecordBatch) -> list[int]:
        """Return the indices of the rows that may start or end an alert."""
        rows = _find_true_rows(batch.column(self.index))
        if self.is_lasting and (rows or self.active_alerts or self.unverified_keys):
            rows += _find_true_rows(batch.column(self._indices["cleared"]))
        if self.unverified_keys:
            rows += self._find_unverified_rows(batch)
        return sorted(set(rows)) if rows else rows

    def convert_rows(
        self, batch: pa.RecordBatch, rows: list[int]
    ) -> Iterator[tuple[int, AlertEvent]]:
        """Yield each alert after the index of its row."""
        # Events are rare, so reading single cells is several times as fast as `take`.
        times, keys = batch.column("time"), batch.column("key") if self._is_keyed else None
        columns = {field: batch.column(index) for field, index in self._indices.items()}
        for row in rows:
            key = None if keys is None else keys[row].as_py()
            fields = {field: column[row].as_py() for field, column in columns.items()}
            for alert in self._apply_row(key, times[row].value, fields):
                yield row, alert

    def _apply_row(self, key: Key, row_time: int, fields: dict[str, Any]) -> Iterator[AlertEvent]:
        """On a tick stream, one row may resolve an alert, fire the next, and resolve that too."""
        has_fired, occurrence = fields.pop("fired"), Occurrence(self.rule, key, row_time, fields)
        if not self.is_lasting:
            yield create_alert(occurrence, is_lasting=False)
            return
        has_cleared, is_active = fields.pop("cleared"), fields.pop("active")
        self.unverified_keys.discard(key)
        if key in self.active_alerts and (has_fired or has_cleared or is_active is False):
            yield self._resolve(occurrence)
        if has_fired or (is_active and key not in self.active_alerts):
            alert = self.active_alerts[key] = create_alert(occurrence, is_lasting=True)
            yield alert
            if is_active is False:
                yield self._resolve(occurrence)

    def _resolve(self, occurrence: Occurrence) -> AlertEvent:
        alert, end = self.active_alerts.pop(occurrence.key), occurrence.time
        message = f"{_describe_resolution(end - alert.start)}: {alert.message}"
        return resolve_alert(alert, end, message, select_values(self.rule, occurrence.fields))

    def _find_unverified_rows(self, batch: pa.RecordBatch) -> list[int]:
        """Return each unverified key's first row that is not active, or has a value to report."""
        if (active := batch.column(self._columns["active"])).null_count == len(batch):
            return []
        keys, key_indices = (
            encode_keys(batch) if self._is_keyed else ([None], np.zeros(len(batch), int))
        )
        if self.unverified_keys.isdisjoint(keys):
            return []
        values = [name for field, name in self._columns.items() if field not in STATE_FLAGS]
        is_usable = active.is_valid()
        if values:
            masks = [pc.invert(active), *(batch.column(name).is_valid() for name in values)]
            is_usable = functools.reduce(pc.or_, masks)
        rows = np.array(_find_true_rows(is_usable), int)
        found, first = np.unique(key_indices[rows], return_index=True)
        return rows[first[[keys[index] in self.unverified_keys for index in found]]].tolist()


class AlertDetector:
    """For a batch with no event, it only counts the set bits of each event column."""

    def __init__(self, schema: pa.Schema) -> None:
        rules = read_alert_rules(schema)
        self.columns = [EventColumn(schema, column, rule) for column, rule in rules.items()]
        self._is_keyed = has_key_column(schema)
        self._feed_alerts: dict[tuple[str, Key], AlertEvent] = {}
        self._orphaned_alerts: dict[str, AlertEvent] = {}  # restored, but their output is gone

    @property
    def has_tracked_alerts(self) -> bool:
        return any(self._get_alert_groups()) or any(c.unverified_keys for c in self.columns)

    def get_active_alerts(self) -> list[AlertEvent]:
        """Any thread may call it."""
        alerts = [alert for group in self._get_alert_groups() for alert in group.copy().values()]
        return sorted(alerts, key=operator.attrgetter("start"))

    def get_unverified_keys(self) -> dict[str, list[Key]]:
        return {c.rule.name: list(c.unverified_keys) for c in self.columns if c.unverified_keys}

    def restore(self, alerts: Iterable[AlertEvent], unverified_keys: dict[str, list[Key]]) -> None:
        """A changed node starts cold and never clears, so each alert's next row is verified."""
        columns = {column.rule.name: column for column in self.columns if column.is_lasting}
        for name, column in columns.items():
            column.mark_unverified(unverified_keys.get(name, ()))
        for alert in alerts:
            if alert.source is not None:
                self._feed_alerts[alert.source, alert.key] = alert
            elif alert.name in columns:
                columns[alert.name].active_alerts[alert.key] = alert
                columns[alert.name].mark_unverified([alert.key])
            else:
                self._orphaned_alerts[alert.id] = alert

    def find_alerts(self, batch: pa.RecordBatch) -> Iterable[tuple[int, AlertEvent]]:
        """Return each alert after the index of its row, in row order. Consume all of them."""
        found = [c.convert_rows(batch, rows) for c in self.columns if (rows := c.find_rows(batch))]
        if len(found) > 1:
            return heapq.merge(*found, key=operator.itemgetter(0))
        return found[0] if found else ()

    def observe_history(self, batch: pa.RecordBatch) -> None:
        """These rows raise no alert, but one that is still active fires on its next live row."""
        for column in self.columns:
            if column.is_lasting and (fired := batch.column(column.index)).true_count:
                keys = batch["key"].filter(fired).unique().to_pylist() if self._is_keyed else [None]
                column.mark_unverified(keys)

    def apply_feed_alert(self, feed_alert: FeedAlert) -> list[AlertEvent]:
        """A fault that continues keeps its ID. Any other state resolves the previous one."""
        feed, alert = (feed_alert.source, feed_alert.key), convert_feed_alert(feed_alert)
        previous, alerts = self._feed_alerts.pop(feed, None), []
        if previous and previous.name == alert.name:
            alert = dataclasses.replace(alert, id=previous.id, start=previous.start)
        elif previous:
            alerts.append(resolve_alert(previous, alert.time, alert.message, alert.values))
        if alert.state == "firing":
            self._feed_alerts[feed] = alert
            alerts.append(alert)
        return alerts

    def resolve_removed(
        self, sources: Collection[str], members: Collection[Key]
    ) -> list[AlertEvent]:
        """Resolve the alerts whose output, key or source no longer exists."""
        removed = [("output", alert) for alert in self._orphaned_alerts.values()]
        self._orphaned_alerts.clear()
        for feed in [feed for feed in self._feed_alerts if feed[0] not in sources]:
            removed.append(("source", self._feed_alerts.pop(feed)))
        for column in self.columns:
            column.unverified_keys = {key for key in column.unverified_keys if key in members}
            for key in [key for key in column.active_alerts if key not in members]:
                removed.append(("key", column.active_alerts.pop(key)))
        template, now = "Resolved, because its {} was removed: {}", time.time_ns()
        return [
            resolve_alert(alert, now, template.format(noun, alert.message), alert.values)
            for noun, alert in removed
        ]

    def _get_alert_groups(self) -> list[dict[Any, AlertEvent]]:
        return [self._feed_alerts, self._orphaned_alerts, *(c.active_alerts for c in self.columns)]


@functools.lru_cache(256)  # durations are multiples of the bar length, so they repeat
def _describe_resolution(duration: int) -> str:
    return f"Resolved after {format_seconds(duration / SECOND)}" if duration > 0 else "Resolved"


def _find_true_rows(flags: pa.BooleanArray) -> list[int]:
    if (count := flags.true_count) in (0, len(flags)):  # always so for a live batch of one row
        return list(range(count))
    return pc.indices_nonzero(flags).to_pylist()
