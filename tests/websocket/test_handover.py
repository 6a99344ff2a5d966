"""An announced disconnect loses no tick, because the new connection opens first."""

import asyncio
import contextlib
import json

import pytest
from websockets.asyncio.server import broadcast

from streamts.connectors import OKX, Binance, Kraken
from streamts.connectors.backoff import Backoff
from streamts.connectors.websocket import connection
from streamts.connectors.websocket.deduplicator import HISTORY_SIZE
from tests.websocket.messages import QUOTES, build_trade
from tests.websocket.servers import (
    FAST_BACKOFF,
    START_MS,
    consume_in_background,
    create_send_script,
    run_async,
    serve_scripts,
    wait_until,
)
from tests.websocket.test_exchanges import REJECTIONS
from tests.websocket.test_lifecycle import get_open_sockets
from tests.websocket.test_recovery import TRANSIENT_ERRORS

SHUTDOWN = {"e": "serverShutdown", "E": START_MS}
OKX_NOTICE = {"event": "notice", "code": "64008", "msg": "Please reconnect."}


@pytest.fixture(autouse=True)
def shorten_overlap(monkeypatch):
    monkeypatch.setattr(connection, "OVERLAP", 0.1)


class MockExchange:
    """Sends each message to the connections that are subscribed at that moment, with no replay."""

    def __init__(self, build_message):
        self.build_message, self.subscribers, self.count = build_message, [], 0
        self.subscription_count = 0

    async def serve_connection(self, connection):
        await connection.recv()
        self.subscribers.append(connection)
        self.subscription_count += 1
        await connection.wait_closed()
        self.subscribers.remove(connection)

    def publish_ticks(self, count=1):
        for self.count in range(self.count + 1, self.count + count + 1):  # noqa: B020
            broadcast(self.subscribers, json.dumps(self.build_message(self.count)))

    async def publish_until(self, condition):
        while not condition():
            self.publish_ticks()
            await asyncio.sleep(0.002)
        self.publish_ticks()

    async def publish_until_replaced(self):
        old = self.subscribers[0]
        await self.publish_until(lambda: old not in self.subscribers)


def create_trade_exchange(exchange):
    return MockExchange(lambda id: build_trade(exchange, id, id))


@contextlib.asynccontextmanager
async def expect_every_tick(mock, source):
    async with consume_in_background(source) as values:
        await wait_until(lambda: mock.subscribers)
        mock.publish_ticks(3)
        yield
        await wait_until(lambda: values[-1:] == [mock.count] and source.failure is None)
    assert values == list(range(1, mock.count + 1))
    assert (source.stats.gaps, source.stats.errors) == (0, 0)


@pytest.mark.parametrize(
    ("exchange", "notice"),
    [
        (Binance, SHUTDOWN),
        (Binance, {"stream": "!serverShutdown", "data": SHUTDOWN}),
        (OKX, OKX_NOTICE),
    ],
)
@run_async
async def test_notice_opens_new_connection_first(exchange, notice, caplog):
    mock = create_trade_exchange(exchange)
    async with serve_scripts(mock.serve_connection) as url:
        source = exchange("AB", url=url)
        async with expect_every_tick(mock, source):
            await mock.subscribers[0].send(json.dumps(notice))
            await mock.publish_until_replaced()
    assert source.stats.duplicates > 0
    assert (source.stats.reconnects, caplog.messages) == (1, [])


@run_async
async def test_connection_is_replaced_before_age_limit(monkeypatch):
    assert 23 * 3600 < Binance.max_connection_age < 24 * 3600
    monkeypatch.setattr(Binance, "max_connection_age", 0.1)
    mock = create_trade_exchange(Binance)
    async with serve_scripts(mock.serve_connection) as url:
        source = Binance("AB", url=url)
        async with expect_every_tick(mock, source):
            await mock.publish_until(lambda: mock.subscription_count == 4)


@run_async
async def test_old_connection_may_close_during_overlap():
    mock = create_trade_exchange(Binance)
    async with serve_scripts(mock.serve_connection) as url:
        source = Binance("AB", url=url)
        async with expect_every_tick(mock, source):
            await mock.subscribers[0].send(json.dumps(SHUTDOWN))
            await mock.publish_until(lambda: mock.subscription_count == 2)
            await mock.subscribers[0].close(1001)
            mock.publish_ticks()
    assert mock.subscription_count == 2


