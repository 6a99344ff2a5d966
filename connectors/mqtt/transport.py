"""The socket of an aiomqtt client, with backpressure, keepalive and immediate error reporting.

Only this module and `connection` use the private API of aiomqtt and paho.
"""

import asyncio
import contextlib
import functools
import socket
import ssl
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import TYPE_CHECKING, Any, Self, cast

import aiomqtt
from paho.mqtt.enums import MQTTErrorCode

from streamts.connectors.mqtt.errors import ConnectionLostError
from streamts.connectors.reconnect import TransientError

if TYPE_CHECKING:
    from streamts.connectors.mqtt.broker import Broker

READ_TIME_SLICE = 0.002  # seconds of reading before yielding to the event loop
DISCONNECT_TIMEOUT = 1.0  # seconds for the last acknowledgements to reach the broker
NO_CONNACK_REASON = (
    "the broker closed the connection without a response; "
    "check the port, mqtt:// or mqtts://, and that it accepts MQTT 3.1.1"
)


class BrokerTransport(aiomqtt.Client):
    def __init__(self, broker: Broker, **options: Any) -> None:
        super().__init__(
            broker.host,
            broker.port,
            username=broker.username,
            password=broker.password,
            keepalive=broker.keepalive,
            tls_context=broker.tls,
            # With Nagle's algorithm, each acknowledgement would be delayed by 40 ms.
            socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
            **options,
        )
        self._client.disable_logger()  # paho logs a line per packet
        self._client._handle_pingresp = self._handle_ping_response  # type: ignore[method-assign]
        if broker.tls:  # paho's TLS handshake leaks the socket when it fails
            handshake = functools.partial(broker.tls.wrap_socket, server_hostname=broker.host)
            self._client._ssl_wrap_socket = handshake  # type: ignore[method-assign]
        self.pending_calls_threshold = 1_000
        self.last_read_time = time.monotonic()
        self._broker = broker
        self._socket: Any = None
        self._is_paused = self._is_closed = self._has_read_message = False
        self._ping_callbacks: deque[Callable[[], object]] = deque()
        self._connection_error: asyncio.Future[Exception] = self._loop.create_future()

    @contextlib.asynccontextmanager
    async def open_session(self) -> AsyncIterator[Self]:
        _require_selector_loop(self._loop)
        try:
            await self.gather_while_connected(self.__aenter__())
            yield self
        finally:
            await self._close_session()

    async def gather_while_connected(self, *coroutines: Coroutine[Any, Any, Any]) -> list[Any]:
        """Return the results of `coroutines`, or raise as soon as the connection fails.

        On a closed connection, aiomqtt's calls would block until their timeout.
        """
        tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
        results = asyncio.gather(*tasks)
        try:
            futures: list[asyncio.Future[Any]] = [results, self._connection_error]
            await asyncio.wait(futures, return_when=asyncio.FIRST_COMPLETED)
            if not results.done():
                raise self._connection_error.result()
            return results.result()
        except aiomqtt.MqttError as error:
            raise self._classify_error(error) from None
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(results, *tasks, return_exceptions=True)

    def send_ping(self, on_response: Callable[[], object] = lambda: None) -> None:
        """Ping the broker. When `on_response` is called, it has read all earlier packets."""
        if self._socket is not None:
            self._ping_callbacks.append(on_response)
            self._client._send_pingreq()

    async def wait_for_ping_response[T](self, get_result: Callable[[], T]) -> T:
        """Ping the broker. Return `get_result()`, called before any later packet is read."""
        results = asyncio.Queue[T](1)
        self.send_ping(lambda: results.put_nowait(get_result()))
        [result] = await self.gather_while_connected(results.get())
        return cast(T, result)

    def pause_reading(self) -> None:
        if self._socket is not None and not self._is_paused:
            self._is_paused = True
            self._loop.remove_reader(self._socket)

    def resume_reading(self) -> None:
        if self._socket is not None and self._is_paused:
            self._is_paused, self.last_read_time = False, time.monotonic()
            self._loop.add_reader(self._socket, self._read_packets)
            self._loop.call_soon(self._read_packets)  # the TLS layer may have buffered bytes

    def _classify_error(self, error: aiomqtt.MqttError) -> Exception:
        if isinstance(cause := error.__context__, ssl.SSLCertVerificationError):
            reason = f"certificate verification failed: {cause.verify_message}"
            return self._broker.build_error(ConnectionError, reason)
        return TransientError(str(error))

    def _set_connection_error(self, error: Exception) -> None:
        if not self._connection_error.done():
            self._connection_error.set_result(error)

    async def _close_session(self) -> None:
        self._is_closed = True
        try:
            if self._client.is_connected() and not self._connection_error.done():
                # Closing with unread input resets the connection, and the broker may then discard
                # acknowledgements that it hasn't read. So wait for one more ping response.
                self.resume_reading()
                self.send_ping(
                    lambda: self._set_connection_error(TransientError("the connection was closed"))
                )
                await asyncio.wait([self._connection_error], timeout=DISCONNECT_TIMEOUT)
                self._client.disconnect()
                self._client.loop_write()
        finally:
            if self._socket is not None:
                self._client._sock_close()
            if self._misc_task is not None:
                self._misc_task.cancel()
                await asyncio.wait([self._misc_task])

    def _read_packets(self) -> None:
        """Read for one time slice. One packet per loop iteration would make single-tick batches."""
        self.last_read_time = start = time.monotonic()
        try:
            while self._socket is not None and not self._is_paused:
                self._has_read_message = False
                self._client.loop_read()
                if not (self._has_read_message or _has_decrypted_bytes(self._socket)):
                    break
                if time.monotonic() - start > READ_TIME_SLICE:
                    if _has_decrypted_bytes(self._socket):
                        self._loop.call_soon(self._read_packets)
                    break
        except Exception as error:
            self.pause_reading()
            self._set_connection_error(error)

    async def _misc_loop(self) -> None:
        """Send keepalive pings. Unlike paho's loop, do not time out while reading is paused."""
        while True:
            await asyncio.sleep(self._keepalive / 4)
            ping_time = time.monotonic()
            self.send_ping()
            # Sleep twice, so that a blocked event loop reads the response before the check.
            for _ in range(2):
                await asyncio.sleep(self._keepalive / 4)
            if self.last_read_time < ping_time and not self._is_paused:
                self._set_connection_error(TransientError("the keepalive ping timed out"))

    def _register_socket(self, sock: Any) -> None:
        if self._is_closed or sock.fileno() < 0:  # the connection attempt was cancelled
            sock.close()
            return
        self._socket = sock
        self._loop.add_reader(sock, self._read_packets)
        self._misc_task = self._loop.create_task(self._misc_loop())

    def _flush_writes(self) -> None:
        if self._socket is not None:
            self._client.loop_write()
        if self._socket is not None and self._client.want_write():
            self._loop.add_writer(self._socket, self._client.loop_write)

    # paho's callbacks. During the connection attempt, they are called from another thread.

    def _on_socket_open(self, client: Any, userdata: Any, sock: Any) -> None:
        self._loop.call_soon_threadsafe(self._register_socket, sock)

    def _on_socket_register_write(self, client: Any, userdata: Any, sock: Any) -> None:
        self._loop.call_soon_threadsafe(self._flush_writes)

    def _on_socket_unregister_write(self, client: Any, userdata: Any, sock: Any) -> None:
        if self._socket is not None:
            self._loop.remove_writer(sock)

    def _on_socket_close(self, client: Any, userdata: Any, sock: Any) -> None:
        if self._socket is not None:
            self._socket = None
            self._loop.remove_reader(sock)
            self._loop.remove_writer(sock)
            self._set_connection_error(
                ConnectionLostError("the connection was lost")
                if self._connected.done()
                else TransientError(NO_CONNACK_REASON)
            )

    def _on_disconnect(self, *args: Any, **kwargs: Any) -> None:
        """Do nothing: `_on_socket_close` reports the disconnect."""

    def _handle_ping_response(self) -> MQTTErrorCode:
        if self._ping_callbacks:
            self._ping_callbacks.popleft()()
        return MQTTErrorCode.MQTT_ERR_SUCCESS


def _has_decrypted_bytes(sock: Any) -> bool:
    return isinstance(sock, ssl.SSLSocket) and sock.pending() > 0


def _require_selector_loop(loop: asyncio.AbstractEventLoop) -> None:
    with socket.socket() as probe:
        try:
            loop.add_reader(probe, lambda: None)
        except NotImplementedError:
            raise RuntimeError(
                "MQTT requires an event loop with add_reader, which the default loop on Windows "
                "lacks; use asyncio.Runner(loop_factory=asyncio.SelectorEventLoop)"
            ) from None
        loop.remove_reader(probe)
