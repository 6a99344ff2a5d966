"""The reconnect loop of every network source and sink."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from streamts.connectors.backoff import Backoff
from streamts.errors import StreamtsError
from streamts.runtime.protocols import Source

logger = logging.getLogger("streamts")

MAX_RETRY_AFTER = 3_600.0  # seconds


class TransientError(StreamtsError):
    """A connection failed, and a retry may succeed.

    `reason` is logged, so it must contain no secret. `retry_after` is the delay in seconds that
    the server requested.
    """

    def __init__(self, reason: str, retry_after: float = 0.0) -> None:
        super().__init__(reason)
        self.reason, self.retry_after = reason, retry_after


class RetryLimitError(StreamtsError, ConnectionError):
    """The connector `name` failed `attempt_count` times in a row, which exceeds its retry limit."""

    def __init__(self, name: str, attempt_count: int, reason: str) -> None:
        self.summary = f"retry limit reached after {attempt_count} attempts: {reason}"
        super().__init__(f"{name}: {self.summary}")
        self.name, self.attempt_count, self.reason = name, attempt_count, reason

    def __reduce__(self) -> tuple[type, tuple[str, int, str]]:
        return type(self), (self.name, self.attempt_count, self.reason)


class ReconnectLoop:
    """Retries a connection with `backoff`, and logs each failure under `name`.

    What proves a connection healthy depends on the protocol, so the connector decides when to call
    `reset_failure_count`. A source passes itself as `source`: each failure then sets its `failure`
    to the reason, until it calls `clear_failure`.
    """

    def __init__(self, name: str, backoff: Backoff, source: Source | None = None) -> None:
        self._name, self._backoff, self._source = name, backoff, source
        self.clear_failure()
        self.failure_count = 0
        """The number of consecutive failures."""

    def reset_failure_count(self) -> None:
        self.failure_count = 0

    def set_failure(self, reason: str | None) -> None:
        """Set `source.failure` to `reason`, which must contain no secret."""
        if self._source is not None:
            self._source.failure = reason

    def clear_failure(self) -> None:
        """Record that the connection works again. This does not reset the backoff."""
        self.set_failure(None)

    async def run_with_retries(self, run_connection: Callable[[], Awaitable[None]]) -> None:
        """Call `run_connection` until it returns, or raises anything but `TransientError`."""
        while True:
            try:
                return await run_connection()
            except TransientError as error:
                # Keep no reference to `error`: its traceback holds the connection's buffers.
                reason, retry_after = error.reason, error.retry_after
            await self.wait_before_retry(reason, retry_after)

    async def wait_before_retry(self, reason: str, retry_after: float = 0.0) -> None:
        """Count and log a failure, and sleep for the backoff delay plus `retry_after` seconds."""
        self.failure_count += 1
        self.set_failure(reason)
        if self._backoff.is_exhausted(self.failure_count):
            raise RetryLimitError(self._name, self.failure_count, reason)
        delay = retry_after + self._backoff.compute_delay(self.failure_count)
        logger.warning("%s: %s; retrying in %.3g s", self._name, reason, delay)
        await asyncio.sleep(delay)


def parse_retry_after(header: str) -> float:
    """Return the delay in the Retry-After `header`, or 0 unless it is a number of seconds.

    >>> parse_retry_after("5"), parse_retry_after("86400"), parse_retry_after("")
    (5.0, 3600.0, 0.0)
    """
    return min(float(header), MAX_RETRY_AFTER) if header.isdecimal() else 0.0
