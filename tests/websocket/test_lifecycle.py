"""Backpressure, cancellation and cleanup."""

import asyncio
import contextlib
import gc
import socket
import weakref

import pytest

import streamts as st
from streamts.connectors.backoff import Backoff
from streamts.connectors.websocket import endpoint
from streamts.connectors.websocket.frame_buffer import FrameBuffer
from tests.websocket.servers import (
    build_frame,
    collect_values,
    create_send_script,
    run_async,
    serve_raw_tcp,
    serve_scripts,
    wait_until,
)


@pytest.mark.parametrize(("overflow", "first"), [("block", 1), ("drop_oldest", 7)])
@run_async
async def test_paused_consumer_stays_connected(source_factory, overflow, first):
    async def run_script(connection):
        await connection.send(build_frame(0))
        await paused.wait()
        for number in range(1, 11):
            await connection.send(build_frame(number))
        await wait_until(lambda: source.stats.messages > 5)
        await (await connection.ping())
        await wait_until(lambda: overflow == "block" or source.stats.messages == 11)
        pong_received.set()
        await connection.wait_closed()

    paused, pong_received, values = asyncio.Event(), asyncio.Event(), []
    async with serve_scripts(run_script) as url:
        source = source_factory(url, capacity=4, overflow=overflow)
        async with contextlib.aclosing(aiter(source)) as batches:
            await anext(batches)
            paused.set()
            await pong_received.wait()
            assert not source.is_current
            while 10 not in values:
                values += (await anext(batches))["value"].to_pylist()
            await wait_until(lambda: source.is_current)
    assert values == list(range(first, 11))
    assert (source.stats.dropped, source.stats.reconnects) == (first - 1, 0)


@run_async
async def test_backpressure_does_not_trigger_idle_timeout(source_factory):
    async def flood_client(connection):
        nonlocal sent
        for sent in range(count):
            await connection.send(build_frame(sent, padding="x" * 20_000))

    count, sent = 2_000, 0
    async with serve_scripts(flood_client, compression=None) as url:
        source = source_factory(url, capacity=4, idle_timeout=1, reconnect=False)
        async with contextlib.aclosing(aiter(source)) as batches:
            values = (await anext(batches))["value"].to_pylist()
            await asyncio.sleep(1.5)
            assert sent < count - 1
            values += [value async for batch in batches for value in batch["value"].to_pylist()]
    assert values == list(range(count))


def get_open_sockets():
    return {s.fileno() for s in gc.get_objects() if type(s) is socket.socket} - {-1}


@pytest.mark.parametrize("phase", ["handshake", "reading", "blocked", "backoff"])
@run_async
async def test_cancellation_leaks_no_tasks_or_sockets(source_factory, phase):
    async def consume_batches():
        async with contextlib.aclosing(aiter(source)) as batches:
            async for _ in batches:
                await asyncio.sleep(60 if phase == "blocked" else 0)

    async with contextlib.AsyncExitStack() as servers:
        if phase == "handshake":
            url, connected = await servers.enter_async_context(serve_raw_tcp(lambda r, _: r.read()))
        else:
            run_script = create_send_script(
                *map(build_frame, range(50)), then=1001 if phase == "backoff" else "wait"
            )
            url, connected = await servers.enter_async_context(serve_scripts(run_script)), ()
        tasks, sockets = asyncio.all_tasks(), get_open_sockets()
        source = source_factory(url, capacity=4, backoff=Backoff("1h", "1h"))
        consumer = asyncio.create_task(consume_batches())
        await wait_until(
            lambda: connected or (source.stats.gaps if phase == "backoff" else source.stats.ticks)
        )
        consumer.cancel()
        await asyncio.wait([consumer])
        assert consumer.cancelled()
        remaining_tasks = [task.get_coro().__qualname__ for task in asyncio.all_tasks() - tasks]
        assert not [
            name for name in remaining_tasks if "handle" not in name and "keepalive" not in name
        ]
        await wait_until(lambda: asyncio.all_tasks() == tasks)  # the server's tasks end too
        await asyncio.sleep(0)
        assert get_open_sockets() <= sockets


@run_async
async def test_source_restarts_in_another_thread(source_factory):
    async with serve_scripts(
        create_send_script(build_frame(1)), create_send_script(build_frame(1), build_frame(2))
    ) as url:
        source = source_factory(url, id="id")
        assert await collect_values(source, 1) == [1]
        assert await asyncio.to_thread(asyncio.run, collect_values(source, 1)) == [2]


@run_async
async def test_finished_run_has_no_reference_cycles(source_factory, monkeypatch):
    """A cycle would retain the buffers until a full garbage collection, and slow it down."""

    def create_tracked_buffer(*args):
        live_objects.add(buffer := FrameBuffer(*args))
        return buffer

    live_objects, graph = weakref.WeakSet(), st.Graph(every="1ms", lateness=0)
    graph.output(a=graph.input("a"))
    monkeypatch.setattr(endpoint, "FrameBuffer", create_tracked_buffer)
    scripts = (
        create_send_script(build_frame(1), then="drop"),
        create_send_script(build_frame(2), then=1011),
        create_send_script(build_frame(3)),
    )
    gc.disable()
    try:
        async with (
            serve_scripts(*scripts) as url,
            graph.stream(source := source_factory(url)) as run,
        ):
            await wait_until(lambda: source.stats.ticks == 3)
            live_objects.add(run)
        del run
        await asyncio.sleep(0)
        assert list(live_objects) == []
    finally:
        gc.enable()
