"""Fetches the trades that a websocket has missed, and inserts them before its live ticks.

The deduplicator stops at a jump in a key's IDs, and at the marker that precedes the rows of each
connection. The live rows are then held. A jump needs the trades of one key. A marker needs those of
every key, because the first live tick of one would make the missed trades of another late.
"""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from streamts.connectors.polling import wait_until
from streamts.connectors.rest.client import RestClient
from streamts.connectors.rest.paging import START_MARGIN, FetchResult, TradeFetcher, TradeRange
from streamts.connectors.rest.trade_api import Paging
from streamts.connectors.tick_queue import TickQueue
from streamts.connectors.websocket import fetched_rows
from streamts.connectors.websocket.connection import PONG_TIMEOUT
from streamts.connectors.websocket.decoder import FrameDecoder
from streamts.connectors.websocket.deduplicator import (
    FETCHED_ID,
    FETCHED_TIME,
    LAST_ID,
    LAST_TIME,
    Deduplicator,
)
from streamts.connectors.websocket.held_rows import HeldRows
from streamts.connectors.websocket.reader import FeedReader
from streamts.connectors.websocket.tick_matrix import (
    CHANNEL,
    CONNECTION_MARKER,
    ID,
    ID_COUNT,
    IS_TICK,
    KEY_INDEX,
    MISSING,
    TIME,
)
from streamts.kernels.arrays import IntMatrix
from streamts.runtime.protocols import Source

logger = logging.getLogger("streamts")

FIRST_MESSAGE_TIMEOUT = 1.0  # seconds to wait for a sign that a subscription is in effect
MAX_BLOCKED_SECONDS = 10.0
MAX_LOGGED_FAILURES = 3


