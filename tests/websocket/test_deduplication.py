"""Deduplication of ticks by ID, also across restarts."""

import json
import random

import msgspec
import pytest

from streamts.connectors import WebSocket
from streamts.connectors.websocket.deduplicator import HISTORY_SIZE
from tests.websocket.servers import (
    START_MS,
    build_frame,
    collect_values,
    create_send_script,
    replay_and_collect,
    run_async,
    serve_scripts,
)
from tests.websocket.test_decoding import UNUSED_URL, get_values


@pytest.mark.parametrize("format_id", [int, "id-{}".format])
@run_async
async def test_resume_yields_no_duplicates(format_id):
    count = 3 * HISTORY_SIZE
    frames = [
        build_frame(n, key="ab"[n % 7 == 0], id=format_id(n), time=START_MS + n // 5)
        for n in range(count)
    ]
    frames[0] = build_frame(0, key="rare", id=format_id(0))
    async with serve_scripts(create_send_script(*frames, then=1000), compression=None) as url:
        received, position = [], None
        for min_count in (1, HISTORY_SIZE + 50, 10, None):
            source = WebSocket(url, id="id", capacity=33, reconnect=False)
            source.resume(position)
            received += await collect_values(source, min_count)
            position = msgspec.json.decode(msgspec.json.encode(source.position()))
    assert received == list(range(count))
    assert len(json.dumps(position)) < 1500


@pytest.mark.parametrize("format_id", [int, "id-{}".format])
@run_async
async def test_outlier_ids_outlier_times_and_id_reset_drop_no_ticks(format_id):
    count = 3 * HISTORY_SIZE
    ids = [10**6 + n for n in range(HISTORY_SIZE)] + list(range(2 * HISTORY_SIZE))
    ids[5] = 10**17
    frames = [build_frame(number, id=format_id(id)) for number, id in enumerate(ids)]
    frames[9] = build_frame(9, id=format_id(ids[9]), time=4 * START_MS)
    ticks, _ = await replay_and_collect(frames, WebSocket, id="id")
    assert get_values(ticks) == list(range(count))


@run_async
async def test_deduplication_matches_set_oracle():
    rng = random.Random(1)
    sent = [(rng.choice("abc"), n // 4 + rng.randrange(30)) for n in range(4 * HISTORY_SIZE)]
    ticks, _ = await replay_and_collect(
        [build_frame(n, key) for key, n in sent], WebSocket, id="id"
    )
    assert [(key, value) for _, key, value in ticks] == list(dict.fromkeys(sent))


@pytest.mark.parametrize(
    "position",
    [
        7,
        {"keys": ["a"], "marks": [], "recent": [[], [], []]},
        {"keys": ["a"], "marks": [[1] * 6], "recent": [[5], [1], [1]]},
        {"keys": ["a"], "marks": [[2**70] * 6], "recent": [[], [], []]},
    ],
)
def test_rejects_corrupt_position(position):
    with pytest.raises(ValueError, match="position is not valid for a websocket source"):
        WebSocket(UNUSED_URL).resume(position)
