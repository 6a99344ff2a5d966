"""A run gives its time zone, and one kind of clock, to its websocket sources."""

import json
import time
from datetime import UTC, datetime

import streamts as st
from streamts.connectors import Binance, WebSocket
from streamts.connectors.replay import replay
from tests.websocket.messages import QUOTES
from tests.websocket.servers import build_frame, run_async


@run_async
async def test_spot_and_futures_quotes_share_receipt_time():
    graph = st.Graph(every="1s")
    graph.output(spot=graph.input("spot"), perp=graph.input("perp"))
    start_time = time.time_ns()
    futures_quote = QUOTES[Binance] | {"e": "bookTicker", "T": start_time // 10**6 - 5_000}
    async with (
        replay([json.dumps(QUOTES[Binance])]) as spot_server,
        replay([json.dumps(futures_quote)]) as futures_server,
    ):
        options = {"quotes": True, "reconnect": False}
        spot = Binance({"spot": "AB"}, spot_server.url, **options)
        futures = Binance({"perp": "AB"}, futures_server.url, market="futures", **options)
        async with graph.stream(spot, futures) as run:
            rows = [row async for batch in run for row in batch.to_pylist()]
    [futures_row] = [row for row in rows if row["perp"] is not None]
    assert futures_row["time"].timestamp() > start_time / 1e9 - 1


@run_async
async def test_run_reads_local_times_in_graph_zone():
    graph = st.Graph(tz="Europe/Berlin")
    graph.output(a=graph.input("a"))
    async with (
        replay([build_frame(1, time="2025-07-01T12:00:00")]) as server,
        graph.stream(WebSocket(server.url, reconnect=False)) as run,
    ):
        times = [time async for batch in run for time in batch["time"].to_pylist()]
    assert times == [datetime(2025, 7, 1, 10, tzinfo=UTC)]
