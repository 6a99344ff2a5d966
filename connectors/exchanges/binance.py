"""The `WebSocket` preset for Binance."""

import itertools
from collections.abc import Sequence
from typing import Any, Literal

from streamts.connectors.rate_limiter import RateLimit
from streamts.connectors.rest.trade_api import Paging, Request, Trade, TradeAPI
from streamts.connectors.websocket.deduplicator import MILLISECOND, IdKind
from streamts.connectors.websocket.keys import Symbols
from streamts.connectors.websocket.layout import MessageLayout, QuotePaths, SidePath
from streamts.connectors.websocket.preset import Exchange
from streamts.durations import Duration
from streamts.operators.arguments import validate_choice


class SpotTrades(TradeAPI):
    url = "https://api.binance.com"
    paging = Paging.BACKWARD
    rate_limit = RateLimit(30, 10.0)  # 4,500 of the 6,000 units of weight per minute

    def build_request(self, symbol: str, bound: Trade | None) -> Request:
        first_id = bound and max(bound.id - self.page_size, 0)
        query = {"symbol": symbol, "fromId": first_id, "limit": self.page_size}
        return "/api/v3/historicalTrades", query

    def parse_page(self, body: Any) -> list[Trade]:
        return [
            Trade(
                int(row["id"]),
                int(row["time"]) * MILLISECOND,
                float(row["price"]),
                float(row["qty"]),
                not row["isBuyerMaker"],
            )
            for row in body
        ]


