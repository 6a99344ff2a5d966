"""The `WebSocket` preset for Coinbase."""

from collections.abc import Iterable, Sequence
from typing import Any

from streamts.connectors.fields import parse_timestamp
from streamts.connectors.rate_limiter import RateLimit
from streamts.connectors.rest.trade_api import Paging, Request, Trade, TradeAPI
from streamts.connectors.websocket.layout import MessageLayout, QuotePaths, SidePath
from streamts.connectors.websocket.preset import Exchange


class CoinbaseTrades(TradeAPI):
    url = "https://api.exchange.coinbase.com"
    paging = Paging.BACKWARD
    rate_limit = RateLimit(8, 1.0)

    def build_request(self, symbol: str, bound: Trade | None) -> Request:
        return f"/products/{symbol}/trades", {"after": bound and bound.id, "limit": self.page_size}

    def parse_page(self, body: Any) -> list[Trade]:
        return [
            Trade(
                int(row["trade_id"]),
                parse_timestamp(row["time"], None),
                float(row["price"]),
                float(row["size"]),
                row["side"] == "sell",
            )
            for row in body[::-1]
        ]


class Coinbase(Exchange):
    """Trades and quotes from Coinbase Exchange.

    Parameters
    ----------
    symbols : str, iterable of str or mapping
        Symbols such as "BTC-USD", which are the ticks' keys, or a mapping from key to symbol.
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
    It subscribes to `matches` and `ticker` on Coinbase Exchange, not Advanced Trade. Coinbase sends
    a quote only when there is a trade.

    Examples
    --------
    >>> Coinbase(["BTC-USD", "ETH-USD"]).keys
    ('BTC-USD', 'ETH-USD')
    """

    default_url = "wss://ws-feed.exchange.coinbase.com"
    trade_api = CoinbaseTrades()
    symbol_pattern = r"\w+-\w+"

    def _build_requests(
        self, symbols: Sequence[str], is_subscription: bool
    ) -> list[dict[str, Any]]:
        channels = [*self._select_by_channel("matches", "ticker"), "heartbeat"]
        operation = "subscribe" if is_subscription else "unsubscribe"
        return [{"type": operation, "product_ids": symbols, "channels": channels}]

    def _get_acknowledged(self, message: dict[str, Any]) -> Iterable[Any]:
        return [symbol for channel in message["channels"] for symbol in channel["product_ids"]]

    def _get_rejection_reason(self, message: dict[str, Any]) -> Any:
        text = ": ".join(str(message[part]) for part in ("message", "reason") if part in message)
        return message.get("type") == "error" and text

    def _build_trade_layouts(self) -> Sequence[MessageLayout]:
        paths = "time", "product_id", "price", "trade_id"
        where = {"type": "match"}  # a "last_match" is a trade from before the subscription
        side = SidePath("side", buy="sell", sell="buy")  # the label is the maker's side
        return [MessageLayout(*paths, where=where, fields={"size": "size", "side": side})]

    def _build_quote_layouts(self) -> Sequence[MessageLayout]:
        paths = "time", "product_id", QuotePaths("best_bid", "best_ask"), "sequence"
        fields = {"bid_size": "best_bid_size", "ask_size": "best_ask_size"}
        return [MessageLayout(*paths, where={"type": "ticker"}, fields=fields)]
