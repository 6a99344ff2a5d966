"""A sink that publishes a run's rows to an MQTT broker."""

import asyncio
import functools
import itertools
import logging
import math
import re
import ssl
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import quote

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from streamts.connectors.backoff import Backoff
from streamts.connectors.mqtt.broker import Broker, generate_client_id, is_mqtt_string
from streamts.connectors.mqtt.errors import ConnectionLostError
from streamts.connectors.reconnect import TransientError
from streamts.connectors.retrying_sink import RetryingSink, convert_to_json_rows
from streamts.durations import Duration
from streamts.errors import ArgumentError
from streamts.graph.arrow.schema import get_event_columns
from streamts.operators.arguments import validate_choice

if TYPE_CHECKING:
    from streamts.connectors.mqtt.connection import BrokerConnection

logger = logging.getLogger("streamts")

MAX_IN_FLIGHT = 20  # unacknowledged messages; this is also paho's limit
MAX_DISCONNECTS = 3  # consecutive disconnects on one message that show that the broker rejects it
CHUNK_SIZE = 256  # rows encoded before yielding to the event loop
# The "$" prefix of system topics, wildcards, and characters for which brokers disconnect a client.
UNSAFE_CHARACTER = re.compile(r"^\$|[+#%\x00-\x1f\x7f-\x9f\ufdd0-\ufdef\ufffe-\U0010ffff]")


