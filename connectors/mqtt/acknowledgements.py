"""Deferred acknowledgement of QoS 1 messages, and fingerprints that identify redeliveries."""

import base64
import itertools
import zlib
from collections import deque
from collections.abc import Iterable
from operator import attrgetter
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:  # not a lazy import: NamedTuple evaluates annotations, and aiomqtt is optional
    from streamts.connectors.mqtt.connection import BrokerConnection

FINGERPRINT_SIZE = 4  # bytes
ACKS_PER_PING = 256
MAX_FINGERPRINTS = 1 << 17  # twice the number of packet IDs


class PendingAck(NamedTuple):
    connection: BrokerConnection  # the packet ID can be acknowledged only on this connection
    packet_id: int
    fingerprint: bytes
    is_redelivery: bool


def compute_fingerprint(packet_id: int, topic: str, payload: bytes) -> bytes:
    """Return a CRC-32 that identifies a message. A redelivery has the same `packet_id`."""
    header_checksum = zlib.crc32(f"{packet_id} {topic} ".encode())
    return zlib.crc32(payload, header_checksum).to_bytes(FINGERPRINT_SIZE)


class AckTracker:
    """Acknowledges the messages of yielded batches, in arrival order.

    An acknowledgement can be lost with its connection. So a message's fingerprint is retained
    until the broker responds to a ping that was sent after the acknowledgement.
    """

    def __init__(self, encoded_fingerprints: str = "") -> None:
        self._batches: deque[list[PendingAck]] = deque()
        self._fingerprints = bytearray(base64.b64decode(encoded_fingerprints))
        # These counts are cumulative, so they include fingerprints that have been evicted.
        self._evicted_count = self._count_at_last_ping = 0
        self._acknowledged_count = len(self._fingerprints) // FINGERPRINT_SIZE

    def add_batch(self, acks: list[PendingAck]) -> None:
        self._batches.append([])
        self.extend_last_batch(acks)

    def extend_last_batch(self, acks: list[PendingAck]) -> None:
        """Add `acks` to the newest unacknowledged batch, or send them now if there is none."""
        self._fingerprints += b"".join([ack.fingerprint for ack in acks])
        if self._batches:
            self._batches[-1] += acks
        else:
            self._send_acks(acks)

    def acknowledge_batch(self) -> None:
        if self._batches:
            self._send_acks(self._batches.popleft())

    def discard_unacknowledged(self) -> None:
        """Discard the unacknowledged batches, so that their redeliveries count as new."""
        self._batches.clear()
        retained_count = self._acknowledged_count - self._evicted_count
        del self._fingerprints[retained_count * FINGERPRINT_SIZE :]

    def collect_fingerprints(self, queued_acks: Iterable[PendingAck]) -> set[bytes]:
        """Return the fingerprints of the messages that the broker may redeliver."""
        data = bytes(self._fingerprints)
        yielded = {data[i : i + FINGERPRINT_SIZE] for i in range(0, len(data), FINGERPRINT_SIZE)}
        return yielded | {ack.fingerprint for ack in queued_acks}

    def encode_fingerprints(self) -> str:
        return base64.b64encode(self._fingerprints).decode()

    def _send_acks(self, acks: list[PendingAck]) -> None:
        for connection, group in itertools.groupby(acks, attrgetter("connection")):
            connection.send_acks([ack.packet_id for ack in group])
        self._acknowledged_count = count = self._acknowledged_count + len(acks)
        self._evict_fingerprints(count - MAX_FINGERPRINTS)
        # Redeliveries precede new messages, so confirming a new message confirms all earlier ones.
        is_ping_due = count - self._count_at_last_ping >= ACKS_PER_PING
        if is_ping_due and acks and not acks[-1].is_redelivery:
            self._count_at_last_ping = count
            acks[-1].connection.send_ping(lambda: self._evict_fingerprints(count))

    def _evict_fingerprints(self, count: int) -> None:
        """Evict the oldest fingerprints, until `count` have been evicted in total."""
        if count > self._evicted_count:
            del self._fingerprints[: (count - self._evicted_count) * FINGERPRINT_SIZE]
            self._evicted_count = count
