"""Opening a websocket connection, and classifying failures as transient or permanent."""

import asyncio
import ipaddress
import ssl as tls
from collections.abc import Collection, Mapping

from websockets.exceptions import InvalidProxy, InvalidURI
from websockets.headers import build_authorization_basic, build_host
from websockets.proxy import get_proxy
from websockets.uri import parse_uri

from streamts.connectors.reconnect import parse_retry_after
from streamts.connectors.redact import (
    find_header_secrets,
    find_message_secrets,
    find_url_secrets,
    redact_text,
    redact_url,
)
from streamts.connectors.websocket import client, receive_times
from streamts.connectors.websocket.errors import DisconnectedError, HandshakeStatusError
from streamts.connectors.websocket.frame_buffer import FrameBuffer
from streamts.connectors.websocket.session import SessionOptions, WebSocketSession
from streamts.errors import ArgumentError
from streamts.operators.arguments import validate_integer

OPEN_TIMEOUT = 10.0
TRANSIENT_STATUSES = {408, 418, 425, 429, *range(500, 600)}  # 418 is Binance's temporary ban
# Any other exception is a defect, and propagates.
CONNECT_ERRORS = OSError, EOFError, HandshakeStatusError, InvalidProxy


class WebSocketEndpoint:
    """A validated URL with its connection options."""

    def __init__(
        self, url: str, headers: Mapping[str, str] | None, ssl: tls.SSLContext | None, max_size: int
    ) -> None:
        try:
            self._uri = uri = parse_uri(url)
        except InvalidURI, ValueError:
            raise ArgumentError("url", "a ws:// or wss:// URL", redact_url(url)) from None
        self.name = redact_url(url)
        if ssl is not None and not isinstance(ssl, tls.SSLContext):
            raise ArgumentError("ssl", "an ssl.SSLContext", ssl)
        if ssl is not None and not uri.secure:
            raise ArgumentError("url", "a wss:// URL when ssl is set", self.name)
        request_headers = dict(headers or {})
        if uri.user_info:  # picows ignores credentials in the URL
            request_headers["Authorization"] = build_authorization_basic(*uri.user_info)
        _validate_headers(request_headers)
        self._secrets = find_url_secrets(url) + find_header_secrets(request_headers)
        if _is_loopback(uri.host):
            request_headers[receive_times.HEADER] = "1"
        self._subscription_secrets: list[str] = []
        self.public_strings: Collection[str] = ()
        """Strings that are not secrets even if they resemble a token, such as long symbols."""
        host = build_host(uri.host, uri.port, uri.secure)
        url = f"{'wss' if uri.secure else 'ws'}://{host}{uri.resource_name}"
        max_size = validate_integer("max_size", max_size, maximum=2**30)
        self._options = client.ConnectOptions(
            url, uri.host, uri.port, request_headers, ssl, max_size
        )

    def load_certificates(self) -> None:
        """Load the system's CA certificates. This blocks, so call it in a thread."""
        if self._uri.secure and self._options.ssl is None:
            self._options = self._options._replace(ssl=tls.create_default_context())

    def redact_text(self, text: str) -> str:
        """Remove the secrets in the URL, the headers and the latest subscription from `text`."""
        return redact_text(text, self._secrets + self._subscription_secrets)

    async def open_session(self, options: SessionOptions) -> WebSocketSession:
        """Connect, or raise `DisconnectedError`, whose reason the caller must redact."""
        self._subscription_secrets = [
            secret
            for message in options.subscriptions
            for secret in find_message_secrets(
                message if isinstance(message, str) else str(message)
            )
            if secret not in self.public_strings
        ]
        proxy = None if _is_loopback(self._uri.host) else get_proxy(self._uri)
        buffer = FrameBuffer(options.as_bytes)
        try:
            async with asyncio.timeout(OPEN_TIMEOUT):
                connection = await client.open_connection(self._options, buffer, proxy)
        except CONNECT_ERRORS as error:
            raise _convert_error(error) from None  # the cause may quote the URL
        buffer.has_recorded_times = receive_times.HEADER in self._options.headers and (
            connection.has_response_header(receive_times.HEADER)
        )
        return WebSocketSession(connection, buffer, options)


def _convert_error(error: Exception) -> DisconnectedError:
    if isinstance(error, HandshakeStatusError):
        is_permanent = error.status not in TRANSIENT_STATUSES
        hint = "; check the URL and the credentials" if is_permanent else ""
        return DisconnectedError(
            f"the handshake failed with HTTP {error.status:d}{hint}",
            retry_after=parse_retry_after(error.retry_after),
            is_permanent=is_permanent,
        )
    if isinstance(error, tls.SSLCertVerificationError):
        reason = (
            f"certificate verification failed ({error.verify_message}); "
            "for a private certificate authority, pass an ssl= context that trusts it"
        )
    elif isinstance(error, tls.SSLError) and error.reason == "WRONG_VERSION_NUMBER":
        reason = "the server does not support TLS; try a ws:// URL"
    elif isinstance(error, InvalidProxy):
        reason = f"cannot use the proxy set in the environment: {error.msg}"
    else:
        return DisconnectedError(f"{type(error).__name__}: {str(error)[:300] or 'no response'}")
    return DisconnectedError(reason, is_permanent=True)


def _validate_headers(headers: Mapping[str, str]) -> None:
    for name, value in headers.items():
        is_ascii = all(isinstance(part, str) and part.isascii() for part in (name, value))
        if not (is_ascii and (name + value).isprintable() and name and not {*name} & {*": "}):
            raise ArgumentError("headers", "single lines of printable ASCII", {name: "<redacted>"})


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
