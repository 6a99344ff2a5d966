"""The compiled decoder gives the rows and the errors of the reference path."""

import json
import math
import random
from datetime import UTC, datetime

import numpy as np
import pytest

from streamts.connectors import OKX, Binance, Bybit, Coinbase, Kraken, WebSocket
from streamts.connectors.websocket.decoder import FrameDecoder
from streamts.connectors.websocket.fast_path import decoder as fast_decoder
from streamts.connectors.websocket.keys import SymbolTable
from streamts.connectors.websocket.layout import MessageLayout, select_value_paths
from streamts.connectors.websocket.rows import RowOptions
from streamts.connectors.websocket.tick_matrix import VALUE
from tests.websocket.messages import QUOTES, build_trade
from tests.websocket.servers import START_MS, build_frame

UNUSED_URL = "ws://127.0.0.1:1"  # for sources that are never opened
EDGE_CASE_VALUES = [
    None,
    True,
    "",
    "1e3",
    "-1",
    "inf",
    "x",
    "007",
    -1,
    0,
    1.5,
    2**63,
    -(2**63),
    1e308,
    10**11,
]
EDGE_CASE_VALUES += [[], {}, [1], [[]], "\ud800", "2023-02-30T00:00:00Z", "AB", "9" * 5000]


def mutate_json(node, rng):
    if not isinstance(node, dict | list) or not node or rng.random() < 0.1:
        return rng.choice(EDGE_CASE_VALUES)
    node, index = node.copy(), rng.choice([*node] if isinstance(node, dict) else range(len(node)))
    node[index] = mutate_json(node[index], rng)
    if rng.random() < 0.15:
        del node[index]
    return node


def build_corrupt_frame(message, rng):
    if rng.random() < 0.7:
        return json.dumps(mutate_json(message, rng)).encode()
    frame = bytearray(json.dumps(message).encode())
    index = rng.randrange(len(frame))
    frame[index : index + rng.randrange(4)] = rng.choices(b'[]{}",:.-e019 \\', k=rng.randrange(3))
    return bytes(frame)


@pytest.mark.parametrize(("trades", "quotes"), [(True, False), (False, True), (True, True)])
@pytest.mark.parametrize("exchange", [Binance, Coinbase, Kraken, OKX, Bybit, WebSocket])
def test_fast_path_matches_reference_on_fuzzed_frames(exchange, trades, quotes):
    def create_fuzzed_decoder():
        options = RowOptions(SymbolTable(None, 1000), None, True, -math.inf if quotes else 0)
        return FrameDecoder(channels, None, options)

    if exchange is not WebSocket:
        messages = [build_trade(exchange, 5, 2.5)] * trades + [QUOTES[exchange]] * quotes
        channels = exchange("AB", url=UNUSED_URL, trades=trades, quotes=quotes)._build_channels()
    elif not quotes:
        messages = [[START_MS, {"k": "AB"}, [[2.5, 7], [3.5, 8]]]]
        channels = [[MessageLayout("0", "1.k", "2.*.0", "2.*.1")]]
    else:
        messages = [{"t": START_MS, "k": "AB", "value": 2, "s": "buy"}] * trades
        messages += [{"t": START_MS, "k": "AB", "b": "1", "a": 3}]
        fields = {"bid": "b", "ask": "a"} | ({"side": "s"} if trades else {})
        channels = [[MessageLayout("t", "k", **select_value_paths(None, None, None, fields))]]
    valid_frames = [json.dumps(message).encode() for message in messages]
    rng, error_count = random.Random(2), 0
    fast, slow = create_fuzzed_decoder(), create_fuzzed_decoder()
    expected = fast.decode_frames(valid_frames, 1).rows
    assert len(expected)
    for _ in range(600):
        frames = [*valid_frames, build_corrupt_frame(rng.choice(messages), rng), *valid_frames]
        actual, reference = fast.decode_frames(frames, 1), slow.decode_individually(frames, 1)
        assert (actual.rows.tolist(), actual.errors) == (
            reference.rows.tolist(),
            reference.errors,
        ), frames
        for rows in (actual.rows[: len(expected)], actual.rows[-len(expected) :]):
            assert np.array_equal(rows, expected)
        error_count += bool(actual.errors)
    assert error_count > 100


@pytest.mark.parametrize("value", ["p", ["p", "q"]])
def test_fast_path_matches_reference_on_skipped_records_and_value_lists(value):
    layout = MessageLayout("t", "k", value, "i", skip=("x", ["NA", True]), fields={"size": "z"})
    table = SymbolTable({"a": "a"}, 9, layout.key_suffixes)
    decoder, rng = (
        FrameDecoder([[layout]], None, RowOptions(table, None, True, 0)),
        random.Random(3),
    )
    tick = {"t": START_MS, "k": "a", "i": 1, "p": "2.5", "q": 3, "z": 4, "x": "MARKET"}
    messages = tick, tick | {"x": "NA", "p": "0"}, tick | {"x": True}, tick | {"k": "b"}
    valid_frames = [json.dumps(message).encode() for message in messages]
    for _ in range(600):
        frames = [*valid_frames, build_corrupt_frame(rng.choice(messages), rng)]
        assert_paths_agree(decoder, frames)


def create_decoder(*paths, unit=None):
    layout = MessageLayout(*(paths or ("time", "key", "value")))
    return FrameDecoder([[layout]], None, RowOptions(SymbolTable(None, 1_000), unit))


def assert_paths_agree(decoder, frames):
    actual, reference = decoder.decode_frames(frames, 1), decoder.decode_individually(frames, 1)
    assert (actual.rows.tolist(), actual.errors) == (reference.rows.tolist(), reference.errors)
    return actual


