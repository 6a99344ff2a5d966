"""A loopback websocket server that replays recorded or simulated frames."""

import asyncio
import contextlib
import gzip
import itertools
import logging
import math
import os
import re
import time
from collections.abc import AsyncIterator, Iterable, Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path

from websockets.asyncio.server import ServerConnection, serve
from websockets.exceptions import ConnectionClosed
from websockets.http11 import Request, Response

from streamts.connectors.fields import parse_timestamp
from streamts.connectors.websocket import receive_times
from streamts.durations import MAX_TIMESTAMP, SECOND
from streamts.operators.arguments import real

logger = logging.getLogger("streamts")

type Frame = str | bytes
type TimedFrame = tuple[float | Decimal | None, Frame]
"""A receive time, in seconds on any clock, and the frame."""

TIMESTAMP_PREFIX = re.compile(rb"(\d{9,19}(?:\.\d+)?):? ")
OUTBOUND_PREFIXES = (b"ws://", b"wss://")  # of lines that log a message sent by the recorder
TIMESTAMP_FIELD = re.compile(rb'"(?:E|ts|time|timestamp)": ?"?(\d[\d.:TZ+-]{8,40})')
MIN_EPOCH_SECONDS = 10**8  # in 1973; an earlier time is an offset that only paces the frames
MAX_LOOKAHEAD = 1_024  # frames searched for the first timestamp
FRAMES_PER_YIELD = 64  # frames sent before yielding to the event loop


@dataclass
class ReplayStatus:
    url: str = ""
    sent: int = 0
    errors: int = 0
    finished: asyncio.Event = field(default_factory=asyncio.Event)


@contextlib.asynccontextmanager
async def replay(
    frames: Iterable[Frame | TimedFrame] | str | os.PathLike[str],
    speed: float | None = None,
    port: int = 0,
) -> AsyncIterator[ReplayStatus]:
    """Serve `frames` once on 127.0.0.1, to one client at a time.

    After the last frame the server closes the connection normally, which ends a source that has
    `reconnect=False`. A client that reconnects continues with the next frame, as on a live feed.
    If the frames have epoch times, a `WebSocket` source takes those as its receive times.

    Parameters
    ----------
    frames : iterable or path
        Frames, `(seconds, frame)` pairs, or the path of a recording with one frame per line.
    speed : float, optional
        The playback rate relative to the frames' timestamps. By default there is no delay.
    port : int, default 0
        The port to listen on. 0 selects a free port.

    Returns
    -------
    async context manager of ReplayStatus
        `url` is the server's URL, `sent` counts the frames sent, `errors` counts the recorded
        frames skipped as invalid UTF-8, and the event `finished` is set after the last frame.

    Notes
    -----
    A line of a recording is `<frame>`, `<epoch> <frame>` or `<epoch>: <frame>`. Without the prefix,
    its time is the frame's first `E`, `ts`, `time` or `timestamp` field, or else the previous
    frame's time. Lines that start with `ws://` or `wss://` are skipped. A ".gz" file is
    decompressed. Times below 10**8 seconds only pace the frames. A source requests the recorded
    times with the header `Streamts-Receive-Times`, which it sends only to loopback addresses.

    Examples
    --------
    >>> from websockets.asyncio.client import connect
    >>> async def main():
    ...     async with replay(["a", "b"]) as server, connect(server.url, proxy=None) as client:
    ...         return [frame async for frame in client]
    >>> asyncio.run(main())
    ['a', 'b']
    """
    speed = None if speed is None else real("speed", speed, 1e-9)
    status, send_lock = ReplayStatus(), asyncio.Lock()
    if isinstance(frames, str | os.PathLike):
        frames = read_frames(frames, status)
    # This reads a frame, so a missing file raises here and not in the server's task.
    start_time, remaining_frames = _assign_times(frames)
    has_epoch_times = start_time is not None and _is_epoch_time(start_time)
    exceptions: list[Exception] = []

    def offer_receive_times(_: ServerConnection, request: Request, response: Response) -> None:
        if has_epoch_times and receive_times.HEADER in request.headers:
            response.headers[receive_times.HEADER] = "1"

    async def send_and_close(client: ServerConnection) -> None:
        try:
            async with send_lock:
                await _send_frames(client, remaining_frames, speed, status)
        except ConnectionClosed:
            return
        except Exception as error:
            exceptions.append(error)
        status.finished.set()
        await client.close()

    async def handle_client(client: ServerConnection) -> None:
        sender = asyncio.create_task(send_and_close(client))
        with contextlib.suppress(ConnectionClosed):
            async for _ in client:  # subscriptions and pings need no response
                pass
        sender.cancel()
        await asyncio.wait([sender])

    # Without pings or a close timeout, a slow client receives every frame.
    server = await serve(
        handle_client,
        "127.0.0.1",
        port,
        process_response=offer_receive_times,
        compression=None,
        ping_interval=None,
        close_timeout=None,
    )
    status.url = f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    try:
        yield status
    finally:
        server.close()
        for client in list(server.all_connections):
            client.transport.abort()
        await server.wait_closed()
    if exceptions:
        raise exceptions[0]


