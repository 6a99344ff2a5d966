"""The modules that all network connectors share."""

import asyncio
import json
import pickle
import random
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from streamts.connectors.backoff import Backoff
from streamts.connectors.fields import (
    MAX_DEPTH,
    FieldPath,
    LocalTimeResolver,
    format_field_paths,
    load_json,
    parse_key,
    parse_number,
    parse_timestamp,
)
from streamts.connectors.reconnect import ReconnectLoop, RetryLimitError, TransientError
from streamts.connectors.redact import find_url_secrets, redact_path_or_url, redact_text, redact_url
from streamts.connectors.tick_queue import MAX_BATCH_SIZE, TickQueue, validate_queue_limits
from tests.websocket.servers import run_async

TIMESTAMP = 1_700_000_000_123_000_000


def test_backoff_doubles_up_to_maximum_with_jitter():
    backoff = Backoff(first="1s", longest=8)
    for failures, max_delay in [(1, 1), (2, 2), (3, 4), (4, 8), (5, 8), (10**6, 8)]:
        delays = [backoff.compute_delay(failures) for _ in range(200)]
        assert max_delay / 2 <= min(delays) < 0.7 * max_delay
        assert 0.8 * max_delay < max(delays) <= max_delay
    assert not backoff.is_exhausted(10**9)
    assert [Backoff(retries=2).is_exhausted(n) for n in (1, 2, 3)] == [False, False, True]


@pytest.mark.parametrize(
    "time",
    [
        1700000000.123,
        "1700000000.123",
        1700000000123,
        1700000000123.0,
        "1700000000123",
        1700000000123000,
        TIMESTAMP,
        np.int64(TIMESTAMP),
        np.float64(1700000000.123),
        "2023-11-14T22:13:20.123Z",
        "2023-11-14t22:13:20.123000000z",
        "2023-11-14 17:13:20.123-05:00",
        "2023-11-14T22:13:20.123",
        datetime(2023, 11, 14, 22, 13, 20, 123000, UTC),
    ],
)
def test_parses_every_timestamp_format_exactly(time):
    assert parse_timestamp(time) == TIMESTAMP


def test_explicit_unit_overrides_inferred_unit():
    assert [parse_timestamp(5, unit) for unit in ("s", "ms", "us", "ns")] == [5e9, 5e6, 5e3, 5]


@pytest.mark.parametrize(
    ("parse", "invalid"),
    [
        (parse_timestamp, t)
        for t in (None, True, "", "soon", 1e300, np.nan, 10**30, "9999-01-01", [])
    ]
    + [(parse_number, value) for value in (None, "abc", "nan", "inf", 10**400, [1], {})]
    + [(parse_key, key) for key in (None, 1.5, True, ["a"], "x" * 1025)],
)
def test_invalid_field_raises_value_error(parse, invalid):
    with pytest.raises(ValueError, match=r"(time|value|key) must be .*, got"):
        parse(invalid)


def test_resolves_field_paths():
    message = {"a": {"0": 1}, "rows": [[7, 8], [9]], "data": [{"p": 1}, {}], "none": []}
    expected = {
        "a.0": 1,
        "rows.0.1": 8,
        "rows.*.1": [8, None],
        "data.p": [1, None],
        "data.*.q": None,
    }
    expected |= {"rows.2": None, "a.0.x": None, "none.*": None}
    assert {path: FieldPath("value", path).get_value(message) for path in expected} == expected
    for invalid in ("", "a..b", "*.*", 3):
        with pytest.raises(ValueError, match="value must be a dotted path"):
            FieldPath("value", invalid)


def test_formatted_paths_are_truncated_and_omit_values_and_newlines():
    assert format_field_paths({"token": "hunter2", "a\nb": 1}) == "token, a\\nb"
    assert format_field_paths({str(i): i for i in range(999)}, max_count=2) == "0, 1, ..."


def test_depth_limit_ignores_brackets_in_strings():
    rng = random.Random(0)
    for _ in range(300):
        depth, value = rng.randrange(MAX_DEPTH - 3, MAX_DEPTH + 4), 0
        for _ in range(depth):
            text = "".join(rng.choices('[]{}"\\x', k=rng.randrange(6)))
            value = rng.choice([[text, value], {text: value}])
        data = json.dumps(value).encode()
        if depth <= MAX_DEPTH:
            assert load_json(data) == value
        else:
            with pytest.raises(ValueError, match="nested more than 64 levels deep"):
                load_json(data)


@pytest.mark.parametrize("size", [1, 3, 10])
@pytest.mark.parametrize(("overflow", "first"), [("block", 1), ("drop_oldest", 7)])
@run_async
async def test_full_queue_blocks_or_drops_oldest(overflow, first, size):
    async def produce_ticks():
        for start in range(0, 10, size):
            dropped.extend(await queue.put_chunk(range(1, 11)[start : start + size]))

    queue, dropped = TickQueue(validate_queue_limits(4, overflow), is_sliceable=True), []
    queue.start_producer(produce_ticks(), "test")
    await asyncio.sleep(0)
    assert (len(queue), queue.is_blocked) == (4, overflow == "block")
    values = [value async for chunks in queue for chunk in chunks for value in chunk]
    assert values == list(range(first, 11))
    assert [value for chunk in dropped for value in chunk] == list(range(1, first))