class MQTTSink(RetryingSink[list[str]]):
    """A sink that publishes each row as a JSON object, in order and at least once.

    Parameters
    ----------
    url : str
        The broker's URL: mqtt://host:1883, or mqtts://host:8883 for TLS.
    topic : str
        The topic to publish to. "{key}" is replaced with the row's key in a keyed graph.
    events_only : bool, default False
        Whether to publish only the rows in which an operator fired.
    qos : {0, 1}, default 1
        The MQTT quality of service.
    retain : bool, default False
        Whether the broker retains each topic's latest row for new subscribers.
    client_id : str, optional
        The MQTT client ID, which must differ from a source's. The default is random.
    username, password : str, optional
        The credentials. By default they are read from `url`.
    tls : ssl.SSLContext, optional
        The TLS context. By default the system's certificate authorities are trusted.
    keepalive : float or duration, default "30s"
        The MQTT keepalive interval. A ping times out after half of it.
    backoff : Backoff, optional
        The retry policy. The default is `Backoff()`.
    capacity : int, default 10,000
        The maximum number of pending rows. At this limit, writing waits.
    grace : float or duration, default "5s"
        How long closing waits for pending rows.
    name : str, optional
        The name in logs and checkpoints. The default is the scheme, host and port.

    Attributes
    ----------
    pending : int
        The number of rows that the broker has not acknowledged.
    stats : DeliveryStats
        The counters `sent`, `failures` and `dropped`.

    Notes
    -----
    Unacknowledged rows are stored in the checkpoint and sent again after a reconnection. Use `time`
    and `key` to recognize a repeat. In a topic, a key's `+`, `#`, `%`, leading `$` and control
    characters are percent-encoded.

    A broker rejects an oversized message by disconnecting. After three disconnects on a row that is
    larger than any delivered so far, the row is dropped and counted in `stats.dropped`.

    Examples
    --------
    >>> MQTTSink("mqtt://me:secret@localhost", "scores/{key}").name
    'mqtt://localhost'
    """

    def __init__(
        self,
        url: str,
        topic: str,
        *,
        events_only: bool = False,
        qos: Literal[0, 1] = 1,
        retain: bool = False,
        client_id: str | None = None,
        username: str | None = None,
        password: str | None = None,
        tls: ssl.SSLContext | None = None,
        keepalive: float | Duration = "30s",
        backoff: Backoff | None = None,
        capacity: int = 10_000,
        grace: float | Duration = "5s",
        name: str | None = None,
    ) -> None:
        self._broker = Broker(url, username, password, tls, keepalive)
        super().__init__(name or self._broker.name, capacity, backoff, grace)
        if not is_mqtt_string(topic) or "+" in topic or "#" in topic:
            raise ArgumentError("topic", "a topic name with no + or #", topic)
        self._topic, self._events_only, self._retain = topic, events_only, retain
        self._qos = validate_choice("qos", qos, (0, 1))
        self.client_id = client_id or generate_client_id()
        self._suspect_count = 0  # leading pending messages that were in flight at a disconnect
        self._disconnect_count = 0  # on the first pending message, when it was sent alone
        self._max_delivered_size, self._min_rejected_size = 0, math.inf

    def rank_position(self, position: Any) -> int | None:
        """Return 0 for any MQTT sink's position, so that a corrected URL keeps its pending rows.

        Parameters
        ----------
        position : object
            The position of any sink in the checkpoint.
        """
        return 0 if isinstance(position, dict) and position.keys() == {"waiting"} else None

    async def open(self, schema: pa.Schema, position: Any = None) -> None:
        if "{key}" in self._topic and "key" not in schema.names:
            expected = "a name without {key}, because the graph has no key column"
            raise ArgumentError("topic", expected, self._topic)
        self._event_columns = get_event_columns(schema)
        if self._events_only and not self._event_columns:
            expected = "False, because the graph has no output that fires"
            raise ArgumentError("events_only", expected, self._events_only)
        self._suspect_count = self._disconnect_count = 0
        await super().open(schema, position)

    async def write(self, batch: pa.RecordBatch) -> None:
        self._check_sender()
        if self._events_only:
            batch = batch.filter(functools.reduce(pc.or_, map(batch.column, self._event_columns)))
        for start in range(0, len(batch), CHUNK_SIZE):
            for row in convert_to_json_rows(batch.slice(start, CHUNK_SIZE)):
                await self._wait_for_capacity()
                self._enqueue_message([self._format_topic(row), msgspec.json.encode(row).decode()])
            await asyncio.sleep(0)

    def _format_topic(self, row: dict[str, Any]) -> str:
        if "{key}" not in self._topic:
            return self._topic
        key = UNSAFE_CHARACTER.sub(lambda match: quote(match[0]), str(row["key"]))
        return self._topic.replace("{key}", key or "%")

    async def _send_messages(self) -> None:
        async with self._broker.open_connection(self.client_id) as connection:
            self._broker.is_configuration_verified = True
            if not self._pending_messages:  # with nothing to deliver, connecting counts as success
                self._reconnect_loop.reset_failure_count()
            while True:
                await connection.gather_while_connected(self._wait_for_messages())
                if self._suspect_count:
                    await self._publish_suspect(connection)
                    continue
                self._suspect_count = min(self.pending, MAX_IN_FLIGHT)
                await self._publish_messages(connection, self._suspect_count)

    async def _publish_messages(self, connection: BrokerConnection, count: int) -> None:
        messages = list(itertools.islice(self._pending_messages, count))
        publishes = [
            connection.publish(topic, payload, self._qos, self._retain)
            for topic, payload in messages
        ]
        await connection.gather_while_connected(*publishes)
        self._max_delivered_size = max(self._max_delivered_size, *map(_compute_size, messages))
        self._suspect_count -= count
        self._disconnect_count = 0
        self._mark_delivered(count)

    async def _publish_suspect(self, connection: BrokerConnection) -> None:
        """Publish one message. A broker rejects a message by disconnecting, with no reason."""
        await connection.wait_for_ping_response(lambda: None)  # the connection works without it
        try:
            await self._publish_messages(connection, 1)
        except ConnectionLostError:
            raise TransientError(self._handle_rejection()) from None

    def _handle_rejection(self) -> str:
        """Drop the first pending message if it is too large. Return the reason to log."""
        self._disconnect_count += 1
        topic, size = self._pending_messages[0][0], _compute_size(self._pending_messages[0])
        reason = self._broker.redact_credentials(
            f"the broker disconnects on a message of {size:,} bytes to {topic[:200]!r}"
        )
        if size <= self._max_delivered_size:
            return f"{reason}; check that the client may publish to that topic"
        if self._disconnect_count >= MAX_DISCONNECTS or size >= self._min_rejected_size:
            logger.error("%s: dropped a row, because %s", self.name, reason)
            self._min_rejected_size = min(self._min_rejected_size, size)
            self._suspect_count -= 1
            self._disconnect_count = 0
            self.stats.dropped += 1
            self._dequeue_messages(1)
        return f"{reason}; it may exceed the broker's size limit"


def _compute_size(message: list[str]) -> int:
    """Return the number of bytes in the topic and payload of `message`."""
    return len("".join(message).encode())
