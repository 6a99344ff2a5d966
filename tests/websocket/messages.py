"""A trade and a quote in each exchange's documented format."""

from streamts.connectors import OKX, Binance, Bybit, Coinbase, Kraken
from tests.websocket.servers import START_MS

START_ISO = "2023-11-14T22:13:20.000000Z"  # equal to START_MS


def build_trade(exchange, id, price):
    """Return the message of a trade of size 0.5 whose aggressor is the seller."""
    row = {"symbol": "AB", "price": price, "trade_id": id, "timestamp": START_ISO}
    row |= {"qty": 0.5, "side": "sell"}
    return {
        Binance: {"e": "trade", "E": 1, "s": "AB", "t": id, "p": str(price), "T": START_MS}
        | {"q": "0.5", "m": True},
        Coinbase: {"type": "match", "trade_id": id, "product_id": "AB", "time": START_ISO}
        | {"price": str(price), "size": "0.5", "side": "buy"},
        Kraken: {"channel": "trade", "type": "update", "data": [row]},
        OKX: {
            "arg": {"channel": "trades", "instId": "AB"},
            "data": [
                {"tradeId": str(id), "px": str(price), "ts": str(START_MS), "count": "1"}
                | {"sz": "0.5", "side": "sell"}
            ],
        },
        Bybit: {
            "topic": "publicTrade.AB",
            "type": "snapshot",
            "data": [
                {"T": START_MS, "s": "AB", "p": str(price), "i": f"20f43950-{id}", "seq": 7}
                | {"v": "0.5", "S": "Sell"}
            ],
        },
    }[exchange]


QUOTES = {
    Binance: {"u": 4, "s": "AB", "b": "10", "B": "3", "a": "11", "A": "4"},
    Coinbase: {
        "type": "ticker",
        "sequence": 4,
        "product_id": "AB",
        "time": START_ISO,
        "price": "11",
    }
    | {"best_bid": "10", "best_ask": "11", "best_bid_size": "3", "best_ask_size": "4"},
    Kraken: {
        "channel": "ticker",
        "type": "update",
        "data": [
            {"symbol": "AB", "bid": 10, "ask": 11.0, "timestamp": START_ISO}
            | {"bid_qty": 3, "ask_qty": 4}
        ],
    },
    OKX: {
        "arg": {"channel": "bbo-tbt", "instId": "AB"},
        "data": [
            {
                "asks": [["11", "4", "0", "2"]],
                "bids": [["10", "3"]],
                "ts": f"{START_MS}",
                "seqId": 4,
            }
        ],
    },
    Bybit: {
        "topic": "orderbook.1.AB",
        "cts": START_MS,
        "data": {"s": "AB", "b": [["10", "3"]], "a": [["11", "4"]], "u": 4},
    },
}
