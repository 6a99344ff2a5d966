"""The argument `clock`, which selects the timestamp that is a tick's event time."""

from typing import Literal

from streamts.errors import ArgumentError
from streamts.operators.arguments import validate_choice

type Clock = Literal["exchange", "receipt"]


def should_use_receipt_time(clock: Clock | None, has_timestamps: bool) -> bool:
    """Validate `clock`, and return whether a source starts with receive times as event times."""
    if clock is None:
        return not has_timestamps
    if validate_choice("clock", clock, ("exchange", "receipt")) == "receipt":
        return True
    if not has_timestamps:
        raise ArgumentError("clock", '"receipt" or None for messages without timestamps', clock)
    return False