@run_async
async def test_old_connection_stays_while_replacements_fail(caplog):
    mock = create_trade_exchange(OKX)
    failing = create_send_script(json.dumps(TRANSIENT_ERRORS[OKX])), create_send_script(then=1011)
    async with serve_scripts(mock.serve_connection, *failing, mock.serve_connection) as url:
        source = OKX("AB", url=url, backoff=FAST_BACKOFF)
        async with expect_every_tick(mock, source):
            await mock.subscribers[0].send(json.dumps(OKX_NOTICE))
            await mock.publish_until_replaced()
    assert "64007" in caplog.messages[0]
    assert "code 1011" in caplog.messages[1]


@run_async
async def test_rejected_pair_does_not_interrupt_other_pairs(caplog):
    async def reject_one_pair(connection):
        await connection.send(json.dumps(build_trade(Kraken, 1, 1)))
        await connection.send(json.dumps(REJECTIONS[Kraken] | {"symbol": "CD"}))
        await mock.serve_connection(connection)

    mock = create_trade_exchange(Kraken)
    healthy = create_send_script(json.dumps(build_trade(Kraken, 1, 1)), then="drop")
    async with serve_scripts(healthy, *[reject_one_pair] * 3, mock.serve_connection) as url:
        source = Kraken(["AB", "CD"], url=url, backoff=FAST_BACKOFF)
        async with expect_every_tick(mock, source):
            await wait_until(lambda: "CD" in (source.failure or ""))
            await mock.publish_until(lambda: source.failure is None)
    assert (source.stats.reconnects, mock.subscription_count) == (4, 4)
    assert caplog.text.count("the subscription was rejected: 'CD: no such pair'") == 3


@run_async
async def test_overlap_longer_than_history_repeats_no_untimed_quote():
    mock = MockExchange(lambda id: QUOTES[Binance] | {"u": 7 * id, "b": id, "a": id})
    async with serve_scripts(mock.serve_connection, compression=None) as url:
        source = Binance("AB", url=url, quotes=True)
        async with expect_every_tick(mock, source):
            await mock.subscribers[0].send(json.dumps(SHUTDOWN))
            await wait_until(lambda: mock.subscription_count == 2)
            mock.publish_ticks(3 * HISTORY_SIZE)
            await mock.publish_until_replaced()
    assert source.stats.duplicates >= 3 * HISTORY_SIZE


@run_async
async def test_backlog_of_slow_consumer_survives_handover():
    mock = MockExchange(lambda id: build_trade(Binance, id, id) | {"padding": "x" * 20_000})
    async with serve_scripts(mock.serve_connection, compression=None) as url:
        source, values = Binance("AB", url=url, capacity=2), []
        async with contextlib.aclosing(aiter(source)) as batches:
            first_batch = asyncio.ensure_future(anext(batches))
            await wait_until(lambda: mock.subscribers)
            broadcast(mock.subscribers, json.dumps(SHUTDOWN))
            mock.publish_ticks(300)  # only the old connection receives these
            values += (await first_batch)["value"].to_pylist()
            while len(values) < 300:
                values += (await anext(batches))["value"].to_pylist()
                await asyncio.sleep(0.003)
            await wait_until(lambda: mock.subscription_count == 2 and len(mock.subscribers) == 1)
    assert values == list(range(1, 301))


@run_async
async def test_notice_on_every_connection_backs_off():
    async with serve_scripts(create_send_script(json.dumps(SHUTDOWN), then=1001)) as url:
        source = Binance("AB", url=url, backoff=Backoff("1h", "1h"))
        async with consume_in_background(source):
            await wait_until(lambda: source.failure)
    assert (source.failure, source.stats.reconnects) == ("the server announced a disconnect", 1)


@run_async
async def test_cancellation_closes_both_connections(monkeypatch):
    monkeypatch.setattr(connection, "OVERLAP", 60)
    mock = create_trade_exchange(Binance)
    async with serve_scripts(mock.serve_connection) as url:
        tasks, sockets = asyncio.all_tasks(), get_open_sockets()
        async with consume_in_background(Binance("AB", url=url)):
            await wait_until(lambda: mock.subscribers)
            await mock.subscribers[0].send(json.dumps(SHUTDOWN))
            await wait_until(lambda: len(mock.subscribers) == 2)
        await wait_until(lambda: asyncio.all_tasks() == tasks)
        await asyncio.sleep(0)
        assert get_open_sockets() <= sockets
