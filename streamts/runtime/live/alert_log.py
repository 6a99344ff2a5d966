"""A live run's latest alerts, and the iterators over them."""

import asyncio
import logging
from collections import Counter, deque
from collections.abc import Awaitable, Callable
from typing import Self

from streamts.runtime.alerts.event import AlertEvent

logger = logging.getLogger("streamts")

MAX_UNREAD_ALERTS = 10_000
MAX_RECENT_ALERTS = 1000


class AlertLog:
    """Appending never waits: an iterator that falls too far behind skips the oldest alerts."""

    def __init__(self) -> None:
        self.fired_counts = Counter[tuple[str, str]]()
        """By name and severity, in this run."""
        self.skipped_count = 0
        self._alerts: deque[AlertEvent] = deque(maxlen=MAX_UNREAD_ALERTS)
        # Positions count every alert that was ever appended.
        self._start = self._end = self._first_unread = 0
        self._is_iterated = self._is_closed = False
        self._changed = asyncio.Event()

    def append(self, alert: AlertEvent) -> None:
        if alert.state == "firing" and alert.time == alert.start:
            self.fired_counts[alert.name, alert.severity] += 1
        self._alerts.append(alert)
        self._end += 1
        self._changed.set()

    def get_recent_alerts(self) -> list[AlertEvent]:
        """Any thread may call it."""
        return list(self._alerts)[-MAX_RECENT_ALERTS:]

    def save(self) -> tuple[list[AlertEvent], int]:
        """Return the alerts for a checkpoint, and how many of the last ones are unread."""
        unread_count = min(self._end - self._first_unread, len(self._alerts)) * self._is_iterated
        return list(self._alerts)[-max(unread_count, MAX_RECENT_ALERTS) :], unread_count

    def restore(self, alerts: list[AlertEvent], unread_count: int) -> None:
        """Call it before any alert is appended, and before any iterator is created."""
        self._alerts.extend(alerts)
        self._end = len(alerts)
        self._start = self._first_unread = self._end - unread_count
        self._is_iterated = unread_count > 0

    def close(self) -> None:
        self._is_closed = True
        self._changed.set()

    def create_iterator(
        self, only_new: bool, wait_for_end: Callable[[], Awaitable[None]]
    ) -> AlertIterator:
        self._is_iterated = True
        position = self._end if only_new else max(self._start, self._end - len(self._alerts))
        return AlertIterator(self, position, wait_for_end)

    async def read_alert(self, position: int) -> tuple[AlertEvent | None, int]:
        """Return the first retained alert from `position` on, and the position after it."""
        while position >= self._end:
            if self._is_closed:
                return None, position
            self._changed.clear()
            await self._changed.wait()
        if (skipped_count := self._end - len(self._alerts) - position) > 0:
            if not self.skipped_count:
                template = "iterate_alerts is over %d alerts behind; skipping the oldest"
                logger.warning(template, len(self._alerts))
            self.skipped_count += skipped_count
            position += skipped_count
        self._first_unread = max(self._first_unread, position + 1)
        return self._alerts[position - self._end], position + 1


class AlertIterator:
    """Not an async generator, because after a `break` its finalizer would start a task."""

    def __init__(
        self, log: AlertLog, position: int, wait_for_end: Callable[[], Awaitable[None]]
    ) -> None:
        self._log, self._position, self._wait_for_end = log, position, wait_for_end

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> AlertEvent:
        alert, self._position = await self._log.read_alert(self._position)
        if alert is None:
            await self._wait_for_end()
            raise StopAsyncIteration
        return alert
