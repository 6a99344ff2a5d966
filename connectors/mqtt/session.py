"""The persistent session of an MQTT source: its connections, its backlog and its gaps."""

import asyncio
import contextlib
import logging
import math
import time
from typing import TYPE_CHECKING, Never

from streamts.connectors.mqtt.broker import Broker
from streamts.connectors.mqtt.errors import ConnectionLostError
from streamts.connectors.mqtt.packet_ids import PacketIdSequence
from streamts.connectors.mqtt.subscriptions import Subscriptions
from streamts.connectors.reconnect import ReconnectLoop, TransientError
from streamts.connectors.subscription_set import SubscriptionSet
from streamts.runtime.protocols import Source

if TYPE_CHECKING:
    from paho.mqtt._packet import PublishPacket

    from streamts.connectors.mqtt.connection import BrokerConnection, MessageHandler

logger = logging.getLogger("streamts")

MIN_STABLE_SECONDS = 5.0  # a connection that lasts longer resets the backoff
MIN_OUTAGE_SECONDS = 1.0  # after a shorter outage, a backlog's receive times are accurate enough
DELETE_SESSION_TIMEOUT = 1.0
WARNING_INTERVAL = 10.0
DEFAULT_QUEUE_LIMIT = 1_000  # messages that Mosquitto queues for a session by default
MAX_STALE_FILTERS = 3  # Mosquitto 2.0 skips a packet ID for each further filter that matches
PROBE_TOPIC = "$SYS/broker/version"  # Mosquitto retains a message on it


class Session:
    """Runs the connections of `source`, and counts its reconnects and gaps."""

    def __init__(
        self,
        source: Source,
        broker: Broker,
        topics: SubscriptionSet,
        qos: int,
        *,
        has_timestamps: bool,
    ) -> None:
        self._source, self._broker, self._topics = source, broker, topics
        self.subscriptions = Subscriptions(
            topics,
            qos,
            lambda warning: self.log_throttled("subscriptions", warning),
            has_timestamps=has_timestamps,
        )
        self.exists = False
        """Whether the broker is known to have created the session."""
        self.is_subscribed = False
        self.is_backlog = False
        """Whether arriving messages may have been queued while the source was disconnected."""
        self._packet_ids = PacketIdSequence()
        self._was_connected = self._was_retained = self._is_gap_counted = False
        self._can_probe = True
        self._last_read_time = -math.inf
        self._next_warning_times: dict[str, float] = {}

    async def run_connection(
        self, client_id: str, handler: MessageHandler, loop: ReconnectLoop
    ) -> Never:
        """Connect, subscribe and receive messages until the connection raises."""
        start_time = time.monotonic()
        # `handler` can receive messages before `open_connection` returns.
        self.is_backlog, self._is_gap_counted = True, False
        self._packet_ids.start_connection()
        async with self._broker.open_connection(client_id, handler) as connection:
            try:
                await self._subscribe(connection)
                loop.clear_failure()
                if connection.is_session_present:
                    await self._receive_backlog(connection)
                await self.subscriptions.maintain_filters(connection)
            finally:
                if self.is_subscribed and time.monotonic() - start_time > MIN_STABLE_SECONDS:
                    loop.reset_failure_count()
                self.is_subscribed = False
                if not self.is_backlog:
                    self._last_read_time = connection.last_read_time

    async def delete_session(self, client_id: str) -> None:
        """Connect with a clean session, so that the broker stops queueing for `client_id`."""
        self.exists = False
        with contextlib.suppress(TransientError, OSError):
            connecting = self._broker.open_connection(client_id)
            async with asyncio.timeout(DELETE_SESSION_TIMEOUT), connecting:
                pass

    def check_packet_id(self, message: PublishPacket) -> None:
        """Count a gap if the broker dropped messages before `message`, whose QoS is at least 1."""
        skipped_count = self._packet_ids.count_skipped(message.mid, message.dup)
        # After a retained message, the dropped ones are retained too, and would give no ticks.
        if skipped_count and not self._was_retained:
            tolerance = 0 if self.subscriptions.is_exact else MAX_STALE_FILTERS
            if skipped_count > tolerance:
                self._count_gap(
                    f"{skipped_count:,} messages were lost: the broker's queue overflowed, "
                    "or another client with the same client_id received them"
                )
        self._was_retained = message.retain

    def report_untimed_backlog(self) -> None:
        """Count a gap, because a tick of the backlog has no time but that of its receipt."""
        outage = time.monotonic() - self._last_read_time
        if not self._is_gap_counted and outage >= MIN_OUTAGE_SECONDS:
            self._count_gap("the backlog has only receive times; set time to the device's time")

    def log_throttled(self, category: str, warning: str) -> None:
        """Log `warning`, unless one of `category` was logged in the last `WARNING_INTERVAL`."""
        if (now := time.monotonic()) >= self._next_warning_times.get(category, -math.inf):
            self._next_warning_times[category] = now + WARNING_INTERVAL
            logger.warning("%s: %s", self._source.name, self._broker.redact_credentials(warning))

    async def _subscribe(self, connection: BrokerConnection) -> None:
        self._source.stats.reconnects += self._was_connected
        if self.exists and not (connection.is_session_present and self.subscriptions.qos):
            self._count_gap("no messages were queued during the disconnect: ticks may be lost")
        self.exists = self._was_connected = True
        if not connection.is_session_present:
            self.subscriptions.set_session_filters([])
            self._packet_ids = PacketIdSequence()
            self.is_backlog = self._is_gap_counted = False
        self.is_backlog &= bool(self.subscriptions.qos or connection.received_count)
        try:
            await self.subscriptions.update_session(connection)
        except ConnectionLostError:
            raise TransientError(
                "the broker closed the connection while subscribing; check that the client may "
                "subscribe to all topics, and the broker's limit on subscriptions"
            ) from None
        self.is_subscribed = self._broker.is_configuration_verified = True

    async def _receive_backlog(self, connection: BrokerConnection) -> None:
        """Wait for the end of the backlog, and check whether the broker truncated it."""
        await connection.wait_until_drained()
        backlog_size = connection.received_count
        if self._packet_ids.is_sequential and self._can_probe and backlog_size:
            await self._request_next_packet_id(connection)
        if connection.received_count == backlog_size == DEFAULT_QUEUE_LIMIT:
            self._count_gap(
                f"the backlog had {backlog_size:,} messages, which is the usual limit of a "
                "broker's queue: ticks may be lost"
            )
        self.is_backlog = self._is_gap_counted = False

    async def _request_next_packet_id(self, connection: BrokerConnection) -> None:
        """Request a retained message. Its packet ID reveals drops, even if no device publishes."""
        self._can_probe = False  # it stays so if the broker responds by disconnecting
        if PROBE_TOPIC not in self._topics.symbols:
            await connection.subscribe_to_filters([PROBE_TOPIC], 1)
            await connection.unsubscribe_from_filters([PROBE_TOPIC])
        self._can_probe = True

    def _count_gap(self, reason: str) -> None:
        """Count a gap. A backlog counts as at most one."""
        self._source.stats.gaps += not self._is_gap_counted
        self._is_gap_counted |= self.is_backlog
        self.log_throttled("gap", reason)
