"""Validation of the presets' arguments `backfill`, `rest_url`, `history` and `backfill_timeout`."""

import logging
from typing import NamedTuple
from urllib.parse import urlsplit

from streamts.connectors.backoff import parse_seconds
from streamts.connectors.redact import redact_url
from streamts.durations import Duration, parse_duration
from streamts.errors import ArgumentError
from streamts.operators.arguments import validate_choice

logger = logging.getLogger("streamts")


class BackfillOptions(NamedTuple):
    url: str | None  # None if no request is ever sent
    is_enabled: bool
    history: int | None  # nanoseconds
    timeout: float  # seconds


def validate_backfill_options(
    backfill: bool,
    rest_url: str | None,
    history: Duration | None,
    timeout: float | Duration,
    *,
    has_trades: bool,
) -> BackfillOptions:
    validate_choice("backfill", backfill, (True, False))
    duration = None if history is None else parse_duration("history", history)
    if duration and not has_trades:
        raise ArgumentError("history", "omitted without trades, as quotes have none", history)
    if rest_url is not None:
        parts = urlsplit(rest_url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ArgumentError("rest_url", "an http:// or https:// URL", redact_url(rest_url))
    elif duration:
        logger.warning("history is not fetched, because url is set and rest_url is not")
    url = rest_url if has_trades and (backfill or duration) else None
    return BackfillOptions(url, backfill, duration, parse_seconds("backfill_timeout", timeout))
