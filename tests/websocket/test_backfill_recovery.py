"""With a backfill, disconnections and crashes change no row. The trades are simulated."""

import asyncio
import itertools
import random

import pytest

from tests.runtime.helpers import copy_live_directory
from tests.websocket.backfill_runs import (
    RowCollector,
    compute_expected_rows,
    create_graph,
    select_rows,
    wait_for_rows,
)
from tests.websocket.mock_venue import MockVenue
from tests.websocket.servers import run_async, wait_until
from tests.websocket.venue_protocols import VENUES, BinanceSpot, BybitSpot, CoinbaseExchange

pytestmark = pytest.mark.usefixtures("fast_limits")
FAULT_COUNT = 20


def inject_errors(venue, generator):
    """Fail 3 of every 35 requests, so that no request exceeds its retries."""
    errors = [
        venue.protocol.rate_limit_response,
        (429, {}, "Retry-After: 0"),
        (503, b"<html>"),
        (200, b'[{"id": 5'),
    ]
    responses = []

    def intercept_request(symbol):
        if not responses:
            responses.extend(generator.sample(errors, 3) + [None] * 12)
            generator.shuffle(responses)
            responses.extend([None] * 20)
        return responses.pop()

    venue.intercept_request = intercept_request


async def copy_checkpoint(run, source_directory, output_directory):
    async with run._pipeline:
        copy_live_directory(source_directory, output_directory)


async def run_with_faults(protocol, directory, seed):
    generator, rows, sources = random.Random(seed), RowCollector(), []
    is_bybit = protocol.preset.__name__ == "Bybit"
    faults = generator.sample(["disconnect"] * 12 + ["kill"] * 8, FAULT_COUNT)
    # Bybit has one page, which must cover consecutive faults. Elsewhere, one outage takes several.
    outages = [generator.randrange(3 if protocol is BybitSpot else 30) for _ in faults]
    if not is_bybit:
        outages[generator.randrange(FAULT_COUNT)] = 2_000 if protocol.page_size > 100 else 300
    async with MockVenue(protocol, seed) as venue:
        inject_errors(venue, generator)
        for number in itertools.count():
            graph, state = create_graph(venue), directory / str(number)
            sources.append(source := venue.create_source(rest_url=venue.rest_url))
            async with graph.stream(source, sinks=rows.write_rows, checkpoint=state) as run:
                while True:
                    await venue.wait_for_subscriptions()
                    venue.publish_orders(generator.randrange(1, 4 if protocol is BybitSpot else 30))
                    if not number or protocol is BybitSpot:
                        await wait_until(lambda g=graph, s=source: g.stats.ticks and s.is_current)
                    await asyncio.sleep(generator.choice([0, 0.002, 0.02]))
                    if not faults:
                        end_ms = await wait_for_rows(rows, venue, run)
                        stats = run.stats
                        return select_rows(rows, end_ms), end_ms, venue, sources, stats
                    if faults[-1] == "kill":
                        await copy_checkpoint(run, state, directory / str(number + 1))
                    venue.drop_connections()
                    venue.publish_orders(outages.pop())
                    if not is_bybit:
                        venue.skip_ids(generator.choice(venue.symbols), generator.randrange(3))
                    venue.publish_orders(generator.randrange(1, 3 if is_bybit else 20))
                    if faults.pop() == "kill":
                        break


@pytest.mark.parametrize("protocol", [*VENUES, BybitSpot])
@run_async
async def test_rows_equal_uninterrupted_run(protocol, tmp_path):
    rows, end_ms, venue, sources, stats = await run_with_faults(protocol, tmp_path, seed=1)
    assert rows == select_rows(await compute_expected_rows(venue), end_ms)
    assert len(sources) == 9
    assert sum(source.stats.backfilled for source in sources) > 20
    assert (sum(source.stats.gaps for source in sources), stats.graph.late) == (0, 0)


@run_async
async def test_connection_that_is_lost_unnoticed_during_a_fetch_makes_no_trade_late():
    rows, requested_symbols = RowCollector(), []
    async with MockVenue(BinanceSpot) as venue:

        def lose_connection_at_last_symbol(symbol):
            requested_symbols.append(symbol)
            if len(requested_symbols) == len(venue.symbols):
                for connection in venue.subscriptions:
                    connection.transport.pause_reading()
                    asyncio.get_running_loop().call_later(0.3, connection.transport.abort)
                venue.subscriptions.clear()
                venue.publish_orders(200)

        graph, source = create_graph(venue), venue.create_source(rest_url=venue.rest_url)
        async with graph.stream(source, sinks=rows.write_rows) as run:
            await venue.wait_for_subscriptions()
            venue.publish_orders(20)
            await wait_until(lambda: graph.stats.ticks and source.is_current)
            venue.intercept_request = lose_connection_at_last_symbol
            venue.drop_connections()
            venue.publish_orders(20)
            await wait_until(lambda: len(requested_symbols) >= len(venue.symbols))
            await venue.wait_for_subscriptions()
            end_ms = await wait_for_rows(rows, venue, run)
        assert select_rows(rows, end_ms) == select_rows(await compute_expected_rows(venue), end_ms)
    assert graph.stats.late == 0


@run_async
async def test_graph_waits_for_disconnected_source():
    """The outage is longer than `idle_after`, and the other source continues."""
    rows = RowCollector()
    async with MockVenue(BinanceSpot) as first, MockVenue(CoinbaseExchange, 1) as second:
        graph = create_graph(first, second, idle_after="100ms")
        sources = first.create_source(rest_url=first.rest_url), second.create_source()
        async with graph.stream(*sources, sinks=rows.write_rows) as run:
            for venue in (first, second):
                await venue.wait_for_subscriptions()
            first.publish_orders(5)
            second.publish_orders(5)
            await wait_until(lambda: sources[0].stats.ticks)
            first.is_available = False
            first.drop_connections()
            first.publish_orders(200)
            for _ in range(30):
                second.publish_orders(10)
                await asyncio.sleep(0.01)
            assert not rows
            first.is_available = True
            end_ms = await wait_for_rows(rows, first, run)
        expected = await compute_expected_rows(first, second)
    assert select_rows(rows, end_ms) == select_rows(expected, end_ms)
    assert (graph.stats.late, sources[0].stats.gaps) == (0, 0)
