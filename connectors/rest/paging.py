"""Collects a range of one symbol's trades from the pages of any `TradeAPI`."""

import asyncio
import math
import time
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from streamts.connectors.rest.client import RestClient
from streamts.connectors.rest.trade_api import FetchError, Paging, Trade
from streamts.durations import MAX_TIMESTAMP, SECOND

MAX_TRADES = 1_000_000  # of one backfill or history, for all its symbols
MAX_CONCURRENT_SYMBOLS = 4
MAX_LAG_RETRIES = 3  # for a REST API that is behind the websocket
START_MARGIN = SECOND  # a trade's time can differ slightly between the two APIs
TRADE_TYPE = np.dtype([
    ("id", np.int64),
    ("time", np.int64),
    ("price", np.float64),
    ("size", np.float64),
    ("is_buy", np.bool_),
    ("id_count", np.int64),
    ("is_tick", np.bool_),
])  # fmt: skip
type Trades = np.ndarray[Any, Any]
"""An array of `TRADE_TYPE`, oldest first."""


class TradeRange(NamedTuple):
    """The trades after `last_seen_id` or, without it, from `start_time` on."""

    symbol: str
    start_time: int
    last_seen_id: int | None = None
    end_id: int | None = None  # inclusive; by default the range ends with the latest trade
    end_time: int = MAX_TIMESTAMP  # exclusive


class FetchResult(NamedTuple):
    range: TradeRange
    trades: Trades
    failure: str | None  # the reason why some trades may be missing


