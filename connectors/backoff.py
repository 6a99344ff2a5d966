"""Exponential backoff with jitter."""

import random

from streamts.durations import SECOND, Duration, is_duration, parse_duration
from streamts.operators.arguments import real, validate_integer

MAX_SECONDS = 365 * 86_400


def parse_seconds(name: str, value: float | Duration) -> float:
    """Convert the argument `name`, a number of seconds or a duration like "250ms", to seconds."""
    if is_duration(value):
        return parse_duration(name, value) / SECOND
    return real(name, value, 1e-9, MAX_SECONDS)


class Backoff:
    """A retry policy whose delay doubles after each consecutive failure.

    Each delay is drawn uniformly from the upper half of its range, so that clients that were
    disconnected together do not reconnect together. The policy is stateless, so connectors can
    share one.

    Parameters
    ----------
    first : float or duration, default 0.5
        The upper bound of the first delay, in seconds.
    longest : float or duration, default 30.0
        The upper bound of every delay, in seconds.
    retries : int, optional
        The maximum number of consecutive retries. By default there is no limit.

    Examples
    --------
    >>> backoff = Backoff(first="1s", longest="8s")
    >>> 2 <= backoff.compute_delay(3) <= 4 <= backoff.compute_delay(1000) <= 8
    True
    """

    def __init__(
        self,
        first: float | Duration = 0.5,
        longest: float | Duration = 30.0,
        retries: int | None = None,
    ) -> None:
        self.first, self.longest = parse_seconds("first", first), parse_seconds("longest", longest)
        self.retries = None if retries is None else validate_integer("retries", retries, minimum=0)

    def compute_delay(self, failure_count: int) -> float:
        """Draw the delay before the next attempt.

        Parameters
        ----------
        failure_count : int
            The number of consecutive failures.

        Returns
        -------
        float
            The delay in seconds.
        """
        max_delay = min(self.first * 2.0 ** min(failure_count - 1, 64), self.longest)
        # SystemRandom ignores `random.seed`, which would give every process the same jitter.
        return random.SystemRandom().uniform(max_delay / 2, max_delay)

    def is_exhausted(self, failure_count: int) -> bool:
        """Return whether no retry remains.

        Parameters
        ----------
        failure_count : int
            The number of consecutive failures.

        Returns
        -------
        bool
            Whether `failure_count` exceeds `retries`.
        """
        return self.retries is not None and failure_count > self.retries
