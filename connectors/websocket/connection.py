"""The state of one connection, and the rules for replacing it."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from streamts.connectors.polling import wait_until
from streamts.connectors.websocket.session import WebSocketSession

OVERLAP = 1.0  # seconds for which both connections are subscribed, before the old one is closed
PONG_TIMEOUT = 10.0


@dataclass(eq=False)
class FeedConnection:
    session: WebSocketSession
    start_time: float = field(default_factory=time.monotonic)
    has_messages: bool = False
    has_ticks: bool = False
    error_count: int = 0  # error messages from the server
    is_disconnected: bool = False
    is_covered: bool = False  # whether its replacement subscribed before it disconnected
    replacement: asyncio.Task[WebSocketSession | None] | None = None
    """Returns the next session, or None if this one must be closed before the next is opened."""

    @property
    def age(self) -> float:
        return time.monotonic() - self.start_time

    @property
    def is_replacement_ready(self) -> bool:
        task = self.replacement
        return task is not None and task.done() and not self.session.has_backlog

    async def wait_for_overlap(self, standby: WebSocketSession) -> None:
        """Wait until this connection has received every tick that precedes those of `standby`."""
        await self._wait_until(lambda: standby.is_subscribed)
        self.is_covered = not self.is_disconnected
        await self._wait_until(lambda: False, OVERLAP)
        # The pong follows all earlier frames, including those that backpressure has delayed.
        pong_count = self.session.pong_count
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(PONG_TIMEOUT):
                await self.session.send_message(None)
                await self._wait_until(lambda: self.session.pong_count > pong_count)

    async def close(self) -> None:
        """Close the session, and its replacement unless `replacement` was set to None."""
        task, self.replacement = self.replacement, None
        try:
            if task is not None:
                task.cancel()
                await asyncio.wait([task])
                if not (task.cancelled() or task.exception()) and (standby := task.result()):
                    await standby.close()
        finally:
            await self.session.close()

    async def _wait_until(self, condition: Callable[[], bool], timeout: float = 60.0) -> None:  # noqa: ASYNC109
        """Poll until `condition` holds, this connection ends, or `timeout` seconds have elapsed."""
        await wait_until(lambda: condition() or self.is_disconnected, timeout)
