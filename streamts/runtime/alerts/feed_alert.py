"""The alert about a source, or about one of its keys."""

from dataclasses import dataclass
from typing import Literal

type FeedState = Literal[
    "silent",
    "stalled",
    "failing",
    "clock_step",
    "wild",
    "late",
    "overlap",
    "dropped",
    "gap",
    "resumed",
]


@dataclass(frozen=True)
class FeedAlert:
    """A source, or one of its keys, has a fault, or has recovered from it.

    At most one alert stands for a source and key. A later one replaces it, and "resumed" clears it.

    Parameters
    ----------
    source : str
        The name of the source.
    key : str or None
        The key, unless the alert is about the whole source.
    state : str
        "silent", "stalled", "failing", "clock_step", "wild", "late", "overlap", "dropped", "gap"
        or "resumed".
    seconds : float
        The time without a tick or, for "resumed", the duration of the fault.
    time : int
        When it was raised, by the local clock, in nanoseconds since 1970.
    detail : str, optional
        The rest of the message, if it is not about a time without a tick.

    Examples
    --------
    >>> FeedAlert("binance", "BTCUSDT", "silent", 30.0, 0).message
    "the feed 'BTCUSDT' from binance is silent after 30 s without a tick"
    """

    source: str
    key: str | None
    state: FeedState
    seconds: float
    time: int
    detail: str = ""

    @property
    def message(self) -> str:
        """The alert as a sentence."""
        feed = self.source if self.key is None else f"{self.key!r} from {self.source}"
        if self.detail:
            return f"the feed {feed} {self.detail}"
        verb = "has" if self.state == "resumed" else "is"
        return f"the feed {feed} {verb} {self.state} after {self.seconds:g} s without a tick"