class TradeFetcher:
    """Fetches ranges of trades. Together they take at most `timeout` seconds and `MAX_TRADES`."""

    def __init__(self, client: RestClient, timeout: float) -> None:
        self._client, self._api = client, client.api
        client.deadline = time.monotonic() + timeout
        self._remaining_trades = MAX_TRADES

    async def fetch_ranges[Key](
        self, keys: Iterable[Key], get_range: Callable[[Key], TradeRange | None]
    ) -> dict[Key, FetchResult]:
        """Fetch the range of each of `keys` that has one when its turn comes."""

        async def fetch_remaining() -> None:
            for key in remaining_keys:
                if (trade_range := get_range(key)) is not None:
                    results[key] = await self._fetch_range(trade_range)

        remaining_keys, results = iter(keys), dict[Key, FetchResult]()
        async with asyncio.TaskGroup() as workers:
            for _ in range(MAX_CONCURRENT_SYMBOLS):
                workers.create_task(fetch_remaining())
        return results

    async def _fetch_range(self, trade_range: TradeRange) -> FetchResult:
        pages, failure = [np.empty(0, TRADE_TYPE)], None
        collect_pages = {
            Paging.BACKWARD: self._page_backward,
            Paging.FORWARD: self._page_forward,
            Paging.LATEST_ONLY: self._read_latest_page,
        }[self._api.paging]
        try:
            await self._client.open()
            await collect_pages(trade_range, pages)
        except FetchError as error:
            failure = str(error)
        trades = np.concatenate(pages)
        if self._api.paging is Paging.LATEST_ONLY:
            trades = _select_range(trades, TradeRange(*trade_range[:2], end_time=trade_range[-1]))
            return FetchResult(trade_range, trades, failure)
        trades = _select_range(trades[np.unique(trades["id"], return_index=True)[1]], trade_range)
        if self._api.is_stream_aggregated:
            trades = _merge_fills(trades)
        last_seen_id = trade_range.last_seen_id
        if len(trades) and last_seen_id is not None and get_first_ids(trades)[0] <= last_seen_id:
            trades["size"][0] = math.nan
            failure = failure or "an aggregate trade was received in part, so its size is unknown"
        return FetchResult(trade_range, trades, failure)

    async def _page_backward(self, trade_range: TradeRange, pages: list[Trades]) -> None:
        symbol, start_time, last_seen_id, end_id, _ = trade_range
        # The trade after the range shows that the API has reached it, even if IDs have holes.
        bound = None if end_id is None else Trade(end_id + 2, 0, 0.0, 0.0, False)
        page, is_behind = await self._read_last_page(trade_range, bound, pages)
        while page and (bound is None or page[0].id < bound.id):
            bound = page[0]
            missing_count = math.nan if last_seen_id is None else bound.id - 1 - last_seen_id
            if missing_count <= 0 or (last_seen_id is None and bound.time < start_time):
                break
            page_count = self._client.count_remaining_requests()
            if missing_count > min(self._remaining_trades, page_count * self._api.page_size):
                raise FetchError(f"{missing_count:,} trades are too many for backfill_timeout")
            page = await self._read_page(symbol, bound, pages)
        else:
            if last_seen_id is not None:
                raise FetchError("the API does not have the oldest of them")
        if is_behind:
            raise FetchError("the API does not have the latest of them")

    async def _page_forward(self, trade_range: TradeRange, pages: list[Trades]) -> None:
        bound = Trade(-1, trade_range.start_time - START_MARGIN, 0.0, 0.0, False)
        end_id = math.inf if trade_range.end_id is None else trade_range.end_id
        while True:
            page, is_behind = await self._read_last_page(trade_range, bound, pages)
            if is_behind:
                raise FetchError("the API does not have the latest of them")
            if len(page) < self._api.page_size:
                return
            if page[-1].id >= end_id or page[-1].time >= trade_range.end_time:
                return
            if page[-1].id <= bound.id:
                raise FetchError("the API repeats a page")
            bound = page[-1]

    async def _read_latest_page(self, trade_range: TradeRange, pages: list[Trades]) -> None:
        page = await self._read_page(trade_range.symbol, None, pages)
        is_complete = len(page) < self._api.page_size or page[0].time < trade_range.start_time
        if not (is_complete or any(trade.id == trade_range.last_seen_id for trade in page)):
            raise FetchError(f"the API has only the latest {len(page):,} trades")

    async def _read_last_page(
        self, trade_range: TradeRange, bound: Trade | None, pages: list[Trades]
    ) -> tuple[list[Trade], bool]:
        """Read a page that may end the range. Return it, and whether it still ends too early."""
        end_id, is_forward = trade_range.end_id, self._api.paging is Paging.FORWARD
        for attempt in range(MAX_LAG_RETRIES + 1):
            if attempt:
                delay = self._client.backoff.compute_delay(attempt)
                await asyncio.sleep(min(delay, self._client.deadline - time.monotonic()))
            page = await self._read_page(trade_range.symbol, bound, pages)
            has_more = is_forward and len(page) >= self._api.page_size
            if end_id is None or has_more or (page and page[-1].id >= end_id):
                return page, False
        return page, True

    async def _read_page(
        self, symbol: str, bound: Trade | None, pages: list[Trades]
    ) -> list[Trade]:
        if self._remaining_trades <= 0:
            raise FetchError(f"there are more than {MAX_TRADES:,} trades")
        page = await self._client.fetch_page(symbol, bound)
        self._remaining_trades -= len(page)
        try:
            pages.append(np.array([(*trade[:6], trade.is_tick) for trade in page], TRADE_TYPE))
        except OverflowError:
            raise FetchError("an ID or a time in the response is out of range") from None
        return page


def get_first_ids(trades: Trades) -> Any:
    return trades["id"] - trades["id_count"] + 1


def _select_range(trades: Trades, trade_range: TradeRange) -> Trades:
    _, start_time, last_seen_id, end_id, end_time = trade_range
    is_selected = (
        trades["time"] >= start_time if last_seen_id is None else trades["id"] > last_seen_id
    )
    if end_id is not None:
        is_selected &= get_first_ids(trades) <= end_id
    return trades[is_selected & (trades["time"] < end_time)]


def _merge_fills(trades: Trades) -> Trades:
    """Merge consecutive fills with equal time, price and side, as a websocket does for an order."""
    if not len(trades):
        return trades
    is_new = np.diff(trades["id"]) != 1
    for name in ("time", "price", "is_buy"):
        is_new |= trades[name][1:] != trades[name][:-1]
    starts = np.flatnonzero(np.append(True, is_new))
    merged = trades[np.append(is_new, True)]
    for name in ("size", "id_count"):
        merged[name] = np.add.reduceat(trades[name], starts)
    return merged
