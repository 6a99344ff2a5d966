"""The exchange presets on recorded frames, against an independent parse with `json`."""

import gzip
import json
import math
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from streamts.connectors import OKX, Binance, Coinbase, Kraken
from tests.websocket.servers import replay_to_table, run_async

MS = 10**6
SIGNS = {"buy": 1, "sell": -1}


def read_messages(path):
    """Yield each line's receive time in nanoseconds, or None if it has none, and its message."""
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as lines:
        for line in lines:
            if not line.startswith("wss://"):
                prefix = line[: line.index("{")].strip(": ")
                scale = 10**9 if "." in prefix else 1
                receive_time = int(Decimal(prefix) * scale) if prefix else None
                yield receive_time, json.loads(line[line.index("{") :])


def parse_iso_time(text):
    return int(np.datetime64(text.removesuffix("Z"), "ns").astype(np.int64))


def build_tick(time, key, price, size, side):
    return {"time": time, "key": key, "value": float(price), "size": float(size), "side": side}


def extract_binance_ticks(message):
    data = message.get("data", {})
    if data.get("e") == "trade":
        yield build_tick(data["T"] * MS, data["s"], data["p"], data["q"], -1 if data["m"] else 1)
    elif message.get("stream", "").endswith("@bookTicker"):
        names = {"bid": "b", "ask": "a", "bid_size": "B", "ask_size": "A"}
        quote = {name: float(data[letter]) for name, letter in names.items()}
        yield {"time": data.get("T", 0) * MS, "key": data["s"], **quote}


def extract_coinbase_ticks(message):
    if message["type"] == "match":
        time, side = parse_iso_time(message["time"]), -SIGNS[message["side"]]
        yield build_tick(time, message["product_id"], message["price"], message["size"], side)


def extract_kraken_ticks(message):
    for row in message["data"] if message.get("channel") == "trade" else []:
        time = parse_iso_time(row["timestamp"])
        yield build_tick(time, row["symbol"], row["price"], row["qty"], SIGNS[row["side"]])


def extract_okx_ticks(message):
    for row in message.get("data", []) if message["arg"]["channel"] == "trades" else []:
        time = int(row["ts"]) * MS
        yield build_tick(time, row["instId"], row["px"], row["sz"], SIGNS[row["side"]])


RECORDINGS = {
    "binance.ndjson": (Binance, {}, extract_binance_ticks),
    "binance-spot-btcusdt.gz": (Binance, {"quotes": True}, extract_binance_ticks),
    "binance-futures-btcusdt.gz": (
        Binance,
        {"market": "futures", "quotes": True},
        extract_binance_ticks,
    ),
    "coinbase.ndjson": (Coinbase, {}, extract_coinbase_ticks),
    "kraken.ndjson": (Kraken, {}, extract_kraken_ticks),
    "okx.txt": (OKX, {}, extract_okx_ticks),
}


def convert_to_lists(table):
    return {
        name: (column.cast(pa.int64()) if name in ("time", "received") else column).to_pylist()
        for name, column in zip(table.column_names, table.columns, strict=True)
    }


def test_covers_every_recording(data):
    assert {path.name for path in (data / "frames").iterdir()} == set(RECORDINGS)


@pytest.mark.parametrize("name", RECORDINGS)
@run_async
async def test_recording_yields_expected_ticks(data, name):
    exchange, options, extract_ticks = RECORDINGS[name]
    messages = [*read_messages(data / "frames" / name)]
    ticks = [tick | {"received": time} for time, item in messages for tick in extract_ticks(item)]
    expected = {column: [tick.get(column) for tick in ticks] for column in set().union(*ticks)}
    symbols = sorted({*expected["key"]})
    table, source = await replay_to_table(
        data / "frames" / name, exchange, symbols, trades=True, **options
    )
    actual = convert_to_lists(table)
    if name.endswith(".ndjson"):  # no receive times were recorded, so frames' timestamps serve
        delays = np.subtract(actual.pop("received"), actual["time"])
        assert np.abs(delays).max() < 50 * MS
        assert {*expected.pop("received")} == {None}
    if name == "binance-spot-btcusdt.gz":  # its quotes have no timestamp
        expected["time"] = expected["received"]
    assert len(ticks) >= 10
    assert actual == expected
    stats = source.stats
    assert (stats.messages, stats.ticks) == (len(messages), len(ticks))
    assert (stats.errors, stats.duplicates, stats.gaps) == (0, 0, 0)
    if name == "binance-futures-btcusdt.gz":
        assert math.fsum(filter(None, actual["size"])) == pytest.approx(2_429.366, abs=1e-9)


@pytest.mark.parametrize("market", ["spot", "futures"])
@run_async
async def test_recorded_quotes_yield_mid_prices(data, market):
    lines = read_messages(data / "frames" / f"binance-{market}-btcusdt.gz")
    messages = [next(lines)[1] for _ in range(5_000)]
    lines.close()
    quotes = [tick for item in messages for tick in extract_binance_ticks(item) if "bid" in tick]
    table, source = await replay_to_table(
        map(json.dumps, messages), Binance, "BTCUSDT", market=market, quotes=True
    )
    actual = convert_to_lists(table)
    assert actual["value"] == [(quote["bid"] + quote["ask"]) / 2 for quote in quotes]
    if market == "futures":
        assert actual["time"] == [quote["time"] for quote in quotes]
    assert (source.stats.errors, source.stats.gaps) == (0, 0)


def test_coinbase_side_convention_matches_price_changes(data):
    """A buying aggressor pays the ask, so price rises come with side 1, and falls with side -1."""
    messages = read_messages(data / "frames" / "coinbase.ndjson")
    ticks = [tick for _, item in messages for tick in extract_coinbase_ticks(item)]
    prices, sides = np.transpose([(t["value"], t["side"]) for t in ticks if t["key"] == "BTC-USD"])
    changes = np.sign(np.diff(prices))
    assert np.mean((changes == sides[1:])[changes != 0]) > 0.7
