"""The past trades with which a preset warms up a run."""

import asyncio

import numpy as np
import pyarrow as pa

from streamts.connectors.rest.paging import TradeFetcher, TradeRange
from streamts.connectors.rest.trade_api import Paging
from streamts.connectors.websocket import fetched_rows
from streamts.connectors.websocket.backfill import Backfiller
from streamts.connectors.websocket.backfill_options import BackfillOptions
from streamts.connectors.websocket.batches import RECEIVED_COLUMN, TickWriter
from streamts.connectors.websocket.tick_matrix import KEY_INDEX
from streamts.graph.arrow.schema import TIME_TYPE


async def load_history(
    backfiller: Backfiller, options: BackfillOptions, end: int
) -> pa.RecordBatch | None:
    """Fetch every symbol's trades before `end`. A backfill continues from their last IDs."""
    table, field_names = backfiller.decoder.options.symbol_table, backfiller.decoder.all_field_names
    start = end - (options.history or 0)
    ranges = {index: TradeRange(symbol, start, end_time=end) for symbol, index in table.items()}
    try:
        fetcher = TradeFetcher(backfiller.client, options.timeout)
        results = await fetcher.fetch_ranges(ranges, ranges.get)
    finally:
        await backfiller.client.close()
    backfiller.log_failures(results, "the history of {!r} is incomplete: {}")
    trades = {index: results[index].trades for index in ranges}
    rows = await asyncio.to_thread(
        lambda: fetched_rows.sort_by_time(fetched_rows.build_rows(trades, field_names))
    )
    if options.is_enabled and not backfiller.source.uses_receipt_time:
        # The rest of a history that stopped before `end` would be late as a backfill.
        is_forward = backfiller.client.api.paging is Paging.FORWARD
        truncated = [index for index in results if is_forward and results[index].failure]
        is_continued = np.isin(rows[:, KEY_INDEX], truncated, invert=True)
        backfiller.deduplicator.mark_duplicates(rows[is_continued], len(table.key_names))
    if (batch := TickWriter(table, field_names).write_batch(rows, uses_receipt_time=False)) is None:
        return None
    return batch.set_column(
        RECEIVED_COLUMN, batch.field(RECEIVED_COLUMN), pa.nulls(len(batch), TIME_TYPE)
    )
