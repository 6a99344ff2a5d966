"""Errors after a healthy connection are retried and reported, without leaking secrets."""

import asyncio
import itertools
import json
import traceback

import httpx
import pytest

import streamts as st
from streamts.connectors import OKX, Binance, Coinbase, WebSocket
from streamts.connectors.backoff import Backoff
from streamts.connectors.websocket import (
    FeedError,
    client,
    connection,
    reader,
)
from tests.runtime.helpers import MemorySink
from tests.websocket.messages import build_trade
from tests.websocket.servers import (
    FAST_BACKOFF,
    START_MS,
    build_frame,
    collect_values,
    consume_in_background,
    create_send_script,
    run_async,
    serve_scripts,
    wait_until,
)
from tests.websocket.test_exchanges import REJECTIONS, parametrize_exchanges

TRANSIENT_ERRORS = {
    OKX: {"event": "error", "code": "64007", "msg": "Operation failed. Please try again later."},
    Coinbase: {"type": "error", "message": "Message too big"},
}
TOKEN = "tk4f9a0c17be52d3686e"


@pytest.fixture(autouse=True)
def shorten_overlap(monkeypatch):
    monkeypatch.setattr(connection, "OVERLAP", 0.05)


def create_trade_script(exchange, id, *messages, then="wait"):
    frames = map(json.dumps, [build_trade(exchange, id, id), *messages])
    return create_send_script(*frames, then=then)


@pytest.mark.parametrize("then", ["wait", 1000])
@pytest.mark.parametrize("exchange", TRANSIENT_ERRORS)
@run_async
async def test_transient_error_is_retried_and_reported(exchange, then):
    async def recover(connection):
        failures.append(source.failure)
        await create_trade_script(exchange, 2)(connection)

    failures, failing = [], create_trade_script(exchange, 1, TRANSIENT_ERRORS[exchange], then=then)
    async with serve_scripts(failing, recover) as url:
        source = exchange("AB", url=url, backoff=Backoff(0.01, retries=1))
        async with consume_in_background(source) as values:
            await wait_until(lambda: values == [1, 2] and source.failure is None)
    [failure] = failures
    assert ("64007" if exchange is OKX else "Message too big") in failure


@pytest.mark.parametrize("exchange", TRANSIENT_ERRORS)
@run_async
async def test_transient_error_before_first_tick_is_retried(exchange):
    failing = create_send_script(json.dumps(TRANSIENT_ERRORS[exchange]))
    async with serve_scripts(failing, create_trade_script(exchange, 1)) as url:
        assert await collect_values(exchange("AB", url=url, backoff=FAST_BACKOFF), 1) == [1]


@parametrize_exchanges
@run_async
async def test_rejection_after_first_tick_is_retried(exchange):
    rejecting = create_send_script(json.dumps(REJECTIONS[exchange]))
    scripts = create_trade_script(exchange, 1, then="drop"), rejecting, rejecting
    async with serve_scripts(*scripts, create_trade_script(exchange, 2)) as url:
        source = exchange("AB", url=url, backoff=FAST_BACKOFF)
        assert await collect_values(source, 2) == [1, 2]
    assert source.stats.reconnects == 3


@run_async
async def test_repeated_rejection_reaches_retry_limit():
    rejecting = create_send_script(json.dumps(REJECTIONS[OKX]))
    async with serve_scripts(create_trade_script(OKX, 1, then="drop"), rejecting) as url:
        with pytest.raises(FeedError, match=r"retry limit reached after 4 attempts.*no such pair"):
            await collect_values(OKX("AB", url=url, backoff=Backoff(0.001, retries=3)))


@pytest.mark.parametrize("status", [401, 403, 404, 418])
@run_async
async def test_http_error_after_first_tick_is_retried(status):
    def process_request(connection, request):
        failures.append(source.failure)
        return connection.respond(status, "") if len(failures) == 2 else None

    failures = []
    scripts = create_trade_script(Binance, 1, then=1001), create_trade_script(Binance, 2)
    async with serve_scripts(*scripts, process_request=process_request) as url:
        source = Binance("AB", url=url, backoff=FAST_BACKOFF)
        async with consume_in_background(source) as values:
            await wait_until(lambda: values == [1, 2] and source.failure is None)
    assert failures[0] is None
    assert f"HTTP {status}" in failures[2]


@run_async
async def test_http_error_after_quiet_connection_is_retried():
    def process_request(connection, request):
        return connection.respond(403, "") if next(attempts) == 1 else None

    attempts, quiet = itertools.count(), create_send_script('{"result": null, "id": 1}', then=1001)
    scripts = quiet, create_trade_script(Binance, 1)
    async with serve_scripts(*scripts, process_request=process_request) as url:
        assert await collect_values(Binance("AB", url=url, backoff=FAST_BACKOFF), 1) == [1]


