"""The `WebSocket` preset for Kraken."""

from collections.abc import Iterable, Sequence
from typing import Any

from streamts.connectors.rate_limiter import RateLimit
from streamts.connectors.rest.trade_api import ErrorKind, Paging, Request, Trade, TradeAPI
from streamts.connectors.websocket.deduplicator import MILLISECOND
from streamts.connectors.websocket.layout import MessageLayout, QuotePaths, SidePath
from streamts.connectors.websocket.preset import Exchange


class KrakenTrades(TradeAPI):
    url = "https://api.kraken.com"
    paging = Paging.FORWARD
    rate_limit = RateLimit(1, 1.0)

    def build_request(self, symbol: str, bound: Trade | None) -> Request:
        assert bound is not None
        since = bound.time - MILLISECOND  # a page can end between two trades of one timestamp
        query = {"pair": symbol, "since": since, "count": self.page_size}
        is_share = symbol.partition("/")[0].endswith("x")
        return "/0/public/Trades", query | {"asset_class": "tokenized_asset" if is_share else None}

    def parse_page(self, body: Any) -> list[Trade]:
        [rows] = [rows for name, rows in body["result"].items() if name != "last"]
        return [
            Trade(int(id), round(seconds * 1e6) * 1_000, float(price), float(size), side == "b")
            for price, size, seconds, side, _, _, id, *_ in rows
        ]

    def classify_error(self, body: Any) -> ErrorKind | None:
        text = " ".join(error for error in body["error"] if error.startswith("E"))
        if any(words in text for words in ("Rate limit", "Too many requests", "Throttled")):
            return ErrorKind.RATE_LIMIT
        if "EService" in text or "Internal error" in text:
            return ErrorKind.TRANSIENT
        return ErrorKind.PERMANENT if text else None


class Kraken(Exchange):
    """Trades and quotes from version 2 of Kraken's spot API.

    Parameters
    ----------
    symbols : str, iterable of str or mapping
        Symbols such as "BTC/USD", which are the ticks' keys, or a mapping from key to symbol.
    url : str, optional
        A URL to use in place of the exchange's.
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
    It subscribes to `trade` and `ticker`, and skips snapshots. Quotes have no ID. A mixed-case
    symbol such as "AAPLx/USD" is sent unchanged.

    The REST API allows one request per second, so a backfill covers about 60 symbols within the
    default `backfill_timeout`. Its timestamps can differ slightly from the stream's. A history that
    exceeds the limits lacks its newer part.

    Examples
    --------
    >>> Kraken("BTC/USD", quotes=True).keys
    ('BTC/USD',)
    """

    default_url = "wss://ws.kraken.com/v2"
    trade_api = KrakenTrades()
    application_ping = {"method": "ping"}
    symbol_pattern = r"[\w.]+/\w+"

    def _normalize_case(self, symbol: str) -> str:
        # A tokenized share has a mixed-case name, such as "AAPLx".
        return "/".join(asset.upper() if asset.islower() else asset for asset in symbol.split("/"))

    def _build_requests(
        self, symbols: Sequence[str], is_subscription: bool
    ) -> list[dict[str, Any]]:
        channels = self._select_by_channel(
            {"channel": "trade"}, {"channel": "ticker", "event_trigger": "bbo"}
        )
        method = "subscribe" if is_subscription else "unsubscribe"
        options = {"symbol": symbols, **({"snapshot": False} if is_subscription else {})}
        return [{"method": method, "params": channel | options} for channel in channels]

    def _get_acknowledged(self, message: dict[str, Any]) -> Iterable[Any]:
        return [message["result"]["symbol"]] if message["method"] == "subscribe" else []

    def _get_rejection_reason(self, message: dict[str, Any]) -> Any:
        prefix = f"{message['symbol']}: " if "symbol" in message else ""
        reason = f"{prefix}{message.get('error', 'no reason given')}"
        return message.get("success") is False and reason

    def _build_trade_layouts(self) -> Sequence[MessageLayout]:
        paths = "data.*.timestamp", "data.*.symbol", "data.*.price", "data.*.trade_id"
        where = {"channel": "trade", "type": "update"}
        side = SidePath("data.*.side", buy="buy", sell="sell")
        return [MessageLayout(*paths, where=where, fields={"size": "data.*.qty", "side": side})]

    def _build_quote_layouts(self) -> Sequence[MessageLayout]:
        paths = "data.*.timestamp", "data.*.symbol", QuotePaths("data.*.bid", "data.*.ask")
        where = {"channel": "ticker", "type": "update"}
        fields = {"bid_size": "data.*.bid_qty", "ask_size": "data.*.ask_qty"}
        return [MessageLayout(*paths, where=where, optional=["time"], fields=fields)]
