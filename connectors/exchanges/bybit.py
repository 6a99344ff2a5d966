"""The `WebSocket` preset for Bybit."""

import itertools
from collections.abc import Sequence
from typing import Any, Literal

from streamts.connectors.rate_limiter import RateLimit
from streamts.connectors.rest.trade_api import ErrorKind, Paging, Request, Trade, TradeAPI
from streamts.connectors.websocket.deduplicator import MILLISECOND, IdKind
from streamts.connectors.websocket.keys import Symbols
from streamts.connectors.websocket.layout import MessageLayout, QuotePaths, SidePath
from streamts.connectors.websocket.preset import Exchange
from streamts.connectors.websocket.rows import parse_id
from streamts.durations import Duration
from streamts.operators.arguments import validate_choice


class BybitTrades(TradeAPI):
    url = "https://api.bybit.com"
    paging = Paging.LATEST_ONLY
    rate_limit = RateLimit(50, 1.0)
    ERROR_KINDS = {0: None, 10006: ErrorKind.RATE_LIMIT, 10016: ErrorKind.TRANSIENT}

    def __init__(self, market: str) -> None:
        self._market, self.page_size = market, 60 if market == "spot" else 1_000

    def build_request(self, symbol: str, bound: Trade | None) -> Request:
        query = {"category": self._market, "symbol": symbol, "limit": self.page_size}
        return "/v5/market/recent-trade", query

    def parse_page(self, body: Any) -> list[Trade]:
        return [
            Trade(
                parse_id(row["execId"]),
                int(row["time"]) * MILLISECOND,
                float(row["price"]),
                float(row["size"]),
                row["side"] == "Buy",
                is_tick=not row.get("isBlockTrade"),
            )
            for row in body["result"]["list"][::-1]
        ]

    def classify_error(self, body: Any) -> ErrorKind | None:
        return self.ERROR_KINDS.get(body["retCode"], ErrorKind.PERMANENT)


class Bybit(Exchange):
    """Trades and quotes from version 5 of Bybit's API.

    Parameters
    ----------
    symbols : str, iterable of str or mapping
        Symbols such as "BTCUSDT", which are the ticks' keys, or a mapping from key to symbol.
    url : str, optional
        A URL to use in place of the exchange's.
    market : {"spot", "linear", "inverse"}, default "spot"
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
    It subscribes to `publicTrade` and `orderbook.1`, and skips block trades. On "inverse", sizes
    are in contracts of 1 USD, so divide them by the price. Trade IDs are not consecutive, so trades
    that are lost on an open connection are not detected.

    The REST API has only the latest 60 trades on spot, and 1,000 on other markets. That limits both
    the backfill and the history.

    Examples
    --------
    >>> Bybit("BTCUSDT", market="linear").name
    'bybit-linear'
    """

    has_consecutive_trade_ids = False
    quote_id_kind = IdKind.REUSED  # "u" repeats while the book is unchanged, and restarts at 1
    application_ping = {"op": "ping"}
    symbol_pattern = r"\w+(-\d\d[A-Za-z]{3}\d\d)?"  # a dated future has a suffix, as in -26MAR27
    request_id_field = "req_id"
    symbols_per_change = 5  # one request, which is accepted or rejected as a whole
    TOPICS_PER_REQUEST = 10
    TRADE_CHANNEL, QUOTE_CHANNEL = "publicTrade", "orderbook.1"

    def __init__(
        self,
        symbols: Symbols,
        url: str | None = None,
        *,
        market: Literal["spot", "linear", "inverse"] = "spot",
        trades: bool | None = None,
        quotes: bool = False,
        backfill: bool = True,
        rest_url: str | None = None,
        history: Duration | None = None,
        backfill_timeout: float | Duration = 60.0,
        **options: Any,
    ) -> None:
        self.market = validate_choice("market", market, ("spot", "linear", "inverse"))
        self.default_url = f"wss://stream.bybit.com/v5/public/{market}"
        self.trade_api = BybitTrades(market)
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
        return f"bybit-{self.market}"

    def _build_requests(
        self, symbols: Sequence[str], is_subscription: bool
    ) -> list[dict[str, Any]]:
        channels = self._select_by_channel(self.TRADE_CHANNEL, self.QUOTE_CHANNEL)
        topics = [f"{channel}.{symbol}" for channel in channels for symbol in symbols]
        batches = itertools.batched(topics, self.TOPICS_PER_REQUEST, strict=False)
        operation = "subscribe" if is_subscription else "unsubscribe"
        return [{"op": operation, "args": batch} for batch in batches]

    def _get_rejection_reason(self, message: dict[str, Any]) -> Any:
        return message.get("success") is False and (message.get("ret_msg") or "no reason given")

    def _build_trade_layouts(self) -> Sequence[MessageLayout]:
        paths = "data.*.T", "data.*.s", "data.*.p", "data.*.i"
        # The filter is not on "type", because live trades have the type "snapshot".
        where = {"topic": self._build_topics(self.TRADE_CHANNEL)}
        skip, side = ("data.*.BT", [True]), SidePath("data.*.S", buy="Buy", sell="Sell")
        return [
            MessageLayout(*paths, where=where, skip=skip, fields={"size": "data.*.v", "side": side})
        ]

    def _build_quote_layouts(self) -> Sequence[MessageLayout]:
        paths = "cts", "data.s", QuotePaths("data.b.0.0", "data.a.0.0"), "data.u"
        where = {"topic": self._build_topics(self.QUOTE_CHANNEL)}
        fields = {"bid_size": "data.b.0.1", "ask_size": "data.a.0.1"}
        return [MessageLayout(*paths, where=where, fields=fields)]

    def _build_topics(self, channel: str) -> list[str]:
        return [f"{channel}.{symbol}" for symbol in self.symbols]
