"""The buffer of received messages, which are decoded in batches.

The client appends to it from its parser's callback, because an `await` for each message would take
longer than decoding it.
"""

import asyncio
import time
from typing import Any, NamedTuple

from streamts.connectors.websocket.receive_times import split_receive_times
from streamts.kernels.arrays import Ints

MAX_FRAME_COUNT = 4_096  # a few milliseconds of decoding; reading pauses above it
HIGH_WATER_MARK = 512 * 1024  # bytes; reading pauses above it


class FrameBatch(NamedTuple):
    frames: list[Any]
    receive_time: int | Ints  # of the first frame or of each, in nanoseconds since the epoch
    invalid_count: int  # text messages that were discarded as invalid UTF-8


class FrameBuffer:
    """Reassembles and buffers messages, and applies backpressure to the transport.

    With `as_bytes`, text is not decoded, and the client appends unfragmented messages directly to
    `frames`.
    """

    def __init__(self, as_bytes: bool) -> None:
        self.as_bytes = as_bytes
        self.frames: list[Any] = []
        self.fragments: bytearray | None = None
        self.has_recorded_times = False
        """Whether each frame has a prefix with its receive time."""
        self.invalid_count = 0
        self.ping_count = self.pong_count = 0  # protocol frames received
        self.wakeup = asyncio.Event()
        """Set to make `pop_frames` return."""
        self._receive_time = 0
        self._notified_count = self._byte_count = 0
        self._is_text = False
        self._paused_transport: asyncio.Transport | None = None

    def add_fragment(self, data: bytes, is_text: bool, is_last: bool) -> None:
        if self.fragments is None:
            self.fragments, self._is_text = bytearray(), is_text
        self.fragments += data
        if is_last:
            message, self.fragments = bytes(self.fragments), None
            should_decode = self._is_text and not self.as_bytes
            try:
                self.frames.append(message.decode() if should_decode else message)
            except UnicodeDecodeError:
                self.invalid_count += 1
                self.wakeup.set()

    def notify_consumer(self, transport: asyncio.Transport) -> None:
        """Wake the consumer after a socket read, and pause `transport` if the buffer is full."""
        if len(self.frames) == self._notified_count:
            return
        if not self._notified_count:
            self._receive_time = time.time_ns()
        if not (has_too_many := len(self.frames) > MAX_FRAME_COUNT):
            self._byte_count += sum(map(len, self.frames[self._notified_count :]))
        self._notified_count = len(self.frames)
        self.wakeup.set()
        if (has_too_many or self._byte_count > HIGH_WATER_MARK) and self._paused_transport is None:
            self._paused_transport = transport
            transport.pause_reading()

    def reset_receive_time(self) -> None:
        """Treat the buffered frames as received now."""
        self._receive_time = time.time_ns()

    def peek_frames(self, max_count: int | None = None) -> FrameBatch:
        """Return the oldest frames, without removing them."""
        frames = self.frames[:max_count]
        if self.has_recorded_times:
            return FrameBatch(*split_receive_times(frames), self.invalid_count)
        return FrameBatch(frames, self._receive_time, self.invalid_count)

    async def pop_frames(self) -> FrameBatch:
        """Wait for `wakeup`, and remove the oldest frames. Always yield to the event loop."""
        await (asyncio.sleep(0) if self.wakeup.is_set() else self.wakeup.wait())
        batch = self.peek_frames(MAX_FRAME_COUNT)
        del self.frames[:MAX_FRAME_COUNT]
        self._notified_count, self.invalid_count = len(self.frames), 0
        if not self.frames:
            self.wakeup.clear()
            transport, self._paused_transport, self._byte_count = self._paused_transport, None, 0
            if transport is not None and not transport.is_closing():
                transport.resume_reading()
        return batch
