"""Everything that the page shows about a run, shared by all clients."""

import threading
import time
from collections import Counter, deque
from typing import Any

import pyarrow as pa

from streamts.app.dashboard.alert_list import AlertList, ListedAlert
from streamts.app.dashboard.evidence import build_drift_evidence, capture_match, find_context
from streamts.app.dashboard.health import RunHealth, read_health
from streamts.app.dashboard.market import Market
from streamts.app.dashboard.overview import CLOCK_COLUMNS, LEAD_RESULT_COLUMNS, build_overview
from streamts.app.dashboard.panels import build_panels, is_monitor
from streamts.app.dashboard.row_store import RowStore
from streamts.durations import SECOND
from streamts.graph.arrow.schema import read_alert_rules
from streamts.graph.base import get_executor
from streamts.runtime.alerts.event import AlertEvent
from streamts.runtime.columns import get_times
from streamts.runtime.graphs import KeyedGraph
from streamts.runtime.run import Run

MAX_PENDING_ROWS, MAX_PENDING_BATCHES = 8192, 512
MAX_PENDING_MATCHES = 100
DEFAULT_CURVE_WINDOW = 500  # in bars: the monitor's default, for use if no run is attached
FORMAT_VERSION = 1


class RunModel:
    """The rows, alerts and market state of a run.

    The event loop calls `add_batch` and `add_alert`. The other methods may block.
    """

    def __init__(self, schema: pa.Schema) -> None:
        self.panels, rules = build_panels(schema), read_alert_rules(schema)
        self.market = Market(rules["drift_fired"]) if is_monitor(schema) else None
        last_row_columns = [
            name for name in LEAD_RESULT_COLUMNS + CLOCK_COLUMNS if name in schema.names
        ]
        self.rows = RowStore(schema, self.panels, last_row_columns if self.market else [])
        self.alerts = AlertList()
        self.run: Run | None = None
        self.has_ended = False
        self.last_row_time: int | None = None
        self.last_write_time: float | None = None  # by the monotonic clock
        self.version = 0
        """Increases when `rows` or the evidence of a match changes."""
        self._match_names = {
            rule.name
            for column, rule in rules.items()
            if rule.kind == "match"
            and column == f"{rule.name}_fired"
            and rule.columns.keys() >= {"start", "end", "cost"}
        }
        self._pending_batches: deque[pa.RecordBatch] = deque()
        self._pending_row_count = 0
        self._unwritten_matches: deque[ListedAlert] = deque(maxlen=MAX_PENDING_MATCHES)
        self._pending_matches: deque[ListedAlert] = deque(maxlen=MAX_PENDING_MATCHES)
        self._lock = threading.Lock()

    @property
    def row_age(self) -> float | None:
        """The seconds since this process last received a row."""
        return self.last_write_time and time.monotonic() - self.last_write_time

    def attach(self, run: Run) -> None:
        self.run = run
        known_ids = set(self.alerts.by_id)
        for alert in run.recent_alerts:  # the run may have had no dashboard before a restart
            if alert.id not in known_ids:
                self.alerts.add_alert(alert, None)

    def add_batch(self, batch: pa.RecordBatch) -> bool:
        """Queue `batch` without converting it. Return whether `flush` is due."""
        if not self._pending_batches:  # `flush` has taken them, in another thread
            self._pending_row_count = 0
        self._pending_row_count += len(batch)
        self._pending_batches.append(batch)
        self.last_row_time, self.last_write_time = int(get_times(batch)[-1]), time.monotonic()
        while self._unwritten_matches:
            self._pending_matches.append(self._unwritten_matches.popleft())
        is_full = self._pending_row_count >= MAX_PENDING_ROWS
        return is_full or len(self._pending_batches) >= MAX_PENDING_BATCHES

    def add_alert(self, alert: AlertEvent) -> None:
        entry = self.alerts.add_alert(alert, self.last_row_time)
        if entry and alert.name in self._match_names:
            self._unwritten_matches.append(entry)  # its row follows

    def flush(self) -> None:
        """Move the queued batches to `rows`."""
        with self._lock:
            # The matches are taken first, so that the batches include their rows.
            matches = _take_items(self._pending_matches) if self.run else []
            if batches := _take_items(self._pending_batches):
                self._store_batches(batches)
            else:
                self._update_pairs()  # a removal may produce no row
            if self.run:
                builder = get_executor(self.run.graph).builder
                for entry in matches:
                    entry.match = capture_match(self.rows, entry, builder)
            self.rows.history.compact(self.rows.capacity)
            self.version += bool(batches or matches)

    def get_default_key(self) -> str:
        """Return the key to show to a client that requests none."""
        return next(iter(self.market.pairs if self.market else self.rows.key_ids), "")

    def estimate_price_discovery(self) -> None:
        if self.market and self.market.pairs:
            with self._lock:
                tracker = self.market.copy_tracker()
            self.market.discoveries = tracker.estimate_shares()

    def read_health(self) -> RunHealth:
        bar_length = self.market.bar_length if self.market else self.rows.min_spacing
        return read_health(self.run, bar_length)

    def build_overview(self, health: RunHealth) -> dict[str, Any] | None:
        if not self.market:
            return None
        pairs, alerts = self.market.pairs, (entry.alert for entry in self.alerts.get_entries())
        return build_overview(
            pairs,
            {key: self.rows.get_latest_values(key) for key in pairs},
            self.rows.vector_lengths["cross_corr"],
            health.inputs,
            self.market.discoveries,
            Counter(alert.key or "" for alert in alerts if alert.source is None),
        )

    def build_evidence(self, alert_id: str, key: str) -> dict[str, Any] | None:
        """Return the values and curves of an alert, and the time range in which to show `key`."""
        if not (entry := self.alerts.by_id.get(alert_id)) or key not in self.rows.key_ids:
            return None
        alert = entry.alert
        evidence: dict[str, Any] = {"id": alert_id, "values": alert.values, "curves": []}
        start, end = find_context(self.rows, key, entry.row_time) or (entry.row_time,) * 2
        if entry.match:
            evidence |= entry.match
        elif self.market and alert.name == "drift" and (alert.key or "") == key:
            columns = get_executor(self.run.graph).builder.columns if self.run else None
            window = columns["cross_corr"].operator.window if columns else DEFAULT_CURVE_WINDOW
            evidence |= build_drift_evidence(self.rows, entry, self.market.bar_length, window)
        first_time, last_time = start / SECOND, end / SECOND
        first_time = min(first_time, evidence.get("start", first_time))
        last_time = max(last_time, evidence.get("end", last_time))
        return evidence | {"range": [first_time, last_time]}

    def save(self) -> dict[str, Any]:
        self.flush()
        with self._lock:
            rows = self.rows.save()
        state = {"rows": rows, "alerts": self.alerts.save(), "last_row_time": self.last_row_time}
        return state | {"version": FORMAT_VERSION}

    def restore(self, saved: dict[str, Any]) -> None:
        self.rows.restore(saved["rows"])
        self.alerts.restore(saved["alerts"])
        self.last_row_time = saved["last_row_time"]
        self._update_pairs()

    def _store_batches(self, batches: list[pa.RecordBatch]) -> None:
        batch = pa.concat_batches([b.select(self.rows.input_columns) for b in batches])
        key_ids = self.rows.append_rows(batch)
        self._update_pairs()
        if self.market:
            self.market.add_prices(batch, key_ids)

    def _update_pairs(self) -> None:
        if self.market:
            keys, graph = self.rows.key_ids, self.run.graph if self.run else None
            self.market.update_pairs(keys, graph.members if isinstance(graph, KeyedGraph) else keys)


def _take_items[T](queue: deque[T]) -> list[T]:
    """Remove and return the items of `queue`, to which another thread may be appending."""
    return [queue.popleft() for _ in range(len(queue))]
