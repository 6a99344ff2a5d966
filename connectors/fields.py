"""Extraction and parsing of tick fields in JSON messages. Invalid input raises `ValueError`."""

import itertools
import math
import re
import reprlib
from collections.abc import Callable, Hashable, Iterator
from datetime import UTC, datetime, timedelta, tzinfo
from decimal import Decimal
from typing import Any, Literal

import msgspec
import numpy as np

from streamts.durations import EPOCH, EPOCH_UNITS, MAX_TIMESTAMP, MIN_TIMESTAMP, infer_epoch_scale
from streamts.errors import ArgumentError
from streamts.operators.arguments import validate_choice

type TimeUnit = Literal["s", "ms", "us", "ns"]
type Localizer = Callable[[datetime, Hashable], datetime]
"""Maps a naive datetime and the series that it belongs to, to an aware datetime."""
MAX_DEPTH = 64
MAX_LOCAL_SERIES = 100_000  # series whose previous local timestamps are retained
MAX_DISORDER = timedelta(minutes=5)  # in a repeated hour, a longer step back selects the second
MAX_KEY_LENGTH = 1_024
MICROSECOND = timedelta(microseconds=1)
DECIMAL = re.compile(r"-?[0-9]{1,20}(\.[0-9]{1,20})?")
NANOSECOND_DIGITS = re.compile(r"[.,][0-9]{6}([0-9]{1,3})")
NON_STRUCTURAL_BYTES = bytes(set(range(256)) - set(b'[]{}"'))
DEPTH_DELTAS = np.array([(byte in b"[{") - (byte in b"]}") for byte in range(256)], np.int8)


def load_json(data: bytes) -> Any:
    check_depth(data)
    return msgspec.json.decode(data)


def check_depth(data: bytes) -> None:
    """Raise if the JSON in `data` is nested deeper than `MAX_DEPTH`, without parsing it."""
    if data.count(b"[") + data.count(b"{") <= MAX_DEPTH:
        return
    unescaped = data.replace(b"\\\\", b"").replace(b'\\"', b"") if b"\\" in data else data
    delimiters = np.frombuffer(unescaped.translate(None, NON_STRUCTURAL_BYTES), np.uint8)
    is_quoted = np.logical_xor.accumulate(delimiters == ord('"'))
    if DEPTH_DELTAS.take(delimiters[~is_quoted]).cumsum().max(initial=0) > MAX_DEPTH:
        raise ValueError(f"JSON is nested more than {MAX_DEPTH} levels deep")


class WildcardMatches(list[Any]):
    """A path's value in each item of an array, as distinct from a value that is itself an array."""


class FieldPath:
    """A dotted path into a JSON value. A number indexes an array, and "*" matches all its items.

    A field's name may itself contain dots.

    >>> message = {"pair": "AB", "data": [{"p": 1.5}, {"p": 2.5}]}
    >>> [FieldPath("value", path).get_value(message) for path in ("data.1.p", "data.q", "data.*.p")]
    [2.5, None, [1.5, 2.5]]
    """

    def __init__(self, name: str, path: str) -> None:
        if not isinstance(path, str) or "" in path.split(".") or path.split(".").count("*") > 1:
            expected = 'a dotted path such as "data.price" or "data.*.price", with at most one "*"'
            raise ArgumentError(name, expected, path)
        self.path = path
        self.segments = path.split(".")

    def get_value(self, message: Any) -> Any:
        """Return the value in `message`, or None. A field name on an array maps over its items."""
        return _resolve_path(message, self.segments, list)

    def get_matches(self, message: Any) -> Any:
        """Return the same as `get_value`, but with per-item values in a `WildcardMatches`."""
        return _resolve_path(message, self.segments, WildcardMatches)


def validate_time_unit(name: str, unit: TimeUnit | None) -> TimeUnit | None:
    if unit is not None:
        validate_choice(name, unit, EPOCH_UNITS)
    return unit


class LocalTimeResolver:
    """Interprets naive datetimes in `zone`. Pass its `localize_time` to `parse_timestamp`.

    A local time that occurs twice, at the end of daylight saving time, resolves to the occurrence
    that continues its series. A new series follows the other series, or else the system clock.

    >>> from zoneinfo import ZoneInfo
    >>> localize = LocalTimeResolver(ZoneInfo("Europe/Berlin")).localize_time
    >>> clock_times = "01:50", "02:20", "02:50", "02:20", "02:50", "03:20"
    >>> times = [parse_timestamp(f"2025-10-26 {time}", None, localize, "a") for time in clock_times]
    >>> [(time - times[0]) // 60_000_000_000 for time in times]
    [0, 30, 60, 90, 120, 150]
    """

    def __init__(self, zone: tzinfo) -> None:
        self._zone = zone
        self._histories: dict[Hashable, tuple[datetime, ...]] = {}  # the last 3 times, in UTC
        self._latest_time: datetime | None = None

    def localize_time(self, local_time: datetime, series: Hashable) -> datetime:
        """Return `local_time` in UTC. Call this once for each tick of `series`, in order."""
        try:
            first, second = (
                local_time.replace(tzinfo=self._zone, fold=fold).astimezone(UTC) for fold in (0, 1)
            )
        except OverflowError:
            raise ValueError(f"time must be in the years 1678 to 2262, got {local_time}") from None
        history = self._histories.get(series, ())
        time = self._select_occurrence(first, second, history) if first < second else first
        if history or len(self._histories) < MAX_LOCAL_SERIES:
            self._histories[series] = (*history[-2:], time)
        self._latest_time = time
        return time

    def _select_occurrence(
        self, first: datetime, second: datetime, history: tuple[datetime, ...]
    ) -> datetime:
        if history:
            if history[-1] - first > MAX_DISORDER:
                return second
            # The sampling interval distinguishes an hourly reading from a repeated timestamp.
            intervals = [end - start for start, end in itertools.pairwise(history)]
            expected = history[-1] + max(min(intervals, default=timedelta()), timedelta())
        else:
            expected = self._latest_time or datetime.now(UTC)
            if expected - second > second - first:  # too old for the reference to be informative
                return first
        return min(first, second, key=lambda time: abs(time - expected))


