"""`subscribe` and `unsubscribe` on the presets, directly and through a keyed graph."""

import asyncio
import contextlib
import itertools

import pytest

import streamts as st
from streamts.connectors import OKX, Binance, WebSocket
from streamts.connectors.rate_limiter import RateLimit
from streamts.connectors.websocket import FeedError
from tests.runtime.helpers import copy_live_directory
from tests.websocket.mock_venue import MockVenue
from tests.websocket.servers import consume_in_background, run_async, wait_until
from tests.websocket.venue_protocols import (
    VENUES,
    BinanceSpot,
    BybitLinear,
    CoinbaseExchange,
    KrakenSpot,
    OKXPublic,
)


@pytest.fixture(autouse=True)
def shorten_intervals(monkeypatch):
    monkeypatch.setattr(Binance, "subscription_interval", 0.02)
    monkeypatch.setattr("streamts.connectors.websocket.subscriber.REJECTION_WINDOW", 0.03)


def create_graph(**options):
    return st.KeyedGraph(lambda *inputs: {"price": inputs[0]}, every="1s", **options)


@pytest.mark.parametrize("protocol", VENUES)
@run_async
async def test_changes_survive_reconnection_and_restart(protocol):
    a, b, c = protocol.symbols
    async with MockVenue(protocol) as venue:
        source = venue.create_source([a, b])
        async with consume_in_background(source) as values:
            await venue.wait_for_subscriptions([a, b])
            await source.subscribe({"alias": c.lower()})
            assert [*venue.subscriptions.values()] == [{a, b, c}]
            await source.unsubscribe([a, "UNKNOWN"])
            await venue.wait_for_subscriptions([b, c])
            assert (source.stats.reconnects, source.keys) == (0, (b, "alias"))
            venue.publish_orders(5, [c])
            await wait_until(lambda: values)
            venue.drop_connections()
            await venue.wait_for_subscriptions([b, c])
        restarted = venue.create_source([a, b])
        restarted.resume(source.position())
        venue.drop_connections()
        async with contextlib.aclosing(aiter(restarted)) as batches:
            next_batch = asyncio.ensure_future(anext(batches))
            await venue.wait_for_subscriptions([b, c])
            venue.publish_orders(5, [a, c, c])
            assert {*(await next_batch)["key"].to_pylist()} == {"alias"}


@pytest.mark.parametrize("protocol", [CoinbaseExchange, KrakenSpot, OKXPublic, BybitLinear])
@run_async
async def test_rejected_symbol_affects_no_other(protocol):
    a, b, _ = protocol.symbols
    invalid = a.replace("AAA", "BAD")
    async with MockVenue(protocol) as venue:
        source = venue.create_source([a])
        async with consume_in_background(source):
            await venue.wait_for_subscriptions([a])
            with pytest.raises(FeedError, match=f"subscription to '{invalid}' was rejected"):
                await source.subscribe([invalid, b])
            assert [*venue.subscriptions.values()] == [{a, b}]
            assert (source.symbols, source.stats.reconnects, source.failure) == ([a, b], 0, None)


@run_async
async def test_delisted_symbol_in_position_does_not_prevent_start():
    a = CoinbaseExchange.symbols[0]
    async with MockVenue(CoinbaseExchange) as venue:
        source, restarted = venue.create_source([a]), venue.create_source([a])
        await source.subscribe("BAD-USD")
        restarted.resume(source.position())
        assert restarted.symbols == [a, "BAD-USD"]
        async with consume_in_background(restarted):
            await wait_until(lambda: restarted.symbols == [a])


