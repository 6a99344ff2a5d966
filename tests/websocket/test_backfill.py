"""The limits and failures of a backfill. The trades are simulated."""

import asyncio
import contextlib
import json
import time

import pytest

from streamts.connectors import Binance, Coinbase
from streamts.connectors.exchanges.coinbase import CoinbaseTrades
from streamts.connectors.rate_limiter import RateLimit
from tests.websocket.backfill_runs import (
    create_graph,
)
from tests.websocket.mock_venue import MockVenue
from tests.websocket.servers import consume_in_background, run_async, wait_until
from tests.websocket.venue_protocols import (
    VENUES,
    BinanceFutures,
    BinanceSpot,
    BybitSpot,
    CoinbaseExchange,
    KrakenSpot,
    OKXPublic,
    list_fills,
)

pytestmark = pytest.mark.usefixtures("fast_limits")


async def miss_orders(venue, missed_count=10, **options):
    """Receive an order, miss some, and receive another. Return the prices and the source."""
    symbols = venue.symbols[:1]
    source = venue.create_source(symbols, **{"rest_url": venue.rest_url} | options)
    async with consume_in_background(source) as values:
        await venue.wait_for_subscriptions(symbols)
        venue.publish_orders(3, symbols, max_fills=1)
        await wait_until(lambda: values)
        venue.drop_connections()
        venue.publish_orders(missed_count, symbols, max_fills=1)
        await venue.wait_for_subscriptions(symbols)
        venue.send_order(last := [venue.create_marker_fill(symbols[0])])
        await wait_until(lambda: last[0].price in values)
    return values, source


def list_prices(venue):
    return [fill.price for fill in list_fills(venue.tape) if not fill.is_placeholder]


@pytest.mark.parametrize("options", [{"rest_url": None}, {"backfill": False}, {"clock": "receipt"}])
@run_async
async def test_sends_no_request_unless_enabled(options):
    async with MockVenue(BinanceSpot) as venue:
        values, source = await miss_orders(venue, **options)
    assert (len(values), source.stats.gaps, venue.rest_requests) == (4, 1, [])


def test_only_default_url_implies_rest_url(caplog):
    for protocol in VENUES:
        assert protocol.preset("A", **protocol.options).rest_url.startswith("https://")
        assert protocol.preset("A", "ws://127.0.0.1:1", history="1h").rest_url is None
    assert "history is not fetched" in caplog.text
    assert Binance("A", quotes=True).rest_url is None
    with pytest.raises(ValueError, match="history must be omitted without trades"):
        Binance("A", quotes=True, history="1h")
    with pytest.raises(ValueError, match="rest_url must be an http"):
        Binance("A", rest_url="ws://127.0.0.1:1")


@pytest.mark.parametrize("protocol", VENUES)
@run_async
async def test_permanent_error_is_one_gap(protocol, caplog):
    async with MockVenue(protocol) as venue:
        venue.intercept_request = lambda symbol: protocol.invalid_symbol_response
        _, source = await miss_orders(venue)
    assert (source.stats.gaps, source.stats.backfilled, len(venue.rest_requests)) == (1, 0, 1)
    assert "cannot all be fetched: HTTP" in caplog.text


@pytest.mark.parametrize(
    ("response", "request_count"),
    [("stall", 1), ((500, {}), 5), ((418, {}), 1), ((429, {}, "Retry-After: 5"), 1)],
)
@run_async
async def test_wait_is_bounded(response, request_count):
    async with MockVenue(BinanceSpot) as venue:
        venue.intercept_request = lambda symbol: response
        timeout = 0.5 if response == "stall" else 4
        values, source = await miss_orders(venue, backfill_timeout=timeout)
    assert (len(values), source.stats.gaps, len(venue.rest_requests)) == (4, 1, request_count)


@run_async
async def test_keeps_to_retry_after_and_rate_limit(monkeypatch):
    monkeypatch.setattr(CoinbaseTrades, "rate_limit", RateLimit(1, 0.05))
    monkeypatch.setattr(CoinbaseTrades, "page_size", 4)
    responses = [(429, {}, "Retry-After: 1")]
    async with MockVenue(CoinbaseExchange) as venue:
        venue.intercept_request = lambda symbol: responses and responses.pop()
        values, source = await miss_orders(venue, 20)
    times = [time for time, *_ in venue.rest_requests]
    assert (values, source.stats.gaps) == (list_prices(venue), 0)
    assert times[1] - times[0] >= 1
    assert times[-1] - times[0] >= 1 + 0.05 * (len(times) - 2) > 1.15


