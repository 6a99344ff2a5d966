"""The exchange presets, on the exchanges' documented message formats."""

import json

import pytest

import streamts as st
from streamts.connectors import OKX, Binance, Bybit, Coinbase, Kraken
from streamts.connectors.replay import replay
from streamts.connectors.websocket import FeedError
from tests.websocket.messages import QUOTES, build_trade
from tests.websocket.servers import (
    FAST_BACKOFF,
    START_MS,
    collect_values,
    create_send_script,
    replay_and_collect,
    run_async,
    serve_scripts,
    wait_until,
)

MS = 10**6


SUBSCRIPTIONS = {
    Binance: {"method": "SUBSCRIBE", "params": ["ab@trade"], "id": 1},
    Coinbase: {"type": "subscribe", "product_ids": ["AB"], "channels": ["matches", "heartbeat"]},
    Kraken: {
        "method": "subscribe",
        "params": {"channel": "trade", "symbol": ["AB"], "snapshot": False},
    },
    OKX: {"op": "subscribe", "args": [{"channel": "trades", "instId": "AB"}]},
    Bybit: {"op": "subscribe", "args": ["publicTrade.AB"]},
}
REJECTIONS = {
    Binance: {"code": 2, "msg": "no such pair", "id": 1},
    Coinbase: {"type": "error", "message": "Failed to subscribe", "reason": "no such pair"},
    Kraken: {"method": "subscribe", "success": False, "error": "no such pair"},
    OKX: {"event": "error", "code": "60018", "msg": "no such pair"},
    Bybit: {"success": False, "ret_msg": "no such pair", "op": "subscribe"},
}
parametrize_exchanges = pytest.mark.parametrize("exchange", [Binance, Coinbase, Kraken, OKX, Bybit])


@parametrize_exchanges
@run_async
async def test_drops_duplicates_and_counts_gaps(exchange):
    sent = [(1, 10), (2, 20), (2, 20), (1, 10), (3, 30), (7, 70), (6, 60), (8, 80), (9, 0)]
    frames = [json.dumps(build_trade(exchange, *arguments)) for arguments in sent]
    ticks, source = await replay_and_collect(frames, exchange, {"alias": "ab"})
    assert ticks == [(START_MS * MS, "alias", price) for price in (10, 20, 30, 70, 60, 80)]
    stats = source.stats
    assert (stats.duplicates, stats.gaps, stats.errors) == (2, exchange is not Bybit, 1)
    assert source.keys == ("alias",)


@parametrize_exchanges
@run_async
async def test_quote_yields_mid_price(exchange):
    frames = [json.dumps(build_trade(exchange, 1, 99)), json.dumps(QUOTES[exchange])]
    [(time, key, value)], source = await replay_and_collect(frames, exchange, "ab", quotes=True)
    assert (key, value, source.stats.errors) == ("ab", 10.5, 0)
    assert source.stats.lag == 0 if exchange is Binance else time == START_MS * MS


@parametrize_exchanges
@run_async
async def test_rejected_subscription_raises(exchange):
    async def reject_subscription(connection):
        requests.append(json.loads(await connection.recv()))
        await create_send_script(json.dumps(REJECTIONS[exchange]))(connection)

    requests = []
    async with serve_scripts(reject_subscription) as url:
        with pytest.raises(FeedError, match=r"subscription was rejected.*no such pair"):
            await collect_values(exchange(["AB"], url=url, backoff=FAST_BACKOFF))
    assert requests == [SUBSCRIPTIONS[exchange]]


@pytest.mark.parametrize(
    ("exchange", "ping"), [(OKX, "ping"), (Bybit, '{"op":"ping"}'), (Kraken, '{"method":"ping"}')]
)
@run_async
async def test_sends_application_pings(exchange, ping):
    async def respond_to_pings(connection):
        received.extend([await connection.recv() for _ in range(3)])
        await create_send_script("pong", json.dumps(build_trade(exchange, 1, 5)))(connection)

    received = []
    async with serve_scripts(respond_to_pings) as url:
        source = exchange("AB", url=url, ping_every=0.01)
        assert await collect_values(source, 1) == [5]
    assert (received[1:], source.stats.errors) == ([ping, ping], 0)


