"""A source of ticks from an MQTT broker."""

import functools
import ssl
import time
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from datetime import tzinfo
from typing import TYPE_CHECKING, Any, Literal

import pyarrow as pa

from streamts.connectors.backoff import Backoff
from streamts.connectors.clocks import Clock, should_use_receipt_time
from streamts.connectors.fields import TimeUnit
from streamts.connectors.mqtt.acknowledgements import AckTracker, PendingAck
from streamts.connectors.mqtt.broker import Broker, generate_client_id, is_mqtt_string
from streamts.connectors.mqtt.messages import DecodedMessage, build_batch
from streamts.connectors.mqtt.payloads import PayloadDecoder, PayloadParser
from streamts.connectors.mqtt.receiver import MessageReceiver, MQTTStats
from streamts.connectors.mqtt.session import Session
from streamts.connectors.mqtt.topic_source import TopicSource
from streamts.connectors.reconnect import ReconnectLoop
from streamts.connectors.tick_fields import build_schema
from streamts.connectors.tick_queue import (
    DEFAULT_CAPACITY,
    Overflow,
    TickQueue,
    validate_queue_limits,
)
from streamts.durations import SECOND, Duration
from streamts.errors import ArgumentError
from streamts.graph.arrow.ticks import RECEIVED
from streamts.operators.arguments import validate_choice

if TYPE_CHECKING:
    from paho.mqtt._packet import PublishPacket

    from streamts.connectors.mqtt.connection import BrokerConnection

MIN_BACKLOG_AGE = SECOND // 10  # a message that is queued for longer counts as a backlog