@run_async
async def test_requests_keep_to_limits(monkeypatch):
    monkeypatch.setattr(OKX, "request_limit", RateLimit(2, 0.2))
    for protocol, step, interval in [(BinanceSpot, 1, 0.02), (OKXPublic, 2, 0.2)]:
        async with MockVenue(protocol) as venue:
            source = venue.create_source()
            async with consume_in_background(source):
                await venue.wait_for_subscriptions()
                await source.subscribe("S-0")
                await source.subscribe("S-1")
                await asyncio.gather(*(source.subscribe(f"S-{i}") for i in range(2, 30)))
        times = [time for time, *_ in venue.websocket_requests]
        assert len(times) == 4
        assert times[-1] - times[0] > interval * (3 // step) * 0.8


@run_async
async def test_rejects_invalid_changes():
    source = Binance({"spot": "AB"}, "ws://127.0.0.1:1")
    for symbols in ("AB", {"spot": "CD"}):
        with pytest.raises(ValueError, match="not in use"):
            await source.subscribe(symbols)
    with pytest.raises(ValueError, match="from 1 to 1,024"):
        await source.subscribe([f"S{i}" for i in range(1024)])
    await source.unsubscribe("ab")
    await source.subscribe("spot")
    assert (source.symbols, source.position()) == (["AB"], None)


@run_async
async def test_resubscription_is_no_gap():
    a = BinanceSpot.symbols[0]
    async with MockVenue(BinanceSpot) as venue:
        source = venue.create_source([a])
        async with consume_in_background(source) as values:
            await venue.wait_for_subscriptions([a])
            for expected_count in (1, 2):
                await source.subscribe(a)
                venue.publish_orders(1, [a], max_fills=1)
                await wait_until(lambda count=expected_count: len(values) == count)
                await source.unsubscribe(a)
                await venue.wait_for_subscriptions([])
                venue.publish_orders(9, [a])
    assert source.stats.gaps == 0


@run_async
async def test_keyed_graph_changes_subscriptions_and_restarts(tmp_path):
    a, b, c = BinanceSpot.symbols
    async with MockVenue(BinanceSpot) as venue:
        graph = create_graph(pairs=[(a, b)])
        directories = {"checkpoint": tmp_path / "state", "record": tmp_path / "ticks"}
        async with graph.stream(venue.create_source([a, b]), **directories):
            await asyncio.to_thread(graph.add, (a, c))
            await venue.wait_for_subscriptions([a, b, c])
            graph.remove((a, b))
            await venue.wait_for_subscriptions([a, c])
            venue.publish_orders(20, [a, c])
            await wait_until(lambda: graph.stats.ticks)
        assert create_graph(pairs=[(a, b)]).run(tmp_path / "ticks").num_rows
        venue.drop_connections()
        graph = create_graph(pairs=[(a, b)])
        async with graph.stream(venue.create_source([a, b]), **directories):
            await venue.wait_for_subscriptions([a, c])


@run_async
async def test_direct_subscription_survives_crash_before_any_tick(tmp_path):
    a, b, _ = BinanceSpot.symbols
    async with MockVenue(BinanceSpot) as venue:
        source = venue.create_source([a])
        async with create_graph().stream(source, checkpoint=tmp_path / "state"):
            await venue.wait_for_subscriptions([a])
            await source.subscribe(b)
            copy_live_directory(tmp_path / "state", tmp_path / "crashed")
        venue.drop_connections()
        async with create_graph().stream(venue.create_source([a]), checkpoint=tmp_path / "crashed"):
            await venue.wait_for_subscriptions([a, b])


@run_async
async def test_ticks_in_flight_do_not_add_removed_key_again():
    a, b, _ = BinanceSpot.symbols
    async with MockVenue(BinanceSpot) as venue:
        graph = create_graph()
        async with graph.stream(venue.create_source([a, b])):
            await venue.wait_for_subscriptions([a, b])
            venue.publish_orders(20, [a, b])
            await wait_until(lambda: len(graph.members) == 2)
            venue.publish_orders(20, [a])
            graph.remove(a)
            await venue.wait_for_subscriptions([b])
        assert [*graph.members] == [b]


@run_async
async def test_source_is_selected_by_spelling(caplog):
    async with contextlib.AsyncExitStack() as stack:
        protocols = BinanceSpot, CoinbaseExchange, OKXPublic
        venues = [await stack.enter_async_context(MockVenue(item)) for item in protocols]
        sources = [venue.create_source(venue.symbols[:1]) for venue in venues]
        graph = create_graph(keys=[])
        async with graph.stream(*sources):
            await sources[1].subscribe("Z-USD")
            graph.add("XUSDT", "X-USDT-SWAP", "Y-USD", "Z-USD")
            await venues[2].wait_for_subscriptions(["AAA-USDT", "X-USDT-SWAP"])
    assert [*itertools.chain(*(source.keys[1:] for source in sources))] == [
        *("XUSDT", "Z-USD", "X-USDT-SWAP")
    ]
    assert "'Y-USD', because it may belong to any of ['coinbase', 'okx']" in caplog.text
    assert "Z-USD" not in caplog.text


@run_async
async def test_clock_selects_event_time():
    with pytest.raises(ValueError, match=r"clock must be .* without timestamps"):
        Binance("AB", "ws://127.0.0.1:1", quotes=True, clock="exchange")
    with pytest.raises(ValueError, match="clock must be one of"):
        WebSocket("ws://127.0.0.1:1", clock="local")
    async with MockVenue(BinanceSpot) as venue:
        for clock in ("exchange", "receipt"):
            source = venue.create_source(clock=clock)
            if clock == "exchange":
                source.prefer_receipt_time()
            async with contextlib.aclosing(aiter(source)) as batches:
                next_batch = asyncio.ensure_future(anext(batches))
                await venue.wait_for_subscriptions()
                venue.publish_orders(1)
                batch = await next_batch
            venue.drop_connections()
            assert batch["time"].equals(batch["received"]) == (clock == "receipt")
