import asyncio
import gzip
import itertools
import time

import pytest
from websockets.asyncio.client import connect

from streamts.connectors import WebSocket
from streamts.connectors.replay import read_frames, replay
from tests.websocket.servers import replay_and_collect, run_async

FRAME = '{"a": 1}'


@pytest.mark.parametrize(
    ("name", "line", "expected"),
    [
        ("plain.ndjson", FRAME, (None, FRAME)),
        ("inside.ndjson", '{"E":1700000000500}', (1700000000.5, '{"E":1700000000500}')),
        ("stamped.gz", f"1700000000500000000 {FRAME}", (1700000000.5, FRAME)),
        ("log.txt", f"wss://host <- 1700000000: hi\n1700000000.5: {FRAME}", (1700000000.5, FRAME)),
    ],
)
def test_reads_recording_formats(tmp_path, name, line, expected):
    with (gzip.open if name.endswith(".gz") else open)(tmp_path / name, "wt") as file:
        file.write(f"{line}\r\n\n")
    assert list(read_frames(tmp_path / name)) == [expected]


@run_async
async def test_skips_and_counts_invalid_utf8_lines(tmp_path, caplog):
    (tmp_path / "frames").write_bytes(b"a\n\xff\nb\xc3\n\xc3\xa9\n")
    async with replay(tmp_path / "frames") as server, connect(server.url, proxy=None) as client:
        assert [frame async for frame in client] == ["a", "é"]
    assert (server.sent, server.errors) == (2, 2)
    [warning] = caplog.messages
    assert "line 2, which is not valid UTF-8" in warning


@run_async
async def test_speed_scales_frame_delays():
    start = time.monotonic()
    frames = [(100.0, "a"), (None, b"b"), (130.0, "c")]
    async with replay(frames, speed=100) as server, connect(server.url, proxy=None) as client:
        assert [frame async for frame in client] == ["a", b"b", "c"]
    assert time.monotonic() - start >= 0.3
    assert (server.sent, server.finished.is_set()) == (3, True)


@run_async
async def test_context_exit_stops_infinite_replay():
    tasks = asyncio.all_tasks()
    async with replay(itertools.repeat("x" * 1000)) as server:
        client = await connect(server.url, proxy=None, ping_interval=None)
        await client.recv()
    client.transport.abort()
    assert asyncio.all_tasks() == tasks


@run_async
async def test_propagates_exceptions_to_caller(tmp_path):
    with pytest.raises(FileNotFoundError):
        await replay(tmp_path / "absent").__aenter__()
    frames = (str(1 / number) for number in (1, 0))
    with pytest.raises(ZeroDivisionError):
        async with replay(frames) as server, connect(server.url, proxy=None) as client:
            assert [frame async for frame in client] == ["1.0"]


@pytest.mark.parametrize("options", [{}, {"parse": lambda frame: (None, "a", frame[-2:-1])}])
@run_async
async def test_source_gets_recorded_receive_times(tmp_path, options):
    start = 1_700_000_000_123_456_789
    lines = ['{"a": 1}', f'{start} {{"a": 2}}', '{"a": 3}', f'{start + 1} {{"a": 4}}']
    (tmp_path / "frames").write_text("\n".join(lines))
    options = options or {"time": None, "key": None, "value": "a", "name": "a"}
    ticks, _ = await replay_and_collect(tmp_path / "frames", WebSocket, **options)
    assert ticks == [(start, "a", 1), (start, "a", 2), (start, "a", 3), (start + 1, "a", 4)]


@run_async
async def test_only_epoch_times_replace_the_local_clock():
    options, now = {"time": None, "key": None, "value": "a", "name": "a"}, time.time_ns()
    [(recorded, *_)], _ = await replay_and_collect([(1.7e9 + 0.25, FRAME)], WebSocket, **options)
    [(local, *_)], _ = await replay_and_collect([(0.25, FRAME)], WebSocket, **options)
    assert recorded == 1_700_000_000_250_000_000
    assert now < local < time.time_ns()


@run_async
async def test_other_clients_get_frames_unchanged():
    async with replay([(1.7e9, FRAME)]) as server, connect(server.url, proxy=None) as client:
        assert [frame async for frame in client] == [FRAME]
