"""Which records become ticks, under which keys, and by which clock."""

import json
import time
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from streamts.connectors import OKX, Binance, Bybit, Coinbase, Kraken, WebSocket
from streamts.connectors.websocket.decoder import FrameDecoder
from tests.websocket.messages import QUOTES, build_trade
from tests.websocket.servers import START_MS, build_frame, replay_and_collect, run_async
from tests.websocket.test_decoding import START_NS, UNUSED_URL, get_values


@pytest.fixture(params=["bulk", "individual"], autouse=True)
def select_decoding_path(request, monkeypatch):
    if request.param == "individual":
        monkeypatch.setattr(FrameDecoder, "decode_frames", FrameDecoder.decode_individually)


def configure_source(create_source, configure):
    """Return a factory like `create_source` that calls `configure` on each new source."""

    def create_configured_source(*arguments, **options):
        configure(source := create_source(*arguments, **options))
        return source

    return create_configured_source


@run_async
async def test_binance_futures_non_market_records_only_advance_ids():
    records = [("MARKET", 100), ("NA", 0), ("INSURANCE_FUND", 98), ("RPI", 101), ("ADL", 90)]
    records += [("NA", 0), ("FUTURE_TYPE", 102)]
    frames = [
        json.dumps({"data": build_trade(Binance, id, price) | {"X": label}})
        for id, (label, price) in enumerate(records)
    ]
    frames += [frames[1], json.dumps({"data": build_trade(Binance, 7, 103)})]
    ticks, source = await replay_and_collect(frames, Binance, "AB", market="futures")
    assert get_values(ticks) == [100, 101, 102, 103]
    stats = source.stats
    assert (stats.ticks, stats.errors, stats.gaps, stats.duplicates) == (4, 0, 0, 0)


@run_async
async def test_bybit_block_trade_gives_no_tick():
    message = build_trade(Bybit, 0, 1)
    message["data"] = [
        build_trade(Bybit, id, price)["data"][0] | {"BT": is_block}
        for id, (price, is_block) in enumerate([(100, False), (98, True), (101, False)])
    ]
    ticks, source = await replay_and_collect([json.dumps(message)], Bybit, "AB")
    assert (get_values(ticks), source.stats.errors) == ([100, 101], 0)


@run_async
async def test_bybit_keeps_quotes_with_repeated_or_restarted_ids():
    def build_quote(offset, id, price):
        book = {"s": "AB", "b": [[str(price), "1"]], "a": [[str(price), "1"]], "u": id}
        return json.dumps(QUOTES[Bybit] | {"cts": START_MS + offset, "data": book})

    quotes = [(0, 1, 10), (10, 2, 11), (3010, 2, 11), (4000, 1, 12), (4010, 2, 13), (4010, 3, 14)]
    frames = [build_quote(*quote) for quote in [*quotes, quotes[-1]]]
    ticks, source = await replay_and_collect(frames, Bybit, "AB", quotes=True)
    assert ticks == [(START_NS + offset * 10**6, "AB", price) for offset, _, price in quotes]
    assert source.stats.duplicates == 1


@run_async
async def test_kraken_keeps_mixed_case_symbol():
    message = build_trade(Kraken, 1, 5)
    message["data"][0]["symbol"] = "AAPLx/USD"
    ticks, source = await replay_and_collect(
        [json.dumps(message)], Kraken, ["AAPLx/USD", "btc/usd"]
    )
    assert ticks == [(START_NS, "AAPLx/USD", 5)]
    assert source._build_subscriptions()[0]["params"]["symbol"] == ["AAPLx/USD", "BTC/USD"]


@pytest.mark.parametrize(
    ("options", "key"),
    [({}, "a"), ({"keys": {"spot": "a"}}, "spot"), ({"key": None, "name": "feed"}, "feed")],
)
@run_async
async def test_value_list_gives_series_per_field(options, key):
    frames = [build_frame(id, price=10 * id, size=id) for id in (1, 2, 2, 5)]
    options |= {"value": ["price", "size"], "id": "id", "consecutive": True}
    ticks, source = await replay_and_collect(frames, WebSocket, **options)
    assert [tick[1:] for tick in ticks] == [
        tick for id in (1, 2, 5) for tick in [(f"{key}/price", 10 * id), (f"{key}/size", id)]
    ]
    assert source.keys == (None if key == "a" else (f"{key}/price", f"{key}/size"))
    assert (source.stats.gaps, source.stats.duplicates) == (1, 2)