class FuturesTrades(TradeAPI):
    """Aggregate trades. The endpoint for single trades requires an API key."""

    url = "https://fapi.binance.com"
    paging = Paging.FORWARD
    rate_limit = RateLimit(15, 10.0)  # 1,800 units of weight per minute

    def build_request(self, symbol: str, bound: Trade | None) -> Request:
        assert bound is not None
        start = (
            {"startTime": bound.time // MILLISECOND}
            if bound.cursor is None
            else {"fromId": bound.cursor + 1}
        )
        return "/fapi/v1/aggTrades", {"symbol": symbol, **start, "limit": self.page_size}

    def parse_page(self, body: Any) -> list[Trade]:
        return [
            Trade(
                int(row["l"]),
                int(row["T"]) * MILLISECOND,
                float(row["p"]),
                float(row["q"]),
                not row["m"],
                id_count=int(row["l"] - row["f"] + 1),
                cursor=int(row["a"]),
            )
            for row in body
        ]


class Binance(Exchange):
    """Trades and quotes from Binance spot or USD-M futures.

    Parameters
    ----------
    symbols : str, iterable of str or mapping
        Symbols such as "BTCUSDT", which are the ticks' keys, or a mapping from key to symbol.
    url : str, optional
        A URL to use in place of the exchange's.
    market : {"spot", "futures"}, default "spot"
        The market to subscribe to.
    trades : bool, optional
        Whether to yield trades, with the fields `size` and `side`. The default is `not quotes`.
    quotes : bool, default False
        Whether to yield the best quotes, with the fields `bid`, `ask`, `bid_size` and `ask_size`.
        A quote's value is its mid, or is missing if `trades` is set too.
    backfill : bool, default True
        Whether to fetch missed trades from the REST API, after a reconnection or a restart.
    rest_url : str, optional
        The REST API's base URL. If only `url` is set, no request is sent.
    history : duration, optional
        The length of past trades that warm up a run which starts without a checkpoint.
    backfill_timeout : float or duration, default 60.0
        The maximum time that one backfill, or the history, may take.
    **options
        Any parameter of `WebSocket` that does not describe the message format.

    Notes
    -----
    It subscribes to `@trade` and `@bookTicker`, for at most 1,024 streams. Spot quotes have no
    timestamp, so a spot source with quotes uses receive times. Futures records of type `NA`,
    `INSURANCE_FUND` and `ADL` are skipped. Binance may accept an unknown symbol, which then has no
    ticks.

    Within the default `backfill_timeout`, a backfill covers about 180 spot symbols. On futures it
    reads aggregate trades, which reach back about 2 days: fills of one price and side within 100 ms
    become one tick, and a partly received aggregate has no `size` and counts as a gap. A futures
    history that exceeds the limits lacks its newer part.

    Examples
    --------
    >>> Binance({"perp": "BTCUSDT"}, market="futures").keys
    ('perp',)
    """

    MARKET_URLS = {
        "spot": "wss://stream.binance.com:9443/stream",
        "futures": "wss://fstream.binance.com/public/stream",
    }
    PATH_PREFIXES = "data.", ""  # for /stream and /ws
    MAX_PARAMS_SIZE = 3_500  # bytes; requests above about 4 kB are reported to be ignored
    NON_MARKET_TRADE_TYPES = "NA", "INSURANCE_FUND", "ADL"
    symbol_pattern = r"\w+"
    max_streams = 1_024
    request_id_field = "id"
    subscription_interval = 0.35  # the limit of 5 messages per second includes a ping and a pong
    max_connection_age = 23.5 * 3_600  # the server disconnects after 24 hours
    is_pong_activity = True  # the futures server sends a ping only every 3 minutes

    def __init__(
        self,
        symbols: Symbols,
        url: str | None = None,
        *,
        market: Literal["spot", "futures"] = "spot",
        trades: bool | None = None,
        quotes: bool = False,
        backfill: bool = True,
        rest_url: str | None = None,
        history: Duration | None = None,
        backfill_timeout: float | Duration = 60.0,
        **options: Any,
    ) -> None:
        self.market = validate_choice("market", market, self.MARKET_URLS)
        self.default_url = self.MARKET_URLS[market]
        if market == "spot":
            self.quote_id_kind = IdKind.INCREASING
        self.trade_api = SpotTrades() if market == "spot" else FuturesTrades()
        super().__init__(
            symbols,
            url,
            trades=trades,
            quotes=quotes,
            backfill=backfill,
            rest_url=rest_url,
            history=history,
            backfill_timeout=backfill_timeout,
            **options,
        )

    def _get_default_name(self) -> str:
        return f"binance-{self.market}"

    def _build_requests(
        self, symbols: Sequence[str], is_subscription: bool
    ) -> list[dict[str, Any]]:
        channels = self._select_by_channel("trade", "bookTicker")
        streams = [f"{symbol.lower()}@{name}" for symbol in symbols for name in channels]
        item_size = max(len(f'"{stream}",'.encode()) for stream in streams)
        batches = itertools.batched(
            streams, max(self.MAX_PARAMS_SIZE // item_size, 1), strict=False
        )
        method = "SUBSCRIBE" if is_subscription else "UNSUBSCRIBE"
        return [
            {"method": method, "params": batch, "id": id} for id, batch in enumerate(batches, 1)
        ]

    def _is_shutdown_notice(self, message: dict[str, Any]) -> bool:
        event = message.get("data", message)
        return isinstance(event, dict) and event.get("e") == "serverShutdown"

    def _get_rejection_reason(self, message: dict[str, Any]) -> Any:
        return message.get("error") or ("code" in message and message.get("msg"))

    def _build_trade_layouts(self) -> Sequence[MessageLayout]:
        is_futures = self.market == "futures"
        return [
            MessageLayout(
                f"{prefix}T",
                f"{prefix}s",
                f"{prefix}p",
                f"{prefix}t",
                where={f"{prefix}e": "trade"},
                skip=(f"{prefix}X", self.NON_MARKET_TRADE_TYPES) if is_futures else None,
                # "m" is whether the buyer was the maker.
                fields={"size": f"{prefix}q", "side": SidePath(f"{prefix}m", buy=False, sell=True)},
            )
            for prefix in self.PATH_PREFIXES
        ]

    def _build_quote_layouts(self) -> Sequence[MessageLayout]:
        is_futures = self.market == "futures"  # a spot quote has neither a time nor an event type
        return [
            MessageLayout(
                f"{prefix}T" if is_futures else None,
                f"{prefix}s",
                QuotePaths(f"{prefix}b", f"{prefix}a"),
                f"{prefix}u",
                where={f"{prefix}e": "bookTicker" if is_futures else None},
                fields={"bid_size": f"{prefix}B", "ask_size": f"{prefix}A"},
            )
            for prefix in self.PATH_PREFIXES
        ]
