"""Construction of sources from the SOURCE argument and its options."""

import glob
from collections.abc import Collection, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from streamts import connectors
from streamts.app.cli import venues
from streamts.app.cli.files import open_path
from streamts.app.cli.messages import ADDRESS_MARKER
from streamts.app.cli.options import FeedOptions, ReadFlags, unwrap_singleton
from streamts.connectors.files import File
from streamts.connectors.files.errors import format_names
from streamts.connectors.files.formats.containers import is_glob
from streamts.connectors.redact import redact_path_or_url, redact_url
from streamts.durations import parse_duration
from streamts.errors import ArgumentError
from streamts.runtime.protocols import FiniteSource, Source

EXCHANGE_OPTIONS = "url", "rest_url", "backfill", "quotes", "reconnect", "clock"
# With a live source, these options describe its messages and do not apply to history files.
MESSAGE_OPTIONS = "time", "key", "value", "unit"


def is_live(source: str) -> bool:
    return venues.is_venue(source) or venues.is_qualified_symbol(source) or "://" in source


def get_symbols(arguments: Sequence[str]) -> list[str]:
    """Return the `arguments` after SOURCE, or all of them if they are `VENUE:SYMBOL`."""
    return list(arguments if venues.is_qualified_symbol(arguments[0]) else arguments[1:])


def require_path(source: str) -> None:
    # The "?" in an address without a scheme is a wildcard only if the pattern matches a file.
    is_address = ADDRESS_MARKER.search(source) and not glob.glob(source, recursive=True)
    if not Path(source).exists() and (is_address or not is_glob(source)):
        raise FileNotFoundError(
            f"{redact_path_or_url(source)}: no such file, and no such exchange "
            f"({venues.VENUE_NAMES}); a URL must start with ws://, wss://, mqtt:// or mqtts://"
        )


def create_live_sources(
    source: str,
    symbols: Sequence[str],
    feed_options: FeedOptions,
    read_options: ReadFlags,
    history_entries: Sequence[str] | None,
) -> list[Source]:
    """Create the connector for `source`, or one for each venue if that is `VENUE:SYMBOL`."""
    message_options = _get_message_options(read_options)
    history = _find_history_duration(history_entries, is_supported="://" not in source)
    if "://" in source:
        return [_create_url_source(source, symbols, feed_options, message_options)]
    if venues.is_qualified_symbol(source):
        groups, description = venues.group_by_venue(symbols), "VENUE:SYMBOL"
    else:
        venue, feed_options = venues.select_venue(description := source.lower(), feed_options)
        groups = {venue: symbols}
    arguments = validate_feed_options(feed_options, EXCHANGE_OPTIONS, description)
    if message_options:
        raise ValueError(
            f"--{min(message_options)} doesn't apply to {description}, whose format is fixed"
        )
    return venues.create_exchange_sources(groups, arguments | {"history": history})


def _create_url_source(
    source: str, symbols: Sequence[str], feed_options: FeedOptions, message_options: dict[str, Any]
) -> Source:
    """If `symbols` is empty, the source emits every key."""
    scheme = source.partition("://")[0].lower()
    if scheme in ("ws", "wss"):
        arguments = validate_feed_options(
            feed_options, ["subscribe", "reconnect", "clock"], "a websocket URL"
        )
        return connectors.WebSocket(source, keys=symbols or None, **arguments, **message_options)
    if scheme in ("mqtt", "mqtts"):
        arguments = validate_feed_options(
            feed_options, ["topic", "client_id", "password", "clock"], "MQTT"
        )
        has_several_values = isinstance(message_options.get("value"), list)
        if not feed_options.topic and (
            "key" in message_options or not symbols or has_several_values
        ):
            raise ValueError("--topic is required with --key, a repeated --value or no symbols")
        topics, unit = arguments.pop("topic", symbols), message_options.pop("unit", None)
        return connectors.MQTT(source, topics, time_unit=unit, **arguments, **message_options)
    raise ValueError(f"the URL scheme must be ws, wss, mqtt or mqtts, got {redact_url(source)}")


def validate_feed_options(
    options: FeedOptions, allowed: Collection[str], source_description: str
) -> dict[str, Any]:
    """Return the non-default `options`, and reject any whose name is not in `allowed`."""
    specified = {
        f.name: value
        for f in fields(options)
        if (value := getattr(options, f.name)) not in (f.default, [])
    }
    # The password is exempt, because it may come from the environment.
    if unsupported := specified.keys() - {*allowed, "password"}:
        name = min(unsupported)
        flag = "no-" * (specified[name] is False) + name.replace("_", "-")
        raise ValueError(f"--{flag} doesn't apply to {source_description}")
    return {name: value for name, value in specified.items() if name in allowed}


def _get_message_options(read_options: ReadFlags) -> dict[str, Any]:
    options = {name: unwrap_singleton(getattr(read_options, name)) for name in MESSAGE_OPTIONS}
    for name in "time", "key":
        if isinstance(options[name], list):
            raise ValueError(f"--{name} must be passed once for a live source, got {options[name]}")
    return {name: value for name, value in options.items() if value is not None}


def _is_duration(entry: str) -> bool:
    try:
        parse_duration("history", entry)
    except ArgumentError:
        return False
    return not Path(entry).exists()


def _find_history_duration(entries: Sequence[str] | None, is_supported: bool) -> str | None:
    """Return the one of `entries` that is a duration, and not the name of a file."""
    durations = [*filter(_is_duration, entries or ())]
    if durations and not is_supported:
        raise ValueError(f"--history {durations[0]} is no file, and a duration needs an exchange")
    if len(durations) > 1:
        raise ValueError(f"--history accepts one duration, got {' and '.join(durations)}")
    return next(iter(durations), None)


def parse_history_entries(entries: Sequence[str] | None) -> list[tuple[str | None, Path]]:
    """Parse `entries`, `PATH` or `SYMBOL=PATH`, to (symbol or None, path). Skip durations."""
    return [
        (None, Path(entry))
        if Path(entry).exists() or "=" not in entry
        else (entry.partition("=")[0], Path(entry.partition("=")[2]))
        for entry in entries or ()
        if not _is_duration(entry)
    ]


def open_history(
    entries: Sequence[str] | None,
    symbols: Sequence[str],
    read_options: ReadFlags,
    has_live_source: bool,
) -> list[FiniteSource]:
    _find_history_duration(entries, is_supported=has_live_source)
    if has_live_source:
        read_options = replace(read_options, time=None, key=None, value=None, unit=None)
    history = [open_path(path, read_options, name) for name, path in parse_history_entries(entries)]
    for source in history:
        keys = source.find_keys() if isinstance(source, File) else None
        if symbols and keys is not None and not set(keys) & set(symbols):
            raise ValueError(
                f"the history has {format_names(keys)}, and none of the symbols; "
                f"pass --history {symbols[0]}=PATH to name its series"
            )
    return history
