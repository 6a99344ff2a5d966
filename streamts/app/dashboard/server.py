"""The dashboard server: static files over HTTP, and updates over a websocket."""

import asyncio
import contextlib
import functools
import ipaddress
from http import HTTPStatus
from importlib.resources import files
from pathlib import PurePosixPath
from typing import Any

import msgspec
import pyarrow as pa
from websockets import CloseCode, ConnectionClosed, Request, Response
from websockets.asyncio.server import Server, ServerConnection, serve

from streamts.app.dashboard.client import ClientSession, View
from streamts.app.dashboard.discovery_refresher import DiscoveryRefresher
from streamts.app.dashboard.model import RunModel
from streamts.operators.arguments import validate_integer
from streamts.runtime.alerts.event import AlertEvent
from streamts.runtime.protocols import Sink
from streamts.runtime.run import Run

REFRESH_INTERVAL = 0.25  # seconds
FINAL_UPDATE_TIMEOUT = 1.0  # seconds for the clients to receive the end of the run
MAX_CLIENTS = 32
MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".json": "application/json",
}
CONTENT_SECURITY_POLICY = "default-src 'self'; img-src data:; frame-ancestors 'none'"


class Dashboard(Sink):
    """A sink that serves a live web page of a run.

    A separate task serves each client, so clients never apply backpressure to the run. The history
    and the alerts are part of the run's checkpoint.

    Parameters
    ----------
    port : int, default 8050
        The port to listen on. 0 selects a free port.
    host : str, default "127.0.0.1"
        The address to bind. The dashboard has no authentication.
    title : str, default ""
        The page title. If it is empty, the page shows "streamts".

    Attributes
    ----------
    url : str
        The URL of the page.
    port : int
        The bound port, once the sink is open.

    Examples
    --------
    >>> Dashboard(port=8050, title="BTC and ETH").url
    'http://127.0.0.1:8050/'
    """

    name = "dashboard"

    def __init__(self, port: int = 8050, host: str = "127.0.0.1", title: str = "") -> None:
        self.host, self.port, self.title = host, validate_integer("port", port, 0, 65_535), title
        self._server: Server | None = None
        self._run: Run | None = None
        self._client_tasks: set[asyncio.Task[Any] | None] = set()
        self._is_stopping = False

    @property
    def url(self) -> str:
        """The URL of the page."""
        return f"http://{f'[{self.host}]' if ':' in self.host else self.host}:{self.port}/"

    def attach(self, run: Run) -> None:
        """Add the feed health of `run`, and the queries of its pattern matches, to the page.

        Parameters
        ----------
        run : Run
            The run that writes to this sink.
        """
        self._run = run
        if self._server:
            self._model.attach(run)

    async def open(self, schema: pa.Schema, position: Any = None) -> None:
        """Start the server.

        Parameters
        ----------
        schema : pyarrow.Schema
            The schema of the rows, which determines the charts.
        position : object, optional
            The history and the alerts from before a restart.
        """
        self._model, self._is_stopping = RunModel(schema), False
        if position:
            await asyncio.to_thread(self._model.restore, position)
        if self._run:
            self._model.attach(self._run)
        self._discovery = DiscoveryRefresher(self._model)
        self._server = await serve(
            self._serve_client,
            self.host,
            self.port,
            process_request=self._handle_request,
            compression=None,
            max_size=4096,
            ping_interval=None,  # the messages are a heartbeat
            open_timeout=10,
            close_timeout=1,
        )
        self.port = self._server.sockets[0].getsockname()[1]

    async def write(self, batch: pa.RecordBatch) -> None:
        """Add rows to the history.

        Parameters
        ----------
        batch : pyarrow.RecordBatch
            Output rows of the graph.
        """
        if len(batch) and self._model.add_batch(batch):
            await asyncio.to_thread(self._model.flush)

    async def write_alert(self, alert: AlertEvent) -> None:
        """Add an alert to the page.

        Parameters
        ----------
        alert : AlertEvent
            An alert of an operator or a feed.
        """
        self._model.add_alert(alert)

    async def commit(self) -> Any:
        """Return the alerts, and the history at a lower resolution, for a checkpoint."""
        return await asyncio.to_thread(self._model.save)

    async def close(self) -> None:
        """Tell the clients that the run has ended, and stop the server."""
        self._mark_ended()
        await self._stop_server()

    def _mark_ended(self) -> None:
        if self._server:
            self._model.has_ended = True

    async def _stop_server(self) -> None:
        if self._server is None:
            return
        server, self._server, self._is_stopping = self._server, None, True
        server.close(close_connections=False)
        if tasks := [task for task in self._client_tasks if task]:
            await asyncio.wait(tasks, timeout=FINAL_UPDATE_TIMEOUT)
        for client in list(server.all_connections):
            client.transport.abort()  # a stalled client never completes the closing handshake
        await server.wait_closed()
        await self._discovery.wait_for_estimate()

    async def _handle_request(
        self, connection: ServerConnection, request: Request
    ) -> Response | None:
        """Respond to `request` with a file or an error. Return None to accept the websocket."""
        host = ", ".join(request.headers.get_all("Host"))
        # Check the Host header to prevent DNS rebinding.
        if _is_loopback(self.host) and not _is_loopback(host.rpartition(":")[0] or host):
            return connection.respond(HTTPStatus.FORBIDDEN, "Host must be a loopback address.\n")
        if request.headers.get_all("Origin") not in ([], [f"http://{host}"], [f"https://{host}"]):
            return connection.respond(HTTPStatus.FORBIDDEN, "Origin must match Host.\n")
        path = request.path.partition("?")[0]
        if path == "/rows":
            return None
        path = "/index.html" if path == "/" else path
        if path == "/ranking.json" and self._model.market:
            self._discovery.refresh_if_due()
            text = await asyncio.to_thread(self._encode_ranking)
        elif (text := _read_static_files().get(path, "")) == "":
            return connection.respond(HTTPStatus.NOT_FOUND, "Not found.\n")
        response = connection.respond(HTTPStatus.OK, text)
        del response.headers["Content-Type"]
        media_type = MEDIA_TYPES[PurePosixPath(path).suffix]
        response.headers["Content-Type"] = f"{media_type}; charset=utf-8"
        response.headers["Content-Security-Policy"] = CONTENT_SECURITY_POLICY
        response.headers["Cache-Control"] = "no-cache"
        return response

    def _encode_ranking(self) -> str:
        model = self._model
        model.flush()
        overview = model.build_overview(model.read_health()) or {}
        state = {"ended": model.has_ended, "row_age_seconds": model.row_age}
        return msgspec.json.encode(state | overview).decode()

    async def _serve_client(self, client: ServerConnection) -> None:
        if len(self._client_tasks) >= MAX_CLIENTS:
            await client.close(CloseCode.TRY_AGAIN_LATER, "too many clients")
            return
        self._client_tasks.add(asyncio.current_task())
        try:
            await self._send_updates(client)
        except ConnectionClosed:
            pass
        except msgspec.DecodeError:
            await client.close(CloseCode.INVALID_DATA, "the message is not a valid view")
        finally:
            self._client_tasks.discard(asyncio.current_task())

    async def _send_updates(self, client: ServerConnection) -> None:
        """Send a message for each view that `client` requests, and otherwise periodically."""
        session, view, is_last = ClientSession(self._model, self.title), View(), False
        while not is_last:
            is_last = self._is_stopping
            message = await asyncio.to_thread(session.build_message, view, len(self._client_tasks))
            await client.send(message, text=True)
            if not is_last:
                self._discovery.refresh_if_due()
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(REFRESH_INTERVAL):
                        view = msgspec.json.decode(await client.recv(), type=View)


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False


@functools.cache
def _read_static_files() -> dict[str, str]:
    """Return the text of each file that is served, by its path."""
    static = files(__package__) / "static"
    return {
        f"{prefix}{file.name}": file.read_text(encoding="utf-8")
        for prefix, directory in (("/", static), ("/vendor/", static / "vendor"))
        for file in directory.iterdir()
        if PurePosixPath(file.name).suffix in MEDIA_TYPES
    }
