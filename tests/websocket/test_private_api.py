"""The undocumented members of websockets that the connectors depend on still exist."""

from websockets.asyncio import client
from websockets.asyncio.server import serve

from tests.websocket.servers import run_async


@run_async
async def test_server_tracks_all_connections():
    async with serve(lambda connection: connection.wait_closed(), "127.0.0.1", 0) as server:
        url = f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        async with client.connect(url, proxy=None):
            assert len(server.all_connections) == 1
