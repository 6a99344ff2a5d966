"""The `WebSocket` preset for OKX."""

from collections.abc import Iterable, Sequence
from typing import Any

from streamts.connectors.rate_limiter import RateLimit
from streamts.connectors.rest.trade_api import ErrorKind, Paging, Request, Trade, TradeAPI
from streamts.connectors.websocket.deduplicator import MILLISECOND
from streamts.connectors.websocket.layout import MessageLayout, QuotePaths, SidePath
from streamts.connectors.websocket.preset import Exchange


class OKXTrades(TradeAPI):
    url = "https://www.okx.com"
    paging = Paging.BACKWARD
    page_size = 100
    rate_limit = RateLimit(16, 2.0)
    is_stream_aggregated = True
    ERROR_KINDS = {"0": None, "50011": ErrorKind.RATE_LIMIT} | dict.fromkeys(
        ("50001", "50013", "50026"), ErrorKind.TRANSIENT
    )

    def build_request(self, symbol: str, bound: Trade | None) -> Request:
        query = {"instId": symbol, "after": bound and bound.id, "limit": self.page_size}
        return "/api/v5/market/history-trades", query

    def parse_page(self, body: Any) -> list[Trade]:
        return [
            Trade(
                int(row["tradeId"]),
                int(row["ts"]) * MILLISECOND,
                float(row["px"]),
                float(row["sz"]),
                row["side"] == "buy",
            )
            for row in body["data"][::-1]
        ]

    def classify_error(self, body: Any) -> ErrorKind | None:
        return self.ERROR_KINDS.get(body["code"], ErrorKind.PERMANENT)


class OKX(Exchange):
    """Trades and quotes from version 5 of OKX's API.

    Parameters
    ----------
    symbols : str, iterable of str or mapping
        Symbols such as "BTC-USDT", which are the ticks' keys, or a mapping from key to symbol.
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
    It subscribes to `trades` and `bbo-tbt`. A trade may aggregate several fills, and quotes come at
    most every 10 ms. For swaps, futures and options, sizes are in contracts, so multiply them by
    the instrument's contract value.

    Examples
    --------
    >>> OKX(["BTC-USDT", "BTC-USDT-SWAP"]).keys
    ('BTC-USDT', 'BTC-USDT-SWAP')
    """

    default_url = "wss://ws.okx.com/ws/v5/public"
    trade_api = OKXTrades()
    application_ping = "ping"
    symbol_pattern = r"\w+(-[\w.]+)+"
    request_limit = RateLimit(480, 3_600.0)
    SHUTDOWN_CODE = "64008"
    TRANSIENT_CODES = "60014", "63999", "64007"

    def _build_requests(
        self, symbols: Sequence[str], is_subscription: bool
    ) -> list[dict[str, Any]]:
        channels = self._select_by_channel("trades", "bbo-tbt")
        args = [{"channel": name, "instId": symbol} for symbol in symbols for name in channels]
        return [{"op": "subscribe" if is_subscription else "unsubscribe", "args": args}]

    def _get_acknowledged(self, message: dict[str, Any]) -> Iterable[Any]:
        return [message["arg"]["instId"]] if message["event"] == "subscribe" else []

    def _get_rejection_reason(self, message: dict[str, Any]) -> Any:
        return message.get("event") == "error" and f"{message.get('code')} {message.get('msg')}"

    def _is_transient_error(self, reason: str) -> bool:
        return reason.startswith(self.TRANSIENT_CODES) or super()._is_transient_error(reason)

    def _is_shutdown_notice(self, message: dict[str, Any]) -> bool:
        return message.get("event") == "notice" and message.get("code") == self.SHUTDOWN_CODE

    def _build_trade_layouts(self) -> Sequence[MessageLayout]:
        paths = "data.*.ts", "arg.instId", "data.*.px", "data.*.tradeId", "data.*.count"
        # An acknowledgement names the channel too, but has an "event".
        where = {"arg.channel": "trades", "event": None}
        side = SidePath("data.*.side", buy="buy", sell="sell")
        return [
            MessageLayout(
                *paths, where=where, optional=["count"], fields={"size": "data.*.sz", "side": side}
            )
        ]

    def _build_quote_layouts(self) -> Sequence[MessageLayout]:
        quote_paths = QuotePaths("data.*.bids.0.0", "data.*.asks.0.0")
        paths = "data.*.ts", "arg.instId", quote_paths, "data.*.seqId"
        where = {"arg.channel": "bbo-tbt", "event": None}
        fields = {"bid_size": "data.*.bids.0.1", "ask_size": "data.*.asks.0.1"}
        return [MessageLayout(*paths, where=where, fields=fields)]
