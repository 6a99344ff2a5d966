"""A graph on a `MockVenue`, whose rows depend on every trade and on their order."""

import asyncio
import contextlib

import pyarrow as pa

import streamts as st
from tests.websocket.mock_venue import MockVenue
from tests.websocket.servers import wait_until
from tests.websocket.venue_protocols import BinanceFutures


def create_graph(*venues, **options):
    graph = st.Graph(every="1s", lateness="100ms", **options)
    for index, (venue, symbol) in enumerate((v, s) for v in venues for s in v.symbols):
        ticks = graph.input_ticks(symbol)
        outputs = {"open": ticks.first(), "close": ticks.last(), "volume": ticks["size"].sum()}
        outputs["flow"] = (ticks["size"] * ticks["side"]).sum()
        if type(venue.protocol) is not BinanceFutures:  # its REST API merges fills
            outputs["count"] = ticks.count()
        graph.output(**{f"{name}{index}": stream for name, stream in outputs.items()})
    return graph


class RowCollector(dict):
    """A sink that keeps rows by time in milliseconds. A repeated row must equal the first."""

    async def write_rows(self, batch):
        times = batch["time"].cast(pa.int64()).to_pylist()
        for time, row in zip(times, batch.drop_columns("time").to_pylist(), strict=True):
            assert self.setdefault(time // 10**6, row) == row


async def wait_for_rows(rows, venue, run):
    """Publish orders until the bars of all earlier ones have closed. Return the last one's time."""
    end_ms = venue.time_ms
    while venue.time_ms < end_ms + 2_500:
        venue.publish_orders(10)
    await wait_until(lambda: max(rows, default=0) > end_ms or not run.is_running)
    return end_ms


async def compute_expected_rows(*venues):
    """Return the rows of an uninterrupted run on the tapes of `venues`."""
    rows, graph = RowCollector(), create_graph(*venues)
    async with contextlib.AsyncExitStack() as stack:
        copies = [await stack.enter_async_context(MockVenue(type(v.protocol))) for v in venues]
        sources = [copy.create_source(reconnect=False) for copy in copies]
        async with graph.stream(*sources, sinks=rows.write_rows) as run:
            for copy, venue in zip(copies, venues, strict=True):
                await copy.wait_for_subscriptions()
                for order in venue.tape:
                    copy.send_order(order)
            await asyncio.gather(*(item.close() for c in copies for item in [*c.subscriptions]))
            await run.wait()
    return rows


def select_rows(rows, end_ms, start_ms=0):
    return {time: row for time, row in rows.items() if start_ms <= time <= end_ms}
