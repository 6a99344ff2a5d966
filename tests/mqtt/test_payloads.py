import contextlib
import json
import math
import random
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from streamts.connectors.mqtt.payloads import PayloadDecoder

NAN = math.nan
RECEIVE_TIME, DEVICE_TIME = 5, 1_700_000_000 * 10**9


def create_decoder(**options):
    defaults = dict.fromkeys(["time", "key", "value", "parse", "time_unit"])
    return PayloadDecoder(**defaults | {"max_size": 1_000, "max_keys": 3} | options)


@pytest.mark.parametrize(
    ("options", "payload", "ticks"),
    [
        ({}, b" -2.5e1\n", [(RECEIVE_TIME, "t", -25.0)]),
        ({}, b"5\0\0", [(RECEIVE_TIME, "t", 5.0)]),
        ({}, b"21.5\0\xff7", [(RECEIVE_TIME, "t", 21.5)]),
        ({"value": "c"}, b'{"c": 2}\0"}\0', [(RECEIVE_TIME, "t", 2.0)]),
        (
            {"parse": lambda topic, data: [(None, topic, len(data))]},
            b"1\0",
            [(RECEIVE_TIME, "t", 2)],
        ),
        ({"value": "a.b"}, b'{"a": {"b": "7"}}', [(RECEIVE_TIME, "t", 7.0)]),
        (
            {"time": "at", "key": "id", "value": "v"},
            b'{"at": "2023-11-14T22:13:20Z", "id": 12, "v": true}',
            [(DEVICE_TIME, "12", 1.0)],
        ),
        (
            {"time": "r.*.at", "value": "r.*.v", "time_unit": "ms"},
            b'{"r": [{"at": 1, "v": 2}, {"at": 2, "v": null}, {"at": 3, "v": 4}]}',
            [(10**6, "t", 2.0), (3 * 10**6, "t", 4.0)],
        ),
        (
            {"value": ["c", "rh", "lux"]},
            b'{"c": 1, "rh": 2}',
            [(RECEIVE_TIME, "t/c", 1), (RECEIVE_TIME, "t/rh", 2)],
        ),
        (
            {"parse": lambda topic, data: [(None, topic * 2, data[0])]},
            b"\x09",
            [(RECEIVE_TIME, "tt", 9.0)],
        ),
        ({"parse": lambda topic, data: None}, b"status", []),
        ({"value": "PM2.5"}, b'{"PM2.5": 7}', [(RECEIVE_TIME, "t", 7.0)]),
        ({"value": "air.PM2.5"}, b'{"air": {"PM2": 1, "PM2.5": 7}}', [(RECEIVE_TIME, "t", 7.0)]),
        ({"value": "PM2.5"}, b'{"PM2": {"v": 1}, "PM2.5": 7}', [(RECEIVE_TIME, "t", 7.0)]),
        ({"value": "v1.2.*.PM0.3"}, b'{"v1.2": [{"PM0.3": 7}]}', [(RECEIVE_TIME, "t", 7.0)]),
        ({"value": "c"}, b'{"rh":-nan(ind),"c":2}', [(RECEIVE_TIME, "t", 2.0)]),
        ({"value": "c"}, b'{"rh":nan,"c":2,"x":[-inf,NaN,-Infinity]}', [(RECEIVE_TIME, "t", 2.0)]),
        (
            {"key": "id", "value": ["c", "rh"]},
            rb'{"id": "a \" nan", "c": 2, "rh": -nan}',
            [(RECEIVE_TIME, 'a " nan/c', 2.0)],
        ),
    ],
)
def test_decodes_payload_to_ticks(options, payload, ticks):
    assert create_decoder(**options).decode_payload("t", payload, RECEIVE_TIME) == ticks


