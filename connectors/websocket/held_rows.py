"""The live rows that wait while missed trades are fetched."""

import numpy as np

from streamts.connectors.tick_queue import TickQueue
from streamts.connectors.websocket.tick_matrix import CHANNEL, CONNECTION_MARKER
from streamts.kernels.arrays import IntMatrix


class HeldRows:
    """Takes the rows of one connection from `queue`, up to its capacity."""

    def __init__(self, rows: IntMatrix, queue: TickQueue[IntMatrix]) -> None:
        self._queue = queue
        self._split_rows(rows)

    @property
    def has_marker(self) -> bool:
        """Whether a later connection has been opened."""
        return len(self._later_rows) > 0

    @property
    def is_complete(self) -> bool:
        """Whether `live` has every row that has been decoded."""
        return not (self.has_marker or len(self._queue) or self._queue.is_blocked)

    def check_full(self) -> bool:
        """Return whether the producer is blocked, and no queued row can be taken."""
        if self._queue.is_blocked:
            self.take_queued_rows()
        return self._queue.is_blocked and self._queue.should_pause

    def take_queued_rows(self) -> None:
        free_count = self._queue.capacity - len(self.live)
        if not self.has_marker and (chunks := self._queue.pop_available(free_count)):
            self._split_rows(np.concatenate([self.live, *chunks]))

    def join_rows(self, rows: IntMatrix) -> IntMatrix:
        """Return `rows`, which replace `live`, followed by the rows of later connections."""
        return np.concatenate([rows, self._later_rows])

    def _split_rows(self, rows: IntMatrix) -> None:
        markers = np.flatnonzero(rows[:, CHANNEL] == CONNECTION_MARKER)
        end = markers[0] if len(markers) else len(rows)
        self.live, self._later_rows = rows[:end], rows[end:]
