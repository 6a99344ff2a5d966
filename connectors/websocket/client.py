"""The picows client: it opens a connection, and appends the messages to a `FrameBuffer`."""

import asyncio
import contextlib
import logging
import re
import socket
from ssl import SSLContext
from typing import Any, NamedTuple, cast
from urllib.parse import urlsplit

import picows
from picows import WSCloseCode, WSFrame, WSMsgType, WSProtocolError, WSTransport
from python_socks import ProxyError
from python_socks._errors import IncompleteReadError
from python_socks.async_.asyncio import Proxy
from websockets.proxy import parse_proxy

from streamts.connectors.websocket.errors import HandshakeStatusError
from streamts.connectors.websocket.frame_buffer import FrameBuffer
from streamts.connectors.websocket.read_limit import ReadLimiter

TEXT, BINARY, CONTINUATION = WSMsgType.TEXT, WSMsgType.BINARY, WSMsgType.CONTINUATION
CLOSE_TIMEOUT = 0.25
PROXY_STATUS = re.compile(r"with status (\d+)")  # picows reports it only in the error's message
# picows parses no response whose status `http.HTTPStatus` lacks, such as Cloudflare's 522.
ERROR_STATUS = re.compile(r"HTTP/1\.[01] ([2-5]\d\d)\b")
RETRY_AFTER = re.compile(r"(?im)^retry-after:[ \t]*([^\r\n]*)")

# Below WARNING picows logs URLs, headers and frames, which may contain secrets.
client_logger = logging.getLogger("streamts.websocket.client")
client_logger.setLevel(logging.WARNING)


class ConnectOptions(NamedTuple):
    url: str
    host: str
    port: int
    headers: dict[str, str]
    ssl: SSLContext | None
    max_size: int


async def open_connection(
    options: ConnectOptions, buffer: FrameBuffer, proxy: str | None
) -> ClientConnection:
    """Connect to `options.url`, through the URL `proxy` if it is set."""
    peer = parse_proxy(proxy) if proxy else options
    proxy_url, sock = proxy and _normalize_proxy_url(proxy, peer.port), None
    try:
        # picows leaks its socket if it is cancelled during the handshake, so create it here.
        if proxy and proxy_url and urlsplit(proxy).scheme == "socks4a":
            # picows would resolve the host name locally.
            sock = await Proxy.from_url(proxy_url, rdns=True).connect(options.host, options.port)
            proxy_url = None
        else:
            sock = await _connect_socket(peer.host, peer.port)
        _, listener = await picows.ws_connect(
            lambda *_: ClientConnection(buffer, options.max_size),
            options.url,
            extra_headers=options.headers,
            ssl_context=options.ssl,
            proxy=proxy_url,
            max_frame_size=options.max_size,
            max_redirects=0,  # following a redirect would send the user's headers to another host
            enable_auto_pong=False,  # auto-pong hides a final ping, and with it `last_in_buffer`
            websocket_handshake_timeout=None,
            logger_name=client_logger,
            socket_factory=lambda _: sock,
        )
    except BaseException as error:
        if sock:
            with contextlib.suppress(OSError):
                sock.shutdown(socket.SHUT_RDWR)
        for _ in range(3):  # event loop iterations for the transport to detect EOF and close
            await asyncio.sleep(0)
        if isinstance(error, picows.WSHandshakeError):
            raise _convert_handshake_error(error) from None
        if isinstance(error, ProxyError | IncompleteReadError):
            if match := PROXY_STATUS.search(str(error)):
                raise HandshakeStatusError(int(match[1]), "") from None
            raise ConnectionError(f"the proxy failed: {error}") from None
        raise
    if listener is None:
        raise EOFError("the server closed the connection during the handshake")
    return cast(ClientConnection, listener)


