"""The limits of a recording's age and size."""

import logging
import re
import time
from dataclasses import dataclass
from pathlib import Path

from streamts.durations import Duration, parse_duration
from streamts.errors import ArgumentError
from streamts.runtime.storage.segments import list_segments
from streamts.runtime.storage.write_ahead_log import list_logs

logger = logging.getLogger("streamts")

SIZE_PATTERN = re.compile(r"(\d+(?:\.\d+)?) ?(?:([kmgt])(i?))?b", re.IGNORECASE)
SIZE_PREFIXES = "kmgt"
MIN_LOG_BYTES, MIN_LOGS_PER_LIMIT = 1 << 20, 8


@dataclass(frozen=True)
class Retention:
    max_age: int | None = None  # nanoseconds
    max_size: int | None = None  # bytes

    @classmethod
    def parse(cls, max_age: Duration | None, max_size: int | str | None) -> Retention | None:
        """Validate the arguments of `graph.stream`. Return None if there is no limit."""
        if max_age is None and max_size is None:
            return None
        return cls(
            None if max_age is None else parse_duration("record_max_age", max_age),
            None if max_size is None else parse_size("record_max_size", max_size),
        )

    def limit_log_size(self, size: int) -> int:
        """Return the size at which to close a log, so that it takes little of `max_size`."""
        if self.max_size is None:
            return size
        return min(size, max(self.max_size // MIN_LOGS_PER_LIMIT, MIN_LOG_BYTES))

    def delete_segments(self, directory: Path) -> None:
        """Delete the oldest segments that exceed a limit, so that the rest have no gap.

        A checkpoint needs only logs, which stay. So does the newest segment, which has the
        preamble and the number that the next one continues from.
        """
        segments = {path: path.stat() for path in list_segments(directory).values()}
        size = sum(status.st_size for status in segments.values())
        size += sum(path.stat().st_size for path in list_logs(directory).values())
        for path, status in list(segments.items())[:-1]:
            is_old = self.max_age is not None and time.time_ns() - status.st_mtime_ns > self.max_age
            if not is_old and (self.max_size is None or size <= self.max_size):
                break
            path.unlink(missing_ok=True)
            size -= status.st_size
            logger.debug("deleted %s, which exceeded the recording's limit", path)


def parse_size(name: str, value: object) -> int:
    """Convert the argument `name`, a number of bytes or text with a unit, to bytes.

    >>> parse_size("limit", "1.5GB"), parse_size("limit", "2 KiB")
    (1500000000, 2048)
    """
    size = value
    if isinstance(value, str) and (match := SIZE_PATTERN.fullmatch(value)):
        exponent = SIZE_PREFIXES.index(match[2].lower()) + 1 if match[2] else 0
        size = round(float(match[1]) * (1024 if match[3] else 1000) ** exponent)
    if type(size) is not int or size < 1:
        raise ArgumentError(name, 'a positive number of bytes, or a size such as "10GB"', value)
    return size
