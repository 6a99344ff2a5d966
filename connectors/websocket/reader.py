"""The task that keeps a feed connected, and decodes its frames into the tick queue.

A connection that is lost is reopened after a backoff delay. One that is still open is replaced if
the server announces a disconnect, or reports an error, which may concern only some symbols. It is
read until then, and if ticks have IDs, until its replacement has subscribed.
"""

import asyncio
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from websockets.frames import CloseCode
lazy import httpx

from streamts.connectors.backoff import Backoff
from streamts.connectors.reconnect import ReconnectLoop, RetryLimitError
from streamts.connectors.tick_queue import TickQueue
from streamts.connectors.websocket.connection import FeedConnection
from streamts.connectors.websocket.control import ControlKind, ControlMessage
from streamts.connectors.websocket.decoder import DecodeResult, FrameDecoder
from streamts.connectors.websocket.endpoint import WebSocketEndpoint
from streamts.connectors.websocket.error_reporter import DecodeErrorReporter
from streamts.connectors.websocket.errors import DisconnectedError, FeedError
from streamts.connectors.websocket.frame_buffer import FrameBatch
from streamts.connectors.websocket.session import (
    NORMAL_CLOSE_CODES,
    Messages,
    SessionOptions,
    WebSocketSession,
    encode_messages,
)
from streamts.connectors.websocket.subscriber import Subscriber
from streamts.connectors.websocket.tick_matrix import build_marker_row
from streamts.kernels.arrays import IntMatrix
from streamts.runtime.protocols import Source

RECOVERY_TIME = 5.0  # seconds without an error, after which a connection needs no tick to count


@dataclass(frozen=True)
class ReaderOptions:
    session: SessionOptions
    subscribe: Callable[[], Messages | None]
    reply: Callable[[Any], Messages | None] | None
    classify_message: Callable[[Any], ControlMessage | None]
    should_reconnect: bool
    backoff: Backoff
    max_connection_age: float  # seconds


