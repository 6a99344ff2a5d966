"""Messages that carry no tick, but report the state of the connection."""

from enum import Enum, auto
from typing import NamedTuple

MAX_REASON_LENGTH = 300


class ControlKind(Enum):
    REJECTION = auto()  # an error that a retry is unlikely to resolve, unless ticks preceded it
    TRANSIENT_ERROR = auto()
    SHUTDOWN_NOTICE = auto()  # the server will soon close the connection


class ControlMessage(NamedTuple):
    kind: ControlKind
    text: str = ""  # from the server, so it may contain a secret

    @property
    def reason(self) -> str:
        """The description for logs and errors, before redaction."""
        text = self.text[:MAX_REASON_LENGTH]
        if self.kind is ControlKind.REJECTION:
            return f"the subscription was rejected: {text!r}"
        if self.kind is ControlKind.TRANSIENT_ERROR:
            return f"the server reported the error {text!r}"
        return "the server announced a disconnect"
