"""A websocket server that sends a run's batches to its clients as Arrow IPC streams."""

import asyncio
import contextlib
import logging
import ssl
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from websockets import CloseCode, ConnectionClosed, Origin
from websockets.asyncio.server import Server, ServerConnection, broadcast, serve

from streamts.operators.arguments import validate_integer
from streamts.runtime.protocols import Sink

logger = logging.getLogger("streamts")

TARGET_MESSAGE_SIZE = 512 << 10  # bytes; many clients reject messages over 1 MiB
MAX_INCOMING_SIZE = 1_024
OPEN_TIMEOUT = 3.0  # also bounds how long a stalled handshake delays `close`
CLOSE_TIMEOUT = 1.0


@dataclass
class BroadcastStats:
    connections: int = 0
    refused: int = 0  # connections beyond `max_clients`
    too_slow: int = 0  # clients disconnected for exceeding `max_buffer`


class Broadcast(Sink):
    """A sink that serves rows to websocket clients, and never waits for one.

    Each message is a complete Arrow IPC stream. The first has the schema and no rows. A client
    receives every row from the time it connects, or is disconnected, so it never sees a gap.

    Parameters
    ----------
    port : int, default 8765
        The port to listen on. 0 selects a free port.
    host : str, default "127.0.0.1"
        The address to listen on.
    origins : str or sequence of str, default ()
        The origins, such as "https://example.com", of the web pages that may connect.
    tls : ssl.SSLContext, optional
        A server context, which enables TLS.
    max_clients : int, default 100
        The maximum number of clients. Further connections are closed with code 1013.
    max_buffer : int, default 16 MiB
        The maximum number of unsent bytes per client. A client that exceeds it is disconnected.

    Attributes
    ----------
    port : int
        The listening port, once the sink is open.
    stats : BroadcastStats
        The counters `connections`, `refused` and `too_slow`.

    Notes
    -----
    There is no authentication, so put a proxy in front of any `host` other than loopback. Clients
    that send no `Origin` header may always connect. Messages are at most about 512 KiB. Messages
    from a client are ignored, and one over 1 KiB ends its connection.

    Examples
    --------
    >>> Broadcast(port=9000).url
    'ws://127.0.0.1:9000'
    """

    def __init__(
        self,
        port: int = 8765,
        host: str = "127.0.0.1",
        *,
        origins: str | Sequence[str] = (),
        tls: ssl.SSLContext | None = None,
        max_clients: int = 100,
        max_buffer: int = 16 << 20,
    ) -> None:
        self.host, self.port = host, validate_integer("port", port, 0, 65_535)
        self.stats = BroadcastStats()
        self._max_clients = validate_integer("max_clients", max_clients)
        self._max_buffer = validate_integer("max_buffer", max_buffer, maximum=1 << 40)
        self._origins = [origins] if isinstance(origins, str) else list(origins)
        self._tls = tls
        self._server: Server | None = None
        # Resolving a client's future with a close code disconnects that client.
        self._clients: dict[ServerConnection, asyncio.Future[CloseCode]] = {}

    @property
    def url(self) -> str:
        """The URL that clients connect to."""
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'wss' if self._tls else 'ws'}://{host}:{self.port}"

    @property
    def client_count(self) -> int:
        """The number of connected clients."""
        return len(self._clients)

    async def open(self, schema: pa.Schema, position: Any = None) -> None:
        schema_message = _encode_ipc_stream(schema)
        self._server = await serve(
            lambda client: self._handle_client(client, schema_message),
            self.host,
            self.port,
            origins=[None, *map(Origin, self._origins)],  # browsers always send an Origin header
            ssl=self._tls,
            compression=None,  # compression would run once per client, on the engine's thread
            max_size=MAX_INCOMING_SIZE,
            open_timeout=OPEN_TIMEOUT,
            close_timeout=CLOSE_TIMEOUT,
        )
        self.port = self._server.sockets[0].getsockname()[1]

    async def write(self, batch: pa.RecordBatch) -> None:
        if not (self._clients and len(batch)):
            return
        row_count = max(len(batch) * TARGET_MESSAGE_SIZE // batch.nbytes, 1)
        chunks = (batch.slice(start, row_count) for start in range(0, len(batch), row_count))
        self._send_messages(_encode_ipc_stream(batch.schema, chunk) for chunk in chunks)

    async def close(self) -> None:
        if self._server is not None:
            server, self._server = self._server, None
            while self._clients:
                self._clients.popitem()[1].set_result(CloseCode.GOING_AWAY)
            server.close(close_connections=False)
            await server.wait_closed()

    async def _handle_client(self, client: ServerConnection, schema_message: bytes) -> None:
        """Send `schema_message`, and keep `client` registered until either side disconnects."""
        if len(self._clients) >= self._max_clients:
            self.stats.refused += 1
            await _close_client(client, CloseCode.TRY_AGAIN_LATER, "too many clients")
            return
        self.stats.connections += 1
        self._clients[client] = close_code = asyncio.get_running_loop().create_future()
        broadcast([client], schema_message)
        reader = asyncio.create_task(_discard_messages(client))
        try:
            await asyncio.wait([reader, close_code], return_when=asyncio.FIRST_COMPLETED)
            if close_code.done():
                is_slow = close_code.result() == CloseCode.TRY_AGAIN_LATER
                await _close_client(client, close_code.result(), "too slow" if is_slow else "")
        finally:
            self._clients.pop(client, None)
            reader.cancel()
            await asyncio.wait([reader])

    def _send_messages(self, messages: Iterable[bytes]) -> None:
        for client in list(self._clients):
            if client.transport.get_write_buffer_size() > self._max_buffer:
                logger.warning(
                    "disconnecting %s: its unsent data exceeds max_buffer=%d",
                    client.remote_address,
                    self._max_buffer,
                )
                self.stats.too_slow += 1
                self._clients.pop(client).set_result(CloseCode.TRY_AGAIN_LATER)
        for message in messages:
            broadcast(self._clients, message)


async def _discard_messages(client: ServerConnection) -> None:
    """Drain `client`. Unread messages would fill its queue and block the pongs behind them."""
    with contextlib.suppress(ConnectionClosed):
        async for _ in client:
            pass


async def _close_client(client: ServerConnection, code: CloseCode, reason: str) -> None:
    """Close `client` within `CLOSE_TIMEOUT`, even if it has stopped reading."""
    try:
        async with asyncio.timeout(CLOSE_TIMEOUT):
            await client.close(code, reason)
    except TimeoutError:
        client.transport.abort()


def _encode_ipc_stream(schema: pa.Schema, *batches: pa.RecordBatch) -> bytes:
    buffer = pa.BufferOutputStream()
    with pa.ipc.new_stream(buffer, schema) as writer:
        for batch in batches:
            writer.write_batch(batch)
    return buffer.getvalue().to_pybytes()