class FeedReader:
    def __init__(
        self,
        source: Source,
        endpoint: WebSocketEndpoint,
        decoder: FrameDecoder,
        options: ReaderOptions,
    ) -> None:
        self._source, self._stats = source, source.stats
        self._endpoint, self._decoder, self._options = endpoint, decoder, options
        self._reporter = DecodeErrorReporter(
            source.name, source.stats, decoder.expected_format, endpoint.redact_text
        )
        self._loop = ReconnectLoop(source.name, options.backoff, source)
        self._connection: FeedConnection | None = None
        self._closing_tasks: set[asyncio.Task[None]] = set()
        self._has_ticks = self._has_messages = self._has_attempted = False
        self._handover_time = -math.inf
        self._is_covered = self._has_backfill = False
        self.subscriber: Subscriber | None = None
        self.last_connected_time = time.monotonic()
        """When it started or, if that is later, when it lost a connection that had messages."""

    @property
    def session(self) -> WebSocketSession | None:
        connection = self._connection
        return None if connection is None or connection.is_disconnected else connection.session

    @property
    def has_backlog(self) -> bool:
        return self._connection is not None and self._connection.session.has_backlog

    async def produce_ticks(self, queue: TickQueue[IntMatrix], has_backfill: bool) -> None:
        """Fill `queue` until the feed ends. Raise `FeedError` if it fails permanently."""
        self._has_attempted = self._is_covered = False
        self._has_backfill, self.last_connected_time = has_backfill, time.monotonic()
        self._loop.reset_failure_count()
        self._loop.clear_failure()
        try:
            await self._loop.run_with_retries(lambda: self._run_until_failure(queue))
        except RetryLimitError as error:
            raise FeedError(error.summary, self._source.name) from None
        finally:
            if self._closing_tasks:
                await asyncio.wait(self._closing_tasks)

    async def _run_until_failure(self, queue: TickQueue[IntMatrix]) -> None:
        """Read connections. Raise `DisconnectedError` to retry, or return to end the source."""
        try:
            standby = None
            while True:
                standby = await self._read_connection(standby or await self._open_session(), queue)
        except DisconnectedError as error:
            should_reconnect = self._options.should_reconnect
            if not should_reconnect and error.close_code in NORMAL_CLOSE_CODES:
                return
            reason = self._endpoint.redact_text(error.reason)
            # A message proves that the handshake is valid, but only a tick proves the subscription.
            is_verified = self._has_messages if error.close_code is None else self._has_ticks
            if not should_reconnect or (error.is_permanent and not is_verified):
                raise FeedError(reason, self._source.name) from None
            raise DisconnectedError(reason, retry_after=error.retry_after) from None

    async def _open_session(self) -> WebSocketSession:
        if self.subscriber:
            await self.subscriber.wait_for_symbols()
        self._stats.reconnects += self._has_attempted
        self._has_attempted = True
        try:
            subscriptions = encode_messages(self._options.subscribe())
        except (OSError, httpx.HTTPError) as error:  # such as a failed request for a token
            reason = f"subscribe raised {type(error).__name__}"
            raise DisconnectedError(reason) if self._has_ticks else error from None
        options = self._options.session._replace(subscriptions=subscriptions)
        return await self._endpoint.open_session(options)

    async def _read_connection(
        self, session: WebSocketSession, queue: TickQueue[IntMatrix]
    ) -> WebSocketSession | None:
        """Read `session` until it is replaced. Return its replacement, if that is already open."""
        self._connection = connection = FeedConnection(session)
        standby, updates = None, self.subscriber and self.subscriber.start_updates(session)
        try:
            if self._has_backfill and not self._is_covered:
                await self._enqueue_rows(build_marker_row(len(self._decoder.field_names)), queue)
            self._is_covered = False
            try:
                while not connection.is_replacement_ready:
                    await self._process_batch(connection, await session.receive_frames(), queue)
            except DisconnectedError as error:
                connection.is_disconnected = True
                if connection.has_messages:
                    self.last_connected_time = time.monotonic()
                self._stats.errors += error.close_code == CloseCode.MESSAGE_TOO_BIG
                self._reporter.warn_if_no_ticks(is_disconnected=True)
                if connection.replacement is None:
                    self._reset_backoff_if_stable(connection)
                    self._count_gap(connection)
                    raise
            assert connection.replacement is not None
            standby = await connection.replacement
            self._is_covered = standby is not None and connection.is_covered
            if not self._is_covered:
                if connection.has_ticks and not connection.is_disconnected:
                    self.last_connected_time = time.monotonic()
                self._count_gap(connection)
            return standby
        finally:
            self._connection = None
            if updates:
                updates.cancel()
                self._track_closing_task(updates)
            if standby is None:
                await connection.close()
            else:  # the closing handshake must not delay the ticks of `standby`
                connection.replacement = None
                standby.reset_receive_time()
                self._track_closing_task(asyncio.create_task(connection.close()))

    def _track_closing_task(self, task: asyncio.Task[None]) -> None:
        self._closing_tasks.add(task)
        task.add_done_callback(self._closing_tasks.discard)

    async def _process_batch(
        self, connection: FeedConnection, batch: FrameBatch, queue: TickQueue[IntMatrix]
    ) -> None:
        if batch.frames or batch.invalid_count:
            result = self._decoder.decode_frames(batch.frames, batch.receive_time)
            self._stats.messages += len(batch.frames) + batch.invalid_count
            self._has_messages = connection.has_messages = True
            if len(result.rows):
                self._has_ticks = connection.has_ticks = True
            for _ in range(batch.invalid_count):
                self._reporter.record_error("a text frame is not valid UTF-8")
            self._reporter.record_result(result)
            if self._options.reply is not None:
                await connection.session.send_replies(
                    self._build_replies(self._options.reply, result)
                )
            await self._enqueue_rows(result.rows, queue)
            for message in result.non_tick_messages:
                control = self._options.classify_message(message)
                is_claimed = self.subscriber and self.subscriber.claim_message(message, control)
                if control and not is_claimed:
                    self._handle_control_message(connection, control)
        else:
            self._reporter.warn_if_no_ticks()
        if connection.replacement is None:
            if connection.age >= self._options.max_connection_age:
                self._start_replacement(connection, None)
            elif self._source.failure is not None and (
                connection.has_ticks
                or (connection.session.was_active and connection.age >= RECOVERY_TIME)
            ):
                self._loop.clear_failure()

    async def _enqueue_rows(self, rows: IntMatrix, queue: TickQueue[IntMatrix]) -> None:
        for dropped_rows in await queue.put_chunk(rows):
            self._stats.dropped += len(dropped_rows)

    def _build_replies(
        self, reply: Callable[[Any], Messages | None], result: DecodeResult
    ) -> list[str | bytes]:
        replies = []
        for message in result.non_tick_messages + result.unparsed_frames:
            try:
                replies += encode_messages(reply(message))
            except Exception as error:  # as for `parse`, one message must not end the feed
                detail = f"{type(error).__name__}: {str(error)[:200]}"
                self._reporter.record_error(f"reply failed with {detail}")
        return replies

    def _handle_control_message(self, connection: FeedConnection, control: ControlMessage) -> None:
        reason = self._endpoint.redact_text(control.reason)
        if control.kind is ControlKind.SHUTDOWN_NOTICE:
            # Back off from a server that announces a disconnect on every connection.
            is_repeated = time.monotonic() - self._handover_time < self._options.backoff.longest
            self._handover_time = time.monotonic()
            self._start_replacement(connection, reason if is_repeated else None)
            return
        is_permanent = control.kind is ControlKind.REJECTION and not self._has_ticks
        if is_permanent or not self._options.should_reconnect:
            raise FeedError(reason, self._source.name)
        connection.error_count += 1
        self._start_replacement(connection, reason)

    def _start_replacement(self, connection: FeedConnection, failure: str | None) -> None:
        """Start to replace `connection`: at once, or after a backoff delay if `failure` is set."""
        if connection.replacement is None and self._options.should_reconnect:
            self._reset_backoff_if_stable(connection)
            connection.replacement = asyncio.create_task(self._open_standby(connection, failure))
            connection.replacement.add_done_callback(lambda _: connection.session.wake_reader())

    async def _open_standby(
        self, connection: FeedConnection, failure: str | None
    ) -> WebSocketSession | None:
        """Return a session that overlaps `connection`, or None if an overlap serves no purpose."""
        if failure is not None:
            await self._loop.wait_before_retry(failure)
        # Without IDs, an overlap would repeat ticks. And a rejected connection without ticks may
        # count against the server's connection limit.
        while (
            self._decoder.has_ids
            and not connection.is_disconnected
            and (connection.has_ticks or not connection.error_count)
        ):
            try:
                return await self._open_verified_session(connection)
            except DisconnectedError as error:
                failure, retry_after = self._endpoint.redact_text(error.reason), error.retry_after
            await self._loop.wait_before_retry(failure, retry_after)
        return None

    async def _open_verified_session(self, connection: FeedConnection) -> WebSocketSession:
        """Open a session, and raise `DisconnectedError` unless it is as good as `connection`."""
        standby = await self._open_session()
        try:
            await connection.wait_for_overlap(standby)
            if not connection.is_disconnected:
                result = self._decoder.decode_frames(standby.peek_frames(), 0)
                controls = filter(
                    None, map(self._options.classify_message, result.non_tick_messages)
                )
                errors = [item for item in controls if item.kind is not ControlKind.SHUTDOWN_NOTICE]
                if len(errors) > connection.error_count or (errors and not len(result.rows)):
                    raise DisconnectedError(errors[-1].reason)
                standby.check_open()
        except BaseException:
            await standby.close()
            raise
        return standby

    def _reset_backoff_if_stable(self, connection: FeedConnection) -> None:
        # A handshake alone does not reset the backoff: some servers accept and close at once.
        if connection.has_messages and connection.age >= self._options.backoff.longest:
            self._loop.reset_failure_count()

    def _count_gap(self, connection: FeedConnection) -> None:
        # With consecutive IDs, the deduplicator detects gaps exactly, and so does a backfill.
        is_filled = self._has_backfill and not self._source.uses_receipt_time
        is_exact = self._decoder.has_consecutive_ids or (
            is_filled and self._decoder.has_one_channel
        )
        if self._options.should_reconnect and not is_exact:
            self._stats.gaps += connection.has_ticks