class ClientConnection(picows.WSListener):
    # In a subclass of an extension type, attribute access is fast only with `__slots__`.
    __slots__ = ("_buffer", "_fast_path_type", "_frames", "_is_closing", "_max_size", "_transport")

    def __init__(self, buffer: FrameBuffer, max_size: int) -> None:
        self._buffer, self._frames, self._max_size = buffer, buffer.frames, max_size
        # Unfragmented frames of this type are appended without further checks.
        self._fast_path_type = TEXT if buffer.as_bytes else None
        self._is_closing = False

    def on_ws_connected(self, transport: WSTransport) -> None:
        self._transport, socket_transport = transport, transport.underlying_transport
        socket_transport.set_protocol(ReadLimiter(socket_transport.get_protocol()))

    def on_ws_frame(self, transport: WSTransport, frame: WSFrame) -> None:
        payload = frame.get_payload_as_bytes()  # `len` is faster than `frame.payload_size`
        if frame.msg_type is self._fast_path_type and frame.fin and len(payload) <= self._max_size:
            self._frames.append(payload)
        else:
            self._handle_frame(frame, payload)
        if frame.last_in_buffer:
            self._buffer.notify_consumer(transport.underlying_transport)

    def _handle_frame(self, frame: WSFrame, payload: bytes) -> None:
        """Handle a `frame` that is off the fast path: control, binary, fragmented or oversized."""
        buffer, frame_type = self._buffer, frame.msg_type
        if self._is_closing:
            return
        if frame_type is WSMsgType.PONG:
            buffer.pong_count += 1
        elif frame_type is WSMsgType.PING:
            buffer.ping_count += 1
            self._transport.send_pong(payload)
        elif frame_type is WSMsgType.CLOSE:
            self._close_with_code(frame.get_close_code() or WSCloseCode.OK)
        elif (frame_type is CONTINUATION) == (buffer.fragments is None):
            self._close_with_code(WSCloseCode.PROTOCOL_ERROR, b"fragments out of order")
        elif len(buffer.fragments or b"") + len(payload) > self._max_size:
            self._close_with_code(WSCloseCode.MESSAGE_TOO_BIG)
        else:
            buffer.add_fragment(payload, frame_type is TEXT, frame.fin)
            self._fast_path_type = TEXT if buffer.as_bytes and frame.fin else None

    def _close_with_code(self, code: WSCloseCode, reason: bytes = b"") -> None:
        # picows keeps delivering buffered frames after a disconnect, so ignore them from now on.
        self._is_closing, self._fast_path_type = True, None
        self._transport.send_close(code, reason)
        self._transport.disconnect()

    def has_response_header(self, name: str) -> bool:
        """Return whether the server's handshake response has the header `name`."""
        return name in self._transport.response.headers

    async def send_message(self, message: str | bytes | None) -> None:
        """Send `message`, or a protocol ping if it is None. Do nothing on a closed connection."""
        if self._transport.is_disconnected or self._transport.is_close_frame_sent:
            return
        if message is None:
            self._transport.send_ping()
        elif isinstance(message, str):
            self._transport.send(TEXT, message.encode())
        else:
            self._transport.send(BINARY, message)

    async def wait_for_close_frames(self) -> tuple[Any, Any]:
        """Wait until the connection closes, and return the received and the sent close frame.

        Either may be None. The sent frame is None unless this side initiated the close.
        """
        with contextlib.suppress(WSProtocolError):
            await self._transport.wait_disconnected()
        if (handshake := self._transport.close_handshake) is None:
            return None, None
        return handshake.recv, None if handshake.recv_then_sent else handshake.sent

    async def close_gracefully(self) -> None:
        """Perform the closing handshake, within `CLOSE_TIMEOUT`."""
        self._transport.send_close(WSCloseCode.OK)
        timer = asyncio.get_running_loop().call_later(
            CLOSE_TIMEOUT, self._transport.disconnect, False
        )
        await self.wait_for_close_frames()
        timer.cancel()


def _convert_handshake_error(error: picows.WSHandshakeError) -> Exception:
    header = (error.raw_header or b"").decode("latin-1")
    if status := ERROR_STATUS.match(header):
        retry_after = RETRY_AFTER.search(header)
        return HandshakeStatusError(int(status[1]), retry_after[1] if retry_after else "")
    return ConnectionError(f"invalid handshake response: {error}")


def _normalize_proxy_url(proxy: str, port: int) -> str:
    """Return `proxy` with an explicit port, and with a scheme that picows accepts."""
    url = urlsplit(proxy)
    scheme = {"socks5h": "socks5", "socks4a": "socks4"}.get(url.scheme, url.scheme)
    return f"{scheme}://{url.netloc}" + ("" if url.port else f":{port}")


async def _connect_socket(host: str, port: int) -> socket.socket:
    loop = asyncio.get_running_loop()
    addresses = await loop.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    last_error = OSError(f"{host} has no address")
    for family, socket_type, protocol, _, address in addresses:
        try:
            with contextlib.ExitStack() as cleanup:
                sock = cleanup.enter_context(socket.socket(family, socket_type, protocol))
                sock.setblocking(False)
                await loop.sock_connect(sock, address)
                cleanup.pop_all()
                return sock
        except OSError as error:
            last_error = error
    raise last_error
