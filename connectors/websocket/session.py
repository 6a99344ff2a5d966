"""One open websocket connection: its subscriptions, pings and idle timeout."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
from websockets.frames import CloseCode

from streamts.connectors.websocket.client import ClientConnection
from streamts.connectors.websocket.errors import DisconnectedError
from streamts.connectors.websocket.frame_buffer import FrameBatch, FrameBuffer

type Message = str | bytes | Mapping[str, Any]
type Messages = Message | Sequence[Message]
REPLY_TIMEOUT = 10.0
NORMAL_CLOSE_CODES = CloseCode.NORMAL_CLOSURE, CloseCode.GOING_AWAY, CloseCode.NO_STATUS_RCVD


class SessionOptions(NamedTuple):
    subscriptions: list[str | bytes]
    subscription_interval: float
    pings: list[str | bytes]
    ping_interval: float
    idle_timeout: float
    is_pong_activity: bool  # whether a protocol pong resets `idle_timeout`, as a ping does
    as_bytes: bool  # whether text frames stay bytes, which avoids decoding them


class WebSocketSession:
    """Runs the tasks that subscribe, send pings, and detect a closed or idle connection."""

    def __init__(
        self, connection: ClientConnection, buffer: FrameBuffer, options: SessionOptions
    ) -> None:
        self._connection, self._buffer, self._options = connection, buffer, options
        self._close_frames = asyncio.create_task(connection.wait_for_close_frames())
        self._close_frames.add_done_callback(lambda _: buffer.wakeup.set())
        coroutines = [self._subscribe_and_ping(), self._track_idle_time()]
        self._tasks = [self._close_frames, *map(asyncio.create_task, coroutines)]
        self._idle_seconds, self._keepalive_count = 0.0, 0
        self._pong_count_at_ping: int | None = None
        self.is_subscribed = False
        """Whether every subscription has been sent."""
        self.was_active = False
        """Whether a message or a keepalive frame has arrived."""

    @property
    def pong_count(self) -> int:
        return self._buffer.pong_count

    @property
    def subscription_count(self) -> int:
        return len(self._options.subscriptions)

    @property
    def is_ping_unanswered(self) -> bool:
        """Whether nothing has arrived since the last ping, so that the peer may be unreachable."""
        return self._pong_count_at_ping == self._buffer.pong_count

    @property
    def has_backlog(self) -> bool:
        return bool(self._buffer.frames or self._buffer.invalid_count)

    async def receive_frames(self) -> FrameBatch:
        """Return the buffered frames. An idle connection periodically returns an empty batch."""
        buffer = self._buffer
        if not self.has_backlog:
            self.check_open()
        batch = await buffer.pop_frames()
        keepalive_count = buffer.ping_count + buffer.pong_count * self._options.is_pong_activity
        if batch.frames or batch.invalid_count or keepalive_count > self._keepalive_count:
            self._idle_seconds, self._keepalive_count, self.was_active = 0.0, keepalive_count, True
            self._pong_count_at_ping = None
        elif self._idle_seconds > self._options.idle_timeout:
            timeout = self._options.idle_timeout
            raise DisconnectedError(f"no message arrived within idle_timeout={timeout:g} s")
        return batch

    def check_open(self) -> None:
        """Raise `DisconnectedError` if the connection has closed."""
        if self._close_frames.done():
            raise _build_disconnect_error(*self._close_frames.result())

    def peek_frames(self) -> list[Any]:
        return self._buffer.peek_frames().frames

    def reset_receive_time(self) -> None:
        self._buffer.reset_receive_time()

    def wake_reader(self) -> None:
        """Make `receive_frames` return."""
        self._buffer.wakeup.set()

    async def send_message(self, message: str | bytes | None) -> None:
        """Send `message`, or a protocol ping if it is None."""
        await self._connection.send_message(message)

    async def send_replies(self, replies: list[str | bytes]) -> None:
        try:
            for reply in replies:
                async with asyncio.timeout(REPLY_TIMEOUT):
                    await self._connection.send_message(reply)
        except TimeoutError:
            raise DisconnectedError(f"a reply was not sent within {REPLY_TIMEOUT:g} s") from None

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        tasks = [*self._tasks, asyncio.create_task(self._connection.close_gracefully())]
        self._tasks.clear()  # their tracebacks refer to `self`; the cycle would retain the buffers
        try:
            await asyncio.wait(tasks)
        except asyncio.CancelledError:
            await asyncio.wait(tasks)  # bounded by CLOSE_TIMEOUT
            raise

    async def _subscribe_and_ping(self) -> None:
        for index, subscription in enumerate(self._options.subscriptions):
            if index and self._options.subscription_interval:
                await asyncio.sleep(self._options.subscription_interval)
            await self._connection.send_message(subscription)
        self.is_subscribed = True
        while True:
            # Pongs are not awaited, because they stay unread while a slow consumer pauses reading.
            await asyncio.sleep(self._options.ping_interval)
            self._pong_count_at_ping = self._buffer.pong_count
            for ping in self._options.pings or [None]:  # type: ignore[list-item]
                await self._connection.send_message(ping)

    async def _track_idle_time(self) -> None:
        """Accumulate idle time in fixed steps, so that a blocked event loop does not add to it."""
        step = min(self._options.idle_timeout / 4, 1.0)
        while True:
            await asyncio.sleep(step)
            self._idle_seconds += step
            self._buffer.wakeup.set()


def encode_messages(messages: Messages | None) -> list[str | bytes]:
    items = [messages] if isinstance(messages, str | bytes | Mapping) else messages or []
    return [
        item if isinstance(item, str | bytes) else msgspec.json.encode(item).decode()
        for item in items
    ]


def _build_disconnect_error(received: Any, sent: Any) -> DisconnectedError:
    """Return the error that describes the `received` and `sent` close frames."""
    if sent is not None and sent.code == CloseCode.MESSAGE_TOO_BIG:
        return DisconnectedError("a frame was larger than max_size", CloseCode.MESSAGE_TOO_BIG)
    if sent is not None:
        return DisconnectedError(f"the server violated the websocket protocol: {sent.reason!r}")
    if received is None:
        return DisconnectedError("the connection was lost")
    code = int(received.code) or CloseCode.NO_STATUS_RCVD
    reason = f" {received.reason!r}" if received.reason else ""
    return DisconnectedError(
        f"the server closed the connection with code {code}{reason}",
        code,
        is_permanent=code == CloseCode.POLICY_VIOLATION,
    )
