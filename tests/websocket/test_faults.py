"""Fault handling on loopback sockets."""

import itertools
import json

import pytest
from websockets.asyncio.server import ServerConnection
from websockets.frames import Frame, Opcode

from streamts.connectors.websocket import FeedError
from streamts.connectors.websocket.frame_buffer import FrameBuffer
from streamts.connectors.websocket.read_limit import MAX_READ_BYTES
from tests.websocket.servers import (
    build_frame,
    collect_values,
    create_send_script,
    run_async,
    serve_scripts,
    wait_until,
)


@pytest.mark.parametrize("close_mode", ["drop", 1000, 1001, 1008, 1011])
@run_async
async def test_reconnects_and_resubscribes(source_factory, close_mode):
    def wrap_after_subscription(script):
        async def run_script(connection):
            subscriptions.append(json.loads(await connection.recv()))
            await script(connection)

        return run_script

    subscriptions, counter = [], itertools.count()
    scripts = (
        create_send_script(build_frame(1), build_frame(2), then=close_mode),
        create_send_script(build_frame(2), build_frame(3)),
    )
    async with serve_scripts(*map(wrap_after_subscription, scripts)) as url:
        source = source_factory(url, id="id", subscribe=lambda: {"nonce": next(counter)})
        assert await collect_values(source, 3) == [1, 2, 3]
    assert subscriptions == [{"nonce": 0}, {"nonce": 1}]
    assert (source.stats.reconnects, source.stats.duplicates, source.stats.gaps) == (1, 1, 1)


@pytest.mark.parametrize(("resumed_at", "gaps"), [(2, 0), (5, 1)])
@run_async
async def test_consecutive_ids_detect_gap_after_reconnect(source_factory, resumed_at, gaps):
    async with serve_scripts(
        create_send_script(build_frame(1), then="drop"), create_send_script(build_frame(resumed_at))
    ) as url:
        source = source_factory(url, id="id", consecutive=True)
        assert await collect_values(source, 2) == [1, resumed_at]
    assert source.stats.gaps == gaps


@run_async
async def test_reconnects_after_idle_timeout(source_factory, caplog):
    async def stall_connection(connection):
        await connection.send(build_frame(1))
        connection.transport.pause_reading()  # also ignores the closing handshake
        await wait_until(lambda: source.stats.reconnects)
        connection.transport.abort()

    async with serve_scripts(stall_connection, create_send_script(build_frame(2))) as url:
        source = source_factory(url, idle_timeout="200ms")
        assert await collect_values(source, 2) == [1, 2]
    assert "no message arrived within idle_timeout=0.2 s" in caplog.text


@run_async
async def test_backlog_is_read_in_bounded_parts(source_factory, monkeypatch):
    async def send_backlog(connection):
        await connection.send(build_frame(0, padding="x" * 4 * MAX_READ_BYTES))  # grows the buffer
        frames = (build_frame(number, padding="x" * 1000).encode() for number in range(1, 2000))
        backlog = b"".join(Frame(Opcode.TEXT, frame).serialize(mask=False) for frame in frames)
        connection.transport.write(backlog)
        await connection.wait_closed()

    def count_new_frames(buffer, transport):
        frame_counts.append(len(buffer.frames) - buffer._notified_count)
        notify_consumer(buffer, transport)

    frame_counts, notify_consumer = [], FrameBuffer.notify_consumer
    monkeypatch.setattr(FrameBuffer, "notify_consumer", count_new_frames)
    async with serve_scripts(send_backlog, compression=None) as url:
        assert await collect_values(source_factory(url), 2000) == list(range(2000))
    assert max(frame_counts) <= MAX_READ_BYTES // 1000


