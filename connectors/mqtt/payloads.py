"""Decoding of an MQTT payload to ticks. An invalid payload raises `ValueError`."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import tzinfo
from typing import Any, cast

import msgspec

from streamts.connectors.fields import (
    FieldPath,
    Localizer,
    LocalTimeResolver,
    TimeUnit,
    format_field_paths,
    load_json,
    parse_key,
    parse_number,
    parse_timestamp,
    validate_time_unit,
)
from streamts.connectors.tick_fields import compute_mid, is_quote_feed, parse_field, validate_fields
from streamts.errors import ArgumentError
from streamts.operators.arguments import validate_integer

type Tick = tuple[int, str, float, *tuple[float, ...]]
"""A time, a key, a value and each further field. A missing number is NaN."""
type PayloadParser = Callable[[str, bytes], Iterable[tuple[Any, Any, Any]] | None]
"""Maps a topic and a payload to (time, key, value) tuples. A time of None is the receive time."""
# A JSON string, or else a non-finite number as C, Arduino, Python or JavaScript prints it.
STRING_OR_NON_FINITE = re.compile(
    rb'("(?:[^"\\]|\\.)*+"?)|[-+]?\b(?:nan\(\w*\)|(?:nan|inf|infinity|ovf)\b)',
    re.IGNORECASE | re.DOTALL,
)


class PayloadDecoder:
    def __init__(
        self,
        time: str | None,
        key: str | None,
        value: str | Sequence[str] | None,
        parse: PayloadParser | None,
        time_unit: TimeUnit | None,
        max_size: int,
        max_keys: int,
        fields: Mapping[str, str] | None = None,
    ) -> None:
        fields, value = validate_fields(fields, value)
        if parse and (time or key or value or fields):
            raise ArgumentError("parse", "None when time, key, value or fields is set", parse)
        if not (value or fields) and (time or key):
            raise ArgumentError("value", "a path in the JSON payload when time or key is", value)
        self._time_path = None if time is None else FieldPath("time", time)
        self._key_path = None if key is None else FieldPath("key", key)
        suffixes = (
            {value: ""} if isinstance(value, str) else {path: f"/{path}" for path in value or ()}
        )
        self._value_paths = [
            (FieldPath("value", path), key_suffix) for path, key_suffix in suffixes.items()
        ]
        self.field_names = [*fields]
        self._field_paths = [FieldPath(f"fields[{name!r}]", path) for name, path in fields.items()]
        self._has_value_list = bool(value) and not isinstance(value, str)
        self._uses_mid = not value and is_quote_feed(fields)
        self.field_error: str | None = None
        """Describes an invalid field of the last payload, whose other fields are kept."""
        self._parse = parse
        self._unit = validate_time_unit("time_unit", time_unit)
        self._max_size = validate_integer("max_size", max_size, maximum=1 << 28)
        self._max_keys = validate_integer("max_keys", max_keys)
        self._known_keys: set[str] = set()
        self._localize: Localizer | None = None

    def set_time_zone(self, zone: tzinfo | None) -> None:
        """Interpret timestamps that have no offset in `zone`, or in UTC if it is None."""
        self._localize = None if zone is None else LocalTimeResolver(zone).localize_time

    def decode_payload(self, topic: str, payload: bytes, receive_time: int) -> list[Tick]:
        self.field_error = None
        if len(payload) > self._max_size:
            raise ValueError(
                f"the payload's {len(payload):,} bytes exceed max_size={self._max_size:,}"
            )
        if self._parse:
            ticks = self._call_parser(self._parse, topic, payload, receive_time)
        elif self._value_paths or self._field_paths:
            ticks = self._extract_ticks(topic, _load_payload(payload), receive_time)
        else:
            ticks = [(receive_time, topic, _parse_numeric_payload(payload))]
        for tick in ticks:
            if tick[1] not in self._known_keys:
                self._register_keys({tick[1] for tick in ticks} - self._known_keys)
        return ticks

    def _register_keys(self, keys: set[str]) -> None:
        if len(self._known_keys) + len(keys) > self._max_keys:
            raise ValueError(f"a new key would exceed max_keys={self._max_keys:,}")
        self._known_keys.update([parse_key(key) for key in keys])

    def _call_parser(
        self, parse: PayloadParser, topic: str, payload: bytes, receive_time: int
    ) -> list[Tick]:
        try:
            raw_ticks = [(time, key, value) for time, key, value in parse(topic, payload) or ()]
        except Exception as error:  # an unacknowledged message would be redelivered indefinitely
            raise ValueError(f"parse raised {type(error).__name__}: {error}") from None
        unit, localize = self._unit, self._localize
        return [
            (
                receive_time if time is None else parse_timestamp(time, unit, localize, key),
                key,
                parse_number(value),
            )
            for time, raw_key, value in raw_ticks
            for key in [parse_key(raw_key)]
        ]

    def _extract_ticks(self, topic: str, message: Any, receive_time: int) -> list[Tick]:
        times = _require_field(self._time_path, message) if self._time_path else receive_time
        keys = _require_field(self._key_path, message) if self._key_path else topic
        unit = self._unit if self._time_path else "ns"
        ticks: list[Tick] = []
        value_paths: Sequence[tuple[FieldPath | None, str]] = self._value_paths or [(None, "")]
        fields = [path.get_value(message) for path in self._field_paths] if self.field_names else ()
        for path, key_suffix in value_paths:
            values = path and path.get_value(message)
            for row in _broadcast_fields(times, keys, values, *fields):
                if row[2] is None and (self._has_value_list or row[3:].count(None) == len(fields)):
                    continue
                try:
                    value = math.nan if row[2] is None else parse_number(row[2])
                    key = parse_key(row[1]) + key_suffix
                    tick = parse_timestamp(row[0], unit, self._localize, key), key, value
                except ValueError as error:
                    self.field_error = str(error)
                else:
                    ticks.append(self._add_fields(tick, row[3:]) if fields else tick)
        if not ticks:
            if self.field_error:
                raise ValueError(self.field_error)
            paths = [path for path, _ in self._value_paths] or self._field_paths
            raise _build_missing_field_error(" or ".join(path.path for path in paths), message)
        return ticks

    def _add_fields(self, tick: tuple[int, str, float], raw_fields: Sequence[Any]) -> Tick:
        fields = []
        for index, name in enumerate(self.field_names):
            try:
                fields.append(parse_field(name, raw_fields[index]))
            except ValueError as error:
                fields.append(math.nan)
                self.field_error = str(error)
        if self._uses_mid:
            bid, ask = (fields[self.field_names.index(name)] for name in ("bid", "ask"))
            tick = tick[0], tick[1], compute_mid(bid, ask)
        return cast(Tick, (*tick, *fields))


def _load_payload(payload: bytes) -> Any:
    """Parse JSON in which a failed sensor's value may be a bare `nan`. It becomes None."""
    try:
        return load_json(payload)
    except msgspec.DecodeError:
        payload = _trim_c_string(payload)
        return load_json(STRING_OR_NON_FINITE.sub(lambda match: match[1] or b"null", payload))


