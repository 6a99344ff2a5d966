"""Everything that a run tells its graph. The same entries in the same order give the same rows.

Logs and recordings store them, so the tags and the field names are a stored format.
"""

from typing import Any

import msgspec


class Origin(msgspec.Struct, frozen=True):
    """What the watermark needs to know of a source."""

    name: str
    keys: list[str] | None = None
    ordered: bool = False
    clock_per_key: bool = False


class Start(msgspec.Struct, tag="Start"):
    """Later entries refer to these sources, by their index."""

    origins: list[Origin]
    history: bool = False
    cold: bool = False  # the graph had seen no tick


class KeyAssignment(msgspec.Struct, tag="Claim"):
    """A source has yielded these keys for the first time."""

    source: int
    keys: list[str]


class Ticks(msgspec.Struct, tag="Ticks"):
    source: int
    batch: Any
    position: Any = None  # of the source, after this batch


class SourcePosition(msgspec.Struct, tag="SourcePosition"):
    """The position of a source has changed without a batch, as by a new subscription."""

    source: int
    position: Any


class IdleSource(msgspec.Struct, tag="Silence"):
    source: int
    key: str | None  # in version 1, the one key of that source that is idle
    duration: int = msgspec.field(name="length")


class IdleKeys(msgspec.Struct, tag="IdleKeys"):
    keys: list[str]
    duration: int


class LocalTime(msgspec.Struct, tag="LocalTime"):
    """A reading of the local clock, in nanoseconds since 1970."""

    time: int


class SessionEnd(msgspec.Struct, tag="SessionEnd"):
    """The sources have passed the close of a trading session at `time`, `elapsed` ns ago."""

    time: int
    elapsed: int


class End(msgspec.Struct, tag="End"):
    source: int


class MembershipChange(msgspec.Struct, tag="Members", omit_defaults=True):
    """The application has added these keys or pairs to a keyed graph, or removed them."""

    added: list[tuple[str, ...]] = []
    removed: list[tuple[str, ...]] = []
    # In a log: the number of ticks of the previous batch that came after this change.
    remaining_ticks: int = msgspec.field(default=0, name="ahead_of")


LogEntry = (
    Start
    | KeyAssignment
    | Ticks
    | SourcePosition
    | IdleSource
    | IdleKeys
    | LocalTime
    | SessionEnd
    | End
    | MembershipChange
)
