"""A run's counters and outputs as Prometheus metrics. Nothing is put in the global registry."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from prometheus_client import CollectorRegistry, generate_latest, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from streamts.errors import ArgumentError
from streamts.graph.arrow.schema import read_alert_rules
from streamts.operators.arguments import validate_integer
from streamts.runtime.live.latest_values import LatestValues
from streamts.runtime.stats import RunStats

# Each is (attribute, name after "streamts_", help).
RUN_COUNTERS = [
    ("ticks", "ticks", "Ticks passed to the graph"),
    ("late", "late_ticks", "Ticks that arrived after their bar had closed"),
    ("wild", "wild_ticks", "Ticks far ahead of those around them, rejected"),
    ("unknown", "unknown_ticks", "Ticks of a key that is not an input"),
    ("missing", "missing_ticks", "Ticks with no usable value"),
    ("outside_session", "outside_session_ticks", "Ticks outside the trading sessions"),
    ("overlap", "overlap_ticks", "Live ticks that the history already had"),
    ("rows", "rows", "Rows computed"),
    ("skipped_rows", "skipped_rows", "Empty bars in long gaps, not emitted"),
    ("closed_early", "bars_closed_early", "Bars closed because too many were open"),
    ("emitted_rows", "emitted_rows", "Rows passed to the sinks"),
    ("unread_rows", "unread_rows", "Rows discarded because nothing iterated"),
    ("unread_alerts", "unread_alerts", "Alerts skipped by an iterator that was too far behind"),
    ("checkpoints", "checkpoints", "Checkpoints stored"),
]
RUN_GAUGES = [
    ("waiting_batches", "waiting_batches", "Batches queued for iteration"),
    ("pending", "pending_ticks", "Ticks far from the current timeline, not yet decided on"),
    ("checkpoint_age", "checkpoint_age_seconds", "Time since the last checkpoint"),
]
SOURCE_COUNTERS = [
    ("messages", "messages", "Messages received"),
    ("ticks", "source_ticks", "Ticks yielded"),
    ("errors", "source_errors", "Messages that could not be read"),
    ("duplicates", "duplicates", "Ticks dropped as duplicates"),
    ("gaps", "gaps", "Intervals in which the feed lost ticks"),
    ("backfilled", "backfilled_ticks", "Missed ticks that were fetched afterwards"),
    ("dropped", "dropped_ticks", "Ticks discarded by a full queue"),
    ("reconnects", "reconnects", "Reconnections"),
]
SOURCE_GAUGES = [
    ("lag", "feed_lag_seconds", "From the time of the latest tick to its receipt"),
    ("is_silent", "feed_silent", "1 while the source or one of its keys is silent or stalled"),
]
FEED_ALERT_GAUGES = [("is_standing", "feed_alert", "1 for each feed alert that stands")]
ALERT_COUNTERS = [("fired", "alerts", "Alerts that have fired")]
ALERT_GAUGES = [("active", "active_alerts", "Alerts that have fired and not been resolved")]
OUTPUT_GAUGES = [("value", "output", "The current value of an output column")]
OMISSION_GAUGES = [("count", "omitted_outputs", "Current output values that exceed the limit")]
SINK_COUNTERS = [
    ("sent", "sink_messages", "Messages that a service has accepted"),
    ("failures", "sink_failures", "Attempts to send that failed"),
    ("dropped", "sink_dropped_messages", "Messages that were discarded"),
    ("connections", "sink_connections", "Clients that connected"),
    ("refused", "sink_refused_clients", "Clients refused because there were too many"),
    ("too_slow", "sink_slow_clients", "Clients disconnected for being too slow"),
]
INPUT_GAUGES = [
    ("age", "input_age_seconds", "From the last tick of a key to the newest of any"),
    ("share", "input_share_ratio", "Fraction of the bars in which a key ticked"),
]
MAX_KEYS = 1000  # with more, a series for each would overload Prometheus
DEFAULT_MAX_OUTPUTS = 10_000


class Metrics(Collector):
    """A collector, which can also be registered in the application's registry."""

    def __init__(self, read_stats: Callable[[], RunStats], latest_values: LatestValues) -> None:
        self._read_stats, self._latest_values = read_stats, latest_values
        rules = read_alert_rules(latest_values.schema).values()
        self._alert_labels = [(rule.name, rule.severity) for rule in rules]
        self.select_outputs()
        self._registry = CollectorRegistry()
        self._registry.register(self)

    def select_outputs(
        self, columns: str | Sequence[str] | None = None, limit: int = DEFAULT_MAX_OUTPUTS
    ) -> None:
        """Choose the series of the gauge `streamts_output`.

        Parameters
        ----------
        columns : str or sequence of str, optional
            The columns to export. By default, all except vectors and events.
        limit : int, default 10,000
            The maximum number of series. The first keys by name, and the first columns, are kept.
        """
        available = self._latest_values.scalar_columns
        names = available if columns is None else [columns] if isinstance(columns, str) else columns
        if unknown := [name for name in names if name not in available]:
            raise ArgumentError("columns", f"column names from {available}", unknown)
        self._selection = list(dict.fromkeys(names)), validate_integer("limit", limit, 0)

    def text(self) -> str:
        """Return the metrics in Prometheus's text format."""
        return generate_latest(self._registry).decode()

    def serve(self, port: int, host: str) -> tuple[int, Callable[[], None]]:
        """Serve from a thread. Return the port, and a blocking function that stops it."""
        server, thread = start_http_server(port, host, self._registry)

        def stop_server() -> None:
            server.shutdown()
            server.server_close()
            thread.join()

        return server.server_port, stop_server

    def collect(self) -> Iterator[Metric]:
        stats = self._read_stats()
        run = {(): {**vars(stats.graph), **vars(stats)}}
        sources = {
            (name,): {**vars(source), "is_silent": name in stats.silent}
            for name, source in stats.sources.items()
        }
        sinks = {(name,): vars(sink) for name, sink in stats.sinks.items()}
        inputs = stats.inputs if len(stats.inputs) <= MAX_KEYS else {}
        keys = {(key,): vars(counts) for key, counts in inputs.items()}
        faults = {(a.source, a.key or "", a.state): {"is_standing": 1} for a in stats.feed_alerts}
        # A counter that begins at 0 lets `increase` see its first alert.
        alerts = {
            labels: {
                "fired": stats.fired_alerts.get(labels, 0),
                "active": stats.active_alerts.get(labels, 0),
            }
            for labels in [*self._alert_labels, *stats.fired_alerts, *stats.active_alerts]
        }
        current, omitted_count = self._latest_values.read_current(*self._selection)
        outputs = {(column, key): {"value": float(value)} for key, column, value in current}
        groups: list[tuple[Any, list[tuple[str, str, str]], list[str], dict[Any, Any]]] = [
            (CounterMetricFamily, RUN_COUNTERS, [], run),
            (GaugeMetricFamily, RUN_GAUGES, [], run),
            (CounterMetricFamily, SOURCE_COUNTERS, ["source"], sources),
            (GaugeMetricFamily, SOURCE_GAUGES, ["source"], sources),
            (GaugeMetricFamily, FEED_ALERT_GAUGES, ["source", "key", "state"], faults),
            (CounterMetricFamily, ALERT_COUNTERS, ["name", "severity"], alerts),
            (GaugeMetricFamily, ALERT_GAUGES, ["name", "severity"], alerts),
            (GaugeMetricFamily, OUTPUT_GAUGES, ["column", "key"], outputs),
            (GaugeMetricFamily, OMISSION_GAUGES, [], {(): {"count": omitted_count}}),
            (CounterMetricFamily, SINK_COUNTERS, ["sink"], sinks),
            (GaugeMetricFamily, INPUT_GAUGES, ["key"], keys),
        ]
        for family_class, metrics, labels, samples in groups:
            for attribute, name, description in metrics:
                family = family_class(f"streamts_{name}", description, labels=labels)
                for label_values, values in samples.items():
                    if values.get(attribute) is not None:
                        family.add_metric(label_values, values[attribute])
                yield family
