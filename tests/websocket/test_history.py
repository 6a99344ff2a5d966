"""The presets' `history`. The trades are simulated."""

import time

import pyarrow as pa
import pytest

from tests.websocket.backfill_runs import (
    RowCollector,
    compute_expected_rows,
    create_graph,
    select_rows,
    wait_for_rows,
)
from tests.websocket.mock_venue import MockVenue
from tests.websocket.servers import run_async
from tests.websocket.venue_protocols import (
    VENUES,
    BinanceSpot,
)

pytestmark = pytest.mark.usefixtures("fast_limits")


@pytest.mark.parametrize("protocol", VENUES)
@run_async
async def test_history_starts_warm_once(protocol, tmp_path):
    rows = RowCollector()
    async with MockVenue(protocol, start_ms=time.time_ns() // 10**6 - 40_000) as venue:
        graph = create_graph(venue)
        graph.compile()
        while venue.time_ms < time.time_ns() // 10**6:
            venue.publish_orders(1, max_step_ms=200)
        options = {"rest_url": venue.rest_url, "history": "20s"}
        source, now_ms = venue.create_source(**options), venue.time_ms
        async with graph.stream(source, sinks=rows.write_rows, checkpoint=tmp_path) as run:
            history_stats = graph.stats
            await venue.wait_for_subscriptions()
            end_ms = await wait_for_rows(rows, venue, run)
        assert 17 <= history_stats.rows <= 22
        assert min(rows) > now_ms - 3_000
        assert (source.stats.gaps, graph.stats.late, run.stats.overlap) == (0, 0, 0)
        expected = await compute_expected_rows(venue)
        assert select_rows(rows, end_ms) == select_rows(expected, end_ms, min(rows))
        venue.is_available, request_count = False, len(venue.rest_requests)
        async with create_graph(venue).stream(venue.create_source(**options), checkpoint=tmp_path):
            assert len(venue.rest_requests) == request_count


@run_async
async def test_history_argument_precedes_fetched_history():
    async with MockVenue(BinanceSpot, start_ms=time.time_ns() // 10**6 - 9_000) as venue:
        symbol, start = venue.symbols[0], venue.time_ms * 10**6
        venue.publish_orders(20, [symbol], max_fills=1)
        times = pa.array([start - 10**9, start + 10**9], pa.timestamp("ns", "UTC"))
        history = {"time": times, "key": [symbol] * 2, "value": [1.0, 2.0], "size": [1.0] * 2}
        graph, source = (
            create_graph(venue),
            venue.create_source(rest_url=venue.rest_url, history="1h"),
        )
        async with graph.stream(source, history=history | {"side": [1.0] * 2}):
            assert graph.stats.ticks == 21