@run_async
async def test_skips_snapshot_trades():
    for exchange, label in [(Coinbase, "last_match"), (Kraken, "snapshot")]:
        frames = [build_trade(exchange, 1, 10) | {"type": label}, build_trade(exchange, 2, 20)]
        ticks, _ = await replay_and_collect(map(json.dumps, frames), exchange, "AB")
        assert [value for *_, value in ticks] == [20]


@run_async
async def test_okx_row_aggregates_several_trade_ids():
    frames = [build_trade(OKX, id, 5) for id in (1, 4, 8)]
    for frame in frames:
        frame["data"][0]["count"] = "3"
    ticks, source = await replay_and_collect(map(json.dumps, frames), OKX, "AB")
    assert (len(ticks), source.stats.gaps) == (3, 1)


@run_async
async def test_kraken_quote_timestamp_is_optional():
    frame = QUOTES[Kraken] | {"data": [{"symbol": "AB", "bid": 1, "ask": 2}]}
    ticks, source = await replay_and_collect([json.dumps(frame)], Kraken, "AB", quotes=True)
    assert (ticks[0][2], source.stats.lag) == (1.5, 0)


@run_async
async def test_coinbase_slow_consumer_error_is_retried():
    slow_consumer_script = create_send_script(
        '{"type": "error", "message": "ErrSlowConsume"}', then=1000
    )
    async with serve_scripts(
        slow_consumer_script, create_send_script(json.dumps(build_trade(Coinbase, 1, 5)))
    ) as url:
        assert await collect_values(Coinbase("AB", url=url, backoff=FAST_BACKOFF), 1) == [5]


def test_bybit_subscribes_to_ten_topics_per_request():
    source = Bybit([f"S{i}" for i in range(23)], url="ws://127.0.0.1:1")
    assert [len(request["args"]) for request in source._build_subscriptions()] == [10, 10, 3]


@pytest.mark.parametrize(
    ("symbols", "options", "message"),
    [
        ([], {}, "symbols must be one or more non-empty strings"),
        ([3], {}, "symbols must be one or more non-empty strings"),
        (["ab", "AB"], {}, "symbols must be unique"),
        ("AB", {"market": "options"}, "market must be one of 'spot', 'futures'"),
        ([f"S{i}" for i in range(1025)], {}, "from 1 to 1,024"),
    ],
)
def test_rejects_invalid_arguments(symbols, options, message):
    with pytest.raises(ValueError, match=message):
        Binance(symbols, url="ws://127.0.0.1:1", **options)


@run_async
async def test_graph_reads_one_symbol_from_two_exchanges():
    graph = st.Graph(every="1s")
    graph.output(basis=graph.input("binance") - graph.input("bybit"))
    first, second = (
        [json.dumps(build_trade(*arguments))] for arguments in [(Binance, 1, 7), (Bybit, 1, 5)]
    )
    async with replay(first) as first_server, replay(second) as second_server:
        binance = Binance({"binance": "AB"}, url=first_server.url, reconnect=False)
        bybit = Bybit({"bybit": "AB"}, url=second_server.url, reconnect=False)
        async with graph.stream(binance, bybit) as run:
            assert [basis async for batch in run for basis in batch["basis"].to_pylist()] == [2]


@run_async
async def test_checkpointed_run_deduplicates_trades(tmp_path):
    frames = [json.dumps(build_trade(Binance, id, id)) for id in range(1, 9)]
    for count, duplicates in [(5, 0), (8, 5)]:
        graph = st.Graph(every="1s")
        graph.output(price=graph.input("AB"))
        async with serve_scripts(create_send_script(*frames[:count])) as url:
            source = Binance("AB", url=url)
            async with graph.stream(source, checkpoint=tmp_path / "state"):
                await wait_until(lambda graph=graph, count=count: graph.stats.ticks >= count)
        assert (graph.stats.ticks, source.stats.duplicates) == (count, duplicates)