@run_async
async def test_invalid_frames_do_not_affect_valid_ticks(source_factory):
    async def run_script(connection):
        for number, frame in enumerate(invalid_frames):
            await connection.send(frame, text=number % 2 == 0)
            valid_frame = build_frame(number)
            await connection.send([valid_frame[:9], valid_frame[9:]])  # in two fragments

    invalid_frames = [
        b'{"key": "\xff"}',
        b"\x00\xff",
        "",
        build_frame(1)[:-5],
        build_frame(1) * 2,
        "[" * 100_000,
    ]
    invalid_frames += [build_frame(1, value=invalid) for invalid in ("abc", "nan", [1, 2], {})]
    invalid_frames += [build_frame(1, time=invalid) for invalid in (None, "soon", 10**30, True)] + [
        build_frame(1, key=None)
    ]
    invalid_frames += [build_frame(1, ignored=json.loads("[" * 64 + "]" * 64))]
    async with serve_scripts(run_script) as url:
        source = source_factory(url, reconnect=False)
        assert await collect_values(source) == list(range(len(invalid_frames)))
    assert source.stats.errors == len(invalid_frames)


@pytest.mark.parametrize("frame", ["x" * 1001, ["x" * 600] * 2], ids=["unfragmented", "fragmented"])
@run_async
async def test_rejects_frame_over_max_size(source_factory, frame, caplog):
    async def run_script(connection):
        await connection.send(build_frame(1))
        await wait_until(lambda: source.stats.ticks)
        await create_send_script(frame)(connection)

    async with serve_scripts(run_script, create_send_script(build_frame(3))) as url:
        source = source_factory(url, max_size=1000)
        assert await collect_values(source, 2) == [1, 3]
    assert (source.stats.errors, source.stats.gaps) == (1, 1)
    assert "larger than max_size" in caplog.text


@pytest.mark.parametrize("raw", [b"\x80\x01x", b"\x83\x00", b"\x01\x01x\x81\x01y"])
@run_async
async def test_reconnects_after_protocol_violation(source_factory, raw, caplog):
    async def run_script(connection):
        connection.transport.write(
            Frame(Opcode.TEXT, build_frame(1).encode()).serialize(mask=False) + raw
        )
        await connection.wait_closed()

    async with serve_scripts(run_script, create_send_script(build_frame(2))) as url:
        assert await collect_values(source_factory(url), 2) == [1, 2]
    assert "violated the websocket protocol" in caplog.text


@run_async
async def test_parse_receives_str_for_text_frames(source_factory):
    def parse_frame(frame):
        frames.append(frame)
        return None, "a", 1

    frames = []
    async with serve_scripts(create_send_script("é", b"\xff", ["a", "b"], "")) as url:
        await collect_values(source_factory(url, parse=parse_frame), 4)
    assert [(type(f), f) for f in frames] == [(str, "é"), (bytes, b"\xff"), (str, "ab"), (str, "")]


@run_async
async def test_invalid_utf8_is_counted_and_not_passed_to_parse(source_factory, caplog):
    async def run_script(connection):
        await connection.send("1")
        await connection.send(b"2\xff", text=True)
        await connection.send([b"3\xc3", b"\xa9"], text=True)  # "é" split across fragments
        await connection.send([b"4", b"\xc3"], text=True)

    async with serve_scripts(run_script) as url:
        source = source_factory(url, parse=lambda frame: (None, "a", frame[0]), reconnect=False)
        assert await collect_values(source) == [1, 3]
    assert (source.stats.messages, source.stats.errors) == (4, 2)
    assert "not valid UTF-8" in caplog.text


@run_async
async def test_sends_protocol_pings(source_factory):
    class RecordingConnection(ServerConnection):
        def process_event(self, event):
            opcodes.append(getattr(event, "opcode", None))
            super().process_event(event)

    async def run_script(connection):
        await wait_until(lambda: opcodes.count(Opcode.PING) >= 2)
        await create_send_script(build_frame(1))(connection)

    opcodes = []
    async with serve_scripts(run_script, create_connection=RecordingConnection) as url:
        assert await collect_values(source_factory(url, ping_every=0.01), 1) == [1]
    assert opcodes[-1] is Opcode.CLOSE


@run_async
async def test_disconnect_without_reconnect_raises_after_queued_ticks(source_factory):
    async with serve_scripts(create_send_script(build_frame(1), then="drop")) as url:
        source = source_factory(url, reconnect=False)
        with pytest.raises(FeedError, match="the connection was lost"):
            await collect_values(source)
    assert source.stats.ticks == 1