@run_async
async def test_queue_never_splits_atomic_chunks():
    queue = TickQueue(validate_queue_limits(4, "drop_oldest"), is_sliceable=False)
    assert queue.append_chunk("a", 2) == queue.append_chunk("b", 2) == []
    assert queue.append_chunk("c", 1) == ["a"]
    assert queue.append_chunk("oversized", 9) == ["b", "c"]
    assert (queue.should_pause, await anext(queue)) == (False, ["oversized"])

    queue = TickQueue(validate_queue_limits(4, "block"), is_sliceable=False)
    for chunk, size in ("a", 1), ("b", MAX_BATCH_SIZE), ("c", 1):
        assert queue.append_chunk(chunk, size) == []
    assert queue.should_pause
    assert (await anext(queue), queue.should_pause) == (["a", "b"], False)


@run_async
async def test_queue_raises_producer_exception_after_queued_ticks():
    async def produce_ticks():
        await queue.put_chunk([1])
        raise ZeroDivisionError

    queue = TickQueue(validate_queue_limits(4, "block"), is_sliceable=True)
    queue.start_producer(produce_ticks(), "test")
    assert await anext(queue) == [[1]]
    with pytest.raises(ZeroDivisionError):
        await anext(queue)


@run_async
async def test_reconnect_loop_limits_consecutive_failures():
    async def run_connection():
        failure_counts.append(loop.failure_count)
        if len(failure_counts) == 3:
            loop.reset_failure_count()
        raise TransientError("unreachable")

    loop, failure_counts = ReconnectLoop("feed", Backoff(0.001, retries=2)), []
    with pytest.raises(RetryLimitError) as raised:
        await loop.run_with_retries(run_connection)
    assert failure_counts == [0, 1, 2, 1, 2]
    error = pickle.loads(pickle.dumps(raised.value))
    assert (error.name, error.attempt_count, error.reason) == ("feed", 3, "unreachable")


def test_redacts_url_credentials_and_path():
    assert redact_url("mqtt://me:secret@[::1]:1883/secret#secret") == "mqtt://[::1]:1883"
    assert "secret" not in redact_url("ws://me:secret/more@host") + redact_url("secret")


@pytest.mark.parametrize(
    "address",
    [
        "feed.test/ws?token=secret",
        "feed.test:9443/secret",
        "localhost/secret",
        "feed:80/secret",
        "feed/ws?token=secret",
        "secret@feed.test",
        "me:secret@broker",
        "[::1]:80/secret",
    ],
)
def test_redacts_address_without_scheme(address):
    assert "secret" not in redact_path_or_url(address) + redact_url(address)


@pytest.mark.parametrize("path", ["a.csv", "data/a.csv", "./a/b.csv", "/data/a-?.csv", "binanse"])
def test_does_not_redact_file_path(path):
    assert redact_path_or_url(path) == path


def test_redacts_decoded_and_truncated_secrets():
    secrets = find_url_secrets("ws://feed.test/ws?token=a%2Bb&session=0123456789abcdef")
    text = "ws: a+b, a%2Bb and 0123456789a expired"
    assert redact_text(text, secrets) == "ws: <redacted>, <redacted> and <redacted> expired"


@run_async
async def test_reconnect_loop_sets_source_failure_until_cleared():
    async def run_connection():
        failures.append(source.failure)
        if len(failures) < 3:
            raise TransientError(f"error {len(failures)}")
        loop.clear_failure()

    source, failures = SimpleNamespace(failure="stale"), []
    loop = ReconnectLoop("feed", Backoff(0.001), source)
    await loop.run_with_retries(run_connection)
    assert (failures, source.failure) == ([None, "error 1", "error 2"], None)


@pytest.mark.parametrize("interval_minutes", [1, 7, 30, 40, 57, 60, 90])
@pytest.mark.parametrize(
    ("zone_name", "start"),
    [
        ("Europe/Berlin", "2025-10-25T20:00Z"),
        ("Europe/Berlin", "2025-03-29T20:00Z"),
        ("America/New_York", "2025-11-02T01:00Z"),
        ("Australia/Lord_Howe", "2025-04-05T10:00Z"),  # a shift of 30 minutes
    ],
)
def test_resolves_local_times_across_transition(zone_name, start, interval_minutes):
    zone = ZoneInfo(zone_name)
    localize = LocalTimeResolver(zone).localize_time
    for minute in range(0, 600, interval_minutes):
        for series, delay in ("a", 0), ("b", 45):
            time = datetime.fromisoformat(start) + timedelta(minutes=minute - delay)
            text = time.astimezone(zone).replace(tzinfo=None).isoformat()
            assert parse_timestamp(text, None, localize, series) == parse_timestamp(time)


def test_resolves_disordered_local_times_and_new_series():
    localize = LocalTimeResolver(ZoneInfo("Europe/Berlin")).localize_time
    local_ticks = "a 02:57", "a 02:58", "a 02:58", "a 02:00", "a 02:59", "a 02:01", "b 02:02"
    times = [
        localize(datetime.fromisoformat(f"2025-10-26 {clock_time}"), series)
        for series, clock_time in map(str.split, local_ticks)
    ]
    expected = ["00:57", "00:58", "00:58", "01:00", "00:59", "01:01", "01:02"]
    assert [f"{time:%H:%M}" for time in times] == expected
