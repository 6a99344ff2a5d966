import asyncio
import contextlib
import functools
import json
import socket
from typing import NamedTuple

import msgspec
import pyarrow as pa

from streamts.connectors.backoff import Backoff
from streamts.graph.arrow.schema import EVENT_METADATA_KEY, TIME_TYPE, AlertRule
from streamts.runtime.alerts.detector import AlertDetector
from streamts.runtime.sinks import SinkGroup

FAST_BACKOFF = Backoff(first=0.01, longest=0.05)
START_NS = 1_700_000_000 * 10**9
JUMP_RULE = msgspec.json.encode(AlertRule("jump", columns={"size": "size"}))
SCHEMA = pa.schema(
    [
        pa.field("time", TIME_TYPE),
        pa.field("key", pa.string()),
        pa.field("jump_fired", pa.bool_(), metadata={EVENT_METADATA_KEY: JUMP_RULE}),
        pa.field("size", pa.float64()),
    ]
)


def build_rows(fired, key="pump", sizes=None, first=0):
    """Return one row per second, starting `first` seconds after `START_NS`."""
    seconds = range(first, first + len(fired))
    sizes = [float(second) for second in seconds] if sizes is None else sizes
    keys = [key] * len(fired) if isinstance(key, str) else key
    times = [START_NS + second * 10**9 for second in seconds]
    return pa.record_batch([times, keys, list(map(bool, fired)), sizes], schema=SCHEMA)


def get_sizes(alerts):
    return [alert["values"]["size"] for alert in alerts]


async def write_rows(sink, batch):
    """Pass `batch` and its alerts to an open sink, as a run does."""
    group = SinkGroup(sink)
    group.alert_detector = AlertDetector(batch.schema)
    await group.write(batch)


def run_async(test):
    """Wrap the async `test`, and assert that it leaks no task and no callback raises."""

    async def run_checked(**fixtures):
        loop, unhandled = asyncio.get_running_loop(), []
        loop.set_exception_handler(lambda _, context: unhandled.append(context))
        async with asyncio.timeout(280):
            await test(**fixtures)
        assert asyncio.all_tasks() == {asyncio.current_task()}
        # In debug mode, asyncio also reports failed TLS handshakes on a test server.
        assert not [
            report for report in unhandled if "incoming connection" not in report["message"]
        ]

    return functools.wraps(test)(lambda **fixtures: asyncio.run(run_checked(**fixtures)))


async def wait_until(condition):
    async with asyncio.timeout(30):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.005)


@contextlib.asynccontextmanager
async def open_sink(sink, position=None, schema=SCHEMA):
    await sink.open(schema, position)
    try:
        yield sink
    finally:
        await sink.close()


class RecordedRequest(NamedTuple):
    path: str
    headers: dict
    body: object
    receive_time: float


class MockHTTPServer:
    """A loopback HTTP server that records each POST, and responds to other methods with 404.

    `get_status` returns a request's status, a pair of status and body, or None for no response.
    """

    def __init__(self, get_status=lambda post: 200, tls=None):
        self.get_status, self.posts, self.accepted = get_status, [], []
        self._tls, self._handlers = tls, {}

    @property
    def connection_count(self):
        return len(self._handlers)

    async def __aenter__(self):
        self._server = await asyncio.start_server(
            self._handle_connection, "127.0.0.1", 0, ssl=self._tls
        )
        self.port = self._server.sockets[0].getsockname()[1]
        self.url = f"{'https' if self._tls else 'http'}://127.0.0.1:{self.port}"
        return self

    async def __aexit__(self, *error):
        self._server.close()
        for writer in self._handlers.values():
            writer.close()
        await asyncio.gather(*self._handlers)

    async def _handle_connection(self, reader, writer):
        self._handlers[asyncio.current_task()] = writer
        with contextlib.closing(writer), contextlib.suppress(EOFError, OSError):
            await self._negotiate(reader, writer)
            while True:
                if (response := await self._read_request(reader)) is not None:
                    status, body = response if isinstance(response, tuple) else (response, "")
                    head = f"HTTP/1.1 {status} \r\nContent-Length: {len(body)}\r\n\r\n"
                    writer.write((head + body).encode())

    async def _negotiate(self, reader, writer):
        """Handle the protocol that precedes HTTP on a connection, if there is one."""

    async def _read_request(self, reader):
        request, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().splitlines()
        method, path, _ = request.split()
        if method != "POST":
            return 404
        headers = {name.lower(): text for name, text in (x.split(": ", 1) for x in lines)}
        body = json.loads(await reader.readexactly(int(headers["content-length"])))
        post = RecordedRequest(path, headers, body, asyncio.get_running_loop().time())
        self.posts.append(post)
        if (response := self.get_status(post)) in (200, (200, "ok")):
            self.accepted.append(body)
        return response


@contextlib.contextmanager
def reserve_closed_port():
    """Yield the URL of a loopback port that refuses connections."""
    with socket.socket() as closed_port:
        closed_port.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{closed_port.getsockname()[1]}"
