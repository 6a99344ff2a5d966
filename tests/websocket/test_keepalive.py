"""Pings, replies and paced subscriptions."""

import asyncio
import gzip
import json
import time

import pytest

from streamts.connectors import Binance
from tests.websocket.messages import build_trade
from tests.websocket.servers import (
    START_MS,
    build_frame,
    collect_values,
    create_send_script,
    run_async,
    serve_scripts,
)


@run_async
async def test_server_pings_reset_idle_timeout(source_factory):
    async def send_only_pings(connection):
        for _ in range(30):
            await (await connection.ping())
            await asyncio.sleep(0.03)
        await connection.send(build_frame(1))
        await connection.wait_closed()

    async with serve_scripts(send_only_pings, create_send_script(build_frame(2))) as url:
        assert await collect_values(source_factory(url, idle_timeout=0.3), 2) == [1, 2]


@pytest.mark.parametrize(("is_binance", "expected"), [(True, [1]), (False, [2])])
@run_async
async def test_pongs_reset_idle_timeout_only_for_binance(source_factory, is_binance, expected):
    async def send_after_silence(connection):
        await asyncio.sleep(0.9)
        await create_send_script(frames[0])(connection)

    frames = [
        json.dumps(build_trade(Binance, id, id)) if is_binance else build_frame(id) for id in (1, 2)
    ]
    options = {"idle_timeout": 0.3, "ping_every": 0.03}
    async with serve_scripts(send_after_silence, create_send_script(frames[1])) as url:
        source = Binance("AB", url, **options) if is_binance else source_factory(url, **options)
        assert await collect_values(source, 1) == expected


@run_async
async def test_binance_splits_and_paces_subscriptions():
    async def receive_subscriptions(connection):
        while len(streams) < len(symbols):
            request = await connection.recv()
            requests.append((time.monotonic(), len(request), json.loads(request)["id"]))
            streams.extend(json.loads(request)["params"])
        await create_send_script(json.dumps(build_trade(Binance, 1, 5)))(connection)

    symbols, requests, streams = ["AB", *(f"COIN{i}USDT" for i in range(1023))], [], []
    async with serve_scripts(receive_subscriptions) as url:
        assert await collect_values(Binance(symbols, url), 1) == [5]
    times, sizes, ids = zip(*requests, strict=True)
    assert streams == [f"{symbol.lower()}@trade" for symbol in symbols]
    assert max(sizes) < 4000
    assert len(set(ids)) == len(ids) > 5
    assert min(end - start for start, end in zip(times, times[5:], strict=False)) > 1


@pytest.mark.parametrize("does_parse_raise", [False, True])
@run_async
async def test_replies_to_gzipped_pings(source_factory, does_parse_raise):
    def load_frame(frame):
        return json.loads(gzip.decompress(frame))

    def parse_frame(frame):
        message = load_frame(frame)
        if "tick" in message or does_parse_raise:
            return message["ts"], "a", message["tick"]

    async def require_pongs(connection):
        for number in range(3):
            await connection.send(gzip.compress(json.dumps({"ping": 40 + number}).encode()))
            pongs.append(json.loads(await connection.recv()))
            await connection.send(
                gzip.compress(json.dumps({"ts": START_MS, "tick": number}).encode())
            )

    pongs = []
    async with serve_scripts(require_pongs) as url:
        source = source_factory(
            url,
            parse=parse_frame,
            reply=lambda frame: {"pong": load_frame(frame)["ping"]},
            reconnect=False,
        )
        assert await collect_values(source) == [0, 1, 2]
    assert pongs == [{"pong": 40}, {"pong": 41}, {"pong": 42}]
    assert source.stats.errors == 3 * does_parse_raise


@run_async
async def test_reply_receives_decoded_json_and_its_exception_is_counted(source_factory, caplog):
    async def require_pong(connection):
        await connection.send('{"subscribed": true}')
        await connection.send('{"ping": 7}')
        await connection.send(build_frame(json.loads(await connection.recv())["pong"]))

    async with serve_scripts(require_pong) as url:
        source = source_factory(url, reply=lambda m: {"pong": m["ping"]}, reconnect=False)
        assert await collect_values(source) == [7]
    assert source.stats.errors == 1
    assert "reply failed with KeyError: 'ping'" in caplog.text
