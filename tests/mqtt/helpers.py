import asyncio
import contextlib
import json

from paho.mqtt.client import CallbackAPIVersion, Client

from streamts.connectors import MQTT
from tests.alerts.helpers import FAST_BACKOFF, wait_until

START_SECONDS = 1_700_000_000


def create_source(broker, topics="s/#", **options):
    return MQTT(broker.url, topics, **{"backoff": FAST_BACKOFF} | options)


def build_readings(topic, seconds, values=None, names=("t", "v")):
    pairs = zip(seconds, seconds if values is None else values, strict=True)
    return [(topic, json.dumps({names[0]: START_SECONDS + t, names[1]: v})) for t, v in pairs]


def build_messages(start, stop, topic="s/a"):
    return [(topic, str(n)) for n in range(start, stop)]


async def publish_messages(broker, messages, **options):
    await asyncio.to_thread(broker.publish, messages, **options)


class SourceConsumer:
    """Subscribes `source` on entry, and consumes further batches only in `wait_for_ticks`."""

    def __init__(self, source):
        self.source, self.ticks = source, []

    async def __aenter__(self):
        self._batches = aiter(self.source)
        self._next_batch = asyncio.ensure_future(anext(self._batches))
        await wait_until(lambda: self.source._session.is_subscribed or self._next_batch.done())
        if self._next_batch.done():
            self._next_batch.result()
        return self

    async def __aexit__(self, *error):
        if self._next_batch:
            self._next_batch.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                self._store_batch(await self._next_batch)
        await self._batches.aclose()

    @property
    def values(self):
        return [value for _, _, value in self.ticks]

    async def consume_until(self, condition):
        """Consume batches until `condition()` is true. Return all values."""
        async with asyncio.timeout(30):
            while not condition():
                self._next_batch = self._next_batch or asyncio.ensure_future(anext(self._batches))
                await asyncio.wait([self._next_batch], timeout=0.005)
                if self._next_batch.done():
                    next_batch, self._next_batch = self._next_batch, None
                    self._store_batch(next_batch.result())
        return self.values

    async def wait_for_ticks(self, count):
        """Consume batches until `count` ticks have been received in total. Return all values."""
        return await self.consume_until(lambda: len(self.ticks) >= count)

    def _store_batch(self, batch):
        columns = batch["time"].cast("int64"), batch["key"], batch["value"]
        self.ticks += zip(*(column.to_pylist() for column in columns), strict=True)


async def start_session(broker, client_id, topics="s/#"):
    async with SourceConsumer(create_source(broker, topics, client_id=client_id)):
        pass


async def create_paho_session(broker, client_id, filters, qos):
    """Leave a persistent session on `broker`, as another program would."""
    client = Client(CallbackAPIVersion.VERSION2, client_id, clean_session=False)
    client.on_subscribe = lambda *arguments: client.disconnect()
    client.connect("127.0.0.1", broker.port)
    client.subscribe([(item, qos) for item in filters])
    await asyncio.to_thread(client.loop_forever)


class FaultyProxy:
    """A TCP proxy in front of `broker` that injects network faults."""

    def __init__(self, broker):
        self._port, self._writers, self._tasks = broker.port, [], []
        self.rejects_connections = self.drops_upstream = self.drops_downstream = False
        self.intercept_packet = None  # maps a client's packet to a final response, or to None

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._handle_client, "127.0.0.1", 0)
        self.url = f"mqtt://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *error):
        self._server.close()
        self.abort_connections()
        await asyncio.gather(*self._tasks)

    def abort_connections(self):
        while self._writers:
            self._writers.pop().transport.abort()

    async def _handle_client(self, from_client, to_client):
        if self.rejects_connections:
            to_client.close()
            return
        self._tasks.append(asyncio.current_task())
        self.drops_upstream = self.drops_downstream = False
        from_broker, to_broker = await asyncio.open_connection("127.0.0.1", self._port)
        self._writers += to_client, to_broker
        await asyncio.gather(
            self._forward_packets(from_client, to_broker, to_client)
            if self.intercept_packet
            else self._forward_bytes(from_client, to_broker, lambda: self.drops_upstream),
            self._forward_bytes(from_broker, to_client, lambda: self.drops_downstream),
        )

    async def _forward_packets(self, from_client, to_broker, to_client):
        with contextlib.closing(to_broker), contextlib.suppress(OSError, EOFError):
            while True:
                header = await from_client.readexactly(2)
                while header[-1] & 0x80:
                    header += await from_client.readexactly(1)
                size = sum((byte & 0x7F) << 7 * i for i, byte in enumerate(header[1:]))
                body = await from_client.readexactly(size)
                if (response := self.intercept_packet(header[0] & 0xF0, body)) is not None:
                    to_client.write(response)
                    return
                to_broker.write(header + body)

    async def _forward_bytes(self, reader, writer, should_drop):
        with contextlib.closing(writer), contextlib.suppress(OSError):
            while data := await reader.read(1 << 16):
                if not should_drop():
                    writer.write(data)
