"""The exceptions of the websocket source."""

from streamts.connectors.reconnect import TransientError
from streamts.errors import StreamtsError


class FeedError(StreamtsError, ConnectionError):
    """A websocket feed failed, and the failure is not retryable or no retry remains.

    Parameters
    ----------
    reason : str
        The cause of the failure.
    source : str, optional
        The name of the source, or its redacted URL.

    Attributes
    ----------
    reason : str
    source : str or None

    Examples
    --------
    >>> str(FeedError("the connection was lost", "binance-spot"))
    'binance-spot: the connection was lost'
    """

    def __init__(self, reason: str, source: str | None = None) -> None:
        super().__init__(reason if source is None else f"{source}: {reason}")
        self.reason, self.source = reason, source


class DisconnectedError(TransientError):
    """A connection closed or failed to open. `close_code` is the websocket close code, if any.

    `is_permanent` marks a likely configuration error, which is retried only if the source has
    already received a tick or, if the connection failed to open, any message.
    """

    def __init__(
        self,
        reason: str,
        close_code: int | None = None,
        retry_after: float = 0.0,
        is_permanent: bool = False,
    ) -> None:
        super().__init__(reason, retry_after)
        self.close_code, self.is_permanent = close_code, is_permanent


class HandshakeStatusError(StreamtsError):
    """The handshake failed with the HTTP `status`. `retry_after` is the header's value, or ""."""

    def __init__(self, status: int, retry_after: str) -> None:
        super().__init__(status, retry_after)
        self.status, self.retry_after = status, retry_after
