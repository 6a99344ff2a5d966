"""The task that reports idle feeds to the graph, and raises and clears feed alerts."""

import asyncio
import contextlib
import logging
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence

from streamts.durations import SECOND
from streamts.graph.rejected_ticks import ClockStep, RejectedTick
from streamts.graph.sources import KeyActivity
from streamts.runtime.alerts.feed_alert import FeedAlert
from streamts.runtime.live.idle_monitor import Fault, Feed, IdleMonitor
from streamts.runtime.live.loss_monitor import LossMonitor
from streamts.runtime.live.market_monitor import MarketMonitor
from streamts.runtime.live.pipeline import Pipeline
from streamts.runtime.live.source_reader import SourceReader
from streamts.runtime.routing.log_entries import LogEntry

logger = logging.getLogger("streamts")

MAX_RECENT_ALERTS = 1000
MIN_INTERVAL, MAX_INTERVAL = SECOND // 500, SECOND // 4
INTERVAL_PER_KEY = 20_000  # nanoseconds, which keeps the checks to about 1% of the time


class FeedMonitor:
    def __init__(self, pipeline: Pipeline, reader: SourceReader) -> None:
        self._pipeline, self._reader, builder = pipeline, reader, pipeline.executor.builder
        self.recent_alerts: deque[FeedAlert] = deque(maxlen=MAX_RECENT_ALERTS)
        self.standing_alerts: dict[Feed, FeedAlert] = {}
        bar_timeout = builder.schedule.max_bar_length + builder.lateness
        self._idle_monitor = IdleMonitor(reader.origins, builder.idle_after, bar_timeout)
        self._loss_monitor = LossMonitor(builder.idle_after)
        self._market: MarketMonitor | None = None
        self._idle_faults: dict[Feed, Fault] = {}
        self._inherited_alerts: dict[Feed, FeedAlert] = {}
        self._alerting_partitions: dict[str | None, object] = {}
        self._idle_after, self._elapsed = builder.idle_after, 0
        self._interval = min(max(builder.idle_after // 10, MIN_INTERVAL), MAX_INTERVAL)

    def get_uncleared_alerts(self) -> list[FeedAlert]:
        return list((self._inherited_alerts | self.standing_alerts).values())

    def inherit_alerts(self, alerts: Sequence[FeedAlert]) -> None:
        """Clear the previous run's alerts too, unless they recur within twice `idle_after`."""
        indices = {origin.name: index for index, origin in enumerate(self._reader.origins)}
        self._inherited_alerts = {
            (indices[a.source], a.key): a for a in alerts if a.source in indices
        }

    @contextlib.contextmanager
    def listen_to_faults(self) -> Iterator[None]:
        faults = self._pipeline.executor.faults
        faults.tick_listeners.append(self._record_rejected_tick)
        faults.step_listeners.append(self._record_clock_step)
        self._record_totals()
        try:
            yield
        finally:
            faults.tick_listeners.remove(self._record_rejected_tick)
            faults.step_listeners.remove(self._record_clock_step)

    async def check_periodically(self) -> None:
        pipeline, executor, interval = self._pipeline, self._pipeline.executor, self._interval
        if clock := executor.session_clock:
            self._market = MarketMonitor(clock, executor.builder.lateness, self._idle_after)
        while True:
            # Only this sleep counts as idle time, and not the time in which the run was busy.
            await asyncio.sleep(interval / SECOND)
            async with pipeline:
                if pipeline.router.has_ended:
                    return
                if executor.has_pending_ticks:
                    await pipeline.submit_local_time()
                state, activity = pipeline.router.state, executor.get_key_activity()
                running = [i for i in range(len(state.origins)) if i not in state.ended_sources]
                is_current = {i: self._reader.is_current(i) for i in running}
                entries = self._check_feeds(activity, is_current, interval)
                await self.report_losses(interval)
                for entry in entries:
                    await pipeline.submit(entry)
            interval = max(self._interval, INTERVAL_PER_KEY * activity.marks.size)

    async def report_losses(self, elapsed: int = 0) -> None:
        """Raise an alert for each new fault, and clear those that have ended."""
        self._record_totals()
        faults = self._loss_monitor.check_feeds(elapsed)
        # That a whole source has stopped matters more than what it has lost, and for a key less.
        for feed, fault in self._idle_faults.items():
            if feed[1] is None or feed not in faults:
                faults[feed] = fault
        for index, source in enumerate(self._reader.sources):
            if source.failure:
                faults[index, None] = Fault(
                    "failing", detail=f"is retrying after: {source.failure}"
                )
        self._elapsed += elapsed
        inherited = self._inherited_alerts if self._elapsed >= 2 * self._idle_after else {}
        for feed, alert in (inherited | self.standing_alerts).items():
            if feed not in faults:
                duration = time.time_ns() - alert.time + round(alert.seconds * SECOND)
                detail = f"has recovered after {duration / SECOND:.3g} s" if alert.detail else ""
                await self._raise_alert(feed, Fault("resumed", duration, detail))
        for feed, fault in faults.items():
            if self._is_new_fault(feed, fault):
                await self._raise_alert(feed, fault)
        await self._resolve_removed_alerts()

    async def _resolve_removed_alerts(self) -> None:
        """No row will resolve the alert of an output, a key or a source that has been removed."""
        pipeline, detector = self._pipeline, self._pipeline.sinks.alert_detector
        members = getattr(pipeline.executor, "known_labels", {None: None})
        if not detector.has_tracked_alerts:
            return
        await pipeline.flush()  # the last rows of a key that has just been removed
        previous = self._alerting_partitions
        self._alerting_partitions = current = dict[str | None, object]()
        for column in detector.columns:
            current |= {key: members.get(key) for key in column.active_alerts}
            # A key that was removed and added again has a new partition, which starts cold.
            keys = column.active_alerts.keys() & previous.keys()
            column.mark_unverified(key for key in keys if previous[key] is not current[key])
        sources = [origin.name for origin in self._reader.origins]
        for alert in detector.resolve_removed(sources, members):
            await pipeline.sinks.write_alert(alert)

    def _check_feeds(
        self, activity: KeyActivity, is_current: Mapping[int, bool], elapsed: int
    ) -> list[LogEntry]:
        """While the market is closed, the idle timers stand still."""
        market, now = self._market, time.time_ns()
        entries: list[LogEntry] = []
        if market:
            market.record_activity(activity, is_current, now)
        if not market or market.is_open(now):
            owners = self._pipeline.router.state.owners
            entries, self._idle_faults = self._idle_monitor.check_feeds(
                activity, is_current, owners, elapsed
            )
        if market and not any(self._reader.origins[source].ordered for source in is_current):
            idle_sources = [s for s in is_current if self._idle_monitor.is_source_idle(s)]
            if entry := market.check_session_end(is_current, idle_sources, now):
                entries.append(entry)
        return entries

    def _is_new_fault(self, feed: Feed, fault: Fault) -> bool:
        if (alert := self.standing_alerts.get(feed)) is None or alert.state != fault.state:
            return True
        has_new_cause = fault.state == "failing" and fault.detail != alert.detail
        return has_new_cause and time.time_ns() - alert.time >= self._idle_after

    async def _raise_alert(self, feed: Feed, fault: Fault) -> None:
        name, seconds = self._reader.origins[feed[0]].name, round(fault.duration / SECOND, 3)
        alert = FeedAlert(name, feed[1], fault.state, seconds, time.time_ns(), fault.detail)
        self._inherited_alerts.pop(feed, None)
        # The dict is replaced, not modified, because other threads read it.
        others = {other: a for other, a in self.standing_alerts.items() if other != feed}
        self.standing_alerts = others if fault.state == "resumed" else others | {feed: alert}
        logger.log(
            logging.INFO if fault.state == "resumed" else logging.WARNING, "%s", alert.message
        )
        self.recent_alerts.append(alert)
        await self._pipeline.sinks.alert(alert)

    def _record_totals(self) -> None:
        overlap_counts = self._pipeline.router.overlap_counts
        for index, source in enumerate(self._reader.sources):
            self._loss_monitor.record_total("gap", (index, None), source.stats.gaps)
            self._loss_monitor.record_total("dropped", (index, None), source.stats.dropped)
            self._loss_monitor.record_total("overlap", (index, None), overlap_counts[index])

    def _record_rejected_tick(self, tick: RejectedTick) -> None:
        self._loss_monitor.record_loss(tick.reason, self._get_feed(tick.key))

    def _record_clock_step(self, step: ClockStep) -> None:
        note = f"{step.length / SECOND:+,.0f} s"
        self._loss_monitor.record_loss("clock_step", self._get_feed(step.key), note=note)

    def _get_feed(self, key: str) -> Feed:
        source = self._pipeline.router.state.owners.get(key, 0)
        return min(source, len(self._reader.sources) - 1), key  # a replayed log may have had more
