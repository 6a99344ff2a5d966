"""A broker's address and credentials."""

import asyncio
import contextlib
import math
import secrets
import ssl
import time
from collections.abc import AsyncIterator
from urllib.parse import unquote, urlsplit

from streamts.connectors.backoff import parse_seconds
from streamts.connectors.mqtt.errors import ConnectionLostError, ProtocolVersionError
from streamts.connectors.reconnect import TransientError
from streamts.connectors.redact import REDACTED, redact_text, redact_url
from streamts.durations import Duration
from streamts.errors import ArgumentError
from streamts.extras import import_optional
from streamts.operators.arguments import real
lazy from streamts.connectors.mqtt.connection import BrokerConnection, MessageHandler

DEFAULT_PORTS = {"mqtt": 1883, "mqtts": 8883}
MAX_STRING_SIZE = 65_535  # bytes in a topic or any other MQTT string
PROTOCOL_LEVELS = 4, 5, 3  # MQTT 3.1.1, 5.0 and 3.1, in order of preference
MAX_TAKEOVER_SECONDS = 120.0  # a client with the same ID reconnects within this time
TAKEOVER_REASON = (
    "the broker accepts the connection and then closes it, repeatedly; "
    "another client may be using the same client_id"
)


class Broker:
    def __init__(
        self,
        url: str,
        username: str | None,
        password: str | None,
        tls: ssl.SSLContext | None,
        keepalive: float | Duration,
    ) -> None:
        import_optional("aiomqtt", extra="mqtt")
        self.name = redact_url(url)
        if "@" in url and (self.name.startswith("<") or "@" in "".join(urlsplit(url)[2:])):
            # The part of the credentials before a "/", "?" or "#" would be reported as the host.
            expected = "a URL such as mqtt://user:password@host, with percent-encoded credentials"
            raise ArgumentError("url", expected, REDACTED)
        if self.name.partition(":")[0] not in DEFAULT_PORTS:
            expected = "a URL such as mqtt://host:1883 or mqtts://host:8883"
            raise ArgumentError("url", expected, self.name)
        parts = urlsplit(url)
        if parts.path.strip("/") or parts.query or parts.fragment:
            expected = "a URL without a path or query (topics are a separate argument)"
            raise ArgumentError("url", expected, f"{self.name}/{REDACTED}")
        if tls is not None and parts.scheme != "mqtts":
            raise ArgumentError("url", "an mqtts:// URL when tls is set", self.name)
        self.host, self.port = parts.hostname or "", parts.port or DEFAULT_PORTS[parts.scheme]
        self.username = username or unquote(parts.username or "") or None
        self.password = password or unquote(parts.password or "") or None
        if self.password and not self.username:
            raise ArgumentError("username", "set when a password is set", username)
        keepalive = parse_seconds("keepalive", keepalive)
        self.keepalive = math.ceil(real("keepalive", keepalive, 1, 65_535))
        self.tls, self._uses_tls = tls, parts.scheme == "mqtts"
        self.is_configuration_verified = False
        """Whether the broker has accepted this configuration before."""
        self._short_connection_count = 0

    @contextlib.asynccontextmanager
    async def open_connection(
        self, client_id: str, message_handler: MessageHandler | None = None
    ) -> AsyncIterator[BrokerConnection]:
        """Connect as `client_id`. The session is persistent only with a `message_handler`."""
        if self._uses_tls and self.tls is None:
            self.tls = await asyncio.to_thread(ssl.create_default_context)  # blocking file I/O
        previous_count, self._short_connection_count = self._short_connection_count, 0
        start_time = time.monotonic()
        for level in PROTOCOL_LEVELS:
            connection = BrokerConnection(self, client_id, message_handler, level)
            try:
                async with connection.open_session():
                    yield connection
            except ProtocolVersionError:
                continue
            except ConnectionLostError:
                if time.monotonic() - start_time < MAX_TAKEOVER_SECONDS:
                    self._short_connection_count = previous_count + 1
                if self._short_connection_count > 1:
                    raise TransientError(TAKEOVER_REASON) from None
                raise
            return
        raise self.build_error(ConnectionError, "the broker rejected MQTT 3.1.1, 5.0 and 3.1")

    def build_error(self, error_type: type[OSError], reason: str) -> Exception:
        """Return an `error_type`, or a `TransientError` if the configuration has worked before."""
        reason = self.redact_credentials(reason)
        if self.is_configuration_verified:
            return TransientError(reason)
        return error_type(f"{self.name}: {reason}")

    def redact_credentials(self, text: str) -> str:
        """Redact the password in `text`, or the username if it is the only credential."""
        return redact_text(text, [self.password or self.username or ""])


def generate_client_id() -> str:
    """Return a random ID. Every broker must accept up to 23 alphanumeric characters."""
    return f"streamts{secrets.token_hex(7)}"


def is_mqtt_string(text: object) -> bool:
    """Return whether MQTT can encode `text` as a topic or a client ID."""
    return isinstance(text, str) and "\0" not in text and 0 < len(text.encode()) <= MAX_STRING_SIZE
