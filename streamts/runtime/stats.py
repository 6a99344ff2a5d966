"""A run's counters."""

import copy
import time
from collections import Counter
from dataclasses import dataclass
from typing import Any

from streamts.runtime.alerts.feed_alert import FeedAlert
from streamts.runtime.live.checkpointer import Checkpointer
from streamts.runtime.live.feed_monitor import FeedMonitor
from streamts.runtime.live.pipeline import Pipeline
from streamts.runtime.live.source_reader import SourceReader
from streamts.runtime.protocols import SourceStats


@dataclass(frozen=True)
class RunStats:
    """The graph's counters can be read from it directly too, as in `stats.late`.

    Attributes
    ----------
    graph : GraphStats
        The graph's counters.
    sources, sinks : dict
        The `stats` of each source and sink, by name.
    silent : list of str
        The sources that are silent or stalled, or have a key that is.
    feed_alerts : list of FeedAlert
        The active feed alerts.
    fired_alerts, active_alerts : dict
        The number of alerts fired in this run, and of those unresolved, by name and severity.
    unread_alerts, unread_rows : int
        The alerts and rows that an iterator missed because it was too far behind.
    emitted_rows, waiting_batches : int
        The rows passed to the sinks in this run, and the batches queued for iteration.
    overlap : int
        The live ticks that the history already had.
    checkpoints : int
        The number of checkpoints stored.
    checkpoint_age : float or None
        The seconds since the last checkpoint.
    """

    graph: Any
    sources: dict[str, SourceStats]
    sinks: dict[str, Any]
    silent: list[str]
    feed_alerts: list[FeedAlert]
    fired_alerts: dict[tuple[str, str], int]
    active_alerts: dict[tuple[str, str], int]
    unread_alerts: int
    emitted_rows: int
    unread_rows: int
    waiting_batches: int
    overlap: int
    checkpoints: int
    checkpoint_age: float | None

    def __getattr__(self, name: str) -> Any:
        if name == "graph":  # not yet set, as while copying
            raise AttributeError(name)
        return getattr(self.graph, name)

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)


def collect_stats(
    pipeline: Pipeline,
    reader: SourceReader,
    monitor: FeedMonitor,
    checkpointer: Checkpointer | None,
) -> RunStats:
    names, overlap = [origin.name for origin in reader.origins], pipeline.router.state.overlap
    sinks, alerts = pipeline.sinks.by_name.items(), list(monitor.standing_alerts.values())
    silent = {alert.source for alert in alerts if alert.state in ("silent", "stalled")}
    saved_at = checkpointer.saved_at if checkpointer else None
    return RunStats(
        graph=pipeline.executor.get_stats(),
        sinks={name: copy.copy(sink.stats) for name, sink in sinks if hasattr(sink, "stats")},
        sources={n: copy.copy(s.stats) for n, s in zip(names, reader.sources, strict=True)},
        silent=[name for name in names if name in silent],
        feed_alerts=alerts,
        fired_alerts=dict(pipeline.alert_log.fired_counts),
        active_alerts=dict(
            Counter((a.name, a.severity) for a in pipeline.sinks.alert_detector.get_active_alerts())
        ),
        unread_alerts=pipeline.alert_log.skipped_count,
        emitted_rows=pipeline.emitted_rows,
        unread_rows=pipeline.output_queue.discarded_rows,
        waiting_batches=len(pipeline.output_queue.batches),
        overlap=overlap.dropped_count if overlap else 0,
        checkpoints=checkpointer.count if checkpointer else 0,
        checkpoint_age=saved_at and time.monotonic() - saved_at,
    )