def test_invalid_frames_keep_order_and_errors_in_large_batch():
    frames = [build_frame(number).encode() for number in range(2_000)]
    frames[1_000:1_002], frames[-1] = [b"{", b"{}"], b'"\xff"'
    result = assert_paths_agree(create_decoder(), frames)
    assert (len(result.rows), result.non_tick_messages) == (1_997, [{}])


def test_numbers_equal_python_floats(monkeypatch):
    rng = random.Random(4)
    tokens = ["0", "-0", "-0.0", '"-0"', '"007"', '"1."', '".5"', "1e-3", "true", "9" * 30]
    for _ in range(3_000):
        number = rng.uniform(-1, 1) * 10 ** rng.randrange(-8, 20)
        token = rng.choice([repr(number), f"{number:.{rng.randrange(12)}f}"])
        tokens.append(rng.choice([token, f'"{token}"']))
    monkeypatch.delattr(FrameDecoder, "_decode_separately")
    frames = [f"[{token}]".encode() for token in tokens]
    rows = create_decoder(None, None, "0").decode_frames(frames, 1).rows
    expected = np.array([float(json.loads(token)) for token in tokens])
    assert rows[:, VALUE].tolist() == expected.view(np.int64).tolist()


@pytest.mark.parametrize("unit", [None, "ms"])
def test_timestamps_and_ids_match_reference(unit):
    rng, frames = random.Random(5), []
    for _ in range(1_500):
        count = rng.randrange(10 ** rng.randrange(1, 21))
        moment = datetime.fromtimestamp(rng.randrange(-(2**32), 2**33), UTC)
        fraction = f".{count}"[: rng.randrange(12)]
        offset = rng.choice(["Z", "z", "", "+05:30", "-00:00", "+0530", "+24:00"])
        text = f"{moment:%Y-%m-%d}{rng.choice('T t')}{moment:%H:%M:%S}{fraction}{offset}"
        epoch = rng.choice([count, -count, f"{moment.timestamp():.0f}{fraction}", f"{count}.25"])
        time = rng.choice([f"{epoch}", f'"{epoch}"', f'"{text}"'])
        frames.append(f"[{time},1,{json.dumps(rng.choice([count, str(count), text]))}]".encode())
    assert (
        len(assert_paths_agree(create_decoder("0", None, "1", "2", unit=unit), frames).rows) > 500
    )


@pytest.mark.parametrize(
    "member",
    [
        *(rb'"x":"%s"' % text for text in (rb"\u00e9\/\"", rb"\ud83d", rb"\u12", rb"\q", b"\t")),
        *(b'"x":"%s"' % text for text in ("é😀".encode(), b"\xff", b"\xed\xa0\x80", b"\0")),
        *(b'"x":' + text for text in b"01 1. .1 - 1e 1e999 +1 nul truee NaN [1,] {1:2} [}".split()),
        *(b'"x":' + b"[" * depth + b"]" * depth for depth in (63, 64)),
        rb'"x":{"\n":"\ud83d\ude00"}',
        rb'"\u0076":7',
        b'"v":7',
        b'"a":{"b":7}',
        b'"a":[{"b":7}]',
        b'"a.b":7',
        b' "x"\t:\r\n[ 1 , { } ] ',
        b"",
    ],
)
@pytest.mark.parametrize("path", ["v", "a.b"])
def test_json_syntax_matches_reference(member, path):
    frames = [b'{"v":1,"a":{"b":2}}', b'{"v":1,"a":{"b":2},%s}' % member, b'{"a":{},%s}' % member]
    for frame in frames:
        assert_paths_agree(create_decoder(None, None, path), [frames[0], frame])


def test_limits_of_label_cache_and_capacity_lose_no_tick(monkeypatch):
    monkeypatch.setattr(fast_decoder, "MAX_CACHED_LABELS", 5)
    monkeypatch.setattr(fast_decoder, "CAPACITY", 100)
    decoder = create_decoder(None, "*.0", "*.1")
    for count in 20, 20, 100, 101:
        frame = json.dumps([["é/" * (index % 70), index] for index in range(count)]).encode()
        assert len(assert_paths_agree(decoder, [frame, b"{", frame] * 4).rows) == 8 * count


def test_invalid_frames_do_not_concatenate_to_valid_ones():
    """In bulk decoding, a split message and a doubled message must not offset each other."""
    valid_frame = (
        rb'{"x": [{},{"}{": "}{\\}{"}], "time":1,"key": "}{", "}{": 0,"value":2,"y":[[],[]]}'
    )
    decoder = create_decoder()
    assert len(decoder.decode_frames([valid_frame] * 3, 1).rows) == 3
    splits = [
        [valid_frame[:index], valid_frame[index + removed_count :]]
        for index in range(1, len(valid_frame) - 1)
        for removed_count in (0, 1)
    ]
    for halves in [*splits, [b""], [b" "]]:
        for concatenated in valid_frame + valid_frame, valid_frame + b"\n" + valid_frame:
            result = decoder.decode_frames([*halves, concatenated], 1)
            assert (len(result.rows), len(result.errors)) == (0, len(halves) + 1), halves


@pytest.mark.parametrize("name", ["p", "seven_7", "eight_78", "nine_6789", "größenwert"])
def test_fast_path_distinguishes_names_with_common_prefix(name):
    options = RowOptions(SymbolTable(None, 1000), None, True, -math.inf)
    decoder = FrameDecoder([[MessageLayout("t", "k", name)]], None, options)
    message = {"t": START_MS, "k": "AB", name[:-1]: 1, f"{name}x": 2, f"{name[:-1]}x": 3, name: 4}
    frame = json.dumps(message, ensure_ascii=False).encode()
    [rows], remaining = decoder._decode_in_bulk([frame])
    assert (rows.view(float)[:, VALUE].tolist(), remaining) == ([4.0], ())
