"""A tick's further fields, and trades and quotes on one connection."""

import json

import pytest

from streamts.connectors import OKX, Binance, Bybit, Coinbase, Kraken, WebSocket
from streamts.connectors.websocket.decoder import FrameDecoder
from streamts.connectors.websocket.deduplicator import HISTORY_SIZE
from tests.websocket.messages import QUOTES, build_trade
from tests.websocket.servers import (
    FAST_BACKOFF,
    START_MS,
    collect_values,
    create_send_script,
    replay_to_table,
    run_async,
    serve_scripts,
)
from tests.websocket.test_decoding import UNUSED_URL
from tests.websocket.test_exchanges import parametrize_exchanges
from tests.websocket.test_ticks import configure_source

TRADE_FIELDS = {"size": 0.5, "side": -1}
QUOTE_FIELDS = {"bid": 10, "ask": 11, "bid_size": 3, "ask_size": 4}
BOTH = {"trades": True, "quotes": True}


async def replay_numbers(messages, *arguments, **options):
    """Return the non-null numbers of each tick that `messages` give, and the source."""
    table, source = await replay_to_table(map(json.dumps, messages), *arguments, **options)
    rows = table.drop_columns(["time", "key", "received"]).to_pylist()
    return [{name: x for name, x in row.items() if x is not None} for row in rows], source


def build_message(**numbers):
    return {"time": START_MS, "key": "a", **numbers}


@parametrize_exchanges
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [{"value": 7} | TRADE_FIELDS, {"value": 8} | TRADE_FIELDS]),
        ({"quotes": True}, [{"value": 10.5} | QUOTE_FIELDS]),
        (BOTH, [{"value": 7} | TRADE_FIELDS, QUOTE_FIELDS, {"value": 8} | TRADE_FIELDS]),
    ],
)
@run_async
async def test_preset_yields_fields(exchange, options, expected):
    # The quote's ID equals the first trade's.
    messages = [build_trade(exchange, 4, 7), QUOTES[exchange], build_trade(exchange, 5, 8)]
    ticks, source = await replay_numbers(messages, exchange, "AB", **options)
    assert ticks == expected
    assert (source.stats.errors, source.stats.duplicates, source.stats.gaps) == (0, 0, 0)


@parametrize_exchanges
def test_interleaved_trades_and_quotes_are_decoded_in_bulk(exchange, monkeypatch):
    decoder = exchange(["AB", "CD"], url=UNUSED_URL, **BOTH)._decoder
    frames = [json.dumps(item).encode() for item in (build_trade(exchange, 4, 7), QUOTES[exchange])]
    expected = decoder.decode_individually(frames * 3, 1).rows
    monkeypatch.delattr(FrameDecoder, "_decode_separately")
    assert decoder.decode_frames(frames * 3, 1).rows.tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("exchange", "channels"),
    [
        (Binance, ["ab@trade", "ab@bookTicker"]),
        (Coinbase, ["matches", "ticker"]),
        (Kraken, ["trade", "ticker"]),
        (OKX, ["trades", "bbo-tbt"]),
        (Bybit, ["publicTrade.AB", "orderbook.1.AB"]),
    ],
)
def test_subscribes_to_both_channels(exchange, channels):
    requests = json.dumps(exchange("AB", url=UNUSED_URL, **BOTH)._build_subscriptions())
    assert all(f'"{channel}"' in requests for channel in channels)


