"""Decoding of frames to ticks: layouts, IDs, limits and corrupt frames."""

import json

import pyarrow as pa
import pytest

from streamts.connectors import WebSocket
from tests.websocket.servers import (
    START_MS,
    build_frame,
    create_send_script,
    replay_and_collect,
    run_async,
    serve_scripts,
)

UNUSED_URL = "ws://127.0.0.1:1"  # for sources that are never opened
START_NS = START_MS * 10**6
EXPECTED_TICKS = [(START_NS, "a", 1.0), (START_NS, "b", 2.0)]


def get_values(ticks):
    return [value for *_, value in ticks]


@pytest.mark.parametrize(
    ("message", "options"),
    [
        (
            [
                {"time": START_MS, "key": "a", "value": 1},
                {"time": START_MS, "key": "b", "value": 2},
            ],
            {},
        ),
        ([[START_MS, "a", "1"], [START_MS, "b", 2]], {"time": "*.0", "key": "*.1", "value": "*.2"}),
        (
            {"at": "2023-11-14T22:13:20Z", "d": [{"k": "a", "v": 1}, {}, {"k": "b", "v": 2}]},
            {"time": "at", "key": "d.k", "value": "d.v"},
        ),
        (
            {"t": START_MS / 1000, "k": ["a", "b"], "v": [1, 2]},
            {"time": "t", "key": "k.*", "value": "v.*", "unit": "s"},
        ),
        (
            [{"time": START_MS, "key": k, "value": v, "ok": v < 3} for v, k in enumerate("abc", 1)],
            {"where": {"ok": True}},
        ),
        (
            [
                {"time": START_MS, "key": k, "b": v - 0.5, "a": v + 0.5}
                for v, k in enumerate("xyz", 1)
            ],
            {"bid": "*.b", "ask": "*.a", "time": "*.time", "key": "*.key"}
            | {"keys": {"a": "x", "b": "y"}},
        ),
    ],
)
@run_async
async def test_decodes_message_layouts(message, options):
    ticks, source = await replay_and_collect([json.dumps(message)], WebSocket, **options)
    assert (ticks, source.stats.errors) == (EXPECTED_TICKS, 0)


@run_async
async def test_counts_invalid_frames_and_ignores_acknowledgements():
    frames = [build_frame(10), "{broken", '{"subscribed": true}', build_frame(1, value="abc")]
    ticks, source = await replay_and_collect([*frames, build_frame(2, value="11.5")], WebSocket)
    assert (get_values(ticks), source.stats.errors) == ([10, 11.5], 2)


@run_async
async def test_invalid_tick_does_not_affect_rest_of_frame():
    ticks, source = await replay_and_collect(
        [f"[{build_frame(1)}, {build_frame(2, value='?')}, {build_frame(3)}]"], WebSocket
    )
    assert (get_values(ticks), source.stats.errors) == ([1, 3], 1)


@run_async
async def test_uses_receive_time_and_name_as_defaults():
    async with serve_scripts(create_send_script('{"value": 3}', then=1000)) as url:
        source = WebSocket(url, time=None, key=None, name="température", reconnect=False)
        [batch] = [batch async for batch in source]
    assert batch.schema.names == ["time", "key", "value", "received"]
    assert batch["time"] == batch["received"]
    assert batch["time"].cast(pa.int64())[0].as_py() > START_NS
    assert batch["key"].to_pylist() == list(source.keys) == ["température"]


@run_async
async def test_decodes_frames_with_custom_parser():
    def parse_frame(frame):
        if isinstance(frame, bytes):
            return START_MS, "b", frame[0]
        return None if frame == "hello" else [(START_MS, *frame.split(","))]

    ticks, source = await replay_and_collect(
        ["hello", "a,1", "a", b"\x02"], WebSocket, parse=parse_frame
    )
    assert (ticks, source.stats.errors) == (EXPECTED_TICKS, 1)


@run_async
async def test_warns_once_with_field_paths_when_no_frame_has_ticks(caplog):
    frames = ['{"data": {"price": 1, "token": "hunter2"}}'] * 300
    await replay_and_collect(frames, WebSocket, value="data.p")
    [warning] = caplog.messages
    assert "none contained a tick" in warning
    assert "value at 'data.p'" in warning
    assert "Received: data.price, data.token." in warning
    assert "hunter2" not in warning


@run_async
async def test_rate_limits_error_logging(caplog):
    _, source = await replay_and_collect([build_frame(1), *["?"] * 500], WebSocket)
    assert source.stats.errors == 500
    assert len([warning for warning in caplog.messages if "skipped" in warning]) == 3


@run_async
async def test_enforces_max_keys(caplog):
    frames = [build_frame(number, key=f"k{number % 400}") for number in range(800)]
    ticks, source = await replay_and_collect(frames, WebSocket, max_keys=300)
    assert [key for _, key, _ in ticks] == [f"k{number}" for number in range(300)] * 2
    assert source.stats.errors == 200
    assert "more keys than max_keys=300" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"url": "http://me:secret@host/secret"}, "ws:// or wss:// URL, got 'http://host'$"),
        ({"value": ""}, "value must be a dotted path"),
        ({"key": None}, "name must be the ticks' key"),
        ({"unit": "days"}, "unit must be one of"),
        ({"overflow": "drop"}, "overflow must be one of"),
        ({"capacity": 0}, "capacity must be an integer from 1"),
        ({"idle_timeout": 0}, "idle_timeout must be"),
        ({"client": "curl"}, "client must be one of"),
        ({"ssl": False}, "ssl must be"),
        ({"headers": {"X": "a\r\nY: b"}}, "headers must be single lines.*'X'"),
        ({"keys": ["a", "b"], "max_keys": 1}, "more keys than max_keys=1"),
    ],
)
def test_rejects_invalid_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        WebSocket(**{"url": UNUSED_URL} | options)