@run_async
async def test_trade_count_is_bounded(monkeypatch, caplog):
    monkeypatch.setattr("streamts.connectors.rest.paging.MAX_TRADES", 250)
    async with MockVenue(OKXPublic) as venue:
        values, source = await miss_orders(venue, 400)
    assert values[-100:] == list_prices(venue)[-100:]
    assert (source.stats.gaps, len(venue.rest_requests)) == (1, 1)
    assert "trades are too many" in caplog.text


@run_async
async def test_bybit_gap_beyond_its_page_raises_feed_alert():
    async with MockVenue(BybitSpot) as venue:
        source = venue.create_source(rest_url=venue.rest_url)
        async with create_graph(venue).stream(source) as run:
            await venue.wait_for_subscriptions()
            venue.publish_orders(5)
            await wait_until(lambda: source.stats.ticks)
            venue.drop_connections()
            venue.publish_orders(61, venue.symbols[:1], max_fills=1)
            await wait_until(lambda: source.stats.gaps)
            venue.publish_orders(1)
            await wait_until(lambda: source.failure is None)
    assert (source.stats.gaps, source.stats.backfilled) == (1, 60)
    assert "gap" in [alert.state for alert in run.alerts]


@pytest.mark.parametrize("protocol", [CoinbaseExchange, KrakenSpot])
@run_async
async def test_trade_dropped_by_open_connection_is_fetched_from_lagging_api(protocol):
    async with MockVenue(protocol) as venue:
        symbols = venue.symbols[:1]
        stale_pages = [(200, venue.protocol.build_page([], {"since": 0}))]
        venue.intercept_request = lambda symbol: stale_pages and stale_pages.pop()
        source = venue.create_source(symbols, rest_url=venue.rest_url)
        async with consume_in_background(source) as values:
            await venue.wait_for_subscriptions(symbols)
            for is_sent in (True, False, True):
                venue.publish_orders(2, symbols, max_fills=1, is_sent=is_sent)
            await wait_until(lambda: len(values) == 6)
            venue.send_order(venue.tape[2])
            await wait_until(lambda: source.stats.duplicates)
    assert (values, source.stats.gaps, source.stats.backfilled) == (list_prices(venue), 0, 2)


@run_async
async def test_unordered_ids_keep_order_within_one_millisecond():
    async with MockVenue(BybitSpot) as venue:
        [symbol] = symbols = venue.symbols[:1]
        source = venue.create_source(symbols, rest_url=venue.rest_url)
        async with consume_in_background(source) as values:
            await venue.wait_for_subscriptions(symbols)
            venue.send_order([first := venue.create_marker_fill(symbol)])
            await wait_until(lambda: values)
            missed, live, delayed = ([first._replace(id=i, price=i)] for i in (1, 2, 3))
            venue.orders[symbol] += missed, live, delayed
            venue.intercept_request = lambda _: venue.send_order(live) or responses.pop()
            responses = [None, (503, {})]
            venue.drop_connections()
            await wait_until(lambda: len(values) >= 3)
            venue.send_order(delayed)
            await wait_until(lambda: len(values) == 4)
    assert values == [first.price, 1, 2, 3]


@run_async
async def test_partly_received_aggregate_has_no_size():
    async with MockVenue(BinanceFutures) as venue:
        symbol = venue.symbols[0]
        source = venue.create_source([symbol], rest_url=venue.rest_url)
        first = venue.create_marker_fill(symbol)
        venue.orders[symbol][0].append(first._replace(id=first.id + 1))
        async with contextlib.aclosing(aiter(source)) as batches:
            next_batch = asyncio.ensure_future(anext(batches))
            await venue.wait_for_subscriptions([symbol])
            venue.send_order([first])
            assert (await next_batch)["size"].to_pylist() == [1]
            venue.drop_connections()
            assert (await anext(batches))["size"].to_pylist() == [None]
    assert source.stats.gaps == 1