@run_async
async def test_missing_or_invalid_field_does_not_affect_other_fields():
    frames = [build_frame(1, p=1), build_frame(2, q=2), build_frame(3, p="?", q=3), '{"ok": 1}']
    options = {"value": ["p", "q"], "id": "id", "consecutive": True}
    ticks, source = await replay_and_collect(frames, WebSocket, **options)
    assert [tick[1:] for tick in ticks] == [("a/p", 1), ("a/q", 2), ("a/q", 3)]
    assert (source.stats.errors, source.stats.gaps) == (1, 0)


@run_async
async def test_value_list_resumes_from_position():
    frames = [build_frame(id, key, p=id, q=-id) for id in (1, 2) for key in "ab"]
    _, source = await replay_and_collect(frames[:3], WebSocket, value=["p", "q"], id="id")
    create_source = configure_source(WebSocket, lambda new: new.resume(source.position()))
    ticks, _ = await replay_and_collect(frames, create_source, value=["q", "p"], id="id")
    assert [tick[1:] for tick in ticks] == [("b/q", -2), ("b/p", 2)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bid": "b"}, "ask must be a path when bid is set"),
        ({"ask": "a"}, "bid must be a path when ask is set"),
        ({"bid": "b", "ask": "a", "value": "p"}, "value must be omitted when bid and ask are set"),
        ({"value": []}, "value must be a dotted path"),
        ({"value": ["p", 3]}, "value must be a dotted path"),
    ],
)
def test_rejects_invalid_value_paths(options, message):
    with pytest.raises(ValueError, match=message):
        WebSocket(UNUSED_URL, **options)


def test_declares_receipt_time():
    assert WebSocket(UNUSED_URL, time=None).uses_receipt_time
    assert Binance("AB", quotes=True).uses_receipt_time
    timed_sources = [
        WebSocket(UNUSED_URL),
        Binance("AB"),
        Binance("AB", market="futures", quotes=True),
    ]
    timed_sources += [exchange("AB", quotes=True) for exchange in (Coinbase, Kraken, OKX, Bybit)]
    assert not any(source.uses_receipt_time for source in timed_sources)


@run_async
async def test_prefer_receipt_time_keeps_deduplication_and_lag():
    quote = QUOTES[Binance] | {"e": "bookTicker", "T": START_MS}
    create_source = configure_source(Binance, Binance.prefer_receipt_time)
    start_time = time.time_ns()
    [(timestamp, _, _)], source = await replay_and_collect(
        [json.dumps(quote)] * 2, create_source, "AB", market="futures", quotes=True
    )
    assert start_time < timestamp < time.time_ns()
    assert source.uses_receipt_time
    assert source.stats.lag == pytest.approx((timestamp - START_NS) / 1e9, abs=1e-3)


@run_async
async def test_tick_without_time_switches_whole_source_to_receipt_time():
    untimed = QUOTES[Kraken] | {"data": [{"symbol": "CD", "bid": 1, "ask": 2}]}
    frames, start_time = map(json.dumps, [untimed, QUOTES[Kraken]]), time.time_ns()
    ticks, source = await replay_and_collect(frames, Kraken, ["AB", "CD"], quotes=True)
    assert [(key, timestamp > start_time) for timestamp, key, _ in ticks] == [
        ("CD", True),
        ("AB", True),
    ]
    assert source.uses_receipt_time


@pytest.mark.parametrize("has_offset", [False, True])
@run_async
async def test_reads_local_times_across_end_of_summer_time(has_offset):
    zone, start = ZoneInfo("Europe/Berlin"), datetime(2025, 10, 25, 23, 30, tzinfo=UTC)
    times = [(start + timedelta(minutes=minute)).astimezone(zone) for minute in range(181)]
    texts = [(time if has_offset else time.replace(tzinfo=None)).isoformat() for time in times]
    frames = [build_frame(1, key, time=text) for text in texts for key in "ab"]
    frames.insert(200, build_frame(1, value="?"))
    create_source = configure_source(WebSocket, lambda source: source.assume_zone(zone))
    ticks, _ = await replay_and_collect(frames, create_source)
    expected = [int(time.timestamp()) * 10**9 for time in times for _ in "ab"]
    assert [timestamp for timestamp, *_ in ticks] == expected