def parse_timestamp(
    time: Any,
    unit: TimeUnit | None = None,
    localize: Localizer | None = None,
    series: Hashable = None,
) -> int:
    """Convert `time`, an epoch number or RFC 3339 text, to nanoseconds since the epoch.

    An epoch number may be a string. Without `unit`, the unit is inferred from its magnitude, which
    is correct from 1974 to 2262. A time without an offset is `localize(time, series)`, or in UTC.

    >>> parse_timestamp(1700000000.25), parse_timestamp("1700000000250")
    (1700000000250000000, 1700000000250000000)
    >>> parse_timestamp("2023-11-14T23:13:20.250000001+01:00")
    1700000000250000001
    """
    if type(time) is int:
        nanoseconds = time * get_epoch_scale(time, unit)
    elif isinstance(time, datetime):
        if time.tzinfo is None:
            time = localize(time, series) if localize else time.replace(tzinfo=UTC)
        nanoseconds = (time - EPOCH) // MICROSECOND * 1000
    elif isinstance(time, str) and not DECIMAL.fullmatch(time):
        nanoseconds = _parse_rfc3339(time, localize, series)
    elif isinstance(time, str | float | np.integer) and math.isfinite(float(time)):
        number = Decimal(str(time))  # the exact decimal digits, not the nearest binary fraction
        nanoseconds = int(number * get_epoch_scale(int(number), unit))
    else:
        raise ValueError(f"time must be an epoch number or RFC 3339 text, got {reprlib.repr(time)}")
    if not MIN_TIMESTAMP < nanoseconds <= MAX_TIMESTAMP:
        raise ValueError(f"time must be in the years 1678 to 2262, got {reprlib.repr(time)}")
    return nanoseconds


def get_epoch_scale(count: int, unit: TimeUnit | None) -> int:
    """Return the nanoseconds per `unit`, or per the inferred unit of `count` if it is None."""
    return infer_epoch_scale(count) if unit is None else EPOCH_UNITS[unit]


def parse_number(value: Any) -> float:
    """Convert `value`, a number, numeric string or boolean, to a finite float."""
    try:
        if math.isfinite(number := float(value)):
            return number
    except TypeError, ValueError, OverflowError:
        pass
    raise ValueError(f"value must be a finite number, got {reprlib.repr(value)}")


def parse_key(key: Any) -> str:
    text = str(key) if type(key) is int else key
    if not isinstance(text, str) or len(text) > MAX_KEY_LENGTH:
        raise ValueError(
            f"key must be an integer or a string of at most {MAX_KEY_LENGTH:,} characters, "
            f"got {reprlib.repr(key)}"
        )
    return text


def format_field_paths(message: Any, max_count: int = 30) -> str:
    """List up to `max_count` paths in `message`. Values are omitted, because they may be secret.

    >>> format_field_paths({"pair": "AB", "data": [{"p": 1.5, "book": [7, 8]}]})
    'pair, data.*.p, data.*.book.0, data.*.book.1'
    """
    first_paths = itertools.islice(_iterate_paths(message, ""), max_count + 1)
    paths = [ascii(path[:80])[1:-1] for path in first_paths]
    return ", ".join(paths[:max_count] + ["..."] * (len(paths) > max_count)) or "no fields"


def _resolve_path(node: Any, segments: list[str], list_type: type[list[Any]]) -> Any:
    for index, segment in enumerate(segments):
        if type(node) is dict:
            child = node.get(segment)
            if index + 1 < len(segments) and not (
                type(child) is dict and segments[index + 1] in child
            ):
                for stop in range(index + 2, len(segments) + 1):  # a name such as "PM2.5"
                    if (name := ".".join(segments[index:stop])) in node:
                        return _resolve_path(node[name], segments[stop:], list_type)
            node = child
        elif type(node) is not list:
            return None
        elif segment.isdecimal():
            node = node[int(segment)] if int(segment) < len(node) else None
        else:
            remaining = segments[index + (segment == "*") :]
            items = list_type(_resolve_path(item, remaining, list_type) for item in node)
            return items if items.count(None) < len(items) else None
    return node


def _iterate_paths(node: Any, prefix: str) -> Iterator[str]:
    if isinstance(node, dict):
        for name, child in node.items():
            yield from _iterate_paths(child, f"{prefix}.{name}")
    elif isinstance(node, list) and node and all(isinstance(item, dict | list) for item in node):
        yield from _iterate_paths(node[0], f"{prefix}.*")
    elif isinstance(node, list):
        for index, child in enumerate(node):
            yield from _iterate_paths(child, f"{prefix}.{index}")
    elif prefix:
        yield prefix[1:]


def _parse_rfc3339(text: str, localize: Localizer | None, series: Hashable) -> int:
    try:
        timestamp = datetime.fromisoformat(text.upper())
    except ValueError:
        message = f"time must be an epoch number or RFC 3339 text, got {reprlib.repr(text)}"
        raise ValueError(message) from None
    digits = NANOSECOND_DIGITS.search(text)  # `datetime` truncates to microseconds
    nanoseconds = int(digits[1].ljust(3, "0")) if digits else 0
    return parse_timestamp(timestamp, None, localize, series) + nanoseconds