@run_async
async def test_trades_and_quotes_resume_with_separate_ids():
    messages = []
    for id in range(1, HISTORY_SIZE + 100):
        trade = build_trade(Binance, id, id) | {"T": START_MS + id}
        messages += [trade, QUOTES[Binance] | {"u": 3 * id, "B": id}]
    first, source = await replay_numbers(messages[:-50], Binance, "AB", **BOTH)
    position = json.loads(json.dumps(source.position()))
    create_source = configure_source(Binance, lambda new: new.resume(position))
    second, source = await replay_numbers(messages, create_source, "AB", **BOTH)
    numbers = [tick.get("value") or tick["bid_size"] for tick in first + second]
    assert numbers == [index // 2 + 1 for index in range(len(messages))]
    assert (source.stats.duplicates, source.stats.gaps) == (len(first), 0)


@run_async
async def test_lost_connection_is_a_gap_in_quotes():
    frames = [json.dumps(build_trade(Binance, id, id)) for id in (1, 2)]
    scripts = create_send_script(frames[0], then="drop"), create_send_script(frames[1])
    async with serve_scripts(*scripts) as url:
        source = Binance("AB", url=url, backoff=FAST_BACKOFF, **BOTH)
        assert await collect_values(source, 2) == [1, 2]
    assert source.stats.gaps == 1


@pytest.mark.parametrize(
    ("names", "is_recorded", "expected"),
    [([], False, []), (["side", "bid"], False, ["side"]), ([], True, ["size", "side"])],
)
@run_async
async def test_selection_limits_fields_for_one_iteration(names, is_recorded, expected):
    frame = json.dumps(build_trade(Binance, 1, 7))
    scripts = [
        create_send_script(item, then=1000) for item in (frame, frame.replace(": 1,", ": 2,"))
    ]
    async with serve_scripts(*scripts) as url:
        source = Binance("AB", url=url, reconnect=False)
        assert {*source.select_fields(names, is_recorded)} >= {"size", "side"}
        [selected], [complete] = [[batch async for batch in source] for _ in scripts]
    assert (selected.schema.names[4:], complete.schema.names[4:]) == (expected, ["size", "side"])


@pytest.mark.parametrize("is_bulk", [False, True])
@pytest.mark.parametrize(
    ("options", "messages", "expected", "error_count"),
    [
        (
            {"fields": {"size": "q", "side": "s"}},
            [{"value": 1, "q": "2", "s": "BUY"}, {"value": 2, "s": "sell"}, {"q": 3, "s": -1}],
            [{"value": 1, "size": 2, "side": 1}, {"value": 2, "side": -1}, {"size": 3, "side": -1}],
            0,
        ),
        (
            {"fields": {"value": "p", "id": "x.q", "direction": "d"}},
            [{"p": 1, "x": {"q": None}, "d": "Sell"}, {"p": 2, "x": {"q": "?"}}, {"ok": True}],
            [{"value": 1, "direction": -1}, {"value": 2}],
            1,
        ),
        (
            {"fields": {"bid": "b", "ask": "a"}},
            [{"b": 1, "a": 2}, {"b": 3}, {"b": 1, "a": 2, "value": 9}],
            [{"value": 1.5, "bid": 1, "ask": 2}, {"bid": 3}, {"value": 9, "bid": 1, "ask": 2}],
            0,
        ),
        (
            {"value": "p", "fields": {"bid": "b", "ask": "a"}},
            [{"b": 1, "a": 2}, {"p": 3}],
            [{"bid": 1, "ask": 2}, {"value": 3}],
            0,
        ),
        (
            {"bid": "b", "ask": "a", "fields": {"bid_size": "B"}},
            [{"b": 1, "a": 2, "B": 5}],
            [{"value": 1.5, "bid": 1, "ask": 2, "bid_size": 5}],
            0,
        ),
        (
            {"value": ["p", "q"], "fields": {"battery": "b"}},
            [{"p": 1, "q": 2, "b": 3}, {"b": 4}],
            [{"value": 1, "battery": 3}, {"value": 2, "battery": 3}],
            0,
        ),
        (
            {"value": "d.*.0", "fields": {"size": "d.*.1", "sequence": "n"}},
            [{"n": 7, "d": [[1, 2], [3]]}],
            [{"value": 1, "size": 2, "sequence": 7}, {"value": 3, "sequence": 7}],
            0,
        ),
    ],
)
@run_async
async def test_reads_fields_by_path(options, messages, expected, error_count, is_bulk, monkeypatch):
    if not is_bulk:
        monkeypatch.setattr(FrameDecoder, "decode_frames", FrameDecoder.decode_individually)
    messages = [build_message(**message) for message in messages]
    ticks, source = await replay_numbers(messages, WebSocket, **options)
    assert (ticks, source.stats.errors) == (expected, error_count)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fields": ["size"]}, "fields must be a mapping from a field's name"),
        ({"fields": {"size": 3}}, r"fields\['size'\] must be a dotted path"),
        ({"fields": {"received": "r"}}, "fields must be a mapping without the names"),
        ({"fields": {"value": "p"}, "value": "q"}, "value must be omitted"),
        ({"fields": {"bid": "b"}, "bid": "b", "ask": "a"}, "fields must be without bid and ask"),
        ({"fields": {"size": "q"}, "parse": print}, "fields must be omitted when parse is set"),
    ],
)
def test_rejects_invalid_fields(options, message):
    with pytest.raises(ValueError, match=message):
        WebSocket(UNUSED_URL, **options)


def test_rejects_invalid_channels():
    with pytest.raises(ValueError, match="trades must be True unless quotes=True"):
        Kraken("AB", UNUSED_URL, trades=False)
    with pytest.raises(ValueError, match="from 1 to 512"):
        Binance([f"S{i}" for i in range(513)], UNUSED_URL, **BOTH)