def read_frames(
    path: str | os.PathLike[str], status: ReplayStatus | None = None
) -> Iterator[TimedFrame]:
    """Yield the frames of the recording at `path`, which is gzip-compressed if it ends in ".gz".

    Each line is a frame with an optional epoch timestamp as a prefix. Without the prefix, the
    first timestamp field in the frame is used, if any. A frame that is not valid UTF-8 is skipped
    and counted in `status.errors`; the 1st, 10th, 100th and so on are logged.
    """
    status = status or ReplayStatus()
    with gzip.open(path) if Path(path).suffix == ".gz" else open(path, "rb") as lines:
        for line_number, line in enumerate(lines, 1):
            if not line.strip() or line.startswith(OUTBOUND_PREFIXES):
                continue
            prefix = TIMESTAMP_PREFIX.match(line)
            frame = line[prefix.end() if prefix else 0 :].rstrip(b"\r\n")
            try:
                text = frame.decode()
            except UnicodeDecodeError:
                status.errors += 1
                if math.log10(status.errors).is_integer():
                    template = "%s: skipped line %d, which is not valid UTF-8 (%d so far)"
                    logger.warning(template, path, line_number, status.errors)
                continue
            yield _parse_matched_time(prefix or TIMESTAMP_FIELD.search(frame)), text


def _parse_matched_time(match: re.Match[bytes] | None) -> Decimal | None:
    """Return the timestamp in `match` in seconds, or None if it is missing or invalid."""
    if match is None:
        return None
    try:
        timestamp = int(text) if (text := match[1].decode()).isdecimal() else text  # int is faster
        return Decimal(parse_timestamp(timestamp)) / SECOND
    except ValueError:
        return None


def _is_epoch_time(seconds: float | Decimal) -> bool:
    return MIN_EPOCH_SECONDS <= seconds < MAX_TIMESTAMP // SECOND


def _assign_times(
    frames: Iterable[Frame | TimedFrame],
) -> tuple[float | Decimal | None, Iterator[TimedFrame]]:
    """Return the first timestamp, and `frames` as pairs.

    A frame without a timestamp gets the previous one, or the first if there is no previous one.
    """
    items, head, start_time = iter(frames), [], None
    for item in itertools.islice(items, MAX_LOOKAHEAD):
        head.append(item)
        if not isinstance(item, tuple) or (start_time := item[0]) is not None:
            break

    def generate_pairs() -> Iterator[TimedFrame]:
        latest_time = start_time
        for item in itertools.chain(head, items):
            timestamp, frame = item if isinstance(item, tuple) else (None, item)
            latest_time = latest_time if timestamp is None else timestamp
            yield latest_time, frame

    return start_time, generate_pairs()


async def _send_frames(
    client: ServerConnection,
    frames: Iterator[TimedFrame],
    speed: float | None,
    status: ReplayStatus,
) -> None:
    clock_offset, receive_time = None, 0
    sends_times = client.response is not None and receive_times.HEADER in client.response.headers
    for timestamp, frame in frames:
        delay = 0.0
        if speed is not None and timestamp is not None:
            if clock_offset is None:
                clock_offset = time.monotonic() - float(timestamp) / speed
            delay = clock_offset + float(timestamp) / speed - time.monotonic()
        if delay > 0 or status.sent % FRAMES_PER_YIELD == 0:
            await asyncio.sleep(delay)
        if sends_times and timestamp is not None and _is_epoch_time(timestamp):
            receive_time = int(Decimal(str(timestamp)) * SECOND)
        await client.send(
            receive_times.add_receive_time(frame, receive_time) if sends_times else frame
        )
        status.sent += 1
