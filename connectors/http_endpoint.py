"""Requests to one URL over a persistent connection, with errors that contain no secret."""

import asyncio
import contextlib
import functools
import re
import ssl
from collections.abc import Mapping
from typing import Any, NamedTuple

import httpx
import socksio

from streamts.connectors.proxies import find_proxy
from streamts.connectors.reconnect import TransientError, parse_retry_after
from streamts.connectors.redact import REDACTED, find_url_secrets, redact_text, redact_url
from streamts.errors import ArgumentError

BODY_TIMEOUT = 1.0  # seconds; the status code is the result, so a stalled body is discarded
MAX_BODY_BYTES = 1 << 20
MAX_REASON_LENGTH = 200
KEEPALIVE_EXPIRY = 90.0  # seconds


class Response(NamedTuple):
    status: int
    body: bytes  # possibly incomplete
    retry_after: float

    @property
    def is_success(self) -> bool:
        return httpx.codes.is_success(self.status)


class HTTPEndpoint:
    """An HTTP client for `url`. `default_path` applies if `url` has no path."""

    def __init__(
        self,
        url: str,
        default_path: str,
        headers: Mapping[str, str],
        tls: ssl.SSLContext | None,
        timeout: float,
    ) -> None:
        self.url = _parse_url(url, default_path)
        self._headers, self._tls, self._timeout = _build_headers(headers), tls, timeout
        self._secrets = [*find_url_secrets(url), *headers.values(), httpx.URL(url).path.strip("/")]
        self._client: httpx.AsyncClient | None = None
        self.body_timeout = BODY_TIMEOUT

    async def open(self) -> None:
        """Create the client. Raise `ArgumentError` if a proxy variable is invalid."""
        # Creating a transport loads the CA certificates, which would block the event loop.
        transport = await asyncio.to_thread(
            httpx.AsyncHTTPTransport,
            verify=self._tls or True,
            proxy=find_proxy(self.url),
            limits=httpx.Limits(keepalive_expiry=KEEPALIVE_EXPIRY),
        )
        self._client = httpx.AsyncClient(transport=transport, headers=self._headers, timeout=None)

    async def close(self) -> None:
        if self._client:
            await self._client.aclose()

    async def send_request(
        self,
        method: str,
        url: httpx.URL | None = None,
        content: bytes | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Response:
        """Request `url`, by default the endpoint's. Raise `TransientError` without a response."""
        assert self._client
        request = self._client.build_request(
            method, url or self.url, content=content, headers=headers
        )
        request.url = _RedactedURL(request.url)
        request.extensions["trace"] = functools.partial(_close_failed_socks_stream, [])
        try:
            async with asyncio.timeout(self._timeout):
                response = await self._client.send(request, stream=True)
        except TimeoutError:
            raise TransientError(f"no response within timeout={self._timeout:g} s") from None
        except (httpx.ConnectError, ssl.SSLError) as error:
            raise TransientError(f"cannot connect: {error}") from None
        except (httpx.ProxyError, socksio.SOCKSError) as error:
            reason = redact_text(str(error), self._secrets)
            raise TransientError(f"the proxy failed: {reason}") from None
        except httpx.HTTPError as error:
            # The exception's message may quote the request, so report only its type.
            raise TransientError(type(error).__name__) from None
        retry_after = parse_retry_after(response.headers.get("Retry-After", ""))
        return Response(
            response.status_code, await _read_body(response, self.body_timeout), retry_after
        )

    def describe_response(self, response: Response) -> str:
        """Return the status of `response` and the start of its body, as one line for a log."""
        text = response.body[: 2 * MAX_REASON_LENGTH].decode(errors="replace")
        text = redact_text(text, self._secrets)[:MAX_REASON_LENGTH].strip()
        return f"HTTP {response.status}" + (f" {text!r}" if text else "")


async def _read_body(response: httpx.Response, seconds: float) -> bytes:
    """Read a bounded part of the body. The connection is reused only if that is all of it."""
    body = bytearray()
    async with contextlib.aclosing(response):
        with contextlib.suppress(TimeoutError, httpx.HTTPError, ssl.SSLError):
            async with asyncio.timeout(seconds):
                async for chunk in response.aiter_raw():
                    body += chunk[: MAX_BODY_BYTES - len(body)]
    return bytes(body)


async def _close_failed_socks_stream(streams: list[Any], event: str, info: dict[str, Any]) -> None:
    """Handle a trace event. httpcore leaves the socket open if a SOCKS handshake fails."""
    if event == "socks.connect_tcp.complete":
        streams.append(info["return_value"])
    elif event == "socks.setup_socks5_connection.failed":
        await streams.pop().aclose()


class _RedactedURL(httpx.URL):
    """A URL that is safe to log. httpx logs each request's URL, and a webhook's is a credential."""

    def __str__(self) -> str:
        return redact_url(super().__str__())


def _parse_url(url: str, default_path: str) -> httpx.URL:
    try:
        parsed = httpx.URL(url)
    except httpx.InvalidURL:
        parsed = httpx.URL()
    if parsed.scheme not in ("http", "https") or not parsed.host or (parsed.port or 0) > 65_535:
        raise ArgumentError("url", "a URL such as https://example.com/alerts", redact_url(url))
    return parsed.copy_with(path=default_path) if parsed.path == "/" else parsed


def _build_headers(headers: Mapping[str, str]) -> httpx.Headers:
    """Validate `headers`, and add the defaults."""
    defaults = {"Content-Type": "application/json", "Accept-Encoding": "identity"}
    request_headers = httpx.Headers(defaults)
    for name, value in headers.items():
        if not (re.fullmatch(r"[\w-]+", name, re.ASCII) and re.fullmatch(r"[ -~]*", value)):
            raise ArgumentError("headers", "single lines of printable ASCII", {name: REDACTED})
        request_headers[name] = value.strip()
    return request_headers