@pytest.mark.parametrize(
    ("options", "payload", "message"),
    [
        ({}, b"online", "not a finite number"),
        ({}, "21.5".encode("utf-16-le"), "not a finite number"),
        ({}, b"nan", "not a finite number"),
        ({}, b'{"c": 1, "air": {"rh": 2}}', "value must be one of: c, air.rh"),
        ({}, b"1" * 1_001, "1,001 bytes exceed max_size=1,000"),
        ({"value": "v"}, b'{"c": 1}', "no value for v; its fields are: c"),
        ({"value": "v", "time": "at"}, b'{"v": 1}', "no value for at; its fields are: v"),
        ({"value": "v"}, b'{"v": nan}', "no value for v"),
        ({"value": ["v", "w"]}, b'{"v": "off"}', "must be a finite number, got 'off'"),
        ({"value": "v"}, b'{"v": 1, "w": nano}', "JSON is malformed"),
        ({"value": "v"}, b"[" * 100, "nested more than 64"),
        ({"value": "v", "key": "k"}, b'{"v": [1, 2], "k": ["a"]}', "equal lengths"),
        ({"value": "v", "key": "k"}, b'{"v": 1, "k": [1, 2, 3, 4]}', "max_keys=3"),
        ({"parse": lambda topic, data: data[9]}, b"1", "parse raised IndexError"),
    ],
)
def test_invalid_payload_error_names_cause(options, payload, message):
    with pytest.raises(ValueError, match=message):
        create_decoder(**options).decode_payload("t", payload, RECEIVE_TIME)


@pytest.mark.parametrize(
    ("options", "payload", "numbers"),
    [
        (
            {"value": "p", "fields": {"size": "q", "side": "s"}},
            b'{"p":1,"s":"Sell"}',
            [(1, NAN, -1)],
        ),
        ({"value": "p", "fields": {"size": "q"}}, b'{"q": "2"}', [(NAN, 2)]),
        ({"fields": {"bid": "b", "ask": "a"}}, b'{"b": 1, "a": 2}', [(1.5, 1, 2)]),
        (
            {"fields": {"value": "r.*.p", "n": "n"}},
            b'{"n":3,"r":[{"p":1},{"p":2}]}',
            [(1, 3), (2, 3)],
        ),
        ({"value": ["c", "rh"], "fields": {"battery": "b"}}, b'{"c": 1, "b": 2}', [(1, 2)]),
    ],
)
def test_decodes_fields(options, payload, numbers):
    decoder = create_decoder(**options)
    ticks = decoder.decode_payload("t", payload, RECEIVE_TIME)
    np.testing.assert_array_equal([tick[2:] for tick in ticks], numbers, strict=False)
    assert decoder.field_error is None
    with pytest.raises(ValueError, match="the payload has no value for"):
        decoder.decode_payload("t", b'{"status": "online"}', RECEIVE_TIME)


def test_parser_local_times_are_read_in_time_zone():
    decoder = create_decoder(parse=lambda topic, data: [(data.decode(), topic, 1)])
    decoder.set_time_zone(ZoneInfo("Europe/Berlin"))
    for text in b"2023-11-14 23:13:20", b"2023-11-14 22:13:20Z":
        assert decoder.decode_payload("t", text, RECEIVE_TIME) == [(DEVICE_TIME, "t", 1.0)]


def test_fuzzed_payloads_yield_valid_ticks_or_raise_value_error():
    rng, tick_count = random.Random(1), 0
    valid_payload = json.dumps(
        {"id": "a", "r": [{"at": 1.7e9, "v": 2}, {"at": "1700000001", "v": "3"}]}
    )
    mutations = [
        b"",
        b"[",
        b"{}",
        b"null",
        b'"',
        b"e999",
        b"9" * 30,
        b"\xff",
        b"\\ud800",
        b"-",
        b"[[]]",
    ]
    decoders = create_decoder(), create_decoder(time="r.at", key="id", value="r.v", max_keys=10_000)
    for _ in range(5_000):
        payload = bytearray(valid_payload.encode())
        for _ in range(rng.randint(1, 2)):
            index = rng.randrange(len(payload))
            payload[index : index + rng.randint(0, 3)] = rng.choice(mutations)
        for decoder in decoders:
            with contextlib.suppress(ValueError):
                for time, key, value in decoder.decode_payload("t", bytes(payload), RECEIVE_TIME):
                    assert abs(time) < 2**63
                    assert key == key.encode(errors="ignore").decode()  # no lone surrogates
                    assert math.isfinite(value)
                    tick_count += 1
    assert tick_count > 200
