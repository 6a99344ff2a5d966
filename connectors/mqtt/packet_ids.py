"""Detection of lost messages from the sequence of packet IDs."""

ID_COUNT = 65_535  # IDs run from 1 to this value, and then wrap around
MIN_SEQUENCE_LENGTH = 3  # consecutive increments that show that the broker numbers sequentially
REUSE_WINDOW = 1_024  # an ID at most this far behind the expected one is a reused ID


class PacketIdSequence:
    """Counts the packet IDs that a broker skips.

    Mosquitto numbers a message before it finds the session's queue full, so a skipped ID is a
    dropped message. MQTT does not require sequential IDs, so other patterns are ignored.

    >>> sequence = PacketIdSequence()
    >>> [sequence.count_skipped(packet_id, False) for packet_id in (5, 6, 7, 8, 20, 21)]
    [0, 0, 0, 0, 11, 0]
    """

    def __init__(self) -> None:
        self._previous_id = self._increment_count = 0
        self._is_reusing_ids = False
        self._count_at_connect = 0

    @property
    def is_sequential(self) -> bool:
        return self._increment_count >= MIN_SEQUENCE_LENGTH and not self._is_reusing_ids

    def start_connection(self) -> None:
        """Allow the next ID to restart the sequence, as it may after a broker's restart."""
        self._count_at_connect = self._increment_count

    def count_skipped(self, packet_id: int, is_redelivery: bool) -> int:
        """Advance to `packet_id`, and return the number of IDs that were skipped before it."""
        skipped_count = (packet_id - self._previous_id - 1) % ID_COUNT
        if not skipped_count:
            self._previous_id = packet_id
            self._increment_count += 1
            return 0
        if not self._previous_id:
            self._previous_id = packet_id
            return 0
        if is_redelivery and skipped_count > ID_COUNT // 2:
            return 0
        self._previous_id = packet_id
        if packet_id == 1 or skipped_count >= ID_COUNT - REUSE_WINDOW:
            self._is_reusing_ids |= self._increment_count > self._count_at_connect
        elif self.is_sequential:
            return skipped_count
        self._increment_count = self._count_at_connect = 0
        return 0