class MQTT(TopicSource):
    """A source of ticks from an MQTT broker.

    A message is acknowledged only after its ticks are yielded or, with a checkpoint, are on disk.

    Parameters
    ----------
    url : str
        The broker's URL: mqtt://host:1883, or mqtts://host:8883 for TLS.
    topics : str or sequence of str
        The topic filters to subscribe to.
    time, key : str, optional
        Dotted paths in a JSON payload. The defaults are the receive time and the topic.
    value : str or sequence of str, optional
        A dotted path in a JSON payload, or several, each of which is appended to the key. By
        default the payload is a number.
    fields : mapping of str to str, optional
        The dotted path of each further number, such as "size". "buy" and "sell" become 1 and -1.
    parse : callable, optional
        Replaces the paths. Maps a topic and a payload to `(time, key, value)` tuples.
    time_unit : {"s", "ms", "us", "ns"}, optional
        The unit of epoch timestamps. By default it is inferred from their magnitude.
    clock : {"exchange", "receipt"}, optional
        Whether event time is the payload's timestamp, the default if it has one, or its receipt.
    qos : {0, 1}, default 1
        The MQTT quality of service.
    client_id : str, optional
        The ID of the persistent session. The default is random, and is stored in checkpoints.
    username, password : str, optional
        The credentials. By default they are read from `url`.
    tls : ssl.SSLContext, optional
        The TLS context. By default the system's certificate authorities are trusted.
    keepalive : float or duration, default "30s"
        The MQTT keepalive interval. A ping times out after half of it.
    backoff : Backoff, optional
        The retry policy. The default is `Backoff()`.
    capacity : int, default 65,536
        The maximum number of queued ticks.
    overflow : {"block", "drop_oldest"}, default "block"
        Whether a full queue pauses reading or drops its oldest messages.
    max_size, max_keys : int, default 1 MiB and 100,000
        The maximum size of a payload in bytes, and the maximum number of distinct keys.
    name : str, optional
        The name in logs, metrics and checkpoints. The default is the scheme, host and port.

    Attributes
    ----------
    stats : MQTTStats
        The counters of every source, `retained` and `unmatched`.

    Notes
    -----
    The module `streamts.connectors.mqtt` documents payloads, failures and gap detection.

    Examples
    --------
    >>> MQTT("mqtt://me:secret@localhost", "plant/+/climate", time="ts", value="celsius").name
    'mqtt://localhost'
    """

    stats: MQTTStats

    def __init__(
        self,
        url: str,
        topics: str | Sequence[str],
        time: str | None = None,
        key: str | None = None,
        value: str | Sequence[str] | None = None,
        *,
        fields: Mapping[str, str] | None = None,
        parse: PayloadParser | None = None,
        time_unit: TimeUnit | None = None,
        clock: Clock | None = None,
        qos: Literal[0, 1] = 1,
        client_id: str | None = None,
        username: str | None = None,
        password: str | None = None,
        tls: ssl.SSLContext | None = None,
        keepalive: float | Duration = "30s",
        backoff: Backoff | None = None,
        capacity: int = DEFAULT_CAPACITY,
        overflow: Overflow = "block",
        max_size: int = 1 << 20,
        max_keys: int = 100_000,
        name: str | None = None,
    ) -> None:
        self._broker = Broker(url, username, password, tls, keepalive)
        has_topic_keys = not (key or parse) and isinstance(value, str | None)
        super().__init__(name or self._broker.name, topics, has_topic_keys)
        self.stats = MQTTStats()
        self._decoder = PayloadDecoder(
            time, key, value, parse, time_unit, max_size, max_keys, fields
        )
        self._schema = build_schema(self._decoder.field_names)
        self.uses_receipt_time = should_use_receipt_time(clock, bool(time or parse))
        self.clock_per_key = not self.uses_receipt_time
        self._qos = validate_choice("qos", qos, (0, 1))
        self._session = Session(
            self, self._broker, self._topics, self._qos, has_timestamps=bool(time)
        )
        self._subscriptions = self._session.subscriptions
        if client_id is not None and not is_mqtt_string(client_id):
            raise ArgumentError("client_id", "a string of 1 to 65,535 bytes", client_id)
        self.client_id = client_id or generate_client_id()
        self._has_explicit_id = client_id is not None
        self._backoff = backoff or Backoff()
        self._queue_limits = validate_queue_limits(capacity, overflow)
        self._queue = TickQueue[DecodedMessage](self._queue_limits, is_sliceable=False)
        self._ack_tracker = AckTracker()
        self._dropped_acks: list[PendingAck] = []  # sent with the next batch, to keep their order
        self._paused_connection: BrokerConnection | None = None
        self._receiver = MessageReceiver(self, self.stats, self._session, self._decoder)
        self._defers_acks = self._is_iterating = False

    @property
    def is_current(self) -> bool:
        oldest = next(self._queue.iterate_chunks(), None)
        if oldest is not None and time.time_ns() - oldest.receive_time > MIN_BACKLOG_AGE:
            return False
        if self._session.is_subscribed:
            return not self._session.is_backlog
        can_have_backlog = self._qos and (self._session.exists or self._has_explicit_id)
        return self.failure is not None and not can_have_backlog

    def assume_zone(self, tz: tzinfo | None) -> None:
        self._decoder.set_time_zone(tz)

    def select_fields(self, names: Collection[str], is_recorded: bool) -> Collection[str]:
        return [*self._decoder.field_names, RECEIVED]

    def hold_acknowledgements(self) -> None:
        self._defers_acks = True

    def acknowledge(self) -> None:
        self._ack_tracker.acknowledge_batch()

    def position(self) -> Any:
        return {
            "client_id": self.client_id,
            "has_session": self._session.exists,
            "recent": self._ack_tracker.encode_fingerprints(),
            "filters": self._subscriptions.session_filters,
        } | ({"topics": self._topics.position} if self._topics.position else {})

    def resume(self, position: Any) -> None:
        if position and "topics" in position:
            self._subscriptions.restore_topics(position["topics"])
        if position and (not self._has_explicit_id or position["client_id"] == self.client_id):
            self.client_id, self._session.exists = position["client_id"], position["has_session"]
            self._ack_tracker = AckTracker(position["recent"])
            self._subscriptions.set_session_filters(position.get("filters"))

    async def __aiter__(self) -> AsyncIterator[pa.RecordBatch]:
        if self._is_iterating:
            raise RuntimeError(f"{self.name} is already being iterated")
        self._is_iterating, self._dropped_acks = True, []
        self._queue = queue = TickQueue[DecodedMessage](self._queue_limits, is_sliceable=False)
        loop = ReconnectLoop(self.name, self._backoff, self)
        run_connection = functools.partial(self._run_connection, loop)
        queue.start_producer(loop.run_with_retries(run_connection), self.name)
        try:
            async for messages in queue:
                if (batch := self._consume_messages(messages)) is not None:
                    yield batch
        finally:
            await queue.stop_producer()
            self._ack_tracker.discard_unacknowledged()
            self._is_iterating = False
            if self._session.exists and not (self._has_explicit_id or self._defers_acks):
                await self._session.delete_session(self.client_id)

    def _consume_messages(self, messages: list[DecodedMessage]) -> pa.RecordBatch | None:
        """Track the acknowledgements of dequeued `messages`, and return their ticks, if any."""
        acks = self._dropped_acks + [message.ack for message in messages if message.ack]
        self._dropped_acks = []
        if self._paused_connection and not self._queue.should_pause:
            self._paused_connection.resume_reading()
        if (batch := build_batch(messages, self._schema, self.uses_receipt_time)) is None:
            self._ack_tracker.extend_last_batch(acks)
            return None
        self._ack_tracker.add_batch(acks)
        if not self._defers_acks:
            self.acknowledge()
        return batch

    async def _run_connection(self, loop: ReconnectLoop) -> None:
        acks = self._dropped_acks + [item.ack for item in self._queue.iterate_chunks() if item.ack]
        self._receiver.seen_fingerprints = self._ack_tracker.collect_fingerprints(acks)
        try:
            await self._session.run_connection(self.client_id, self._handle_message, loop)
        finally:
            self._paused_connection = None

    def _handle_message(self, connection: BrokerConnection, message: PublishPacket) -> None:
        decoded = self._receiver.receive_message(connection, message)
        # A message without ticks still needs an acknowledgement, so it counts as one tick.
        if dropped_messages := self._queue.append_chunk(decoded, len(decoded.ticks) or 1):
            self._record_dropped(dropped_messages)
        if self._queue.should_pause:
            self._paused_connection = connection
            connection.pause_reading()

    def _record_dropped(self, messages: list[DecodedMessage]) -> None:
        self._dropped_acks += [message.ack for message in messages if message.ack]
        if tick_count := sum(len(message.ticks) for message in messages):
            self.stats.dropped += tick_count
            warning = f"the queue is full ({self.stats.dropped:,} ticks dropped so far)"
            self._session.log_throttled("queue", warning)