@dataclass
class Backfiller:
    source: Source
    reader: FeedReader
    decoder: FrameDecoder
    deduplicator: Deduplicator
    client: RestClient
    timeout: float  # seconds
    has_pending_symbols: Callable[[], bool]

    def __post_init__(self) -> None:
        self._table = self.decoder.options.symbol_table
        self._has_ordered_ids = self.client.api.paging is not Paging.LATEST_ONLY
        self._is_fetching = False
        self._dropped_count = 0
        self._counted_gaps: dict[int, int | None] = {}  # by key index, the last ID before each

    @property
    def is_backfill_expected(self) -> bool:
        """Whether trades may yet be inserted, so that the graph must not close its bars."""
        if self._is_fetching:
            return True
        if self.source.uses_receipt_time or self._get_latest_time() == MISSING:
            return False
        if (session := self.reader.session) is not None:
            return session.is_ping_unanswered
        outage = time.monotonic() - self.reader.last_connected_time
        return outage < self.timeout or self.source.is_only_source

    async def fill_gaps(self, rows: IntMatrix, queue: TickQueue[IntMatrix]) -> IntMatrix:
        """Return `rows`, at whose start the deduplicator stopped, with the missing trades."""
        is_reconnection = rows[0, CHANNEL] == CONNECTION_MARKER
        held = HeldRows(rows[1:] if is_reconnection else rows, queue)
        has_dropped = self.source.stats.dropped > self._dropped_count
        self._dropped_count = self.source.stats.dropped
        if is_reconnection and self._get_latest_time() == MISSING:
            return held.join_rows(held.live)
        if has_dropped and not is_reconnection:  # a slow consumer would fall further behind
            self.source.stats.gaps += self._accept_jumps(held.live)
            return held.join_rows(held.live)
        self._is_fetching = True
        try:
            return await self._insert_trades(held, is_reconnection)
        finally:
            self._is_fetching = False

    async def _insert_trades(self, held: HeldRows, is_reconnection: bool) -> IntMatrix:
        fetcher = TradeFetcher(self.client, self.timeout)
        if is_reconnection:
            self._counted_gaps.clear()
            await self._wait_for_subscriptions(held)
            if not len(held.live) and not self._is_connected(held):
                return held.join_rows(held.live)
        symbols = {index: symbol for symbol, index in self._table.items()}
        if not is_reconnection:
            symbols = {i: symbols[i] for i in np.unique(held.live[:, KEY_INDEX]) if i in symbols}
        examined_ids: dict[int, int] = {}  # the highest live ID of each key, when it was fetched
        latest_time = self._get_latest_time()

        def get_range(index: int) -> TradeRange | None:
            held.take_queued_rows()
            last_id, last_time = self._get_states()[index, [LAST_ID, LAST_TIME]].tolist()
            if last_id == MISSING:
                if not is_reconnection:
                    return None
                last_id, last_time = None, latest_time
            trades = held.live[fetched_rows.find_trades(held.live, index)]
            examined_ids[index] = int(trades[:, ID].max(initial=MISSING))
            trade_range = TradeRange(symbols[index], last_time, last_id)
            if not self._has_ordered_ids:
                return trade_range
            end_id = fetched_rows.find_last_missing_id(trades, last_id)
            if not is_reconnection and self._counted_gaps.get(index) == last_id:
                return None
            if end_id is None:
                is_unknown = is_reconnection and examined_ids[index] <= (last_id or MISSING)
                return trade_range if is_unknown else None
            # A record that only consumes an ID is absent from the REST API, so it is no bound.
            has_bound = trades[trades[:, ID] > end_id, IS_TICK].any()
            return trade_range._replace(end_id=end_id) if has_bound else trade_range

        watcher = asyncio.create_task(self._limit_blocked_time(held))
        try:
            results = await fetcher.fetch_ranges(symbols, get_range)
        finally:
            watcher.cancel()
        is_alive = not results or await self._confirm_connection(held)
        held.take_queued_rows()
        # A later trade must not precede the ticks that are still unread, or missed again.
        live_end = int(held.live[:, TIME].max(initial=MISSING))
        end_time = math.inf if is_alive and self._is_connected(held) else live_end
        return held.join_rows(await self._merge_results(held.live, results, examined_ids, end_time))

    async def _confirm_connection(self, held: HeldRows) -> bool:
        """Return whether a ping is answered. The connection may have been lost during a fetch."""
        if (session := self.reader.session) is None or held.has_marker:
            return False
        pong_count = session.pong_count
        await session.send_message(None)

        def is_decided() -> bool:
            is_lost = self.reader.session is not session or held.check_full()
            return is_lost or session.pong_count > pong_count

        await wait_until(is_decided, PONG_TIMEOUT)
        return session.pong_count > pong_count

    async def _limit_blocked_time(self, held: HeldRows) -> None:
        """End the fetch soon after reading has paused, or the venue would disconnect again."""
        await wait_until(held.check_full, math.inf)
        self.client.deadline = min(self.client.deadline, time.monotonic() + MAX_BLOCKED_SECONDS)

    async def _merge_results(
        self,
        live: IntMatrix,
        results: dict[int, FetchResult],
        examined_ids: dict[int, int],
        end_time: float,
    ) -> IntMatrix:
        trades_by_key, is_kept = {}, np.ones(len(live), np.bool_)
        for index, (trade_range, all_trades, failure) in sorted(results.items()):
            indices, last_id = fetched_rows.find_trades(live, index), trade_range.last_seen_id
            trades = all_trades[all_trades["time"] <= end_time]
            if self._has_ordered_ids:
                trades, replaced = fetched_rows.remove_overlap(trades, live, indices, last_id)
                is_kept[replaced] = False
                if len(trades):
                    last_id, last_time = trades[["id", "time"]][-1].item()
                    bounds = last_id, last_time + START_MARGIN
                    self._get_states()[index, [FETCHED_ID, FETCHED_TIME]] = bounds
            else:
                trades = trades[~self.deduplicator.find_known_ids(index, trades["id"])]
                # A trade after the first live one would precede it if their times are equal.
                is_live = np.isin(trades["id"], live[indices, ID])
                trades = trades[~np.logical_or.accumulate(is_live)]
            trades_by_key[index] = trades
            if failure is not None:
                self.source.stats.gaps += 1
                self._counted_gaps[index] = last_id
        self.log_failures(results, "missed trades of {!r} cannot all be fetched: {}")
        examined = np.full(len(self._table.key_names), MISSING)
        examined[[*examined_ids]] = [*examined_ids.values()]
        live[live[:, ID] <= examined[live[:, KEY_INDEX]], ID_COUNT] = 0
        fetched = fetched_rows.build_rows(trades_by_key, self.decoder.field_names)
        self.source.stats.backfilled += int(fetched[:, IS_TICK].sum())
        if not len(fetched):
            return live
        arguments = fetched, live[is_kept], self._has_ordered_ids
        return await asyncio.to_thread(fetched_rows.merge_rows, *arguments)

    def _accept_jumps(self, live: IntMatrix) -> int:
        """Let the deduplicator pass the jumps in `live`, and count the keys that have any."""
        states, count = self._get_states(), 0
        for index in np.unique(live[:, KEY_INDEX]):
            trades, last_id = live[fetched_rows.find_trades(live, index)], states[index, LAST_ID]
            if last_id != MISSING:
                count += fetched_rows.find_last_missing_id(trades, last_id) is not None
        live[:, ID_COUNT] = 0
        return count

    async def _wait_for_subscriptions(self, held: HeldRows) -> None:
        """Wait until every later trade will arrive on the websocket, or until it disconnects."""

        def is_ready(needs_message: bool) -> bool:
            held.take_queued_rows()
            if (session := self.reader.session) is None or held.has_marker:
                return True
            is_subscribed = session.is_subscribed and not self.has_pending_symbols()
            return session.was_active if needs_message else is_subscribed

        await wait_until(lambda: is_ready(needs_message=False), self.timeout / 2)
        await wait_until(lambda: is_ready(needs_message=True), FIRST_MESSAGE_TIMEOUT)

    def _is_connected(self, held: HeldRows) -> bool:
        """Return whether the connection of `held` is open, and `held` has all its rows."""
        return self.reader.session is not None and held.is_complete

    def _get_states(self) -> IntMatrix:
        return self.deduplicator.get_key_states(len(self._table.key_names))

    def _get_latest_time(self) -> int:
        return int(self._get_states()[:, LAST_TIME].max())

    def log_failures(self, results: dict[int, FetchResult], template: str) -> None:
        failed = [result for result in results.values() if result.failure is not None]
        for result in failed[:MAX_LOGGED_FAILURES]:
            logger.warning(
                "%s: %s", self.source.name, template.format(result.range.symbol, result.failure)
            )
        if (count := len(failed) - MAX_LOGGED_FAILURES) > 0:
            logger.warning("%s: the same applies to %d more symbols", self.source.name, count)
