"""The MQTT packets of one connection to a broker.

aiomqtt acknowledges a message before it is consumed, and then either queues it without bound or
drops it. This subclass passes each message to a handler, and acknowledges it only on request.
"""

import asyncio
import itertools
import math
import struct
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import aiomqtt
from paho.mqtt._packet import PublishPacket, decode_connack, decode_publish
from paho.mqtt.client import PUBACK, PUBREC
from paho.mqtt.enums import MQTTErrorCode
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from streamts.connectors.mqtt.errors import ProtocolVersionError
from streamts.connectors.mqtt.transport import BrokerTransport
from streamts.connectors.reconnect import TransientError

if TYPE_CHECKING:
    from streamts.connectors.mqtt.broker import Broker

type MessageHandler = Callable[[BrokerConnection, PublishPacket], None]
ACK_PACKET = struct.Struct("!BBH")  # packet type, remaining length and packet ID
MAX_FILTERS_PER_REQUEST = 8  # AWS IoT disconnects a client that sends more
DRAIN_POLL_INTERVAL = 0.01  # seconds
NO_SESSION_EXPIRY = 0xFFFF_FFFF
RETRYABLE_REASON_CODES = (
    "Server unavailable",
    "Server busy",
    "Quota exceeded",
    "Connection rate exceeded",
)


class BrokerConnection(BrokerTransport):
    def __init__(
        self,
        broker: Broker,
        client_id: str,
        message_handler: MessageHandler | None,
        protocol_level: int,
    ) -> None:
        protocol = aiomqtt.ProtocolVersion(protocol_level)
        options = _build_session_options(protocol, is_persistent=message_handler is not None)
        super().__init__(broker, identifier=client_id, protocol=protocol, **options)
        self._handle_accepted_version = self._client._handle_connack
        self._client._handle_connack = self._handle_connack  # type: ignore[method-assign]
        self._client._handle_publish = self._handle_publish  # type: ignore[method-assign]
        self._protocol, self._message_handler = self._client.protocol, message_handler
        self.is_session_present = False
        self.received_count = 0
        """The number of messages received that require an acknowledgement."""
        self._acknowledged_count = self._max_in_flight = 0
        self._qos2_packet_ids: set[int] = set()

    async def subscribe_to_filters(self, filters: Sequence[str], qos: int) -> dict[str, int | None]:
        """Return the QoS that the broker grants for each of `filters`, or None if it rejects it."""
        granted: dict[str, int | None] = {}
        for group in itertools.batched(filters, MAX_FILTERS_PER_REQUEST, strict=False):
            # No timeout: the SUBACK can be queued behind a backlog that the consumer reads slowly.
            request = self.subscribe([(item, qos) for item in group], timeout=math.inf)
            [reason_codes] = await self.gather_while_connected(request)
            for item, code in zip(group, reason_codes, strict=True):
                granted[item] = None if code.is_failure else code.value
        return granted

    async def unsubscribe_from_filters(self, filters: Iterable[str]) -> None:
        for group in itertools.batched(filters, MAX_FILTERS_PER_REQUEST, strict=False):
            await self.gather_while_connected(self.unsubscribe(list(group), timeout=math.inf))

    async def wait_until_drained(self) -> None:
        """Return once every message that the broker has queued so far has been received.

        While it has queued messages, a broker keeps its in-flight window full. So its queue is
        empty when fewer messages are in flight than at an earlier ping.
        """
        while True:
            acknowledged_count = self._acknowledged_count
            received_count = await self.wait_for_ping_response(lambda: self.received_count)
            if (in_flight := received_count - acknowledged_count) < max(self._max_in_flight, 1):
                return
            self._max_in_flight = in_flight
            await self.gather_while_connected(self._wait_for_acks(acknowledged_count))

    def send_acks(self, packet_ids: Sequence[int]) -> None:
        """Acknowledge `packet_ids` in one write. paho's `ack` wakes the broker once per ID."""
        if self._socket is not None:
            qos2_ids, pack = self._qos2_packet_ids, ACK_PACKET.pack
            packets = [pack(PUBREC if id_ in qos2_ids else PUBACK, 2, id_) for id_ in packet_ids]
            if qos2_ids:
                qos2_ids.difference_update(packet_ids)
            self._acknowledged_count += len(packets)
            self._client._packet_queue(PUBACK, b"".join(packets), mid=0, qos=1)

    def build_rejection_error(self, request: str) -> Exception:
        """Return the error for a `request` that the broker rejected."""
        return self._broker.build_error(PermissionError, f"the broker rejected {request}")

    async def _wait_for_acks(self, acknowledged_count: int) -> None:
        while True:
            await asyncio.sleep(DRAIN_POLL_INTERVAL)
            if self._acknowledged_count > acknowledged_count:
                return

    def _handle_connack(self) -> MQTTErrorCode:
        """Report a rejected protocol version, for which paho closes the socket with no reason."""
        packet = self._client._in_packet
        result = decode_connack(packet["command"], packet["packet"], self._protocol)
        if result.rc == 0x84 or result.reason == "Unsupported protocol version":
            self._set_connection_error(ProtocolVersionError())
        return self._handle_accepted_version()

    def _on_connect(
        self, client: Any, userdata: Any, flags: Any, reason_code: Any, properties: Any = None
    ) -> None:
        if not reason_code.is_failure:
            # MQTT 3.1 has no such flag.
            self.is_session_present = flags.session_present or self._protocol == 3
            super()._on_connect(client, userdata, flags, reason_code, properties)
        elif str(reason_code) in RETRYABLE_REASON_CODES:
            self._set_connection_error(TransientError(str(reason_code)))
        else:
            self._set_connection_error(self.build_rejection_error(f"the connection: {reason_code}"))

    def _on_subscribe(
        self, client: Any, userdata: Any, mid: int, reason_codes: Any, properties: Any = None
    ) -> None:
        """Ignore the response to a cancelled request, for which aiomqtt logs a traceback."""
        if mid in self._pending_subscribes:
            super()._on_subscribe(client, userdata, mid, reason_codes, properties)

    def _on_unsubscribe(
        self, client: Any, userdata: Any, mid: int, reason_codes: Any, properties: Any = None
    ) -> None:
        if mid in self._pending_unsubscribes:
            super()._on_unsubscribe(client, userdata, mid, reason_codes, properties)

    def _handle_publish(self) -> MQTTErrorCode:
        """Pass a message to the handler. paho would acknowledge QoS 2 before delivering it.

        A session that another client created can hold QoS 2 messages. Their acknowledgement is
        PUBREC, and paho responds to the broker's PUBREL.
        """
        packet = self._client._in_packet
        message = decode_publish(packet["command"], packet["packet"], self._protocol)
        self._has_read_message = True
        if message.qos:
            self.received_count += 1
            if message.qos == 2:
                self._qos2_packet_ids.add(message.mid)
        if self._message_handler is not None and not self._is_closed:
            self._message_handler(self, message)
        return MQTTErrorCode.MQTT_ERR_SUCCESS


def _build_session_options(
    protocol: aiomqtt.ProtocolVersion, *, is_persistent: bool
) -> dict[str, Any]:
    if protocol != aiomqtt.ProtocolVersion.V5:
        return {"clean_session": not is_persistent}
    properties = Properties(PacketTypes.CONNECT)
    properties.SessionExpiryInterval = NO_SESSION_EXPIRY if is_persistent else 0
    return {"clean_start": not is_persistent, "properties": properties}
