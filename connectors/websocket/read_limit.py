"""A limit on the size of each socket read.

picows doubles its buffer whenever a read fills it. So under a backlog, one read would take all the
megabytes that the socket holds, and parsing them would block the event loop and evict the CPU cache
before `FrameBuffer` could pause the transport.
"""

import asyncio
from typing import Any

MAX_READ_BYTES = 128 * 1024


class ReadLimiter(asyncio.BufferedProtocol):
    """Forwards a connected transport's calls to `protocol`, and offers only part of its buffer."""

    def __init__(self, protocol: Any) -> None:
        self._protocol = protocol

    def get_buffer(self, sizehint: int) -> memoryview:
        return memoryview(self._protocol.get_buffer(sizehint))[:MAX_READ_BYTES]

    def buffer_updated(self, nbytes: int) -> None:
        self._protocol.buffer_updated(nbytes)

    def connection_lost(self, exc: Exception | None) -> None:
        self._protocol.connection_lost(exc)