def _parse_numeric_payload(payload: bytes) -> float:
    try:
        return parse_number(payload)
    except ValueError:
        if (text := _trim_c_string(payload)) != payload:
            return _parse_numeric_payload(text)
        if not payload.lstrip().startswith((b"{", b"[")):
            raise ValueError("the payload is not a finite number") from None
    paths = format_field_paths(_load_payload(payload))
    raise ValueError(f"the payload is JSON, so value must be one of: {paths}")


def _trim_c_string(payload: bytes) -> bytes:
    """Remove a NUL terminator and the rest of its buffer, which C clients often publish."""
    text = payload.partition(b"\0")[0]
    # Data after a NUL in the second byte may be UTF-16, of which `text` is only one digit.
    return text if len(text) > 1 else payload.rstrip(b"\0")


def _require_field(path: FieldPath, message: Any) -> Any:
    if (value := path.get_value(message)) is None:
        raise _build_missing_field_error(path.path, message)
    return value


def _build_missing_field_error(path: str, message: Any) -> ValueError:
    fields = format_field_paths(message)
    return ValueError(f"the payload has no value for {path}; its fields are: {fields}")


def _broadcast_fields(*fields: Any) -> Iterable[tuple[Any, ...]]:
    """Zip `fields`, repeating each scalar to the length of the arrays."""
    for field in fields:
        if type(field) is list:
            break
    else:
        return [fields]
    lengths = {len(field) for field in fields if type(field) is list}
    if len(lengths) > 1:
        raise ValueError(f"a payload's arrays must have equal lengths, got {sorted(lengths)}")
    [length] = lengths
    return zip(*(item if type(item) is list else [item] * length for item in fields), strict=True)
