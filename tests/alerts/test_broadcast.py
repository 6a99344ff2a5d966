import numpy as np
import pyarrow as pa
import pytest
from websockets import ConnectionClosed, InvalidStatus
from websockets.asyncio.client import connect

from streamts.connectors import Broadcast
from tests.alerts.helpers import SCHEMA, build_rows, open_sink, run_async, wait_until

LARGE_BATCH = pa.record_batch({"n": np.arange(2.0**18)})  # 2 MiB


async def receive_table(client):
    return pa.ipc.open_stream(await client.recv()).read_all()


async def connect_client(sink, **options):
    client = await connect(sink.url, proxy=None, **options)
    assert not await receive_table(client)
    return client


@run_async
async def test_clients_receive_schema_then_batches():
    async with open_sink(Broadcast(port=0)) as sink:
        assert sink.url.startswith("ws://127.0.0.1:")
        await sink.write(build_rows([1]))
        early = await connect(sink.url, proxy=None)
        assert (await receive_table(early)).schema.equals(SCHEMA, check_metadata=True)
        await sink.write(build_rows([0, 1]))
        late = await connect_client(sink)
        await late.send("ignored")
        await sink.write(build_rows([1, 0, 0]))
    assert (await receive_table(early)).to_batches() == [build_rows([0, 1])]
    for client in early, late:
        assert (await receive_table(client)).to_batches() == [build_rows([1, 0, 0])]
        await client.wait_closed()
        assert client.close_code == 1001


@run_async
async def test_rejects_unlisted_origins():
    async with open_sink(Broadcast(port=0)) as sink:
        for origin in "https://example.com", "null", "http://127.0.0.1":
            with pytest.raises(InvalidStatus, match="403"):
                await connect_client(sink, origin=origin)
    async with open_sink(Broadcast(port=0, origins="https://example.com")) as sink:
        await (await connect_client(sink, origin="https://example.com")).close()
        with pytest.raises(InvalidStatus, match="403"):
            await connect_client(sink, origin="https://example.org")


@run_async
async def test_disconnects_stalled_client_without_affecting_others():
    async with open_sink(Broadcast(port=0, max_buffer=1 << 20), None, LARGE_BATCH.schema) as sink:
        stalled, healthy = await connect_client(sink), await connect_client(sink)
        stalled.transport.pause_reading()
        for _ in range(40):
            await sink.write(LARGE_BATCH)
            chunks = [await receive_table(healthy) for _ in range(4)]  # each is under 1 MiB
            assert pa.concat_tables(chunks).equals(pa.table(LARGE_BATCH))
        assert (sink.stats.too_slow, sink.client_count) == (1, 1)
        await healthy.close()
    stalled.transport.abort()
    await stalled.wait_closed()


@run_async
async def test_close_releases_port_despite_stalled_client():
    async with open_sink(Broadcast(port=0, max_buffer=1 << 30), None, LARGE_BATCH.schema) as sink:
        stalled = await connect_client(sink)
        stalled.transport.pause_reading()
        for _ in range(16):
            await sink.write(LARGE_BATCH)
    stalled.transport.abort()
    await stalled.wait_closed()
    async with open_sink(sink):
        await (await connect_client(sink)).close()


@run_async
async def test_enforces_max_clients_and_incoming_size():
    async with open_sink(Broadcast(port=0, max_clients=1)) as sink:
        first = await connect_client(sink)
        with pytest.raises(ConnectionClosed, match="too many clients"):
            await connect_client(sink)
        await first.send("x" * 2_000)
        await first.wait_closed()
        assert first.close_code == 1009
        await wait_until(lambda: not sink.client_count)
        await (await connect_client(sink)).close()
