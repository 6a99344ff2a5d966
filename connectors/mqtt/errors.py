"""The connection errors that the MQTT source and sink handle specifically."""

from streamts.connectors.reconnect import TransientError
from streamts.errors import StreamtsError


class ConnectionLostError(TransientError):
    """An accepted connection was closed. In MQTT 3.1.1, the broker cannot send a reason."""


class ProtocolVersionError(StreamtsError):
    """The broker rejected the protocol version in CONNECT."""
