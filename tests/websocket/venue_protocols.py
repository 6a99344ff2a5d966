"""Each venue's websocket and REST formats, written from its documentation for `MockVenue`.

An order is a list of fills at one time, price and side. Some feeds merge them into one row.
"""

from datetime import UTC, datetime
from typing import NamedTuple

from streamts.connectors import OKX, Binance, Bybit, Coinbase, Kraken


class Fill(NamedTuple):
    symbol: str
    id: int
    time_ms: int
    price: float
    size: float
    is_buy: bool
    is_placeholder: bool = False  # uses an ID on Binance's futures stream, and is absent from REST


def format_iso(fill):
    seconds, ms = divmod(fill.time_ms, 1000)
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%S}.{ms:03d}000Z"


def list_fills(orders):
    return [fill for order in orders for fill in order]


def get_side(fill):
    return "buy" if fill.is_buy else "sell"


class BinanceSpot:
    preset, options, symbols = Binance, {}, ["AAAUSDT", "BBBUSDT", "CCCUSDT"]
    path, page_size = "/api/v3/historicalTrades", 1000
    rate_limit_response = 429, {"code": -1003, "msg": "Too many requests"}
    invalid_symbol_response = 400, {"code": -1121, "msg": "Invalid symbol."}

    def parse_request(self, message):
        symbols = [stream.split("@")[0].upper() for stream in message["params"]]
        return message["method"] == "SUBSCRIBE", symbols

    def build_responses(self, message, symbols, invalid, subscribed):
        error = {"code": 2, "msg": "Invalid request"} if invalid else {"result": None}
        return [error | {"id": message["id"]}]

    def build_frames(self, order):
        return [
            {"e": "trade", "s": fill.symbol, "t": fill.id, "T": fill.time_ms, "m": not fill.is_buy}
            | {"p": str(fill.price), "q": str(fill.size)}
            | ({"X": "NA", "p": "0", "q": "0"} if fill.is_placeholder else {})
            for fill in order
        ]

    def get_symbol(self, path, query):
        assert path == self.path
        return query["symbol"]

    def build_page(self, orders, query):
        fills, limit = list_fills(orders), int(query.get("limit", 500))
        assert limit <= self.page_size
        if "fromId" in query:
            assert int(query["fromId"]) >= 0
            fills = [fill for fill in fills if fill.id >= int(query["fromId"])][:limit]
        return [
            {"id": fill.id, "price": str(fill.price), "qty": str(fill.size), "time": fill.time_ms}
            | {"isBuyerMaker": not fill.is_buy, "isBestMatch": True}
            for fill in fills[-limit:]
        ]


class BinanceFutures(BinanceSpot):
    options, path = {"market": "futures"}, "/fapi/v1/aggTrades"

    def build_page(self, orders, query):
        assert not ("fromId" in query and "startTime" in query)
        assert int(query["limit"]) <= self.page_size
        rows = [
            {"a": index + 77, "p": str(last.price), "q": str(sum(fill.size for fill in order))}
            | {"f": order[0].id, "l": last.id, "T": last.time_ms, "m": not last.is_buy}
            for index, order in enumerate(item for item in orders if not item[0].is_placeholder)
            for last in order[-1:]
        ]
        first_id, start = int(query.get("fromId", 0)), int(query.get("startTime", 0))
        return [r for r in rows if r["a"] >= first_id and r["T"] >= start][: int(query["limit"])]


class CoinbaseExchange:
    preset, options, symbols = Coinbase, {}, ["AAA-USD", "BBB-USD", "CCC-USD"]
    page_size = 1000
    rate_limit_response = 429, {"message": "Public rate limit exceeded"}
    invalid_symbol_response = 404, {"message": "NotFound"}

    def parse_request(self, message):
        return message["type"] == "subscribe", message["product_ids"]

    def build_responses(self, message, symbols, invalid, subscribed):
        if invalid:
            reason = f"{invalid[0]} is not a valid product"
            return [{"type": "error", "message": "Failed to subscribe", "reason": reason}]
        channels = [{"name": "matches", "product_ids": sorted(subscribed)}]
        return [{"type": "subscriptions", "channels": channels}]

    def build_frames(self, order):
        return [{"type": "match", "product_id": f.symbol} | self._build_row(f) for f in order]

    def get_symbol(self, path, query):
        return path.removeprefix("/products/").removesuffix("/trades")

    def build_page(self, orders, query):
        limit = int(query.get("limit", 1000))
        assert limit <= self.page_size
        fills = [fill for fill in list_fills(orders) if fill.id < int(query.get("after", 2**62))]
        return [self._build_row(fill) for fill in fills[::-1][:limit]]

    def _build_row(self, fill):
        return {"trade_id": fill.id, "price": str(fill.price), "size": str(fill.size)} | {
            "side": "sell" if fill.is_buy else "buy",
            "time": format_iso(fill),
        }


