"""A webhook's own alerts, on the columns in `when`, and the JSON form of an alert."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from streamts.connectors.retrying_sink import convert_to_json_rows
from streamts.errors import ArgumentError
from streamts.graph.arrow.schema import AlertRule, get_event_columns, has_key_column
from streamts.runtime.alerts.detector import create_alert
from streamts.runtime.alerts.event import AlertEvent, compute_alert_id
from streamts.runtime.alerts.messages import Occurrence
from streamts.runtime.columns import get_times

type AlertBody = dict[str, Any]


class Transition(NamedTuple):
    """An instantaneous alert, or the start or end of a standing one."""

    alert: AlertBody | None  # None for an end that is not posted
    # ("operator", name, key), ("condition", column, key) or ("feed", source, key), which has at
    # most one standing alert.
    subject: tuple[str, str, str | None] | None = None  # None if it is instantaneous


def build_body(alert: AlertEvent, labels: Mapping[str, str], includes_row: bool) -> AlertBody:
    """With `includes_row`, "values" is the whole row, and the alert's own are in "context"."""
    body = alert.to_dict() | {"labels": dict(labels)}
    body["id"] = compute_alert_id(alert.name, alert.start, alert.key, alert.source, labels)
    if alert.source is not None:
        body["values"] = alert.values | {"message": alert.message}
    if includes_row:
        body["context"] = alert.values
    if includes_row and alert.row is not None:
        [row] = convert_to_json_rows(alert.row)
        body["values"] = {name: value for name, value in row.items() if name not in ("time", "key")}
    return body


class ConditionDetector:
    """Detects the rows in which a column named in `when` changes between true and false."""

    def __init__(
        self, schema: pa.Schema, when: Sequence[str], active_conditions: Iterable[Sequence[Any]]
    ) -> None:
        scalar_types = pa.bool_(), pa.int64(), pa.float64()
        scalar_columns = [field.name for field in schema if field.type in scalar_types]
        if unknown_columns := [name for name in when if name not in scalar_columns]:
            raise ArgumentError("when", f"column names from {scalar_columns}", unknown_columns)
        self._columns = [name for name in when if name not in get_event_columns(schema)]
        self._is_keyed = has_key_column(schema)
        self.active_conditions = {
            (column, key) for column, key in active_conditions if column in self._columns
        }
        """The (column, key) pairs whose latest non-null value is true."""

    def find_alerts(self, batch: pa.RecordBatch) -> list[AlertEvent]:
        """Return both edges of each condition. A null is ignored, so it repeats no alert."""
        alerts = []
        for column in self._columns:
            keys = batch["key"].to_pylist() if self._is_keyed else [None] * len(batch)
            for row, (key, value) in enumerate(zip(keys, batch[column].to_pylist(), strict=True)):
                if value is not None and bool(value) != ((column, key) in self.active_conditions):
                    self.active_conditions ^= {(column, key)}
                    alerts.append(_create_edge_alert(batch.slice(row, 1), column, key, value))
        return alerts


def _create_edge_alert(row: pa.RecordBatch, column: str, key: str | None, value: Any) -> AlertEvent:
    rule = AlertRule(column, message="{name} has become true" + " for {key}" * bool(key))
    alert = create_alert(Occurrence(rule, key, int(get_times(row)[0]), {}), is_lasting=True)
    state: Any = "firing" if value else "resolved"
    return dataclasses.replace(alert, state=state, values={column: value}, row=row)