@run_async
async def test_full_queue_keeps_order_of_all_symbols():
    async with MockVenue(BinanceSpot) as venue:
        source, times = venue.create_source(rest_url=venue.rest_url, capacity=8), []
        async with consume_in_background(source, times) as values:
            await venue.wait_for_subscriptions()
            venue.publish_orders(5)
            await wait_until(lambda: values)
            venue.drop_connections()
            venue.publish_orders(50)
            venue.intercept_request = lambda symbol: venue.publish_orders(30)
            await wait_until(lambda: source.stats.backfilled)
            await wait_until(lambda: len(values) == len(list_prices(venue)))
    assert sorted(values) == sorted(list_prices(venue))
    assert times == sorted(times)
    assert source.stats.gaps == 0


@run_async
async def test_fetch_ends_when_buffers_stay_full(monkeypatch):
    monkeypatch.setattr("streamts.connectors.websocket.backfill.MAX_BLOCKED_SECONDS", 0.0)
    monkeypatch.setattr(CoinbaseTrades, "rate_limit", RateLimit(1, 0.1))
    monkeypatch.setattr(CoinbaseTrades, "page_size", 2)
    async with MockVenue(CoinbaseExchange) as venue:
        venue.intercept_request = lambda symbol: venue.publish_orders(20, [symbol])
        _, source = await miss_orders(venue, 200, capacity=4)
    assert source.stats.gaps == 1
    assert len(venue.rest_requests) < 20


@run_async
async def test_disconnected_source_is_awaited_for_limited_time():
    async with MockVenue(BinanceSpot) as venue:
        source = venue.create_source(rest_url=venue.rest_url, backfill_timeout=0.3)
        async with consume_in_background(source) as values:
            await venue.wait_for_subscriptions()
            venue.publish_orders(1)
            await wait_until(lambda: values and source.is_current)
            venue.is_available, start = False, time.monotonic()
            venue.drop_connections()
            await wait_until(lambda: source.failure)
            await wait_until(lambda: time.monotonic() - start > 0.1 and source.is_current)
    assert time.monotonic() - start >= 0.3


@run_async
async def test_unanswered_ping_makes_graph_wait():
    async with MockVenue(BinanceSpot) as venue:
        source = venue.create_source(rest_url=venue.rest_url, ping_every=0.02)
        async with consume_in_background(source) as values:
            await venue.wait_for_subscriptions()
            venue.publish_orders(1)
            await wait_until(lambda: values and source.is_current)
            [connection] = venue.subscriptions
            connection.transport.pause_reading()
            await wait_until(lambda: not source.is_current)
            await asyncio.sleep(0.05)
            assert (source.is_current, source.failure) == (False, None)
            connection.transport.resume_reading()
            await wait_until(lambda: source.is_current)


@run_async
async def test_ticks_dropped_by_full_queue_are_not_fetched():
    async with MockVenue(BinanceSpot) as venue:
        symbols = venue.symbols[:1]
        options = {"rest_url": venue.rest_url, "capacity": 2, "overflow": "drop_oldest"}
        async with consume_in_background(
            source := venue.create_source(symbols, **options)
        ) as values:
            await venue.wait_for_subscriptions(symbols)
            venue.publish_orders(1, symbols, max_fills=1)
            await wait_until(lambda: values)
            venue.publish_orders(20, symbols, max_fills=1)
            await wait_until(lambda: len(values) + source.stats.dropped == 21)
    assert source.stats.gaps
    assert not venue.rest_requests


@run_async
async def test_trades_are_fetched_beside_quotes():
    quote = {"type": "ticker", "sequence": 1, "best_bid": "1", "best_ask": "2"}
    async with MockVenue(CoinbaseExchange) as venue:
        symbol = venue.symbols[0]
        source = Coinbase(symbol, venue.url, rest_url=venue.rest_url, trades=True, quotes=True)
        async with consume_in_background(source) as values:
            await venue.wait_for_subscriptions([symbol])
            venue.publish_orders(1, [symbol], max_fills=1)
            venue.publish_orders(3, [symbol], max_fills=1, is_sent=False)
            venue.publish_orders(1, [symbol], max_fills=1)
            [connection] = venue.subscriptions
            await connection.send(
                json.dumps(quote | {"product_id": symbol, "time": "2023-11-15T00:00:00Z"})
            )
            await wait_until(lambda: len(values) == 6)
    assert values == [*list_prices(venue), None]
