"""Conversion of a received MQTT packet to a `DecodedMessage`, with the source's counters."""

import time
from dataclasses import dataclass
from typing import TYPE_CHECKING

from streamts.connectors.mqtt.acknowledgements import PendingAck, compute_fingerprint
from streamts.connectors.mqtt.messages import DecodedMessage
from streamts.connectors.mqtt.payloads import PayloadDecoder, Tick
from streamts.connectors.mqtt.session import PROBE_TOPIC, Session
from streamts.connectors.mqtt.subscriptions import MessageKind
from streamts.durations import SECOND
from streamts.runtime.protocols import Source, SourceStats

if TYPE_CHECKING:
    from paho.mqtt._packet import PublishPacket

    from streamts.connectors.mqtt.connection import BrokerConnection


@dataclass
class MQTTStats(SourceStats):
    retained: int = 0  # retained messages that the broker sent on subscription, which are skipped
    unmatched: int = 0  # messages on a topic that matches none of `topics`, which are skipped


class MessageReceiver:
    """A message that is redelivered, retained, unmatched or invalid gives no ticks."""

    def __init__(
        self, source: Source, stats: MQTTStats, session: Session, decoder: PayloadDecoder
    ) -> None:
        self._source, self._stats, self._session, self._decoder = source, stats, session, decoder
        self._subscriptions, self._receive_time = session.subscriptions, 0
        self.seen_fingerprints: set[bytes] = set()
        """The messages of earlier connections that the broker may redeliver."""

    def receive_message(
        self, connection: BrokerConnection, message: PublishPacket
    ) -> DecodedMessage:
        self._stats.messages += 1
        # Keep receive times monotonic, so that a backward clock step makes no tick late.
        self._receive_time = max(self._receive_time, time.time_ns())
        topic, payload, ack = message.topic.decode(errors="replace"), bytes(message.payload), None
        if message.qos:
            self._session.check_packet_id(message)
            fingerprint = compute_fingerprint(message.mid, topic, payload)
            ack = PendingAck(connection, message.mid, fingerprint, message.dup)
        ticks: list[Tick] = []
        if message.dup and ack and ack.fingerprint in self.seen_fingerprints:
            self.seen_fingerprints.remove(ack.fingerprint)
            self._stats.duplicates += 1
        elif message.retain:
            self._stats.retained += topic != PROBE_TOPIC
            if not message.dup:  # the broker queues retained messages after the backlog
                self._session.is_backlog = False
        # An empty payload only clears a retained message.
        elif payload and (
            topic in self._subscriptions.accepted_topics or self._is_accepted(topic, payload)
        ):
            ticks = self._decode_ticks(topic, payload)
        return DecodedMessage(self._receive_time, ticks, ack)

    def _is_accepted(self, topic: str, payload: bytes) -> bool:
        kind = self._subscriptions.classify_message(topic, payload, self._session.is_backlog)
        if kind is MessageKind.ACCEPTED:
            return True
        self._stats.duplicates += kind is MessageKind.COPY
        self._stats.unmatched += kind is MessageKind.UNMATCHED
        return False

    def _record_error(self, subject: str, topic: str, reason: str) -> None:
        self._stats.errors += 1
        warning = f"skipped {subject} on {topic[:200]!r} ({self._stats.errors:,} so far)"
        self._session.log_throttled("payload", f"{warning}: {reason}")

    def _decode_ticks(self, topic: str, payload: bytes) -> list[Tick]:
        try:
            ticks = self._decoder.decode_payload(topic, payload, self._receive_time)
        except ValueError as error:
            self._record_error("a message", topic, str(error))
            return []
        if self._decoder.field_error:
            self._record_error("a field", topic, self._decoder.field_error)
        if ticks:
            self._stats.ticks += len(ticks)
            self._stats.lag = lag = (self._receive_time - ticks[-1][0]) / SECOND
            if self._session.is_backlog and (not lag or self._source.uses_receipt_time):
                self._session.report_untimed_backlog()
        return ticks
