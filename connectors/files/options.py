"""The options that override what the file readers infer."""

import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import tzinfo
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from streamts.connectors.files.errors import ReadError
from streamts.durations import EPOCH_UNITS
from streamts.graph.arrow.ticks import TICK_SCHEMA

OPTION_CHOICES = {
    "date_order": ("dmy", "mdy", "ymd"),
    "unit": (*EPOCH_UNITS, "excel"),
    "decimal": (".", ","),
    "fold": ("earlier", "later"),
}


@dataclass(frozen=True)
class ReadOptions:
    """The validated options of `File`, which documents them. None means "infer from the data"."""

    time: str | Sequence[str] | None = None
    key: str | Sequence[str] | Literal[False] | None = None
    value: str | Sequence[str] | None = None
    tz: str | tzinfo | None = None
    fold: str | None = None
    date_order: str | None = None
    time_format: str | None = None
    unit: str | None = None
    decimal: str | None = None
    separator: str | None = None
    sheet: str | None = None
    lines: str | None = None
    encoding: str = "utf-8"
    skip_bad: bool = False
    fields: Mapping[str, str | int] | None = None

    def __post_init__(self) -> None:
        for option, choices in OPTION_CHOICES.items():
            if getattr(self, option) not in (None, *choices):
                raise self._create_error(option, "a supported value", *choices)
        if self.separator is not None and len(self.separator.encode()) != 1:
            raise self._create_error("separator", "one ASCII character")
        if self.lines is not None and not self.line_range:
            raise self._create_error("lines", "a range of line numbers", "5-90", "5-")
        if self.fields is not None and not (
            isinstance(self.fields, Mapping)
            and all(isinstance(n, str) and n not in TICK_SCHEMA.names for n in self.fields)
            and all(isinstance(column, str | int) for column in self.fields.values())
        ):
            expected = "a dict from names other than time, key and value to columns"
            raise self._create_error("fields", expected)
        try:
            "".encode(self.encoding)
        except LookupError:
            raise self._create_error("encoding", "a text encoding", "cp1252") from None
        try:
            if self.tz is not None:
                pc.assume_timezone(pa.nulls(1, pa.timestamp("s")), self.zone_name)
        except pa.ArrowException, TypeError:
            raise self._create_error("tz", "a time zone", "Asia/Tokyo") from None

    @property
    def zone_name(self) -> str | None:
        """The name of `tz` in Arrow."""
        return None if self.tz is None else pa.timestamp("s", self.tz).tz

    @property
    def line_range(self) -> range | None:
        """The 0-based indices of `lines`, or None if it is unset or invalid."""
        match = re.fullmatch(r"([1-9]\d{0,8})-(\d{1,18})?", str(self.lines))
        return match and range(int(match[1]) - 1, int(match[2] or sys.maxsize))

    def require_skip_bad(self, problem: str) -> None:
        """Raise a `ReadError` for the invalid row that `problem` describes, unless `skip_bad`."""
        if not self.skip_bad:
            raise ReadError(problem, "skip_bad", [True])

    def _create_error(self, option: str, expected: str, *choices: str) -> ReadError:
        problem = f"{option} must be {expected}, got {getattr(self, option)!r}"
        return ReadError(problem, option, choices)
