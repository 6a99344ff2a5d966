"""Rate-limited logging of invalid frames, and of a feed that produces no ticks."""

import logging
import time
from collections.abc import Callable
from typing import Any

from streamts.connectors.fields import format_field_paths
from streamts.connectors.websocket.decoder import DecodeResult
from streamts.runtime.protocols import SourceStats

logger = logging.getLogger("streamts")

# A warning is logged if no tick has been decoded after this many messages or seconds.
FIRST_TICK_MAX_MESSAGES, FIRST_TICK_TIMEOUT = 100, 5.0
MAX_SCHEMA_COUNT = 5  # distinct message schemas listed in that warning


class DecodeErrorReporter:
    def __init__(
        self, name: str, stats: SourceStats, expected_format: str, redact_text: Callable[[str], str]
    ) -> None:
        self._redact_text = redact_text
        self._name, self._stats, self._expected_format = name, stats, expected_format
        self._next_logged_count = 1
        self._schemas: dict[str, None] = {}
        self._first_message_time: float | None = None
        self._last_error = ""
        self._is_first_tick_checked = False

    def record_error(self, error: str) -> None:
        """Count `error`, and log it if it is the 1st, 10th, 100th and so on."""
        self._stats.errors += 1
        self._last_error = error
        if (count := self._stats.errors) >= self._next_logged_count:
            template = "%s: skipped invalid data (%d so far): %s"
            logger.warning(template, self._name, count, self._redact_text(error))
            self._next_logged_count = count * 10

    def record_result(self, result: DecodeResult) -> None:
        for error in result.errors:
            self.record_error(error)
        self._is_first_tick_checked |= len(result.rows) > 0
        if not self._is_first_tick_checked:
            self._first_message_time = self._first_message_time or time.monotonic()
            for message in result.non_tick_messages[:FIRST_TICK_MAX_MESSAGES]:
                self._record_schema(message)
            self.warn_if_no_ticks()

    def warn_if_no_ticks(self, is_disconnected: bool = False) -> None:
        """Log one warning if messages have arrived and none has contained a tick."""
        if self._is_first_tick_checked or self._first_message_time is None:
            return
        is_timed_out = time.monotonic() - self._first_message_time >= FIRST_TICK_TIMEOUT
        if is_disconnected or is_timed_out or self._stats.messages >= FIRST_TICK_MAX_MESSAGES:
            self._is_first_tick_checked = True
            logger.warning(
                "%s: received %d messages and none contained a tick. Expected: %s. Received: %s.%s",
                self._name,
                self._stats.messages,
                self._expected_format,
                "; ".join(self._schemas) or "no JSON",
                self._last_error and f" Last error: {self._redact_text(self._last_error)}.",
            )

    def _record_schema(self, message: Any) -> None:
        if len(self._schemas) < MAX_SCHEMA_COUNT:
            self._schemas[format_field_paths(message)] = None