@run_async
async def test_quiet_connection_clears_failure(monkeypatch):
    monkeypatch.setattr(reader, "RECOVERY_TIME", 0.05)
    scripts = create_send_script(build_frame(1), then="drop"), create_send_script('{"ok": true}')
    async with serve_scripts(*scripts) as url:
        source = WebSocket(url, backoff=FAST_BACKOFF, idle_timeout=2)
        async with consume_in_background(source):
            await wait_until(lambda: source.failure)
            await wait_until(lambda: source.failure is None)
    assert (source.stats.ticks, source.stats.reconnects) == (1, 1)


@run_async
async def test_defect_is_not_retried(source_factory, monkeypatch):
    async def open_defective_connection(*arguments):
        raise TypeError("a defect")

    async def send_and_break_client(connection):
        monkeypatch.setattr(client, "open_connection", open_defective_connection)
        await create_send_script(build_frame(1), then=1001)(connection)

    async with serve_scripts(send_and_break_client) as url:
        source = source_factory(url)
        with pytest.raises(TypeError, match="a defect"):
            await collect_values(source)
    assert (source.stats.ticks, source.stats.reconnects) == (1, 1)


@pytest.mark.parametrize("error", [ConnectionResetError(), httpx.ReadTimeout("no response")])
@run_async
async def test_network_error_in_subscribe_is_retried_after_first_tick(error):
    def request_subscription():
        if next(attempts) == 1:
            raise error
        return "subscribe"

    attempts = itertools.count()
    scripts = create_send_script(build_frame(1), then=1001), create_send_script(build_frame(2))
    async with serve_scripts(*scripts) as url:
        source = WebSocket(url, subscribe=request_subscription, backoff=FAST_BACKOFF)
        assert await collect_values(source, 2) == [1, 2]


@run_async
async def test_unavailable_source_does_not_delay_healthy_source():
    def process_request(connection, request):
        return connection.respond(403, "") if next(attempts) else None

    async def send_every_second(connection):
        for second in itertools.count():
            await connection.send(build_frame(second, "a", time=START_MS + 1000 * second))
            await asyncio.sleep(0.01)

    graph, sink, attempts = (
        st.Graph(every="1s", idle_after="300ms"),
        MemorySink(),
        itertools.count(),
    )
    graph.output(a=graph.input("a"), b=graph.input("b"))
    failing_script = create_send_script(build_frame(0, "b"), then="drop")
    async with (
        serve_scripts(send_every_second) as healthy_url,
        serve_scripts(failing_script, process_request=process_request) as failing_url,
    ):
        failing = WebSocket(failing_url, keys="b", name="failing", backoff=FAST_BACKOFF)
        async with graph.stream(WebSocket(healthy_url, keys="a"), failing, sinks=sink) as run:
            await wait_until(lambda: sum(map(len, sink.batches)) >= 50 or not run.is_running)
            assert failing.is_current
            assert "HTTP 403" in failing.failure
    assert sink.column("a")[:50] == list(range(50))
    alert = next(alert for alert in sink.alerts if alert.state == "failing")
    assert alert.source == "failing"
    assert alert.message.endswith("connection was lost") or "HTTP 403" in alert.message


@pytest.mark.parametrize("has_ticks", [False, True])
@pytest.mark.parametrize("quotation", ["close reason", "truncated", "rejection", "invalid tick"])
@pytest.mark.parametrize(
    ("path", "options"),
    [
        (f"/ws?token={TOKEN}", {}),
        (f"/ws/{TOKEN}", {}),
        ("", {"headers": {"Authorization": f"Bearer {TOKEN}"}}),
        ("", {"subscribe": lambda: {"op": "login", "args": [TOKEN]}}),
    ],
    ids=["query", "path", "header", "subscription"],
)
@run_async
async def test_quoted_token_is_redacted(path, options, quotation, has_ticks, caplog):
    async def quote_token(connection):
        if has_ticks:
            await connection.send(build_frame(1))
        if quotation == "rejection":
            await create_send_script(json.dumps({"error": f"bad {TOKEN}"}))(connection)
        elif quotation == "invalid tick":
            await create_send_script(build_frame(2, value=TOKEN), then=1008)(connection)
        else:
            await connection.close(1008, f"bad {TOKEN[: 12 if quotation == 'truncated' else None]}")

    async with serve_scripts(quote_token) as url:
        source = WebSocket(
            url + path,
            refusal=lambda message: message.get("error"),
            backoff=Backoff(0.001, retries=1),
            **options,
        )
        with pytest.raises(FeedError) as caught:
            await collect_values(source)
    output = "".join([*traceback.format_exception(caught.value), caplog.text, str(source.failure)])
    assert "<redacted>" in output
    assert TOKEN[:8] not in output


@pytest.mark.parametrize("address", [f"feed.test/ws?token={TOKEN}", f"me:{TOKEN}@feed.test"])
def test_address_without_scheme_is_redacted(address):
    with pytest.raises(ValueError, match="url must be a ws:// or wss:// URL") as caught:
        WebSocket(address)
    assert TOKEN not in "".join(traceback.format_exception(caught.value))
