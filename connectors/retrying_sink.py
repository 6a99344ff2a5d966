"""The base class of sinks that queue messages until a remote service acknowledges them."""

import asyncio
import contextlib
import logging
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from streamts.connectors.backoff import Backoff, parse_seconds
from streamts.connectors.reconnect import ReconnectLoop, TransientError
from streamts.durations import Duration
from streamts.operators.arguments import validate_integer
from streamts.runtime.protocols import Sink
from streamts.time_format import format_rfc3339

logger = logging.getLogger("streamts")


@dataclass
class DeliveryStats:
    sent: int = 0
    failures: int = 0  # attempts that failed with a transient error
    dropped: int = 0  # messages discarded without delivery


class RetryingSink[Message](Sink, ABC):
    """Delivers messages from a background task, in order and at least once.

    The sink's position contains the pending messages, so a checkpoint preserves them.
    """

    def __init__(
        self, name: str, capacity: int, backoff: Backoff | None, grace: float | Duration
    ) -> None:
        self.name = name
        self.stats = DeliveryStats()
        self._capacity = validate_integer("capacity", capacity)
        self._reconnect_loop = ReconnectLoop(name, backoff or Backoff())
        self._grace_period = parse_seconds("grace", grace)
        self._pending_messages: deque[Message] = deque()
        self._sender: asyncio.Task[None] | None = None
        self._is_released = self._is_checkpointed = False

    @property
    def pending(self) -> int:
        """The number of messages that the service has not acknowledged."""
        return len(self._pending_messages)

    async def open(self, schema: pa.Schema, position: Any = None) -> None:
        self._pending_messages = deque(position["waiting"] if position else ())
        self._message_added, self._state_changed = asyncio.Event(), asyncio.Event()
        self._reconnect_loop.reset_failure_count()
        self._is_released = self._is_checkpointed = False
        sending = self._reconnect_loop.run_with_retries(self._run_connection)
        self._sender = asyncio.create_task(sending, name=self.name)
        self._sender.add_done_callback(lambda _: self._state_changed.set())

    async def commit(self) -> Any:
        self._check_sender()
        self._is_checkpointed = True
        return {"waiting": list(self._pending_messages)}

    def release(self) -> None:
        if self._sender:
            self._is_released = True
            self._state_changed.set()

    async def close(self) -> None:
        """Wait up to `grace` for the pending messages, and stop sending.

        Without a checkpoint, wait again for as long as each grace period delivers a message.
        """
        if self._sender is None:
            return
        try:
            while previous_count := self.pending:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(self._grace_period):
                        await self._wait_until(lambda: not self._pending_messages)
                if self._is_checkpointed or self.pending == previous_count:
                    break
        finally:
            sender, self._sender = self._sender, None
            sender.cancel()
            await asyncio.wait([sender])
            if self._pending_messages:
                logger.warning(
                    "%s: closing with %d unsent messages, which are lost without a checkpoint",
                    self.name,
                    self.pending,
                )
        if not sender.cancelled():
            sender.result()

    @abstractmethod
    async def _send_messages(self) -> None:
        """Connect and send until cancelled, calling `_mark_delivered` after each delivery.

        Raise `TransientError` to be called again after a backoff delay.
        """

    async def _run_connection(self) -> None:
        try:
            await self._send_messages()
        except TransientError:
            self.stats.failures += 1
            raise

    def _enqueue_message(self, message: Message) -> None:
        self._pending_messages.append(message)
        self._message_added.set()

    def _mark_delivered(self, count: int) -> None:
        """Record that the service acknowledged the oldest `count` messages."""
        self.stats.sent += count
        self._dequeue_messages(count)

    def _dequeue_messages(self, count: int) -> None:
        for _ in range(count):
            self._pending_messages.popleft()
        self._reconnect_loop.reset_failure_count()
        self._state_changed.set()

    async def _wait_for_messages(self) -> None:
        while not self._pending_messages:
            self._message_added.clear()
            await self._message_added.wait()

    async def _wait_for_capacity(self) -> None:
        await self._wait_until(lambda: self._is_released or self.pending < self._capacity)

    async def _wait_until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            self._check_sender()
            self._state_changed.clear()
            await self._state_changed.wait()

    def _check_sender(self) -> None:
        """Raise if the sink is not open, or re-raise the exception that ended the sender task."""
        if self._sender is None:
            raise RuntimeError(f"{self.name} is not open")
        if self._sender.done():
            self._sender.result()


def convert_to_json_rows(batch: pa.RecordBatch) -> list[dict[str, Any]]:
    """Return the rows of `batch` as JSON-serializable dicts."""
    times = batch["time"].cast(pa.int64()).to_pylist()
    rows = batch.drop_columns("time").to_pylist()
    return [{"time": format_rfc3339(time), **row} for time, row in zip(times, rows, strict=True)]
