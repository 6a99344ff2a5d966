"""Scripted loopback servers, and helpers that consume a source."""

import asyncio
import contextlib
import functools
import json

import pyarrow as pa
from websockets.asyncio.server import serve
from websockets.exceptions import ConnectionClosed

from streamts.connectors.backoff import Backoff
from streamts.connectors.replay import replay
from streamts.connectors.tick_fields import build_schema

START_MS = 1_700_000_000_000
FAST_BACKOFF = Backoff(first=0.002, longest=0.01)


def run_async(test):
    @functools.wraps(test)
    def run_test(*args, **kwargs):
        asyncio.run(asyncio.wait_for(test(*args, **kwargs), 120))

    return run_test


def build_frame(number, key="a", **overrides):
    return json.dumps(
        {"time": START_MS + number, "key": key, "value": number, "id": number} | overrides
    )


def create_send_script(*frames, then="wait"):
    """Return a handler that sends `frames`. `then` is "wait", "drop" or a close code."""

    async def run_script(connection):
        for frame in frames:
            await connection.send(frame)
        if then == "wait":
            await connection.wait_closed()
        elif then == "drop":
            await (await connection.ping())  # the pong confirms that every frame was read
            connection.transport.abort()
        else:
            await connection.close(then)

    return run_script


@contextlib.asynccontextmanager
async def serve_scripts(*scripts, **options):
    """Serve one of `scripts` per connection, repeating the last one. Yield the URL."""
    remaining_scripts = list(scripts)

    async def handle_connection(connection):
        with contextlib.suppress(ConnectionClosed):
            await (
                remaining_scripts.pop(0) if len(remaining_scripts) > 1 else remaining_scripts[0]
            )(connection)

    async with serve(handle_connection, "127.0.0.1", 0, close_timeout=1, **options) as server:
        scheme = "wss" if "ssl" in options else "ws"
        yield f"{scheme}://127.0.0.1:{server.sockets[0].getsockname()[1]}"


async def collect_values(source, count=None):
    """Return at least `count` values from `source`, or all of them if `count` is None."""
    values = []
    async with contextlib.aclosing(aiter(source)) as batches:
        async for batch in batches:
            values += batch["value"].to_pylist()
            if count is not None and len(values) >= count:
                break
    return values


@contextlib.asynccontextmanager
async def consume_in_background(source, times=None):
    """Yield a list that receives the values from `source`. An error in `source` is raised."""

    async def append_values():
        async with contextlib.aclosing(aiter(source)) as batches:
            async for batch in batches:
                values.extend(batch["value"].to_pylist())
                if times is not None:
                    times.extend(batch["time"].cast(pa.int64()).to_pylist())

    values = []
    async with asyncio.TaskGroup() as tasks:
        consumer = tasks.create_task(append_values())
        yield values
        consumer.cancel()


async def replay_to_table(frames, create_source, *arguments, **options):
    """Replay `frames` to a new source. Return the table of its batches, and the source."""
    async with replay(frames) as server:
        source = create_source(*arguments, url=server.url, reconnect=False, **options)
        batches = [batch async for batch in source]
    table = pa.Table.from_batches(batches, None if batches else build_schema([]))
    table.validate(full=True)
    return table, source


async def replay_and_collect(frames, create_source, *arguments, **options):
    """Replay `frames` to a new source. Return its (time, key, value) ticks and the source."""
    table, source = await replay_to_table(frames, create_source, *arguments, **options)
    times = table["time"].cast(pa.int64()).to_pylist()
    return list(
        zip(times, *table.select(["key", "value"]).to_pydict().values(), strict=True)
    ), source


async def wait_until(condition):
    while not condition():  # noqa: ASYNC110
        await asyncio.sleep(0.002)


@contextlib.asynccontextmanager
async def serve_raw_tcp(respond):
    """Read a handshake request, then call `respond`. Yield the URL and the open connections."""

    async def handle_connection(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(ConnectionError, EOFError):
            await reader.readuntil(b"\r\n\r\n")
            connected.add(writer)
            await respond(reader, writer)
        connected.discard(writer)

    connected = set()
    async with await asyncio.start_server(handle_connection, "127.0.0.1", 0) as server:
        yield f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}", connected