class KrakenSpot:
    preset, options, symbols = Kraken, {}, ["AAA/USD", "BBB/USD", "CCC/USD"]
    page_size = 1000
    rate_limit_response = 200, {"error": ["EAPI:Rate limit exceeded"]}
    invalid_symbol_response = 200, {"error": ["EQuery:Unknown asset pair"]}
    accepts_part_of_request = True

    def parse_request(self, message):
        return message["method"] == "subscribe", message["params"]["symbol"]

    def build_responses(self, message, symbols, invalid, subscribed):
        return [
            {"method": message["method"], "success": symbol not in invalid}
            | (
                {"error": "Currency pair not supported", "symbol": symbol}
                if symbol in invalid
                else {"result": {"channel": "trade", "symbol": symbol}}
            )
            for symbol in symbols
        ]

    def build_frames(self, order):
        rows = [
            {"symbol": fill.symbol, "side": get_side(fill), "price": fill.price, "qty": fill.size}
            | {"trade_id": fill.id, "timestamp": format_iso(fill)}
            for fill in order
        ]
        return [{"channel": "trade", "type": "update", "data": rows}]

    def get_symbol(self, path, query):
        assert path == "/0/public/Trades"
        return query["pair"]

    def build_page(self, orders, query):
        count = int(query.get("count", 1000))
        assert count <= self.page_size
        since = int(query["since"])
        since *= 10**9 if since < 10**11 else 1
        fills = [fill for fill in list_fills(orders) if fill.time_ms * 10**6 > since][:count]
        rows = [
            [str(f.price), str(f.size), f.time_ms / 1000, get_side(f)[0], "m", "", f.id]
            for f in fills
        ]
        last = fills[-1].time_ms * 10**6 if fills else since
        return {"error": [], "result": {"XAAAZUSD": rows, "last": str(last)}}


class OKXPublic:
    preset, options, symbols = OKX, {}, ["AAA-USDT", "BBB-USDT", "CCC-USDT-SWAP"]
    page_size = 100
    rate_limit_response = 200, {"code": "50011", "msg": "Rate limit reached", "data": []}
    invalid_symbol_response = 200, {"code": "51001", "msg": "Instrument ID does not exist"}

    def parse_request(self, message):
        return message["op"] == "subscribe", [item["instId"] for item in message["args"]]

    def build_responses(self, message, symbols, invalid, subscribed):
        if invalid:
            text = f"Wrong URL or channel:trades,instId:{invalid[0]} doesn't exist."
            return [{"event": "error", "code": "60018", "msg": text}]
        return [{"event": message["op"], "arg": item} for item in message["args"]]

    def build_frames(self, order):
        last = order[-1]._replace(size=sum(fill.size for fill in order))
        row = self._build_row(last) | {"count": str(len(order))}
        return [{"arg": {"channel": "trades", "instId": last.symbol}, "data": [row]}]

    def get_symbol(self, path, query):
        assert path == "/api/v5/market/history-trades"
        return query["instId"]

    def build_page(self, orders, query):
        limit = int(query.get("limit", 100))
        assert limit <= self.page_size
        fills = [fill for fill in list_fills(orders) if fill.id < int(query.get("after", 2**62))]
        return {"code": "0", "msg": "", "data": [self._build_row(f) for f in fills[::-1][:limit]]}

    def _build_row(self, fill):
        return {"instId": fill.symbol, "tradeId": str(fill.id), "px": str(fill.price)} | {
            "sz": str(fill.size),
            "side": get_side(fill),
            "ts": str(fill.time_ms),
        }


class BybitLinear:
    preset, options, symbols = Bybit, {"market": "linear"}, BinanceSpot.symbols
    page_size = 1000
    rate_limit_response = 200, {"retCode": 10006, "retMsg": "Too many visits!", "result": {}}
    invalid_symbol_response = 200, {"retCode": 10001, "retMsg": "params error", "result": {}}

    def parse_request(self, message):
        assert len(message["args"]) <= 10
        return message["op"] == "subscribe", [topic.split(".")[-1] for topic in message["args"]]

    def build_responses(self, message, symbols, invalid, subscribed):
        text = f"Invalid symbol :[publicTrade.{invalid[0]}]" if invalid else ""
        return [{"success": not invalid, "ret_msg": text, "req_id": message.get("req_id", "")}]

    def build_frames(self, order):
        rows = [
            {"T": fill.time_ms, "s": fill.symbol, "S": get_side(fill).title(), "BT": False}
            | {"v": str(fill.size), "p": str(fill.price), "i": f"20f43950-{fill.id}"}
            for fill in order
        ]
        return [{"topic": f"publicTrade.{order[0].symbol}", "type": "snapshot", "data": rows}]

    def get_symbol(self, path, query):
        assert (path, query["category"]) == ("/v5/market/recent-trade", self.options["market"])
        return query["symbol"]

    def build_page(self, orders, query):
        limit = int(query["limit"])
        assert limit <= self.page_size
        rows = [
            {"execId": f"20f43950-{fill.id}", "price": str(fill.price), "size": str(fill.size)}
            | {"side": get_side(fill).title(), "time": str(fill.time_ms), "isBlockTrade": False}
            for fill in list_fills(orders)[::-1][:limit]
        ]
        return {"retCode": 0, "retMsg": "OK", "result": {"list": rows}}


class BybitSpot(BybitLinear):
    options, page_size = {"market": "spot"}, 60


VENUES = [BinanceSpot, BinanceFutures, CoinbaseExchange, KrakenSpot, OKXPublic, BybitLinear]
